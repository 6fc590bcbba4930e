"""Normalization integrals of the parametric distributions, and integration methods."""

from functools import cache

from symbayes import prover
from symbayes.analysis import Context, is_probabilistic
from symbayes.expr import INFINITY, ONE, ZERO, Expr, Num, Op, Sym, is_op, make_op, mul, substitute, walk
from symbayes.expr.arithmetic import is_infinite
from symbayes.expr.views import as_binder, as_bounds
from symbayes.proof.conditions.ranges import match_bounded_binder
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, Rule, StepKind
from symbayes.proof.spelling import apply_source_notation

_CONTINUOUS_OPS = ("add", "mul", "neg", "exp", "sin", "cos", "arctan")
_REAL_LINE_LATEX, _HALF_LINE_LATEX = r"\int_{-\infty}^{\infty}", r"\int_0^{\infty}"
_GAUSSIAN_KERNEL_LATEX = r"\exp\left(-\frac{x^2}{2 v}\right) \, dx"
_STANDARD_NORMAL_LATEX = r"\frac{1}{\sqrt{2 \pi}} e^{-x^2/2} \, dx"
_POSITIVITY_CONDITIONS = ("a > 0", "b > 0")


def _is_continuous(function: Expr, expr: Expr, scope: LocalContext) -> bool:
    """Return whether `function` is continuous on the closed interval of the integral or evaluation bar `expr`."""
    variable, _, domain = expr.args
    inner_scope = scope.enter_operand(make_op("integral", variable, function, domain), 1)

    def has_sign(relation: str, value: Expr) -> bool:
        is_ordered = scope.is_at_most(as_bounds(domain).lower, as_bounds(domain).upper)
        return (is_ordered or not inner_scope.depends_on(value, variable)) and inner_scope.entails(
            make_op(relation, value, ZERO)
        )

    def is_node_continuous(node: Expr) -> bool:
        match node:
            case Op("pow", (_, Num(power))) if power.denominator == 1:
                return True
            case Op("pow", (base, exponent)):
                return has_sign("gt", base) or (has_sign("ge", base) and has_sign("gt", exponent))
            case Op("div", (_, denominator)):
                return has_sign("ne", denominator)
            case Op("log" | "sqrt" as op_name, (argument,)):
                return has_sign("gt" if op_name == "log" else "ge", argument)
        return node == variable or is_op(node, *_CONTINUOUS_OPS)

    return all(is_node_continuous(node) for node in walk(function) if scope.depends_on(node, variable))


def _get_deterministic_facts(scope: LocalContext) -> Context:
    """Return the facts without user-defined densities, which would appear to constrain their parameters."""
    return Context(assumption for assumption in scope.facts.assumptions if not is_probabilistic(assumption))


def _is_antiderivative(function: Expr, body: Expr, expr: Expr, scope: LocalContext) -> bool:
    derivative = make_op("deriv", function, as_binder(expr).variable).equals(body)
    return _is_continuous(function, expr, scope) and prover.prove_claim(
        derivative, _get_deterministic_facts(scope.enter_operand(expr, 1))
    )


def make_antiderivative_rule(function: Expr) -> ComputedRule:
    def compute_integral(expr: Expr, scope: LocalContext) -> Expr | None:
        binder = match_bounded_binder(expr, "integral", scope)
        if binder is None or not _is_antiderivative(function, binder.body, expr, scope):
            return None
        return make_op("between", binder.variable, function, as_binder(expr).domain)

    example = r"\int_a^b 2 x \, dx = b^2 - a^2"
    return ComputedRule("antiderivative", compute_integral, "Find an antiderivative", ((example,),))


