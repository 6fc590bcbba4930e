"""The validator. Only this module creates a `Refutation`, and a claim is falsified only with one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from flint import arb, ctx

from symbayes.analysis import Context, ShapeInference
from symbayes.expr import AmbiguousShapeError, Expr, LimitError, ShapeError
from symbayes.model_finder.errors import (
    ImpreciseError,
    TieError,
    UnconfirmedError,
    UndecidedError,
    ViolatedAssumptionError,
)
from symbayes.model_finder.numerics.optima import OPTIMUM_OPS
from symbayes.model_finder.search.assumption_check import check_assumptions
from symbayes.model_finder.search.local_optima import is_false_at_any_optimum, is_within_margin
from symbayes.model_finder.search.recording import MAX_RANGE_BITS, RecordingModel
from symbayes.model_finder.search.relation_evaluator import Failure, RelationEvaluator
from symbayes.model_finder.search.relations import Relation
from symbayes.model_finder.search.spuriousness import iter_notation_reasons
from symbayes.model_finder.semantics.matrices import get_magnitude
from symbayes.model_finder.semantics.model import DEFAULT_TOLERANCE, Model
from symbayes.model_finder.semantics.scalars import (
    DEFAULT_PRECISION_BITS,
    SCALAR_TYPES,
    Scalar,
    collect_inexact_zeros,
    compute_difference,
    get_sign,
    is_zero,
)

VALIDATION_BUDGET = 400_000
_MIN_ESTIMATE_BITS = 64
_SAFE_RANGE_BITS = 32
"""The range of magnitudes, in bits, within which every value exceeds the radius of a ball at the default precision."""


@dataclass(frozen=True)
class Refutation:
    """Evidence that passed the validator."""

    failure: Failure
    """The sides in a model of every assumption. For a shape error, only the model is set."""
    shape_error: str = ""
    """The reason why the shapes can agree at no size."""
    is_estimated: bool = False
    """Whether a side depends on a quadrature, a series, a limit or an optimum."""


def validate_counterexample(
    candidate: Failure, relation: Relation, variables: Sequence[Expr] = ()
) -> Refutation | None:
    """Evaluate `relation` and every assumption again, using only the values of `candidate`.

    Return `None` if `relation` holds when it is computed more accurately. Raise `ViolatedAssumptionError` if the values
    are not a model, `UnconfirmedError` if no counterexample to this claim can be confirmed, and another `NoValueError`
    if only `candidate` cannot be confirmed.
    """
    analysis = candidate.model.analysis
    if reason := analysis.spuriousness_reason:
        raise UnconfirmedError(reason)
    with _use_validation_budget(candidate.model):
        is_estimated = any(point.model.is_estimated for point in (candidate, candidate.second_point) if point)
        failure = (_confirm_estimated_failure if is_estimated else _confirm_exact_failure)(
            candidate, relation, variables
        )
    return failure and Refutation(failure, is_estimated=is_estimated)


def validate_shape_error(claim: Expr, context: Context, find_model: Callable[[], Refutation | None]) -> Refutation:
    """Confirm that the shapes in `claim` can agree at no size, and that `context` has a model.

    `find_model` returns a validated model of `context`, or `None`. Raise `UnconfirmedError` if either part fails.
    """
    try:
        ShapeInference(context, claim)
    except AmbiguousShapeError as error:
        raise UnconfirmedError(describe_shape_error(error)) from None
    except ShapeError as error:
        if reason := next(iter_notation_reasons((claim,), context), ""):
            raise UnconfirmedError(reason) from None
        if (witness := find_model()) is None:
            raise UnconfirmedError(f"{error}, but no values that satisfy the assumptions were found") from None
        return Refutation(witness.failure, str(error))
    raise UnconfirmedError("the shapes agree")


def describe_shape_error(error: ShapeError) -> str:
    """Return the message of `error`, with the remedy if a shape was only guessed."""
    return (
        f"{error}; declare which variables are vectors or matrices"
        if isinstance(error, AmbiguousShapeError)
        else str(error)
    )


@contextmanager
def _use_validation_budget(model: Model) -> Iterator[None]:
    """Set the budget of `model` to `VALIDATION_BUDGET` within a block, and then deduct the consumed amount from the
    search budget.
    """
    budget = model.budget
    remaining_budget, budget.remaining_cost = budget.remaining_cost, VALIDATION_BUDGET
    try:
        yield
    except LimitError as error:
        raise UndecidedError(f"a counterexample could not be confirmed: {error}") from None
    finally:
        budget.remaining_cost = max(
            remaining_budget - (VALIDATION_BUDGET - budget.remaining_cost), min(remaining_budget, 0)
        )


def _reevaluate_relation(
    model: RecordingModel, relation: Relation, variables: Sequence[Expr]
) -> tuple[Failure | None, float]:
    """Return the failure of `relation` in `model` with the assumptions checked, and its magnitude range in bits."""
    analysis, failure = model.analysis, RelationEvaluator(model, variables).find_failure(relation)
    range_bits = model.magnitude_range_bits
    if failure is None:
        return None, range_bits
    points = [model]
    if failure.second_point and failure.second_point.model is not model:
        points.append(RecordingModel(failure.second_point.model))
        for side in (relation.left, relation.right):
            points[-1].evaluate_expr(side)
    for point in points:
        reported_values, saved_reasons = dict(point.values), (analysis.unmodeled_reason, analysis.incompleteness_reason)
        changed_symbols = {key[0] for key, value in reported_values.items() if model.values.get(key) is not value}
        # The assumed equations were solved by the first method, to its tolerance.
        point.uses_second_method, point.tolerance = False, min(point.tolerance, DEFAULT_TOLERANCE)
        point.cache.clear()
        try:
            check_assumptions(
                point, should_check_space=point is model or changed_symbols.isdisjoint(analysis.domains.indices)
            )
        except UndecidedError as error:
            raise UnconfirmedError(f"an assumption could not be checked in the counterexample: {error}") from None
        finally:
            # Values sampled only for an unused definition are not part of the counterexample.
            point.values, (analysis.unmodeled_reason, analysis.incompleteness_reason) = reported_values, saved_reasons
            point.cache.clear()
    return failure, range_bits


def _confirm_estimated_failure(candidate: Failure, relation: Relation, variables: Sequence[Expr]) -> Failure | None:
    """Confirm a failure that depends on estimated errors, with other numerical methods.

    Return `None` if `relation` holds at a global optimum that the first method missed.
    """
    model, left, right = RecordingModel(candidate.model), candidate.left, candidate.right
    model.uses_second_method = True
    if not candidate.second_point and type(left) in SCALAR_TYPES and type(right) in SCALAR_TYPES:
        if _may_be_underflow(left, right) or _may_be_underflow(right, left):
            raise ImpreciseError("a side is too small to compare with an integral or a series that seems to be 0")
        # The second method needs only enough accuracy to reproduce the difference between the sides.
        relative_difference = get_magnitude(left - right) / (get_magnitude(left) + get_magnitude(right))
        if relative_difference.is_finite() and not model.analysis.has_op(*OPTIMUM_OPS):
            model.tolerance = max(model.tolerance, (relative_difference * arb(2) ** -22).mid())
    with ctx.workprec(candidate.model.precision):
        failure = _reevaluate_relation(model, relation, variables)[0]
        if failure is None and model.analysis.has_op(*OPTIMUM_OPS) and not model.has_local_optimum:
            return None
        if failure is None:
            raise ImpreciseError("two numerical methods disagree")
        is_bound = model.has_local_optimum or (model.analysis.has_op(*OPTIMUM_OPS) and is_within_margin(failure))
        if is_bound and not is_false_at_any_optimum(failure, relation):
            error_type = UnconfirmedError if model.has_local_optimum else ImpreciseError
            raise error_type("the claim is false at a local optimum, which was not shown to be global")
    # The second method may have found a better optimum than the first.
    return failure if model.analysis.has_op(*OPTIMUM_OPS) else candidate


def _may_be_underflow(estimate: Scalar, other_side: Scalar) -> bool:
    """Return whether `estimate` is exactly 0 and `other_side` is below `2^-_MIN_ESTIMATE_BITS`: the mass may then lie
    beyond every node.
    """
    return is_zero(estimate) and bool(0 < get_magnitude(other_side) < arb(2) ** -_MIN_ESTIMATE_BITS)


def _confirm_exact_failure(candidate: Failure, relation: Relation, variables: Sequence[Expr]) -> Failure | None:
    """Confirm `candidate` in ball arithmetic, where the only possible error is a nonzero number that is treated as
    zero.

    A ball counts as zero only if it still contains zero at a precision far beyond every magnitude in the evaluation.
    """
    model = RecordingModel(candidate.model)
    with ctx.workprec(model.precision), collect_inexact_zeros() as radii:
        failure, range_bits = _reevaluate_relation(model, relation, variables)
    if failure is None:
        return None
    is_tie = _is_inexact_tie(failure)
    range_bits = max(range_bits, model.magnitude_range_bits)
    if not radii or (range_bits <= _SAFE_RANGE_BITS and not is_tie):
        return failure
    if range_bits <= MAX_RANGE_BITS:
        zero_bits = int(4 * range_bits) + (2 * DEFAULT_PRECISION_BITS if is_tie else 0)
        model = RecordingModel(candidate.model)
        model.precision = 2 * zero_bits + DEFAULT_PRECISION_BITS
        model.budget.consume_cost(len(model.analysis.nodes) * model.precision // DEFAULT_PRECISION_BITS)
        with ctx.workprec(model.precision), collect_inexact_zeros() as radii:
            try:
                failure = _reevaluate_relation(model, relation, variables)[0]
            except ViolatedAssumptionError:
                raise ImpreciseError("an assumption is false at a higher precision") from None
        if failure is None or all(radius < arb(2) ** -zero_bits for radius in radii):
            return failure
    if is_tie and range_bits <= MAX_RANGE_BITS:
        raise TieError("the two sides agree to all the digits computed, but may still differ")
    raise ImpreciseError("a value is too close to zero for its sign to be computed")


def _is_inexact_tie(failure: Failure) -> bool:
    if type(failure.left) not in SCALAR_TYPES or type(failure.right) not in SCALAR_TYPES or failure.second_point:
        return False
    sides_difference = compute_difference(failure.left, failure.right)
    return not is_zero(sides_difference) and not get_sign(sides_difference)
