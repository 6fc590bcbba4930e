"""Sample generic values for free variables, within the domains that the assumptions set."""

from dataclasses import dataclass
from hashlib import blake2b

from flint import fmpq

from symbayes.analysis import is_anonymous_size
from symbayes.expr import Expr, get_operands, is_op, serialize
from symbayes.model_finder.errors import NoValueError, UndefinedError
from symbayes.model_finder.sampling.fills import FILL_FUNCTIONS
from symbayes.model_finder.sampling.matrix_properties import sample_structured_matrix
from symbayes.model_finder.semantics.matrices import get_rows, make_array
from symbayes.model_finder.semantics.scalars import (
    INF,
    Q_ZERO,
    SCALAR_TYPES,
    DualNumber,
    Real,
    Scalar,
    Value,
    get_midpoint,
    get_sign,
    is_infinite,
    to_real,
)
from symbayes.model_finder.semantics.sets import FiniteSet, IntegerRange, Interval, contains_member, make_finite_set
lazy from symbayes.model_finder.sampling.domains import is_weight_key
lazy from symbayes.model_finder.semantics.model import Model, VariableKey
lazy from symbayes.model_finder.semantics.variables import ArrayVariable

_PRIME_DENOMINATORS = (7, 11, 13, 17, 19, 23)
_SIMPLE_VALUES = tuple(fmpq(numerator, 2) for numerator in (0, 2, 2, -2, 4, 4, -4, 6, 1, -1))
_OPEN_BOUND_MARGIN = fmpq(1, 10**9)
_SIMPLE_FRACTIONS = (fmpq(1, 2), fmpq(1, 4), fmpq(3, 4), fmpq(1, 3))


class Rng:
    """A seeded generator for a few random choices, at a tenth of the cost of seeding `random.Random`."""

    def __init__(self, seed: str, purpose: object) -> None:
        self._bits = int.from_bytes(blake2b(f"{seed}{serialize(purpose)}".encode(), digest_size=24).digest())

    def sample_index(self, count: int) -> int:
        """Return an integer in `range(count)`."""
        self._bits, choice = divmod(self._bits, count)
        return choice

    def choose_item(self, items: tuple[Value, ...]) -> Value:
        return items[self.sample_index(len(items))]

    def sample_magnitude(self, kind: str = "generic") -> Real:
        """Return a positive non-integer rational, scaled according to `kind`."""
        denominator = self.choose_item(_PRIME_DENOMINATORS)
        numerator = 2 + self.sample_index(3 * denominator)
        magnitude = fmpq(numerator + (numerator % denominator == 0), denominator)
        scale = (
            self.choose_item((4, 10, 30, 300)) if kind in ("tiny", "huge") else 8 if kind in ("small", "large") else 1
        )
        return magnitude * scale if kind in ("huge", "large") else magnitude / scale


class CircularDomainError(NoValueError):
    """A bound on a variable depends on that variable."""


@dataclass(slots=True)
class Domain:
    """The admissible values of one variable in one model."""

    lower: Real = -INF
    upper: Real = INF
    is_lower_open: bool = True
    is_upper_open: bool = True
    is_integer: bool = False
    choices: tuple[Value, ...] | None = None

    def intersect_region(self, region: Value) -> None:
        """Restrict the domain to the set `region`. Other kinds of set than finite sets and ranges are ignored."""
        if type(region) is FiniteSet:
            self.choices = tuple(item for item in region.items if self.choices is None or item in self.choices)
        elif type(region) is IntegerRange:
            self.is_integer = True
            self.intersect_region(Interval(region.first, region.last))
        elif type(region) is Interval:
            if not is_infinite(region.lower) and get_sign(region.lower - self.lower) >= (not region.is_lower_open):
                self.lower, self.is_lower_open = to_real(region.lower), region.is_lower_open
            if not is_infinite(region.upper) and get_sign(self.upper - region.upper) >= (not region.is_upper_open):
                self.upper, self.is_upper_open = to_real(region.upper), region.is_upper_open

    @property
    def interval(self) -> Interval:
        return Interval(self.lower, self.upper, self.is_lower_open, self.is_upper_open)

    @property
    def is_bounded(self) -> bool:
        return not (is_infinite(self.lower) and is_infinite(self.upper))

    @property
    def integer_bounds(self) -> tuple[int | None, int | None]:
        lower = upper = None
        if not is_infinite(self.lower):
            lower = int(get_midpoint(self.lower).floor() + 1 if self.is_lower_open else get_midpoint(self.lower).ceil())
        if not is_infinite(self.upper):
            upper = int(get_midpoint(self.upper).ceil() - 1 if self.is_upper_open else get_midpoint(self.upper).floor())
        return lower, upper

    @property
    def integers(self) -> IntegerRange:
        lower, upper = self.integer_bounds
        return IntegerRange(-INF if lower is None else fmpq(lower), INF if upper is None else fmpq(upper))

    def clamp_value(self, value: Real) -> Real:
        """Return `value`, or the nearer bound if it lies outside. An open bound is replaced by a point just inside."""
        for bound, sign, is_open in ((self.lower, 1, self.is_lower_open), (self.upper, -1, self.is_upper_open)):
            if not is_infinite(bound) and get_sign((value - bound) * sign) < is_open:
                return bound + sign * is_open * _OPEN_BOUND_MARGIN
        return value

    def contains_value(self, value: Value) -> bool:
        if self.choices is not None and not contains_member(FiniteSet(self.choices), value):
            return False
        return contains_member(self.interval, value) and (
            not self.is_integer or contains_member(IntegerRange(-INF, INF), value)
        )


