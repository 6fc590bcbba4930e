"""Collect the constraints on the supports of abstract variables: domains, required values and moments."""

from collections.abc import Iterator, Sequence

from flint import fmpq

from symbayes.analysis import is_probabilistic
from symbayes.analysis.symbols import get_family, iter_quantities
from symbayes.expr import TWO, Expr, Op, get_free_symbols, is_op, is_variable, serialize, walk
from symbayes.expr.views import as_binder, as_indexed, as_moment, as_power
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.probability.construction.supports import MAX_ENUMERATED_VALUES, SupportConstraints
from symbayes.model_finder.probability.grounding.factorization import Factorization
from symbayes.model_finder.probability.grounding.grounded_problem import GroundedProblem
from symbayes.model_finder.probability.grounding.instantiation import MAX_RANDOM_SIZE
from symbayes.model_finder.probability.space import get_space
from symbayes.model_finder.sampling.domains import list_restrictions
from symbayes.model_finder.semantics.matrices import Matrix, make_array
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO, SCALAR_TYPES, Value, get_sign, is_infinite
from symbayes.model_finder.semantics.sets import FiniteSet, IntegerRange, is_enumerable, list_members


def collect_support_constraints(
    model: Model, grounding: GroundedProblem, keys: Sequence[VariableKey], factorization: Factorization
) -> dict[VariableKey, SupportConstraints]:
    """Return the support constraints of each variable in `keys`."""
    equations = [equation.statement for equation in factorization.equations]
    return _ConstraintCollector(model, grounding, keys, factorization.restrictions).collect_constraints(equations)


