"""Search statuses, counterexamples and evaluation options."""

from fractions import Fraction
from pathlib import Path

import pytest
from flint import arb, ctx

from symbayes.analysis import Context
from symbayes.expr import Sym, SymbayesError, get_rational, is_op, make_number, make_op, substitute
from symbayes.model_finder import (
    EvaluationOptions,
    SearchStatus,
    evaluate_exact,
    find_counterexample,
    list_proportionality_variables,
)
from symbayes.model_finder.errors import ImpreciseError
from symbayes.model_finder.semantics.scalars import get_midpoint
from symbayes.parsing import parse_formulas

CASE_LINES = Path(__file__).with_name("claims.txt").read_text(encoding="utf-8").splitlines()
LABELED_CASES = [tuple(line.split(maxsplit=1)) for line in CASE_LINES if line and not line.startswith("#")]


def parse_case(text):
    claim, *assumptions = text.split(" ;; ")
    parsed = parse_formulas([claim], assumptions)
    return parsed.formulas[0], parsed.context


def can_be_scaled(text):
    claim = parse_case(text)[0]
    if text.count(r"\int") > 1:
        return False  # Too slow for a second run.
    return (
        is_op(claim, "eq") and get_rational(claim.args[1]) != 0 and not is_op(claim.args[1], "infinity", "set", "zeros")
    )


def search_case(text, **options):
    return find_counterexample(*parse_case(text), EvaluationOptions(**options))


@pytest.mark.parametrize(("expected", "text"), LABELED_CASES)
def test_find_counterexample_returns_expected_status(expected, text):
    result = search_case(text)
    assert result.status == expected, result.reason
    assert bool(result.reason) or expected in ("passed", "falsified")
    assert (result.counterexample is not None or bool(result.reason)) == (expected != "passed")


@pytest.mark.parametrize(
    "text", [text for expected, text in LABELED_CASES if expected == "passed" and can_be_scaled(text)][::2]
)
def test_search_rejects_equation_with_small_relative_error(text):
    claim, context = parse_case(text)
    near_miss = claim.args[0].equals(claim.args[1] * make_number(1 + Fraction(1, 10**9)))
    assert find_counterexample(near_miss, context).status != SearchStatus.PASSED


def test_stop_if_ends_search_after_two_models():
    claim, context = parse_case(r"(a + b)^2 = a^2 + 2ab + b^2")
    assert find_counterexample(claim, context, should_stop=lambda variables: True).model_count == 2
    assert find_counterexample(claim, context, should_stop=lambda variables: False) == find_counterexample(
        claim, context
    )
    assert (
        find_counterexample(*parse_case(r"(a + b)^2 = a^2 + b^2"), should_stop=lambda variables: True).status
        == SearchStatus.FALSIFIED
    )


@pytest.mark.parametrize(
    ("relation_number", "text"),
    [
        (2, r"(a+b)^2 = a^2 + 2ab + b^2 = a^2 + b^2 = b^2"),
        (1, r"\sqrt{x^2} = x = 2x"),
        (2, r"2 \le 3 \le 1"),
        (2, r"\mathbf{x}^T\mathbf{y} = \mathbf{y}^T\mathbf{x} = \mathbf{x}\mathbf{y}^T"),
        (1, r"\mathbf{x}^T\mathbf{y} = 2\mathbf{y}^T\mathbf{x} = \mathbf{x}\mathbf{y}^T"),
        (2, r"2x = 4 \implies x = 2 \implies x = 3"),
    ],
)
def test_result_identifies_first_false_relation(relation_number, text):
    result = search_case(text)
    assert (result.status, result.relation_number) == (SearchStatus.FALSIFIED, relation_number)


def test_search_checks_outer_operands_if_inner_is_undefined():
    result = search_case(r"|x| = (\sqrt{x})^2 = x")
    assert result.status == SearchStatus.FALSIFIED
    assert "first and the last" in result.counterexample.note


def test_search_samples_declared_sizes_independently():
    result = search_case(
        r"\mathrm{tr}(\mathbf{A}) = \mathrm{tr}(\mathbf{A}^T) ;; \mathbf{A} \in \mathbb{R}^{n \times d}"
    )
    assert result.status == SearchStatus.FALSIFIED
    assert result.required_equal_sizes == ((Sym("n"), Sym("d")),)
    sizes = dict(result.counterexample.values)
    assert sizes[Sym("n")] != sizes[Sym("d")]


