"""The entry points of the prover. `False` always means "not proved", never "refuted"."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from symbayes.analysis import Context, ShapeInference, is_probabilistic, iter_statements
from symbayes.expr import INFINITY, Expr, Op, SymbayesError, is_op, substitute, walk
from symbayes.expr.views import as_binder, as_derivative, as_power, as_probability
from symbayes.prover.bounds import find_enclosure
from symbayes.prover.denormalization import from_normal_form
from symbayes.prover.engine import LogicLevel, Prover
from symbayes.prover.finiteness import UNKNOWN_RESULT, Finiteness
from symbayes.prover.normal_form import UndecidedError
from symbayes.prover.normalizer import DERIVATIVE_OPS
from symbayes.prover.ring import MAX_PROVER_STEPS
from symbayes.prover.theories.equations import collect_square_definitions
from symbayes.prover.theories.signs import is_finite
lazy from symbayes.prover.theories.asymptotics import get_direction

EMPTY_CONTEXT = Context()
_MIN_ACCURATE_BITS = 30


class LimitPoint(NamedTuple):
    """`variable` tends to `point`: from above if `side` is 1, and from below if it is -1."""

    variable: Expr
    point: Expr
    side: int


def _run_predicate(
    logic: LogicLevel,
    context: Context,
    run_query: Callable[[Prover], bool],
    *formulas: Expr,
    budget: int = MAX_PROVER_STEPS,
) -> bool:
    return bool(_run_query(logic, context, run_query, *formulas, budget=budget))


def _run_query[Result](
    logic: LogicLevel,
    context: Context,
    run_query: Callable[[Prover], Result],
    *formulas: Expr,
    budget: int = MAX_PROVER_STEPS,
) -> Result | None:
    """Return the result of `run_query` on a new prover for `logic`, or `None` if it is undecided."""
    try:
        shapes = ShapeInference(context, *formulas)
        if shapes.size_constraints:
            return None
        prover = Prover(context, shapes, logic, budget)
        prover.assumptions.assert_assumptions()
        return run_query(prover)
    except UndecidedError, SymbayesError, RecursionError:
        return None


def is_inconsistent(context: Context) -> bool:
    """Return whether the assumptions of `context` provably contradict each other. No claim is proved from such
    assumptions.
    """
    return bool(context.assumptions) and _is_inconsistent(context)


@lru_cache(maxsize=256)
def _is_inconsistent(context: Context) -> bool:
    return _run_predicate(LogicLevel.FULL, context, lambda prover: not prover.inequalities.is_consistent())


def are_equal(left: Expr, right: Expr, context: Context = EMPTY_CONTEXT) -> bool:
    """Return whether `left` and `right` are equal by algebra alone, wherever both are defined.

    `context` supplies shapes, signs, ranges and symmetry. The definitions and equations of `context` are not used;
    probabilities, moments and derivatives are opaque.
    """
    return _are_equal(left, right, context) and not is_inconsistent(context)


@lru_cache(maxsize=4096)
def _are_equal(left: Expr, right: Expr, context: Context) -> bool:
    return _run_predicate(
        LogicLevel.ALGEBRA, context, lambda prover: prover.equality.are_equal(left, right), left.equals(right)
    )


@lru_cache(maxsize=4096)
def entails_condition(context: Context, condition: Expr) -> bool:
    """Return whether the side condition `condition` follows from the assumptions of `context`."""
    if is_op(condition, "perp") and not any(map(is_probabilistic, context.get_assumptions_by_op("eq"))):
        # With no equation between probabilities to solve, the independence statements suffice.
        is_proved = _run_predicate(
            LogicLevel.INDEPENDENCE,
            context,
            lambda prover: prover.independence.entails_independence(*context.expand_definitions(condition).args),
            condition,
        )
        return is_proved and not is_inconsistent(context)
    return _decide_statement(context, condition, lambda prover, statement: prover.statements.prove_statement(statement))


def prove_claim(
    claim: Expr, context: Context = EMPTY_CONTEXT, subject: Sequence[Expr] = (), *, budget: int = MAX_PROVER_STEPS
) -> bool:
    """Return whether `claim` is proved for all sizes and values at which both its sides are defined.

    `propto` and `+ const` refer to the variables in `subject`: by default, those before the bar in the first operand.
    `budget` limits the steps, which take about ten microseconds each. Few proofs need a tenth of the default.
    """
    return _prove_claim_cached(claim, context, tuple(subject), budget)


@lru_cache(maxsize=64)
def _prove_claim_cached(claim: Expr, context: Context, subject: tuple[Expr, ...], budget: int) -> bool:
    def run_query(prover: Prover, statement: Expr) -> bool:
        relations = list(iter_statements(statement)) if is_op(statement, "chain", "all") else [statement]
        variables = subject or _infer_subject(relations[0])
        return all(prover.claims.prove_claim(relation, variables) for relation in relations)

    return _decide_statement(context, claim, run_query, budget)


def _infer_subject(relation: Expr) -> tuple[Expr, ...]:
    first_probability = (
        next((node for node in walk(relation.args[0]) if is_op(node, "prob")), None) if relation.args else None
    )
    targets = as_probability(first_probability).targets.args if first_probability is not None else ()
    return tuple(target.args[1] if is_op(target, "eq", "seq") else target for target in targets)


def _substitute_squares(statement: Expr, context: Context) -> Expr:
    """Replace `s^2` by its assumed value, unless `statement` differentiates by `s`."""
    variables = {as_derivative(node).variable for node in walk(statement) if is_op(node, *DERIVATIVE_OPS)}
    squares = collect_square_definitions(context)
    return substitute(
        statement, {square: squares[square] for square in squares if as_power(square).base not in variables}
    )


def _decide_statement(
    context: Context, statement: Expr, run_query: Callable[[Prover, Expr], bool], budget: int = MAX_PROVER_STEPS
) -> bool:
    try:
        expanded_statement = context.expand_definitions(_substitute_squares(statement, context))
    except SymbayesError:
        return False
    is_proved = _run_predicate(
        LogicLevel.FULL,
        context,
        lambda prover: run_query(prover, expanded_statement),
        statement,
        *{expanded_statement} - {statement},
        budget=budget,
    )
    return is_proved and not is_inconsistent(context)


def find_limit(expr: Expr, limit_point: LimitPoint, context: Context = EMPTY_CONTEXT) -> Expr | None:
    """Return the limit of `expr`, which may be `INFINITY` or its negative, or `None` if it is unknown."""

    def run_query(prover: Prover) -> Expr:
        expander, form = prover.convergence.normalize_near_point(
            expr,
            limit_point.variable,
            prover.normalizer.normalize_expr(limit_point.point),
            limit_point.side,
            prover.normalizer.root_scope,
        )
        if is_finite(limit := expander.compute_limit(form)):
            return from_normal_form(prover.ring.canonicalize_form(limit))
        return INFINITY if get_direction(limit) > 0 else -INFINITY

    return _run_query(LogicLevel.FULL, context, run_query, expr, limit_point.point)


def find_eventual_sign(expr: Expr, limit_point: LimitPoint, context: Context = EMPTY_CONTEXT) -> int | None:
    """Return the sign (-1, 0 or 1) of `expr` sufficiently close to `limit_point`, or `None` if the sign is unknown."""

    def run_query(prover: Prover) -> int | None:
        expander, form = prover.convergence.normalize_near_point(
            expr,
            limit_point.variable,
            prover.normalizer.normalize_expr(limit_point.point),
            limit_point.side,
            prover.normalizer.root_scope,
        )
        return 0 if prover.ring.is_identically_zero(form) else expander.find_sign(expander.expand_form(form))

    return _run_query(LogicLevel.FULL, context, run_query, expr, limit_point.point)


def find_poles(expr: Expr, variable: Expr, context: Context = EMPTY_CONTEXT) -> list[Expr]:
    """Return the values of `variable` at which a linear factor of a divisor or of a logarithm in `expr` is 0."""

    def run_query(prover: Prover) -> list[Expr]:
        point = prover.ring.make_unknown()
        return [
            from_normal_form(root)
            for root in prover.convergence.list_roots(
                prover.normalizer.normalize_expr(
                    expr, prover.normalizer.root_scope.with_bindings({variable: point.form})
                ),
                point,
            )
        ]

    return _run_query(LogicLevel.FULL, context, run_query, expr) or []


@lru_cache(maxsize=256)
def classify_convergence(
    big_operator: Expr, context: Context = EMPTY_CONTEXT, *, is_absolute: bool = False
) -> Finiteness:
    """Return whether `big_operator`, a series or an integral over one variable between two bounds, is finite.

    Unless `is_absolute`, an oscillating body that tends to 0 is not reported as divergent.
    """

    def run_query(prover: Prover) -> Finiteness:
        scope, [variable] = prover.normalizer.enter_binder(cast(Op, expanded_operator), prover.normalizer.root_scope)
        return prover.convergence.classify_convergence(
            prover.normalizer.normalize_expr(as_binder(expanded_operator).body, scope),
            variable,
            is_absolute=is_absolute,
        )

    expanded_operator = context.expand_definitions(big_operator)
    return _run_query(LogicLevel.FULL, context, run_query, expanded_operator) or UNKNOWN_RESULT


def find_numeric_value(expr: Expr) -> float | None:
    """Return the value of `expr`, or `None` if it has variables or cannot be computed to `_MIN_ACCURATE_BITS`."""
    try:
        form = Prover(EMPTY_CONTEXT, ShapeInference(EMPTY_CONTEXT, expr), LogicLevel.ALGEBRA).normalizer.normalize_expr(
            expr
        )
        ball = None if form.free_variables else find_enclosure(form)
    except UndecidedError, SymbayesError, RecursionError:
        return None
    return float(ball) if ball is not None and ball.rel_accuracy_bits() > _MIN_ACCURATE_BITS else None


def find_closed_form(expr: Expr, context: Context = EMPTY_CONTEXT) -> Expr | None:
    """Return the scalar `expr` with all its sums, integrals, derivatives and means evaluated, or `None`.

    The result is not simplified. Conditions of convergence must follow from `context`.
    """
    results: list[Expr] = []

    def evaluate_expr(prover: Prover, expanded_expr: Expr) -> bool:
        results.append(
            from_normal_form(
                prover.ring.canonicalize_form(
                    prover.equations.apply_solutions(prover.normalizer.normalize_expr(expanded_expr))
                )
            )
        )
        return True

    return results[0] if _decide_statement(context, expr, evaluate_expr) else None
