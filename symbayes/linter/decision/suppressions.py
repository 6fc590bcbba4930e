"""False-positive filters: conditions under which a falsified relation may hold because of facts that
were not parsed.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from symbayes.analysis import is_probabilistic
from symbayes.expr import (
    DISTRIBUTION_OPS,
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    count_nodes,
    get_base_symbol,
    get_free_variables,
    get_symbols,
    is_op,
    is_variable,
    walk,
)
from symbayes.linter.decision import discourse_markers
from symbayes.linter.decision.checker import CheckResult
from symbayes.linter.decision.fixes import VARIABLE_FIX_KINDS, Fix
from symbayes.linter.decision.implicit_assumptions import may_be_factorization
from symbayes.linter.decision.relation_analysis import RelationAnalysis
from symbayes.linter.decision.subclaims import iter_differing_subterms
from symbayes.linter.scope.facts import Fact, FactKind, get_base_names, is_index_variable


def has_same_leaves(one: Expr, other: Expr) -> bool:
    """Whether two compounds have the same parts, in whatever order."""
    return (
        bool(one.args)
        and count_nodes(one) == count_nodes(other)
        and _count_leaves(one, Expr) == _count_leaves(other, Expr)
    )


def _count_leaves(expr: Expr, kind: type[Expr]) -> Counter[Expr]:
    return Counter(node for node in walk(expr) if isinstance(node, kind) and not node.args)


def uses_stale_fact(analysis: RelationAnalysis, failure: CheckResult) -> bool:
    """Whether it fails by a formula that may be out of date, or by merging names that it tells apart."""
    is_merged = bool(failure.premises.interpretation) and len(get_symbols(failure.claim)) < len(
        get_symbols(failure.relation)
    )
    return is_merged or any(_is_stale_fact(analysis, fact) for fact in failure.premises.formula_facts)


def _is_stale_fact(analysis: RelationAnalysis, fact: Fact) -> bool:
    """From before a heading or a new model. A function keeps its meaning longer."""
    is_old = (
        not analysis.selector.select_in_scope_facts([fact])
        or fact.sequence_number < analysis.selector.fact_store.last_redefinition
    )
    return is_old and not (fact.kind is FactKind.DEFINITION and is_op(fact.subject, "call"))


def recheck_in_scope(analysis: RelationAnalysis, failure: CheckResult) -> CheckResult:
    """The same trial without the formulas that may be out of date."""
    setting = failure.premises
    old = [fact for fact in setting.formula_facts if _is_stale_fact(analysis, fact)]
    givens, rules = (
        tuple(fact for fact in facts if fact not in old) for facts in (setting.assumptions, setting.rewrite_rules)
    )
    return (
        analysis.checker.check_relation(failure.relation, replace(setting, assumptions=givens, rewrite_rules=rules))
        if old
        else failure
    )


def has_unmodelled_constraint(analysis: RelationAnalysis, trial: CheckResult, about: Iterable[str]) -> bool:
    """Whether something was or may have been said of these letters that the trial does not model."""
    if discourse_markers.has_prose_justification(analysis.occurrence) or discourse_markers.has_special_case_marker(
        analysis.occurrence
    ):
        return True
    named = (
        *(fact.subject for fact in trial.premises.formula_facts),
        *(d.target for d in trial.premises.context.definitions),
    )
    defined = {name.base_name for name in map(get_base_symbol, named) if name}
    return bool(
        analysis.selector.get_facts_in_scope(FactKind.UNPARSED, about)
        or analysis.selector.get_facts_in_scope(FactKind.INFORMAL_DEFINITION, set(about) - defined)
    )


def has_uninterpreted_function(trial: CheckResult) -> bool:
    defined = {get_base_symbol(definition.target) for definition in trial.premises.context.definitions}
    defined.update(
        get_base_symbol(given.args[0]) for given in trial.premises.context.get_assumptions_by_op("convex", "concave")
    )
    return any(is_op(node, "call") and get_base_symbol(node) not in defined for node in walk(trial.claim))


def is_fix_suppressed(analysis: RelationAnalysis, failure: CheckResult, found: Fix) -> bool:
    """Whether something that was not modelled could make the link right without this edit."""
    if found.kind not in VARIABLE_FIX_KINDS:
        is_modelled = (
            found.kind == "inversion"
            and is_op(found.old_subterm, "prob")
            and discourse_markers.has_condition_marker(analysis.occurrence)
        )
        return is_modelled or _edits_unstated_support(failure, found) or _edits_label_exponent(analysis, found)
    if (
        _merges_measures(analysis, found)
        or _swaps_homoglyphs(found)
        or _swaps_dimensions(failure, found)
        or _edits_transformed_entropy(failure, found)
    ):
        return True
    further = (
        _is_special_case,
        _may_be_modelling_assumption,
        _lacks_distribution,
        _may_be_constrained,
        _may_follow_from_full_context,
    )
    return analysis.is_claim_result(failure) and any(suppression(analysis, failure, found) for suppression in further)


def _edits_unstated_support(failure: CheckResult, found: Fix) -> bool:
    """Models give a variable values of their own, unless it is said which it takes."""
    context = failure.premises.context
    if found.kind != "range" or context.get_assumptions_by_op("sim", "in"):
        return False
    return any(
        is_op(node, "prob") and contains_op(node, "eq") for node in walk(context.expand_definitions(failure.claim))
    )


def _edits_label_exponent(analysis: RelationAnalysis, found: Fix) -> bool:
    """A label of 0, 1 or -1 is its own square or inverse, under whatever subscript and heading."""
    base = found.old_subterm.args[0] if is_op(found.old_subterm, "pow") else found.old_subterm
    said = (
        analysis.selector.get_facts(FactKind.DECLARATION, get_base_names(base))
        if found.kind == "power" and is_variable(base)
        else ()
    )
    return any(
        is_op(f.statement, "in")
        and is_op(f.statement.args[1], "set")
        and get_base_symbol(f.subject) == get_base_symbol(base)
        for f in said
    )


def _merges_measures(analysis: RelationAnalysis, found: Fix) -> bool:
    """A second letter, as in `q(x) P(A | x)`, may name a marginal of the same joint law."""
    before, after = (
        {node.args[0] for node in walk(link) if is_op(node, "prob")}
        for link in (analysis.relation, found.fixed_relation)
    )
    return found.kind == "name" and after < before


def _swaps_homoglyphs(found: Fix) -> bool:
    changed = set(get_symbols(found.old_subterm)) ^ set(get_symbols(found.new_subterm))
    drops_a_number = found.old_subterm.args[:1] == (found.new_subterm,) and isinstance(found.old_subterm.args[-1], Num)
    return drops_a_number or (len(changed) == 2 and len({name.base_name for name in changed}) == 1)


def _swaps_dimensions(failure: CheckResult, found: Fix) -> bool:
    """Two sizes may be equal, or one within the other, and the page need not say so."""
    ends = (name for node in walk(failure.relation) if is_op(node, "range") for name in get_free_variables(node))
    if any(name in walk(found.old_subterm) and name not in walk(found.fixed_relation) for name in ends):
        return True
    return (
        isinstance(found.old_subterm, Sym)
        and found.new_subterm in failure.premises.context.sizes
        and not is_index_variable(found.old_subterm)
    )


def _edits_transformed_entropy(failure: CheckResult, found: Fix) -> bool:
    """Models take an entropy for that of a discrete variable, which a transformation changes less."""
    is_transformed = contains_op(failure.relation, "entropy") and bool(failure.premises.context.definitions)
    return is_transformed and found.kind != "condition"


def _is_special_case(analysis: RelationAnalysis, _: CheckResult, found: Fix) -> bool:
    """Whether the edit does away with a name, and either changes what was to be worked out or leaves `a = a`."""
    link, fixed = analysis.relation, found.fixed_relation
    changes_the_task = found.kind == "factor" and not analysis.occurrence.chain_index and fixed.args[0] != link.args[0]
    is_empty = found.kind == "name" and has_same_leaves(*fixed.args[:2])
    return (changes_the_task or is_empty) and get_base_names(fixed) < get_base_names(link)


def _may_be_modelling_assumption(analysis: RelationAnalysis, failure: CheckResult, found: Fix) -> bool:
    """An edit inside a probability undoes a factorisation, unless the text says that there is none."""
    laws = [
        part
        for part, _ in iter_differing_subterms(analysis.relation, found.fixed_relation)
        if is_op(part, "prob", "entropy")
    ]
    if not laws or analysis.selector.get_facts_in_scope(FactKind.NEGATED_ASSUMPTION, get_base_names(analysis.relation)):
        return False
    is_modelled = any(is_probabilistic(fact.statement) for fact in failure.premises.formula_facts)
    return is_modelled or (is_op(laws[0], "prob") and may_be_factorization(analysis, failure))


def _lacks_distribution(analysis: RelationAnalysis, failure: CheckResult, found: Fix) -> bool:
    """An expectation takes its value from a law, which may be given in words: for all, or for a name edited away."""
    if found.kind in ("condition", "transpose") or not is_probabilistic(analysis.relation):
        return False
    measured = get_base_names(Op("all", tuple(node for node in walk(analysis.relation) if is_op(node, *MOMENT_OPS))))
    stated = (given for given in failure.premises.context.assumptions if contains_op(given, "sim"))
    return not has_distribution(failure) or bool(
        measured - get_base_names(found.fixed_relation) - get_base_names(Op("all", tuple(stated)))
    )


def _may_be_constrained(analysis: RelationAnalysis, failure: CheckResult, found: Fix) -> bool:
    old, new = _count_leaves(found.old_subterm, Sym), _count_leaves(found.new_subterm, Sym)
    about = get_base_names(Op("all", tuple((old - new) + (new - old)))) or get_base_names(found.old_subterm)
    return not _is_swap_fix(analysis.relation, found) and has_unmodelled_constraint(analysis, failure, about)


def _may_follow_from_full_context(analysis: RelationAnalysis, failure: CheckResult, _: Fix) -> bool:
    leaves_out = not {*analysis.selector.build_full_premises(analysis.relation).facts} <= {*failure.premises.facts}
    return failure in analysis.claim_results and leaves_out and not analysis.full_context_result.falsified


def _is_swap_fix(link: Op, found: Fix) -> bool:
    """Whether two names, or the order of two factors, were confused. What a text leaves unsaid makes a name vanish."""
    if found.kind == "transpose":
        return count_nodes(found.old_subterm) == count_nodes(found.new_subterm) or contains_op(link.args[0], "deriv")
    is_a_compound = found.kind == "piece" and is_variable(found.old_subterm) and not is_op(found.new_subterm, "mul")
    is_a_swap = found.kind in ("name", "condition") or is_a_compound
    drops_an_index = is_op(found.old_subterm, "index") and found.old_subterm.args[0] == found.new_subterm
    return (
        is_a_swap
        and not drops_an_index
        and not is_index_variable(found.old_subterm)
        and {*get_symbols(link)} == {*get_symbols(found.fixed_relation)}
    )


def has_distribution(trial: CheckResult) -> bool:
    """Whether the law is stated, or both sides depend on it."""
    is_stated = any(
        contains_op(given, "sim", *DISTRIBUTION_OPS, *PROBABILISTIC_OPS) for given in trial.premises.context.assumptions
    )
    return is_stated or bool(trial.premises.rewrite_rules) or all(map(is_probabilistic, trial.relation.args[:2]))
