"""Search for a fix of a falsified relation, restricted to the edit kinds that its context justifies."""

from collections.abc import Iterator, Sequence
from itertools import islice

from symbayes.expr import Op, count_nodes, get_symbols, substitute, walk
from symbayes.linter.decision import discourse_markers, suppressions
from symbayes.linter.decision.checker import CheckResult, iter_interpretations
from symbayes.linter.decision.fixes import ARITHMETIC_FIX_KINDS, Fix, find_fix
from symbayes.linter.decision.relation_analysis import RelationAnalysis, get_introduced_base_names
from symbayes.linter.results import RelationStatus

MIN_FIX_NODE_COUNT = 7
"""In nodes. Some edit mends nearly any link that is smaller."""


def find_justified_fix(analysis: RelationAnalysis, failure: CheckResult, kinds: Sequence[str]) -> Fix | None:
    if count_nodes(analysis.relation) < MIN_FIX_NODE_COUNT and not (
        failure.premises.obligation and count_nodes(analysis.relation.args[1]) > 2
    ):
        return None
    fresh = suppressions.recheck_in_scope(analysis, failure)
    if (
        not fresh.falsified
        or suppressions.uses_stale_fact(analysis, fresh)
        or len(get_introduced_base_names(fresh)) > 1 + bool(fresh.premises.obligation)
    ):
        return None
    if analysis.is_claim_result(failure) and (
        failure.premises.is_abstract or discourse_markers.has_prose_justification(analysis.occurrence)
    ):
        kinds = ARITHMETIC_FIX_KINDS
    elif (
        get_introduced_base_names(failure) and failure in analysis.claim_results and not analysis.occurrence.chain_index
    ):
        kinds = [kind for kind in kinds if kind in (*ARITHMETIC_FIX_KINDS, "name", "condition")]
    is_vouched_for = bool(analysis.occurrence.chain_index) and analysis.previous_status in (
        RelationStatus.PROVED,
        RelationStatus.TESTED,
    )
    found = find_fix(analysis.checker, fresh, kinds, may_edit_left=not (is_vouched_for or failure.premises.obligation))
    if found is None or suppressions.is_fix_suppressed(analysis, failure, found):
        return None
    return found._replace(fixed_relation=_restore_source_index(analysis, found))


def _restore_source_index(analysis: RelationAnalysis, found: Fix) -> Op:
    """A range taken from elsewhere in the document comes with the index that the author writes for it."""
    link, new = found.fixed_relation, found.new_subterm
    if found.kind != "range" or not (isinstance(new, Op) and new.name in ("sum", "prod")):
        return link
    written = (
        node
        for step in islice(reversed(analysis.earlier_decisions), 30)
        for node in walk(step.relation)
        if isinstance(node, Op)
    )
    for node in written:
        is_alike = node.name == new.name and node.spelling != "dots" and node.args[2] == new.args[2]
        if is_alike and (index := node.args[0]) not in get_symbols(link):
            renamed = new.with_args((index, substitute(new.args[1], {new.args[0]: index}), *new.args[2:]))
            return link.with_args(tuple(substitute(side, {new: renamed}) for side in link.args))
    return link


def iter_reinterpreted_failures(analysis: RelationAnalysis, failure: CheckResult) -> Iterator[CheckResult]:
    """Its failures in other readings of its sides or shapes. A slip may show only in the one that was meant."""
    settings = iter_interpretations(analysis.relation, failure.premises, analysis.occurrence)
    for setting in islice((other for other in settings if other.is_regrouping or failure.search_result.reason), 2):
        link = (
            setting.reinterpret(analysis.relation)
            if setting.reinterpret and setting.is_regrouping
            else analysis.relation
        )
        is_other = link != analysis.relation or bool(failure.search_result.reason)
        if (
            isinstance(link, Op)
            and is_other
            and (trial := analysis.checker.check_relation(analysis.relation, setting)).falsified
        ):
            yield trial._replace(relation=link)
