"""The joint tables of counterexamples, recomputed independently, and the weight solver behind them."""

import random
from fractions import Fraction
from math import comb

import pytest
from flint import fmpq

from symbayes.expr import Sym, get_operands, get_rational
from symbayes.model_finder import find_counterexample
from symbayes.model_finder.probability.construction.linear_weights import satisfies_equations, solve_weights
from symbayes.parsing import parse_formulas

A, B, C = map(Sym, "ABC")


def search_counterexample(claim, *assumptions):
    parsed = parse_formulas([claim], assumptions)
    return find_counterexample(parsed.formulas[0], parsed.context).counterexample


def get_probability(table, *events):
    return sum(get_rational(row[-1]) for row in table.rows if set(events) <= set(get_operands(row[0], "and")))


def test_counterexample_has_pairwise_but_not_mutual_independence():
    counterexample = search_counterexample("P(ABC) = P(A) P(B) P(C)", r"A \perp B", r"A \perp C", r"B \perp C")
    (table,) = counterexample.tables
    assert get_probability(table) == 1
    for first, second in ((A, B), (A, C), (B, C)):
        assert get_probability(table, first, second) == get_probability(table, first) * get_probability(table, second)
    assert get_rational(counterexample.left) == get_probability(table, A, B, C)
    assert (
        get_rational(counterexample.right)
        == get_probability(table, A) * get_probability(table, B) * get_probability(table, C)
        != get_rational(counterexample.left)
    )


def test_joint_table_has_assumed_probabilities():
    (table,) = search_counterexample(r"P(B \mid A) = 0.9", r"P(A \mid B) = 0.9", "P(B) = 0.01").tables
    assert (get_probability(table, B), get_probability(table, A, B)) == (Fraction(1, 100), Fraction(9, 1000))


def test_joint_table_has_assumed_zero_covariance():
    (table,) = search_counterexample("E[X^2 Y] = E[X^2] E[Y]", r"\operatorname{Cov}(X, Y) = 0").tables
    rows = [[get_rational(cell) for cell in row] for row in table.rows]

    def compute_moment(i, j):
        return sum(x**i * y**j * weight for x, y, weight in rows)

    assert compute_moment(0, 0) == 1
    assert compute_moment(1, 1) == compute_moment(1, 0) * compute_moment(0, 1)
    assert compute_moment(2, 1) != compute_moment(2, 0) * compute_moment(0, 1)


@pytest.mark.parametrize(
    "claim",
    [r"\operatorname{Var}(X + Y) = \operatorname{Var}(X) + \operatorname{Var}(Y)", r"p(x \mid y) = p(y \mid x)"],
)
def test_joint_table_has_few_rows_and_small_denominators(claim):
    (table,) = search_counterexample(claim).tables
    assert len(table.rows) <= 4
    assert all(get_rational(cell).denominator <= 10 for row in table.rows for cell in row)


@pytest.mark.parametrize("seed", range(20))
def test_solve_weights_finds_positive_solution(seed):
    rng = random.Random(seed)
    count = rng.randint(3, 12)
    solution, initial_weights = ([fmpq(rng.randint(1, 30)) for _ in range(count)] for _ in range(2))
    rows = []
    for _ in range(rng.randint(1, count - 1)):
        values = [rng.randint(-3, 3) for _ in range(count)]
        average = sum(value * weight for value, weight in zip(values, solution, strict=True)) / sum(solution)
        rows.append({index: value - average for index, value in enumerate(values)})
    weights = solve_weights(rows, [weight / sum(initial_weights) for weight in initial_weights], (10, 1000))
    assert sum(weights) == 1
    assert min(weights) > 0
    assert satisfies_equations(rows, weights)


def test_solve_weights_rejects_negative_solution():
    first_row, second_row = (
        {0: fmpq(1, 2), 1: fmpq(-1, 2), 2: fmpq(-1, 2)},
        {0: fmpq(7, 10), 1: fmpq(7, 10), 2: fmpq(-3, 10)},
    )
    assert solve_weights([first_row, second_row], [fmpq(1, 3)] * 3, (10,)) is None


@pytest.mark.parametrize("degree", range(1, 7))
def test_moment_of_sum_of_named_distributions_is_exact(degree):
    assumptions = (r"X \sim \mathrm{Bin}(3, 1/4)", r"Y \sim \mathcal{U}(0, 1)", r"X \perp Y")
    masses = {k: Fraction(comb(3, k) * 3 ** (3 - k), 64) for k in range(4)}
    expected = sum(
        mass * Fraction((k + 1) ** (degree + 1) - k ** (degree + 1), degree + 1) for k, mass in masses.items()
    )
    assert get_rational(search_counterexample(f"E[(X + Y)^{degree}] = 0", *assumptions).left) == expected
