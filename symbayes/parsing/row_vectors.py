r"""Transpose vectors that the author uses as rows, as in `\pi P = \pi`, because trees have only column vectors."""

from itertools import pairwise

from symbayes.analysis import Context, ShapeInference
from symbayes.analysis.ranks import RankInference, get_rank_inference
from symbayes.expr import (
    Expr,
    Op,
    ShapeError,
    Sym,
    get_base_symbol,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.views import as_binary, get_operand
from symbayes.parsing.ambiguity import AmbiguityResolver
from symbayes.parsing.ambiguity_kinds import AmbiguityKind

_ORIENTATION_DEPENDENT_OPS = ("mul", "add", "neg", "div", "eq", "ne", "define", "approx", "sum", "expect")
"""The operators whose result depends on whether an operand is a row or a column."""


def resolve_row_vectors(trees: list[Expr], assumption_count: int, resolver: AmbiguityResolver) -> list[Expr]:
    """Return `trees`, of which the first `assumption_count` are assumptions, with each row vector as a transpose.

    Return `trees` unchanged unless every use of those vectors then has consistent shapes.
    """
    if not any(_may_contain_row_vector(node) for tree in trees for node in walk(tree) if type(node) is Op):
        return trees
    ranks = get_rank_inference(tuple(trees))
    if not (rows := _find_row_vectors(ranks)):
        return trees
    transposed_trees = [_transpose_rows(tree, rows, ranks) for tree in trees]
    transposed_trees[:assumption_count] = [
        rewrite_bottom_up(tree, _restore_definition) for tree in transposed_trees[:assumption_count]
    ]
    try:
        ShapeInference(Context(transposed_trees[:assumption_count]), *transposed_trees[assumption_count:])
    except ShapeError:
        return trees
    names = ", ".join(sorted(map(str, rows)))
    return transposed_trees if resolver.select_interpretation(AmbiguityKind.ROW_VECTORS, True, label=names) else trees


def _may_contain_row_vector(node: Op) -> bool:
    """Return whether `node` is a matrix, or a product with a lowercase letter before a capital.

    This test is syntactic and does not require rank inference.
    """
    if node.name != "mul":
        return node.name == "matrix"
    return any(
        is_variable(left)
        and not get_symbols(left)[0].is_capital
        and any(symbol.is_capital for symbol in get_symbols(right))
        for left, right in pairwise(node.args)
    )


def _find_row_vectors(ranks: RankInference) -> set[Sym | None]:
    """Return the symbols that are defined as a row, precede a matrix, or are added to such a symbol.

    Return an empty set if one of these symbols is also used as a column.
    """
    rows: set[Sym | None] = set()
    columns: set[Sym | None] = set()
    for node in ranks.nodes:
        if is_op(node, "mul"):
            arrays = _get_array_factors(node, ranks)
            if len(arrays) > 1 and _is_vector(arrays[0], ranks) and ranks.get_rank(arrays[1]) == 2:
                rows.add(get_base_symbol(arrays[0]))
            for left, right in pairwise(arrays):
                if _is_vector(right, ranks) and ranks.get_rank(left) == 2:
                    columns.add(get_base_symbol(right))
                if is_op(left, "transpose") and _is_vector(get_operand(left), ranks) and ranks.get_rank(right) == 2:
                    columns.add(get_base_symbol(get_operand(left)))
        elif is_op(node, "eq", "define") and _is_row_definition(*node.args):
            rows.add(get_base_symbol(as_binary(node).left))
    sums = [node for node in ranks.nodes if is_op(node, "add", "eq", "define")] if rows else []
    for node in (*sums, *reversed(sums)):
        terms = [
            get_operand(term) if is_op(term, "neg") else term
            for side in node.args
            for term in get_operands(side, "add")
        ]
        leading_factors = [arrays[0] for term in terms if (arrays := _get_array_factors(term, ranks))]
        vectors = {get_base_symbol(factor) for factor in leading_factors if _is_vector(factor, ranks)}
        rows |= vectors if vectors & rows else set()
    return rows if rows.isdisjoint(columns) else set()


def _is_row_definition(variable: Expr, value: Expr) -> bool:
    is_row = is_op(value, "matrix") and len(value.args) == 1 < len(value.args[0].args)
    return is_row and isinstance(variable, Sym) and not variable.is_capital


def _get_array_factors(term: Expr, ranks: RankInference) -> list[Expr]:
    return [factor for factor in get_operands(term, "mul") if ranks.get_rank(factor) or ranks.has_columns(factor)]


def _is_vector(expr: Expr, ranks: RankInference) -> bool:
    return is_variable(expr) and ranks.get_rank(expr) == 1


def _transpose_rows(expr: Expr, rows: set[Sym | None], ranks: RankInference) -> Expr:
    def is_row(operand: Expr) -> bool:
        return get_base_symbol(operand) in rows and (isinstance(operand, Sym) or _is_vector(operand, ranks))

    if not isinstance(expr, Op):
        return expr
    if expr.name == "transpose" and is_row(get_operand(expr)):
        return get_operand(expr)
    depends_on_orientation = expr.name in _ORIENTATION_DEPENDENT_OPS
    args = (arg.T if depends_on_orientation and is_row(arg) else _transpose_rows(arg, rows, ranks) for arg in expr.args)
    return expr.with_args(tuple(args))


def _restore_definition(node: Expr) -> Expr:
    """Return the equation `node` of the form `v^T = body` as `v = body^T`, which is still a definition of `v`."""
    match node:
        case Op("eq" | "define", (Op("transpose", (variable,)), body)) if is_variable(
            variable
        ) and variable not in walk(body):
            is_column = is_op(body, "transpose") and is_op(get_operand(body), "tuple")
            return node.with_args((variable, body if is_column else body.T))
    return node
