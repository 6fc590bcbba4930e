"""Conjugate updates: a prior and observations determine a posterior in the same family."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from symbayes.coercion import parse_with_assumptions
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    Expr,
    LimitError,
    Op,
    Sym,
    SymbayesError,
    add,
    get_free_symbols,
    get_free_variables,
    get_rational,
    is_op,
    make_conjunction,
    make_op,
    rewrite_bottom_up,
    substitute,
    to_expr,
    walk,
)
from symbayes.expr.views import as_bounds, as_distributed
from symbayes.numeric import lambdify
from symbayes.numeric.arguments import reject_masked_entries
from symbayes.numeric.frames import Array
from symbayes.probability.axes import Axes
from symbayes.probability.conversion import (
    compute_float_value,
    convert_to_exact_expr,
    find_exact_value,
    simplify_exact_expr,
)
from symbayes.probability.distribution import Distribution
from symbayes.probability.parametric import Beta, Normal, ParametricDistribution
from symbayes.probability.symbolic import independent, p
lazy from symbayes.probability.plots import plot_update
lazy from symbayes.problems import NoDerivationError, derive
lazy from symbayes.proof import Derivation


class ConjugatePair(NamedTuple):
    """A prior, the likelihood of each observation `x_i`, and the parameters of the posterior."""

    prior: str
    likelihood: str
    posterior: tuple[str, ...]


_DATA_SUM_TEX, _SQUARED_DEVIATIONS_TEX = r"\sum_{i=1}^n x_i", r"\sum_{i=1}^n (x_i - m)^2"
_BETA_PRIOR = r"\theta \sim \mathrm{Beta}(a, b)"
_GAMMA_PRIOR = r"\lambda \sim \mathrm{Gamma}(a, b)"
_DIRICHLET_PRIOR = r"\mathbf{p} \sim \mathrm{Dir}(\mathbf{a})"
_GAUSSIAN_PRIOR = r"\mathbf{w} \sim \mathcal{N}(\mathbf{m}, \mathbf{S})"


def _format_gaussian_posterior(design: str, precision: str) -> tuple[str, str]:
    """Return the posterior mean and covariance of `w` in LaTeX, for data with mean `design w` and `precision`."""
    weighted_design = rf"{design}^\top {precision}" if design else precision
    covariance = rf"(\mathbf{{S}}^{{-1}} + n {weighted_design} {design})^{{-1}}"
    return rf"{covariance} (\mathbf{{S}}^{{-1}} \mathbf{{m}} + {weighted_design} \mathbf{{t}})", covariance


CONJUGATE_PAIRS = (
    ConjugatePair(_BETA_PRIOR, r"\mathrm{Bern}(\theta)", (f"a + {_DATA_SUM_TEX}", f"b + n - {_DATA_SUM_TEX}")),
    ConjugatePair(_BETA_PRIOR, r"\mathrm{Bin}(m, \theta)", (f"a + {_DATA_SUM_TEX}", f"b + n m - {_DATA_SUM_TEX}")),
    ConjugatePair(_BETA_PRIOR, r"\mathrm{Geom}(\theta)", ("a + n", f"b + {_DATA_SUM_TEX} - n")),
    ConjugatePair(_BETA_PRIOR, r"\mathrm{NB}(r, \theta)", ("a + n r", f"b + {_DATA_SUM_TEX}")),
    ConjugatePair(_GAMMA_PRIOR, r"\mathrm{Poisson}(\lambda)", (f"a + {_DATA_SUM_TEX}", "b + n")),
    ConjugatePair(_GAMMA_PRIOR, r"\mathrm{Exp}(\lambda)", ("a + n", f"b + {_DATA_SUM_TEX}")),
    ConjugatePair(_GAMMA_PRIOR, r"\mathrm{Gamma}(r, \lambda)", ("a + n r", f"b + {_DATA_SUM_TEX}")),
    ConjugatePair(
        _GAMMA_PRIOR, r"\mathcal{N}(m, 1 / \lambda)", ("a + n / 2", rf"b + \frac{{1}}{{2}} {_SQUARED_DEVIATIONS_TEX}")
    ),
    ConjugatePair(
        r"v \sim \mathrm{InvGamma}(a, b)",
        r"\mathcal{N}(m, v)",
        ("a + n / 2", rf"b + \frac{{1}}{{2}} {_SQUARED_DEVIATIONS_TEX}"),
    ),
    ConjugatePair(
        r"\mu \sim \mathcal{N}(m, u)",
        r"\mathcal{N}(\mu, v)",
        (rf"\frac{{v m + u {_DATA_SUM_TEX}}}{{v + n u}}", r"\frac{u v}{v + n u}"),
    ),
    ConjugatePair(_DIRICHLET_PRIOR, r"\mathrm{Cat}(\mathbf{p})", (r"\mathbf{a} + \mathbf{t}",)),
    ConjugatePair(_DIRICHLET_PRIOR, r"\mathrm{Mult}(m, \mathbf{p})", (r"\mathbf{a} + \mathbf{t}",)),
    ConjugatePair(
        _GAUSSIAN_PRIOR,
        r"\mathcal{N}(\mathbf{A} \mathbf{w}, v \mathbf{I})",
        _format_gaussian_posterior(r"\mathbf{A}", r"\frac{1}{v}"),
    ),
    ConjugatePair(
        _GAUSSIAN_PRIOR,
        r"\mathcal{N}(\mathbf{A} \mathbf{w}, \mathbf{V})",
        _format_gaussian_posterior(r"\mathbf{A}", r"\mathbf{V}^{-1}"),
    ),
    ConjugatePair(
        _GAUSSIAN_PRIOR, r"\mathcal{N}(\mathbf{w}, \mathbf{V})", _format_gaussian_posterior("", r"\mathbf{V}^{-1}")
    ),
)
"""Bold `t` is the sum of the observations where they are vectors, and their counts where they are categories."""

_COUNT_SYMBOL, _DATA_SYMBOL, _TOTAL_SYMBOL = Sym("n"), Sym("x"), Sym("t", "bold")
_MAX_EXPLICIT_OBSERVATIONS = 3


class _ParsedPair(NamedTuple):
    variable: Expr
    prior: Expr
    likelihood: Expr
    posterior: tuple[Expr, ...]


@cache
def _parse_pair(pair: ConjugatePair) -> _ParsedPair:
    prior, likelihood, *posterior = parse_with_assumptions(
        pair.prior, rf"y \sim {pair.likelihood}", *pair.posterior
    ).formulas
    return _ParsedPair(
        as_distributed(prior).variable,
        as_distributed(prior).distribution,
        as_distributed(likelihood).distribution,
        tuple(posterior),
    )


class Posterior(ParametricDistribution):
    """The distribution that `update` returns. It also has the `prior` and the `derivation` of the update.

    >>> theta = sb.Beta(2, 2, name="θ")
    >>> theta.update(sb.Binomial(10, theta), 7)
    θ ∼ Beta(9, 5)
    """

    def __init__(
        self,
        prior: ParametricDistribution,
        pair: ConjugatePair,
        parameters: list[Expr],
        likelihood: Distribution,
        data: Any,
    ) -> None:
        family = as_distributed(prior.givens[0]).distribution
        assert isinstance(family, Op)
        # Keep the prior's variable, so that a likelihood defined in terms of the prior works for a second update.
        named_parameters = {f"parameter {n}": value for n, value in enumerate(parameters, 1)}
        super().__init__(family.name, prior.symbol, prior.sources[prior.symbol], **named_parameters)
        self._source = self._source._replace(assumptions=self.givens)
        self._sources, self._parameter_sources = {self.symbol: self._source}, {}
        self.has_default_name = prior.has_default_name
        self.prior, self._pair, self._likelihood, self._data = prior, pair, likelihood, data

    @cached_property
    def derivation(self) -> Derivation:
        """The derivation that multiplies the likelihood by the prior and identifies the kernel.

        It uses the observed values for up to three scalar observations. It is symbolic for more observations, for
        vectors, and for counts so large that the search exceeds its budget.
        """
        if not self.formulas.spec.is_multivariate and len(self._data) <= _MAX_EXPLICIT_OBSERVATIONS:
            with suppress(NoDerivationError, LimitError):
                if is_op((derivation := self._derive_observed_posterior()).result, "pdf"):
                    return derivation
        return self._derive_symbolic_posterior()

    def _derive_observed_posterior(self) -> Derivation:
        variable, distribution, _ = self._likelihood.givens[0].args
        variables = [variable[index] for index in range(1, len(self._data) + 1)] if len(self._data) > 1 else [variable]
        events = [item.equals(convert_to_exact_expr(value)) for item, value in zip(variables, self._data, strict=True)]
        if _are_symbols(self._data):
            variables = events = list(map(convert_to_exact_expr, self._data))
        assumptions = [
            *self.prior.givens,
            *(make_op("sim", item, distribution, make_conjunction(self.symbol)) for item in variables),
        ]
        assumptions += [independent(*variables[:-1], variables[-1] | self.symbol)] if len(variables) > 1 else []
        return derive(p(self.symbol | events[0], *events[1:]), given=[*assumptions, *self._likelihood.givens[1:]])

    def _derive_symbolic_posterior(self) -> Derivation:
        variable = self._pair.prior.partition(r" \sim")[0]
        if self._pair.prior == _GAUSSIAN_PRIOR and r"\mathbf{A}" in self._pair.likelihood:
            assumptions = [self._pair.prior, rf"\mathbf{{t}} \mid {variable} \sim {self._pair.likelihood}"]
            return derive(rf"p({variable} \mid \mathbf{{t}})", given=assumptions)
        x = r"\mathbf{x}" if "Mult" in self._pair.likelihood or self._pair.prior == _GAUSSIAN_PRIOR else "x"
        data = rf"{x}_1, \dots, {x}_n"
        assumptions = [
            self._pair.prior,
            rf"{data} \mid {variable} \overset{{\text{{iid}}}}{{\sim}} {self._pair.likelihood}",
        ]
        return derive(rf"p({variable} \mid {data})", given=assumptions)

    def plot_update(self, ax: Axes | None = None) -> Axes:
        """Draw the prior and the posterior on `ax`, or the marginals of a vector, and return the axes."""
        if not self.formulas.spec.is_multivariate:
            return plot_update(self.prior, self, ax)
        for entry, distributions in enumerate(
            zip(_compute_marginals(self.prior), _compute_marginals(self), strict=True), 1
        ):
            ax = plot_update(*distributions, ax, f" of entry {entry}")
        assert ax is not None
        return ax


def _compute_marginals(distribution: Distribution) -> list[Distribution]:
    if distribution.formulas.key == "dirichlet":
        weights = compute_float_value(distribution.formulas.arguments[0])
        return [Beta(weight, weights.sum() - weight) for weight in weights]
    variances = np.diag(np.asarray(distribution.variance()))
    return [
        Normal(mean, variance=variance)
        for mean, variance in zip(np.asarray(distribution.mean()), variances, strict=True)
    ]


def compute_posterior(prior: Distribution, likelihood: Distribution, observed: Any) -> Posterior:
    """Return the posterior of the conjugate `prior` after `observed` draws from `likelihood`."""
    if not isinstance(likelihood, ParametricDistribution) or not isinstance(prior, ParametricDistribution):
        raise SymbayesError("update needs two parametric distributions, as in theta.update(Binomial(10, theta), 7)")
    if prior.symbol not in walk(as_distributed(likelihood.givens[0]).distribution):
        raise SymbayesError(f"{likelihood} does not depend on {prior.symbol}: use the prior as one of its parameters")
    source = prior.sources[prior.symbol]
    parameter_source = likelihood._parameter_sources.get(prior.symbol, source)
    if (
        prior.has_default_name
        and not parameter_source.is_same_variable(source)
        and parameter_source.assumptions != source.assumptions
    ):
        raise SymbayesError(
            f"the parameter of the likelihood is {parameter_source.assumptions[0]}, a different variable from {prior}"
        )
    if as_distributed(prior.givens[0]).distribution == make_op("uniform", 0, 1):
        prior = ParametricDistribution("beta_law", prior.symbol, source, a=1, b=1)
    for pair in CONJUGATE_PAIRS:
        if (values := _match_pair(_parse_pair(pair), prior, likelihood)) is not None:
            values |= _bind_observations(prior, likelihood, observed)
            parameters = [_evaluate_parameter(parameter, values) for parameter in _parse_pair(pair).posterior]
            return Posterior(prior, pair, parameters, likelihood, values.get(_DATA_SYMBOL, ()))
    raise SymbayesError(f"{prior} is not a conjugate prior of {likelihood}, or the pair is not supported")


def _match_pair(pair: _ParsedPair, prior: Distribution, likelihood: Distribution) -> dict[Expr, Any] | None:
    """Return the binding of each symbol of `pair`, or `None`. The variable of `pair` matches only that of `prior`."""
    values: dict[Expr, Any] = {}

    def match_subterm(pattern: Expr, subterm: Expr) -> bool:
        if pattern == pair.variable:
            return subterm == prior.symbol
        if isinstance(pattern, Sym):
            return prior.symbol not in walk(subterm) and values.setdefault(pattern, subterm) == subterm
        if isinstance(pattern, Op) and is_op(subterm, pattern.name):
            parts = () if pattern.name == "identity" else subterm.args
            return len(parts) == len(pattern.args) and all(map(match_subterm, pattern.args, parts, strict=True))
        return pattern == subterm

    distributions = zip((pair.prior, pair.likelihood), (prior, likelihood), strict=True)
    is_same_kind = prior.formulas.spec.is_multivariate == (isinstance(pair.variable, Sym) and pair.variable.is_bold)
    return (
        values
        if is_same_kind
        and all(
            match_subterm(template, as_distributed(distribution.givens[0]).distribution)
            for template, distribution in distributions
        )
        else None
    )


def _bind_observations(prior: Distribution, likelihood: Distribution, observed: Any) -> dict[Expr, Any]:
    """Validate `observed` against the support, and return bindings for the data, their count and their sum."""
    rank = int(likelihood.formulas.spec.is_multivariate)
    reject_masked_entries("observed", observed)
    data = np.asarray(observed, dtype=object)
    data = data[None] if data.ndim == rank else data
    if data.ndim != rank + 1 or not data.size:
        raise SymbayesError(
            f"expected one observation of {likelihood.symbol} or a list of them, not shape {data.shape}"
        )
    if not prior.formulas.spec.is_multivariate and _are_symbols(list(data)):
        return {_COUNT_SYMBOL: to_expr(len(data)), _DATA_SYMBOL: data}
    try:
        numbers = data.astype(float)
    except TypeError, ValueError:
        raise SymbayesError("the observations must be numbers, or symbols such as k or x_1, x_2") from None
    if not (is_in_support := _find_possible_observations(prior, likelihood, numbers)).all():
        raise SymbayesError(
            f"{data[is_in_support.argmin()]} cannot be observed: it is outside the support of {likelihood}"
        )
    if likelihood.formulas.key == "categorical":
        categories = np.arange(1, len(np.asarray(compute_float_value(_get_representative_value(prior)))) + 1)
        return {_TOTAL_SYMBOL: (numbers[:, None] == categories).sum(axis=0)}
    return {_COUNT_SYMBOL: to_expr(len(data)), **({_TOTAL_SYMBOL: data.sum(axis=0)} if rank else {_DATA_SYMBOL: data})}


def _find_possible_observations(prior: Distribution, likelihood: Distribution, numbers: Array) -> Array:
    """Return which of `numbers` are in the support of `likelihood`, for some value of its symbolic parameters."""
    is_finite = np.isfinite(numbers).reshape(len(numbers), -1).all(axis=1)
    key = likelihood.formulas.key
    if not is_finite.all() or key == "normal":
        return np.asarray(is_finite)
    # The support is the same for every value of the prior's variable, and of any parameter but a number of trials.
    representative_distribution = substitute(
        as_distributed(likelihood.givens[0]).distribution, {prior.symbol: _get_representative_value(prior)}
    )
    if key == "multivariate_normal" and get_free_variables(representative_distribution):
        return np.asarray(is_finite)
    trial_count = abs(numbers[0].sum() if key == "multinomial" else numbers.max() if key == "binomial" else 1)
    assert isinstance(representative_distribution, Op)
    representative_distribution = representative_distribution.with_args(
        tuple(to_expr(math.ceil(trial_count)) if get_free_variables(a) else a for a in representative_distribution.args)
    )
    point = Sym("x", "bold" * likelihood.formulas.spec.is_multivariate)
    return np.asarray(
        lambdify([point], make_op("log", make_op("pdf", point, representative_distribution)))(numbers) > -np.inf
    )


def _are_symbols(data: Sequence[Any]) -> bool:
    """Return whether `data` is one lowercase symbol such as `k`, or indexed symbols. "H" and "T" are outcomes."""
    exprs = [convert_to_exact_expr(value) if isinstance(value, str | Expr) else EMPTY_CONJUNCTION for value in data]
    match exprs:
        case [Sym() as symbol]:
            return len(symbol.base_name) == 1 and not symbol.is_capital
    return bool(exprs) and all(is_op(item, "index") for item in exprs)


def _get_representative_value(prior: Distribution) -> Expr:
    """Return a value in the support of `prior` that is valid for all values of its parameters."""
    if prior.formulas.key == "multivariate_normal":
        return prior.formulas.arguments[0]
    if prior.formulas.key != "dirichlet":
        return ONE / 2
    if (size := get_rational(prior.formulas.length or EMPTY_CONJUNCTION)) is None:
        raise SymbayesError("the number of categories is unknown: pass the concentrations of the prior as a list")
    return convert_to_exact_expr([1 / size] * int(size))


def _evaluate_parameter(parameter: Expr, values: dict[Expr, Any]) -> Expr:
    """Evaluate the posterior's `parameter` at `values`: exactly, unless the data contain non-integer floats."""
    values = {symbol: value for symbol, value in values.items() if symbol in get_free_symbols(parameter)}
    expr_values = {symbol: value for symbol, value in values.items() if isinstance(value, Expr)}
    data = {symbol: value for symbol, value in values.items() if symbol not in expr_values}
    is_exact = not any(isinstance(item, float) and item % 1 for array in data.values() for item in array.flat)
    is_irrational = is_exact and not all(map(find_exact_value, expr_values.values()))
    if is_irrational or any(map(get_free_variables, expr_values.values())) or _are_symbols(data.get(_DATA_SYMBOL, ())):
        members = {
            _DATA_SYMBOL[index]: convert_to_exact_expr(value)
            for index, value in enumerate(data.pop(_DATA_SYMBOL, ()), 1)
        }
        unrolled_expr = rewrite_bottom_up(
            substitute(parameter, {_COUNT_SYMBOL: values.get(_COUNT_SYMBOL, _COUNT_SYMBOL)}), _unroll_sum
        )
        return simplify_exact_expr(
            substitute(
                unrolled_expr, expr_values | members | {symbol: convert_to_exact_expr(v) for symbol, v in data.items()}
            )
        )
    numbers = [lambdify([], tree, exact=is_exact)() for tree in expr_values.values()]
    result = np.asarray(lambdify([*expr_values, *data], parameter, exact=is_exact)(*numbers, *data.values()))
    # Rounding makes a covariance asymmetric.
    return convert_to_exact_expr((result + result.T) / 2 if result.ndim == 2 else result)


def _unroll_sum(node: Expr) -> Expr:
    if not is_op(node, "sum"):
        return node
    index, body, domain = node.args
    return add(
        *(
            substitute(body, {index: to_expr(index_value)})
            for index_value in range(1, int(get_rational(as_bounds(domain).upper) or 0) + 1)
        )
    )
