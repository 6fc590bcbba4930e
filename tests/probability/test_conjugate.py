"""A posterior is the prior times the likelihood, up to a constant."""

from fractions import Fraction

import numpy as np
import pytest

import symbayes.probability as sp
from symbayes.expr import SymbayesError, get_rational
from symbayes.probability.conjugate import CONJUGATE_PAIRS

theta, rate = sp.Beta(2, 3, name="θ"), sp.Gamma(2, rate=3, name="λ")
variance_prior, mean_prior = sp.InverseGamma(3, 2, name="v"), sp.Normal(1, sd=2, name="μ")
proportions_prior, weights = (
    sp.Dirichlet([1, 2, 3], name="p"),
    sp.MultivariateNormal([1, 0], [[2, 1], [1, 2]], name="w"),
)
DESIGN_MATRIX = np.array([[1, 0], [1, 1], [1, 3]])

CONJUGATE_CASES = [
    (theta, sp.Bernoulli, [1, 0, 1]),
    (theta, lambda p: sp.Binomial(10, p), [7, 2]),
    (theta, sp.Geometric, [3, 1]),
    (theta, lambda p: sp.NegativeBinomial(3, p), [0, 4]),
    (rate, sp.Poisson, [3, 1, 4]),
    (rate, lambda r: sp.Exponential(rate=r), [0.5, 2.25]),
    (rate, lambda r: sp.Gamma(4, rate=r), [1, 2]),
    (rate, lambda r: sp.Normal(1, precision=r), [0, 4]),
    (variance_prior, lambda v: sp.Normal(1, variance=v), [0.3, 4]),
    (mean_prior, lambda m: sp.Normal(m, sd=3), [2, 5, -1]),
    (proportions_prior, sp.Categorical, [1, 3, 3]),
    (proportions_prior, lambda p: sp.Multinomial(4, p), [[1, 0, 3], [2, 2, 0]]),
    (weights, lambda w: sp.MultivariateNormal(DESIGN_MATRIX @ w, precision=4), [[1, 2.5, 2], [0, 1, 1]]),
    (weights, lambda w: sp.MultivariateNormal(DESIGN_MATRIX @ w, np.diag([1, 2, 3])), [[1, 2, 2]]),
    (weights, lambda w: sp.MultivariateNormal(w, [[3, 1], [1, 1]]), [[1, 2], [0, 5]]),
]


@pytest.mark.parametrize(
    ("prior", "likelihood", "data"), CONJUGATE_CASES, ids=[pair.likelihood for pair in CONJUGATE_PAIRS]
)
def test_bayes_rule_holds(prior, likelihood, data):
    posterior = prior.update(likelihood(prior), data)
    values = prior.sample(3, seed=0).round(2)
    if prior is proportions_prior:
        values = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1], [0.25, 0.25, 0.5]])
    logs = [likelihood(value).log_density(np.array(data)).sum() for value in values]
    ratios = posterior.log_density(values) - prior.log_density(values) - logs
    assert np.ptp(ratios) < 1e-9 < np.ptp(logs)


@pytest.mark.parametrize(
    ("prior", "likelihood", "data"), CONJUGATE_CASES, ids=[pair.likelihood for pair in CONJUGATE_PAIRS]
)
def test_derivation_result_matches_posterior(prior, likelihood, data):
    posterior = prior.update(likelihood(prior), data)
    actual, expected = posterior.derivation.result.args[1], posterior.givens[0].args[1]
    assert actual.name == expected.name
    if not prior.formulas.spec.is_multivariate:
        assert list(map(get_rational, actual.args)) == list(map(get_rational, expected.args))


def test_derivation_is_symbolic_for_many_observations():
    assert str(theta.update(sp.Binomial(1000, theta), 700).derivation.result).startswith("Beta(θ | ")
    assert str(rate.update(sp.Poisson(rate), range(9)).derivation.result) == "Gamma(λ | a + ∑ᵢ₌₁ⁿ xᵢ, b + n)"


def test_update_accepts_symbolic_observation():
    prior = sp.Beta("a", "b", name="θ")
    posterior = prior.update(sp.Binomial("n", prior), "k")
    assert posterior.mean() == "(a + k) / (a + b + n)"
    assert str(posterior.derivation.result) == "Beta(θ | a + k, b + n − k)"


def test_standard_uniform_prior_updates_as_beta():
    standard_uniform, truncated_uniform = sp.Uniform(name="θ"), sp.Uniform(0, 0.5, name="θ")
    assert str(standard_uniform.update(sp.Binomial(10, standard_uniform), 7).derivation.result) == "Beta(θ | 8, 4)"
    with pytest.raises(SymbayesError, match="not a conjugate prior"):
        truncated_uniform.update(sp.Binomial(10, truncated_uniform), 7)


def test_default_variable_names_are_distinct():
    prior = sp.Beta(2, 2)
    assert repr(sp.Binomial(10, prior)) == "Y ∼ Bin(10, X)"
    assert prior.update(sp.Binomial(10, prior), 7).mean() == Fraction(9, 14)


def test_updates_are_exact_and_can_be_chained():
    once = theta.update(sp.Binomial(10, theta), 7)
    assert (once.mean(), once.mode()) == (Fraction(9, 15), Fraction(8, 13))
    assert repr(once.update(sp.Bernoulli(once), [1, 1])) == repr(theta.update(sp.Binomial(12, theta), 9))


def test_update_accepts_symbolic_parameters():
    prior = sp.Gamma("b", rate="a", name="n")
    assert prior.update(sp.Poisson(prior), [3, 4]).mean() == "(b + 7) / (a + 2)"


def test_posterior_mode_matches_ridge_weights():
    x, t = np.linspace(0, 1, 12), np.sin(np.linspace(0, 6, 12))
    alpha, beta = 0.005, 11.1
    prior = sp.MultivariateNormal([0] * 6, precision=alpha, name="w")
    posterior = prior.update(sp.MultivariateNormal(np.vander(x, 6, increasing=True) @ prior, precision=beta), t)
    np.testing.assert_allclose(posterior.mode(), sp.PolynomialFit(x, t, 5, penalty=alpha / beta).weights, rtol=1e-9)


@pytest.mark.parametrize(
    ("prior", "likelihood", "data", "message"),
    [
        (theta, sp.Binomial(10, theta), 11, "11 cannot be observed"),
        (rate, sp.Poisson(rate), [1, 2.5], "2.5 cannot be observed"),
        (proportions_prior, sp.Categorical(proportions_prior), [0, 1], "0 cannot be observed"),
        (mean_prior, sp.Normal(mean_prior, sd=1), [np.nan], "nan cannot be observed"),
        (theta, sp.Poisson(theta), 1, "not a conjugate prior"),
        (theta, sp.Binomial(10, theta / 2), 1, "not a conjugate prior"),
        (theta, sp.Binomial(10, 0.5), 1, "does not depend on θ"),
        (theta, sp.Bernoulli(theta), [], "one observation"),
        (theta, sp.Bernoulli(theta), ["head"], "must be numbers"),
        (theta, sp.Bernoulli(theta), ["H", "T"], "must be numbers"),
        (theta, sp.Bernoulli(theta), ["h", "t"], "must be numbers"),
        (theta, 0.5, 1, "two parametric distributions"),
    ],
)
def test_update_rejects_invalid_input(prior, likelihood, data, message):
    with pytest.raises(SymbayesError, match=message):
        prior.update(likelihood, data)
