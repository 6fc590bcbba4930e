"""The floor or ceiling of a continuous variable, as one discrete variable with an explicit distribution."""

from flint import fmpq

from symbayes.expr.views import get_operand
from symbayes.model_finder.probability.distributions.base import NumericDistribution, require_summable_range
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator
from symbayes.model_finder.probability.integration.statistics import integrate_statistic, isolate_statistic
from symbayes.model_finder.semantics.functions import floor
from symbayes.model_finder.semantics.scalars import (
    Q_ONE,
    Q_ZERO,
    Scalar,
    Value,
    divide,
    get_midpoint,
    get_sign,
    is_infinite,
)
from symbayes.model_finder.semantics.sets import IntegerRange, Interval


class _FloorDistribution(NumericDistribution):
    """The distribution of `floor(intercept + slope X)` for a continuous `X` and a positive `slope`."""

    is_discrete = True

    def __init__(self, source: NumericDistribution, intercept: Scalar, slope: Scalar) -> None:
        self.model, self._source, self._intercept, self._slope = source.model, source, intercept, slope
        self.support = IntegerRange(
            *(x if is_infinite(x) else floor(intercept + slope * x) for x in source.support[:2])
        )

    def _split_support(self) -> list[Value]:
        """Split the support at the center, so that each series starts near the mode."""
        center = fmpq(get_midpoint(self._intercept + self._slope * self._source.center).floor())
        return [
            require_summable_range(IntegerRange(self.support.first, center - 1)),
            require_summable_range(IntegerRange(center, self.support.last)),
        ]

    def compute_density(self, point: Value) -> Scalar:
        support_lower, support_upper = self._source.support[:2]
        lower, upper = (divide(bound - self._intercept, self._slope) for bound in (point, point + 1))
        lower = lower if is_infinite(support_lower) or get_sign(lower - support_lower) > 0 else support_lower
        upper = upper if is_infinite(support_upper) or get_sign(support_upper - upper) > 0 else support_upper
        return self._source.compute_mass(lower, upper) if get_sign(upper - lower) > 0 else Q_ZERO


def integrate_discretized_variable(evaluator: ExpectationEvaluator) -> Value | None:
    """Evaluate `evaluator` as a series if its one variable occurs in one floor or ceiling only, else return `None`."""
    if len(evaluator.nodes) != 1 or len(evaluator.required_keys) != 1 or evaluator.model.derivative_depth:
        return None
    if (isolated_statistic := isolate_statistic(evaluator, ("floor", "ceil"))) is None:
        return None
    model, rounding = evaluator.model, isolated_statistic.statistic
    source = evaluator.nodes[0].build_distribution(model, {})
    dependence = evaluator.space.grounding.analyze_dependence(model, evaluator.query.varying_symbols, rounding.args)
    if type(source.support) is not Interval or not dependence.is_affine:
        return None
    intercept, value_at_one = (
        model.evaluate_with_bindings(dict.fromkeys(dependence.key_by_alias, x), get_operand(rounding))
        for x in (Q_ZERO, Q_ONE)
    )
    if get_sign(value_at_one - intercept) <= 0:
        return None
    # The ceiling is the floor plus 1, except at integers, which have probability 0.
    distribution = _FloorDistribution(source, intercept + int(rounding.name == "ceil"), value_at_one - intercept)
    return integrate_statistic(evaluator, isolated_statistic, distribution)
