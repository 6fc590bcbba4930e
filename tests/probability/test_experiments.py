import itertools
import math
import random
from fractions import Fraction

import pytest

from symbayes.coercion import parse, parse_with_assumptions
from symbayes.expr import LimitError, SymbayesError
from symbayes.probability import Coin, Die, Experiment, Urn, union
from symbayes.problems import derive
from symbayes.proof.conditions.enumeration import FiniteEnumerator

coin, die = Coin(), Die()
two_dice, urn = die**2, Urn({"red": 3, "blue": 2}, draws=2)
joint_table = Experiment({(0, 0): 0.1, (0, 1): 0.2, (1, 0): 0.3, (1, 1): 0.4}, name="X Y")
(d1, d2), (u1, u2), (X, Y) = two_dice, urn, joint_table
biased_coins, twenty_dice = Coin("p") ** 4, die**20

ANSWER_CASES = [
    (lambda: (coin * die).probability(coin == "head", die == 3), "1/12"),
    (lambda: (coin * die).probability(coin == "head", given=die == 3), "1/2"),
    (lambda: (coin * die).probability(union(coin == "head", die == 3)), "7/12"),
    (lambda: (coin * joint_table * die).probability(coin != "head", X == 1, die > Y), "19/60"),
    (lambda: die.probability(die % 2 == 0), "1/2"),
    (lambda: die.probability(die.where(lambda face: face % 2 == 0), given=die > 3), "2/3"),
    (lambda: die.probability(die == 7), "0"),
    (lambda: die.probability(r"2 \le D < 5"), "1/2"),
    (die.mean, "7/2"),
    (die.variance, "35/12"),
    (lambda: two_dice.probability(d1 + d2 == 7), "1/6"),
    (lambda: two_dice.probability(d1 == d2, given=two_dice.total > 9), "1/3"),
    (lambda: two_dice.mean(abs(d1 - d2)), "35/18"),
    (lambda: urn.probability(u1 == "red", given=u2 == "red"), "1/2"),
    (lambda: urn.marginal(u2)["blue"], "2/5"),
    (lambda: (Urn({"red": 3, "blue": 2}) ** 2).probability(r"U_1 = U_2"), "13/25"),
    (lambda: joint_table.marginal(X, given=Y == 1)[1], "2/3"),
    (lambda: biased_coins.probability(biased_coins.count("head") == 1), "4 p (1 - p)^3"),
    (lambda: Experiment({"a": "u", "b": "v"}).marginal()["a"], "u / (u + v)"),
    (lambda: Experiment({1: 1 / 3, 2: 2 / 3}).mean(), "5/3"),
    (lambda: Experiment("mississippi").marginal()["s"], "4/11"),
    (lambda: twenty_dice.probability(twenty_dice.count(6) >= 1), "1 - (5/6)^{20}"),
    (lambda: twenty_dice.probability(twenty_dice.total <= 21), "21 / 6^{20}"),
]


@pytest.mark.parametrize(("query", "expected"), ANSWER_CASES, ids=[expected for _, expected in ANSWER_CASES])
def test_derivation_result_matches_answer(query, expected):
    answer = query()
    assert answer == expected
    assert answer != f"{expected} + 1/100"
    assert answer == answer.derivation.result
    assert answer.derivation.steps
    answer.derivation.replay()


def test_derivation_has_conventional_steps():
    joint = (coin * die).probability(coin == "head", die == 3).derivation
    lines = [r"P(C = \text{head}) P(D = 3)", r"\frac{1}{2} \cdot \frac{1}{6}", r"\frac{1}{12}"]
    assert [step.expr for step in joint.steps] == list(map(parse, lines))
    lines = ["P(D = 2) + P(D = 4) + P(D = 6)", "1/6 + 1/6 + 1/6", "1/2"]
    assert [step.expr for step in die.probability(die.among(2, 4, 6)).derivation.steps] == list(map(parse, lines))


def test_answers_are_reduced_and_composable():
    assert (urn.probability(u1 == "red", given=u2 == "red").result, repr(joint_table.probability(X == 1))) == (
        parse("1/2"),
        "0.7",
    )
    assert die.mean("D^2") - die.mean() ** 2 == die.variance() > 2.9
    assert (1 - die.probability(die > 4)).derivation.result == parse("2/3")


def test_twenty_dice_match_inclusion_and_exclusion():
    ways = sum((-1) ** k * math.comb(20, k) * math.comb(69 - 6 * k, 19) for k in range(9))
    assert twenty_dice.probability(twenty_dice.total == 70).fraction == Fraction(ways, 6**20)


