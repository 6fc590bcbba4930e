"""Rank the ways to write a closed form: factored, expanded, or with its logarithms, roots or powers combined."""

import math
from fractions import Fraction
from itertools import combinations, permutations

from symbayes.expr import (
    ONE,
    TWO,
    Expr,
    Num,
    Op,
    add,
    contains_op,
    get_free_variables,
    get_rational,
    is_op,
    make_number,
    make_op,
    mul,
    rewrite_bottom_up,
    substitute,
)
from symbayes.expr.arithmetic import MINUS_ONE, get_terms, is_difference, remove_redundancy
from symbayes.expr.views import get_operand
from symbayes.simplify.additions import EULER_NUMBER, distribute_negation, reverse_difference, simplify_additions
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.checked import find_closed_form
from symbayes.simplify.cost import CLOSED_FORM_WEIGHTS, get_cost, select_cheapest_expr
from symbayes.simplify.expansion import distribute_products
from symbayes.simplify.layout import make_exponential
from symbayes.simplify.monomial import Monomial, simplify_parameter, sort_operands
from symbayes.simplify.rearrangement import combine_fractions, expand_expr, factor_expr
from symbayes.simplify.scope import Scope


def rank_closed_forms(expr: Expr, scope: Scope, *, uses_decimals: bool = False) -> list[Expr]:
    """Return `expr` and its other forms, cheapest first. If `uses_decimals`, a number is a decimal where possible."""
    forms = dict.fromkeys((*_list_candidates(expr, scope, uses_decimals=uses_decimals), expr))
    # `expr` ranks last among forms of equal cost if it has exponentials, since the other forms have normalized
    # exponents.
    return sorted(
        forms, key=lambda form: (get_cost(form, CLOSED_FORM_WEIGHTS), form == expr and contains_op(form, "exp"))
    )


def _list_candidates(expr: Expr, scope: Scope, *, uses_decimals: bool) -> list[Expr]:
    """Return the candidate forms of `expr`. Of forms with equal cost, the earliest ranks first."""
    canceled_form = rewrite_bottom_up(cancel_factors(expr), _simplify_function_argument)
    distributed_form = simplify_expr(
        cancel_factors(add(*distribute_products(canceled_form, scope, expands_powers=False)))
    )
    sign_distributed_form = remove_redundancy(
        add(*(subterm for term in get_terms(remove_redundancy(canceled_form)) for subterm in distribute_negation(term)))
    )
    basic_forms = [simplify_expr(simplify_additions(expr)), sign_distributed_form, distributed_form]
    if get_rational(distributed_form) is not None:
        return [simplify_expr(mul(Num(1, 1), distributed_form)) if uses_decimals else distributed_form]
    log_forms = (
        _combine_logarithms(form)
        for form in (sign_distributed_form, distributed_form)
        if _combine_logarithms(form) != form
    )
    combined_log_forms = [remove_redundancy(rewrite_bottom_up(form, _simplify_function_argument)) for form in log_forms]
    expanded_form = rewrite_bottom_up(
        cancel_factors(expand_expr(canceled_form, scope.context)), _simplify_function_argument
    )
    factored_forms = [
        combine_conjugates(factor_expr(form, scope.context))
        for form in dict.fromkeys((canceled_form, expanded_form, *combined_log_forms))
    ]
    root_forms = (
        [factor_expr(cancel_factors(rewrite_bottom_up(canceled_form, _split_root)))]
        if contains_op(canceled_form, "sqrt")
        else []
    )
    root_forms += map(_combine_roots, list(root_forms))
    has_special_values = contains_op(canceled_form, "digamma", "gamma", "sin", "cos") or (
        contains_op(canceled_form, "pow", "sqrt") and not get_free_variables(canceled_form)
    )
    exact_forms = (
        [exact_value]
        if has_special_values
        and not contains_op(canceled_form, "normal_cdf")
        and (exact_value := find_closed_form(canceled_form, scope.context))
        else []
    )
    forms = (
        *combined_log_forms,
        *factored_forms,
        add(*(factor_expr(term, scope.context) for term in get_terms(sign_distributed_form))),
        *basic_forms,
        expanded_form,
        combine_fractions(distributed_form, scope.context),
        *root_forms,
        _combine_equal_exponents(canceled_form),
        *exact_forms,
    )
    return [remove_redundancy(rewrite_bottom_up(form, sort_operands)) for form in forms]


def cancel_factors(expr: Expr) -> Expr:
    """Return the scalar `expr` with each term as one sorted fraction."""
    return add(*(Monomial.from_scalar(term).sorted_expr for term in get_terms(simplify_additions(expr))))


