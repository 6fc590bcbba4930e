"""Sample the support of an abstract variable: generic values within its domain that allow its assumed moments."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from random import Random

from flint import fmpq

from symbayes.expr import serialize
from symbayes.model_finder.errors import UndecidedError, UndefinedError
from symbayes.model_finder.probability.distributions.quadrature import decompose_ldl
from symbayes.model_finder.probability.grounding.joint import FiniteVariable
from symbayes.model_finder.sampling.generation import Domain, Rng, sample_real
from symbayes.model_finder.semantics import functions
from symbayes.model_finder.semantics.matrices import ScaledIdentity, get_entries, make_array, make_column
from symbayes.model_finder.semantics.scalars import Q_HALF, Q_ONE, Q_ZERO, Value, get_midpoint, is_infinite
from symbayes.model_finder.semantics.sets import contains_member

MAX_ENUMERATED_VALUES = 12
_SMALL_INTEGERS = (0, 1, 2, -1, 3, -2, 4, -3, 5, 6)
_CELL_WIDTHS = (fmpq(1, 4), Q_HALF, Q_ONE, fmpq(2), fmpq(1, 10), fmpq(3))


@dataclass
class SupportConstraints:
    """The constraints that a problem places on the support of one variable."""

    shape: tuple[int, int] = (1, 1)
    domain: Domain = field(default_factory=Domain)
    value_count: int | None = None
    """The required size of the support, if any."""
    required_values: list[Value] = field(default_factory=list)
    """Values whose probabilities occur in the problem."""
    thresholds: list[Value] = field(default_factory=list)
    """Values with which the variable is compared."""
    radii: list[Value] = field(default_factory=list)
    """Values with which the absolute deviation of the variable from its mean is compared."""
    means: list[Value] = field(default_factory=list)
    variance: Value | None = None
    is_numeric: bool = False
    is_continuous: bool = False
    needs_collisions: bool = False
    has_narrow_cells: bool = False
    """Whether an inequality uses both the values and the density, in which case points approximate
    narrow cells only.
    """


def sample_variable(constraints: SupportConstraints, value_count: int, profile: str, seed: str) -> FiniteVariable:
    """Sample about `value_count` values that satisfy `constraints`. Raise `UndefinedError` if no value does."""
    values = (
        _sample_scalars(constraints, value_count, profile, seed)
        if constraints.shape == (1, 1)
        else _sample_arrays(constraints, value_count, profile, seed)
    )
    if not values:
        raise UndefinedError("the assumptions leave a random variable no possible value")
    if not constraints.is_continuous:
        return FiniteVariable(tuple(values))
    rng, scale = Rng(seed, "widths"), fmpq(1, 1000) if constraints.has_narrow_cells else Q_ONE
    widths = [rng.choose_item(_CELL_WIDTHS[:4] if profile == "simple" else _CELL_WIDTHS) * scale for _ in values]
    return FiniteVariable(tuple(values), tuple(widths))


def perturb_support(variable: FiniteVariable, factor: fmpq, rng: Random) -> FiniteVariable:
    """Return `variable` with one value, or all, scaled by `factor` about one of its values or about 0."""
    center, selected_value = rng.choice((Q_ZERO, *variable.values)), rng.choice((None, *variable.values))
    values = tuple(
        center + (x - center) * factor if selected_value is None or x is selected_value else x for x in variable.values
    )
    return variable._replace(values=values) if len(_deduplicate_points(values)) == len(values) else variable


def _sample_scalars(constraints: SupportConstraints, value_count: int, profile: str, seed: str) -> list[Value]:
    domain, rng = constraints.domain, Rng(seed, "values")
    lower, upper = domain.integer_bounds
    if domain.choices is not None:
        return list(filter(domain.contains_value, domain.choices))
    if domain.is_integer and lower is not None and upper is not None and upper - lower < MAX_ENUMERATED_VALUES:
        return list(map(fmpq, range(lower, upper + 1)))
    if (
        constraints.radii
        and not constraints.required_values
        and not domain.is_bounded
        and profile != "generic"
        and rng.sample_index(2)
    ):
        center, radius = (
            get_midpoint(constraints.means[0]) if constraints.means else Q_ZERO,
            abs(rng.choose_item(tuple(constraints.radii))),
        )
        if radius and (constraints.variance is None or constraints.variance <= radius * radius):
            return [center - radius, center, center + radius]
    values = [value for value in constraints.required_values if not constraints.is_continuous]
    values += [domain.lower, domain.upper] if profile in ("simple", "edge") and not constraints.is_continuous else []
    values += _sample_values_for_moments(constraints, profile, seed)
    if constraints.thresholds and not constraints.is_continuous and profile in ("simple", "edge", "tiny"):
        values.append(rng.choose_item(tuple(constraints.thresholds)))
    values = list(dict.fromkeys(value for value in values if type(value) is fmpq and domain.contains_value(value)))
    value_count = constraints.value_count or max(
        value_count, len(values) + bool(constraints.required_values and value_count > 2)
    )
    for attempt in range(8 * value_count):
        if (
            len(values) < value_count
            and (value := _sample_scalar(constraints, profile, Rng(seed, attempt), attempt)) not in values
        ):
            is_tie = constraints.is_continuous and value in constraints.thresholds
            values += [value] if domain.contains_value(value) and not is_tie else []
    return sorted(values[:value_count])


def _sample_scalar(constraints: SupportConstraints, profile: str, rng: Rng, attempt: int) -> Value:
    domain = constraints.domain
    lower, upper = domain.integer_bounds
    if (
        constraints.needs_collisions
        and profile not in ("tiny", "huge")
        and not constraints.is_continuous
        and attempt < 16
    ):
        return fmpq(rng.sample_index(3 + attempt // 2) - (1 + attempt // 4) * (profile != "positive"))
    if not constraints.is_numeric and not domain.is_bounded:
        return (
            fmpq(_SMALL_INTEGERS[attempt] if 0 < attempt < 3 else attempt)
            if not constraints.is_continuous
            else fmpq(4 * attempt)
        )
    if domain.is_integer:
        return fmpq(
            (lower if lower is not None else (upper if upper is not None else 4) - 8)
            + rng.sample_index(9 if profile != "simple" else 3 + attempt // 3)
        )
    if profile == "simple" and domain.contains_value(
        small_value := fmpq(_SMALL_INTEGERS[rng.sample_index(min(4 + attempt // 2, len(_SMALL_INTEGERS)))])
    ):
        return small_value
    thresholds = [threshold for threshold in constraints.thresholds if type(threshold) is fmpq]
    if thresholds and not domain.is_bounded and profile not in ("positive", "negative") and attempt < 2:
        return rng.choose_item(tuple(thresholds)) + rng.sample_magnitude() * (1 if attempt else -1)
    # Every third value is generic, so that the support mixes extreme and ordinary magnitudes.
    return sample_real("generic" if profile in ("edge", "tiny", "huge") and attempt % 3 == 1 else profile, domain, rng)


def _sample_values_for_moments(constraints: SupportConstraints, profile: str, seed: str) -> list[Value]:
    """Return values on both sides of each assumed mean, at distances that allow the assumed variance."""
    if not constraints.means and constraints.variance is None:
        return []
    rng, domain = Rng(seed, "moments"), constraints.domain
    means = [get_midpoint(mean) for mean in constraints.means] or [_sample_scalar(constraints, profile, rng, 1)]
    if constraints.variance is None:
        offsets = [Q_ONE if profile == "simple" or domain.is_integer else rng.sample_magnitude() for _ in range(2)]
        return [
            _add_clamped_offset(domain, min(means), -offsets[0]),
            _add_clamped_offset(domain, max(means), offsets[1]),
        ]
    offsets = _sample_offsets(get_entries(constraints.variance)[0], profile, rng)
    return [
        _add_clamped_offset(domain, mean, offset)
        for mean, offset in zip((min(means), means[0], max(means)), offsets, strict=True)
    ]


def _sample_offsets(variance: Value, profile: str, rng: Rng) -> list[Value]:
    """Return three offsets from the mean for which some weights produce `variance`."""
    deviation = get_midpoint(functions.power(functions.absolute_value(variance), Q_HALF)) or Q_ONE
    denominator = next(
        denominator
        for denominator in (1, 10, 1000, 10**6, 10**12)
        if deviation * denominator >= 1 or denominator == 10**12
    )
    deviation = fmpq((deviation * denominator).ceil(), denominator)
    if profile == "simple":
        return [-deviation * (1 + rng.sample_index(2)), Q_ZERO, deviation * 2]
    return [
        -deviation * (1 + fmpq(2 + rng.sample_index(7), 11)),
        deviation * fmpq(rng.sample_index(5) - 2, 13),
        deviation * (1 + fmpq(2 + rng.sample_index(7), 11)),
    ]


def _add_clamped_offset(domain: Domain, mean: Value, offset: Value) -> Value:
    point = mean + offset
    if domain.is_integer:
        point = fmpq(point.floor() if offset < 0 else point.ceil())
    if contains_member(domain.interval, point):
        return point
    bound, is_open = (domain.lower, domain.is_lower_open) if offset < 0 else (domain.upper, domain.is_upper_open)
    return point if is_infinite(bound) else get_midpoint(bound) + (mean - get_midpoint(bound)) * fmpq(is_open, 10)


def _sample_arrays(constraints: SupportConstraints, value_count: int, profile: str, seed: str) -> list[Value]:
    rows, columns = constraints.shape
    entry_constraints = SupportConstraints(domain=constraints.domain, is_numeric=True)

    def sample_array(index: int) -> Value:
        rngs = [[Rng(seed, (index, i, j)) for j in range(columns)] for i in range(rows)]
        return make_array([[_sample_scalar(entry_constraints, profile, rng, index + 3) for rng in row] for row in rngs])

    points = [sample_array(index) for index in range(value_count)]
    if constraints.variance is not None:
        center = constraints.means[0] if constraints.means else points[0]
        variance = (
            constraints.variance.to_matrix(rows)
            if type(constraints.variance) is ScaledIdentity
            else constraints.variance
        )
        directions, variances = decompose_ldl(variance)
        if len(directions) > 4:
            raise UndefinedError("a random vector with an assumed covariance is modelled in at most 4 dimensions")
        axes = [
            [make_column(direction) * offset for offset in _sample_offsets(axis_variance, profile, Rng(seed, index))]
            for index, (direction, axis_variance) in enumerate(zip(directions, variances, strict=True))
        ]
        points = [sum(axis_offsets, center) for axis_offsets in product(*axes)]
    elif constraints.means:
        if len(constraints.means) > 1:
            raise UndecidedError("the assumptions state several means for one random vector")
        offsets = [point - points[0] for point in points[1:]]
        points = [constraints.means[0] + offset for offset in (*offsets, -sum(offsets[1:], offsets[0]) * Q_HALF)]
    return _deduplicate_points(points)


def _deduplicate_points(points: Iterable[Value]) -> list[Value]:
    return list({serialize(get_entries(point)): point for point in points}.values())
