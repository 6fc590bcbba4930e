"""Decide whether a form is zero when its normal form is not 0."""

from collections.abc import Callable
from contextlib import suppress

from symbayes.analysis import SCALAR_SHAPE
from symbayes.expr import ELEMENTWISE_OPS, STATEMENT_OPS, Expr, contains_op, is_op
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.rules import apply_first_rule
from symbayes.prover.theories.signs import NEGATIVE_SIGNS, NONZERO_SIGNS, POSITIVE_SIGNS, ZERO_SIGNS, Fact, is_finite
lazy from symbayes.prover.engine import Prover

MAX_ZERO_TEST_DEPTH = 4
_ENTRYWISE_KINDS = ("entry", "sum", "diag", "hadamard", "ones", "softmax", "mean", *ELEMENTWISE_OPS)
_DIVISOR_KINDS = ("det", "prod", "power", "wild")


class EqualitySolver:
    """Proves that a form is zero, by the registered zero tests."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.shapes, self.rules, self.ring, self.signs = prover.shapes, prover.rules, prover.ring, prover.signs
        self.sums, self.entries, self.normalizer = prover.sums, prover.entries, prover.normalizer
        self.assumptions = prover.assumptions

    def register_rules(self) -> None:
        self.rules.zero_tests += [
            self._is_zero_entrywise,
            self._is_zero_after_alignment,
            self._is_zero_under_common_sum,
            self._is_zero_after_merging_exps,
            self._is_zero_by_cases,
            self._is_zero_by_enumeration,
        ]

    def are_equal(self, left: Expr, right: Expr) -> bool:
        if self.is_set(left) or self.is_set(right):
            return self.is_zero(
                self.normalizer.normalize_event(left, self.normalizer.root_scope)
                - self.normalizer.normalize_event(right, self.normalizer.root_scope)
            )
        return self.is_zero(self.assumptions.normalize_difference(left, right, self.normalizer.root_scope))

    def is_set(self, expr: Expr) -> bool:
        """Return whether `expr` is a Boolean combination of sets, rather than of statements."""
        return is_op(expr, "and", "or", "not", "difference", "symmetric_difference") and not contains_op(
            expr, *STATEMENT_OPS
        )

    def is_zero(self, form: NormalForm, depth: int = MAX_ZERO_TEST_DEPTH) -> bool:
        """Return whether `form` is provably zero, with at most `depth` nested zero tests."""
        form = self.rules.apply_substitutions(form)
        if self.ring.is_identically_zero(form):
            return True
        for zero_test in self.rules.zero_tests if depth and form.rational_value is None else ():
            with suppress(UndecidedError):
                if zero_test(form, depth - 1):
                    return True
        return False

    def _is_zero_entrywise(self, form: NormalForm, depth: int) -> bool:
        if self.prover.options.expands_entries or not self.shapes.has_arrays:
            return False
        if not any(self._needs_entries(atom) for atom in form.collect_atoms()):
            return False
        with self.prover.enable_options(expands_entries=True):
            return self.is_zero(self._compute_generic_entry(self.ring.renormalize_form(form)), depth + 1)

    def _needs_entries(self, atom: Atom) -> bool:
        if atom.kind in ("entry", "sum", "unit", "basis"):
            return True
        return atom.shape != SCALAR_SHAPE and (
            atom.kind in _ENTRYWISE_KINDS
            or any(apply_first_rule(self.rules.entry_definition_rules, atom, index_count) for index_count in (1, 2))
        )

    def _compute_generic_entry(self, form: NormalForm) -> NormalForm:
        return self.entries.compute_entry(form, [index.form for index in self.entries.make_indices(form.shape)])

    def _is_zero_after_alignment(self, form: NormalForm, depth: int) -> bool:
        if self.prover.options.aligns_ranges or not any(atom.kind in ("sum", "prod") for atom in form.collect_atoms()):
            return False
        with self.prover.enable_options(aligns_ranges=True):
            aligned_form = self.ring.renormalize_form(form)
            return aligned_form != form and self.is_zero(aligned_form, depth + 1)

    def _is_zero_under_common_sum(self, form: NormalForm, depth: int) -> bool:
        """Return whether `form` is zero after its sums over one domain are merged. The bodies of the sums may cancel
        only over a common denominator, or by cases.
        """
        sums = [atom for atom in form.iter_atoms() if atom.kind == "sum" and atom.shape == SCALAR_SHAPE]
        piecewise_sums = [
            atom
            for atom in sums
            if any(
                inner_atom.kind in ("group", "abs", "indicator") or self._is_binary(inner_atom)
                for inner_atom in atom.args[0].collect_atoms()
            )
        ]
        if not piecewise_sums:
            return False
        domain = self.ring.get_bound_variables(piecewise_sums[0])[0].args[0]
        index, bodies = self.ring.make_variable(domain), []
        for term in form.iter_summands():
            for atom in (atom for atom in term.iter_atoms() if atom in sums and min(term.group_by_power(atom)) >= 1):
                body, (first_variable, *other_variables) = self.ring.open_binder(atom)
                if first_variable.args[0] == domain:
                    bodies.append(
                        self.sums.sum_over_variables(
                            self.sums.evaluate_at_point(body, first_variable, index.form), *other_variables
                        )
                        * (term / atom.form)
                    )
                    break
            else:
                term_count = self.sums.sum_over_variables(self.ring.one, index)
                if not is_finite(domain) or not self.signs.is_nonzero(term_count):
                    return False
                bodies.append(term / term_count)
        return self.is_zero(self.ring.add(bodies), depth)

    def _is_zero_after_merging_exps(self, form: NormalForm, _: int) -> bool:
        """Return whether `form` is zero after its exponentials are merged. An exponent with a denominator splits into
        terms in more than one way.
        """
        exp_atoms = [atom for atom in form.iter_atoms() if atom.kind == "exp"]
        return any(
            inner_atom.kind == "group" for atom in exp_atoms for inner_atom in atom.args[0].iter_atoms()
        ) and self.ring.is_identically_zero(self.merge_exponentials(form))

    def merge_exponentials(self, form: NormalForm) -> NormalForm:
        """Return `form` with the exponentials of each term merged into one atom."""
        terms = []
        for (powers, arrays), number in form.terms.items():
            exponent = self.ring.canonicalize_form(
                self.ring.add(atom.args[0] * power for atom, power in powers if atom.kind == "exp")
            )
            cofactor = NormalForm(
                self.ring, {(tuple(pair for pair in powers if pair[0].kind != "exp"), arrays): number}
            )
            terms.append(cofactor * self.ring.make_atom("exp", exponent).form if exponent else cofactor)
        return self.ring.add(terms)

    def _is_zero_by_cases(self, form: NormalForm, depth: int) -> bool:
        return self.holds_in_all_cases(form, lambda case: self.is_zero(case, depth))

    def _is_zero_by_enumeration(self, form: NormalForm, depth: int) -> bool:
        """Return whether `form` is zero at both values of a variable that is 0 or 1."""
        atom = next(
            (
                binary_value
                for binary_value in form.collect_atoms()
                if binary_value.free_variables <= form.free_variables and self._is_binary(binary_value)
            ),
            None,
        )
        values = (self.ring.zero, self.ring.one)
        return atom is not None and all(
            self.is_zero(self.ring.renormalize_form(form, {atom: binary_value}.get), depth) for binary_value in values
        )

    def _is_binary(self, atom: Atom) -> bool:
        is_variable_atom = (
            atom.kind in ("name", "index", "entry") and atom.shape == SCALAR_SHAPE and bool(self.signs.facts)
        )
        return (
            is_variable_atom
            and self.signs.is_integer(atom.form)
            and self.signs.is_nonnegative(atom.form * (1 - atom.form))
        )

    def holds_in_all_cases(self, form: NormalForm, predicate: Callable[[NormalForm], bool]) -> bool:
        """Return whether `predicate` holds for each sign of the argument of an absolute value or an indicator in
        `form`.

        Return `False` if `form` has neither.
        """
        atoms = (candidate for candidate in form.collect_atoms() if candidate.is_piecewise)
        outermost_atoms = (
            candidate
            for candidate in atoms
            if candidate.free_variables <= form.free_variables and not candidate.args[0].has_arrays
        )
        if (atom := next(outermost_atoms, None)) is None:
            return False
        difference = atom.args[0]
        for signs in (
            (NONZERO_SIGNS, ZERO_SIGNS) if atom.tag == "zero" else (POSITIVE_SIGNS, NEGATIVE_SIGNS, ZERO_SIGNS)
        ):
            if signs & self.signs.infer_signs(difference):
                with self.signs.assume_temporary_facts(Fact(difference, signs)):
                    if not predicate(
                        self._substitute_root(form, difference)
                        if signs == ZERO_SIGNS
                        else self.ring.renormalize_form(form)
                    ):
                        return False
        return True

    def _substitute_root(self, form: NormalForm, difference: NormalForm) -> NormalForm:
        solution = self.solve_for_atom(difference)
        if solution is None or not self.can_replace_atom(*solution, form):
            return self.ring.renormalize_form(form)
        return self.ring.renormalize_form(form, dict([solution]).get)

    def can_replace_atom(self, atom: Atom, value: NormalForm, form: NormalForm) -> bool:
        """Return whether `value` can replace `atom` in `form`. Normal forms divide by some atoms, as in `det(A) A^-1`,
        and those atoms must stay nonzero.
        """
        if atom.kind not in _DIVISOR_KINDS or self.signs.is_nonzero(value):
            return True
        subforms = (form, *(arg for inner_atom in form.collect_atoms() for arg in inner_atom.args))
        return not any(
            power < 0 or factor.kind == "inverse"
            for subform in subforms
            for term in subform.iter_summands()
            for factor, power in term.factors
        )

    def solve_for_atom(
        self, difference: NormalForm, parameters: tuple[Atom, ...] = ()
    ) -> tuple[Atom, NormalForm] | None:
        """Solve `difference = 0` for an atom that contains all `parameters`. Return the atom and its
        value, or `None`.
        """
        difference = self.ring.clear_denominators(difference)[0]
        atoms = [
            candidate
            for candidate in sorted(set(difference.iter_atoms()), reverse=True)
            if candidate.free_variables.issuperset(parameters)
        ]
        linear_forms = [
            (candidate, linear_coefficients)
            for candidate in atoms
            if not candidate.power_reduction
            and candidate not in parameters
            and (linear_coefficients := difference.match_linear(candidate))
        ]
        # Prefer a mean to a variable, whose sign may be known. The most recent atom is the most complex.
        for atom, (coefficient, intercept) in sorted(
            linear_forms, key=lambda candidate: (candidate[0].kind != "mean", candidate[1][0].rational_value is None)
        ):
            if not difference.has_arrays and self.signs.is_nonzero(coefficient):
                return atom, self.ring.canonicalize_form(-intercept / coefficient)
        return None