@pytest.mark.parametrize(
    "text",
    [
        r"\frac{a+b}{2} \ge \frac{a^2+b^2}{a+b} ;; a > 0 ;; b > a",
        r"x^2 + y^2 = 1 ;; x + y = 1 ;; x > 0",
        r"\binom{n}{k} = \binom{n}{k-1} ;; 1 \le k \le n",
        r"p(1-p) \le \frac{6}{25} ;; 0 < p < 1",
    ],
)
def test_counterexample_is_shrunk_and_reproducible(text):
    claim, context = parse_case(text)
    example = find_counterexample(claim, context).counterexample
    values = dict(example.values)
    assert all(
        max(abs(get_rational(number).numerator), get_rational(number).denominator) <= 10 for number in values.values()
    )

    def evaluate_in_counterexample(expr):
        return evaluate_exact(substitute(expr, values), Context(), {})

    assert all(evaluate_in_counterexample(assumption) for assumption in context.assumptions)
    assert not evaluate_in_counterexample(claim)
    assert [evaluate_in_counterexample(sign) for sign in claim.args] == [
        get_rational(example.left),
        get_rational(example.right),
    ]


def test_counterexample_shows_distinguishing_digits():
    example = search_case(r"\int_{-\infty}^{\infty} e^{-x^2} dx = \sqrt{\pi} + 10^{-9}").counterexample
    assert get_rational(example.right) - get_rational(example.left) == pytest.approx(1e-9, rel=0.1)


def test_proportionality_counterexample_has_two_points():
    example = search_case(r"x^2 + x \propto x^2").counterexample
    second_point = example.second_point
    assert [name for name, _ in second_point.values] == [Sym("x")]
    assert get_rational(example.left) * get_rational(second_point.right) != get_rational(
        second_point.left
    ) * get_rational(example.right)


def test_counterexample_defines_uninterpreted_function():
    example = search_case(r"f(x + 1) = f(x) + 1").counterexample
    assert any(is_op(name, "call") for name, _ in example.values)


def test_unmodeled_assumption_prevents_falsification():
    assert search_case(r"x = 3 ;; x \approx y").status == SearchStatus.UNDECIDED
    assert search_case(r"x + x = 2x ;; x \approx y").status == SearchStatus.PASSED
    assert search_case(r"f(2) = 2 f(1) ;; f(x + y) = f(x) + f(y)").status == SearchStatus.UNDECIDED


def test_search_without_valid_model_is_undecided():
    assert search_case(r"x = x ;; x^2 + \cos x = -3").status == SearchStatus.UNDECIDED
    assert search_case(r"\log(-x^2) = \log(-x^2)").status == SearchStatus.UNDECIDED


def test_is_falsified_rejects_mutations_with_cached_models():
    result = search_case(r"\frac{d}{dx} x^3 = 2x^2")
    assert result.is_falsified(parse_case(r"\frac{d}{dx} x^3 = 4x^2")[0])
    assert result.is_falsified(parse_case(r"\frac{d}{dx} x^3 = \log(-x^2)")[0])
    assert not result.is_falsified(parse_case(r"\frac{d}{dx} x^3 = 3x^2")[0])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (r"\log 8 = 3", {"log_base": 2}),
        (
            r"\nabla_\mathbf{W} \mathbf{u}^T\mathbf{W}\mathbf{v} = \mathbf{v}\mathbf{u}^T",
            {"has_transposed_gradients": True},
        ),
        (
            r"\nabla_\mathbf{x} \mathbf{a}^T\mathbf{A}\mathbf{x} = \mathbf{a}^T\mathbf{A}",
            {"has_transposed_gradients": True},
        ),
        (r"f(x \mid t) \propto t^x ;; f(x \mid t) = x t^x", {"variables": (Sym("t"),)}),
    ],
)
def test_options_change_status(text, options):
    assert search_case(text).status == SearchStatus.FALSIFIED
    assert search_case(text, **options).status == SearchStatus.PASSED


def test_proportionality_variable_is_left_of_conditioning_bar():
    assert list_proportionality_variables(parse_case(r"p(w \mid t) \propto p(t \mid w) p(w)")[0]) == [(Sym("w"),)]


