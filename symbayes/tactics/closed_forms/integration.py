"""Textbook integration methods."""

from symbayes.expr import (
    INFINITY,
    ONE,
    TWO,
    ZERO,
    Expr,
    Op,
    add,
    contains_op,
    get_rational,
    is_op,
    make_number,
    make_op,
    mul,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import MINUS_ONE, get_terms, is_infinite, remove_redundancy
from symbayes.expr.views import as_binder, as_power, get_operand
from symbayes.printing import format_latex
from symbayes.proof import Derivation, LocalContext, get_rule
from symbayes.proof.rules import integrals
from symbayes.proof.spelling import apply_source_notation
from symbayes.simplify import combine_fractions, expand_expr, simplify_expr
from symbayes.simplify.additions import EULER_NUMBER, simplify_additions
from symbayes.simplify.layout import make_exponential
from symbayes.simplify.monomial import Monomial, has_free_variable, simplify_parameter
from symbayes.simplify.polynomial import find_degree, find_linear_coefficients, get_coefficients
from symbayes.simplify.special_functions import fold_constants
from symbayes.tactics.closed_forms.sites import EvaluationMethod, OperatorSite, group_steps, move_constants_out
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.tacticals import apply_computed_rule

_REAL_LINE_BOUNDS, _HALF_LINE_BOUNDS = (-INFINITY, INFINITY), (ZERO, INFINITY)
_SPLIT_REASON = "Split the integral, term by term"


def _get_exponent_coefficients(site: OperatorSite) -> dict[int, Expr]:
    return (
        get_coefficients(site.kernel.powers[EULER_NUMBER], site.variable) if EULER_NUMBER in site.kernel.powers else {}
    )


def _build_logarithm(argument: Expr, site: OperatorSite) -> Expr:
    """Return the logarithm of `argument` in the spelling of the problem, since `ln` and `log` are different trees."""
    return apply_source_notation(make_op("log", argument), site.scope)


def _apply_affine_substitution(site: OperatorSite, center: Expr, scale: Expr = ONE) -> Derivation:
    new_variable = site.make_fresh_variable("uvwy" if scale in (ONE, MINUS_ONE) else "zuvw")
    definition_text = format_latex(new_variable.equals(simplify_additions((site.variable - center) / scale)))
    return site.apply_computed_rule(
        integrals.make_substitution_rule(new_variable, center, scale), f"Substitute ${definition_text}$"
    )


def _find_branches(node: Expr) -> tuple[Expr, Expr, Expr] | None:
    """Return the switch expression of the piecewise function `node`, the branch for a positive switch, and the other
    branch. Return `None` if `node` is not piecewise.
    """
    match node:
        case Op("abs", (argument,)):
            return argument, argument, -argument
        case Op("relu", (argument,)):
            return argument, argument, ZERO
        case Op("max" | "min" as op_name, (a, b)):
            return (simplify_additions(a - b), a, b) if op_name == "max" else (simplify_additions(a - b), b, a)
    return None


def _integrate_piecewise_function(site: OperatorSite) -> Derivation | None:
    x, body_scope = site.variable, site.scope.enter_operand(site.node, 1)
    breakpoints = (
        (node, branches)
        for node in walk(site.body)
        if has_free_variable(node, x) and (branches := _find_branches(node))
    )
    if (first_breakpoint := next(breakpoints, None)) is None or (
        linear_coefficients := find_linear_coefficients(first_breakpoint[1][0], x)
    ) is None:
        return None
    node, (switch, positive_branch, negative_branch) = first_breakpoint
    root = simplify_parameter(-linear_coefficients[1] / linear_coefficients[0])
    for value, relation in ((positive_branch, "ge"), (negative_branch, "le")):
        if body_scope.entails(fact := make_op(relation, switch, ZERO)):
            body, reason = simplify_additions(substitute(site.body, {node: value})), f"Here {quote_expr(fact)}"
            return (
                site.derivation.apply_algebra(ZERO, f"The integrand is zero where {quote_expr(fact)}")
                if body == ZERO
                else site.rewrite_body(body, reason)
            )
    if root != ZERO and site.bounds == _REAL_LINE_BOUNDS and is_op(node, "abs"):
        return _apply_affine_substitution(site, root)
    if site.bounds == _REAL_LINE_BOUNDS and (extended_derivation := site.split_polynomial(0, _SPLIT_REASON)):
        return extended_derivation
    if extended_derivation := site.derivation.try_apply_rule(integrals.SYMMETRY_RULE, site.position):
        is_even = contains_op(extended_derivation.current_expr, "integral")
        reason = "The integrand is even" if is_even else "The integral of an odd function is zero"
        return group_steps(
            extended_derivation,
            site.derivation,
            reason,
            move_constants_out(extended_derivation.current_expr) if is_even else ZERO,
        )
    extended_derivation = apply_computed_rule(site.derivation, integrals.make_split_rule(root), site.position)
    return group_steps(extended_derivation, site.derivation, f"Split the interval at {quote_expr(root)}")


def _substitute_logarithm(site: OperatorSite) -> Derivation | None:
    logarithm = _build_logarithm(site.variable, site)
    if logarithm not in walk(site.kernel.powers.get(EULER_NUMBER, ZERO)):
        return None
    new_variable = site.make_fresh_variable("yuvw")
    return site.apply_computed_rule(
        integrals.make_log_substitution_rule(new_variable), f"Substitute {quote_expr(new_variable.equals(logarithm))}"
    )


def compute_standard_deviation(variance: Expr, scope: LocalContext) -> Expr:
    """Return the square root of `variance`. For `s^2` that is `s`, which is then required to be positive."""
    match variance:
        case Op("pow", (base, exponent)) if exponent == TWO:
            scope.require_conditions(make_op("gt", base, ZERO))
            return base
    return simplify_expr(make_op("sqrt", variance))


def _integrate_gaussian_kernel(site: OperatorSite) -> Derivation | None:
    x, exponent = site.variable, _get_exponent_coefficients(site)
    if max(exponent, default=0) != 2 or (site.kernel / site.polynomial).powers.keys() != {EULER_NUMBER}:
        return None
    variance = simplify_parameter(Monomial.from_scalar(-ONE / (TWO * exponent[2])).sorted_expr)
    center = simplify_parameter(exponent.get(1, ZERO) * variance)
    site.scope.require_conditions(make_op("gt", variance, ZERO))
    square = simplify_additions(-((x - center) ** 2) / (TWO * variance))
    if (constant_exponent := simplify_parameter(site.kernel.powers[EULER_NUMBER] - square)) != ZERO and center != ZERO:
        cofactor = site.product.filter_factors(lambda base: base != EULER_NUMBER)
        body = mul(
            (Monomial(site.product.coefficient) * cofactor).sorted_expr,
            make_exponential(square + expand_expr(constant_exponent)),
        )
        reduced_site = OperatorSite(site.rewrite_body(remove_redundancy(body), "Complete the square"), site.position)
        return (
            reduced_site.reduce_to_kernel(remove_redundancy(mul(site.polynomial.sorted_expr, make_exponential(square))))
            or reduced_site
        ).derivation
    powers = get_coefficients(site.polynomial.sorted_expr, x)
    if site.bounds == _REAL_LINE_BOUNDS and not site.polynomial.powers:
        return site.apply_rule(get_rule("gaussian-integral"), m=center, v=variance)
    if site.bounds == _REAL_LINE_BOUNDS and center != ZERO:
        return _apply_affine_substitution(site, center)
    if len(powers) > 1:
        return site.split_polynomial(0, _SPLIT_REASON)
    if center == ZERO and (degree := max(powers)) and site.bounds in (_REAL_LINE_BOUNDS, _HALF_LINE_BOUNDS):
        return site.apply_rule(
            integrals.make_gaussian_moment_rule(degree, is_half_line=site.bounds == _HALF_LINE_BOUNDS), v=variance
        )
    if center == ZERO and site.bounds == _HALF_LINE_BOUNDS:
        return site.apply_rule(get_rule("gaussian-integral-half"), v=variance)
    if site.polynomial.powers:
        return _integrate_partial_moment(site, center, variance)
    if (center, variance) != (ZERO, ONE):
        return _standardize_gaussian_kernel(site, center, variance)
    lower, upper = site.bounds
    if is_infinite(lower):
        return site.apply_rule(get_rule("normal-below"), b=upper)
    if is_infinite(upper):
        return site.apply_rule(get_rule("normal-above"), a=lower)
    return site.apply_rule(get_rule("normal-between"), a=lower, b=upper)


def _integrate_partial_moment(site: OperatorSite, center: Expr, variance: Expr) -> Derivation:
    """Integrate a power times a Gaussian kernel over part of the real line."""
    if center != ZERO:
        return _apply_affine_substitution(site, center)
    x, degree = site.variable, max(get_coefficients(site.polynomial.sorted_expr, site.variable))
    function = (site.product / site.polynomial * Monomial.from_scalar(-variance)).sorted_expr
    if degree == 1:
        return apply_computed_rule(site.derivation, integrals.make_antiderivative_rule(function), site.position)
    return site.apply_computed_rule(
        integrals.make_by_parts_rule(
            simplify_additions(x ** (degree - 1)), simplify_additions((degree - 1) * x ** (degree - 2)), function
        )
    )


def _rewrite_powers_as_exponential(site: OperatorSite) -> Derivation | None:
    powers = site.kernel.filter_factors(
        lambda base: base != EULER_NUMBER and not has_free_variable(base, site.variable)
    )
    if not powers.powers:
        return None
    site.scope.require_conditions(*(make_op("gt", base, ZERO) for base in powers.powers))
    exponent = simplify_additions(add(*(power * make_op("log", base) for base, power in powers.powers.items())))
    body = (site.product / powers * Monomial.from_scalar(make_op("exp", exponent))).sorted_expr
    return site.rewrite_body(body, f"Write {quote_expr(powers.sorted_expr.equals(make_exponential(exponent)))}")


def _standardize_gaussian_kernel(site: OperatorSite, center: Expr, variance: Expr) -> Derivation:
    scale = compute_standard_deviation(variance, site.scope)
    extended_derivation = _apply_affine_substitution(site, center, scale)
    position, node, _ = extended_derivation.get_subterms("integral")[0]
    root = make_op("sqrt", TWO * make_op("pi"))
    normalizer = Monomial.from_scalar(make_op("sqrt", simplify_additions(TWO * make_op("pi") * variance)))
    constant = site.product.filter_factors(lambda base: base != EULER_NUMBER) * Monomial(site.product.coefficient)
    constant *= (
        normalizer / Monomial.from_scalar(root)
        if (constant * normalizer).powers != constant.powers | normalizer.powers
        else Monomial.from_scalar(scale)
    )
    body = remove_redundancy(
        mul(
            constant.sorted_expr,
            make_exponential(-make_op("div", as_binder(node).variable ** 2, TWO, spelling="slash")),
        )
    )
    return group_steps(extended_derivation.apply_algebra(body, position=(*position, 1)), site.derivation)


def _apply_normalizing_integral(site: OperatorSite) -> Derivation | None:
    """Apply the integrals that normalize the gamma, beta and Student distributions."""
    x, powers = site.variable, site.kernel.powers
    power, rule_suffix = powers.get(x, ZERO), "-log" * (_build_logarithm(x, site) in powers)
    if has_free_variable(power, x):
        return None
    if site.bounds == _HALF_LINE_BOUNDS and EULER_NUMBER in powers and (power != ZERO or rule_suffix):
        if linear_coefficients := find_linear_coefficients(powers[EULER_NUMBER], x):
            return site.apply_rule(
                get_rule(f"gamma-integral{rule_suffix}"),
                a=simplify_parameter(power + ONE),
                b=simplify_parameter(-linear_coefficients[0]),
            )
        if not rule_suffix and not has_free_variable(rate := simplify_parameter(-powers[EULER_NUMBER] * x), x):
            return site.apply_rule(get_rule("inverse-gamma-integral"), a=simplify_parameter(-power - ONE), b=rate)
    rule_suffix += "-other-log" * (_build_logarithm(ONE - x, site) in powers and not rule_suffix)
    if site.bounds == (ZERO, ONE) and (
        (ONE - x in powers and (power != ZERO or get_rational(powers[ONE - x]) is None)) or rule_suffix
    ):
        complement_power = powers.get(ONE - x, ZERO)
        return site.apply_rule(
            get_rule(f"beta-integral{rule_suffix}"),
            a=simplify_parameter(power + ONE),
            b=simplify_parameter(complement_power + ONE),
        )
    for base, exponent in (
        powers.items() if site.bounds == _REAL_LINE_BOUNDS and (degree := find_degree(power)) is not None else ()
    ):
        if (
            (base_coefficients := get_coefficients(base, x)).keys() == {0, 2}
            and base_coefficients[0] == ONE
            and (degree or exponent != MINUS_ONE)
        ):
            return site.apply_rule(
                integrals.make_student_moment_rule(degree or 0),
                v=simplify_parameter(ONE / base_coefficients[2]),
                a=simplify_parameter(-exponent),
            )
    return None


def _find_antiderivative(term: Expr, site: OperatorSite) -> Expr | None:
    """Return an antiderivative of `term`, a constant times one function of a linear argument, or `None`."""
    x, product = site.variable, Monomial.from_scalar(term)
    kernel = product.select_dependent_factors(x)
    if not kernel.powers:
        return (product * Monomial.from_scalar(x)).sorted_expr
    if len(kernel.powers) > 1:
        return None
    [(base, power)] = kernel.powers.items()
    if base == EULER_NUMBER and (linear_coefficients := find_linear_coefficients(power, x)):
        return _divide_by_rate(product, linear_coefficients[0], site)
    if is_op(base, "sqrt"):
        base, power = get_operand(base), simplify_parameter(power / TWO)
    if (
        is_op(base, "sin", "cos")
        and power == ONE
        and (linear_coefficients := find_linear_coefficients(get_operand(base), x))
    ):
        antiderivative_factor = make_op("sin", *base.args) if is_op(base, "cos") else -make_op("cos", *base.args)
        return _divide_by_rate(
            product / kernel * Monomial.from_scalar(antiderivative_factor), linear_coefficients[0], site
        )
    if power == MINUS_ONE and get_coefficients(base, x) == {2: ONE, 0: ONE}:
        return (product / kernel * Monomial.from_scalar(make_op("arctan", x))).sorted_expr
    if has_free_variable(power, x) or (linear_coefficients := find_linear_coefficients(base, x)) is None:
        return None
    if power == MINUS_ONE:
        return _divide_by_rate(
            product / kernel * Monomial.from_scalar(make_op("log", base)), linear_coefficients[0], site
        )
    new_power = simplify_parameter(power + ONE)
    if get_rational(new_power) is None and any(
        simplify_additions(substitute(base, {x: bound})) == ZERO for bound in site.bounds if not is_infinite(bound)
    ):
        site.scope.require_conditions(make_op("gt", new_power, ZERO))
    return _divide_by_rate(
        product / kernel * Monomial(powers={base: new_power}),
        simplify_additions(linear_coefficients[0] * new_power),
        site,
    )


def _divide_by_rate(product: Monomial, divisor: Expr, site: OperatorSite) -> Expr:
    """Divide `product` by `divisor`, a rate or an exponent. Require the sign of `divisor` for which the antiderivative
    tends to 0 at an infinite bound of `site`.
    """
    is_lower_infinite, is_upper_infinite = map(is_infinite, site.bounds)
    is_negative = is_upper_infinite or (not is_lower_infinite and site.scope.entails(make_op("lt", divisor, ZERO)))
    sign = MINUS_ONE if is_negative else ONE
    divisor = simplify_parameter(remove_redundancy(add(*(sign * term for term in get_terms(divisor)))))
    divisor = combine_fractions(divisor) if is_op(divisor, "add") and contains_op(divisor, "div") else divisor
    site.scope.require_conditions(make_op("gt" if is_lower_infinite or is_upper_infinite else "ne", divisor, ZERO))
    return (product * Monomial.from_scalar(sign) / Monomial.from_scalar(divisor)).sorted_expr


def _apply_antiderivative(site: OperatorSite) -> Derivation | None:
    x = site.variable
    reduced_site = (
        site.reduce_to_kernel(site.kernel.sorted_expr)
        if site.kernel.powers and EULER_NUMBER not in site.kernel.powers
        else site
    )
    if reduced_site is None:
        return None
    antiderivatives = [_find_antiderivative(term, site) for term in get_terms(reduced_site.product.sorted_expr)]
    if None in antiderivatives:
        return None
    function = add(*filter(None, antiderivatives))
    may_have_poles = (
        EULER_NUMBER not in site.kernel.powers
        and not get_coefficients(function, x)
        and not contains_op(function, "sin", "cos")
    )
    if may_have_poles and not site.scope.is_at_most(site.bounds[0], site.bounds[1]):
        site.scope.require_conditions(make_op("le", *site.bounds))
    return apply_computed_rule(
        reduced_site.derivation, integrals.make_antiderivative_rule(function), reduced_site.position
    )


def _integrate_by_parts(site: OperatorSite) -> Derivation | None:
    """Integrate by parts, differentiating a polynomial next to an exponential or a sinusoid, or else a logarithm."""
    x, logarithm = site.variable, _build_logarithm(site.variable, site)
    factor: Expr
    if site.kernel.powers.get(logarithm) == ONE:
        factor, derivative = logarithm, ONE / x
    elif site.polynomial.powers and contains_op((site.kernel / site.polynomial).sorted_expr, "exp", "sin", "cos"):
        factor, coefficients_by_degree = site.polynomial.sorted_expr, get_coefficients(site.polynomial.sorted_expr, x)
        derivative = simplify_additions(
            add(
                *(
                    make_number(degree) * coefficient * x ** (degree - 1)
                    for degree, coefficient in coefficients_by_degree.items()
                    if degree
                )
            )
        )
    else:
        return None
    if (function := _find_antiderivative((site.product / Monomial.from_scalar(factor)).sorted_expr, site)) is None:
        return None
    return site.apply_computed_rule(integrals.make_by_parts_rule(factor, derivative, function))


def _reflect_variable(site: OperatorSite) -> Derivation | None:
    should_reflect = site.bounds == (-INFINITY, ZERO) and site.polynomial.powers
    return _apply_affine_substitution(site, ZERO, MINUS_ONE) if should_reflect else None


def _expand_integrand(site: OperatorSite) -> Derivation | None:
    if contains_op(site.kernel.sorted_expr, "exp", "log") or any(
        get_rational(power) is None for power in site.kernel.powers.values()
    ):
        return site.split_polynomial(0, _SPLIT_REASON)
    body = add(*(Monomial.from_scalar(term).sorted_expr for term in get_terms(expand_expr(site.body))))
    return (
        None
        if site.scope.are_ac_equal(body, site.body) or not is_op(body, "add")
        else site.rewrite_body(body, "Multiply out")
    )


def _fold_power_of_zero(node: Expr) -> Expr:
    return ZERO if is_op(node, "pow") and as_power(node).base == ZERO else node


def evaluate_at_bounds(site: OperatorSite) -> Derivation:
    """Evaluate `[F]_a^b`. At an infinite bound, a convergent term is taken to vanish unless it is an arctangent."""

    def evaluate_at_bound(bound: Expr) -> Expr:
        if not is_infinite(bound):
            return simplify_additions(
                rewrite_bottom_up(
                    simplify_additions(fold_constants(substitute(site.body, {site.variable: bound}))),
                    _fold_power_of_zero,
                )
            )
        angle = make_op("arctan", site.variable)
        limit = make_op("pi") / TWO if bound == INFINITY else -(make_op("pi") / TWO)
        return simplify_additions(
            add(*(substitute(term, {angle: limit}) for term in get_terms(site.body) if angle in walk(term)))
        )

    lower, upper = map(evaluate_at_bound, site.bounds)
    value = remove_redundancy(Op("add", (upper, -lower)))
    if not any(map(is_infinite, site.bounds)):
        return site.derivation.apply_algebra(value, "Evaluate at the limits", site.position)
    extended_derivation = apply_computed_rule(
        site.derivation, integrals.make_improper_bounds_rule(value), site.position
    )
    return group_steps(extended_derivation, site.derivation, expr=move_constants_out(extended_derivation.current_expr))


INTEGRATION_METHODS: tuple[EvaluationMethod, ...] = (
    _integrate_piecewise_function,
    _rewrite_powers_as_exponential,
    _substitute_logarithm,
    _integrate_gaussian_kernel,
    _apply_normalizing_integral,
    _apply_antiderivative,
    _reflect_variable,
    _integrate_by_parts,
    _expand_integrand,
)