def make_by_parts_rule(factor: Expr, derivative: Expr, function: Expr) -> ComputedRule:
    """Return the rule for integration by parts.

    `derivative` is the derivative of `factor`, and `function` is an antiderivative of the other factors.
    """

    def compute_integral(expr: Expr, scope: LocalContext) -> Expr | None:
        if (binder := match_bounded_binder(expr, "integral", scope)) is None or not _is_continuous(
            derivative, expr, scope
        ):
            return None
        variable, body, _, _ = binder
        if not _is_antiderivative(factor * function, body + derivative * function, expr, scope):
            return None
        remaining_integral = make_op("integral", variable, mul(derivative, function), as_binder(expr).domain)
        return make_op("between", variable, mul(factor, function), as_binder(expr).domain) - remaining_integral

    example = r"\int_0^1 x e^x \, dx = e - \int_0^1 e^x \, dx"
    return ComputedRule("by-parts", compute_integral, "Integrate by parts", ((example,),))


def make_improper_bounds_rule(value: Expr) -> ComputedRule:
    """Return the rule that an evaluation bar with an infinite bound equals `value`, as the prover must confirm."""

    def evaluate_bounds(expr: Expr, scope: LocalContext) -> Expr | None:
        if (binder := match_bounded_binder(expr, "between", scope)) is None or not _is_continuous(
            binder.body, expr, scope
        ):
            return None
        integral = make_op(
            "integral", binder.variable, make_op("deriv", binder.body, binder.variable), as_binder(expr).domain
        )
        return value if prover.entails_condition(_get_deterministic_facts(scope), integral.equals(value)) else None

    example = r"\left[-e^{-x}\right]_0^{\infty} = 1"
    return ComputedRule("improper-bracket", evaluate_bounds, "Evaluate at the limits", ((example,),))


def make_substitution_rule(new_variable: Sym, center: Expr, scale: Expr) -> ComputedRule:
    """Return the substitution of `center + scale * new_variable` for the variable. `scale` must be positive or -1."""

    def substitute_variable(expr: Expr, scope: LocalContext) -> Expr | None:
        if (binder := match_bounded_binder(expr, "integral", scope)) is None or scope.depends_on(expr, new_variable):
            return None
        if any(scope.depends_on(center + scale, symbol) for symbol in (new_variable, binder.variable)):
            return None
        variable, body, *bounds = binder
        body = substitute(body, {variable: center + scale * new_variable})
        if scale == -ONE:
            bounds = [
                {INFINITY: -INFINITY, -INFINITY: INFINITY}.get(bound, center - bound) for bound in reversed(bounds)
            ]
            return make_op("integral", new_variable, body, make_op("interval", *bounds))
        scope.require_conditions(make_op("gt", scale, ZERO))
        bounds = [bound if is_infinite(bound) else (bound - center) / scale for bound in bounds]
        return make_op("integral", new_variable, mul(body, scale), make_op("interval", *bounds))

    example = r"\int_1^3 x^2 \, dx = \int_0^1 2 (1 + 2 u)^2 \, du"
    return ComputedRule("substitution", substitute_variable, "Substitute", ((example,),))


def make_log_substitution_rule(new_variable: Sym) -> ComputedRule:
    def substitute_variable(expr: Expr, scope: LocalContext) -> Expr | None:
        if (binder := match_bounded_binder(expr, "integral", scope)) is None or scope.depends_on(expr, new_variable):
            return None
        variable, body, *bounds = binder
        scope.require_conditions(*(make_op("gt", bound, ZERO) for bound in bounds if bound not in (ZERO, INFINITY)))
        bounds = [{ZERO: -INFINITY, INFINITY: INFINITY}.get(bound, make_op("log", bound)) for bound in bounds]
        body = mul(
            substitute(
                body,
                {
                    apply_source_notation(make_op("log", variable), scope): new_variable,
                    variable: make_op("exp", new_variable),
                },
            ),
            make_op("exp", new_variable),
        )
        return make_op("integral", new_variable, body, make_op("interval", *bounds))

    example = r"\int_1^2 \log x \, dx = \int_0^{\log 2} u e^u \, du"
    return ComputedRule("log-substitution", substitute_variable, "Substitute", ((example,),))


