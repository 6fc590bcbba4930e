"""Evaluate entropies and divergences, each as the expectation of a logarithm."""

from symbayes.analysis.symbols import is_measure_symbol, iter_quantities
from symbayes.distributions import DISTRIBUTION_SPECS
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    UNSPECIFIED_DOMAIN,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
)
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.numerics.quadrature import integrate_function
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.analysis.views import get_targets
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.distributions.named import NamedDistribution, evaluate_distribution
from symbayes.model_finder.probability.grounding.dependence import VaryingSymbols
from symbayes.model_finder.probability.grounding.instantiation import flatten_items
from symbayes.model_finder.probability.integration.convolution import Convolution, find_convolution
from symbayes.model_finder.probability.integration.queries import build_default_query, infer_measure_arguments
from symbayes.model_finder.probability.semantics.probabilities import compute_mean
from symbayes.model_finder.probability.space import ProbabilitySpace, get_space
from symbayes.model_finder.semantics.model import Model, register_evaluator
from symbayes.model_finder.semantics.scalars import INF, Q_ZERO, Value, get_sign, to_real
from symbayes.model_finder.semantics.variables import key_to_expr

_POINT_SYMBOL = Sym("?point")


def _make_log(expr: Expr) -> Expr:
    return Op("log", (expr,))


def _find_closed_form_entropy(model: Model, distribution: NumericDistribution) -> Value | None:
    nats = distribution.evaluate_formula("entropy") if isinstance(distribution, NamedDistribution) else None
    return None if nats is None else nats * model.evaluate_expr(_make_log(Op("e")))


@register_evaluator("entropy")
def _evaluate_entropy(model: Model, node: Op) -> Value:
    space = get_space(model)
    items, conditions = (list(flatten_items(model, space.rv_table, side.args)) for side in node.args)
    if len(items) == 1 and not conditions and _is_distribution(space, items[0]):
        distribution = _unfold_distribution(space, items[0])
        if (
            is_op(distribution, *DISTRIBUTION_SPECS)
            and (entropy := _find_closed_form_entropy(model, evaluate_distribution(model, distribution))) is not None
        ):
            return entropy
        return model.evaluate_expr(Op("cross_entropy", (distribution, distribution)))
    key = space.grounding.find_key(model, items[0]) if len(items) == 1 and not conditions else None
    network_node = space.get_joint(model).nodes.get(key or ())
    if (
        network_node
        and not network_node.parents
        and network_node.keys == (key,)
        and (entropy := _find_closed_form_entropy(model, network_node.build_distribution(model, {}))) is not None
    ):
        return entropy
    is_function = len(items) == 1 and not conditions and not key and bool(space.rv_table.declared_families)
    if is_function and (convolution := find_convolution(model, build_default_query(model, space), items[0])):
        return _integrate_entropy(model, convolution)
    return -_compute_mean_over_items(model, space, _make_log(_make_probability(items, conditions)), items, conditions)


def _integrate_entropy(model: Model, convolution: Convolution) -> Value:
    """Return the differential entropy of `convolution`, as one integral over its support."""

    def evaluate_integrand(point: Value) -> Value:
        density = convolution.compute_density(point)
        return (
            -density * model.evaluate_with_bindings({(_POINT_SYMBOL,): density}, _make_log(_POINT_SYMBOL))
            if to_real(density) > 0
            else Q_ZERO
        )

    return integrate_function(model, evaluate_integrand, convolution.support)


@register_evaluator("mutual")
def _evaluate_mutual_information(model: Model, node: Op) -> Value:
    space = get_space(model)
    left, right, conditions = (list(flatten_items(model, space.rv_table, side.args)) for side in node.args)
    if set(left) & set(right) and (space.rv_table.continuous_families or space.rv_table.declared_families):
        raise UndecidedError(
            f"{node} has the same variable on both sides, which is supported for finite variables only"
        )
    ratio = _make_probability(left, right + conditions) / _make_probability(left, conditions)
    return _compute_mean_over_items(model, space, _make_log(ratio), left + right, conditions)


def _make_probability(items: list[Expr], conditions: list[Expr]) -> Expr:
    return Op("prob", (DEFAULT_MEASURE, make_conjunction(*items), make_conjunction(*conditions)))


def _compute_mean_over_items(
    model: Model, space: ProbabilitySpace, body: Expr, items: list[Expr], conditions: list[Expr]
) -> Value:
    """Return the mean of `body` over `items` and `conditions`.

    An event in `conditions` is held fixed instead of averaged over. So is a lowercase condition, if one of `items` is
    uppercase.
    """
    has_capitals = any((symbol := get_base_symbol(item)) and symbol.is_capital for item in items)
    fixed_conditions = [
        condition
        for condition in conditions
        if space.rv_table.symbol_table.denotes_event(condition)
        or (has_capitals and (base_symbol := get_base_symbol(condition)) and not base_symbol.is_capital)
    ]
    query = build_default_query(model, space).add_conditions(model, tuple(fixed_conditions))
    averaged_items = (*items, *(condition for condition in conditions if condition not in fixed_conditions))
    varying_symbols = VaryingSymbols(
        keys=frozenset(
            space.grounding.analyze_dependence(model, space.grounding.all_aliases, averaged_items).key_by_alias
        )
    )
    if query.events or query.observed_exprs:
        varying_symbols = varying_symbols.union(query.varying_symbols)
    return compute_mean(model, query._replace(varying_symbols=varying_symbols), body)


