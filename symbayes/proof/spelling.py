"""Print results in the notation of the problem, and choose symbols that it does not use. Untrusted."""

from collections.abc import Collection

from symbayes.analysis.assumptions import DistributedAs
from symbayes.expr import (
    PROBABILISTIC_OPS,
    Expr,
    Num,
    Op,
    Sym,
    get_base_symbol,
    get_symbols,
    is_op,
    make_conjunction,
    make_fresh_symbol,
    rewrite_bottom_up,
    serialize,
    walk,
)
from symbayes.expr.views import as_indexed, as_probability
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.local_context import LocalContext

_OPS_WITH_SPELLING = (*PROBABILISTIC_OPS, "not", "log", "exp", "transpose", "norm", "trace", "det", "identity")


def apply_source_notation(expr: Expr, scope: LocalContext) -> Expr:
    """Return `expr` with the operator spellings of the problem, and each probability as the problem writes it."""

    def respell_node(node: Expr) -> Expr:
        if not isinstance(node, Op) or node.name not in _OPS_WITH_SPELLING:
            return node
        if node.name == "entropy" and scope.has_both_entropies:
            return node
        same_op_nodes = [
            source_node for source_node in scope.nodes_by_op.get(node.name, ()) if isinstance(source_node, Op)
        ]
        has_order = node.name in ("prob", "entropy", "mutual", "cov")
        if has_order and (
            equal_node := next(
                (source_node for source_node in same_op_nodes if scope.are_ac_equal(source_node, node)), None
            )
        ):
            return equal_node
        if node.name == "prob":
            node = _respell_probability(node, same_op_nodes, scope)
        return Op(node.name, node.args, same_op_nodes[0].spelling) if same_op_nodes else node

    return rewrite_bottom_up(expr, respell_node)


def _respell_probability(node: Op, source_nodes: list[Op], scope: LocalContext) -> Op:
    """Respell the probability `node` as in `source_nodes`. If the problem has both `P` and `p`, `P` is
    used for events.
    """
    measure, targets, conditions = node.args
    views = [view for view in map(as_probability, source_nodes) if view.measure in DEFAULT_MEASURES]
    if measure in DEFAULT_MEASURES and views:
        symbols = set(map(get_base_symbol, targets.args))
        similar_views = (view for view in views if set(map(get_base_symbol, view.targets.args)) == symbols)
        same_kind_views = (view for view in views if scope.is_event(view.targets) == scope.is_event(targets))
        measure = (next(similar_views, None) or next(same_kind_views, views[0])).measure
    return node.with_args(
        (measure, _sort_items_by_source(targets, source_nodes, scope), make_conjunction(*conditions.args))
    )


def _sort_items_by_source(side: Expr, source_nodes: list[Op], scope: LocalContext) -> Expr:
    """Return the items of `side` in the order of the last of `source_nodes` that contains them all."""

    def get_family(item: Expr) -> Expr:
        return scope.strip_primes(
            as_indexed(item).base if is_op(item, "index") and isinstance(item.args[-1], Sym) else item
        )

    for source_node in reversed(source_nodes) if side.args[1:] else ():
        order = [get_family(item) for subterm in as_probability(source_node).sides for item in subterm.args]
        if all(get_family(item) in order for item in side.args):
            return make_conjunction(*sorted(side.args, key=lambda item: order.index(get_family(item))))
    return make_conjunction(*(side.args if source_nodes else sorted(side.args, key=serialize)))


def preserve_factor_order(old_expr: Expr, new_expr: Expr, scope: LocalContext) -> Expr:
    """Return `new_expr` with the factors of its products in the order that they have in `old_expr`.

    A probability that replaces other probabilities takes the index of the first replaced one.
    """
    products_by_factor: dict[Expr, list[set[Expr]]] = {}
    for factors in (node.args for node in walk(old_expr) if is_op(node, "mul")):
        for factor in factors:
            products_by_factor.setdefault(factor, []).append(set(factors))
    removed_factors = [
        factor for factor in products_by_factor if is_op(factor, "prob") and factor not in set(walk(new_expr))
    ]

    def reorder_node(node: Expr) -> Expr:
        if not isinstance(node, Op) or node.name != "mul" or not all(map(scope.is_scalar, node.args)):
            return node
        predecessors: dict[Expr, Expr] = {
            factor: removed_factors[0]
            for factor in node.args
            if removed_factors and is_op(factor, "prob") and factor not in products_by_factor
        }
        if not predecessors and any(
            factor_set.issuperset(node.args) for factor_set in products_by_factor.get(node.args[0], ())
        ):
            return node
        if not all(predecessors.get(factor, factor) in products_by_factor for factor in node.args):
            return node
        source_order = sorted(walk(old_expr), key=lambda subterm: not isinstance(subterm, Num))
        return node.with_args(
            tuple(sorted(node.args, key=lambda factor: source_order.index(predecessors.get(factor) or factor)))
        )

    return rewrite_bottom_up(new_expr, reorder_node) if products_by_factor else new_expr


def choose_unused_symbol(
    base_names: str, scope: LocalContext, *other_formulas: Expr, allowed_symbols: Collection[Expr] = ()
) -> Sym:
    """Return the first of `base_names` that is unused or in `allowed_symbols`, or else a fresh symbol."""
    assumptions = [
        assumption.source
        for assumption in scope.context.classified_assumptions
        if not assumption.quantifier or isinstance(assumption, DistributedAs)
    ]
    used_symbols = {
        symbol
        for tree in (*scope.formulas, *assumptions, *other_formulas, *scope.bound_variables)
        for symbol in get_symbols(tree)
    }
    used_symbols = {symbol for symbol in used_symbols if symbol not in allowed_symbols}
    return next((symbol for symbol in map(Sym, base_names) if symbol not in used_symbols), None) or make_fresh_symbol(
        Sym(base_names[0]), used_symbols
    )
