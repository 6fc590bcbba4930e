"""Evaluators of the operators that bind a variable: sums, products, integrals, limits and derivatives."""

import itertools
from functools import partial

from flint import fmpq

from symbayes.analysis.conventions import INTEGER_BASE_NAMES
from symbayes.expr import INFINITY, UNSPECIFIED_DOMAIN, Expr, Op, Sym, get_free_variables, is_op, is_variable, walk
from symbayes.expr.views import as_binder, as_power, get_operand
from symbayes.model_finder.errors import ImpreciseError, NonConvergenceError, UndecidedError, UndefinedError
from symbayes.model_finder.numerics.series import compute_sum_over_set
from symbayes.model_finder.sampling.generation import Domain
from symbayes.model_finder.semantics import functions
from symbayes.model_finder.semantics.derivatives import differentiate_function
from symbayes.model_finder.semantics.implicit_derivatives import build_implicit_function
from symbayes.model_finder.semantics.matrices import Matrix, make_column, multiply_factors, transpose
from symbayes.model_finder.semantics.model import Model, register_evaluator
from symbayes.model_finder.semantics.operators.arithmetic import iter_item_values
from symbayes.model_finder.semantics.operators.calls import get_call_key
from symbayes.model_finder.semantics.operators.statements import combine_items
from symbayes.model_finder.semantics.scalars import (
    Q_ONE,
    Q_ZERO,
    DualNumber,
    Value,
    ValueFunction,
    divide,
    get_bit_cost,
    get_sign,
    is_infinite,
    is_zero,
    limit_bits,
)
from symbayes.model_finder.semantics.sets import (
    REAL_LINE,
    DiscretizedSupport,
    FiniteSet,
    IntegerRange,
    Interval,
    PredicateSet,
    are_equal_values,
    contains_member,
    is_enumerable,
    list_members,
    make_finite_set,
)
lazy from symbayes.model_finder.numerics.limits import combine_sided_limits, compute_limit, extrapolate_sequence
lazy from symbayes.model_finder.numerics.quadrature import find_gaussian_integral, integrate_function, integrate_space

MAX_DERIVATIVE_ORDER = 8
"""The limit on a symbolic derivative order. Each further order triples the cost."""
_REAL_LINE_EXPR = Op("interval", (-INFINITY, INFINITY))


def _get_domain_expr(model: Model, node: Op) -> Expr:
    """Return the domain of the binder `node`, or the unspecified domain if it only names a support."""
    probabilistic_analysis, (_, _, domain, *_) = model.analysis.probabilistic, node.args
    return UNSPECIFIED_DOMAIN if probabilistic_analysis and domain in probabilistic_analysis.support_sets else domain


def find_region(model: Model, node: Op) -> Value | None:
    """Return the set over which the binder `node` runs, from its bounds, distribution or family, or `None`."""
    variable, body, domain_expr = *node.args[:2], _get_domain_expr(model, node)
    if is_op(domain_expr, "pow") and is_op(as_power(domain_expr).base, "set"):
        base, exponent = domain_expr.args
        items, length = model.evaluate_expr(base).items, model.evaluate_integer(exponent)
        model.budget.consume_cost(len(items) ** min(length, 64))
        return FiniteSet(tuple(map(make_column, itertools.product(items, repeat=length))))
    if domain_expr != UNSPECIFIED_DOMAIN:
        return model.evaluate_expr(domain_expr)
    if model.space and (support := model.space.find_domain(model, variable, body)) is not None:
        return FiniteSet(support.points) if type(support) is DiscretizedSupport else support
    if not is_variable(variable):
        return None
    domains = model.analysis.domains
    assumed_domain = domains.get_assumed_domain(model, model.get_key(variable))
    if assumed_domain.choices is not None:
        return FiniteSet(assumed_domain.choices)
    if node.name != "integral":
        if domains.is_index_variable(node.name, variable, body):
            return domains.get_index_range(model, variable, body)
        if assumed_domain.is_integer or (node.name in ("sum", "prod") and None not in assumed_domain.integer_bounds):
            return assumed_domain.integers
    return assumed_domain.interval if assumed_domain.is_bounded else None


def get_discrete_region(model: Model, node: Op) -> Value:
    """Return the set over which the sum, product, sequence or union `node` runs, or raise `UndecidedError`."""
    region = find_region(model, node)
    if region is not None:
        return region
    variable, _, _, *conditions = node.args
    if model.analysis.shapes.infer_index_range(variable):
        return model.analysis.domains.get_index_range(model, variable)
    if conditions:
        bounds = model.analysis.domains.restrict_interval(model, variable, REAL_LINE, conditions)
        return Domain(*bounds[:4]).integers
    raise UndecidedError(f"the range of {variable} is not specified; write its bounds")


def _build_conditional_body(model: Model, node: Op, default: Value) -> ValueFunction:
    """Return the body of `node` as a function of its variable, which is `default` where the condition fails."""
    variable, body_expr, _, *conditions = node.args
    body = model.build_function(variable, body_expr)
    if not conditions:
        return body
    condition = model.build_function(variable, conditions[0])
    return lambda point: body(point) if condition(point) else default


