"""Find a single edit that makes a false relation hold.

Such an edit distinguishes an error from an omitted assumption.
"""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from symbayes.analysis.conventions import INDEX_BASE_NAMES
from symbayes.expr import (
    PROBABILISTIC_OPS,
    TWO,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    count_nodes,
    get_free_symbols,
    get_free_variables,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    substitute,
    walk,
)
from symbayes.linter.decision.checker import CachedChecker, CheckResult
from symbayes.linter.decision.relation_analysis import get_side_dependencies
from symbayes.linter.decision.subclaims import is_expensive, iter_differing_subterms
from symbayes.linter.scope.premises import PremiseSet
from symbayes.verification.mutations import generate_mutations
from symbayes.verification.sites import MutationSite

ARITHMETIC_FIX_KINDS = ("sign", "range", "inversion", "index", "number", "power", "bracket", "complement")
"""The kinds of slip that no likely assumption would make right."""
VARIABLE_FIX_KINDS = ("condition", "transpose", "factor", "name", "term", "piece")
"""Those that independence, symmetry, a one, an equality or a zero would."""
_SHAPE_FIX_KINDS = ("transpose", "factor", "name", "index")
"""Those that can make shapes agree."""
MAX_EDITS_PER_KIND = 160
"""Of one kind. A third as many where a side is costly to evaluate."""
_REFERENCE_NODE_COUNT = 300
"""In nodes. Each edit costs in proportion to the link, so a longer one gets fewer."""
MAX_FAILED_CHECKS_PER_KIND = 3
"""How many edits of a kind may pass the quick test and then fail a trial."""
_MIN_COPIED_NODE_COUNT = 9
"""In nodes. A part this large that stands on both sides was copied, and the slip is not inside it."""


class Fix(NamedTuple):
    kind: str
    fixed_relation: Op
    old_subterm: Expr
    new_subterm: Expr
    """The smallest part that holds the whole edit, as written and as mended."""


def find_fix(
    checker: CachedChecker, failure: CheckResult, kinds: Collection[str], *, may_edit_left: bool
) -> Fix | None:
    link, setting = failure.relation, failure.premises
    carried = {
        node for node in {*walk(link.args[0])} & {*walk(link.args[1])} if count_nodes(node) >= _MIN_COPIED_NODE_COUNT
    }

    def can_edit_site(site: MutationSite) -> bool:
        return (may_edit_left or site.position[0] == 1) and (
            is_op(site.parent, "index") or carried.isdisjoint(site.ancestors[:-1])
        )

    lone = _find_unmatched_variables(failure)
    if len(lone) > 2:
        return None
    kinds = [kind for kind in kinds if not lone or kind in ("range", "index", "factor", "name", "term", "piece")]
    most = (
        MAX_EDITS_PER_KIND
        * _REFERENCE_NODE_COUNT
        // max(_REFERENCE_NODE_COUNT, count_nodes(link))
        // (3 if is_expensive(link) else 1)
    )
    if failure.search_result.reason:
        kinds = [kind for kind in kinds if kind in _SHAPE_FIX_KINDS]
    for kind, edited in generate_mutations(link, setting.context, can_edit_site, failure.claim):
        if kind not in kinds or checker.is_exhausted:
            continue
        # An edit that leaves a lone name alone mends nothing.
        balanced = (edit for edit in islice(edited, 4 * most) if isinstance(edit, Op) and _is_balanced(edit, lone))
        survivors = 0
        for edit in sorted(balanced, key=lambda edit: (edit.args[0] != link.args[0], count_nodes(edit)))[:most]:
            if (
                failure.search_result.is_falsified(setting.build_claim(edit))
                or (found := _build_plausible_fix(kind, link, edit)) is None
            ):
                continue
            trial = checker.check_relation(edit, setting)
            if trial.passed and (not checker.is_vacuous(trial) or _is_identity(checker, edit)):
                return found
            survivors += 1
            if survivors >= MAX_FAILED_CHECKS_PER_KIND:
                break
    return None


