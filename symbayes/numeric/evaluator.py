"""Evaluation in floats, and again in ball arithmetic for the batch elements whose error bound is too large."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import batched
from typing import NamedTuple

import numpy as np

from symbayes.expr import INFINITY, Expr, LimitError, SymbayesError, is_op, make_op, walk
from symbayes.expr.budget import Budget
from symbayes.expr.precision import set_working_precision
from symbayes.expr.views import as_binder
from symbayes.numeric.compiler import KernelCompiler
from symbayes.numeric.estimates import FLOAT_ARITHMETIC
from symbayes.numeric.frames import Array, CallArguments, Frame, SharedState, make_scalar_array
from symbayes.numeric.rewrites import EQUATION_TOLERANCE, UNIT_SUM_TOLERANCE, rewrite_for_evaluation
from symbayes.numeric.signature import Signature
from symbayes.numeric.values import RELATIVE_TOLERANCE
lazy from symbayes.numeric.balls import BallArithmetic

_PRECISION_LEVELS = ((256, False), (1280, False), (4096, False), (16384, True))
"""Pairs of a precision in bits and whether ties are assumed. At 1280 bits, a difference of moderate numbers is 0 if it
underflows.
"""
_QUADRATURE_PRECISION_LEVELS = ((128, False), (384, True))
"""The precision levels for a formula with an integral, whose cost grows with the square of the precision."""
_CHUNK_LENGTH = 2**15
"""The number of batch elements per float evaluation, which keeps the intermediate arrays in the CPU cache."""
_NODES_PER_INTEGRAL = 64
_BALL_CHUNK_LENGTH = 512
_BASE_BUDGET, _BUDGET_PER_ELEMENT = 2 * 10**7, 10**4
"""The budget for one call of a compiled function, in operations at the lowest precision."""
_BUDGET_MESSAGE = "the formula is ill-conditioned at these values, and too large to evaluate at a higher precision"
_MAX_DECIMAL_DIGITS = 15


class _ChunkResult(NamedTuple):
    floats: Array
    """The result, with the axes `(*batch, *free indices, rows, columns)`."""
    is_accurate: Array
    """Whether the error bound of each batch element is within `RELATIVE_TOLERANCE`."""
    nan_causes: list[str]


def compile_float_function(signature: Signature) -> Callable[[CallArguments], Array]:
    """Compile `signature` to a function whose result has the axes `(*batch, *free indices, rows, columns)`."""
    return _FloatEvaluator(signature).evaluate_call


class _FloatEvaluator:
    def __init__(self, signature: Signature) -> None:
        body = rewrite_for_evaluation(signature.body, signature.shapes)
        compiler = KernelCompiler(signature, body)
        self.signature = signature
        self.range_kernels = [
            compiler.compile_range(make_op("range", *axis), ()) for axis in signature.indices.values()
        ]
        self.kernel = compiler.compile_value(body, tuple(signature.indices))
        self.has_tolerance = not {EQUATION_TOLERANCE, UNIT_SUM_TOLERANCE}.isdisjoint(walk(body))
        self.precisions = (
            _QUADRATURE_PRECISION_LEVELS if any(is_op(node, "integral") for node in walk(body)) else _PRECISION_LEVELS
        )
        self.elements_per_chunk = max(_CHUNK_LENGTH // _NODES_PER_INTEGRAL ** _get_sampling_depth(body), 1)

    def evaluate_call(self, call: CallArguments) -> Array:
        if self.has_tolerance:
            call = _add_tolerances(call)
        chunk_length = max(self.elements_per_chunk // max(math.prod(call.batch_shape[1:]), 1), 1)
        shared_state = SharedState(FLOAT_ARITHMETIC, call.functions, call.get_varying_keys(chunk_length), {}, [])
        try:
            with np.errstate(all="ignore"):  # Branches that are not taken are evaluated too, and may divide by 0.
                chunks = [self._evaluate_chunk(chunk, shared_state) for chunk in call.split_batch(chunk_length)]
                floats = np.concatenate([chunk.floats for chunk in chunks], dtype=float)
                if not all(chunk.is_accurate.all() for chunk in chunks):
                    is_accurate = np.concatenate([chunk.is_accurate.ravel() for chunk in chunks])
                    elements = floats.reshape(-1, *floats.shape[len(call.batch_shape) :])
                    self._refine_elements(call, elements, np.flatnonzero(~is_accurate))
                    floats = elements.reshape(floats.shape)
        except np.linalg.LinAlgError:
            raise SymbayesError("a matrix has a NaN or infinite entry") from None
        except MemoryError:
            raise LimitError("the intermediate arrays do not fit in memory: split the batch") from None
        return np.add(floats, 0.0, out=floats)  # Adding 0 normalizes negative zeros.

    def _evaluate_chunk(self, call: CallArguments, shared_state: SharedState) -> _ChunkResult:
        """Evaluate `call` in the arithmetic of `shared_state`. In floats, raise the recorded cause of a NaN in the
        result.
        """
        arguments = {key: shared_state.arithmetic.convert_array(array) for key, array in call.arrays.items()}
        frame = root_frame = Frame(arguments, len(call.batch_shape) + 2, math.prod(call.batch_shape), shared_state)
        for range_kernel in self.range_kernels:
            frame = frame.bind_variable(frame.align_values(range_kernel(root_frame)))
        floats, error = self.kernel(frame).round_to_floats()
        lengths = [variable.shape[0] for variable in reversed(frame.variables)]
        shape, ndim = (*lengths, *call.batch_shape, *floats.shape[-2:]), len(call.batch_shape)
        is_accurate = np.asarray(error <= RELATIVE_TOLERANCE)
        if is_accurate.all():
            is_accurate = np.ones(call.batch_shape, dtype=bool)
        else:
            is_accurate = np.broadcast_to(is_accurate, shape).all(axis=(*range(len(lengths)), -2, -1))
        floats = floats if floats.shape == shape else np.broadcast_to(floats, shape)
        if lengths:
            floats = np.moveaxis(floats, range(len(lengths)), [ndim + axis for axis in reversed(range(len(lengths)))])
        result = _ChunkResult(floats, np.asarray(is_accurate), shared_state.nan_causes)
        if shared_state.arithmetic is FLOAT_ARITHMETIC:
            _raise_nan_cause(
                result.floats[result.is_accurate] if shared_state.nan_causes else floats, shared_state.nan_causes
            )
        return result

    def _refine_elements(self, call: CallArguments, elements: Array, indices: Array) -> None:
        """Overwrite the `elements` at `indices` with their values in ball arithmetic.

        A float argument denotes its binary value, unless its shortest decimal representation produces more ties, such
        as `x <= 0.1` at 0.1. Both interpretations are within the rounding error of the arguments.
        """
        budget = Budget(_BASE_BUDGET + _BUDGET_PER_ELEMENT * len(indices), _BUDGET_MESSAGE)
        for chunk_indices in map(np.array, batched(indices, _BALL_CHUNK_LENGTH, strict=False)):
            binary_call, nan_causes = call.select_elements(chunk_indices), list[str]()
            decimal_call, has_decimals = _convert_to_decimals(binary_call)
            max_tie_counts = np.full(len(chunk_indices), -1)
            for interpretation, pending_indices in (
                (binary_call, np.arange(len(chunk_indices))),
                (decimal_call, np.flatnonzero(has_decimals)),
            ):
                for resolved_indices, floats, tie_counts in self._iter_ball_results(
                    interpretation, pending_indices, budget, nan_causes
                ):
                    has_more_ties = tie_counts > np.maximum(
                        max_tie_counts[resolved_indices], 0 if interpretation is decimal_call else -1
                    )
                    elements[chunk_indices[resolved_indices[has_more_ties]]] = floats[has_more_ties]
                    max_tie_counts[resolved_indices[has_more_ties]] = tie_counts[has_more_ties]
            _raise_nan_cause(elements[chunk_indices[max_tie_counts >= 0]], nan_causes)
            if (max_tie_counts < 0).any():
                raise SymbayesError(self._describe_failure(call, chunk_indices[max_tie_counts.argmin()]))

    def _iter_ball_results(
        self, call: CallArguments, pending_indices: Array, budget: Budget, nan_causes: list[str]
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the `pending_indices` that each successive precision resolves, with their floats and tie counts."""
        for precision, assumes_ties in self.precisions:
            if not len(pending_indices):
                return
            with set_working_precision(precision):
                arithmetic = BallArithmetic(precision, len(pending_indices), budget, assumes_ties=assumes_ties)
                shared_state = SharedState(arithmetic, call.functions, set(), {}, nan_causes)
                floats, is_accurate, _ = self._evaluate_chunk(call.select_elements(pending_indices), shared_state)
            yield pending_indices[is_accurate], floats[is_accurate], arithmetic.tie_counts[is_accurate]
            pending_indices = pending_indices[~is_accurate]

    def _describe_failure(self, call: CallArguments, flat_index: int) -> str:
        arrays = call.select_elements(np.array([flat_index])).arrays
        scalars = (p for p in self.signature.parameters if not p.is_function and not p.ndim)
        values = ", ".join(f"{parameter.label} = {arrays[parameter.key].item()}" for parameter in scalars)
        index = tuple(map(int, np.unravel_index(flat_index, call.batch_shape))) if call.batch_shape else ()
        location = (f" at {values}" if values else "") + (f" (batch index {index})" if index else "")
        return (
            f"the result{location} is not accurate at {self.precisions[-1][0]} bits of precision: its terms cancel,"
            " it lies on a discontinuity, or an integral has not converged"
        )


