"""`derive` finds textbook steps, reports failures with evidence, and applies the presentation options."""

import os
import subprocess
import sys

import pytest

import symbayes as sb
from symbayes.expr import Op
from symbayes.model_finder import EvaluationOptions, SearchStatus, find_counterexample
from symbayes.problems import FalseTargetError, NoDerivationError

PARTITION_ASSUMPTIONS = [r"E_1, \dots, E_m \text{ partition } \Omega"]
SAMPLE_ASSUMPTIONS = [
    r"X_1, \dots, X_n \text{ iid}",
    r"E[X_i] = \mu",
    r"Var[X_i] = \sigma^2",
    r"\bar{X} = \frac{1}{n} \sum_{i=1}^n X_i",
]


def check_derivation(derivation):
    derivation.replay()
    options = EvaluationOptions(
        variables=derivation.scope.proportionality_variables
        if derivation.relation == "propto" or "const" in derivation.op_names
        else ()
    )
    for step in derivation.steps:
        result = find_counterexample(
            Op(step.relation, (step.before, step.expr)), derivation.context, options, budget=15_000
        )
        assert result.status is not SearchStatus.FALSIFIED, step.expr
    return derivation


def has_result(derivation, expected):
    return derivation.scope.are_ac_equal(derivation.result, sb.parse(expected, given=derivation.context))


@pytest.mark.parametrize(
    ("start", "quantities", "given", "expected"),
    [
        (r"P(U \mid V)", ["P(V | U)", "P(U)", "P(V)"], [], r"\frac{P(V | U) P(U)}{P(V)}"),
        ("P(A)", ["P(A | B)", "P(A | B^c)", "P(B)"], [], "P(A | B) P(B) + P(A | B^c) (1 - P(B))"),
        (
            "P(E_i | F)",
            ["P(F | E_i)", "P(E_i)"],
            PARTITION_ASSUMPTIONS,
            r"\frac{P(F | E_i) P(E_i)}{\sum_{k=1}^m P(F | E_k) P(E_k)}",
        ),
        ("p(x | y, z)", ["p(y | x, z)", "p(x | z)", "p(y | z)"], [], r"\frac{p(y | x, z) p(x | z)}{p(y | z)}"),
        (
            "P(X = x | Y = y)",
            ["P(Y = y | X = x)", "P(X = x)"],
            [],
            r"\frac{P(Y = y | X = x) P(X = x)}{\sum_{x'} P(Y = y | X = x') P(X = x')}",
        ),
        (
            "p(a, b, c, d)",
            ["p(a)", "p(b | a)", "p(c | b)", "p(d | c)"],
            [r"c \perp a \mid b", r"d \perp a, b \mid c"],
            "p(a) p(b | a) p(c | b) p(d | c)",
        ),
        ("q(z | x)", ["q(x | z)", "q(z)", "q(x)"], [], r"\frac{q(x | z) q(z)}{q(x)}"),
        ("p(x | y)", ["p(x, y)"], [], r"\frac{p(x, y)}{\sum_{x'} p(x', y)}"),
        ("p(z | x)", ["p(z | y)", "p(y | x)"], [r"z \perp x \mid y"], r"\sum_y p(z | y) p(y | x)"),
        ("p(x)", [r"p(x | \theta)", r"p(\theta)"], [], r"\int p(x | \theta) p(\theta) d\theta"),
        (
            r"P(\omega_k | x)",
            [r"p(x | \omega_k)", r"P(\omega_k)"],
            [],
            r"\frac{p(x | \omega_k) P(\omega_k)}{\sum_j p(x | \omega_j) P(\omega_j)}",
        ),
        (r"P(A^c \cap B^c)", ["P(A)", "P(B)", r"P(A \cap B)"], [], r"1 - P(A) - P(B) + P(A \cap B)"),
        ("P(A | B)", ["P(A)", "P(B)"], [r"A \subseteq B"], r"\frac{P(A)}{P(B)}"),
        (r"P(a < X \le b)", [r"P(X \le a)", r"P(X \le b)"], ["a < b"], r"P(X \le b) - P(X \le a)"),
        (
            r"P(\bigcup_{i=1}^n A_i)",
            ["P(A_i)"],
            [r"A_1, \dots, A_n \text{ independent}"],
            r"1 - \prod_{i=1}^n (1 - P(A_i))",
        ),
        (
            r"\frac{p(a | d)}{p(b | d)}",
            ["p(d | a)", "p(d | b)", "p(a)", "p(b)"],
            [],
            r"\frac{p(d | a) p(a)}{p(d | b) p(b)}",
        ),
        ("Var[X]", ["E[X]", "E[X^2]"], [], "E[X^2] - E[X]^2"),
        ("I(X; Y)", ["H(X)", "H(Y)", "H(X, Y)"], [], "H(X) + H(Y) - H(X, Y)"),
    ],
)
def test_derive_expresses_start_in_terms_of_quantities(start, quantities, given, expected):
    assert has_result(check_derivation(sb.derive(start, in_terms_of=quantities, given=given)), expected)


