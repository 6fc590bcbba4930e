import subprocess
import sys

import pytest
import sympy

from symbayes.expr import LimitError, Sym, SymbayesError
from symbayes.interop import from_sympy, to_sympy
from symbayes.parsing import parse
from symbayes.prover import are_equal

x, y, n, i, alpha = sympy.symbols("x y n i alpha")
f = sympy.Function("f")

EQUIVALENT_PAIRS = [
    (r"\frac{x^2}{2} - \sqrt{\alpha}", x**2 / 2 - sympy.sqrt(alpha)),
    (r"-\frac{3 x}{2 y^2}", -3 * x / (2 * y**2)),
    (r"x_1 + \pi", sympy.Symbol("x_1") + sympy.pi),
    (r"\binom{n}{2} |x| \log y", sympy.binomial(n, 2) * abs(x) * sympy.log(y)),
    (r"\sum_{i=1}^n x_i^2", sympy.Sum(sympy.IndexedBase("x")[i] ** 2, (i, 1, n))),
    (r"\int_0^\infty e^{-x} \, dx", sympy.Integral(sympy.exp(-x), (x, 0, sympy.oo))),
    (r"\frac{d}{dx} f(x)", sympy.Derivative(f(x), x)),
    (r"\begin{cases} x & x > 0 \\ 0 & \text{otherwise} \end{cases}", sympy.Piecewise((x, x > 0), (0, True))),
    (r"\begin{pmatrix} x & 1 \\ 0 & y \end{pmatrix}", sympy.ImmutableMatrix([[x, 1], [0, y]])),
]


@pytest.mark.parametrize(("text", "value"), EQUIVALENT_PAIRS)
def test_conversion_agrees_in_both_directions(text, value):
    assert to_sympy(parse(text)) == value
    assert are_equal(from_sympy(value), parse(text))


@pytest.mark.parametrize(
    "text",
    [
        r"P(A \mid B) P(B) + E[X^2] + P(X > 1)",
        r"\hat{y} \lambda + w_{ML}",
        r"\mathbf{x}^T \mathbf{A}^{-1} \mathbf{x} + \det \mathbf{A}",
        r"(\mathbf{A}^T \mathbf{A} + \lambda \mathbf{I})^{-1} \mathbf{A}^T \mathbf{b}",
        r"\|\mathbf{w}\|^2 + w_j",
        r"\sum_x p(x) \sigma(x)",
    ],
)
def test_round_trip_preserves_value(text):
    assert are_equal(from_sympy(to_sympy(parse(text))), parse(text))


def test_conversion_never_evaluates_symbol_name():
    assert from_sympy(sympy.Symbol("print(1) + 2")) == Sym("print(1) + 2", "text")
    assert to_sympy(Sym("E")) == sympy.Symbol("E") != sympy.E


@pytest.mark.parametrize("text", [r"10^{10^{10}}", r"1000000!"])
def test_to_sympy_rejects_numbers_above_size_limit(text):
    with pytest.raises(LimitError):
        to_sympy(parse(text))


@pytest.mark.parametrize("value", [sympy.I, sympy.besselj(0, x), sympy.MatrixSymbol("a", 2, 2), "x"])
def test_from_sympy_rejects_unsupported_values(value):
    with pytest.raises(SymbayesError):
        from_sympy(value)


def test_sympy_is_imported_lazily():
    script = "import sys, symbayes.prover, symbayes.interop; sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
