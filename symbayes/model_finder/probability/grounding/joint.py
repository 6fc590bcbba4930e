"""A joint distribution: independent tables of abstract variables, and a network of declared distributions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from operator import mul
from random import Random
from typing import NamedTuple

from flint import fmpq

from symbayes.expr import Expr, Op, is_op
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.analysis.declarations import is_discrete, may_have_heavy_tails
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.distributions.formula import FormulaDistribution
from symbayes.model_finder.probability.distributions.named import build_named_distribution
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, make_column, map_entries
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, DualNumber, Scalar, Value, to_real
from symbayes.model_finder.semantics.sets import are_equal_values
from symbayes.model_finder.semantics.variables import key_to_expr

JointState = dict[VariableKey, Value]
"""Maps variables to their values."""
CellIndices = tuple[int, ...]
"""The index of the value of each of several variables."""
_CURVE_SCALES = (Q_ONE, Q_ONE, fmpq(1, 30), fmpq(10))
_CURVE_COEFFICIENTS = [
    fmpq(numerator, denominator)
    for denominator in (7, 11, 13)
    for numerator in range(2, 3 * denominator)
    if numerator % denominator
]


def format_keys(keys: Iterable[VariableKey]) -> str:
    """Return the variables `keys` as a comma-separated list, for a message."""
    return ", ".join(str(key_to_expr(key)) for key in keys)


class FiniteVariable(NamedTuple):
    """The support of an abstract variable. A continuous variable has a constant density on cells of `widths`."""

    values: tuple[Value, ...]
    widths: tuple[fmpq, ...] = ()

    def find_index(self, value: Value) -> int | None:
        """Return the index of `value` in the support, or `None`.

        Raise `UndecidedError` instead of returning `None` if the variable is continuous.
        """
        for index, support_value in enumerate(self.values):
            if support_value is value:
                return index
        if type(value) is fmpq and value in self.values:
            return self.values.index(value)
        real_value = value if type(value) is bool else map_entries(to_real, value)
        matching_index = next(
            (index for index, support_value in enumerate(self.values) if are_equal_values(real_value, support_value)),
            None,
        )
        if matching_index is None and self.widths:
            raise UndecidedError(
                "an unspecified density is modelled at a few points, and is needed at another; state its distribution"
            )
        return matching_index


EVENT_VARIABLE = FiniteVariable((False, True))


class JointTable:
    """The joint probability table of `variables`, with one weight per outcome."""

    def __init__(
        self, variables: dict[VariableKey, FiniteVariable], outcomes: list[CellIndices], weights: list[fmpq], seed: str
    ) -> None:
        self.variables, self.outcomes, self.weights, self.seed = variables, outcomes, weights, seed
        self.keys = tuple(variables)
        self.is_used = False
        self.is_unconstrained = True
        """Whether no assumption constrains the weights, so that the densities may have arbitrary derivatives."""
        self._columns = {key: column for column, key in enumerate(variables)}
        self._variables = list(variables.values())
        self._groups: dict[CellIndices, dict[CellIndices, list[int]]] = {}
        self._sections: dict[
            tuple[CellIndices, CellIndices, CellIndices], list[tuple[JointState, list[int], Scalar]]
        ] = {}
        self._curves: dict[tuple[int, int], list[tuple[fmpq, fmpq]]] = {}

    def set_weights(self, weights: list[fmpq]) -> None:
        self.weights, self._groups, self._sections, self.is_unconstrained = weights, {}, {}, False

    @cached_property
    def states(self) -> list[JointState]:
        """The state of each outcome."""
        return [self._build_state(range(len(self.keys)), outcome) for outcome in self.outcomes]

    def _build_state(self, columns: Iterable[int], cell: CellIndices) -> JointState:
        return {
            self.keys[column_index]: self._variables[column_index].values[index]
            for column_index, index in zip(columns, cell, strict=True)
        }

    def get_rows(
        self, keys: Iterable[VariableKey], observed: Mapping[VariableKey, Value]
    ) -> list[tuple[JointState, Scalar]] | None:
        """Return the rows as `JointDistribution.get_rows` does, or `None` if this table has none of the variables."""
        fixed_values = {
            column_index: value
            for key, value in observed.items()
            if (column_index := self._columns.get(key)) is not None
        }
        free_columns = tuple(
            [
                column_index
                for key in keys
                if (column_index := self._columns.get(key)) is not None and column_index not in fixed_values
            ]
        )
        if not fixed_values and not free_columns:
            return None
        self.is_used = True
        cell, perturbations = [], []
        for fixed_column, value in fixed_values.items():
            if (index := self._variables[fixed_column].find_index(value)) is None:
                return []
            cell.append(index)
            if type(value) in (DualNumber, Matrix):
                perturbations += [
                    ((fixed_column, i), x - to_real(x))
                    for i, x in enumerate(get_entries(value))
                    if type(x) is DualNumber
                ]
        section = self._get_section(tuple(fixed_values), tuple(cell), free_columns)
        if perturbations:
            return [
                (state, density * self._compute_density_ratio(outcome_indices, perturbations))
                for state, outcome_indices, density in section
            ]
        return [(state, density) for state, _, density in section]

    def _get_section(
        self, fixed_columns: CellIndices, cell: CellIndices, free_columns: CellIndices
    ) -> list[tuple[JointState, list[int], Scalar]]:
        """Return each state of `free_columns` where `fixed_columns` equal `cell`, with its outcomes and density."""
        section = self._sections.get((fixed_columns, cell, free_columns))
        if section is None:
            if fixed_columns not in self._groups:
                self._groups[fixed_columns] = self._group_outcomes(
                    [index for index, weight in enumerate(self.weights) if weight], fixed_columns
                )
            widths = [
                self._variables[column_index].widths[index]
                for column_index, index in zip(fixed_columns, cell, strict=True)
                if self._variables[column_index].widths
            ]
            volume = prod(widths, start=Q_ONE)
            section = self._sections[fixed_columns, cell, free_columns] = [
                (
                    self._build_state(free_columns, free_cell),
                    outcome_indices,
                    sum(map(self.weights.__getitem__, outcome_indices), Q_ZERO) / volume,
                )
                for free_cell, outcome_indices in self._group_outcomes(
                    self._groups[fixed_columns].get(cell, []), free_columns
                ).items()
            ]
        return section

    def _group_outcomes(self, outcome_indices: list[int], columns: CellIndices) -> dict[CellIndices, list[int]]:
        if not columns:
            return {(): outcome_indices} if outcome_indices else {}
        groups: dict[CellIndices, list[int]] = {}
        for outcome_index in outcome_indices:
            groups.setdefault(tuple(map(self.outcomes[outcome_index].__getitem__, columns)), []).append(outcome_index)
        return groups

    def _compute_density_ratio(
        self, outcome_indices: list[int], perturbations: list[tuple[tuple[int, int], Scalar]]
    ) -> Scalar:
        """Return the factor by which `perturbations` change a density, which is a generic quadratic at each outcome."""
        if not self.is_unconstrained:
            raise UndecidedError("a derivative of a partly specified density is not supported; state its distribution")
        weights = [self.weights[outcome_index] for outcome_index in outcome_indices]
        mass = sum(weights, Q_ZERO)
        *leading_perturbations, (entry, step) = perturbations
        for other_entry, perturbation in leading_perturbations:
            curves = self._get_curve_coefficients(other_entry, outcome_indices)
            weights = [
                weight * (1 + perturbation * (slope - perturbation * curvature))
                for weight, (slope, curvature) in zip(weights, curves, strict=True)
            ]
        # The last perturbation is factored out, so that a single perturbation needs rational sums only.
        slopes, curvatures = (
            sum(map(mul, weights, coefficients, strict=True), Q_ZERO)
            for coefficients in zip(*self._get_curve_coefficients(entry, outcome_indices), strict=True)
        )
        return (sum(weights, Q_ZERO) + step * (slopes - step * curvatures)) * (1 / mass)

    def _get_curve_coefficients(self, entry: tuple[int, int], outcome_indices: list[int]) -> list[tuple[fmpq, fmpq]]:
        """Return the linear and quadratic coefficients of the densities of `outcome_indices` along `entry`."""
        if entry not in self._curves:
            rng = Random(f"{self.seed}{entry}")
            scale, coefficients = (
                rng.choice(_CURVE_SCALES),
                iter(rng.choices(_CURVE_COEFFICIENTS, k=2 * len(self.outcomes))),
            )
            self._curves[entry] = [
                ((coefficient - 1) * scale, next(coefficients) * scale) for coefficient in coefficients
            ]
        return list(map(self._curves[entry].__getitem__, outcome_indices))


class GuardedDistribution(NamedTuple):
    """The distribution of a variable where all `guards` hold."""

    distribution: Expr
    guards: tuple[Expr, ...] = ()


@dataclass(eq=False)
class NetworkNode:
    """A variable with a declared distribution, or several that are jointly normal."""

    keys: tuple[VariableKey, ...]
    sizes: tuple[int, ...]
    branches: list[GuardedDistribution] = field(default_factory=list)
    parents: dict[VariableKey, VariableKey] = field(default_factory=dict)
    """Maps each symbol in the distributions of `branches` to the parent variable that it denotes."""
    nonpolynomial_parents: set[VariableKey] = field(default_factory=set)
    """The parents in which the moments of this node are not polynomials."""
    degree_growth_factor: int = 1
    """The moment of order r has at most r times this degree in the other parents."""
    is_linear: bool = False
    """Whether the node is normal, with a mean that is affine in its parents and a variance independent of them."""
    supports: list[Expr | None] = field(default_factory=list)
    """The support of each branch, or `None` where the support depends on a parent."""

    @property
    def is_discrete(self) -> bool:
        return is_discrete(self.branches[0].distribution)

    @property
    def may_have_heavy_tails(self) -> bool:
        """Whether some moments of this node may not exist."""
        return any(map(may_have_heavy_tails, (branch.distribution for branch in self.branches)))

    def build_distribution(self, model: Model, state: Mapping[VariableKey, Value]) -> NumericDistribution:
        """Return the conditional distribution at the parent values in `state`."""
        parents = {alias: state[variable] for alias, variable in self.parents.items()}
        with model.bind_values(parents):
            branch = next((branch for branch in self.branches if all(map(model.is_true, branch.guards))), None)
            if branch is None:
                raise UndecidedError(
                    f"the distribution of {format_keys(self.keys)} is stated for only some values of its condition"
                )
            if is_op(branch.distribution, "formula"):
                return FormulaDistribution(model, branch.distribution, parents, sum(self.sizes))
            assert isinstance(branch.distribution, Op)
            return build_named_distribution(
                model,
                branch.distribution.name,
                [model.evaluate_expr(argument) for argument in branch.distribution.args],
                sum(self.sizes),
            )

    def split_value(self, value: Value) -> Iterable[tuple[VariableKey, Value]]:
        """Return the value of each variable of this node, given their concatenation `value`."""
        if len(self.keys) == 1:
            return ((self.keys[0], value),)
        items = iter(get_entries(value))
        return [
            (key, make_column([next(items) for _ in range(size)]))
            for key, size in zip(self.keys, self.sizes, strict=True)
        ]


class Copula(NamedTuple):
    """A coupling in which each of `keys` is a monotone affine function of the first.

    The other parentless variables are independent.
    """

    keys: tuple[VariableKey, ...]
    correlation: fmpq
    """The mean of the independent random signs that choose between the increasing and the decreasing function."""

    @property
    def directions(self) -> list[tuple[int, fmpq]]:
        """Each possible sign with its probability."""
        return [(sign, (1 + sign * self.correlation) / 2) for sign in (1, -1) if sign * self.correlation != -1]


@dataclass(eq=False)
class JointDistribution:
    """The joint distribution of all variables under one measure."""

    variables: Mapping[VariableKey, FiniteVariable] = field(default_factory=dict)
    tables: list[JointTable] = field(default_factory=list)
    nodes: dict[VariableKey, NetworkNode] = field(default_factory=dict)
    independent_groups: list[list[set[VariableKey]]] = field(default_factory=list)
    """Lists of groups of variables that are assumed mutually independent."""

    def get_table(self, keys: Collection[VariableKey]) -> JointTable:
        return next(table for table in self.tables if all(key in table.keys for key in keys))

    def are_independent(self, keys: Iterable[VariableKey], other_keys: Iterable[VariableKey]) -> bool:
        """Return whether an assumption makes one of `keys` independent of one of `other_keys`."""
        for groups in self.independent_groups:
            sides = [
                {index for index, group in enumerate(groups) if not group.isdisjoint(side)}
                for side in (keys, other_keys)
            ]
            if all(sides) and len(sides[0] | sides[1]) > 1:
                return True
        return False

    def get_ancestors(self, keys: Iterable[VariableKey]) -> list[NetworkNode]:
        """Return the nodes of `keys` and all their ancestors, in topological order."""
        visited_nodes: dict[NetworkNode, None] = {}
        self._visit_ancestors(keys, (), visited_nodes)
        return list(visited_nodes)

    def _visit_ancestors(
        self, keys: Iterable[VariableKey], path: tuple[NetworkNode, ...], visited_nodes: dict[NetworkNode, None]
    ) -> None:
        for node in map(self.nodes.get, keys):
            if node is not None and node not in visited_nodes:
                if node in path:
                    raise UndecidedError(
                        f"the distribution of {format_keys(node.keys)} depends on itself through its conditions"
                    )
                self._visit_ancestors(node.parents.values(), (*path, node), visited_nodes)
                visited_nodes[node] = None

    def get_rows(
        self, keys: Collection[VariableKey], observed: Mapping[VariableKey, Value]
    ) -> Iterable[tuple[JointState, Scalar]]:
        """Return each joint value of the tabular `keys`, with its weight times the density of the `observed` values."""
        table_rows = [rows for table in self.tables if (rows := table.get_rows(keys, observed)) is not None]
        return table_rows[0] if len(table_rows) == 1 else map(_join_rows, product(*table_rows))


def _join_rows(rows: Iterable[tuple[JointState, Scalar]]) -> tuple[JointState, Scalar]:
    state: JointState = {}
    weight = Q_ONE
    for row_state, row_weight in rows:
        state.update(row_state)
        weight = weight * row_weight
    return state, weight


def partition_independent_keys(
    keys: Sequence[VariableKey],
    independent_groups: Sequence[Sequence[set[VariableKey]]],
    linked_keys: Sequence[set[VariableKey]] = (),
) -> list[list[VariableKey]]:
    """Return the finest partition of `keys` that `independent_groups` allows and that splits no set
    of `linked_keys`.
    """
    for groups in independent_groups:
        blocks = [block for group in groups if (block := [key for key in keys if key in group])]
        is_cover = len(blocks) > 1 and sum(map(len, blocks)) == len(keys) == len(
            {key for block in blocks for key in block}
        )
        if is_cover and all(
            sum(not linked_set.isdisjoint(block) for block in blocks) < 2 for linked_set in linked_keys
        ):
            return [
                group
                for block in blocks
                for group in partition_independent_keys(block, independent_groups, linked_keys)
            ]
    return [list(keys)] if keys else []
