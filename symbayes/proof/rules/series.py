"""Standard series, and the changes of range that lead to them."""

import math
from functools import cache

from symbayes import prover
from symbayes.expr import (
    INFINITY,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    add,
    get_free_variables,
    get_rational,
    is_op,
    make_number,
    make_op,
    mul,
    substitute,
)
from symbayes.expr.arithmetic import build_product, get_factors
from symbayes.printing import format_latex
from symbayes.proof.conditions.ranges import count_integers, match_bounded_binder
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, Rule
from symbayes.simplify.checked import find_closed_form

MAX_UNROLLED_TERMS = 400


def _unroll_sum(expr: Expr, scope: LocalContext) -> Expr | None:
    if (
        (binder := match_bounded_binder(expr, "sum", scope)) is None
        or (term_count := count_integers(binder.lower, binder.upper)) is None
        or term_count > MAX_UNROLLED_TERMS
    ):
        return None
    index, body, lower, _ = binder
    return add(
        *(substitute(body, {index: make_number((get_rational(lower) or 0) + offset)}) for offset in range(term_count))
    )


def _drop_zero_term(expr: Expr, scope: LocalContext) -> Expr | None:
    if (binder := match_bounded_binder(expr, "sum", scope)) is None or (start := get_rational(binder.lower)) is None:
        return None
    index, body, lower, upper = binder
    is_zero = any(prover.are_equal(substitute(factor, {index: lower}), ZERO) for factor in get_factors(body))
    return make_op("sum", index, body, make_op("range", make_number(start + 1), upper)) if is_zero else None


def _extend_sum_to_zero(expr: Expr, scope: LocalContext) -> Expr | None:
    if (
        (binder := match_bounded_binder(expr, "sum", scope)) is None
        or not (term_count := count_integers(ONE, binder.lower))
        or term_count > MAX_UNROLLED_TERMS
    ):
        return None
    index, body, _, upper = binder
    if not scope.is_at_most(make_number(term_count - 1), upper):
        return None
    missing_terms = (-substitute(body, {index: make_number(offset)}) for offset in range(term_count))
    return add(make_op("sum", index, body, make_op("range", ZERO, upper)), *missing_terms)


def make_shift_rule(new_index: Sym, index_offset: Expr) -> ComputedRule:
    """Return the rule that reindexes a sum by `new_index`, which is the old index minus `index_offset`."""

    def shift_index(expr: Expr, scope: LocalContext) -> Expr | None:
        if (
            (binder := match_bounded_binder(expr, "sum", scope)) is None
            or scope.depends_on(expr, new_index)
            or binder.variable in get_free_variables(index_offset)
        ):
            return None
        index, body, *bounds = binder
        scope.require_conditions(make_op("in", index_offset, make_op("integers")))
        bounds = [bound if bound == INFINITY else bound - index_offset for bound in bounds]
        return make_op("sum", new_index, substitute(body, {index: new_index + index_offset}), make_op("range", *bounds))

    example = r"\sum_{k=1}^{n} k x^k = \sum_{j=0}^{n - 1} (j + 1) x^{j + 1}"
    return ComputedRule("shift-index", shift_index, "Shift the index", ((example,),))


def make_binomial_theorem_rule(a: Expr, b: Expr) -> ComputedRule:
    """Return the binomial theorem with a cofactor: `n (n - 1)` times a sum to `n - 2` is valid for `n < 2` too."""

    def compute_sum(expr: Expr, scope: LocalContext) -> Expr | None:
        *other_factors, summation = sorted(get_factors(expr), key=lambda factor: is_op(factor, "sum"))
        if (
            (binder := match_bounded_binder(summation, "sum", scope)) is None
            or binder.lower != ZERO
            or binder.upper == INFINITY
        ):
            return None
        index, body, _, upper = binder
        term = mul(make_op("binom", upper, index), a**index, b ** (upper - index))
        if scope.depends_on(a + b, index) or not prover.are_equal(body, term, scope.enter_operand(summation, 1).facts):
            return None
        if not _is_zero_for_empty_range(build_product(other_factors), upper, scope):
            scope.require_conditions(make_op("ge", upper, ZERO))
        if not scope.entails(make_op("in", upper, make_op("integers"))):
            return None
        return build_product((*other_factors, (a + b) ** upper))

    example = r"n \sum_{k=0}^{n - 1} \binom{n - 1}{k} a^k b^{n - 1 - k} = n (a + b)^{n - 1}"
    return ComputedRule("binomial-theorem", compute_sum, "The binomial theorem", ((example, r"n \in \mathbb{N}"),))