@pytest.mark.parametrize(
    ("start", "given", "expected"),
    [
        (r"P(H \cap T)", [r"P(H) = \frac12", r"P(T) = \frac16", r"H \perp T"], r"\frac{1}{12}"),
        (r"P(A \cup B)", ["P(A) = 0.3", "P(B) = 0.5", "P(A | B) = 0.2"], "0.7"),
        ("P(B)", ["P(A) = 0.3", r"P(A \cup B) = 0.65", r"A \perp B"], "0.5"),
        ("P(B)", ["P(A) = 0.4", "P(A | B) = 0.7", "P(A | B^c) = 0.2"], "0.4"),
        (
            "P(C | A)",
            [
                r"B, C, D \text{ partition } S",
                "P(B) = 0.5",
                "P(C) = 0.3",
                "P(A | B) = 0.1",
                "P(A | C) = 0.2",
                "P(A | D) = 0.3",
            ],
            r"\frac{6}{17}",
        ),
        ("Var[2 X - 3 Y + 1]", ["Var[X] = 4", "Var[Y] = 9", "Cov[X, Y] = 1"], "85"),
        ("E[(X + 2)^2]", ["E[X] = 1", "Var[X] = 5"], "14"),
        ("E[X]", ["E[X | A] = 2", "E[X | A^c] = 5", "P(A) = 0.25"], "4.25"),
        ("E[Y]", ["E[Y | X] = 2 X + 1", "E[X] = 3"], "7"),
        (r"Cov[X_1, \bar{X}]", SAMPLE_ASSUMPTIONS, r"\frac{\sigma^2}{n}"),
        (r"E[\frac{1}{n} \sum_{i=1}^n (X_i - \bar{X})^2]", SAMPLE_ASSUMPTIONS, r"\frac{(n - 1) \sigma^2}{n}"),
        (r"\sum_{i=1}^n (x_i - \bar{x})", [r"\bar{x} = \frac{1}{n} \sum_{i=1}^n x_i"], "0"),
        (r"\sum_{i=1}^n (2 i + 1)", [], "n (n + 2)"),
        (r"\sum_{k=0}^{\infty} r^k", ["0 < r < 1"], r"\frac{1}{1 - r}"),
        (r"\log \prod_{i=1}^n c e^{-c x_i}", ["c > 0"], r"n \log c - c \sum_{i=1}^n x_i"),
    ],
)
def test_derive_evaluates_start_without_target(start, given, expected):
    assert has_result(check_derivation(sb.derive(start, given=given)), expected)


@pytest.mark.parametrize(
    ("start", "target", "given", "relation", "min_step_count"),
    [
        (r"P(A \cap B^c)", "P(A) P(B^c)", [r"A \perp B"], "eq", 3),
        (r"p(\theta | x)", r"p(x | \theta) p(\theta)", [], "propto", 2),
        (r"\log p(\theta | x)", r"\log p(x | \theta) + \log p(\theta) + \text{const}", [], "eq", 3),
        (r"P(A \cup B)", "P(A) + P(B)", [], "le", 2),
        ("E[X Y]", "E[X] E[Y]", [r"X \perp Y"], "eq", 3),
        ("Var[X - Y]", "Var[X] + Var[Y]", [r"X \perp Y"], "eq", 3),
        ("Cov[X + Y, X - Y]", "Var[X] - Var[Y]", [], "eq", 3),
        ("Cov[X, Y]", "Cov[Y, X]", [], "eq", 2),
        ("E[X^2]", "E[X]^2", [], "ge", 2),
        (r"\sum_x p(x | y)", "1", [], "eq", 3),
        ("Var[f]", "E[f(x)^2] - E[f(x)]^2", [], "eq", 3),
        (r"Var[\mathbf{a}^\top \mathbf{x}]", r"\mathbf{a}^\top Var[\mathbf{x}] \mathbf{a}", [], "eq", 3),
        ("H(X, Y)", "H(X) + H(Y)", [], "le", 2),
        (r"\log p(x)", r"\int q(z) \log \frac{p(x, z)}{q(z)} dz", [], "ge", 3),
        (r"\log p(x)", r"E_{q(z|x)}[\log p(x | z)] - KL(q(z | x) \| p(z))", [], "ge", 5),
        ("(a + b)^2", "a^2 + 2 a b + b^2", [], "eq", 2),
        (r"\frac{1}{k} - \frac{1}{k + 1}", r"\frac{1}{k (k + 1)}", [], "eq", 2),
    ],
)
def test_derive_reaches_target(start, target, given, relation, min_step_count):
    derivation = check_derivation(sb.derive(start, to=target, given=given))
    assert derivation.relation == relation
    assert sb.latex(derivation.result) == sb.latex(sb.parse(f"{start} = {target}", given=given).args[1])
    assert min_step_count <= len(derivation.steps) <= 9


