"""Couplings of named marginals: independence, `Y = X`, `Y = -X`, and `Y = SX` for a random sign `S`."""

from collections.abc import Callable
from random import Random

from flint import fmpq

from symbayes.distributions import DISTRIBUTION_SPECS
from symbayes.expr import Op
from symbayes.model_finder.errors import UndefinedError
from symbayes.model_finder.probability.construction.sampled_space import SampledSpace
from symbayes.model_finder.probability.grounding.factorization import Factorization
from symbayes.model_finder.probability.grounding.joint import Copula, JointDistribution, NetworkNode
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO


def build_coupled_space(
    correlation: fmpq | None, max_variable_count: int, model: Model, get_factorization: Callable[[Model], Factorization]
) -> SampledSpace:
    """Return a space with a copula of up to `max_variable_count` variables.

    A `correlation` of `None` is sampled at random.
    """
    space = SampledSpace(model, get_factorization, model.seed, "simple")
    rng = model.make_rng("copula")
    if correlation is None:
        constants = [constant for constant in space.rv_table.features.constants if constant < 1]
        correlation = rng.choice(constants or [Q_ZERO]) * rng.choice((1, 1, -1))
    space.copula = sample_copula(space.get_joint(model), correlation, max_variable_count, rng)
    if len(space.copula.keys) < 2:
        raise UndefinedError("no two variables can be coupled")
    return space


def sample_copula(joint: JointDistribution, correlation: fmpq, max_variable_count: int, rng: Random) -> Copula:
    """Return a copula of up to `max_variable_count` variables of `joint`, no two of which are assumed independent."""
    nodes = list(dict.fromkeys(joint.nodes.values()))
    if joint.independent_groups and any(node.parents for node in nodes):
        raise UndefinedError("a coupling of parents could violate a conditional independence")
    roots = [node for node in nodes if not node.parents and node.sizes == (1,) and len(node.branches) == 1]
    members: list[NetworkNode] = []
    for node in rng.sample(roots, len(roots)):
        is_independent = any(joint.are_independent(node.keys, member.keys) for member in members)
        if not is_independent and _can_couple_nodes(members[0] if members else node, node, correlation):
            members.append(node)
    return Copula(tuple(node.keys[0] for node in members[:max_variable_count]), correlation)


def _can_couple_nodes(source: NetworkNode, target: NetworkNode, correlation: fmpq) -> bool:
    source_distribution, target_distribution = source.branches[0].distribution, target.branches[0].distribution
    assert isinstance(source_distribution, Op) and isinstance(target_distribution, Op)
    spec = DISTRIBUTION_SPECS.get(source_distribution.name)
    is_affine_image = source_distribution == target_distribution or (
        source_distribution.name == target_distribution.name and spec is not None and bool(spec.scale)
    )
    return is_affine_image and (correlation == Q_ONE or (spec is not None and spec.is_symmetric))