def combine_conjugates(expr: Expr) -> Expr:
    """Rewrite `(1 - r) (1 + r)` and `-(r - 1) (r + 1)` as `1 - r^2`."""
    product = Monomial.from_scalar(expr)
    difference_bases = (
        base for base, power in product.powers.items() if power in (ONE, MINUS_ONE) and is_difference(base)
    )
    if product.coefficient < 0 and (group := next(difference_bases, None)):
        powers = {reverse_difference(group) if base == group else base: power for base, power in product.powers.items()}
        product = Monomial(-product.coefficient, powers)
        expr = product.sorted_expr
    for left, right in combinations((base for base in product.powers if is_op(base, "add")), 2):
        power = product.powers[left]
        if power == product.powers[right] and len(get_terms(expanded_product := expand_expr(left * right))) == 2:
            pair = Monomial(powers={left: power, right: power})
            return (product / pair * Monomial(powers={sort_operands(expanded_product): power})).sorted_expr
    return expr


def _simplify_function_argument(node: Expr) -> Expr:
    match node:
        case Op("log", (Op("div", (Num(1), denominator)),)):
            return -node.with_args((denominator,))
        case Op("exp", (exponent,)):
            distributed_form = expand_expr(exponent)
            return make_exponential(
                distributed_form
                if contains_op(distributed_form, "div")
                else min(factor_expr(distributed_form), distributed_form, key=get_cost)
            )
    return node


def _combine_roots(expr: Expr) -> Expr:
    """Merge all square roots into one, which absorbs a shared numeric factor: `sqrt(2 / pi)`."""
    product = Monomial.from_scalar(expr)
    roots = product.filter_factors(lambda base: is_op(base, "sqrt"))
    radicand = Monomial.multiply_factors(
        Monomial.from_scalar(get_operand(base)) ** power for base, power in roots.powers.items()
    )
    common_divisor = math.gcd(product.coefficient.numerator, radicand.coefficient.denominator)
    root = make_op("sqrt", (radicand * Monomial(Fraction(common_divisor**2))).sorted_expr)
    return (product / roots / Monomial(Fraction(common_divisor)) * Monomial.from_scalar(root)).sorted_expr


def _split_root(node: Expr) -> Expr:
    if not is_op(node, "sqrt"):
        return node
    radicand = Monomial.from_scalar(get_operand(node))
    roots = (
        Monomial.from_scalar(base if n == TWO else make_op("sqrt", base) ** n) for base, n in radicand.powers.items()
    )
    return Monomial.multiply_factors(
        (Monomial.from_scalar(make_op("sqrt", make_number(radicand.coefficient))), *roots)
    ).sorted_expr


def _combine_equal_exponents(expr: Expr) -> Expr:
    """Rewrite `a^s / b^s` as `(a / b)^s`."""
    product = Monomial.from_scalar(expr)
    exponent = next(
        (power for base, power in product.powers.items() if base != EULER_NUMBER and get_rational(power) is None), ONE
    )
    signs = {exponent: ONE, simplify_parameter(-exponent): MINUS_ONE}
    matching_powers = product.filter_factors(lambda base: base != EULER_NUMBER and product.powers[base] in signs)
    if len(matching_powers.powers) < 2 or exponent == ONE:
        return expr
    ratio = Monomial(powers={base: signs[power] for base, power in matching_powers.powers.items()}).sorted_expr
    combined_base = select_cheapest_expr(ratio, simplify_parameter(combine_fractions(ratio)))
    return (product / matching_powers * Monomial(powers={combined_base: exponent})).sorted_expr


def _combine_logarithms(expr: Expr) -> Expr:
    """Rewrite `c log a - c log b` as `c log(a / b)`."""
    logs = [(term, Monomial.from_scalar(term)) for term in get_terms(expr) if contains_op(term, "log")]
    for (left, left_monomial), (right, right_monomial) in permutations(logs, 2):
        ratio = left_monomial / right_monomial
        if left_monomial.coefficient > 0 and ratio.coefficient == -1 and len(ratio.powers) == 2:
            numerator, denominator = sorted(ratio.powers, key=lambda base: ratio.powers[base] != ONE)
            if isinstance(numerator, Op) and is_op(numerator, "log") and is_op(denominator, "log"):
                argument = Monomial.from_scalar(get_operand(numerator)) / Monomial.from_scalar(get_operand(denominator))
                combined_log = numerator.with_args((argument.sorted_expr,))
                return add(
                    substitute(left, {numerator: combined_log}),
                    *(term for term in get_terms(expr) if term not in (left, right)),
                )
    return expr
