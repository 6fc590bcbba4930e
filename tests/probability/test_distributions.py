"""Every distribution against scipy.stats in the bulk, the tails and at the endpoints; exact answers; invalid input."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import symbayes.probability as sp
from symbayes.distributions import DISTRIBUTION_SPECS
from symbayes.expr import SymbayesError
from symbayes.numeric import lambdify


def make_log_uniform_strategy(low, high):
    return st.floats(math.log10(low), math.log10(high)).map(lambda power: float(f"{10**power:.4g}"))


probability_strategy = st.one_of(
    make_log_uniform_strategy(1e-4, 0.5), make_log_uniform_strategy(1e-4, 0.5).map(lambda p: round(1 - p, 8))
)
trial_count_strategy = st.one_of(st.integers(1, 40), st.just(10_000))
shape_strategy, scale_strategy, location_strategy = (
    make_log_uniform_strategy(0.1, 2000),
    make_log_uniform_strategy(1e-3, 1e3),
    st.integers(-50, 50),
)
small_count_strategy = st.integers(1, 60)

# The constructor under test, SciPy's constructor, and the strategies for their parameters.
DISTRIBUTION_CASES = {
    "bernoulli": (sp.Bernoulli, stats.bernoulli, [probability_strategy]),
    "binomial": (sp.Binomial, stats.binom, [trial_count_strategy, probability_strategy]),
    "poisson": (sp.Poisson, stats.poisson, [make_log_uniform_strategy(1e-3, 5000)]),
    "geometric": (sp.Geometric, stats.geom, [probability_strategy]),
    "geometric_failures": (
        lambda p: sp.Geometric(p, counts="failures"),
        lambda p: stats.geom(p, loc=-1),
        [probability_strategy],
    ),
    "negative_binomial": (
        sp.NegativeBinomial,
        stats.nbinom,
        [make_log_uniform_strategy(0.2, 200), make_log_uniform_strategy(0.05, 0.99)],
    ),
    "negative_binomial_trials": (
        lambda r, p: sp.NegativeBinomial(r, p, counts="trials"),
        lambda r, p: stats.nbinom(r, p, loc=r),
        [small_count_strategy, make_log_uniform_strategy(0.05, 0.99)],
    ),
    "hypergeometric": (
        lambda good, bad, n: sp.Hypergeometric(good + bad + n, good, n),
        lambda good, bad, n: stats.hypergeom(good + bad + n, good, n),
        [small_count_strategy, small_count_strategy, small_count_strategy],
    ),
    "discrete_uniform": (
        lambda a, n: sp.DiscreteUniform(a, a + n),
        lambda a, n: stats.randint(a, a + n + 1),
        [location_strategy, small_count_strategy],
    ),
    "categorical": (
        lambda a, b: sp.Categorical([Fraction(w, a + b + 1) for w in (a, 1, b)]),
        lambda a, b: stats.rv_discrete(values=([1, 2, 3], np.array([a, 1, b]) / (a + b + 1))),
        [small_count_strategy, small_count_strategy],
    ),
    "uniform": (lambda a, n: sp.Uniform(a, a + n), stats.uniform, [location_strategy, small_count_strategy]),
    "normal": (lambda m, s: sp.Normal(m, sd=s), stats.norm, [location_strategy, scale_strategy]),
    "chi_squared": (sp.ChiSquared, stats.chi2, [shape_strategy]),
    "exponential": (lambda s: sp.Exponential(scale=s), lambda s: stats.expon(scale=s), [scale_strategy]),
    "gamma_law": (
        lambda a, b: sp.Gamma(a, rate=b),
        lambda a, b: stats.gamma(a, scale=1 / b),
        [shape_strategy, scale_strategy],
    ),
    "inverse_gamma": (
        sp.InverseGamma,
        lambda a, b: stats.invgamma(a, scale=b),
        [make_log_uniform_strategy(0.5, 200), scale_strategy],
    ),
    "beta_law": (sp.Beta, stats.beta, [shape_strategy, shape_strategy]),
    "student_t": (sp.StudentT, stats.t, [make_log_uniform_strategy(0.5, 2000)]),
    "laplace": (sp.Laplace, stats.laplace, [location_strategy, scale_strategy]),
    "cauchy": (sp.Cauchy, stats.cauchy, [location_strategy, scale_strategy]),
    "log_normal": (
        lambda m, s: sp.LogNormal(m / 10, sd=s),
        lambda m, s: stats.lognorm(s, scale=math.exp(m / 10)),
        [location_strategy, make_log_uniform_strategy(0.05, 3)],
    ),
}
VECTOR_DISTRIBUTIONS = {"multinomial", "dirichlet", "multivariate_normal"}
QUANTILE_LEVELS = np.array([1e-12, 1e-6, 0.01, 0.3, 0.5])


def assert_close(actual, expected, atol=1e-290):
    np.testing.assert_allclose(np.asarray(actual, dtype=float), expected, rtol=1e-10, atol=atol)


def test_cases_cover_every_distribution():
    assert {*DISTRIBUTION_CASES, *VECTOR_DISTRIBUTIONS} == set(DISTRIBUTION_SPECS)


@pytest.mark.parametrize("key", DISTRIBUTION_CASES)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_distribution_matches_scipy(key, data):
    build_distribution, build_reference, parameters = DISTRIBUTION_CASES[key]
    values = [data.draw(parameter) for parameter in parameters]
    distribution, reference = build_distribution(*values), build_reference(*values)
    endpoints = np.array([end for end in reference.support() if np.isfinite(end)])
    x = np.concatenate(
        [
            reference.ppf(QUANTILE_LEVELS),
            reference.ppf(1 - QUANTILE_LEVELS[1:]),
            endpoints,
            endpoints - 1,
            endpoints + 1,
            endpoints + 0.5,
            [-1e6, 1e9],
        ]
    )
    assert_close(distribution.density(x), reference.pmf(x) if distribution.is_discrete else reference.pdf(x))
    steps = np.floor(x) if distribution.is_discrete else x
    assert_close(distribution.cdf(x), reference.cdf(steps))
    assert_close(
        distribution.tail(x), reference.sf(steps), atol=1e-15 if key in ("categorical", "discrete_uniform") else 1e-290
    )
    for moment, expected in ((distribution.mean, reference.mean()), (distribution.variance, reference.var())):
        if np.isfinite(expected):
            assert_close(moment(), expected, atol=1e-14)
        else:
            with pytest.raises(SymbayesError, match="has no"):
                moment()


def build_example(key):
    values = {"binomial": (12, 0.3), "negative_binomial": (2.5, 0.4), "negative_binomial_trials": (3, 0.4)}.get(key)
    build_distribution, build_reference, parameters = DISTRIBUTION_CASES[key]
    values = values or [0.3 if p is probability_strategy else 5 - index for index, p in enumerate(parameters)]
    values = [0.5, 0.25] if key == "log_normal" else values
    return build_distribution(*values), build_reference(*values)


@pytest.mark.parametrize("key", DISTRIBUTION_CASES)
def test_entropy_mode_quantile_and_mgf_match_scipy(key):
    distribution, reference = build_example(key)
    density = reference.pmf if distribution.is_discrete else reference.pdf
    x = reference.ppf(np.linspace(0.001, 0.999, 99))
    assert float(distribution.entropy()) == pytest.approx(reference.entropy(), rel=1e-8)
    assert density(float(distribution.mode())) >= density(x).max() * (1 - 1e-12)
    np.testing.assert_allclose(distribution.quantile([0.05, 0.51, 0.99]), reference.ppf([0.05, 0.51, 0.99]), rtol=1e-9)
    if key in ("student_t", "cauchy", "log_normal", "inverse_gamma"):
        with pytest.raises(SymbayesError, match="no moment generating"):
            distribution.mgf(0.1)
    else:
        expected = reference.expect(lambda v: np.exp(0.05 * np.minimum(v, 5000)))
        np.testing.assert_allclose(distribution.mgf([0, 0.05]), [1, expected], rtol=1e-6)


@pytest.mark.parametrize("key", DISTRIBUTION_CASES)
def test_samples_follow_distribution(key):
    distribution, reference = build_example(key)
    draws = distribution.sample(4000, seed=0)
    assert np.array_equal(draws, distribution.sample(4000, seed=0))
    assert np.abs(np.mean(draws[:, None] <= draws[:50], axis=0) - reference.cdf(draws[:50])).max() < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_vector_distributions_match_scipy(seed):
    rng = np.random.default_rng(seed)
    counts, root = rng.integers(1, 10 ** (seed + 1), size=3), rng.integers(-3, 4, size=(3, 3))
    covariance, n = root @ root.T + np.eye(3), (5, 40, 300, 10_000)[seed]
    normal, dirichlet = stats.multivariate_normal(counts, covariance), stats.dirichlet(counts)
    multinomial = stats.multinomial(n, counts / counts.sum())
    for distribution, reference, density, mean, spread in [
        (sp.MultivariateNormal(counts, covariance), normal, normal.pdf, counts, covariance),
        (sp.Dirichlet(counts), dirichlet, lambda x: dirichlet.pdf(x.T), dirichlet.mean(), dirichlet.cov()),
        (
            sp.Multinomial(n, [Fraction(int(count), int(counts.sum())) for count in counts]),
            multinomial,
            multinomial.pmf,
            multinomial.mean(),
            multinomial.cov(),
        ),
    ]:
        x = distribution.sample(20, seed=seed)
        assert_close(distribution.density(x), density(x))
        assert_close(distribution.mean(), mean)
        assert_close(distribution.variance(), spread)
        assert float(distribution.entropy()) == pytest.approx(float(reference.entropy()), rel=1e-6)


def test_symbolic_answer_can_be_lambdified():
    distribution = sp.Binomial("n", "p")
    n, k = np.array([[10], [10_000]]), np.array([-1, 0, 3, 3.5, 10, 2900, 10_001])
    assert_close(lambdify(["k", "n", "p"], distribution.pmf("k"))(k, n, 0.3), stats.binom.pmf(k, n, 0.3))
    assert_close(lambdify(["k", "n", "p"], distribution.cdf("k"))(k, n, 0.3), stats.binom.cdf(k, n, 0.3))
    assert distribution.variance() == "n p (1 - p)"
    assert distribution.variance() != "n p^2"


B, N, U = sp.Binomial(4, "1/2"), sp.Normal(500, sd=4), sp.Uniform(0, 10)
EVENT_CASES = [
    (B, B < 2, Fraction(5, 16)),
    (B, B <= 2, Fraction(11, 16)),
    (B, B <= 2.5, Fraction(11, 16)),
    (B, B < 2.5, Fraction(11, 16)),
    (B, B == 2.5, 0),
    (B, B != 2, Fraction(10, 16)),
    (B, (B > 1) & (B <= 3), Fraction(10, 16)),
    (B, (B > 3) & (B < 1), 0),
    (B, ~B.among(0, 4, 4, 9), Fraction(14, 16)),
    (B, sp.union(B < 3, B > 1), 1),
    (B, abs(B - 2) == 1, Fraction(8, 16)),
    (B, 4 - 2 * B > 0, Fraction(5, 16)),
    (B, r"1 \le X < 3", Fraction(10, 16)),
    (U, U == 3, 0),
    (U, r"X \in [-5, 2]", Fraction(1, 5)),
    (U, abs(U - 5) / 2 > 2, Fraction(1, 5)),
    (U, U < 11, 1),
    (N, (N >= 490) & (N <= 510), r"\Phi(5/2) - \Phi(-5/2)"),
    (sp.Poisson(2), "X > 1", "1 - 3 e^{-2}"),
    (sp.Geometric("1/6"), r"(X > 5)", Fraction(5, 6) ** 5),
    (sp.Exponential(rate=r"\lambda"), "X > 2", r"e^{-2 \lambda}"),
    (sp.Beta(2, 3), r"X \le 2", 1),
    (sp.Beta(2, 3), r"X \le 1/2", Fraction(11, 16)),
]


@pytest.mark.parametrize(
    ("distribution", "event", "expected"), EVENT_CASES, ids=[str(event[1]) for event in EVENT_CASES]
)
def test_event_probability_is_exact(distribution, event, expected):
    answer = distribution.probability(event)
    assert answer == expected
    assert answer != sp.symbolic.convert_to_formula(expected) + Fraction(1, 16)
    if "lambda" not in str(expected):
        assert float(answer) == pytest.approx(lambdify([], expected)(), rel=1e-12, abs=1e-15)


def test_tail_interval_probability_is_accurate():
    assert_close(N.probability((N > 540) & (N < 544)), stats.norm.sf(10) - stats.norm.sf(11))
    assert_close(sp.Beta(0.1, 1).tail([1e-20]), [0.99])


def test_symbolic_bounds_may_be_in_either_order():
    interval_probability = lambdify(["a", "b"], B.probability(r"a < X \le b"))
    assert_close(interval_probability([1, 3, -4], [3, 1, 9]), [10 / 16, 0, 1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sp.Binomial(10, 1.5), "invalid p = 1.5"),
        (lambda: sp.Binomial(2.5, 0.5), "invalid n = 2.5"),
        (lambda: sp.Binomial([1, 2], 0.5), "n of the binomial distribution must be a number"),
        (lambda: sp.Poisson(float("nan")), "rate"),
        (lambda: sp.Poisson(math.inf), "rate must be finite"),
        (lambda: sp.Poisson("X", name="X"), "both the variable and a parameter"),
        (lambda: sp.Normal(0, sd=-1), "invalid sd"),
        (lambda: sp.Normal(0), "exactly one of variance=, sd=, precision="),
        (lambda: sp.Gamma(2, rate=1, scale=1), "exactly one of"),
        (lambda: sp.Geometric(0.5, counts="wins"), "counts must be"),
        (lambda: sp.Uniform(2, 1), "invalid a = 2 and b = 1"),
        (lambda: sp.Categorical([0.2, 0.3]), "invalid probabilities"),
        (lambda: sp.Dirichlet([1, -2]), "invalid concentrations"),
        (lambda: sp.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "invalid covariance"),
        (lambda: sp.MultivariateNormal([0, 0, 0], [[1, 0], [0, 1]]), "shapes"),
        (lambda: sp.Dirichlet([1, 2]).cdf(0.5), "no CDF"),
        (lambda: N.pmf(500), "has a pdf"),
        (lambda: B.probability(B**2 > 3), "not a combination of bounds"),
        (lambda: B.probability("Y > 3"), "not a combination of bounds"),
        (lambda: B.probability(B > 1, given=B > 9), "probability is 0"),
        (lambda: B.probability(1 < B < 3), "no truth value"),
        (lambda: B.quantile(2), "between 0 and 1"),
        (lambda: sp.Poisson("r").sample(3), "has the symbol r"),
        (lambda: float(sp.Poisson("r").mean()), "depends on r"),
        (lambda: sp.Continuous("x^2", (0, 1)), "not 1"),
        (lambda: sp.Continuous("4 x - 1", (0, 1)), "negative"),
        (lambda: sp.Continuous("c x", (0, 1), given="c > 0"), "total probability"),
        (lambda: sp.Continuous("2 y", (0, 1)), "variable='y'"),
        (lambda: sp.Continuous("1 / x", (1, math.inf)), "converge|total probability"),
        (lambda: sp.Discrete("k / 9", (1, 4)), "not 1"),
        (lambda: sp.Discrete("k / 10", 4), "support must be a pair"),
    ],
)
def test_distribution_rejects_invalid_input(build, message):
    with pytest.raises(SymbayesError, match=message):
        build()


def test_custom_pdf_matches_scipy():
    distribution = sp.Continuous("12 x^2 (1 - x)", (0, 1))
    assert (distribution.mean(), distribution.variance(), distribution.cdf(Fraction(1, 2))) == (
        Fraction(3, 5),
        Fraction(1, 25),
        Fraction(5, 16),
    )
    x, reference = np.array([-1, 0, 0.2, 0.9, 1, 3]), stats.beta(3, 2)
    assert_close(distribution.pdf(x), reference.pdf(x))
    assert_close(distribution.cdf(x), reference.cdf(x))
    assert_close(distribution.entropy(), reference.entropy())
    assert float(distribution.mode()) == pytest.approx(2 / 3)
    assert stats.kstest(distribution.sample(2000, seed=0), reference.cdf).pvalue > 0.01


def test_custom_pmf_supports_infinite_range():
    distribution, reference = sp.Discrete("2^{-k}", (1, math.inf)), stats.geom(0.5)
    assert_close(
        [distribution.mean(), distribution.variance(), distribution.tail(3), distribution.mode(), distribution.mgf(-1)],
        [2, 2, 1 / 8, 1, 1 / (2 * math.e - 1)],
    )
    assert_close(distribution.cdf([0, 1, 2.5]), reference.cdf([0, 1, 2.5]))
    assert distribution.sample(4000, seed=0).mean() == pytest.approx(2, abs=0.1)


def test_custom_distribution_accepts_parameter():
    distribution = sp.Continuous(r"\frac{2 x}{b^2}", (0, "b"), given="b > 0")
    assert distribution.mean() == "2 b / 3"


@pytest.mark.parametrize(
    "query",
    [
        sp.Poisson("r").mean,
        sp.Uniform("a", "b").variance,
        sp.Exponential(scale=2).mean,
        sp.Continuous("3 x^2", (0, 1)).mean,
        N.mode,
        sp.Gamma(3, rate=2).mode,
        lambda: B.cdf(2),
        lambda: N.probability((N >= 490) & (N <= 510)),
    ],
)
def test_derivation_result_matches_answer(query):
    answer = query()
    assert answer == answer.derivation.result
    answer.derivation.replay()
