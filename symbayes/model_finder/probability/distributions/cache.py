"""A per-model cache for results that sums and integrals request at many points."""

from collections.abc import Callable, Hashable, Sequence

from flint import arb, fmpq

from symbayes.model_finder.semantics.matrices import Matrix, ScaledIdentity
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import DualNumber, Value


def get_cached_result[Result](
    model: Model, tag: Hashable, values: Sequence[Value], compute: Callable[[], Result]
) -> Result:
    """Return `compute()`, cached in `model` under `tag` and `values`. The result must depend on nothing else.

    The cache is bypassed while `model` traces an integrand, since the trace must record every operation.
    """
    if model.trace is not None:
        return compute()
    key = (tag, *map(_get_cache_key, values))
    if (entry := model.cache.get(key)) is None:
        # The entry references the objects whose identities are in its key, so that they are not garbage-collected.
        entry = model.cache[key] = (compute(), values)
    return entry[0]


def _get_cache_key(value: Value) -> Hashable:
    """Return a hashable key for `value`. Rationals are slow to hash, and balls do not support equality."""
    value_type = type(value)
    if value_type is fmpq:
        return str(value)
    if type(value) is Matrix:
        value.cache_key = value.cache_key or tuple([tuple(map(_get_cache_key, row)) for row in value.rows])
        return value.cache_key
    if value_type is ScaledIdentity:
        return "identity", _get_cache_key(value.scale)
    if value_type is DualNumber:
        return "dual", value.tag, _get_cache_key(value.value), _get_cache_key(value.derivative)
    if value_type is arb and value.is_finite():
        return value.mid().man_exp(), value.rad().man_exp()
    return id(value)
