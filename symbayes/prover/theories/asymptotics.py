"""Asymptotic expansions of normal forms, with rigorous error terms.

The variable is written in terms of `X`, which tends to infinity. An order of growth `G` stands for `exp(G)`. It is a
linear combination of products of powers of the scales `X`, `log X`, `log log X`, ..., so `X^2` has the order `2 log X`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from symbayes.prover.normal_form import Atom, NormalForm, RationalNumber, UndecidedError
from symbayes.prover.ring import WRAPPER_KINDS
from symbayes.prover.theories.signs import (
    ANY_SIGN,
    NEGATIVE_SIGNS,
    NONPOSITIVE_SIGNS,
    POSITIVE_SIGNS,
    ZERO_SIGNS,
    SignSet,
    is_finite,
)
lazy from symbayes.prover.engine import Prover

MAX_EXPANSION_TERMS = 4
_SCALE_COUNT = 4
_DECAY_BOUND_DEGREE = 8
"""A double exponential decay is bounded by `exp(-X^n)`. Any `n` is sound."""


class AsymptoticTerm(NamedTuple):
    order: NormalForm
    coefficient: NormalForm
    """A constant, which may be zero for some values of the parameters."""


class AsymptoticExpansion(NamedTuple):
    terms: tuple[AsymptoticTerm, ...]
    """The terms, sorted by decreasing order."""
    error_order: NormalForm | None = None
    """The order of a bound on the remainder, or `None` if there is no remainder."""

    @property
    def order(self) -> NormalForm | None:
        """The order of a bound on the function, or `None` if it is eventually zero."""
        return self.terms[0].order if self.terms else self.error_order


class AsymptoticExpander:
    """Expands forms as one variable tends to a point. The methods raise `UndecidedError` if no expansion is known."""

    def __init__(self, prover: Prover, variable: Atom, point: NormalForm, side: int) -> None:
        """Initialize the expander. `side` is 1 if `variable` approaches a finite `point` from above, and -1 if from
        below.
        """
        self.budget, self.ring, self.signs = prover.budget, prover.ring, prover.signs
        self.functions, self.sums, self.derivatives = prover.functions, prover.sums, prover.derivatives
        self.variable = variable
        self._scales = [self.ring.make_atom("scale", tag=depth) for depth in range(_SCALE_COUNT)]
        self.log_order, self.log_log_order = (scale.form for scale in self._scales[1:3])
        """The orders of `X` and of `log X`."""
        if is_finite(point):
            expansion = self._collect_terms(
                [
                    AsymptoticTerm(self.ring.zero, point),
                    AsymptoticTerm(-self.log_order, self.ring.convert_to_form(side)),
                ]
            )
        else:
            expansion = AsymptoticExpansion(
                (AsymptoticTerm(self.log_order, self.ring.convert_to_form(get_direction(point))),)
            )
        self.jacobian_order = self.log_order * (-2 if is_finite(point) else 0)
        """The order of the derivative of `variable` by `X`."""
        self._atom_expansions = {variable: expansion}

    def expand_form(self, form: NormalForm) -> AsymptoticExpansion:
        if form.has_arrays:
            raise UndecidedError("an array has no asymptotic expansion")
        return self._add_expansions(map(self._expand_term, form.iter_summands()))

    def compute_limit(self, form: NormalForm) -> NormalForm:
        """Return the limit of `form`, which may be infinite."""
        expansion = self.expand_form(form)
        if expansion.order is None or (signs := self.infer_order_signs(expansion.order)) == NEGATIVE_SIGNS:
            return self.ring.zero
        if signs == ZERO_SIGNS and expansion.terms:
            return expansion.terms[0].coefficient
        if signs == POSITIVE_SIGNS and (sign := self.find_sign(expansion)):
            return self.ring.make_atom("infinity").form * sign
        raise UndecidedError("the leading term does not decide the limit")

    def find_sign(self, expansion: AsymptoticExpansion) -> int | None:
        """Return the eventual sign of `expansion`, or `None` if the sign is unknown or zero."""
        signs = self.signs.infer_signs(expansion.terms[0].coefficient) if expansion.terms else ANY_SIGN
        return {POSITIVE_SIGNS: 1, NEGATIVE_SIGNS: -1}.get(signs)

    def is_superpolynomial(self, expansion: AsymptoticExpansion) -> bool:
        """Return whether the leading term of `expansion` grows at least as an exponential of a power of `X`."""
        rates = self._group_order_by_scale(expansion.terms[0].order) if expansion.terms else {}
        return bool(rates) and max(rates)[0] > 0 and self.signs.is_positive(rates[max(rates)])

    def infer_order_signs(self, order: NormalForm) -> SignSet:
        """Return the signs that `order` may eventually have. `order` is zero or tends to an infinity of that sign."""
        possible_signs: set[int] = set()
        for _, signs in self.iter_rates(order):
            possible_signs |= signs - ZERO_SIGNS
            if 0 not in signs:
                return frozenset(possible_signs)
        return ZERO_SIGNS | possible_signs

    def iter_rates(self, order: NormalForm) -> Iterator[tuple[NormalForm, SignSet]]:
        """Yield the coefficients of `order` from the largest scale down, each with the signs that it may have."""
        for _, coefficient in sorted(self._group_order_by_scale(order).items(), reverse=True):
            signs = self.signs.infer_signs(coefficient)
            if len(signs) > 1 and any(atom.kind == "log" for atom in coefficient.iter_atoms()):
                signs &= self.signs.infer_signs(self.functions.exp(coefficient) - 1)
            yield coefficient, signs

    def _group_order_by_scale(self, order: NormalForm) -> dict[tuple[RationalNumber, ...], NormalForm]:
        """Return the coefficients of `order`, by the exponents of the scales."""
        coefficients: dict[tuple[RationalNumber, ...], NormalForm] = {}
        for (powers, arrays), number in order.terms.items():
            exponents = tuple(dict(powers).get(scale, 0) for scale in self._scales)
            constant = NormalForm(
                self.ring, {(tuple(pair for pair in powers if pair[0].kind != "scale"), arrays): number}
            )
            coefficients[exponents] = constant + coefficients.get(exponents, 0)
        return coefficients

    def _compare_orders(self, left: NormalForm, right: NormalForm) -> int:
        signs = self.infer_order_signs(left - right)
        if len(signs) != 1:
            raise UndecidedError("two orders of growth cannot be compared")
        return next(iter(signs))

    # Arithmetic

    def _collect_terms(
        self, terms: Iterable[AsymptoticTerm], error_orders: Iterable[NormalForm | None] = ()
    ) -> AsymptoticExpansion:
        """Sort and merge `terms`, and drop those dominated by one of `error_orders` or beyond `MAX_EXPANSION_TERMS`."""
        bounds = [error_order for error_order in error_orders if error_order is not None]
        error_order = (
            reduce(lambda left, right: left if self._compare_orders(left, right) > 0 else right, bounds)
            if bounds
            else None
        )
        merged_terms: list[AsymptoticTerm] = []
        for term in terms:
            self.budget.consume_cost(5)
            if error_order is not None and self._compare_orders(term.order, error_order) <= 0:
                continue
            insertion_index = sum(
                self._compare_orders(merged_term.order, term.order) > 0 for merged_term in merged_terms
            )
            if insertion_index < len(merged_terms) and not self._compare_orders(
                merged_terms[insertion_index].order, term.order
            ):
                term = AsymptoticTerm(term.order, term.coefficient + merged_terms.pop(insertion_index).coefficient)
            if not self.ring.is_identically_zero(term.coefficient):
                merged_terms.insert(insertion_index, term)
        return AsymptoticExpansion(
            tuple(merged_terms[:MAX_EXPANSION_TERMS]),
            merged_terms[MAX_EXPANSION_TERMS].order if merged_terms[MAX_EXPANSION_TERMS:] else error_order,
        )

    def _expand_constant(self, constant: NormalForm | RationalNumber) -> AsymptoticExpansion:
        return self._collect_terms([AsymptoticTerm(self.ring.zero, self.ring.convert_to_form(constant))])

    def _add_expansions(self, expansions: Iterable[AsymptoticExpansion]) -> AsymptoticExpansion:
        operands = list(expansions)
        return self._collect_terms(
            (term for operand in operands for term in operand.terms), (operand.error_order for operand in operands)
        )

    def _multiply_expansions(self, left: AsymptoticExpansion, right: AsymptoticExpansion) -> AsymptoticExpansion:
        if left.order is None or right.order is None:
            return AsymptoticExpansion(())
        terms = (
            AsymptoticTerm(left_term.order + right_term.order, left_term.coefficient * right_term.coefficient)
            for left_term in left.terms
            for right_term in right.terms
        )
        pairs = ((left.error_order, right.order), (right.error_order, left.order))
        return self._collect_terms(
            terms, (error_order + order for error_order, order in pairs if error_order is not None)
        )

    def _evaluate_taylor_series(
        self, coefficients: Sequence[NormalForm | RationalNumber], infinitesimal: AsymptoticExpansion
    ) -> AsymptoticExpansion:
        """Return the Taylor series with `coefficients` at `infinitesimal`, which tends to 0."""
        summands, power = [], self._expand_constant(1)
        for coefficient in coefficients:
            summands.append(self._multiply_expansions(self._expand_constant(coefficient), power))
            power = self._multiply_expansions(power, infinitesimal)
        return self._add_expansions([*summands, AsymptoticExpansion((), power.order)])

    def _factor_out_leading_term(self, expansion: AsymptoticExpansion) -> tuple[AsymptoticTerm, AsymptoticExpansion]:
        """Return the leading term `t` of `expansion`, and the small `h` for which it equals `t (1 + h)`."""
        if not expansion.terms or not self.signs.is_nonzero((leading_term := expansion.terms[0]).coefficient):
            raise UndecidedError("the leading term may be zero")
        reciprocal = AsymptoticExpansion((AsymptoticTerm(-leading_term.order, 1 / leading_term.coefficient),))
        return leading_term, self._multiply_expansions(
            AsymptoticExpansion(expansion.terms[1:], expansion.error_order), reciprocal
        )

    def _split_at_constant_term(
        self, expansion: AsymptoticExpansion
    ) -> tuple[list[AsymptoticTerm], NormalForm, AsymptoticExpansion]:
        """Return the unbounded terms of `expansion`, its constant term, and the remainder."""
        terms_by_sign: dict[int, list[AsymptoticTerm]] = {-1: [], 0: [], 1: []}
        for term in expansion.terms:
            terms_by_sign[self._compare_orders(term.order, self.ring.zero)].append(term)
        constant = self.ring.add(term.coefficient for term in terms_by_sign[0])
        return terms_by_sign[1], constant, AsymptoticExpansion(tuple(terms_by_sign[-1]), expansion.error_order)

    def _tends_to_zero(self, expansion: AsymptoticExpansion) -> bool:
        return expansion.order is None or self.infer_order_signs(expansion.order) == NEGATIVE_SIGNS

    # Functions

    def _expand_power(self, base: AsymptoticExpansion, exponent: RationalNumber) -> AsymptoticExpansion:
        if exponent in range(1, MAX_EXPANSION_TERMS + 1):
            return reduce(self._multiply_expansions, [base] * int(exponent))
        if exponent > 0 and not base.terms:
            return AsymptoticExpansion((), None if base.error_order is None else base.error_order * exponent)
        leading_term, infinitesimal = self._factor_out_leading_term(base)
        if exponent.denominator != 1 and not self.signs.is_positive(leading_term.coefficient):
            raise UndecidedError("a root of a base that may be negative")
        factor = AsymptoticTerm(
            leading_term.order * exponent, self.functions.raise_to_power(leading_term.coefficient, exponent)
        )
        binomials = [
            self.functions.binom(self.ring.convert_to_form(exponent), self.ring.convert_to_form(n))
            for n in range(MAX_EXPANSION_TERMS)
        ]
        return self._multiply_expansions(
            AsymptoticExpansion((factor,)), self._evaluate_taylor_series(binomials, infinitesimal)
        )

    def _expand_exp(self, exponent: AsymptoticExpansion) -> AsymptoticExpansion:
        if self.find_sign(exponent) == -1 and self.is_superpolynomial(exponent):
            # The order is not a product of powers of the scales, but each such product bounds it.
            return AsymptoticExpansion((), -(self._scales[0].form ** _DECAY_BOUND_DEGREE))
        unbounded_terms, constant, remainder = self._split_at_constant_term(exponent)
        order = self.ring.add(term.coefficient * self._convert_to_scales(term.order) for term in unbounded_terms)
        if self._tends_to_zero(remainder):
            series = self._evaluate_taylor_series(
                [Fraction(1, math.factorial(n)) for n in range(MAX_EXPANSION_TERMS)], remainder
            )
            return self._multiply_expansions(
                AsymptoticExpansion((AsymptoticTerm(order, self.functions.exp(constant)),)), series
            )
        if remainder.error_order is not None and self.infer_order_signs(remainder.error_order) <= NONPOSITIVE_SIGNS:
            return AsymptoticExpansion((), order)
        raise UndecidedError("the remainder of an exponent is unbounded")

    def _convert_to_scales(self, order: NormalForm) -> NormalForm:
        """Return `exp(order)` as a product of powers of the scales."""
        powers = [
            (outer_scale, order.terms.get((((inner_scale, 1),), ()), 0))
            for outer_scale, inner_scale in pairwise(self._scales)
        ]
        if sum(power != 0 for _, power in powers) != len(order.terms):
            raise UndecidedError("an exponent that is no product of powers of the scales")
        return self.ring.make_monomial(powers)

    def _expand_log(self, argument: AsymptoticExpansion) -> AsymptoticExpansion:
        leading_term, infinitesimal = self._factor_out_leading_term(argument)
        if not self.signs.is_positive(leading_term.coefficient):
            raise UndecidedError("the logarithm of an argument that may be negative")
        terms = [AsymptoticTerm(self.ring.zero, self.functions.log(leading_term.coefficient))]
        for exponents, coefficient in self._group_order_by_scale(leading_term.order).items():
            if exponents[-1]:
                raise UndecidedError("logarithms are nested too deeply")
            logs = (scale.form * exponent for scale, exponent in zip(self._scales[1:], exponents, strict=False))
            terms.append(AsymptoticTerm(self.ring.add(logs), coefficient))
        series = self._evaluate_taylor_series(
            [0, *(Fraction((-1) ** n, n + 1) for n in range(MAX_EXPANSION_TERMS))], infinitesimal
        )
        return self._add_expansions([self._collect_terms(terms), series])

    def _expand_term(self, term: NormalForm) -> AsymptoticExpansion:
        [coefficient] = term.terms.values()
        result = self._expand_constant(
            self.ring.make_monomial(
                (pair for pair in term.powers if self.variable not in pair[0].free_variables), coefficient
            )
        )
        exponents = []
        for atom, power in (pair for pair in term.powers if self.variable in pair[0].free_variables):
            if (logarithm := self._find_logarithm(atom)) is not None:
                exponents.append(self._multiply_expansions(logarithm, self._expand_constant(power)))
            else:
                if atom not in self._atom_expansions:
                    self._atom_expansions[atom] = self._expand_atom(atom)
                result = self._multiply_expansions(result, self._expand_power(self._atom_expansions[atom], power))
        return (
            self._multiply_expansions(result, self._expand_exp(self._add_expansions(exponents)))
            if exponents
            else result
        )

    def _find_logarithm(self, atom: Atom) -> AsymptoticExpansion | None:
        """Return the expansion of the logarithm of `atom`, or `None` unless `atom` is an exponential, a power or a
        large factorial. Such logarithms may cancel against each other.
        """
        match atom.kind, atom.args:
            case "exp", (exponent,):
                return self.expand_form(exponent)
            case "power" | "wild", (base, exponent) if self.variable not in base.free_variables:
                # A base that may be zero or negative gives only a bound.
                logarithm = self._multiply_expansions(
                    self._expand_constant(self.functions.log(self.functions.abs(base))), self.expand_form(exponent)
                )
                return (
                    logarithm
                    if self.signs.is_positive(base)
                    else self._add_expansions([logarithm, AsymptoticExpansion((), self.ring.zero)])
                )
            case "power" | "wild", (base, exponent):
                if self.find_sign(expansion := self.expand_form(base)) != -1:
                    return self._multiply_expansions(self._expand_log(expansion), self.expand_form(exponent))
                logarithm = self._multiply_expansions(
                    self._expand_log(self.expand_form(-base)), self.expand_form(exponent)
                )
                return self._add_expansions([logarithm, AsymptoticExpansion((), self.ring.zero)])
            case "factorial", (argument,) if self.compute_limit(argument).kind == "infinity":
                # Stirling's series, with its remainder of the order of the next term.
                argument_expansion = self.expand_form(argument)
                series = argument * -1 + self.functions.log(2 * self.functions.pi) / 2 + 1 / (12 * argument)
                product = self._multiply_expansions(
                    self.expand_form(argument + Fraction(1, 2)), self._expand_log(argument_expansion)
                )
                return self._add_expansions(
                    [product, self.expand_form(series), AsymptoticExpansion((), argument_expansion.terms[0].order * -3)]
                )
        return None

    def _expand_atom(self, atom: Atom) -> AsymptoticExpansion:
        bounded_expansion = AsymptoticExpansion((), self.ring.zero)
        match atom.kind:
            case kind if kind in ("root", *WRAPPER_KINDS):
                return self.expand_form(atom.args[0])
            case "log":
                return self._expand_log(self.expand_form(atom.args[0]))
            case "floor":
                return self._add_expansions([self.expand_form(atom.args[0]), bounded_expansion])
            case "abs":
                sign = self.find_sign(argument := self.expand_form(atom.args[0]))
                return (
                    self._multiply_expansions(argument, self._expand_constant(sign))
                    if sign
                    else AsymptoticExpansion((), argument.order)
                )
            case "indicator" if atom.is_piecewise and (sign := self.find_sign(self.expand_form(atom.args[0]))):
                return self._expand_constant(int(atom.tag == "positive" and sign > 0))
            case "indicator" | "alternating":
                return bounded_expansion
            case "sin" | "cos" | "arctan" | "erf":
                return self._expand_bounded_function(atom.kind, self.expand_form(atom.args[0])) or bounded_expansion
        raise UndecidedError(f"{atom.kind} has no asymptotic expansion")

    def _expand_bounded_function(self, kind: str, argument: AsymptoticExpansion) -> AsymptoticExpansion | None:
        """Expand the bounded smooth function `kind` at `argument`, or return `None` if the function need not have a
        limit.
        """
        unbounded_terms, constant, remainder = self._split_at_constant_term(argument)
        if not unbounded_terms and self._tends_to_zero(remainder):
            point = self.ring.make_unknown()
            derivative, coefficients = self.ring.apply_operator(kind, [point.form]), []
            for n in range(MAX_EXPANSION_TERMS + 2):
                coefficients.append(self.sums.evaluate_at_point(derivative, point, constant) / math.factorial(n))
                derivative = self.ring.canonicalize_form(self.derivatives.differentiate_by_scalar(derivative, point))
            return self._evaluate_taylor_series(coefficients, remainder)
        if not unbounded_terms or kind in ("sin", "cos") or not (sign := self.find_sign(argument)):
            return None
        limit = self.functions.pi / 2 if kind == "arctan" else self.ring.one
        return self._add_expansions(
            [self._expand_constant(limit * sign), AsymptoticExpansion((), -unbounded_terms[0].order)]
        )


def get_direction(infinity: NormalForm) -> int:
    """Return the sign of the infinite limit `infinity`."""
    if infinity.kind != "infinity" and (-infinity).kind != "infinity":
        raise UndecidedError("an infinite bound is neither ∞ nor -∞")
    return 1 if infinity.kind == "infinity" else -1
