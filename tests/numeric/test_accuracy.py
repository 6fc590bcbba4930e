"""Results are accurate or raise an error at arguments where plain floating point is silently wrong."""

import math
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import linalg, special, stats

from symbayes import lambdify
from symbayes.expr import LimitError, ShapeError, SymbayesError
from symbayes.numeric.balls import BallArithmetic

inf, nan, log, exp = math.inf, math.nan, math.log, math.exp
rng = np.random.default_rng(0)
CROSS_ENTROPY = r"-y \log \frac{1}{1 + e^{-x}} - (1 - y) \log\left(1 - \frac{1}{1 + e^{-x}}\right)"
MULTIVARIATE_NORMAL = r"\mathcal{N}(\mathbf{x} \mid \mathbf{m}, \mathbf{S})"
LINEAR_SOLVE_FORMULA = r"\mathbf{A}^{-1} \mathbf{b}"
PASCAL_MATRIX = linalg.pascal(11).astype(float)

# formula, arguments, their values, the result
STABLE_CASES = [
    (r"\log(1 - 1/(1 + e^{-x}))", "x", ([-40, 0, 37, 1000, 1e300],), [-exp(-40), -log(2), -37, -1000, -1e300]),
    (r"\log(1 - \sigma(x))", "x", ([-40, 37, 1e6],), [-exp(-40), -37, -1e6]),
    (r"\log \frac{1 - \tanh x}{2}", "x", ([20, 1000],), [-40, -2000]),
    (CROSS_ENTROPY, "x y", ([1000, 1000, -1000, 40], [0, 1, 1, 1]), [1000, 0, 1000, exp(-40)]),
    (r"\log \frac{e^{z_i}}{\sum_k e^{z_k}}", "z", ([[1000, 0], [1000, 960]],), [[0, -1000], [-exp(-40), -40]]),
    (r"\log \operatorname{softmax}(\mathbf{z})", "z", ([1000, 0],), [0, -1000]),
    (r"-\mathbf{y}^\top \log \operatorname{softmax}(\mathbf{z})", "y z", ([0, 1], [1000, 0]), 1000),
    (r"\log \cosh x", "x", ([1e-9, 1000, -1e300],), [5e-19, 1000 - log(2), 1e300]),
    (r"\log \sinh x", "x", ([1e-200, 1000],), [log(1e-200), 1000 - log(2)]),
    (r"\frac{e^x - e^{-x}}{e^x + e^{-x}}", "x", ([1e-20, 1000],), [1e-20, 1]),
    (r"\Phi(b) - \Phi(a)", "a b", ([10, -11], [11, -10]), [stats.norm.sf(10) - stats.norm.sf(11)] * 2),
    (r"\Phi(a + h) - \Phi(a)", "a h", (1, 1e-20), stats.norm.pdf(1) * 1e-20),
    (r"\log(\Phi(b) - \Phi(a))", "a b", (100, 200), stats.norm.logsf(100)),
    (r"\log(1 - \Phi(z))", "z", ([-10, 1000],), stats.norm.logsf([-10, 1000])),
    (r"\frac{1}{2} (1 + \operatorname{erf}(x / \sqrt{2}))", "x", (-20,), stats.norm.cdf(-20)),
    (r"\frac{1}{2} - \frac{1}{\pi} \arctan x", "x", ([1e20, inf],), [1e-20 / math.pi, 0]),
    (r"\lVert \mathbf{x} \rVert", "x", ([[3e200, 4e200], [3e-200, 4e-200]],), [5e200, 5e-200]),
    (r"\sqrt{\mathbf{x}^\top \mathbf{x}}", "x", ([[3e200, 4e200], [3e-200, 4e-200]],), [5e200, 5e-200]),
    (r"\frac{\mathbf{x}}{\lVert \mathbf{x} \rVert_3}", "x", ([1e200, 0],), [1, 0]),
    (r"\sqrt{x^2 + y^2}", "x y", (3e200, 4e200), 5e200),
    (r"\frac{x y}{z}", "x y z", ([1e200, 1e-200], [1e200, 1e-200], [1e300, 1e-300]), [1e100, 1e-100]),
    (r"\frac{-b + \sqrt{b^2 - 4}}{2}", "b", ([1e9, 1e200],), [-1e-9, -1e-200]),
    (r"\frac{1 - \cos x}{x^2}", "x", ([1e-9, 1e-300, 0],), [0.5, 0.5, nan]),
    (r"\frac{1}{n} \sum_{i=1}^n x_i^2 - (\frac{1}{n} \sum_{i=1}^n x_i)^2", "x", (1e9 + np.arange(3),), 2 / 3),
    (r"\sum_i x_i", "x", ([[1e20, 1, -1e20], [1e308, 1e308, -1e308]],), [1, 1e308]),
    (r"\sum_{k=0}^\infty \frac{x^k}{k!}", "x", ([-30, 0],), [exp(-30), 1]),
    (r"\frac{\Gamma(a + 1/2)}{\Gamma(a)}", "a", ([1e12, 1e100],), [1e6, 1e50]),
    (r"\binom{n}{k}", "n k", ([30, 1e100, -3, 5, 0.5], [15, 2, 2, -1, 2]), [155117520, 5e199, 6, 0, -1 / 8]),
    (r"\operatorname{gammainc}(a, x)", "a x", (1e6, 995_000), 2.749580359270004e-07),
    (r"\sin(\pi x)", "x", ([1, 1e15 + 0.5],), [0, 1]),
    (r"n!!", "n", ([-1, 0, 7, 8],), [1, 1, 105, 384]),
    (
        r"\sqrt[3]{x - 0.3}",
        "x",
        (0.29999999999999993,),
        np.cbrt(float(Fraction(0.29999999999999993) - Fraction(3, 10))),
    ),
    # Discontinuities.
    (r"\lfloor \log_{10} x \rfloor", "x", ([1000, 999.9999999999999, 1e-7, 1e15, 1e23],), [3, 2, -7, 15, 23]),
    (r"\lceil \log_5 x \rceil", "x", ([125, 126],), [3, 4]),
    (r"\lfloor x^{1/3} \rfloor", "x", ([64, 63, 1e9],), [4, 3, 1000]),
    (r"\lfloor 100 x \rfloor", "x", ([0.29, 0.28999999999999992, 0.57],), [29, 28, 57]),
    (r"\lceil \sqrt{x}^2 \rceil", "x", (2,), 2),
    (r"\operatorname{sgn}(x + h - x)", "x h", (1, [1e-30, 0, -1e-300]), [1, 0, -1]),
    (r"\mathbb{1}[x \le 0.1]", "x", ([0.1, 0.10000000000000002],), [1, 0]),
    (r"\mathbb{1}[x + y > 0.3]", "x y", (0.1, [0.2, 0.2000000001]), [0, 1]),
    (r"\mathbb{1}[e^x > e^y]", "x y", ([1001, -1001], [1000, -1002]), [1, 1]),
    (r"\sqrt{1 - p - q}", "p q", (0.1, [0.9, 0.91]), [0, nan]),
    (r"\arg\max_k e^{z_k}", "z", ([[1000, 1001, 3], [-2000, -1000, -1000]],), [2, 2]),
    (r"\arg\min_k (c + z_k)", "c z", (1e20, [2, 1, 1]), 2),
    (r"x \bmod y", "x y", ([0.3, 1e22, -1], [0.1, 7, 3]), [0, 10**22 % 7, 2]),
    (r"c + \mathbb{1}[\arcsin(x + 0.1) > 0]", "c x", (1e30, [1e300, 0.5]), [nan, 1e30]),
    (r"c + \mathbb{1}[\sqrt{x + h - x} > 0]", "c x h", (1e30, 1, [-1e-30, 1e-30]), [nan, 1e30]),
    (r"c + \mathbb{1}[y < x + h - x < 10^{-40}]", "c x h y", (1e30, 1, -1e-30, [nan, -1]), [nan, 1e30]),
    (r"c + \mathbb{1}[x + h - x < 0 < y]", "c x h y", (1e30, 1, -1e-30, [nan, 1]), [nan, 1e30]),
    # Arguments that floats cannot hold, and narrow types.
    ("n - m", "n m", (np.array([2**62 + 1]), 2**62), [1]),
    ("n - m", "n m", ([2**60 + 1, 0.5], [2**60, 0]), [1, 0.5]),
    (r"n \bmod 2", "n", (10**400 + 1,), 1),
    (r"\log x", "x", ([Fraction(1, 10**400), Decimal("1.00000000000000000001")],), [-400 * log(10), 1e-20]),
    ("x^2 - y", "x y", (np.int8(100), np.uint8(200)), 9800),
    ("e^x", "x", (np.float32(100),), exp(100)),
    ("x^y", "x y", ([nan, 1, 0], [0, nan, 0]), [nan, nan, 1]),
    (r"\sum_i x_i", "x", (np.ma.array([1, 2]),), 3),
    # Matrices.
    (LINEAR_SOLVE_FORMULA, "A b", (PASCAL_MATRIX, PASCAL_MATRIX.sum(axis=1)), np.ones(11)),
    (LINEAR_SOLVE_FORMULA, "A b", (np.diag([1e-200, 1e200]), [1, 1]), [1e200, 1e-200]),
    (LINEAR_SOLVE_FORMULA, "A b", ([[1, 2], [nan, 1]], [1, 1]), [nan, nan]),
    (LINEAR_SOLVE_FORMULA, "A b", ([[10, 1e-300], [1e192, 1e-300]], [1, 1]), [0, 1e300]),
    (LINEAR_SOLVE_FORMULA, "A b", ([[1e200, 1e-200], [1e200, 2e-200]], [1, 2]), [0, 1e200]),
    (LINEAR_SOLVE_FORMULA, "A b", ([[1e200, 1e-200], [0, 1e-100]], [0, 1]), [-1e-300, 1e100]),
    (LINEAR_SOLVE_FORMULA, "A b", ([[1, 0, 0], [1e-200, 1, 1e-250], [0, 1, 0]], [1e-200, 0, 0]), [1e-200, 0, -1e-150]),
    (r"\det \mathbf{A}", "A", ([np.arange(1, 10).reshape(3, 3), np.arange(1, 10).reshape(3, 3) / 10],), [0, 0]),
    (r"\det \mathbf{A}", "A", (PASCAL_MATRIX,), 1),
    (r"\mathbf{A} \mathbf{b}", "A b", ([[1e20, 1, -1e20], [0.5, 0, 0]], [1, 1, 1]), [1, 0.5]),
    (r"\operatorname{rank}(\mathbf{A})", "A", ([np.diag([1, 1e-30]), np.ones((2, 2))],), [2, 1]),
    (r"e^{\mathbf{A}}", "A", ([[0, 1]],), [[1, math.e]]),
    (r"e^{A_{ij}}", "A", (np.eye(2),), np.exp(np.eye(2))),
    (r"\lVert \mathbf{A} \rVert_2", "A", (np.diag([3e200, 4e200]),), 4e200),
    # Invalid parameters.
    (r"\mathrm{Bin}(k \mid 4, p)", "k p", (2, [0.5, 1.5, -1]), [0.375, nan, nan]),
    (r"\mathrm{Exp}(x \mid r)", "x r", (0, [2, -2]), [2, nan]),
    (
        r"\mathrm{Mult}(\mathbf{x} \mid 1, \mathbf{p})",
        "x p",
        ([1, 0], [[0.2, 0.8], [0.2, 0.2], [2, -1]]),
        [0.2, nan, nan],
    ),
    (r"\mathrm{Dir}(\mathbf{x} \mid \mathbf{a})", "x a", (np.float32([0.2, 0.3, 0.5]), [1, 1, 1]), 2),
    # Integrals and series.
    (
        r"\int_0^\infty \frac{\mathrm{Gamma}(x \mid a, 1) + \mathrm{Exp}(x \mid 1)}{2} dx",
        "a",
        ([2, 5000, 1e8],),
        [1] * 3,
    ),
    (r"\int_0^\infty (e^{-x} + \frac{x^{a - 1} e^{-x}}{\Gamma(a)}) dx", "a", (5000,), 2),
    (r"\int_0^\infty \max(e^{-x}, \mathrm{Gamma}(x \mid a, 1)) dx", "a", (5000,), 2),
    (r"\int_0^\infty \sqrt{e^{-2 x} + \mathrm{Gamma}(x \mid a, 1)^2} dx", "a", (5000,), 2),
    (r"\int_0^\infty x \sum_k \mathrm{Gamma}(x \mid a_k, 1) dx", "a", ([1, 2000, 7000],), 9001),
    (r"\int_0^\infty \sqrt{\sum_k \mathrm{Gamma}(x \mid a_k, 1)^2} dx", "a", ([1, 2000, 7000],), 3),
    (r"\int e^{-10^6 (x - 1000)^4} dx", "", (), 2 * special.gamma(1.25) / 10**1.5),
    (r"\int_0^{10} (1 + \mathbb{1}[x^2 - 14 x + 49 < h^2]) dx", "h", (1e-3,), 10.002),
    (r"\int_0^{10} |\sin x| dx", "", (), 7 + math.cos(10)),
    (r"\int_0^1 \frac{1}{\sqrt{|x - 0.3|}} dx", "", (), 2 * (0.3**0.5 + 0.7**0.5)),
    (r"\int_0^1 (1 - x)^{a - 1} dx", "a", ([0.5, 0.1],), [2, 10]),
    (r"\int_0^1 \frac{1 - \cos x}{x^2} dx", "", (), special.sici(1)[0] + math.cos(1) - 1),
    (r"\int e^{-x^2} \cos(t x) dx", "t", (14,), math.sqrt(math.pi) * exp(-49)),
    (r"\int x \mathcal{N}(x \mid m, 1) dx", "m", ([0, 1e-20],), [0, 1e-20]),
    (r"1 - \int_{-\infty}^a \mathcal{N}(x \mid 0, 1) dx", "a", ([9, inf],), [stats.norm.sf(9), 0]),
    (r"\int \frac{e^{-x}}{(1 + e^{-x})^2} dx", "", (), 1),
    (r"\int_a^b x^2 dx", "a b", ([3, 0, nan], [0, 0, 1]), [-9, 0, nan]),
    (r"\int_{-1}^1 \int_0^1 x e^y \, dy \, dx", "", (), 0),
    (r"\int_{-1}^1 \int_0^{\sqrt{1 - x^2}} 2 \, dy \, dx", "", (), math.pi),
    (r"\sum_{k=0}^\infty (2^{-k} + \mathrm{Poisson}(k \mid a))", "a", (20_000,), 3),
    (r"\sum_{k=0}^\infty (2^{-k} + \mathbb{1}[k = a])", "a", (12_345,), 3),
    (r"\sum_{k=0}^\infty (k - a) \frac{a^k}{k!}", "a", (2,), 0),
    (r"\sum_{k=0}^\infty (1 - (1 - 2^{-k})^2)", "", (), 8 / 3),
    (
        r"\sum_{k=0}^\infty (2^{-k} + \mathbb{1}[k \bmod 1000 = 999] x^{k + 1})",
        "x",
        (0.999,),
        2 + 1 / (0.999**-1000 - 1),
    ),
    (r"\prod_{k=1}^\infty (1 + 2^{-k})", "", (), float(mpmath.qp(-0.5, 0.5))),
]


