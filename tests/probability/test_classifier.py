from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_iris, load_wine
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from symbayes.expr import SymbayesError
from symbayes.probability import BayesClassifier, MultivariateNormal, Normal, Poisson

CLASS_AND_EVIDENCE_COUNTS = {"red": 60, "blue": 30}, {"red": 1, "blue": 3}
WEATHER_FEATURE_COUNTS = {
    "play": [{"sun": 2, "cloud": 4, "rain": 3}, {"calm": 6, "wind": 3}],
    "stay": [{"sun": 3, "rain": 2}, {"calm": 2, "wind": 3}],
}


def get_fractions(answers):
    return [answer.fraction for answer in answers.values()]


def test_classification_distinguishes_scores_from_posteriors():
    classification = BayesClassifier.from_counts(*CLASS_AND_EVIDENCE_COUNTS).classify()
    assert get_fractions(classification.scores) == [Fraction(1, 90), Fraction(3, 90)]
    assert get_fractions(classification.posteriors) == [Fraction(1, 4), Fraction(3, 4)]
    assert (classification.evidence, classification.decision, classification.is_tie) == (Fraction(4, 90), "blue", False)
    assert repr(classification).splitlines()[2].split() == ["blue", "30/90", "3/30", "3/90", "3/4"]


@pytest.mark.parametrize(
    ("classifier", "x"),
    [
        (BayesClassifier.from_counts(*CLASS_AND_EVIDENCE_COUNTS), None),
        (BayesClassifier({"a": 1, "b": 2, "c": 3}, {"a": 0.5, "b": 0.1, "c": 0}), None),
        (BayesClassifier({"ill": "q", "well": "1 - q"}, {"ill": "s", "well": "f"}), None),
        (BayesClassifier({"play": 9, "stay": 5}, WEATHER_FEATURE_COUNTS), ["sun", "wind"]),
        (BayesClassifier({0: 1, 1: 3}, {0: Normal(0, sd=0.1), 1: Normal(1, sd=1)}), 0.1),
    ],
)
def test_derivation_result_matches_answer(classifier, x):
    classification = classifier.classify(x)
    for answer in (classification.evidence, next(iter(classification.posteriors.values()))):
        assert answer == answer.derivation.result
        answer.derivation.replay()


def test_naive_bayes_multiplies_feature_tables():
    classifier = BayesClassifier({"play": 9, "stay": 5}, WEATHER_FEATURE_COUNTS)
    assert classifier.classify(["sun", "wind"]).posteriors["play"] == Fraction(10, 37)
    np.testing.assert_allclose(
        classifier.posteriors([["sun", "wind"], ["cloud", "calm"]]), [[10 / 37, 27 / 37], [1, 0]]
    )


def test_multivariate_posteriors_match_scipy():
    covariance = [[50, 30], [30, 90]]
    means = {"male": [175, 75], "female": [162, 60]}
    classifier = BayesClassifier(
        {"male": 0.4, "female": 0.6}, {c: MultivariateNormal(m, covariance) for c, m in means.items()}
    )
    x = np.array([[170, 70], [160, 50]])
    scores = np.transpose([stats.multivariate_normal(m, covariance).pdf(x) for m in means.values()]) * [0.4, 0.6]
    expected = scores / scores.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(classifier.posteriors(x), expected)
    assert float(classifier.classify([170, 70]).posteriors["male"]) == pytest.approx(expected[0, 0])
    assert list(classifier.predict(x)) == [classifier.classify(row).decision for row in x]


@pytest.mark.parametrize(
    ("loss", "expected_decision"),
    [
        ([[0, 1], [1, 0]], ("blue",)),
        ([[0, 1], [4, 0]], ("red",)),
        ([[0, 1], [3, 0]], ("red", "blue")),
        ({"guess": {"red": 1, "blue": 0}, "pass": {"red": 0.2, "blue": 0.2}}, ("pass",)),
    ],
)
def test_decision_minimizes_expected_loss(loss, expected_decision):
    assert BayesClassifier.from_counts(*CLASS_AND_EVIDENCE_COUNTS, loss=loss).classify().best == expected_decision
    tables = {"red": {"in": 1, "out": 59}, "blue": {"in": 3, "out": 27}}
    assert BayesClassifier(CLASS_AND_EVIDENCE_COUNTS[0], tables, loss).predict(["in"])[0] in expected_decision


