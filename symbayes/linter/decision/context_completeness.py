"""Decide whether a counterexample is sufficient for a diagnostic when no single edit fixes the relation."""

import re
from fractions import Fraction
from itertools import islice

from symbayes.analysis import is_probabilistic
from symbayes.expr import (
    Num,
    Op,
    contains_op,
    count_nodes,
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    get_symbols,
    is_op,
    walk,
)
from symbayes.linter.decision import discourse_markers, suppressions
from symbayes.linter.decision.checker import CheckResult
from symbayes.linter.decision.implicit_assumptions import may_hold_if_independent
from symbayes.linter.decision.informal_relations import is_within_tolerance
from symbayes.linter.decision.relation_analysis import RelationAnalysis, get_side_dependencies
from symbayes.linter.results import RelationStatus
from symbayes.linter.scope.facts import Fact, FactKind, get_base_names
from symbayes.linter.sentences import PLACEHOLDER_PATTERN
from symbayes.parsing import AmbiguityKind

_MAX_APPROXIMATION_ERROR = Fraction(1, 4)
"""The relative error that an approximation may have."""
_PRODUCT_IS_PRIMARY = {
    AmbiguityKind.FUNCTION_APPLICATION: False,
    AmbiguityKind.JUXTAPOSED_VARIABLES: False,
    AmbiguityKind.SPACED_ROW: False,
    AmbiguityKind.SCALED_INDEX: True,
}
"""For each ambiguity of which one interpretation is a product, whether that is the primary one."""
_FUNCTION_BASE_NAMES = "ΦφϕΨψFGfgh"
_MAX_SENTENCE_DISTANCE = 3
"""In sentences."""


def is_context_complete(analysis: RelationAnalysis) -> bool:
    """Whether all is known of the things that the link speaks of."""
    link, failure, is_display = (
        analysis.relation,
        analysis.failures[0],
        analysis.occurrence.parsed_formula.formula.is_display,
    )
    if not get_free_variables(link) and link.name in ("eq", "approx"):
        is_prominent = is_display or (analysis.occurrence.chain_index > 0 and count_nodes(link) > 7)
        return is_prominent and not is_probabilistic(link) and not failure.premises.facts
    if (
        not is_display
        or suppressions.has_unmodelled_constraint(analysis, failure, get_base_names(link))
        or _may_be_misparsed(analysis)
    ):
        return False
    if discourse_markers.has_dropped_constant_marker(analysis.occurrence):
        return False
    trial = analysis.full_context_result
    if (
        not trial.falsified
        or suppressions.uses_stale_fact(analysis, trial)
        or suppressions.has_uninterpreted_function(trial)
    ):
        return False
    if suppressions.has_unmodelled_constraint(
        analysis, trial, {letter for fact in trial.premises.formula_facts for letter in fact.base_names}
    ):
        return False
    if trial.search_result.reason:
        return bool(trial.search_result.required_equal_sizes) and all(
            map(get_free_symbols, trial.search_result.required_equal_sizes[0])
        )
    if any(
        fact.kind is not FactKind.DEFINITION and not is_probabilistic(fact.statement)
        for fact in trial.premises.formula_facts
    ):
        return False
    left, right = get_side_dependencies(trial.claim, trial.premises.context)
    return (left == right and _is_meant_as_identity(analysis, trial)) or (
        left >= right and _is_computed_result(analysis, trial)
    )


def find_miscalculation(analysis: RelationAnalysis) -> CheckResult | None:
    """A decimal result that is far from the number which earlier formulas give."""
    link, words = analysis.relation, re.sub(PLACEHOLDER_PATTERN, "", analysis.occurrence.sentence.text)
    is_result = (
        isinstance(link.args[1], Num)
        and link.args[1].decimal_digit_count
        and not discourse_markers.has_alternative_marker(analysis.occurrence)
    )
    if not is_result or re.search(r"\d", words):
        return None
    for trial in filter(analysis.is_claim_result, analysis.failures):
        worked = trial.premises.context.expand_definitions(trial.claim)
        is_computed = analysis.occurrence.chain_index or any(
            get_free_variables(fact.statement.args[1]) for fact in trial.premises.formula_facts
        )
        is_closed = not (get_free_variables(worked) or is_probabilistic(worked)) or _is_uniquely_determined(
            analysis, trial
        )
        if not is_closed or not all(_is_recent_fact(analysis, fact) for fact in trial.premises.formula_facts):
            continue
        if not is_within_tolerance(trial, _MAX_APPROXIMATION_ERROR) if link.name == "approx" else is_computed:
            return trial
    return None


def _is_uniquely_determined(analysis: RelationAnalysis, trial: CheckResult) -> bool:
    """Whether the stated probabilities leave the left side just one value, which is then the one in the evidence."""
    evidence = (
        trial.search_result.counterexample
        if trial.premises.context.get_assumptions_by_op("eq") and analysis.occurrence.chain_index
        else None
    )
    value = evidence.left if evidence else None
    return (
        value is not None
        and analysis.checker.check_relation(Op("eq", (analysis.relation.args[0], value)), trial.premises).passed
    )