def _raise_nan_cause(floats: Array, nan_causes: list[str]) -> None:
    if nan_causes and np.isnan(floats).any():
        raise SymbayesError(nan_causes[0])


def _get_sampling_depth(node: Expr) -> int:
    """Return how deeply integrals and series are nested in `node`. Each holds many samples for each batch element."""
    is_sampled = is_op(node, "integral") or (is_op(node, "sum", "prod") and INFINITY in walk(as_binder(node).domain))
    return is_sampled + max(map(_get_sampling_depth, node.args), default=0)


def _add_tolerances(call: CallArguments) -> CallArguments:
    """Return `call` with the tolerances of equations as arguments, scaled to the least precise float type in `call`."""
    epsilons = [float(np.finfo(array.dtype).eps) for array in call.arrays.values() if array.dtype.kind == "f"]
    rounding = 4 * max(epsilons, default=0)
    tolerances = {(EQUATION_TOLERANCE, 0): max(1e-9, rounding), (UNIT_SUM_TOLERANCE, 0): max(1e-12, rounding)}
    return call._replace(arrays={**call.arrays, **{key: make_scalar_array(value) for key, value in tolerances.items()}})


def _find_short_decimal(number: float | Fraction) -> float | Fraction | None:
    """Return the shortest decimal that rounds to `number`, or `None` if it exceeds `_MAX_DECIMAL_DIGITS`."""
    if not isinstance(number, float) or not math.isfinite(number) or (number.is_integer() and abs(number) < 1e15):
        return number
    text = f"{number:.{_MAX_DECIMAL_DIGITS}g}"
    return Fraction(repr(number)) if float(text) == number else None


def _convert_to_decimals(call: CallArguments) -> tuple[CallArguments, Array]:
    """Return `call` with arguments of short decimals as Fractions, and the mask of changed batch elements."""
    arrays, is_changed = dict(call.arrays), np.zeros(call.batch_shape, dtype=bool)
    for key, array in call.arrays.items():
        other_axes = tuple(axis for axis in range(array.ndim) if axis != key[1])
        is_shared = array.shape[key[1]] == 1
        if key[0] in (EQUATION_TOLERANCE, UNIT_SUM_TOLERANCE) or (
            is_shared and any(_find_short_decimal(number) is None for number in array.astype(object).flat)
        ):
            continue
        binary_values = array.astype(object)
        decimal_values = np.frompyfunc(_find_short_decimal, 1, 1)(binary_values)
        is_short = np.not_equal(decimal_values, np.array(None)).all(axis=other_axes, keepdims=True)
        arrays[key] = np.where(is_short, decimal_values, binary_values)
        is_changed |= ((arrays[key] != binary_values) & (binary_values == binary_values)).any(axis=other_axes)
    return call._replace(arrays=arrays), is_changed
