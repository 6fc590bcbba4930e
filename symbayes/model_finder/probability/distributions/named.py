"""The named distributions, evaluated at numeric parameter values."""

from collections.abc import Sequence
from functools import cache, cached_property
from inspect import ismethod

from flint import arb, fmpq

from symbayes.distributions import DISTRIBUTION_SPECS, DistributionFormulas
from symbayes.expr import Expr, Op, Sym, is_op, rewrite_bottom_up
from symbayes.model_finder.errors import ImpreciseError, UndecidedError, UndefinedError
from symbayes.model_finder.numerics.quadrature import integrate_space
from symbayes.model_finder.probability.distributions.base import (
    MAX_DIRECT_SUM_TERMS,
    NumericDistribution,
    convert_to_binomial_moments,
    require_summable_range,
)
from symbayes.model_finder.probability.distributions.cache import get_cached_result
from symbayes.model_finder.semantics.functions import power
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    ScaledIdentity,
    compute_determinant,
    get_entries,
    get_matrix_cost,
    get_shape,
    invert_matrix,
    is_definite,
    make_column,
    transpose,
)
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    Scalar,
    Value,
    ValueFunction,
    find_integer,
    get_sign,
    is_infinite,
    is_zero,
    to_real,
)
from symbayes.model_finder.semantics.sets import REAL_LINE, IntegerRange

_POINT_SYMBOL, _LENGTH_SYMBOL = Sym("?x"), Sym("?K")
_PARAMETER_SYMBOLS = tuple(Sym(f"?{letter}") for letter in "abc")
_EXPONENTIAL_EXPR = Op("exp", (_POINT_SYMBOL,))


def build_named_distribution(model: Model, name: str, arguments: Sequence[Value], size: int = 1) -> NamedDistribution:
    """Return the distribution `name` at `arguments`, which are not validated.

    `size` is the dimension of a normal vector whose mean and variance are scalars.
    """

    def build_distribution() -> NamedDistribution:
        if name == "normal":
            return NormalDistribution(model, *_broadcast_normal_parameters(arguments[0], arguments[1], size))
        return (WeightVectorDistribution if DISTRIBUTION_SPECS[name].has_vector_parameter else NamedDistribution)(
            model, name, arguments
        )

    return get_cached_result(model, (name, size), arguments, build_distribution)


def evaluate_distribution(model: Model, distribution: Expr, size: int = 1) -> NamedDistribution:
    """Evaluate the parameters of the expression `distribution` in `model`, and validate them."""
    if not isinstance(distribution, Op) or distribution.name not in DISTRIBUTION_SPECS:
        raise UndecidedError(f"{distribution} is not a supported distribution")
    return build_named_distribution(
        model, distribution.name, [model.evaluate_expr(argument) for argument in distribution.args], size
    ).validate_parameters()


