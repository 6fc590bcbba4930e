"""Decide whether a falsified relation gets a diagnostic.

Most relations that fail in a model hold under an assumption that the document omits. So a counterexample is never
sufficient: one small edit must fix the relation, or its context must be complete.
"""

from collections.abc import Sequence
from itertools import chain

from symbayes.analysis import is_probabilistic
from symbayes.expr import Num, Op, count_nodes, is_op, walk
from symbayes.linter.decision import discourse_markers, suppressions
from symbayes.linter.decision.checker import CheckResult, Decision
from symbayes.linter.decision.context_completeness import find_miscalculation, is_context_complete
from symbayes.linter.decision.fix_selection import MIN_FIX_NODE_COUNT, find_justified_fix, iter_reinterpreted_failures
from symbayes.linter.decision.fixes import ARITHMETIC_FIX_KINDS, VARIABLE_FIX_KINDS, Fix
from symbayes.linter.decision.implicit_assumptions import (
    check_with_default_assumptions,
    find_implicit_assumption,
    relax_up_to_constant,
)
from symbayes.linter.decision.informal_relations import is_informal
from symbayes.linter.decision.relation_analysis import RelationAnalysis, get_introduced_base_names
from symbayes.linter.decision.wellformedness import check_wellformedness
from symbayes.linter.results import DiagnosticCode, RelationStatus
from symbayes.linter.scope.facts import Fact, FactKind, get_base_names
from symbayes.linter.scope.roles import RelationRole

_REWRITE_FIX_KINDS = (*ARITHMETIC_FIX_KINDS, "transpose", "factor", "name")
_INEQUALITY_OPS = ("lt", "le", "gt", "ge")
_NOUN_BY_RELATION_OP = {
    "eq": "equality",
    "propto": "proportionality",
    "sim": "distribution statement",
    "approx": "rounded value",
}


def find_diagnostic(analysis: RelationAnalysis) -> Decision | str:
    """An error or a warning, or else why there is none."""
    if not analysis.failures:
        why = _explain_undecided(analysis)
    elif analysis.previous_status is RelationStatus.REFUTED:
        return "it fails, but its left side comes from the previous relation, which is refuted"
    else:
        why = (
            "it has a counterexample, but may depend on an assumption that is not stated or was not parsed; "
            "state it in a `symbayes: given` comment"
        )
    if is_informal(analysis):
        return why
    searches = (
        _diagnose_claim,
        _diagnose_restatement,
        _diagnose_obligation,
        _diagnose_consequence,
        _diagnose_numeric_result,
        check_wellformedness,
    )
    return next(filter(None, (search(analysis) for search in searches)), why)


def _explain_undecided(analysis: RelationAnalysis) -> str:
    if not analysis.results:
        return "it contains variables or functions that the document does not define"
    return (
        analysis.results[0].search_result.reason
        or "it holds only because both sides are 0; a definition may be missing"
    )


def _diagnose_claim(analysis: RelationAnalysis) -> Decision | None:
    step, link = analysis.occurrence, analysis.relation
    failures = [
        trial for trial in analysis.claim_results if trial.falsified and len(get_introduced_base_names(trial)) < 2
    ]
    if not step.chain_index:
        failures = [
            trial for trial in failures if not any(_is_shadowed_fact(fact, link) for fact in trial.premises.facts)
        ]
    if not failures or (step.role is RelationRole.DEFINITION and link.name != "sim"):
        return None
    if link.name in _INEQUALITY_OPS:
        return _diagnose_inequality(analysis, failures[0]) or _diagnose_inequality(analysis, failures[-1])
    if step.role is RelationRole.ASSUMPTION and (
        get_introduced_base_names(failures[0]) or not get_base_names(link.args[1])
    ):
        return None
    if step.role is RelationRole.CLAIM and (warning := _diagnose_missing_assumption(analysis, failures[-1])):
        return warning
    is_prominent = (
        sum(
            (
                step.parsed_formula.formula.is_display,
                step.role is not RelationRole.ASSUMPTION,
                count_nodes(link) > 3 * MIN_FIX_NODE_COUNT,
            )
        )
        > 1
    )
    failures = [trial for trial in failures if not trial.search_result.reason] or failures
    for failure in chain(
        failures[:1], failures[1:][-1:], iter_reinterpreted_failures(analysis, failures[-1]) if is_prominent else ()
    ):
        if found := find_justified_fix(analysis, failure, (*ARITHMETIC_FIX_KINDS, *VARIABLE_FIX_KINDS * is_prominent)):
            analysis.checker.extend_budget()
            return _diagnose_missing_assumption(analysis, failure) or _build_error(
                failure, DiagnosticCode.FALSE_RELATION, found
            )
    if (
        step.role is RelationRole.CLAIM
        and is_prominent
        and (usual := check_with_default_assumptions(analysis, failures[-1])).falsified
    ):
        is_new = usual.premises != failures[-1].premises
        if is_new and (found := find_justified_fix(analysis, usual, ARITHMETIC_FIX_KINDS)):
            return _build_error(usual, DiagnosticCode.FALSE_RELATION, found)
    return (
        _diagnose_without_fix(analysis)
        if step.role is not RelationRole.ASSUMPTION and is_context_complete(analysis)
        else None
    )


