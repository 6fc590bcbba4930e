"""Least-squares forms stay accurate on problems where the normal equations lose all digits."""

from fractions import Fraction

import flint
import numpy as np
import pytest

from symbayes.expr import SymbayesError
from symbayes.numeric import lambdify

rng = np.random.default_rng(1)
X = np.vander(np.linspace(1, 3, 30), 10, increasing=True)
y, r = rng.normal(size=30), rng.uniform(0.5, 2, size=30)
m = rng.normal(size=10)
W = np.diag(r) + 0.1 * np.eye(30, k=1) + 0.1 * np.eye(30, k=-1)
SMALL_PENALTY = 2.0**-60
RIDGE_SOLUTION = r"(\mathbf{X}^\top \mathbf{X} + \lambda \mathbf{I})^{-1} \mathbf{X}^\top \mathbf{y}"


def convert_to_rational(array):
    rows = np.asarray(array, dtype=float).reshape(len(array), -1)
    return flint.fmpq_mat([[flint.fmpq(*Fraction(value).as_integer_ratio()) for value in row] for row in rows])


def solve_normal_equations(weight=np.eye(30), penalty=0.0, mean=0 * m, inverted=False):  # noqa: B008
    """Solve the normal equations exactly, in rational arithmetic."""
    weight = convert_to_rational(weight).inv() if inverted else convert_to_rational(weight)
    weighted_transpose, penalty = convert_to_rational(X).transpose() * weight, convert_to_rational(penalty * np.eye(10))
    exact_solution = (weighted_transpose * convert_to_rational(X) + penalty).solve(
        weighted_transpose * convert_to_rational(y) + penalty * convert_to_rational(mean)
    )
    return np.array([float(value) for value in exact_solution.entries()])


LEAST_SQUARES_CASES = [
    (r"(\mathbf{X}^\top \mathbf{X})^{-1} \mathbf{X}^\top \mathbf{y}", "X y", (X, y), {}),
    (r"(A^T A)^{-1} A^T b", "A b", (X, y), {}),
    (r"(\mathbf{X} \mathbf{X}^\top)^{-1} \mathbf{X} \mathbf{y}", "X y", (X.T, y), {}),
    (r"\mathbf{y}^\top \mathbf{X} (\mathbf{X}^\top \mathbf{X})^{-1}", "X y", (X, y), {}),
    (RIDGE_SOLUTION, r"X y \lambda", (X, y, 0), {}),
    (RIDGE_SOLUTION, r"X y \lambda", (X, y, SMALL_PENALTY), {"penalty": SMALL_PENALTY}),
    (
        r"(\lambda \mathbf{I} + \frac{1}{N} \mathbf{X}^\top \mathbf{X})^{-1} \frac{\mathbf{X}^\top \mathbf{y}}{N}",
        r"X y \lambda N",
        (X, y, SMALL_PENALTY, 30),
        {"penalty": 30 * SMALL_PENALTY},
    ),
    (
        r"\beta (\alpha \mathbf{I} + \beta \mathbf{X}^\top \mathbf{X})^{-1} \mathbf{X}^\top \mathbf{y}",
        r"X y \alpha \beta",
        (X, y, SMALL_PENALTY, 4),
        {"penalty": SMALL_PENALTY / 4},
    ),
    (
        r"(\mathbf{X}^\top \mathbf{X} + \lambda \mathbf{I})^{-1} (\mathbf{X}^\top \mathbf{y} + \lambda \mathbf{m})",
        r"X y \lambda m",
        (X, y, 2.0**-30, m),
        {"penalty": 2.0**-30, "mean": m},
    ),
    (
        r"(\mathbf{S}^{-1} + \mathbf{X}^\top \mathbf{X})^{-1}"
        r" (\mathbf{S}^{-1} \mathbf{m} + \mathbf{X}^\top \mathbf{y})",
        "X y S m",
        (X, y, 2.0**30 * np.eye(10), m),
        {"penalty": 2.0**-30, "mean": m},
    ),
    (
        r"(\mathbf{X}^\top \mathbf{W} \mathbf{X})^{-1} \mathbf{X}^\top \mathbf{W} \mathbf{y}",
        "X y W",
        (X, y, W),
        {"weight": W},
    ),
    (
        r"(\mathbf{X}^\top \mathbf{W}^{-1} \mathbf{X})^{-1} \mathbf{X}^\top \mathbf{W}^{-1} \mathbf{y}",
        "X y W",
        (X, y, W),
        {"weight": W, "inverted": True},
    ),
    (
        r"(\mathbf{X}^\top \operatorname{diag}(\mathbf{r}) \mathbf{X})^{-1}"
        r" \mathbf{X}^\top \operatorname{diag}(\mathbf{r}) \mathbf{y}",
        "X y r",
        (X, y, r),
        {"weight": np.diag(r)},
    ),
    (
        r"\left(\sum_{n=1}^N \mathbf{x}_n \mathbf{x}_n^\top + \lambda \mathbf{I}\right)^{-1}"
        r" \sum_{n=1}^N y_n \mathbf{x}_n",
        r"x y \lambda",
        (X, y, SMALL_PENALTY),
        {"penalty": SMALL_PENALTY},
    ),
    (
        r"\left(\sum_{n=1}^N r_n \mathbf{x}_n \mathbf{x}_n^\top\right)^{-1} \sum_{i=1}^N r_i y_i \mathbf{x}_i",
        "x y r",
        (X, y, r),
        {"weight": np.diag(r)},
    ),
]


