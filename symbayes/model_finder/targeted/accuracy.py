"""Differences between the sides that are smaller than the usual precision or tolerance."""

from collections.abc import Iterator
from contextlib import suppress

from flint import arb

from symbayes.expr import Num, Op, get_free_variables, get_operands, is_op, walk
from symbayes.expr.views import as_binder
from symbayes.model_finder.errors import NoValueError, UndefinedError
from symbayes.model_finder.search.recording import RecordingModel
from symbayes.model_finder.semantics.matrices import Matrix, get_entries, get_magnitude, has_exact_entries
from symbayes.model_finder.semantics.model import Model
from symbayes.model_finder.semantics.scalars import DEFAULT_PRECISION_BITS, SCALAR_TYPES, Real, to_real
from symbayes.model_finder.targeted.target import InconclusiveError, SearchTarget

MAX_PRECISION_BITS = 2**15
_RECHECKED_MODEL_COUNT = 3
_MAX_QUADRATURE_BITS = 200
"""The smallest quadrature tolerance, in bits. The nodes of the rules are tabulated to `DEFAULT_PRECISION_BITS` bits."""
_SERIES_TOLERANCE_BITS = (300, 2000)


def _find_uncertainty(target: SearchTarget, model: Model) -> Real | None:
    """Return the largest radius among the entries of `left - right` whose sign is unknown, or `None` without one."""
    try:
        left, right = model.evaluate_expr(target.relation.left), model.evaluate_expr(target.relation.right)
        if not all(type(side) in (*SCALAR_TYPES, Matrix) for side in (left, right)) or has_exact_entries(left - right):
            return None
    except NoValueError:
        return None
    balls = (arb(to_real(entry)) for entry in get_entries(left - right))
    return max((ball.rad() for ball in balls if ball.is_finite() and ball.contains(0) and ball.rad() > 0), default=None)


def iter_precise_models(target: SearchTarget) -> Iterator[Model]:
    """Yield copies of generic models with enough precision for every intermediate magnitude of their evaluation.

    Raise `InconclusiveError` if every model would need more than `MAX_PRECISION_BITS` bits.
    """
    if target.relation.is_up_to_constant or any(model.is_estimated for model in target.models):
        return
    precisions = []
    for source_model in target.models[:_RECHECKED_MODEL_COUNT]:
        recording_model = RecordingModel(source_model)
        if _find_uncertainty(target, recording_model) is not None:
            precisions.append(2 * int(recording_model.magnitude_range_bits) + 4 * DEFAULT_PRECISION_BITS)
            if precisions[-1] <= MAX_PRECISION_BITS:
                model = source_model.with_values(source_model.values)
                model.precision = precisions[-1]
                yield model
    if precisions and min(precisions) > MAX_PRECISION_BITS:
        raise InconclusiveError(
            "the magnitudes in the claim differ too widely to detect a small difference between the sides"
        )


def iter_accurate_models(target: SearchTarget) -> Iterator[Model]:
    """Yield copies of a generic model that use other numerical methods or a smaller tolerance.

    Raise `InconclusiveError` if a term of a side is too small for any tolerance that can be reached.
    """
    source_model = target.models[0]
    if target.relation.is_up_to_constant or not source_model.is_estimated:
        return
    for original_model in target.models[:_RECHECKED_MODEL_COUNT]:
        model = original_model.with_values(original_model.values)
        model.uses_second_method = True
        yield model
        if (
            original_model.is_estimated
            and (cause := _describe_undefined_side(target, model))
            and not _describe_undefined_side(target, original_model)
        ):
            raise InconclusiveError(f"a side is undefined by a second numerical method: {cause}")
    if (uncertainty := _find_uncertainty(target, source_model)) is None:
        return
    has_quadrature = target.analysis.has_op("integral") or target.analysis.probabilistic
    smallest_term = _find_smallest_term(target, source_model)
    has_negligible_tail = _has_negligible_tail(target, source_model, uncertainty)
    has_negligible_term = smallest_term is not None and smallest_term < 1000 * uncertainty
    for bits in (110, _MAX_QUADRATURE_BITS) * has_negligible_term if has_quadrature else _SERIES_TOLERANCE_BITS:
        model = source_model.with_values(source_model.values)
        model.tolerance, model.precision = (
            arb(2) ** -bits,
            DEFAULT_PRECISION_BITS if has_quadrature else bits + DEFAULT_PRECISION_BITS,
        )
        yield model
    if has_negligible_tail:
        raise InconclusiveError("an integral omits a tail that is smaller than the error of the numerical methods")
    if has_negligible_term:
        raise InconclusiveError("a term of the claim is smaller than the error of the numerical methods")


def _describe_undefined_side(target: SearchTarget, model: Model) -> str:
    """Return why a side of the relation is undefined in `model`, or the empty string."""
    try:
        for side in (target.relation.left, target.relation.right):
            model.evaluate_expr(side)
    except NoValueError as error:
        return str(error) if isinstance(error, UndefinedError) else ""
    return ""


def _has_negligible_tail(target: SearchTarget, model: Model, uncertainty: Real) -> bool:
    """Return whether an integral has a numeric bound that occurs nowhere else, at which its integrand is below
    `uncertainty`.
    """
    nodes = walk(Op("all", (target.relation.left, target.relation.right)))
    for integral in (node for node in nodes if is_op(node, "integral") and is_op(as_binder(node).domain, "interval")):
        variable, body, region = integral.args
        for bound in (bound for bound in region.args if bound in target.subterms and not get_free_variables(bound)):
            numerals = [node for node in walk(bound) if isinstance(node, Num)]
            if all(nodes.count(numeral) == walk(region).count(numeral) for numeral in numerals):
                with suppress(NoValueError):
                    value = model.with_values(model.values).build_function(variable, body)(target.subterms[bound])
                    if type(value) in SCALAR_TYPES and 0 < abs(to_real(value)) < uncertainty:
                        return True
    return False


def _find_smallest_term(target: SearchTarget, model: Model) -> Real | None:
    """Return the least magnitude among the nonzero terms of a side that is a sum, or `None` without one."""
    sides = (side for side in (target.relation.left, target.relation.right) if is_op(side, "add"))
    values = (model.evaluate_expr(term) for side in sides for term in get_operands(side, "add"))
    return min(
        (get_magnitude(value) for value in values if type(value) in SCALAR_TYPES and abs(to_real(value)) > 0),
        default=None,
    )
