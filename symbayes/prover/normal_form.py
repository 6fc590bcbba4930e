"""The normal form: a sum of terms, each a coefficient, commuting powers of atoms, and an ordered product of arrays."""

from collections.abc import Hashable, Iterator
from fractions import Fraction

from symbayes.analysis import SCALAR_SHAPE, Shape
from symbayes.expr import serialize
lazy from symbayes.prover.ring import Ring

type RationalNumber = int | Fraction
type AtomPowers = tuple[tuple[Atom, RationalNumber], ...]
type ArrayFactors = tuple[Atom, ...]
"""The factors of a non-commutative product, in order. The empty tuple is 1, or the identity matrix."""
type Term = tuple[AtomPowers, ArrayFactors]
CONSTANT_TERM: Term = ((), ())


class UndecidedError(Exception):
    """The procedure exceeded its budget or evaluated an undefined value. The error implies nothing about the claim."""


class Atom(int):
    """An indeterminate of the ring. The ring interns and numbers its atoms, so they compare as integers."""

    kind: str
    tag: Hashable
    args: tuple[NormalForm, ...]
    form: NormalForm
    free_variables: frozenset[Atom]
    """The symbols and unbound variables that occur in the atom."""
    binder_depth: int
    """The nesting depth of binders in the atom."""
    shape: Shape = SCALAR_SHAPE
    is_binder = False
    """Whether `args` is a body followed by the variables bound in it."""
    power_reduction: tuple[int, NormalForm] | None = None
    """An exponent, and the simpler value of the atom to that exponent: 1 for a square root, 2 for an absolute value."""

    @property
    def is_piecewise(self) -> bool:
        """Whether the formula of the atom depends on the sign of its argument."""
        return self.kind == "abs" or self.tag in ("zero", "positive")