def get_or_sample_value(model: Model, key: VariableKey, parent_array: ArrayVariable | None = None) -> Value:
    """Return the value of the free scalar variable or array entry `key`, sampling it on first use."""
    analysis = model.analysis
    properties = (
        analysis.matrix_properties.get_properties(model, parent_array)
        if parent_array and analysis.matrix_properties
        else None
    )
    if properties and parent_array and len(parent_array.sizes) == 2:
        row, column = parent_array.get_position(key)
        if "diagonal" in properties and row != column:
            return Q_ZERO
        if "symmetric" in properties and row > column:
            return analysis.variables.get_value(model, (*key[:-2], key[-1], key[-2]))
    if key not in model.values:
        if key in model.pending_keys:
            raise CircularDomainError("a bound on a variable depends on that variable")
        if model.is_solved and key[0] in analysis.unbounded_families:
            raise UndefinedError("an index lies beyond those at which the assumptions were checked")
        outer_bindings, trace, model.bindings, model.trace = model.bindings, model.trace, {}, None
        model.pending_keys.add(key)
        model.budget.remaining_cost -= 4
        try:
            _sample_and_store_value(model, key, parent_array, properties)
        finally:
            model.bindings, model.trace = outer_bindings, trace
            model.pending_keys.discard(key)
    value = model.values[key]
    return (
        value + _compute_implicit_change(model, key)
        if analysis.implicit_arguments and model.derivative_depth
        else value
    )


def _sample_and_store_value(
    model: Model, key: VariableKey, parent_array: ArrayVariable | None, properties: frozenset[str] | None
) -> None:
    value = model.space.find_value(model, key) if model.space else None
    if (
        value is None
        and parent_array
        and properties
        and key not in model.hints
        and model.profile.value_kind not in FILL_FUNCTIONS
    ):
        key_rows = parent_array.list_entry_keys(model)
        if (
            matrix := sample_structured_matrix(model, parent_array.key, properties, len(key_rows), len(key_rows[0]))
        ) is not None:
            for keys, row in zip(key_rows, get_rows(matrix), strict=True):
                model.values.update(
                    {
                        entry_key: item
                        for entry_key, item in zip(keys, row, strict=True)
                        if entry_key not in model.values
                    }
                )
            return
    model.values[key] = sample_value(model, key) if value is None else value


def _compute_implicit_change(model: Model, key: VariableKey) -> Scalar:
    """Return a generic dual part for `key`, derived from the dual parts of its variables, if `key` is differentiated
    but never defined.
    """
    change = Q_ZERO
    for symbol in model.analysis.implicit_arguments.get(key[0], ()):
        keys = [variable_key for variable_key in model.values if variable_key[0] == symbol and len(variable_key) > 1]
        for variable_key in keys or [(symbol,)]:
            variable_value = model.analysis.variables.get_value(model, variable_key)
            if type(variable_value) is DualNumber:
                rng, step = Rng(model.seed, (key, variable_key)), variable_value - to_real(variable_value)
                change = change + step * (rng.sample_magnitude() + step * rng.sample_magnitude())
    return change


def sample_value(model: Model, key: VariableKey) -> Value:
    """Return a value in the domain of `key`, of the kind that `model.profile` selects."""
    rng = Rng(model.seed, key)
    symbol = key[0]
    if symbol in model.analysis.domains.index_sets:
        return _sample_set(model, *model.analysis.domains.index_sets[symbol], rng)
    domain = model.analysis.domains.get_domain(model, key)
    hint = model.hints.get(key)
    if hint is None and model.profile.value_kind in FILL_FUNCTIONS and type(key[-1]) is int and not is_weight_key(key):
        size = max((int(model.values.get((size,), 1)) for size in model.analysis.domains.sizes), default=2)
        hint = domain.clamp_value(
            FILL_FUNCTIONS[model.profile.value_kind]([index for index in key[1:] if type(index) is int], size)
        )
    if type(hint) in SCALAR_TYPES and domain.contains_value(hint):
        return hint
    if domain.choices is not None:
        if not (allowed_values := tuple(filter(domain.contains_value, domain.choices))):
            raise UndefinedError("the bounds on a variable leave it no value")
        return rng.choose_item(allowed_values)
    if domain.is_integer:
        return fmpq(_sample_integer(model, key, domain, rng))
    kind = model.profile.value_kind
    if kind == "edge" and len(key) > 2 and rng.sample_index(2) and domain.contains_value(Q_ZERO):
        return Q_ZERO  # Sparse matrices provide the cases of low rank.
    if kind in ("edge", "tiny", "huge") and rng.sample_index(3) == 0:
        kind = "generic"
    return sample_real(kind, domain, rng)


