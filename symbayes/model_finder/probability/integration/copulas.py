"""Expectations under a singular coupling, in which several named variables are affine functions of one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from math import prod

from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.distributions.named import NamedDistribution
from symbayes.model_finder.probability.grounding.joint import NetworkNode
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator
from symbayes.model_finder.probability.integration.queries import Query
from symbayes.model_finder.semantics.model import VariableKey
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, Scalar, Value, divide

type AffineMap = tuple[Scalar, Scalar]
"""An intercept and a slope."""


class _CoupledNode(NetworkNode):
    """Variables that are affine functions of one variable with the distribution of `source`."""

    def __init__(self, source: NetworkNode, maps: Mapping[VariableKey, AffineMap]) -> None:
        super().__init__(tuple(maps), source.sizes, source.branches)
        self._maps = maps

    def split_value(self, value: Value) -> Iterable[tuple[VariableKey, Value]]:
        return [(key, intercept + slope * value) for key, (intercept, slope) in self._maps.items()]


def get_coupled_keys(query: Query, keys: Iterable[VariableKey]) -> list[VariableKey]:
    """Return the members of the copula on which the variables `keys` depend, or `[]` if there are fewer than two."""
    copula = query.space.copula
    if copula is None or query.joint is not query.space.joints[DEFAULT_MEASURE,]:
        return []
    members = [node.keys[0] for node in query.joint.get_ancestors(keys) if node.keys[0] in copula.keys]
    return members if len(members) > 1 else []


def compute_affine_map(source: NumericDistribution, target: NumericDistribution, direction: int) -> AffineMap:
    """Return the map from `source` to `target` that is increasing if `direction` is 1, and decreasing if it is -1.

    The distributions must be equal or of one location-scale family, and symmetric if `direction` is -1.
    """
    if not (isinstance(source, NamedDistribution) and isinstance(target, NamedDistribution)) or (
        source is target and direction > 0
    ):
        return Q_ZERO, Q_ONE
    if not (source.spec.scale or source.spec.is_symmetric):
        return Q_ZERO, Q_ONE
    slope = direction * (
        divide(target.evaluate_formula("scale"), source.evaluate_formula("scale")) if source.spec.scale else Q_ONE
    )
    return target.evaluate_formula("mode") - slope * source.evaluate_formula("mode"), slope


def split_over_copula(evaluator: ExpectationEvaluator) -> list[tuple[ExpectationEvaluator, Scalar]] | None:
    """Return an evaluator and its probability for each choice of random signs, or `None` if no coupling applies."""
    model, query, copula = evaluator.model, evaluator.query, evaluator.space.copula
    keys = get_coupled_keys(query, (key for node in evaluator.nodes for key in node.keys))
    if copula is None or not keys:
        return None
    observed_keys = [key for key in keys if key in query.observed_values]
    if len(observed_keys) > 1 or (observed_keys and len(copula.keys) > 2):
        raise UndecidedError("conditioning on several perfectly dependent variables is not supported")
    # In a pair, either variable is the other times the same random sign.
    source_key = observed_keys[0] if observed_keys else copula.keys[0]
    keys.sort(key=lambda key: key != source_key)
    source = query.joint.nodes[source_key]
    if query.observed_exprs and not source.is_discrete:
        raise UndecidedError("perfectly dependent variables have no joint density")
    distributions = [query.joint.nodes[key].build_distribution(model, {}) for key in keys]
    branches = []
    for sign_assignment in product(*([(1, Q_ONE)] if key == source_key else copula.directions for key in keys)):
        maps = {
            key: compute_affine_map(source.build_distribution(model, {}), target, direction)
            for key, target, (direction, _) in zip(keys, distributions, sign_assignment, strict=True)
        }
        nodes = query.joint.nodes | dict.fromkeys(keys, _CoupledNode(source, maps))
        coupled_query = query._replace(joint=replace(query.joint, nodes=nodes))
        branches.append(
            (
                ExpectationEvaluator(model, coupled_query, evaluator.integrand),
                prod((probability for _, probability in sign_assignment), start=Q_ONE),
            )
        )
    return branches
