"""Rational functions of atoms: arithmetic, factorization, substitution and the zero test."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction

from flint import fmpq_mpoly_ctx

from symbayes.analysis import SCALAR_SHAPE, Shape
from symbayes.prover.normal_form import (
    CONSTANT_TERM,
    ArrayFactors,
    Atom,
    AtomPowers,
    NormalForm,
    RationalNumber,
    Term,
    UndecidedError,
    divide_exactly,
    narrow_number,
)
lazy from symbayes.prover.engine import Prover

MAX_PROVER_STEPS = 120_000
MAX_COEFFICIENT_BITS = 100_000
COEFFICIENT_BITS_PER_STEP = 2_000
"""A multiplication of coefficients with more bits than this limit costs more than one step."""
MAX_FACTORED_DEGREE = 200
MAX_EXPANSION_STEPS = MAX_PROVER_STEPS // 4
"""A power whose expansion would cost more steps than this limit stays unexpanded."""
LEAF_KINDS = ("name", "variable")
WRAPPER_KINDS = ("group", "unexpanded")
"""The kinds of atom that equal their argument: a denominator, or the base of a very large power."""
POWER_KINDS = ("power", "wild", "root")
"""The kinds of atom whose arguments are a base and, except for a root, one term of an exponent. The power of the atom
multiplies that term.
"""

Factorization = tuple[RationalNumber, dict[Atom, RationalNumber]]
"""A coefficient and the powers of atoms. An atom of kind `group` is an irreducible polynomial."""


class Ring:
    """The interned atoms of one query, and their arithmetic."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.budget, self.rules = prover.budget, prover.rules

        self.zero, self.one = NormalForm(self, {}), NormalForm(self, {CONSTANT_TERM: 1})
        self._atoms: dict[Hashable, Atom] = {}
        self._factorizations: dict[NormalForm, Factorization] = {}
        self._variable_count = 0

    def convert_to_form(self, value: NormalForm | RationalNumber) -> NormalForm:
        """Return `value` as a form, converting it if it is a number."""
        return (
            value
            if isinstance(value, NormalForm)
            else NormalForm(self, {CONSTANT_TERM: narrow_number(value)} if value else {})
        )

    def make_atom(
        self, kind: str, *args: NormalForm, tag: Hashable = None, shape: Shape = SCALAR_SHAPE, is_binder: bool = False
    ) -> Atom:
        """Return the interned atom of `kind` with `args`, without simplification."""
        key = (kind, tag, args, shape)
        if (atom := self._atoms.get(key)) is None:
            self.budget.consume_cost(3)
            atom = self._atoms[key] = Atom(len(self._atoms) + 1)
            atom.kind, atom.tag, atom.args, atom.shape, atom.is_binder = kind, tag, args, shape, is_binder
            atom.form = NormalForm(self, {(((atom, 1),), ()) if shape == SCALAR_SHAPE else ((), (atom,)): 1})
            atom.free_variables = frozenset([atom] if kind in LEAF_KINDS else []).union(
                *(arg.free_variables for arg in args)
            )
            atom.binder_depth = is_binder + max(
                (inner_atom.binder_depth for arg in args for inner_atom in arg.iter_atoms()), default=0
            )
            if is_binder:
                atom.free_variables -= set(self.get_bound_variables(atom))
        return atom

    def apply_operator(
        self, kind: str, args: Sequence[NormalForm], tag: Hashable = None, shape: Shape = SCALAR_SHAPE
    ) -> NormalForm:
        """Return the normal form of the operator `kind` applied to the normal forms `args`."""
        if (rule := self.rules.atom_rules.get(kind)) and (form := rule(kind, args, tag, shape)) is not None:
            return form
        if kind in WRAPPER_KINDS:
            return args[0]
        return self.make_atom(kind, *map(self.canonicalize_form, args), tag=tag, shape=shape).form

    # Arithmetic

    def add(self, forms: Iterable[NormalForm]) -> NormalForm:
        terms: dict[Term, RationalNumber] = {}
        for form in forms:
            if not terms:
                terms = dict(form.terms)
                continue
            for term, number in form.terms.items():
                _accumulate_term(terms, term, number)
        return NormalForm(self, terms)

    def multiply_forms(self, forms: Iterable[NormalForm]) -> NormalForm:
        result = self.one
        for form in forms:
            result = self.multiply(result, form)
        return result

    def multiply(self, left: NormalForm, right: NormalForm) -> NormalForm:
        if left.terms == self.one.terms:
            return right
        if right.terms == self.one.terms:
            return left
        self.budget.consume_cost(
            len(left.terms)
            * len(right.terms)
            * (1 + ((left.coefficient_bit_length + right.coefficient_bit_length) // COEFFICIENT_BITS_PER_STEP) ** 2)
        )
        terms: dict[Term, RationalNumber] = {}
        for (powers, arrays), number in left.terms.items():
            for (other_powers, other_arrays), other_number in right.terms.items():
                merged_powers, is_reduced = _merge_powers(powers, other_powers)
                if is_reduced and not (arrays and other_arrays):
                    _accumulate_term(
                        terms, (merged_powers, arrays or other_arrays), narrow_number(number * other_number)
                    )
                    continue
                partial_product = self.make_monomial(merged_powers, number * other_number)
                if arrays or other_arrays:
                    partial_product = partial_product * self.prover.matrices.multiply_arrays(arrays, other_arrays)
                for term, value in partial_product.terms.items():
                    _accumulate_term(terms, term, value)
        return NormalForm(self, terms)

    def make_monomial(self, powers: Iterable[tuple[Atom, RationalNumber]], number: RationalNumber = 1) -> NormalForm:
        """Return `number` times the `powers` of distinct atoms, with each exponent reduced to its normal range."""
        reduced_powers: list[tuple[Atom, RationalNumber]] = []
        extra_factors: list[NormalForm] = []
        for atom, power in powers:
            if atom.kind == "group" and power > 0:
                extra_factors.append(atom.args[0] ** int(power))
                continue
            if atom.kind == "indicator":
                power = int(power != 0)
            elif atom.power_reduction and not 0 <= power < atom.power_reduction[0]:
                quotient, power = divmod(power, atom.power_reduction[0])
                extra_factors.append(atom.power_reduction[1] ** int(quotient))
            if power:
                reduced_powers.append((atom, narrow_number(power)))
        return self.multiply_forms(
            [NormalForm(self, {(tuple(sorted(reduced_powers)), ()): narrow_number(number)}), *extra_factors]
        )

    def raise_to_integer_power(self, base: NormalForm, exponent: int) -> NormalForm:
        if exponent < 0:
            base, exponent = self.reciprocal(base), -exponent
        if exponent == 1:
            return base
        if (
            base.coefficient_bit_length * exponent > MAX_COEFFICIENT_BITS
            or math.comb(len(base.terms), 2) * exponent**2 > MAX_EXPANSION_STEPS
        ):
            if base.has_arrays:
                raise UndecidedError("the power is too large")
            if exponent > 2:
                return self.make_monomial([(self.make_atom("unexpanded", base), exponent)])
        if len(base.terms) == 1 and not base.has_arrays and exponent:
            [((powers, _), number)] = base.terms.items()
            return self.make_monomial(((atom, power * exponent) for atom, power in powers), number**exponent)
        self.budget.consume_cost(exponent)
        return self.multiply_forms([base] * exponent)

    def reciprocal(self, form: NormalForm) -> NormalForm:
        return self.prover.matrices.inverse(form) if form.has_arrays else self.invert_scalar(form)

    def invert_scalar(self, form: NormalForm) -> NormalForm:
        """Return `1 / form` for a `form` with no arrays. Raise `UndecidedError` if it is zero."""
        number, powers = self.factorize_form(form)
        if not number:
            raise UndecidedError("division by zero")
        return self.make_monomial(((atom, -power) for atom, power in powers.items()), divide_exactly(1, number))

    # Fractions and factors

    def clear_denominators(self, form: NormalForm) -> tuple[NormalForm, dict[Atom, RationalNumber]]:
        """Return the numerator of `form` over a common denominator, and the (negative) powers of the groups in that
        denominator.
        """
        denominator: dict[Atom, RationalNumber] = {}
        while group := next((atom for atom in form.iter_atoms() if atom.kind == "group"), None):
            coefficients = form.group_by_power(group)
            min_power = min(coefficients)
            denominator[group] = denominator.get(group, 0) + min_power
            form = self.add(
                coefficient * group.args[0] ** int(power - min_power) for power, coefficient in coefficients.items()
            )
        return form, denominator

    def factorize_form(self, form: NormalForm) -> Factorization:
        """Return the irreducible factors of the scalar `form`. Raise `UndecidedError` if it has arrays."""
        if form.has_arrays:
            raise UndecidedError("an array has no scalar factors")
        if len(form.terms) == 1:
            [((powers, _), number)] = form.terms.items()
            return number, dict(powers)
        if form not in self._factorizations:
            numerator, denominator = self.clear_denominators(form)
            number, numerator_factors = self._factorize_polynomial(numerator) if numerator else (0, {})
            merged_powers = _merge_powers(tuple(numerator_factors.items()), tuple(denominator.items()))[0]
            self._factorizations[form] = number, dict(merged_powers) if number else {}
        return self._factorizations[form]

    def _factorize_polynomial(self, form: NormalForm) -> Factorization:
        atoms = sorted(set(form.iter_atoms()))
        rows = [[exponents.get(atom, 0) for atom in atoms] for exponents in (dict(powers) for powers, _ in form.terms)]
        columns = list(zip(*rows, strict=True))
        min_powers = [min(column) for column in columns]
        factors = {atom: min_power for atom, min_power in zip(atoms, min_powers, strict=True) if min_power}
        if len(rows) == 1:
            return next(iter(form.terms.values())), factors
        exponent_scales = [math.lcm(*(power.denominator for power in column)) for column in columns]
        scale = math.lcm(*(number.denominator for number in form.terms.values()))
        polynomial = {
            tuple(
                int((power - min_power) * exponent_scale)
                for power, min_power, exponent_scale in zip(row, min_powers, exponent_scales, strict=True)
            ): int(coefficient * scale)
            for row, coefficient in zip(rows, form.terms.values(), strict=True)
        }
        content, irreducible_factors = self._compute_irreducible_factors(polynomial, len(atoms))
        for factor, multiplicity in irreducible_factors:
            terms: dict[Term, RationalNumber] = {
                (
                    tuple(
                        (atom, divide_exactly(exponent, exponent_scale))
                        for atom, exponent, exponent_scale in zip(atoms, row, exponent_scales, strict=True)
                        if exponent
                    ),
                    (),
                ): number
                for row, number in factor.items()
            }
            sign = 1 if terms[max(terms)] > 0 else -1
            content *= sign**multiplicity
            factors[self.make_atom("group", NormalForm(self, terms) * sign)] = multiplicity
        return divide_exactly(content, scale), factors

    def _compute_irreducible_factors(
        self, polynomial: dict[tuple[int, ...], int], variable_count: int
    ) -> tuple[int, list[tuple[dict[tuple[int, ...], int], int]]]:
        degree = max(map(sum, polynomial))
        self.budget.consume_cost(len(polynomial) * variable_count)
        if not 1 < degree <= MAX_FACTORED_DEGREE:
            content = math.gcd(*polynomial.values())
            return content, [({row: number // content for row, number in polynomial.items()}, 1)]
        self.budget.consume_cost(degree * len(polynomial))
        # Over the integers, python-flint overflows when it sorts factors with long coefficients.
        unit, factors = fmpq_mpoly_ctx.get(("x", variable_count)).from_dict(polynomial).factor()
        return int(unit), [
            ({tuple(map(int, row)): int(number) for row, number in factor.to_dict().items()}, int(multiplicity))
            for factor, multiplicity in factors
        ]

    def canonicalize_form(self, form: NormalForm) -> NormalForm:
        """Return the rational function `form` in lowest terms, which is unique."""
        if len(form.terms) < 2 or all(atom.kind != "group" for atom in form.iter_atoms()):
            return form
        if form.has_arrays:
            return self.add(
                self.canonicalize_form(coefficient) * self.prover.matrices.multiply_arrays(arrays, ())
                for arrays, coefficient in self.group_by_arrays(form).items()
            )
        number, powers = self.factorize_form(form)
        return self.make_monomial(powers.items(), number) if number else self.zero

    def group_by_arrays(self, form: NormalForm) -> dict[ArrayFactors, NormalForm]:
        """Return the scalar coefficient of each product of arrays in `form`."""
        groups: dict[ArrayFactors, dict[Term, RationalNumber]] = {}
        for (powers, arrays), number in form.terms.items():
            groups.setdefault(arrays, {})[powers, ()] = number
        return {arrays: NormalForm(self, terms) for arrays, terms in groups.items()}

    def split_content(self, form: NormalForm) -> tuple[RationalNumber, NormalForm]:
        """Return the content of `form` and its primitive part, which has coprime integer coefficients and a positive
        leading one.
        """
        numbers = form.terms.values()
        content = Fraction(
            math.gcd(*(number.numerator for number in numbers)), math.lcm(*(number.denominator for number in numbers))
        )
        content *= 1 if form.terms[max(form.terms)] > 0 else -1
        return narrow_number(content), form * (1 / content)

    def unwrap_group(self, atom: Atom) -> NormalForm:
        """Return the polynomial of a `group` atom, or the form of any other `atom`."""
        return atom.args[0] if atom.kind == "group" else atom.form

    def is_identically_zero(self, form: NormalForm) -> bool:
        """Return whether `form` is zero once its denominators, or its inverses, are cleared."""
        return self.prover.matrices.is_zero_matrix(form) if form.has_arrays else not self.clear_denominators(form)[0]

    # Variables and substitution

    def make_variable(self, domain: NormalForm, shape: Shape = SCALAR_SHAPE) -> Atom:
        """Return a fresh variable. `domain` is its argument, so the bounds stay attached to the atom."""
        self._variable_count += 1
        return self.make_atom("variable", domain, tag=self._variable_count, shape=shape)

    def make_unknown(self, shape: Shape = SCALAR_SHAPE) -> Atom:
        """Return a fresh, unconstrained variable."""
        return self.make_variable(self.apply_operator("anything", []), shape)

    def get_bound_variables(self, binder: Atom) -> list[Atom]:
        return [atom for arg in binder.args[1:] for atom in arg.iter_atoms()]

    def canonicalize_variables(self, body: NormalForm, variables: Sequence[Atom]) -> tuple[NormalForm, list[Atom]]:
        """Rename `variables` in `body` by binder depth and position, so that alpha-equivalent binders are one atom."""
        depth = 1 + max((atom.binder_depth for atom in (*body.iter_atoms(), *variables)), default=0)
        renamed_variables = [
            self.make_atom("variable", *variable.args, tag=(depth, variable_index), shape=variable.shape)
            for variable_index, variable in enumerate(variables)
        ]
        return self.substitute_atoms(
            body,
            {
                source_variable: renamed_variable.form
                for source_variable, renamed_variable in zip(variables, renamed_variables, strict=True)
            },
        ), renamed_variables

    def bind_variables(
        self, kind: str, body: NormalForm, variables: Sequence[Atom], shape: Shape = SCALAR_SHAPE
    ) -> NormalForm:
        """Return the binder of `kind` over `variables` around `body`, without simplification."""
        body, renamed_variables = self.canonicalize_variables(self.canonicalize_form(body), variables)
        return self.make_atom(
            kind, body, *(variable.form for variable in renamed_variables), shape=shape, is_binder=True
        ).form

    def open_binder(
        self, binder: Atom, map_domain: Callable[[NormalForm], NormalForm] = lambda form: form
    ) -> tuple[NormalForm, list[Atom]]:
        """Return the body of `binder` at fresh variables, and those variables. `map_domain`
        transforms their domains.
        """
        bound_variables = self.get_bound_variables(binder)
        fresh_variables = [
            self.make_variable(map_domain(variable.args[0]), variable.shape) for variable in bound_variables
        ]
        return self.substitute_atoms(
            binder.args[0],
            {
                bound_variable: fresh_variable.form
                for bound_variable, fresh_variable in zip(bound_variables, fresh_variables, strict=True)
            },
        ), fresh_variables

    def _close_binder(self, template: Atom, body: NormalForm, variables: Sequence[Atom]) -> NormalForm:
        """Return a binder of the same kind as `template` around `body`."""
        if rule := self.rules.binder_rules.get(template.kind):
            return rule(body, variables)
        return self.bind_variables(template.kind, body, variables, template.shape)

    def substitute_atoms(self, form: NormalForm, values: Mapping[Atom, NormalForm]) -> NormalForm:
        """Replace the symbols and variables in `form` that are keys of `values`."""
        replaced_atoms = frozenset(values)
        if replaced_atoms.isdisjoint(form.free_variables):
            return form
        return self.renormalize_form(
            form, lambda atom: atom.form if replaced_atoms.isdisjoint(atom.free_variables) else values.get(atom)
        )

    def renormalize_form(
        self, form: NormalForm, find_replacement: Callable[[Atom], NormalForm | None] = lambda _: None
    ) -> NormalForm:
        """Normalize `form` again under the current facts, replacing each atom for which `find_replacement` returns a
        form.
        """
        cache: dict[Atom, NormalForm] = {}

        def visit_atom(atom: Atom) -> NormalForm:
            if atom not in cache:
                self.budget.consume_cost(2)
                if (replacement := find_replacement(atom)) is not None:
                    cache[atom] = replacement
                elif atom.kind in LEAF_KINDS:
                    cache[atom] = atom.form
                elif atom.is_binder:
                    body, variables = self.open_binder(atom, visit_form)
                    cache.update((variable, variable.form) for variable in variables)
                    cache[atom] = self._close_binder(atom, visit_form(body), variables)
                else:
                    cache[atom] = self.apply_operator(
                        atom.kind, [visit_form(arg) for arg in atom.args], atom.tag, atom.shape
                    )
            return cache[atom]

        def visit_term(term: Term, number: RationalNumber) -> NormalForm:
            unchanged_powers, changed_factors = [], []
            exponents: dict[NormalForm, NormalForm] = {}
            for atom, power in term[0]:
                if atom.kind in POWER_KINDS and find_replacement(atom) is None:
                    # Combine the powers of one base first: x^n / x^k is defined at x = 0 if n >= k.
                    base, *exponent_terms = map(visit_form, atom.args)
                    exponents[base] = exponents.get(base, self.zero) + self.multiply_forms(exponent_terms) * power
                elif (replacement := visit_atom(atom)) is atom.form:
                    unchanged_powers.append((atom, power))
                else:
                    changed_factors.append(
                        replacement if power == 1 else self.prover.functions.raise_to_power(replacement, power)
                    )
            if not changed_factors and not exponents and not term[1]:
                return NormalForm(self, {term: number})
            for base, exponent in exponents.items():
                if not base:
                    self.prover.functions.require_nonnegative_exponent(exponent)
            changed_factors += [
                self.prover.functions.raise_to_power(base, exponent) for base, exponent in exponents.items()
            ]
            return self.multiply_forms(
                [NormalForm(self, {(tuple(unchanged_powers), ()): number}), *changed_factors, *map(visit_atom, term[1])]
            )

        def visit_form(form: NormalForm) -> NormalForm:
            return self.add([visit_term(term, number) for term, number in form.terms.items()])

        return visit_form(form)


def _accumulate_term(terms: dict[Term, RationalNumber], term: Term, number: RationalNumber) -> None:
    if term not in terms:
        terms[term] = number
    elif total := terms[term] + number:
        terms[term] = narrow_number(total)
    else:
        del terms[term]


def _merge_powers(left: AtomPowers, right: AtomPowers) -> tuple[AtomPowers, bool]:
    """Return the product of `left` and `right`, and whether every exponent is known to be in its normal range."""
    if not left or not right:
        return left or right, True
    powers, is_reduced = dict(left), True
    for atom, power in right:
        if atom not in powers:
            powers[atom] = power
        elif total := powers[atom] + power:
            powers[atom] = narrow_number(total)
            is_reduced = is_reduced and not atom.power_reduction and atom.kind != "indicator"
        else:
            del powers[atom]
    return tuple(sorted(powers.items())), is_reduced
