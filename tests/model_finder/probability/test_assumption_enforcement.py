"""A claim that follows from its assumptions is never falsified, even if no space can realize them."""

import pytest

from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.parsing import parse_formulas

X_NORMAL, Y_NORMAL = r"X \sim N(0, 1)", r"Y \sim N(0, 1)"


def search_claim(claim, assumptions):
    parsed = parse_formulas([claim], assumptions)
    return find_counterexample(parsed.formulas[0], parsed.context)


@pytest.mark.parametrize(
    ("claim", "assumptions"),
    [
        # The assumption is about every value of a variable with a declared distribution.
        ("E[X Y] = 1", [X_NORMAL, r"E[Y \mid X] = X"]),
        (r"E[Y] \ge 0", [X_NORMAL, r"E[Y \mid X] \ge 0"]),
        ("E[X Y] = E[X] E[Y]", [X_NORMAL, r"p(y \mid x) = p(y)"]),
        (r"\operatorname{Cov}(X, Y) = -1", [X_NORMAL, Y_NORMAL, "X + Y = 0"]),
        ("E[Y^2] = 1", [X_NORMAL, "|Y| = |X|"]),
        (r"E[Y] \ge 1/2", [r"X \sim U(0, 1)", r"Y \ge X"]),
        ("P(X = Y) = 0", [r"X \sim \mathrm{Bin}(2, 1/2)", r"Y \sim \mathrm{Bin}(2, 1/2)", r"X \ne Y"]),
        # The assumption is about every value of a random matrix.
        (r"\operatorname{tr}(E[\mathbf{X}]) \ge 0", [r"\mathbf{X} \succeq 0", r"\mathbf{X} \text{ is random}"]),
        # The condition is a function of variables.
        ("E[X^2 Y] = 0", [r"Y \mid X^2 \sim N(0, 1)"]),
        # The assumptions act through a family that the claim does not mention.
        ("E[Y] = 0", ["E[Y] = E[X_i]", "E[X_i] = 0"]),
        (r"E[X_1] \le 1", [r"E[X_i] \le E[Y_j]", r"E[Y_j] \le 1"]),
        ("P(A) = 0", [r"A \subseteq B_i", "P(B_i) = 0"]),
    ],
)
def test_unrealized_assumption_prevents_counterexample(claim, assumptions):
    assert search_claim(claim, assumptions).status != SearchStatus.FALSIFIED


@pytest.mark.parametrize(
    "assumptions",
    [
        [X_NORMAL, r"X \in \mathbb{R}"],
        [X_NORMAL, r"X \ne 0"],
        [r"X \sim U(0, 1)", r"X \in [0, 1]"],
        [r"X \sim \mathrm{Poisson}(1)", r"X \in \mathbb{N}"],
    ],
)
def test_almost_sure_assumption_allows_counterexample(assumptions):
    assert search_claim("E[X] = 2", assumptions).status == SearchStatus.FALSIFIED