def test_search_is_deterministic_and_restores_precision():
    text, precision = r"\sum_{i=1}^n x_i^2 \le \sqrt{n}", ctx.prec
    assert search_case(text).counterexample == search_case(text).counterexample
    assert ctx.prec == precision


def test_result_reports_model_count_and_sizes():
    result = search_case(r"\sum_{i=1}^n 1 = n")
    assert result.model_count >= 10
    assert {1, 2, 3} <= set(dict(result.sizes)[Sym("n")])


def test_search_stops_at_budget():
    result = find_counterexample(*parse_case(r"\sum_{i=1}^{9000}\sum_{j=1}^{9000} ij = 1"), budget=5000)
    assert (result.status, "budget" in result.reason) == (SearchStatus.UNDECIDED, True)


def test_evaluate_exact_accepts_arrays_and_members():
    ridge, context = parse_case(
        r"(\mathbf{X}^T\mathbf{X} + \lambda\mathbf{I})^{-1}\mathbf{X}^T\mathbf{y} ;; \lambda > 0"
    )
    values = {Sym("X", "bold"): [[1, 0], [1, 1], [1, 3]], Sym("y", "bold"): [1, 2, 2], Sym("λ"): 0}
    assert evaluate_exact(ridge, context, values) == [[Fraction(9, 7)], [Fraction(2, 7)]]
    mean, context = parse_case(r"\bar{x} ;; \bar{x} = \frac1n \sum_{i=1}^n x_i")
    assert evaluate_exact(mean, context, {Sym("n"): 2, Sym("x")[1]: 1, Sym("x")[2]: Fraction(1, 2)}) == Fraction(3, 4)


@pytest.mark.parametrize(
    ("expr", "cause"),
    [(make_op("sqrt", 2), "rational"), (1 / make_op("log", 1), "zero"), (Sym("x") + 1, "no value was given")],
)
def test_evaluate_exact_raises_with_cause(expr, cause):
    with pytest.raises(SymbayesError, match=cause):
        evaluate_exact(expr, Context(), {})


def test_get_midpoint_rejects_ball_above_magnitude_limit():
    with pytest.raises(ImpreciseError):
        get_midpoint(arb(10**12).exp())


@pytest.mark.parametrize(
    ("expected", "right"),
    [
        ("passed", r"\frac{\partial L}{\partial \mathbf{r}} \frac{\partial \mathbf{r}}{\partial \mathbf{w}}"),
        ("passed", r"\frac{\partial \mathbf{r}}{\partial \mathbf{w}} \frac{\partial L}{\partial \mathbf{r}}"),
        ("falsified", r"2 \frac{\partial L}{\partial \mathbf{r}} \frac{\partial \mathbf{r}}{\partial \mathbf{w}}"),
    ],
)
def test_chain_rule_passes_in_either_transposed_layout(expected, right):
    assumptions = r"\mathbf{X} \in \mathbb{R}^{N \times D} ;; \mathbf{r} = \mathbf{X}\mathbf{w} ;; L = \|\mathbf{r}\|^2"
    text = rf"\frac{{\partial L}}{{\partial \mathbf{{w}}}} = {right} ;; {assumptions}"
    assert search_case(text, has_transposed_gradients=True).status == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"x = x ;; x^2 + \cos x = -3", "the assumption x² + cos x = −3 could not be solved"),
        (r"\mathbf{x}^T \mathbf{y} = \mathbf{x} \mathbf{y}^T", "a scalar is incompatible with a matrix"),
        (r"\det(\mathbf{x}) = 1", "a square matrix is required, not a column vector"),
        (r"\mathbf{A} = \mathbf{B} ;; \mathbf{A} \mathbf{B} \approx \mathbf{I}", "A B ≈ I cannot be evaluated"),
        (
            r"\mathbf{A} \mathbf{A}^T + \mathbf{I} \succ 0 ;; \mathbf{A} + \mathbf{I} \prec \mathbf{A}",
            "A + I ≺ A is false",
        ),
    ],
)
def test_reason_names_formula_without_anonymous_sizes(text, expected):
    reason = search_case(text).reason
    assert expected in reason
    assert "?" not in reason