def make_split_rule(point: Expr) -> ComputedRule:
    def split_interval(expr: Expr, scope: LocalContext) -> Expr | None:
        if (binder := match_bounded_binder(expr, "integral", scope)) is None or scope.depends_on(
            point, binder.variable
        ):
            return None
        variable, body, lower, upper = binder
        intervals = [(lower, point), (point, upper)]
        scope.require_conditions(*(make_op("le", *bounds) for bounds in intervals if not scope.is_at_most(*bounds)))
        left, right = (make_op("integral", variable, body, make_op("interval", *bounds)) for bounds in intervals)
        return left + right

    example = r"\int_{-1}^{2} |x| \, dx = \int_{-1}^{0} |x| \, dx + \int_0^2 |x| \, dx"
    return ComputedRule("split-interval", split_interval, "Split the interval", ((example,),))


def _apply_symmetry(expr: Expr, scope: LocalContext) -> Expr | None:
    """Integrate an even or odd function over the reals. Odd halves cancel only if the prover shows them finite."""
    if (binder := match_bounded_binder(expr, "integral", scope)) is None or (binder.lower, binder.upper) != (
        -INFINITY,
        INFINITY,
    ):
        return None
    variable, body, _, _ = binder
    reflected_body = substitute(body, {variable: -variable})
    if prover.are_equal(reflected_body, body, scope.facts):
        return Num(2) * make_op("integral", variable, body, make_op("interval", ZERO, INFINITY))
    return ZERO if prover.are_equal(reflected_body, -body, scope.facts) and scope.entails(expr.equals(ZERO)) else None


SYMMETRY_RULE = ComputedRule(
    "symmetry",
    _apply_symmetry,
    "By symmetry",
    (
        (rf"{_REAL_LINE_LATEX} e^{{-|x|}} \, dx = 2 {_HALF_LINE_LATEX} e^{{-|x|}} \, dx",),
        (rf"{_REAL_LINE_LATEX} x e^{{-|x|}} \, dx = 0",),
    ),
)


@cache
def make_gaussian_moment_rule(degree: int, *, is_half_line: bool = False) -> Rule:
    domain = _HALF_LINE_LATEX if is_half_line else _REAL_LINE_LATEX
    name, left = (
        f"gaussian-moment-{degree}" + "-half" * is_half_line,
        rf"{domain} x^{{{degree}}} {_GAUSSIAN_KERNEL_LATEX}",
    )
    if degree % 2 and not is_half_line:
        return Rule(name, f"{left} = 0", "The integral of an odd function is zero", given="v > 0")
    if degree == 1:
        return Rule(
            name, f"{left} = v", r"An antiderivative is ${-v \exp\left(-\frac{x^2}{2 v}\right)}$", given="v > 0"
        )
    right = rf"{degree - 1} v {domain} x^{{{degree - 2}}} {_GAUSSIAN_KERNEL_LATEX}"
    return Rule(name, f"{left} = {right}", "Integrate by parts, with no boundary terms", given="v > 0")


@cache
def make_student_moment_rule(degree: int) -> Rule:
    name, half_integer_latex = f"student-moment-{degree}", rf"\frac{{{degree + 1}}}{{2}}"
    left = rf"{_REAL_LINE_LATEX} x^{{{degree}}} \left(1 + \frac{{x^2}}{{v}}\right)^{{-a}} \, dx"
    conditions = ("v > 0", f"2 a > {degree + 1}")
    if degree % 2:
        return Rule(name, f"{left} = 0", "The integral of an odd function is zero", given=conditions)
    right = (
        rf"\frac{{v^{{{degree // 2}}} \sqrt{{v}} \, \Gamma({half_integer_latex})"
        rf" \Gamma(a - {half_integer_latex})}}{{\Gamma(a)}}"
    )
    return Rule(name, f"{left} = {right}", r"A beta integral in ${\frac{x^2}{v + x^2}}$", given=conditions)


