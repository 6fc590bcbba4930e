"""Complete the square of an exponent in a scalar or a vector."""

from symbayes.analysis import IndexRange
from symbayes.expr import ONE, TWO, ZERO, Expr, Op, add, get_free_variables, is_op, make_op, mul, rewrite_bottom_up
from symbayes.expr.arithmetic import MINUS_ONE, build_product, get_factors, get_terms, remove_redundancy
from symbayes.expr.views import as_binder, get_operand
from symbayes.proof import Derivation, InvalidStepError, LocalContext
from symbayes.simplify import combine_fractions, factor_expr, simplify_expr
from symbayes.simplify.additions import simplify_additions
from symbayes.simplify.closed_forms import combine_conjugates
from symbayes.simplify.cost import select_cheapest_expr
from symbayes.simplify.expansion import distribute_products, transpose_factors
from symbayes.simplify.monomial import Monomial, has_free_variable, simplify_parameter
from symbayes.simplify.polynomial import get_coefficients
from symbayes.tactics.messages import quote_expr

_ONE_HALF = ONE / TWO


def sum_over_range(term: Expr, index: Expr, domain: Expr) -> Expr:
    """Return the sum of `term` over `domain`, with the factors that are constant in `index` moved out."""
    parts = []
    for subterm in map(Monomial.from_scalar, get_terms(simplify_additions(term))):
        dependent_part = subterm.select_dependent_factors(index)
        summed_part = (
            make_op("sum", index, dependent_part.sorted_expr, domain)
            if dependent_part.powers
            else IndexRange(*domain.args).length
        )
        parts.append((subterm / dependent_part * Monomial.from_scalar(summed_part)).sorted_expr)
    return add(*parts)


def complete_square(derivation: Derivation, unknown: Expr) -> tuple[Derivation, Expr]:
    """Extend the exponential of a quadratic to a normal kernel, and return it with that distribution."""
    is_scalar = derivation.scope.is_scalar(unknown)
    if parameters := _match_completed_square(get_operand(derivation.current_expr), unknown, derivation.scope):
        derivation.scope.require_conditions(make_op("succ", parameters[1], ZERO))
        square = next(
            subterm
            for subterm in get_terms(get_factors(get_operand(derivation.current_expr))[-1])
            if has_free_variable(subterm, unknown)
        )
        kernel = make_op("exp", -mul(_ONE_HALF, square), spelling="exp")
        return derivation.apply_algebra(
            kernel, f"Drop the term without {quote_expr(unknown)}", relation="propto"
        ), make_op("normal", *parameters)
    precision, linear_coefficient = (_extract_scalar_coefficients if is_scalar else _extract_vector_coefficients)(
        get_operand(derivation.current_expr), unknown, derivation.scope
    )
    derivation.scope.require_conditions(make_op("gt" if is_scalar else "succ", precision, ZERO))
    if is_scalar:
        variance = select_cheapest_expr(
            combine_conjugates(factor_expr(ONE / precision, derivation.context)),
            combine_fractions(ONE / precision),
        )
        mean = _compute_mean(linear_coefficient, precision)
        expanded_exponent = add(-mul(_ONE_HALF, precision, unknown**2), mul(linear_coefficient, unknown))
        square = -mul(_ONE_HALF, precision, (unknown - mean) ** 2)
        if not is_op(precision, "add"):
            numerators = unknown**2 - mul(TWO, mean, unknown), (unknown - mean) ** 2
            expanded_exponent, square = (-(numerator / (TWO * variance)) for numerator in numerators)
    else:
        variance = precision**MINUS_ONE
        mean = move_scalars_first(mul(variance, linear_coefficient), derivation.scope)
        expanded_exponent = add(
            -mul(_ONE_HALF, unknown.T, precision, unknown),
            move_scalars_first(mul(unknown.T, linear_coefficient), derivation.scope),
        )
        square = -mul(_ONE_HALF, (unknown - mean).T, precision, unknown - mean)
    for exponent, reason in (
        (expanded_exponent, f"Expand, and keep the terms with {quote_expr(unknown)}"),
        (square, "Complete the square"),
    ):
        derivation = derivation.apply_algebra(
            make_op("exp", simplify_expr(remove_redundancy(exponent), derivation.context), spelling="exp"),
            reason,
            relation="propto",
        )
    return derivation, make_op("normal", mean, variance)


def _compute_mean(linear_coefficient: Expr, precision: Expr) -> Expr:
    """Return the mean as one fraction, or as the prior mean plus a correction if that is cheaper."""
    ratio = linear_coefficient / precision
    fraction = combine_fractions(ratio)
    corrected_means = (
        variable + factor_expr(ratio - variable)
        for variable in get_free_variables(linear_coefficient)
        if variable not in get_free_variables(precision)
    )
    return select_cheapest_expr(fraction, factor_expr(ratio), *corrected_means)


