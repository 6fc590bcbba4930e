"""Make a model satisfy its assumptions: solve the equations for some variables, and check the other assumptions."""

from collections.abc import Collection, Iterator, Sequence

from flint import arb, fmpq

from symbayes.analysis import is_anonymous_size, is_probabilistic
from symbayes.expr import PROBABILISTIC_OPS, Expr, Op, Sym, contains_op, is_op
from symbayes.expr.views import split_quantifier
from symbayes.model_finder.errors import (
    ContradictionError,
    NoValueError,
    OutOfRangeError,
    UndecidedError,
    UndefinedError,
)
from symbayes.model_finder.sampling.quantifiers import iter_instances
from symbayes.model_finder.semantics.matrices import MatrixRows, add_error, get_entries, get_magnitude, reduce_rows
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import (
    Q_ONE,
    Q_ZERO,
    SCALAR_TYPES,
    DualNumber,
    Real,
    get_sign,
    is_zero,
    split_dual,
    to_fmpq,
    to_fraction,
    to_real,
)
from symbayes.model_finder.semantics.sets import SET_TYPES

MAX_NEWTON_STEPS = 24
MAX_UNKNOWN_COUNT = 120
MAX_JACOBIAN_ENTRIES = 1500
"""The limit on the number of equations times the number of unknowns."""
Solution = dict[VariableKey, Real]


def solve_model(model: Model, frozen_keys: Collection[VariableKey] = (), *, is_space_valid: bool = False) -> None:
    """Solve and check the assumptions in `model`, and build its probability space. The keys in `frozen_keys` keep their
    values.

    Raise `UndefinedError` to reject the model. Pass `is_space_valid` if only a free index has changed: the space stays
    valid, since its assumptions hold for every index.
    """
    analysis, model.is_solved = model.analysis, False
    for size in analysis.domains.sizes:
        model.evaluate_expr(size)
    deterministic_constraints = [
        assumption for assumption in analysis.constraints if analysis.is_deterministic(assumption)
    ]
    _satisfy_constraints(model, deterministic_constraints, frozen_keys)
    if analysis.probabilistic:
        model.space = model.space or analysis.probabilistic.build_space(model)
        if len(deterministic_constraints) < len(analysis.constraints):
            _satisfy_constraints(model, list(analysis.constraints), frozen_keys)
        if not is_space_valid and not model.space.satisfies_assumptions(model):
            raise UndefinedError("the sampled distributions violate an assumption")
    model.is_solved = True


def _satisfy_constraints(model: Model, assumptions: list[Expr], frozen_keys: Collection[VariableKey]) -> None:
    equations: list[Expr] = []
    for assumption in assumptions:
        if is_op(split_quantifier(assumption)[0], "eq", "define"):
            properties = model.analysis.matrix_properties
            if not _is_assumption_satisfied(model, assumption) and not properties.is_satisfied_by_construction(
                model, assumption
            ):
                solve_equation(model, equations, assumption, frozen_keys)
            equations += [assumption] if assumption in model.analysis.constraints else []
    for assumption in assumptions:
        if not _is_assumption_satisfied(model, assumption):
            raise UndefinedError(f"{model.analysis.describe_assumption(assumption)} is false at the sampled values")


def _is_assumption_satisfied(model: Model, assumption: Expr) -> bool:
    """Return whether `assumption` holds. If it cannot be evaluated it is dropped, which invalidates counterexamples."""
    if assumption not in model.analysis.constraints:
        return True
    try:
        for statement in iter_instances(model, assumption):
            try:
                if not model.is_true(statement):
                    break
            except OutOfRangeError:
                if not model.bindings:
                    raise
        else:
            return True
    except UndecidedError as error:
        model.analysis.drop_constraint(assumption, str(error))
        return True
    if not _list_sampled_symbols(model, assumption) and not (
        model.analysis.probabilistic or model.analysis.has_plus_minus
    ):
        raise ContradictionError(
            f"{model.analysis.describe_assumption(assumption)} is false after substituting the definitions"
        )
    return False


