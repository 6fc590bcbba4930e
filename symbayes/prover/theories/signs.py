"""Infer the possible signs of a form, and whether it is an integer, from its structure and the assumed facts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from typing import NamedTuple

from symbayes.prover.bounds import LinearConstraint, compute_feasible_signs, find_enclosure
from symbayes.prover.normal_form import CONSTANT_TERM, Atom, AtomPowers, NormalForm, RationalNumber, UndecidedError
from symbayes.prover.ring import LEAF_KINDS, POWER_KINDS, WRAPPER_KINDS
from symbayes.prover.rules import apply_first_rule
lazy from symbayes.prover.engine import Prover

SignSet = frozenset[int]
NEGATIVE_SIGNS: SignSet = frozenset({-1})
ZERO_SIGNS: SignSet = frozenset({0})
POSITIVE_SIGNS: SignSet = frozenset({1})
NONNEGATIVE_SIGNS: SignSet = ZERO_SIGNS | POSITIVE_SIGNS
NONPOSITIVE_SIGNS: SignSet = ZERO_SIGNS | NEGATIVE_SIGNS
NONZERO_SIGNS: SignSet = NEGATIVE_SIGNS | POSITIVE_SIGNS
ANY_SIGN: SignSet = NONZERO_SIGNS | ZERO_SIGNS

_SIGNS_BY_KIND = {
    **dict.fromkeys(("exp", "pi", "infinity"), POSITIVE_SIGNS),
    **dict.fromkeys(("abs", "indicator", "prob", "item", "var", "std", "norm", "mutual", "pdf"), NONNEGATIVE_SIGNS),
    **dict.fromkeys(("pm", "alternating"), NONZERO_SIGNS),
    "rank": NONNEGATIVE_SIGNS,
}
_BOUNDS_BY_KIND = {"indicator": (0, 1), "sin": (-1, 1), "cos": (-1, 1), "corr": (-1, 1)}
_LOCALLY_ZERO_KINDS = ("indicator", "unexpanded")
"""The kinds of atom that may be zero on an open set."""
_PIECEWISE_KINDS = (*_LOCALLY_ZERO_KINDS, "abs", "pm", "alternating")
"""The kinds of atom of which a sum may be zero on an open set."""
_UNBOUNDED_KINDS = ("infinity", "naturals", "integers", "reals", "positive_reals", "nonnegative_reals")
_INTEGER_KINDS = ("indicator", "floor", "ceil", "rank", "alternating", "pm")


class Fact(NamedTuple):
    """The statement that `form` has one of `signs`, or is an integer if `signs` is `None`, for all `parameters` that
    satisfy `conditions`.
    """

    form: NormalForm
    signs: SignSet | None
    parameters: tuple[Atom, ...] = ()
    conditions: tuple[Fact, ...] = ()


class SignSolver:
    """The assumed facts, and the signs and integrality that follow from them."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.budget, self.rules, self.ring = prover.budget, prover.rules, prover.ring
        self.facts: list[Fact] = []
        self._pending_hints: list[tuple[NormalForm, Callable[[], SignSet]]] = []
        self._hints: dict[NormalForm, list[tuple[RationalNumber, Callable[[], SignSet]]]] = {}
        self._sign_cache: dict[NormalForm, SignSet] = {}
        self._facts_by_atom: dict[Atom, list[Fact]] = {}

    def assume_facts(self, *facts: Fact) -> None:
        self.facts += facts
        for fact in facts:  # A bound on |x| is also a bound on x.
            for atom in (atom for atom in fact.form.iter_atoms() if atom.kind == "abs"):
                self.facts += [
                    fact._replace(form=axiom.form, signs=axiom.signs) for axiom in self.get_atom_axioms(atom)
                ]
        self._sign_cache, self._facts_by_atom = {}, {}

    @contextmanager
    def assume_temporary_facts(self, *facts: Fact, base_facts: list[Fact] | None = None) -> Iterator[None]:
        """Assume `facts` inside the `with` block, in addition to `base_facts`, which defaults to the current facts."""
        saved_state = self.facts, self._sign_cache, self._facts_by_atom
        self.facts = list(self.facts if base_facts is None else base_facts)
        self.assume_facts(*facts)
        try:
            # A normal form may depend on the facts under which it was computed.
            with self.prover.normalizer.use_empty_cache():
                yield
        finally:
            self.facts, self._sign_cache, self._facts_by_atom = saved_state

    def entails_fact(self, fact: Fact) -> bool:
        return self.is_integer(fact.form) if fact.signs is None else self.infer_signs(fact.form) <= fact.signs

    def is_positive(self, form: NormalForm) -> bool:
        return self.infer_signs(form) <= POSITIVE_SIGNS

    def is_nonnegative(self, form: NormalForm) -> bool:
        return self.infer_signs(form) <= NONNEGATIVE_SIGNS

    def is_nonzero(self, form: NormalForm) -> bool:
        return 0 not in self.infer_signs(form)

    def is_generically_nonzero(self, form: NormalForm) -> bool:
        """Return whether the zeros of `form` are nowhere dense, so that an identity divided by it extends by
        continuity.
        """
        kinds = _PIECEWISE_KINDS if len(form.terms) > 1 else _LOCALLY_ZERO_KINDS
        return all(atom.kind not in kinds for atom in form.iter_atoms()) or self.is_nonzero(form)

    def require_safe_divisor(self, form: NormalForm) -> NormalForm:
        """Return `form`, a divisor that the input does not contain. Raise `UndecidedError` if it may be zero on an open
        set.
        """
        if not self.is_generically_nonzero(form):
            raise UndecidedError("a divisor may vanish on a whole region")
        return form

    def is_integer(self, form: NormalForm) -> bool:
        return all(
            number.denominator == 1 and not arrays and all(self._is_integer_power(*pair) for pair in powers)
            for (powers, arrays), number in form.terms.items()
        )

    def _is_integer_power(self, atom: Atom, power: RationalNumber) -> bool:
        if power < 0 or power.denominator != 1:
            return False
        if atom.kind in ("sum", "prod"):
            return self.is_integer(atom.args[0]) and all(
                is_discrete_domain(variable.args[0]) for variable in self.ring.get_bound_variables(atom)
            )
        if atom.kind in ("abs", "factorial", "power"):
            return all(map(self.is_integer, atom.args)) and (atom.kind != "power" or self.is_nonnegative(atom.args[1]))
        return atom.kind in _INTEGER_KINDS or any(
            fact.signs is None and fact.form == atom.form for fact in self.get_facts(atom)
        )

    def infer_signs(self, form: NormalForm) -> SignSet:
        """Return a superset of the signs that `form` takes where it is defined."""
        if (number := form.rational_value) is not None:
            return POSITIVE_SIGNS if number > 0 else NEGATIVE_SIGNS if number else ZERO_SIGNS
        if form not in self._sign_cache:
            self.budget.consume_cost(5)
            self._sign_cache[form] = ANY_SIGN  # The provisional result, for a cyclic query.
            if not form.has_arrays and not may_be_complex(form):
                methods = (
                    self._infer_signs_from_terms,
                    self._infer_signs_from_enclosure,
                    self.infer_signs_from_hints,
                    self._infer_signs_by_elimination,
                    self._infer_signs_from_factors,
                )
                for method in (*methods, self._infer_signs_from_nonconstant_factors):
                    # An empty set means an empty domain or inconsistent assumptions, so it is replaced by `ANY_SIGN`.
                    self._sign_cache[form] = (self._sign_cache[form] & method(form)) or ANY_SIGN
                    if len(self._sign_cache[form]) == 1:
                        break
        return self._sign_cache[form]

    def add_hint(self, form: NormalForm, get_signs: Callable[[], SignSet]) -> NormalForm:
        """Record `get_signs` for `form`, whose signs cannot be inferred from its expansion, as in a sum of squares.
        Return `form`.
        """
        if len(form.terms) > 1:
            self._pending_hints.append((form, get_signs))
        return form

    def infer_signs_from_hints(self, form: NormalForm) -> SignSet:
        """Return the signs that `add_hint` has recorded for a multiple of `form`."""
        if len(form.terms) < 2:
            return ANY_SIGN
        while self._pending_hints:
            hinted_form, get_signs = self._pending_hints.pop()
            content, primitive_part = self.ring.split_content(hinted_form)
            self._hints.setdefault(primitive_part, []).append((content, get_signs))
        content, primitive_part = self.ring.split_content(form)
        hinted_signs = (
            get_signs() if content * hinted_content > 0 else negate_signs(get_signs())
            for hinted_content, get_signs in self._hints.get(primitive_part, ())
        )
        return ANY_SIGN.intersection(*hinted_signs)

    def _infer_signs_from_terms(self, form: NormalForm) -> SignSet:
        if atom := form.atom:
            return self.infer_atom_signs(atom)
        return add_signs(self._infer_product_signs(powers, number) for (powers, _), number in form.terms.items())

    def _infer_product_signs(self, powers: AtomPowers, number: RationalNumber = 1) -> SignSet:
        result = POSITIVE_SIGNS if number > 0 else NEGATIVE_SIGNS
        for atom, power in powers:
            signs = self.infer_signs(self.ring.unwrap_group(atom))
            if power % 2 != 1:
                signs = frozenset(map(abs, signs))
            # A denominator is nonzero. The reciprocal of a factorial may be zero, in a binomial coefficient.
            result = multiply_signs(
                (result, (signs - ZERO_SIGNS or ANY_SIGN) if power < 0 and atom.kind != "factorial" else signs)
            )
        return result

    def infer_atom_signs(self, atom: Atom) -> SignSet:
        """Return the signs of `atom` that follow from its kind and the signs of its arguments."""
        if rule := self.rules.atom_sign_rules.get(atom.kind):
            return rule(atom)
        match atom.kind:
            case "abs" | "root":
                return frozenset(map(abs, self.infer_signs(atom.args[0])))
            case "power":
                base_signs = self.infer_signs(atom.args[0])
                return (
                    POSITIVE_SIGNS
                    if base_signs == POSITIVE_SIGNS
                    else NONNEGATIVE_SIGNS
                    if base_signs <= NONNEGATIVE_SIGNS
                    else base_signs | NONZERO_SIGNS
                )
            case "log":
                return self.infer_signs(atom.args[0] - 1)
            case "factorial":
                return POSITIVE_SIGNS if self.is_positive(atom.args[0] + 1) else ANY_SIGN
            case "erf" | "arctan" | "unexpanded":
                return self.infer_signs(atom.args[0])
            case "prod":
                body_signs = self.infer_signs(atom.args[0])
                return body_signs | POSITIVE_SIGNS if body_signs <= NONNEGATIVE_SIGNS else body_signs | NONZERO_SIGNS
            case "sum":
                return self.infer_sum_signs(self.infer_signs(atom.args[0]), self.ring.get_bound_variables(atom))
        return _SIGNS_BY_KIND.get(atom.kind, ANY_SIGN)

    def infer_sum_signs(self, signs: SignSet, variables: list[Atom]) -> SignSet:
        """Return the signs of a sum or an integral over `variables` whose body has `signs`."""
        if signs >= NONZERO_SIGNS:
            return ANY_SIGN
        return multiply_signs((signs, *(self._infer_measure_signs(variable.args[0]) for variable in variables)))

    def _infer_measure_signs(self, domain: NormalForm) -> SignSet:
        """Return the signs of the sum or integral of 1 over `domain`."""
        if (bounds := get_bounds(domain)) is None:
            return {"values": POSITIVE_SIGNS, "continuum": POSITIVE_SIGNS, "indefinite": ANY_SIGN}.get(
                domain.kind, NONNEGATIVE_SIGNS
            )
        if domain.kind == "range":
            return POSITIVE_SIGNS if self.is_ordered(*bounds) else NONNEGATIVE_SIGNS
        return (
            self.infer_signs(bounds[1] - bounds[0])
            if is_finite(domain)
            else POSITIVE_SIGNS
            if self.is_ordered(*bounds)
            else ANY_SIGN
        )

    def is_ordered(self, lower: NormalForm, upper: NormalForm) -> bool:
        """Return whether `lower <= upper`, where either may be infinite."""
        return (-lower).kind == "infinity" or upper.kind == "infinity" or self.is_nonnegative(upper - lower)

    def _infer_signs_from_enclosure(self, form: NormalForm) -> SignSet:
        ball = None if form.free_variables else find_enclosure(form)
        return ANY_SIGN if ball is None else POSITIVE_SIGNS if ball > 0 else NEGATIVE_SIGNS if ball < 0 else ANY_SIGN

    def _infer_signs_from_factors(self, form: NormalForm) -> SignSet:
        if len(form.terms) == 1:
            return ANY_SIGN
        number, powers = self.ring.factorize_form(form)
        if not number:
            return ZERO_SIGNS
        return self._infer_product_signs(tuple(powers.items()), number)

    def _infer_signs_from_nonconstant_factors(self, form: NormalForm) -> SignSet:
        """Return the signs of `form` from the factors of its nonconstant part, as in `1 + (1 - p) e^t`."""
        if len(form.terms) < 3 or not form.constant_term:
            return ANY_SIGN
        return add_signs(
            (
                self._infer_signs_from_factors(form - form.constant_term),
                POSITIVE_SIGNS if form.constant_term > 0 else NEGATIVE_SIGNS,
            )
        )

    def _infer_signs_by_elimination(self, form: NormalForm) -> SignSet:
        """Return the signs of `form` by treating each product of atoms as an unknown, and eliminating the unknowns from
        the facts that are relevant to `form`.
        """
        atoms = list(dict.fromkeys(form.iter_atoms()))
        facts: dict[Fact, None] = {}
        for atom in atoms:
            for fact in self.get_facts(atom):
                if fact.signs is not None and fact not in facts:
                    facts[fact] = None
                    atoms += [
                        related_atom
                        for related_atom in dict.fromkeys(fact.form.iter_atoms())
                        if related_atom not in atoms
                    ]
        if not facts:
            return ANY_SIGN
        constraints = [
            constraint for fact in facts for constraint in self._iter_constraints(fact.form, fact.signs or ANY_SIGN)
        ]
        for term in dict.fromkeys(
            term for linear_form in (form, *(fact.form for fact in facts)) for term in linear_form.terms
        ):
            if term != CONSTANT_TERM and not may_be_complex(monomial := NormalForm(self.ring, {term: 1})):
                constraints += self._iter_constraints(
                    monomial,
                    self.infer_atom_signs(term_atom)
                    if (term_atom := monomial.atom)
                    else self._infer_product_signs(term[0]),
                )
        signs = compute_feasible_signs(form.terms, constraints, self.budget.consume_cost)
        nonzero_facts = (
            fact
            for fact in facts
            if fact.signs == NONZERO_SIGNS or (fact.signs == POSITIVE_SIGNS and len(fact.form.terms) == 1)
        )
        if 0 in signs and any(self._shares_all_factors(form, fact.form) for fact in nonzero_facts):
            return signs - ZERO_SIGNS
        return signs

    def _shares_all_factors(self, form: NormalForm, multiple: NormalForm) -> bool:
        """Return whether each factor of `form` is a factor of `multiple`. `x^(n-1)` need not have the factor `x`, since
        `0^0 = 1`.
        """
        (number, factors), (_, multiple_factors) = self.ring.factorize_form(form), self.ring.factorize_form(multiple)
        return (
            bool(number)
            and factors.keys() <= multiple_factors.keys()
            and all(atom.kind not in POWER_KINDS for atom in multiple_factors)
        )

    def _iter_constraints(self, form: NormalForm, signs: SignSet) -> Iterator[LinearConstraint]:
        for side, allowed_signs in ((form, NONNEGATIVE_SIGNS), (-form, NONPOSITIVE_SIGNS)):
            if signs <= allowed_signs:
                is_strict_integer = 0 not in signs and self.is_integer(side)
                yield (side - 1 if is_strict_integer else side).terms, 0 not in signs and not is_strict_integer

    def get_facts(self, atom: Atom) -> list[Fact]:
        """Return the ground facts in which `atom` occurs at the top level."""
        if atom not in self._facts_by_atom:
            facts = self._facts_by_atom[atom] = [
                fact for fact in self.facts if not fact.parameters and atom in fact.form.iter_atoms()
            ]
            facts += self.get_atom_axioms(atom)
            for fact in self.facts:
                for values in self.iter_instantiations(fact.form, fact.parameters, atom) if fact.parameters else ():
                    if self.are_conditions_met(fact.conditions, values):
                        facts.append(Fact(self.ring.substitute_atoms(fact.form, values), fact.signs))
        return self._facts_by_atom[atom]

    def are_conditions_met(self, conditions: tuple[Fact, ...], values: dict[Atom, NormalForm]) -> bool:
        """Return whether each of `conditions` follows once `values` are substituted."""
        return all(
            self.entails_fact(Fact(self.ring.substitute_atoms(condition.form, values), condition.signs))
            for condition in conditions
        )

    def get_atom_axioms(self, atom: Atom) -> list[Fact]:
        """Return the facts about `atom` that hold under any assumptions."""
        if (axioms := apply_first_rule(self.rules.axiom_rules, atom)) is not None:
            return axioms
        if atom.kind in _BOUNDS_BY_KIND:
            lower, upper = _BOUNDS_BY_KIND[atom.kind]
            return [Fact(atom.form - lower, NONNEGATIVE_SIGNS), Fact(upper - atom.form, NONNEGATIVE_SIGNS)]
        if atom.kind in ("erf", "arctan"):
            bound = self.ring.one if atom.kind == "erf" else self.ring.make_atom("pi").form / 2
            return [Fact(bound + atom.form, POSITIVE_SIGNS), Fact(bound - atom.form, POSITIVE_SIGNS)]
        if atom.kind == "floor":
            fraction = atom.args[0] - atom.form
            return [Fact(fraction, NONNEGATIVE_SIGNS), Fact(1 - fraction, POSITIVE_SIGNS)]
        if atom.kind == "abs":
            return [
                Fact(atom.form - atom.args[0], NONNEGATIVE_SIGNS),
                Fact(atom.form + atom.args[0], NONNEGATIVE_SIGNS),
            ]
        if atom.kind == "variable" and (neighborhood := atom.args[0].atom) and neighborhood.kind == "near":
            # Strict inequalities at the point of a derivative also hold in a neighborhood of that point.
            point = neighborhood.args[0].atom
            facts = self.get_facts(point) if point and point.kind in LEAF_KINDS else []
            return [
                Fact(self.ring.substitute_atoms(fact.form, {point: atom.form}), fact.signs)
                for fact in facts
                if point and fact.signs and 0 not in fact.signs
            ]
        if atom.kind != "variable" or (bounds := get_bounds(atom.args[0])) is None:
            return []
        is_discrete = atom.args[0].kind == "range"
        if not is_discrete and not self.is_ordered(*bounds):
            return []
        # The endpoints of an interval have measure zero in an integral.
        distances = (distance for distance in (atom.form - bounds[0], bounds[1] - atom.form) if is_finite(distance))
        integer_facts = [Fact(atom.form, None)] if is_discrete else []
        return [
            *integer_facts,
            *(Fact(distance, NONNEGATIVE_SIGNS if is_discrete else POSITIVE_SIGNS) for distance in distances),
        ]

    def iter_instantiations(
        self, pattern: NormalForm, parameters: tuple[Atom, ...], atom: Atom
    ) -> Iterator[dict[Atom, NormalForm]]:
        """Yield the values of `parameters`, among the indices and arguments of `atom`, that map an atom of `pattern` to
        `atom`.
        """
        candidates = [
            candidate
            for candidate in dict.fromkeys(pattern.iter_atoms())
            if (candidate.kind, candidate.tag) == (atom.kind, atom.tag)
        ]
        if not (
            candidates := [candidate for candidate in candidates if candidate.free_variables.issuperset(parameters)]
        ):
            return
        applications = [
            candidate for candidate in atom.form.collect_atoms() if candidate.kind in ("index", "entry", "call", "item")
        ]
        arguments = dict.fromkeys(
            arg for candidate in applications for arg in candidate.args[1:] if arg.free_variables <= atom.free_variables
        )
        for selected_arguments in product(arguments, repeat=len(parameters)):
            self.budget.consume_cost(5)
            values = dict(zip(parameters, selected_arguments, strict=True))
            if all(value.has_arrays == candidate.form.has_arrays for candidate, value in values.items()):
                with suppress(UndecidedError):
                    if any(
                        self.ring.substitute_atoms(generic_atom.form, values) == atom.form
                        for generic_atom in candidates
                    ):
                        yield values


