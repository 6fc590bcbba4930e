"""Classify a mean, a variance or a covariance as finite, finite under conditions, divergent or unknown.

The result determines what a derivation prints. The prover's existence check only validates its algebra: that check
never shows divergence or returns a condition, and assumes that a variable with no assumed distribution has moments.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from symbayes.distributions import DistributionFormulas, find_distribution
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_conjunction,
    make_number,
    make_op,
    mul,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import get_factors, get_terms
from symbayes.expr.views import as_binder, as_indexed
from symbayes.proof.conditions.distributions import (
    ScalarDistribution,
    find_parametric_distribution,
    find_scalar_distribution,
    iter_assumed_distributions,
)
from symbayes.proof.conditions.enumeration import collect_tables
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.prover.finiteness import (
    FINITE_RESULT,
    SINGULAR_RESULT,
    UNKNOWN_RESULT,
    Finiteness,
    combine_results,
    combine_summands,
)
from symbayes.simplify.checked import classify_convergence, expand_expr_checked, simplify_expr_checked

_POINT_SYMBOL = Sym("x", mark="#")
_MOMENT_SYMBOL = Sym("m", mark="#")
_SCALE_FAMILIES = ("normal", "laplace", "uniform", "exponential")
"""The distributions whose absolute moments are comparable to the same power of the mean and the standard deviation."""


def compute_existence(moment: Expr, scope: LocalContext) -> Finiteness:
    """Return the `Finiteness` of `moment` under the assumptions of `scope`."""
    *arguments, conditions, subscript = moment.args
    arguments = [scope.context.expand_definitions(argument) for argument in arguments]
    if is_op(moment, "expect"):
        bodies = arguments
    elif is_op(moment, "cov"):
        bodies = [*arguments, arguments[0] * arguments[1]]
    else:
        bodies = [argument**2 for argument in arguments]
    if scope.get_canonical_key(moment) in scope.assumed_equations:
        return FINITE_RESULT
    conditioning_variables = [item for item in conditions.args if is_variable(item)]
    analysis = _MeanAnalysis(scope, conditioning_variables, subscript)
    result = combine_results(map(analysis.classify_mean, bodies))
    # A conditioning event may exclude the tail or the pole.
    return UNKNOWN_RESULT if result != FINITE_RESULT and len(conditioning_variables) < len(conditions.args) else result


def _get_degree(expr: Expr, variables: Sequence[Expr], scope: LocalContext) -> int | None:
    """Return the degree of a polynomial in `variables` that bounds `expr`, or `None` if none is known."""
    if expr in variables:
        return 1
    if is_op(expr, "indicator") or set(scope.get_random_variables(expr)).isdisjoint(variables):
        return 0
    degrees = [_get_degree(operand, variables, scope) for operand in expr.args]
    known_degrees = [degree for degree in degrees if degree is not None]
    if len(known_degrees) < len(degrees):
        return None
    match expr:
        case Op("add" | "neg" | "abs" | "max" | "min" | "relu" | "transpose" | "trace" | "norm" | "sum"):
            return max(known_degrees)
        case Op("mul" | "div" as op_name) if op_name == "mul" or not known_degrees[1]:
            return sum(known_degrees)
        case Op("pow", (_, exponent)) if (power := get_rational(exponent)) is not None and power >= 0:
            return -int(-power * known_degrees[0] // 1)
    return None


def _iter_divisors(expr: Expr) -> Iterator[Expr]:
    """Yield each denominator in `expr`, and each base with an exponent of at most -1."""
    for node in walk(expr):
        match node:
            case Op("div", (_, denominator)):
                yield denominator
            case Op("pow", (base, exponent)) if (get_rational(exponent) or 0) <= -1:
                yield base


def _get_moment_order(quantity: Expr, variable: Expr) -> Fraction:
    """Return the order of the moment of `variable` that is finite if `quantity` is, or 0 if there is none."""
    match quantity:
        case Op("expect" | "var" | "std" as op_name, (body, Op("and", ()), Op("and", ()))):
            base, exponent = body.args if is_op(body, "pow") else (body, ONE)
            is_general_member = is_op(base, "index") and is_variable(as_indexed(base).indices[-1])
            if base == variable or (is_general_member and get_base_symbol(base) == get_base_symbol(variable)):
                return (get_rational(exponent) or Fraction(0)) * (1 if op_name == "expect" else 2)
    return Fraction(0)


def _has_all_moments(named_distribution: DistributionFormulas) -> bool:
    """Return whether `named_distribution` has a moment generating function or a bounded support."""
    return named_distribution.mgf(ONE) is not None or _is_bounded(named_distribution)


def _is_bounded(named_distribution: DistributionFormulas) -> bool:
    return named_distribution.support is not None and not contains_op(named_distribution.support, "infinity")


class _MeanAnalysis:
    """Classifies the existence of means given `conditioning_variables`, or under `subscript`."""

    def __init__(self, scope: LocalContext, conditioning_variables: Sequence[Expr], subscript: Expr) -> None:
        self.scope, self.conditioning_variables, self.subscript = scope, conditioning_variables, subscript

    def get_variables(self, expr: Expr) -> list[Expr]:
        variables = (*self.scope.get_subscript_variables(self.subscript), *self.scope.get_random_variables(expr))
        return [
            variable
            for variable in dict.fromkeys(variables)
            if variable not in self.conditioning_variables and self.scope.depends_on(expr, variable)
        ]

    def classify_mean(self, body: Expr) -> Finiteness:
        if (bound := rewrite_bottom_up(body, self._bound_inner_moment)) != body:
            # Apply Jensen's inequality, which bounds only polynomials in the inner moments, and only from above.
            is_polynomial = _get_degree(bound, self.get_variables(bound), self.scope) is not None
            return FINITE_RESULT if is_polynomial and self.classify_mean(bound) == FINITE_RESULT else UNKNOWN_RESULT
        if summation := next((node for node in walk(body) if is_op(node, "sum") and self.get_variables(node)), None):
            # A finite sum has the moments that its general term has.
            indices = as_binder(summation).domain
            is_finite = is_op(indices, "range") and not contains_op(indices, "infinity")
            is_polynomial = _get_degree(body, self.get_variables(body), self.scope) is not None
            if not is_finite or not is_polynomial or self.get_variables(indices):
                return self._classify_unresolved_expr(body)
            inner_analysis = _MeanAnalysis(
                self.scope.enter_operand(summation, 1), self.conditioning_variables, self.subscript
            )
            return inner_analysis.classify_mean(
                rewrite_bottom_up(body, lambda node: as_binder(summation).body if node == summation else node)
            )
        variables = self.get_variables(body)
        if (
            all(variable in collect_tables(self.scope.context) for variable in variables)
            and self.subscript == EMPTY_CONJUNCTION
        ):
            return FINITE_RESULT
        degree = _get_degree(body, variables, self.scope)
        if degree is not None and all(self._has_assumed_moment(variable, degree) for variable in variables):
            return FINITE_RESULT
        if len(variables) == 1:
            return self._classify_univariate_mean(body, variables[0])
        if not any(any(iter_assumed_distributions(variable, self.scope)) for variable in variables):
            return UNKNOWN_RESULT
        return combine_summands(
            map(self._classify_product_mean, get_terms(expand_expr_checked(body, self.scope.context)))
        )

    def _bound_inner_moment(self, node: Expr) -> Expr:
        match node:
            case Op("expect" | "var" as op_name, (body, _, subscript)) if subscript == EMPTY_CONJUNCTION:
                if self.get_variables(node):
                    return body if op_name == "expect" else body**2
        return node

    def _has_assumed_moment(self, variable: Expr, degree: int) -> bool:
        """Return whether the assumptions give `variable` a finite moment of at least this `degree`."""
        if degree == 0:
            return True
        if self.subscript != EMPTY_CONJUNCTION:
            return False
        return self._has_light_tails(variable) or any(
            _get_moment_order(quantity, variable) >= degree for quantity, _ in self.scope.assumed_equations.values()
        )

    def _has_light_tails(self, variable: Expr) -> bool:
        """Return whether an assumed distribution gives `variable` all moments."""
        scope = self.scope
        for distribution_expr, parents in iter_assumed_distributions(variable, scope):
            if (parametric := find_distribution(distribution_expr, scope.shapes)) is None:
                continue
            parameters = (
                parameter for tree in (distribution_expr, *parents) for parameter in scope.get_random_variables(tree)
            )
            if all(parameter in self.conditioning_variables for parameter in parameters) and _has_all_moments(
                parametric
            ):
                return True
            if parametric.support is not None and not scope.is_random(parametric.support) and _is_bounded(parametric):
                return True
        return False

    def _classify_product_mean(self, term: Expr) -> Finiteness:
        """Return the `Finiteness` of the mean of `term`, a product of functions of one variable each."""
        groups: dict[Expr, list[Expr]] = {}
        for factor in get_factors(term):
            if len(variables := self.get_variables(factor)) > 1:
                return self._classify_unresolved_expr(factor)
            for variable in variables:
                groups.setdefault(variable, []).append(factor)
        functions = [mul(*group) for group in groups.values()]
        if len(groups) < 2 or self.scope.entails(
            make_op("independent", make_conjunction(*groups), make_conjunction(*self.conditioning_variables))
        ):
            return combine_results(map(self.classify_mean, functions))
        # Bound the mean of the product by Hölder's inequality.
        powers = (abs(function) ** len(functions) for function in functions)
        return FINITE_RESULT if combine_results(map(self.classify_mean, powers)) == FINITE_RESULT else UNKNOWN_RESULT

    def _classify_unresolved_expr(self, expr: Expr) -> Finiteness:
        """Return `SINGULAR` if a divisor in `expr` may change sign and all its variables have assumed distributions."""
        for divisor in _iter_divisors(expr):
            variables = [
                variable for variable in get_free_variables(divisor) if variable not in self.scope.shapes.sizes
            ]
            has_one_sign = any(self.scope.entails(make_op(relation, divisor, ZERO)) for relation in ("ge", "le"))
            if (
                variables
                and not has_one_sign
                and all(any(iter_assumed_distributions(variable, self.scope)) for variable in variables)
            ):
                return SINGULAR_RESULT
        return UNKNOWN_RESULT

    def _classify_univariate_mean(self, body: Expr, variable: Expr) -> Finiteness:
        if marginal_distribution := find_scalar_distribution(
            variable, self.scope, self.conditioning_variables, self.subscript
        ):
            return self._classify_mean_under_distribution(body, marginal_distribution)
        degree = _get_degree(body, [variable], self.scope)
        for conditional_distribution, _ in (
            iter_assumed_distributions(variable, self.scope) if degree and self.subscript == EMPTY_CONJUNCTION else ()
        ):
            marginal_distribution = find_parametric_distribution(variable, conditional_distribution, self.scope)
            if (
                marginal_distribution
                and marginal_distribution.parametric
                and _has_all_moments(marginal_distribution.parametric)
            ):
                # The distribution has random parameters, so its mean and variance must have moments themselves.
                mean, variance = (
                    marginal_distribution.parametric.mean or ZERO,
                    marginal_distribution.parametric.variance or ZERO,
                )
                exponent = make_number(degree or 0)
                moment_magnitudes = (abs(mean) ** exponent, variance ** simplify_expr_checked(exponent / 2))
                result = combine_results(
                    self.classify_mean(simplify_expr_checked(magnitude)) for magnitude in moment_magnitudes
                )
                is_bound_tight = marginal_distribution.parametric.key in _SCALE_FAMILIES and not contains_op(
                    body, "max", "min", "indicator"
                )
                return result if is_bound_tight or result == FINITE_RESULT else UNKNOWN_RESULT
        return UNKNOWN_RESULT

    def _classify_mean_under_distribution(self, body: Expr, marginal_distribution: ScalarDistribution) -> Finiteness:
        point, scope = _POINT_SYMBOL, self.scope
        requirements = marginal_distribution.parametric.requirements if marginal_distribution.parametric else ()
        if open_requirements := [requirement for requirement in requirements if not scope.entails(requirement)]:
            scope = scope.add_assumptions(*open_requirements)
        moments: dict[Expr, Expr] = {node: node for node in walk(body) if is_op(node, *MOMENT_OPS)}

        def classify_integral(constants: dict[Expr, Expr]) -> Finiteness:
            integrand = substitute(
                body, {marginal_distribution.variable: point} | constants
            ) * marginal_distribution.build_density(point)
            big_operator = marginal_distribution.build_big_operator(
                point, integrand, marginal_distribution.lower, marginal_distribution.upper
            )
            return classify_convergence(big_operator, scope.facts, is_absolute=True)

        if (result := classify_integral(moments)) != UNKNOWN_RESULT or not moments:
            return result
        # The prover rejects an inner moment that may not exist. Each is checked separately, and is a constant here.
        return classify_integral({node: _MOMENT_SYMBOL[make_number(index)] for index, node in enumerate(moments)})