def _list_sampled_symbols(model: Model, assumption: Expr) -> list[Sym]:
    analysis = model.analysis
    distributions = (
        [distribution for distribution in analysis.probabilistic.assumptions if is_op(distribution, "sim")]
        if analysis.probabilistic and is_probabilistic(assumption)
        else []
    )
    dependencies = analysis.variables.get_dependencies(
        Op("all", (assumption, *distributions)) if distributions else assumption
    )
    return list(dict.fromkeys(key[0] for key in model.values if key[0] in dependencies or is_anonymous_size(key[0])))


def solve_equation(
    model: Model, earlier_equations: list[Expr], equation: Expr, frozen_keys: Collection[VariableKey]
) -> None:
    """Change values in `model` so that `equation` and `earlier_equations` hold, or raise `UndefinedError`.

    Try each family of unknowns and then all unknowns, first with one Newton step, which solves a linear system.
    """
    domains = model.analysis.domains
    integer_symbols = {*domains.sizes, *domains.indices}
    symbols = _list_sampled_symbols(model, equation)
    real_symbols = [symbol for symbol in symbols if symbol not in integer_symbols and not is_anonymous_size(symbol)]
    if not real_symbols:
        if contains_op(equation, *PROBABILISTIC_OPS, "integral"):
            raise UndefinedError(f"{model.analysis.describe_assumption(equation)} has no variable to solve for")
        return _search_integer_solution(model, equation, symbols)
    model.make_rng("unknowns", equation).shuffle(real_symbols)
    earlier_symbols = [
        symbol
        for assumption in earlier_equations
        for symbol in _list_sampled_symbols(model, assumption)
        if symbol not in integer_symbols
    ]
    groups = [[symbol] for symbol in real_symbols] + [real_symbols, [*real_symbols, *earlier_symbols]]
    for max_step_count in (1, MAX_NEWTON_STEPS):
        for group in dict.fromkeys(map(frozenset, groups)):
            if max_step_count == 1 and model.analysis.linear_step_failure_counts[equation, group] >= 3:
                continue
            system = [
                assumption
                for assumption in earlier_equations
                if group & model.analysis.variables.get_dependencies(assumption)
            ] + [equation]
            keys = [
                key
                for key, value in model.values.items()
                if key[0] in group and key not in frozen_keys and type(value) in SCALAR_TYPES
            ]
            try:
                solution = (
                    _solve_system_by_newton(model, system, keys, max_step_count)
                    if 0 < len(keys) <= MAX_UNKNOWN_COUNT
                    else None
                )
            except NoValueError:
                continue
            if max_step_count == 1:
                model.analysis.linear_step_failure_counts[equation, group] += -100 if solution else 1
            if solution and _is_acceptable_solution(model, solution):
                model.values.update(solution)
                model.cache.clear()
                return None
    raise UndefinedError(f"{model.analysis.describe_assumption(equation)} could not be solved")


def _search_integer_solution(model: Model, equation: Expr, symbols: Sequence[Sym]) -> None:
    for key in ((symbol,) for symbol in reversed(symbols) if (symbol,) in model.values):
        original_value = model.values[key]
        for candidate in map(fmpq, range(1, 33)):
            model.values[key] = candidate
            model.cache.clear()
            if _is_assumption_satisfied(model, equation):
                return
        model.values[key] = original_value
    raise UndefinedError(f"{model.analysis.describe_assumption(equation)} has no small integer solution")


def _is_acceptable_solution(model: Model, solution: Solution) -> bool:
    analysis = model.analysis
    if len(solution) > 1 and not analysis.allows_zero_solution and not any(map(get_sign, solution.values())):
        return False
    return all(analysis.domains.get_domain(model, key).contains_value(value) for key, value in solution.items())


def _compute_residuals(model: Model, system: Sequence[Expr], point: Solution) -> list[Real]:
    def iter_differences() -> Iterator[Real]:
        for assumption in system:
            for equation in iter_instances(model, assumption):
                try:
                    left, right = map(model.evaluate_expr, equation.args)
                except OutOfRangeError:
                    continue
                if type(left) in (*SET_TYPES, bool) or type(right) in (*SET_TYPES, bool):
                    raise UndecidedError("an equation between sets cannot be solved")
                yield from get_entries(left - right)

    with model.bind_values(point):
        return list(iter_differences())