def _is_shadowed_fact(fact: Fact, link: Op) -> bool:
    """Whether it is an earlier formula, or an earlier law, for the same thing. Then the link may replace it."""
    is_alike = fact.kind is not FactKind.DECLARATION
    if link.name == "sim":
        is_alike = is_op(fact.statement, "sim") and fact.statement.args[2] == link.args[2]
    return is_alike and fact.subject == link.args[0]


def _diagnose_without_fix(analysis: RelationAnalysis) -> Decision | None:
    failure = analysis.full_context_result
    if not failure.search_result.reason and (relaxed := relax_up_to_constant(analysis, failure)):
        facts, evidence = failure.premises.facts, failure.search_result.counterexample
        return Decision(
            RelationStatus.CONDITIONAL,
            "this holds only up to a constant",
            facts,
            DiagnosticCode.MISSING_ASSUMPTION,
            evidence,
            (relaxed,),
        )
    return _diagnose_missing_assumption(analysis, failure) or _build_error(failure, DiagnosticCode.FALSE_RELATION, None)


def _diagnose_missing_assumption(analysis: RelationAnalysis, failure: CheckResult) -> Decision | None:
    if (found := find_implicit_assumption(analysis, failure)) is None:
        return None
    assumption, shadowed_facts = found
    is_a_model = len(analysis.occurrence.chain.relations) == 1 and is_op(analysis.relation.args[0], "prob")
    denials = analysis.selector.get_facts_in_scope(FactKind.NEGATED_ASSUMPTION, get_base_names(assumption))
    if analysis.occurrence.role is not RelationRole.CLAIM or (
        is_a_model and not denials and not is_op(assumption, "partition")
    ):
        return Decision(RelationStatus.GIVEN, f"it assumes {assumption}")
    status, code, reason = (
        RelationStatus.CONDITIONAL,
        DiagnosticCode.MISSING_ASSUMPTION,
        "this needs an assumption that is not stated",
    )
    if denials:
        status, code, reason = (
            RelationStatus.REFUTED,
            DiagnosticCode.FALSE_RELATION,
            "this needs an assumption that the text contradicts",
        )
    elif shadowed_facts:
        reason = f"this needs “{assumption}”, but line {shadowed_facts[0].line} states “{shadowed_facts[0].statement}”"
    facts = (*failure.premises.facts, *denials)
    return Decision(status, reason, facts, code, failure.search_result.counterexample, holds_if=(assumption,))


def _diagnose_inequality(analysis: RelationAnalysis, failure: CheckResult) -> Decision | None:
    """Inequalities lean on side conditions, so only one that points the wrong way is an error."""
    is_solved = failure in analysis.consequence_results
    has_numbers = any(isinstance(node, Num) and node.value > 2 for node in walk(analysis.relation))
    is_claimed = (
        is_solved
        or analysis.occurrence.role is RelationRole.CLAIM
        or (is_probabilistic(analysis.relation) and not has_numbers)
    )
    if (
        not is_claimed
        or count_nodes(analysis.relation) < MIN_FIX_NODE_COUNT + 2
        or suppressions.uses_stale_fact(analysis, failure)
    ):
        return None
    turned = Op("le" if analysis.relation.name in ("gt", "ge") else "ge", analysis.relation.args)
    if not (trial := analysis.checker.check_relation(turned, failure.premises)).passed or not (
        is_solved or analysis.full_context_result.falsified
    ):
        return None
    if (
        not is_solved
        and suppressions.has_unmodelled_constraint(analysis, failure, get_base_names(analysis.relation))
        and not trial.proof_search(())
    ):
        return None
    found = Fix("relation", turned, analysis.relation, turned)
    return _build_error(
        failure,
        DiagnosticCode.DOES_NOT_FOLLOW if is_solved else DiagnosticCode.FALSE_RELATION,
        found,
        _get_previous_line(analysis),
    )