def _is_identity(checker: CachedChecker, edit: Op) -> bool:
    """Whether it holds with no givens, so that it says something although they make both its sides vanish."""
    trial = checker.check_relation(edit, PremiseSet())
    return trial.passed and not checker.is_vacuous(trial)


def _find_unmatched_variables(failure: CheckResult) -> list[Expr]:
    """The names that change the value of one side, while the other side has nothing to do with them."""
    link, setting = failure.relation, failure.premises
    if (
        link.name != "eq"
        or contains_op(link, "const", "big_o", "little_o")
        or setting.obligation
        or failure.claim != link
    ):
        return []
    left, right = get_side_dependencies(link, setting.context)
    if left == right or contains_op(link, *PROBABILISTIC_OPS):
        return []
    special = {given.args[0] for given in setting.context.get_assumptions_by_op("orthogonal", "idempotent", "in")}
    special.update(
        name for given in setting.context.constraints if is_op(given, "eq") for name in get_free_variables(given)
    )
    return [
        name
        for side, lone in zip(link.args, (left - right, right - left), strict=True)
        for name in get_free_variables(side)
        if isinstance(name, Sym) and name.base_name.lower() in lone and name.base_name not in INDEX_BASE_NAMES
        if name not in special and not any(is_op(node, "index") and node.args[0] == name for node in walk(side))
        if failure.search_result.is_falsified(side.equals(substitute(side, {name: TWO * name})))
    ]


def _is_balanced(edit: Op, names: Collection[Expr]) -> bool:
    return all((name in get_free_symbols(edit.args[0])) == (name in get_free_symbols(edit.args[1])) for name in names)


def _build_plausible_fix(kind: str, link: Op, edit: Op) -> Fix | None:
    """None for an edit that mends no slip that a person would make."""
    *steps, (old, new) = iter_differing_subterms(link, edit)
    above = [part for part, _ in steps]

    def has_ancestor(*names: str) -> bool:
        return any(is_op(part, *names) for part in above)

    is_idle = (
        edit.args[0] in walk(edit.args[1])
        or (new == ZERO and not has_ancestor("range"))
        or (link.name == "sim" and len(above) < 2)
        or (kind == "sign" and is_op(above[-1], "factorial", "gamma", "binom"))
        or any(is_op(node, "and") and len({*node.args}) < len(node.args) for node in walk(edit))
        or (isinstance(old, Num) and has_ancestor("prob"))
        or (kind == "power" and _may_be_upper_index(old) and new == old.args[0])
        or (
            is_op(new, "sqrt", "abs")
            and any(n.is_bold or n.base_name in "ΣΛΦ" for n in get_symbols(old))
            and not is_op(old, "mul", "add", "det")
        )
        or (Op("const") in get_operands(link.args[1], "add") and Op("const") not in get_operands(edit.args[1], "add"))
        or (is_op(above[-1], "deriv") and above[-1].args[1] == old and not new.args and bool(old.args))
        or _uses_set_as_number(link, edit)
        or (
            kind in VARIABLE_FIX_KINDS
            and sum(map(_has_cancellation, walk(edit))) > sum(map(_has_cancellation, walk(link)))
        )
    )
    return None if is_idle else Fix(kind, edit, old, new)


def _has_cancellation(node: Expr) -> bool:
    """Whether it is `a / a` or holds `a - a`. That only does away with a name, which is what a special case does."""
    if is_op(node, "div"):
        return node.args[0] == node.args[1]
    return is_op(node, "add") and any(is_op(term, "neg") and term.args[0] in node.args for term in node.args)


def _may_be_upper_index(node: Expr) -> bool:
    return is_op(node, "pow") and is_variable(node.args[0]) and isinstance(node.args[1], Sym)


def _uses_set_as_number(link: Op, edit: Op) -> bool:
    """Whether a set that is summed over has come to stand where a number does."""
    sets = {node.args[2] for node in walk(link) if is_op(node, "sum", "prod") and isinstance(node.args[2], Sym)}
    parents = (node for node in walk(edit) if not sets.isdisjoint(node.args)) if sets else ()
    return any(not is_op(parent, "sum", "prod", "abs") for parent in parents)