@pytest.mark.parametrize(("formula", "arguments", "values", "expected"), STABLE_CASES, ids=[c[0] for c in STABLE_CASES])
def test_value_is_accurate(formula, arguments, values, expected):
    actual = lambdify(arguments.split(), formula)(*values)
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


LOW_RANK_FACTOR = rng.normal(size=(60, 59))
# formula, arguments, their values, the error message
ERROR_CASES = [
    (LINEAR_SOLVE_FORMULA, "A b", (np.arange(1, 10).reshape(3, 3) / 10, [1, 0, 0]), "singular"),
    (LINEAR_SOLVE_FORMULA, "A b", (linalg.hilbert(14), np.ones(14)), "singular"),
    (LINEAR_SOLVE_FORMULA, "A b", (LOW_RANK_FACTOR @ LOW_RANK_FACTOR.T, np.ones(60)), "singular"),
    (LINEAR_SOLVE_FORMULA, "A b", ([np.eye(2), np.ones((2, 2))], [1, 0]), "singular"),
    (r"\mathbf{A}^+", "A", (np.diag([1, 1e-20]),), "ill-conditioned"),
    (r"e^{\mathbf{A}}", "A", (np.eye(2),), "square matrix or of each entry"),
    (r"2^{\mathbf{A}}", "A", (np.eye(2),), "square matrix or of each entry"),
    (r"\sqrt{\mathbf{A}}", "A", (np.eye(2),), "square matrix or of each entry"),
    (r"\log(\mathbf{I} + \mathbf{A})", "A", (np.eye(2),), "square matrix or of each entry"),
    (MULTIVARIATE_NORMAL, "x m S", ([1, 0], [0, 0], -np.eye(2)), "S is not symmetric positive definite"),
    (MULTIVARIATE_NORMAL, "x m S", ([1, 0], [0, 0], [[1, 0.9], [0, 1]]), "S is not symmetric positive definite"),
    (MULTIVARIATE_NORMAL, "x m S", ([1, 0], [0, 0], np.ones((2, 2))), "S is not symmetric positive definite"),
    (r"\sum_i x_i", "x", (np.ma.array([1, 99], mask=[0, 1]),), "x has masked entries"),
    (r"\sum_i x_i", "x", ([np.ma.array([1, 99], mask=[0, 1])],), "x has masked entries"),
    (r"\sum_i x_i", "x", ([1, np.ma.masked],), "x has masked entries"),
    (r"\lceil 1 + e^{-x} \rceil", "x", ([1, 1e6],), r"at x = 1000000.0 \(batch index \(1,\)\) is not accurate"),
    (r"\operatorname{sgn}(\Phi(x))", "x", (-1e17,), "not accurate"),
    (r"\lceil 1 + e^{-e^x} \rceil", "x", (1e6,), "not accurate"),
    (r"\mathbb{1}[\tanh x < 1]", "x", (1e6,), "not accurate"),
    (r"\sum_{k=0}^\infty (-1)^k", "", (), "not converged"),
    (r"\sum_{k=1}^\infty (2^{-k} + 10^{-20})", "", (), "not converged"),
    (r"\sum_{k=0}^\infty (2^{-k} + \mathbb{1}[k = a])", "a", (10**9,), "not converged"),
    (r"\int_0^\infty \frac{\sin x}{x} dx", "", (), "not converged"),
    (r"\int_0^1 \frac{1}{(x - 0.3)^2} dx", "", (), "not converged"),
    (r"\int_1^\infty (e^{-x} + \frac{10^{-30}}{x}) dx", "", (), "not converged"),
]


