"""Exact expectations of polynomials, from their values at finitely many points."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise, product
from math import comb, factorial
from typing import NamedTuple

from flint import fmpq

from symbayes.model_finder.errors import ImpreciseError, UndecidedError, UndefinedError
from symbayes.model_finder.probability.distributions.base import NumericDistribution, convert_to_binomial_moments
from symbayes.model_finder.probability.distributions.cache import get_cached_result
from symbayes.model_finder.probability.distributions.named import (
    NamedDistribution,
    NormalDistribution,
    WeightVectorDistribution,
    build_named_distribution,
)
from symbayes.model_finder.semantics.matrices import (
    MatrixRows,
    compute_trace,
    get_entries,
    get_matrix_cost,
    get_rows,
    make_array,
    make_column,
    make_diagonal,
    transpose,
)
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    Scalar,
    Value,
    ValueFunction,
    divide,
    get_sign,
    is_zero,
)
from symbayes.model_finder.semantics.sets import are_equal_values

MAX_POLYNOMIAL_DEGREE = 24
QuadratureRule = list[tuple[list[Value], Scalar]]


def build_quadrature_rule(distributions: Sequence[NumericDistribution], degree: int) -> QuadratureRule:
    """Return points and weights that integrate polynomials of `degree` exactly under independent `distributions`."""
    if degree > MAX_POLYNOMIAL_DEGREE:
        raise ImpreciseError(f"a polynomial in random variables has degree {degree}, above {MAX_POLYNOMIAL_DEGREE}")
    model = distributions[0].model

    def compute_rule() -> QuadratureRule:
        decompositions = [_decompose_distribution(distribution, degree) for distribution in distributions]
        axes = [moments for decomposition in decompositions for moments in decomposition.moments]
        points = _build_lattice_rule(axes, degree)
        model.budget.consume_cost(len(axes) * (2 + len(points)))
        return [(_build_points(decompositions, iter(coordinates)), weight) for coordinates, weight in points]

    return get_cached_result(model, ("rule", degree), distributions, compute_rule)


def build_quadratic_form_rule(
    distributions: Sequence[NamedDistribution], function: Callable[[list[Value]], Scalar], degree: int
) -> QuadratureRule:
    """Return a quadrature rule for the value of the quadratic `function` of independent normal variables.

    The rule is built from cumulants, and so evaluates `function` at about n²/2 points. A direct rule for the fourth
    power of `function` would need about n⁸/8! points.
    """
    factorizations = [decompose_ldl(distribution.evaluate_formula("variance")) for distribution in distributions]
    decompositions = [
        _VectorDecomposition([], distribution.evaluate_formula("mean"), directions)
        for distribution, (directions, _) in zip(distributions, factorizations, strict=True)
    ]
    variances = [variance for _, factor_variances in factorizations for variance in factor_variances]
    axes = range(len(variances))

    def evaluate_at_coordinates(coordinates: dict[int, Scalar]) -> Scalar:
        return function(_build_points(decompositions, (coordinates.get(axis, Q_ZERO) for axis in axes)))

    center = evaluate_at_coordinates({})
    forward_values, backward_values = ([evaluate_at_coordinates({i: step}) for i in axes] for step in (Q_ONE, -Q_ONE))
    quadratic_coefficients = [[(forward_values[i] + backward_values[i]) * Q_HALF - center] * len(axes) for i in axes]
    for i, j in combinations(axes, 2):
        quadratic_coefficients[i][j] = quadratic_coefficients[j][i] = (
            evaluate_at_coordinates({i: Q_ONE, j: Q_ONE}) - forward_values[i] - forward_values[j] + center
        ) * Q_HALF
    gradient, covariance = (
        make_column((forward_values[i] - backward_values[i]) * Q_HALF for i in axes),
        make_diagonal(variances),
    )
    scaled_quadratic = make_array(quadratic_coefficients) * covariance
    distributions[0].model.budget.consume_cost(degree * get_matrix_cost(scaled_quadratic))
    matrix_power, transformed_gradient = scaled_quadratic, gradient
    cumulants = [center + compute_trace(scaled_quadratic)]
    for order in range(2, degree + 1):
        matrix_power = matrix_power * scaled_quadratic
        linear_term = transpose(gradient) * covariance * transformed_gradient * fmpq(order, 4)
        cumulants.append((compute_trace(matrix_power) + linear_term) * (2 ** (order - 1) * factorial(order - 1)))
        transformed_gradient = scaled_quadratic * transformed_gradient
    moments = [Q_ONE]
    for order in range(degree):
        moments.append(sum((cumulants[k] * moments[order - k] * comb(order, k) for k in range(order + 1)), Q_ZERO))
    return [
        (list(coordinates), weight)
        for coordinates, weight in _build_lattice_rule([convert_to_binomial_moments(moments)], degree)
    ]


def integrate_over_simplex(distribution: WeightVectorDistribution, function: ValueFunction) -> Value:
    """Return the expectation of `function` under a Dirichlet `distribution`, by stick-breaking into beta variables.

    The degree of the rule is raised until two consecutive estimates are equal. Raise `ImpreciseError` if none are.
    """
    weights = distribution.weights
    fractions = [
        build_named_distribution(distribution.model, "beta_law", [weight, sum(weights[index + 1 :])])
        for index, weight in enumerate(weights[:-1])
    ]

    def integrate_remaining_components(
        rules: list[QuadratureRule], components: list[Scalar], remainder: Scalar
    ) -> Value:
        if not rules:
            return function(make_column([*components, remainder]))
        return sum(
            (
                integrate_remaining_components(rules[1:], [*components, remainder * x], remainder * (1 - x)) * weight
                for (x,), weight in rules[0]
            ),
            Q_ZERO,
        )

    estimates = (
        integrate_remaining_components([build_quadrature_rule([fraction], degree) for fraction in fractions], [], Q_ONE)
        for degree in (3, 4, 8, 9)
    )
    for previous_estimate, current_estimate in pairwise(estimates):
        if are_equal_values(previous_estimate, current_estimate):
            return current_estimate
    raise ImpreciseError("an integrand over a simplex is not a polynomial of low degree")


class _VectorDecomposition(NamedTuple):
    """A vector as its mean plus uncorrelated multiples of `directions`, with the moments of each coefficient."""

    moments: list[list[Scalar]]
    center: Value = None
    """The mean vector, or `None` for a scalar, whose value is its only coefficient."""
    directions: Sequence[Sequence[Scalar]] = ()


def _decompose_distribution(distribution: NumericDistribution, degree: int) -> _VectorDecomposition:
    if not (isinstance(distribution, NamedDistribution) and distribution.spec.is_multivariate):
        return _VectorDecomposition(
            [
                get_cached_result(
                    distribution.model,
                    ("moments", degree),
                    (distribution,),
                    lambda: distribution.compute_moments(degree),
                )
            ]
        )
    if degree > 2 and not isinstance(distribution, NormalDistribution):
        raise UndecidedError(f"moments above order 2 of the {distribution.spec.title} distribution are not supported")
    directions, variances = decompose_ldl(distribution.evaluate_formula("variance"))
    normals = [build_named_distribution(distribution.model, "normal", [Q_ZERO, variance]) for variance in variances]
    return _VectorDecomposition(
        [normal.compute_moments(degree) for normal in normals], distribution.evaluate_formula("mean"), directions
    )


def _build_points(decompositions: Sequence[_VectorDecomposition], coordinates: Iterator[Scalar]) -> list[Value]:
    points = []
    for _, center, directions in decompositions:
        point = [next(coordinates)] if center is None else get_entries(center)
        for direction in directions:
            if not is_zero(coordinate := next(coordinates)):
                point = [x + component * coordinate for x, component in zip(point, direction, strict=True)]
        points.append(make_column(point))
    return points


def decompose_ldl(covariance: Value) -> tuple[MatrixRows, list[Scalar]]:
    """Return directions `l` and variances `d` such that `covariance` is the sum of `d l lᵀ`."""
    rows = get_rows(covariance)
    directions, variances = [], []
    for index in range(len(rows)):
        pivot = rows[index][index]
        if get_sign(pivot) < 0:
            raise UndefinedError("a covariance matrix is not positive semidefinite")
        if get_sign(pivot):
            direction = [divide(row[index], pivot) for row in rows]
            rows = [
                [x - a * b for x, b in zip(row, rows[index], strict=True)]
                for row, a in zip(rows, direction, strict=True)
            ]
            directions.append(direction)
            variances.append(pivot)
    return directions, variances


def _build_lattice_rule(axes: Sequence[Sequence[Scalar]], degree: int) -> list[tuple[Sequence[Scalar], Scalar]]:
    """Return a quadrature rule on integer points, given the binomial moments of each of `axes`.

    By Newton's forward formula, f is the sum of its differences at 0 times binomials. Partial weights are grouped by
    their order of difference, so that the total order stays within `degree`.
    """
    if degree == 1 and all(moments[0] == 1 for moments in axes):
        return [([moments[1] for moments in axes], Q_ONE)]
    partial_points: list[tuple[tuple[int, ...], dict[int, Scalar]]] = [((), {0: Q_ONE})]
    for moments in axes:
        orders = [order for order, moment in enumerate(moments) if not is_zero(moment)]
        coefficients = [
            [
                (order, moments[order] * ((-1) ** (order - index) * comb(order, index)))
                for order in orders
                if order >= index
            ]
            for index in range(degree + 1)
        ]
        extended_points = []
        for coordinates, weight_by_order in partial_points:
            for index in range(degree - min(weight_by_order) + 1):
                weights: dict[int, Scalar] = {}
                for (used_order, weight), (order, coefficient) in product(weight_by_order.items(), coefficients[index]):
                    if used_order + order <= degree:
                        weights[used_order + order] = weights.get(used_order + order, Q_ZERO) + weight * coefficient
                if weights:
                    extended_points.append(((*coordinates, index), weights))
        partial_points = extended_points
    totals = ((coordinates, sum(weight_by_order.values(), Q_ZERO)) for coordinates, weight_by_order in partial_points)
    return [(list(map(fmpq, coordinates)), weight) for coordinates, weight in totals if not is_zero(weight)]
