"""Simplifications that the prover confirms. Trusted code imports no other module of this package.

A result that the prover cannot confirm is discarded, and the input is returned instead.
"""

from functools import lru_cache

from symbayes import prover
from symbayes.analysis import Context
from symbayes.expr import Expr, Op
from symbayes.prover.api import EMPTY_CONTEXT
from symbayes.prover.finiteness import Finiteness
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.cost import NODE_COUNT_WEIGHTS, select_cheapest_expr
from symbayes.simplify.rearrangement import combine_fractions, expand_expr, factor_expr


def simplify_expr_checked(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr:
    """Return the result of `simplify_expr` if it is provably equal to `expr`, and otherwise `expr`."""
    return _select_equal_candidate(simplify_expr(expr, context), expr, context)


def expand_expr_checked(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr:
    """Return the result of `expand_expr` if it is provably equal to `expr`, and otherwise `expr`."""
    return _select_equal_candidate(expand_expr(expr, context), expr, context)


def combine_fractions_checked(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr:
    """Return the result of `combine_fractions` if it is provably equal to `expr`, and otherwise `expr`."""
    return _select_equal_candidate(combine_fractions(expr, context), expr, context)


def find_closed_form(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr | None:
    """Return the scalar `expr` with all its sums, integrals, derivatives and means evaluated, or `None`.

    The result is proved equal to `expr`. Conditions of convergence must follow from `context`.
    """
    if (closed_form := prover.find_closed_form(expr, context)) is None:
        return None
    shortest_form = _factor_expr_if_shorter(simplify_expr(closed_form, context), context)
    return shortest_form if prover.prove_claim(expr.equals(shortest_form), context) else None


def find_limit(expr: Expr, limit_point: prover.LimitPoint, context: Context = EMPTY_CONTEXT) -> Expr | None:
    """Return the simplified result of `prover.find_limit`."""
    limit = prover.find_limit(expr, limit_point, context)
    return None if limit is None else simplify_expr_checked(limit)


def find_poles(expr: Expr, variable: Expr, context: Context = EMPTY_CONTEXT) -> list[Expr]:
    """Return the simplified results of `prover.find_poles`."""
    return [simplify_expr_checked(pole) for pole in prover.find_poles(expr, variable, context)]


@lru_cache(maxsize=256)
def classify_convergence(
    big_operator: Expr, context: Context = EMPTY_CONTEXT, *, is_absolute: bool = False
) -> Finiteness:
    """Return the result of `prover.classify_convergence` with its conditions simplified."""
    status, conditions = prover.classify_convergence(big_operator, context, is_absolute=is_absolute)

    def simplify_side(side: Expr) -> Expr:
        return _select_equal_candidate(_factor_expr_if_shorter(simplify_expr(side), context), side, context)

    return Finiteness(status, tuple(Op("lt", tuple(map(simplify_side, condition.args))) for condition in conditions))


def _select_equal_candidate(candidate: Expr, expr: Expr, context: Context) -> Expr:
    return candidate if candidate == expr or prover.are_equal(expr, candidate, context) else expr


def _factor_expr_if_shorter(expr: Expr, context: Context) -> Expr:
    """Return the factored form of `expr`, or `expr` if the factored form has more nodes."""
    return select_cheapest_expr(simplify_expr(factor_expr(expr, context), context), expr, weights=NODE_COUNT_WEIGHTS)
