"""Evaluate probabilities, densities and moments."""

import math
from collections.abc import Callable

from flint import arb, ctx

from symbayes.analysis.symbols import get_family
from symbayes.expr import EMPTY_CONJUNCTION, ZERO, Expr, Op, get_base_symbol, is_op, is_variable, walk
from symbayes.expr.views import as_binary, as_binder, as_density, as_probability
from symbayes.model_finder.errors import ImpreciseError, NonConvergenceError, UndecidedError, UndefinedError
from symbayes.model_finder.probability.distributions.named import NamedDistribution, evaluate_distribution
from symbayes.model_finder.probability.integration.closed_forms import integrate_query, is_continuous
from symbayes.model_finder.probability.integration.copulas import get_coupled_keys
from symbayes.model_finder.probability.integration.evaluator import (
    UNKNOWN_UNDER_MEASURE_MESSAGE,
    ExpectationEvaluator,
    Integrand,
)
from symbayes.model_finder.probability.integration.queries import (
    Query,
    build_default_query,
    build_subscript_query,
    split_subscript,
)
from symbayes.model_finder.probability.space import ProbabilitySpace, get_space
from symbayes.model_finder.sampling.generation import Rng
from symbayes.model_finder.semantics import functions
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    get_entries,
    get_rows,
    get_shape,
    make_array,
    make_column,
    map_entries,
    transpose,
)
from symbayes.model_finder.semantics.model import Model, register_evaluator
from symbayes.model_finder.semantics.scalars import (
    MAX_EXACT_BITS,
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    Value,
    divide,
    get_sign,
    is_infinite,
    to_float,
)
from symbayes.model_finder.semantics.sets import are_equal_values
from symbayes.model_finder.semantics.variables import key_to_expr


def compute_evidence(model: Model, query: Query) -> Value:
    """Return the probability or density of the conditions of `query`. Raise `UndefinedError` if the value is 0."""
    if query.is_unconditional:
        return Q_ONE
    if query.joint.nodes or query.events or query.observed_exprs:
        evidence = query.get_cached_value(model, (), lambda: integrate_query(model, query))
    else:
        evidence = integrate_query(model, query)
    if not get_sign(evidence) and not evidence > 0:
        raise UndefinedError("a condition has probability zero")
    return evidence


def compute_expectation(model: Model, query: Query, integrand: Integrand) -> Value:
    """Return the expectation of `integrand`, conditional on the conditions of `query`."""
    if query.is_unconditional:
        return integrate_query(model, query, integrand)
    evidence = compute_evidence(model, query)
    return divide(integrate_query(model, query, integrand), evidence)


def compute_mean(model: Model, query: Query, formula: Expr) -> Value:
    return query.get_cached_value(model, (formula,), lambda: compute_expectation(model, query, Integrand((formula,))))


def make_centered_product(means: list[Value]) -> Callable[[Value, Value], Value]:
    """Return the function whose expectation is the covariance of two quantities with `means`."""
    if any(type(value) is Matrix and 1 not in get_shape(value) for value in means):
        raise UndecidedError("the variance of a random matrix is not supported")
    if any(map(is_infinite, means)):
        raise NonConvergenceError("a variance or covariance does not exist, since a mean is infinite")
    if all(type(value) is not Matrix for value in means):
        return lambda left, right: (left - means[0]) * (right - means[1])
    return lambda left, right: (
        make_column(get_entries(left - means[0])) * transpose(make_column(get_entries(right - means[1])))
    )


def compute_covariance(model: Model, query: Query, left: Expr, right: Expr) -> Value:
    def compute_uncached_covariance() -> Value:
        centered_product = make_centered_product([compute_mean(model, query, left), compute_mean(model, query, right)])
        if left == right:
            return compute_expectation(
                model, query, Integrand((left,), lambda value: centered_product(value, value), 2)
            )
        return compute_expectation(model, query, Integrand((left, right), centered_product, 2))

    return query.get_cached_value(model, (left, right), compute_uncached_covariance)


def build_moment_query(model: Model, space: ProbabilitySpace, node: Op) -> tuple[Query, list[Expr]]:
    """Return the query and the operands of the moment `node`."""
    *bodies, conditions, subscript = node.args
    outer_subscript, *inner_subscripts = split_subscript(space, subscript)
    if inner_subscripts:
        if node.name != "expect" or conditions.args:
            raise UndecidedError(
                f"{node} has several distributions in its subscript, which only a plain expectation may have"
            )
        bodies = [
            Op(
                "expect",
                (
                    bodies[0],
                    EMPTY_CONJUNCTION,
                    inner_subscripts[0] if len(inner_subscripts) == 1 else Op("and", tuple(inner_subscripts)),
                ),
            )
        ]
    bodies = [space.rv_table.symbol_table.expand_abbreviations(body) for body in bodies]
    all_conditions = conditions.args or (
        () if space.rv_table.is_binding_subscript(outer_subscript) else _get_score_parameters(space, bodies)
    )
    return build_subscript_query(model, space, outer_subscript).add_conditions(model, all_conditions), bodies


