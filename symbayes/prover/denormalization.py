"""Convert a normal form of elementary functions to a tree, term by term."""

from symbayes.expr import ELEMENTWISE_OPS, ONE, TWO, Expr, Op, add, is_op, make_number, make_op, mul
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.ring import POWER_KINDS, WRAPPER_KINDS
from symbayes.prover.scopes import get_symbol_and_role


def add_terms_positive_first(terms: list[Expr]) -> Expr:
    """Return the sum of `terms`, as `b - a` rather than `-a + b`."""
    return add(*(sorted(terms, key=lambda term: is_op(term, "neg")) if len(terms) == 2 else terms))


def from_normal_form(form: NormalForm) -> Expr:
    """Return the tree of `form`. Raise `UndecidedError` if it has an array, a symbolic sum, an indicator or a mean."""
    if form.has_arrays:
        raise UndecidedError("an array remains")
    return add_terms_positive_first([_build_term(term) for term in form.iter_summands()])


def _build_term(term: NormalForm) -> Expr:
    ring, [coefficient] = term.ring, term.terms.values()
    exponents: dict[Expr, NormalForm] = {}
    for atom, power in term.powers:
        base, atom_exponent = _split_power(atom)
        exponents[base] = exponents.get(base, ring.zero) + atom_exponent * power
    numerator, denominator = [make_number(abs(coefficient.numerator))], [make_number(coefficient.denominator)]
    for base, exponent in exponents.items():
        is_in_denominator = base != Op("e") and all(value < 0 for value in exponent.terms.values())
        exponent_expr = from_normal_form(ring.canonicalize_form(-exponent if is_in_denominator else exponent))
        (denominator if is_in_denominator else numerator).append(_build_power(base, exponent_expr))
    fraction = mul(*numerator) / mul(*denominator)
    return -fraction if coefficient < 0 else fraction


def _build_power(base: Expr, exponent: Expr) -> Expr:
    if exponent in (ONE, ONE / TWO):
        return base if exponent == ONE else make_op("sqrt", base)
    return make_op("exp", exponent) if base == Op("e") else base**exponent


def _split_power(atom: Atom) -> tuple[Expr, NormalForm]:
    """Return the base and the exponent of `atom` as a power."""
    ring, args = atom.form.ring, atom.args
    match atom.kind:
        case "exp":
            return Op("e"), args[0]
        case "alternating":
            return -ONE, args[0]
        case kind if kind in (*POWER_KINDS, *WRAPPER_KINDS):
            return from_normal_form(args[0]), ring.multiply_forms(args[1:])
        case "name" if (symbol := get_symbol_and_role(atom)[0]) is not None:
            return symbol, ring.one
        case "factorial" if args[0].constant_term or not all(
            value.denominator == 1 for value in args[0].terms.values()
        ):
            return make_op("gamma", from_normal_form(args[0] + 1)), ring.one
        case kind if kind in (*ELEMENTWISE_OPS, "pi", "index", "call", "binom"):
            return Op(kind, tuple(map(from_normal_form, args))), ring.one
    raise UndecidedError(f"a {atom.kind} remains")
