"""Textbook summation methods."""

from collections.abc import Iterator

from symbayes.expr import (
    INFINITY,
    ONE,
    ZERO,
    Expr,
    Op,
    add,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    make_number,
    make_op,
    mul,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import MINUS_ONE, remove_redundancy
from symbayes.expr.views import as_binary
from symbayes.proof import Derivation, InvalidStepError, get_rule
from symbayes.proof.conditions.ranges import count_integers
from symbayes.proof.rules import series
from symbayes.simplify import simplify_expr
from symbayes.simplify.additions import simplify_additions
from symbayes.simplify.monomial import Monomial, has_free_variable, simplify_parameter
from symbayes.simplify.polynomial import (
    find_linear_coefficients,
    get_coefficients,
    make_falling_factorial,
    select_polynomial,
)
from symbayes.simplify.special_functions import fold_constants
from symbayes.tactics.closed_forms.sites import EvaluationMethod, OperatorSite, group_steps
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.tacticals import apply_computed_rule

MAX_LISTED_TERMS = 6
_POWER_SUM_RULE_NAMES = ("sum-constant", "sum-integers", "sum-squares", "sum-cubes")


def _unroll_sum(site: OperatorSite) -> Derivation:
    extended_derivation = apply_computed_rule(site.derivation, series.UNROLL_SUM_RULE, site.position)
    if any(
        is_op(node, "div", "log") and simplify_additions(node.args[-1]) == ZERO
        for node in walk(extended_derivation.current_expr)
    ):
        raise InvalidStepError("a term of {} is undefined", site.node)
    return extended_derivation


def _unroll_short_sum(site: OperatorSite) -> Derivation | None:
    if (count := count_integers(*site.bounds)) is None or count > MAX_LISTED_TERMS:
        return None
    extended_derivation = _unroll_sum(site)
    value, *weight_factors = get_operands(site.body, "mul")
    is_weighted = (
        bool(weight_factors)
        and has_free_variable(value, site.variable)
        and (is_op(value, "exp") or get_coefficients(value, site.variable))
    )

    def build_term(index: Expr) -> Expr:
        """Return the term at `index`, keeping a value separate from its weight."""
        summand, value_factor, weight_factor = (
            substitute(subterm, {site.variable: index}) for subterm in (site.body, value, mul(*weight_factors))
        )
        return (
            mul(value_factor, simplify_additions(fold_constants(weight_factor)))
            if is_weighted
            else simplify_additions(fold_constants(summand))
        )

    values = [build_term(simplify_additions(site.bounds[0] + make_number(n))) for n in range(count)]
    return group_steps(
        extended_derivation,
        site.derivation,
        expr=site.multiply_by_cofactor(ONE, add(*values)) if site.position else add(*values),
    )


def _evaluate_numeric_sum(site: OperatorSite) -> Derivation | None:
    if count_integers(*site.bounds) is None or get_free_variables(site.node):
        return None
    extended_derivation = _unroll_sum(site)
    return group_steps(
        extended_derivation,
        site.derivation,
        "Add up the terms",
        simplify_expr(fold_constants(extended_derivation.current_expr)),
    )


def _drop_zero_terms(site: OperatorSite) -> Derivation | None:
    extended_derivation = site.derivation
    while site.polynomial.powers and (
        shortened_derivation := extended_derivation.try_apply_rule(series.DROP_ZERO_TERM_RULE, site.position)
    ):
        extended_derivation = shortened_derivation
    if not (count := len(extended_derivation.steps) - len(site.derivation.steps)):
        return None
    count_text = {1: "term is", 2: "two terms are", 3: "three terms are"}.get(count, f"{count} terms are")
    return group_steps(extended_derivation, site.derivation, f"The first {count_text} zero")


def _iter_absorptions(base: Expr, power: Expr, index: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Yield each factor that the factorial or binomial coefficient `base` can absorb, with their product."""
    match base:
        case Op("factorial", (n,)) if power == MINUS_ONE:
            yield n, ONE / make_op("factorial", n - ONE)
            yield ONE / (n + ONE), ONE / make_op("factorial", n + ONE)
        case Op("binom", (n, k)) if power == ONE and has_free_variable(k, index) and not has_free_variable(n, index):
            yield k, n * make_op("binom", n - ONE, k - ONE)
            yield ONE / (k + ONE), make_op("binom", n + ONE, k + ONE) / (n + ONE)
        case Op("binom", (n, k)) if power == ONE and has_free_variable(k, index):
            yield k, (n - k + ONE) * make_op("binom", n, k - ONE)
        case Op("binom", (n, k)) if power == ONE:
            yield n + ONE, (k + ONE) * make_op("binom", n + ONE, k + ONE)


def _absorb_polynomial(site: OperatorSite) -> Derivation | None:
    """Apply identities such as `k / k! = 1 / (k - 1)!`, if they absorb the whole polynomial factor."""
    product, absorbed_pairs = site.product, []
    while True:
        candidates = (
            (base, power, Monomial.from_scalar(simplify_additions(factor)), replacement)
            for base, power in product.select_dependent_factors(site.variable).powers.items()
            for factor, replacement in _iter_absorptions(base, power, site.variable)
        )
        absorption = next(
            (
                candidate
                for candidate in candidates
                if candidate[2].powers and candidate[2].powers.items() <= product.powers.items()
            ),
            None,
        )
        if absorption is None:
            break
        base, power, factor, replacement = absorption
        absorbed_pairs.append((factor, Monomial(powers={base: power})))
        product = product / factor / absorbed_pairs[-1][1] * Monomial.from_scalar(simplify_additions(replacement))
    if not absorbed_pairs or select_polynomial(product, site.variable).powers:
        return None
    absorbed_product = Monomial.multiply_factors(factor for factor, _ in absorbed_pairs) * absorbed_pairs[0][1]
    identity = absorbed_product.sorted_expr.equals((product / (site.product / absorbed_product)).sorted_expr)
    try:
        return site.rewrite_body(product.sorted_expr, f"Use {quote_expr(identity)}")
    except InvalidStepError:  # The upper argument of a binomial coefficient may have become negative.
        [first_base] = absorbed_pairs[0][1].powers
        site.scope.require_conditions(make_op("ge", first_base.args[0], len(absorbed_pairs)))
        raise


def _extract_ratios(site: OperatorSite) -> tuple[Monomial, Monomial]:
    """Return the factors raised to the index, and those raised to `c - index` in a finite sum."""
    ratio_factors, inverse_factors = Monomial(), Monomial()
    for base, power in site.kernel.powers.items():
        if not has_free_variable(base, site.variable) and (
            linear_coefficients := find_linear_coefficients(power, site.variable)
        ):
            if linear_coefficients[0] == MINUS_ONE and site.bounds[1] != INFINITY and linear_coefficients[1] != ZERO:
                inverse_factors *= Monomial(powers={base: ONE})
            else:
                ratio_factors *= Monomial(powers={base: linear_coefficients[0]})
    return ratio_factors, inverse_factors


def _select_bases(site: OperatorSite, op_name: str) -> list[Expr]:
    return [base for base in site.kernel.powers if is_op(base, op_name)]


def _sum_exponential_series(site: OperatorSite) -> Derivation | None:
    if site.bounds != (ZERO, INFINITY) or not _select_bases(site, "factorial"):
        return None
    return site.apply_rule(get_rule("series-exponential"), r=_extract_ratios(site)[0].sorted_expr)


def _sum_binomial_series(site: OperatorSite) -> Derivation | None:
    index, (lower_bound, upper_bound), binomials = site.variable, site.bounds, _select_bases(site, "binom")
    if lower_bound != ZERO or not binomials:
        return None
    ratio_factors, inverse_factors = _extract_ratios(site)
    if upper_bound == INFINITY:
        return site.apply_rule(
            get_rule("series-negative-binomial"),
            r=ratio_factors.sorted_expr,
            s=simplify_additions(as_binary(binomials[0]).left - index + ONE),
        )
    if len(binomials) == 2:
        (a, _), (b, _) = sorted(map(as_binary, binomials), key=lambda binomial: binomial.right != index)
        return site.apply_rule(get_rule("vandermonde"), a=a, b=b, m=upper_bound)
    a, b = ratio_factors.sorted_expr, inverse_factors.sorted_expr
    if (
        reduced_site := site.reduce_to_kernel(
            simplify_additions(mul(make_op("binom", upper_bound, index), a**index, b ** (upper_bound - index)))
        )
    ) is None:
        return None
    extended_derivation = apply_computed_rule(reduced_site.derivation, series.make_binomial_theorem_rule(a, b))
    return group_steps(
        extended_derivation,
        reduced_site.derivation,
        expr=reduced_site.multiply_by_cofactor(ONE, remove_redundancy(a + b) ** upper_bound),
    )


def _apply_binomial_symmetry(site: OperatorSite) -> Derivation | None:
    """Rewrite `binom(n, n - k)` as `binom(n, k)`, which the series rules match."""
    for binomial in _select_bases(site, "binom") if site.bounds[0] == ZERO else ():
        n, k = binomial.args
        if not has_free_variable(k, site.variable) and simplify_additions(n - k) == site.variable:
            symmetric_binomial = make_op("binom", n, site.variable)
            return site.rewrite_body(
                substitute(site.body, {binomial: symmetric_binomial}),
                f"Use {quote_expr(binomial.equals(symmetric_binomial))}",
            )
    return None


def _sum_geometric_series(site: OperatorSite) -> Derivation | None:
    index, (lower_bound, upper_bound), (ratio_factors, inverse_factors) = (
        site.variable,
        site.bounds,
        _extract_ratios(site),
    )
    if not (ratio_factors / inverse_factors).powers and (ratio_factors / inverse_factors).coefficient == 1:
        return None
    ratio, degree = (
        (ratio_factors / inverse_factors).sorted_expr,
        max(get_coefficients(site.polynomial.sorted_expr, index), default=0),
    )
    if upper_bound != INFINITY:
        has_exact_ratio_power = site.find_constant_factor(ratio**index) == (site.product / site.kernel).sorted_expr
        rule_name = (
            "sum-geometric"
            if lower_bound == ZERO
            else "sum-geometric-from-one"
            if lower_bound == ONE and has_exact_ratio_power
            else ""
        )
        return site.apply_rule(get_rule(rule_name), r=ratio, n=upper_bound) if rule_name else None
    if lower_bound == ONE and site.kernel.powers.get(index) == MINUS_ONE:
        return site.apply_rule(get_rule("series-logarithm"), r=ratio)
    if get_rational(lower_bound) != degree:
        return None
    return site.apply_rule(
        series.make_geometric_derivative_rule(degree) if degree else get_rule("series-geometric"), r=ratio
    )


def _sum_powers(site: OperatorSite) -> Derivation | None:
    coefficients_by_degree = get_coefficients(site.kernel.sorted_expr, site.variable)
    if site.bounds[0] != ONE or site.bounds[1] == INFINITY or len(coefficients_by_degree) != 1:
        return None
    [degree] = coefficients_by_degree
    if not degree:
        return site.apply_rule(get_rule(_POWER_SUM_RULE_NAMES[0]), n=site.bounds[1], c=ONE)
    return site.apply_rule(
        get_rule(_POWER_SUM_RULE_NAMES[degree]) if degree < 4 else series.make_power_sum_rule(degree), n=site.bounds[1]
    )


def _shift_index(site: OperatorSite) -> Derivation | None:
    """Shift the index so that it is the argument of a factorial. Otherwise shift the lower bound to 0, or to 1 for a
    polynomial.
    """
    index, lower_bound = site.variable, site.bounds[0]
    arguments = [base.args[-1] for base in (*_select_bases(site, "factorial"), *_select_bases(site, "binom"))]
    linear_arguments = [
        linear_coefficients
        for subterm in arguments
        if (linear_coefficients := find_linear_coefficients(subterm, index)) and linear_coefficients[0] == ONE
    ]
    is_polynomial = site.kernel == site.polynomial
    offset = simplify_parameter(
        -linear_arguments[0][1] if linear_arguments else lower_bound - ONE if is_polynomial else lower_bound
    )
    if offset == ZERO or (
        site.polynomial.powers and not is_polynomial and (arguments or _starts_before_falling_factorials(site))
    ):
        return None
    new_index = site.make_fresh_variable("jmilr")
    return site.apply_computed_rule(
        series.make_shift_rule(new_index, offset),
        f"Shift the index: {quote_expr(new_index.equals(simplify_additions(index - offset)))}",
    )


def _starts_before_falling_factorials(site: OperatorSite) -> bool:
    """Return whether the lower bound of `site` is at most the first index at which each falling factorial of its
    polynomial is nonzero.
    """
    start = get_rational(site.bounds[0])
    return (
        start is not None
        and start <= 1
        and not (start and 0 in get_coefficients(site.polynomial.sorted_expr, site.variable))
    )


def _extend_range_to_zero(site: OperatorSite) -> Derivation | None:
    if not _select_bases(site, "factorial") and not _select_bases(site, "binom"):
        return None
    if (
        site.polynomial.powers
        or (count := count_integers(ONE, site.bounds[0])) is None
        or not 0 < count < MAX_LISTED_TERMS
    ):
        return None
    extended_derivation = apply_computed_rule(site.derivation, series.EXTEND_TO_ZERO_RULE, site.position)
    return group_steps(
        extended_derivation, site.derivation, expr=simplify_additions(fold_constants(extended_derivation.current_expr))
    )


def _split_polynomial(site: OperatorSite) -> Derivation | None:
    if site.kernel == site.polynomial:
        return site.split_polynomial(0, "Split the sum, term by term") if site.bounds[0] == ONE else None
    product = make_falling_factorial(site.variable, 2)
    return site.split_polynomial(1, f"Split the sum into products such as {quote_expr(product)}")


SUMMATION_METHODS: tuple[EvaluationMethod, ...] = (
    _unroll_short_sum,
    _drop_zero_terms,
    _absorb_polynomial,
    _sum_exponential_series,
    _sum_binomial_series,
    _sum_geometric_series,
    _sum_powers,
    _shift_index,
    _apply_binomial_symmetry,
    _split_polynomial,
    _extend_range_to_zero,
    _evaluate_numeric_sum,
)