def _get_score_parameters(space: ProbabilitySpace, bodies: list[Expr]) -> tuple[Expr, ...]:
    """Return the parameters to condition on: the mean of the score `∇ log p(X | θ)` is taken at the same fixed θ."""
    rv_table = space.rv_table
    if not rv_table.measures.derivative_variables:
        return ()
    probabilities = (
        node for body in bodies for node in walk(rv_table.symbol_table.expand_definitions(body)) if is_op(node, "prob")
    )
    parameters = dict.fromkeys(
        item
        for node in probabilities
        for item in as_probability(node).conditions.args
        if item in rv_table.measures.derivative_variables
    )
    return tuple(
        parameter
        for parameter in parameters
        if rv_table.find_variable(parameter) and get_family(parameter) not in rv_table.random_families
    )


@register_evaluator("expect var std cov corr")
def _evaluate_moment(model: Model, node: Op) -> Value:
    query, bodies = build_moment_query(model, get_space(model), node)
    if node.name == "expect":
        return compute_mean(model, query, bodies[0])
    covariance = compute_covariance(model, query, bodies[0], bodies[-1])
    if node.name == "std":
        return map_entries(_compute_sqrt, covariance)
    if node.name != "corr":
        return covariance
    left, right = (
        [row[index] for index, row in enumerate(get_rows(compute_covariance(model, query, body, body)))]
        for body in bodies
    )
    if any(map(is_infinite, (*left, *right))):
        raise NonConvergenceError("a correlation does not exist, since a variance is infinite")
    row_variance_pairs = zip(get_rows(covariance), left, strict=True)
    return make_array(
        [
            [divide(x, _compute_sqrt(a * body)) for x, body in zip(row, right, strict=True)]
            for row, a in row_variance_pairs
        ]
    )


def _compute_sqrt(variance: Value) -> Value:
    return functions.power(variance, Q_HALF)


def build_probability_queries(model: Model, space: ProbabilitySpace, node: Op) -> tuple[Query, Query]:
    """Return the query for the conditions of the probability `node`, and that for its conditions and targets."""
    measure, targets, conditions = node.args
    condition_query = build_default_query(model, space, measure).add_conditions(model, conditions.args)
    return condition_query, condition_query.add_conditions(model, targets.args, are_targets=True)


@register_evaluator("prob")
def _evaluate_probability(model: Model, node: Op) -> Value:
    space, (measure, targets, conditions) = get_space(model), as_probability(node)
    if unnormalized_measure := space.rv_table.unnormalized_measures.get(measure):
        return model.evaluate_expr(unnormalized_measure.constant) * _evaluate_probability(
            model, node.with_args((unnormalized_measure.measure, targets, conditions))
        )
    condition_query, joint_query = build_probability_queries(model, space, node)
    joint = joint_query.joint
    # A variable that is unknown to this measure may still be a parameter of its declared distributions.
    if any(key not in joint.variables and key not in joint.nodes for key in joint_query.observed_values) and not all(
        key in joint.nodes for key in joint_query.observed_values if key not in condition_query.observed_values
    ):
        raise UndecidedError(UNKNOWN_UNDER_MEASURE_MESSAGE)
    if space.copula and _is_coupled_event(model, condition_query, node):
        return divide(
            integrate_query(model, _restrict_to_event(condition_query, targets)),
            compute_evidence(model, condition_query),
        )
    if (joint.nodes or space.rv_table.continuous_families) and (
        equation := _find_point_event(model, joint_query, node)
    ):
        if not _may_have_atoms(model, space, as_binary(equation).left - as_binary(equation).right):
            return Q_ZERO
        keys = space.grounding.get_variable_keys(model, (targets, conditions))
        if (
            len(keys) > 1
            or keys[0] not in joint.nodes
            or not all(map(space.rv_table.symbol_table.denotes_event, targets.args))
        ):
            raise UndecidedError("{} may equal {} with positive probability".format(*equation.args))
        return divide(
            integrate_query(model, _restrict_to_event(condition_query, targets)),
            compute_evidence(model, condition_query),
        )
    if not joint.nodes and any(is_continuous(model, joint_query, expr) for expr, _ in joint_query.observed_exprs):
        raise UndecidedError(f"{node} is the density of a function of variables whose distributions are not stated")
    if (declared_density := _find_declared_density(model, condition_query, joint_query)) is not None:
        return declared_density
    probability = divide(integrate_query(model, joint_query), compute_evidence(model, condition_query))
    has_only_events = len(joint_query.observed_values) == len(condition_query.observed_values) and len(
        joint_query.observed_exprs
    ) == len(condition_query.observed_exprs)
    if has_only_events and joint_query.events and type(probability) is arb and probability.contains(1):
        return _subtract_from_one(
            divide(
                integrate_query(model, _restrict_to_event(condition_query, ~targets)),
                compute_evidence(model, condition_query),
            )
        )
    return probability


