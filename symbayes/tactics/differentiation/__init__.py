"""Tactics that evaluate derivatives step by step."""

from symbayes.tactics.differentiation.derivatives import differentiate_expr

__all__ = ["differentiate_expr"]
