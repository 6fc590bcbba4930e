"""Supports at which claims about abstract variables tend to fail: symmetric, repeated, extreme or solved values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from flint import ctx, fmpq

from symbayes.analysis import is_probabilistic
from symbayes.analysis.assumptions import INDEPENDENCE_OPS
from symbayes.analysis.symbols import COMPARISON_OPS, iter_list_items
from symbayes.expr import MOMENT_OPS, PROBABILISTIC_OPS, Expr, Op, is_op, is_variable, walk
from symbayes.expr.views import as_binary, as_moment
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.grounding.joint import JointState
from symbayes.model_finder.probability.integration.breakpoints import BreakpointSolver, NoClosedFormError
from symbayes.model_finder.probability.space import ProbabilitySpace
from symbayes.model_finder.probability.targeted.scales import sample_large_magnitude
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import Q_ONE, Q_ZERO
from symbayes.model_finder.semantics.sets import Interval

_ROOT_PRECISION_BITS = 4096
"""The precision of an irrational root, which must remain a tie when the validator raises its precision."""
_ANGLE_RANGE = Interval(Q_ZERO, Q_ONE)
"""The interval that is searched for the roots of a periodic function."""
_SMALL_INTEGERS = tuple(map(fmpq, (0, 1, -1, 2, -2, 3)))
_SYMMETRIC_SUPPORTS = ((-1, 1), (-1, 0, 1), (-1, 0, 1), (0, 1), (0, 1, 2), (1, 2), (-2, -1, 1, 2))


class SupportRequest(NamedTuple):
    """The inputs of a support generator."""

    model: Model
    space: ProbabilitySpace
    keys: Sequence[VariableKey]
    """The scalar variables that need a support."""
    rng: Random


type SupportGenerator = Callable[[SupportRequest], list[JointState]]
"""A function that returns a few joint states. The support of a variable is the set of its values in the states."""


def _zip_supports(keys: Sequence[VariableKey], supports: Sequence[Sequence[fmpq]]) -> list[JointState]:
    state_count = max(map(len, supports))
    pairs = list(zip(keys, supports, strict=True))
    return [{key: support[index % len(support)] for key, support in pairs} for index in range(state_count)]


def generate_symmetric_supports(request: SupportRequest) -> list[JointState]:
    """Return states in which all variables have the same evenly spaced values.

    Sums, products and even functions of such values have collisions.
    """
    support = list(map(fmpq, request.rng.choice(_SYMMETRIC_SUPPORTS)))
    return _zip_supports(request.keys, [support] * len(request.keys))


def generate_small_supports(request: SupportRequest) -> list[JointState]:
    """Return states in which each variable has one to three values among small integers and the problem's constants."""
    _, space, keys, rng = request
    constants = space.rv_table.features.constants
    candidate_values = [
        *_SMALL_INTEGERS,
        *(constant * factor for constant in rng.sample(constants, min(2, len(constants))) for factor in (1, -1, 2)),
    ]
    return _zip_supports(keys, [rng.sample(candidate_values, rng.choice((1, 2, 2, 3))) for _ in keys])


def generate_extreme_supports(request: SupportRequest) -> list[JointState]:
    """Return states in which variables have an ordinary value, and one or two that are very large or
    very close to 0.
    """
    _, space, keys, rng = request
    constants = space.rv_table.features.constants

    def sample_support() -> list[fmpq]:
        outlier = sample_large_magnitude(constants, rng) ** rng.choice((1, 1, 1, -1))
        typical_value = rng.choice((Q_ZERO, Q_ZERO, Q_ONE, rng.choice(constants or [Q_ONE])))
        third_value = rng.choice((-outlier, 1 / outlier, typical_value + 1))
        return rng.choice(
            (
                [typical_value],
                [typical_value, -outlier],
                *[[typical_value, outlier], [typical_value, outlier, third_value]] * 2,
            )
        )

    return _zip_supports(keys, [sample_support() for _ in keys])


