"""Solve exactly for the values of a variable at which a comparison can change its truth value."""

from collections.abc import Callable, Mapping
from math import tau
from typing import Any

from flint import arb, fmpq, fmpq_poly

from symbayes.expr import Expr, Op, Sym, is_op, is_variable, mul
from symbayes.model_finder.errors import UndefinedError
from symbayes.model_finder.probability.grounding.dependence import Comparison, DependenceAnalysis, VaryingSymbols
from symbayes.model_finder.semantics import functions
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import (
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    SCALAR_TYPES,
    Scalar,
    Value,
    divide,
    get_sign,
    is_infinite,
    to_float,
)
from symbayes.model_finder.semantics.sets import REAL_LINE
lazy from symbayes.model_finder.probability.space import ProbabilitySpace

MAX_PERIOD_COUNT = 1000
_LEVEL_SYMBOL = Sym("?level")


class NoClosedFormError(Exception):
    """The breakpoints have no closed form, and must be located numerically."""


def _invert_power(level: Scalar, exponent: Scalar) -> list[Scalar]:
    root = functions.power(functions.absolute_value(level), divide(Q_ONE, exponent)) if get_sign(level) else Q_ZERO
    return [root, -root, Q_ZERO]


_INVERSE_BY_OP: dict[str, Callable[[Scalar], list[Scalar]]] = {
    "neg": lambda level: [-level],
    "abs": lambda level: [level, -level],
    "sqrt": lambda level: [level * level],
    "exp": lambda level: [functions.log(level)] if get_sign(level) > 0 else [],
    "sigmoid": lambda level: (
        [functions.ELEMENTWISE_FUNCTIONS["logit"](level)] if get_sign(level * (1 - level)) > 0 else []
    ),
    "logit": lambda level: [functions.sigmoid(level)],
    "sign": lambda level: [Q_ZERO],
    "relu": lambda level: [Q_ZERO, level],
    "floor": lambda level: [functions.floor(level), functions.floor(level) + 1],
    "ceil": lambda level: [functions.floor(level) + shift for shift in (-1, 0)],
}


