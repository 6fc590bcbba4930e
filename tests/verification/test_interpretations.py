"""A refutation must not depend on ambiguous notation, and a rounded decimal is never proved."""

import pytest

import symbayes as sb


@pytest.mark.parametrize(
    ("claim", "given", "status"),
    [
        (r"\sum_{i=1}^n a_i + b_i = \sum_{i=1}^n a_i + \sum_{i=1}^n b_i", [], "unknown"),
        (r"\sum_{i=1}^n (a_i + b_i) = \sum_{i=1}^n a_i", [], "refuted"),
        (r"\frac{d}{dx} x^2 \cdot x = 3x^2", [], "unknown"),
        (r"\frac{d}{dx} x^2 \cdot x = 5x^2", [], "refuted"),
        (r"E[\sigma(X)] < 1", [], "unknown"),
        (r"\sigma(X) < 1", [], "refuted"),
        (r"\operatorname{Var}(X) = 1/4", [r"X \sim N(0, \tau = 4)"], "unknown"),
        (r"\operatorname{Var}(X) = 1/4", [r"X \sim N(0, \sigma^2 = 4)"], "refuted"),
        ("f(2) = 0", ["f(x) = 0"], "unknown"),
        ("f(2) = 1", ["f(x) = 0"], "refuted"),
        ("f(2) = 0", ["f(a) = 0"], "refuted"),
        ("f(2) = 0", ["f(x) := 0"], "proved"),
        ("f(2) = 0", [r"f(x) = 0 \quad \forall x"], "proved"),
        (r"a/2b = \frac{ab}{2}", [], "unknown"),
    ],
)
def test_verify_withdraws_only_ambiguous_refutations(claim, given, status):
    assert sb.verify(claim, given=iter(given)).status == status


def test_readings_list_point_values():
    assert "f(a) = 0 as a value at one point" in sb.verify("f(a)^2 = 0", given=["f(a) = 0"]).readings


@pytest.mark.parametrize(
    ("claim", "false_claim", "exact_value"),
    [
        (r"\pi = 3.14", r"\pi = 3.15", "3.14159"),
        (r"2/7 = 29\%", r"2/7 = 28\%", "2/7"),
        (r"5/17 \approx 0.3", "5/17 = 0.3", "5/17"),
    ],
)
def test_rounded_decimal_is_tested_with_exact_value(claim, false_claim, exact_value):
    verdict = sb.verify(claim)
    assert verdict.status == "tested"
    assert exact_value in verdict.reason
    assert sb.verify(false_claim).status == "refuted"


def test_readings_list_inferred_density():
    verdict = sb.verify("E[X] = 2/3", given=[r"f(x) = 2x, \quad 0 \le x \le 1"])
    assert verdict
    assert any("distribution of its variable" in interpretation for interpretation in verdict.readings)


@pytest.mark.parametrize("observation", ["x", "X = x"])
def test_posterior_requires_support_bound(observation):
    given = [r"\theta \sim \mathrm{Gamma}(2, 1)", rf"{observation[0]} \mid \theta \sim U(0, \theta)"]
    claim = rf"p(\theta \mid {observation}) \propto e^{{-\theta}}"
    assert not sb.verify(claim, given=given)
    assert sb.verify(claim, given=[*given, r"0 < x < \theta"])


def test_fixes_unfold_functional_definition():
    verdict = sb.verify("v(2X) = 2 v(X)", given=[r"v(X) = \operatorname{Var}(X)"])
    assert verdict.fixes
    assert all(sb.verify(fix, given=[r"v(X) = \operatorname{Var}(X)"]) for fix in verdict.fixes)


def test_delta_before_exponential_is_factor():
    assert sb.verify(r"\frac{d}{d\Delta} \Delta e^{-\Delta} = (1 - \Delta) e^{-\Delta}")
    assert sb.verify(r"\frac{d}{d\Delta} \Delta e^{-\Delta} = (1 + \Delta) e^{-\Delta}").status == "refuted"