def add_signs(terms: Iterable[SignSet]) -> SignSet:
    result = ZERO_SIGNS
    for signs in terms:
        pairs = list(product(result, signs))
        if any(a * b < 0 for a, b in pairs):
            return ANY_SIGN
        result = frozenset(a or b for a, b in pairs)
    return result


def multiply_signs(factors: Iterable[SignSet]) -> SignSet:
    result = POSITIVE_SIGNS
    for signs in factors:
        result = frozenset(a * b for a, b in product(result, signs))
    return result


def negate_signs(signs: SignSet) -> SignSet:
    return frozenset(-sign for sign in signs)


def may_be_complex(form: NormalForm) -> bool:
    """Return whether `form` has a split power of a base that may be negative, which need not be real."""
    return any(
        atom.kind == "wild" or (atom.kind in WRAPPER_KINDS and may_be_complex(atom.args[0]))
        for atom in form.iter_atoms()
    )


def get_bounds(domain: NormalForm) -> tuple[NormalForm, NormalForm] | None:
    """Return the bounds of `domain` if it is a range or an interval, and else `None`."""
    atom = domain.atom
    return (atom.args[0], atom.args[1]) if atom and atom.kind in ("range", "span") else None


def is_finite(form: NormalForm) -> bool:
    """Return `False` if `form` is infinite, or is a domain that is known to be unbounded."""
    if form.kind in ("members", "region"):
        return all(atom.kind not in _UNBOUNDED_KINDS for atom in form.collect_atoms())
    return all(atom.kind != "infinity" for part in get_bounds(form) or (form,) for atom in part.iter_atoms())


def is_discrete_domain(domain: NormalForm) -> bool:
    """Return whether `domain` is the domain of a sum rather than of an integral."""
    return domain.kind not in ("span", "continuum", "region", "indefinite")
