"""Polynomial curve fitting, from data to the weights of the derived solution."""

import math
from collections.abc import Iterable
from functools import cache, cached_property
from numbers import Integral
from typing import Any

import numpy as np

from symbayes.expr import SymbayesError
from symbayes.numeric import Function, lambdify
from symbayes.numeric.arguments import convert_argument
from symbayes.numeric.frames import Array
from symbayes.probability.axes import Axes
lazy from symbayes.probability.plots import plot_curves
lazy from symbayes.problems import minimize
lazy from symbayes.proof import Derivation

_SQUARED_ERROR_TEX = r"\frac{1}{2} \lVert \Phi \mathbf{w} - \mathbf{t} \rVert^2"
_PENALTY_TEX = r"\frac{\lambda}{2} \lVert \mathbf{w} \rVert^2"
_SHAPE_ASSUMPTIONS = (
    r"\Phi \in \mathbb{R}^{N \times (M + 1)}",
    r"\mathbf{w} \in \mathbb{R}^{M + 1}",
    r"\mathbf{t} \in \mathbb{R}^N",
)
_POLYNOMIAL_TEX = r"\sum_{j=0}^M w_j x^j"


@cache
def _derive_weights(is_penalized: bool) -> Derivation:
    if is_penalized:
        return minimize(
            f"{_SQUARED_ERROR_TEX} + {_PENALTY_TEX}", wrt=r"\mathbf{w}", given=[*_SHAPE_ASSUMPTIONS, r"\lambda > 0"]
        )
    return minimize(_SQUARED_ERROR_TEX, wrt=r"\mathbf{w}", given=_SHAPE_ASSUMPTIONS)


@cache
def _compile_solution(is_penalized: bool, exact: bool) -> Function:
    return lambdify([r"\Phi", r"\mathbf{t}", r"\lambda"], _derive_weights(is_penalized), exact=exact)


@cache
def _compile_polynomial(exact: bool) -> Function:
    return lambdify(["x", "w"], _POLYNOMIAL_TEX, exact=exact)


class PolynomialFit:
    """The least-squares polynomial of `degree` for the inputs `x` and the targets `t`.

    It minimizes half the squared error plus `penalty / 2` times the squared norm of its weights.

    Call the fit, or its `predict` method, to evaluate it at new points. With `exact=True` the weights, errors and
    predictions are Fractions.

    `weights` holds the coefficients in order of increasing degree.

    >>> sb.PolynomialFit([0, 1, 2], [1, 3, 5], degree=1).weights
    array([1., 2.])
    """

    def __init__(self, x: Any, t: Any, degree: int, penalty: Any = 0, *, exact: bool = False) -> None:
        convert_data = lambdify("x", "x", exact=exact)
        self.x, self.t, self.penalty = np.asarray(convert_data(x)), np.asarray(convert_data(t)), convert_data(penalty)
        self.degree, self.exact = degree, exact
        if self.x.ndim != 1 or self.x.shape != self.t.shape or not self.x.size:
            raise SymbayesError(
                f"x and t must be non-empty lists of equal length, but have shapes {self.x.shape} and {self.t.shape}"
            )
        if not exact and not (np.isfinite(self.x) & np.isfinite(self.t)).all():
            raise SymbayesError("x or t has a value that is missing or infinite")
        if not isinstance(degree, Integral) or degree < 0:
            raise SymbayesError(f"degree must be a non-negative integer, not {degree!r}")
        if np.ndim(self.penalty) or not 0 <= self.penalty < math.inf:
            raise SymbayesError(f"penalty must be a finite non-negative number, not {penalty!r}")
        if not self.penalty and (distinct_count := len(np.unique(self.x))) <= degree:
            raise SymbayesError(
                f"{distinct_count} distinct values of x do not determine degree {degree}: lower it, or add a penalty"
            )
        design = self.x[:, None] ** np.arange(degree + 1).astype(self.x.dtype)
        self.weights: Array = np.atleast_1d(_compile_solution(bool(self.penalty), exact)(design, self.t, self.penalty))
        """The coefficients in order of increasing degree."""

    @property
    def derivation(self) -> Derivation:
        """The derivation of the formula for `weights`."""
        return _derive_weights(bool(self.penalty))

    def __call__(self, x: Any) -> Any:
        """Return the value of the polynomial at `x`, a number or an array."""
        return _compile_polynomial(self.exact)(x, self.weights)

    predict = __call__

    @cached_property
    def error(self) -> Any:
        """Half the sum of the squared residuals."""
        return ((self(self.x) - self.t) ** 2).sum() / 2

    @property
    def objective(self) -> Any:
        """The minimized value: `error` plus the penalty term."""
        return self.error + self.penalty * (self.weights**2).sum() / 2

    def rms(self, x: Any = None, t: Any = None) -> float:
        """Return the root-mean-square residual on `x` and `t`, by default the training data."""
        x, t = (self.x, self.t) if x is None and t is None else (x, t)
        if np.shape(x) != np.shape(t) or not np.size(x):
            raise SymbayesError(
                f"x and t must be non-empty and have the same shape, but have {np.shape(x)} and {np.shape(t)}"
            )
        return math.sqrt(np.mean((self(x) - convert_argument("t", t, self.exact)) ** 2))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the data and the fitted curve on `ax`, and return the axes."""
        return plot_curves([self], ax)

    def __repr__(self) -> str:
        weights = ", ".join(f"{float(weight):.6g}" for weight in self.weights)
        return f"degree {self.degree}, penalty {float(self.penalty):.6g}: w = ({weights}), RMS error {self.rms():.3g}"


def plot_fits(x: Any, t: Any, degrees: Iterable[int] | int, penalties: Any = 0, ax: Axes | None = None) -> Axes:
    """Draw the data `x` and `t` on `ax` with a fit for each combination of `degrees` and `penalties`. Return the axes.

    >>> ax = sb.plot_fits([0, 1, 2, 3], [1, 2, 2, 4], degrees=[1, 3])
    """
    degree_list = degrees if isinstance(degrees, Iterable) else [degrees]
    fits = [PolynomialFit(x, t, degree, penalty) for degree in degree_list for penalty in np.atleast_1d(penalties)]
    if not fits:
        raise SymbayesError("degrees and penalties must not be empty")
    return plot_curves(fits, ax)
