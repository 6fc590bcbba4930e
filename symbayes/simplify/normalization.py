"""Candidate forms of an expression: normalized, expanded or factored. The kernel checks each."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product as cartesian_product
from math import prod

from symbayes.analysis import IndexRange
from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    contains_op,
    get_rational,
    is_op,
    is_rewritable,
    is_variable,
    make_entry,
    make_op,
    mul,
    replace_subterm,
    serialize,
)
from symbayes.expr.arithmetic import is_difference
from symbayes.expr.views import as_binder, as_power, get_operand
from symbayes.simplify.additions import reverse_difference
from symbayes.simplify.api import simplify_expr
from symbayes.simplify.layout import has_derivative
from symbayes.simplify.monomial import Monomial, multiply_monomials
from symbayes.simplify.polynomial import add_monomials, collect_monomials, compute_common_factor, split_monomials
from symbayes.simplify.scope import Scope

MAX_EXPANDED_TERM_COUNT = 64
"""The maximum term count of an expansion. A product with a larger expansion is not expanded."""
ExprPredicate = Callable[[Expr], bool]


def rewrite_in_scope(expr: Expr, scope: Scope, transform: Callable[[Op, Scope], Expr]) -> Expr:
    """Apply `transform` to each node bottom-up, except in derivatives and in subterms that occur in the input."""
    if not isinstance(expr, Op) or is_op(expr, "deriv", "hessian") or expr in scope.nodes_by_op.get(expr.name, ()):
        return expr
    subterms = (
        rewrite_in_scope(argument, scope.enter_operand(expr, operand_index), transform)
        if is_rewritable(expr, operand_index)
        else argument
        for operand_index, argument in enumerate(expr.args)
    )
    return transform(expr.with_args(tuple(subterms)), scope)


def normalize_expr(expr: Expr, scope: Scope) -> Expr:
    """Collect numbers, cancel factors, and move constants out of sums."""
    normalized_expr = rewrite_in_scope(expr, scope, _normalize_node)
    return _absorb_sign(normalized_expr, scope)


def is_addition(expr: Expr) -> bool:
    return is_op(expr, "add")


def _normalize_node(node: Op, scope: Scope) -> Expr:
    match node:
        case Op("add"):
            return add_monomials(split_monomials(node, scope), scope)
        case Op("neg", (Op("add") as group,)) if group not in scope.nodes_by_op.get("add", ()):
            return add_monomials(split_monomials(node, scope), scope)
        case Op("mul" | "div" | "neg"):
            return _normalize_product(Monomial.from_expr(node, scope), scope)
        case Op("transpose", (operand,)):
            return transpose_expr(operand, scope)
        case Op("sum", (_, body, _)):
            return sum_monomial(node, Monomial.from_expr(body, scope), scope).expr
        case Op("entry", (array, *indices)):
            return add_monomials((_select_entry(term, indices) for term in split_monomials(array, scope)), scope)
        case Op("hadamard", subterms):
            return _multiply_arrays_entrywise([Monomial.from_expr(subterm, scope) for subterm in subterms]).expr
        case Op("pow", (matrix, exponent)) if get_rational(exponent) == -1 and not scope.is_scalar(matrix):
            return _invert_monomial(Monomial.from_expr(matrix, scope)).expr
        case Op("log", (Op("div", (Num(1), denominator)),)):
            return -node.with_args((denominator,))
        case Op("log", (Op("sqrt", (operand,)),)):
            return mul(ONE / 2, node.with_args((operand,)))
        case Op("exp", (exponent,)) if scope.is_scalar(node):
            return _extract_logarithms(node, split_monomials(exponent, scope), scope)
        case Op("pow", (base, exponent)) if scope.is_scalar(node) and (get_rational(exponent) or 0) < 0:
            return ONE / simplify_expr(base**-exponent, scope.context)
    return simplify_expr(node, scope.context) if node.name in ("pow", "log", "sqrt", "delta") else node


def _extract_logarithms(exponential: Op, terms: list[Monomial], scope: Scope) -> Expr:
    """Rewrite `e^{a - log b}` as `e^a / b`."""
    logs = [term for term in terms if abs(term.coefficient) == 1 and is_op(Monomial(powers=term.powers).expr, "log")]
    if not logs:
        return simplify_expr(exponential, scope.context)
    remaining_exponential = simplify_expr(
        exponential.with_args((add_monomials((term for term in terms if term not in logs), scope),)), scope.context
    )
    factors = (
        Monomial.from_expr(get_operand(next(iter(term.powers))), scope) ** int(term.coefficient) for term in logs
    )
    return prod(factors, start=Monomial.from_expr(remaining_exponential, scope)).expr


def _invert_monomial(term: Monomial) -> Monomial:
    match term.arrays:
        case [Op("identity")]:
            arrays = term.arrays
        case [Op("pow", (matrix, exponent))] if get_rational(exponent) == -1:
            arrays = (matrix,)
        case _:
            arrays = (mul(*term.arrays) ** -ONE,)
    return replace(term**-1, arrays=arrays)


def _normalize_product(term: Monomial, scope: Scope) -> Expr:
    """Combine powers in `term`, and write `diag(a) b` as an entrywise product unless it occurs in the input."""
    term = combine_powers(term, scope)
    arrays = term.arrays
    for array_index, array in reversed(list(enumerate(arrays[:-1]))):
        if (
            is_op(array, "diag")
            and array not in scope.nodes_by_op.get("diag", ())
            and not scope.is_scalar(get_operand(array))
        ):
            end_index = next(
                (k for k in range(array_index + 1, len(arrays)) if scope.shapes.get_shape(arrays[k])[1] == ONE), None
            )
            if end_index is not None:
                pair = _multiply_arrays_entrywise(
                    [Monomial(arrays=arrays[array_index + 1 : end_index + 1]), Monomial(arrays=array.args)]
                )
                arrays = (*arrays[:array_index], *pair.arrays, *arrays[end_index + 1 :])
    return replace(term, arrays=arrays).expr


def combine_powers(term: Monomial, scope: Scope) -> Monomial:
    """Rewrite `x^i x^j` as `x^{i+j}`, and merge exponentials if terms of their exponents then cancel."""
    exponentials = term.filter_factors(lambda base: is_op(base, "exp"))
    rates = [
        Monomial(degree) * rate
        for base, degree in exponentials.degrees.items()
        for rate in split_monomials(get_operand(base), scope)
    ]
    if len(collect_monomials(rates, scope)) < len(rates):
        combined_exponential = replace_subterm(next(iter(exponentials.powers)), (0,), add_monomials(rates, scope))
        term = term / exponentials * Monomial.from_expr(simplify_expr(combined_exponential, scope.context), scope)
    for common_base in dict.fromkeys(as_power(base).base for base in term.powers if is_op(base, "pow")):
        same_base_powers = {
            base: exponent
            for base, exponent in term.powers.items()
            if (as_power(base).base if is_op(base, "pow") else base) == common_base
        }
        if len(same_base_powers) > 1:
            exponents = (
                (term.degrees[base], split_monomials(ONE if base == common_base else as_power(base).exponent, scope))
                for base in same_base_powers
            )
            exponent_terms = [Monomial(degree) * subterm for degree, subterms in exponents for subterm in subterms]
            exponent = add_monomials(
                sorted(
                    exponent_terms, key=lambda subterm: (not subterm.powers, serialize(list(subterm.degrees.items())))
                ),
                scope,
            )
            term = term / Monomial(powers=same_base_powers) * Monomial.from_expr(common_base**exponent, scope)
    return term


def _absorb_sign(expr: Expr, scope: Scope) -> Expr:
    """Rewrite `-(a - b) c` as `(b - a) c`, unless `a - b` occurs in the input."""
    if isinstance(expr, Op) and expr.name in ("eq", "all"):
        return expr.with_args(tuple(_absorb_sign(subterm, scope) for subterm in expr.args))
    if not is_op(expr, "neg") or has_derivative(expr):
        return expr
    term = Monomial.from_expr(expr, scope)
    for group in (*(base for base, degree in term.degrees.items() if abs(degree) == 1), *term.arrays):
        if is_difference(group) and group not in scope.nodes_by_op.get("add", ()) and term.arrays.count(group) < 2:
            reversed_differences = {group: reverse_difference(group)}
            powers = {reversed_differences.get(base, base): power for base, power in term.powers.items()}
            return Monomial(
                -term.coefficient, powers, tuple(reversed_differences.get(array, array) for array in term.arrays)
            ).expr
    return expr


def _multiply_arrays_entrywise(items: list[Monomial]) -> Monomial:
    scalars = prod((replace(term, arrays=()) for term in items), start=Monomial())
    arrays = [mul(*term.arrays) for term in items if term.arrays != (make_op("ones"),)]
    return replace(
        scalars, arrays=(make_op("hadamard", *arrays) if len(arrays) > 1 else (arrays or [make_op("ones")])[0],)
    )


def _select_entry(term: Monomial, indices: list[Expr]) -> Monomial:
    return replace(term, arrays=()) * Monomial.from_base(make_entry(mul(*term.arrays), *indices))


def transpose_expr(expr: Expr, scope: Scope) -> Expr:
    """Return the transpose of `expr`, distributed over its factors."""

    def transpose_array(array: Expr) -> Expr:
        if is_op(array, "transpose"):
            return get_operand(array)
        if is_op(array, "identity") or (is_op(array, "diag") and ONE not in scope.shapes.get_shape(array)):
            return array
        rows, columns = scope.shapes.get_shape(array)
        if rows == columns and not has_derivative(array) and scope.entails(make_op("symmetric", array)):
            return array
        if is_op(array, "pow") and get_rational(as_power(array).exponent) == -1:
            return make_op("transpose", array, spelling="inverse")
        spellings = (node.spelling for node in scope.nodes_by_op.get("transpose", ()) if isinstance(node, Op))
        return make_op("transpose", array, spelling=next(spellings, ""))

    if is_op(expr, "add") and contains_op(expr, "transpose"):
        return add_monomials(
            (Monomial.from_expr(transpose_expr(term.expr, scope), scope) for term in split_monomials(expr, scope)),
            scope,
        )
    term = Monomial.from_expr(expr, scope)
    return replace(term, arrays=tuple(map(transpose_array, reversed(term.arrays)))).expr


def sum_monomial(sum_node: Op, body: Monomial, scope: Scope, *, split_factors: bool = False) -> Monomial:
    """Sum `body` over the range of `sum_node`, with the factors that do not depend on the index moved out.

    If `split_factors`, exponentials, powers and dot products are split to expose such factors.
    """
    index, _, domain = sum_node.args
    body_scope = scope.enter_operand(sum_node, 1)

    def is_constant(factor: Expr) -> bool:
        return not body_scope.depends_on(factor, index)

    if split_factors:
        split_powers = (_split_factor(base, is_constant, scope) ** power for base, power in body.powers.items())
        body = prod(split_powers, start=replace(body, powers={}))
    constant_part = replace(body.filter_factors(is_constant), coefficient=body.coefficient)
    if not body.coefficient:
        return constant_part
    if (
        split_factors
        and is_op(dot_product := (body / constant_part).expr, "mul")
        and scope.is_scalar(dot_product)
        and dot_product in body.powers
    ):
        return constant_part * multiply_monomials(
            [sum_monomial(sum_node, Monomial(arrays=dot_product.args), scope)], scope
        )
    dependent_indices = [array_index for array_index, array in enumerate(body.arrays) if not is_constant(array)]
    start_index, end_index = (dependent_indices[0], dependent_indices[-1] + 1) if dependent_indices else (0, 0)
    dependent_part = replace(body / constant_part, arrays=body.arrays[start_index:end_index])
    summand = (combine_powers(dependent_part, scope) if split_factors else dependent_part).expr
    is_count = summand == ONE and is_op(domain, "range")
    summed_part = Monomial.from_expr(
        IndexRange(*domain.args).length if is_count else sum_node.with_args((index, summand, domain)), scope
    )
    return replace(
        constant_part * summed_part, arrays=(*body.arrays[:start_index], *summed_part.arrays, *body.arrays[end_index:])
    )


def _split_factor(factor: Expr, is_constant: ExprPredicate, scope: Scope) -> Monomial:
    if is_op(factor, "pow"):
        base = Monomial.from_expr(as_power(factor).base, scope)
        is_product = base.coefficient == 1 and len(base.powers) > 1
        if is_product and all(scope.entails(make_op("gt", subterm, ZERO)) for subterm in base.powers):
            return Monomial(
                powers={subterm ** as_power(factor).exponent: power for subterm, power in base.powers.items()}
            )
    if not isinstance(factor, Op) or factor.name != "exp":
        return Monomial.from_base(factor)
    terms = expand_terms(
        get_operand(factor), scope, lambda subterm: is_addition(subterm) and any(map(is_constant, subterm.args))
    )
    groups = ([term for term in terms if is_constant(term.expr) is constant] for constant in (True, False))
    return Monomial(powers={factor.with_args((add_monomials(group, scope),)): ONE for group in groups if group})


def expand_terms(
    expr: Expr, scope: Scope, should_expand: ExprPredicate, trailing_vector: Expr | None = None
) -> list[Monomial]:
    """Expand each group, and split each sum, for which `should_expand` holds, and return the terms.

    `trailing_vector` is moved out of dot products to the end: `(w^T x) x` becomes `x x^T w`.
    """

    def expand_factor(factor: Expr) -> list[Monomial]:
        if not isinstance(factor, Op) or not should_expand(factor):
            return [Monomial.from_expr(factor, scope)]
        if is_op(factor, "add", "mul"):
            return expand_terms(factor, scope, should_expand, trailing_vector)
        if is_op(factor, "transpose") and not is_variable(get_operand(factor)):
            return [
                Monomial.from_expr(transpose_expr(term.expr, scope), scope)
                for term in expand_factor(get_operand(factor))
            ]
        if is_op(factor, "sum") and len(factor.args) == 3:
            body_terms = expand_terms(
                as_binder(factor).body, scope.enter_operand(factor, 1), should_expand, trailing_vector
            )
            return [sum_monomial(factor, term, scope, split_factors=trailing_vector is not None) for term in body_terms]
        return [Monomial.from_expr(factor, scope)]

    def expand_monomial(term: Monomial) -> list[Monomial]:
        groups = [[Monomial(term.coefficient)]]
        for base, power in term.degrees.items():
            if is_op(base, "mul") and should_expand(base) and power == 1:
                groups.append(
                    [
                        multiply_monomials(combination, scope)
                        for combination in cartesian_product(*map(expand_factor, base.args))
                    ]
                )
            elif not is_op(base, "mul") and 0 < power <= 3:
                groups += [expand_factor(base)] * int(power)
            else:
                groups.append([term.select_base(base)])
        groups += map(expand_factor, term.arrays)
        if prod(map(len, groups)) > MAX_EXPANDED_TERM_COUNT:
            return [term]
        return [multiply_monomials(combination, scope) for combination in cartesian_product(*groups)]

    expanded_terms = (subterm for term in split_monomials(expr, scope) for subterm in expand_monomial(term))
    return collect_monomials(
        (_move_vector_last(combine_powers(term, scope), trailing_vector, scope) for term in expanded_terms), scope
    )


def _move_vector_last(term: Monomial, vector: Expr | None, scope: Scope) -> Monomial:
    for base, power in term.degrees.items():
        if is_op(base, "mul") and power == 1 and term.arrays and vector is not None:
            row = (
                base.args
                if base.args[0] != vector.T
                else [transpose_expr(subterm, scope) for subterm in base.args[::-1]]
            )
            if row[-1] == vector:
                return replace(term / term.select_base(base), arrays=(*term.arrays, *row))
    return term


def factor_terms(items: list[Monomial], scope: Scope) -> Expr:
    """Add `items`, factoring out their common scalars and their common leading and trailing arrays."""
    if len(items) < 2:
        return add_monomials(items, scope)
    common_factor = compute_common_factor(items)
    common_prefix = _find_common_prefix([term.arrays for term in items])
    common_suffix = _find_common_prefix([term.arrays[len(common_prefix) :][::-1] for term in items])[::-1]
    middle_arrays = [term.arrays[len(common_prefix) : len(term.arrays) - len(common_suffix)] for term in items]
    if any(middle_arrays) and not all(middle_arrays):
        common_prefix, common_suffix, middle_arrays = (), (), [term.arrays for term in items]
    cofactor_sum = add_monomials(
        (
            replace(term / common_factor, arrays=middle_factors)
            for term, middle_factors in zip(items, middle_arrays, strict=True)
        ),
        scope,
    )
    group = Monomial.from_expr(cofactor_sum, scope)
    # A group precedes a data point that it multiplies, as in (y_n - t_n) x_n.
    is_data_factor = all(is_variable(base) and not scope.context.find_definition(base) for base in common_factor.powers)
    factored_term = group * common_factor if is_data_factor else common_factor * group
    return replace(factored_term, arrays=(*common_prefix, *group.arrays, *common_suffix)).expr


def _find_common_prefix(sequences: list[tuple[Expr, ...]]) -> tuple[Expr, ...]:
    columns = list(zip(*sequences, strict=False))
    return sequences[0][
        : next((column_index for column_index, column in enumerate(columns) if len(set(column)) > 1), len(columns))
    ]