_X_SYMBOL, _U_SYMBOL = Sym("x"), Sym("u")

RULES = (
    make_antiderivative_rule(_X_SYMBOL**2),
    make_by_parts_rule(_X_SYMBOL, ONE, make_op("exp", _X_SYMBOL)),
    make_improper_bounds_rule(ONE),
    make_substitution_rule(_U_SYMBOL, ONE, Num(2)),
    make_log_substitution_rule(_U_SYMBOL),
    make_split_rule(ZERO),
    SYMMETRY_RULE,
    *map(make_gaussian_moment_rule, (1, 2, 4)),
    *(make_gaussian_moment_rule(degree, is_half_line=True) for degree in (1, 3)),
    *map(make_student_moment_rule, (1, 2)),
    Rule(
        "gaussian-integral",
        rf"{_REAL_LINE_LATEX} \exp\left(-\frac{{(x - m)^2}}{{2 v}}\right) \, dx = \sqrt{{2 \pi v}}",
        "The Gaussian integral",
        given="v > 0",
    ),
    Rule(
        "gaussian-integral-half",
        rf"{_HALF_LINE_LATEX} {_GAUSSIAN_KERNEL_LATEX} = \frac{{\sqrt{{2 \pi v}}}}{{2}}",
        "Half of the Gaussian integral",
        given="v > 0",
    ),
    Rule(
        "normal-below",
        rf"\int_{{-\infty}}^{{b}} {_STANDARD_NORMAL_LATEX} = \Phi(b)",
        r"Definition of $\Phi$",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "normal-above",
        rf"\int_{{a}}^{{\infty}} {_STANDARD_NORMAL_LATEX} = 1 - \Phi(a)",
        r"Definition of $\Phi$",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "normal-between",
        rf"\int_{{a}}^{{b}} {_STANDARD_NORMAL_LATEX} = \Phi(b) - \Phi(a)",
        r"Definition of $\Phi$",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "gamma-integral",
        rf"{_HALF_LINE_LATEX} x^{{a - 1}} e^{{-b x}} \, dx = \frac{{\Gamma(a)}}{{b^a}}",
        "The gamma integral, with shape ${a}$ and rate ${b}$",
        given=_POSITIVITY_CONDITIONS,
    ),
    Rule(
        "gamma-integral-log",
        rf"{_HALF_LINE_LATEX} x^{{a - 1}} e^{{-b x}} \log(x) \, dx = \frac{{\Gamma(a)}}{{b^a}} (\psi(a) - \log b)",
        "The gamma integral, differentiated by its shape",
        given=_POSITIVITY_CONDITIONS,
    ),
    Rule(
        "inverse-gamma-integral",
        rf"{_HALF_LINE_LATEX} x^{{-a - 1}} e^{{-b/x}} \, dx = \frac{{\Gamma(a)}}{{b^a}}",
        "The gamma integral in ${1/x}$, with shape ${a}$ and rate ${b}$",
        given=_POSITIVITY_CONDITIONS,
    ),
    Rule(
        "beta-integral",
        r"\int_0^1 x^{a - 1} (1 - x)^{b - 1} \, dx = \operatorname{B}(a, b)",
        "The beta integral",
        given=_POSITIVITY_CONDITIONS,
    ),
    Rule(
        "beta-integral-log",
        r"\int_0^1 x^{a - 1} (1 - x)^{b - 1} \log(x) \, dx = \operatorname{B}(a, b) (\psi(a) - \psi(a + b))",
        "The beta integral, differentiated by its first parameter",
        given=_POSITIVITY_CONDITIONS,
    ),
    Rule(
        "beta-integral-other-log",
        r"\int_0^1 x^{a - 1} (1 - x)^{b - 1} \log(1 - x) \, dx = \operatorname{B}(a, b) (\psi(b) - \psi(a + b))",
        "The beta integral, differentiated by its second parameter",
        given=_POSITIVITY_CONDITIONS,
    ),
)
