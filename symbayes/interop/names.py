"""The SymPy names of operators and symbols."""

from typing import Any

import sympy
from sympy.printing.pretty.pretty_symbology import greek_unicode

from symbayes.expr import Expr, Sym, SymbayesError, is_variable, serialize
from symbayes.expr.views import as_indexed
from symbayes.parsing import parse
from symbayes.printing import format_latex

SHARED_FUNCTION_NAMES = "exp log sign floor sin cos tan cot sec csc sinh cosh tanh factorial gamma erf erfc beta"
SYMPY_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(sympy, name) for name in SHARED_FUNCTION_NAMES.split()},
    "abs": sympy.Abs,
    "ceil": sympy.ceiling,
    "arcsin": sympy.asin,
    "arccos": sympy.acos,
    "arctan": sympy.atan,
    "artanh": sympy.atanh,
    "double_factorial": sympy.factorial2,
    "binom": sympy.binomial,
    "mod": sympy.Mod,
    "max": sympy.Max,
    "min": sympy.Min,
    "delta": sympy.KroneckerDelta,
    "transpose": sympy.Transpose,
    "trace": sympy.Trace,
    "det": sympy.Determinant,
    "hadamard": sympy.HadamardProduct,
    "kronecker": sympy.KroneckerProduct,
}
SYMPY_STATEMENTS: dict[str, Any] = {
    "eq": sympy.Eq,
    "ne": sympy.Ne,
    "lt": sympy.Lt,
    "le": sympy.Le,
    "gt": sympy.Gt,
    "ge": sympy.Ge,
    "and": sympy.And,
    "or": sympy.Or,
    "not": sympy.Not,
    "implies": sympy.Implies,
    "iff": sympy.Equivalent,
}
SYMPY_CONSTANTS: dict[str, Any] = {"pi": sympy.pi, "e": sympy.E, "infinity": sympy.oo}
_GREEK_NAMES = {letter: name for name, letter in greek_unicode.items() if name != "lamda" and name != "Lamda"}


def format_sympy_name(variable: Expr) -> str:
    """Return the conventional SymPy name of `variable`, such as `x`, `alpha` or `x_1`, or else its LaTeX."""
    if isinstance(variable, Sym):
        return (
            _GREEK_NAMES.get(variable.base_name, variable.base_name)
            if variable == Sym(variable.base_name)
            else format_latex(variable)
        )
    indices = "".join(map(serialize, as_indexed(variable).indices))
    return (
        f"{format_sympy_name(as_indexed(variable).base)}_{indices}"
        if len(variable.args) == 2
        else format_latex(variable)
    )


def parse_sympy_name(text: str) -> Expr:
    """Return the variable that a SymPy symbol named `text` prints as, or else a text symbol."""
    if len(text) == 1:
        return Sym(text)
    try:
        variable = parse(sympy.latex(sympy.Symbol(text)))
    except SymbayesError:
        return Sym(text, "text")
    return variable if is_variable(variable) else Sym(text, "text")
