"""A random variable as a Python object, whose operators build events and formulas."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import add, ge, gt, le, lt, mul, or_, sub, truediv
from typing import Any

from symbayes.coercion import Formula
from symbayes.expr import ZERO, Expr, Op, Sym, SymbayesError, make_op
from symbayes.probability.answers import Answer
from symbayes.probability.conversion import convert_to_exact_expr
from symbayes.probability.events import Event
from symbayes.probability.sources import SourceByVariable, SourcedFormula, merge_sources


def convert_outcome(value: object) -> Expr:
    """Convert a `value` of a variable to an expression: a number, or a label such as "head"."""
    return Sym(str(value), "text") if isinstance(value, str | bool) else convert_to_exact_expr(value)


def _make_operator[Result](
    make_result: Callable[[Expr, SourceByVariable], Result], combine: Callable[[Expr, Expr], Expr]
) -> Callable[[Variable, Formula], Result]:
    def apply_operator(self: Variable, other: Formula) -> Result:
        operands, sources = merge_sources([self, other])
        return make_result(combine(*map(convert_to_exact_expr, operands)), sources)

    return apply_operator


def _make_comparison(combine: Callable[[Expr, Expr], Expr]) -> Callable[[Variable, Formula], Event]:
    return _make_operator(Event, combine)


def _make_arithmetic_operator(combine: Any) -> Callable[[Variable, Formula], Variable]:
    return _make_operator(lambda symbol, sources: Variable(symbol, sources), combine)


def _make_reflected_operator(combine: Any) -> Callable[[Variable, Formula], Variable]:
    return _make_arithmetic_operator(lambda right, left: combine(left, right))


class Variable(SourcedFormula):
    """A random variable, or a formula in random variables. Unlike on an `Expr`, `==` builds an event: `X + Y == 7`."""

    def __init__(self, symbol: Expr, sources: SourceByVariable) -> None:
        self._symbol, self._sources = symbol, sources

    @property
    def symbol(self) -> Expr:
        """The expression that represents the variable in formulas."""
        return self._symbol

    @property
    def sources(self) -> SourceByVariable:
        return self._sources

    def _formula_(self) -> Expr:
        return self.symbol

    def _convert_value(self, value: object) -> Expr:
        return convert_to_exact_expr(value)

    def _convert_values(self, values: Sequence[object]) -> tuple[list[Expr], SourceByVariable]:
        trees, sources = merge_sources(values, self.sources)
        pairs = zip(values, trees, strict=True)
        return [
            convert_to_exact_expr(tree) if isinstance(value, SourcedFormula) else self._convert_value(value)
            for value, tree in pairs
        ], sources

    def equals(self, value: object) -> Event:
        """Return the event that the variable equals `value`."""
        values, sources = self._convert_values([value])
        return Event(self.symbol.equals(*values), sources)

    def among(self, *values: object) -> Event:
        """Return the event that the variable equals one of `values`."""
        members, sources = self._convert_values(values)
        return Event(make_op("in", self.symbol, Op("set", tuple(members))), sources)

    def mean(self, quantity: Formula = None) -> Answer:
        raise self._build_no_distribution_error("mean")

    def variance(self, quantity: Formula = None) -> Answer:
        raise self._build_no_distribution_error("variance")

    def sd(self, quantity: Formula = None) -> Answer:
        """Return the standard deviation of the variable, or of the formula `quantity`."""
        return self.variance(quantity).sqrt()

    def _build_no_distribution_error(self, method: str) -> SymbayesError:
        return SymbayesError(
            f"{self} has no known distribution: pass it to a distribution or an experiment, as in X.{method}(2 * X + 1)"
        )

    def __eq__(self, value: object) -> Event:  # type: ignore[override]
        return self.equals(value)

    def __ne__(self, value: object) -> Event:  # type: ignore[override]
        values, sources = self._convert_values([value])
        return Event(make_op("ne", self.symbol, *values), sources)

    def __bool__(self) -> bool:
        raise SymbayesError(f"{self} is random, so it has no truth value: compare it with a value, or test `is None`")

    __hash__ = object.__hash__
    __array_ufunc__ = None
    __lt__, __le__, __gt__, __ge__, __or__ = map(_make_comparison, (lt, le, gt, ge, or_))
    __add__, __sub__, __mul__, __truediv__, __pow__ = map(_make_arithmetic_operator, (add, sub, mul, truediv, pow))
    __rsub__, __rmul__, __rmatmul__, __rtruediv__, __rpow__ = map(
        _make_reflected_operator, (sub, mul, mul, truediv, pow)
    )

    __mod__ = _make_arithmetic_operator(partial(make_op, "mod"))
    # Python's `sum` starts from 0.
    __radd__ = _make_reflected_operator(lambda left, right: right if left == ZERO else left + right)

    def __neg__(self) -> Variable:
        return Variable(-self.symbol, self.sources)

    def __abs__(self) -> Variable:
        return Variable(abs(self.symbol), self.sources)

    def __repr__(self) -> str:
        return str(self.symbol)

    def _repr_latex_(self) -> str:
        return self.symbol._repr_latex_()
