"""Compose relations along a chain, and propagate them through monotone operators."""

from symbayes.expr import BINDER_OPS, STATEMENT_OPS, ZERO, Expr, Op, is_op, mul
from symbayes.proof.kernel.errors import InvalidStepError
from symbayes.proof.kernel.local_context import LocalContext

_CONVERSE_RELATION_TABLE = {
    "eq": "eq",
    "le": "ge",
    "ge": "le",
    "lt": "gt",
    "gt": "lt",
    "propto": "propto",
    "iff": "iff",
}
_NON_STRICT_RELATION_TABLE = {"le": "le", "lt": "le", "ge": "ge", "gt": "ge"}
_INCREASING_OPS = ("add", "sum", "expect", "exp", "log", "sqrt", "sigmoid", "max", "min", "max_over", "min_over")


def get_converse_relation(relation: str) -> str:
    """Return `relation` with its sides swapped. Raise `InvalidStepError` if it has no converse."""
    if relation not in _CONVERSE_RELATION_TABLE:
        raise InvalidStepError("the relation `{}` cannot be reversed", relation)
    return _CONVERSE_RELATION_TABLE[relation]


def compose_relations(first_relation: str, second_relation: str) -> str:
    """Return the relation that two consecutive steps prove. Raise `InvalidStepError` if there is none."""
    if (
        first_relation == second_relation
        or second_relation == "eq"
        or (second_relation == "iff" and first_relation != "eq")
    ):
        return first_relation
    if first_relation in ("eq", "iff"):
        return second_relation
    if first_relation in _NON_STRICT_RELATION_TABLE and _NON_STRICT_RELATION_TABLE[
        first_relation
    ] == _NON_STRICT_RELATION_TABLE.get(second_relation):
        return first_relation if first_relation != _NON_STRICT_RELATION_TABLE[first_relation] else second_relation
    raise InvalidStepError("the relations `{}` and `{}` cannot be chained", first_relation, second_relation)


def propagate_relation(relation: str, node: Expr, operand_index: int, replacement: Expr, scope: LocalContext) -> str:
    """Return the relation of `node` to its copy with `replacement` at `operand_index`.

    `relation` holds between the original operand and `replacement`.
    """
    is_statement = is_op(node, *STATEMENT_OPS)
    if relation in ("eq", "iff"):
        return "iff" if is_statement else "eq"
    if relation == "implies" and (is_op(node, "all") or (is_op(node, "for") and operand_index == 0)):
        return relation
    if relation == "propto" and is_op(node, "mul") and scope.is_scalar(node):
        return relation
    if relation in _NON_STRICT_RELATION_TABLE and (
        direction := _get_monotonicity(node, operand_index, replacement, scope)
    ):
        return _NON_STRICT_RELATION_TABLE[relation if direction > 0 else _CONVERSE_RELATION_TABLE[relation]]
    raise InvalidStepError("{} is not known to be monotone in {}", node, node.args[operand_index])


def _get_monotonicity(node: Expr, operand_index: int, replacement: Expr, scope: LocalContext) -> int:
    """Return 1 if `node` increases with the operand at `operand_index`, -1 if it decreases, and 0 if
    that is unknown.
    """

    def get_sign(value: Expr) -> int:
        return 1 if scope.entails(Op("ge", (value, ZERO))) else -scope.entails(Op("le", (value, ZERO)))

    def is_positive(*values: Expr) -> bool:
        return all(scope.entails(Op("gt", (value, ZERO))) for value in values)

    if not all(map(scope.is_scalar, (node, node.args[operand_index]))) or (
        is_op(node, *BINDER_OPS) and operand_index != 1
    ):
        return 0
    match node:
        case Op("neg"):
            return -1
        case Op("mul", factors):
            return get_sign(mul(*factors[:operand_index], *factors[operand_index + 1 :]))
        case Op("div", (numerator, denominator)):
            return (
                get_sign(denominator)
                if operand_index == 0
                else -get_sign(numerator) * is_positive(denominator, replacement)
            )
        case Op("pow", (base, exponent)) if operand_index == 0:
            return get_sign(exponent) * is_positive(base, replacement)
        case Op("integral", (_, _, domain)):
            return not is_op(domain, "interval") or scope.entails(Op("le", domain.args))
    return is_op(node, *_INCREASING_OPS)
