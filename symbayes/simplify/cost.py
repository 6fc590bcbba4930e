"""The cost function, which estimates how hard an expression is to read."""

from typing import NamedTuple

from symbayes.expr import Expr, Op, count_nodes, get_operands, get_rational, is_op, walk
from symbayes.expr.views import get_operand

_CONNECTIVE_OPS = frozenset(("and", "neg", "mul", "add"))


class CostWeights(NamedTuple):
    """The cost of each feature of an expression. A node other than a connective always costs 1."""

    connective_cost: int = 0
    """The cost of a negation, a product, an addition or a conjunction."""
    symbolic_fraction_cost: int = 0
    nested_fraction_cost: int = 0
    negative_exponent_cost: int = 0
    logarithm_cost: int = 0
    root_addition_cost: int = 0
    """The cost of an addition at the root of the expression."""
    negated_root_addition_cost: int = 0


DEFAULT_WEIGHTS = CostWeights()
NODE_COUNT_WEIGHTS = CostWeights(connective_cost=1)
DERIVATIVE_WEIGHTS = CostWeights(connective_cost=1, nested_fraction_cost=4)
"""The weights for derivatives. The quotient rule produces nested fractions, and each costs as much as several nodes."""
CLOSED_FORM_WEIGHTS = CostWeights(
    symbolic_fraction_cost=1,
    negative_exponent_cost=2,
    logarithm_cost=1,
    root_addition_cost=1,
    negated_root_addition_cost=2,
)
"""The weights for closed forms, which prefer one product: `p (1 - p)` rather than `p - p^2`."""


def get_cost(expr: Expr, weights: CostWeights = DEFAULT_WEIGHTS) -> int:
    """Return the number of nodes of `expr` that are not connectives, plus its features weighted by `weights`."""
    nodes = walk(expr)
    operators = [node for node in nodes if type(node) is Op]
    cost = len(nodes) + (weights.connective_cost - 1) * sum(node.name in _CONNECTIVE_OPS for node in operators)
    if weights is DEFAULT_WEIGHTS:  # The proof search calls `get_cost` for every expression that it generates.
        return cost
    is_negated_addition = is_op(expr, "neg") and is_op(get_operand(expr), "add")
    cost += weights.root_addition_cost * is_op(expr, "add") + weights.negated_root_addition_cost * is_negated_addition
    return cost + sum(_get_operator_penalty(node, weights) for node in operators)


def select_cheapest_expr(*candidates: Expr, weights: CostWeights = DEFAULT_WEIGHTS) -> Expr:
    """Return the candidate with the lowest cost. Ties are broken by node count, and then by order in `candidates`."""
    return min(candidates, key=lambda candidate: (get_cost(candidate, weights), count_nodes(candidate)))


def _get_operator_penalty(node: Op, weights: CostWeights) -> int:
    match node:
        case Op("div", sides):
            factors = (factor for side in sides for factor in get_operands(side, "mul"))
            terms = (term for factor in factors for term in get_operands(factor, "add"))
            nested_count = sum(is_op(get_operand(term) if is_op(term, "neg") else term, "div") for term in terms)
            return weights.nested_fraction_cost * nested_count + weights.symbolic_fraction_cost * (
                get_rational(node) is None
            )
        case Op("pow", (_, Op("neg"))):
            return weights.negative_exponent_cost
        case Op("log"):
            return weights.logarithm_cost
    return 0
