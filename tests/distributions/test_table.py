"""Every column of every row, against sums and integrals of that row's own pmf or pdf."""

from fractions import Fraction

import pytest

from symbayes.analysis import Context
from symbayes.distributions import DISTRIBUTION_SPECS, DistributionFormulas, find_distribution
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    TWO,
    Op,
    Sym,
    SymbayesError,
    is_op,
    make_op,
    to_expr,
)
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.parsing import parse

X, T = Sym("x"), to_expr(Fraction(1, 5))
PARAMETERS_BY_DISTRIBUTION = {
    "bernoulli": ["2/7"],
    "binomial": ["6", "2/7"],
    "poisson": ["7/3"],
    "geometric": ["3/7"],
    "geometric_failures": ["3/7"],
    "negative_binomial": ["5/2", "4/7"],
    "negative_binomial_trials": ["3", "4/7"],
    "hypergeometric": ["11", "7", "6"],
    "discrete_uniform": ["-2", "4"],
    "categorical": ["(1/7, 4/7, 2/7)^T"],
    "uniform": ["-1/2", "3"],
    "normal": ["2/3", "5/2"],
    "chi_squared": ["5"],
    "exponential": ["3/2"],
    "gamma_law": ["5/2", "3/2"],
    "inverse_gamma": ["9/2", "3/2"],
    "beta_law": ["5/2", "7/2"],
    "student_t": ["7"],
    "laplace": ["2/3", "3/2"],
    "cauchy": ["2/3", "3/2"],
    "log_normal": ["1/3", "1/2"],
}
UNIVARIATE_DISTRIBUTIONS = {
    key: find_distribution(Op(key, tuple(map(parse, texts)))) for key, texts in PARAMETERS_BY_DISTRIBUTION.items()
}
parametrize_distributions = pytest.mark.parametrize(
    "distribution", UNIVARIATE_DISTRIBUTIONS.values(), ids=UNIVARIATE_DISTRIBUTIONS
)


def passes_model_check(statement):
    return find_counterexample(statement, Context()).status is SearchStatus.PASSED


def make_expectation(distribution, body, lower=None, upper=None):
    support_lower, support_upper = distribution.support.args
    region = make_op(
        "range" if distribution.is_discrete else "interval", lower or support_lower, upper or support_upper
    )
    return make_op("sum" if distribution.is_discrete else "integral", X, body * distribution.density(X), region)


def get_interior_point(distribution):
    return (
        distribution.support.args[0] + (distribution.key != "bernoulli") * 1
        if distribution.is_discrete
        else to_expr(Fraction(3, 4))
    )


def test_every_distribution_has_spec_and_test_parameters():
    assert set(DISTRIBUTION_SPECS) - {"multivariate_normal"} == set(DISTRIBUTION_OPS) - {"named_law"}
    assert set(PARAMETERS_BY_DISTRIBUTION) == {
        key for key, row in DISTRIBUTION_SPECS.items() if not row.is_multivariate
    }


@parametrize_distributions
def test_density_is_normalized(distribution):
    assert distribution.key == "categorical" or all(map(passes_model_check, distribution.requirements))
    assert passes_model_check(make_expectation(distribution, ONE).equals(1))


@parametrize_distributions
def test_moments_match_density(distribution):
    third = make_op("binom", X, 3) if distribution.is_discrete else X**3
    columns = [
        (distribution.mean, X),
        (distribution.variance, distribution.mean and (X - distribution.mean) ** 2),
        (distribution.moment(to_expr(3)), third),
    ]
    columns += [
        (distribution.mgf(T), make_op("exp", T * X)),
        (distribution.entropy, -make_op("log", distribution.density(X))),
    ]
    for formula, body in columns:
        assert formula is None or passes_model_check(make_expectation(distribution, body).equals(formula)), formula


@parametrize_distributions
def test_cdf_and_survival_function_match_density(distribution):
    point = get_interior_point(distribution)
    below = make_expectation(distribution, ONE, upper=point)
    assert passes_model_check(below.equals(distribution.cdf(point)))
    assert passes_model_check((1 - below).equals(distribution.survival_function(point)))
    assert passes_model_check(below.equals(distribution.extended_cdf(point + Fraction(distribution.is_discrete, 2))))