@pytest.mark.parametrize(("formula", "arguments", "values", "message"), ERROR_CASES, ids=[c[0] for c in ERROR_CASES])
def test_unreliable_value_is_error(formula, arguments, values, message):
    with pytest.raises(SymbayesError, match=message):
        lambdify(arguments.split(), formula)(*values)


SAMPLE_MATRIX, SAMPLE_VECTOR = np.array([[2.0, 1], [1, 3]]), np.array([1.0, 2])


@pytest.mark.parametrize(
    ("formula", "as_matrix", "entrywise"),
    [
        ("A^{-1}", np.linalg.inv(SAMPLE_MATRIX), 1 / SAMPLE_MATRIX),
        ("A x", SAMPLE_MATRIX @ SAMPLE_VECTOR, SAMPLE_MATRIX * SAMPLE_VECTOR),
        ("(A + A)^2", 4 * SAMPLE_MATRIX @ SAMPLE_MATRIX, 4 * SAMPLE_MATRIX**2),
        ("A (x + x)", 2 * SAMPLE_MATRIX @ SAMPLE_VECTOR, 2 * SAMPLE_MATRIX * SAMPLE_VECTOR),
    ],
)
def test_non_bold_capital_requires_shape_assumption(formula, as_matrix, entrywise):
    with pytest.raises(ShapeError, match=r"A \\in \\mathbb\{R\}\^\{n \\times n\} for a matrix") as error:
        lambdify(["A", "x"], formula)(SAMPLE_MATRIX, SAMPLE_VECTOR)
    matrix_assumption, scalar_assumption = str(error.value).partition("assumption ")[2].split(" for a matrix, or ")
    actual = lambdify(["A", "x"], formula, given=matrix_assumption)(
        SAMPLE_MATRIX, SAMPLE_VECTOR if "x" in formula else 0
    )
    np.testing.assert_allclose(actual, as_matrix)
    actual = lambdify(["A", "x"], formula, given=scalar_assumption.removesuffix(" for entrywise"))(
        SAMPLE_MATRIX, SAMPLE_VECTOR
    )
    np.testing.assert_allclose(actual, entrywise)


