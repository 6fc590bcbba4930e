"""The base class of distributions, defined by a density and a support, and the term that couples two of them."""

from collections.abc import Sequence
from functools import cache, cached_property

from flint import fmpq, fmpq_poly

from symbayes.model_finder.errors import ImpreciseError, UndecidedError, UndefinedError
from symbayes.model_finder.numerics import series
from symbayes.model_finder.numerics.quadrature import integrate_function
from symbayes.model_finder.semantics.matrices import get_entries, make_column
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    Q_ONE,
    Q_ZERO,
    Scalar,
    Value,
    ValueFunction,
    get_midpoint,
    get_sign,
    is_infinite,
    is_zero,
    to_real,
)
from symbayes.model_finder.semantics.sets import FiniteSet, IntegerRange, Interval, contains_member

MAX_SERIES_TERMS = 10_000
MAX_DIRECT_SUM_TERMS = 200
"""The mass of a range with more terms is computed from the CDF."""
_MAX_FAR_TAIL_MASS = fmpq(1, 2**40)


class NumericDistribution:
    """A distribution with numeric parameters. Subclasses define `support` and `compute_density`."""

    model: Model
    is_discrete: bool
    support: Value
    """A set of numbers, or `None` for a distribution of vectors."""
    total_mass: Scalar = Q_ONE

    def compute_density(self, point: Value) -> Scalar:
        """Return the mass or density at `point`, which must lie in the support."""
        raise NotImplementedError

    def compute_extended_density(self, point: Value) -> Scalar:
        """Return the mass or density at `point`, or 0 outside the support."""
        return self.compute_density(point) if contains_member(self.support, point, self.model.trace_sign) else Q_ZERO

    def cdf(self, point: Scalar) -> Scalar | None:
        """Return P(X <= point) for a `point` of the support below its upper bound, or `None` if there is no formula."""
        return None

    def survival_function(self, point: Scalar) -> Scalar | None:
        """Return P(X > point) for a `point` of the support below its upper bound, or `None` if there is no formula."""
        return None

    def compute_mass(self, lower: Scalar, upper: Scalar) -> Scalar:
        """Return the probability of the closed range from `lower` to `upper`, which lie in the support."""
        support_lower, support_upper = self.support[:2]
        if self.is_discrete and not is_infinite(upper) and upper - lower < MAX_DIRECT_SUM_TERMS:
            return series.compute_sum_over_set(self.model, self.compute_density, IntegerRange(lower, upper))
        lower_cdf = (
            Q_ZERO
            if lower is support_lower or to_real(lower) == to_real(support_lower)
            else self.cdf(lower - self.is_discrete)
        )
        upper_cdf = (
            self.total_mass if upper is support_upper or to_real(upper) == to_real(support_upper) else self.cdf(upper)
        )
        if lower_cdf is not None and upper_cdf is not None:
            # The CDF rounds to 1 in the upper tail, where a difference of its values loses all precision.
            if (
                1 - to_real(lower_cdf) < _MAX_FAR_TAIL_MASS
                and (lower_tail := self.survival_function(lower - self.is_discrete)) is not None
            ):
                return lower_tail - (Q_ZERO if upper_cdf is self.total_mass else self.survival_function(upper))
            return upper_cdf - lower_cdf
        if self.is_discrete:
            return series.compute_sum_over_set(
                self.model, self.compute_density, require_summable_range(IntegerRange(lower, upper))
            )
        return integrate_function(self.model, self.compute_density, Interval(lower, upper))

    def compute_expectation(self, function: ValueFunction, breakpoints: Sequence[Scalar] = ()) -> Value:
        """Return the expectation of `function`, which may be discontinuous at `breakpoints`."""
        if self.is_discrete:
            return sum(
                (self._integrate_against_density(function, segment) for segment in self._split_support()), Q_ZERO
            )
        return self._integrate_against_density(function, self.support._replace(cuts=tuple(breakpoints)))

    def _split_support(self) -> list[Value]:
        """Return the support of a discrete distribution as ranges that can each be summed as a series."""
        return [self.support]

    def _integrate_against_density(self, function: ValueFunction, region: Value) -> Value:
        """Return the sum or integral over `region` of `function` times the density."""

        def evaluate_weighted_function(point: Value) -> Value:
            density = self.compute_density(point)
            return Q_ZERO if is_zero(density) else function(point) * density

        if self.is_discrete:
            return series.compute_sum_over_set(self.model, evaluate_weighted_function, region)
        if self.model.integral_depth > 1:
            raise ImpreciseError("an integral over more than two variables has no closed form")
        return integrate_function(self.model, evaluate_weighted_function, region)

    def compute_moments(self, degree: int) -> list[Scalar]:
        """Return the expectations of `binom(X, r)` for r from 0 to `degree`."""
        if not degree:
            return [self.total_mass]
        return [
            self.total_mass,
            *_require_finite_moments(
                self.compute_expectation(lambda point: make_column(_evaluate_binomials(point, degree)[1:])), degree
            ),
        ]

    def compute_partial_moments(self, threshold: Scalar, degree: int) -> list[Scalar]:
        """Return the expectations of `binom(X, r) 1[X <= threshold]` for r from 0 to `degree`."""
        if type(self.support) is FiniteSet:
            region: Value = FiniteSet(tuple(point for point in self.support.items if point <= threshold))
        else:
            region = (
                require_summable_range(IntegerRange(self.support[0], threshold))
                if self.is_discrete
                else Interval(self.support[0], threshold)
            )
        return _require_finite_moments(
            self._integrate_against_density(lambda point: make_column(_evaluate_binomials(point, degree)), region),
            degree + 1,
        )

    @property
    def center(self) -> Scalar:
        """A point with positive mass on both sides."""
        return self.compute_moments(1)[1]

    @cached_property
    def coupling_term(self) -> CouplingTerm:
        return CouplingTerm(self)


