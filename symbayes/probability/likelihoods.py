"""The class-conditional likelihood models of a classifier."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np

from symbayes.expr import ZERO, Expr, SymbayesError, get_rational, make_op
from symbayes.numeric import Function, lambdify
from symbayes.numeric.frames import Array
from symbayes.probability.conversion import compute_float_value, convert_to_exact_expr, decide_statement
from symbayes.probability.distribution import Distribution
from symbayes.probability.experiments import normalize_weights


class LikelihoodModel(Protocol):
    is_density: bool

    def compute_factors(self, x: Any) -> list[list[Expr]]:
        """Return, for each class, the factors of the likelihood of the observation `x`."""

    def compute_posteriors(self, priors: Array, rows: Any) -> Array:
        """Return the posterior of each class for each of `rows`, with NaN where the evidence is 0."""


@cache
def _compile_bayes_rule(likelihood: str, *arguments: str) -> Function:
    """Compile Bayes' rule for all classes. In the LaTeX `likelihood`, `#` is the placeholder for the class index."""
    terms = (rf"\pi_{index} {likelihood.replace('#', index)}" for index in "jk")
    return lambdify([r"\pi_k", *arguments], r"\frac{{{}}}{{\sum_{{k=1}}^K {}}}".format(*terms))


def _convert_features(rows: Any, feature_count: int) -> Array:
    try:
        table = np.asarray(rows, dtype=float)
    except TypeError, ValueError:
        raise SymbayesError("the features must be a rectangular array of numbers") from None
    table = table[:, None] if table.ndim == 1 and feature_count == 1 else table
    if table.ndim != 2 or table.shape[1] != feature_count:
        raise SymbayesError(
            f"expected a row of {feature_count} features for each observation, but got shape {table.shape}"
        )
    return table


class GaussianLikelihoods:
    """A normal distribution for each class and feature, stored as arrays to scale to thousands of features."""

    is_density = True

    def __init__(self, means: Array, variances: Array) -> None:
        self.means, self.variances = means, variances

    def compute_factors(self, x: Any) -> list[list[Expr]]:
        logs = _compile_log_gaussian()(
            _convert_features([np.atleast_1d(x)], self.means.shape[1])[0], self.means, self.variances
        )
        return [
            [convert_to_exact_expr(float(np.exp(log))) if abs(log) < 30 else make_op("exp", float(log))] for log in logs
        ]

    def compute_posteriors(self, priors: Array, rows: Any) -> Array:
        rule = _compile_bayes_rule(_GAUSSIAN_LIKELIHOOD_TEX, "x", r"\mu", "v")
        return np.asarray(rule(priors, _convert_features(rows, self.means.shape[1]), self.means, self.variances))


_GAUSSIAN_LIKELIHOOD_TEX = r"\prod_{i=1}^D \mathcal{N}(x_i \mid \mu_{#i}, v_{#i})"


@cache
def _compile_log_gaussian() -> Function:
    return lambdify(["x", r"\mu", "v"], rf"\log {_GAUSSIAN_LIKELIHOOD_TEX.replace('#', 'j')}")


class _MassTable:
    """The probability of each value of one feature in one class."""

    def __init__(self, weights: Mapping[Hashable, Any]) -> None:
        self.masses = dict(zip(weights, normalize_weights(weights), strict=True))

    def compute_log_masses(self, column: Sequence[Any]) -> Array:
        log_masses = {value: float(compute_float_value(make_op("log", mass))) for value, mass in self.masses.items()}
        return np.array([log_masses.get(_make_hashable_key(value), -np.inf) for value in column])


def _make_hashable_key(value: Any) -> Hashable:
    result: Hashable = tuple(value) if isinstance(value, list | np.ndarray) else value
    return result


class FeatureLikelihoods:
    """A table or a distribution for each class, or a list of them for conditionally independent features."""

    def __init__(self, likelihood_by_class: Mapping[Hashable, Any]) -> None:
        self.is_naive = all(isinstance(model, list | tuple) for model in likelihood_by_class.values())
        models_by_class = {label: model if self.is_naive else [model] for label, model in likelihood_by_class.items()}
        self.distributions = [
            [_convert_feature_model(label, model) for model in features] for label, features in models_by_class.items()
        ]
        kinds = {
            tuple(
                isinstance(distribution, Distribution) and not distribution.is_discrete
                for distribution in distributions
            )
            for distributions in self.distributions
        }
        if len(kinds) > 1 or not self.distributions[0]:
            raise SymbayesError("every class needs the same features, each discrete in all or continuous in all")
        self.is_density = any(kinds.pop())

    def _split_features(self, x: Any) -> Sequence[Any]:
        if not self.is_naive:
            return [x]
        values = list(x) if isinstance(x, list | tuple | np.ndarray) else [x]
        if len(values) != len(self.distributions[0]):
            raise SymbayesError(f"expected {len(self.distributions[0])} features, but got {len(values)}")
        return values

    def compute_factors(self, x: Any) -> list[list[Expr]]:
        def compute_factor(distribution: Distribution | _MassTable, value: Any) -> Expr:
            if isinstance(distribution, _MassTable):
                return distribution.masses.get(_make_hashable_key(value), ZERO)
            result: Expr = distribution.density(convert_to_exact_expr(value)).result
            return result

        return [
            list(map(compute_factor, distributions, self._split_features(x), strict=True))
            for distributions in self.distributions
        ]

    def compute_posteriors(self, priors: Array, rows: Any) -> Array:
        def compute_logs(distribution: Distribution | _MassTable, column: Sequence[Any]) -> Array:
            return (
                distribution.compute_log_masses(column)
                if isinstance(distribution, _MassTable)
                else np.asarray(distribution.log_density(np.asarray(column)))
            )

        # Iterating over a DataFrame gives its column names, and over a numpy.matrix gives 2-D rows.
        rows = np.asarray(rows, dtype=object) if hasattr(rows, "__array__") and type(rows) is not np.ndarray else rows
        if not len(rows):
            return np.zeros((0, len(priors)))
        columns = list(zip(*map(self._split_features, rows), strict=True))
        totals = np.transpose(
            [
                np.sum(list(map(compute_logs, distributions, columns, strict=True)), axis=0)
                for distributions in self.distributions
            ]
        )
        return np.asarray(_compile_bayes_rule("e^{l_#}", "l")(priors, totals))


def _convert_feature_model(label: Hashable, model: Any) -> Distribution | _MassTable:
    if isinstance(model, Distribution):
        return model
    if isinstance(model, Mapping):
        return _MassTable(model)
    raise SymbayesError(
        f"the likelihood of {label!r} must be a number, a table, a distribution or a list of them,"
        " like those of the other classes"
    )


class ObservedLikelihoods:
    """The likelihoods of a single, fixed observation."""

    def __init__(self, likelihood_by_class: Mapping[Hashable, Any]) -> None:
        self.values = [convert_to_exact_expr(value) for value in likelihood_by_class.values()]
        for label, value in zip(likelihood_by_class, self.values, strict=True):
            if decide_statement(make_op("ge", value, ZERO)) is False:
                raise SymbayesError(f"the likelihood of {label!r} is negative")
        self.is_density = any((get_rational(value) or 0) > 1 for value in self.values)

    def compute_factors(self, x: Any) -> list[list[Expr]]:
        if x is not None:
            raise SymbayesError("the likelihoods are those of a single observation: call classify() without x")
        return [[value] for value in self.values]

    def compute_posteriors(self, priors: Array, rows: Any) -> Array:
        raise SymbayesError("the likelihoods are those of a single observation: call classify()")