def _sample_set(model: Model, variable: Expr, body: Expr, rng: Rng) -> FiniteSet:
    """Return a set of a few indices or, if `variable` is used as a value in `body`, of a few points."""
    domains, count = model.analysis.domains, model.profile.sizes[0]
    if not is_op(variable, "tuple") and domains.is_index_variable("seq", variable, body):
        lower, upper = map(int, domains.get_index_range(model, variable, body))
        return make_finite_set(
            map(fmpq, sorted({lower + rng.sample_index(upper - lower + 1) for _ in range(count + 1)}))
        )
    array_shapes = [model.evaluate_shape(component) for component in get_operands(variable, "tuple")]
    shape = (1, sum(rows * columns for rows, columns in array_shapes)) if is_op(variable, "tuple") else array_shapes[0]
    kind = model.profile.value_kind

    def sample_point(index: int) -> Value:
        key_rows = ([(variable, index, i, j) for j in range(shape[1])] for i in range(shape[0]))
        return make_array(
            [[sample_real(kind, Domain(), Rng(model.seed, entry_key)) for entry_key in row] for row in key_rows]
        )

    return make_finite_set(map(sample_point, range(count)))


def _sample_integer(model: Model, key: VariableKey, domain: Domain, rng: Rng) -> int:
    lower, upper = domain.integer_bounds
    if lower is not None and upper is not None and lower > upper:
        raise UndefinedError("the bounds on a variable leave it no value")
    symbol, sizes, profile = key[0], model.analysis.domains.sizes, model.profile
    if symbol in sizes or is_anonymous_size(symbol) or (symbol, len(key)) in model.analysis.domains.group_sizes:
        size_pool = sorted(profile.sizes, key=lambda size: Rng(model.seed, size).sample_index(1000))
        is_named_size = symbol in sizes and len(key) == 1  # `N_k` is a count too, but differs from `N`.
        size = size_pool[sizes.index(symbol) % len(size_pool)] if is_named_size else rng.choose_item(profile.sizes)
        if lower is not None and size < lower:
            size = lower + rng.sample_index(2) * (not is_anonymous_size(symbol))
        return size if upper is None else min(size, upper)
    radius = {"huge": rng.choose_item((40, 40, 400)), "simple": 3, "edge": 2}.get(profile.value_kind, 7)
    if lower is None:
        lower = -radius if upper is None else min(upper, radius) - 2 * radius
    if upper is None:
        upper = max(lower, 0) + radius
    return {"first": lower, "last": upper}.get(profile.index_position, lower + rng.sample_index(upper - lower + 1))


def sample_real(kind: str, domain: Domain, rng: Rng) -> Real:
    """Return a real number in `domain`. `kind` is a value of `SamplingProfile.value_kind`."""
    sign = {"positive": 1, "negative": -1}.get(kind) or rng.choose_item((1, 1, -1))
    unconstrained_value = (
        rng.choose_item(_SIMPLE_VALUES) if kind in ("simple", "edge") else sign * rng.sample_magnitude(kind)
    )
    if not domain.is_bounded:
        return unconstrained_value
    lower, upper = domain.lower, domain.upper
    closed_bounds = [
        bound for bound, is_open in ((lower, domain.is_lower_open), (upper, domain.is_upper_open)) if not is_open
    ]
    if closed_bounds and (
        kind == "edge" or (kind == "simple" and rng.sample_index(3) == 0) or not get_sign(upper - lower)
    ):
        return rng.choose_item(tuple(closed_bounds))
    if is_infinite(lower) or is_infinite(upper):
        if kind != "edge" and rng.sample_index(4) and contains_member(domain.interval, unconstrained_value):
            return unconstrained_value
        step = rng.sample_magnitude("tiny") if kind == "edge" else abs(unconstrained_value) or fmpq(1)
        return _round_bound(upper) - step if is_infinite(lower) else _round_bound(lower) + step
    if get_sign(upper - lower) <= 0:
        raise UndefinedError("the bounds on a variable leave it no value")
    if kind in ("edge", "tiny", "huge"):
        fraction = rng.sample_magnitude("tiny") / 4
        fraction = 1 - fraction if kind == "huge" or (kind == "edge" and rng.sample_index(2)) else fraction
    else:
        fraction = rng.choose_item(_SIMPLE_FRACTIONS) if kind == "simple" else fmpq(1 + rng.sample_index(28), 29)
    return _round_bound(lower) + (_round_bound(upper) - _round_bound(lower)) * fraction


def _round_bound(bound: Real) -> Real:
    """Return `bound` as a rational, with an error far below its distance from any sampled value."""
    return bound if type(bound) is fmpq else fmpq((get_midpoint(bound) * 10**9).floor(), 10**9)
