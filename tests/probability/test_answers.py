"""Answers, which come from the distribution table, agree with their derivations, which start from the density."""

from fractions import Fraction

import numpy as np
import pytest

import symbayes as sb

DISTRIBUTION_CASES = [
    sb.Binomial(10, 0.3),
    sb.Poisson(3),
    sb.Geometric(0.5, counts="failures"),
    sb.DiscreteUniform(1, 6),
    sb.Uniform(0, 4),
    sb.Normal(1, sd=2),
    sb.Gamma(2, rate=3),
    sb.Laplace(0, 1),
    sb.Continuous("x / 8", (0, 4)),
]
QUERY_CASES = {
    "mean": lambda X: X.mean(),
    "variance": lambda X: X.variance(),
    "mgf": lambda X: X.mgf(),
    "probability": lambda X: X.probability((X > 1) & (X <= 3)),
}


@pytest.mark.parametrize("query", QUERY_CASES)
@pytest.mark.parametrize("distribution", DISTRIBUTION_CASES, ids=repr)
def test_derivation_result_matches_answer(distribution, query):
    answer = QUERY_CASES[query](distribution)
    assert answer.derivation.start == answer.question
    assert sb.lambdify("t", answer.derivation)(0.25) == pytest.approx(sb.lambdify("t", answer)(0.25), rel=1e-9)


def test_moments_accept_formula_in_variable():
    X = sb.Normal(1, sd=2)
    assert (X.mean(X**2), X.variance(2 * X + 1), X.sd(), X.sd(3 * X), X.mean("e^X")) == (5, 16, 2, 6, "e^3")
    assert X.mean(X**2).derivation.result == sb.parse("5")
    assert sb.Die().sd() ** 2 == Fraction(35, 12)
    assert sb.Exponential(rate=1).median() == pytest.approx(0.693147, abs=1e-6)


def test_symbolic_tail_uses_complement():
    X = sb.Binomial("n", "p")
    assert "1 − (1 − p)ⁿ" in str(X.probability(X >= 1))


def test_probability_accepts_outcomes_and_sets():
    die = sb.Die()
    assert (sb.Coin(0.3).probability("head"), die.probability(3)) == (Fraction(3, 10), Fraction(1, 6))
    assert die.probability({2, 4, 6}, given=range(4, 7)) == Fraction(2, 3)
    assert sb.Urn(["red", "red", "blue"]).probability("red") == Fraction(2, 3)


def test_experiments_accept_numpy_values():
    two = np.int64(2)
    dice, urn = sb.Die(two) ** two, sb.Urn({"red": two, "blue": 1}, draws=two)
    assert dice.probability(dice.total == 3) == Fraction(1, 2)
    assert urn.probability(urn.count("red") == 2) == Fraction(1, 3)
    assert sb.Experiment(np.array([[1, 2], [3, 4]]), name="X,Y").mean("X Y") == 7


def test_answer_supports_numeric_operators():
    X, die = sb.Binomial(4, 0.5), sb.Die(2)
    assert (-X.mean(), abs(1 - X.mean()), 3 ** X.mean(), int(X.mean()), die.mean(2**die)) == (-2, 1, 9, 2, 3)
    assert X.pmf(4)
    assert not X.pmf(5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.Normal(0, 2), "write variance=2 or sd=2"),
        (lambda: sb.LogNormal(0, 2), "write variance=2 or sd=2"),
        (lambda: sb.Gamma(2, 3), "write rate=3 or scale=3"),
        (lambda: sb.Exponential(2, rate=2), "write rate=2 or scale=2"),
        (lambda: sb.Urn(5), "list of outcomes"),
        (lambda: sb.Experiment({}), "list of outcomes"),
        (lambda: sb.Coin([0.5, 0.5]), "a number between"),
        (lambda: sb.Poisson(1).sample(seed=-1), "seed must be"),
        (lambda: sb.BayesClassifier.from_counts([60, 30], [1, 3]), "must be dictionaries"),
        (lambda: sb.Experiment(6), "list of outcomes"),
        (lambda: (2 * sb.Poisson(1)).mean(), "no known distribution"),
        (lambda: sb.Cauchy(0, 1).mean("2 X"), "diverges|exist"),
        (lambda: sb.Normal(1, sd=1).mean("1 / X"), "diverges|exist"),
        (lambda: sb.Poisson(1).mean("X Y"), r"X Y"),
        (lambda: sb.MultivariateNormal([0, 0], 2).sd(), "array"),
    ],
)
def test_invalid_input_raises_error(call, message):
    with pytest.raises(sb.SymbayesError, match=message):
        call()


