"""LaTeX and Unicode output, and the round trip through the parser."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    UNSPECIFIED_DOMAIN,
    Num,
    Op,
    Sym,
    make_conjunction,
    make_op,
    normalize_bound_variables,
)
from symbayes.parsing import parse
from symbayes.printing import NotationStyle, format_latex, format_unicode

CANONICAL_FORMULAS = [
    r"\frac{P(A \mid B_j) P(B_j)}{\sum_{k=1}^N P(A \mid B_k) P(B_k)}",
    r"(\Phi^\top \Phi + \lambda \mathbf{I})^{-1} \Phi^\top \mathbf{t}",
    r"\frac{1}{2} \sum_{n=1}^N (y(x_n, \mathbf{w}) - t_n)^2 + \frac{\lambda}{2} \lVert \mathbf{w} \rVert^2",
    r"\sum_{j=0}^M (A_{ij} + \lambda \delta_{ij}) w_j = T_i",
    r"\left( \sum_{i=1}^n x_i \right) \log \lambda",
    r"k \log p + (n - k) \log(1 - p)",
    r"\mathbb{E}[X^2] - \mathbb{E}[X]^2",
    r"\frac{\partial \ell}{\partial \sigma^2}",
    r"B_1, \dots, B_N \text{ partition } S",
    r"m_{i \to j} + T_{X \to Y} + k_{**}",
    r"\sum_{x_1, \dots, x_n} p(x_1, \dots, x_n)",
    r"\frac{60}{90} \cdot \frac{1}{60}",
]


@pytest.mark.parametrize("text", CANONICAL_FORMULAS)
def test_printer_reproduces_canonical_formula(text):
    assert format_latex(parse(text)) == text


def test_printer_applies_notation_style():
    style = NotationStyle(probability=r"\Pr", brackets="[]", transpose="T")
    assert format_latex(parse(r"P(A) x^\top x"), style) == r"\Pr[A] x^T x"


def test_highlight_preserves_parsed_tree():
    tree = parse("a - b c")
    marked = format_latex(tree, highlight=(1,))
    assert "color" in marked
    assert parse(marked) == tree


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\frac{1}{2} \lVert \mathbf{w} \rVert^2", "½ ‖w‖²"),
        (r"\frac{a + b}{2 c} - \frac{x}{y} z", "(a + b) / (2 c) − (x/y) z"),
        (r"\lambda \frac{2}{x} + \frac{d}{dx} \frac{1}{x}", "λ (2/x) + d/dx (1/x)"),
        (r"\sum_{k=1}^n P(A \mid B_k)", "∑ₖ₌₁ⁿ P(A | Bₖ)"),
    ],
)
def test_format_unicode_returns_expected_text(text, expected):
    assert format_unicode(parse(text)) == expected


I, N = Sym("i"), Sym("n")  # noqa: E741
LEAF_STRATEGY = st.sampled_from(
    [
        *map(Sym, "abxyλ"),
        Sym("x", accent="bar"),
        Sym("w", label="ML"),
        Sym("z")[I],
        Sym("z")[2],
        Num(2),
        Num(17),
        make_op("pi"),
    ]
)
EVENT_STRATEGY = st.recursive(
    st.sampled_from([Sym("A"), Sym("B")[I]]),
    lambda child_strategy: (
        child_strategy.map(lambda event: ~event)
        | st.tuples(child_strategy, child_strategy).map(lambda pair: Op("or", pair))
    ),
    max_leaves=3,
)
PROBABILITY_STRATEGY = st.builds(
    lambda a, b: make_op("prob", Sym("P"), make_conjunction(a), b),
    EVENT_STRATEGY,
    EVENT_STRATEGY.map(make_conjunction) | st.just(EMPTY_CONJUNCTION),
)


def extend_strategy(child_strategy):
    unary = st.sampled_from(["neg", "sqrt", "exp", "log", "abs", "sin", "factorial", "gamma", "floor"])
    return st.one_of(
        st.builds(make_op, unary, child_strategy),
        st.builds(make_op, st.sampled_from(["div", "pow", "binom"]), child_strategy, child_strategy),
        st.builds(
            Op, st.sampled_from(["add", "mul", "max"]), st.lists(child_strategy, min_size=2, max_size=3).map(tuple)
        ),
        st.builds(
            make_op,
            st.sampled_from(["sum", "prod"]),
            st.just(I),
            child_strategy,
            st.sampled_from([make_op("range", 1, N), UNSPECIFIED_DOMAIN]),
        ),
        st.builds(
            lambda body, end: make_op("integral", Sym("t"), body, make_op("interval", 0, end)),
            child_strategy,
            child_strategy,
        ),
        st.builds(lambda body: make_op("deriv", body, Sym("x")), child_strategy),
        st.builds(lambda body: make_op("expect", body, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION), child_strategy),
        st.builds(lambda left, right: Sym("f")(left, right), child_strategy, child_strategy),
    )


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAF_STRATEGY | PROBABILITY_STRATEGY, extend_strategy, max_leaves=8))
def test_printed_tree_parses_to_same_tree(tree):
    assert normalize_bound_variables(parse(format_latex(tree))) == normalize_bound_variables(tree), format_latex(tree)
