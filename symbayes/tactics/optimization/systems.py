"""Solve systems of equations by elimination."""

from collections.abc import Collection, Sequence

from symbayes.expr import (
    ZERO,
    Expr,
    Op,
    Sym,
    count_nodes,
    get_free_symbols,
    get_symbols,
    is_op,
    make_fresh_symbol,
    substitute,
)
from symbayes.expr.views import as_binary, as_binder
from symbayes.proof import Derivation
from symbayes.proof.rules.optimality import make_elimination_rule
from symbayes.tactics.differentiation.known_values import substitute_assumed_value
from symbayes.tactics.differentiation.simplification import simplify_derivative
from symbayes.tactics.messages import is_quotable, quote_expr
from symbayes.tactics.optimization.equations import cancel_common_factor, get_unknown_variable, solve_equation
from symbayes.tactics.rewriting import list_equations, normalize_and_group_steps
from symbayes.tactics.tacticals import MAX_DETAILED_STEPS

MIN_INLINED_SUBSTEPS = 4
"""The minimum substep count of a step that is replaced by its substeps."""


def solve_system(derivation: Derivation, unknowns: Sequence[Expr], multipliers: Sequence[Expr]) -> Derivation | None:
    """Solve the current conjunction of equations for `unknowns` and `multipliers`, or return `None` on failure."""
    start = derivation = cancel_common_factors(derivation, unknowns)
    pending_unknowns = [*unknowns, *multipliers]
    # Solve the shortest derivative first, such as an intercept's, and the constraints last.
    equation_indices = sorted(
        range(len(derivation.current_expr.args)),
        key=lambda equation_index: (
            equation_index >= len(unknowns),
            count_nodes(derivation.current_expr.args[equation_index]),
        ),
    )
    deferred_indices: list[int] = []
    while pending_unknowns:
        if (solution := _solve_first_equation(derivation, equation_indices, pending_unknowns, multipliers)) is None:
            return None
        equation_index, unknown, subderivation = solution
        equation_indices.remove(equation_index)
        pending_unknowns.remove(unknown)
        previous_derivation, derivation = (
            derivation,
            derivation.lift_steps(subderivation, (equation_index,)).group_steps(
                derivation, f"Solve for {quote_expr(unknown)}"
            ),
        )
        derivation = derivation.reorder_result(rename_sum_indices(derivation.current_expr, derivation))
        value = as_binary(subderivation.current_expr).right
        if _select_unknowns(value, pending_unknowns, derivation):
            derivation = _substitute_solution(derivation, equation_index)
            if len(derivation.current_expr.args) > 2:
                derivation = derivation.group_steps(
                    previous_derivation, f"Solve for {quote_expr(unknown)}, and substitute"
                )
        elif unknown in multipliers or is_quotable(value):
            # Defer the substitution of `unknown` to the end. An unknown whose value is not quotable is never
            # substituted.
            deferred_indices.append(equation_index)
    for equation_index in deferred_indices:
        derivation = _substitute_solution(derivation, equation_index)
    return _inline_long_steps(derivation, start)


def _inline_long_steps(derivation: Derivation, start: Derivation) -> Derivation:
    """Inline the substeps of the longest steps after `start`, as long as the step limit allows."""
    steps = list(derivation.steps)
    for step in sorted(derivation.get_steps_since(start), key=lambda step: -len(step.substeps)):
        if len(step.substeps) >= MIN_INLINED_SUBSTEPS and len(steps) + len(step.substeps) - 1 <= MAX_DETAILED_STEPS:
            steps[steps.index(step) : steps.index(step) + 1] = step.substeps
    return derivation.with_steps(steps)


def cancel_common_factors(derivation: Derivation, unknowns: Sequence[Expr]) -> Derivation:
    """Cancel the common factor in the equation of each of `unknowns`."""
    extended_derivation = derivation
    for (position, _), unknown in zip(list_equations(derivation), unknowns, strict=False):
        extended_derivation = extended_derivation.lift_steps(
            cancel_common_factor(extended_derivation.focus_subterm(position), unknown), position
        )
    reasons = [step.reason for step in extended_derivation.get_steps_since(derivation)]
    has_single_reason = len(reasons) == len(list_equations(derivation)) and len(set(reasons)) == 1
    reason = reasons[0] if has_single_reason else "Cancel the common factor" + "s" * (len(reasons) > 1)
    return extended_derivation.group_steps(derivation, reason, keeps_substeps=False)


def _select_unknowns(expr: Expr, unknowns: Sequence[Expr], derivation: Derivation) -> list[Expr]:
    return [unknown for unknown in unknowns if derivation.scope.varies_with(expr, get_unknown_variable(unknown))]


def _solve_first_equation(
    derivation: Derivation, equation_indices: list[int], unknowns: list[Expr], multipliers: Sequence[Expr]
) -> tuple[int, Expr, Derivation] | None:
    for equation_index in equation_indices:
        for unknown in _select_unknowns(derivation.current_expr.args[equation_index], unknowns, derivation):
            subderivation = solve_equation(derivation.focus_subterm((equation_index,)), unknown, multipliers)
            # Dividing by an unknown to obtain 0 would lose the nontrivial solutions, as in an eigenproblem.
            if subderivation and not (
                as_binary(subderivation.current_expr).right == ZERO
                and any(_select_unknowns(condition, unknowns, derivation) for condition in subderivation.conditions)
            ):
                return equation_index, unknown, subderivation
    return None


def _substitute_solution(derivation: Derivation, equation_index: int) -> Derivation:
    extended_derivation = derivation.try_apply_rule(make_elimination_rule(equation_index), ())
    if extended_derivation is None:
        return derivation
    extended_derivation = extended_derivation.reorder_result(
        rename_sum_indices(extended_derivation.current_expr, derivation)
    )
    reason = f"Substitute for {quote_expr(as_binary(derivation.current_expr.args[equation_index]).left)}"
    extended_derivation = normalize_and_group_steps(extended_derivation, derivation, reason)
    if (substituted_derivation := substitute_assumed_value(extended_derivation)) is not extended_derivation:
        return substituted_derivation
    return normalize_and_group_steps(simplify_derivative(extended_derivation), derivation, reason)


def rename_sum_indices(expr: Expr, derivation: Derivation, used_symbols: Collection[Expr] = ()) -> Expr:
    """Give each sum in `expr` the index that the input uses for its range, or a fresh index if that index is in
    `used_symbols`.
    """
    if not isinstance(expr, Op):
        return expr
    if is_op(expr, "eq"):
        used_symbols = set(get_free_symbols(expr))
    if expr.name == "sum" and isinstance(index := as_binder(expr).variable, Sym):
        source_indices = (
            as_binder(node).variable
            for node in derivation.scope.nodes_by_op.get("sum", ())
            if node.args[2:] == expr.args[2:]
        )
        new_index = next((new_index for new_index in source_indices if isinstance(new_index, Sym)), index)
        new_index = make_fresh_symbol(
            new_index,
            used_symbols if new_index not in used_symbols else {*used_symbols, *get_symbols(derivation.start)},
            "jkilmnrs",
        )
        expr = expr.with_args((new_index, substitute(as_binder(expr).body, {index: new_index}), *expr.args[2:]))
        used_symbols = {*used_symbols, new_index}
    return expr.with_args(tuple(rename_sum_indices(subterm, derivation, used_symbols) for subterm in expr.args))