@pytest.mark.parametrize(
    ("start", "target"),
    [
        (r"\sigma(-x)", r"1 - \sigma(x)"),
        (r"1 - \sigma(x)", r"\sigma(-x)"),
        (r"\log \sigma(-w x)", r"\log(1 - \sigma(w x))"),
    ],
)
def test_derive_uses_sigmoid_symmetry(start, target):
    derivation = check_derivation(sb.derive(start, to=target))
    assert "Symmetry of the logistic function" in [step.reason for step in derivation.steps]


def test_derive_refutes_odd_symmetry_of_sigmoid():
    with pytest.raises(FalseTargetError):
        sb.derive(r"\sigma(-x) = -\sigma(x)")


def test_derive_accepts_relation_as_start():
    assert sb.derive(r"E[X^2] \ge E[X]^2").relation == "ge"
    with pytest.raises(FalseTargetError):
        sb.derive(r"E[X^2] = E[X]^2")


def test_derive_refutes_false_target_with_counterexample():
    with pytest.raises(FalseTargetError) as exc_info:
        sb.derive("Var[X + Y]", to="Var[X] + Var[Y]")
    assert exc_info.value.verdict.counterexample is not None
    assert "Counterexample" in str(exc_info.value)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"start": r"P(A \cap B)", "in_terms_of": ["P(A)", "P(B)"]}, "is not determined by"),
        ({"start": "P(B | A)", "given": ["P(A | B) = 0.3", "P(B) = 0.5"]}, "do not determine"),
        ({"start": "P(C_k | A)", "in_terms_of": ["P(A | C_k)", "P(C_k)"]}, "add the assumption `C_1"),
        ({"start": "q(x, y)", "in_terms_of": ["q(x)", "q(y)"], "given": [r"x \perp y"]}, "is not determined by"),
        ({"start": "E[a X]", "in_terms_of": ["Var[X]"]}, "no formula"),
        ({"start": "P(A)", "in_terms_of": ["P(A)"]}, "nothing to derive"),
        ({"start": "a + b", "to": "b + a"}, "nothing to derive"),
        ({"start": "x"}, "no rule evaluates"),
        ({"start": r"\sin^2 x + \cos^2 x", "to": "1"}, "no derivation from"),
    ],
)
def test_derive_reports_cause_of_failure(problem, message):
    with pytest.raises(NoDerivationError, match=message):
        sb.derive(**problem)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"to": "a", "in_terms_of": ["a"]}, "not both"),
        ({"in_terms_of": []}, "is empty"),
        ({"to": "a = b"}, "derive takes expressions"),
        ({"given": ["P(A) = 0.2", "P(A) = 0.3", "P(B) = 0.5", r"A \perp B"]}, "contradict"),
        ({"in_terms_of": ["P(A | B)", "P(B)"], "detail": "long"}, "must be one of"),
        ({"in_terms_of": ["P(A | B)", "P(B)"], "names": ["Z"]}, "name = formula"),
        ({"in_terms_of": ["P(A | B)", "P(B)"], "names": ["A = P(B)"]}, "cannot define"),
        ({"rules": [r"a = b \iff a = -b"]}, "equation or an inequality"),
        ({"rules": [3]}, "LaTeX string or a Rule"),
        ({"rules": ["a + b"]}, "one equation"),
        ({"in_terms_of": ["P(A | B)", "P(B)"], "reasons": ["x"]}, "reasons"),
    ],
)
def test_derive_rejects_invalid_argument(problem, message):
    with pytest.raises(sb.SymbayesError, match=message):
        sb.derive(r"P(A \cap B)", **problem)


