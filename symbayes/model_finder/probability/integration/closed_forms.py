"""Reduce multivariate integrals to closed forms or to fewer dimensions, by normal theory or generating functions."""

from collections.abc import Callable, Sequence
from functools import partial

from symbayes.analysis.symbols import COMPARISON_OPS
from symbayes.expr import BINDER_OPS, PROBABILISTIC_OPS, ZERO, Expr, Op, Sym, is_op
from symbayes.expr.views import as_binary
from symbayes.model_finder.errors import NonConvergenceError, UndecidedError, UndefinedError
from symbayes.model_finder.probability.distributions.named import NamedDistribution, build_named_distribution
from symbayes.model_finder.probability.distributions.quadrature import build_quadratic_form_rule
from symbayes.model_finder.probability.grounding.dependence import VaryingSymbols
from symbayes.model_finder.probability.grounding.joint import GuardedDistribution, JointDistribution, NetworkNode
from symbayes.model_finder.probability.integration.copulas import split_over_copula
from symbayes.model_finder.probability.integration.discretization import integrate_discretized_variable
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator, Integrand
from symbayes.model_finder.probability.integration.extremes import integrate_extremum
from symbayes.model_finder.probability.integration.queries import Query
from symbayes.model_finder.semantics import functions
from symbayes.model_finder.semantics.derivatives import differentiate_function
from symbayes.model_finder.semantics.matrices import (
    Matrix,
    get_entries,
    get_rows,
    invert_matrix,
    make_array,
    make_column,
    transpose,
)
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import (
    INF,
    Q_ONE,
    Q_ZERO,
    SCALAR_TYPES,
    Value,
    divide,
    get_sign,
    is_infinite,
)
from symbayes.model_finder.semantics.variables import key_to_expr
lazy from symbayes.model_finder.probability.integration.integrability import find_divergence

_AFFINE_FORM_SYMBOL, _MEAN_SYMBOL, _VARIANCE_SYMBOL, _LEVEL_SYMBOL = (
    Sym(f"?{name}") for name in ("form", "mean", "variance", "edge")
)
UNIT_INTEGRAND = Integrand()


def integrate_query(model: Model, query: Query, integrand: Integrand = UNIT_INTEGRAND) -> Value:
    """Return the expectation of `integrand` on the events of `query`, times the density of its observed values."""
    if not (query.joint.nodes or query.events or query.observed_exprs or integrand.formulas):
        return next(iter(query.joint.get_rows((), query.observed_values)), ({}, Q_ZERO))[1]
    evaluator = ExpectationEvaluator(model, query, integrand)
    if not evaluator.nodes:
        return evaluator.compute_integral()
    if branches := split_over_copula(evaluator):
        return _add_partial_integrals(
            [_apply_strategies(branch, (find_divergence,)) * probability for branch, probability in branches]
        )
    return _apply_strategies(evaluator, _INTEGRATION_STRATEGIES)


def _apply_strategies(
    evaluator: ExpectationEvaluator, strategies: Sequence[Callable[[ExpectationEvaluator], Value | None]]
) -> Value:
    for strategy in strategies:
        if (result := strategy(evaluator)) is not None:
            return result
    return evaluator.compute_integral()


def _add_partial_integrals(integrals: Sequence[Value]) -> Value:
    if len({integral > 0 for integral in integrals if is_infinite(integral)}) > 1:
        raise NonConvergenceError("an expectation does not exist: its positive and negative parts are both infinite")
    return sum(integrals, Q_ZERO)


def is_continuous(model: Model, query: Query, expr: Expr) -> bool:
    """Return whether `expr`, a function of the random variables, has a density."""
    dependence = query.space.grounding.analyze_dependence(
        model, query.varying_symbols.union(query.space.grounding.random_symbols), (expr,)
    )
    joint = query.joint
    if any(joint.variables[key].widths for key in dependence.keys_outside_comparisons if key in joint.variables):
        return True
    return any(not joint.nodes[key].is_discrete for key in dependence.keys_outside_comparisons if key in joint.nodes)


