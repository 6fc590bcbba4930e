"""Elementary algebra steps, each with a reason that names the kind of change."""

from collections.abc import Iterator

from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    Position,
    add,
    contains_op,
    count_nodes,
    is_op,
    is_rewritable,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.arithmetic import get_factors, get_terms, is_divisor
from symbayes.expr.views import as_power, as_quotient, get_operand
from symbayes.proof import Derivation, LocalContext
from symbayes.simplify import factor_expr
from symbayes.simplify.cost import get_cost
from symbayes.simplify.expansion import (
    collect_and_cancel_terms,
    collect_terms,
    combine_fraction_terms,
    distribute_products,
    expand_and_collect_terms,
)
from symbayes.tactics.fingerprint import compute_fingerprint, iter_atoms
from symbayes.tactics.messages import quote_expr

_MAX_QUOTED_ATOM_NODE_COUNT = 14


def add_algebra_step(derivation: Derivation, expr: Expr) -> Derivation:
    """Add one algebra step to `expr`, with a reason that describes the largest change."""
    extended_derivation, scope = derivation, derivation.scope
    changes = list(_iter_differences(derivation.current_expr, expr, scope))
    for position, _, new_expr in reversed(changes):
        extended_derivation = extended_derivation.apply_algebra(new_expr, position=position)
    _, old_expr, new_expr = max(changes, key=lambda change: get_cost(change[1]))
    reason, reverse_reason = _describe_change(old_expr, new_expr, scope), _describe_change(new_expr, old_expr, scope)
    return extended_derivation.group_steps(
        derivation, reason, keeps_substeps=False, reverse_reason=reverse_reason
    ).reorder_result(expr)


def simplify_current_expr(derivation: Derivation) -> Derivation:
    """Add one step that lowers the cost of the current expression, or return `derivation` if there is no such step."""
    return _apply_cheaper_form(derivation, collect_and_cancel_terms(derivation.current_expr, derivation.scope))


def simplify_and_factor_expr(derivation: Derivation) -> Derivation:
    """Simplify the current expression as a final result, which may also be factored."""
    expr = collect_and_cancel_terms(derivation.current_expr, derivation.scope)
    if derivation.op_names & {"sum", "log"}:
        return _apply_cheaper_form(derivation, expr)
    factored_expr = collect_and_cancel_terms(factor_expr(expr, derivation.context), derivation.scope)
    return _apply_cheaper_form(derivation, min(expr, factored_expr, key=get_cost))


def simplify_argument(derivation: Derivation) -> Derivation:
    """Reduce a nested fraction under a logarithm or a root to lowest terms, in one step."""
    for position, node, inner_scope in derivation.get_subterms("log", "sqrt"):
        argument = get_operand(node)
        if is_op(argument, "div") and any(is_op(subterm, "div") for side in argument.args for subterm in walk(side)):
            reduced_fraction = factor_expr(argument, inner_scope.context)
            match reduced_fraction:
                case Op("div", (Num(1), Op("exp", (Op("neg", (power,)),)))):
                    reduced_fraction = Op("exp", (power,))
            if 2 * get_cost(reduced_fraction) <= get_cost(argument):
                return derivation.apply_algebra(reduced_fraction, "Simplify the fraction", (*position, 0))
    return derivation


def _apply_cheaper_form(derivation: Derivation, expr: Expr) -> Derivation:
    is_cheaper = (get_cost(expr), count_nodes(expr)) < (
        get_cost(derivation.current_expr),
        count_nodes(derivation.current_expr),
    )
    is_new = not derivation.scope.are_ac_equal(expr, derivation.current_expr)
    return add_algebra_step(derivation, expr) if is_cheaper and is_new else derivation


def add_fractions(derivation: Derivation) -> Derivation:
    """Put the terms over a common denominator, and simplify the numerator."""
    expr = combine_fraction_terms(derivation.current_expr, derivation.scope)
    if expr == derivation.current_expr:
        return derivation
    return simplify_current_expr(
        derivation.apply_algebra(expr, "Put over a common denominator", reverse_reason="Split the fraction")
    )


def iter_expansion_stages(derivation: Derivation) -> Iterator[Derivation]:
    """Yield `derivation`, and its extension after each stage of expanding the expression and collecting terms."""
    scope = derivation.scope

    def expand_power(node: Expr) -> Expr:
        return expand_and_collect_terms(node, scope) if is_op(node, "pow") and node != derivation.current_expr else node

    yield derivation
    if any(
        is_divisor(factor) and is_op(as_quotient(factor).denominator, "add")
        for term in get_terms(derivation.current_expr)
        for factor in get_factors(term)
    ):
        yield add_fractions(derivation)
        return
    power_expansion = rewrite_bottom_up(derivation.current_expr, expand_power)
    expanded_terms = [collect_terms([term], scope) for term in distribute_products(power_expansion, scope)]
    for expr, reason, reverse_reason in (
        (power_expansion, "Expand the power", "Write it as a power"),
        (add(*expanded_terms), "Multiply out", "Factor"),
    ):
        if not scope.are_ac_equal(expr, derivation.current_expr):
            yield (derivation := derivation.apply_algebra(expr, reason, reverse_reason=reverse_reason))
    if not scope.are_ac_equal(expr := collect_terms(expanded_terms, scope), derivation.current_expr):
        yield add_algebra_step(derivation, expr)


