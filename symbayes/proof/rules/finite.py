"""Probabilities and means of variables whose probability table the assumptions list."""

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ZERO,
    Expr,
    Op,
    Sym,
    add,
    get_free_variables,
    get_rational,
    is_op,
    make_conjunction,
    make_op,
    mul,
    substitute,
)
from symbayes.expr.views import as_binary, as_moment, as_probability
from symbayes.proof.conditions.enumeration import FiniteEnumerator, collect_tables, make_literal, parse_literal
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, StepKind

MAX_LISTED_OUTCOMES = 12
"""The maximum number of outcomes that a step lists. A larger sum of outcomes is evaluated directly."""

_MEASURE_SYMBOL = Sym("P")
_EXAMPLE_TABLE = ("P(X = 0) = 1/2", "P(X = 1) = 1/3", "P(X = 2) = 1/6")
_EXAMPLE_TABLES = (*_EXAMPLE_TABLE, "P(Y = 0) = 1/4", "P(Y = 1) = 3/4", r"X \perp Y")


def _build_probability(event: Expr) -> Expr:
    return make_op("prob", _MEASURE_SYMBOL, make_conjunction(event), EMPTY_CONJUNCTION)


def _find_event_enumerator(expr: Expr, scope: LocalContext) -> FiniteEnumerator | None:
    match expr:
        case Op("prob", (measure, targets, conditions)) if (
            measure == _MEASURE_SYMBOL and conditions == EMPTY_CONJUNCTION
        ):
            return FiniteEnumerator.from_expr(targets, scope.context)
    return None


def _look_up_outcome(expr: Expr, scope: LocalContext) -> Expr | None:
    if not (enumerator := _find_event_enumerator(expr, scope)) or len(enumerator.tables) > 1:
        return None
    (variables, rows), items = enumerator.tables[0], as_probability(expr).targets.args
    outcome = {as_binary(item).left: parse_literal(as_binary(item).right) for item in items if is_op(item, "eq")}
    values = [value for table_variable in variables if (value := outcome.get(table_variable)) is not None]
    return rows.get(tuple(values), ZERO) if len(items) == len(values) == len(variables) else None


def _factor_independent_events(expr: Expr, scope: LocalContext) -> Expr | None:
    if not _find_event_enumerator(expr, scope):
        return None
    tables, targets = collect_tables(scope.context), as_probability(expr).targets
    assert isinstance(targets, Op)
    groups: list[tuple[set[Expr], list[Expr]]] = []
    for item in targets.args:
        enumerator = FiniteEnumerator.from_expr(item, scope.context)
        table_variables = {
            table_variable
            for variable in (enumerator.variables if enumerator else ())
            for table_variable in tables[variable].variables
        }
        related_groups = [group for group in groups if group[0] & table_variables]
        groups = [group for group in groups if group not in related_groups]
        related_items = [related_item for _, items in related_groups for related_item in items]
        groups.append((table_variables.union(*(group[0] for group in related_groups)), [*related_items, item]))
    factors = (targets.with_args(tuple(items)) for _, items in groups)
    return (
        mul(*(make_op("prob", _MEASURE_SYMBOL, factor, EMPTY_CONJUNCTION) for factor in factors))
        if len(groups) > 1
        else None
    )


def _expand_outcomes(expr: Expr, scope: LocalContext) -> Expr | None:
    enumerator = _find_event_enumerator(expr, scope)
    outcomes = (
        enumerator.list_outcomes(MAX_LISTED_OUTCOMES) if enumerator and _look_up_outcome(expr, scope) is None else None
    )
    if outcomes is None or scope.are_ac_equal(expansion := add(*map(_build_probability, outcomes)), expr):
        return None
    return expansion


def _enumerate_probability(expr: Expr, scope: LocalContext) -> Expr | None:
    probabilities = enumerator.compute_distribution() if (enumerator := _find_event_enumerator(expr, scope)) else None
    return None if probabilities is None else probabilities.get(True, ZERO)


