"""Powers, logarithms, factorials, absolute values, indicators, and the functions defined in terms of them."""

import math
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from functools import reduce

from flint import fmpz

from symbayes.analysis import SCALAR_SHAPE, Shape
from symbayes.prover.normal_form import Atom, NormalForm, RationalNumber, UndecidedError
from symbayes.prover.theories.signs import (
    NONNEGATIVE_SIGNS,
    NONPOSITIVE_SIGNS,
    POSITIVE_SIGNS,
    ZERO_SIGNS,
    is_finite,
    may_be_complex,
)
lazy from symbayes.prover.engine import Prover

ONE_HALF = Fraction(1, 2)
MAX_FACTORIAL_ARGUMENT = 5_000
MAX_FACTORED_BITS = 64


class FunctionTheory:
    """The normal forms of the elementary and special functions of scalars."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.budget, self.rules, self.ring, self.signs = prover.budget, prover.rules, prover.ring, prover.signs

    def register_rules(self) -> None:
        self.rules.atom_rules.update(dict.fromkeys(FUNCTION_RULES, self._simplify_atom))
        self.rules.atom_rules["indicator"] = self._simplify_atom

    def _simplify_atom(self, kind: str, args: Sequence[NormalForm], tag: Hashable, shape: Shape) -> NormalForm | None:
        if shape != SCALAR_SHAPE or any(arg.has_arrays for arg in args):
            return None
        if kind == "indicator" and tag in ("positive", "zero"):
            return self.make_positive_indicator(args[0]) if tag == "positive" else self.make_zero_indicator(args[0])
        if kind not in FUNCTION_RULES or tag is not None:
            return None
        if not all(map(is_finite, args)):  # No rule holds at infinity: exp(-∞) is not positive.
            return self.ring.make_atom("at_infinity", *args, tag=kind).form
        return FUNCTION_RULES[kind](self, *args)

    def raise_to_power(self, base: NormalForm, exponent: NormalForm | RationalNumber) -> NormalForm:
        return self.power(base, self.ring.convert_to_form(exponent))

    def require_nonnegative_exponent(self, exponent: NormalForm) -> None:
        """Raise `UndecidedError` unless 0 may replace the base of a power with `exponent`."""
        # x^(a + 1) is stored as x x^a, but at x = 0 and a = -1 its value is 1.
        if not self.signs.is_nonnegative(exponent):
            raise UndecidedError("zero to an exponent that may be negative")

    def make_reducible_atom(self, kind: str, args: Sequence[NormalForm], exponent: int, value: NormalForm) -> Atom:
        """Return an atom whose power `exponent` is replaced by `value`, as `|x|^2` is by `x^2`."""
        atom = self.ring.make_atom(kind, *args)
        atom.power_reduction = exponent, value
        return atom

    @property
    def pi(self) -> NormalForm:
        return self.ring.make_atom("pi").form

    def _factorize_rational(self, number: RationalNumber) -> list[tuple[NormalForm, int]]:
        """Return the factors of `|number|` with their exponents. The factors are prime unless they exceed
        `MAX_FACTORED_BITS`.
        """
        prime_powers = []
        for integer, sign in ((abs(number.numerator), 1), (number.denominator, -1)):
            factors = fmpz(integer).factor() if integer.bit_length() <= MAX_FACTORED_BITS else [(fmpz(integer), 1)]
            prime_powers += [
                (self.ring.convert_to_form(int(prime)), sign * int(multiplicity)) for prime, multiplicity in factors
            ]
        return prime_powers

    def _split_factors_by_sign(
        self, form: NormalForm
    ) -> tuple[list[tuple[NormalForm, RationalNumber]], list[tuple[NormalForm, RationalNumber]], int]:
        """Factorize `form` into powers of nonnegative factors, odd powers of factors of unknown sign, and a sign."""
        if may_be_complex(form):
            return [], [(self.ring.canonicalize_form(form), 1)], 1
        number, powers = self.ring.factorize_form(form)
        if not number:
            raise UndecidedError("zero has no factors")
        nonnegative_factors: list[tuple[NormalForm, RationalNumber]] = [*self._factorize_rational(number)]
        signed_factors: list[tuple[NormalForm, RationalNumber]] = []
        sign = 1 if number > 0 else -1
        for atom, power in powers.items():
            factor = self.ring.unwrap_group(atom)
            signs = self.signs.infer_signs(factor)
            if atom.kind == "root":
                nonnegative_factors.append((atom.args[0], power))
            elif signs <= NONNEGATIVE_SIGNS or power.denominator != 1:
                nonnegative_factors.append((factor, power))
            elif signs <= NONPOSITIVE_SIGNS:
                nonnegative_factors.append((-factor, power))
                sign *= -1 if power % 2 else 1
            elif power % 2:
                signed_factors.append((factor, power))
            else:
                nonnegative_factors.append((self._compute_factor_abs(factor), power))
        return nonnegative_factors, signed_factors, sign

    def _multiply_signed_factors(
        self, signed_factors: list[tuple[NormalForm, RationalNumber]], sign: int
    ) -> NormalForm:
        return self.ring.multiply_forms(factor ** int(power) for factor, power in signed_factors) * sign

    def power(self, base: NormalForm, exponent: NormalForm) -> NormalForm:
        exponent = self.ring.canonicalize_form(exponent)
        if (rational_exponent := exponent.rational_value) is not None and rational_exponent.denominator == 1:
            return base ** int(rational_exponent)
        if self.ring.is_identically_zero(base):
            return (
                self.ring.zero
                if self.signs.is_positive(exponent)
                else self.ring.make_atom("power_of_zero", exponent).form
            )
        if rational_exponent is None and not self.signs.is_generically_nonzero(base):
            return self.ring.make_atom("unsplit_power", base, exponent).form
        if self.signs.is_integer(exponent) and not may_be_complex(base):
            number, powers = self.ring.factorize_form(base)
            constant_factors = [*self._factorize_rational(number), *([(-self.ring.one, 1)] if number < 0 else [])]
            bases = [
                (atom.args[0] if atom.kind == "root" else self.ring.unwrap_group(atom), multiplicity)
                for atom, multiplicity in powers.items()
            ]
            return self.ring.multiply_forms(
                self._raise_factor(factor, exponent * multiplicity)
                for factor, multiplicity in (*constant_factors, *bases)
            )
        nonnegative_factors, signed_factors, sign = self._split_factors_by_sign(base)
        result = self.ring.multiply_forms(
            self._raise_factor(factor, exponent * multiplicity) for factor, multiplicity in nonnegative_factors
        )
        if not signed_factors and sign == 1:
            return result
        signed_product = self._multiply_signed_factors(signed_factors, sign)
        if (
            rational_exponent is not None and rational_exponent.denominator % 2
        ):  # An odd root is real for a negative base, or undefined.
            return result * self.ring.make_atom("odd_power", signed_product, exponent).form
        if rational_exponent is not None and not signed_factors:
            raise UndecidedError("an even root of a negative number")
        if len(signed_factors) == 1 and signed_factors[0][1] in (1, -1):
            return result * self._raise_factor(
                signed_factors[0][0] * sign, exponent * signed_factors[0][1], allows_splitting=False
            )
        return result * self._raise_factor(signed_product, exponent, allows_splitting=False)

    def _raise_factor(self, base: NormalForm, exponent: NormalForm, allows_splitting: bool = True) -> NormalForm:
        """Return the irreducible `base` to `exponent`, with one atom for each term of `exponent`."""
        atom = base.atom
        if atom and atom.kind == "exp":
            return self.exp(atom.args[0] * exponent)
        if (
            atom
            and atom.kind == "power"
            and allows_splitting
            and (self.signs.is_integer(exponent) or self.signs.is_nonnegative(atom.args[0]))
        ):
            return self.power(atom.args[0], atom.args[1] * exponent)
        factors = []
        for term, number in exponent.terms.items():
            monomial = NormalForm(self.ring, {term: 1})
            if monomial != self.ring.one:
                factors.append(self._raise_to_monomial(base, monomial, number))
            elif number.denominator == 1:
                factors.append(base ** int(number))
            elif atom and atom.kind not in ("wild", "power", "alternating", "pm"):
                factors.append(self.ring.make_monomial([(atom, number)]))
            else:
                factors.append(self.ring.make_monomial([(self.make_reducible_atom("root", [base], 1, base), number)]))
        return self.ring.multiply_forms(factors)

    def _raise_to_monomial(self, base: NormalForm, monomial: NormalForm, coefficient: RationalNumber) -> NormalForm:
        if self.signs.is_nonnegative(base):
            return self.ring.make_monomial([(self.ring.make_atom("power", base, monomial), coefficient)])
        if not self.signs.is_integer(monomial * coefficient) or coefficient.denominator != 1:
            return self.ring.make_monomial([(self.ring.make_atom("wild", base, monomial), coefficient)])
        if base.rational_value == -1:
            return self.make_reducible_atom("alternating", [monomial], 2, self.ring.one).form ** int(coefficient)
        if self.signs.infer_signs(base) <= NONPOSITIVE_SIGNS or self.ring.split_content(base)[0] < 0:
            return self._raise_to_monomial(-self.ring.one, monomial, coefficient) * self._raise_to_monomial(
                -base, monomial, coefficient
            )
        return self.ring.make_monomial([(self.ring.make_atom("power", base, monomial), coefficient)])

    def sqrt(self, form: NormalForm) -> NormalForm:
        return self.power(form, self.ring.convert_to_form(ONE_HALF))

    def exp(self, form: NormalForm) -> NormalForm:
        factors = []
        for (powers, _), number in self.ring.canonicalize_form(form).terms.items():
            logs = [pair for pair in powers if pair[0].kind == "log"]
            if len(logs) == 1 and logs[0][1] == 1:
                cofactor = NormalForm(self.ring, {(tuple(pair for pair in powers if pair != logs[0]), ()): number})
                factors.append(self.power(logs[0][0].args[0], cofactor))
            else:
                factors.append(
                    self.ring.make_monomial(
                        [(self.ring.make_atom("exp", NormalForm(self.ring, {(powers, ()): 1})), number)]
                    )
                )
        return self.ring.multiply_forms(factors)

    def log(self, form: NormalForm) -> NormalForm:
        nonnegative_factors, signed_factors, sign = self._split_factors_by_sign(form)
        if sign < 0 and not signed_factors:
            raise UndecidedError("the logarithm of a negative number")
        if self.prover.options.assumes_logs_defined and not may_be_complex(form):
            nonnegative_factors += [(self._compute_factor_abs(factor), power) for factor, power in signed_factors]
        elif len(signed_factors) == 1:
            nonnegative_factors.append((signed_factors[0][0] * sign, signed_factors[0][1]))
        elif signed_factors:
            nonnegative_factors.append((self._multiply_signed_factors(signed_factors, sign), 1))
        return self.ring.add(self._compute_factor_log(factor) * power for factor, power in nonnegative_factors)

    def _compute_factor_log(self, factor: NormalForm) -> NormalForm:
        """Return the logarithm of the irreducible `factor`."""
        if (log_sum := self.prover.sums.find_product_log(factor)) is not None:
            return log_sum
        atom = factor.atom
        if atom and atom.kind == "exp":
            return atom.args[0]
        if atom and atom.kind == "power" and self.signs.is_nonnegative(atom.args[0]):
            return atom.args[1] * self.log(atom.args[0])
        if atom and atom.kind == "abs" and (inner_atom := atom.args[0].atom) and inner_atom.kind == "power":
            return inner_atom.args[1] * self.log(self.abs(inner_atom.args[0]))
        return self.ring.make_atom("log", factor).form

    def abs(self, form: NormalForm) -> NormalForm:
        if self.ring.is_identically_zero(form) or self.signs.is_nonnegative(form):
            return form
        if self.signs.infer_signs(form) <= NONPOSITIVE_SIGNS:
            return -form
        nonnegative_factors, signed_factors, _ = self._split_factors_by_sign(form)
        factors = (
            *nonnegative_factors,
            *((self._compute_factor_abs(factor), power) for factor, power in signed_factors),
        )
        return self.ring.multiply_forms(self.raise_to_power(factor, power) for factor, power in factors)

    def _compute_factor_abs(self, factor: NormalForm) -> NormalForm:
        if factor.kind in ("pm", "alternating"):
            return self.ring.one
        return self.make_reducible_atom("abs", [factor], 2, factor * factor).form

    def factorial(self, form: NormalForm) -> NormalForm:
        """Return `form!`, with the argument shifted by an integer so that its constant term is in (-1, 0]."""
        form = self.ring.canonicalize_form(form)
        shift = math.ceil(form.constant_term)
        if abs(shift) > MAX_FACTORIAL_ARGUMENT:
            return self.ring.make_atom("factorial", form).form
        shifted_argument = form - shift
        if not shifted_argument:
            if shift < 0:
                raise UndecidedError("a pole of the gamma function")
            return self.ring.convert_to_form(math.factorial(shift))
        base = (
            self.sqrt(self.pi)
            if shifted_argument.rational_value == -ONE_HALF
            else self.ring.make_atom("factorial", shifted_argument).form
        )
        if shift < 0:
            return base * self.ring.multiply_forms(1 / (shifted_argument - offset) for offset in range(-shift))
        return base * self.ring.multiply_forms(shifted_argument + offset for offset in range(1, shift + 1))

    def gamma(self, form: NormalForm) -> NormalForm:
        return self.factorial(form - 1)

    def binom(self, upper: NormalForm, lower: NormalForm) -> NormalForm:
        if (
            (factor_count := lower.rational_value) is not None
            and factor_count.denominator == 1
            and factor_count <= MAX_FACTORIAL_ARGUMENT
        ):
            falling_factorial = self.ring.multiply_forms(upper - step for step in range(int(factor_count)))
            return falling_factorial / math.factorial(int(factor_count)) if factor_count >= 0 else self.ring.zero
        # At negative integers the quotient of gamma functions depends on the direction of the limit.
        if not self.signs.is_positive(upper + 1):
            return self.ring.make_atom("binom", upper, lower).form
        if (
            (difference := (upper - lower).rational_value) is not None
            and difference.denominator == 1
            and difference < 0
        ):
            return self.ring.zero
        return self.factorial(upper) / self.factorial(lower) / self.factorial(upper - lower)

    def digamma(self, form: NormalForm) -> NormalForm:
        shift = math.ceil(form.constant_term) - 1
        self.budget.consume_cost(abs(shift))
        shifted_argument = form - shift
        reciprocal_sum = self.ring.add(
            1 / (shifted_argument + offset) for offset in range(min(shift, 0), max(shift, 0))
        )
        return self.ring.make_atom("digamma", self.ring.canonicalize_form(shifted_argument)).form + (
            reciprocal_sum if shift > 0 else -reciprocal_sum
        )

    def sin_cos(self, form: NormalForm) -> tuple[NormalForm, NormalForm]:
        """Return the sine and the cosine of `form`, expanded by the addition theorems to single terms and multiples of
        π.
        """
        sin, cos = self.ring.zero, self.ring.one
        for term, number in self.ring.canonicalize_form(form).terms.items():
            monomial = NormalForm(self.ring, {term: 1})
            if monomial.kind == "pi" and (2 * number).denominator == 1:
                step_sin_cos, repeat_count = (self.ring.one, self.ring.zero), int(2 * number) % 4
            elif monomial.kind == "pi" and (12 * number).denominator == 1:
                root_six, root_two = self.sqrt(self.ring.convert_to_form(6)), self.sqrt(self.ring.convert_to_form(2))
                step_sin_cos, repeat_count = (
                    ((root_six - root_two) / 4, (root_six + root_two) / 4),
                    int(12 * number) % 24,
                )
            elif dict(term[0]).get(self.ring.make_atom("pi")) == 1 and self.signs.is_integer(
                pi_multiple := monomial * number / self.pi
            ):
                step_sin_cos, repeat_count = (self.ring.zero, self.power(-self.ring.one, pi_multiple)), 1
            else:
                repeat_count = abs(number.numerator) if monomial != self.ring.one else 1
                angle = monomial * Fraction(abs(number.numerator), number.denominator * repeat_count)
                sine = self.ring.make_atom("sin", angle).form
                step_sin_cos = (
                    sine * (1 if number > 0 else -1),
                    self.make_reducible_atom("cos", [angle], 2, 1 - sine * sine).form,
                )
            for _ in range(repeat_count):
                sin, cos = sin * step_sin_cos[1] + cos * step_sin_cos[0], cos * step_sin_cos[1] - sin * step_sin_cos[0]
        return sin, cos

    def apply_odd_function(self, kind: str, form: NormalForm) -> NormalForm:
        """Return the odd function `kind` at `form`, with the sign of the argument factored out."""
        if not (form := self.ring.canonicalize_form(form)):
            return form
        sign = 1 if self.ring.split_content(form)[0] > 0 else -1
        if kind == "arctan" and form.rational_value == sign:
            return self.pi * Fraction(sign, 4)
        if kind == "arcsin" and form.rational_value in (sign, sign * ONE_HALF):
            return self.pi * Fraction(sign, 2 if form.rational_value == sign else 6)
        return self.ring.make_atom(kind, form * sign).form * sign

    def floor(self, form: NormalForm) -> NormalForm:
        integer_part = self.ring.add(term for term in form.iter_summands() if self.signs.is_integer(term))
        remainder = self.ring.canonicalize_form(form - integer_part)
        return integer_part + (
            math.floor(number)
            if (number := remainder.rational_value) is not None
            else self.ring.make_atom("floor", remainder).form
        )

    def make_zero_indicator(self, form: NormalForm) -> NormalForm:
        """Return the indicator of `form = 0`."""
        if self.ring.is_identically_zero(form) or self.signs.infer_signs(form) == ZERO_SIGNS:
            return self.ring.one
        if self.signs.is_nonzero(form):
            return self.ring.zero
        return self.ring.make_atom(
            "indicator", self.ring.split_content(self.ring.canonicalize_form(form))[1], tag="zero"
        ).form

    def make_positive_indicator(self, form: NormalForm) -> NormalForm:
        """Return the indicator of `form > 0`."""
        signs = self.signs.infer_signs(form)
        if signs == POSITIVE_SIGNS or signs <= NONPOSITIVE_SIGNS or self.ring.is_identically_zero(form):
            return self.ring.one if signs == POSITIVE_SIGNS else self.ring.zero
        if signs <= NONNEGATIVE_SIGNS:
            return 1 - self.make_zero_indicator(form)
        content, primitive = self.ring.split_content(self.ring.canonicalize_form(form))
        indicator = self.ring.make_atom("indicator", primitive, tag="positive").form
        return indicator if content > 0 else 1 - indicator - self.make_zero_indicator(primitive)

    def maximum(self, left: NormalForm, right: NormalForm) -> NormalForm:
        return (left + right + self.abs(left - right)) * ONE_HALF


def _expand_hyperbolic_function(theory: FunctionTheory, form: NormalForm, sign: int) -> NormalForm:
    return (theory.exp(form) + theory.exp(-form) * sign) * ONE_HALF


def _normalize_real_root(theory: FunctionTheory, form: NormalForm, degree: NormalForm) -> NormalForm:
    if theory.signs.is_nonnegative(form) or degree.rational_value == 2:
        return theory.power(form, 1 / degree)
    return theory.ring.make_atom("real_root", form, degree).form


def _normalize_mod(theory: FunctionTheory, dividend: NormalForm, divisor: NormalForm) -> NormalForm:
    # The conventions for `mod` differ for a negative operand.
    if (
        dividend.rational_value is not None
        and divisor.rational_value is not None
        and dividend.rational_value >= 0 < divisor.rational_value
    ):
        return theory.ring.convert_to_form(dividend.rational_value % divisor.rational_value)
    return theory.ring.make_atom(
        "mod", theory.ring.canonicalize_form(dividend), theory.ring.canonicalize_form(divisor)
    ).form


def _make_natural_number_rule(kind: str, function: Callable[..., int]) -> Callable[..., NormalForm]:
    """Return the rule that evaluates `function` at small natural numbers, and otherwise makes an atom of `kind`."""

    def apply_rule(theory: FunctionTheory, *arguments: NormalForm) -> NormalForm:
        numbers = [
            argument.rational_value
            for argument in arguments
            if type(argument.rational_value) is int and 0 <= argument.rational_value <= MAX_FACTORIAL_ARGUMENT
        ]
        if len(numbers) == len(arguments):
            return theory.ring.convert_to_form(function(*numbers))
        return theory.ring.make_atom(kind, *map(theory.ring.canonicalize_form, arguments)).form

    return apply_rule


FUNCTION_RULES: dict[str, Callable[..., NormalForm]] = {
    "exp": FunctionTheory.exp,
    "log": FunctionTheory.log,
    "sqrt": FunctionTheory.sqrt,
    "abs": FunctionTheory.abs,
    "floor": FunctionTheory.floor,
    "factorial": FunctionTheory.factorial,
    "gamma": FunctionTheory.gamma,
    "digamma": FunctionTheory.digamma,
    "binom": FunctionTheory.binom,
    "double_factorial": _make_natural_number_rule("double_factorial", lambda n: math.prod(range(n, 0, -2))),
    "gcd": _make_natural_number_rule("gcd", math.gcd),
    "lcm": _make_natural_number_rule("lcm", math.lcm),
    "mod": _normalize_mod,
    "odd_power": FunctionTheory.power,
    "unsplit_power": FunctionTheory.power,
    "real_root": _normalize_real_root,
    "power_of_zero": lambda theory, x: theory.power(theory.ring.zero, x),
    "alternating": lambda theory, x: theory.power(-theory.ring.one, x),
    "e": lambda theory: theory.exp(theory.ring.one),
    "percent": lambda _, x: x / 100,
    "log_base": lambda theory, x, base: theory.log(x) / theory.log(base),
    "beta": lambda theory, a, b: theory.gamma(a) * theory.gamma(b) / theory.gamma(a + b),
    "ceil": lambda theory, x: -theory.floor(-x),
    "sign": lambda theory, x: theory.make_positive_indicator(x) - theory.make_positive_indicator(-x),
    "delta": lambda theory, i, j: theory.make_zero_indicator(i - j),
    "max": lambda theory, *items: reduce(theory.maximum, items),
    "min": lambda theory, *items: -reduce(theory.maximum, (-item for item in items)),
    "relu": lambda theory, x: theory.maximum(x, theory.ring.zero),
    "sigmoid": lambda theory, x: 1 / (1 + theory.exp(-x)),
    "logit": lambda theory, x: theory.log(x / (1 - x)),
    "softplus": lambda theory, x: theory.log(1 + theory.exp(x)),
    "sinh": lambda theory, x: _expand_hyperbolic_function(theory, x, -1),
    "cosh": lambda theory, x: _expand_hyperbolic_function(theory, x, 1),
    "tanh": lambda theory, x: _expand_hyperbolic_function(theory, x, -1) / _expand_hyperbolic_function(theory, x, 1),
    "artanh": lambda theory, x: theory.log((1 + x) / (1 - x)) * ONE_HALF,
    "sin": lambda theory, x: theory.sin_cos(x)[0],
    "cos": lambda theory, x: theory.sin_cos(x)[1],
    "tan": lambda theory, x: theory.sin_cos(x)[0] / theory.sin_cos(x)[1],
    "cot": lambda theory, x: theory.sin_cos(x)[1] / theory.sin_cos(x)[0],
    "sec": lambda theory, x: 1 / theory.sin_cos(x)[1],
    "csc": lambda theory, x: 1 / theory.sin_cos(x)[0],
    "arctan": lambda theory, x: theory.apply_odd_function("arctan", x),
    "arcsin": lambda theory, x: theory.apply_odd_function("arcsin", x),
    "arccos": lambda theory, x: theory.pi / 2 - theory.apply_odd_function("arcsin", x),
    "erf": lambda theory, x: theory.apply_odd_function("erf", x),
    "erfc": lambda theory, x: 1 - theory.apply_odd_function("erf", x),
    "normal_cdf": lambda theory, x: (
        (1 + theory.apply_odd_function("erf", x / theory.sqrt(theory.ring.convert_to_form(2)))) * ONE_HALF
    ),
}
"""The normalization rule of each scalar operator, and of each kind of atom that this module creates."""
