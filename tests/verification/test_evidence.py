"""The counterexamples, fixes and missing assumptions of verdicts."""

import pytest

import symbayes as sb

PARTITION_ASSUMPTIONS = [r"B_1, \dots, B_N \text{ partition } S"]
RIDGE_ASSUMPTIONS = [
    r"\mathbf{w} = (w_0, w_1, \ldots, w_M)^\top",
    r"y(x, \mathbf{w}) = \sum_{j=0}^{M} w_j x^j",
    r"\tilde{E}(w) = \frac{1}{2}\sum_{n=1}^{N} \{y(x_n,w)-t_n\}^2 + \frac{\lambda}{2} \lVert \mathbf{w} \rVert^2",
]


@pytest.mark.parametrize(
    ("claim", "given", "fix"),
    [
        (r"(a - b)^2 = a^2 + 2ab + b^2", [], r"(a - b)^2 = a^2 - 2 a b + b^2"),
        (r"\Gamma(n) = n!", [r"n \in \{1, 2, \dots\}"], r"\Gamma(n) = (n - 1)!"),
        (
            r"(\mathbf{A}\mathbf{B})^\top = \mathbf{A}^\top \mathbf{B}^\top",
            [r"\mathbf{A}, \mathbf{B} \in \mathbb{R}^{n \times n}"],
            r"(\mathbf{A} \mathbf{B})^\top = \mathbf{B}^\top \mathbf{A}^\top",
        ),
        (r"\frac{2}{3} \approx 0.76", [], r"\frac{2}{3} \approx 0.67"),
        (r"P(A) = \sum_{k=1}^N P(A \mid B_k)", PARTITION_ASSUMPTIONS, r"P(A) = \sum_{k=1}^N P(A \mid B_k) P(B_k)"),
        (r"P(A \mid B) = P(B \mid A) P(A)", [], r"P(A \cap B) = P(B \mid A) P(A)"),
        (r"x^2 \le -1 + 2x", [], r"x^2 \ge -1 + 2 x"),
    ],
)
def test_fixes_contain_minimal_edit(claim, given, fix):
    assert sb.verify(claim, given).fixes == [fix]


@pytest.mark.parametrize(
    ("claim", "assumption"),
    [
        (r"P(A \cap B) = P(A) P(B)", r"A \perp B"),
        (r"\mathbb{E}[XY] = \mathbb{E}[X] \mathbb{E}[Y]", r"\operatorname{Cov}[X, Y] = 0"),
        (r"\sqrt{x^2} = x", r"x \ge 0"),
        (
            r"\nabla_{\mathbf{x}} \mathbf{x}^\top \mathbf{A} \mathbf{x} = 2 \mathbf{A} \mathbf{x}",
            r"\mathbf{A} = \mathbf{A}^\top",
        ),
    ],
)
def test_holds_if_contains_missing_assumption(claim, assumption):
    assert sb.verify(claim).holds_if == [assumption]


def test_fixes_correct_summation_range():
    claim = r"\tilde{E}(w) = \frac{1}{2}(\sum_{n=1}^{N} \{y(x_n,w)-t_n\}^2 + \lambda\sum_{%s}^2)"
    assert sb.verify(claim % "j=0}^M {w_j", RIDGE_ASSUMPTIONS).status == "proved"
    verdict = sb.verify(claim % "n=1}^N {w_n", RIDGE_ASSUMPTIONS)
    assert verdict.counterexample.left != verdict.counterexample.right
    assert r"\sum_{j=0}^M w_j^2" in verdict.fixes[0]


def test_total_probability_requires_partition():
    claim = r"P[A] = P[A|B_1]P[B_1] + \cdots + P[A|B_N]P[B_N] = \sum\limits_{k=1}^N P[A|B_k]P[B_k]"
    assert sb.verify(claim, PARTITION_ASSUMPTIONS).status == "proved"
    verdict = sb.verify(claim, [r"B_1, \dots, B_N \text{ independent}"])
    assert (verdict.status, verdict.wrong_link) == ("refuted", 1)
    assert verdict.counterexample.tables


def test_verify_decides_matrix_with_ellipsis():
    given = [r"X = \begin{pmatrix} 1 & x_1 \\ \vdots & \vdots \\ 1 & x_n \end{pmatrix}"]
    assert sb.verify(r"\operatorname{tr}(X^\top X) = n + \sum_{i=1}^n x_i^2", given)
    assert sb.verify(r"\operatorname{tr}(X^\top X) = 1 + \sum_{i=1}^n x_i^2", given).status == "refuted"


def test_product_rule_requires_independence():
    claim, probabilities = "P(Head & 3) = P(Head) * P(3) = 1/2 * 1/6 = 1/12", ["P(Head) = 1/2", "P(3) = 1/6"]
    assert sb.verify(claim, [*probabilities, r"Head \perp 3"]).status == "proved"
    assert sb.verify(claim, probabilities).wrong_link == 1


def test_verify_refutes_rank_claim_with_singular_matrices():
    claim = r"\operatorname{rank}(\mathbf{A} \mathbf{B}) = \operatorname{rank}(%s)"
    assert sb.verify(claim % r"\mathbf{B}^\top \mathbf{A}^\top")
    assert sb.verify(claim % r"\mathbf{B} \mathbf{A}").status == "refuted"


def test_verify_uses_pmf_defined_on_range():
    given = [r"p(k) = \frac{1}{6}, \quad k = 1, \dots, 6"]
    assert sb.verify(r"p(2)+p(4)+p(6) = \frac{1}{6}+\frac{1}{6}+\frac{1}{6} = \frac{1}{2}", given)
    assert sb.verify(r"p(2)+p(4) = \frac{1}{2}", given).status == "refuted"


def test_contradictory_assumptions_give_unknown():
    verdict = sb.verify("x = x + 0", ["x > 1", "x < 0"])
    assert verdict.status == "unknown"
    assert "contradict" in verdict.reason


def test_verdict_reports_interpretation_and_suggests_alternative():
    verdict = sb.verify(r"2\frac{1}{2} = 1")
    assert any("mixed number" in interpretation for interpretation in verdict.readings)
    assert verdict.fixes[0] == r"2 \cdot \frac{1}{2} = 1"


def test_verify_rejects_expression_without_relation():
    with pytest.raises(sb.SymbayesError, match="no relation"):
        sb.verify("x + 1")