def _iter_differences(
    old_expr: Expr, new_expr: Expr, scope: LocalContext, position: Position = ()
) -> Iterator[tuple[Position, Expr, Expr]]:
    """Yield the smallest subterms in which `old_expr` and `new_expr` differ and that algebra can
    rewrite independently.
    """
    if isinstance(old_expr, Op) and is_op(new_expr, old_expr.name) and len(old_expr.args) == len(new_expr.args):
        pairs = {
            operand_index: pair
            for operand_index, pair in enumerate(zip(old_expr.args, new_expr.args, strict=True))
            if not scope.are_ac_equal(*pair)
        }
        are_equivalent = all(
            compute_fingerprint(left, scope) == compute_fingerprint(right, scope) for left, right in pairs.values()
        )
        if (
            pairs
            and are_equivalent
            and all(is_rewritable(old_expr, operand_index) for operand_index in pairs)
            and (len(pairs) == 1 or not scope.has_arrays)
        ):
            for operand_index, pair in pairs.items():
                yield from _iter_differences(*pair, scope, (*position, operand_index))
            return
    yield position, old_expr, new_expr


def _describe_change(old_expr: Expr, new_expr: Expr, scope: LocalContext) -> str:
    old_atoms, new_atoms = (
        {compute_fingerprint(atom, scope): atom for atom in iter_atoms(expr)} for expr in (old_expr, new_expr)
    )
    removed_atoms = [atom for key, atom in old_atoms.items() if key not in new_atoms]
    introduced_atoms = [atom for key, atom in new_atoms.items() if key not in old_atoms]
    if not old_atoms and not new_atoms:
        return "Arithmetic"
    added_terms = [
        term for term in get_terms(new_expr) if -term in get_terms(new_expr) and term not in get_terms(old_expr)
    ]
    if len(added_terms) == 1 and count_nodes(added_terms[0]) < 2 * _MAX_QUOTED_ATOM_NODE_COUNT:
        return f"Add and subtract {quote_expr(added_terms[0])}"
    if any(is_op(atom, "trace") for atom in (*removed_atoms, *introduced_atoms)):
        return "The trace is linear, and its factors may be cycled"
    if ZERO in walk(old_expr) or (removed_atoms and introduced_atoms):
        return "Simplify" if get_cost(new_expr) <= get_cost(old_expr) else "Rearrange"
    if introduced_atoms or removed_atoms:
        return (
            _describe_introduction(introduced_atoms, new_expr)
            if introduced_atoms
            else _describe_cancellation(removed_atoms, old_expr, new_expr)
        )
    return _describe_regrouping(old_expr, new_expr)


def _describe_introduction(introduced_atoms: list[Expr], new_expr: Expr) -> str:
    if (
        len(introduced_atoms) == 1
        and count_nodes(introduced_atoms[0]) < _MAX_QUOTED_ATOM_NODE_COUNT
        and _has_divisor(introduced_atoms[0], new_expr)
    ):
        return f"Multiply and divide by {quote_expr(introduced_atoms[0])}"
    return "Add and subtract the same terms" if is_op(new_expr, "add") else "Rearrange"


def _describe_cancellation(removed_atoms: list[Expr], old_expr: Expr, new_expr: Expr) -> str:
    if (
        len(removed_atoms) == 1
        and count_nodes(removed_atoms[0]) < _MAX_QUOTED_ATOM_NODE_COUNT
        and _has_divisor(removed_atoms[0], old_expr)
    ):
        return f"Cancel {quote_expr(removed_atoms[0])}"
    if not contains_op(old_expr, "add"):
        return "Cancel the common factors"
    if (
        not is_op(old_expr, "add")
        and not is_op(new_expr, "add")
        and len(get_factors(new_expr)) > len(get_factors(old_expr))
    ):
        return "Cancel terms, and factor"
    return (
        "Expand, and cancel terms"
        if len(_collect_groups(old_expr)) > len(_collect_groups(new_expr))
        else "Cancel terms"
    )


def _describe_regrouping(old_expr: Expr, new_expr: Expr) -> str:
    expanded_group_count, is_cheaper = (
        len(_collect_groups(old_expr)) - len(_collect_groups(new_expr)),
        get_cost(new_expr) < get_cost(old_expr),
    )
    if expanded_group_count > 0:
        return (
            "Expand, and collect terms"
            if is_cheaper or len(get_terms(new_expr)) <= len(get_terms(old_expr))
            else "Expand"
        )
    if is_op(new_expr, "add"):
        if expanded_group_count and any(
            is_op(factor, "pow") and is_op(as_power(factor).base, "add")
            for term in new_expr.args
            for factor in get_factors(term)
        ):
            return "Complete the square"
        return (
            "Collect terms"
            if not expanded_group_count and len(get_terms(old_expr)) > len(new_expr.args)
            else "Regroup the terms"
        )
    if any(is_op(factor, "add") for factor in get_factors(new_expr)) and (
        expanded_group_count or len(get_factors(new_expr)) > len(get_factors(old_expr))
    ):
        return "Factor"
    if is_op(old_expr, "add"):
        return "Collect terms" if not expanded_group_count else "Factor"
    return "Simplify" if is_cheaper else "Rearrange"


def _has_divisor(atom: Expr, expr: Expr) -> bool:
    """Return whether `atom` is a divisor of the product `expr` or of a fraction nested in `expr`."""
    nested_factors = (
        subterm
        for factor in get_factors(expr)
        if is_divisor(factor)
        for subterm in get_factors(as_quotient(factor).denominator)
    )
    return ONE / atom in (*get_factors(expr), *nested_factors)


def _collect_groups(expr: Expr) -> set[Expr]:
    """Return the parenthesized additions of `expr` outside its atoms."""
    if not is_op(expr, "add", "mul", "neg", "div", "pow", "transpose"):
        return set()
    groups = {subterm for subterm in expr.args if is_op(subterm, "add") and not is_op(expr, "add", "div")}
    return groups.union(*map(_collect_groups, expr.args))
