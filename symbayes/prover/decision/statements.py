"""Decide statements from the signs and the normal forms of their sides."""

from contextlib import suppress
from itertools import combinations

from symbayes.analysis import ShapeInference, is_probabilistic, iter_statements
from symbayes.analysis.assumptions import DisjointEvents
from symbayes.analysis.symbols import iter_quantities
from symbayes.expr import EMPTY_CONJUNCTION, Expr, Op, contains_op, get_operands, is_op, make_conjunction, make_op
from symbayes.prover.assumptions import DEFINITENESS_RELATIONS
from symbayes.prover.definedness import iter_definedness_conditions
from symbayes.prover.normal_form import UndecidedError
from symbayes.prover.normalizer import DERIVATIVE_OPS, ORDER_RELATIONS
from symbayes.prover.theories.independence import INDEPENDENCE_KINDS
from symbayes.prover.theories.regularity import iter_poles
from symbayes.prover.theories.signs import Fact
lazy from symbayes.prover.engine import LogicLevel, Prover


class StatementSolver:
    """Proves a statement, by dispatching on its operator to the other solvers."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.shapes, self.budget, self.ring = prover.context, prover.shapes, prover.budget, prover.ring
        self.signs, self.entries, self.normalizer = prover.signs, prover.entries, prover.normalizer
        self.assumptions, self.equality, self.independence = prover.assumptions, prover.equality, prover.independence
        self.expectation, self.distributions = prover.expectation, prover.distributions
        self.probability, self.equations = prover.probability, prover.equations
        self.inequalities, self.optima = prover.inequalities, prover.optima

    def prove_statement(self, statement: Expr) -> bool:
        """Return whether `statement` follows from the assumptions. `False` means only that no proof was found."""
        if statement in self.assumptions.statements:
            return True
        with suppress(UndecidedError):
            return self._prove_statement_by_operator(statement)
        return False

    def _prove_statement_by_operator(self, statement: Expr) -> bool:
        match statement:
            case Op("and" | "all" | "chain", subterms):
                return all(map(self.prove_statement, subterms))
            case Op("or", subterms):
                return any(map(self.prove_statement, subterms))
            case Op("iff", (left, right)):
                return self._prove_implication(left, right) and self._prove_implication(right, left)
            case Op("implies", (premise, conclusion)):
                return self._prove_implication(premise, conclusion)
            case Op("for", (conclusion, *conditions)):
                return self._prove_implication(Op("all", tuple(conditions)), conclusion)
            case Op(
                "eq",
                (Op("argmax" | "argmin") as optimum, other_side) | (other_side, Op("argmax" | "argmin") as optimum),
            ):
                return self.optima.is_optimum(optimum, other_side) or self.prove_equality(optimum, other_side)
            case Op("eq", (left, right)):
                return self.prove_equality(left, right)
            case Op("subset" | "subseteq" | "supset" | "supseteq" as name, sides):
                subset, superset = sides[:: 1 if name.startswith("sub") else -1]
                return self._is_empty_event(make_conjunction(subset, ~superset))
            case Op("disjoint", (items, _)):
                return self._are_disjoint(items)
            case Op("partition", (items, universe)) if not any(is_op(item, "seq") for item in items.args):
                return self._are_disjoint(items) and self.prove_equality(Op("or", items.args), universe)
            case Op("perp", sides):
                return self.independence.entails_independence(*sides) or self._has_factorized_probability(*sides)
            case Op(kind, (items, conditions)) if kind in INDEPENDENCE_KINDS:
                return self.independence.entails_mutual_independence(kind, items, conditions)
            case Op("constant", (variable,)):
                return self.inequalities.is_constant(variable)
            case Op("symmetric", (matrix,)):
                return self.prove_equality(matrix, matrix.T)
            case Op("idempotent", (matrix,)):
                return self.prove_equality(matrix * matrix, matrix)
            case Op("orthogonal", (matrix,)):
                return len(set(self.normalizer.get_shape(matrix))) == 1 and self.equality.is_zero(
                    self.normalizer.normalize_expr(matrix.T * matrix) - 1
                )
            case Op("invertible", (matrix,)):
                return self.entries.is_invertible(
                    self.normalizer.normalize_expr(matrix), self.normalizer.get_shape(matrix)[0]
                )
            case Op(name, (left, right)) if name in DEFINITENESS_RELATIONS:
                sign, signs = DEFINITENESS_RELATIONS[name]
                return (
                    self.entries.infer_definiteness(
                        self.assumptions.normalize_difference(left, right, self.normalizer.root_scope) * sign
                    )
                    <= signs
                )
        return self.inequalities.prove_scalar_statement(statement)

    def _prove_implication(self, premise: Expr, conclusion: Expr) -> bool:
        if is_op(premise, "eq") and is_op(conclusion, "eq") and self._is_multiple(conclusion, premise):
            return True
        conjuncts = [conjunct for statement in iter_statements(premise) for conjunct in get_operands(statement, "and")]
        # As an assumption, a premise would be taken to hold for every index, outcome and neighboring point.
        outcomes = (
            variable
            for conjunct in conjuncts
            if is_op(conjunct, "eq", "ne", "in", *ORDER_RELATIONS)
            for variable in iter_quantities(conjunct)
        )
        if is_probabilistic(conclusion) and any(map(self.independence.is_random_variable, outcomes)):
            return False
        if any(map(self.assumptions.list_quantified_variables, conjuncts)) or contains_op(conclusion, *DERIVATIVE_OPS):
            return False
        context = self.context.with_assumptions(*conjuncts)
        if any(definition.parameters and definition.assumption in conjuncts for definition in context.definitions):
            return False
        shapes = ShapeInference(context, *self.shapes.formulas)
        max_steps = self.budget.remaining_cost // 2
        subprover = Prover(context, shapes, LogicLevel.FULL, max_steps)
        self.budget.consume_cost(max_steps)
        subprover.assumptions.assert_assumptions()
        is_proved = (
            subprover.statements.prove_statement(context.expand_definitions(conclusion))
            and subprover.inequalities.is_consistent()
        )
        self.budget.remaining_cost += subprover.budget.remaining_cost
        return is_proved and shapes.assumed_size_constraints == self.shapes.assumed_size_constraints

    def _is_multiple(self, equation: Expr, other_equation: Expr) -> bool:
        """Return whether `equation`, with its terms on one side, is `other_equation` times a factor
        that has no poles.
        """
        if any(map(self.expectation.is_event, (*equation.args, *other_equation.args))):
            return False
        coefficients, other_coefficients = (
            self.ring.group_by_arrays(self.assumptions.normalize_difference(left, right, self.normalizer.root_scope))
            for left, right in (equation.args, other_equation.args)
        )
        if not other_coefficients or coefficients.keys() != other_coefficients.keys():
            return False
        leading_product = next(iter(other_coefficients))
        factor = self.ring.canonicalize_form(coefficients[leading_product] / other_coefficients[leading_product])
        with self.signs.assume_temporary_facts(
            *self.list_definedness_facts(equation), *self.list_definedness_facts(other_equation)
        ):
            differences = (coefficients[arrays] - factor * other_coefficients[arrays] for arrays in coefficients)
            return not any(iter_poles(self.prover, factor)) and all(map(self.ring.is_identically_zero, differences))

    def list_definedness_facts(self, expr: Expr) -> list[Fact]:
        """Return the conditions for `expr` to be defined that do not follow from the current facts."""
        facts = []
        for condition in iter_definedness_conditions(expr):
            with suppress(UndecidedError):
                facts += self.assumptions.convert_to_facts(condition, self.normalizer.root_scope) or []
        return [fact for fact in facts if not self.signs.entails_fact(fact)]

    # Events

    def prove_equality(self, left: Expr, right: Expr) -> bool:
        """Return whether `left` and `right`, which may be events, are provably equal."""
        if self.expectation.is_event(left) or self.expectation.is_event(right):
            return self._is_empty_event(make_op("symmetric_difference", left, right))
        return self.equality.are_equal(left, right)

    def _is_empty_event(self, event: Expr) -> bool:
        """Return whether `event` is empty, by the assumptions about sets only: an event of probability 0 need not be
        empty.
        """
        if self.equality.is_zero(self.normalizer.normalize_event(event, self.normalizer.root_scope)):
            return True
        probability = self.expectation.compute_mean(
            self.probability.make_event_indicator(event), self.expectation.default_measure
        )
        if (
            self.context.get_assumptions_by_op("perp")
            or any(map(is_probabilistic, self.context.assumptions))
            or self.distributions.assumed_distributions
        ):
            return not self.distributions.assumed_distributions and not probability
        return self.equality.is_zero(probability)

    def _are_disjoint(self, items: Expr) -> bool:
        if any(is_op(item, "seq") for item in items.args) or len(items.args) == 1:
            return any(
                assumption.events == items.args
                and (assumption.op_name == "partition" or assumption.universe == EMPTY_CONJUNCTION)
                for assumption in self.context.select_assumptions(DisjointEvents, includes_quantified=False)
            )
        return all(self._is_empty_event(Op("and", pair)) for pair in combinations(items.args, 2))

    def _has_factorized_probability(self, left: Expr, right: Expr, conditions: Expr) -> bool:
        events = (*left.args, *right.args)
        if (
            not self.equations.solutions
            or len(events) != 2
            or not all(map(self.expectation.is_event, (*events, *conditions.args)))
        ):
            return False
        weight = self.probability.make_event_indicator(conditions)
        left_indicator, right_indicator = (
            self.probability.make_event_indicator(left),
            self.probability.make_event_indicator(right),
        )
        joint_mass, left_mass, right_mass, condition_mass = (
            self.expectation.compute_mean(indicator * weight, self.expectation.default_measure)
            for indicator in (left_indicator * right_indicator, left_indicator, right_indicator, self.ring.one)
        )
        return self.equality.is_zero(joint_mass * condition_mass - left_mass * right_mass)
