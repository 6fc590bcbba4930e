"""Named fields for the nodes that only this package builds, and accessors that span several operators."""

from typing import NamedTuple

from symbayes.expr import Expr, is_op
from symbayes.expr.views import as_binary, as_probability


class FormulaView(NamedTuple):
    """A `formula` node: the distribution with the pmf or pdf `density` in `point`, on the intersection of `regions`."""

    point: Expr
    density: Expr
    regions: tuple[Expr, ...]


def as_formula(expr: Expr) -> FormulaView:
    point, density, *regions = expr.args
    return FormulaView(point, density, tuple(regions))


class DeclarationView(NamedTuple):
    """A `declaration` node: `variable | parents ~ distribution` under `measure`."""

    measure: Expr
    variable: Expr
    parents: Expr
    distribution: Expr


def as_declaration(expr: Expr) -> DeclarationView:
    return DeclarationView(*expr.args)


def get_targets(node: Expr) -> Expr:
    """Return the arguments of the probability, density or entropy `node`, or the variable that a `sim` declares."""
    return as_probability(node).targets if is_op(node, "prob") else node.args[0]


def get_subject(item: Expr) -> Expr:
    """Return the `X` of the target or condition `X = x`, and any other `item` unchanged."""
    return as_binary(item).left if is_op(item, "eq") else item
