"""Integrals that depend on their variables through one statistic whose distribution is known."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from symbayes.expr import BINDER_OPS, PROBABILISTIC_OPS, Expr, Op, Sym, contains_op, is_op
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.grounding.dependence import VaryingSymbols
from symbayes.model_finder.probability.grounding.joint import JointDistribution, NetworkNode
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator
from symbayes.model_finder.probability.integration.queries import Query
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import Value

_STATISTIC_SYMBOL = Sym("?statistic")


class IsolatedStatistic(NamedTuple):
    """The formulas and events of an integral, with one symbol in place of `statistic`."""

    statistic: Op
    formulas: tuple[Expr, ...]
    events: tuple[Expr, ...]


class _StatisticNode(NetworkNode):
    def __init__(self, distribution: NumericDistribution) -> None:
        super().__init__(((_STATISTIC_SYMBOL,),), (1,))
        self._distribution = distribution

    @property
    def is_discrete(self) -> bool:
        return self._distribution.is_discrete

    def build_distribution(self, model: Model, state: Mapping[VariableKey, Value]) -> NumericDistribution:
        return self._distribution


def isolate_statistic(evaluator: ExpectationEvaluator, operators: Sequence[str]) -> IsolatedStatistic | None:
    """Return the one application of `operators` outside which `evaluator` has no random variable, or `None`."""
    query, grounding = evaluator.query, evaluator.space.grounding
    if (
        not evaluator.dependence.nonpolynomial_keys
        or query.observed_values
        or query.observed_exprs
        or not evaluator.model.analysis.has_op(*operators)
    ):
        return None
    statistics: set[Op] = set()
    formulas, events = (
        tuple(
            _replace_statistics(grounding.rv_table.symbol_table.expand_definitions(tree), operators, statistics)
            for tree in trees
        )
        for trees in (evaluator.integrand.formulas, query.events)
    )
    if (
        len(statistics) != 1
        or grounding.analyze_dependence(evaluator.model, query.varying_symbols, formulas, events).key_by_alias
    ):
        return None
    return IsolatedStatistic(statistics.pop(), formulas, events)


def integrate_statistic(
    evaluator: ExpectationEvaluator, isolated_statistic: IsolatedStatistic, distribution: NumericDistribution
) -> Value:
    """Return the value of `evaluator` if the statistic of `isolated_statistic` has `distribution`."""
    node = _StatisticNode(distribution)
    joint, varying_symbols = (
        JointDistribution(nodes={(_STATISTIC_SYMBOL,): node}),
        VaryingSymbols(keys=frozenset(node.keys)),
    )
    query = Query(evaluator.space, joint, varying_symbols, {}, (), isolated_statistic.events)
    return ExpectationEvaluator(
        evaluator.model, query, evaluator.integrand._replace(formulas=isolated_statistic.formulas)
    ).compute_integral()


def _replace_statistics(expr: Expr, operators: Sequence[str], statistics: set[Op]) -> Expr:
    """Replace each outermost application of `operators` in `expr` by one symbol, and add it to `statistics`."""
    if not isinstance(expr, Op) or not contains_op(expr, *operators):
        return expr
    if expr.name in operators:
        statistics.add(expr)
        return _STATISTIC_SYMBOL
    if is_op(expr, *BINDER_OPS, *PROBABILISTIC_OPS):
        return expr
    return expr.with_args(tuple(_replace_statistics(argument, operators, statistics) for argument in expr.args))
