"""Vary one variable at a time: to special values, to the roots of subterms, along a grid and to critical points."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, pairwise, zip_longest

from flint import arb, ctx, fmpq

from symbayes.expr import (
    BINDER_OPS,
    ONE,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    contains_op,
    get_free_variables,
    is_op,
    make_number,
    make_op,
)
from symbayes.expr.views import as_power, get_operand
from symbayes.model_finder.errors import NoValueError
from symbayes.model_finder.numerics.roots import ROOT_PRECISION, find_sign_change, refine_root
from symbayes.model_finder.search.edge_cases import build_modified_model
from symbayes.model_finder.semantics.derivatives import compute_value_and_derivative
from symbayes.model_finder.semantics.model import Model, VariableKey
from symbayes.model_finder.semantics.scalars import (
    Q_ZERO,
    Real,
    get_midpoint,
    is_infinite,
    require_scalar,
    to_fmpq,
    to_fraction,
    to_real,
)
from symbayes.model_finder.targeted.target import SearchTarget

MAX_ROOT_COUNT = 4
"""The limit on the roots per function and line. The roots nearest to the origin are kept."""
_SPECIAL_VALUES = tuple(fmpq(*pair) for pair in ((0, 1), (1, 1), (-1, 1), (2, 1), (1, 2), (-2, 1), (-1, 2), (3, 1)))
_BOUND_OFFSETS = (fmpq(1, 10**3), fmpq(1, 10**9), fmpq(1, 10**40))
_GRID_DISTANCES = tuple(fmpq(103, 101) * fmpq(7, 5) ** power for power in range(-8, 15))
_DECIMAL_EXPONENTS = (2, 3, 4, 5, 6, 8, 10, 13, 20, 50, 100, 500)
_TOWER_HEIGHTS = (14, 40, 400)
"""The values of `k` in `2^(2^k)`. The largest exceeds even a bound on `log log log x`."""
_BOUNDED_GRID_POINT_COUNT = 29
_SMALL_INTEGER_COUNT = 48
_PERIODIC_OPS = ("sin", "cos", "tan", "cot", "sec", "csc")
_ROOT_PRESERVING_OPS = (
    "neg",
    "mul",
    "div",
    "pow",
    "sqrt",
    "abs",
    "sign",
    "relu",
    "floor",
    "ceil",
    "exp",
    "index",
    "cases",
)
"""The operators whose roots are the roots of their arguments, or form an interval."""


class SearchLine:
    """The models that differ from `model` in the value that all of `keys` take."""

    def __init__(self, target: SearchTarget, model: Model, keys: Sequence[VariableKey]) -> None:
        self.target, self.model, self.keys = target, model, keys
        self.domain = target.analysis.domains.get_domain(model, keys[0])
        self.bounds = [
            (bound, sign) for bound, sign in ((self.domain.lower, 1), (self.domain.upper, -1)) if not is_infinite(bound)
        ]
        """Each finite bound, with the direction into the domain."""
        self.max_magnitude = None if target.is_elementary else max(1000.0, 4 * min(target.scale, 1e9))
        """The largest magnitude at which numerical methods are reliable, or `None` if there is no limit."""

    def build_model(self, point: Real) -> Model | None:
        """Return the model at `point`, or `None` if the assumptions cannot be satisfied there."""
        return build_modified_model(self.model, dict.fromkeys(self.keys, point))

    def select_points(self, points: Iterable[Real]) -> list[Real]:
        """Return the distinct `points` that the domain admits. An integer variable takes both neighbours of each."""
        selected_points: dict[str, Real] = {}
        for point in points:
            with suppress(NoValueError):
                neighbors = (get_midpoint(point).floor(), get_midpoint(point).ceil()) if self.domain.is_integer else ()
                for value in map(fmpq, neighbors) if neighbors else (point,):
                    if self._is_in_trusted_range(value) and self.domain.contains_value(value):
                        selected_points.setdefault(str(value), value)
        return list(selected_points.values())

    def _is_in_trusted_range(self, point: Real) -> bool:
        if self.max_magnitude is None:
            return True
        distances = [abs(arb(point - origin)) for origin in (Q_ZERO, *(bound for bound, _ in self.bounds))]
        return bool(distances[0] <= self.max_magnitude) and not any(
            0 < distance < 0.5 / self.max_magnitude for distance in distances
        )

    def list_special_points(self) -> list[Real]:
        """Return the bounds, small numbers, the constants of the claim and the values of the other variables."""
        constants = self.target.constants
        variable_values = [value for key, value in self.model.values.items() if len(key) == 1 and type(value) is fmpq][
            :6
        ]
        magnitudes = [*constants, *variable_values, *(1 / value for value in constants)]
        magnitudes += [(a + b) / 2 for a, b in pairwise(constants)]
        magnitudes += [
            nearby_value for value in constants for nearby_value in (value + 1, value - 1, 2 * value, value / 2)
        ]
        return self.select_points(
            chain(
                (bound for bound, _ in self.bounds),
                _SPECIAL_VALUES,
                self.domain.choices or (),
                (bound + sign * step for step in _BOUND_OFFSETS for bound, sign in self.bounds),
                (sign * value for value in magnitudes for sign in (1, -1)),
            )
        )

    @cached_property
    def grid(self) -> list[Real]:
        """Points in increasing order: dense near the origin and the bounds, and then on a logarithmic scale."""
        distances = [
            *_GRID_DISTANCES,
            *(fmpq(10) ** (sign * power) for power in _DECIMAL_EXPONENTS for sign in (1, -1)),
        ]
        if self.domain.is_integer:
            distances += map(fmpq, range(_SMALL_INTEGER_COUNT))
        bounds = [(get_midpoint(bound), sign) for bound, sign in self.bounds]
        points = [sign * distance for distance in distances for sign in (1, -1)]
        points += [bound + sign * distance for bound, sign in bounds if bound for distance in distances]
        if len(bounds) == 2:
            step = (bounds[1][0] - bounds[0][0]) / _BOUNDED_GRID_POINT_COUNT
            points += [bounds[0][0] + step * index for index in range(1, _BOUNDED_GRID_POINT_COUNT)]
        points += [point for point in self.list_special_points() if type(point) is fmpq]
        return sorted(self.select_points(points))

    def list_power_towers(self) -> list[Real]:
        """Return magnitudes beyond the range of fractions, if the variable is real and the claim is elementary."""
        if self.max_magnitude is not None or self.domain.is_integer:
            return []
        magnitudes = (arb((1, sign * 2**height)) for height in _TOWER_HEIGHTS for sign in (1, -1))
        return self.select_points(sign * magnitude for magnitude in magnitudes for sign in (1, -1))

    def build_function(self, expr: Expr, order: int = 0) -> Callable[[Real], Real]:
        """Return `expr`, or its derivative if `order` is 1, as a function on the line. It ignores the assumptions."""
        model = self.model.with_values(self.model.values)

        def evaluate_at_point(point: Real) -> Real:
            return require_scalar(model.evaluate_with_bindings(dict.fromkeys(self.keys, point), expr))

        return (
            (lambda point: to_real(compute_value_and_derivative(model, evaluate_at_point, point)[1]))
            if order
            else evaluate_at_point
        )

    def find_roots(self, expr: Expr, order: int = 0) -> list[Real]:
        """Return the points at which `expr`, or its derivative if `order` is 1, changes sign between grid points."""
        function, samples = self.build_function(expr, order), []
        for point in self.grid:
            with suppress(NoValueError):
                if arb(value := function(point)).is_finite() and (value > 0 or value < 0):
                    samples.append((point, value))
        brackets = [(a, b) for a, b in pairwise(samples) if bool(a[1] > 0) != bool(b[1] > 0)]
        roots = []
        for bracket in sorted(brackets, key=lambda bracket: abs(bracket[0][0] + bracket[1][0]))[:MAX_ROOT_COUNT]:
            with suppress(NoValueError):
                roots.append(self._identify_root(expr, order, find_sign_change(function, *bracket)))
        return roots

    def _identify_root(self, expr: Expr, order: int, enclosure: Real) -> Real:
        """Return the root in `enclosure` as a short fraction, or else to enough digits to confirm a tie."""
        short_fraction = to_fmpq(to_fraction(enclosure).limit_denominator(10**9))
        if enclosure.contains(arb(short_fraction)) or self.domain.is_integer:
            return short_fraction
        if not self.target.is_elementary and contains_op(expr, *BINDER_OPS, *PROBABILISTIC_OPS):
            return enclosure
        with ctx.workprec(ROOT_PRECISION):
            return refine_root(self.build_function(expr, order), enclosure)


def list_lines(target: SearchTarget, model_count: int = 1) -> list[SearchLine]:
    """Return the lines through the first `model_count` models: each scalar, each entire family, and one member."""
    lines = []
    for model in target.models[:model_count]:
        groups = list(target.group_keys(model).values())
        scalars = [keys[0] for keys in groups if len(keys) == 1]
        groups += [keys[:1] for keys in groups if len(keys) > 1] + [scalars] * (len(scalars) > 1)
        for keys in groups:
            with suppress(NoValueError):
                lines.append(SearchLine(target, model, keys))
    return lines


def _interleave_lines(
    lines: Sequence[SearchLine], list_points: Callable[[SearchLine], Sequence[Real]]
) -> Iterator[Model]:
    """Yield the models at the first point of every line, then at the second point, so that each line gets an equal
    share of the budget.
    """
    for points in zip_longest(*map(list_points, lines)):
        pairs = zip(lines, points, strict=True)
        yield from filter(None, (line.build_model(point) for line, point in pairs if point is not None))


def iter_special_values(target: SearchTarget) -> Iterator[Model]:
    """Yield models with one variable at a bound of its domain, at a small number or near a constant of the claim."""
    return _interleave_lines(list_lines(target, 2), SearchLine.list_special_points)


def iter_grid_values(target: SearchTarget) -> Iterator[Model]:
    """Yield models with one variable at every scale, coarsely at first."""
    return _interleave_lines(
        list_lines(target, 2),
        lambda line: [*line.grid[::-4], *line.list_power_towers(), *line.grid[-3::-4], *line.grid[-2::-2]],
    )


def iter_subterm_roots(target: SearchTarget) -> Iterator[Model]:
    """Yield models at, near and between the roots and critical points of subterms, such as kinks and poles."""
    for line in list_lines(target):
        subterms = [
            term for term in target.subterms if line.keys[0][0] in target.analysis.variables.get_dependencies(term)
        ]
        root_exprs = dict.fromkeys(root_expr for subterm in subterms for root_expr in _list_root_exprs(target, subterm))
        roots: list[Real] = []
        for root_expr in root_exprs:
            orders = (0, 1) if is_op(root_expr, "add") and get_free_variables(root_expr) else (0,)
            new_roots = [root for order in orders for root in line.find_roots(root_expr, order)]
            yield from filter(None, map(line.build_model, line.select_points(new_roots)))
            roots += new_roots
        sorted_roots = sorted({get_midpoint(arb(root)) for root in roots})
        adjacent_points = (root + sign * (1 + abs(root)) / 10**6 for root in sorted_roots for sign in (1, -1))
        midpoints = ((a + b) / 2 for a, b in pairwise(sorted_roots))
        yield from filter(
            None, map(line.build_model, line.select_points(map(_shorten_fraction, chain(midpoints, adjacent_points))))
        )


def _shorten_fraction(point: Real) -> Real:
    return to_fmpq(to_fraction(point).limit_denominator(10**15))


def _list_root_exprs(target: SearchTarget, subterm: Expr) -> list[Expr]:
    """Return expressions that vanish where `subterm` has a special value."""
    if not isinstance(subterm, Op) or not subterm.args:
        return []
    if subterm.name in _PERIODIC_OPS:
        return [make_op("sin", get_operand(subterm)), make_op("cos", get_operand(subterm))]
    if subterm.name in ("floor", "ceil"):
        return [get_operand(subterm) - make_number(to_fraction(target.subterms[subterm]) + step) for step in (0, 1, -1)]
    if subterm.name == "pow" and get_free_variables((power := as_power(subterm)).exponent):
        return [power.base - ONE, power.base + ONE]
    return [] if subterm.name in _ROOT_PRESERVING_OPS else [subterm]


def iter_critical_points(target: SearchTarget) -> Iterator[Model]:
    """Yield models where the sides of an inequality are equal, or where their difference or ratio is stationary."""
    left, right = target.relation.left, target.relation.right
    if not (target.is_inequality or target.is_strict) or target.compute_slack(target.models[0]) is None:
        return
    difference = Op("add", (left, -right))
    searches: list[tuple[Expr, int]] = [(difference, 1), *[(difference, 0)] * target.is_strict]
    searches += [(left / right, 1)] if get_free_variables(left) and get_free_variables(right) else []
    for line in list_lines(target, 2):
        for expr, order in searches:
            yield from filter(None, map(line.build_model, line.select_points(line.find_roots(expr, order))))
