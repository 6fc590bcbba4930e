"""Transform stationarity equations in index form to a linear system with named coefficients."""

from symbayes.analysis.conventions import GRAM_MATRIX_BASE_NAMES, TARGET_VECTOR_BASE_NAMES
from symbayes.expr import Expr, Op, add, contains_op, get_base_symbol, make_op
from symbayes.expr.views import as_binary, as_binder, as_indexed
from symbayes.proof import Derivation, InvalidStepError, LocalContext
from symbayes.simplify.monomial import Monomial
from symbayes.simplify.normalization import expand_terms, normalize_expr
from symbayes.simplify.polynomial import add_monomials
from symbayes.tactics.definitions import find_or_define_variable, unfold_definitions
from symbayes.tactics.messages import format_list, quote_expr
from symbayes.tactics.optimization.equations import cancel_common_factor, rearrange_equation
from symbayes.tactics.optimization.systems import rename_sum_indices
from symbayes.tactics.rewriting import try_rewrite_subterm


def derive_linear_system(derivation: Derivation, member: Expr) -> Derivation | None:
    """Transform the current equation to `sum_j (A_ij + c delta_ij) w_j = T_i`, or return `None` if it is not linear."""
    derivation = unfold_definitions(cancel_common_factor(derivation, member), member)
    derivation, scope = (
        derivation.reorder_result(rename_sum_indices(derivation.current_expr, derivation)),
        derivation.scope,
    )

    def depends_on_member(expr: Expr) -> bool:
        return scope.varies_with(expr, member)

    terms = expand_terms(as_binary(derivation.current_expr).left, scope, depends_on_member)
    sign = Monomial() if any(term.coefficient > 0 and depends_on_member(term.expr) for term in terms) else -Monomial()
    left = [sign * term for term in terms if depends_on_member(term.expr)]
    right = [-sign * term for term in terms if not depends_on_member(term.expr)]
    diagonal_terms = [
        term for term in left if term.filter_factors(depends_on_member) == Monomial.from_expr(member, scope)
    ]
    coupled_terms = [term for term in left if term not in diagonal_terms]
    if len(coupled_terms) != 1 or (exchange_result := _exchange_sums(coupled_terms[0], member, scope)) is None:
        return None
    outer_sum, coefficient, summed_member = exchange_result
    row_index = as_indexed(member).indices[0]
    column_index, domain = as_binder(outer_sum).variable, as_binder(outer_sum).domain

    def build_sum(weight: Expr) -> Expr:
        return outer_sum.with_args((column_index, weight * summed_member, domain))

    try:
        reason = (
            f"Multiply out, and move the terms without {quote_expr(get_base_symbol(member) or member)} to the right"
        )
        derivation = rearrange_equation(
            derivation, add_monomials(left, scope), add_monomials(right, scope), reason, [("equation-scale", sign.expr)]
        )
    except InvalidStepError:
        return None
    diagonal_exprs = [term.expr for term in diagonal_terms]
    derivation = try_rewrite_subterm(
        derivation,
        add(build_sum(coefficient), *diagonal_exprs).equals(as_binary(derivation.current_expr).right),
        "Exchange the sums",
    )
    derivation, matrix = _define_sum_variable(derivation, coefficient, GRAM_MATRIX_BASE_NAMES, row_index, column_index)
    data_terms = [term for term in right if contains_op(term.expr, "sum")]
    derivation, vector = _define_sum_variable(
        derivation, add_monomials(data_terms, scope), TARGET_VECTOR_BASE_NAMES, row_index
    )
    target = add(*([vector] if data_terms else []), *(term.expr for term in right if term not in data_terms))
    if new_variables := [
        variable for variable in (matrix, vector) if variable not in (coefficient, add_monomials(data_terms, scope))
    ]:
        derivation = derivation.apply_definition(
            add(build_sum(matrix), *diagonal_exprs).equals(target),
            f"Name the sums {format_list(map(quote_expr, new_variables))}",
        )
    if diagonal_terms:
        delta = make_op("delta", row_index, column_index)
        weights = [
            (term / term.filter_factors(depends_on_member) * Monomial.from_expr(delta, scope)).expr
            for term in diagonal_terms
        ]
        reason = f"Write {quote_expr(member)} as {quote_expr(build_sum(delta))}, and collect"
        derivation = try_rewrite_subterm(derivation, build_sum(add(matrix, *weights)).equals(target), reason)
    index_range = make_op("in", row_index, domain)
    return derivation.add_note(f"This is a linear system, with one equation for each {quote_expr(index_range)}.")


def _exchange_sums(term: Monomial, member: Expr, scope: LocalContext) -> tuple[Op, Expr, Expr] | None:
    """Split `term`, linear in the family of `member`, into the sum over members, the coefficient and
    the summed member.
    """
    dependent_part = term.filter_factors(lambda base: scope.varies_with(base, member))
    outer_sum = dependent_part.expr
    if not (isinstance(outer_sum, Op) and outer_sum.name == "sum"):
        return None
    body = Monomial.from_expr(as_binder(outer_sum).body, scope)
    summed_member: Expr = make_op("index", as_indexed(member).base, as_binder(outer_sum).variable)
    if body.filter_factors(lambda base: scope.varies_with(base, member)).expr == summed_member:
        return (
            outer_sum,
            (term / dependent_part * (body / Monomial.from_expr(summed_member, scope))).expr,
            summed_member,
        )
    if (exchange_result := _exchange_sums(body, member, scope.enter_operand(outer_sum, 1))) is None:
        return None
    member_sum, coefficient, summed_member = exchange_result
    inner_sum = outer_sum.with_args(
        (as_binder(outer_sum).variable, normalize_expr(coefficient, scope), *outer_sum.args[2:])
    )
    return member_sum, (term / dependent_part * Monomial.from_expr(inner_sum, scope)).expr, summed_member


def _define_sum_variable(
    derivation: Derivation, body: Expr, base_names: str, *indices: Expr
) -> tuple[Derivation, Expr]:
    """Return an existing or new variable for `body` if it contains a sum, and otherwise `body` itself."""
    if not contains_op(body, "sum"):
        return derivation, body
    return find_or_define_variable(derivation, body, base_names, indices)
