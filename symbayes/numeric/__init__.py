"""`lambdify`: compile a formula to a function of NumPy arrays, in floating-point or rational arithmetic."""

from symbayes.numeric.function import Function, lambdify

__all__ = ["Function", "lambdify"]
