"""Classify the role of a relation by its form, its position in the chain and the preceding prose."""

import re
from collections.abc import Callable
from enum import Enum, auto

from symbayes.expr import Expr, Op, count_nodes, get_rational, is_op, is_variable, walk
from symbayes.expr.views import as_binary, get_operand
from symbayes.linter.scope.chains import ORDER_RELATION_OPS, Chain, is_simple_bound
from symbayes.linter.scope.facts import is_definable

_ASSUMPTION_PATTERN = re.compile(
    r"\b(?:let(?! us|'s)|defin(?:es?|ed|ing)|denot\w+|assum\w+|suppose|(?<!data )(?<!the )(?<!a )set(?:ting)?|"
    r"solv(?:es?|ing)|model(?:s|l?ed)?(?=\W*$| (?:is|as|by|it)\b)|"
    r"constrain\w+|subject to|hypothes[ie]s|"
    r"(?:if|when)(?![^⟦]*, )|such that|satisf\w+|condition|requir\w+|equat(?:e|ing)|"
    r"told|choos\w+|impos\w+|want|need(?=\W*$| t[oh]a?t?\b))\b",
    re.I,
)
REDEFINABLE_FUNCTIONS = ("erf", "erfc", "normal_cdf", "digamma", "softplus")


class RelationRole(Enum):
    UNCHECKED = auto()
    """A range, a condition or an assignment, which is never checked."""
    DEFINITION = auto()
    """The definition of a variable, which is checked only if it restates or solves an earlier formula."""
    ASSUMPTION = auto()
    """An equation to be satisfied, as marked by the prose or by a right side of 0 or 1."""
    CLAIM = auto()


def classify_relation(
    chain: Chain, chain_index: int, leading_text: str, is_new_variable: Callable[[Expr], bool]
) -> RelationRole:
    """Return the role of the relation at `chain_index`.

    `is_new_variable` tests whether no earlier formula uses a variable.
    """
    relation, is_first = chain.relations[chain_index], chain_index == 0
    if chain.is_condition or relation.name in ("assign", "in", "not_in", "tends", "ne") or len(relation.args) < 2:
        return RelationRole.UNCHECKED
    left, right = relation.args[:2]
    if relation.name == "define" and (is_first or is_definable(right)):
        return RelationRole.DEFINITION if is_definable(left) else RelationRole.UNCHECKED
    if all(map(_is_range_constraint, chain.relations)) or all(
        map(is_simple_bound, chain.relations[max(0, chain_index - 1) : chain_index + 1])
    ):
        return RelationRole.UNCHECKED
    is_named = is_definable(left) or (is_op(left, *REDEFINABLE_FUNCTIONS) and is_variable(get_operand(left)))
    if is_first and is_named and relation.name in ("eq", "sim", "propto"):
        return RelationRole.DEFINITION
    if relation.name == "eq" and any(
        is_new_variable(side) and side not in walk(opposite_side)
        for side, opposite_side in ((left, right), (right, left))
    ):
        return RelationRole.DEFINITION
    bounds_variable = (
        chain_index == 1 and relation.name in ORDER_RELATION_OPS and is_definable(as_binary(chain.relations[0]).left)
    )
    ends_in_zero = relation is chain.relations[-1] and (get_rational(right) == 0 or is_op(right, "zeros"))
    is_assumed = is_first and (
        _ASSUMPTION_PATTERN.search(leading_text) or get_rational(left) == 0 or get_rational(right) in (0, 1)
    )
    return (
        RelationRole.ASSUMPTION
        if (bounds_variable and get_rational(right) is not None) or ends_in_zero or is_assumed
        else RelationRole.CLAIM
    )


def _is_range_constraint(relation: Op) -> bool:
    return relation.name in ORDER_RELATION_OPS and any(map(is_variable, relation.args)) and count_nodes(relation) < 7
