"""Solve each assumed equation for one atom, and substitute the solution for that atom."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, product
from typing import NamedTuple

from symbayes.analysis import SCALAR_SHAPE, Context, find_listed_entries
from symbayes.analysis.assumptions import Equation
from symbayes.expr import ONE, TWO, Expr, Op, Sym, is_op, is_variable, make_conjunction, make_entry, walk
from symbayes.expr.views import as_independence, split_quantifier
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.scopes import Scope, get_symbol_and_role
from symbayes.prover.theories.graphoids import iter_subsets
from symbayes.prover.theories.signs import ANY_SIGN, NONZERO_SIGNS, ZERO_SIGNS, Fact, is_finite
lazy from symbayes.prover.engine import Prover

MAX_EVENT_COUNT = 6
MAX_SUBSTITUTION_PASSES = 4


class EquationSolution(NamedTuple):
    atom: Atom
    value: NormalForm
    parameters: tuple[Atom, ...]
    conditions: tuple[Fact, ...]


class EquationSolver:
    """The solutions of the assumed equations."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.rules, self.ring, self.signs = prover.context, prover.rules, prover.ring, prover.signs
        self.matrices, self.entries, self.normalizer = prover.matrices, prover.entries, prover.normalizer
        self.assumptions, self.equality, self.independence = prover.assumptions, prover.equality, prover.independence
        self.expectation, self.probability = prover.expectation, prover.probability
        self.solutions: list[EquationSolution] = []
        self._null_events: list[NormalForm] = []

    def register_rules(self) -> None:
        self.rules.pre_assertion_hooks.append(self._prepare_assumptions)
        self.rules.post_assertion_hooks.append(self._solve_assumptions)
        self.rules.substitution_rules.append(self.apply_solutions)
        self.rules.entry_definition_rules.append(self._find_entry_definition)

    @property
    def _definitions(self) -> set[Expr]:
        return {definition.assumption for definition in self.context.definitions}

    def _prepare_assumptions(self) -> None:
        """Unfold the definitions in the assumptions, and record the relations between events."""
        definitions = self._definitions
        self.assumptions.statements = [
            statement if statement in definitions else self.context.expand_definitions(statement)
            for statement in self.assumptions.statements
        ]
        for assumption in self.assumptions.statements:
            with suppress(UndecidedError):
                self._null_events += self.expectation.assert_event_relation(
                    assumption, self.probability.make_event_indicator
                )

    def _solve_assumptions(self) -> None:
        """Solve the assumed equations, and substitute the solutions into the facts."""
        definitions = self._definitions
        for assumption in (
            statement
            for statement in self.assumptions.statements
            if statement not in definitions and not find_listed_entries(statement)
        ):
            with suppress(UndecidedError):
                self._assert_equations(assumption)
        for null_event in self._null_events:
            for cofactors in (
                iter_subsets(self._event_indicators) if len(self._event_indicators) <= MAX_EVENT_COUNT else [()]
            ):
                self._solve_equation(
                    self.expectation.compute_mean(
                        null_event * self.ring.multiply_forms(cofactors), self.expectation.default_measure
                    )
                )
        if self.solutions:
            facts, self.signs.facts = (
                [fact._replace(form=self.apply_solutions(fact.form)) for fact in self.signs.facts],
                [],
            )
            self.signs.assume_facts(*dict.fromkeys(facts))
        self.normalizer.root_scope = Scope()

    @property
    def _event_indicators(self) -> list[NormalForm]:
        event_variables = (
            argument
            for node in self.prover.nodes
            for argument in node.args
            if is_variable(argument) and self.expectation.is_event(argument) and node.name != "index"
        )
        return [
            form
            for form in dict.fromkeys(map(self.probability.make_event_indicator, dict.fromkeys(event_variables)))
            if form.atom
        ]

    def _assert_equations(self, assumption: Expr) -> None:
        match split_quantifier(assumption)[0]:
            case Op("eq", (left, right)) if (
                left in collect_square_definitions(self.context) and self.normalizer.get_shape(left) == SCALAR_SHAPE
            ):
                self.signs.assume_facts(
                    Fact(self.assumptions.normalize_difference(left, right, self.normalizer.root_scope), ZERO_SIGNS)
                )
            case Op("eq" | "define", (left, right)) if not self.expectation.is_event(
                left
            ) and not self.expectation.is_event(right):
                if quantifier := self.assumptions.open_quantifier(assumption):
                    scope, parameters, conditions = quantifier
                    if not parameters:
                        self._assume_nonzero_condition_mass(left)
                    self._solve_equation(
                        self.assumptions.normalize_difference(left, right, scope), parameters, conditions
                    )
            case Op("perp" | "independent" | "pairwise_independent") as statement if statement is assumption:
                for items in self._iter_independent_events(statement):
                    weight = self.ring.multiply_forms(
                        map(self.probability.make_event_indicator, as_independence(statement).conditions.args)
                    )
                    weights = (self.ring.one, self.ring.multiply_forms(items), *items)
                    condition_mass, joint_mass, *marginal_masses = (
                        self.expectation.compute_mean(factor * weight, self.expectation.default_measure)
                        for factor in weights
                    )
                    # If the condition has probability 0, all of these are 0, which is also the limit of the solution.
                    with self.signs.assume_temporary_facts(Fact(condition_mass, NONZERO_SIGNS)):
                        self._solve_equation(
                            joint_mass * condition_mass ** (len(marginal_masses) - 1)
                            - self.ring.multiply_forms(marginal_masses)
                        )

    def _assume_nonzero_condition_mass(self, expr: Expr) -> None:
        """Assume that each probability in `expr` is defined: its condition has nonzero probability."""
        for measure, _, conditions in (node.args for node in walk(expr) if is_op(node, "prob")):
            if conditions.args:
                mass = self.normalizer.normalize_expr(Op("prob", (measure, conditions, make_conjunction())))
                self.signs.assume_facts(Fact(mass, NONZERO_SIGNS))

    def _iter_independent_events(self, statement: Op) -> Iterator[Sequence[NormalForm]]:
        """Yield the lists of events whose probabilities multiply by `statement`, unless the independence of their
        variables already implies the product rule.
        """
        items = [item for side in as_independence(statement).sides for item in side.args]
        all_items = (*items, *as_independence(statement).conditions.args)
        if not all(
            self.expectation.is_event(item) or is_op(item, "and", "eq", "lt", "le", "gt", "ge") for item in all_items
        ):
            return
        if (all(map(is_variable, items)) and not self.independence.is_conditioned_on_event(statement)) or len(
            items
        ) > MAX_EVENT_COUNT:
            return
        if statement.name == "perp":
            sides = (
                [make_conjunction(*subset) for subset in iter_subsets(side.args) if subset]
                for side in as_independence(statement).sides
            )
            yield from product(*(map(self.probability.make_event_indicator, side) for side in sides))
        else:
            for subset_size in range(2, len(items) + 1 if statement.name == "independent" else 3):
                yield from combinations(map(self.probability.make_event_indicator, items), subset_size)

    def _solve_equation(
        self, difference: NormalForm, parameters: tuple[Atom, ...] = (), conditions: tuple[Fact, ...] = ()
    ) -> None:
        difference = self.apply_solutions(difference)
        if difference.has_arrays:
            return None if parameters else self._solve_for_array(difference)
        if self.ring.is_identically_zero(difference) or not is_finite(difference):
            return None
        if (
            match := self.equality.solve_for_atom(difference, parameters)
            or self.equality.solve_for_atom(self._remove_nonzero_factors(difference), parameters)
        ) is None:
            return self.signs.assume_facts(Fact(difference, ZERO_SIGNS, parameters, conditions))
        atom = match[0]
        self.solutions.append(EquationSolution(*match, parameters, conditions))
        # The known facts about the atom now constrain its value.
        inherited_facts = (Fact(atom.form, self.signs.infer_atom_signs(atom)), *self.signs.get_atom_axioms(atom))
        return self.signs.assume_facts(
            *(Fact(fact.form, fact.signs, parameters, conditions) for fact in inherited_facts if fact.signs != ANY_SIGN)
        )

    def _solve_for_array(self, difference: NormalForm) -> None:
        """Solve `difference = 0` for a mean and for each of its entries, or else add a rewrite rule for its longest
        product.
        """
        coefficients = self.ring.group_by_arrays(difference)
        mean = next(
            (
                arrays[0]
                for arrays in coefficients
                if len(arrays) == 1 and arrays[0].kind == "mean" and coefficients[arrays].rational_value
            ),
            None,
        )
        if mean is None or mean in (solved_value := mean.form - difference / coefficients[mean,]).collect_atoms():
            return self.matrices.add_rewrite_rule(difference)
        indices = tuple(self.ring.make_unknown() for size in mean.shape if size != ONE)
        with self.prover.enable_options(expands_entries=True):
            self._solve_equation(self.entries.compute_entry(difference, [index.form for index in indices]), indices)
        return self.solutions.append(EquationSolution(mean, solved_value, (), ()))

    def _remove_nonzero_factors(self, difference: NormalForm) -> NormalForm:
        """Return the product of the factors of `difference` that may be zero."""
        factors = self.ring.factorize_form(difference)[1].items()
        return self.ring.multiply_forms(
            self.ring.unwrap_group(atom)
            for atom, power in factors
            if power > 0 and not self.signs.is_nonzero(self.ring.unwrap_group(atom))
        )

    def apply_solutions(self, form: NormalForm) -> NormalForm:
        """Return `form` with each solved atom replaced by its value."""

        def find_replacement(atom: Atom) -> NormalForm | None:
            for replacement in self._iter_solved_values(atom):
                if self.equality.can_replace_atom(atom, replacement, form):
                    return replacement
            # An equation at a point need not hold in its neighborhood, on which a derivative or a limit depends.
            return atom.form if atom.kind in ("deriv", "hessian", "limit_") else None

        for _ in range(MAX_SUBSTITUTION_PASSES if self.solutions else 0):
            if form == (form := self.ring.renormalize_form(form, find_replacement)):
                break
        return form

    def _iter_solved_values(self, atom: Atom) -> Iterator[NormalForm]:
        """Yield the values that the solved equations give to `atom`."""
        for pattern, value, parameters, conditions in self.solutions:
            if parameters:
                instances = self.signs.iter_instantiations(pattern.form, parameters, atom)
                yield from (
                    self.ring.substitute_atoms(value, instantiation)
                    for instantiation in instances
                    if self.signs.are_conditions_met(conditions, instantiation)
                )
            elif pattern == atom:
                yield value

    def _find_entry_definition(self, array: Atom, index_count: int) -> tuple[list[Sym], Expr] | None:
        """Return the indices and the body of an entrywise definition of `array` with `index_count`
        indices, or `None`.
        """
        symbol, role = get_symbol_and_role(array)
        if symbol is None or role or not self.context.definitions:
            return None
        indices = [Sym("#", mark=str(axis)) for axis in range(index_count)]
        member = make_entry(symbol, *indices)
        return (indices, self.context.expand_definitions(member)) if self.context.find_definition(member) else None


def collect_square_definitions(context: Context) -> dict[Expr, Expr]:
    """Return the assumptions of the form `s^2 = ...`, which act as definitions."""
    squares: dict[Expr, Expr] = {}
    for equation in context.select_assumptions(Equation, includes_quantified=False):
        match equation.left:
            case Op("pow", (Sym(), exponent)) if exponent == TWO:
                squares[equation.left] = equation.right
    return squares