class BreakpointSolver:
    """Solves for breakpoints in one variable. Spurious solutions do not change an integral, and are not removed."""

    def __init__(
        self,
        model: Model,
        space: ProbabilitySpace,
        make_bindings: Callable[[Scalar], Mapping[VariableKey, Scalar]],
        support: Value = REAL_LINE,
    ) -> None:
        """`make_bindings` maps a value of the variable, which lies in `support`, to the values of its symbols."""
        self.support = support
        self.model, self.space, self.make_bindings, self.varying_symbols = (
            model,
            space,
            make_bindings,
            VaryingSymbols(keys=frozenset(make_bindings(Q_ZERO))),
        )

    def solve_comparison(self, comparison: Comparison) -> list[Scalar]:
        """Return a superset of the values of the variable at which the sides of `comparison` are equal."""
        with self.model.bind_values(comparison.indices):
            return self.solve_equation(comparison.left - comparison.right, Q_ZERO)

    def _analyze_dependence(self, expr: Expr) -> DependenceAnalysis:
        return self.space.grounding.analyze_dependence(self.model, self.varying_symbols, (expr,))

    def solve_equation(self, expr: Expr, level: Scalar) -> list[Scalar]:
        """Return a superset of the values of the variable at which `expr` equals `level` or has a pole."""
        dependence, evaluate = self._analyze_dependence(expr), self.model.evaluate_expr
        if is_infinite(level) or not dependence.key_by_alias:
            return []
        if not dependence.nonpolynomial_keys and not (
            is_op(expr, "add") and any(is_op(node, "infinity") for term in expr.args for node in (term, *term.args))
        ):
            return self._solve_polynomial(expr, level, dependence.degree)
        if (is_variable(expr) or is_op(expr, "call")) and (
            body := self.space.rv_table.symbol_table.context.unfold_definition(expr)
        ) is not None:
            return self.solve_equation(body, level)
        varying_indices = [
            index for index, operand in enumerate(expr.args) if self._analyze_dependence(operand).key_by_alias
        ]
        if is_op(expr, "div") and len(varying_indices) == 2:
            numerator, denominator = expr.args
            with self.model.bind_values({(_LEVEL_SYMBOL,): level}):
                roots = self.solve_equation(numerator - _LEVEL_SYMBOL * denominator, Q_ZERO)
                return roots + self.solve_equation(denominator, Q_ZERO)
        if len(varying_indices) != 1 or not isinstance(expr, Op):
            raise NoClosedFormError
        varying_operand, constant_operands = (
            expr.args[varying_indices[0]],
            expr.args[: varying_indices[0]] + expr.args[varying_indices[0] + 1 :],
        )
        match expr.name, varying_indices[0]:
            case "add", _:
                levels = [level - evaluate(Op("add", constant_operands))]
            case "mul", _:
                levels = [divide(level, evaluate(mul(*constant_operands)))]
            case "div", 0:
                levels = [level * evaluate(constant_operands[0])]
            case "div", 1:
                levels = [Q_ZERO, *([divide(evaluate(constant_operands[0]), level)] if get_sign(level) else [])]
            case "pow", 0:
                levels = _invert_power(level, evaluate(constant_operands[0]))
            case "pow", 1:
                levels = (
                    [divide(functions.log(level), functions.log(evaluate(constant_operands[0])))]
                    if get_sign(level) > 0
                    else []
                )
            case "log", _:
                levels = [functions.exp(divide(level, evaluate(Op("log", (Op("e"),)))))]
            case (("sin" | "cos") as name, _):
                levels = self._invert_sinusoid(varying_operand, level, is_cosine=name == "cos")
            case name, _ if name in _INVERSE_BY_OP:
                levels = _INVERSE_BY_OP[name](level)
            case _:
                raise NoClosedFormError
        return [root for inner_level in levels for root in self.solve_equation(varying_operand, inner_level)]

    def _invert_sinusoid(self, angle: Expr, level: Scalar, *, is_cosine: bool) -> list[Scalar]:
        """Return the values of `angle` over the support at which its sine or cosine equals `level`."""
        if any(map(is_infinite, self.support[:2])) or not self._analyze_dependence(angle).is_affine:
            raise NoClosedFormError
        if get_sign(1 - level * level) < 0:
            return []
        period_bounds = sorted(
            to_float(self.model.evaluate_with_bindings(self.make_bindings(bound), angle)) / tau
            for bound in self.support[:2]
        )
        if period_bounds[1] - period_bounds[0] > MAX_PERIOD_COUNT:
            raise NoClosedFormError
        principal_value, shift = functions.arcsin(level), arb.pi() / 2 * is_cosine
        periods = range(int(period_bounds[0]) - 2, int(period_bounds[1]) + 2)
        return [
            root - shift + 2 * arb.pi() * period
            for period in periods
            for root in (principal_value, arb.pi() - principal_value)
        ]

    def _solve_polynomial(self, expr: Expr, level: Scalar, degree: int) -> list[Scalar]:
        def evaluate_at_point(point: int) -> Scalar:
            with self.model.bind_values(self.make_bindings(fmpq(point))):
                value = self.model.evaluate_expr(expr)
            if type(value) not in SCALAR_TYPES:
                raise NoClosedFormError
            return value - level

        if degree > 2:
            return _solve_interpolated_polynomial([evaluate_at_point(point) for point in range(degree + 1)])
        constant, value_at_one = evaluate_at_point(0), evaluate_at_point(1)
        quadratic_coefficient = (value_at_one + evaluate_at_point(-1)) * Q_HALF - constant if degree == 2 else Q_ZERO
        linear_coefficient = value_at_one - constant - quadratic_coefficient
        if not get_sign(quadratic_coefficient):
            return [divide(-constant, linear_coefficient)] if get_sign(linear_coefficient) else []
        try:
            root = functions.power(
                linear_coefficient * linear_coefficient - 4 * quadratic_coefficient * constant, Q_HALF
            )
        except UndefinedError:
            return []
        return [divide(signed_root - linear_coefficient, 2 * quadratic_coefficient) for signed_root in (root, -root)]


def _solve_interpolated_polynomial(values: list[Scalar]) -> list[Scalar]:
    """Return the real roots of the polynomial that has `values` at 0, 1, 2, ..."""
    if any(type(value) is not fmpq for value in values):
        raise NoClosedFormError
    polynomial, basis = fmpq_poly([]), fmpq_poly([1])
    for index, value in enumerate(values):
        polynomial += basis * ((value - polynomial(index)) / basis(index))
        basis *= fmpq_poly([-index, 1])
    roots: Any = polynomial.complex_roots() if polynomial.degree() > 0 else []
    return [arb(root.real) for root, _ in roots if root.imag.contains(0)]