@register_evaluator("sum")
def _evaluate_sum(model: Model, node: Op) -> Value:
    region = get_discrete_region(model, node)
    if type(region) is Interval and as_binder(node).domain == UNSPECIFIED_DOMAIN and model.space:
        raise UndecidedError(f"the sum is over the continuous variable {as_binder(node).variable}; write an integral")
    return compute_sum_over_set(model, _build_conditional_body(model, node, Q_ZERO), region)


@register_evaluator("prod")
def _evaluate_product(model: Model, node: Op) -> Value:
    region, factor = get_discrete_region(model, node), _build_conditional_body(model, node, Q_ONE)
    if not is_enumerable(region):
        return functions.exp(compute_sum_over_set(model, lambda point: functions.log(factor(point)), region))
    result: Value = Q_ONE
    for point in list_members(region):
        result = limit_bits(multiply_factors((result, value := factor(point))))
        model.budget.consume_cost(get_bit_cost(value) + get_bit_cost(result))
    return result


@register_evaluator("integral")
def _evaluate_integral(model: Model, node: Op) -> Value:
    variable, body, domain_expr = *node.args[:2], _get_domain_expr(model, node)
    function = model.build_function(variable, body)
    if model.space and type(atoms := model.space.find_domain(model, variable, body)) is DiscretizedSupport:
        return _compute_integral_over_atoms(
            function, atoms, None if is_op(domain_expr, "whole", "reals") else model.evaluate_expr(domain_expr)
        )
    if (result := _find_joint_gaussian_integral(model, node)) is not None:
        return result
    region = None if is_op(domain_expr, "reals") else find_region(model, node)
    if region is None and (array_variable := model.analysis.variables.find_array(model.get_key(variable))):
        if len(array_variable.sizes) > 1:
            raise UndecidedError(f"integration over the matrix {variable} is not supported")
        return integrate_space(model, function, model.evaluate_integer(array_variable.sizes[0]))
    if domain_expr == UNSPECIFIED_DOMAIN and type(region) in (FiniteSet, IntegerRange):
        return compute_sum_over_set(model, function, region)
    if region is not None and type(region) is not Interval:
        raise UndecidedError(f"the domain of the integral over {variable} is not an interval")
    return integrate_function(model, function, REAL_LINE if region is None else region)


def _find_joint_gaussian_integral(model: Model, node: Op) -> Value | None:
    """Evaluate nested Gaussian integrals over the real line as one, which needs far fewer nodes. Else return `None`."""
    variables: list[Expr] = []
    body: Expr = node
    while is_op(body, "integral") and (integral := as_binder(body)).domain == _REAL_LINE_EXPR:
        variables, body = [*variables, integral.variable], integral.body
    if len(variables) < 2 or model.space:
        return None
    return find_gaussian_integral(model, model.build_function(Op("tuple", tuple(variables)), body), len(variables))


def _compute_integral_over_atoms(function: ValueFunction, atoms: DiscretizedSupport, region: Value | None) -> Value:
    def get_orientation(point: Value) -> Value:
        if type(region) is not Interval:
            return int(region is None or contains_member(region, point))
        if DualNumber in (type(region.lower), type(region.upper)):
            raise UndecidedError(
                "the derivative of an integral of an unspecified density with respect to its bound is not supported"
            )
        sides = [get_sign(point - region.lower), get_sign(region.upper - point)]
        if 0 in sides:
            raise UndefinedError("an integration bound coincides with a discretisation point of an unspecified density")
        return sum(sides) // 2

    weighted_points = ((point, weight * get_orientation(point)) for point, weight in zip(*atoms, strict=True))
    return sum((function(point) * weight for point, weight in weighted_points if not is_zero(weight)), Q_ZERO)


@register_evaluator("limit")
def _evaluate_limit(model: Model, node: Op) -> Value:
    variable, body, target = node.args
    side = is_op(target, "above") - is_op(target, "below")
    point, function = model.evaluate_expr(get_operand(target) if side else target), model.build_function(variable, body)
    if type(point) is Matrix:
        raise UndecidedError("a limit in several variables is not supported")
    is_upper_bound = is_op(body, "sum", "prod", "integral") and as_binder(body).domain.args[1:] == (variable,)
    if is_upper_bound and is_infinite(point) and variable not in walk(as_binder(body).body):
        return function(point)
    subterms = [
        subterm for formula in model.analysis.variables.list_expr_and_definitions(body) for subterm in walk(formula)
    ]
    if any(is_op(subterm, "limit", "argmax", "argmin") for subterm in subterms):
        raise UndecidedError("a limit of another limit, an argmax or an argmin is not supported")
    is_numerical = any(is_op(subterm, "integral", "infinity") for subterm in subterms)
    if is_numerical and not is_infinite(point):
        return combine_sided_limits(
            lambda direction: extrapolate_sequence(model, lambda count: function(point + direction / count)), side
        )
    if is_infinite(point) and (
        is_numerical or any(is_op(subterm, "range") and variable in get_free_variables(subterm) for subterm in subterms)
    ):
        return extrapolate_sequence(model, lambda count: function(count if point > 0 else -count))
    result = compute_limit(model, function, point, side)
    # A limit is sampled at integers, where `sin(pi x)` vanishes, so a real variable is also sampled between them.
    is_real = isinstance(variable, Sym) and variable.base_name.lower() not in INTEGER_BASE_NAMES
    if is_real and model.analysis.has_op("sin", "cos", "tan", "floor", "ceil", "mod"):
        shift = fmpq(3, 7)

        def evaluate_at_shifted_point(x: Value) -> Value:
            return function(x + shift if is_infinite(point) else point + 1 / (1 / (x - point) + shift))

        if not are_equal_values(result, compute_limit(model, evaluate_at_shifted_point, point, side)):
            raise NonConvergenceError("a limit differs between two sequences of points")
    return result