class NamedDistribution(NumericDistribution):
    """A distribution that evaluates the formulas of its specification."""

    def __init__(self, model: Model, key: str, arguments: Sequence[Value]) -> None:
        self.model, self.key, self.spec, self.is_discrete = (
            model,
            key,
            DISTRIBUTION_SPECS[key],
            DISTRIBUTION_SPECS[key].is_discrete,
        )
        if key == "binomial" and to_real(arguments[0]) > MAX_DIRECT_SUM_TERMS:
            arguments = [arguments[0], arguments[1] * arb(1)]  # Exact powers would have thousands of digits.
        self.arguments = arguments
        self._bindings: dict[VariableKey, Value] = {
            (symbol,): value for symbol, value in zip(_PARAMETER_SYMBOLS, arguments, strict=False)
        }
        self._moments = [Q_ONE]

    def evaluate_formula(self, name: str, point: Value = Q_ZERO) -> Value:
        """Return the value of the formula `name` at `point`, or `None` if the specification has no such formula."""
        formula, conditions = _get_formula(self.key, name)
        if formula is None:
            return None
        with self.model.bind_values({**self._bindings, (_POINT_SYMBOL,): point}):
            if not all(map(self.model.is_true, conditions)):
                raise UndefinedError(f"the {self.spec.title} distribution has no {name} at these values")
            return self.model.evaluate_expr(formula)

    def validate_parameters(self) -> NamedDistribution:
        """Return `self`. Raise `UndefinedError` if a parameter lies outside its domain."""
        if not self._is_valid:
            raise UndefinedError(f"a parameter of the {self.spec.title} distribution lies outside its domain")
        return self

    @cached_property
    def _is_valid(self) -> bool:
        return bool(self.evaluate_formula("requirements"))

    @cached_property
    def support(self) -> Value:
        return self.evaluate_formula("support")

    @property
    def has_heavy_tails(self) -> bool:
        return self.spec.has_heavy_tails

    @property
    def center(self) -> Scalar:
        return self.evaluate_formula("mode" if self.has_heavy_tails else "mean")

    def compute_density(self, point: Value) -> Scalar:
        return self.evaluate_formula("density", point)

    def compute_extended_density(self, point: Value) -> Scalar:
        if type(point) is Matrix:
            raise UndecidedError(f"the {self.spec.title} distribution is scalar, but its argument is a vector")
        return super().compute_extended_density(point)

    def cdf(self, point: Scalar) -> Scalar | None:
        return None if self._is_cdf_expensive(point) else self.evaluate_formula("cdf", point)

    def survival_function(self, point: Scalar) -> Scalar | None:
        return None if self._is_cdf_expensive(point) else self.evaluate_formula("survival_function", point)

    def _is_cdf_expensive(self, point: Scalar) -> bool:
        """Return whether the CDF at `point` needs an incomplete beta function with large parameters."""
        counts = (*self.arguments, point) if self.is_discrete else self.arguments
        return "betainc" in self.spec.cdf and any(to_real(count) > MAX_DIRECT_SUM_TERMS for count in counts)

    def _split_support(self) -> list[Value]:
        """Split the support at twice the mode, since a series would otherwise terminate before the mode."""
        lower, upper = self.support
        if not is_infinite(upper) or (mode := to_real(self.evaluate_formula("mode"))) < 10:
            return [require_summable_range(self.support)]
        if mode > MAX_DIRECT_SUM_TERMS:
            raise ImpreciseError(f"the {self.spec.title} distribution has too many probable values to sum over")
        return [IntegerRange(lower, 2 * mode), IntegerRange(2 * mode + 1, upper)]

    def compute_moments(self, degree: int) -> list[Scalar]:
        if degree and not self.spec.mean:
            raise UndefinedError(f"the {self.spec.title} distribution has no mean")
        if not self.spec.moment:
            return super().compute_moments(degree)
        for order in range(len(self._moments), degree + 1):
            self._moments.append(self.evaluate_formula("moment", fmpq(order)))
        moments = self._moments[: degree + 1]
        return moments if self.is_discrete else convert_to_binomial_moments(moments)


class WeightVectorDistribution(NamedDistribution):
    """The categorical, multinomial and Dirichlet distributions, whose last parameter is a weight vector."""

    def __init__(self, model: Model, key: str, arguments: Sequence[Value]) -> None:
        self.weights = get_entries(arguments[-1])
        super().__init__(model, key, [*arguments[:-1], make_column(self.weights)])
        self._bindings[_LENGTH_SYMBOL,] = fmpq(len(self.weights))

    @cached_property
    def _is_valid(self) -> bool:
        if not self.is_discrete:
            return all(get_sign(weight) > 0 for weight in self.weights)
        return all(get_sign(weight) >= 0 for weight in self.weights) and not get_sign(sum(self.weights) - 1)

    def compute_extended_density(self, point: Value) -> Scalar:
        if not self.spec.is_multivariate:
            return super().compute_extended_density(point)
        coordinates = get_entries(point)
        if self.is_discrete and not all(
            find_integer(to_real(coordinate)) is not None and get_sign(coordinate) >= 0 for coordinate in coordinates
        ):
            return Q_ZERO
        if get_sign(sum(coordinates) - (self.arguments[0] if self.is_discrete else 1)):
            # Outside the simplex the density is 0, but authors intend the formula, so the point is rejected.
            raise UndefinedError(f"a point lies outside the support of the {self.spec.title} distribution")
        return self.compute_density(make_column(coordinates))

    def compute_expectation(self, function: ValueFunction, breakpoints: Sequence[Scalar] = ()) -> Value:
        if not self.spec.is_multivariate:
            return super().compute_expectation(function, breakpoints)
        if not self.is_discrete:
            raise UndecidedError("an integral over a simplex is supported for polynomials only")
        points = map(make_column, _enumerate_compositions(find_integer(self.arguments[0]) or 0, len(self.weights)))
        return sum((function(point) * self.compute_density(point) for point in points), Q_ZERO)


