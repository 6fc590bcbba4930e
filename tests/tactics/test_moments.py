"""Results that `derive` obtains from a distribution agree with SciPy, and each step can be replayed."""

import re

import numpy as np
import pytest
from scipy import stats

from symbayes import SymbayesError, derive, lambdify, latex, parse, verify
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import BINDER_OPS, PROBABILISTIC_OPS, get_free_variables, is_op, substitute, to_expr, walk
from symbayes.proof import Derivation
from symbayes.proof.rules.distributions import MEAN_RULE

PARAMETER_VALUES = {
    "p": 0.3,
    "n": 7,
    "r": 3,
    "a": 3.5,
    "b": 4.5,
    "λ": 2.5,
    "μ": 0.5,
    "σ": 0.75,
    "k": 5,
    "ν": 7,
    "t": 0.1,
}
DISTRIBUTION_CASES = {
    r"\mathrm{Bern}(p)": stats.bernoulli(0.3),
    r"\mathrm{Bin}(n, p)": stats.binom(7, 0.3),
    r"\mathrm{Poisson}(\lambda)": stats.poisson(2.5),
    r"\mathrm{Geom}(p)": stats.geom(0.3),
    r"\mathrm{NB}(r, p)": stats.nbinom(3, 0.3),
    r"\mathcal{U}\{1, \dots, n\}": stats.randint(1, 8),
    r"\mathrm{Hypergeometric}(20, 9, n)": stats.hypergeom(20, 9, 7),
    r"\mathcal{U}(a, b)": stats.uniform(3.5, 1),
    r"\mathcal{N}(\mu, \sigma^2)": stats.norm(0.5, 0.75),
    r"\chi^2_k": stats.chi2(5),
    r"\mathrm{Exp}(\lambda)": stats.expon(scale=0.4),
    r"\mathrm{Gamma}(a, b)": stats.gamma(3.5, scale=1 / 4.5),
    r"\mathrm{InvGamma}(a, b)": stats.invgamma(3.5, scale=4.5),
    r"\mathrm{Beta}(a, b)": stats.beta(3.5, 4.5),
    r"\mathrm{Laplace}(\mu, b)": stats.laplace(0.5, 4.5),
    r"\mathrm{LogNormal}(\mu, \sigma^2)": stats.lognorm(0.75, scale=np.exp(0.5)),
    r"t_\nu": stats.t(7),
}
QUERY_CASES = {
    r"\mathbb{E}[X]": (lambda distribution: distribution.mean(), ""),
    r"\operatorname{Var}[X]": (lambda distribution: distribution.var(), ""),
    r"\mathbb{E}[e^{t X}]": (
        lambda distribution: distribution.expect(lambda x: np.exp(np.minimum(0.1 * x, 500))),
        "Hyper|InvGamma|Beta|LogNormal|t_",
    ),
    r"\mathrm{H}[X]": (lambda distribution: distribution.entropy(), "Bin|Poisson|NB|Hyper|InvGamma|t_"),
}
"""For each query: its SciPy value, and a pattern of the distributions for which no closed form is derived."""
POISSON_ASSUMPTION, EXPONENTIAL_ASSUMPTION = r"X \sim \mathrm{Poisson}(\lambda)", r"X \sim \mathrm{Exp}(\lambda)"
NORMAL_ASSUMPTION, STANDARD_NORMAL_ASSUMPTION = r"X \sim \mathcal{N}(\mu, \sigma^2)", r"X \sim \mathcal{N}(0, 1)"


def build_checked_derivation(start, assumptions):
    derivation = derive(start, given=assumptions)
    derivation.replay()
    assert len(derivation.steps) <= 14
    assert not derivation.tested
    assert not any(is_op(node, *PROBABILISTIC_OPS, *BINDER_OPS) for node in walk(derivation.result))
    assert not any(re.search(r"\+ -|- -|#", latex(step.expr)) or not step.reason for step in derivation.steps)
    return derivation


