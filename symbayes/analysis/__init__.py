"""Static analysis of the formulas of a problem: assumptions, shapes and the kinds of symbols."""

from symbayes.analysis.context import Context, is_probabilistic, iter_statements, make_sign_variants
from symbayes.analysis.definitions import Definition, find_listed_entries, get_size_symbols
from symbayes.analysis.indices import IndexRange, add_integer
from symbayes.analysis.shapes import SCALAR_SHAPE, Shape, ShapeInference, is_anonymous_size
from symbayes.analysis.symbols import SymbolTable

__all__ = [
    "SCALAR_SHAPE",
    "Context",
    "Definition",
    "IndexRange",
    "Shape",
    "ShapeInference",
    "SymbolTable",
    "add_integer",
    "find_listed_entries",
    "get_size_symbols",
    "is_anonymous_size",
    "is_probabilistic",
    "iter_statements",
    "make_sign_variants",
]