def _is_zero_for_empty_range(cofactor: Expr, upper: Expr, scope: LocalContext) -> bool:
    match upper:
        case Op("add", (Sym() as size, Op("neg", (subtrahend,)))) if (
            term_count := count_integers(ONE, subtrahend)
        ) is not None:
            is_natural = scope.entails(make_op("in", size, make_op("naturals")))
            return is_natural and all(
                prover.are_equal(substitute(cofactor, {size: make_number(offset)}), ZERO)
                for offset in range(term_count)
            )
    return False


@cache
def make_geometric_derivative_rule(order: int) -> Rule:
    falling_factorial = " ".join(("k", *(f"(k - {offset})" for offset in range(1, order))))
    order_text = {1: "once", 2: "twice"}.get(order, f"{order} times")
    return Rule(
        f"series-geometric-derivative-{order}",
        rf"\sum_{{k={order}}}^{{\infty}} {falling_factorial} r^{{k - {order}}}"
        rf" = \frac{{{math.factorial(order)}}}{{(1 - r)^{{{order + 1}}}}}",
        f"The geometric series, differentiated {order_text}",
        given="-1 < r < 1",
    )


@cache
def make_power_sum_rule(degree: int) -> Rule:
    """Return the rule for Faulhaber's formula of `degree`. Degrees up to 3 have separate rules."""
    summation = make_op("sum", Sym("i"), Sym("i") ** degree, make_op("range", ONE, Sym("n")))
    formula = format_latex(summation.equals(find_closed_form(summation) or summation))
    return Rule(f"sum-powers-{degree}", formula, "Faulhaber's formula for a sum of powers")


UNROLL_SUM_RULE = ComputedRule(
    "write-out", _unroll_sum, "Write out the terms", ((r"\sum_{k=1}^{2} k x^k = x + 2 x^2",),)
)
DROP_ZERO_TERM_RULE = ComputedRule(
    "drop-zero", _drop_zero_term, "The first term is zero", ((r"\sum_{k=0}^{n} k x^k = \sum_{k=1}^{n} k x^k",),)
)
EXTEND_TO_ZERO_RULE = ComputedRule(
    "from-zero",
    _extend_sum_to_zero,
    "Add and subtract what the sum lacks at its start",
    ((r"\sum_{k=1}^{n} x^k = \sum_{k=0}^{n} x^k - 1",),),
)

RULES = (
    UNROLL_SUM_RULE,
    DROP_ZERO_TERM_RULE,
    EXTEND_TO_ZERO_RULE,
    make_shift_rule(Sym("j"), ONE),
    make_binomial_theorem_rule(Sym("a"), Sym("b")),
    *map(make_geometric_derivative_rule, (1, 2)),
    Rule("series-exponential", r"\sum_{k=0}^{\infty} \frac{r^k}{k!} = e^{r}", "The exponential series"),
    Rule(
        "series-logarithm",
        r"\sum_{k=1}^{\infty} \frac{r^k}{k} = -\log(1 - r)",
        "The series of the logarithm",
        given="-1 < r < 1",
    ),
    Rule(
        "series-negative-binomial",
        r"\sum_{k=0}^{\infty} \binom{k + s - 1}{k} r^k = \frac{1}{(1 - r)^s}",
        "The negative binomial series",
        given=("-1 < r < 1", "s > 0"),
    ),
    Rule(
        "vandermonde",
        r"\sum_{k=0}^{m} \binom{a}{k} \binom{b}{m - k} = \binom{a + b}{m}",
        "Vandermonde's identity",
        given=(r"m \ge 0", r"a \ge 0", r"b \ge 0"),
    ),
)