def _integrate_by_mgf(evaluator: ExpectationEvaluator) -> Value | None:
    """Integrate the exponential of an affine function of independent variables, or return `None`."""
    model, query, formulas = evaluator.model, evaluator.query, evaluator.integrand.formulas
    if len(formulas) != 1 or evaluator.integrand.degree != 1 or not evaluator.dependence.nonpolynomial_keys:
        return None
    if not _has_independent_nodes(evaluator):
        return None
    if not evaluator.space.grounding.analyze_dependence(model, query.varying_symbols, (Op("log", formulas),)).is_affine:
        return None
    distributions = [node.build_distribution(model, {}) for node in evaluator.nodes]
    if not all(
        isinstance(distribution, NamedDistribution)
        and distribution.spec.mgf
        and distribution.key not in ("multinomial", "categorical")
        for distribution in distributions
    ):
        return None

    def evaluate_at_unit_vector(shifted_node: NetworkNode | None, axis: int) -> Value:
        unit_vectors = (
            [Q_ONE if (node, i) == (shifted_node, axis) else Q_ZERO for i in range(node.sizes[0])]
            for node in evaluator.nodes
        )
        return _evaluate_at_point(evaluator, list(map(make_column, unit_vectors)))

    result = value_at_origin = evaluate_at_unit_vector(None, 0)
    if type(value_at_origin) not in SCALAR_TYPES or not get_sign(value_at_origin):
        return None
    for node, distribution in zip(evaluator.nodes, distributions, strict=True):
        assert isinstance(distribution, NamedDistribution)
        ratios = [divide(evaluate_at_unit_vector(node, axis), value_at_origin) for axis in range(node.sizes[0])]
        if any(get_sign(ratio) <= 0 for ratio in ratios) or (
            distribution.key.endswith("uniform") and not get_sign(ratios[0] - 1)
        ):
            return None
        try:
            result = result * distribution.evaluate_formula("mgf", make_column(map(functions.log, ratios)))
        except UndefinedError:
            distribution.validate_parameters()
            return INF * get_sign(value_at_origin)  # The validity condition of the MGF is its region of convergence.
    return result


def _integrate_by_cumulants(evaluator: ExpectationEvaluator) -> Value | None:
    """Integrate a power of a quadratic in several independent normal variables, or return `None`."""
    model, dependence, (formulas, combine_values, degree) = evaluator.model, evaluator.dependence, evaluator.integrand
    if (
        degree < 2
        or dependence.degree != 2
        or len(formulas) != 1
        or not _has_independent_nodes(evaluator)
        or dependence.nonpolynomial_keys
    ):
        return None
    if not all(node.is_linear for node in evaluator.nodes) or not model.analysis.shapes.is_scalar(formulas[0]):
        return None
    distributions = [
        distribution
        for node in evaluator.nodes
        if isinstance(distribution := node.build_distribution(model, {}), NamedDistribution)
    ]
    if sum(node.sizes[0] for node in evaluator.nodes) < 3:
        return None
    rule = build_quadratic_form_rule(
        [distribution.validate_parameters() for distribution in distributions],
        partial(_evaluate_at_point, evaluator),
        degree,
    )
    return sum((combine_values(value) * weight for (value,), weight in rule), Q_ZERO)


def _has_independent_nodes(evaluator: ExpectationEvaluator) -> bool:
    """Return whether the query is unconditional, and all variables are independent with declared distributions."""
    if not evaluator.query.is_unconditional or not set(evaluator.required_keys) <= set(evaluator.joint.nodes):
        return False
    return not any(node.parents or len(node.keys) > 1 for node in evaluator.nodes) and not evaluator.get_coupled_pairs()


def _evaluate_at_point(evaluator: ExpectationEvaluator, values: list[Value]) -> Value:
    """Return the single formula of the integrand, with the nodes set to `values`."""
    point = {node.keys[0]: value for node, value in zip(evaluator.nodes, values, strict=True)}
    bindings = {alias: point[variable] for alias, variable in evaluator.dependence.key_by_alias.items()}
    return evaluator.model.evaluate_with_bindings(bindings, evaluator.integrand.formulas[0])


