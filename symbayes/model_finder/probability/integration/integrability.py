"""Detect divergent expectations from the order of growth of the integrand at poles and in the tails.

A quadrature can miss a pole where the density is very small, or growth that starts far from the mode. An exact inner
integral can cancel infinite positive and negative parts. Neither case is detectable from the computed value.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise, product
from typing import NamedTuple

from flint import arb, fmpq

from symbayes.expr import Expr, contains_op, get_rational, is_op, walk
from symbayes.expr.views import as_power, as_quotient
from symbayes.model_finder.errors import ImpreciseError, NonConvergenceError, NoValueError, UndecidedError
from symbayes.model_finder.probability.distributions.base import NumericDistribution
from symbayes.model_finder.probability.distributions.named import NamedDistribution
from symbayes.model_finder.probability.grounding.joint import NetworkNode
from symbayes.model_finder.probability.integration.breakpoints import NoClosedFormError
from symbayes.model_finder.probability.integration.evaluator import ExpectationEvaluator
from symbayes.model_finder.semantics.functions import power
from symbayes.model_finder.semantics.matrices import get_entries
from symbayes.model_finder.semantics.scalars import (
    INF,
    Q_HALF,
    Q_ONE,
    Q_ZERO,
    Scalar,
    get_midpoint,
    get_sign,
    is_infinite,
    is_zero,
    to_real,
)
from symbayes.model_finder.semantics.sets import FiniteSet, IntegerRange, Interval, contains_member

_SAMPLE_SCALE_EXPONENTS = ((40, 70, 100), (16, 24, 32))
"""Base-2 logarithms of three equally spaced scales. The second triple is used where the first overflows."""
_LOG_TOLERANCE = 1e-7
_STANDARD_SCORES = (fmpq(-9, 7), fmpq(16, 11))
"""The fixed values of the other variables, in standard deviations from their centers."""
_MAX_TESTED_ROW_COUNT = 3
_MAX_TESTED_NODE_COUNT = 4
_UNBOUNDED_OPS = ("div", "pow", "exp", "tan", "cot", "sec", "csc", "sinh", "cosh", "factorial", "gamma", "prod")


class _OneSidedLimit(NamedTuple):
    """A finite or infinite `point`, and the `side` (1 or -1) of the origin or of `point` on which samples lie."""

    point: Scalar
    side: int


def find_divergence(evaluator: ExpectationEvaluator) -> Scalar | None:
    """Return the infinite value of `evaluator`, or `None` if no divergence is found.

    Raise `NonConvergenceError` if both the positive and the negative part diverge.
    """
    if not _may_diverge(evaluator):
        return None
    model, signs = evaluator.model, set[int]()
    trace, model.trace = model.trace, None
    try:
        rows = list(
            islice(
                evaluator.joint.get_rows(evaluator.required_keys, evaluator.query.observed_values),
                _MAX_TESTED_ROW_COUNT,
            )
        )
        unobserved_nodes = [node for node in evaluator.nodes if node.keys[0] not in evaluator.query.observed_values]
        scores = _STANDARD_SCORES if len(unobserved_nodes) > 1 else _STANDARD_SCORES[:1]
        for node, (row, _), score in product(unobserved_nodes[:_MAX_TESTED_NODE_COUNT], rows, scores):
            with suppress(NoValueError), evaluator.bind_outcome(row):
                signs.update(_DivergenceDetector(evaluator, node, score).iter_divergent_signs())
    finally:
        model.trace = trace
    if len(signs) > 1:
        raise NonConvergenceError("an expectation does not exist: its positive and negative parts are both infinite")
    return INF * signs.pop() if signs else None


def _may_diverge(evaluator: ExpectationEvaluator) -> bool:
    """Return whether the integrand has a pole or fast growth, or a variable may have heavy tails."""
    nodes, dependence = evaluator.nodes, evaluator.dependence
    if (
        not evaluator.integrand.formulas
        or not dependence.keys_outside_comparisons
        or any(node.sizes != (1,) for node in nodes)
    ):
        return False
    formulas = [
        evaluator.space.rv_table.symbol_table.expand_definitions(formula) for formula in evaluator.integrand.formulas
    ]
    if (
        any(contains_op(formula, "prob", "expect", "var", "cov", "integral") for formula in formulas)
        and dependence.nonpolynomial_keys
    ):
        return False  # Each sample would require an inner integral, which has its own divergence test.
    if not dependence.nonpolynomial_keys.isdisjoint(dependence.keys_outside_comparisons) and any(
        contains_op(formula, *_UNBOUNDED_OPS) for formula in formulas
    ):
        return True
    return any(node.nonpolynomial_parents or node.may_have_heavy_tails for node in nodes)


class _DivergenceDetector:
    """Tests the integrand times the density as a function of `node`, with the other nodes at the standard `score`."""

    def __init__(self, evaluator: ExpectationEvaluator, node: NetworkNode, score: fmpq) -> None:
        self.evaluator, self.node, self.score = evaluator, node, score

    def iter_divergent_signs(self) -> Iterator[int]:
        """Yield the sign of the integrand at each bound or pole at which it is not integrable."""
        self._assign_variables(None)
        distribution = self.node.build_distribution(self.evaluator.model, self.evaluator.state)
        for limit in list(self._iter_limits(distribution.support)):
            for exponents in _SAMPLE_SCALE_EXPONENTS:
                with suppress(ImpreciseError):
                    yield from self._find_divergent_signs(limit, exponents, is_discrete=distribution.is_discrete)
                    break

    def _iter_limits(self, support: object) -> Iterator[_OneSidedLimit]:
        if not isinstance(support, Interval | IntegerRange):
            return
        for bound, inward_sign in ((support[0], 1), (support[1], -1)):
            if is_infinite(bound):
                yield _OneSidedLimit(bound, -inward_sign)
            elif type(support) is Interval:
                yield _OneSidedLimit(to_real(bound), inward_sign)
        if type(support) is Interval:
            open_support = support._replace(is_lower_open=True, is_upper_open=True)
            poles = (to_real(pole) for pole in self._iter_poles(support) if contains_member(open_support, pole))
            yield from (_OneSidedLimit(pole, side) for pole in poles for side in (1, -1))

    def _iter_poles(self, support: Interval) -> Iterator[Scalar]:
        evaluator = self.evaluator
        parameters = (branch.distribution for node in evaluator.nodes if node.parents for branch in node.branches)
        formulas = map(
            evaluator.space.rv_table.symbol_table.expand_definitions, (*evaluator.integrand.formulas, *parameters)
        )
        solver = evaluator.make_breakpoint_solver(self.node, support)
        for denominator in dict.fromkeys(subterm for formula in formulas for subterm in _iter_denominators(formula)):
            with suppress(NoClosedFormError, NoValueError):
                yield from solver.solve_equation(denominator, Q_ZERO)

    def _find_divergent_signs(self, limit: _OneSidedLimit, exponents: Sequence[int], *, is_discrete: bool) -> list[int]:
        """Return the signs of the entries of the integrand that are not integrable at `limit`."""
        is_tail = is_infinite(limit.point)
        samples: list[list[Scalar]] = []
        for exponent in exponents:
            distance = fmpq(2) ** (exponent if is_tail else -exponent)
            point = (Q_ZERO if is_tail else limit.point) + limit.side * distance
            samples.append([value * distance for value in self._evaluate_weighted_integrand(point)])
            # Common case: the mass at this scale is at most half of the mass at the previous scale.
            if len(samples) > 1 and all(abs(b) <= abs(a) / 2 for a, b in zip(*samples[-2:], strict=False)):
                return []
        sequences = list(zip(*samples, strict=False))
        signs = [1 if sequence[-1] > 0 else -1 for sequence in sequences if _has_nondecreasing_trend(sequence)]
        if signs and is_discrete:
            signs += [
                1 if value > 0 else -1
                for value in self._evaluate_weighted_integrand(point + 1)
                if value > 0 or value < 0
            ]
        if signs and len(sequences) > 1:
            raise NonConvergenceError("an entry of an expectation is infinite")
        return signs

    def _evaluate_weighted_integrand(self, point: Scalar) -> list[Scalar]:
        self.evaluator.model.budget.consume_cost(10)
        weight = self._assign_variables(point)
        values = [Q_ZERO] if is_zero(weight) else get_entries(self.evaluator.evaluate_integrand())
        return [arb(to_real(value)) * to_real(weight) for value in values]

    def _assign_variables(self, point: Scalar | None) -> Scalar:
        """Set the tested variable to `point`, if any, and the other variables to typical values.
        Return their weight.
        """
        evaluator, weight = self.evaluator, Q_ONE
        for index, node in enumerate(evaluator.nodes):
            distribution = node.build_distribution(evaluator.model, evaluator.state)
            value = point if node is self.node else evaluator.query.observed_values.get(node.keys[0])
            is_typical = value is None
            if is_typical:
                value = _find_typical_value(distribution, self.score + fmpq(index, 13))
            evaluator.assign_values(node.split_value(value))
            # A typical value of a continuous child represents a fixed fraction of its mass, so its density is omitted.
            if point is not None and (not is_typical or (distribution.is_discrete and node.parents)):
                weight = weight * distribution.compute_extended_density(value)
        return weight


def _iter_denominators(formula: Expr) -> Iterator[Expr]:
    for node in walk(formula):
        if is_op(node, "div") and get_rational(as_quotient(node).denominator) is None:
            yield as_quotient(node).denominator
        elif (
            is_op(node, "pow")
            and not is_op(as_power(node).base, "e")
            and (get_rational(as_power(node).exponent) or -1) < 0
        ):
            yield as_power(node).base


def _has_nondecreasing_trend(samples: Sequence[Scalar]) -> bool:
    """Return whether the logarithms of the three `samples` are nondecreasing and not concave."""
    if any(sample == 0 for sample in samples):
        return False
    if not all(abs(sample) > 0 and sample.is_finite() for sample in samples):
        raise ImpreciseError("an integrand could not be evaluated in its tail or near a pole")
    first_increment, second_increment = (abs(b).log() - abs(a).log() for a, b in pairwise(samples))
    return bool(first_increment > -_LOG_TOLERANCE and second_increment > first_increment - _LOG_TOLERANCE)


def _find_typical_value(distribution: NumericDistribution, score: fmpq) -> Scalar:
    """Return a point of the support of `distribution`, about `score` standard deviations from its center."""
    if type(distribution.support) is FiniteSet:
        return distribution.support.items[-(score > 0)]
    if distribution.support is None:
        raise UndecidedError("a random vector has no typical scalar value")
    lower, upper = distribution.support[:2]
    center, deviation = next((bound for bound in (lower, upper) if not is_infinite(bound)), Q_ZERO), Q_ONE
    if isinstance(distribution, NamedDistribution):
        center = distribution.center
        deviation = Q_ONE if distribution.has_heavy_tails else power(distribution.evaluate_formula("variance"), Q_HALF)
    point = get_midpoint(center + deviation * score)
    if distribution.is_discrete:
        return min(max(fmpq(point.floor()), lower), upper)
    if contains_member(distribution.support, point):
        return point
    bound, opposite_bound = (lower, upper) if score < 0 else (upper, lower)
    inner_point = center if get_sign(center - bound) else bound + 1 if is_infinite(opposite_bound) else opposite_bound
    return get_midpoint((bound + inner_point) * Q_HALF)