class NormalForm:
    """An immutable polynomial in atoms. Equal forms have equal values; the converse requires
    `Ring.is_identically_zero`.
    """

    __slots__ = ("_free_variables", "_hash", "ring", "terms")

    def __init__(self, ring: Ring, terms: dict[Term, RationalNumber]) -> None:
        self.ring, self.terms = ring, terms
        self._hash: int | None = None
        self._free_variables: frozenset[Atom] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NormalForm) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __repr__(self) -> str:
        def format_atom(atom: Atom) -> str:
            return f"{atom.kind}[{serialize(atom.tag)}]{list(atom.args) or ''}".replace("[None]", "")

        def format_term(term: Term) -> str:
            return " ".join([*(f"{format_atom(atom)}^{power}" for atom, power in term[0]), *map(format_atom, term[1])])

        return " + ".join(f"{number} {format_term(term)}" for term, number in self.terms.items()) or "0"

    def __add__(self, other: NormalForm | RationalNumber) -> NormalForm:
        return self.ring.add((self, self.ring.convert_to_form(other)))

    __radd__ = __add__

    def __neg__(self) -> NormalForm:
        return self * -1

    def __sub__(self, other: NormalForm | RationalNumber) -> NormalForm:
        return self + -other

    def __rsub__(self, other: RationalNumber) -> NormalForm:
        return -self + other

    def __mul__(self, other: NormalForm | RationalNumber) -> NormalForm:
        if isinstance(other, NormalForm):
            return self.ring.multiply(self, other)
        if other == 1:
            return self
        return NormalForm(
            self.ring, {term: narrow_number(number * other) for term, number in self.terms.items()} if other else {}
        )

    __rmul__ = __mul__

    def __truediv__(self, other: NormalForm | RationalNumber) -> NormalForm:
        return self * self.ring.reciprocal(self.ring.convert_to_form(other))

    def __rtruediv__(self, other: RationalNumber) -> NormalForm:
        return self.ring.reciprocal(self) * other

    def __pow__(self, exponent: int) -> NormalForm:
        return self.ring.raise_to_integer_power(self, exponent)

    @property
    def rational_value(self) -> RationalNumber | None:
        """The value of a form that is a rational number, and else `None`."""
        return self.terms.get(CONSTANT_TERM) if len(self.terms) == 1 else None if self.terms else 0

    @property
    def coefficient_bit_length(self) -> int:
        """The bit length of the longest coefficient; 0 for 1 and -1."""
        return (
            max([abs(number.numerator * number.denominator) for number in self.terms.values()], default=1).bit_length()
            - 1
        )

    @property
    def constant_term(self) -> RationalNumber:
        return self.terms.get(CONSTANT_TERM, 0)

    @property
    def atom(self) -> Atom | None:
        """The atom that equals the entire form, or `None`."""
        if len(self.terms) != 1:
            return None
        [(powers, arrays)] = self.terms
        first_atom = powers[0][0] if powers else arrays[0] if arrays else None
        return first_atom if first_atom is not None and first_atom.form.terms == self.terms else None

    @property
    def powers(self) -> AtomPowers:
        """The scalar factors of a form with one term."""
        [(powers, _)] = self.terms
        return powers

    @property
    def array_factors(self) -> ArrayFactors:
        """The array factors of a form with one term."""
        [(_, arrays)] = self.terms
        return arrays

    @property
    def factors(self) -> AtomPowers:
        """The scalar factors and then the array factors of a form with one term."""
        return (*self.powers, *((array, 1) for array in self.array_factors))

    @property
    def shape(self) -> Shape:
        """The shape of the value. A multiple of the identity counts as a scalar."""
        arrays = next((arrays for _, arrays in self.terms if arrays), None)
        return (arrays[0].shape[0], arrays[-1].shape[1]) if arrays else SCALAR_SHAPE

    @property
    def kind(self) -> str:
        return atom.kind if (atom := self.atom) else ""

    @property
    def has_arrays(self) -> bool:
        return any(arrays for _, arrays in self.terms)

    @property
    def free_variables(self) -> frozenset[Atom]:
        if self._free_variables is None:
            self._free_variables = frozenset().union(*(atom.free_variables for atom in self.iter_atoms()))
        return self._free_variables

    @property
    def sort_key(self) -> list[tuple[Term, RationalNumber]]:
        """A key that totally orders the forms of one ring."""
        return sorted(self.terms.items())

    def iter_atoms(self) -> Iterator[Atom]:
        """Yield the top-level atoms, with repetitions."""
        for powers, arrays in self.terms:
            for atom, _ in powers:
                yield atom
            yield from arrays

    def collect_atoms(self) -> list[Atom]:
        """Return the distinct atoms at every depth, outermost first."""
        atoms = list(dict.fromkeys(self.iter_atoms()))
        visited_atoms = set(atoms)
        for atom in atoms:
            for inner_atom in (
                inner_atom for arg in atom.args for inner_atom in arg.iter_atoms() if inner_atom not in visited_atoms
            ):
                visited_atoms.add(inner_atom)
                atoms.append(inner_atom)
        return atoms

    def iter_summands(self) -> Iterator[NormalForm]:
        return (NormalForm(self.ring, {term: number}) for term, number in self.terms.items())

    def group_by_power(self, atom: Atom) -> dict[RationalNumber, NormalForm]:
        """Return the coefficient of each power of the scalar `atom`."""
        groups: dict[RationalNumber, dict[Term, RationalNumber]] = {}
        for (powers, arrays), number in self.terms.items():
            other_powers = tuple(pair for pair in powers if pair[0] != atom)
            groups.setdefault(dict(powers).get(atom, 0), {})[other_powers, arrays] = number
        return {power: NormalForm(self.ring, terms) for power, terms in groups.items()}

    def match_linear(self, atom: Atom) -> tuple[NormalForm, NormalForm] | None:
        """Return the coefficient and the intercept if the form is linear in the scalar `atom`, and else `None`."""
        coefficients = self.group_by_power(atom)
        if not {1} <= coefficients.keys() <= {0, 1} or any(
            atom in coefficient.collect_atoms() for coefficient in coefficients.values()
        ):
            return None
        return coefficients[1], coefficients.get(0, self.ring.zero)


def narrow_number(number: RationalNumber) -> RationalNumber:
    """Return `number` as an `int` if it is an integer, since `Fraction` is many times slower."""
    return number if type(number) is int or number.denominator != 1 else number.numerator


def divide_exactly(numerator: RationalNumber, denominator: RationalNumber) -> RationalNumber:
    return narrow_number(Fraction(numerator, denominator))


def get_sort_key(form: NormalForm) -> list[tuple[Term, RationalNumber]]:
    return form.sort_key
