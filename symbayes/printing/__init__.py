"""Print expression trees as LaTeX or as Unicode text."""

from symbayes.printing.latex import format_latex
from symbayes.printing.printer import NotationStyle
from symbayes.printing.terminal import format_unicode

__all__ = ["NotationStyle", "format_latex", "format_unicode"]