@pytest.mark.parametrize(
    ("formula", "arguments", "values", "problem"), LEAST_SQUARES_CASES, ids=[form[0] for form in LEAST_SQUARES_CASES]
)
def test_ill_conditioned_fit_is_accurate(formula, arguments, values, problem):
    np.testing.assert_allclose(
        lambdify(arguments.split(), formula)(*values), solve_normal_equations(**problem), rtol=1e-6
    )


def test_normal_equations_are_inaccurate_on_test_problem():
    assert not np.allclose(np.linalg.solve(X.T @ X, X.T @ y), solve_normal_equations(), rtol=1e-2)


WELL_CONDITIONED_DESIGN = X[:, :3]
ASYMMETRIC_MATRIX = rng.normal(size=(30, 30))


@pytest.mark.parametrize(
    ("formula", "arguments", "values", "gram", "right"),
    [
        (
            RIDGE_SOLUTION,
            r"\lambda",
            [-0.5],
            WELL_CONDITIONED_DESIGN.T @ WELL_CONDITIONED_DESIGN - 0.5 * np.eye(3),
            WELL_CONDITIONED_DESIGN.T @ y,
        ),
        (
            LEAST_SQUARES_CASES[10][0],
            "W",
            [ASYMMETRIC_MATRIX],
            WELL_CONDITIONED_DESIGN.T @ ASYMMETRIC_MATRIX @ WELL_CONDITIONED_DESIGN,
            WELL_CONDITIONED_DESIGN.T @ ASYMMETRIC_MATRIX @ y,
        ),
        (
            LEAST_SQUARES_CASES[10][0],
            "W",
            [-W],
            WELL_CONDITIONED_DESIGN.T @ W @ WELL_CONDITIONED_DESIGN,
            WELL_CONDITIONED_DESIGN.T @ W @ y,
        ),
        (
            r"(\mathbf{X}^\top \mathbf{W} \mathbf{X})^{-1} \mathbf{X}^\top \mathbf{y}",
            "W",
            [W],
            WELL_CONDITIONED_DESIGN.T @ W @ WELL_CONDITIONED_DESIGN,
            WELL_CONDITIONED_DESIGN.T @ y,
        ),
        (
            r"(\mathbf{Z}^\top \mathbf{X})^{-1} \mathbf{Z}^\top \mathbf{y}",
            "Z",
            [ASYMMETRIC_MATRIX[:, :3]],
            ASYMMETRIC_MATRIX[:, :3].T @ WELL_CONDITIONED_DESIGN,
            ASYMMETRIC_MATRIX[:, :3].T @ y,
        ),
    ],
)
def test_non_gram_system_is_solved_directly(formula, arguments, values, gram, right):
    actual = lambdify(["X", "y", arguments], formula)(WELL_CONDITIONED_DESIGN, y, *values)
    np.testing.assert_allclose(actual, np.linalg.solve(gram, right), rtol=1e-8)


def test_penalties_targets_and_designs_broadcast():
    ridge = lambdify(["X", "y", r"\lambda"], RIDGE_SOLUTION)
    penalties, targets, designs = (
        np.array([0, 0.1, 10]),
        np.stack([y, r]),
        np.stack([WELL_CONDITIONED_DESIGN, ASYMMETRIC_MATRIX[:, :3]]),
    )
    expected = [[ridge(WELL_CONDITIONED_DESIGN, target, penalty) for penalty in penalties] for target in targets]
    np.testing.assert_allclose(ridge(WELL_CONDITIONED_DESIGN, targets[:, None], penalties), expected)
    np.testing.assert_allclose(ridge(designs, y, 1), [ridge(design, y, 1) for design in designs])


def test_dual_form_matches_primal_for_wide_design():
    dual = r"\mathbf{X}^\top (\mathbf{X} \mathbf{X}^\top + \lambda \mathbf{I})^{-1} \mathbf{y}"
    primal, dual = (
        lambdify(["X", "y", r"\lambda"], form)(ASYMMETRIC_MATRIX[:5], y[:5], 0.3) for form in (RIDGE_SOLUTION, dual)
    )
    np.testing.assert_allclose(primal, dual)


@pytest.mark.parametrize(
    "design", [np.c_[X[:, :2], X[:, 0] + X[:, 1]], np.zeros((30, 2)), np.tile(ASYMMETRIC_MATRIX, 2)]
)
def test_dependent_columns_raise_without_penalty(design):
    ridge = lambdify(["X", "y", r"\lambda"], RIDGE_SOLUTION)
    assert np.isfinite(ridge(design, y, 0.1)).all()
    with pytest.raises(SymbayesError, match="singular"):
        ridge(design, y, 0)
