"""Side conditions of the optimality rules: a convex objective that is smooth on an open convex domain.

Convexity is proved by composition, as in disciplined convex programming. A negative result means "not proved".
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Flag

from symbayes.analysis import find_listed_entries
from symbayes.analysis.assumptions import DistributedAs, Equation, Membership, classify_assumption
from symbayes.distributions import find_distribution
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    INTERVAL_OPS,
    ONE,
    PROBABILISTIC_OPS,
    ZERO,
    Expr,
    Op,
    Sym,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    make_op,
    mul,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import build_product, get_factors, get_terms, is_divisor
from symbayes.expr.views import as_binder, as_power, get_operand
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.rules.matrix_calculus import is_euclidean

_LINEAR_OPS = ("add", "transpose", "trace", "entry", "diag", "vec")
_SMOOTH_OPS = {
    *_LINEAR_OPS,
    "neg",
    "mul",
    "div",
    "pow",
    "sum",
    "prod",
    "expect",
    "det",
    "inner",
    "hadamard",
    "softmax",
    "exp",
}
_SMOOTH_OPS |= {"sin", "cos", "sinh", "cosh", "tanh", "arctan", "sigmoid", "softplus", "erf", "normal_cdf"}
_ARITHMETIC_OPS = ("add", "neg", "mul", "div", "pow")
_STRICT_RELATION_TABLE = {"le": "lt", "ge": "gt", "succeq": "succ"}


class Curvature(Flag):
    UNKNOWN = 0
    CONVEX = 1
    CONCAVE = 2
    AFFINE = 3

    @property
    def negated(self) -> Curvature:
        return self if self in (Curvature.UNKNOWN, Curvature.AFFINE) else ~self


def compute_curvature(expr: Expr, variable: Expr, scope: LocalContext) -> Curvature:
    """Return the curvature of `expr` in `variable`, which may be a tuple of variables."""
    expr = scope.context.expand_definitions(expr)
    return _CurvatureAnalysis(variable, scope).classify_expr(expr) or _compute_midpoint_curvature(expr, variable, scope)


def _compute_midpoint_curvature(expr: Expr, variable: Expr, scope: LocalContext) -> Curvature:
    """Return the curvature of the polynomial `expr` in `variable` by the midpoint inequality.

    This covers polynomials such as `x^2 + x y + y^2`, which the composition rules do not.
    """
    scalar_variables = [
        scalar_variable
        for scalar_variable in get_operands(variable, "tuple")
        if isinstance(scalar_variable, Sym) and scope.is_scalar(scalar_variable)
    ]
    is_polynomial = all(is_variable(node) or not node.args or is_op(node, *_ARITHMETIC_OPS) for node in walk(expr))
    if len(scalar_variables) < 2 or len(scalar_variables) < len(variable.args) or not is_polynomial:
        return Curvature.UNKNOWN
    copies: dict[Expr, Expr] = {
        scalar_variable: scalar_variable.with_added_mark("#") for scalar_variable in scalar_variables
    }
    midpoint_value = substitute(
        expr, {scalar_variable: (scalar_variable + copy) / 2 for scalar_variable, copy in copies.items()}
    )
    difference = expr + substitute(expr, copies) - 2 * midpoint_value
    if scope.entails(make_op("ge", difference, ZERO)):
        return Curvature.CONVEX
    return Curvature.CONCAVE if scope.entails(make_op("le", difference, ZERO)) else Curvature.UNKNOWN


def _are_transposes(left: Expr, right: Expr) -> bool:
    return left == make_op("transpose", right) or right == make_op("transpose", left)


def _intersect_curvatures(curvatures: Iterable[Curvature]) -> Curvature:
    common_curvature = Curvature.AFFINE
    for curvature in curvatures:
        common_curvature &= curvature
    return common_curvature


class _CurvatureAnalysis:
    def __init__(self, variable: Expr, scope: LocalContext) -> None:
        self.variable, self.scope = variable, scope

    def is_varying(self, expr: Expr) -> bool:
        return self.scope.varies_with(expr, self.variable)

    def is_affine(self, expr: Expr) -> bool:
        return self.classify_expr(expr) is Curvature.AFFINE

    def has_sign(self, expr: Expr, relation: str) -> bool:
        return self.scope.entails(make_op(relation, expr, ZERO))

    def enter_binder(self, binder: Expr) -> _CurvatureAnalysis:
        return _CurvatureAnalysis(self.variable, self.scope.enter_operand(binder, 1))

    def classify_expr(self, expr: Expr) -> Curvature:
        if is_variable(expr) or not self.is_varying(expr):
            return Curvature.AFFINE
        match expr:
            case Op("neg", (operand_expr,)):
                return self.classify_expr(operand_expr).negated
            case Op("add", args):
                return _intersect_curvatures(map(self.classify_expr, args))
            case Op("trace", (Op("add", args),)):
                return _intersect_curvatures(self.classify_expr(make_op("trace", operand)) for operand in args)
            case Op("trace", (Op("mul", (left, *middle_factors, right)),)) if _are_transposes(left, right):
                return Curvature.CONVEX if self.is_sum_of_squares(left, middle_factors) else Curvature.UNKNOWN
            case Op(op_name, (operand_expr, *_)) if (
                op_name in _LINEAR_OPS and len(expr.args) == 1
            ) or op_name == "entry":
                return Curvature.AFFINE if self.is_affine(operand_expr) else Curvature.UNKNOWN
            case Op("expect", (operand_expr, *other_operands)) if not any(map(self.is_varying, other_operands)):
                return self.classify_expr(operand_expr)
            case Op("sum", (_, body, *other_operands)) if not any(map(self.is_varying, other_operands)):
                return self.enter_binder(expr).classify_expr(body)
            case Op("mul" | "div"):
                return self.classify_product(expr)
            case Op("pow", (base, exponent)) if self.scope.is_scalar(base):
                return self.classify_power(base, exponent)
            case Op("sqrt", (base,)):
                return self.classify_power(base, ONE / 2)
            case Op("exp" | "softplus", (operand_expr,)) if self.scope.is_scalar(operand_expr):
                return self.classify_expr(operand_expr) & Curvature.CONVEX
            case Op("cosh", (operand_expr,)) if self.is_affine(operand_expr):
                return Curvature.CONVEX
            case Op("log", (operand_expr,)) if self.scope.is_scalar(operand_expr):
                return self.classify_logarithm(operand_expr)
        return Curvature.UNKNOWN

    def scale_curvature(self, curvature: Curvature, constant: Expr) -> Curvature:
        if curvature in (Curvature.AFFINE, Curvature.UNKNOWN) or self.has_sign(constant, "ge"):
            return curvature
        return curvature.negated if self.has_sign(constant, "le") else Curvature.UNKNOWN

    def classify_product(self, expr: Expr) -> Curvature:
        factors = get_factors(expr)
        varying_factors = [factor_expr for factor_expr in factors if self.is_varying(factor_expr)]
        if len(varying_factors) == 1 and not is_divisor(varying_factors[0]) and self.is_affine(varying_factors[0]):
            return Curvature.AFFINE
        scalar_groups, arrays = self.scope.partition_factors(factors)
        constant = build_product(
            factor_expr
            for scalar_group in scalar_groups
            if not any(map(self.is_varying, scalar_group))
            for factor_expr in scalar_group
        )
        match (
            []
            if arrays
            else [scalar_group for scalar_group in scalar_groups if any(map(self.is_varying, scalar_group))]
        ):
            case [(Op("div", (_, denominator)),)]:
                return self.scale_curvature(self.classify_power(denominator, -ONE), constant)
            case [(factor,)]:
                return self.scale_curvature(self.classify_expr(factor), constant)
            case [(Op("transpose", (left,)), *middle_factors, right)] if left == right and self.is_sum_of_squares(
                left, middle_factors
            ):
                return self.scale_curvature(Curvature.CONVEX, constant)
            case [(left_factor,), (right_factor,)] if self.is_entropy_term(
                left_factor, right_factor
            ) or self.is_entropy_term(right_factor, left_factor):
                return self.scale_curvature(Curvature.CONVEX, constant)
        return Curvature.UNKNOWN

    def is_sum_of_squares(self, outer_factor: Expr, middle_factors: Sequence[Expr]) -> bool:
        """Return whether the product of `middle_factors` between the affine `outer_factor` and its transpose is a sum
        of squares.
        """
        is_constant = not any(map(self.is_varying, middle_factors))
        return (
            self.is_affine(outer_factor)
            and is_constant
            and (not middle_factors or self.has_sign(mul(*middle_factors), "succeq"))
        )

    def is_entropy_term(self, left: Expr, right: Expr) -> bool:
        """Return whether the product of `left` and `right` is `u log(c u)` for a positive affine `u`."""
        varying_factors = (
            [factor_expr for factor_expr in get_factors(get_operand(right)) if self.is_varying(factor_expr)]
            if is_op(right, "log")
            else []
        )
        return varying_factors == [left] and self.is_affine(left) and self.has_sign(left, "gt")

    def classify_power(self, base: Expr, exponent: Expr) -> Curvature:
        if self.is_varying(exponent):
            is_exponential = not self.is_varying(base) and self.is_affine(exponent) and self.has_sign(base, "gt")
            return Curvature.CONVEX if is_exponential else Curvature.UNKNOWN
        power = get_rational(exponent)
        is_even = power is not None and power > 0 and power % 2 == 0
        if is_even and self.is_affine(base.args[0] if is_op(base, "norm") else base):
            return Curvature.CONVEX
        if not self.has_sign(base, "gt"):
            return Curvature.UNKNOWN
        curvature = self.classify_expr(base)
        if self.has_sign(exponent - 1, "ge"):
            return curvature & Curvature.CONVEX
        if self.has_sign(exponent, "le"):
            return (curvature & Curvature.CONCAVE).negated
        is_root = self.has_sign(exponent, "ge") and self.has_sign(exponent - 1, "le")
        return curvature & Curvature.CONCAVE if is_root else Curvature.UNKNOWN

    def classify_logarithm(self, expr: Expr) -> Curvature:
        """Return the curvature of `log(expr)`."""
        if not self.is_varying(expr):
            return Curvature.AFFINE
        match expr:
            case Op("exp", (operand_expr,)):
                return self.classify_expr(operand_expr)
            case Op("sigmoid", (operand_expr,)):
                return self.classify_expr(operand_expr) & Curvature.CONCAVE
            case Op("det", (matrix,)) if self.is_affine(matrix) and self.has_sign(matrix, "succ"):
                return Curvature.CONCAVE
            case Op("mul", args) if all(
                self.scope.is_scalar(operand) and self.has_sign(operand, "gt") for operand in args
            ):
                return _intersect_curvatures(map(self.classify_logarithm, args))
            case Op("div", (numerator, denominator)) if self.has_sign(numerator, "gt") and self.has_sign(
                denominator, "gt"
            ):
                return self.classify_logarithm(numerator) & self.classify_logarithm(denominator).negated
            case Op("add", (left, Op("neg", (right,)))) if left == ONE and self.is_logistic(right):
                return Curvature.CONCAVE
        if Curvature.CONCAVE in self.classify_expr(expr):
            return Curvature.CONCAVE
        # A sum of positive functions whose logarithms are convex has a convex logarithm.
        analysis, summands = (
            (self.enter_binder(expr), [as_binder(expr).body]) if is_op(expr, "sum") else (self, get_terms(expr))
        )
        if summands != [expr] and all(analysis.has_sign(summand, "gt") for summand in summands):
            return _intersect_curvatures(map(analysis.classify_logarithm, summands)) & Curvature.CONVEX
        return Curvature.UNKNOWN

    def is_logistic(self, expr: Expr) -> bool:
        """Return whether `expr` is the sigmoid of an affine function, in which case `1 - expr` is one too."""
        match expr:
            case Op("sigmoid", (operand_expr,)):
                return self.is_affine(operand_expr)
            case Op("div", (numerator, Op("add", (constant, Op("exp", (operand_expr,)))))) if (
                numerator == constant == ONE
            ):
                return self.is_affine(operand_expr)
        return False


def iter_smoothness_conditions(expr: Expr, variable: Expr, scope: LocalContext) -> Iterator[Expr | None]:
    """Yield the strict conditions under which `expr` is smooth in `variable`, and `None` for a non-smooth operator."""
    if is_variable(expr) or not isinstance(expr, Op) or not scope.varies_with(expr, variable):
        return
    if is_op(expr, "pow") and get_rational(as_power(expr).exponent) == 2 and is_op(norm := as_power(expr).base, "norm"):
        yield from iter_smoothness_conditions(norm.args[0], variable, scope) if is_euclidean(norm, scope) else [None]
        return
    if (condition := _find_smoothness_condition(expr, variable, scope)) != EMPTY_CONJUNCTION:
        yield condition
    for operand_index, operand in enumerate(expr.args):
        yield from iter_smoothness_conditions(operand, variable, scope.enter_operand(expr, operand_index))


def _find_smoothness_condition(node: Op, variable: Expr, scope: LocalContext) -> Expr | None:
    match node:
        case Op("log" | "sqrt" | "root" | "log_base" | "gamma" | "digamma", (operand_expr, *_)):
            return make_op("gt", operand_expr, ZERO)
        case Op("norm", (_,)):
            return make_op("ne", node, ZERO)
        case Op("div", (_, denominator)) if scope.varies_with(denominator, variable):
            return make_op("ne", denominator, ZERO)
        case Op("pow", (base, exponent)):
            power = get_rational(exponent)
            if power is None or power % 1:
                return make_op("gt", base, ZERO) if scope.is_scalar(base) else None
            if power < 0:
                return make_op("ne", base, ZERO) if scope.is_scalar(base) else make_op("invertible", base)
    return EMPTY_CONJUNCTION if node.name in _SMOOTH_OPS else None


def is_smooth(expr: Expr, variable: Expr, scope: LocalContext, *, requires_entire_domain: bool) -> bool:
    """Return whether `expr` is differentiable in `variable` wherever `expr` is defined.

    With `requires_entire_domain`, `expr` must be differentiable on the entire domain of `variable`.
    """

    def is_satisfied(condition: Expr) -> bool:
        # At a zero divisor the objective is undefined, but a root or a norm is defined where it is not differentiable.
        is_pole = is_op(condition, "ne", "invertible") and not is_op(condition.args[0], "norm")
        return (is_pole and not requires_entire_domain) or scope.entails(condition)

    conditions = iter_smoothness_conditions(scope.context.expand_definitions(expr), variable, scope)
    return all(condition is not None and is_satisfied(condition) for condition in conditions)


def iter_domain_constraints(variable: Expr, scope: LocalContext) -> Iterator[Expr]:
    """Yield the assumptions that restrict `variable`, and its constraints as a parameter of assumed distributions."""
    for assumption in map(classify_assumption, scope.context.constraints):
        match assumption:
            case DistributedAs(distribution=distribution_expr):
                parametric_distribution = find_distribution(distribution_expr, scope.shapes)
                candidates: Iterable[Expr] = parametric_distribution.requirements if parametric_distribution else ()
            case Membership(domain=Op("reals")):
                continue
            case Equation(left=left) if assumption.op_name == "eq" and is_op(left, *PROBABILISTIC_OPS):
                continue
            case _ if assumption.op_name == "iid" or find_listed_entries(assumption.statement):
                continue
            case _:
                candidates = (assumption.statement,)
        yield from (candidate for candidate in candidates if scope.varies_explicitly_with(candidate, variable))


def find_interior(restriction: Expr) -> list[Expr] | None:
    """Return `restriction` as strict inequalities that exclude its boundary, or `None` if it has no interior."""
    match restriction:
        case Op("lt" | "gt" | "ne" | "succ" | "invertible"):
            return [restriction]
        case Op("symmetric", (Sym(),)):
            return []
        case Op(op_name, sides) if op_name in _STRICT_RELATION_TABLE:
            return [Op(_STRICT_RELATION_TABLE[op_name], sides)]
        case Op("in", (member, Op("positive_reals" | "nonnegative_reals"))):
            return [make_op("gt", member, ZERO)]
        case Op("in", (member, Op(kind, (lower, upper)))) if kind in INTERVAL_OPS:
            bounds = (make_op("gt", member, lower), make_op("lt", member, upper))
            return [bound for bound in bounds if INFINITY not in walk(bound)]
    return None


def has_open_domain(variable: Expr, scope: LocalContext, *, requires_convexity: bool) -> bool:
    """Return whether the domain of `variable` is an open set, and also convex if `requires_convexity` is set."""

    def is_convex(bound: Expr) -> bool:
        if not is_op(bound, "lt", "gt", "succ"):
            return False
        lower, upper = bound.args if is_op(bound, "lt") else bound.args[::-1]
        return Curvature.CONVEX in compute_curvature(lower - upper, variable, scope)

    if any(map(scope.context.find_definition, get_operands(variable, "tuple"))):
        return False
    interiors = [find_interior(restriction) for restriction in iter_domain_constraints(variable, scope)]
    bounds = [bound for inequalities in interiors for bound in inequalities or ()]
    return None not in interiors and all(
        scope.entails(bound) and (not requires_convexity or is_convex(bound)) for bound in bounds
    )