@parametrize_distributions
def test_extended_formulas_hold_outside_support(distribution):
    for end, step, below in zip(distribution.support.args, (-1, 1), (0, 1), strict=True):
        if end not in (INFINITY, -INFINITY):
            assert passes_model_check(distribution.extended_density(end + step).equals(0))
            assert passes_model_check(distribution.extended_cdf(end + step).equals(below))
            assert passes_model_check(distribution.extended_survival_function(end + step).equals(1 - below))


@parametrize_distributions
def test_mode_is_local_maximum(distribution):
    step = 1 if distribution.is_discrete else Fraction(1, 1000)
    for side in (step, -step):
        assert passes_model_check(
            make_op(
                "ge",
                distribution.extended_density(distribution.mode),
                distribution.extended_density(distribution.mode + side),
            )
        )


def make_vector(*items):
    return make_op("tuple", *items).T


def test_multinomial_moments_match_enumeration():
    distribution = find_distribution(
        make_op("multinomial", 2, make_vector(Fraction(1, 6), Fraction(1, 3), Fraction(1, 2)))
    )
    outcomes = [make_vector(a, b, 2 - a - b) for a in range(3) for b in range(3 - a)]
    t = make_vector(1, -1, 2)

    def make_average(body):
        return Op("add", tuple(distribution.density(x) * body(x) for x in outcomes))

    assert passes_model_check(make_average(lambda x: x).equals(distribution.mean))
    assert passes_model_check(
        make_average(lambda x: (x - distribution.mean) * (x - distribution.mean).T).equals(distribution.variance)
    )
    assert passes_model_check(make_average(lambda x: make_op("exp", t.T * x)).equals(distribution.mgf(t)))
    assert passes_model_check(
        make_average(lambda x: -make_op("log", distribution.density(x))).equals(distribution.entropy)
    )


def test_bivariate_dirichlet_equals_beta():
    pair, beta = (
        find_distribution(make_op("dirichlet", make_vector(3, 5))),
        find_distribution(make_op("beta_law", 3, 5)),
    )
    first = make_vector(1, 0)
    assert passes_model_check(pair.density(make_vector(T, 1 - T)).equals(beta.density(T)))
    assert passes_model_check((first.T * pair.mean).equals(beta.mean))
    assert passes_model_check((first.T * pair.mode).equals(beta.mode))
    assert passes_model_check((first.T * pair.variance * first).equals(beta.variance))
    assert passes_model_check(pair.entropy.equals(beta.entropy))


def test_bivariate_normal_factors_into_marginal_and_conditional():
    distribution = find_distribution(
        make_op("normal", make_vector(1, 2), parse(r"\begin{pmatrix} 2 & 1 \\ 1 & 3 \end{pmatrix}"))
    )
    first, second = (
        DistributionFormulas("normal", (ONE, TWO)),
        DistributionFormulas("normal", (2 + (X - 1) / 2, to_expr(2.5))),
    )
    assert distribution.key == "multivariate_normal"
    assert passes_model_check(
        distribution.density(make_vector(X, 4)).equals(first.density(X) * second.density(to_expr(4)))
    )
    assert passes_model_check(distribution.entropy.equals(first.entropy + second.entropy))
    assert passes_model_check(
        distribution.mgf(make_vector(T, T)).equals(DistributionFormulas("normal", (to_expr(3), to_expr(7))).mgf(T))
    )


def test_parameter_named_like_point_is_not_captured():
    distribution = find_distribution(make_op("poisson", X))
    assert passes_model_check(
        make_op("for", distribution.density(TWO).equals(X**2 * make_op("exp", -X) / 2), make_op("gt", X, 0))
    )
    assert is_op(distribution.support, "range")


def test_find_distribution_rejects_other_trees():
    assert find_distribution(EMPTY_CONJUNCTION) is None
    with pytest.raises(SymbayesError, match="takes 2 parameters"):
        find_distribution(make_op("normal", 0))