def _integrate_by_cdf_derivative(evaluator: ExpectationEvaluator) -> Value | None:
    """Compute the density of a function of continuous variables as the derivative of its CDF, or return `None`."""
    model, query = evaluator.model, evaluator.query
    continuous_observations = [pair for pair in query.observed_exprs if is_continuous(model, query, pair[0])]
    if not continuous_observations:
        return None
    if len(continuous_observations) > 1 or type(continuous_observations[0][1]) is Matrix:
        raise UndecidedError("the joint density of several functions of continuous variables is not supported")
    expr, level = continuous_observations[0]
    other_observations = tuple(pair for pair in query.observed_exprs if pair is not continuous_observations[0])
    cdf_query = query._replace(
        observed_exprs=other_observations, events=(*query.events, Op("le", (expr, _LEVEL_SYMBOL)))
    )

    def cdf(bound: Value) -> Value:
        with model.bind_values({(_LEVEL_SYMBOL,): bound}):
            return integrate_query(model, cdf_query, evaluator.integrand)

    return differentiate_function(model, cdf, level)


def _integrate_by_normal_conditioning(evaluator: ExpectationEvaluator) -> Value | None:
    """Integrate affine functions of linear Gaussian variables, which are jointly normal, or return `None`."""
    model, query, space = evaluator.model, evaluator.query, evaluator.space
    are_all_nodes_observed = all(
        len(node.keys) == 1 and node.keys[0] in query.observed_values for node in evaluator.nodes
    )
    is_single_scalar = len(evaluator.nodes) == 1 and evaluator.nodes[0].sizes == (1,)
    is_trivial = (
        not query.observed_values
        and not query.observed_exprs
        and (is_single_scalar or not evaluator.dependence.nonpolynomial_keys)
    )
    if (
        is_trivial
        or (are_all_nodes_observed and not query.observed_exprs)
        or not all(node.is_linear for node in evaluator.nodes)
    ):
        return None
    if (
        any(key not in query.joint.nodes for key in (*evaluator.required_keys, *query.observed_values))
        or evaluator.get_coupled_pairs()
    ):
        return None
    if not all(
        space.grounding.analyze_dependence(model, query.varying_symbols, (expr,)).is_affine
        for expr, _ in query.observed_exprs
    ):
        return None
    observations = [(key_to_expr(key), value) for key, value in query.observed_values.items()] + list(
        query.observed_exprs
    )
    dependence = space.grounding.analyze_dependence(
        model, query.varying_symbols, evaluator.integrand.formulas, query.events
    )
    keys = [key for key in dependence.variables if key not in query.observed_values]
    unobserved_exprs: list[Expr] = list(map(key_to_expr, keys))
    integrand, events, varying_symbols = evaluator.integrand, query.events, query.varying_symbols
    if dependence.nonpolynomial_keys & set(keys):
        affine_forms: dict[Expr, None] = {}
        expanded_exprs = map(space.rv_table.symbol_table.context.expand_definitions, (*integrand.formulas, *events))
        rewritten_exprs = [_replace_affine_subterms(evaluator, expr, affine_forms) for expr in expanded_exprs]
        if len(affine_forms) != 1 or None in rewritten_exprs:
            return None
        exprs = tuple(filter(None, rewritten_exprs))
        integrand, events = (
            integrand._replace(formulas=exprs[: len(integrand.formulas)]),
            exprs[len(integrand.formulas) :],
        )
        unobserved_exprs, keys, varying_symbols = (
            list(affine_forms),
            [(_AFFINE_FORM_SYMBOL,)],
            VaryingSymbols(keys=frozenset([(_AFFINE_FORM_SYMBOL,)])),
        )
    named_variables = VaryingSymbols(keys=frozenset((*query.observed_values, *dependence.variables)))
    unconditional_query = Query(space, query.joint, query.varying_symbols.union(named_variables), {})
    sizes, mean, covariance = _compute_joint_moments(
        model, unconditional_query, (*unobserved_exprs, *(expr for expr, _ in observations))
    )
    mean, covariance, density = _condition_normal_vector(
        model, mean, covariance, [x for _, value in observations for x in get_entries(value)]
    )
    node = NetworkNode(
        tuple(keys), tuple(sizes[: len(keys)]), [GuardedDistribution(Op("normal", (_MEAN_SYMBOL, _VARIANCE_SYMBOL)))]
    )
    reduced_query = Query(
        space, JointDistribution(nodes=dict.fromkeys(keys, node)), varying_symbols, query.observed_values, (), events
    )
    with model.bind_values({(_MEAN_SYMBOL,): mean, (_VARIANCE_SYMBOL,): covariance} if keys else {}):
        return ExpectationEvaluator(model, reduced_query, integrand).compute_integral() * density


