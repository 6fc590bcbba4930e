"""Resolve notation on complete trees, once it is known which symbols are events, sets, vectors or matrices."""

from collections.abc import Sequence
from itertools import pairwise

from symbayes.analysis.ranks import RankInference, get_rank_inference
from symbayes.expr import INTERVAL_OPS, ONE, ZERO, Expr, Op, Sym, is_op, make_entry, mul, rewrite_bottom_up, walk
from symbayes.expr.views import as_call, as_indexed, get_operand
from symbayes.parsing.ambiguity import AmbiguityResolver
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.events import find_numeral_events, replace_numeral_events, resolve_set_equations

_VECTOR_OP_BY_SPELLING = {"cdot": "inner", "times": "cross"}
_ARRAY_OP_BY_NUMERAL: dict[Expr, str] = {ZERO: "zeros", ONE: "ones"}


def resolve_sort_dependent_notation(
    trees: list[Expr], assumptions: Sequence[Expr], resolver: AmbiguityResolver
) -> list[Expr]:
    """Return `trees` with the notation resolved whose meaning depends on sorts, such as bars around a matrix.

    `assumptions` were parsed earlier. They are used to infer sorts and are not changed.
    """
    nodes = [node for tree in trees for node in walk(tree)]
    operators = [node for node in nodes if type(node) is Op]
    op_names = {node.name for node in operators}
    if op_names & {"and", "or"} and (outcomes := find_numeral_events(nodes)):
        trees = [rewrite_bottom_up(tree, lambda node: replace_numeral_events(node, outcomes)) for tree in trees]
    if "eq" in op_names or "define" in op_names:
        trees = resolve_set_equations(trees, operators)
    if "in" in op_names and "pow" in op_names:
        trees = [rewrite_bottom_up(tree, _resolve_matrix_membership) for tree in trees]
    has_signs = any(node.spelling in _VECTOR_OP_BY_SPELLING for node in operators)
    needs_ranks = has_signs or "abs" in op_names or (ONE in nodes and any(map(_may_contain_ones_array, operators)))
    if not (needs_ranks or op_names & {"transpose", "call", "norm"}):
        return trees
    all_nodes = [*nodes, *(node for assumption in assumptions for node in walk(assumption))]
    bold_symbols = {node.unbolded: node for node in all_nodes if isinstance(node, Sym) and node.is_bold}
    if aliases := _find_bold_aliases(nodes, bold_symbols):
        trees = [_replace_aliases(tree, aliases) for tree in trees]
    if "transpose" in op_names and (ONE.T in operators or ZERO.T in operators):
        trees = [rewrite_bottom_up(tree, _resolve_transposed_numeral) for tree in trees]
    if not needs_ranks:
        return trees
    formulas = (*assumptions, *trees)
    ranks = RankInference(formulas, has_dot_products=True) if has_signs else get_rank_inference(formulas)
    if not ranks.has_arrays:
        return trees
    return [rewrite_bottom_up(tree, lambda node: _resolve_node_by_rank(node, ranks, resolver)) for tree in trees]


def _resolve_matrix_membership(node: Expr) -> Expr:
    """Rewrite `A ∈ S^{n×m}` as the shape of `A` and the domain of its entries. A plain `R` is the real line."""
    match node:
        case Op("in", (matrix, Op("pow", (domain, Op("mul", (_, _)) as sizes)))) if sizes.spelling == "times":
            declaration = node.with_args((matrix, Op("reals", sizes.args)))
            if domain == Sym("R"):
                return declaration
            if isinstance(matrix, Sym) and is_op(domain, "set", *INTERVAL_OPS):
                return Op("all", (declaration, Op("in", (make_entry(matrix, Sym("i"), Sym("j")), domain))))
    return node


def _may_contain_ones_array(node: Op) -> bool:
    if node.name == "eq":
        left, right = node.args
        return right == ONE and is_op(left, "mul", "pow")
    return node.name == "mul" and node.args[-1] == ONE


