"""Queries: the measure, the varying symbols and the conditions of an E or a P."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from symbayes.analysis.symbols import INDEXED_SET_OPS, is_measure_symbol
from symbayes.distributions import DISTRIBUTION_SPECS
from symbayes.expr import EMPTY_CONJUNCTION, Expr, Op, get_operands, is_op, is_variable, make_conjunction
from symbayes.expr.views import as_distributed, as_indexed, as_probability, get_operand
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.analysis.views import get_subject
from symbayes.model_finder.probability.distributions.cache import get_cached_result
from symbayes.model_finder.probability.grounding.dependence import VaryingSymbols
from symbayes.model_finder.probability.grounding.grounded_problem import GroundedProblem
from symbayes.model_finder.probability.grounding.instantiation import (
    find_index_values,
    find_variable_key,
    flatten_items,
)
from symbayes.model_finder.probability.grounding.joint import (
    GuardedDistribution,
    JointDistribution,
    JointState,
    NetworkNode,
)
from symbayes.model_finder.semantics.matrices import Matrix
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import Value
from symbayes.model_finder.semantics.sets import are_equal_values
lazy from symbayes.model_finder.probability.space import ProbabilitySpace

IMPOSSIBLE_EVENT = Op("or")


class Query(NamedTuple):
    """The joint distribution, the varying symbols and the conditions under which an integrand is evaluated."""

    space: ProbabilitySpace
    joint: JointDistribution
    varying_symbols: VaryingSymbols
    observed_values: JointState
    """The variables that are conditioned on, with their values."""
    observed_exprs: tuple[tuple[Expr, Value], ...] = ()
    """The functions of variables that are conditioned on, with their values."""
    events: tuple[Expr, ...] = ()

    @property
    def is_unconditional(self) -> bool:
        return not (self.observed_values or self.observed_exprs or self.events)

    def add_conditions(self, model: Model, items: tuple[Expr, ...], *, are_targets: bool = False) -> Query:
        """Return this query conditioned on `items`: events occur, and variables take their current values."""
        if not items:
            return self
        grounding = self.space.grounding
        conditions = grounding.get_shared_result(
            model, are_targets, items, lambda: _classify_conditions(model, grounding, items, are_targets)
        )
        observed_values, events = dict(self.observed_values), self.events + conditions.events
        for key, source in conditions.observed_variables:
            value = source if type(source) is bool else model.evaluate_expr(source)
            existing_value = observed_values.setdefault(key, value)
            if existing_value is not value and not are_equal_values(existing_value, value):
                events += (IMPOSSIBLE_EVENT,)
        if not conditions.events and not conditions.observed_exprs:
            return Query(self.space, self.joint, self.varying_symbols, observed_values, self.observed_exprs, events)
        observed_exprs = self.observed_exprs + tuple(
            (expr, model.evaluate_expr(source)) for expr, source in conditions.observed_exprs
        )
        return Query(
            self.space,
            self.joint,
            self.varying_symbols.union(conditions.varying_symbols),
            observed_values,
            observed_exprs,
            events,
        )

    def get_cached_value(self, model: Model, formulas: tuple[Expr, ...], compute: Callable[[], Value]) -> Value:
        """Return `compute()`, cached, since an inner expectation is constant at most points of an outer sum."""
        if not model.is_solved:
            return compute()
        tag = (
            self.varying_symbols,
            formulas,
            self.events,
            tuple(self.observed_values),
            *(expr for expr, _ in self.observed_exprs),
        )
        values = [self.joint, *self.observed_values.values(), *(value for _, value in self.observed_exprs)]
        bound_keys = self._get_relevant_bindings(model, formulas) if model.bindings else []
        return get_cached_result(
            model, (tag, *bound_keys), values + [model.bindings[key] for key in bound_keys], compute
        )

    def _get_relevant_bindings(self, model: Model, formulas: tuple[Expr, ...]) -> list[VariableKey]:
        """Return the bound keys on which the value of `formulas` under this query may depend."""
        bound_keys = [key for key in model.bindings if not self.varying_symbols.contains_key(key)]
        dependencies = self.space.grounding.find_dependencies(
            model, (*formulas, *self.events, *(expr for expr, _ in self.observed_exprs))
        )
        if dependencies is None or model.analysis.implicit_arguments or self.joint not in self.space.joints.values():
            return bound_keys
        return [key for key in bound_keys if key[0] in dependencies]


class _QueryConditions(NamedTuple):
    """The conditions that some items add to a query, with expressions in place of their values."""

    observed_variables: list[tuple[VariableKey, Expr | bool]]
    observed_exprs: list[tuple[Expr, Expr]]
    events: tuple[Expr, ...]
    varying_symbols: VaryingSymbols


def _classify_conditions(
    model: Model, grounding: GroundedProblem, items: tuple[Expr, ...], are_targets: bool
) -> _QueryConditions:
    observed_variables: list[tuple[VariableKey, Expr | bool]] = []
    observed_exprs, events, varying_symbols = [], [], VaryingSymbols()
    for item in _iter_conjuncts(model, grounding, items):
        variable = get_operand(item) if is_op(item, "not") else item
        if (key := grounding.find_key(model, variable)) and (
            grounding.rv_table.symbol_table.is_event(variable) or variable is item
        ):
            observed_variables.append(
                (key, variable is item if grounding.rv_table.symbol_table.is_event(variable) else item)
            )
        elif is_op(item, "eq") and (sides := _split_random_side(model, grounding, item)):
            if key := grounding.find_key(model, sides[0]):
                observed_variables.append((key, sides[1]))
            else:
                observed_exprs.append(sides)
                varying_symbols = varying_symbols.union(grounding.random_symbols)
        elif grounding.rv_table.symbol_table.denotes_event(item):
            events.append(item)
            varying_symbols = varying_symbols.union(grounding.random_symbols)
        elif key_by_alias := grounding.analyze_dependence(model, grounding.all_aliases, (item,)).key_by_alias:
            if not is_variable(item) and not all(map(grounding.random_symbols.contains_key, key_by_alias)):
                raise UndecidedError(f"{item} is an argument of a density, but is not a random variable")
            observed_exprs.append((item, item))
            varying_symbols = varying_symbols.union(VaryingSymbols(keys=frozenset(key_by_alias)))
        elif are_targets:
            raise UndecidedError(f"{item} is neither an event nor a random variable")
    return _QueryConditions(observed_variables, observed_exprs, tuple(events), varying_symbols)


def _split_random_side(model: Model, grounding: GroundedProblem, equation: Expr) -> tuple[Expr, Expr] | None:
    """Return the random side and the constant side of `equation`, or `None` if they cannot be distinguished."""
    left, right = equation.args
    is_side_random = [
        bool(grounding.analyze_dependence(model, grounding.random_symbols, (side,)).key_by_alias)
        for side in (left, right)
    ]
    if is_side_random[0] == is_side_random[1]:
        return (left, right) if not is_side_random[0] and grounding.find_key(model, left) else None
    return (left, right) if is_side_random[0] else (right, left)


def _iter_conjuncts(model: Model, grounding: GroundedProblem, items: Iterable[Expr]) -> Iterator[Expr]:
    for item in flatten_items(model, grounding.rv_table, items):
        if is_op(item, "and"):
            yield from _iter_conjuncts(model, grounding, item.args)
        elif item not in grounding.rv_table.symbol_table.sample_spaces:
            yield item


def does_event_occur(model: Model, space: ProbabilitySpace, event: Expr) -> bool:
    """Return whether `event` occurs at the currently bound outcome."""
    match event:
        case Op("and" | "or" as name, operands):
            results = (
                does_event_occur(model, space, operand) for operand in flatten_items(model, space.rv_table, operands)
            )
            return all(results) if name == "and" else any(results)
        case Op("not", (operand,)):
            return not does_event_occur(model, space, operand)
        case Op("difference" | "symmetric_difference" as name, operands):
            left, right = (does_event_occur(model, space, operand) for operand in operands)
            return left > right if name == "difference" else left != right
        case Op("set", ()):
            return False
        case Op(name, (index, member, _, *conditions)) if name in INDEXED_SET_OPS:
            if (values := find_index_values(model, event)) is None:
                raise UndecidedError(f"{event} has too many events to enumerate")
            occurrences = []
            for value in values:
                with model.bind_values({(index,): value}):
                    occurrences += (
                        [does_event_occur(model, space, member)] if all(map(model.is_true, conditions)) else []
                    )
            return any(occurrences) if name == "union_over" else all(occurrences)
    if event in space.rv_table.symbol_table.sample_spaces:
        return True
    body = space.rv_table.symbol_table.context.unfold_definition(event) if is_variable(event) else None
    return model.is_true(event) if body is None else does_event_occur(model, space, body)


def build_default_query(model: Model, space: ProbabilitySpace, measure: Expr = DEFAULT_MEASURE) -> Query:
    """Return the query under `measure` in which all random variables vary."""
    query = Query(space, space.get_joint(model, measure), space.grounding.random_symbols, {})
    return (
        query.add_conditions(model, parameters)
        if (parameters := space.rv_table.measures.get_parameters(measure))
        else query
    )


def split_subscript(space: ProbabilitySpace, subscript: Expr) -> list[Expr]:
    """Split a `subscript` such as `x ~ p, z ~ q(z|x)` into one subscript per nested expectation, outermost first."""
    subscripts = list(subscript.args) if is_op(subscript, "and", "mul") else [subscript]
    if len(subscripts) < 2 or not all(is_op(item, "sim", "prob", "pdf") for item in subscripts):
        return [subscript]
    if not is_op(subscript, "mul"):
        return subscripts
    return sorted(subscripts, key=lambda item: len(space.rv_table.get_variables(item)))


def build_subscript_query(model: Model, space: ProbabilitySpace, subscript: Expr) -> Query:
    """Return the query that the `subscript` of an E denotes."""
    rv_table = space.rv_table
    if subscript == EMPTY_CONJUNCTION:
        return build_default_query(model, space)
    if not rv_table.is_binding_subscript(subscript):
        measure = next(
            (measure for measure in rv_table.measures if subscript in as_indexed(measure).indices), DEFAULT_MEASURE
        )
        is_condition = (
            is_variable(subscript) and rv_table.find_variable(subscript) is not None and measure == DEFAULT_MEASURE
        )
        return build_default_query(model, space, measure).add_conditions(model, (subscript,) * is_condition)
    match subscript:
        case Op("sim", (subject, Op("pdf", (_, measure)) | measure, _)) if is_op(measure, *DISTRIBUTION_SPECS):
            return build_distribution_query(model, space, subject, measure)
        case Op("pdf", (subject, measure)):
            return build_distribution_query(model, space, subject, measure)
        case Op("sim", (subject, Op("prob", (measure, targets, conditions)), _)):
            if rv_table.get_variables(subject) != rv_table.get_variables(targets):
                raise UndecidedError(f"{subject} is drawn from the distribution of another variable")
        case Op("sim", (subject, measure, conditions)) if is_variable(measure):
            conditions = make_conjunction(conditions, infer_measure_arguments(space, measure, subject)[1])
        case Op("prob", (measure, subject, conditions)):
            pass
        case Op("given", (subject, conditions)):
            measure = DEFAULT_MEASURE
        case measure if is_measure_symbol(measure):
            subject, conditions = infer_measure_arguments(space, measure)
        case subject if all(map(is_variable, subject.args if is_op(subject, "and", "tuple") else (subject,))):
            measure, conditions = DEFAULT_MEASURE, EMPTY_CONJUNCTION
        case _:
            raise UndecidedError(f"the subscript {subscript} is neither a random variable nor a distribution")
    if (body := rv_table.symbol_table.context.unfold_definition(measure)) is not None:
        return build_distribution_query(model, space, subject, body)
    query = build_default_query(model, space, measure)
    if subject != EMPTY_CONJUNCTION:
        query = query._replace(varying_symbols=build_varying_symbols(model, space, get_operands(subject, "and")))
    return query.add_conditions(model, conditions.args)


def infer_measure_arguments(
    space: ProbabilitySpace, measure: Expr, subject: Expr = EMPTY_CONJUNCTION
) -> tuple[Expr, Expr]:
    """Return the implicit arguments of `measure`: all its targets, and the conditions common to all its uses."""
    probabilities = space.rv_table.measures.get_probabilities(measure)
    if subject != EMPTY_CONJUNCTION:
        probabilities = [
            probability
            for probability in probabilities
            if set(space.rv_table.get_variables(as_probability(probability).targets))
            & set(space.rv_table.get_variables(subject))
        ]
    targets = (get_subject(item) for probability in probabilities for item in as_probability(probability).targets.args)
    sampled_variables = (
        as_distributed(node).variable
        for node in space.rv_table.nodes
        if is_op(node, "sim") and as_distributed(node).distribution == measure
    )
    variables = [
        variable
        for variable in dict.fromkeys(targets if probabilities else sampled_variables)
        if not space.rv_table.symbol_table.denotes_event(variable)
    ]
    shared_conditions = (
        [
            item
            for item in as_probability(probabilities[0]).conditions.args
            if all(item in as_probability(probability).conditions.args for probability in probabilities)
        ]
        if probabilities
        else []
    )
    return make_conjunction(*variables), make_conjunction(*shared_conditions)


def build_varying_symbols(model: Model, space: ProbabilitySpace, items: Iterable[Expr]) -> VaryingSymbols:
    """Return the set of all aliases of the random variables `items`."""
    rv_table, keys = space.rv_table, set()
    for item in flatten_items(model, rv_table, items):
        subject = get_subject(item)
        if not is_variable(subject) or not (variable := find_variable_key(rv_table, key := model.get_key(subject))):
            raise UndecidedError(f"{item} is not a random variable")
        keys.add(key)
        if (key[0], len(key) - 1) not in rv_table.value_aliases:
            variable_family = (variable[0], len(variable) - 1)
            keys.update(
                (symbol, *variable[1:])
                for (symbol, index_count), aliased_family in rv_table.variable_by_family.items()
                if aliased_family == variable_family and (symbol, index_count) not in rv_table.value_aliases
            )
    return VaryingSymbols(keys=frozenset(keys))


def build_distribution_query(model: Model, space: ProbabilitySpace, subject: Expr, distribution: Expr) -> Query:
    """Return the query in which `subject` alone varies, with the explicit `distribution`."""
    if not is_variable(subject) or not is_op(distribution, *DISTRIBUTION_SPECS):
        raise UndecidedError(f"the distribution {distribution} of {subject} is not supported")
    key = model.get_key(subject)
    variable = find_variable_key(space.rv_table, key) or key
    array = model.analysis.variables.find_array(key)
    sizes = [len(value.rows) for value in map(model.evaluate_expr, distribution.args) if type(value) is Matrix]
    size = (
        model.evaluate_integer(array.sizes[0])
        if array
        else max(sizes, default=1)
        if is_op(distribution, "normal")
        else 1
    )
    node = NetworkNode((variable,), (size,), [GuardedDistribution(distribution)])
    varying_symbols = (
        build_varying_symbols(model, space, [subject])
        if find_variable_key(space.rv_table, key)
        else VaryingSymbols(keys=frozenset([key]))
    )
    return Query(space, JointDistribution(nodes={variable: node}), varying_symbols, {})
