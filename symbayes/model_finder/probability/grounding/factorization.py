"""The assumptions at one choice of sizes: which variables share a table, and the order of the solver steps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symbayes.expr import MOMENT_OPS, Expr, Op, is_op, is_variable, walk
from symbayes.expr.views import as_distributed, as_moment, as_probability, get_operand
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.analysis.assumptions import AssumptionGroups, iter_probabilistic_terms
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.grounding.grounded_problem import GroundedProblem
from symbayes.model_finder.probability.grounding.instantiation import MemberCollector, flatten_items
from symbayes.model_finder.probability.grounding.joint import JointDistribution, partition_independent_keys
from symbayes.model_finder.probability.grounding.network import find_disjoint_ancestors
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.variables import key_to_expr


class IndependenceConstraint(NamedTuple):
    """`left ⊥ right | conditions`."""

    left: tuple[Expr, ...]
    right: tuple[Expr, ...]
    conditions: tuple[Expr, ...]
    same_distribution_as: Expr | None = None
    """A variable whose distribution the left side shares, if any."""


class EquationConstraint(NamedTuple):
    """An assumed equation that the weight solver satisfies under `measure`."""

    statement: Expr
    target: Op
    """The quantity to solve for, while the others stay fixed."""
    measure: VariableKey


def iter_independence_constraints(
    model: Model, grounding: GroundedProblem, statement: Op
) -> Iterator[IndependenceConstraint]:
    """Decompose the independence `statement` into constraints of the form `left ⊥ right | conditions`."""
    *sides, conditions = (
        tuple(
            flatten_items(
                model, grounding.rv_table, map(grounding.rv_table.symbol_table.expand_abbreviations, side.args)
            )
        )
        for side in statement.args
    )
    if statement.name == "perp":
        yield IndependenceConstraint(sides[0], sides[1], conditions)
        return
    items = sides[0]
    for index in range(1, len(items)):
        right_sides = (
            [(right,) for right in items[:index]] if statement.name == "pairwise_independent" else [items[:index]]
        )
        same_distribution_as = items[0] if statement.name == "iid" else None
        yield from (
            IndependenceConstraint((items[index],), right, conditions, same_distribution_as) for right in right_sides
        )


class Factorization:
    """The instantiated assumptions, the partition of variables into tables, and the solver steps."""

    def __init__(self, model: Model, assumption_groups: AssumptionGroups) -> None:
        rv_table = assumption_groups.rv_table
        collector = MemberCollector(model, rv_table)
        collector.collect_members(rv_table.symbol_table.claims)
        # The first pass collects the members that assumptions add, such as the other events of a partition or a parent
        # variable.
        for assumption in (*assumption_groups.restrictions, *assumption_groups.equations):
            list(collector.iter_instances(assumption))
        collector.add_related_members(
            [*assumption_groups.restrictions, *assumption_groups.equations, *assumption_groups.checks],
            assumption_groups.independences,
        )
        for declaration in reversed(assumption_groups.declarations):
            is_recursive = rv_table.find_variable(declaration.variable) in rv_table.get_variables(declaration.parents)
            list(collector.iter_instances(declaration, adds_members=not is_recursive))
        assumption_lists = (
            assumption_groups.independences,
            assumption_groups.declarations,
            assumption_groups.restrictions,
            assumption_groups.equations,
            assumption_groups.checks,
        )
        independence_statements, declarations, self.restrictions, equations, self.checks = (
            [instance for assumption in assumptions for instance in collector.iter_instances(assumption)]
            for assumptions in assumption_lists
        )
        self.universal_statements = [
            instance
            for assumption in assumption_groups.universal_assumptions
            for instance in collector.iter_instances(assumption)
        ]
        constraints = (
            *assumption_groups.restrictions,
            *assumption_groups.equations,
            *assumption_groups.checks,
            *assumption_groups.universal_assumptions,
        )
        self.omitted_assumptions = list(filter(collector.is_omitted, constraints))
        """The assumptions that constrain a variable of the model, but of which the model has no instance."""
        self.grounding = GroundedProblem(rv_table, collector.keys, declarations)
        self.independent_groups: list[list[set[VariableKey]]] = []
        """The independences that involve declared distributions, which hold by construction."""
        self.independences = list(self._iter_tabular_independences(model, independence_statements))
        self.equations = [self._build_equation(model, statement) for statement in equations]
        self.groups = self._group_variables(model)
        """The variables of each table."""
        self.steps = [step for _, step in sorted(self._iter_prioritized_steps(model), key=lambda pair: pair[0])]

    def _get_keys(self, model: Model, *sides: Sequence[Expr]) -> set[VariableKey]:
        return set(self.grounding.get_variable_keys(model, [item for side in sides for item in side]))

    def _iter_tabular_independences(self, model: Model, statements: Sequence[Expr]) -> Iterator[IndependenceConstraint]:
        grounding = self.grounding
        joint = JointDistribution(nodes=grounding.get_nodes(model, (DEFAULT_MEASURE,)))
        for independence in (
            constraint
            for statement in statements
            if isinstance(statement, Op)
            for constraint in iter_independence_constraints(model, grounding, statement)
        ):
            if any(item.args for item in set(independence.left) & set(independence.right) if is_variable(item)):
                continue  # An instance such as `X_i ⊥ X_i` of an assumption about distinct members.
            sides = [self._get_keys(model, side) for side in independence[:3]]
            if all(side <= set(grounding.tabular_keys) for side in sides):
                yield independence
                continue
            items = (*independence.left, *independence.right, *independence.conditions)
            if any(self._get_keys(model, [item]) and not grounding.find_key(model, item) for item in items):
                raise UndecidedError(
                    "independence between functions of variables with declared distributions is not supported"
                )
            if independence.same_distribution_as and not set().union(*sides[:2]) <= set(joint.nodes):
                raise UndecidedError("only some of the i.i.d. variables have a declared distribution")
            left_ancestors, right_ancestors = find_disjoint_ancestors(joint, *sides)
            self.independent_groups.append([left_ancestors, right_ancestors])
            left, right, conditions = (
                tuple(key_to_expr(key) for key in grounding.tabular_keys if key in side)
                for side in (left_ancestors, right_ancestors, sides[2])
            )
            if left and right:
                yield IndependenceConstraint(left, right, conditions)

    def _build_equation(self, model: Model, statement: Expr) -> EquationConstraint:
        """Return `statement` with its target: prefer a non-default measure, then the quantity with most variables."""
        measures = {quantity: self.get_measure(model, quantity) for quantity in iter_probabilistic_terms(statement)}
        target = max(
            measures,
            key=lambda quantity: (measures[quantity] != (DEFAULT_MEASURE,), len(self._get_keys(model, [quantity]))),
        )
        return EquationConstraint(statement, target, measures[target])

    def get_measure(self, model: Model, quantity: Op) -> VariableKey:
        """Return the key of the measure under which the probability or moment `quantity` is taken."""
        measure = as_probability(quantity).measure if quantity.name == "prob" else as_moment(quantity).subscript
        measure = as_distributed(measure).distribution if is_op(measure, "sim") else measure
        measure = as_probability(measure).measure if is_op(measure, "prob") else measure
        return (
            self.grounding.get_measure_key(model, measure)
            if measure in self.grounding.rv_table.measures
            else (DEFAULT_MEASURE,)
        )

    def _group_variables(self, model: Model) -> list[list[VariableKey]]:
        """Return the variables of each table. Independent variables are split, unless another assumption links them."""
        independent_groups = []
        linked_keys = [self._get_keys(model, [statement]) for statement in self.restrictions]
        linked_keys += [
            self._get_keys(model, [quantity])
            for equation in self.equations
            for quantity in iter_probabilistic_terms(equation.statement)
        ]
        for left, right, conditions, _ in self.independences:
            variables = (get_operand(item) if is_op(item, "not") else item for item in (*left, *right))
            if not conditions and all(self.grounding.find_key(model, variable) for variable in variables):
                independent_groups.append([self._get_keys(model, left), self._get_keys(model, right)])
            else:
                linked_keys.append(self._get_keys(model, left, right, conditions))
        return partition_independent_keys(self.grounding.tabular_keys, independent_groups[::-1], linked_keys)

    def _iter_prioritized_steps(
        self, model: Model
    ) -> Iterator[tuple[int, IndependenceConstraint | EquationConstraint]]:
        """Yield each solver step with its priority: linear equations first, then by increasing number of variables."""
        copied_keys = [
            self._get_keys(model, left)
            for left, _, conditions, same_distribution_as in self.independences
            if same_distribution_as and not conditions
        ]
        for equation in self.equations:
            keys = self._get_keys(model, [equation.statement])
            quantity_count = sum(is_op(node, "prob", *MOMENT_OPS) for node in walk(equation.statement))
            if keys not in copied_keys or equation.measure != (DEFAULT_MEASURE,):
                yield (
                    0 if quantity_count == 1 and equation.target.name in ("prob", "expect") else 2 * len(keys),
                    equation,
                )
        for left, right, conditions, same_distribution_as in self.independences:
            for group in self.groups:
                group_left, group_right = (
                    tuple(item for item in side if self._get_keys(model, [item]) & set(group)) for side in (left, right)
                )
                if group_left and (group_right or same_distribution_as):
                    yield (
                        2 * len(self._get_keys(model, left, right, conditions)) - 1,
                        IndependenceConstraint(group_left, group_right, conditions, same_distribution_as),
                    )
