"""Distributions given by a user-defined pmf or pdf, which may be a mixture of named distributions."""

from collections.abc import Iterator, Sequence

from symbayes.expr import Expr, Op, get_operands, is_op, mul
from symbayes.expr.views import as_binder, as_density
from symbayes.model_finder.errors import UndecidedError, UndefinedError
from symbayes.model_finder.numerics.quadrature import integrate_space
from symbayes.model_finder.probability.analysis.declarations import REAL_LINE, is_discrete, is_mixture
from symbayes.model_finder.probability.analysis.views import as_formula
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.distributions.named import evaluate_distribution
from symbayes.model_finder.sampling.generation import Domain
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.operators.binders import get_discrete_region
from symbayes.model_finder.semantics.scalars import Q_ZERO, Scalar, Value, ValueFunction, to_real
from symbayes.model_finder.semantics.sets import FiniteSet, IntegerRange, Interval, list_members


class FormulaDistribution(NumericDistribution):
    """A distribution whose pmf or pdf is `formula`, evaluated at the values `parents`."""

    def __init__(self, model: Model, formula: Expr, parents: dict[VariableKey, Value], dimension: int) -> None:
        self.model, self.is_discrete, self._parents = model, is_discrete(formula), parents
        point, self._density, region_exprs = as_formula(formula)
        self._point_key = model.get_key(point)
        self._dimension = dimension
        self._components: list[tuple[Scalar, NumericDistribution]] = []
        """The weights and distributions of a mixture, which is integrated by component."""
        domain = Domain()
        with model.bind_values(parents):
            regions = [model.evaluate_expr(region) for region in region_exprs]
            if region_exprs == (REAL_LINE,) and is_mixture(point, self._density):
                self._components = list(self._iter_components(self._density))
        for region in regions:
            domain.intersect_region(region)
        if dimension > 1:
            self.support = None
        elif domain.choices is not None:
            self.support = FiniteSet(tuple(filter(domain.contains_value, domain.choices)))
        elif self.is_discrete:
            self.support = domain.integers
        else:
            self.support = regions[0] if len(regions) == 1 else domain.interval
        if type(self.support) not in (FiniteSet, IntegerRange, Interval) and region_exprs != (REAL_LINE,):
            raise UndecidedError(f"the support of the density {self._density} is not stated")

    def _iter_components(self, density: Expr) -> Iterator[tuple[Scalar, NumericDistribution]]:
        model = self.model
        if is_op(density, "add"):
            yield from (component for term in density.args for component in self._iter_components(term))
        elif isinstance(density, Op) and density.name == "sum":
            for value in list_members(get_discrete_region(model, density)):
                with model.bind_values({model.get_key(as_binder(density).variable): value}):
                    components = list(self._iter_components(as_binder(density).body))
                yield from components
        else:
            factors = get_operands(density, "mul")
            named_density = next(
                factor
                for factor in factors
                if is_op(factor, "pdf") and model.get_key(as_density(factor).point) == self._point_key
            )
            yield (
                model.evaluate_expr(mul(*(factor for factor in factors if factor is not named_density))),
                evaluate_distribution(model, as_density(named_density).distribution, self._dimension),
            )

    def compute_extended_density(self, point: Value) -> Scalar:
        return self.compute_density(point) if self.support is None else super().compute_extended_density(point)

    def cdf(self, point: Scalar) -> Scalar | None:
        if not self._components or any(distribution.support != self.support for _, distribution in self._components):
            return None
        return sum(
            (
                distribution.compute_mass(distribution.support[0], point) * weight
                for weight, distribution in self._components
            ),
            Q_ZERO,
        )

    def compute_expectation(self, function: ValueFunction, breakpoints: Sequence[Scalar] = ()) -> Value:
        if self._components:
            return sum(
                (
                    distribution.compute_expectation(function, breakpoints) * weight
                    for weight, distribution in self._components
                ),
                Q_ZERO,
            )
        if self.support is None:
            return integrate_space(
                self.model, lambda point: function(point) * self.compute_density(point), self._dimension
            )
        return super().compute_expectation(function, breakpoints)

    def compute_moments(self, degree: int) -> list[Scalar]:
        if not self._components:
            return super().compute_moments(degree)
        weighted_moments = (
            [moment * weight for moment in distribution.compute_moments(degree)]
            for weight, distribution in self._components
        )
        return [sum(moments, Q_ZERO) for moments in zip(*weighted_moments, strict=True)]

    def compute_density(self, point: Value) -> Scalar:
        with self.model.bind_values({**self._parents, self._point_key: point}):
            density = self.model.evaluate_expr(self._density)
        if to_real(density) < 0:
            raise UndefinedError("a density is negative")
        return density
