"""Tags that map variables to the caller's SymPy symbols. The engine itself works on untagged trees."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from symbayes.expr.nodes import Expr, Op, Sym, walk
from symbayes.expr.substitution import rewrite_bottom_up


class Origin(NamedTuple):
    """The SymPy `symbol` that `variable` represents, and what the symbol assumes, such as `x > 0`."""

    variable: Expr
    symbol: Hashable
    assumptions: tuple[Expr, ...]
    is_default: bool = False
    """Whether exporting `variable` gives `symbol` by default, so that `variable` needs no tag."""


def attach_origins(expr: Expr, origins: Mapping[Expr, Origin]) -> Expr:
    """Return `expr` with the symbol of each variable in `origins` tagged."""
    if not origins:
        return expr
    if isinstance(expr, Sym):
        return Sym(*expr.key, origins.get(expr))
    if not isinstance(expr, Op):
        return expr
    if expr in origins and isinstance(symbol := expr.args[0], Sym):
        return expr.with_args((Sym(*symbol.key, origins[expr]), *expr.args[1:]))
    return expr.with_args(tuple(attach_origins(arg, origins) for arg in expr.args))


def detach_origins(expr: Expr) -> tuple[Expr, list[Origin]]:
    """Return `expr` without tags, and the origins that they held."""
    origins = [node.origin for node in walk(expr) if type(node) is Sym and isinstance(node.origin, Origin)]
    return (
        rewrite_bottom_up(expr, lambda node: Sym(*node.key) if type(node) is Sym else node) if origins else expr
    ), origins
