"""Local simplification of a tree, which preserves the order and the parentheses of the input."""

from collections.abc import Callable, Collection
from fractions import Fraction
from math import isqrt

from symbayes.analysis import SCALAR_SHAPE, Shape
from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    add,
    contains_op,
    get_operands,
    get_rational,
    is_op,
    make_number,
    mul,
    walk,
)
from symbayes.expr.views import as_power, as_quotient, get_operand

MAX_FOLDED_BIT_COUNT = 200

Factor = tuple[Expr, Expr]
"""A base and its exponent."""

_SPECIAL_VALUES: dict[tuple[str, Expr], Expr] = {
    ("log", ONE): ZERO,
    ("log", Op("e")): ONE,
    **{(op_name, ZERO): ONE for op_name in ("exp", "cos", "factorial")},
    **{(op_name, ONE): ONE for op_name in ("abs", "factorial", "gamma")},
    **{(op_name, ZERO): ZERO for op_name in ("sqrt", "abs", "sin", "tanh", "norm", "trace", "transpose")},
}


class Simplifier:
    """The local simplifier. `get_shape` determines which factors commute, and transposes of `symmetric_matrices` are
    dropped.
    """

    def __init__(self, get_shape: Callable[[Expr], Shape], symmetric_matrices: Collection[Expr]) -> None:
        self.get_shape, self.symmetric_matrices = get_shape, symmetric_matrices

    def is_scalar(self, expr: Expr) -> bool:
        return self.get_shape(expr) == SCALAR_SHAPE

    def simplify_tree(self, expr: Expr) -> Expr:
        if not isinstance(expr, Op) or not expr.args:
            return expr
        node = expr.with_args(tuple(map(self.simplify_tree, expr.args)))
        result = self._simplify_node(node)
        return node if result == node else result

    def _simplify_node(self, node: Op) -> Expr:
        match node:
            case Op("add"):
                return self._simplify_sum(node)
            case Op("mul" | "div" | "neg"):
                return self._simplify_product(node)
            case Op("pow", (Op("e"), Op("log", (operand,)))):
                return operand
            case Op("pow", (base, exponent)):
                return self._simplify_power(base, exponent)
            case Op(op_name, (argument,)) if (op_name, argument) in _SPECIAL_VALUES:
                return _SPECIAL_VALUES[op_name, argument]
            case Op("transpose", (Op("transpose", (operand,)),)) | Op("log", (Op("exp", (operand,)),)):
                return operand
            case Op("log", (Op("pow", (Op("e"), operand)),)) | Op("exp", (Op("log", (operand,)),)):
                return operand
            case Op("sqrt", (operand,)) if (value := get_rational(operand)) is not None and value > 0:
                root = Fraction(isqrt(value.numerator), isqrt(value.denominator))
                return _build_number(root, operand) if root * root == value else node
            case Op("transpose", (operand,)) if is_op(operand, "identity") or operand in self.symmetric_matrices:
                return operand
            case Op("sum" | "integral", (_, body, *_)) if body == ZERO:
                return ZERO
            case Op("delta", (left, right)) if left == right:
                return ONE
        return node

    def _simplify_sum(self, node: Op) -> Expr:
        """Collect the like terms of `node` at the index of their first occurrence."""
        like_terms: dict[Expr, list[Expr]] = {}
        for term in (part for arg in node.args for part in get_operands(arg, "add") if not is_op(part, "zeros")):
            _, numerator, denominator = self._split_product(term)
            like_terms.setdefault(self._build_product(Fraction(1), numerator, denominator), []).append(term)
        terms: list[Expr] = []
        for monomial, group in like_terms.items():
            if len(group) == 1 or contains_op(monomial, "infinity", "const", "pm"):
                terms += group
            elif monomial == ONE:
                terms.append(_build_number(sum((self._split_product(term)[0] for term in group), Fraction()), node))
            else:
                terms.append(
                    self._build_product(
                        sum((self._split_product(term)[0] for term in group), Fraction()),
                        *self._split_product(monomial)[1:],
                    )
                )
        terms = [term for term in terms if term != ZERO]
        if len(terms) == sum(len(get_operands(arg, "add")) for arg in node.args) and not is_op(node.args[0], "add"):
            return node
        return add(*terms)

    def _split_product(self, expr: Expr) -> tuple[Fraction, list[Expr], list[Expr]]:
        """Return the coefficient of the product `expr`, and the other factors of its numerator and its denominator."""
        match expr:
            case Num(value):
                return value, [], []
            case Op("neg", (operand,)):
                coefficient, numerator, denominator = self._split_product(operand)
                return -coefficient, numerator, denominator
            case Op("mul", factors):
                coefficient, numerator, denominator = Fraction(1), [], []
                for factor in factors:
                    # The parentheses around a dot product among other arrays determine the association.
                    is_dot_product = (
                        is_op(factor, "mul") and self.is_scalar(factor) and not all(map(self.is_scalar, factor.args))
                    )
                    factor_coefficient, factor_numerator, factor_denominator = (
                        (Fraction(1), [factor], []) if is_dot_product else self._split_product(factor)
                    )
                    coefficient, numerator, denominator = (
                        coefficient * factor_coefficient,
                        numerator + factor_numerator,
                        denominator + factor_denominator,
                    )
                return coefficient, numerator, denominator
            case Op("div", (dividend, divisor_expr)) if (divisor := self._split_product(divisor_expr))[
                0
            ] and self.is_scalar(divisor_expr):
                coefficient, numerator, denominator = self._split_product(dividend)
                if all(map(self.is_scalar, divisor[1])):
                    return coefficient / divisor[0], numerator + divisor[2], denominator + divisor[1]
                return coefficient, numerator, [*denominator, divisor_expr]
        return Fraction(1), [expr], []

    def _simplify_product(self, node: Op) -> Expr:
        coefficient, numerator, denominator = self._split_product(node)
        if not coefficient and not contains_op(node, "infinity"):
            return ZERO
        if not numerator and not denominator:
            return _build_number(coefficient, node)
        new_numerator, new_denominator = self._merge_powers(numerator, denominator)
        if (new_numerator, new_denominator) == (numerator, denominator) and self._has_collected_numbers(
            node, coefficient
        ):
            return node
        if not is_op(node, "mul"):
            return self._build_product(coefficient, new_numerator, new_denominator)
        # A fraction that precedes the other factors in the input stays in front.
        first_factor = get_operand(node.args[0]) if is_op(node.args[0], "neg") else node.args[0]
        is_only_fraction = not any(is_op(factor, "div") for factor in node.args[1:])
        leading_factors = (
            self._split_product(first_factor)[1] if is_op(first_factor, "div") and is_only_fraction else None
        )
        if leading_factors is None:
            return self._build_product(
                coefficient, new_numerator, new_denominator, has_leading_fraction=not denominator
            )
        leading_count = next(
            (factor_index for factor_index, factor in enumerate(new_numerator) if factor not in leading_factors),
            len(new_numerator),
        )
        leading_fraction = self._build_product(abs(coefficient), new_numerator[:leading_count], new_denominator)
        return _apply_sign(
            coefficient, mul(*([leading_fraction] if leading_fraction != ONE else []), *new_numerator[leading_count:])
        )

    def _has_collected_numbers(self, node: Op, coefficient: Fraction) -> bool:
        """Return whether the numbers of the product `node` are already collected, and its sign is in front."""
        numerals: list[Fraction] = []
        signs: list[Expr] = []

        def visit_node(expr: Expr, parent_op_name: str, is_first: bool) -> bool:
            if isinstance(expr, Num):
                numerals.append(expr.value)
                return is_first and (expr != ONE or parent_op_name == "div")
            if not isinstance(expr, Op) or expr.name not in ("mul", "div", "neg"):
                return True
            if expr.name == "neg":
                signs.append(expr)
                return is_first and parent_op_name in ("", "mul") and visit_node(get_operand(expr), "neg", True)
            if expr.name == parent_op_name or (expr.name == "div" and as_quotient(expr).denominator == ONE):
                return False
            return all(
                visit_node(operand, expr.name, operand_index == 0 or expr.name == "div")
                for operand_index, operand in enumerate(expr.args)
            )

        if not visit_node(node, "", True) or len(signs) > 1:
            return False
        source_numbers = sorted(value for value in numerals if value != 1)
        reduced_numbers = sorted(value for value in (abs(coefficient.numerator), coefficient.denominator) if value != 1)
        return len(source_numbers) < 2 or source_numbers == reduced_numbers

    def _merge_powers(self, numerator: list[Expr], denominator: list[Expr]) -> tuple[list[Expr], list[Expr]]:
        """Merge the powers of one base: at any position for a scalar, and only adjacent ones for a matrix."""
        identities = [factor for factor in numerator if is_op(factor, "identity")]
        if identities and len(numerator) > 1:
            non_identity_factors = [factor for factor in numerator if factor not in identities]
            numerator = (
                non_identity_factors
                if not self.is_scalar(mul(*non_identity_factors)) or self.is_scalar(mul(*numerator))
                else [*non_identity_factors, identities[0]]
            )
        groups: list[tuple[Expr, list[Expr], list[Expr]]] = []
        for factor, side in (*((factor, 1) for factor in numerator), *((factor, 2) for factor in denominator)):
            base = _split_power(factor)[0]
            is_square_power = ONE not in self.get_shape(factor) and not self.is_scalar(base)
            candidates = groups if self.is_scalar(factor) else groups[-1:] if is_square_power else []
            power_group = next(
                (power_group for power_group in candidates if power_group[0] == base and not is_op(base, "pm")), None
            )
            if power_group is None:
                groups.append(power_group := (base, [], []))
            (power_group[1] if side == 1 else power_group[2]).append(factor)
        new_numerator: list[Expr] = []
        new_denominator: list[Expr] = []
        for base, numerator_powers, denominator_powers in groups:
            if len(numerator_powers) + len(denominator_powers) == 1:
                new_numerator, new_denominator = new_numerator + numerator_powers, new_denominator + denominator_powers
                continue
            exponents = [_split_power(power_expr)[1] for power_expr in numerator_powers] + [
                -_split_power(item)[1] for item in denominator_powers
            ]
            exponent = self.simplify_tree(add(*exponents))
            is_in_denominator = (
                bool(denominator_powers) and is_op(exponent, "neg") and (base != Op("e") or not numerator_powers)
            )
            exponent = get_operand(exponent) if is_in_denominator else exponent
            uses_exp = is_op((*numerator_powers, *denominator_powers)[0], "exp") and exponent != ZERO
            if (power := Op("exp", (exponent,)) if uses_exp else self._simplify_power(base, exponent)) != ONE:
                (new_denominator if is_in_denominator else new_numerator).append(power)
        return (
            (new_numerator, new_denominator)
            if len(new_numerator) + len(new_denominator) == len(numerator) + len(denominator)
            else self._merge_powers(new_numerator, new_denominator)
        )

    def _build_product(
        self, coefficient: Fraction, numerator: list[Expr], denominator: list[Expr], has_leading_fraction: bool = False
    ) -> Expr:
        if not coefficient:
            return ZERO
        magnitude = abs(coefficient)
        leading_numbers = [Num(magnitude.numerator)] if magnitude.numerator != 1 else []
        new_denominator = mul(*([Num(magnitude.denominator)] if magnitude.denominator != 1 else []), *denominator)
        if new_denominator == ONE:
            return _apply_sign(coefficient, mul(*leading_numbers, *numerator))
        if numerator and (
            has_leading_fraction
            or not all(self.is_scalar(item) and not is_op(item, "sum", "integral") for item in numerator)
        ):
            return _apply_sign(coefficient, mul(mul(*leading_numbers) / new_denominator, *numerator))
        return _apply_sign(coefficient, mul(*leading_numbers, *numerator) / new_denominator)

    def _simplify_power(self, base: Expr, exponent: Expr) -> Expr:
        value, rational_exponent = get_rational(base), get_rational(exponent)
        if rational_exponent == 0:
            return ONE if self.is_scalar(base) else Op("identity")
        if rational_exponent == 1 or value == 1 or is_op(base, "identity"):
            return base
        if rational_exponent is None or rational_exponent.denominator != 1:
            return base**exponent
        if value is not None and (value or rational_exponent > 0):
            if (
                max(abs(value.numerator), value.denominator).bit_length() * abs(rational_exponent)
                <= MAX_FOLDED_BIT_COUNT
            ):
                return _build_number(value ** int(rational_exponent), base)
        elif is_op(base, "pow") and get_rational(as_power(base).exponent) is not None:
            return self._simplify_power(as_power(base).base, self.simplify_tree(as_power(base).exponent * exponent))
        elif is_op(base, "sqrt") and rational_exponent == 2:
            return get_operand(base)
        elif is_op(base, "neg"):
            return _apply_sign(
                Fraction(-1) ** int(rational_exponent), self._simplify_power(get_operand(base), exponent)
            )
        return base**exponent


def _split_power(factor: Expr) -> Factor:
    if is_op(factor, "exp"):
        return Op("e"), get_operand(factor)
    return (as_power(factor).base, as_power(factor).exponent) if is_op(factor, "pow") else (factor, ONE)


def _apply_sign(sign: Fraction, expr: Expr) -> Expr:
    return -expr if sign < 0 else expr


def _build_number(value: Fraction, source: Expr) -> Expr:
    """Return `value` as a decimal if `source` has decimals and `value` is a finite decimal, and else as a fraction."""
    if any(isinstance(node, Num) and node.decimal_digit_count for node in walk(source)):
        for decimal_count in range(20):
            if (value * 10**decimal_count).denominator == 1:
                return _apply_sign(value, Num(abs(value), decimal_count))
    return make_number(value)