@pytest.mark.parametrize(
    ("formula", "arguments", "values", "expected"),
    [
        ("2 A + B", "A B", (SAMPLE_MATRIX, SAMPLE_MATRIX), 3 * SAMPLE_MATRIX),
        ("c A", "c A", (2, SAMPLE_MATRIX), 2 * SAMPLE_MATRIX),
        ("A^{-1}", "A", (SAMPLE_VECTOR,), 1 / SAMPLE_VECTOR),
        ("A^2", "A", (np.full((2, 3), 3),), np.full((2, 3), 9)),
        ("a b", "a b", (SAMPLE_MATRIX, SAMPLE_MATRIX), SAMPLE_MATRIX**2),
        ("N! / N^2", "N", (SAMPLE_MATRIX,), special.factorial(SAMPLE_MATRIX) / SAMPLE_MATRIX**2),
    ],
)
def test_unambiguous_capital_is_entrywise(formula, arguments, values, expected):
    np.testing.assert_allclose(lambdify(arguments.split(), formula)(*values), expected)


@pytest.mark.parametrize(
    ("equation", "x", "y", "expected"),
    [
        ("y = x", 1e-20, [2e-20, 1.0000000001e-20], [False, True]),
        ("y = x", [0, 0, inf, inf], [0, 1e-300, inf, 1], [True, False, True, False]),
        ("y - x^2 = 0", 1e10, [1e20 + 1e5, 1.1e20], [True, False]),
        ("y = e^x = e^{x}", -1000, [0, 1e-300], [False, False]),
        ("y = 3 x", np.float32(0.1), np.float32([0.3, 0.3001]), [True, False]),
    ],
)
def test_equation_tolerance_is_relative(equation, x, y, expected):
    assert lambdify(["x", "y"], equation)(x, y).tolist() == expected