def generate_interleaved_supports(request: SupportRequest) -> list[JointState]:
    """Return states with disjoint ranks per variable: a Latin square, whose comparisons are cyclic, or random ranks."""
    keys, rng = request.rng.sample(request.keys, len(request.keys)), request.rng
    variable_count = len(keys)
    if rng.random() < 0.4:
        ranks = [
            [row * variable_count + (row + column) % variable_count for row in range(variable_count)]
            for column in range(variable_count)
        ]
    else:
        shuffled_ranks = rng.sample(range(2 * variable_count), 2 * variable_count)
        ranks = [shuffled_ranks[2 * column : 2 * column + rng.choice((1, 2, 2))] for column in range(variable_count)]
    return _zip_supports(keys, [list(map(fmpq, support)) for support in ranks])


def generate_solved_supports(request: SupportRequest) -> list[JointState]:
    """Solve for states at which a comparison is a tie, or at which a function of the variables repeats a value."""
    model, space, keys, rng = request
    states = [{key: rng.choice(_SMALL_INTEGERS) for key in keys} for _ in range(rng.choice((2, 2, 3)))]
    if not (targets := list(dict.fromkeys(_iter_targets(space.rv_table)))):
        return states
    expr, is_tie = rng.choice(targets)
    model.cache.clear()
    with suppress(NoValueError, NoClosedFormError), ctx.workprec(_ROOT_PRECISION_BITS):
        key_by_alias = space.grounding.analyze_dependence(model, space.grounding.random_symbols, (expr,)).key_by_alias
        if not key_by_alias or not set(key_by_alias.values()) <= set(keys):
            return states
        unknown_key = rng.choice(list(key_by_alias.values()))
        solver = BreakpointSolver(
            model,
            space,
            partial(dict.fromkeys, [alias for alias, key in key_by_alias.items() if key == unknown_key]),
            _ANGLE_RANGE,
        )
        bindings = [{alias: state[key] for alias, key in key_by_alias.items()} for state in states]
        level = Q_ZERO if is_tie else model.evaluate_with_bindings(bindings[0], expr)
        solutions: list[JointState] = []
        for state, binding in zip(states, bindings, strict=True):
            with model.bind_values(binding):
                roots = solver.solve_equation(expr, level)
            if is_tie and roots and rng.random() < 0.4:
                # Close to the boundary, a strict and a weak inequality agree.
                center = sum(roots) / len(roots) if len(roots) > 1 else roots[0] - 1
                factor = rng.choice((fmpq(201, 200), fmpq(199, 200)))
                roots = [center + (root - center) * factor for root in roots]
            solutions += [state | {unknown_key: root} for root in rng.sample(roots, min(len(roots), 3))]
        # A tie needs a few states on the boundary and others off it. A collision needs all states on one level set.
        if solutions:
            return [*solutions[: rng.choice((1, 2, 2))], *states[: rng.randrange(3)]] if is_tie else solutions
    return states


def _iter_targets(rv_table: RandomVariableTable) -> Iterator[tuple[Expr, bool]]:
    """Yield each function of the variables to solve for, and whether it is the difference of a comparison."""
    for node in (node for node in rv_table.nodes if is_op(node, *PROBABILISTIC_OPS, *INDEPENDENCE_OPS)):
        assert isinstance(node, Op)
        items = [item for side in node.args if is_op(side, "and") for item in iter_list_items(side.args)]
        items += as_moment(node).operands if node.name in MOMENT_OPS else ()
        for item in map(rv_table.symbol_table.expand_definitions, items):
            comparisons = [
                subterm
                for subterm in walk(item)
                if is_op(subterm, *COMPARISON_OPS) and not is_op(subterm, "in", "not_in")
            ]
            yield from (
                (as_binary(subterm).left - as_binary(subterm).right, True)
                for subterm in comparisons
                if not is_probabilistic(subterm)
            )
            if not (
                comparisons or is_variable(item) or rv_table.symbol_table.denotes_event(item) or is_probabilistic(item)
            ):
                yield item, False