def _replace_affine_subterms(
    evaluator: ExpectationEvaluator, expr: Expr, affine_forms: dict[Expr, None]
) -> Expr | None:
    """Return `expr` with each maximal affine subterm replaced by one symbol and added to `affine_forms`, or `None`."""
    dependence = evaluator.space.grounding.analyze_dependence(evaluator.model, evaluator.query.varying_symbols, (expr,))
    if not dependence.key_by_alias:
        return expr
    if dependence.is_affine:
        affine_forms[expr] = None
        return _AFFINE_FORM_SYMBOL
    if not isinstance(expr, Op) or is_op(expr, *BINDER_OPS, *PROBABILISTIC_OPS, "deriv", "hessian", "index"):
        return None
    if expr.name in COMPARISON_OPS and all(
        evaluator.space.grounding.analyze_dependence(
            evaluator.model, evaluator.query.varying_symbols, (side,)
        ).key_by_alias
        for side in expr.args
    ):
        expr = expr.with_args((as_binary(expr).left - as_binary(expr).right, ZERO))
    operands = [_replace_affine_subterms(evaluator, operand, affine_forms) for operand in expr.args]
    return None if None in operands else expr.with_args(tuple(filter(None, operands)))


def _compute_joint_moments(
    model: Model, query: Query, formulas: tuple[Expr, ...]
) -> tuple[list[int], list[Value], list[list[Value]]]:
    """Return the size of each of `formulas`, and the mean and covariance of their concatenation."""
    sizes: list[int] = []

    def compute_outer_product(*values: Value) -> Value:
        sizes[:] = [len(get_entries(value)) for value in values]
        stacked_entries = [Q_ONE, *(x for value in values for x in get_entries(value))]
        return Matrix([[a * b for b in stacked_entries] for a in stacked_entries])

    (_, *mean), *rows = get_rows(
        ExpectationEvaluator(model, query, Integrand(formulas, compute_outer_product, 2)).compute_integral()
    )
    return (
        sizes,
        mean,
        [[x - a * b for x, b in zip(row[1:], mean, strict=True)] for row, a in zip(rows, mean, strict=True)],
    )


def _condition_normal_vector(
    model: Model, mean: list[Value], rows: list[list[Value]], observed_values: list[Value]
) -> tuple[Value, Value, Value]:
    """Return the mean and covariance of the first entries, given that the last entries equal `observed_values`.

    The third result is the density of `observed_values`.
    """
    split_index = len(mean) - len(observed_values)
    if not observed_values:
        return make_column(mean), make_array(rows), Q_ONE
    observed_mean, observed_covariance = (
        make_column(mean[split_index:]),
        make_array([row[split_index:] for row in rows[split_index:]]),
    )
    distribution = build_named_distribution(model, "normal", [observed_mean, observed_covariance]).validate_parameters()
    if not split_index:
        return None, None, distribution.compute_density(make_column(observed_values))
    cross_covariance = make_array([row[split_index:] for row in rows[:split_index]])
    gain = cross_covariance * invert_matrix(observed_covariance)
    conditional_mean = make_column(mean[:split_index]) + gain * (make_column(observed_values) - observed_mean)
    return (
        conditional_mean,
        make_array([row[:split_index] for row in rows[:split_index]]) - gain * transpose(cross_covariance),
        distribution.compute_density(make_column(observed_values)),
    )


_INTEGRATION_STRATEGIES = (
    _integrate_by_mgf,
    find_divergence,
    _integrate_by_cumulants,
    _integrate_by_normal_conditioning,
    integrate_extremum,
    integrate_discretized_variable,
    _integrate_by_cdf_derivative,
)