def test_derive_raises_limit_error_when_budget_is_exceeded(monkeypatch):
    monkeypatch.setattr("symbayes.proof.budget.MAX_VISITED_NODES", 2000)
    with pytest.raises(sb.LimitError, match="budget"):
        sb.derive("E[" + " + ".join(f"X_{{{i}}}" for i in range(1, 60)) + "]")
    assert sb.derive("E[X + Y]").steps


def test_expansion_consumes_budget():
    def build_nested_product(depth):
        return "1 + x (" * depth + "1 + x" + ")" * depth

    assert sb.derive(build_nested_product(30)).steps
    with pytest.raises(sb.LimitError, match="budget"):
        sb.derive(build_nested_product(95))


def derive_posterior(**presentation):
    return sb.derive("P(D | T)", in_terms_of=["P(T | D)", "P(T | D^c)", "P(D)"], **presentation)


def test_full_detail_unfolds_theorems_to_definitions():
    normal_derivation, full_derivation = derive_posterior(), check_derivation(derive_posterior(detail="full"))
    assert [step.rule for step in normal_derivation.steps] == ["bayes", "total-complement", "complement"]
    assert [step.rule for step in normal_derivation.steps[0].substeps] == ["conditional", "product"]
    assert {step.rule for step in full_derivation.steps} == {
        "conditional",
        "algebra",
        "marginal-complement",
        "complement",
    }
    assert full_derivation.result == normal_derivation.result


def test_brief_detail_merges_algebra_into_adjacent_steps():
    problem = {"start": "Var[X]", "to": "E[X^2] - E[X]^2"}
    brief = check_derivation(sb.derive(**problem, detail="brief"))
    assert [len(step.substeps) for step in brief.steps] == [2, 2]
    assert brief.result == sb.derive(**problem).result


def test_names_fold_every_occurrence():
    derivation = check_derivation(derive_posterior(names=["J = P(T | D) P(D)"]))
    assert [sb.latex(step.expr).count("J") for step in derivation.steps] == [1, 2, 2]
    assert [sb.latex(name.args[0]) for name in derivation.names] == ["J"]


def test_names_fold_indexed_definition_for_each_index():
    derivation = sb.derive(
        "P(E_j | F)",
        in_terms_of=["P(F | E_k)", "P(E_k)"],
        given=PARTITION_ASSUMPTIONS,
        names=["w_k = P(F | E_k) P(E_k)"],
    )
    assert has_result(check_derivation(derivation), r"\frac{w_j}{\sum_{k=1}^m w_k}")


def test_reasons_replace_text_by_rule_name_or_text():
    derivation = check_derivation(derive_posterior(reasons={"bayes": "베이즈 정리", "Product rule": "곱의 법칙"}))
    assert derivation.steps[0].reason == "베이즈 정리"
    assert derivation.steps[0].substeps[1].reason == "곱의 법칙"


def test_custom_rule_is_validated_and_marks_steps_tested():
    rule = sb.Rule("pythagoras", r"\sin^2 a + \cos^2 a = 1", "Pythagoras' theorem")
    derivation = check_derivation(sb.derive(r"E[(\sin^2 X + \cos^2 X) Y + 1]", to="E[Y] + 1", rules=[rule]))
    assert {step.reason: step.tested for step in derivation.steps} == {
        "Pythagoras' theorem": True,
        "Linearity of expectation": False,
    }
    with pytest.raises(FalseTargetError, match="the rule"):
        sb.derive(r"\sin^2 x - \cos^2 x", rules=[r"\sin^2 a - \cos^2 a = 1"])


def test_custom_rule_requires_side_condition():
    rule = r"\sqrt{a^2} = a, \quad a \ge 0"
    assert sb.derive(r"\sqrt{x^2}", given=["x > 1"], rules=[rule]).steps[0].tested
    with pytest.raises(NoDerivationError):
        sb.derive(r"\sqrt{x^2}", rules=[rule])


def test_derivation_is_independent_of_hash_seed():
    names = ["naive-bayes", "variance-of-sum", "elbo-gap"]
    script = f"from symbayes.problems import get_entry\nfor name in {names}: print(get_entry(name).derive())"
    outputs = {
        subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONUTF8": "1"},
            capture_output=True,
            check=True,
        ).stdout
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
