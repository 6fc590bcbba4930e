"""The probability space of one model: its events, random variables and joint distributions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from math import prod

from flint import fmpq

from symbayes.analysis.symbols import iter_value_equations
from symbayes.expr import Expr, is_marginal_variable, is_op, is_variable, serialize, walk
from symbayes.expr.views import as_probability
from symbayes.model_finder.errors import UndecidedError, UndefinedError
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.analysis.random_variables import iter_factors
from symbayes.model_finder.probability.grounding.grounded_problem import GroundedProblem
from symbayes.model_finder.probability.grounding.instantiation import find_variable_key
from symbayes.model_finder.probability.grounding.joint import (
    EVENT_VARIABLE,
    Copula,
    FiniteVariable,
    JointDistribution,
    JointState,
)
from symbayes.model_finder.protocols import Table
from symbayes.model_finder.sampling.generation import Rng
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import INF, Q_ZERO, Scalar, Value
from symbayes.model_finder.semantics.sets import REAL_LINE, DiscretizedSupport, FiniteSet, IntegerRange, make_finite_set
from symbayes.model_finder.semantics.variables import get_entry, key_to_expr

MAX_OUTCOME_COUNT = 4096


class ProbabilitySpace(ABC):
    """The queries on a space. Subclasses in `construction` sample, validate, shrink and format it."""

    is_targeted = False
    """Whether the space was built for the targeted phase, which interprets every claim literally."""

    def __init__(self, grounding: GroundedProblem, seed: str) -> None:
        self.grounding, self.rv_table, self.seed = grounding, grounding.rv_table, seed
        self.variables: dict[VariableKey, FiniteVariable] = dict.fromkeys(grounding.tabular_keys, EVENT_VARIABLE)
        """The tabular variables, by key."""
        self.joints: dict[VariableKey, JointDistribution] = {}
        self.couplings: dict[tuple[VariableKey, ...], fmpq] = {}
        """The coupling strength of each pair of variables of undetermined dependence, recorded on first use."""
        self.copula: Copula | None = None
        """A complete dependence structure for the named variables, which replaces `couplings`."""

    @abstractmethod
    def build_joint(self, model: Model, measure: VariableKey) -> JointDistribution: ...

    @abstractmethod
    def satisfies_assumptions(self, model: Model) -> bool: ...

    @abstractmethod
    def iter_simpler_spaces(self, model: Model) -> Iterator[ProbabilitySpace]: ...

    @abstractmethod
    def find_neighbor(self, model: Model, step: int) -> ProbabilitySpace | None: ...

    @abstractmethod
    def build_tables(self, model: Model) -> Sequence[Table]: ...

    @property
    def is_fixed(self) -> bool:
        return not self.variables and not self.couplings

    def get_joint(self, model: Model, measure: Expr = DEFAULT_MEASURE) -> JointDistribution:
        """Return the joint distribution of `measure`, which is built on first use."""
        key = self.grounding.get_measure_key(model, measure)
        return self.joints.get(key) or self.build_joint(model, key)

    def get_coupling_strength(self, pair: tuple[VariableKey, ...]) -> fmpq:
        """Return a strength for `pair` that keeps the joint density positive even if every pair is coupled."""
        pair = tuple(sorted(pair, key=serialize))
        pair_count = len(self.grounding.keys) * (len(self.grounding.keys) - 1) // 2
        return self.couplings.setdefault(
            pair, Rng(self.seed, pair).choose_item((fmpq(1), fmpq(-1), fmpq(1, 2))) / pair_count
        )

    def compute_contrast(self, key: VariableKey, value: Value) -> Scalar:
        """Return the centered indicator that the tabular variable `key` has its first value, evaluated at `value`."""
        first_value = self.variables[key].values[0]
        rows = self.joints[DEFAULT_MEASURE,].get_rows([key], {})
        return int(self.variables[key].find_index(value) == 0) - sum(
            (weight for state, weight in rows if state[key] is first_value), Q_ZERO
        )

    def enumerate_outcomes(self, model: Model, keys: Collection[VariableKey] | None = None) -> list[JointState]:
        """Return all outcomes, including those of weight 0, of the tables that contain `keys`, or of all tables."""
        tables = [
            table for table in self.get_joint(model).tables if keys is None or not set(keys).isdisjoint(table.keys)
        ]
        if prod(len(table.outcomes) for table in tables) > MAX_OUTCOME_COUNT:
            raise UndecidedError(f"the sample space has more than {MAX_OUTCOME_COUNT:,} outcomes")
        return [
            {key: value for state in states for key, value in state.items()}
            for states in product(*(table.states for table in tables))
        ]

    def find_sample_space(self, model: Model) -> FiniteSet | None:
        if not self.rv_table.symbol_table.events:
            return None
        return FiniteSet(tuple(map(fmpq, range(1, len(self.enumerate_outcomes(model)) + 1))))

    def find_value(self, model: Model, key: VariableKey) -> Value | None:
        if len(key) == 1 and (member := self.rv_table.value_sets.get(key[0])):
            return self._enumerate_values(model, member)
        if len(key) == 1 and (expr := self.rv_table.derived_values.get(key[0])):
            values = self._enumerate_values(model, expr)
            return values and Rng(model.seed, key).choose_item(values.items)
        if len(key) == 1 and key[0] in self.rv_table.symbol_table.sample_spaces:
            return self.find_sample_space(model)
        variable_key = find_variable_key(self.rv_table, key)
        if variable_key is None:
            parent_array = model.analysis.variables.find_parent_array(key) if len(key) > 1 else None
            if parent_array and find_variable_key(self.rv_table, parent_array.key) in self.variables:
                return get_entry(
                    model.analysis.variables.get_value(model, parent_array.key), *parent_array.get_position(key)
                )
            return None
        if variable_key not in self.grounding.keys:
            raise UndecidedError(f"{key_to_expr(key)} has an index outside the range that the claim uses")
        variable = self.variables.get(variable_key)
        if variable is EVENT_VARIABLE:
            return FiniteSet(
                tuple(
                    fmpq(index) for index, state in enumerate(self.enumerate_outcomes(model), 1) if state[variable_key]
                )
            )
        if variable is None:
            return (
                self._sample_outside_support(model, key, variable_key)
                if key_to_expr(key) in self.rv_table.features.claimed_supports
                else None
            )
        if (key[0], len(key) - 1) in self.rv_table.value_enumerations:
            if not 1 <= key[1] <= len(variable.values):
                raise UndefinedError("a random variable has fewer values than the claim enumerates")
            return variable.values[key[1] - 1]
        return self._sample_current_value(model, key, variable_key)

    def _sample_outside_support(self, model: Model, key: VariableKey, variable: VariableKey) -> Value | None:
        """Return a value for `key` just outside the support of `variable` in some models, and `None` in the others."""
        node, rng = self.get_joint(model).nodes.get(variable), model.make_rng(key, "outside")
        if node is None or node.supports[0] is None or rng.random() < 0.5:
            return None
        support, domain = model.evaluate_expr(node.supports[0]), model.analysis.domains.get_domain(model, key)
        bounds = [(bound, side) for bound, side in zip(support[:2], (-1, 1), strict=True) if type(bound) is fmpq]
        candidates = (
            bound + side * fmpq(1, 10**digit_count)
            for digit_count in (1, 3, 9)
            for bound, side in rng.sample(bounds, len(bounds))
        )
        return next(filter(domain.contains_value, candidates), None)

    def _sample_current_value(self, model: Model, key: VariableKey, variable_key: VariableKey) -> Value:
        """Sample a value for `key` that has positive probability jointly with the current values of other variables."""
        rng, variable = Rng(model.seed, key), self.variables[variable_key]
        if (key[0], len(key) - 1) in self.rv_table.value_aliases:
            return rng.choose_item(variable.values)
        table = self.get_joint(model).get_table([variable_key])
        fixed_value_indices = {
            table.keys.index(other_key): self.variables[other_key].find_index(value)
            for alias, value in model.values.items()
            if (other_key := find_variable_key(self.rv_table, alias)) in table.keys
            and other_key != variable_key
            and self.variables[other_key] is not EVENT_VARIABLE
            and (alias[0], len(alias) - 1) not in self.rv_table.value_aliases
        }
        cells = [
            outcome
            for outcome, weight in zip(table.outcomes, table.weights, strict=True)
            if weight and all(outcome[column] == value_index for column, value_index in fixed_value_indices.items())
        ]
        value_indices = sorted({cell[table.keys.index(variable_key)] for cell in cells})
        if not value_indices:
            raise UndefinedError("the values of the random variables have joint probability 0")
        return variable.values[rng.choose_item(tuple(value_indices))]

    def find_domain(self, model: Model, variable: Expr, body: Expr) -> Value | None:
        body = self.rv_table.symbol_table.expand_definitions(body)
        for symbol, index_count in sorted(self.rv_table.value_enumerations, key=serialize):
            if symbol[variable] in walk(body) and (
                enumerated_variable := self.variables.get(self.rv_table.variable_by_family[symbol, index_count][:1])
            ):
                return IntegerRange(fmpq(1), fmpq(len(enumerated_variable.values)))
        subject = next((left for left, right in iter_value_equations(body) if right == variable), variable)
        key = self.grounding.find_key(
            model, variable if is_variable(variable) and self.rv_table.find_variable(variable) else subject
        )
        if key in self.variables:
            finite_variable = self.variables[key]
            if not finite_variable.widths:
                return FiniteSet(finite_variable.values)
            return (
                DiscretizedSupport(finite_variable.values, finite_variable.widths)
                if self._vanishes_with_density(body, variable)
                else None
            )
        if key is not None:
            return self._find_support(model, key)
        sources = self.rv_table.get_variables(variable)
        if sources and all(map(self.rv_table.is_tabular, sources)) and is_marginal_variable(variable, body):
            raise UndecidedError(f"the range of {variable}, a function of other random variables, is not stated")
        return None if subject == variable else self._enumerate_values(model, subject)

    def _vanishes_with_density(self, body: Expr, variable: Expr) -> bool:
        """Return whether the integrand `body` is 0 wherever the densities of `variable` are."""
        if is_op(body, "add"):
            return all(self._vanishes_with_density(term, variable) for term in body.args)
        for factor in iter_factors(body):
            if is_op(factor, "prob") and any(
                variable in (item, *item.args[1:]) for side in as_probability(factor).sides for item in side.args
            ):
                return True
            if is_op(factor, "add", "pow", "abs", "sqrt", "deriv", "hessian", "min", "max", "prod"):
                operand = factor if is_op(factor, "add") else factor.args[is_op(factor, "prod")]
                if self._vanishes_with_density(operand, variable):
                    return True
        return False

    def _find_support(self, model: Model, key: VariableKey) -> Value | None:
        nodes = [
            node
            for measure in (DEFAULT_MEASURE, *self.rv_table.measures)
            if not measure.args and (node := self.get_joint(model, measure).nodes.get(key))
        ]
        if not nodes or nodes[0].sizes != (1,):
            return None
        regions = [region for node in nodes for region in node.supports]
        if len(set(regions)) == 1 and regions[0] is not None:
            return model.evaluate_expr(regions[0])
        return IntegerRange(-INF, INF) if nodes[0].is_discrete else REAL_LINE

    def _enumerate_values(self, model: Model, expr: Expr) -> Value | None:
        dependence = self.grounding.analyze_dependence(model, self.grounding.all_aliases, (expr,))
        if not dependence.key_by_alias or not all(key in self.variables for key in dependence.variables):
            return None
        values = []
        for state in self.enumerate_outcomes(model, dependence.variables):
            with model.bind_values({alias: state[key] for alias, key in dependence.key_by_alias.items()}):
                values.append(model.evaluate_expr(expr))
        return make_finite_set(values)


def get_space(model: Model) -> ProbabilitySpace:
    """Return the space of `model`. Raise `UndecidedError` if it is not built yet."""
    if not isinstance(model.space, ProbabilitySpace):
        raise UndecidedError("a range or a size depends on a probability")
    return model.space
