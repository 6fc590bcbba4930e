"""Sample a probability space that satisfies the assumptions, and perturb, validate and shrink it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from itertools import combinations
from math import lcm, prod
from weakref import ref

from flint import fmpq

from symbayes.analysis import is_probabilistic
from symbayes.expr import Expr, Op, is_op, serialize
from symbayes.model_finder.errors import NoValueError, UndecidedError, UndefinedError
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.construction import supports
from symbayes.model_finder.probability.construction.formatting import iter_display_tables
from symbayes.model_finder.probability.construction.support_constraints import collect_support_constraints
from symbayes.model_finder.probability.construction.weight_solver import WeightSolver, iter_value_bindings
from symbayes.model_finder.probability.grounding.factorization import EquationConstraint, Factorization
from symbayes.model_finder.probability.grounding.instantiation import find_variable_key
from symbayes.model_finder.probability.grounding.joint import EVENT_VARIABLE, JointDistribution, JointTable
from symbayes.model_finder.probability.semantics.statements import (
    are_identically_distributed,
    are_independent,
    holds_almost_surely,
    holds_at_every_outcome,
    holds_at_outcome,
)
from symbayes.model_finder.probability.space import MAX_OUTCOME_COUNT, ProbabilitySpace
from symbayes.model_finder.protocols import Table
from symbayes.model_finder.sampling.generation import Rng
from symbayes.model_finder.semantics.matrices import get_entries
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.sets import are_equal_values

OutcomeList = list[tuple[int, ...]]
MAX_SAMPLED_OUTCOME_COUNT = 40
"""Supports are reduced until a table has at most this many outcomes."""
MAX_READABLE_OUTCOMES = 64
"""Under the simple profile, a table with more outcomes often has positive weight on a few outcomes only."""
MAX_SAMPLING_ATTEMPTS = 3
MAX_SHRINK_ATTEMPTS = 9
_SUPPORT_SIZES = ((2, 3, 4, 5, 6, 9), (2, 3, 3, 4, 5), (2, 3, 3, 3))
"""The possible support sizes, for one variable, for two, and for more."""
_DIAGONAL_SUPPORT_SIZES = (150, 12, 6)
"""The support size in a diagonal table, by the number of variables."""
_PERTURBATION_FACTORS = (fmpq(1, 20), fmpq(1, 3), fmpq(2, 3), fmpq(3, 2), fmpq(3))
_COARSE_DENOMINATORS, _FINE_DENOMINATORS = (2, 4, 6, 10, 20, 100, 1000), (10**3, 10**4, 10**6)


@contextmanager
def suspend_evaluation(model: Model, space: ProbabilitySpace | None) -> Iterator[None]:
    """Clear the bindings and the trace of `model` within the block, and evaluate in `space`."""
    saved_state = model.space, model.bindings, model.is_solved, model.trace
    model.space, model.bindings, model.is_solved, model.trace = space, {}, False, None
    try:
        yield
    finally:
        model.space, model.bindings, model.is_solved, model.trace = saved_state
        model.cache.clear()


def sample_probability_space(model: Model, get_factorization: Callable[[Model], Factorization]) -> ProbabilitySpace:
    """Sample a space for `model`, with several attempts if the weight solver has to run."""
    profile = model.profile.value_kind
    for attempt in range(MAX_SAMPLING_ATTEMPTS - 1 if get_factorization(model).steps else 0):
        with suppress(UndefinedError):
            return SampledSpace(model, get_factorization, f"{model.seed}/{attempt}", profile)
    return SampledSpace(model, get_factorization, model.seed, profile)


class SampledSpace(ProbabilitySpace):
    """A probability space whose supports and weights are sampled at random under the assumptions."""

    def __init__(
        self,
        model: Model,
        get_factorization: Callable[[Model], Factorization],
        seed: str,
        profile: str,
        support_size: int = 0,
    ) -> None:
        """`profile` selects the kind of values. `support_size` applies to every variable, and 0
        selects random sizes.
        """
        self._get_factorization, self.factorization, self.profile = get_factorization, get_factorization(model), profile
        self._source_model: ref[Model] | None = ref(model)
        """A weak reference, so that both objects are freed without the cycle collector."""
        self._initial_weights: dict[str, list[fmpq]] = {}
        """Initial weights by table seed, which replace sampled ones."""
        super().__init__(self.factorization.grounding, seed)
        with suspend_evaluation(model, self):
            self._sample_supports(model, support_size)
        self.build_joint(model, (DEFAULT_MEASURE,))

    def find_neighbor(self, model: Model, step: int) -> ProbabilitySpace | None:
        """Return a copy with one weight or value perturbed and the assumptions imposed again, or `None`."""
        if not self.variables:
            return None
        rng, neighbor = model.make_rng(self.seed, step), copy(self)
        ProbabilitySpace.__init__(neighbor, self.grounding, self.seed)
        neighbor.variables.update(self.variables)
        neighbor.copula = self.copula
        neighbor._source_model, neighbor._initial_weights = (
            None,
            {table.seed: list(table.weights) for joint in self.joints.values() for table in joint.tables},
        )
        numeric_variables = [
            variable
            for key, variable in self.variables.items()
            if (key[0], len(key) - 1) in self.rv_table.features.numeric_families and type(variable.values[0]) is fmpq
        ]
        factor = rng.choice(_PERTURBATION_FACTORS)
        if numeric_variables and rng.random() < 0.4:
            original_variable = rng.choice(numeric_variables)
            perturbed_variable = supports.perturb_support(original_variable, factor, rng)
            neighbor.variables.update(
                {key: perturbed_variable for key, variable in self.variables.items() if variable is original_variable}
            )
        else:
            weights = rng.choice(list(neighbor._initial_weights.values()))
            is_zeroed = self.rv_table.measures.allows_zeros and rng.random() < 0.25 and sum(map(bool, weights)) > 1
            weights[rng.randrange(len(weights))] *= 0 if is_zeroed else factor
            numerators = [(weight * 10**4).ceil() for weight in weights]
            weights[:] = [fmpq(numerator, sum(numerators)) for numerator in numerators]
        try:
            neighbor.build_joint(model, (DEFAULT_MEASURE,))
        except NoValueError:
            return None
        return neighbor

    def _sample_supports(self, model: Model, support_size: int) -> None:
        keys = [key for key in self.variables if (key[0], len(key) - 1) not in self.rv_table.symbol_table.events]
        if not keys:
            return
        self._assign_supports(
            model, collect_support_constraints(model, self.grounding, keys, self.factorization), support_size
        )
        for left, _, _, same_distribution_as in self.factorization.independences:
            if (
                same_distribution_as
                and (target := self.grounding.find_key(model, left[0]))
                and (source := self.grounding.find_key(model, same_distribution_as))
            ):
                self.variables[target] = self.variables[source]

    def _assign_supports(
        self, model: Model, constraints: dict[VariableKey, supports.SupportConstraints], support_size: int
    ) -> None:
        """Sample a support for each variable in `constraints`, of `support_size` values, or of a random size if 0."""
        keys = list(constraints)
        size_choices = (2, 2, 3) if self.profile == "simple" else _SUPPORT_SIZES[min(len(keys), 3) - 1]
        support_size = support_size or (
            _DIAGONAL_SUPPORT_SIZES[len(keys) - 1]
            if self.profile == "diagonal" and len(keys) <= len(_DIAGONAL_SUPPORT_SIZES)
            else 0
        )
        rng = model.make_rng(self.seed, "counts")
        sizes = {key: support_size or rng.choice(size_choices) for key in rng.sample(keys, len(keys))}
        event_outcome_count = 2 ** min(len(self.variables) - len(keys), 2)
        while (
            not support_size
            and prod(sizes.values()) * event_outcome_count > MAX_SAMPLED_OUTCOME_COUNT
            and max(sizes.values()) > 2
        ):
            sizes[max(sizes, key=sizes.__getitem__)] -= 1
        for key, variable_constraints in constraints.items():
            # A vector needs more support points than it has entries, or its covariance matrix is singular.
            extra_count = (
                max(variable_constraints.shape) - 1
                if variable_constraints.is_numeric and len(keys) < 3 and not support_size
                else 0
            )
            self.variables[key] = supports.sample_variable(
                variable_constraints, sizes[key] + extra_count, self.profile, f"{self.seed}{serialize(key)}"
            )

    def build_joint(self, model: Model, measure: VariableKey) -> JointDistribution:
        """Build the joint distribution of `measure`. Only the default measure is factorized into independent tables."""
        factorization, is_default = self.factorization, measure == (DEFAULT_MEASURE,)
        with suspend_evaluation(model, self):
            groups = factorization.groups if is_default else [keys for keys in [list(self.variables)] if keys]
            tables = [self._build_table(model, keys, measure) for keys in groups]
            joint = self.joints[measure] = JointDistribution(
                self.variables,
                tables,
                self.grounding.get_nodes(model, measure),
                factorization.independent_groups * is_default,
            )
            try:
                self._solve_weights(WeightSolver(model, self, joint, self._get_denominators(joint)), measure)
            except NoValueError:
                del self.joints[measure]
                raise
        return joint

    def _get_denominators(self, joint: JointDistribution) -> Sequence[int]:
        """Return the denominators to which the fitted weights of `joint` may be rounded, in order of preference."""
        return _COARSE_DENOMINATORS if self.profile == "simple" else _FINE_DENOMINATORS

    def _solve_weights(self, solver: WeightSolver, measure: VariableKey) -> None:
        """Impose the assumptions about `measure` on the tables of `solver`."""
        for step in self.factorization.steps:
            if not isinstance(step, EquationConstraint) and measure == (DEFAULT_MEASURE,):
                solver.impose_independence(step)
            elif isinstance(step, EquationConstraint) and step.measure == measure:
                solver.impose_equation(step)

    def _build_table(self, model: Model, keys: list[VariableKey], measure: VariableKey) -> JointTable:
        if all(self.variables[key] is EVENT_VARIABLE for key in keys):
            restrictions = tuple(self.factorization.restrictions)
            outcomes = self.grounding.get_shared_result(
                model, tuple(keys), restrictions, lambda: self._enumerate_outcomes(model, keys)
            )
        else:
            outcomes = self._enumerate_outcomes(model, keys)
        model.budget.consume_cost(40 + len(outcomes) * (2 + len(keys) // 4) + 15 * len(keys))
        seed = f"{self.seed}{serialize(measure)}{serialize(keys[0])}"
        initial_weights = self._initial_weights.get(seed, [])
        weights = (
            initial_weights
            if len(initial_weights) == len(outcomes)
            else self._sample_initial_weights(model, keys, outcomes, seed, measure)
        )
        return JointTable({key: self.variables[key] for key in keys}, outcomes, weights, seed)

    def _enumerate_outcomes(self, model: Model, keys: list[VariableKey]) -> OutcomeList:
        """Return the outcomes of `keys` that the restrictions allow.

        Each restriction is applied as early as possible, to minimize the number of partial outcomes.
        """
        restriction_key_pairs = [
            (restriction, set(self.grounding.get_variable_keys(model, [restriction])))
            for restriction in self.factorization.restrictions
        ]
        outcomes: OutcomeList = [()]
        for key_count, key in enumerate(keys, 1):
            outcomes = [(*outcome, index) for outcome in outcomes for index in range(len(self.variables[key].values))]
            if len(outcomes) > MAX_OUTCOME_COUNT:
                raise UndecidedError(f"the sample space has more than {MAX_OUTCOME_COUNT:,} outcomes")
            for statement, restricted_keys in restriction_key_pairs:
                if key in restricted_keys and restricted_keys <= set(keys[:key_count]):
                    outcomes = self._filter_outcomes(model, statement, keys, outcomes)
        if not outcomes:
            raise UndefinedError("no outcome satisfies the assumptions")
        return outcomes

    def _filter_outcomes(
        self, model: Model, statement: Expr, keys: list[VariableKey], outcomes: OutcomeList
    ) -> OutcomeList:
        key_by_alias = self.grounding.analyze_dependence(
            model, self.grounding.all_aliases, (), (statement,)
        ).key_by_alias
        columns = [keys.index(variable) for variable in key_by_alias.values()]
        cells = [tuple(outcome[index] for index in columns) for outcome in outcomes]
        is_allowed_by_cell: dict[tuple[int, ...], bool] = {}
        for cell in dict.fromkeys(cells):
            state = {
                alias: self.variables[key].values[index]
                for (alias, key), index in zip(key_by_alias.items(), cell, strict=True)
            }
            with model.bind_values(state):
                is_allowed_by_cell[cell] = holds_at_outcome(model, self, statement)
        if is_op(statement, "eq") and not all(map(self.rv_table.symbol_table.denotes_event, statement.args)):
            raise UndecidedError(f"the assumption {statement} defines none of its random variables; solve it for one")
        return [outcome for outcome, cell in zip(outcomes, cells, strict=True) if is_allowed_by_cell[cell]]

    def _sample_initial_weights(
        self, model: Model, keys: list[VariableKey], outcomes: OutcomeList, seed: str, measure: VariableKey
    ) -> list[fmpq]:
        """Sample initial weights, favouring cases where inequalities are tight: sparse, uniform, or equal across
        measures.
        """
        outcome_count, rng, is_edge_or_simple = len(outcomes), model.make_rng(seed), self.profile in ("edge", "simple")
        has_zeros = is_edge_or_simple and self.rv_table.measures.allows_zeros and rng.random() < 0.7
        extreme_case = (
            Rng(self.seed, "extreme").sample_index(4)
            if self.rv_table.features.has_inequality and self.profile != "generic"
            else None
        )
        extreme_case = (
            0
            if self.profile == "simple" and outcome_count > MAX_READABLE_OUTCOMES and rng.random() < 0.5
            else extreme_case
        )
        if self.profile == "diagonal":
            weights = [
                10**6 if len(set(outcome)) == 1 else int(not self.rv_table.measures.allows_zeros)
                for outcome in outcomes
            ]
        elif self.profile == "skewed":
            weights = [2 ** rng.randrange(200) for _ in outcomes]
        elif extreme_case == 0 and self.rv_table.measures.allows_zeros:
            selected_indices = rng.sample(range(outcome_count), min(outcome_count, 2 - (self.profile == "edge")))
            weights = [int(index in selected_indices) for index in range(outcome_count)]
        elif extreme_case == 1 and is_edge_or_simple:
            weights = [1] * outcome_count
        elif self.profile == "simple":
            weights = rng.choices((0, 0, 1, 1, 2) if has_zeros else (1, 1, 2, 3), k=outcome_count)
        elif self.profile in ("tiny", "huge"):
            weights = [weight**3 for weight in rng.choices(range(1, 13), k=outcome_count)]
        else:
            weights = rng.choices((0,) * 26 * has_zeros + tuple(range(2, 41)), k=outcome_count)
        if not any(weights):
            weights[rng.randrange(outcome_count)] = 1
        if (
            measure != (DEFAULT_MEASURE,)
            and self.profile == "edge"
            and len(default_tables := self.joints[DEFAULT_MEASURE,].tables) == 1
        ):
            return list(default_tables[0].weights)
        total_weight = sum(weights)
        return [fmpq(weight, total_weight) for weight in weights]

    def satisfies_assumptions(self, model: Model) -> bool:
        """Return whether the assumptions hold, by evaluating them independently of the weight solver."""
        factorization = self.factorization
        if not self._contains_model_values(model):
            return False
        if not self._source_model or model is not self._source_model():
            if self._get_factorization(model) is not factorization:
                return False
            if not all(holds_at_every_outcome(model, self, statement) for statement in factorization.restrictions):
                return False
            if not self._has_negligible_cell_variance():
                return False
            if not all(
                self._holds_for_all_values(model, statement) for statement in factorization.universal_statements
            ):
                return False
            if not all(
                are_identically_distributed(model, self, constraint)
                for constraint in factorization.independences
                if constraint.same_distribution_as
            ):
                return False
        equations = [(equation.statement, equation.target) for equation in factorization.equations]
        for statement, target in (*equations, *((check, None) for check in factorization.checks)):
            if not self._holds_at_every_binding(model, statement, target):
                return False
        for independence in factorization.independences:
            keys = [self.grounding.get_variable_keys(model, side) for side in (independence.left, independence.right)]
            is_factorized = not any(all(set(side) & set(group) for side in keys) for group in factorization.groups)
            if (independence.conditions or not is_factorized) and not are_independent(model, self, independence):
                return False
        return True

    def _holds_for_all_values(self, model: Model, statement: Expr) -> bool:
        """Return whether `statement` holds at every value of its variables, not only at the current values."""
        if is_probabilistic(statement):
            return self._holds_at_every_binding(model, statement, None)
        return holds_almost_surely(model, statement)

    def _holds_at_every_binding(self, model: Model, statement: Expr, target: Op | None) -> bool:
        """Return whether the probabilistic `statement` holds at each value of its symbols at which it is defined."""
        for binding in iter_value_bindings(model, self, statement, target):
            try:
                with model.bind_values(binding):
                    if not model.is_true(statement):
                        return False
            except UndefinedError:
                if not binding:
                    return False
        return True

    def _has_negligible_cell_variance(self) -> bool:
        """Return whether the variance within the cells of a density, which moments ignore, is negligible."""
        if not self.rv_table.features.has_density_variance_inequality:
            return True
        for table in self.joints[DEFAULT_MEASURE,].tables:
            for variable in (
                variable
                for variable in table.variables.values()
                if variable.widths and type(variable.values[0]) is fmpq
            ):
                min_distance = min((abs(a - b) for a, b in combinations(variable.values, 2)), default=0)
                if not min_distance**2 * min(table.weights) > 100 * max(variable.widths) ** 2:
                    return False
        return True

    def _contains_model_values(self, model: Model) -> bool:
        """Return whether each value that `model` assigns to a random variable lies in its support in this space."""
        assignments = (
            (self.variables.get(find_variable_key(self.rv_table, key) or ()), value)
            for key, value in model.values.items()
        )
        return all(
            any(are_equal_values(value, support_value) for support_value in variable.values)
            for variable, value in assignments
            if variable is not None and variable != EVENT_VARIABLE
        )

    @property
    def complexity(self) -> int:
        """The approximate number of bits in the supports and weights, which shrinking minimizes."""
        tables = [table for joint in self.joints.values() for table in joint.tables]
        numbers = [
            x
            for variable in self.variables.values()
            if variable is not EVENT_VARIABLE
            for value in variable.values
            for x in get_entries(value)
        ]
        bit_count = sum(2 * lcm(*(int(weight.q) for weight in table.weights)).bit_length() for table in tables)
        bit_count += sum(x.height_bits() + (x < 0) for x in numbers if type(x) is fmpq)
        return bit_count + 2 * sum(bool(weight) for table in tables for weight in table.weights)

    def iter_simpler_spaces(self, model: Model) -> Iterator[ProbabilitySpace]:
        for attempt in range(MAX_SHRINK_ATTEMPTS if self.variables else 0):
            scratch_model = Model(model.analysis, model.seed, model.profile, hints=model.values)
            with suppress(NoValueError):
                space = SampledSpace(
                    scratch_model, self._get_factorization, f"{self.seed}:{attempt}", "simple", 2 + (attempt % 3 == 2)
                )
                for measure in self.joints.keys() - space.joints.keys():
                    space.build_joint(scratch_model, measure)
                if space.complexity < self.complexity:
                    yield space

    def build_tables(self, model: Model) -> Sequence[Table]:
        return list(iter_display_tables(model, self, self.factorization.restrictions))