@pytest.mark.parametrize(
    ("query", "distribution"),
    [
        (query, distribution)
        for query, (_, excluded) in QUERY_CASES.items()
        for distribution in DISTRIBUTION_CASES
        if not (excluded and re.search(excluded, distribution))
    ],
)
def test_result_agrees_with_scipy(query, distribution):
    result = build_checked_derivation(query, [rf"X \sim {distribution}"]).result
    value = lambdify(
        [], substitute(result, {name: to_expr(PARAMETER_VALUES[name.base_name]) for name in get_free_variables(result)})
    )()
    assert value == pytest.approx(QUERY_CASES[query][0](DISTRIBUTION_CASES[distribution]), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(
    ("start", "assumptions", "result"),
    [
        (r"\mathbb{E}[X (X - 1)]", [POISSON_ASSUMPTION], r"\lambda^2"),
        (r"\mathbb{E}[\frac{1}{X + 1}]", [POISSON_ASSUMPTION], r"\frac{1 - e^{-\lambda}}{\lambda}"),
        (r"\mathbb{E}[(X - \mu)^4]", [NORMAL_ASSUMPTION], r"3 \sigma^4"),
        (r"\mathbb{E}[|X|]", [STANDARD_NORMAL_ASSUMPTION], r"\sqrt{\frac{2}{\pi}}"),
        (r"\mathbb{E}[\max(X, 0)]", [STANDARD_NORMAL_ASSUMPTION], r"\frac{1}{\sqrt{2 \pi}}"),
        (r"\operatorname{Var}[X^2]", [STANDARD_NORMAL_ASSUMPTION], "2"),
        (r"\mathbb{E}[X \mid X > 1]", [EXPONENTIAL_ASSUMPTION], r"\frac{\lambda + 1}{\lambda}"),
        (r"\mathbb{E}[X]", [r"X \mid N \sim \mathrm{Bin}(N, p)", r"N \sim \mathrm{Poisson}(\lambda)"], r"\lambda p"),
        (r"\mathbb{E}[\sum_{i=1}^n X_i]", [r"X_i \sim \mathrm{Bern}(p)"], "n p"),
        (r"P(X \ge 1)", [POISSON_ASSUMPTION], r"1 - e^{-\lambda}"),
        (r"P(X < 1)", [POISSON_ASSUMPTION], r"e^{-\lambda}"),
        (r"P(X \le -1)", [POISSON_ASSUMPTION], "0"),
        ("P(X = 2)", [r"X \sim \mathrm{Bin}(5, 0.3)"], "0.3087"),
        ("P(X = 2)", [EXPONENTIAL_ASSUMPTION], "0"),
        ("p(X = 2)", [EXPONENTIAL_ASSUMPTION], r"\lambda e^{-2 \lambda}"),
        (r"P(X < 7)", [r"X \sim \mathcal{U}(0, 5)"], "1"),
        (r"P(-1 < X < 5)", [r"X \sim \mathcal{N}(1, 4)"], r"\Phi(2) - \Phi(-1)"),
        (r"\operatorname{Var}[X]", [r"p(x) = 2 x, 0 \le x \le 1"], r"\frac{1}{18}"),
        (r"\mathbb{E}[X]", [r"P(X = k) = 2^{-k}, k = 1, 2, \dots"], "2"),
        (r"\int_0^1 x e^x \, dx", [], "1"),
        (r"\int_0^1 \int_0^x 8 x y \, dy \, dx", [], "1"),
        (r"\sum_{k=0}^n k \binom{n}{k}", [], r"n \cdot 2^{n - 1}"),
        (r"\sum_{k=1}^n (2 k - 1)", [], "n^2"),
    ],
)
def test_result_has_textbook_form(start, assumptions, result):
    assert latex(build_checked_derivation(start, assumptions).result) == result


@pytest.mark.parametrize(
    ("start", "assumptions", "condition"),
    [
        (r"\mathbb{E}[e^{t X}]", EXPONENTIAL_ASSUMPTION, r"t < \lambda"),
        ("P(X > t)", EXPONENTIAL_ASSUMPTION, r"t \ge 0"),
        (r"\mathbb{E}[1 / X]", r"X \sim \mathrm{Gamma}(a, b)", "a > 1"),
        (r"\operatorname{Var}[X]", r"X \sim t_\nu", r"\nu > 2"),
    ],
)
def test_required_condition_is_reported_unless_assumed(start, assumptions, condition):
    assert derive(start, given=[assumptions]).conditions == (parse(condition),)
    assert derive(start, given=[assumptions, condition]).conditions == ()


@pytest.mark.parametrize(
    ("start", "assumptions"),
    [
        (r"\mathbb{E}[X]", [r"X \sim \mathrm{Cauchy}(0, 1)"]),
        (r"\mathbb{E}[X]", [r"X \sim t_1"]),
        (r"\mathbb{E}[e^{2 X}]", [r"X \sim \mathrm{Exp}(1)"]),
        (r"\mathbb{E}[e^{t X}]", [EXPONENTIAL_ASSUMPTION, r"t > \lambda"]),
        (r"\mathbb{E}[X]", [r"p(x) = x, 0 \le x \le 1"]),
        (r"\mathbb{E}[X \mid Y]", [POISSON_ASSUMPTION]),
        (r"\mathbb{E}[X_2]", [r"X_1 \sim \mathrm{Bern}(p)"]),
        (r"\mathbb{E}[X Y]", [POISSON_ASSUMPTION, r"Y \sim \mathrm{Bern}(p)"]),
        (r"\mathbb{E}[\exp(\sum_{i=1}^n X_i)]", [r"X_i \sim \mathrm{Bern}(p)"]),
        (r"\sum_{k=1}^\infty 2^k", []),
        (r"\int_{-1}^1 \frac{1}{x^2} \, dx", []),
        (r"\int_1^\infty \frac{1}{x} \, dx", []),
        (r"\int_{-\infty}^\infty x \, dx", []),
    ],
)
def test_undefined_quantity_stays_unevaluated(start, assumptions):
    try:
        result = derive(start, given=assumptions).result
    except SymbayesError:
        return
    assert any(is_op(node, *PROBABILISTIC_OPS, "sum", "integral") for node in walk(result))


def test_binomial_variance_holds_for_single_trial():
    """The sum runs to `n - 2`, which is negative for `n = 1`."""
    derivation = derive(r"\operatorname{Var}[X]", given=[r"X \sim \mathrm{Bin}(n, p)"])
    assert not derivation.conditions
    step = next(step for step in derivation.steps if step.rule == "binomial-theorem")
    assert verify(step.before.equals(step.expr), given=[r"X \sim \mathrm{Bin}(n, p)", "n = 1"])


@pytest.mark.parametrize(
    ("start", "assumptions", "notes"),
    [
        (r"P(X \le 2)", r"X \sim \mathrm{Poisson}(3)", ("That is about $0.4232$.",)),
        ("P(X > 1.96)", STANDARD_NORMAL_ASSUMPTION, ("That is about $0.025$.",)),
        ("P(X > 1)", r"X \sim \mathcal{U}(0, 3)", ()),
        (r"\mathbb{E}[\sqrt{|X|}]", r"X \sim \mathrm{Cauchy}(0, 1)", ("No closed form was found.",)),
    ],
)
def test_derive_notes_decimal_value_or_missing_closed_form(start, assumptions, notes):
    assert derive(start, given=[assumptions]).notes == notes


@pytest.mark.parametrize(
    ("start", "assumptions"),
    [
        (r"\mathbb{E}[(\sum_{i=1}^n X_i)^2]", [r"X_i \sim \mathrm{Bern}(p)"]),
        (r"\mathbb{E}[X Y]", [POISSON_ASSUMPTION, "Y = X + 1"]),
        (r"\mathbb{E}[X]", [r"X \sim \mathrm{Poisson}(Y)", r"Y \sim \mathrm{Exp}(1)"]),
        (r"\mathbb{E}[X \mid X > Y]", [EXPONENTIAL_ASSUMPTION, r"Y \sim \mathrm{Exp}(1)"]),
    ],
)
def test_mean_rule_requires_single_random_variable(start, assumptions):
    (mean,), context, _ = parse_with_assumptions(start, given=assumptions)
    assert Derivation.from_expr(mean, context).try_apply_rule(MEAN_RULE, ()) is None
