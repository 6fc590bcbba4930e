"""Rewrite sums over the entries of a vector with design matrices and squared norms."""

from collections.abc import Mapping
from dataclasses import replace

from symbayes.analysis.conventions import DESIGN_MATRIX_BASE_NAMES
from symbayes.expr import (
    Expr,
    Op,
    Position,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_subterm,
    is_op,
    is_variable,
    make_entry,
    make_op,
    mul,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import as_binder, as_indexed
from symbayes.proof import Derivation, LocalContext
from symbayes.proof.rules.matrix_calculus import ENTRYWISE_DERIVATIVES
from symbayes.simplify.monomial import Monomial
from symbayes.tactics.definitions import find_or_define_variable, unfold_definitions
from symbayes.tactics.messages import format_list, quote_expr
from symbayes.tactics.rewriting import try_rewrite_subterm


def uses_entries(derivation: Derivation, vector: Expr) -> bool:
    """Return whether the current expression uses entries of `vector`."""
    if derivation.scope.shapes.ranks.get(vector) != 1:
        return False
    entries = (
        derivation.scope.shapes.find_entry(node)
        for node in walk(derivation.context.expand_definitions(derivation.current_expr))
        if is_op(node, "index")
    )
    return any(array_entry and array_entry[0] == vector for array_entry in entries)


def convert_to_matrix_form(derivation: Derivation, position: Position, vector: Expr) -> Derivation | None:
    """Eliminate the entries of `vector` from the subterm at `position`, or return `None` if that fails."""
    derivation = unfold_definitions(derivation, vector)
    start = get_subterm(derivation.current_expr, position)
    named_derivation, products, rows = _introduce_design_matrices(derivation, start, vector)
    entry_form = _replace_subterms(start, products)
    row_form = _replace_subterms(entry_form, rows)
    norm_form = remove_redundancy(rewrite_bottom_up(row_form, lambda node: _vectorize_sum(node, derivation.scope)))
    if any(is_op(node, "index") and derivation.scope.varies_with(node, vector) for node in walk(norm_form)):
        return None
    if contains_op(norm_form, "entry"):
        return None
    extended_derivation = named_derivation = replace(
        named_derivation,
        scope=LocalContext(named_derivation.context, *derivation.scope.formulas, entry_form, norm_form),
    )
    if rows:
        matrices = [as_indexed(row).base.args[0] for row in rows.values()]
        extended_derivation = try_rewrite_subterm(
            extended_derivation.apply_definition(entry_form, "", position), row_form, "", position
        )
        reason = f"The inner sum is an entry of {format_list(quote_expr(matrix * vector) for matrix in matrices)}"
        reason += f", for the design matrix {format_list(map(quote_expr, matrices))}"
        extended_derivation = extended_derivation.group_steps(named_derivation, reason, keeps_substeps=False)
    has_only_norms = not contains_op(norm_form, "transpose")
    reason = "A sum of squares is a squared norm" if has_only_norms else "Write the sums with vectors and matrices"
    extended_derivation = try_rewrite_subterm(extended_derivation, norm_form, reason, position)
    return (
        extended_derivation
        if derivation.scope.are_ac_equal(get_subterm(extended_derivation.current_expr, position), norm_form)
        else None
    )


def _introduce_design_matrices(
    derivation: Derivation, expr: Expr, vector: Expr
) -> tuple[Derivation, dict[Expr, Expr], dict[Expr, Expr]]:
    """Name the weights of each inner sum that is linear in the entries of `vector` as entries of a design matrix.

    Return the derivation with the new definitions, a map from each sum to its form with matrix entries, and a map from
    that form to an entry of the matrix-vector product.
    """
    products: dict[Expr, Expr] = {}
    rows: dict[Expr, Expr] = {}
    for outer_sum in (node for node in walk(expr) if is_op(node, "sum")):
        for inner_sum in (
            node for node in walk(as_binder(outer_sum).body) if isinstance(node, Op) and node.name == "sum"
        ):
            row_index, (column_index, body, *domain) = as_binder(outer_sum).variable, inner_sum.args
            member, indices = make_entry(vector, column_index), (row_index, column_index)
            weight = (Monomial.from_expr(body, derivation.scope) / Monomial.from_expr(member, derivation.scope)).expr
            if derivation.scope.varies_with(weight, vector):
                continue
            if not (is_variable(weight) and as_indexed(weight).indices == indices):
                derivation, weight = find_or_define_variable(derivation, weight, DESIGN_MATRIX_BASE_NAMES, indices)
            products[inner_sum] = inner_sum.with_args((column_index, weight * member, *domain))
            rows[products[inner_sum]] = make_op("entry", _get_array(weight, derivation.scope) * vector, row_index)
    return derivation, products, rows


def _replace_subterms(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    return rewrite_bottom_up(expr, lambda node: replacements.get(node, node))


def _get_array(member: Expr, scope: LocalContext) -> Expr:
    """Return the vector or matrix of which `member` is an entry."""
    array_entry = scope.shapes.find_entry(member)
    return array_entry[0] if array_entry else (get_base_symbol(member) or Sym("")).bold


def _vectorize_sum(node: Expr, scope: LocalContext) -> Expr:
    """Rewrite `sum u_n^2` as a squared norm, `sum r_n u_n^2` as a quadratic form, and `sum a_n u_n`
    as a dot product.
    """
    if not is_op(node, "sum"):
        return node
    index, term = as_binder(node).variable, Monomial.from_expr(as_binder(node).body, scope)
    dependent_part = term.filter_factors(lambda base: index in get_free_symbols(base))
    bases_by_degree = sorted(dependent_part.degrees, key=dependent_part.degrees.__getitem__)
    vectors = [vector for base in bases_by_degree if (vector := _vectorize_entry(base, index, scope)) is not None]
    match sorted(dependent_part.degrees.values()) if len(vectors) == len(bases_by_degree) else None:
        case [2]:
            form = make_op("norm", vectors[0]) ** 2
        case [1, 2]:
            form = mul(vectors[1].T, make_op("diag", vectors[0]), vectors[1])
        case [-1, 2]:
            form = mul(vectors[1].T, make_op("diag", vectors[0]) ** -1, vectors[1])
        case [1]:
            form = make_op("ones").T * vectors[0]
        case [1, 1]:
            form = vectors[0].T * vectors[1]
        case _:
            return node
    return (term / dependent_part).expr * form


def _vectorize_entry(expr: Expr, index: Expr, scope: LocalContext) -> Expr | None:
    """Return the vector whose entry at `index` is `expr`, or `None`."""
    if index not in get_free_symbols(expr):
        return expr * make_op("ones")
    if is_op(expr, "entry", "index") and as_indexed(expr).indices == (index,):
        return as_indexed(expr).base if is_op(expr, "entry") else _get_array(expr, scope)
    if isinstance(expr, Op) and expr.name in ("add", "neg", "log", *ENTRYWISE_DERIVATIVES):
        parts = [subterm for arg in expr.args if (subterm := _vectorize_entry(arg, index, scope)) is not None]
        return expr.with_args(tuple(parts)) if len(parts) == len(expr.args) else None
    return None
