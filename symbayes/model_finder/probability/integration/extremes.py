"""The maximum or minimum of independent continuous variables, as one variable with an explicit distribution."""

from collections.abc import Sequence
from math import prod

from symbayes.expr import BINDER_OPS, Expr, Op, is_op, make_number, substitute
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.grounding.instantiation import find_index_values, flatten_items
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator
from symbayes.model_finder.probability.integration.statistics import integrate_statistic, isolate_statistic
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, Scalar, Value, to_integer
from symbayes.model_finder.semantics.sets import Interval, are_equal_values

_EXTREMUM_OPS = ("max", "min", "max_over", "min_over")


class _ExtremumDistribution(NumericDistribution):
    is_discrete = False

    def __init__(self, distributions: Sequence[NumericDistribution], *, is_maximum: bool) -> None:
        self.model, self.support = distributions[0].model, distributions[0].support
        self._distributions, self._is_maximum = distributions, is_maximum

    def _compute_less_extreme_masses(self, point: Scalar) -> list[Scalar]:
        """Return for each variable the probability that it is less extreme than `point`."""
        cdf_values = [distribution.compute_mass(distribution.support[0], point) for distribution in self._distributions]
        return cdf_values if self._is_maximum else [1 - mass for mass in cdf_values]

    def cdf(self, point: Scalar) -> Scalar:
        joint_mass = prod(self._compute_less_extreme_masses(point), start=Q_ONE)
        return joint_mass if self._is_maximum else 1 - joint_mass

    def compute_density(self, point: Value) -> Scalar:
        masses = self._compute_less_extreme_masses(point)
        terms = (
            prod(masses[:index] + masses[index + 1 :], start=distribution.compute_density(point))
            for index, distribution in enumerate(self._distributions)
        )
        return sum(terms, Q_ZERO)


def integrate_extremum(evaluator: ExpectationEvaluator) -> Value | None:
    """Evaluate `evaluator` as one integral if its variables occur in one maximum or minimum only,
    else return `None`.
    """
    if len(evaluator.nodes) < 2 or (isolated_statistic := isolate_statistic(evaluator, _EXTREMUM_OPS)) is None:
        return None
    model, extremum = evaluator.model, isolated_statistic.statistic
    keys = {evaluator.space.grounding.find_key(model, item) for item in _get_extremum_operands(evaluator, extremum)}
    if (
        keys != {*evaluator.required_keys}
        or len(keys) != len(evaluator.nodes)
        or any(node.parents for node in evaluator.nodes)
    ):
        return None
    distributions = [node.build_distribution(model, {}) for node in evaluator.nodes]
    if not all(
        type(distribution.support) is Interval and are_equal_values(distribution.support, distributions[0].support)
        for distribution in distributions
    ):
        return None
    if evaluator.get_coupled_pairs():
        return None
    return integrate_statistic(
        evaluator, isolated_statistic, _ExtremumDistribution(distributions, is_maximum=extremum.name.startswith("max"))
    )


def _get_extremum_operands(evaluator: ExpectationEvaluator, extremum: Op) -> list[Expr]:
    if extremum.name not in BINDER_OPS:
        items = extremum.args[0].args if len(extremum.args) == 1 and is_op(extremum.args[0], "set") else extremum.args
        return list(flatten_items(evaluator.model, evaluator.space.rv_table, items))
    index, member, _, *conditions = extremum.args
    values = None if conditions else find_index_values(evaluator.model, extremum)
    return [substitute(member, {index: make_number(to_integer(value))}) for value in values or ()]