def _diagnose_restatement(analysis: RelationAnalysis) -> Decision | None:
    """A second formula is a new definition, unless it presents itself as a rewriting of the first."""
    step, (left, right) = analysis.occurrence, analysis.relation.args[:2]
    if (
        discourse_markers.has_alternative_marker(step)
        or analysis.relation.name != "eq"
        or count_nodes(right) <= MIN_FIX_NODE_COUNT
        or left in walk(right)
    ):
        return None
    for failure in (
        trial for trial in analysis.restatement_results if trial.falsified and not get_introduced_base_names(trial)
    ):
        earlier = failure.premises.restated_fact
        if (
            earlier is None
            or earlier.parsed_formula is step.parsed_formula
            or not analysis.selector.select_in_scope_facts([earlier])
        ):
            continue
        found = find_justified_fix(analysis, failure, _REWRITE_FIX_KINDS)
        if found and found.kind == "index" and count_nodes(found.new_subterm) > count_nodes(found.old_subterm):
            continue  # To drop an index is to share a parameter, which makes another model.
        # A copy with one change is how a variant is written. Only a theorem's proof has to end where it began.
        is_proof = (earlier.sentence.block_kind, step.sentence.block_kind) == ("theorem", "proof")
        if found and (
            is_proof or not suppressions.has_same_leaves(found.fixed_relation.args[1], earlier.statement.args[1])
        ):
            return _build_error(
                failure,
                DiagnosticCode.THEOREM_MISMATCH if is_proof else DiagnosticCode.INCONSISTENT_RESTATEMENT,
                found,
                earlier.line,
            )
    return None


def _diagnose_obligation(analysis: RelationAnalysis) -> Decision | None:
    if discourse_markers.has_variant_marker(analysis.occurrence):
        return None
    for failure in [trial for trial in analysis.obligation_results if trial.falsified][:2]:
        kinds: Sequence[str] = (
            *ARITHMETIC_FIX_KINDS,
            *VARIABLE_FIX_KINDS * analysis.occurrence.parsed_formula.formula.is_display,
        )
        if not get_base_names(analysis.relation.args[1]) <= _get_known_base_names(failure):
            # To drop a term with a new name is to undo a variant.
            kinds = [kind for kind in kinds if kind in ("index", "name")]
        if (obligation := failure.premises.obligation) and (found := find_justified_fix(analysis, failure, kinds)):
            reason = f"this does not {obligation.verb_phrase} on line {obligation.source_fact.line}"
            return _build_error(failure, DiagnosticCode.DOES_NOT_FOLLOW, found)._replace(reason=reason)
    return None


def _get_known_base_names(trial: CheckResult) -> frozenset[str]:
    return get_base_names(Op("all", (trial.relation.args[0], *(fact.statement for fact in trial.premises.facts))))


def _diagnose_consequence(analysis: RelationAnalysis) -> Decision | None:
    link, previous = analysis.relation, analysis.occurrence.previous_fact
    if (
        previous is None
        or discourse_markers.has_alternative_marker(analysis.occurrence)
        or not analysis.occurrence.parsed_formula.formula.is_display
    ):
        return None
    if is_probabilistic(link) and not is_probabilistic(previous.statement):
        return None
    is_of_sets = any(is_op(side, "and", "or") for side in link.args)
    for failure in (trial for trial in analysis.consequence_results if trial.falsified):
        if link.name in _INEQUALITY_OPS:
            return _diagnose_inequality(analysis, failure)
        if (
            not get_base_names(link) <= _get_known_base_names(failure)
            or count_nodes(link) < MIN_FIX_NODE_COUNT + 2
            or is_of_sets
        ):
            return None
        found = find_justified_fix(analysis, failure, _REWRITE_FIX_KINDS)
        if not found or {*found.fixed_relation.args} == {*previous.statement.args}:
            continue
        if not analysis.checker.check_relation(found.fixed_relation, analysis.selector.build_premises(link)).passed:
            return _build_error(failure, DiagnosticCode.DOES_NOT_FOLLOW, found, previous.line)
    return None


def _diagnose_numeric_result(analysis: RelationAnalysis) -> Decision | None:
    wrong = find_miscalculation(analysis)
    return _build_error(wrong, DiagnosticCode.FALSE_RELATION, None) if wrong else None


def _get_previous_line(analysis: RelationAnalysis) -> int:
    return analysis.occurrence.previous_fact.line if analysis.occurrence.previous_fact else 0


def _build_error(failure: CheckResult, code: DiagnosticCode, found: Fix | None, line: int = 0) -> Decision:
    reason = {
        DiagnosticCode.INCONSISTENT_RESTATEMENT: f"this does not agree with line {line}",
        DiagnosticCode.THEOREM_MISMATCH: f"this does not agree with the theorem on line {line}",
        DiagnosticCode.DOES_NOT_FOLLOW: f"this does not follow from line {line}",
    }.get(code, f"this {_NOUN_BY_RELATION_OP.get(failure.relation.name, 'inequality')} is false")
    if found and code is DiagnosticCode.FALSE_RELATION and found.kind in ("range", "index"):
        code, reason = (
            DiagnosticCode.INDEX_ERROR,
            f"{reason}: {'a range' if found.kind == 'range' else 'an index'} is wrong",
        )
    if failure.search_result.reason:
        code, reason = DiagnosticCode.SHAPE_MISMATCH, failure.search_result.reason
    fixes = (found.fixed_relation,) if found else ()
    return Decision(
        RelationStatus.REFUTED, reason, failure.premises.facts, code, failure.search_result.counterexample, fixes
    )