def _resolve_transposed_numeral(node: Expr) -> Expr:
    is_vector = is_op(node, "transpose") and get_operand(node) in _ARRAY_OP_BY_NUMERAL
    return Op(_ARRAY_OP_BY_NUMERAL[get_operand(node)]).T if is_vector else node


def _find_bold_aliases(nodes: list[Expr], bold_symbols: dict[Sym, Sym]) -> dict[Expr, Expr]:
    """Map each unbolded symbol that is transposed, in a norm or only an argument to its entry in `bold_symbols`."""
    if not bold_symbols:
        return {}
    vectors = {get_operand(node) for node in nodes if is_op(node, "transpose", "norm")}
    call_arguments = {argument for node in nodes if is_op(node, "call") for argument in as_call(node).arguments}
    operands = {arg for node in nodes if not is_op(node, "call", "index", "deriv") for arg in node.args}
    operands |= {index for node in nodes if is_op(node, "index") for index in as_indexed(node).indices}
    return {
        unbolded_symbol: bold_symbol
        for unbolded_symbol, bold_symbol in bold_symbols.items()
        if unbolded_symbol in vectors or (unbolded_symbol in call_arguments and unbolded_symbol not in operands)
    }


def _replace_aliases(expr: Expr, aliases: dict[Expr, Expr]) -> Expr:
    if not isinstance(expr, Op):
        return aliases.get(expr, expr)
    head_count = is_op(expr, "index", "call", "prob")
    return expr.with_args(
        (*expr.args[:head_count], *(_replace_aliases(arg, aliases) for arg in expr.args[head_count:]))
    )


def _resolve_node_by_rank(node: Expr, ranks: RankInference, resolver: AmbiguityResolver) -> Expr:
    match node:
        case Op("abs", (operand,)) if rank := ranks.get_rank(operand):
            return Op("det" if rank == 2 else "norm", (operand,), "bars")
        case Op("mul", factors) if node.spelling in _VECTOR_OP_BY_SPELLING:
            product = _resolve_vector_product(_VECTOR_OP_BY_SPELLING[node.spelling], factors, ranks)
            if product is None and any(
                ranks.get_rank(left) == ranks.get_rank(right) == 1 for left, right in pairwise(factors)
            ):
                resolver.record_unmodeled_ambiguity(AmbiguityKind.VECTOR_PRODUCT)
            return product or node
        case Op("mul", (*leading_factors, last_factor)) if last_factor == ONE and ranks.has_columns(
            leading_factors[-1]
        ):
            return mul(*leading_factors, Op("ones"))
        case Op("eq", (Op("mul" | "pow") as left, right)) if right == ONE and (rank := ranks.get_rank(left)):
            has_matrix = any(ranks.get_rank(factor) == 2 for factor in left.args)
            return node.with_args((left, Op("identity" if rank == 2 else "ones"))) if has_matrix else node
    return node


def _resolve_vector_product(op_name: str, factors: tuple[Expr, ...], ranks: RankInference) -> Expr | None:
    """Return `factors` as a multiple of the binary operator `op_name` on two vectors, or `None` for another form."""
    array_indices = [
        index for index, factor in enumerate(factors) if ranks.get_rank(factor) or ranks.has_columns(factor)
    ]
    tuple_indices = [index for index in array_indices if is_op(factors[index], "tuple")]
    vector_indices = [index for index in array_indices if index in tuple_indices or ranks.get_rank(factors[index]) == 1]
    if (
        len(vector_indices) != 2
        or vector_indices[1] != array_indices[-1]
        or any(ranks.get_rank(factors[index]) != 2 for index in array_indices if index not in vector_indices)
    ):
        return None
    columns = [factor.T if index in tuple_indices else factor for index, factor in enumerate(factors)]
    left, right = (
        mul(*columns[array_indices[0] : vector_indices[0] + 1]),
        mul(*columns[vector_indices[0] + 1 : vector_indices[1] + 1]),
    )
    return mul(*factors[: array_indices[0]], Op(op_name, (left, right), "cdot"), *factors[vector_indices[1] + 1 :])
