"""The assumed distribution of a scalar variable, and the part of its support on which an event occurs."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symbayes.analysis import Context, is_probabilistic
from symbayes.analysis.assumptions import BoundAssumption, DensityEquation, DistributedAs, Equation, Membership
from symbayes.analysis.symbols import get_family
from symbayes.distributions import DistributionFormulas, find_distribution
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    make_number,
    make_op,
    substitute,
    walk,
)
from symbayes.expr.views import as_indexed, as_probability
from symbayes.proof.conditions.ranges import ValueRange, parse_bounds
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.errors import InvalidStepError, MissingConditionError
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.spelling import choose_unused_symbol
from symbayes.simplify.checked import simplify_expr_checked

_POINT_SYMBOL = Sym("#")


class ScalarDistribution(NamedTuple):
    """A pmf or pdf `formula` on the range from `lower` to `upper`. `parametric` is `None` for a user-defined one."""

    variable: Expr
    formula: Expr
    lower: Expr
    upper: Expr
    is_discrete: bool
    parametric: DistributionFormulas | None = None

    def build_density(self, point: Expr) -> Expr:
        return self.parametric.density(point) if self.parametric else substitute(self.formula, {_POINT_SYMBOL: point})

    def build_big_operator(self, point: Expr, body: Expr, lower: Expr, upper: Expr) -> Expr:
        kind, domain = ("sum", "range") if self.is_discrete else ("integral", "interval")
        return make_op(kind, point, body, make_op(domain, lower, upper))

    def choose_point_symbol(self, scope: LocalContext) -> Sym:
        """Return an unused symbol for a value of the variable: `k` if it is discrete, else `x` for `X`."""
        symbol = get_base_symbol(self.variable) or _POINT_SYMBOL
        base_names = "kjmi" if self.is_discrete else symbol.base_name.lower() + "xuyv"
        allowed_symbols = {symbol} if self.variable == symbol and not self.is_discrete else set()
        return choose_unused_symbol(base_names, scope, self.formula, allowed_symbols=allowed_symbols)


def iter_assumed_distributions(variable: Expr, scope: LocalContext) -> Iterator[tuple[Expr, tuple[Expr, ...]]]:
    """Yield each parametric distribution assumed for `variable` or its family, with its conditioning variables."""
    for assumption in scope.context.classified_assumptions:
        if not isinstance(assumption, DistributedAs | DensityEquation):
            continue
        if isinstance(assumption, DensityEquation) and assumption.measure not in DEFAULT_MEASURES:
            continue
        subject = assumption.variable
        if not is_variable(subject) or not is_variable(variable) or get_family(subject) != get_family(variable):
            continue
        pairs = zip(as_indexed(subject).indices, as_indexed(variable).indices, strict=True)
        index_values: dict[Expr, Expr] = {
            general_index: specific_index
            for general_index, specific_index in pairs
            if isinstance(general_index, Sym) and general_index != specific_index
        }
        if index_values.keys() & scope.context.sizes or substitute(subject, index_values) != variable:
            continue
        if all(scope.entails(substitute(condition, index_values)) for condition in assumption.quantifier):
            parents = tuple(substitute(parent, index_values) for parent in assumption.parents)
            yield substitute(assumption.distribution, index_values), parents


def check_supports(quantity: Expr, scope: LocalContext) -> None:
    """Raise `InvalidStepError` if an assumption excludes part of the support of a random variable of `quantity`."""
    subject = as_probability(quantity).targets if is_op(quantity, "prob") else quantity.args[0]
    is_density = is_op(quantity, "prob") and not scope.is_event(subject)  # In a density, a bound restricts the point.
    for variable in () if is_density else scope.get_random_variables(subject):
        if (marginal_distribution := find_scalar_distribution(variable, scope)) is None:
            continue
        value_range = ValueRange(
            _POINT_SYMBOL, marginal_distribution.lower, marginal_distribution.upper, marginal_distribution.is_discrete
        )
        for restriction in _iter_restrictions(scope.context, is_discrete=marginal_distribution.is_discrete):
            if scope.get_random_variables(restriction) != [variable] or is_probabilistic(restriction):
                continue
            if not value_range.assume_membership(scope).entails(substitute(restriction, {variable: _POINT_SYMBOL})):
                message = (
                    "the assumption {} excludes values that the distribution of {} allows: condition on it instead"
                )
                raise InvalidStepError(message, restriction, variable)


def _iter_restrictions(context: Context, *, is_discrete: bool) -> Iterator[Expr]:
    """Yield the unquantified assumptions that can exclude a set of values with positive probability."""
    for assumption in context.classified_assumptions:
        match assumption:
            case BoundAssumption(quantifier=()) if is_discrete or assumption.op_name != "ne":
                yield assumption.statement
            case Membership(quantifier=(), domain=domain) if not is_op(domain, "reals"):
                yield assumption.statement


def find_scalar_distribution(
    variable: Expr,
    scope: LocalContext,
    conditioning_variables: Sequence[Expr] = (),
    subscript: Expr = EMPTY_CONJUNCTION,
) -> ScalarDistribution | None:
    """Return the distribution of `variable` given exactly `conditioning_variables`, or under `subscript`, or `None`."""
    if subscript != EMPTY_CONJUNCTION:
        match subscript:
            case Op("sim", (subject, distribution_expr, _)) if subject == variable and not conditioning_variables:
                return find_parametric_distribution(variable, distribution_expr, scope)
        return None
    for distribution_expr, parents in iter_assumed_distributions(variable, scope):
        fixed_parents = {parent for parent in parents if not scope.is_random(parent)}
        if {*parents, *scope.get_random_variables(distribution_expr)} - fixed_parents == set(
            conditioning_variables
        ) - fixed_parents:
            return find_parametric_distribution(variable, distribution_expr, scope)
    return None if conditioning_variables else next(_iter_custom_distributions(variable, scope), None)


def find_parametric_distribution(
    variable: Expr, distribution_expr: Expr, scope: LocalContext
) -> ScalarDistribution | None:
    """Return `distribution_expr` as the distribution of `variable`, or `None` unless it has a scalar support."""
    parametric = find_distribution(distribution_expr, scope.shapes) or find_distribution(
        scope.context.expand_definitions(distribution_expr), scope.shapes
    )
    if parametric is None or parametric.support is None or not parametric.support.args:
        return None
    lower, upper = parametric.support.args
    # The binomial coefficients of this pmf are 0 at the values that cannot occur.
    if parametric.key == "hypergeometric":
        lower, upper = ZERO, parametric.arguments[2]
    return ScalarDistribution(
        variable, parametric.density(_POINT_SYMBOL), lower, upper, parametric.is_discrete, parametric
    )


def _iter_custom_distributions(variable: Expr, scope: LocalContext) -> Iterator[ScalarDistribution]:
    """Yield the user-defined pmfs and pdfs of `variable` that are normalized and have no known negative value."""
    for equation in scope.context.select_assumptions(Equation):
        match equation.left:
            case Op("prob", (measure, Op(_, (item,)), Op(_, ()))) if (
                equation.op_name == "eq" and measure in DEFAULT_MEASURES
            ):
                subject, point = item.args if is_op(item, "eq") else (item, item)
            case _:
                continue
        formula, constraints = equation.right, equation.quantifier
        if not isinstance(point, Sym) or variable not in (subject, point.with_base_name(point.base_name.upper())):
            continue
        if is_op(formula, "cases") and formula.args[2:] == (ZERO, EMPTY_CONJUNCTION):
            formula, condition, *_ = formula.args
            constraints = tuple(get_operands(condition, "and"))
        if subject in (variable, point) and (domain := _parse_support(point, constraints)):
            candidate = ScalarDistribution(
                variable, substitute(scope.context.expand_definitions(formula), {point: _POINT_SYMBOL}), *domain
            )
            dummy_variable = choose_unused_symbol("uvw", scope, formula)
            value_range = ValueRange(dummy_variable, candidate.lower, candidate.upper, candidate.is_discrete)
            density = candidate.build_density(dummy_variable)
            if value_range.find_counterexample(make_op("ge", density, ZERO), scope) is not None:
                continue
            if scope.entails(
                candidate.build_big_operator(dummy_variable, density, candidate.lower, candidate.upper).equals(ONE)
            ):
                yield candidate


def _parse_support(point: Expr, constraints: Sequence[Expr]) -> tuple[Expr, Expr, bool] | None:
    """Return the bounds that `constraints` put on `point` and whether it is an integer, or `None`."""
    match constraints:
        case [Op("in", (member, Op("range", (lower, upper))))] if member == point:
            return lower, upper, True
        case [Op("in", (member, Op("naturals")))] if member == point:
            return ZERO, INFINITY, True
        case [Op("in", (member, Op("set", (lower, *other_elements))))] if member == point:
            start = get_rational(lower)
            is_consecutive = start is not None and all(
                get_rational(element) == start + offset for offset, element in enumerate(other_elements, 1)
            )
            return (lower, (lower, *other_elements)[-1], True) if is_consecutive and start == int(start or 0) else None
    if (comparisons := parse_bounds(constraints, point)) is None:
        return None
    lower_bounds, upper_bounds = (
        [bound for relation, bound in comparisons if relation in side] for side in (("gt", "ge"), ("lt", "le"))
    )
    is_interval = (
        len(lower_bounds) < 2 and len(upper_bounds) < 2 and len(lower_bounds) + len(upper_bounds) == len(comparisons)
    )
    return (next(iter(lower_bounds), -INFINITY), next(iter(upper_bounds), INFINITY), False) if is_interval else None


def restrict_support(
    comparisons: Sequence[tuple[str, Expr]], marginal_distribution: ScalarDistribution, scope: LocalContext
) -> tuple[Expr, Expr] | None:
    """Return the bounds of the part of the support that satisfies `comparisons`, or `None` if it is empty."""
    lower, upper = marginal_distribution.lower, marginal_distribution.upper
    for relation, source_bound in comparisons:
        bound = simplify_expr_checked(source_bound, scope.context)
        if relation in ("gt", "ge", "eq"):
            new_lower = _round_bound(bound, 1, relation == "gt", scope) if marginal_distribution.is_discrete else bound
            lower = new_lower if _decide_order(lower, new_lower, scope) else lower
        if relation in ("lt", "le", "eq"):
            new_upper = _round_bound(bound, -1, relation == "lt", scope) if marginal_distribution.is_discrete else bound
            upper = new_upper if _decide_order(new_upper, upper, scope) else upper
    if scope.is_at_most(lower, upper):
        return lower, upper
    if scope.entails(make_op("gt" if marginal_distribution.is_discrete else "ge", lower, upper)):
        return None
    raise MissingConditionError(make_op("le", lower, upper))


def _decide_order(left: Expr, right: Expr, scope: LocalContext) -> bool:
    """Return whether `left <= right`. Raise `MissingConditionError` if the assumptions entail neither order."""
    if scope.is_at_most(left, right):
        return True
    if scope.is_at_most(right, left):
        return False
    raise MissingConditionError(make_op("le", left, right))


def _round_bound(bound: Expr, direction: int, is_strict: bool, scope: LocalContext) -> Expr:
    """Return the integer nearest to `bound` in `direction`, excluding `bound` itself if `is_strict`."""
    if (value := get_rational(bound)) is not None:
        nearest_integer = direction * math.ceil(direction * value)
        return make_number(nearest_integer + direction * (is_strict and nearest_integer == value))
    if not scope.entails(make_op("in", bound, make_op("integers"))):
        symbols = [node for node in walk(bound) if isinstance(node, Sym)]
        scope.require_conditions(
            *(make_op("in", symbol, make_op("naturals")) for symbol in symbols),
            make_op("in", bound, make_op("integers")),
        )
    return simplify_expr_checked(bound + make_number(direction), scope.context) if is_strict else bound
