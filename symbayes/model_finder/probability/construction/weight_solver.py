"""Solve for generic table weights that satisfy assumed independences and equations.

Each assumption is linearized in the weights by fixing some quantities at their current values: for `A ⊥ B`, fix P(A)
and require P(A|B) to equal it. Unconstrained weights stay close to their random initial values.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from math import prod
from random import Random

from flint import fmpq

from symbayes.expr import Expr, Op, Sym, is_op, substitute, walk
from symbayes.expr.views import as_binary, as_moment, as_probability
from symbayes.model_finder.errors import UndecidedError, UndefinedError
from symbayes.model_finder.probability.analysis.assumptions import iter_probabilistic_terms
from symbayes.model_finder.probability.construction.linear_weights import EquationRow, find_vertex, solve_weights
from symbayes.model_finder.probability.grounding.dependence import VaryingSymbols
from symbayes.model_finder.probability.grounding.factorization import EquationConstraint, IndependenceConstraint
from symbayes.model_finder.probability.grounding.joint import JointDistribution, JointState, JointTable
from symbayes.model_finder.probability.integration.queries import Query, does_event_occur
from symbayes.model_finder.probability.semantics.probabilities import (
    build_moment_query,
    build_probability_queries,
    compute_mean,
    make_centered_product,
)
from symbayes.model_finder.probability.semantics.statements import (
    compute_condition_labels,
    compute_labels,
    sum_weights_by_cell,
)
from symbayes.model_finder.probability.space import ProbabilitySpace
from symbayes.model_finder.semantics.functions import power
from symbayes.model_finder.semantics.matrices import ScaledIdentity, get_entries, get_shape
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import Q_HALF, Q_ONE, Q_ZERO, Value, divide, is_zero
from symbayes.model_finder.semantics.sets import are_equal_values

MAX_TABLE_BITS = 4000
"""Each solver step multiplies the bit length of extreme weights, at a cost that the budget does not count."""
_UNKNOWN_SYMBOL = Sym("?unknown")
ConditionalTable = dict[Hashable, dict[Hashable, fmpq]]
"""Maps each value of a condition to the probability of each value of a variable."""


def iter_value_bindings(
    model: Model, space: ProbabilitySpace, statement: Expr, target: Op | None
) -> Iterator[JointState]:
    """Yield each assignment to the free value symbols of `statement`, such as `x` and `y` in `p(x|y) = p(x)`.

    If `statement` equates two measures, as `q(z) = p(z|x)` does, only the symbols of `target` vary.
    """
    grounding = space.grounding
    has_one_measure = (
        target is None
        or len(
            {
                grounding.get_measure_key(model, as_probability(node).measure)
                for node in walk(statement)
                if is_op(node, "prob")
            }
        )
        < 2
    )
    varying_symbols = VaryingSymbols(grounding.all_aliases.families.difference(space.rv_table.symbol_table.events))
    key_by_alias = grounding.analyze_dependence(
        model, varying_symbols, (), (statement if has_one_measure or target is None else target,)
    ).key_by_alias
    if not space.variables.keys() >= set(key_by_alias.values()):
        raise UndecidedError(f"the assumption {statement} constrains a variable with a declared distribution")
    supports = [space.variables[variable].values for variable in key_by_alias.values()]
    return (dict(zip(key_by_alias, values, strict=True)) for values in product(*supports))


class WeightSolver:
    """Adjusts the table weights of `joint` to satisfy assumptions. Raises `UndefinedError` if no weights do."""

    def __init__(
        self, model: Model, space: ProbabilitySpace, joint: JointDistribution, denominators: Sequence[int]
    ) -> None:
        self.model, self.space, self.joint, self.denominators = model, space, joint, denominators
        self._rows: dict[JointTable, list[EquationRow]] = {table: [] for table in joint.tables}

    def _get_table(self, *exprs: Expr) -> JointTable:
        return self.joint.get_table(self.space.grounding.get_variable_keys(self.model, exprs))

    def _try_impose_rows(
        self,
        table: JointTable,
        rows: list[EquationRow],
        initial_weights: list[fmpq] | None = None,
        *,
        allows_zero_weights: bool = False,
    ) -> bool:
        """Add the equations `rows` to `table` and solve them. Return whether a solution was found.

        Unless `allows_zero_weights` is set, a solution that zeroes a positive weight is rejected as non-generic.
        """
        initial_weights = initial_weights or table.weights
        if self.space.is_targeted and sum(weight.height_bits() for weight in initial_weights) > MAX_TABLE_BITS:
            raise UndefinedError("the probabilities of a joint table have too many digits")
        entry_count = len(initial_weights) * (4 + len(rows) + len(self._rows[table]))
        self.model.budget.consume_cost(60 + entry_count * (1 + len(initial_weights) // 64) // 2)
        weights = solve_weights([*self._rows[table], *rows], initial_weights, self.denominators)
        if weights is None or (
            not allows_zero_weights
            and any(
                old_weight and not new_weight for old_weight, new_weight in zip(initial_weights, weights, strict=True)
            )
        ):
            return False
        self._rows[table] += rows
        table.set_weights(weights)
        return True

    def move_to_vertex(self, rng: Random) -> None:
        """Set as many weights to 0 as the imposed equations allow, in each table that has equations."""
        for table, rows in self._rows.items():
            if rows:
                self.model.budget.consume_cost(len(table.weights) * (len(table.weights) + len(rows)) // 2)
                table.set_weights(find_vertex(rows, table.weights, rng))

    def impose_independence(self, independence: IndependenceConstraint) -> None:
        """Adjust the weights so that `independence` holds."""
        left, right, conditions, same_distribution_as = independence
        table = self._get_table(*left, *right, *conditions)
        self.model.budget.consume_cost(len(table.outcomes) * len(table.keys))
        if same_distribution_as is not None:
            source_table = self._get_table(same_distribution_as, *conditions)
            conditional_table = self._compute_conditional_table(source_table, [same_distribution_as], conditions)
            is_satisfied = self._try_impose_conditional_table(
                source_table, [same_distribution_as], [], conditions, conditional_table
            ) and self._try_impose_conditional_table(table, left, right, conditions, conditional_table)
        else:
            orders = ((left, right), (right, left))
            is_satisfied = any(
                self._try_impose_conditional_table(
                    table,
                    dependent_side,
                    other_side,
                    conditions,
                    self._compute_conditional_table(table, dependent_side, conditions),
                )
                for dependent_side, other_side in orders
            )
        if not is_satisfied:
            raise UndefinedError("no joint distribution was found with an assumed independence")

    def _compute_conditional_table(
        self, table: JointTable, items: Sequence[Expr], conditions: Sequence[Expr]
    ) -> ConditionalTable:
        states = table.states
        condition_labels, item_labels = (
            compute_condition_labels(self.model, self.space, conditions, states),
            compute_labels(self.model, self.space, items, states),
        )
        condition_masses = sum_weights_by_cell(condition_labels, table.weights)
        conditional_table: ConditionalTable = {}
        for (condition, label), mass in sum_weights_by_cell(
            list(zip(condition_labels, item_labels, strict=True)), table.weights
        ).items():
            if condition is not None and condition_masses[condition]:
                conditional_table.setdefault(condition, {})[label] = mass / condition_masses[condition]
        return conditional_table

    def _try_impose_conditional_table(
        self,
        table: JointTable,
        left: Sequence[Expr],
        right: Sequence[Expr],
        conditions: Sequence[Expr],
        conditional_table: ConditionalTable,
    ) -> bool:
        """Try to give `left` the distribution `conditional_table` for every value of `right`. Return whether it can."""
        states = table.states
        condition_labels = compute_condition_labels(self.model, self.space, conditions, states)
        item_labels, right_labels = (compute_labels(self.model, self.space, side, states) for side in (left, right))
        groups: dict[tuple[Hashable, Hashable], list[int]] = {}
        for index, pair in enumerate(zip(condition_labels, right_labels, strict=True)):
            if pair[0] is not None:
                groups.setdefault(pair, []).append(index)
        rows: list[EquationRow] = []
        initial_weights = list(table.weights)
        for (condition, _), indices in groups.items():
            if condition not in conditional_table:
                rows.append(dict.fromkeys(indices, Q_ONE))
                continue
            group_mass = sum((table.weights[index] for index in indices), Q_ZERO)
            for label, probability in conditional_table[condition].items():
                rows.append({index: (item_labels[index] == label) - probability for index in indices})
                matching_indices = [index for index in indices if item_labels[index] == label]
                mass = sum((table.weights[index] for index in matching_indices), Q_ZERO)
                if group_mass and probability and not matching_indices:
                    return False
                for index in matching_indices:
                    initial_weights[index] = (
                        group_mass
                        * probability
                        * (table.weights[index] / mass if mass else fmpq(1, len(matching_indices)))
                    )
        return self._try_impose_rows(table, rows, initial_weights if sum(initial_weights) == 1 else None)

    def impose_equation(self, assumption: EquationConstraint) -> None:
        """Solve for the target of `assumption`, with every other quantity in it fixed at its current value."""
        model, equation, target = self.model, assumption.statement, assumption.target
        fixed_quantities = [quantity for quantity in iter_probabilistic_terms(equation) if quantity != target]
        fixed_quantities += [quantity for operand in target.args for quantity in iter_probabilistic_terms(operand)]
        table, rows = self._get_table(target), []
        for binding in iter_value_bindings(model, self.space, equation, target):
            with model.bind_values(binding):
                try:
                    for quantity in fixed_quantities:
                        self._fix_current_value(quantity)
                    rows += self._build_rows(table, target, self._solve_for_target(equation, target))
                except UndefinedError:
                    if not binding:
                        raise
        is_linear = not fixed_quantities and target.name in ("prob", "expect")
        if not self._try_impose_rows(table, rows, allows_zero_weights=is_linear):
            raise UndefinedError("no joint distribution was found with an assumed probability or moment")

    def _fix_current_value(self, quantity: Op) -> None:
        joint = self._build_query(quantity).joint
        if joint is self.joint:
            table = self._get_table(quantity)
            self._rows[table] += self._build_rows(table, quantity, self.model.evaluate_expr(quantity))

    def _build_query(self, quantity: Op) -> Query:
        return (build_probability_queries if quantity.name == "prob" else build_moment_query)(
            self.model, self.space, quantity
        )[0]

    def _solve_for_target(self, equation: Expr, target: Expr) -> Value:
        if target in equation.args:
            return self.model.evaluate_expr(equation.args[as_binary(equation).left == target])
        residual = self.model.build_function(
            _UNKNOWN_SYMBOL, substitute(as_binary(equation).left - as_binary(equation).right, {target: _UNKNOWN_SYMBOL})
        )
        residual_at_one = residual(Q_ONE)
        return Q_ONE - divide(residual_at_one, residual(fmpq(2)) - residual_at_one)

    def _build_rows(self, table: JointTable, quantity: Op, value: Value) -> list[EquationRow]:
        """Return the linear equations in the weights of `table` under which `quantity` equals `value`."""
        model, space = self.model, self.space
        if quantity.name == "prob":
            condition_query, joint_query = build_probability_queries(model, space, quantity)
            targets = (
                (self.joint.variables[key], value)
                for key, value in joint_query.observed_values.items()
                if key not in condition_query.observed_values
            )
            scale = 1 / prod(
                (entry.widths[entry.find_index(value) or 0] for entry, value in targets if entry.widths), start=Q_ONE
            )
            matching_outcomes = self._evaluate_at_outcomes(table, joint_query, [])
            indicators = {
                index: scale * (index in matching_outcomes)
                for index in self._evaluate_at_outcomes(table, condition_query, [])
            }
            return _build_mean_rows(indicators, value)
        query, bodies = build_moment_query(model, space, quantity)
        values = self._evaluate_at_outcomes(table, query, bodies)
        if quantity.name == "expect":
            return _build_mean_rows({index: entry[0] for index, entry in values.items()}, value)
        if not bodies:
            raise UndecidedError(f"{quantity} has no argument")
        means = [compute_mean(model, query, body) for body in bodies]
        rows = [
            row
            for body_index, center in enumerate(means)
            for row in _build_mean_rows({index: entry[body_index] for index, entry in values.items()}, center)
        ]
        if quantity.name == "corr":
            variances = [
                Op("var", (body, as_moment(quantity).conditions, as_moment(quantity).subscript)) for body in bodies
            ]
            rows += [
                row
                for variance in variances
                for row in self._build_rows(table, variance, model.evaluate_expr(variance))
            ]
            value = value * power(model.evaluate_expr(variances[0]) * model.evaluate_expr(variances[1]), Q_HALF)
        centered_product = make_centered_product([means[0], means[-1]])
        products = {index: centered_product(entry[0], entry[-1]) for index, entry in values.items()}
        return rows + _build_mean_rows(products, value * value if quantity.name == "std" else value)

    def _evaluate_at_outcomes(self, table: JointTable, query: Query, bodies: Sequence[Expr]) -> dict[int, list[Value]]:
        """Return the values of `bodies` by outcome index, for the outcomes that satisfy the conditions of `query`."""
        model, space = self.model, self.space
        predicates = (*query.events, *(expr for expr, _ in query.observed_exprs))
        key_by_alias = space.grounding.analyze_dependence(
            model, query.varying_symbols, tuple(bodies), predicates
        ).key_by_alias
        fixed_columns = [
            (table.keys.index(key), self.joint.variables[key].find_index(value))
            for key, value in query.observed_values.items()
        ]
        values_by_outcome = {}
        with model.bind_values({}):
            for index, (outcome, state) in enumerate(zip(table.outcomes, table.states, strict=True)):
                if all(outcome[column] == value_index for column, value_index in fixed_columns):
                    model.budget.consume_cost(2)
                    model.bindings.update({alias: state[variable] for alias, variable in key_by_alias.items()})
                    is_matched = all(
                        are_equal_values(model.evaluate_expr(expr), value) for expr, value in query.observed_exprs
                    )
                    if is_matched and all(does_event_occur(model, space, event) for event in query.events):
                        values_by_outcome[index] = [model.evaluate_expr(body) for body in bodies]
        return values_by_outcome


def _build_mean_rows(values: dict[int, Value], mean: Value) -> list[EquationRow]:
    """Return one linear equation per entry, stating that the weighted mean of `values` is `mean`."""
    if values and type(mean) is ScaledIdentity:
        mean = Q_ZERO if is_zero(mean.scale) else mean.to_matrix(get_shape(next(iter(values.values())))[0])
    deviations = {index: get_entries(value if is_zero(mean) else value - mean) for index, value in values.items()}
    if any(type(x) is not fmpq for deviation in deviations.values() for x in deviation):
        raise UndecidedError("an assumed probability or moment is irrational; state a distribution or a rational value")
    return [dict(zip(deviations, coefficients, strict=True)) for coefficients in zip(*deviations.values(), strict=True)]