def _is_recent_fact(analysis: RelationAnalysis, fact: Fact) -> bool:
    return abs(analysis.occurrence.sentence.index - fact.sentence.index) <= _MAX_SENTENCE_DISTANCE and bool(
        analysis.selector.select_in_scope_facts([fact])
    )


def _may_be_misparsed(analysis: RelationAnalysis) -> bool:
    left_symbols, right_symbols = (set(get_symbols(side)) for side in analysis.relation.args[:2])
    has_look_alikes = any(
        one.base_name == other.base_name
        for one in left_symbols - right_symbols
        for other in right_symbols - left_symbols
    )
    # Beside `N_k`, a bare `N` is likely to be their total.
    names = get_free_variables(analysis.relation)
    has_look_alikes |= any(is_op(node, "index") and node.args[0] in names for node in walk(analysis.relation))
    may_be_calls = any(
        _PRODUCT_IS_PRIMARY.get(ambiguity.kind) == ambiguity.is_primary
        and (ambiguity.is_uncertain or ambiguity.label.startswith(tuple(_FUNCTION_BASE_NAMES)))
        for ambiguity in analysis.occurrence.parsed_formula.ambiguities
    )
    # Two conditions on a sum may differ only by ties, which the author's data never have.
    has_conditions = any(is_op(node, "sum") and len(node.args) > 3 for node in walk(analysis.relation))
    return has_look_alikes or may_be_calls or has_conditions


def _is_meant_as_identity(analysis: RelationAnalysis, trial: CheckResult) -> bool:
    """Whether its place or its form says that it holds for all values, rather than for the case at hand."""
    link, context = analysis.relation, trial.premises.context
    whole = context.expand_definitions(link)
    if link.name == "sim":
        return bool(context.find_definition(link.args[0])) and not contains_op(whole, "seq", "sum")
    if link.name not in ("eq", "approx") or (context.definitions and contains_op(whole, "deriv")):
        return False
    if not is_probabilistic(whole):
        return analysis.occurrence.chain_index > 0 and not _has_unverified_predecessor(analysis)
    if _holds_without_operand(analysis, trial):
        return True
    # Of the formulas for a probability, only a rewriting in the same few terms is no model.
    is_plain = not contains_op(whole, "index", "pdf", "expect", "var", "cov")
    is_rewritten = any(earlier.falsified for earlier in analysis.restatement_results) and suppressions.has_distribution(
        trial
    )
    return is_plain and is_rewritten and not may_hold_if_independent(analysis, trial)


def _has_unverified_predecessor(analysis: RelationAnalysis) -> bool:
    """Whether an earlier link of its chain, in the same names on both sides, is no identity either.

    The link just before does not count, as one wrong member makes both fail.
    """
    before = islice(reversed(analysis.earlier_decisions.items()), 1, analysis.occurrence.chain_index)
    doubted = (
        step.relation for step, decision in before if decision.status in (RelationStatus.UNKNOWN, RelationStatus.GIVEN)
    )
    return any(
        get_base_names(link.args[0]) == get_base_names(link.args[1]) == get_base_names(analysis.relation)
        for link in doubted
    )


def _holds_without_operand(analysis: RelationAnalysis, trial: CheckResult) -> bool:
    """Whether the chain gets by without this member, so that it leans on no assumption and only the member is off."""
    following = analysis.occurrence.chain.relations[analysis.occurrence.chain_index + 1 :][:1]
    shortcuts = (Op("eq", (analysis.relation.args[0], link.args[1])) for link in following if link.name == "eq")
    is_bypassed = any(analysis.checker.check_relation(shortcut, trial.premises).passed for shortcut in shortcuts)
    return is_bypassed and not may_hold_if_independent(analysis, trial)


def _is_computed_result(analysis: RelationAnalysis, trial: CheckResult) -> bool:
    """Whether the left side does something to what was just defined or given a law, with the result on the right."""
    (left, right), setting = analysis.relation.args[:2], trial.premises
    laws = [fact for fact in setting.facts if is_op(fact.statement, "sim")]
    definitions = [fact for fact in setting.formula_facts if fact.kind is FactKind.DEFINITION]
    sources = [*laws, *(fact for fact in definitions if get_free_variables(fact.statement.args[1]))]
    known = {name for formula in (left, *(fact.statement for fact in sources)) for name in get_symbols(formula)}
    fixed = {name.base_name for fact in sources if (name := get_base_symbol(fact.subject))}
    whole = setting.context.expand_definitions(left)
    is_fixed = bool(fixed & get_base_names(left)) and get_base_names(left) <= fixed.union(
        *(fact.base_names for fact in sources)
    )
    is_fixed &= known.issuperset(get_free_symbols(right))
    is_computable = not is_probabilistic(right) and (bool(laws) or not is_probabilistic(whole))
    return (
        analysis.relation.name == "eq"
        and is_fixed
        and is_computable
        and all(_is_recent_fact(analysis, fact) for fact in sources)
        and not discourse_markers.has_alternative_marker(analysis.occurrence)
    )
