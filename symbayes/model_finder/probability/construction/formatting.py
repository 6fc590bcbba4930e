"""Format a probability space as small tables with which a reader can check a counterexample."""

from collections.abc import Iterator, Sequence

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    Expr,
    Op,
    Sym,
    is_op,
    make_conjunction,
    make_number,
    make_op,
    serialize,
)
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.grounding.joint import EVENT_VARIABLE, Copula, JointState, JointTable
from symbayes.model_finder.probability.integration.copulas import compute_affine_map
from symbayes.model_finder.probability.space import ProbabilitySpace
from symbayes.model_finder.protocols import Table
from symbayes.model_finder.search.counterexample import value_to_expr
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import get_sign
from symbayes.model_finder.semantics.variables import key_to_expr

_DISTRIBUTION_HEADER = Sym("distribution", "text")
_OUTCOME_HEADER, _WIDTH_HEADER, _PROBABILITY_SYMBOL = Sym("outcome", "text"), Sym("width", "text"), Sym("P")


def iter_display_tables(model: Model, space: ProbabilitySpace, restrictions: Sequence[Expr]) -> Iterator[Table]:
    """Yield the tables that describe `space`: outcomes, weights, cell widths, assumed distributions and couplings."""
    partition_keys = {
        space.grounding.find_key(model, item)
        for restriction in restrictions
        if is_op(restriction, "partition")
        for item in restriction.args[0].args
    }
    if any(space.variables.get(key) is EVENT_VARIABLE for key in model.values):
        outcomes = enumerate(space.enumerate_outcomes(model), 1)
        yield Table(
            (_OUTCOME_HEADER, Sym("in", "text")),
            tuple((make_number(index), _format_outcome(state, partition_keys)) for index, state in outcomes),
        )
    if space.rv_table.features.has_probabilities:
        for measure, joint in space.joints.items():
            yield from (
                _format_joint_table(
                    space,
                    table,
                    _PROBABILITY_SYMBOL if measure == (DEFAULT_MEASURE,) else key_to_expr(measure),
                    partition_keys,
                )
                for table in joint.tables
                if table.is_used
            )
    for key, variable in space.variables.items():
        if variable.widths and space.rv_table.features.has_probabilities:
            cells = zip(variable.values, variable.widths, strict=True)
            yield Table(
                (key_to_expr(key), _WIDTH_HEADER),
                tuple((value_to_expr(value), value_to_expr(width)) for value, width in cells),
            )
    yield from (Table((_DISTRIBUTION_HEADER,), ((assumption,),)) for assumption in space.rv_table.assumed_distributions)
    if space.copula:
        yield from _iter_copula_tables(model, space, space.copula)
    for pair, strength in space.couplings.items():
        yield _format_coupling(model, space, pair, strength)


def _format_joint_table(
    space: ProbabilitySpace, table: JointTable, measure: Expr, partition_keys: set[VariableKey | None]
) -> Table:
    """Return `table` with one row per outcome of positive probability."""
    variables = [key for key in table.keys if space.variables[key] is not EVENT_VARIABLE]
    has_events = len(variables) < len(table.keys)
    rows = []
    for state, weight in zip(table.states, table.weights, strict=True):
        if weight:
            rows.append(
                (
                    *[_format_outcome(state, partition_keys)] * has_events,
                    *(value_to_expr(state[key]) for key in variables),
                    value_to_expr(weight),
                )
            )
    return Table((*[_OUTCOME_HEADER] * has_events, *map(key_to_expr, variables), measure), tuple(rows))


def _format_outcome(state: JointState, partition_keys: set[VariableKey | None]) -> Expr:
    """Return `state` as an intersection of events, omitting the complements of events in `partition_keys`."""
    events = sorted((key for key, value in state.items() if type(value) is bool), key=serialize)
    literals = [
        key_to_expr(key) if state[key] else ~key_to_expr(key)
        for key in events
        if state[key] or key not in partition_keys
    ]
    return literals[0] if len(literals) == 1 else Op("and", tuple(literals), "cap")


def _iter_copula_tables(model: Model, space: ProbabilitySpace, copula: Copula) -> Iterator[Table]:
    """Yield, for each member of `copula` after the first, the affine functions of the first member that it equals."""
    nodes = space.joints[DEFAULT_MEASURE,].nodes
    for key in copula.keys[1:]:
        source_distribution, target_distribution = (
            nodes[member].build_distribution(model, {}) for member in (copula.keys[0], key)
        )
        rows = []
        for direction, probability in copula.directions:
            intercept, slope = compute_affine_map(source_distribution, target_distribution, direction)
            term = (
                key_to_expr(copula.keys[0])
                if abs(slope) == 1
                else value_to_expr(abs(slope)) * key_to_expr(copula.keys[0])
            )
            term = term if direction > 0 else -term
            rows.append((value_to_expr(intercept) + term if get_sign(intercept) else term, value_to_expr(probability)))
        yield Table((key_to_expr(key), _PROBABILITY_SYMBOL), tuple(rows))
    if len(roots := [key for key, node in nodes.items() if not node.parents and key not in copula.keys[1:]]) > 1:
        yield Table((Sym("independent", "text"),), tuple((key_to_expr(key),) for key in roots))


def _format_coupling(model: Model, space: ProbabilitySpace, pair: tuple[VariableKey, ...], strength: object) -> Table:
    """Return the ratio of the joint density of `pair` to the product of its marginal densities."""
    factor: Expr = value_to_expr(strength)
    for key in pair:
        if key in space.variables:
            first_value = space.variables[key].values[0]
            event = ~key_to_expr(key) if first_value is False else key_to_expr(key).equals(value_to_expr(first_value))
        else:
            event = make_op(
                "le",
                key_to_expr(key),
                value_to_expr(
                    space.joints[DEFAULT_MEASURE,].nodes[key].build_distribution(model, {}).coupling_term.threshold
                ),
            )
        factor = factor * Op(
            "add",
            (
                make_op("indicator", event),
                -make_op("prob", _PROBABILITY_SYMBOL, make_conjunction(event), EMPTY_CONJUNCTION),
            ),
        )
    variables = [key_to_expr(key) for key in pair]
    joint, *marginals = (
        make_op("prob", DEFAULT_MEASURE, make_conjunction(*items), EMPTY_CONJUNCTION)
        for items in (variables, variables[:1], variables[1:])
    )
    return Table((joint / (marginals[0] * marginals[1]),), ((ONE + factor,),))