def test_classification_reports_tie():
    classifier = BayesClassifier({"a": 1, "b": 1}, {"a": Normal(-1, sd=2), "b": Normal(2, sd=2)})
    assert classifier.classify(0.5001).decision == "b"
    assert "tie: a, b" in repr(classifier.classify(0.5))
    with pytest.raises(SymbayesError, match="tie between a and b"):
        _ = classifier.classify(0.5).decision


def make_wide_dataset():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=90)
    return rng.normal(size=(90, 2000)) * 5 + labels[:, None] / 50, labels


@pytest.mark.parametrize("data", [load_iris(return_X_y=True), load_wine(return_X_y=True), make_wide_dataset()])
@pytest.mark.parametrize("smoothing", [0, 0.01])
def test_fit_matches_gaussian_nb(data, smoothing):
    x, labels = data
    classifier, reference = (
        BayesClassifier.fit(x[::2], labels[::2], smoothing=smoothing),
        GaussianNB(var_smoothing=smoothing),
    )
    expected = reference.fit(x[::2], labels[::2]).predict_proba(x)
    np.testing.assert_allclose(classifier.posteriors(x), expected, rtol=1e-9, atol=1e-300)
    assert np.array_equal(classifier.predict(x), reference.predict(x))
    classification = classifier.classify(x[1])
    np.testing.assert_allclose([float(answer) for answer in classification.posteriors.values()], expected[1], rtol=1e-9)
    assert f"decision: {expected[1].argmax()}" in repr(classification)


def test_fit_matches_categorical_nb():
    rng = np.random.default_rng(0)
    x, labels = rng.integers(4, size=(40, 5)), rng.integers(3, size=40)
    classifier = BayesClassifier.fit(x, labels, model="categorical", smoothing=0.5)
    np.testing.assert_allclose(classifier.posteriors(x), CategoricalNB(alpha=0.5).fit(x, labels).predict_proba(x))


EQUAL_WEIGHTS = {"a": 1, "b": 1}
POISSON_CLASSIFIER = BayesClassifier(EQUAL_WEIGHTS, {"a": Poisson(1), "b": Poisson(2)})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: POISSON_CLASSIFIER.classify(-1), "evidence is 0"),
        (lambda: POISSON_CLASSIFIER.posteriors([1, -1]), "row 1 has no posterior"),
        (lambda: BayesClassifier({"a": 1, "b": 0}, {"a": 0, "b": 1}).classify(), "evidence is 0"),
        (POISSON_CLASSIFIER.classify, "needs an observation"),
        (lambda: BayesClassifier(EQUAL_WEIGHTS, EQUAL_WEIGHTS).classify(3), "without x"),
        (lambda: BayesClassifier(EQUAL_WEIGHTS, {"a": 1}), "same classes"),
        (lambda: BayesClassifier({"a": 0.5, "b": 0.6}, EQUAL_WEIGHTS), "add up to 1.1"),
        (lambda: BayesClassifier(EQUAL_WEIGHTS, {"a": Poisson(1), "b": Normal(0, sd=1)}), "discrete in all"),
        (lambda: BayesClassifier(EQUAL_WEIGHTS, {"a": Poisson(1), "b": 0.5}), "likelihood of 'b'"),
        (lambda: BayesClassifier(EQUAL_WEIGHTS, EQUAL_WEIGHTS, loss=[[0, 1]]), "a row for each"),
        (lambda: BayesClassifier(EQUAL_WEIGHTS, {"a": "u", "b": "v"}).classify().decision, "depends on u"),
        (
            lambda: BayesClassifier({"play": 9, "stay": 5}, WEATHER_FEATURE_COUNTS).classify("sun"),
            "expected 2 features",
        ),
        (lambda: BayesClassifier.from_counts(EQUAL_WEIGHTS, {"a": 2, "b": 0}), "'a' needs"),
        (lambda: BayesClassifier.fit([[1], [1], [2], [3]], list("aabb")), "feature 0 is constant in class 'a'"),
        (lambda: BayesClassifier.fit([[1], [np.nan]], list("ab")), "row 1"),
        (lambda: BayesClassifier.fit([[1], [2]], list("abc")), "one label for each row"),
        (lambda: BayesClassifier.fit([["x"], ["y"]], list("ab")), "categorical"),
        (lambda: BayesClassifier.fit(*load_iris(return_X_y=True)).posteriors([[1, 2]]), "4 features"),
    ],
)
def test_classifier_rejects_invalid_input(build, message):
    with pytest.raises(SymbayesError, match=message):
        build()