STANDARD_NORMAL, POISSON_VARIABLE = sb.Normal(0, sd=1), sb.Poisson(3)


@pytest.mark.parametrize(
    ("left", "right", "sign"),
    [
        (STANDARD_NORMAL.tail(40), 0, 1),
        (STANDARD_NORMAL.tail(41), STANDARD_NORMAL.tail(40), -1),
        (STANDARD_NORMAL.cdf(10), 1, -1),
        (STANDARD_NORMAL.tail(1), STANDARD_NORMAL.cdf(-1), 0),
        (POISSON_VARIABLE.tail(30), 0, 1),
        (POISSON_VARIABLE.tail(101), POISSON_VARIABLE.tail(100), -1),
        (sb.Uniform(0, 3).cdf(1), 1 / 3, 0),
        (sb.Uniform(0, 3).cdf(1), 0.3333, 1),
        (sb.Exponential(rate=1).mgf(2), 10**9, 1),
    ],
    ids=lambda _: "",
)
def test_answer_comparison_exceeds_float_precision(left, right, sign):
    assert (left < right, left <= right, left >= right, left > right) == (sign < 0, sign <= 0, sign >= 0, sign > 0)


def test_order_holds_beyond_float_range():
    assert POISSON_VARIABLE.tail(300) > POISSON_VARIABLE.tail(301) > 0


def test_small_answer_prints_with_sign():
    assert (str(POISSON_VARIABLE.tail(30)), str(-POISSON_VARIABLE.tail(30))) == ("≈ 4.125 · 10⁻²¹", "≈ −4.125 · 10⁻²¹")


def test_rational_answer_equals_nearest_float():
    answer = sb.Uniform(0, 1).probability("0.1 < X < 0.3")
    assert answer == 0.2
    assert answer != 0.2000001


@pytest.mark.parametrize(("name", "query"), [("X", "3 + 4"), ("Y", r"\mathbb{E}[X] + \mathbb{E}[Y]")])
def test_combined_answer_separates_same_named_variables(name, query):
    answer = POISSON_VARIABLE.mean() + sb.Poisson(4, name=name).mean()
    assert answer.question == sb.parse(query)
    assert answer.result == answer.derivation.result == sb.parse("7")


def test_range_set_contains_only_integers():
    X = sb.DiscreteUniform(1, 10)
    assert X.probability(r"X \in \{2, \dots, 4\}") == Fraction(3, 10)
    assert X.probability(r"X \notin \{2, \dots, 4\}") == Fraction(7, 10)
    with pytest.raises(sb.SymbayesError, match="not a combination of bounds"):
        X.probability(r"X / 2 \in \{2, \dots, 4\}")


def test_zero_median_is_exact():
    assert STANDARD_NORMAL.median() == 0
    assert sb.Normal(1e-20, sd=1e-22).median() == pytest.approx(1e-20, rel=1e-9, abs=0)


def test_update_accepts_irrational_prior_parameter():
    rate = sb.Gamma(r"\sqrt{2}", rate=1, name="r")
    assert rate.update(sb.Poisson(rate), [1, 2]).mean() == r"\frac{\sqrt{2} + 3}{3}"


def test_independent_accepts_outcome_sets():
    assert sb.Die().independent({2, 4, 6}, {1, 2})
    assert not sb.Die().independent({2, 4, 6}, {1, 2, 3})