def _expand_conditional_probability(expr: Expr, scope: LocalContext) -> Expr | None:
    """Expand a conditional probability whose condition is shown by enumeration to have positive probability."""
    if not is_op(expr, "prob") or as_probability(expr).measure != _MEASURE_SYMBOL:
        return None
    _, targets, conditions = expr.args
    joint_probability, evidence = (
        _build_probability(make_conjunction(targets, conditions)),
        _build_probability(conditions),
    )
    evidence_probability = _enumerate_probability(evidence, scope)
    return (
        joint_probability / evidence
        if evidence_probability is not None and get_rational(evidence_probability)
        else None
    )


def _expand_mean(expr: Expr, scope: LocalContext) -> Expr | None:
    if (
        not is_op(expr, "expect")
        or as_moment(expr).subscript != EMPTY_CONJUNCTION
        or not (enumerator := FiniteEnumerator.from_expr(as_moment(expr).body, scope.context))
    ):
        return None
    probabilities, (body, conditions, _) = enumerator.compute_distribution(), expr.args
    if (
        probabilities is None
        or any(isinstance(value, str | bool) for value in probabilities)
        or not FiniteEnumerator.from_expr(make_conjunction(body.equals(0), conditions), scope.context)
    ):
        return None
    subject, terms = body, {value: make_literal(value) for value in sorted(probabilities)}
    if get_free_variables(body) == enumerator.variables and len(enumerator.variables) == 1:
        subject, (table_variables, rows) = enumerator.variables[0], enumerator.tables[0]
        values = (row[table_variables.index(subject)] for row in rows)
        terms = {value: substitute(body, {subject: make_literal(value)}) for value in values}
    return add(
        *(
            term * make_op("prob", _MEASURE_SYMBOL, make_conjunction(subject.equals(make_literal(outcome))), conditions)
            for outcome, term in terms.items()
        )
    )


OUTCOME_PROBABILITY_RULE = ComputedRule(
    "finite-value", _look_up_outcome, "The probability of each outcome", ((r"P(X = 1) = \frac{1}{3}", *_EXAMPLE_TABLE),)
)
FACTOR_EVENTS_RULE = ComputedRule(
    "finite-factor",
    _factor_independent_events,
    "Independent events multiply",
    (("P(X > 0, Y = 1) = P(X > 0) P(Y = 1)", *_EXAMPLE_TABLES),),
)
EXPAND_OUTCOMES_RULE = ComputedRule(
    "finite-outcomes",
    _expand_outcomes,
    "Add up the outcomes in which the event happens",
    (
        ("P(X > 0) = P(X = 1) + P(X = 2)", *_EXAMPLE_TABLE),
        ("P(X + Y = 1) = P(X = 0, Y = 1) + P(X = 1, Y = 0)", *_EXAMPLE_TABLES),
    ),
)
EXPAND_CONDITIONAL_RULE = ComputedRule(
    "finite-conditional",
    _expand_conditional_probability,
    "Definition of conditional probability",
    ((r"P(X = 1 \mid X > 0) = \frac{P(X = 1, X > 0)}{P(X > 0)}", *_EXAMPLE_TABLE),),
    kind=StepKind.DEFINITION,
)
ENUMERATE_PROBABILITY_RULE = ComputedRule(
    "finite-count",
    _enumerate_probability,
    "Add up the probabilities of the outcomes in which the event happens",
    ((r"P(X + Y > 1) = \frac{5}{12}", *_EXAMPLE_TABLES),),
)
FINITE_MEAN_RULE = ComputedRule(
    "finite-mean",
    _expand_mean,
    "Weight each value by its probability",
    ((r"\mathbb{E}[X] = 0 P(X = 0) + 1 P(X = 1) + 2 P(X = 2)", *_EXAMPLE_TABLE),),
)

RULES = (
    OUTCOME_PROBABILITY_RULE,
    FACTOR_EVENTS_RULE,
    EXPAND_OUTCOMES_RULE,
    EXPAND_CONDITIONAL_RULE,
    ENUMERATE_PROBABILITY_RULE,
    FINITE_MEAN_RULE,
)