def _restrict_to_event(query: Query, event: Expr) -> Query:
    """Return `query` restricted to the outcomes at which `event` occurs."""
    varying_symbols = query.varying_symbols.union(query.space.grounding.random_symbols)
    return query._replace(varying_symbols=varying_symbols, events=(*query.events, event))


def _subtract_from_one(complement: Value) -> Value:
    """Return `1 - complement`, with enough precision that a very small positive `complement` is not lost."""
    if type(complement) is not arb or not complement > 0:
        return 1 - complement
    lost_bits = -to_float(complement.log()) / math.log(2)
    if lost_bits > MAX_EXACT_BITS:
        raise ImpreciseError("a probability differs from 1 by too little to compute")
    with ctx.workprec(ctx.prec + int(lost_bits)):
        return 1 - complement


def _is_coupled_event(model: Model, query: Query, node: Op) -> bool:
    """Return whether the targets of the probability `node` are equations with positive probability under a copula."""
    grounding, items = query.space.grounding, as_probability(node).targets.args
    if not (measure_symbol := get_base_symbol(as_probability(node).measure)) or not measure_symbol.is_capital:
        return False
    keys = get_coupled_keys(query, grounding.get_variable_keys(model, items))
    if not keys or not all(map(grounding.rv_table.symbol_table.denotes_event, items)):
        return False
    is_discrete = query.joint.nodes[keys[0]].is_discrete
    return is_discrete or all(get_coupled_keys(query, grounding.get_variable_keys(model, [item])) for item in items)


def _find_declared_density(model: Model, condition_query: Query, joint_query: Query) -> Value | None:
    """Return the declared density of a variable that is conditioned on exactly its parents, or `None`."""
    targets = [key for key in joint_query.observed_values if key not in condition_query.observed_values]
    if (
        len(targets) != 1
        or joint_query.observed_exprs
        or joint_query.events
        or (node := joint_query.joint.nodes.get(targets[0])) is None
    ):
        return None
    if len(node.keys) > 1 or set(node.parents.values()) != set(condition_query.observed_values):
        return None
    distribution = node.build_distribution(model, joint_query.observed_values)
    if node.parents and isinstance(distribution, NamedDistribution):
        distribution.validate_parameters()
    return distribution.compute_extended_density(joint_query.observed_values[targets[0]])


def _find_point_event(model: Model, query: Query, node: Op) -> Expr | None:
    """Return an equation for a continuous quantity that `node` denotes as an event, or `None`.

    `P(X = 2)` is 0 for a continuous `X`, but many authors write `P(X = x)` for its density.
    """
    measure_symbol, rv_table = get_base_symbol(as_probability(node).measure), query.space.rv_table
    if measure_symbol is None or not measure_symbol.is_capital:
        return None
    for left, right in (item.args for item in as_probability(node).targets.args if is_op(item, "eq")):
        if is_continuous(model, query, left):
            is_zero_claim = any(
                is_op(relation, "eq") and {node, ZERO} == set(relation.args) for relation in rv_table.nodes
            )
            is_value_symbol = (
                is_variable(right) and str(get_base_symbol(right)).lower() == str(get_base_symbol(left)).lower()
            )
            if is_zero_claim or not (
                is_value_symbol or any(right == as_binder(binder).variable for binder, _ in rv_table.binders)
            ):
                return left.equals(right)
    return None


def _may_have_atoms(model: Model, space: ProbabilitySpace, difference: Expr) -> bool:
    """Return whether `difference` may have point masses. A nonconstant polynomial with a joint density has none."""
    query = build_default_query(model, space)
    evaluator = ExpectationEvaluator(model, query, Integrand((difference,)))
    dependence = evaluator.dependence
    is_mixed = not all(is_continuous(model, query, key_to_expr(key)) for key in dependence.variables)
    if dependence.nonpolynomial_keys or (is_mixed and not dependence.is_affine):
        return True
    if evaluator.get_coupled_pairs():
        model.analysis.incompleteness_reason = "the assumptions do not state whether the variables have a joint density"
    points = [
        {alias: Rng(str(index), key).sample_magnitude() for alias, key in dependence.key_by_alias.items()}
        for index in range(2)
    ]
    return not model.analysis.shapes.has_arrays and are_equal_values(
        *(model.evaluate_with_bindings(point, difference) for point in points)
    )


@register_evaluator("pdf")
def _evaluate_density(model: Model, node: Op) -> Value:
    point = model.evaluate_expr(as_density(node).point)
    return evaluate_distribution(
        model, as_density(node).distribution, len(get_entries(point))
    ).compute_extended_density(point)
