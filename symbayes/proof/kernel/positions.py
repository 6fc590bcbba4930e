"""The positions in an expression that a step may rewrite."""

from collections.abc import Iterator

from symbayes.expr import (
    BINDER_OPS,
    Expr,
    Op,
    Position,
    get_bound_variables,
    get_subterm,
    is_op,
    is_rewritable,
    replace_subterm,
)
from symbayes.expr.arithmetic import remove_node_redundancy
from symbayes.proof.kernel.local_context import LocalContext

Subterm = tuple[Position, Expr, LocalContext]
"""The position of a subterm, the subterm, and its local context."""


def iter_subterms(expr: Expr, scope: LocalContext, position: Position = ()) -> Iterator[Subterm]:
    """Yield each rewritable subterm of `expr`, in preorder."""
    yield position, expr, scope
    for operand_index, child in enumerate(expr.args):
        if is_rewritable(expr, operand_index):
            yield from iter_subterms(child, scope.enter_operand(expr, operand_index), (*position, operand_index))


def get_enclosing_variables(root: Expr, position: Position) -> list[Expr]:
    """Return the variables of the binders in `root` that enclose the subterm at `position`."""
    return [
        variable
        for depth in range(len(position))
        for variable in get_bound_variables(get_subterm(root, position[:depth]))
    ]


def replace_and_flatten_subterm(frame: Expr, position: Position, replacement: Expr) -> Expr:
    """Return `frame` with `replacement` at `position`, and without redundant grouping in the enclosing nodes."""
    if not position or not isinstance(frame, Op):
        return replacement
    return remove_node_redundancy(
        replace_subterm(
            frame, position[:1], replace_and_flatten_subterm(frame.args[position[0]], position[1:], replacement)
        )
    )


def get_changed_position(old_expr: Expr, new_expr: Expr) -> Position:
    """Return the position of the smallest rewritable subterm of `new_expr` that has all differences from `old_expr`."""
    if not (isinstance(old_expr, Op) and is_op(new_expr, old_expr.name) and len(old_expr.args) == len(new_expr.args)):
        return ()
    changed_indices = [
        index
        for index, (old_operand, new_operand) in enumerate(zip(old_expr.args, new_expr.args, strict=True))
        if old_operand != new_operand
    ]
    if (
        len(changed_indices) != 1
        or not is_rewritable(new_expr, operand_index := changed_indices[0])
        or (old_expr.name in BINDER_OPS and operand_index != 1)
    ):
        return ()
    return (operand_index, *get_changed_position(old_expr.args[operand_index], new_expr.args[operand_index]))
