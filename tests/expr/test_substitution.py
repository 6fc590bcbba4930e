import pickle

import pytest

from symbayes.expr import Sym, SymbayesError, get_free_variables, normalize_bound_variables, substitute
from symbayes.parsing import parse, parse_context
from symbayes.printing import format_latex


@pytest.mark.parametrize(
    ("text", "variable", "value", "expected"),
    [
        (r"x + x_i", "x", "2", r"2 + x_i"),
        (r"\sum_{k=1}^n a k", "a", "k", r"\sum_{j=1}^n k j"),
        (r"\sum_{k=1}^k k", "k", "3", r"\sum_{k=1}^3 k"),
        (r"\lVert \mathbf{w} \rVert w_j", r"\mathbf{w}", r"\mathbf{v}", r"\lVert \mathbf{v} \rVert v_j"),
        (r"\frac{d}{dx} x^2", "x", "3", r"\left. \frac{d}{dx} x^2 \right\rvert_{x = 3}"),
        (r"\frac{d}{dx} x^2", "x", "t", r"\frac{d}{dt} t^2"),
        (r"\frac{d}{dx} a x", "a", "x", r"\left. \frac{d}{dx'} (x x') \right\rvert_{x' = x}"),
    ],
)
def test_substitution_never_captures(text, variable, value, expected):
    assert format_latex(substitute(parse(text), {parse(variable): parse(value)})) == expected


def test_free_variables_exclude_bound_indices():
    assert list(map(format_latex, get_free_variables(parse(r"\sum_{i=1}^n a x_{ij}")))) == ["a", "x_{ij}", "j", "n"]


def test_alpha_normalization_keeps_marginal_variables():
    assert normalize_bound_variables(parse(r"\sum_x f(x)")) == normalize_bound_variables(parse(r"\sum_y f(y)"))
    assert normalize_bound_variables(parse(r"\sum_x x p(x)")) != normalize_bound_variables(parse(r"\sum_y y p(y)"))


@pytest.mark.parametrize(
    ("assumptions", "defined_variables"),
    [
        (["a = b + 1", "b = 2"], ["a", "b"]),
        (["a = b + 1", "b = 2 a"], ["a"]),
        (["a = 1", "a = c"], ["a"]),
        ([r"A = A^\top"], []),
        ([r"A_{ij} = 0, \quad i \ne j"], []),
        ([r"a_i = 0, \quad i = 1, \dots, n"], ["a_i"]),
        ([r"\mathbf{w} = (w_0, \dots, w_M)^\top"], []),
    ],
)
def test_definitions_exclude_repeated_and_circular_equations(assumptions, defined_variables):
    assert [
        format_latex(definition.target) for definition in parse_context(assumptions).definitions
    ] == defined_variables


def test_definition_unfolds_for_any_argument():
    assumptions = [r"y(x, w) = \sum_{j=0}^M w_j x^j"]
    assert (
        format_latex(parse_context(assumptions).expand_definitions(parse(r"y(x_j, \mathbf{v})", assumptions)))
        == r"\sum_{k=0}^M v_k x_j^k"
    )


def test_python_operators_match_parsed_trees():
    a, x = Sym("a"), Sym("x")
    assert a * x[1] ** 2 - 0.5 == parse("a x_1^2 - 0.5")
    assert pickle.loads(pickle.dumps(a + x)) == a + x
    with pytest.raises(SymbayesError, match="truth value"):
        _ = 0 < x < 1