def test_random_events_match_enumeration():
    rng, three_dice = random.Random(0), Die(4) ** 3
    predicates = [
        lambda a, b, c: a + b > c,
        lambda a, b, c: a * c == b + 1,
        lambda a, b, c: abs(a - c) <= 1,
        lambda a, b, c: (a + b + c) % 3 != 0,
        lambda a, b, c: a / b < c - 1,
        lambda a, b, c: b**2 >= 2 * a,
    ]
    for _ in range(20):
        first, second, third = rng.sample(predicates, 3)
        rolls = itertools.product(range(1, 5), repeat=3)
        expected = sum((first(*roll) and not second(*roll)) or third(*roll) for roll in rolls)
        assert three_dice.probability(union(first(*three_dice) & ~second(*three_dice), third(*three_dice))) == Fraction(
            expected, 64
        )


def test_independent_detects_dependence():
    assert (coin * die).independent(coin, die)
    assert two_dice.independent(d1 == 3, two_dice.total == 7)
    assert not two_dice.independent(d1 == 3, two_dice.total == 8)
    assert not two_dice.independent(d1, two_dice.total)
    dependent = urn.independent(u1 == "red", u2 == "red")
    assert (bool(dependent), dependent.joint, dependent.product) == (False, Fraction(3, 10), Fraction(9, 25))
    assert dependent.product.derivation.result == parse("9/25")


FAIR_BIT_ASSUMPTIONS = [
    "P(X = 0) = 1/2",
    "P(X = 1) = 1/2",
    "P(Y = 0) = 1/2",
    "P(Y = 1) = 1/2",
    "P(Z = 0) = 1/2",
    "P(Z = 1) = 1/2",
]


@pytest.mark.parametrize(
    ("event", "given", "is_enumerable"),
    [
        ("X + Y = 1", [*FAIR_BIT_ASSUMPTIONS, r"X \perp Y"], True),
        ("X + Y = 1", FAIR_BIT_ASSUMPTIONS, False),
        ("X + Y = 1", [*FAIR_BIT_ASSUMPTIONS, r"X \perp Y \mid Z"], False),
        ("X + Y + Z = 1", [*FAIR_BIT_ASSUMPTIONS, r"X, Y, Z \text{ independent}"], True),
        ("X + Y + Z = 1", [*FAIR_BIT_ASSUMPTIONS, r"X \perp Y", r"X \perp Z", r"Y \perp Z"], False),
        ("X > 0", FAIR_BIT_ASSUMPTIONS[:2], True),
        ("X > 0", FAIR_BIT_ASSUMPTIONS[:1], False),
        ("X > c", FAIR_BIT_ASSUMPTIONS[:2], False),
    ],
)
def test_enumeration_requires_determined_joint_distribution(event, given, is_enumerable):
    (formula,), context, _ = parse_with_assumptions(event, given=given)
    assert (FiniteEnumerator.from_expr(formula, context) is not None) == is_enumerable


def test_derive_enumerates_latex_tables():
    assert derive("P(X + Y = 1)", given=[*FAIR_BIT_ASSUMPTIONS[:4], r"X \perp Y"]).result == parse("1/2")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Experiment({"a": 0.5, "b": 0.4}), "add up to 0.9"),
        (lambda: Experiment({"a": 2, "b": -1}), "'b' is negative"),
        (lambda: Experiment({"a": 0}), "add up to 0"),
        (lambda: Experiment([]), "list of outcomes"),
        (lambda: Experiment({(1, 2): 1}), "one value for each"),
        (lambda: Experiment([None]), "None"),
        (lambda: Coin(1.2), "p must be a number between"),
        (lambda: Die(0), "sides"),
        (lambda: Urn({"red": 1}, draws=2), "cannot draw 2 from 1"),
        (lambda: die * Die(), "another name"),
        (lambda: die**0, "repetitions must be"),
        (lambda: coin == "heads", "never 'heads'"),
        (lambda: coin.probability(r"C = \text{edge}"), "edge is not an outcome"),
        (lambda: coin.probability(die == 3), "D is not a variable"),
        (lambda: die.probability(die == 1, given=die > 6), "probability is 0"),
        (lambda: die.probability(die + 1), "not an event"),
        (lambda: die.mean(1 / (die - 1)), "cannot evaluate"),
        (coin.mean, "not numbers"),
        (lambda: two_dice > 3, "several variables"),
    ],
)
def test_experiment_rejects_invalid_input(build, message):
    with pytest.raises(SymbayesError, match=message):
        build()


def test_enumeration_over_budget_raises_limit_error(monkeypatch):
    monkeypatch.setattr("symbayes.proof.conditions.enumeration.MAX_VISITED_OPERANDS", 50_000)
    with pytest.raises(LimitError):
        twenty_dice.probability(
            *(
                a != b
                for a, b in itertools.combinations(twenty_dice.variables[::-1], 2)
                if a is not twenty_dice.variables[-1]
            ),
            twenty_dice.total > 3,
        )
