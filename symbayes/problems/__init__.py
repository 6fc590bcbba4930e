"""Solve a problem: try to refute it, search for a derivation, then validate that derivation."""

from symbayes.problems.deriving import derive
from symbayes.problems.entries import CatalogueEntry, catalogue, get_entry
from symbayes.problems.errors import FalseTargetError, NoDerivationError
from symbayes.problems.optimum import maximize, minimize

__all__ = [
    "CatalogueEntry",
    "FalseTargetError",
    "NoDerivationError",
    "catalogue",
    "derive",
    "get_entry",
    "maximize",
    "minimize",
]