@pytest.mark.parametrize(
    ("distribution", "mean", "expected"),
    [
        (r"\mathrm{Laplace}(\text{scale} = 2, \text{location} = 3)", 3, True),
        (r"\mathrm{Laplace}(\text{scale} = 2, \text{location} = 3)", 2, False),
        (r"\mathrm{Geom}(\text{mean} = 1/2)", 7, None),
    ],
)
def test_keyword_selects_parameter_or_prevents_refutation(distribution, mean, expected):
    verdict = sb.verify(f"E[X] = {mean}", given=rf"X \sim {distribution}")
    assert (None if verdict.status == "unknown" else bool(verdict)) == expected


ADJACENCY_MATRIX = [r"A \in \{0,1\}^{n \times n}", r"d_i = \sum_{j=1}^n A_{ij}"]
GUMBEL_CDF = [r"F(x) = \exp(-e^{-x})", r"n \ge 1"]


@pytest.mark.parametrize(
    ("claim", "given", "is_true"),
    [
        (r"\operatorname{tr}(A^2) = \sum_{i=1}^n d_i", [*ADJACENCY_MATRIX, "A = A^T"], True),
        (r"\operatorname{tr}(A^2) = \sum_{i=1}^n d_i", ADJACENCY_MATRIX, False),
        (r"(AB)^T = B^T A^T", [r"A, B \in R^{2 \times 2}"], True),
        (r"(AB)^T = A^T B^T", [r"A, B \in R^{2 \times 2}"], False),
        (r"F^n(x + \log n) = F(x)", GUMBEL_CDF, True),
        (r"F^n(x - \log n) = F(x)", GUMBEL_CDF, False),
        (r"p(a \mid b, c) = p(a \mid c)", [r"A \perp B \mid C"], True),
        (r"p(a \mid b, c) = p(a \mid b)", [r"A \perp B \mid C"], False),
        (r"p(s_3 \mid s_1, s_2) = p(s_3 \mid s_2)", [r"S_3 \perp S_1 \mid S_2"], True),
        (r"p(s_3 \mid s_1, s_2) = p(s_3 \mid s_1)", [r"S_3 \perp S_1 \mid S_2"], False),
        (r"E[x_J] = \frac1n \sum_{i=1}^n x_i", [r"J \sim \mathrm{DiscreteUniform}(1, n)"], True),
        (r"E[X - \mu_X] = 1", [r"E[X] = \mu_X"], False),
        (r"(UA)(V A^{-T})^T = U V^T", [r"A \in \mathbb{R}^{k \times k}", r"A \text{ invertible}"], True),
        (r"(UA)(V A^{-1})^T = U V^T", [r"A \in \mathbb{R}^{k \times k}", r"A \text{ invertible}"], False),
        (r"-\ln(1 - U) / \lambda \sim \mathrm{Exp}(\lambda)", [r"U \sim \mathrm{Unif}(0, 1)", r"\lambda > 0"], True),
        (r"-\lambda \ln(1 - U) \sim \mathrm{Exp}(\lambda)", [r"U \sim \mathrm{Unif}(0, 1)", r"\lambda > 0"], False),
        (r"(AB)^{-T} = A^{-T} B^{-T}", [r"A, B \text{ invertible}"], True),
        (r"(AB)^{-T} = B^{-T} A^{-T}", [r"A, B \text{ invertible}"], False),
        (r"(1 + r)^{-T} (1 + r)^T = 1", ["r > 0"], True),
        (r"(1 + r)^{-T} (1 - r)^T = 1", ["0 < r < 1"], False),
        (r"f^n(x) = x + n", ["f(x) = x + 1", r"n \in \mathbb{N}"], True),
        (r"\min_x \left((x - 1/2)^2 + \mathbf{1}[x \ne 0]\right) = 1/4", [], True),
        (r"\min_x \left((x - 1/2)^2 + \mathbf{1}[x \ne 0]\right) = 2", [], False),
    ],
)
def test_only_false_variant_is_refuted(claim, given, is_true):
    assert (sb.verify(claim, given=given).status == "refuted") != is_true
