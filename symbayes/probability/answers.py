"""The result of a query on a model: an exact value, its floating-point value and its derivation."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from numbers import Rational
from typing import Any

import numpy as np

from symbayes import prover
from symbayes.analysis import Context
from symbayes.coercion import Formula
from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Num,
    Sym,
    SymbayesError,
    contains_op,
    get_free_symbols,
    get_free_variables,
    get_rational,
    is_op,
    make_op,
    serialize,
    to_expr,
    walk,
)
from symbayes.numeric.frames import Array
from symbayes.printing import format_latex
from symbayes.probability.conversion import (
    compute_float_value,
    convert_to_exact_expr,
    find_exact_value,
    has_limit_process,
    is_scalar,
    simplify_exact_expr,
)
from symbayes.probability.symbolic import convert_to_formula
lazy from symbayes.problems import derive
lazy from symbayes.proof import Derivation

_MAX_FRACTIONAL_DIGITS = 6
_MAX_EXACT_DIGITS = 24
"""A numeral with more digits is displayed rounded."""
_MIN_RELATIVE_DIFFERENCE = 1e-7
"""A relative difference above this exceeds the error of a numerical integral."""
_ARITHMETIC_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow)


def _convert_to_answer(value: Formula) -> Answer:
    return (
        value
        if isinstance(value, Answer)
        else Answer(convert_to_exact_expr(value), Context(), convert_to_exact_expr(value))
    )


def _make_operator(combine: Callable[[Expr, Expr], Expr]) -> Callable[[Answer, Formula], Answer]:
    return lambda self, other: self._combine_answers(_convert_to_answer(other), combine)


def _make_reflected_operator(combine: Callable[[Expr, Expr], Expr]) -> Callable[[Answer, Formula], Answer]:
    return lambda self, other: _convert_to_answer(other)._combine_answers(self, combine)


class Answer:
    """The exact result of a query, such as a probability or a mean.

    `result` is the exact value, `float(answer)` its floating-point value, and `derivation` the checked steps from
    `question`. An answer compares equal to its value, supports arithmetic, and is accepted wherever a formula is.

    >>> answer = sb.Binomial(4, "1/2").cdf(1)
    >>> answer, float(answer), 1 - answer
    (5/16, 0.3125, 11/16)
    """

    def __init__(
        self,
        question: Expr,
        context: Context,
        value: Expr,
        *,
        stable_value: Expr | None = None,
        build_derivation: Callable[[], Derivation] | None = None,
    ) -> None:
        """`value` is the unsimplified result, and `stable_value` an equal expression that is more
        accurate in floats.
        """
        self.question, self.context = question, context
        self._value, self._stable_value, self._build_derivation = value, stable_value or value, build_derivation

    @cached_property
    def result(self) -> Expr:
        """The simplified exact value. A short terminating fraction is a decimal if the inputs contain decimals."""
        result = simplify_exact_expr(self._value, self.context)
        exact_value = get_rational(result)
        if (
            exact_value is None
            or exact_value.denominator == 1
            or 10**_MAX_FRACTIONAL_DIGITS % exact_value.denominator
            or abs(exact_value) > 10**6
        ):
            return result
        has_decimals = any(
            isinstance(n, Num) and n.decimal_digit_count
            for assumption in self.context.assumptions
            for n in walk(assumption)
        )
        return to_expr(float(exact_value)) if has_decimals else result

    @cached_property
    def derivation(self) -> Derivation:
        """The checked steps from `question` to `result`, computed on first access."""
        derivation = self._build_derivation() if self._build_derivation else derive(self.question, given=self.context)
        if get_free_variables(self.result) or get_rational(self.result) is not None or self._float_array.ndim:
            return derivation
        return replace(derivation, notes=(*derivation.notes, f"This is about ${format_latex(self.short_form)}$."))

    @property
    def fraction(self) -> Fraction:
        """The result as a `Fraction`. Raises `SymbayesError` if it is not rational."""
        if (value := get_rational(self.result)) is None:
            raise SymbayesError(f"{self.result} is not a rational number")
        return value

    @property
    def requires_quadrature(self) -> bool:
        """Whether the exact result still has an integral or an infinite series."""
        return has_limit_process(self._value) and has_limit_process(self.result)

    @property
    def _numeric_expr(self) -> Expr:
        # Prefer a closed form to a series, which may converge too slowly to be summed.
        if not get_free_variables(self._stable_value) and (
            not has_limit_process(self._stable_value) or self.requires_quadrature
        ):
            return self._stable_value
        if variables := get_free_variables(self.result):
            raise SymbayesError(
                f"{self.question} depends on {', '.join(map(str, variables))}: use lambdify to evaluate it"
            )
        return self.result

    @cached_property
    def _float_array(self) -> Array:
        return np.asarray(compute_float_value(self._numeric_expr))

    def __float__(self) -> float:
        if self._float_array.ndim:
            raise SymbayesError(f"{self.question} is an array: convert it with numpy.asarray")
        return float(self._float_array)

    def __int__(self) -> int:
        return int(get_rational(self.result) or float(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._float_array, dtype=dtype)

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __format__(self, specification: str) -> str:
        return format(float(self), specification) if specification else repr(self)

    def _formula_(self) -> Expr:
        return self.result

    def __eq__(self, other: object) -> bool:
        if isinstance(other, float):
            exact_value = get_rational(self.result)
            return self._is_number and (
                float(self) == other or (exact_value is not None and float(exact_value) == other)
            )
        if not isinstance(other, Rational | Expr | Answer | str):
            return NotImplemented
        return prover.are_equal(self.result, convert_to_formula(other), self.context)

    __hash__ = None  # type: ignore[assignment]

    __add__, __sub__, __mul__, __truediv__, __pow__ = map(_make_operator, _ARITHMETIC_OPERATORS)
    __radd__, __rsub__, __rmul__, __rtruediv__, __rpow__ = map(_make_reflected_operator, _ARITHMETIC_OPERATORS)

    def _combine_answers(self, other: Answer, combine: Callable[[Expr, Expr], Expr]) -> Answer:
        value, stable_value = combine(self._value, other._value), combine(self._stable_value, other._stable_value)
        if self._random_variables & other._random_variables and not _is_same_model(self.context, other.context):
            # One query cannot contain two different variables with the same name, so combine the results.
            return Answer(combine(self.result, other.result), Context(), value, stable_value=stable_value)
        context = self.context.with_assumptions(*other.context.assumptions)
        return Answer(combine(self.question, other.question), context, value, stable_value=stable_value)

    @property
    def _random_variables(self) -> set[Sym]:
        """The random variables of `question`, as opposed to its parameters."""
        return set(get_free_symbols(self.question)) - set(get_free_symbols(self._value))

    @property
    def _is_number(self) -> bool:
        return not get_free_variables(self.result) and is_scalar(self.result)

    def __neg__(self) -> Answer:
        return Answer(-self.question, self.context, -self._value, stable_value=-self._stable_value)

    def __abs__(self) -> Answer:
        return Answer(abs(self.question), self.context, abs(self._value), stable_value=abs(self._stable_value))

    def __bool__(self) -> bool:
        return get_rational(self.result) != 0

    def sqrt(self) -> Answer:
        """Return the square root of this answer, which must be a scalar."""
        if not is_scalar(self.result):
            raise SymbayesError(f"{self.question} is an array, so it has no square root")
        return Answer(make_op("sqrt", self.question), self.context, make_op("sqrt", self.result))

    def _compare_to_value(self, value: Formula) -> int:
        """Return the sign of `self - value`: exactly, or else in ball arithmetic, or else in floats."""
        other = _convert_to_answer(value)
        difference = simplify_exact_expr(self.result - other.result)
        if (exact_value := get_rational(difference)) is not None:
            return (exact_value > 0) - (exact_value < 0)
        if not is_scalar(difference):
            raise SymbayesError(f"{difference} is an array, so it has no sign")
        for sign, relation in ((1, "gt"), (-1, "lt")):
            if find_exact_value(make_op(relation, difference, 0)) == ONE:
                return sign
        if prover.are_equal(difference, ZERO, self.context):
            return 0
        left, right = self._numeric_expr, other._numeric_expr
        if (
            abs(relative_difference := compute_float_value((left - right) / (abs(left) + abs(right))))
            > _MIN_RELATIVE_DIFFERENCE
        ):
            return 1 if relative_difference > 0 else -1
        if np.isnan(relative_difference) and float(self) != float(other):  # One of the two values is infinite.
            return 1 if float(self) > float(other) else -1
        raise SymbayesError(f"{self.question} and {other.question} are too close to compare in floating point")

    def __lt__(self, other: Formula) -> bool:
        return self._compare_to_value(other) < 0

    def __le__(self, other: Formula) -> bool:
        return self._compare_to_value(other) <= 0

    def __gt__(self, other: Formula) -> bool:
        return self._compare_to_value(other) > 0

    def __ge__(self, other: Formula) -> bool:
        return self._compare_to_value(other) >= 0

    @property
    def input_form(self) -> Expr:
        """The unsimplified input if it is a short number, such as 60/90 or 0.3, and otherwise `short_form`."""
        is_short = get_rational(self._value) is not None and len(serialize(self._value)) < 20
        return self._value if is_short else self.short_form

    @property
    def short_form(self) -> Expr:
        """The value for tables and plots: exact if symbolic or a short fraction, else four significant digits."""
        if get_free_variables(self.result) or _is_short_number(self.result):
            return self.result
        log = float(compute_float_value(make_op("log", abs(self._numeric_expr)))) / math.log(10)
        if abs(log) < 4 or not math.isfinite(log):
            return to_expr(float(f"{self:.4g}"))
        digits = to_expr(round(10 ** (log % 1), 3)) * to_expr(10) ** math.floor(log)
        return -digits if np.isnan(compute_float_value(make_op("log", self._numeric_expr))) else digits

    def __repr__(self) -> str:
        exact_value, decimal_value = self._get_display_forms()
        return f"{exact_value or ''} ≈ {decimal_value}".lstrip() if decimal_value else str(exact_value)

    def _repr_latex_(self) -> str:
        return self._statement_()._repr_latex_()

    def _statement_(self) -> Expr:
        """Return the equation between the question and its answer, for export."""
        exact_value, decimal_value = self._get_display_forms()
        relations = [self.question.equals(exact_value)] if exact_value else []
        relations += [make_op("approx", exact_value or self.question, decimal_value)] if decimal_value else []
        return make_op("chain", *relations) if len(relations) > 1 else relations[0]

    def _get_display_forms(self) -> tuple[Expr | None, Expr | None]:
        """Return the exact value (`None` if too long) and its decimal approximation (`None` if redundant)."""
        result = self.result
        if not self._is_number or is_op(result, "infinity") or _is_short_number(result):
            return result, None
        is_long = any(isinstance(node, Num) and node.value >= 10**_MAX_EXACT_DIGITS for node in walk(result))
        return None if is_long else result, to_expr(float(f"{self:.6g}")) if 1e-4 < abs(
            float(self)
        ) < 1e6 else self.short_form


def _is_same_model(left: Context, right: Context) -> bool:
    """Return whether the assumptions of one of `left` and `right` are a subset of those of the other."""
    return set(left.assumptions) <= set(right.assumptions) or set(right.assumptions) <= set(left.assumptions)


def _is_short_number(result: Expr) -> bool:
    """Return whether `result` is a rational number that is short enough to need no decimal approximation."""
    exact_value = get_rational(result)
    is_fraction = contains_op(result, "div")
    return (
        exact_value is not None
        and exact_value.denominator <= (1000 if is_fraction else 10**_MAX_FRACTIONAL_DIGITS)
        and abs(exact_value) < 10**_MAX_EXACT_DIGITS
    )