@register_evaluator("kl cross_entropy")
def _evaluate_divergence(model: Model, node: Op) -> Value:
    space, (first_operand, second_operand) = get_space(model), node.args
    if entry_sum := space.rv_table.measures.find_entry_sum(first_operand):
        point, _, region = entry_sum.args[:3]
        if not space.rv_table.measures.find_entry_sum(second_operand):
            raise UndecidedError(f"{first_operand} is used as a vector of probabilities, but {second_operand} is not")
        left, right = (side[point] for side in node.args)
    else:
        sides = [_unfold_distribution(space, side) for side in node.args]
        points, region = _infer_variables(space, sides), UNSPECIFIED_DOMAIN
        point, (left, right) = points.args[0], (_make_density(space, side, points) for side in sides)
        if all(is_op(factor, "prob", "pdf") for factor in get_operands(left, "mul")):
            region = EMPTY_CONJUNCTION
        elif len(points.args) > 1:
            raise UndecidedError(f"{sides[0]} is not known to be a distribution")
    body = _make_log(left / right) if node.name == "kl" else -_make_log(right)
    if region == EMPTY_CONJUNCTION and space.is_targeted and space.rv_table.features.has_finiteness_claim:
        uncovered_mass = model.evaluate_expr(
            Op("expect", (Op("indicator", (right.equals(0),)), EMPTY_CONJUNCTION, left))
        )
        if get_sign(uncovered_mass):
            return INF
    if region == EMPTY_CONJUNCTION:
        return model.evaluate_expr(Op("expect", (body, EMPTY_CONJUNCTION, left)))
    is_density = space.rv_table.find_variable(point) in space.rv_table.continuous_families
    return model.evaluate_expr(Op("integral" if is_density else "sum", (point, left * body, region)))


def _is_distribution(space: ProbabilitySpace, item: Expr) -> bool:
    if is_measure_symbol(item) and item not in space.rv_table.measures:
        return False
    return is_op(item, "prob", "pdf", *DISTRIBUTION_SPECS) or item in space.rv_table.measures


def _unfold_distribution(space: ProbabilitySpace, side: Expr) -> Expr:
    body = space.rv_table.symbol_table.context.unfold_definition(side)
    if body is None and is_variable(side):
        claims = space.rv_table.symbol_table.formulas
        if side not in space.rv_table.measures or any(
            side in iter_quantities(formula) for formula in claims if not is_op(formula, "sim")
        ):
            raise UndecidedError(f"{side} is used both as a number and as a distribution")
    return side if body is None else body


def _infer_variables(space: ProbabilitySpace, sides: list[Expr]) -> Expr:
    """Return the variables of which both `sides` are distributions."""
    for side in sides:
        arguments = [get_targets(factor) for factor in get_operands(side, "mul") if is_op(factor, "prob", "pdf")]
        if arguments:
            return make_conjunction(*arguments)
    candidates = [
        variables for side in sides if is_variable(side) and (variables := infer_measure_arguments(space, side)[0]).args
    ]
    if candidates:
        return min(candidates, key=lambda candidate: len(candidate.args))
    if any(map(is_variable, sides)):
        if len(space.grounding.keys) > 1 and not all(side == DEFAULT_MEASURE for side in sides):
            raise UndecidedError(f"the variables of the distribution {sides[0]} are not stated; write it as in p(x)")
        return (
            make_conjunction(*map(key_to_expr, space.grounding.keys))
            if space.grounding.keys
            else make_conjunction(_POINT_SYMBOL)
        )
    return make_conjunction(_POINT_SYMBOL)


def _make_density(space: ProbabilitySpace, side: Expr, point: Expr) -> Expr:
    if is_op(side, *DISTRIBUTION_SPECS) and len(point.args) == 1:
        return Op("pdf", (point.args[0], side))
    if is_variable(side) and space.rv_table.symbol_table.context.find_definition(side(*point.args)):
        return side(*point.args)
    if is_variable(side):
        return Op("prob", (side, point, infer_measure_arguments(space, side, point)[1]))
    if not all(is_op(factor, "prob", "pdf") for factor in get_operands(side, "mul")) and not any(
        is_op(subterm, "prob", "pdf") for term in side.args for subterm in (term, *term.args)
    ):
        raise UndecidedError(f"{side} is not known to be a distribution")
    return side