@register_evaluator("big_o little_o")
def _reject_asymptotic_order(model: Model, node: Op) -> Value:
    raise UndecidedError(f"the asymptotic term {node} has no value; write the statement as a limit")


@register_evaluator("at")
def _evaluate_point_substitution(model: Model, node: Op) -> Value:
    return model.build_function(*node.args[:2])(model.evaluate_expr(as_binder(node).domain))


@register_evaluator("between")
def _evaluate_bound_difference(model: Model, node: Op) -> Value:
    function = model.build_function(*node.args[:2])

    def evaluate_at_bound(bound: Value, side: int) -> Value:
        try:
            return compute_limit(model, function, bound, side) if is_infinite(bound) else function(bound)
        except UndefinedError:
            return compute_limit(model, function, bound, side)

    lower, upper = map(model.evaluate_expr, as_binder(node).domain.args)
    return evaluate_at_bound(upper, -1) - evaluate_at_bound(lower, 1)


@register_evaluator("deriv")
def _evaluate_derivative(model: Model, node: Op) -> Value:
    body, variable = node.args
    if is_op(variable, "transpose"):
        result = _evaluate_derivative(model, node.with_args((body, get_operand(variable))))
        is_jacobian = type(result) is Matrix and not model.analysis.shapes.is_scalar(body)
        return result if is_jacobian else transpose(result)
    if dependence := model.analysis.implicit_dependences.get(node.args):
        return differentiate_function(
            model, build_implicit_function(model, node, dependence), model.evaluate_expr(variable)
        )
    if is_variable(variable):
        return differentiate_function(model, model.build_function(variable, body), model.evaluate_expr(variable))
    if is_op(variable, "call"):
        key = get_call_key(model, variable)
        return differentiate_function(
            model, lambda point: model.evaluate_with_bindings({key: point}, body), model.evaluate_expr(variable)
        )
    inner_variables = [
        free_variable
        for free_variable in get_free_variables(variable)
        if not is_op(variable, "index") or free_variable == variable
    ]
    inner_variables = [
        free_variable
        for free_variable in inner_variables
        if not any(free_variable in other_variable.args[1:] for other_variable in inner_variables)
    ]
    if len(inner_variables) != 1 or type(model.evaluate_expr(inner_variables[0])) is Matrix:
        raise UndecidedError(f"a derivative with respect to {variable} is not supported; use a single variable")
    # Apply the chain rule, as for a derivative by sigma squared.
    numerator, denominator = (
        _evaluate_derivative(model, Op("deriv", (subterm, inner_variables[0]))) for subterm in node.args
    )
    return divide(numerator, denominator)


@register_evaluator("nth_deriv")
def _evaluate_nth_derivative(model: Model, node: Op) -> Value:
    body, variable, order_expr = node.args
    order = model.evaluate_integer(order_expr)
    if order < 0:
        raise UndefinedError("the order of a derivative is negative")
    if order > MAX_DERIVATIVE_ORDER:
        raise ImpreciseError(f"the order of a derivative is above {MAX_DERIVATIVE_ORDER}")
    function = model.build_function(variable, body)
    for _ in range(order):
        function = partial(differentiate_function, model, function)
    return function(model.evaluate_expr(variable))


@register_evaluator("hessian")
def _evaluate_hessian(model: Model, node: Op) -> Value:
    body, variable = node.args
    function = model.build_function(variable, body)
    return differentiate_function(
        model, lambda point: differentiate_function(model, function, point), model.evaluate_expr(variable)
    )


@register_evaluator("set")
def _evaluate_set(model: Model, node: Op) -> Value:
    return make_finite_set(iter_item_values(model, node.args))


@register_evaluator("set_of")
def _evaluate_set_builder(model: Model, node: Op) -> Value:
    predicate, region = model.build_function(*node.args[:2]), find_region(model, node)
    if region is not None and is_enumerable(region):
        return FiniteSet(tuple(filter(predicate, list_members(region))))
    return PredicateSet(lambda item: (region is None or contains_member(region, item)) and predicate(item))


@register_evaluator("union_over intersection_over")
def _evaluate_set_family(model: Model, node: Op) -> Value:
    sets = map(_build_conditional_body(model, node, None), list_members(get_discrete_region(model, node)))
    return combine_items("or" if node.name == "union_over" else "and", [item for item in sets if item is not None])