class NormalDistribution(NamedDistribution):
    """A scalar or multivariate normal distribution, which inverts its variance once instead of at every point."""

    def __init__(self, model: Model, mean: Value, variance: Value) -> None:
        self._mean, self._variance, self._size = mean, variance, len(get_entries(mean))
        super().__init__(model, "multivariate_normal" if self._size > 1 else "normal", (mean, variance))
        self.support = None if self._size > 1 else REAL_LINE

    @cached_property
    def _density_coefficients(self) -> tuple[Scalar, Value] | None:
        """The normalizing factor and the matrix of the exponent, or `None` if the variance is not positive definite."""

        def compute_coefficients() -> tuple[Scalar, Value] | None:
            self.model.budget.consume_cost(10 + 4 * get_matrix_cost(self._variance))
            if not is_definite(self._variance, is_strict=True):
                return None
            volume = compute_determinant(self._variance) * (2 * arb.pi()) ** self._size
            return power(volume, -Q_HALF), invert_matrix(self._variance) * -Q_HALF

        return get_cached_result(self.model, "normal form", (self._variance,), compute_coefficients)

    @cached_property
    def _is_valid(self) -> bool:
        return self._density_coefficients is not None

    def compute_density(self, point: Value) -> Scalar:
        if self._density_coefficients is None:
            raise UndefinedError(f"a parameter of the {self.spec.title} distribution lies outside its domain")
        self.model.budget.consume_cost(2 + self._size**2)
        (factor, matrix), deviation = self._density_coefficients, make_column(get_entries(point)) - self._mean
        # Evaluate through the model, so that an enclosing integral can locate the peak.
        return factor * self.model.evaluate_with_bindings(
            {(_POINT_SYMBOL,): transpose(deviation) * (matrix * deviation)}, _EXPONENTIAL_EXPR
        )

    def compute_extended_density(self, point: Value) -> Scalar:
        return self.compute_density(point)

    def compute_expectation(self, function: ValueFunction, breakpoints: Sequence[Scalar] = ()) -> Value:
        if self._size == 1:
            return super().compute_expectation(function, breakpoints)
        return integrate_space(self.model, lambda point: function(point) * self.compute_density(point), self._size)

    def compute_partial_moments(self, threshold: Scalar, degree: int) -> list[Scalar]:
        """Integrate by parts, using `(x - mean) f(x) = -variance f'(x)`."""
        moments, boundary_term = [self.evaluate_formula("cdf", threshold)], self.compute_density(threshold)
        for order in range(degree):
            moments.append(self._mean * moments[order] + self._variance * (order * moments[order - 1] - boundary_term))
            boundary_term = boundary_term * threshold
        return convert_to_binomial_moments(moments)


def _broadcast_normal_parameters(mean: Value, variance: Value, size: int) -> tuple[Value, Value]:
    if type(mean) is Matrix:
        size = max(size, len(get_entries(mean)))
    if type(variance) is Matrix:
        size = max(size, len(variance.rows))
    else:
        variance = ScaledIdentity(get_entries(variance)[0]).to_matrix(size)
    mean_entries = get_entries(mean)
    if type(mean) is not Matrix and size > 1:
        if not is_zero(mean_entries[0]):
            raise UndecidedError("the mean of a normal vector must be a vector or 0")
        mean_entries = [Q_ZERO] * size
    if get_shape(variance) != (size, size) or len(mean_entries) != size:
        raise UndecidedError("the mean and the covariance of a normal distribution differ in size")
    return make_column(mean_entries), variance


@cache
def _get_formula(key: str, name: str) -> tuple[Expr | None, tuple[Expr, ...]]:
    """Return the formula `name` of the distribution `key` in reserved symbols, and its validity conditions."""
    # The double transposes make compound arrays, whose entries are looked up by value instead of by name.
    spec = DISTRIBUTION_SPECS[key]
    arguments: list[Expr] = list(_PARAMETER_SYMBOLS[: len(spec.parameters)])
    if spec.has_vector_parameter:
        arguments[-1] = arguments[-1].T.T
    distribution, point = (
        DistributionFormulas(key, tuple(arguments), _LENGTH_SYMBOL),
        _POINT_SYMBOL.T.T if spec.is_multivariate else _POINT_SYMBOL,
    )
    member = getattr(distribution, name)
    formula = member(point) if ismethod(member) else Op("all", member) if name == "requirements" else member
    return formula and rewrite_bottom_up(formula, _rewrite_as_natural_log), distribution.get_conditions(name, point)


def _rewrite_as_natural_log(node: Expr) -> Expr:
    """Replace `log` by `ln`, since the specifications use natural logarithms whatever the author's base is."""
    return Op("log", node.args, "ln") if is_op(node, "log") else node


def _enumerate_compositions(total: int, size: int) -> list[list[Scalar]]:
    if size == 1:
        return [[fmpq(total)]]
    return [
        [fmpq(first_count), *remaining_counts]
        for first_count in range(total + 1)
        for remaining_counts in _enumerate_compositions(total - first_count, size - 1)
    ]
