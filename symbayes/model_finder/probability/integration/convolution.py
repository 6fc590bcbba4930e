"""The density and the support of an affine function of two independent continuous variables."""

from itertools import product
from typing import NamedTuple

from symbayes.expr import Expr
from symbayes.model_finder.numerics.quadrature import integrate_function
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator, Integrand
from symbayes.model_finder.probability.integration.queries import Query
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    Q_ONE,
    Q_ZERO,
    Scalar,
    compute_difference,
    divide,
    get_sign,
    is_infinite,
)
from symbayes.model_finder.semantics.sets import Interval


class _ScaledVariable(NamedTuple):
    """`coefficient` times a variable with `distribution`."""

    coefficient: Scalar
    distribution: NumericDistribution

    @property
    def bounds(self) -> list[Scalar]:
        return [bound * self.coefficient for bound in self.distribution.support[:2]][:: get_sign(self.coefficient)]

    def compute_density(self, point: Scalar) -> Scalar:
        return divide(
            self.distribution.compute_density(divide(point, self.coefficient)),
            self.coefficient * get_sign(self.coefficient),
        )


class Convolution(NamedTuple):
    """The distribution of `intercept + first_term + second_term`."""

    model: Model
    intercept: Scalar
    first_term: _ScaledVariable
    second_term: _ScaledVariable

    @property
    def support(self) -> Interval:
        """The support, with a breakpoint at each point where the density is not differentiable."""
        bounds = self.first_term.bounds, self.second_term.bounds
        lower, upper = (self.intercept + a + b for a, b in zip(*bounds, strict=True))
        breakpoints = (
            self.intercept + sum(bound_pair) for bound_pair in product(*bounds) if not any(map(is_infinite, bound_pair))
        )
        return Interval(lower, upper, cuts=tuple(breakpoints))

    def compute_density(self, point: Scalar) -> Scalar:
        total = point - self.intercept
        lower, upper = self.first_term.bounds
        other_upper, other_lower = (
            -bound if is_infinite(bound) else total - bound for bound in self.second_term.bounds
        )
        lower = lower if get_sign(compute_difference(lower, other_lower)) > 0 else other_lower
        upper = upper if get_sign(compute_difference(upper, other_upper)) < 0 else other_upper
        if get_sign(compute_difference(upper, lower)) <= 0:
            return Q_ZERO
        return integrate_function(
            self.model,
            lambda x: self.first_term.compute_density(x) * self.second_term.compute_density(total - x),
            Interval(lower, upper),
        )


def find_convolution(model: Model, query: Query, expr: Expr) -> Convolution | None:
    """Return the distribution of `expr` if it is affine in two independent continuous variables, and else `None`."""
    evaluator = ExpectationEvaluator(model, query, Integrand((expr,)))
    key_by_alias, nodes = evaluator.dependence.key_by_alias, evaluator.joint.nodes
    if (
        not evaluator.dependence.is_affine
        or not len(key_by_alias) == len(evaluator.nodes) == 2
        or model.analysis.shapes.has_arrays
    ):
        return None
    if (
        any(key not in nodes or nodes[key].parents for key in key_by_alias.values())
        or evaluator.get_coupled_pairs()
        or evaluator.space.copula
    ):
        return None
    origin = dict.fromkeys(key_by_alias, Q_ZERO)
    intercept = model.evaluate_with_bindings(origin, expr)
    first_term, second_term = (
        _ScaledVariable(
            model.evaluate_with_bindings(origin | {alias: Q_ONE}, expr) - intercept,
            nodes[key].build_distribution(model, {}),
        )
        for alias, key in key_by_alias.items()
    )
    is_continuous = all(
        get_sign(coefficient) and type(distribution.support) is Interval
        for coefficient, distribution in (first_term, second_term)
    )
    return Convolution(model, intercept, first_term, second_term) if is_continuous else None
