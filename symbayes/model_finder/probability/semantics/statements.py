"""Evaluate statements of independence, disjointness and distribution."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product

from flint import arb, fmpq

from symbayes.analysis.symbols import INCLUSION_OPS
from symbayes.distributions import DISTRIBUTION_SPECS
from symbayes.expr import ELEMENTWISE_OPS, Expr, Op, Sym, contains_op, is_op
from symbayes.model_finder.errors import ImpreciseError, UndecidedError
from symbayes.model_finder.probability.distributions.named import NamedDistribution, evaluate_distribution
from symbayes.model_finder.probability.distributions.quadrature import build_quadrature_rule
from symbayes.model_finder.probability.grounding.factorization import (
    IndependenceConstraint,
    iter_independence_constraints,
)
from symbayes.model_finder.probability.grounding.instantiation import flatten_items
from symbayes.model_finder.probability.grounding.joint import JointState
from symbayes.model_finder.probability.integration.closed_forms import integrate_query, is_continuous
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator, Integrand
from symbayes.model_finder.probability.integration.queries import Query, build_default_query, does_event_occur
from symbayes.model_finder.probability.semantics.probabilities import (
    compute_covariance,
    compute_evidence,
    compute_expectation,
    compute_mean,
)
from symbayes.model_finder.probability.space import ProbabilitySpace, get_space
from symbayes.model_finder.semantics.functions import power
from symbayes.model_finder.semantics.matrices import get_entries, make_column
from symbayes.model_finder.semantics.model import Model, register_evaluator
from symbayes.model_finder.semantics.scalars import Q_ZERO, Scalar, Value, divide, get_midpoint, is_zero, to_real
from symbayes.model_finder.semantics.sets import are_equal_values, is_enumerable, list_members

_QUANTILE_SYMBOL = Sym("?quantile")
MAX_COMPARED_MOMENT_ORDER = 4


def compute_labels(
    model: Model, space: ProbabilitySpace, items: Sequence[Expr], states: Sequence[JointState]
) -> list[tuple[Hashable, ...]]:
    """Return for each of `states` a hashable tuple of the values of `items`, with a boolean for each event."""
    keys = [space.grounding.find_key(model, item) for item in items]
    if all(keys):
        # A table holds each value once, and an identity is much faster to hash than a rational.
        return [
            tuple([value if type(value := state[key]) is bool else id(value) for key in keys if key])
            for state in states
        ]
    key_by_alias = space.grounding.analyze_dependence(model, space.grounding.all_aliases, (), tuple(items)).key_by_alias
    labels: list[tuple[Hashable, ...]] = []
    with model.bind_values({}):
        for state in states:
            model.budget.consume_cost(1 + len(items))
            model.bindings.update({alias: state[variable] for alias, variable in key_by_alias.items()})
            labels.append(
                tuple(
                    [
                        does_event_occur(model, space, item)
                        if space.rv_table.symbol_table.denotes_event(item)
                        else _make_label(model.evaluate_expr(item))
                        for item in items
                    ]
                )
            )
    return labels


def _make_label(value: Value) -> Hashable:
    return tuple([str(x) if type(x) is fmpq else arb(x).mid().str(30) for x in get_entries(value)])


def compute_condition_labels(
    model: Model, space: ProbabilitySpace, conditions: Sequence[Expr], states: Sequence[JointState]
) -> list[Hashable]:
    """Return the label of `conditions` for each of `states`, or `None` where an event among them does not occur.

    Independence given `C` implies nothing about its complement.
    """
    events = [item for item in conditions if space.rv_table.symbol_table.denotes_event(item)]
    event_labels = compute_labels(model, space, events, states)
    value_labels = compute_labels(model, space, [item for item in conditions if item not in events], states)
    return [label if all(occurrences) else None for label, occurrences in zip(value_labels, event_labels, strict=True)]


def sum_weights_by_cell[Cell: Hashable](cells: Sequence[Cell], weights: Sequence[Scalar]) -> dict[Cell, Scalar]:
    masses: dict[Cell, Scalar] = {}
    for cell, weight in zip(cells, weights, strict=True):
        masses[cell] = masses.get(cell, Q_ZERO) + weight
    return masses


def are_independent(model: Model, space: ProbabilitySpace, independence: IndependenceConstraint) -> bool:
    """Return whether `independence` holds in `space`: exactly for tables, and otherwise by low-order moments."""
    left, right, conditions, _ = independence
    query = build_default_query(model, space)
    keys = space.grounding.analyze_dependence(
        model, space.grounding.all_aliases, (), (*left, *right, *conditions)
    ).variables
    if not all(key in query.joint.variables for key in keys):
        return _are_moments_uncorrelated(model, query.add_conditions(model, conditions), left, right)
    states, weights = zip(*query.joint.get_rows(keys, {}), strict=True)
    condition_labels = compute_condition_labels(model, space, conditions, states)
    left_cells, right_cells = (
        list(zip(condition_labels, compute_labels(model, space, side, states), strict=True)) for side in (left, right)
    )
    condition_masses, left_masses, right_masses = (
        sum_weights_by_cell(cells, weights) for cells in (condition_labels, left_cells, right_cells)
    )
    joint_masses = sum_weights_by_cell(list(zip(left_cells, right_cells, strict=True)), weights)
    pairs = (
        (a, b)
        for a in dict.fromkeys(left_cells)
        for b in dict.fromkeys(right_cells)
        if a[0] == b[0] and a[0] is not None
    )
    return all(
        joint_masses.get((a, b), Q_ZERO) * condition_masses[a[0]] == left_masses[a] * right_masses[b] for a, b in pairs
    )


def are_identically_distributed(model: Model, space: ProbabilitySpace, independence: IndependenceConstraint) -> bool:
    """Return whether the left side of `independence` has the conditional distribution of `same_distribution_as`."""
    assert independence.same_distribution_as is not None
    items, conditions = (*independence.left, independence.same_distribution_as), independence.conditions
    keys = space.grounding.analyze_dependence(model, space.grounding.all_aliases, (), (*items, *conditions)).variables
    states, weights = zip(*space.get_joint(model).get_rows(keys, {}), strict=True)
    condition_labels = compute_condition_labels(model, space, conditions, states)
    left, right = (
        sum_weights_by_cell(
            list(zip(condition_labels, compute_labels(model, space, [item], states), strict=True)), weights
        )
        for item in items
    )
    return all(left.get(cell) == right.get(cell) for cell in left | right if cell[0] is not None)


def _are_moments_uncorrelated(model: Model, query: Query, left: Sequence[Expr], right: Sequence[Expr]) -> bool:
    """Return whether the first and second powers of `left` are uncorrelated with those of `right`."""
    rv_table = query.space.rv_table

    def iter_statistics(items: Sequence[Expr]) -> Iterator[Expr]:
        for item in items:
            yield from (
                [Op("indicator", (item,))]
                if rv_table.symbol_table.denotes_event(item)
                else [item, Op("inner", (item, item))]
            )

    query = query._replace(varying_symbols=query.space.grounding.all_aliases)
    return all(
        are_equal_values(compute_covariance(model, query, a, b), Q_ZERO)
        for a, b in product(iter_statistics(left), list(iter_statistics(right)))
    )


@register_evaluator("perp independent pairwise_independent iid")
def _evaluate_independence(model: Model, node: Op) -> bool:
    space = get_space(model)
    if node.name == "iid":
        raise UndecidedError("an i.i.d. statement can be an assumption, but cannot be tested as a claim")
    return all(
        are_independent(model, space, independence)
        for independence in iter_independence_constraints(model, space.grounding, node)
    )


def holds_at_outcome(model: Model, space: ProbabilitySpace, statement: Expr) -> bool:
    """Return whether `statement`, about events or random variables, holds at the currently bound outcome."""
    does_occur = partial(does_event_occur, model, space)
    if is_op(statement, "disjoint", "partition"):
        events, universe = statement.args
        occurrence_count = sum(map(does_occur, flatten_items(model, space.rv_table, events.args)))
        if is_op(statement, "partition"):
            return occurrence_count == does_occur(universe)
        return occurrence_count < 2 or not does_occur(universe)
    if is_op(statement, "eq", *INCLUSION_OPS) and all(map(space.rv_table.symbol_table.denotes_event, statement.args)):
        assert isinstance(statement, Op)
        left, right = map(does_occur, statement.args)
        return left == right if statement.name == "eq" else left <= right if "sub" in statement.name else left >= right
    return does_occur(statement)


def holds_at_every_outcome(model: Model, space: ProbabilitySpace, statement: Expr) -> bool:
    """Return whether `statement` holds at every outcome of `space`, including those of weight 0."""
    key_by_alias = space.grounding.analyze_dependence(model, space.grounding.all_aliases, (), (statement,)).key_by_alias
    for state in space.enumerate_outcomes(model, set(key_by_alias.values())):
        with model.bind_values({alias: state[variable] for alias, variable in key_by_alias.items()}):
            if not holds_at_outcome(model, space, statement):
                return False
    return True


def holds_almost_surely(model: Model, statement: Expr) -> bool:
    """Return whether the outcomes at which `statement` fails have probability 0."""
    query = build_default_query(model, get_space(model))
    query = query._replace(varying_symbols=query.space.grounding.all_aliases, events=(Op("not", (statement,)),))
    return is_zero(integrate_query(model, query))


@register_evaluator("disjoint partition")
def _evaluate_set_relation(model: Model, node: Op) -> bool:
    return holds_at_every_outcome(model, get_space(model), node)


@register_evaluator("random")
def _evaluate_random_declaration(model: Model, node: Op) -> bool:
    return True


@register_evaluator("sim")
def _evaluate_distribution_statement(model: Model, node: Op) -> bool:
    """Return whether the `sim` statement `node` holds.

    Compare the pmf or CDF at a few points or, for several continuous variables, the low-order moments.
    """
    space, (subject, distribution_expr, conditions) = get_space(model), node.args
    if not is_op(distribution_expr, *DISTRIBUTION_SPECS):
        raise UndecidedError(f"{distribution_expr} is not a supported distribution")
    query = build_default_query(model, space).add_conditions(model, conditions.args)
    if not space.grounding.analyze_dependence(model, query.varying_symbols, (subject,)).key_by_alias:
        query = query._replace(varying_symbols=space.grounding.all_aliases)
    evaluator = ExpectationEvaluator(model, query, Integrand((subject,)))
    unobserved_nodes = [node for node in evaluator.nodes if node.keys[0] not in query.observed_values]
    if not unobserved_nodes:
        if evaluator.nodes or not space.rv_table.shapes.is_scalar(subject) or is_continuous(model, query, subject):
            raise UndecidedError(f"the assumptions do not determine the distribution of {subject}")
        is_match = _matches_finite_distribution(model, query, subject, evaluate_distribution(model, distribution_expr))
        # Outside the targeted phase, a mismatch more often indicates an implicit assumption than an error.
        if not (is_match or space.is_targeted):
            raise UndecidedError(f"the assumptions do not determine the distribution of {subject}")
        return is_match
    size = 1 if space.rv_table.shapes.is_scalar(subject) else len(get_entries(compute_mean(model, query, subject)))
    distribution = evaluate_distribution(model, distribution_expr, size)
    # A function of a continuous variable is discrete if it is piecewise constant, which a polynomial is not.
    if distribution.is_discrete == is_continuous(model, query, subject) and not (
        distribution.is_discrete and evaluator.dependence.nonpolynomial_keys
    ):
        return False
    if (
        len(unobserved_nodes) == 1
        and distribution.support is not None
        and _has_truncated_tail(model, query, subject, distribution)
    ):
        return False
    is_polynomial = not evaluator.dependence.nonpolynomial_keys and not distribution.has_heavy_tails
    if distribution.support is None or (
        is_polynomial and not distribution.is_discrete and (len(unobserved_nodes) > 1 or query.observed_values)
    ):
        return _have_equal_moments(model, query, subject, distribution)
    return all(
        _matches_distribution_at_point(model, query, subject, distribution, point)
        for point in _select_test_points(distribution)
    )


def _compute_mass(model: Model, query: Query, subject: Expr, relation: str, point: Scalar) -> Scalar:
    """Return the unnormalized probability that `subject` and `point` satisfy `relation`."""
    with model.bind_values({(_QUANTILE_SYMBOL,): point}):
        return integrate_query(model, query._replace(events=(*query.events, Op(relation, (subject, _QUANTILE_SYMBOL)))))


def _matches_distribution_at_point(
    model: Model, query: Query, subject: Expr, distribution: NamedDistribution, point: Scalar
) -> bool:
    """Return whether `subject` has the pmf of a discrete `distribution`, or the CDF of a continuous one, at `point`."""
    mass = _compute_mass(model, query, subject, "eq" if distribution.is_discrete else "le", point)
    expected_mass = (
        distribution.compute_density(point)
        if distribution.is_discrete
        else distribution.compute_mass(distribution.support[0], point)
    )
    return are_equal_values(divide(mass, compute_evidence(model, query)), expected_mass)


def _matches_finite_distribution(model: Model, query: Query, subject: Expr, distribution: NamedDistribution) -> bool:
    """Return whether `subject`, which has finitely many values, has `distribution`."""
    is_finite = distribution.support is not None and is_enumerable(distribution.support)
    return is_finite and all(
        _matches_distribution_at_point(model, query, subject, distribution, point)
        for point in list_members(distribution.support)
    )


def _has_truncated_tail(model: Model, query: Query, subject: Expr, distribution: NamedDistribution) -> bool:
    """Return whether `subject` is truncated at a constant beyond which `distribution` has positive mass."""
    constants = query.space.rv_table.features.constants
    if not constants or not model.analysis.has_op("uniform", "discrete_uniform", "min", "max", "cases"):
        return False
    # Under a function such as `log`, a far tail comes from an interval that is too narrow for the quadrature to find.
    is_transformed = contains_op(subject, *ELEMENTWISE_OPS, "pow") and not contains_op(subject, "min", "max", "cases")
    lower, upper = distribution.support[:2]
    for relation, point in (("gt", constants[-1]), ("lt", -constants[-1]), ("lt", constants[0])):
        if lower < point < upper:
            with suppress(ImpreciseError):
                tail_bounds = (point, upper) if relation == "gt" else (lower, point)
                if is_transformed and not to_real(distribution.compute_mass(*tail_bounds)) * 2**32 > 1:
                    continue
                if is_zero(_compute_mass(model, query, subject, relation, point)):
                    return True
    return False


def _select_test_points(distribution: NamedDistribution) -> list[Scalar]:
    lower, upper = distribution.support[:2]
    if distribution.is_discrete:
        if is_enumerable(distribution.support) and upper - lower < 8:
            return list(list_members(distribution.support))
        center = fmpq(get_midpoint(distribution.evaluate_formula("mean")).floor())
        return [point for point in dict.fromkeys((lower, lower + 1, center, center + 1, center + 2)) if point <= upper]
    center = get_midpoint(distribution.center)
    deviation = (
        fmpq(1)
        if distribution.has_heavy_tails
        else get_midpoint(power(distribution.evaluate_formula("variance"), fmpq(1, 2)) * arb(1))
    )
    points = (center + deviation * fmpq(offset, 7) for offset in (-4, 2, 9))
    return [point for point in points if lower < point < upper]


def _have_equal_moments(model: Model, query: Query, subject: Expr, distribution: NamedDistribution) -> bool:
    if not are_equal_values(compute_mean(model, query, subject), distribution.evaluate_formula("mean")):
        return False
    if not are_equal_values(
        compute_covariance(model, query, subject, subject), distribution.evaluate_formula("variance")
    ):
        return False
    if distribution.support is None and distribution.key != "multivariate_normal":
        raise UndecidedError(f"moments above order 2 of the {distribution.spec.title} distribution are not supported")
    # Project a vector on one generic direction.
    direction = [
        fmpq(2 * index + 3, index + 5) for index in range(len(get_entries(distribution.evaluate_formula("mean"))))
    ]

    def compute_powers(value: Value) -> Value:
        projection = sum((x * component for x, component in zip(get_entries(value), direction, strict=True)), Q_ZERO)
        return make_column(power(projection, fmpq(order)) for order in range(3, MAX_COMPARED_MOMENT_ORDER + 1))

    expected_moments = sum(
        (
            compute_powers(point) * weight
            for (point,), weight in build_quadrature_rule([distribution], MAX_COMPARED_MOMENT_ORDER)
        ),
        Q_ZERO,
    )
    return are_equal_values(
        compute_expectation(model, query, Integrand((subject,), compute_powers, MAX_COMPARED_MOMENT_ORDER)),
        expected_moments,
    )
