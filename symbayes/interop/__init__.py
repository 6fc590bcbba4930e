"""Convert trees to SymPy and back, node by node. SymPy is imported on first use, and never evaluates text."""

from typing import Any

from symbayes.analysis import Context
from symbayes.expr import Expr
from symbayes.expr.origins import Origin
lazy from symbayes.interop.exporter import SympyExporter
lazy from symbayes.interop.importer import import_expr
lazy from symbayes.interop.origins import iter_origins


def to_sympy(expr: Expr, context: Context | None = None) -> Any:
    """Return `expr` in SymPy. An operator that SymPy lacks, such as `P(A | B)`, becomes an undefined function."""
    return SympyExporter(expr, context or Context()).export_expr(expr)


def from_sympy(value: object) -> Expr:
    """Return the tree of the SymPy expression `value`, in the order in which SymPy prints it."""
    return import_expr(value)


def collect_origins(value: object) -> list[Origin]:
    """Return the symbols of the SymPy expression `value`, each with its name and its assumptions."""
    return list(iter_origins(value))