def _solve_system_by_newton(
    model: Model, system: Sequence[Expr], keys: list[VariableKey], max_step_count: int
) -> Solution | None:
    """Return a solution for `keys` after at most `max_step_count` Newton steps, or `None`.

    One step is exact for linear equations. Further steps use midpoints, and the result is enclosed in balls.
    """
    point = {key: model.values[key] for key in keys}
    bounded_flags = [model.analysis.domains.get_assumed_domain(model, key).is_bounded for key in keys]
    for _ in range(max_step_count):
        residuals = _compute_residuals(model, system, point)
        model.budget.consume_cost(len(residuals) ** 2 * (len(keys) + len(residuals)) // 2)
        if len(residuals) * len(keys) > MAX_JACOBIAN_ENTRIES:
            return None
        # Moving each bounded value in proportion to itself rescales weights to sum to 1 and keeps them positive.
        weights = [
            abs(point[key]) if is_key_bounded and get_sign(point[key]) else Q_ONE
            for key, is_key_bounded in zip(keys, bounded_flags, strict=True)
        ]
        step = _compute_least_norm_step(_compute_jacobian(model, system, point, len(residuals)), residuals, weights)
        point = {key: point[key] - change for key, change in zip(keys, step, strict=True)}
        if max_step_count == 1:
            return None if any(map(get_sign, _compute_residuals(model, system, point))) else point
        length = sum(map(get_magnitude, step), arb(0))
        if length < arb(2) ** -70 or not any(map(get_sign, residuals)):
            return _enclose_solution(model, system, point, length)
        if length > 1e6:
            return None
        point = {key: arb(value).mid() for key, value in point.items()}
    return _find_rational_solution(model, system, point)  # Convergence to a double root is too slow for an enclosure.


def _find_rational_solution(model: Model, system: Sequence[Expr], point: Solution) -> Solution | None:
    rounded_point = {key: to_fmpq(to_fraction(value).limit_denominator(1000)) for key, value in point.items()}
    return rounded_point if all(map(is_zero, _compute_residuals(model, system, rounded_point))) else None


def _enclose_solution(model: Model, system: Sequence[Expr], point: Solution, last_step: Real) -> Solution | None:
    """Return `point` as rationals or as balls of radius `last_step`, or `None` if the residuals are nonzero.

    Newton's method converges quadratically, so the root lies well within that radius.
    """
    if rational_solution := _find_rational_solution(model, system, point):
        return rational_solution
    enclosed_point = {key: add_error(arb(value), last_step + arb(2) ** -200) for key, value in point.items()}
    return None if any(map(get_sign, _compute_residuals(model, system, enclosed_point))) else enclosed_point


def _compute_jacobian(model: Model, system: Sequence[Expr], point: Solution, residual_count: int) -> MatrixRows:

    def compute_column(key: VariableKey) -> list[Real]:
        dual_residuals = _compute_residuals(
            model, system, {**point, key: DualNumber(model.derivative_depth, point[key], Q_ONE)}
        )
        if len(dual_residuals) != residual_count:
            raise UndefinedError("the shape of an assumed equation depends on its unknowns")
        return [to_real(split_dual(residual, model.derivative_depth)[1]) for residual in dual_residuals]

    model.derivative_depth += 1
    try:
        columns = list(model.budget.iter_within_budget(map(compute_column, point), len(point)))
    finally:
        model.derivative_depth -= 1
    return [list(row) for row in zip(*columns, strict=True)]


def _compute_least_norm_step(jacobian: MatrixRows, residuals: list[Real], weights: list[Real]) -> list[Real]:
    """Return the shortest step, in the weighted norm, that cancels a maximal independent set of `residuals`."""
    scaled_rows = [[derivative * weight for derivative, weight in zip(row, weights, strict=True)] for row in jacobian]
    gram_matrix = [
        [sum((a * b for a, b in zip(row, other_row, strict=True)), Q_ZERO) for other_row in jacobian]
        for row in scaled_rows
    ]
    rows, pivots, _ = reduce_rows(
        [[*row, residual] for row, residual in zip(gram_matrix, residuals, strict=True)], len(gram_matrix)
    )
    multipliers = [(scaled_rows[pivot], row[-1]) for pivot, row in zip(pivots, rows, strict=False)]
    return [sum((row[index] * multiplier for row, multiplier in multipliers), Q_ZERO) for index in range(len(weights))]
