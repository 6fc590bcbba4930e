"""User-defined distributions, specified by a mass or density function and a support."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from symbayes.analysis import Context
from symbayes.coercion import Assumptions, Formula, parse_with_assumptions
from symbayes.distributions import DistributionFormulas, DistributionSpec
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    SymbayesError,
    get_free_variables,
    get_interval_op,
    get_rational,
    get_symbols,
    is_op,
    make_fresh_symbol,
    make_op,
    substitute,
    to_expr,
)
from symbayes.expr.views import as_bounds
from symbayes.numeric.features import collect_subterms, find_linear_root, is_linear_in
from symbayes.numeric.lowering import lower_formula
from symbayes.probability import sampling
from symbayes.probability.answers import Answer
from symbayes.probability.conversion import compute_float_value, convert_to_exact_expr, simplify_exact_expr
from symbayes.probability.distribution import Distribution
from symbayes.probability.symbolic import P, p, symbol
from symbayes.verification import Status, verify_expr

_NORMALIZATION_TOLERANCE = 1e-7
"""The absolute tolerance on the numerical total probability, used if no closed form decides it."""


@dataclass(frozen=True)
class _CustomFormulas(DistributionFormulas):
    """The formulas of a user-defined distribution, each a sum or an integral of the density over the support."""

    variable: Sym = Sym("x")  # noqa: RUF009 - trees are immutable
    formula: Expr = ONE
    values: Expr = EMPTY_CONJUNCTION

    @property
    def spec(self) -> DistributionSpec:
        return DistributionSpec("user's", (), (), "own", "", is_discrete=is_op(self.values, "range"))

    @property
    def support(self) -> Expr:
        return self.values

    def density(self, point: Expr) -> Expr:
        return substitute(self.formula, {self.variable: point})

    def integrate_density(self, weight: Expr = ONE, lower: Expr | None = None, upper: Expr | None = None) -> Expr:
        """Return the sum or integral of `weight` times the density, over the support or from `lower` to `upper`."""
        bounds = (lower or as_bounds(self.values).lower, upper or as_bounds(self.values).upper)
        body = self.formula if weight == ONE else weight * self.formula
        used_symbols = {bound_symbol for bound in bounds for bound_symbol in get_symbols(bound)}
        bound_variable = (
            make_fresh_symbol(self.variable, {*used_symbols, *get_symbols(body)}, "xutkjs")
            if self.variable in used_symbols
            else self.variable
        )
        kind, domain = ("sum", "range") if self.is_discrete else ("integral", "interval")
        return make_op(
            kind, bound_variable, substitute(body, {self.variable: bound_variable}), make_op(domain, *bounds)
        )

    def cdf(self, point: Expr) -> Expr:
        return self.integrate_density(upper=point)

    def survival_function(self, point: Expr) -> Expr:
        if self.is_discrete and as_bounds(self.values).upper == INFINITY:
            return ONE - self.cdf(point)  # The series may converge too slowly to be summed.
        return self.integrate_density(lower=point + ONE if self.is_discrete else point)

    @property
    def mean(self) -> Expr:
        return self.integrate_density(self.variable)

    @property
    def variance(self) -> Expr:
        return self.integrate_density(self.variable**2) - self.mean**2

    @property
    def mode(self) -> Expr:
        return make_op("argmax", self.variable, self.formula, self.values)

    @property
    def entropy(self) -> Expr:
        return -self.integrate_density(make_op("log", self.formula))

    def mgf(self, argument: Expr) -> Expr:
        point = make_fresh_symbol(self.variable, {*get_symbols(argument), *self.arguments}, "xuvz")
        renamed_formulas = _CustomFormulas(self.key, self.arguments, None, point, self.density(point), self.values)
        return renamed_formulas.integrate_density(make_op("exp", argument * point))


class _CustomDistribution(Distribution):
    def __init__(self, density: Formula, values: Op, variable: Formula, name: Formula, given: Assumptions) -> None:
        point, random_variable = symbol(variable), symbol(name)
        membership = make_op("in", point, values)
        (formula,), context, _ = parse_with_assumptions(density, given=given)
        formula = context.expand_definitions(formula)
        if not isinstance(point, Sym):
            raise SymbayesError(f"variable must be a symbol without an index, not {point}")
        parameters = tuple(
            dict.fromkeys(n for part in (formula, values) for n in get_free_variables(part) if n != point)
        )
        if point not in get_free_variables(formula) and len(parameters) == 1 and not get_free_variables(values):
            raise SymbayesError(f"the formula does not contain {point}: pass variable={str(parameters[0])!r}")
        formulas = _CustomFormulas("own", parameters, None, point, formula, values)
        _validate_density(formulas, context, membership)
        definition = (P if formulas.is_discrete else p)(random_variable.equals(point)).equals(formula)
        super().__init__(
            random_variable,
            formulas,
            [make_op("for", definition, membership), make_op("in", random_variable, values), *context.assumptions],
        )
        self._point = point

    def mode(self) -> Answer:
        """Return a mode, located on a refined grid of quantiles. It is exact if `maximize` finds the same point."""
        answer, formulas = super().mode(), self.formulas
        assert isinstance(formulas, _CustomFormulas)
        if self.is_discrete and as_bounds(formulas.values).upper != INFINITY:
            return answer
        peak = None if formulas.arguments else self._locate_peak()
        candidates = list(formulas.values.args) if peak is not None else []
        with suppress(SymbayesError):
            candidates += [] if self.is_discrete else filter(None, [self._maximize_density().answer])
        for candidate in candidates:
            if peak is None or math.isclose(compute_float_value(candidate), peak, rel_tol=1e-6, abs_tol=1e-7):
                return Answer(answer.question, answer.context, candidate, build_derivation=self._maximize_density)
        if peak is None:
            return answer
        value = to_expr(int(peak)) if self.is_discrete else formulas.mode
        return Answer(answer.question, answer.context, value, stable_value=to_expr(peak))

    def _locate_peak(self) -> float:
        x = self.quantile(np.array([1e-6, *np.linspace(0.02, 0.98, 49), 1 - 1e-4]))
        # A narrow peak with little mass lies between the quantiles, but usually at the zero of a subterm `x - m`.
        density = lower_formula([self._point], self.formulas.density(self._point), Context())[0].body
        terms = (term.expr for term in collect_subterms(density, self._point) if not term.ranges)
        zeros = [
            compute_float_value(find_linear_root(term, self._point))
            for term in terms
            if is_linear_in(term, self._point)
        ]
        points = [point for point in (*zeros, *sampling.compute_support_bounds(self)) if math.isfinite(point)]
        x = np.unique([*x, *(np.round(points) if self.is_discrete else points)])
        for _ in range(10):
            peak_index = int(np.nanargmax(self.density(x)))
            peak, x = x[peak_index], np.linspace(x[max(peak_index - 1, 0)], x[min(peak_index + 1, len(x) - 1)], 65)
            x = np.unique([peak, *(np.round(x) if self.is_discrete else x)])
        return float(peak)


def _validate_density(formulas: _CustomFormulas, context: Context, membership: Expr) -> None:
    sign_verdict = verify_expr(make_op("ge", formulas.formula, ZERO), context.with_assumptions(membership))
    if sign_verdict.status is Status.REFUTED:
        raise SymbayesError(f"{formulas.formula} is negative somewhere on its support\n{sign_verdict}")
    total = formulas.integrate_density()
    if verdict := verify_expr(total.equals(ONE), context):
        return
    if formulas.arguments:
        failure_description = "is not 1" if verdict.status is Status.REFUTED else "could not be shown to be 1"
        raise SymbayesError(
            f"the total probability {total} {failure_description}: check the parameter ranges in `given`\n{verdict}"
        )
    numeric_total = compute_float_value(total)
    if verdict.status is Status.REFUTED or not abs(numeric_total - 1) < _NORMALIZATION_TOLERANCE:
        raise SymbayesError(f"the total probability {total} is {numeric_total:.10g}, not 1")


def _convert_support(support: tuple[Formula, Formula]) -> tuple[Expr, Expr]:
    if not isinstance(support, tuple | list) or len(support) != 2:
        raise SymbayesError(f"support must be a pair of bounds, such as (0, math.inf), not {support!r}")
    return simplify_exact_expr(convert_to_exact_expr(support[0])), simplify_exact_expr(
        convert_to_exact_expr(support[1])
    )


class Discrete(_CustomDistribution):
    """A user-defined distribution on the integers between the inclusive bounds of the pair `support`.

    `pmf` is a formula in `variable`, and `given` holds the assumptions on its parameters. Raise `SymbayesError` if it
    is negative or does not sum to 1.

    >>> sb.Discrete("k / 10", (1, 4)).mean()
    3
    """

    def __init__(
        self,
        pmf: Formula,
        support: tuple[Formula, Formula],
        *,
        variable: Formula = "k",
        name: Formula = "X",
        given: Assumptions = (),
    ) -> None:
        bounds = _convert_support(support)
        if any((get_rational(bound) or 0) % 1 for bound in bounds):
            raise SymbayesError(f"the bounds of a discrete support must be integers, not {support!r}")
        super().__init__(pmf, make_op("range", *bounds), variable, name, given)


class Continuous(_CustomDistribution):
    """A user-defined distribution on the interval between the bounds of the pair `support`.

    `pdf` is a formula in `variable`, and `given` holds the assumptions on its parameters. Raise `SymbayesError` if it
    is negative or does not integrate to 1.

    >>> sb.Continuous("3 x^2", (0, 1)).mean()
    3/4
    """

    def __init__(
        self,
        pdf: Formula,
        support: tuple[Formula, Formula],
        *,
        variable: Formula = "x",
        name: Formula = "X",
        given: Assumptions = (),
    ) -> None:
        lower, upper = _convert_support(support)
        kind = get_interval_op(lower == -INFINITY, upper == INFINITY)
        super().__init__(pdf, make_op(kind, lower, upper), variable, name, given)
