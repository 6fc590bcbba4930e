"""Input validation and symbolic preprocessing in `lambdify`."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

from symbayes.expr import LimitError, ShapeError, SymbayesError
from symbayes.numeric import lambdify
from symbayes.problems import derive, minimize

RIDGE_SOLUTION = r"(\Phi^\top \Phi + \lambda \mathbf{I})^{-1} \Phi^\top \mathbf{t}"
DESIGN_SHAPE_ASSUMPTION = r"\Phi \in \mathbb{R}^{N \times M}"
PARTITION_ASSUMPTION = r"B_1, \dots, B_N \text{ partition } S"
solve_ridge = lambdify([r"\Phi", r"\mathbf{t}", r"\lambda"], RIDGE_SOLUTION, given=DESIGN_SHAPE_ASSUMPTION)
compute_dot_product = lambdify(["x", "y"], r"\sum_{i=1}^n x_i y_i")
ones = np.ones


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: solve_ridge(ones((4, 2)), ones(3), 1),
            ShapeError,
            r"t has shape \(3,\).*size N, with 4 in place of 3",
        ),
        (lambda: solve_ridge(ones(4), ones(4), 1), ShapeError, "must be a matrix of size N × M"),
        (lambda: solve_ridge(ones((4, 2)), ones((4, 1)), 1), ShapeError, "one-dimensional"),
        (lambda: solve_ridge(ones((4, 2)), ones((2, 4)), ones(3)), ShapeError, "cannot be broadcast"),
        (lambda: solve_ridge(ones((4, 2)), ones(4)), SymbayesError, "expected 3 arguments"),
        (lambda: compute_dot_product(ones(3), ones(1)), ShapeError, "3 in place of 1"),
        (lambda: compute_dot_product(1, ones(1)), ShapeError, "must be a vector"),
        (lambda: compute_dot_product([1, [2]], [1, 2]), SymbayesError, "x must be a real number"),
        (lambda: compute_dot_product([1j], [1]), SymbayesError, "x must be a real number"),
        (lambda: compute_dot_product([1], [None]), SymbayesError, "y must be a real number"),
        (lambda: compute_dot_product("12", [1]), SymbayesError, "x must be a real number"),
        (lambda: lambdify("A", r"\det \mathbf{A}")(ones((2, 3))), ShapeError, "2 in place of 3"),
        (lambda: lambdify(r"\Phi", r"\det \Phi", given=DESIGN_SHAPE_ASSUMPTION)(ones((2, 3))), ShapeError, "N = M"),
        (lambda: lambdify(["x", "y"], r"\sum_i x_i y_i")(ones(2), ones(3)), ShapeError, "2 in place of 3"),
        (lambda: lambdify("v", r"\lVert v \rVert", given=r"v \in \mathbb{R}^3")(ones(2)), ShapeError, "size 3"),
        (lambda: lambdify("A", r"\mathbf{A}^{-1}")(ones((2, 2))), SymbayesError, "A is singular"),
        (lambda: lambdify(["x", "i"], "x_i")(ones(2), 0), SymbayesError, "outside 1 to 2"),
        (lambda: lambdify(["x", "i"], "x_i")(ones(2), 1.5), SymbayesError, "outside 1 to 2"),
        (lambda: lambdify(["x", "k"], r"\sum_{i=1}^k x_i")(ones(2), 3), SymbayesError, "outside 1 to 2"),
        (lambda: lambdify("x", "a x + b"), SymbayesError, "no value for a, b"),
        (lambda: lambdify("x", "f(x)"), SymbayesError, "no value for f"),
        (lambda: lambdify(["f", "x"], "f(x)")(1, 2), SymbayesError, "must be a function"),
        (lambda: lambdify("P(A)", "P(A) P(B)"), SymbayesError, r"P\(B\) has no value"),
        (lambda: lambdify(["x", "x"], "x"), SymbayesError, "twice"),
        (lambda: lambdify(["x", "w"], r"\sum_j w_j x^j"), SymbayesError, "lower and upper bounds"),
        (lambda: lambdify("p(x)", r"\sum_x x p(x)"), SymbayesError, "lower and upper bounds"),
        (lambda: lambdify("a", r"a \mathbf{I}"), SymbayesError, "size"),
        (lambda: lambdify("x", r"x \pm 1"), SymbayesError, "cannot compute"),
        (lambda: lambdify("n", r"\sum_{k=1}^n k")(1e13), LimitError, "terms"),
        (lambda: lambdify([], r"\sum_{k=1}^\infty \frac{1}{k}")(), SymbayesError, "not converged"),
        (lambda: lambdify([], r"\int_{-1}^1 \frac{1}{x} dx")(), SymbayesError, "not converged"),
        (lambda: lambdify([], r"\int_{-\infty}^\infty \frac{x}{1 + x^2} dx")(), SymbayesError, "not converged"),
        (lambda: lambdify([], r"\int_{-\infty}^\infty x dx")(), SymbayesError, "not converged"),
        (lambda: lambdify([], r"\int_0^1 \frac{1}{x} dx")(), SymbayesError, "not converged"),
        (lambda: lambdify([], r"\int_1^\infty \frac{1}{x} dx")(), SymbayesError, "not converged"),
        (lambda: lambdify("A", r"\lVert \mathbf{A} \rVert_3")(np.eye(2)), SymbayesError, "1, 2 or infinity"),
        (lambda: lambdify(["f", "x"], "f(x)")(str, 2), SymbayesError, "must return real numbers"),
        (lambda: lambdify("x", r"\sqrt{x}", exact=True)(2), SymbayesError, "rational"),
        (lambda: lambdify("x", "1 / x", exact=True)(0), SymbayesError, "zero|0"),
        (lambda: lambdify("x", "x", exact=True)(np.nan), SymbayesError, "real number"),
    ],
)
def test_lambdify_rejects_invalid_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_lambdify_uses_derivation_assumptions():
    derivation = minimize(
        r"\lVert A w - b \rVert^2", wrt="w", given=[r"A \in \mathbb{R}^{n \times d}", r"w \in \mathbb{R}^d"]
    )
    np.testing.assert_allclose(lambdify(["A", "b"], derivation)([[1, 0], [1, 1], [1, 2]], [1, 3, 5]), [1, 2])
    terms = [r"P(A \mid B_k)", "P(B_k)"]
    bayes = derive(r"P(B_j \mid A)", in_terms_of=terms, given=PARTITION_ASSUMPTION)
    posterior = lambdify(terms, bayes, exact=True)([Fraction(1, 60), 0.1], ["2/3", "1/3"])
    assert list(posterior) == [Fraction(1, 4), Fraction(3, 4)]


@pytest.mark.parametrize(
    ("arguments", "formula", "given", "values", "expected"),
    [
        ("x", r"\frac{d}{dx} x^3", [], [2], 12),
        (
            ["x", "A"],
            r"\nabla_{\mathbf{x}} \mathbf{x}^\top \mathbf{A} \mathbf{x}",
            [],
            [[1, 0], [[1, 2], [0, 1]]],
            [2, 2],
        ),
        ("x", r"\arg\min_c \sum_{i=1}^n (x_i - c)^2", [], [[1, 2, 6]], 3),
        ([r"P(A \mid B_k)", "P(B_k)"], "P(A)", PARTITION_ASSUMPTION, [[1, 0.5], [0.2, 0.8]], 0.6),
        (["m", "x"], "y = m x + 1", [], [2, 3], 7),
        (["y", "x"], "y = 3 x", [], [0.3, [0.1, 0.2]], [True, False]),
        (sympy.symbols("a b"), sympy.Symbol("a") ** sympy.Symbol("b"), [], [2, 3], 8),
        ([r"P(B_k)", "j"], "P(B_j)", r"B_0, \dots, B_N \text{ partition } S", [[0.2, 0.8], 0], 0.2),
    ],
)
def test_lambdify_lowers_symbolic_operators(arguments, formula, given, values, expected):
    np.testing.assert_allclose(lambdify(arguments, formula, given=given)(*values), expected)


def test_cases_propagate_nan():
    step = lambdify("x", r"\begin{cases} 1 & x > 0 \\ 0 & \text{otherwise} \end{cases}")
    np.testing.assert_equal(step([1, np.nan, -1]), [1, np.nan, 0])


def test_arguments_are_not_mutated_or_aliased():
    design, targets = np.asfortranarray(np.vander([1.0, 2, 3, 4], 2)), np.arange(4.0)
    original = design.copy()
    solve_ridge(design, targets, 0)
    assert np.array_equal(design, original)
    assert not np.shares_memory(lambdify("x", "x")(targets), targets)


def test_long_sums_are_evaluated_in_blocks():
    x = np.arange(1_000_000.0)
    assert compute_dot_product(x, ones((2, len(x)))).tolist() == [x.sum()] * 2
    assert compute_dot_product(ones((0, 3)), ones(3)).shape == (0,)
