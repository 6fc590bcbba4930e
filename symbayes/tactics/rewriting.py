"""Algebraic steps that the differentiation and optimization tactics share."""

from symbayes.expr import Expr, Position, get_subterm, is_op
from symbayes.expr.views import as_moment
from symbayes.proof import Derivation, InvalidStepError
from symbayes.simplify.normalization import normalize_expr


def try_rewrite_subterm(derivation: Derivation, replacement: Expr, reason: str, position: Position = ()) -> Derivation:
    """Replace the subterm at `position` if the prover confirms equality, and otherwise return `derivation` unchanged.

    The sides of an equation are replaced separately.
    """
    original_subterm = get_subterm(derivation.current_expr, position)
    if replacement == original_subterm:
        return derivation
    if is_op(original_subterm, "eq", "all", "in", "argmin", "argmax"):
        extended_derivation = derivation
        for operand_index, side in enumerate(replacement.args):
            extended_derivation = try_rewrite_subterm(extended_derivation, side, reason, (*position, operand_index))
        return extended_derivation.group_steps(derivation, reason, keeps_substeps=False)
    try:
        return derivation.apply_algebra(replacement, reason, position)
    except InvalidStepError:
        return derivation


def normalize_current_expr(derivation: Derivation) -> Derivation:
    """Normalize the current expression."""
    # The prover treats an expectation as an atom, so its body is normalized separately.
    for position, node, scope in reversed(derivation.get_subterms("expect")):
        derivation = try_rewrite_subterm(
            derivation, normalize_expr(as_moment(node).body, scope), "Simplify", (*position, 0)
        )
    return try_rewrite_subterm(derivation, normalize_expr(derivation.current_expr, derivation.scope), "Simplify")


def normalize_and_group_steps(
    derivation: Derivation, start: Derivation, reason: str, *, keep_substeps: bool = False
) -> Derivation:
    """Normalize the current expression, and group all steps after `start` into one."""
    return (
        derivation
        if derivation is start
        else normalize_current_expr(derivation).group_steps(start, reason, keeps_substeps=keep_substeps)
    )


def list_equations(derivation: Derivation) -> list[tuple[Position, Expr]]:
    """Return the position and the tree of each equation in the current expression, which is an equation or a
    conjunction of equations.
    """
    return (
        [((operand_index,), subterm) for operand_index, subterm in enumerate(derivation.current_expr.args)]
        if is_op(derivation.current_expr, "all")
        else [((), derivation.current_expr)]
    )
