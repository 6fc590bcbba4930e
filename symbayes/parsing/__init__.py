"""Parse LaTeX into expression trees."""

from symbayes.parsing.ambiguity import Ambiguity, AmbiguityKey, RefutationPolicy
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.api import (
    ParsedFormula,
    ParseResult,
    is_statement,
    parse,
    parse_context,
    parse_document_formula,
    parse_formulas,
)
from symbayes.parsing.commands import tokenize
from symbayes.parsing.macros import MacroTable

__all__ = [
    "Ambiguity",
    "AmbiguityKey",
    "AmbiguityKind",
    "MacroTable",
    "ParseResult",
    "ParsedFormula",
    "RefutationPolicy",
    "is_statement",
    "parse",
    "parse_context",
    "parse_document_formula",
    "parse_formulas",
    "tokenize",
]
