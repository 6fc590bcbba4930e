"""The targeted search over degenerate distributions, which runs for claims that have no proof."""

import random
from pathlib import Path

import pytest
from flint import fmpq

from symbayes.expr import get_rational
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.model_finder.probability.construction.linear_weights import find_vertex, satisfies_equations
from symbayes.parsing import parse_formulas

EXPECTED_STATUSES = {"T": SearchStatus.PASSED, "F": SearchStatus.FALSIFIED, "?": SearchStatus.UNDECIDED}
CASE_LINES = Path(__file__).with_name("edge_cases.txt").read_text(encoding="utf-8").splitlines()
LABELED_CASES = [tuple(line.split(maxsplit=1)) for line in CASE_LINES if line and not line.startswith("#")]


def search_claim(text, *, is_targeted=True):
    claim, *assumptions = text.split(" ;; ")
    parsed = parse_formulas([claim], assumptions)
    return find_counterexample(
        parsed.formulas[0], parsed.context, is_proved=(lambda variables: False) if is_targeted else None
    )


@pytest.mark.parametrize(("label", "text"), LABELED_CASES)
def test_targeted_search_returns_labeled_status(label, text):
    result = search_claim(text)
    assert result.status == EXPECTED_STATUSES[label], result.reason
    assert (result.counterexample is not None) == (label == "F")


@pytest.mark.parametrize(
    "text",
    [
        r"P(X = E[X]) = 0 ;; \operatorname{Var}(X) > 0",
        r"X + Y \sim N(0, 2) ;; X \sim N(0, 1) ;; Y \sim N(0, 1) ;; \operatorname{Cov}(X, Y) = 0",
        r"X \sim N(0, 1) ;; E[X] = 0 ;; \operatorname{Var}(X) = 1",
    ],
)
def test_generic_search_uses_no_degenerate_distribution(text):
    assert search_claim(text, is_targeted=False).status != SearchStatus.FALSIFIED


def test_counterexample_table_reproduces_both_sides():
    counterexample = search_claim(r"P(X \ge 100 E[X]) \le 0.001 ;; X \ge 0 ;; E[X] > 0").counterexample
    (table,) = counterexample.tables
    rows = [[get_rational(cell) for cell in row] for row in table.rows]
    mean = sum(value * weight for value, weight in rows)
    assert sum(weight for _, weight in rows) == 1
    assert min(value for value, _ in rows) >= 0 < mean
    assert sum(weight for value, weight in rows if value >= 100 * mean) == get_rational(counterexample.left)


def test_counterexample_shows_random_sign_of_coupling():
    text = r"E[X^2 Y^2] = 1 ;; X \sim N(0, 1) ;; Y \sim N(0, 1) ;; \operatorname{Cov}(X, Y) = 0"
    counterexample = search_claim(text).counterexample
    (table,) = counterexample.tables
    (same, same_probability), (opposite, opposite_probability) = table.rows
    assert {str(table.header[0]), str(same)} == {"X", "Y"}
    assert opposite == -same
    assert get_rational(same_probability) == get_rational(opposite_probability) == 0.5
    assert get_rational(counterexample.left) == 3


@pytest.mark.parametrize("seed", range(20))
def test_find_vertex_satisfies_equations_with_minimal_support(seed):
    rng = random.Random(seed)
    counts = [rng.randint(1, 30) for _ in range(rng.randint(4, 12))]
    weights = [fmpq(count, sum(counts)) for count in counts]
    rows = []
    for _ in range(rng.randint(1, 2)):
        values = [rng.randint(-3, 3) for _ in weights]
        mean = sum(value * weight for value, weight in zip(values, weights, strict=True))
        rows.append({index: value - mean for index, value in enumerate(values)})
    vertex = find_vertex(rows, weights, rng)
    assert sum(vertex) == 1
    assert min(vertex) >= 0
    assert satisfies_equations(rows, vertex)
    assert sum(map(bool, vertex)) <= len(rows) + 1