class CouplingTerm(NumericDistribution):
    """The signed measure `distribution` times `1[X <= threshold] - P(X <= threshold)`.

    The total mass is 0, so adding a product of two such terms to a joint density preserves both marginals.
    """

    total_mass = Q_ZERO

    def __init__(self, distribution: NumericDistribution) -> None:
        if distribution.support is None:
            raise UndecidedError("the dependence of a random vector on another variable is not stated")
        self.distribution, self.model, self.is_discrete, self.support = (
            distribution,
            distribution.model,
            distribution.is_discrete,
            distribution.support,
        )
        self.threshold = center = get_midpoint(distribution.center)
        if type(self.support) is FiniteSet:
            self.lower_mass = distribution.compute_partial_moments(center, 0)[0]
            return
        support_lower = self.support[0]
        if is_infinite(support_lower):
            center += 1  # A threshold at the center of a symmetric distribution would not change even moments.
        rounded_thresholds = (fmpq((center * denominator).floor(), denominator) for denominator in (1, 10, 1000, 10**9))
        self.threshold = next(
            (
                threshold
                for threshold in rounded_thresholds
                if self.is_discrete or get_sign(threshold - support_lower) > 0
            ),
            center,
        )
        self.lower_mass = distribution.compute_mass(support_lower, self.threshold)

    def compute_density(self, point: Value) -> Scalar:
        return self.distribution.compute_density(point) * (int(get_sign(point - self.threshold) <= 0) - self.lower_mass)

    def cdf(self, point: Scalar) -> Scalar | None:
        source_cdf = self.distribution.compute_mass(self.support[0], point)
        return (source_cdf if get_sign(point - self.threshold) <= 0 else self.lower_mass) - self.lower_mass * source_cdf

    def compute_expectation(self, function: ValueFunction, breakpoints: Sequence[Scalar] = ()) -> Value:
        return super().compute_expectation(function, (*breakpoints, self.threshold))

    def compute_moments(self, degree: int) -> list[Scalar]:
        if not degree:
            return [Q_ZERO]
        pairs = zip(
            self.distribution.compute_partial_moments(self.threshold, degree)[1:],
            self.distribution.compute_moments(degree)[1:],
            strict=True,
        )
        return [Q_ZERO, *(partial_moment - self.lower_mass * full_moment for partial_moment, full_moment in pairs)]


def require_summable_range(integers: IntegerRange) -> IntegerRange:
    """Return `integers`. Raise `ImpreciseError` if the range is finite and exceeds `MAX_SERIES_TERMS` members."""
    if (
        not (is_infinite(integers.first) or is_infinite(integers.last))
        and integers.last - integers.first > MAX_SERIES_TERMS
    ):
        raise ImpreciseError(f"a distribution has more than {MAX_SERIES_TERMS:,} values to sum over")
    return integers


def convert_to_binomial_moments(moments: Sequence[Scalar]) -> list[Scalar]:
    """Convert the expectations of `X^r` in `moments` to those of `binom(X, r)`."""
    polynomials = (_build_binomial_polynomial(order).coeffs() for order in range(len(moments)))
    return [
        sum((moment * coefficient for moment, coefficient in zip(moments, coefficients, strict=False)), Q_ZERO)
        for coefficients in polynomials
    ]


def _require_finite_moments(moments: Value, entry_count: int) -> list[Scalar]:
    """Return the `entry_count` entries of `moments`, which is a scalar if the integral vanished or diverged."""
    if is_infinite(moments):
        raise UndefinedError("a moment is infinite")
    return [Q_ZERO] * entry_count if is_zero(moments) else get_entries(moments)


@cache
def _build_binomial_polynomial(order: int) -> fmpq_poly:
    return fmpq_poly([1]) if not order else _build_binomial_polynomial(order - 1) * fmpq_poly([1 - order, 1]) / order


def _evaluate_binomials(point: Scalar, degree: int) -> list[Scalar]:
    binomials = [Q_ONE]
    for order in range(degree):
        binomials.append(binomials[-1] * (point - order) * fmpq(1, order + 1))
    return binomials
