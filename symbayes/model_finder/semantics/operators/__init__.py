"""The evaluators of all non-probabilistic operators. Importing this package registers them."""

from symbayes.model_finder.semantics.operators import arithmetic, arrays, binders, calls, extrema, statements

__all__ = ["arithmetic", "arrays", "binders", "calls", "extrema", "statements"]
