"""Joint tables with degenerate supports and weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random

from flint import fmpq

from symbayes.analysis import is_probabilistic
from symbayes.expr import CONVERSE_RELATIONS, INEQUALITY_OPS, Op, is_op, make_number
from symbayes.expr.views import as_binary
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.probability.analysis.assumptions import iter_probabilistic_terms
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.construction.sampled_space import OutcomeList, SampledSpace
from symbayes.model_finder.probability.construction.supports import SupportConstraints
from symbayes.model_finder.probability.construction.weight_solver import WeightSolver
from symbayes.model_finder.probability.grounding.factorization import EquationConstraint, Factorization
from symbayes.model_finder.probability.grounding.joint import (
    CellIndices,
    FiniteVariable,
    JointDistribution,
    JointState,
    JointTable,
)
from symbayes.model_finder.probability.targeted.scales import sample_large_magnitude, sample_small_probability
from symbayes.model_finder.probability.targeted.supports import SupportGenerator, SupportRequest
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, get_midpoint, is_infinite, to_fraction
from symbayes.model_finder.semantics.sets import are_equal_values, make_finite_set

MAX_VERTEX_OUTCOMES = 40
MAX_SOLVED_VARIABLES = 3
"""With more variables, supports are binary if the weight solver runs, since its cost is cubic in the table size."""
_MAX_RESOLVABLE_MAGNITUDE = 20
_NEGLIGIBLE_WEIGHT = fmpq(1, 10**9)
"""The relative weight that replaces 0 where the notation implies that every probability is positive."""


class DegenerateSpace(SampledSpace):
    """A space whose supports come from `generate_supports`, and whose weights are uniform, sparse or very unequal."""

    is_targeted = True

    def __init__(
        self, generate_supports: SupportGenerator, model: Model, get_factorization: Callable[[Model], Factorization]
    ) -> None:
        self._generate_supports = generate_supports
        self._states: list[JointState] = []
        """The joint states from which the supports were taken."""
        super().__init__(model, get_factorization, model.seed, "simple")

    def _assign_supports(
        self, model: Model, constraints: dict[VariableKey, SupportConstraints], support_size: int
    ) -> None:
        super()._assign_supports(model, constraints, support_size)
        rng = model.make_rng("supports")
        keys = [key for key, variable_constraints in constraints.items() if _has_free_support(variable_constraints)]
        if keys:
            self._states = self._generate_supports(SupportRequest(model, self, keys, rng))
        if self.factorization.steps and len(constraints) > MAX_SOLVED_VARIABLES:
            self._states = self._states[:2]
        for key in keys:
            self._replace_support(key, constraints[key], rng)
        for key, variable_constraints in constraints.items():
            may_have_density = (
                key[0],
                len(key) - 1,
            ) in self.rv_table.features.real_valued_families and variable_constraints.domain.choices is None
            if variable_constraints.is_continuous or (
                may_have_density and not variable_constraints.domain.is_integer and rng.random() < 0.5
            ):
                widths = self._sample_widths(len(self.variables[key].values), variable_constraints, rng)
                self.variables[key] = self.variables[key]._replace(widths=widths)

    def _replace_support(self, key: VariableKey, constraints: SupportConstraints, rng: Random) -> None:
        domain = constraints.domain
        generated_values = [state[key] for state in self._states]
        candidates = list(generated_values)
        if not all(map(domain.contains_value, generated_values)):
            # For a scale-free claim, a value close to a bound is as extreme as a very large one.
            distance = 1 / sample_large_magnitude(self.rv_table.features.constants, rng)
            candidates += [
                domain.lower + distance * domain.is_lower_open,
                domain.upper - distance * domain.is_upper_open,
            ]
        if constraints.means or constraints.variance is not None:
            feasible_values = self.variables[key].values
            candidates += rng.sample(feasible_values, rng.randint(1, len(feasible_values)))
            candidates += constraints.means[: rng.randrange(2)]
        candidates = [
            value for value in candidates if not is_infinite(value) and self._is_resolvable(get_midpoint(value))
        ]
        candidates += [value for value in constraints.required_values if type(value) is fmpq]
        if support := make_finite_set(filter(domain.contains_value, candidates)).items:
            self.variables[key] = FiniteVariable(tuple(sorted(support, key=get_midpoint)))

    def _is_resolvable(self, value: fmpq) -> bool:
        """Return whether the numerical methods that the problem needs can resolve a feature at the scale `value`."""
        return not self.rv_table.features.needs_numerical_methods or (
            abs(value) <= _MAX_RESOLVABLE_MAGNITUDE and value.q <= 1000
        )

    def _sample_widths(self, cell_count: int, constraints: SupportConstraints, rng: Random) -> tuple[fmpq, ...]:
        """Return the widths of `cell_count` cells. An entropy bound requires widths exponential in the constants."""
        exponent = rng.choice(
            (3, 40, 3 * int(min(max(self.rv_table.features.constants, default=Q_ONE), fmpq(1000)).ceil()))
        )
        may_be_wide = not (constraints.is_numeric or constraints.domain.is_bounded)
        width = fmpq(2) ** (exponent if may_be_wide and rng.random() < 0.4 else -exponent - 8 * constraints.is_numeric)
        return (width,) * cell_count

    def _sample_initial_weights(
        self, model: Model, keys: list[VariableKey], outcomes: OutcomeList, seed: str, measure: VariableKey
    ) -> list[fmpq]:
        # In half of the spaces, independent tables share one weight pattern, so that their distributions can be equal.
        rng = model.make_rng(seed if model.make_rng("shared").random() < 0.5 else measure)
        cells = self._sample_cells(keys, outcomes, rng)
        scheme = rng.choice(("uniform", "uniform", "integers", "one rare", "one likely", "rare value"))
        weights = dict.fromkeys(cells, Q_ONE)
        if scheme == "integers":
            weights = {cell: fmpq(rng.randint(1, 3)) for cell in cells}
        elif scheme != "uniform" and len(cells) > 1:
            probability = sample_small_probability(self.rv_table.features.constants, rng)
            probability = probability if self._is_resolvable(probability) else fmpq(1, 100)
            odds = probability / (1 - probability)
            selected_cell, column = rng.choice(cells), rng.randrange(len(keys))
            if scheme == "rare value":
                weights |= {cell: odds for cell in cells if cell[column] == selected_cell[column]}
            else:
                weights[selected_cell] = (len(cells) - 1) * (odds if scheme == "one rare" else 1 / odds)
        min_weight = Q_ZERO if self._allows_zeros else min(weights.values()) * _NEGLIGIBLE_WEIGHT
        initial_weights = [weights.get(outcome, min_weight) for outcome in outcomes]
        total_weight = sum(initial_weights, Q_ZERO)
        return [weight / total_weight for weight in initial_weights]

    @property
    def _allows_zeros(self) -> bool:
        return self.rv_table.measures.allows_zeros or self.rv_table.features.has_finiteness_claim

    def _sample_cells(self, keys: list[VariableKey], outcomes: OutcomeList, rng: Random) -> list[CellIndices]:
        """Return the outcomes that get a positive weight: all, a few, or those of a deterministic dependence."""
        variables = [self.variables[key] for key in keys]
        pattern = rng.choice(("all", "all", "few", "few", "half", "parity", "diagonal", "states", "states"))
        pattern = rng.choice((pattern, "all")) if self.factorization.steps else pattern
        if pattern == "few":
            return rng.sample(outcomes, min(len(outcomes), rng.choice((1, 2, 2, 3, 4))))
        if pattern == "half":
            return rng.sample(outcomes, (len(outcomes) + 1) // 2)
        cells = outcomes
        if pattern == "parity":
            cells = [outcome for outcome in outcomes if sum(outcome) % len(variables[-1].values) == 0]
        elif pattern == "states" and self._states:
            cells = [
                cell
                for cell in outcomes
                if any(_is_cell_of_state(state, keys, variables, cell) for state in self._states)
            ]
        elif pattern in ("diagonal", "states"):
            # Direction 0 excludes a variable from the dependence, 1 makes it comonotone, and -1 countermonotone.
            directions = [rng.choice((0, 1, 1, 1, -1)) for _ in keys]
            cells = [outcome for outcome in outcomes if len(_get_ranks(outcome, variables, directions)) < 2]
        return cells or outcomes

    def _get_denominators(self, joint: JointDistribution) -> Sequence[int]:
        min_weight = min((weight for table in joint.tables for weight in table.weights if weight), default=Q_ONE)
        return (
            super()._get_denominators(joint)
            if 20 * min_weight > 1
            else (10 ** min(len(str((1 / min_weight).ceil())) + 1, 12),)
        )

    def _solve_weights(self, solver: WeightSolver, measure: VariableKey) -> None:
        if self._initial_weights or measure != (DEFAULT_MEASURE,):
            return super()._solve_weights(solver, measure)
        rng = solver.model.make_rng("fitting")
        for equation in self._iter_tight_inequalities(solver.model, rng):
            with suppress(NoValueError):
                solver.impose_equation(equation)
        super()._solve_weights(solver, measure)
        is_small = all(len(table.outcomes) <= MAX_VERTEX_OUTCOMES for table in solver.joint.tables)
        if self._allows_zeros and is_small and rng.random() < 0.7:
            solver.move_to_vertex(rng)
        if len(set(self.rv_table.measures.values())) < 2 and self.rv_table.symbol_table.events and rng.random() < 0.4:
            _remove_null_outcomes(solver.joint)
        return None

    def _iter_tight_inequalities(self, model: Model, rng: Random) -> Iterator[EquationConstraint]:
        """Yield most assumptions of the form `P(A) >= c` or `E[X] < c` as equations at or just inside the bound."""
        for check in self.factorization.checks:
            if not isinstance(check, Op) or check.name not in INEQUALITY_OPS or rng.random() < 0.2:
                continue
            is_reversed = not is_op(as_binary(check).left, "prob", "expect")
            (quantity, bound), relation = check.args[:: -1 if is_reversed else 1], check.name
            relation = CONVERSE_RELATIONS[relation] if is_reversed else relation
            if not isinstance(quantity, Op) or quantity.name not in ("prob", "expect") or is_probabilistic(bound):
                continue
            keys = set(self.grounding.get_variable_keys(model, [quantity]))
            is_in_one_table = any(keys <= set(group) for group in self.factorization.groups)
            is_nested = any(any(iter_probabilistic_terms(argument)) for argument in quantity.args)
            if (
                is_in_one_table
                and not is_nested
                and self.factorization.get_measure(model, quantity) == (DEFAULT_MEASURE,)
            ):
                margin = {"gt": 1, "lt": -1}.get(relation, 0) * sample_small_probability((), rng) / 100
                yield EquationConstraint(
                    quantity.equals(bound + make_number(to_fraction(margin))), quantity, (DEFAULT_MEASURE,)
                )


def _has_free_support(constraints: SupportConstraints) -> bool:
    is_listed = constraints.value_count is not None or constraints.domain.choices is not None
    return constraints.shape == (1, 1) and not is_listed and not constraints.is_continuous


def _is_cell_of_state(
    state: JointState, keys: Sequence[VariableKey], variables: Sequence[FiniteVariable], cell: CellIndices
) -> bool:
    triples = zip(keys, variables, cell, strict=True)
    return all(
        key not in state or are_equal_values(state[key], variable.values[index]) for key, variable, index in triples
    )


def _get_ranks(cell: CellIndices, variables: Sequence[FiniteVariable], directions: Sequence[int]) -> set[int]:
    triples = zip(cell, variables, directions, strict=True)
    return {
        index if direction > 0 else len(variable.values) - 1 - index
        for index, variable, direction in triples
        if direction
    }


def _remove_null_outcomes(joint: JointDistribution) -> None:
    """Shrink the sample space of `joint` to its outcomes of positive probability, so that events can be empty."""
    for index, table in enumerate(joint.tables):
        outcomes = [outcome for outcome, weight in zip(table.outcomes, table.weights, strict=True) if weight]
        joint.tables[index] = JointTable(table.variables, outcomes, list(filter(None, table.weights)), table.seed)