@pytest.mark.parametrize(
    "formula",
    [
        r"\sum_{i=1}^n \sum_{j=1}^n \frac{1}{i + j}",
        r"\sum_{i=1}^n \sum_{j=1}^i \frac{1}{i + j}",
        r"\sum_{i=1}^{100} \prod_{j=1}^{100} \max_{k=1}^n \frac{1}{i + j + k}",
    ],
)
def test_term_limit_covers_nested_ranges(formula):
    function = lambdify("n", formula)
    assert function(10) > 0
    with pytest.raises(LimitError, match="terms in total"):
        function(10**6)


def test_separable_sums_are_not_counted_as_nested():
    assert lambdify("n", r"\sum_{i=1}^n i \sum_{j=1}^n j")(10**5) == (10**5 * (10**5 + 1) // 2) ** 2


def test_function_without_broadcasting_is_called_on_each_element():
    lengths = lambdify(["f", "x"], r"f(\mathbf{x})")(np.linalg.norm, [[3, 4], [6, 8]])
    assert lengths.tolist() == [5, 10]
    assert lambdify(["f", "x"], r"\sum_i f(x_i)")(lambda x: 1, [5, 6, 7]) == 3


@pytest.mark.parametrize(
    ("formula", "scale"),
    [
        (CROSS_ENTROPY, 1000),
        (r"\log \cosh x + \log \Phi(x)", 1000),
        (r"\Phi(x + 1) - \Phi(x)", 10),
        (r"\mathcal{N}(x \mid y, 2)", 100),
        (r"(-1)^{y + 1} \lfloor x \rfloor", 10),
    ],
)
def test_common_formula_stays_in_floats(formula, scale, monkeypatch):
    conversions, convert = [], BallArithmetic.convert_array
    monkeypatch.setattr(
        BallArithmetic, "convert_array", lambda self, array: conversions.append(array) or convert(self, array)
    )
    lambdify(["x", "y"], formula)(rng.normal(size=1000) * scale, rng.integers(2, size=1000))
    assert not conversions
    lambdify("x", "(1 + x) - 1")(1e-20)
    assert conversions
