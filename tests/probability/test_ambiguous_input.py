"""Regression tests for input that gave silently wrong results: name clashes, Python operators and float rounding."""

import inspect
import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import symbayes as sb

X, Z = sb.Normal(0, sd=1), sb.Normal(5, sd=1)
T = sb.StudentT(3)
die, dice = sb.Die(), sb.Die() ** 2
a, b = dice
theta = sb.Beta(2, 2)
dirichlet_weights = sb.Dirichlet([1, 1, 1])
MASKED_ARRAY = np.ma.array([1, 0, 1], mask=[0, 0, 1])


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda: X.mean(X + Z), 5),
        (lambda: Z.mean(2 * X - Z), -5),
        (lambda: X.mean(Z), 5),
        (lambda: X.mean(sum([X, Z, Z, sb.Poisson(2)])), 12),
        (lambda: X.mean(X + X + 1), 1),
        (lambda: X.variance(X + X), 4),
        (lambda: X.probability(sb.Normal(0, sd=1) > 0), Fraction(1, 2)),
        (lambda: sb.Poisson(2, name="N").variance(sb.Poisson(2, name="N") + sb.Poisson(2, name="N")), 8),
        (lambda: T.mean(T**2), 3),
        (lambda: sb.StudentT(4).mean(sb.StudentT(4) ** 3), 0),
        (lambda: dice.probability(sb.union(a == 1, b == 2)), Fraction(11, 36)),
        (lambda: dice.probability(a == 1, given=b == 2), Fraction(1, 6)),
        (lambda: dice.probability((a == 1) & ~(b == 2)), Fraction(5, 36)),
        (lambda: (sb.Die() ** 2).probability(a == b), Fraction(1, 6)),
        (lambda: (die * sb.Coin()).probability(die == 1), Fraction(1, 6)),
        (lambda: sb.Binomial(4, "1/2").probability("X = 4", given="X > 2"), Fraction(1, 5)),
        (lambda: theta.update(sb.Binomial(9, theta), 7).update(sb.Binomial(3, theta), 1).mean(), Fraction(10, 16)),
        (lambda: sb.Urn({"a": np.int8(100), "b": np.int8(100)}, 2).probability("U_1 = U_2"), Fraction(99, 199)),
        (lambda: sb.Categorical(np.float32([0.1, 0.2, 0.7])).mean(), Fraction(13, 5)),
    ],
)
def test_answer_is_exact(compute, expected):
    assert compute().fraction == expected


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda: X.variance(X - sb.Normal(0, sd=1)), "could not be derived"),
        (lambda: X.probability(Z > 0), "different variable"),
        (lambda: X.probability(sb.Normal(5, sd=1, name="Z") < X), "different variable"),
        (lambda: X.probability("X > 0", given=sb.Normal(0, sd=1) > 0), "different variable"),
        (lambda: sb.Normal(X, variance=sb.Gamma(2, rate=1)), "both called X"),
        (lambda: theta.update(sb.Binomial(10, sb.Beta(5, 1)), 7), "different variable"),
        (lambda: die.probability(die == sb.Die()), "another experiment"),
        (lambda: die.mean(die + sb.Die(20)), "another experiment"),
        (lambda: die.probability(sb.Die(20) > 3), "another experiment"),
        (lambda: dice.probability(b.equals(next(iter(sb.Die() ** 2)))), "another experiment"),
        (lambda: T.mean(T**3), "does not exist"),
        (lambda: T.variance(T**2), "does not exist"),
        (lambda: X.mean(1 / X), "does not exist"),
        (lambda: sb.Continuous("1 / x^2", (1, math.inf)).mean(), "does not exist"),
        (lambda: sb.Continuous("2 / x^3", (1, math.inf)).variance(), "does not exist"),
        (lambda: sb.Continuous("2 e^{-2 x}", (0, math.inf)).mgf(3), "does not exist"),
        (lambda: dice.probability((a == 1) | (b == 2)), r"union\(A, B\).*given=B"),
        (lambda: dice.probability(a == 1, given=(b == 2) | (b == 3)), "ambiguous"),
        (lambda: X.probability((X < -1) | (X > 1)), "ambiguous"),
        (lambda: dice.probability(a.equals(1) or b.equals(2)), "no truth value"),
        (lambda: dice.probability(a.among(1, 2) and b.among(2)), "no truth value"),
        (lambda: dice.probability(((a == 1) & (b == 1)) or ~(a == 2)), "no truth value"),
        (lambda: dice.probability(sb.union(a == 1, b == 1) and a == 2), "no truth value"),
        (lambda: dice.probability((a or b) == 1), "no truth value"),
        (lambda: theta.update(sb.Binomial("n", theta), 2.5), "cannot be observed"),
        (lambda: X.update(sb.Normal(X, sd="s"), [1, math.inf]), "cannot be observed"),
        (
            lambda: dirichlet_weights.update(sb.Multinomial("n", dirichlet_weights), [[1, 1, 2], [1, 1, 1]]),
            "cannot be observed",
        ),
        (lambda: theta.update(sb.Bernoulli(theta), MASKED_ARRAY), "masked"),
        (lambda: sb.Experiment(MASKED_ARRAY), "masked"),
        (lambda: sb.BayesClassifier.fit(MASKED_ARRAY, [0, 1, 1]), "masked"),
        (lambda: sb.PolynomialFit([1, 2, 3], [1, 2, 3], 1).rms([1, 2, 3], MASKED_ARRAY), "masked"),
        (lambda: sb.BayesClassifier.fit([1, 2, 3, 5, 6], [0, 0, math.nan, 1, 1]), "row 2 .* missing"),
        (lambda: sb.BayesClassifier.fit([0.1, 0.1, 0.1, 5, 6], [0, 0, 0, 1, 1]), "constant in class 0"),
        (lambda: sb.Experiment({"a": r"1 - \sqrt{2}", "b": r"\sqrt{2}"}), "negative"),
    ],
)
def test_ambiguous_input_is_error(compute, message):
    with pytest.raises(sb.SymbayesError, match=message):
        compute()


