"""The evaluators of the probabilistic operators. Importing this package registers them."""

from symbayes.model_finder.probability.semantics import information, probabilities, statements

__all__ = ["information", "probabilities", "statements"]
