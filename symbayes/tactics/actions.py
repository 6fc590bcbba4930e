"""Tactics that combine several rule applications into one step of textbook size."""

from collections.abc import Callable, Iterator
from functools import partial

from symbayes.expr import (
    ONE,
    PROBABILISTIC_OPS,
    TWO,
    Expr,
    Op,
    Sym,
    add,
    get_base_symbol,
    is_op,
    is_variable,
    replace_subterm,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.views import as_indexed, as_power
from symbayes.proof import Derivation, LocalContext, Rule
from symbayes.proof.kernel.ac_equality import nest_binders, split_marginal_binders
from symbayes.proof.matching import iter_matches
from symbayes.simplify.expansion import distribute_products, expand_and_collect_terms
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.tacticals import merge_steps, repeat_action, resolve_rule


def _transform_bodies(
    derivation: Derivation, op_names: tuple[str, ...], transform: Callable[[Expr, LocalContext], Expr]
) -> Expr:
    """Return the current expression with `transform` applied to the bodies of the operators `op_names`, innermost
    first.
    """

    def transform_node(node: Expr) -> Expr:
        if not isinstance(node, Op) or is_variable(node):
            return node
        node = node.with_args(tuple(map(transform_node, node.args)))
        body_index = node.name != "expect"
        return (
            replace_subterm(node, (body_index,), transform(node.args[body_index], derivation.scope))
            if node.name in op_names
            else node
        )

    return transform_node(derivation.current_expr)


def expand_bodies(derivation: Derivation, op_names: tuple[str, ...] = ("expect", "sum", "integral")) -> Derivation:
    """Expand the bodies of the operators `op_names`."""
    expr = _transform_bodies(derivation, op_names, expand_and_collect_terms)
    if derivation.scope.are_ac_equal(expr, derivation.current_expr):
        return derivation
    retained_nodes = set(walk(expr))
    removed_nodes = (node for node in walk(derivation.current_expr) if node not in retained_nodes)
    exponents = [
        as_power(node).exponent for node in removed_nodes if is_op(node, "pow") and is_op(as_power(node).base, "add")
    ]
    if not exponents:
        return derivation.apply_algebra(expr, "Multiply out", reverse_reason="Factor")
    noun = "square" if set(exponents) == {TWO} else "power"
    return derivation.apply_algebra(
        expr, f"Expand the {noun}{'s' * (len(exponents) > 1)}", reverse_reason=f"Write it as a {noun}"
    )


def distribute_bodies(derivation: Derivation) -> Derivation:
    """Distribute products over additions in the bodies of sums and integrals, without expanding powers."""
    expr = _transform_bodies(
        derivation,
        ("sum", "integral"),
        lambda body, scope: add(*distribute_products(body, scope, expands_powers=False)),
    )
    return (
        derivation
        if derivation.scope.are_ac_equal(expr, derivation.current_expr)
        else derivation.apply_algebra(expr, "Multiply out")
    )


def marginalize_variables(derivation: Derivation) -> Derivation:
    """Marginalize each variable that occurs in only one probability, at any depth of nested sums."""
    return merge_steps(repeat_action(derivation, _iter_marginalizations), derivation)


_MARGINALIZATION_RULES = {
    "sum": ("<marginal", "normalised", "sum-out", "average-constant"),
    "integral": ("<marginal-integral", "normalised-integral", "integrate-out", "average-constant-integral"),
}


def _iter_marginalizations(derivation: Derivation) -> Iterator[Derivation]:
    for position, subterm, _ in derivation.get_subterms("sum", "integral"):
        op_name = "sum" if is_op(subterm, "sum") else "integral"
        variables, body = split_marginal_binders(subterm)
        for variable in reversed(variables):
            outer_variables, inner_operator = (
                [outer_variable for outer_variable in variables if outer_variable != variable],
                nest_binders(op_name, [variable], body),
            )
            frame, inner_position = (
                replace_subterm(
                    derivation.current_expr, position, nest_binders(op_name, outer_variables, inner_operator)
                ),
                (*position, *[1] * len(outer_variables)),
            )
            for rule, is_backward in map(resolve_rule, _MARGINALIZATION_RULES[op_name]):
                assert isinstance(rule, Rule)
                rule_matches = iter_matches(
                    rule,
                    frame,
                    inner_position,
                    inner_operator,
                    derivation.scope.enter_subterm(frame, inner_position),
                    is_backward,
                )
                yield from map(derivation.apply_match, rule_matches)


def iter_unfoldings(derivation: Derivation) -> Iterator[Derivation]:
    """Yield, for each defined variable, the derivation with all its occurrences unfolded."""
    occurrences = (subterm for _, subterm, scope in derivation.get_subterms() if scope.context.find_definition(subterm))
    for symbol in dict.fromkeys(filter(None, map(get_base_symbol, occurrences))):
        yield merge_steps(repeat_action(derivation, partial(_unfold_occurrences, symbol=symbol)), derivation)


def _unfold_occurrences(derivation: Derivation, symbol: Sym) -> Iterator[Derivation]:
    return filter(
        None,
        (
            derivation.unfold_definition(position)
            for position, subterm, _ in derivation.get_subterms()
            if get_base_symbol(subterm) == symbol
        ),
    )


def find_known_value(subterm: Expr, scope: LocalContext) -> Expr | None:
    """Return the value that an assumption states for `subterm` or for its family, or `None`."""
    if (assumed_equation := scope.assumed_equations.get(scope.get_canonical_key(subterm))) is not None:
        return assumed_equation[1] if scope.entails(subterm.equals(assumed_equation[1])) else None
    for known_quantity, value in scope.assumed_equations.values():
        if is_same_family(known_quantity, subterm, scope):
            index_pairs = zip(collect_indices(known_quantity), collect_indices(subterm), strict=False)
            value = substitute(
                value,
                {
                    assumed_index: subterm_index
                    for assumed_index, subterm_index in index_pairs
                    if isinstance(assumed_index, Sym)
                },
            )
            if scope.entails(subterm.equals(value)):
                return value
    return None


def is_same_family(left: Expr, right: Expr, scope: LocalContext) -> bool:
    """Return whether `left` and `right` differ at most in their indices."""

    def strip_indices(node: Expr) -> Expr:
        return Op("index", node.args[:1]) if is_op(node, "index") else node

    return (
        isinstance(left, Op)
        and is_op(right, left.name)
        and scope.are_ac_equal(rewrite_bottom_up(left, strip_indices), rewrite_bottom_up(right, strip_indices))
    )


def collect_indices(expr: Expr) -> list[Expr]:
    return [index for node in walk(expr) if is_op(node, "index") for index in as_indexed(node).indices]


def substitute_known_values(derivation: Derivation, predicate: Callable[[Expr], bool] = lambda _: True) -> Derivation:
    """Substitute the assumed value of each probability, moment, sum or integral that satisfies `predicate`."""

    def iter_substitutions(current_derivation: Derivation) -> Iterator[Derivation]:
        for position, subterm, scope in current_derivation.get_subterms(*PROBABILISTIC_OPS, "sum", "integral"):
            if predicate(subterm) and (value := find_known_value(subterm, scope)):
                extended_derivation = current_derivation.apply_assumption(
                    value, f"Given: {quote_expr(subterm.equals(value))}", position
                )
                # Keep a factor of 1 visible, so that the reader sees the substitution.
                yield (
                    extended_derivation.reorder_result(
                        replace_subterm(current_derivation.current_expr, position, value)
                    )
                    if value == ONE
                    else extended_derivation
                )

    return merge_steps(
        repeat_action(derivation, iter_substitutions),
        derivation,
        "Substitute the given values",
        only_if_reasons_differ=True,
    )