def _extract_scalar_coefficients(exponent: Expr, unknown: Expr, _: LocalContext) -> tuple[Expr, Expr]:
    """Return the `a` and `b` of `-a x^2 / 2 + b x + const`."""
    coefficients_by_degree: dict[int, list[Expr]] = {1: [], 2: []}
    for term in get_terms(exponent):
        sign, unsigned_term = (MINUS_ONE, get_operand(term)) if is_op(term, "neg") else (ONE, term)
        summation = as_binder(unsigned_term) if is_op(unsigned_term, "sum") else None
        term_coefficients = get_coefficients(summation.body if summation else unsigned_term, unknown)
        if not term_coefficients or max(term_coefficients) > 2:
            raise InvalidStepError("{} is not quadratic", term)
        for degree in term_coefficients.keys() & coefficients_by_degree.keys():
            subterm = simplify_parameter(sign * term_coefficients[degree] * (-TWO if degree == 2 else ONE))
            coefficients_by_degree[degree].append(
                sum_over_range(subterm, summation.variable, summation.domain) if summation else subterm
            )
    return simplify_expr(add(*coefficients_by_degree[2])), simplify_expr(add(*coefficients_by_degree[1]))


def _extract_vector_coefficients(exponent: Expr, unknown: Expr, scope: LocalContext) -> tuple[Expr, Expr]:
    """Return the `A` and `b` of `-x^T A x / 2 + x^T b + const`."""
    matrices: list[Expr] = []
    vectors: list[Expr] = []
    for term in get_terms(exponent):
        sign, unsigned_term = (MINUS_ONE, get_operand(term)) if is_op(term, "neg") else (ONE, term)
        summation = as_binder(unsigned_term) if is_op(unsigned_term, "sum") else None
        body = _expand_squares(summation.body if summation else unsigned_term, unknown)
        for subterm in distribute_products(sign * body, scope):
            scale = Monomial.from_scalar(
                build_product(factor for factor in get_factors(subterm) if scope.is_scalar(factor))
            )
            arrays = [factor for factor in get_factors(subterm) if not scope.is_scalar(factor)]
            if not has_free_variable(subterm, unknown):
                continue
            if arrays[:1] != [unknown.T]:
                arrays = transpose_factors(arrays)
            is_square = arrays[-1:] == [unknown]
            inner_factors = arrays[1 : len(arrays) - is_square] or [make_op("identity")]
            if arrays[:1] != [unknown.T] or has_free_variable(mul(scale.sorted_expr, *inner_factors), unknown):
                raise InvalidStepError("{} is not quadratic", term)
            scale *= Monomial.from_scalar(-TWO if is_square else ONE)
            if summation and has_free_variable(inner_factors[-1], summation.variable):
                start_index = next(
                    factor_index
                    for factor_index, factor in enumerate(inner_factors)
                    if has_free_variable(factor, summation.variable)
                )
                weights = scale.select_dependent_factors(summation.variable)
                scale /= weights
                inner_factors[start_index:] = [
                    make_op(
                        "sum",
                        summation.variable,
                        remove_redundancy(mul(weights.sorted_expr, *inner_factors[start_index:])),
                        summation.domain,
                    )
                ]
            elif summation:
                scale *= Monomial.from_scalar(IndexRange(*summation.domain.args).length)
            (matrices if is_square else vectors).append(
                mul(scale.sorted_expr, *(_drop_symmetric_transpose(factor, scope) for factor in inner_factors))
            )
    return simplify_expr(add(*matrices), scope.context), simplify_expr(add(*vectors), scope.context)


def _expand_squares(term: Expr, unknown: Expr) -> Expr:
    """Rewrite `(t - w^T x)^2` as `(t - w^T x) (t - x^T w)`, so that the expansion has the form `w^T x x^T w`."""

    def orient_dot_products(expr: Expr, *, is_left: bool) -> Expr:
        def orient_node(node: Expr) -> Expr:
            match node:
                case Op("mul", (Op("transpose", (left,)), right)) if unknown == (right if is_left else left):
                    return mul(right.T, left)
            return node

        return rewrite_bottom_up(expr, orient_node)

    def expand_square(node: Expr) -> Expr:
        match node:
            case Op("pow", (base, exponent)) if exponent == TWO and has_free_variable(node, unknown):
                return mul(orient_dot_products(base, is_left=True), orient_dot_products(base, is_left=False))
        return node

    return rewrite_bottom_up(term, expand_square)


def _drop_symmetric_transpose(factor: Expr, scope: LocalContext) -> Expr:
    return (
        get_operand(factor)
        if is_op(factor, "transpose") and scope.entails(make_op("symmetric", get_operand(factor)))
        else factor
    )


def move_scalars_first(expr: Expr, scope: LocalContext) -> Expr:
    scalars, arrays = (
        [factor for factor in get_factors(expr) if scope.is_scalar(factor) == is_scalar_group]
        for is_scalar_group in (True, False)
    )
    return remove_redundancy(mul(Monomial.from_scalar(build_product(scalars)).sorted_expr, *arrays))


def _match_completed_square(exponent: Expr, unknown: Expr, scope: LocalContext) -> tuple[Expr, Expr] | None:
    """Return the mean and the covariance if the only term with `unknown` is already a square, or `None`."""
    match get_factors(exponent):
        case [sign, half, Op("add", parts)] if build_product((sign, half)) == -_ONE_HALF:
            dependent_terms = [get_factors(subterm) for subterm in parts if has_free_variable(subterm, unknown)]
        case _:
            return None
    match dependent_terms:
        case [[Op("transpose", (deviation,)), Op("pow", (covariance, power)), right_deviation]] if (
            deviation == right_deviation and power == MINUS_ONE
        ):
            mean = simplify_expr(add(*(-term for term in get_terms(deviation) if term != unknown)), scope.context)
            return None if has_free_variable(mean * covariance, unknown) else (mean, covariance)
    return None
