"""Derivatives of scalars. Where `x` may have any shape, the same rule gives the gradient."""

from symbayes.analysis.assumptions import Equation
from symbayes.expr import (
    INEQUALITY_OPS,
    INFINITY,
    ONE,
    PROBABILISTIC_OPS,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Op,
    Sym,
    add,
    contains_op,
    get_free_variables,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    make_fresh_symbol,
    make_op,
    mul,
    serialize,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import build_product, get_factors
from symbayes.expr.views import as_binary, as_derivative, as_indexed
from symbayes.proof.conditions.continuity import find_continuity_conditions, iter_discontinuous_subterms
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, Rule
from symbayes.simplify.checked import find_closed_form, simplify_expr_checked

D_DX_LATEX = r"\frac{\partial}{\partial x}"
DF_DX_LATEX, DG_DX_LATEX = r"\frac{\partial f(x)}{\partial x}", r"\frac{\partial g(x)}{\partial x}"

FUNCTION_DERIVATIVES = {
    "exp": ("the exponential", r"\exp(#)", r"\exp(#)"),
    "log": ("the logarithm", r"\log(#)", r"\frac{1}{#}"),
    "sqrt": ("the square root", r"\sqrt{#}", r"\frac{1}{2 \sqrt{#}}"),
    "sin": ("the sine", r"\sin(#)", r"\cos(#)"),
    "cos": ("the cosine", r"\cos(#)", r"-\sin(#)"),
    "tan": ("the tangent", r"\tan(#)", r"\frac{1}{\cos^2(#)}"),
    "cot": ("the cotangent", r"\cot(#)", r"-\frac{1}{\sin^2(#)}"),
    "sec": ("the secant", r"\sec(#)", r"\sec(#) \tan(#)"),
    "csc": ("the cosecant", r"\csc(#)", r"-\csc(#) \cot(#)"),
    "sinh": (r"$\sinh$", r"\sinh(#)", r"\cosh(#)"),
    "cosh": (r"$\cosh$", r"\cosh(#)", r"\sinh(#)"),
    "tanh": (r"$\tanh$", r"\tanh(#)", r"1 - \tanh^2(#)"),
    "arcsin": (r"$\arcsin$", r"\arcsin(#)", r"\frac{1}{\sqrt{1 - #^2}}"),
    "arccos": (r"$\arccos$", r"\arccos(#)", r"-\frac{1}{\sqrt{1 - #^2}}"),
    "arctan": (r"$\arctan$", r"\arctan(#)", r"\frac{1}{1 + #^2}"),
    "artanh": (r"$\operatorname{artanh}$", r"\operatorname{artanh}(#)", r"\frac{1}{1 - #^2}"),
    "sigmoid": ("the sigmoid", r"\sigma(#)", r"\sigma(#) (1 - \sigma(#))"),
    "logit": ("the logit", r"\operatorname{logit}(#)", r"\frac{1}{# (1 - #)}"),
    "softplus": ("the softplus", r"\operatorname{softplus}(#)", r"\sigma(#)"),
    "gamma": ("the gamma function", r"\Gamma(#)", r"\Gamma(#) \psi(#)"),
    "digamma": ("the digamma function", r"\psi(#)", r"\operatorname{trigamma}(#)"),
    "erf": ("the error function", r"\operatorname{erf}(#)", r"\frac{2}{\sqrt{\pi}} e^{-#^2}"),
    "normal_cdf": ("the normal distribution function", r"\Phi(#)", r"\frac{1}{\sqrt{2 \pi}} e^{-#^2 / 2}"),
    "abs": ("the absolute value", r"|#|", r"\operatorname{sign}(#)"),
    "relu": ("the rectifier", r"\operatorname{ReLU}(#)", r"\mathbb{1}[# > 0]"),
}
"""For each operator: its English name, its value at `#`, and its derivative at `#`."""
_DERIVATIVE_CONDITIONS = {"abs": r"f(x) \ne 0", "relu": r"f(x) \ne 0", "logit": "0 < f(x) < 1"}


def is_standalone_scalar(variable: Expr, scope: LocalContext) -> bool:
    """Return whether `variable` is a scalar that is not an entry of an array."""
    return scope.is_scalar(variable) and not scope.shapes.find_entry(variable)


def _make_chain_rule(name: str, description: str, value: str, derivative: str) -> Rule:
    formula = rf"{D_DX_LATEX} {value} = \left({derivative}\right) {DF_DX_LATEX}".replace("#", "f(x)")
    return Rule(
        f"derivative-{name}",
        formula,
        f"Derivative of {description}",
        defined=_DERIVATIVE_CONDITIONS.get(name, ()),
        any_shape="x",
    )


def _apply_linearity(expr: Expr, scope: LocalContext) -> Expr | None:
    if not isinstance(expr, Op) or expr.name != "deriv":
        return None
    distributed_derivative = _distribute_derivative(as_derivative(expr).body, expr, scope.enter_operand(expr, 0))
    return None if distributed_derivative == expr else distributed_derivative


def _distribute_derivative(body: Expr, derivative: Op, scope: LocalContext) -> Expr:
    """Return the derivative of `body`, moved inside every linear operation."""
    variable = as_derivative(derivative).variable
    is_scalar_variable = is_standalone_scalar(variable, scope)

    def differentiate_operand(expr: Expr) -> Expr:
        return _distribute_derivative(expr, derivative, scope)

    def is_varying(expr: Expr) -> bool:
        return scope.varies_with(expr, variable)

    if not is_varying(body):
        return ZERO
    if body == variable and scope.shapes.get_shape(body)[1] == ONE:
        return ONE if scope.is_scalar(body) else make_op("identity")
    match body:
        case Op("add", summands):
            return add(*(differentiate_operand(expr) for expr in summands if is_varying(expr)))
        case Op("neg", (operand,)):
            return -differentiate_operand(operand)
        case Op("mul" | "div"):
            left_factors, middle_factors, right_factors = _split_constant_factors(body, variable, scope)
            if left_factors or right_factors or ONE in get_operands(body, "mul"):
                return mul(*left_factors, differentiate_operand(build_product(middle_factors)), *right_factors)
        case Op("transpose" | "trace", (operand,)) if is_scalar_variable:
            return body.with_args((differentiate_operand(operand),))
        case Op("expect", (operand, *other_operands)) if not any(
            map(is_varying, other_operands)
        ) and _is_distribution_invariant(variable, scope):
            if not any(iter_discontinuous_subterms(operand, variable, scope)):
                return body.with_args((differentiate_operand(operand), *other_operands))
        case Op("sum", (Sym() as index, operand, domain)) if not is_varying(domain) and INFINITY not in walk(domain):
            if index in get_free_variables(variable):
                fresh_index = make_fresh_symbol(
                    index, {*get_symbols(derivative), *get_symbols(body), *scope.shapes.sizes}
                )
                index, operand = fresh_index, substitute(operand, {index: fresh_index})
            return body.with_args((index, differentiate_operand(operand), domain))
    return derivative.with_args((body, variable))


def _split_constant_factors(
    body: Expr, variable: Expr, scope: LocalContext
) -> tuple[list[Expr], list[Expr], list[Expr]]:
    """Split the factors of `body` into those to the left of, inside and to the right of the
    derivative by `variable`.
    """
    scalar_groups, arrays = scope.partition_factors(get_factors(body))
    varying_groups = [
        scalar_group
        for scalar_group in scalar_groups
        if any(scope.varies_with(factor, variable) for factor in scalar_group)
    ]
    constant_factors = [
        factor for scalar_group in scalar_groups if scalar_group not in varying_groups for factor in scalar_group
    ]
    left_factors = [build_product(constant_factors)] if constant_factors else []
    inner_factors = [factor for scalar_group in varying_groups for factor in scalar_group]
    is_scalar_variable = is_standalone_scalar(variable, scope)
    if is_scalar_variable and (len(varying_groups), len(arrays)) == (1, 0):
        inner_factors, arrays = [], inner_factors
    varying_indices = [index for index, factor in enumerate(arrays) if scope.varies_with(factor, variable)]
    if is_scalar_variable and not varying_indices:
        return left_factors, inner_factors, arrays
    if inner_factors or not (is_scalar_variable or scope.shapes.get_shape(body)[1] == ONE):
        return left_factors, inner_factors + arrays, []
    stop_index = varying_indices[-1] + 1 if is_scalar_variable else len(arrays)
    return left_factors + arrays[: varying_indices[0]], arrays[varying_indices[0] : stop_index], arrays[stop_index:]


def _is_distribution_invariant(variable: Expr, scope: LocalContext) -> bool:
    """Return whether `variable` is a constant on which no assumed distribution depends."""
    distributions = (
        node
        for node in scope.nodes
        if is_op(node, "sim") or (is_op(node, "eq") and is_op(as_binary(node).left, *PROBABILISTIC_OPS))
    )
    bounds = (
        assumption
        for assumption in scope.root.context.get_assumptions_by_op(*INEQUALITY_OPS, "in")
        if scope.is_random(assumption)
    )
    return not scope.is_random(variable) and not any(
        scope.varies_with(statement, variable) for statement in (*distributions, *bounds)
    )


def _differentiate_integral(expr: Expr, scope: LocalContext) -> Expr | None:
    """Apply the fundamental theorem of calculus, if only the bounds of the integral vary."""
    match expr:
        case Op("deriv", (Op("integral", (bound_variable, integrand, Op("interval", (lower, upper)))), variable)):
            inner_scope = scope.enter_operand(expr, 0)
        case _:
            return None
    if inner_scope.varies_with(make_op("integral", bound_variable, integrand, UNSPECIFIED_DOMAIN), variable):
        return None
    if not inner_scope.is_explicit_in(integrand, bound_variable) or not scope.is_scalar(integrand):
        return None
    if find_continuity_conditions(integrand, bound_variable, scope) is None:
        return None
    upper_term, lower_term = (
        mul(substitute(integrand, {bound_variable: bound}), expr.with_args((bound, variable)))
        for bound in (upper, lower)
    )
    return add(
        *(
            term
            for term, bound in ((upper_term, upper), (-lower_term, lower))
            if inner_scope.varies_with(bound, variable)
        )
    )


def _get_bound_continuity_conditions(derivative: Expr, scope: LocalContext) -> list[Expr]:
    """Return the conditions under which the integrand is continuous at each bound that varies."""
    integral, variable = derivative.args
    bound_variable, integrand, interval = integral.args
    conditions = find_continuity_conditions(integrand, bound_variable, scope) or ()
    bounds = (bound for bound in interval.args if scope.varies_with(bound, variable))
    return [substitute(condition, {bound_variable: bound}) for bound in bounds for condition in conditions]


def _differentiate_indexed_variable(expr: Expr, scope: LocalContext) -> Expr | None:
    if not is_op(expr, "deriv"):
        return None
    member, variable = expr.args
    if not (is_variable(member) and member.args and member.args[:1] == variable.args[:1]):
        return None
    if len(member.args) != len(variable.args) or scope.enter_operand(expr, 0).context.find_definition(member):
        return None
    pairs = zip(as_indexed(variable).indices, as_indexed(member).indices, strict=True)
    deltas = [make_op("delta", *sorted(pair, key=serialize)) for pair in pairs if pair[0] != pair[1]]
    if scope.is_scalar(variable):
        return mul(*deltas)
    return mul(*deltas, make_op("identity")) if scope.shapes.get_shape(variable)[1] == ONE else None


def _differentiate_implicit_function(expr: Expr, scope: LocalContext) -> Expr | None:
    """Return `dy/dx = -F_x / F_y`, if the only equation about `x` and `y` is `F(x, y) = 0`."""
    if not is_op(expr, "deriv") or not all(
        isinstance(operand, Sym) and scope.is_scalar(operand) for operand in expr.args
    ):
        return None
    dependent_variable, variable = expr.args
    context = scope.root.context
    if scope.get_dependent_variables(variable) != [variable, dependent_variable] or context.find_definition(
        dependent_variable
    ):
        return None
    equations = [
        equation
        for equation in context.select_assumptions(Equation, includes_quantified=False)
        if not set(get_free_variables(equation.statement)).isdisjoint(expr.args)
    ]
    if len(equations) != 1 or set(get_free_variables(equations[0].statement)) != set(expr.args):
        return None
    difference = equations[0].left - equations[0].right
    numerator, denominator = (
        find_closed_form(make_op("deriv", difference, operand)) for operand in (variable, dependent_variable)
    )
    return None if numerator is None or denominator is None else simplify_expr_checked(-numerator / denominator)


def _differentiate_uninterpreted_call(expr: Expr, scope: LocalContext) -> Expr | None:
    if not (isinstance(expr, Op) and expr.name == "deriv" and is_op(as_derivative(expr).body, "call")):
        return None
    call, variable = expr.args
    function, *arguments = call.args
    if len(arguments) != 1 or not all(map(scope.is_scalar, (call, *arguments))) or is_op(arguments[0], "given"):
        return None
    if scope.context.find_definition(call) or scope.varies_with(function, variable):
        return None
    return make_op("prime", function)(*arguments) * expr.with_args((arguments[0], variable))


def _substitute_evaluation_point(expr: Expr, scope: LocalContext) -> Expr | None:
    if not is_op(expr, "at"):
        return None
    variable, body, point = expr.args
    if contains_op(body, "deriv", "hessian"):
        return None
    return substitute(body, {variable: point}) if scope.enter_operand(expr, 1).is_explicit_in(body, variable) else None


LINEARITY_RULE = ComputedRule(
    "derivative-linear",
    _apply_linearity,
    "Differentiate term by term",
    (
        (
            (
                rf"{D_DX_LATEX} (a \sin x - \frac{{e^x}}{{b}} + c) = a {D_DX_LATEX}"
                rf" \sin x - \frac{{1}}{{b}} {D_DX_LATEX} e^x"
            ),
        ),
        (rf"{D_DX_LATEX} \sum_{{i=1}}^n a_i x^i = \sum_{{i=1}}^n a_i {D_DX_LATEX} x^i",),
        (r"\frac{\partial}{\partial w_j} \sum_{j=1}^n w_j^2 = \sum_{k=1}^n \frac{\partial}{\partial w_j} w_k^2",),
        (
            r"\frac{\partial}{\partial A_{ij}} \sum_{i=1}^m \sum_{j=1}^n A_{ij}^2"
            r" = \sum_{k=1}^m \sum_{l=1}^n \frac{\partial}{\partial A_{ij}} A_{kl}^2",
        ),
        (rf"{D_DX_LATEX} \mathbb{{E}}[(Y - x)^2] = \mathbb{{E}}[{D_DX_LATEX} (Y - x)^2]",),
        (rf"{D_DX_LATEX} (\mathbf{{A}} (x \mathbf{{B}}) \mathbf{{c}}) = \mathbf{{A}} \mathbf{{B}} \mathbf{{c}}",),
        (r"\frac{\partial}{\partial \mathbf{x}} (\mathbf{A} \mathbf{x} - \mathbf{b}) = \mathbf{A} \mathbf{I}",),
    ),
)
INDEXED_DERIVATIVE_RULE = ComputedRule(
    "derivative-member",
    _differentiate_indexed_variable,
    "A variable's derivative is 1 by itself and 0 by any other",
    (
        (r"\frac{\partial w_j}{\partial w_i} = \delta_{ij}",),
        (r"\frac{\partial A_{kl}}{\partial A_{ij}} = \delta_{ik} \delta_{jl}",),
    ),
)
IMPLICIT_DERIVATIVE_RULE = ComputedRule(
    "derivative-implicit", _differentiate_implicit_function, "Differentiate the given equation implicitly", examples=()
)
UNINTERPRETED_CHAIN_RULE = ComputedRule(
    "chain-rule",
    _differentiate_uninterpreted_call,
    "Chain rule",
    ((rf"{D_DX_LATEX} f(x^2) = f'(x^2) {D_DX_LATEX} x^2",),),
)
POINT_EVALUATION_RULE = ComputedRule(
    "evaluate-at",
    _substitute_evaluation_point,
    "Evaluate at the point",
    ((r"\left. x^2 \right|_{x = a + 1} = (a + 1)^2",),),
)
FUNDAMENTAL_THEOREM_RULE = ComputedRule(
    "derivative-integral",
    _differentiate_integral,
    "Fundamental theorem of calculus",
    (
        (rf"{D_DX_LATEX} \int_{{x}}^{{x^2}} \sin t \, dt = 2 x \sin(x^2) - \sin x",),
        (rf"{D_DX_LATEX} \int_c^{{x}} h(t) \, dt = h(x)",),
    ),
    get_conditions=_get_bound_continuity_conditions,
)

RULES = (
    LINEARITY_RULE,
    INDEXED_DERIVATIVE_RULE,
    IMPLICIT_DERIVATIVE_RULE,
    UNINTERPRETED_CHAIN_RULE,
    POINT_EVALUATION_RULE,
    Rule(
        "derivative-product",
        rf"{D_DX_LATEX} (f(x) g(x)) = g(x) {DF_DX_LATEX} + f(x) {DG_DX_LATEX}",
        "Product rule",
        any_shape="x",
    ),
    Rule(
        "derivative-quotient",
        rf"{D_DX_LATEX} \frac{{f(x)}}{{g(x)}} = \frac{{g(x) {DF_DX_LATEX} - f(x) {DG_DX_LATEX}}}{{g(x)^2}}",
        "Quotient rule",
        any_shape="x",
    ),
    Rule(
        "derivative-reciprocal",
        rf"{D_DX_LATEX} \frac{{1}}{{f(x)}} = -\frac{{1}}{{f(x)^2}} {DF_DX_LATEX}",
        "Derivative of the reciprocal",
        any_shape="x",
    ),
    Rule(
        "derivative-reciprocal-power",
        rf"{D_DX_LATEX} \frac{{1}}{{f(x)^c}} = -\frac{{c}}{{f(x)^{{c + 1}}}} {DF_DX_LATEX}",
        "Power rule",
        any_shape="x",
    ),
    Rule("derivative-power", rf"{D_DX_LATEX} f(x)^c = c \, f(x)^{{c - 1}} {DF_DX_LATEX}", "Power rule", any_shape="x"),
    Rule(
        "derivative-exponent",
        rf"{D_DX_LATEX} c^{{f(x)}} = c^{{f(x)}} \log(c) {DF_DX_LATEX}",
        "Derivative of an exponential",
        defined="c > 0",
        any_shape="x",
    ),
    Rule(
        "derivative-tower",
        rf"{D_DX_LATEX} f(x)^{{g(x)}} = f(x)^{{g(x)}} {D_DX_LATEX} (g(x) \log f(x))",
        "Logarithmic differentiation",
        defined="f(x) > 0",
        any_shape="x",
    ),
    Rule(
        "derivative-root",
        rf"{D_DX_LATEX} \sqrt[c]{{f(x)}} = \frac{{\sqrt[c]{{f(x)}}}}{{c \, f(x)}} {DF_DX_LATEX}",
        "Derivative of a root",
        any_shape="x",
    ),
    Rule(
        "derivative-log-base",
        rf"{D_DX_LATEX} \log_c f(x) = \frac{{1}}{{f(x) \ln c}} {DF_DX_LATEX}",
        "Derivative of the logarithm",
        any_shape="x",
    ),
    Rule(
        "derivative-max",
        (
            rf"{D_DX_LATEX} \max(f(x), g(x)) = \mathbb{{1}}[f(x) > g(x)]"
            rf" {DF_DX_LATEX} + \mathbb{{1}}[g(x) > f(x)] {DG_DX_LATEX}"
        ),
        "A maximum has the derivative of the larger of its arguments",
        defined=r"f(x) \ne g(x)",
        any_shape="x",
    ),
    Rule(
        "derivative-by-logarithm",
        rf"{D_DX_LATEX} f(x) = f(x) {D_DX_LATEX} \log f(x)",
        "Logarithmic differentiation",
        defined="f(x) > 0",
        any_shape="x",
    ),
    Rule(
        "derivative-prod",
        rf"{D_DX_LATEX} \prod_{{i \in S}} f(i, x) = \left(\prod_{{i \in S}} f(i, x)\right)"
        rf" \sum_{{i \in S}} \frac{{1}}{{f(i, x)}} \frac{{\partial f(i, x)}}{{\partial x}}",
        "Product rule, a term for each factor",
        any_shape="x",
    ),
    FUNDAMENTAL_THEOREM_RULE,
    *(_make_chain_rule(name, *columns) for name, columns in FUNCTION_DERIVATIVES.items()),
)
