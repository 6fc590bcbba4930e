"""Export the objects of the Python modelling API."""

import json

import pytest

import symbayes as sb

SAMPLE_CLASSIFICATION = sb.BayesClassifier.from_counts({"red": 60, "*blue*": 30}, {"red": 1, "*blue*": 3}).classify()
X = sb.Normal(0, sd=1)


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (X, "X ∼ 𝒩(0, 1)"),
        (X.cdf(1), "P(X ≤ 1) = Φ(1) ≈ 0.841345"),
        (sb.Die().mean(), "𝔼[D] = 7/2"),
        (sb.Coin(), "P(C = head) = ½"),
        (SAMPLE_CLASSIFICATION, "red 60/90 1/60 1/90 1/4"),
        (sb.catalogue()["bayes"], "Product rule"),
    ],
)
def test_export_prints_full_statement(obj, expected):
    assert expected in " ".join(sb.export(obj).split())
    for format in ("markdown", "github", "latex", "tex", "beamer", "html", "json"):
        assert sb.export(obj, format) != sb.export("x", format)


def test_markdown_escapes_class_name():
    assert "*blue*" not in sb.export(SAMPLE_CLASSIFICATION, "markdown")


def test_json_contains_classification():
    data = json.loads(sb.export(SAMPLE_CLASSIFICATION, "json"))
    assert (data["posteriors"]["red"], data["best"]) == (r"\frac{1}{4}", ["*blue*"])


def test_latex_returns_value_of_answer():
    assert sb.latex(X.cdf(1)) == r"\Phi(1)"