def test_bar_operator_denotes_conditioning_in_formulas():
    assert sb.P((a == 1) | (b == 2)) == sb.parse(r"P(D_1 = 1 \mid D_2 = 2)")
    assert sb.Cov(X, Z) != sb.Cov(X, X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_covariance_accepts_numpy_matrix():
    assert np.asarray(sb.MultivariateNormal([0, 0], np.matrix([[2, 1], [1, 3]])).variance()).tolist() == [
        [2, 1],
        [1, 3],
    ]


def test_quantile_keeps_digits_in_tail_and_at_small_scale():
    assert X.quantile(1 - 1e-15) == pytest.approx(stats.norm.ppf(1 - 1e-15), rel=1e-10)
    assert sb.Normal(0, sd=1e-40).quantile(0.7) == pytest.approx(stats.norm.ppf(0.7) * 1e-40, rel=1e-10, abs=0)


def test_mode_is_found_at_narrow_peak():
    spike = sb.Continuous(r"0.99 + 0.01 \mathcal{N}(x \mid 0.123, 10^{-8})", (0, 1))
    assert float(spike.mode()) == pytest.approx(0.123)


def test_sample_covers_separate_peaks():
    mixture = r"0.6 \cdot \mathbb{1}[x < 1] + 0.4 \cdot \mathbb{1}[x > 99]"
    draws = sb.Continuous(mixture, (0, 100)).sample(40, seed=0)
    assert 8 < (draws > 99).sum() == (draws > 1).sum() < 24


def test_plot_signature_needs_no_matplotlib():
    assert "ax" in inspect.signature(X.plot).parameters
    script = (
        "import inspect, sys; sys.modules['matplotlib'] = None; import symbayes as sb\n"
        "list(map(inspect.signature, (sb.Normal.plot, sb.Die.plot_tree, sb.PolynomialFit.plot, sb.plot_fits)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
