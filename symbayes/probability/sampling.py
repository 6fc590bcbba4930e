"""Quantiles and random draws."""

from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any
from warnings import catch_warnings

import numpy as np
lazy from scipy.stats.sampling import NumericalInversePolynomial, UNURANError

from symbayes.expr import SymbayesError
from symbayes.numeric.frames import Array
from symbayes.probability.conversion import compute_float_value
lazy from symbayes.probability.distribution import Distribution

_DISCRETE_CDF_TOLERANCE = 1e-14
_CHECKED_LEVELS = np.array([1e-5, 1e-3, *np.linspace(0.02, 0.98, 25), 1 - 1e-3, 1 - 1e-5])
_SAMPLER_BY_KEY: dict[str, Callable[..., Any]] = {
    "bernoulli": lambda rng, size, p: rng.binomial(1, p, size),
    "binomial": lambda rng, size, n, p: rng.binomial(int(n), p, size),
    "poisson": lambda rng, size, rate: rng.poisson(rate, size),
    "geometric": lambda rng, size, p: rng.geometric(p, size),
    "geometric_failures": lambda rng, size, p: rng.geometric(p, size) - 1,
    "negative_binomial": lambda rng, size, r, p: rng.negative_binomial(r, p, size),
    "hypergeometric": lambda rng, size, total, successes, n: rng.hypergeometric(
        int(successes), int(total - successes), int(n), size
    ),
    "discrete_uniform": lambda rng, size, a, b: rng.integers(int(a), int(b), size, endpoint=True),
    "categorical": lambda rng, size, p: 1 + rng.choice(len(p), size, p=p),
    "multinomial": lambda rng, size, n, p: rng.multinomial(int(n), p, size),
    "uniform": lambda rng, size, a, b: rng.uniform(a, b, size),
    "normal": lambda rng, size, mean, variance: rng.normal(mean, np.sqrt(variance), size),
    "multivariate_normal": lambda rng, size, mean, covariance: rng.multivariate_normal(mean, covariance, size),
    "chi_squared": lambda rng, size, k: rng.chisquare(k, size),
    "exponential": lambda rng, size, rate: rng.exponential(1 / rate, size),
    "gamma_law": lambda rng, size, shape, rate: rng.gamma(shape, 1 / rate, size),
    "inverse_gamma": lambda rng, size, shape, scale: scale / rng.gamma(shape, 1, size),
    "beta_law": lambda rng, size, a, b: rng.beta(a, b, size),
    "dirichlet": lambda rng, size, a: rng.dirichlet(a, size),
    "student_t": lambda rng, size, nu: rng.standard_t(nu, size),
    "laplace": lambda rng, size, location, scale: rng.laplace(location, scale, size),
    "cauchy": lambda rng, size, location, scale: location + scale * rng.standard_cauchy(size),
    "log_normal": lambda rng, size, mu, variance: rng.lognormal(mu, np.sqrt(variance), size),
}
"""NumPy's sampler for each distribution key. Other distributions are sampled by inverting the CDF."""


def draw_samples(distribution: Distribution, size: int | tuple[int, ...], rng: np.random.Generator) -> Any:
    if sampler := _SAMPLER_BY_KEY.get(distribution.formulas.key):
        try:
            return np.asarray(sampler(rng, size, *map(compute_float_value, distribution.formulas.arguments)))[()]
        except (ValueError, OverflowError) as error:
            raise SymbayesError(f"NumPy cannot draw from {distribution}: {error}") from error
    if distribution.is_discrete:
        levels = np.asarray(rng.random(size))
        min_value, max_value = compute_quantiles(
            distribution, np.array([levels.min(initial=0.5), levels.max(initial=0.5)])
        )
        values = np.arange(min_value, max_value + 1)
        cumulative_masses = distribution.cdf(values[:1] - 1) + np.cumsum(distribution.pmf(values))
        return values.astype(int)[np.searchsorted(cumulative_masses[:-1], levels)]
    density = SimpleNamespace(pdf=lambda x: float(distribution.pdf(np.array(x))))
    levels = np.asarray(rng.random(size))
    # The interpolation is fast, but fails on a density with separate peaks, or covers only one of them.
    with suppress(UNURANError), catch_warnings(action="ignore", category=RuntimeWarning):
        inverse = NumericalInversePolynomial(
            density, center=distribution.quantile(0.5), domain=compute_support_bounds(distribution), u_resolution=1e-8
        )
        if np.allclose(distribution.cdf(inverse.ppf(_CHECKED_LEVELS)), _CHECKED_LEVELS, rtol=0, atol=1e-6):
            return np.asarray(inverse.ppf(levels))[()]
    return compute_quantiles(distribution, levels)[()]


def compute_support_bounds(distribution: Distribution) -> tuple[float, float]:
    lower, upper = (float(compute_float_value(end)) for end in distribution.support.args)
    return lower, upper


def compute_quantiles(distribution: Distribution, levels: Array) -> Array:
    """Return the quantiles at `levels` by bisection, after doubling a bracket until it contains each level."""
    if not ((levels >= 0) & (levels <= 1)).all():
        raise SymbayesError(f"level must be between 0 and 1, not {levels}")
    distribution.cdf(np.zeros(0))  # Raises an error if there is no CDF.
    lower, upper = compute_support_bounds(distribution)
    interior_levels = np.where((levels == 0) | (levels == 1), 0.5, levels)
    is_upper = interior_levels > 0.99  # Above this level, the survival function is more accurate than the CDF.

    def is_level_reached(x: Array) -> Array:
        # At a jump of the CDF, a rounding error must not select the next value.
        x, tolerance = np.broadcast_to(x, levels.shape), _DISCRETE_CDF_TOLERANCE * distribution.is_discrete
        is_reached = np.empty(levels.shape, dtype=bool)
        if not is_upper.all():
            is_reached[~is_upper] = distribution.cdf(x[~is_upper]) >= interior_levels[~is_upper] * (1 - tolerance)
        if is_upper.any():
            is_reached[is_upper] = (
                distribution.tail(x[is_upper]) <= (1 - interior_levels[is_upper]) * (1 + tolerance) + tolerance / 100
            )
        return is_reached

    center, radius = np.clip(0.0, lower, upper), np.ones(levels.shape)
    while (
        np.isfinite(radius).all()
        and (is_too_narrow := is_level_reached(center - radius) | ~is_level_reached(center + radius)).any()
    ):
        radius = np.where(is_too_narrow, 2 * radius, radius)
    bracket_lower, bracket_upper = (
        np.maximum(center - radius, lower - distribution.is_discrete),
        np.minimum(center + radius, upper),
    )
    for _ in range(2100):
        midpoint = (
            np.floor((bracket_lower + bracket_upper) / 2)
            if distribution.is_discrete
            else (bracket_lower + bracket_upper) / 2
        )
        if (
            (midpoint == bracket_lower)
            | (bracket_upper - bracket_lower <= 1e-15 * np.maximum(np.abs(bracket_upper), 1e-300))
        ).all():
            break
        bracket_lower, bracket_upper = (
            np.where(is_reached := is_level_reached(midpoint), bracket_lower, midpoint),
            np.where(is_reached, midpoint, bracket_upper),
        )
    # In floats a CDF is flat just below 0, which would make the standard normal's median -7e-17.
    is_center = (np.abs(bracket_upper - center) < 1e-15) & (distribution.cdf(np.asarray(center)) == interior_levels)
    return np.select([levels == 0, levels == 1, is_center], [lower, upper, center], bracket_upper)