class _ConstraintCollector:
    def __init__(
        self, model: Model, grounding: GroundedProblem, keys: Sequence[VariableKey], restrictions: Sequence[Expr]
    ) -> None:
        self.model, self.grounding, self.rv_table = model, grounding, grounding.rv_table
        self._restrictions = [restriction for statement in restrictions for restriction in list_restrictions(statement)]
        self.constraints = {key: self._build_initial_constraints(key) for key in keys}

    def _build_initial_constraints(self, key: VariableKey) -> SupportConstraints:
        variable, array = (key[0], len(key) - 1), self.model.analysis.variables.find_array(key)
        sizes = [*map(self.model.evaluate_integer, array.sizes), 1] if array else [1, 1]
        constraints = SupportConstraints(
            (sizes[0], sizes[1]),
            is_numeric=variable in self.rv_table.features.numeric_families,
            is_continuous=variable in self.rv_table.continuous_families,
        )
        constraints.needs_collisions = variable in self.rv_table.features.collision_variables
        constraints.has_narrow_cells = constraints.is_numeric and self.rv_table.features.has_inequality
        if len(key) == 1 and key[0] in self.rv_table.random_sizes:
            # A random count is positive, unless an assumption states its range and the search is in the targeted phase.
            may_be_zero = get_space(self.model).is_targeted and any(
                restriction.variable == key[0] for restriction in self._restrictions
            )
            constraints.domain.intersect_region(IntegerRange(Q_ZERO if may_be_zero else Q_ONE, fmpq(MAX_RANDOM_SIZE)))
        return constraints

    def collect_constraints(self, equations: Sequence[Expr]) -> dict[VariableKey, SupportConstraints]:
        if not self.constraints:
            return {}
        for restriction in self._restrictions:
            for constraints, region in self._iter_constraint_values(restriction.variable, restriction.region):
                constraints.domain.intersect_region(region)
        for variable, value in (
            *self.rv_table.symbol_table.value_equations,
            *(node.args for equation in equations for node in walk(equation) if is_op(node, "eq")),
        ):
            for constraints, point in self._iter_constraint_values(variable, value):
                constraints.required_values.append(point)
        for left, right in self.rv_table.comparisons:
            for constraints, point in (
                *self._iter_constraint_values(left, right),
                *self._iter_constraint_values(right, left),
            ):
                constraints.thresholds += [point] if type(point) in SCALAR_TYPES and not is_infinite(point) else []
            for distance, limit in ((left, right), (right, left)):
                variables = iter_quantities(distance) if is_op(distance, "abs") else ()
                for constraints, radius in (
                    pair for variable in variables for pair in self._iter_constraint_values(variable, limit)
                ):
                    constraints.radii += [radius] if type(radius) is fmpq and not constraints.is_continuous else []
        self._collect_sum_ranges()
        self._collect_value_counts()
        for equation in equations:
            self._collect_moment(*equation.args)
            self._collect_moment(*equation.args[::-1])
        return self.constraints

    def _get_constraints(self, symbol: Expr) -> list[SupportConstraints]:
        """Return the constraints of the variable `symbol`, or of its entire family if an index is free."""
        variable = self.rv_table.find_variable(symbol)
        if variable is None or (
            self.rv_table.shapes.find_entry(symbol) and get_family(symbol) not in self.rv_table.variable_by_family
        ):
            return []
        if symbol.args and not get_free_symbols(Op("all", as_indexed(symbol).indices)) and variable[1]:
            key = self.grounding.find_key(self.model, symbol)
            return [self.constraints[key]] if key in self.constraints else []
        return [constraints for key, constraints in self.constraints.items() if (key[0], len(key) - 1) == variable]

    def _iter_constraint_values(self, symbol: Expr, constant: Expr) -> Iterator[tuple[SupportConstraints, Value]]:
        matching_constraints = self._get_constraints(symbol)
        if matching_constraints and (value := self._evaluate_constant(constant)) is not None:
            yield from ((constraints, value) for constraints in matching_constraints)

    def _evaluate_constant(self, expr: Expr) -> Value | None:
        if self.rv_table.get_variables(expr) or is_probabilistic(self.rv_table.symbol_table.expand_definitions(expr)):
            return None
        if not self.rv_table.symbol_table.bound_variables.isdisjoint(iter_quantities(expr)):
            return None
        try:
            return self.model.evaluate_expr(expr)
        except NoValueError:
            return None

    def _collect_sum_ranges(self) -> None:
        """Use the range of a sum over a variable's values as its support, unless an assumption bounds the variable."""
        ranges: dict[int, tuple[SupportConstraints, list[Value]]] = {}
        for binder, variable in self.rv_table.binders:
            region = (
                self._evaluate_constant(as_binder(binder).domain)
                if is_op(as_binder(binder).domain, "range", "set") and binder.name == "sum"
                else None
            )
            for key, constraints in self.constraints.items():
                if region is not None and (key[0], len(key) - 1) == variable and not constraints.domain.is_bounded:
                    ranges.setdefault(id(constraints), (constraints, []))[1].append(region)
        for constraints, regions in ranges.values():
            if constraints.domain.choices is None and all(map(is_enumerable, regions)):
                values = [value for region in regions for value in list_members(region)]
                constraints.domain.intersect_region(
                    FiniteSet(tuple(sorted({*values, *constraints.required_values})[: 4 * MAX_ENUMERATED_VALUES]))
                )
            elif all(type(region) is IntegerRange for region in regions):
                constraints.domain.intersect_region(
                    IntegerRange(min(region.first for region in regions), max(region.last for region in regions))
                )

    def _collect_value_counts(self) -> None:
        """Set the support size of each variable whose values are enumerated as `x_1, ..., x_n`."""
        for family in sorted(self.rv_table.value_enumerations, key=serialize):
            member = Op("index", (family[0], TWO))
            index_range = self.rv_table.shapes.find_index_range(member, 0)
            indices = [
                as_indexed(node).indices[0]
                for node in self.rv_table.nodes
                if is_op(node, "index") and get_family(node) == family
            ]
            upper_bounds = [
                self._evaluate_constant(bound) for bound in ([index_range.upper] if index_range else indices)
            ]
            value_count = max((int(bound) for bound in upper_bounds if type(bound) is fmpq), default=0)
            for constraints in self._get_constraints(member):
                constraints.value_count = (
                    value_count if index_range and value_count else max(value_count, 3) if value_count > 2 else None
                )

    def _collect_moment(self, quantity: Expr, value: Expr) -> None:
        if not is_op(quantity, "expect", "var", "std", "cov") or (moment := self._evaluate_constant(value)) is None:
            return
        body = as_moment(quantity).body
        is_square = is_op(quantity, "expect") and is_op(body, "pow") and as_power(body).exponent == TWO
        if is_op(quantity, "expect") and is_variable(body):
            for constraints in self._get_constraints(body):
                rows, columns = constraints.shape
                has_matching_shape = type(moment) is Matrix or (type(moment) in SCALAR_TYPES and rows * columns == 1)
                constraints.means.append(moment if has_matching_shape else make_array([[Q_ZERO] * columns] * rows))
            return
        variables = [
            variable
            for operand in as_moment(quantity).operands
            for variable in iter_quantities(operand, includes_probabilistic=True)
        ]
        for constraints in (constraints for variable in variables for constraints in self._get_constraints(variable)):
            is_variance = is_op(quantity, "var", "std") and is_variable(body)
            if constraints.shape != (1, 1):
                is_matrix = type(moment) not in SCALAR_TYPES and (
                    is_variance or (is_op(quantity, "expect") and len(set(variables)) == 1 < len(variables))
                )
                constraints.variance = moment if is_matrix else constraints.variance
            elif type(moment) in SCALAR_TYPES and get_sign(moment) and (is_variance or constraints.variance is None):
                constraints.variance = (
                    moment * moment
                    if is_op(quantity, "std")
                    else moment
                    if is_variance or is_square
                    else 2 * abs(moment)
                )
                if is_square and is_variable(as_power(body).base) and not constraints.means:
                    constraints.means.append(moment * 0)
