"""Posteriors are derived from the prior and the likelihood, and only if the assumptions determine them."""

import pytest

from symbayes import SymbayesError, derive, latex, verify
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import is_op
from symbayes.probability.conjugate import CONJUGATE_PAIRS
from symbayes.problems import get_entry

BETA_PRIOR, BINOMIAL_LIKELIHOOD = r"\theta \sim \mathrm{Beta}(a, b)", r"k \mid \theta \sim \mathrm{Bin}(n, \theta)"
SAMPLE_VARIABLES = r"x_1, \dots, x_n"


@pytest.mark.parametrize(
    "pair", [pair for pair in CONJUGATE_PAIRS if "mathbf" not in pair.prior], ids=lambda pair: pair.likelihood
)
def test_derived_parameters_match_conjugate_table(pair):
    unknown = pair.prior.partition(r" \sim")[0]
    assumptions = [pair.prior, rf"{SAMPLE_VARIABLES} \mid {unknown} \overset{{\text{{iid}}}}{{\sim}} {pair.likelihood}"]
    derivation = derive(rf"p({unknown} \mid {SAMPLE_VARIABLES})", given=assumptions)
    derivation.replay()
    assert not derivation.conditions
    for actual, expected in zip(
        derivation.result.args[1].args, parse_with_assumptions(*pair.posterior).formulas, strict=True
    ):
        assert verify(actual.equals(expected))


@pytest.mark.parametrize(
    ("start", "assumptions", "result"),
    [
        (
            r"p(\theta \mid X = 7)",
            [r"\theta \sim \mathrm{Beta}(0.5, 0.5)", r"X \mid \theta \sim \mathrm{Bin}(10, \theta)"],
            r"\mathrm{Beta}\left( \theta \mid \frac{15}{2}, \frac{7}{2} \right)",
        ),
        (
            r"p(x \mid Y = 7)",
            [r"X \sim \mathrm{Beta}(1, 1)", r"Y \mid X \sim \mathrm{Bin}(10, X)"],
            r"\mathrm{Beta}(x \mid 8, 4)",
        ),
        (
            r"p(\theta \mid X = 7)",
            [r"\theta \sim \mathrm{Beta}(2, 2)", r"X \mid \theta \sim \mathrm{Bin}(10, \theta)"],
            r"\mathrm{Beta}(\theta \mid 9, 5)",
        ),
        (
            r"p(\theta \mid k)",
            [r"\theta \sim \mathcal{U}(0, 1)", BINOMIAL_LIKELIHOOD],
            r"\mathrm{Beta}(\theta \mid k + 1, n - k + 1)",
        ),
        (
            r"p(\mathbf{p} \mid \mathbf{x})",
            [
                r"\mathbf{p} \sim \mathrm{Dir}(\mathbf{a})",
                r"\mathbf{x} \mid \mathbf{p} \sim \mathrm{Mult}(m, \mathbf{p})",
            ],
            r"\mathrm{Dir}(\mathbf{p} \mid \mathbf{a} + \mathbf{x})",
        ),
    ],
)
def test_posterior_is_named_density(start, assumptions, result):
    assert latex(derive(start, given=assumptions).result) == result


@pytest.mark.parametrize(("ratio", "holds"), [(r"\frac{\alpha}{\beta}", True), (r"\frac{\beta}{\alpha}", False)])
def test_posterior_mode_equals_ridge_solution(ratio, holds):
    derivation = get_entry("bayesian-linear-regression").derive()
    assumptions = [r"\boldsymbol{\Phi} \in \mathbb{R}^{N \times M}", r"\alpha > 0", r"\beta > 0"]
    design = r"\boldsymbol{\Phi}"
    ridge = rf"({design}^\top {design} + {ratio} \mathbf{{I}})^{{-1}} {design}^\top \mathbf{{t}}"
    assert bool(verify(f"{latex(derivation.result.args[1].args[0])} = {ridge}", given=assumptions)) == holds


def test_implicit_independence_is_reported():
    [condition] = derive(
        rf"p(\theta \mid {SAMPLE_VARIABLES})", given=[BETA_PRIOR, r"x_i \sim \mathrm{Bern}(\theta)"]
    ).conditions
    assert is_op(condition, "independent")


def test_nonconjugate_prior_yields_kernel():
    derivation = derive(r"p(\theta \mid k)", given=[BETA_PRIOR, r"k \mid \theta \sim \mathrm{Poisson}(\theta)"])
    assert derivation.relation == "propto"
    assert not is_op(derivation.result, "pdf")


@pytest.mark.parametrize(
    ("start", "assumptions"),
    [
        (r"p(\theta \mid k, y)", [BETA_PRIOR, BINOMIAL_LIKELIHOOD]),
        (r"p(\theta \mid k)", [BINOMIAL_LIKELIHOOD]),
        (r"p(\theta \mid k)", [BETA_PRIOR, r"k \sim \mathrm{Bin}(n, q)"]),
        (r"p(\theta \mid k)", [BETA_PRIOR, BINOMIAL_LIKELIHOOD, r"a \sim \mathrm{Exp}(1)"]),
    ],
)
def test_underdetermined_posterior_raises_error(start, assumptions):
    with pytest.raises(SymbayesError):
        derive(start, given=assumptions)


def test_regression_posterior_sums_over_scalar_sample():
    assumptions = [
        r"\mathbf{w} \sim \mathcal{N}(\mathbf{0}, \alpha^{-1} \mathbf{I})",
        r"t_n \mid \mathbf{w} \sim \mathcal{N}(\mathbf{w}^\top \mathbf{x}_n, \beta^{-1})",
    ]
    covariance = derive(r"p(\mathbf{w} \mid t_1, \dots, t_N)", given=assumptions).result.args[1].args[1]
    assert r"\alpha \mathbf{I} + \beta \sum_{i=1}^N \mathbf{x}_i \mathbf{x}_i^\top" in latex(covariance)
