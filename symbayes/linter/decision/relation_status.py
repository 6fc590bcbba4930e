"""Determine the status of one relation. It is confirmed if it holds under any premise set and interpretation."""

from collections.abc import Iterator
from itertools import chain

from symbayes.expr import TWO, contains_op, get_rational, is_op, walk
from symbayes.linter.decision.checker import CheckResult, Decision, iter_interpretations
from symbayes.linter.decision.diagnostics import find_diagnostic
from symbayes.linter.decision.relation_analysis import RelationAnalysis, get_introduced_base_names
from symbayes.linter.decision.subclaims import is_expensive, iter_subclaims
from symbayes.linter.results import RelationStatus
from symbayes.linter.scope.chains import find_unread_node
from symbayes.linter.scope.facts import FactKind, get_base_names
from symbayes.linter.scope.redefinitions import overrides_builtin_function
from symbayes.linter.scope.roles import REDEFINABLE_FUNCTIONS, RelationRole
from symbayes.verification.verifier import build_verdict

_CHECKED_RELATION_OPS = ("eq", "lt", "le", "gt", "ge", "propto", "sim", "succ", "succeq", "subset", "subseteq")
_DESCRIPTION_BY_ROLE = {
    RelationRole.UNCHECKED: "a condition, a range or an assignment",
    RelationRole.DEFINITION: "a definition",
    RelationRole.ASSUMPTION: "an assumption, or an equation to be solved",
    RelationRole.CLAIM: "a formula for a quantity that has no other definition",
}


def decide_status(analysis: RelationAnalysis) -> Decision:
    step, link = analysis.occurrence, analysis.relation
    if unread := find_unread_node(link):
        return Decision(RelationStatus.UNREAD, unread.spelling)
    if step.role is RelationRole.UNCHECKED:
        return Decision(RelationStatus.GIVEN, _DESCRIPTION_BY_ROLE[step.role])
    if link.name not in _CHECKED_RELATION_OPS and not (
        link.name == "approx" and get_rational(link.args[1]) is not None
    ):
        return Decision(RelationStatus.UNKNOWN, "an approximation, or another kind of relation that is not checked")
    if success := next((trial for trial in _iter_all_checks(analysis) if _is_confirmation(analysis, trial)), None):
        return _build_confirmation(success)
    for trial in [] if analysis.failures else analysis.results[:2]:
        if not trial.premises.context.constraints and _is_proved_without_models(trial):
            return Decision(RelationStatus.PROVED, "by exact algebra, for every size and value", trial.premises.facts)
    found = find_diagnostic(analysis)
    if isinstance(found, Decision):
        analysis.checker.extend_budget()
        wider = (
            analysis.checker.check_relation(
                analysis.relation, analysis.selector.add_out_of_scope_facts(analysis.relation, t.premises)
            )
            for t in analysis.failures
        )
        success = next(
            (
                trial
                for trial in chain(_iter_reinterpreted_checks(analysis, analysis.failures), wider)
                if _is_confirmation(analysis, trial)
            ),
            None,
        )
        return _build_confirmation(success) if success else found
    if step.role is not RelationRole.CLAIM or _is_implicit_definition(analysis):
        return Decision(RelationStatus.GIVEN, _DESCRIPTION_BY_ROLE[step.role])
    return Decision(RelationStatus.UNKNOWN, found)


def _is_confirmation(analysis: RelationAnalysis, trial: CheckResult) -> bool:
    """Not if it held for want of a stated dependence, of a meaning, or of an equation that asks something."""
    is_suspect = (
        contains_op(trial.relation, "deriv", "prime") or trial.premises.interpretation or trial.premises.obligation
    )
    return (
        trial.passed
        and not (is_suspect and analysis.checker.is_vacuous(trial))
        and not _uses_overridden_function(analysis, trial)
    )


def _uses_overridden_function(analysis: RelationAnalysis, trial: CheckResult) -> bool:
    used = (node for node in walk(trial.claim) if is_op(node, *REDEFINABLE_FUNCTIONS))
    own = (fact for node in used for fact in analysis.selector.get_defining_facts(node, FactKind.EQUATION)[:1])
    return any(overrides_builtin_function(fact.statement, trial.claim) for fact in own)


def _is_proved_without_models(trial: CheckResult) -> bool:
    """Not if it is by derivatives that vanish for want of a stated dependence."""
    if trial.passed or not trial.proof_search(()):
        return False
    left, right = trial.claim.args[:2]
    return not (contains_op(trial.claim, "deriv") and trial._replace(claim=left.equals(TWO * right)).proof_search(()))


def _iter_all_checks(analysis: RelationAnalysis) -> Iterator[CheckResult]:
    if is_expensive(analysis.relation):
        yield from _iter_subclaim_checks(analysis)
    yield from analysis.iter_checks()
    if analysis.occurrence.role is RelationRole.CLAIM:
        yield from _iter_reinterpreted_checks(analysis, analysis.failures[:1])
    if not is_expensive(analysis.relation) and not any(trial.falsified for trial in analysis.claim_results):
        yield from _iter_subclaim_checks(analysis)


def _iter_reinterpreted_checks(analysis: RelationAnalysis, failures: list[CheckResult]) -> Iterator[CheckResult]:
    for failure in failures:
        for setting in iter_interpretations(analysis.relation, failure.premises, analysis.occurrence):
            yield analysis.checker.check_relation(analysis.relation, setting)


def _iter_subclaim_checks(analysis: RelationAnalysis) -> Iterator[CheckResult]:
    for part in () if analysis.is_definition else iter_subclaims(analysis.relation):
        yield analysis.checker.check_relation(part, next(analysis.selector.iter_premise_sets(part)))


def _is_implicit_definition(analysis: RelationAnalysis) -> bool:
    """Whether the right side of a first link brings names that the left side and the document leave open."""
    left, right = analysis.relation.args[:2]
    is_first = not analysis.occurrence.chain_index and analysis.relation.name in ("eq", "propto", "sim")
    if any(trial.premises.formula_facts and not get_introduced_base_names(trial) for trial in analysis.results):
        return False
    return is_first and (
        analysis.introduces_variables or (bool(analysis.failures) and not get_base_names(right) <= get_base_names(left))
    )


def _build_confirmation(trial: CheckResult) -> Decision:
    setting = trial.premises
    verdict = build_verdict(trial.claim, setting.context, trial.search_result, setting.options, trial.proof_search)
    reason = verdict.reason + (f", reading {setting.interpretation}" if setting.interpretation else "")
    if obligation := setting.obligation:
        reason = f"it was checked to {obligation.verb_phrase} on line {obligation.source_fact.line}: {reason}"
    return Decision(RelationStatus(verdict.status.value), reason, setting.facts)
