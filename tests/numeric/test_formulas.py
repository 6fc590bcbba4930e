"""Each formula is compared with a handwritten NumPy equivalent."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import linalg, special, stats

from symbayes.numeric import lambdify

rng = np.random.default_rng(0)
x, t = rng.normal(size=(2, 7))
w, m = rng.normal(size=(2, 3))
X = rng.normal(size=(7, 3))
A, B = rng.normal(size=(2, 3, 3))
S = A @ A.T + np.eye(3)
p, q = rng.dirichlet(np.ones(4), size=2)
joint_table = rng.dirichlet(np.ones(6)).reshape(2, 3)
inv = np.linalg.inv

POLYNOMIAL_DEFINITION = r"y(x, \mathbf{w}) = \sum_{j=0}^M w_j x^j"
PARTITION_ASSUMPTION = r"B_1, \dots, B_N \text{ partition } S"
BAYES_FORMULA = r"\frac{P(A \mid B_j) P(B_j)}{\sum_{k=1}^N P(A \mid B_k) P(B_k)}"
BAYES_TERMS = r"P(A \mid B_k); P(B_k)"

# formula, assumptions, arguments, their values, the expected result
FORMULA_CASES = [
    ("a x^2 + b", "", "a; b; x", (2, 1, x), 2 * x**2 + 1),
    ("3", "", "x", (x,), np.full(7, 3)),
    (r"\sqrt[3]{x} + \log_2 8", "", "x", (-8,), 1),
    (r"\frac{1}{n} \sum_{i=1}^n x_i", "", "x", (x,), x.mean()),
    (r"\frac{1}{n} \sum_{i=1}^n x_i", "", "x_i", (X,), X.mean(axis=1)),
    (r"\sum_{i=1}^n (x_i - \bar{x})^2", r"\bar{x} = \frac{1}{n} \sum_{i=1}^n x_i", "x", (x,), 7 * x.var()),
    (r"\sum_{i=1}^k x_i", "", "x; k", (x, [0, 2, 7]), [0, x[:2].sum(), x.sum()]),
    (r"\sum_{t=2}^T (x_t - x_{t-1})^2", "", "x", (x,), (np.diff(x) ** 2).sum()),
    (r"\sum_{i=1}^n \sum_{j=1}^i x_i x_j", "", "x", (x,), np.tril(np.outer(x, x)).sum()),
    (r"\sum_i x_i t_i", "", "x; t", (x, t), x @ t),
    (r"\sum_{j \ne i} x_j", "", "x; i", (x, 2), x.sum() - x[1]),
    (r"\sum_{k \in \{1, 3\}} k^2 a", "", "a", (2,), 20),
    (r"\sum_{k=1}^n k", "", "n", ([0, 1, 100],), [0, 1, 5050]),
    (r"\prod_{k=1}^n k", "", "n", ([0, 5],), [1, 120]),
    (r"\max_i x_i - \min_i x_i", "", "x", (x,), np.ptp(x)),
    (r"\arg\max_i x_i", "", "x", (x,), x.argmax() + 1),
    (r"w_0 + w_1 x + \cdots + w_M x^M", "", "x; w", (x, w), np.polyval(w[::-1], x)),
    (r"w_0 + w_1 x", "", "x; w_0; w_1", (x, 1, 2), 1 + 2 * x),
    (r"y(x, \mathbf{w})", POLYNOMIAL_DEFINITION, r"x; \mathbf{w}", (0, w), w[0]),
    (
        r"\frac{1}{2} \sum_{n=1}^N \{y(x_n, \mathbf{w}) - t_n\}^2 + \frac{\lambda}{2} \lVert \mathbf{w} \rVert^2",
        POLYNOMIAL_DEFINITION,
        r"x; t; w; \lambda",
        (x, t, w, 3),
        ((np.polyval(w[::-1], x) - t) ** 2).sum() / 2 + 1.5 * w @ w,
    ),
    (r"\sum_{n=1}^N t_n x_n^i", "", "x; t; i", (x, t, range(3)), t @ np.vander(x, 3, increasing=True)),
    (r"\sum_{j=1}^M (A_{ij} + \lambda \delta_{ij}) w_j", "", r"A; w; \lambda", (A, w, 2), A @ w + 2 * w),
    (r"\frac{e^{z_i}}{\sum_{k=1}^K e^{z_k}}", "", "z", (X,), special.softmax(X, axis=1)),
    (r"x_i t_j", "", "x; t", (x, w), np.outer(x, w)),
    (r"\sum_{k=1}^K x_k \sigma^2", "", r"x; \sigma^2", (x, 3), 3 * x.sum()),
    (r"\mu_x - \mu_y", "", r"\mu_x; \mu_y", (5, 3), 2),
    (r"\sum_{n=1}^N f(x_n)^2", "f(u) = u + 1", "x", (x,), ((x + 1) ** 2).sum()),
    (r"\sum_{n=1}^N f(x_n)", "", "f; x", (np.cos, x), np.cos(x).sum()),
    ("a + 1", "a = 2 b", "a", (5,), 6),
    # Probabilities as arguments.
    (BAYES_FORMULA, PARTITION_ASSUMPTION, BAYES_TERMS, (q, p), p * q / (p @ q)),
    (BAYES_FORMULA, PARTITION_ASSUMPTION, BAYES_TERMS + "; j", (q, p, 2), (p * q / (p @ q))[1]),
    (BAYES_FORMULA, PARTITION_ASSUMPTION, BAYES_TERMS, ([q, p], p), [p * q / (p @ q), p * p / (p @ p)]),
    (r"\frac{P(A \mid B_j) P(B_j)}{P(A)}", "", r"P(A \mid B_j); P(B_j); P(A)", (0.5, 0.2, 0.4), 0.25),
    (r"P(T \mid D) P(D)", r"P(D) = 0.01", r"P(T \mid D)", (0.9,), 0.009),
    (r"\frac{p(c) p(x \mid c)}{\sum_{c'} p(c') p(x \mid c')}", "", r"p(c); p(x \mid c)", (p, q), p * q / (p @ q)),
    (r"\sum_x p(x) \log \frac{p(x)}{q(x)}", "", "p(x); q(x)", (p, q), stats.entropy(p, q)),
    (r"-\sum_x p(x) \log p(x)", "", "p(x)", ([0.5, 0, 0.5],), math.log(2)),
    (r"\sum_y p(x, y)", "", "p(x, y)", (joint_table,), joint_table.sum(axis=1)),
    (r"\sum_{k=0}^n k P(X = k)", "", "P(X = k)", (p,), p @ range(4)),
    (r"\mathbb{E}[X^2] - \mathbb{E}[X]^2", "", r"\mathbb{E}[X]; \mathbb{E}[X^2]", (2, 5), 1),
    # Vectors and matrices.
    (r"\mathbf{x}^\top \mathbf{A} \mathbf{x}", "", r"\mathbf{x}; \mathbf{A}", (X, A), ((X @ A) * X).sum(axis=1)),
    (r"(\mathbf{A} + \mathbf{A}^\top) \mathbf{x}", "", "A; x", (A, w), (A + A.T) @ w),
    (r"\mathbf{x}^\top \mathbf{y} \, \mathbf{A} \mathbf{x}", "", "x; y; A", (w, m, A), (w @ m) * A @ w),
    (r"\mathbf{x} \mathbf{y}^\top \mathbf{x}", "", "x; y", (w, m), w * (w @ m)),
    (r"\mathbf{x}^\top \mathbf{A}^{-1}", "", "x; A", (w, A), w @ inv(A)),
    (r"\mathbf{B} \mathbf{A}^{-1}", "", "A; B", (A, B), B @ inv(A)),
    (r"(\mathbf{A} \mathbf{B})^{-1} - \mathbf{A}^{-2}", "", "A; B", (A, B), inv(A @ B) - inv(A @ A)),
    (r"\mathbf{A}^{-1} \mathbf{x}", "", "A; x", ([A, B], w), [inv(A) @ w, inv(B) @ w]),
    (r"\mathbf{A}^3 - 2 \mathbf{I}", "", "A", (A,), A @ A @ A - 2 * np.eye(3)),
    (
        r"\operatorname{tr}(\mathbf{S}^{-1} \mathbf{A}) + \log \det \mathbf{S}",
        "",
        "S; A",
        (S, A),
        np.trace(inv(S) @ A) + np.linalg.slogdet(S)[1],
    ),
    (r"\lVert \mathbf{x} \rVert_1 + \lVert \mathbf{A} \rVert_F", "", "x; A", (w, A), abs(w).sum() + np.linalg.norm(A)),
    (r"\operatorname{diag}(\mathbf{p}) - \mathbf{p} \mathbf{p}^\top", "", "p", (p,), np.diag(p) - np.outer(p, p)),
    (r"\mathbf{A} \otimes \mathbf{B}", "", "A; B", (A, X), np.kron(A, X)),
    (
        r"\mathbf{X}^\top (\sigma(\mathbf{X} \mathbf{w}) - \mathbf{t})",
        "",
        "X; w; t",
        (X, w, t),
        X.T @ (special.expit(X @ w) - t),
    ),
    (r"(\mathbf{A} \mathbf{B})_{ij}", "", "A; B; i; j", (A, B, 1, 3), (A @ B)[0, 2]),
    (
        r"\mathbf{x} - \frac{1}{N} \mathbf{1} \mathbf{1}^\top \mathbf{x}",
        r"\mathbf{x} \in \mathbb{R}^N",
        "x",
        (x,),
        x - x.mean(),
    ),
    (r"\sum_{n=1}^N \mathbf{x}_n \mathbf{x}_n^\top", "", r"\mathbf{x}_n", (X,), X.T @ X),
    (r"\sum_{n=1}^N (t_n - \mathbf{w}^\top \mathbf{x}_n) \mathbf{x}_n", "", "x; t; w", (X, t, w), X.T @ (t - X @ w)),
    (r"\frac{1}{N} \sum_{n=1}^N \mathbf{x}_n", "", "x", (X,), X.mean(axis=0)),
    (
        r"\begin{pmatrix} a & 1 \\ 0 & b \end{pmatrix}^{-1}",
        "",
        "a; b",
        ([1, 2], 4),
        [inv([[a, 1], [0, 4]]) for a in (1, 2)],
    ),
    (r"\mathbf{S}^{-1} \mathbf{x}", "", r"\mathbf{S}^{-1}; x", (S, w), S @ w),
    (
        r"\mathbf{S} \mathbf{x}",
        r"\mathbf{S}^{-1} = \alpha \mathbf{I} + \mathbf{A}",
        r"\alpha; A; x",
        (2, S, w),
        inv(S + 2 * np.eye(3)) @ w,
    ),
    (
        r"\Phi \mathbf{w}",
        r"\Phi \in \mathbb{R}^{N \times M}; \Phi_{nj} = x_n^j",
        "x; w",
        (x, w),
        x[:, None] ** [1, 2, 3] @ w,
    ),
    (r"A^T A w", r"A \in \mathbb{R}^{n \times d}; w \in \mathbb{R}^d", "A; w", (X, w), X.T @ X @ w),
    (r"\begin{pmatrix} \mathbf{A} & 0 \\ 0 & \mathbf{B} \end{pmatrix}", "", "A, B", (A, X), linalg.block_diag(A, X)),
    (r"\sum_{k=1}^K \pi_k x^{(k)}", "", r"\pi; x", (p, q), p @ q),
    (r"\sum_{n=1}^N x_n^i", r"i \in \{0, \dots, M\}", "x M", (x, 2), np.vander(x, 3, increasing=True).sum(axis=0)),
    # Cases, densities, series and integrals.
    (r"\begin{cases} \sqrt{x} & x \ge 0 \\ 0 & \text{otherwise} \end{cases}", "", "x", ([-4, 4],), [0, 2]),
    (r"\sum_{i=1}^n \mathbb{1}[x_i > c]", "", "x; c", (x, 0), (x > 0).sum()),
    (r"\mathcal{N}(x \mid \mu, \sigma^2)", "", r"x; \mu; \sigma", (x, 1, 2), stats.norm(1, 2).pdf(x)),
    (
        r"\mathcal{N}(\mathbf{x} \mid \mathbf{m}, \mathbf{S})",
        "",
        "x; m; S",
        (X, m, S),
        stats.multivariate_normal(m, S).pdf(X),
    ),
    (r"\sum_{k=0}^\infty \frac{x^k}{k!}", "", "x", ([1, 300],), np.exp([1, 300])),
    (r"\int_0^\infty x^{a - 1} e^{-x} \, dx", "", "a", ([0.5, 6],), [math.sqrt(math.pi), 120]),
    (r"\int_{-\infty}^x \mathcal{N}(u \mid 0, 1) \, du", "", "x", ([-20, 1],), stats.norm.cdf([-20, 1])),
    (r"\int_a^b \sin x \, dx", "", "a; b", (1, [0, 1, 3]), np.cos(1) - np.cos([0, 1, 3])),
    (r"\int (\mathcal{N}(x \mid 0, 1) + \mathcal{N}(x \mid m, 0.01)) \, dx", "", "m", ([0, 1, 300],), [2, 2, 2]),
    (r"\int x \sum_{k=1}^K w_k \mathcal{N}(x \mid m_k, 0.01) \, dx", "", "w; m", ([0.5, 0.5], [2, 700]), 351),
    (r"\int \mathcal{N}(x \mid 1000, 10^{-6}) \, dx", "", "", (), 1),
    (r"\sum_{k=0}^\infty \frac{e^{-1} + e^{-a} a^k}{k!}", "", "a", ([1, 1000, 50_000],), [2, 2, 2]),
    (r"\int (x - 10^6)^2 e^{-x^2} \, dx", "", "", (), math.sqrt(math.pi) * (1e12 + 0.5)),
    (r"\int_0^1 \int_0^x x y \, dy \, dx", "", "", (), 1 / 8),
    (r"\int e^{-|x - m|} \, dx + \int_0^3 \mathbb{1}[2 x > m] \, dx", "", "m", ([-9, 1, 400],), [5, 4.5, 2]),
    # Factors that overflow, underflow or cancel on their own.
    (r"\binom{n}{k} p^k (1 - p)^{n - k}", "", "n; k; p", (10_000, 3000, 0.3), stats.binom.pmf(3000, 10_000, 0.3)),
    (r"\binom{n}{k} p^k (1 - p)^{n - k}", "", "n; k; p", (4, [0, 4, 5], [0, 1, 0.5]), [1, 1, 0]),
    (r"\frac{n!}{(n - 2)!}", "", "n", (1000,), 999_000),
    (r"\frac{\Gamma(a + 1)}{\Gamma(a)}", "", "a", ([-200.5, 500],), [-200.5, 500]),
    (r"\log \sum_{k=1}^K e^{z_k}", "", "z", ([[1000, 1000], [-1000, -np.inf]],), [1000 + math.log(2), -1000]),
    (r"\frac{e^z}{1 + e^z}", "", "z", ([-30, 1000],), special.expit([-30, 1000])),
    (r"\log(1 + e^z)", "", "z", ([-50, 1000],), [math.exp(-50), 1000]),
    (r"1 - e^{-x}", "", "x", (1e-20,), 1e-20),
    (r"1 - (1 - p)^n", "", "p; n", (1e-18, 10), 1e-17),
    (r"1 - \Phi(z)", "", "z", (20,), stats.norm.sf(20)),
    (r"\log \Phi(z)", "", "z", (-100,), stats.norm.logcdf(-100)),
    (r"\log \prod_{i=1}^n x_i", "", "x", (np.full(5000, 0.1),), 5000 * math.log(0.1)),
    (r"\frac{\prod_{i=1}^n x_i}{\prod_{i=1}^n y_i}", "", "x; y", (np.full(999, -10), np.full(999, 10)), -1),
    (r"\log \det \mathbf{A}", "", "A", (np.eye(200) * 1e-5,), 200 * math.log(1e-5)),
    (r"\prod_{i=1}^n x_i", "", "x", ([],), 1),
]


def split_items(text):
    return [part for part in text.split("; ") if part]


@pytest.mark.parametrize(
    ("formula", "given", "arguments", "values", "expected"), FORMULA_CASES, ids=[c[0] for c in FORMULA_CASES]
)
def test_lambdify_matches_numpy(formula, given, arguments, values, expected):
    actual = lambdify(split_items(arguments), formula, given=split_items(given))(*values)
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


IRRATIONAL_MARKERS = (
    r"\log",
    r"\sqrt",
    "e^",
    r"\mathcal{N}",
    r"\int",
    r"\infty",
    r"\Phi(",
    r"\sigma(",
    r"\rVert_F",
    r"\Gamma",
    "N f(x_n)$",
)
RATIONAL_CASES = [case for case in FORMULA_CASES if not any(marker in case[0] + "$" for marker in IRRATIONAL_MARKERS)]


@pytest.mark.parametrize(
    ("formula", "given", "arguments", "values", "expected"), RATIONAL_CASES, ids=[c[0] for c in RATIONAL_CASES]
)
def test_exact_lambdify_matches_numpy(formula, given, arguments, values, expected):
    actual = np.asarray(lambdify(split_items(arguments), formula, given=split_items(given), exact=True)(*values))
    assert actual.shape == np.shape(expected)
    assert all(isinstance(entry, Fraction) for entry in actual.flat)
    np.testing.assert_allclose(actual.astype(float), expected, rtol=1e-10)
