"""Calls of the Python functions that are passed as arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symbayes.expr import Sym, SymbayesError
from symbayes.numeric.arguments import reject_masked_entries
from symbayes.numeric.values import Array, BoundedArray, call_on_floats


def call_function(
    name: Sym, function: Callable[..., Any], has_axes: Sequence[Sequence[bool]], arguments: Sequence[BoundedArray]
) -> BoundedArray:
    """Call `function` on NumPy arrays, without the axes of length 1 for the rows and columns of a scalar.

    `has_axes` specifies whether the result, and then each argument, has rows and has columns. A function that does not
    return one result for each batch element, such as `numpy.linalg.norm`, is called on each element separately.
    """

    def call_and_check_result(*arrays: Array) -> Array:
        result = function(*arrays)
        reject_masked_entries(f"the result of {name}", result)
        if np.asarray(result).dtype.kind not in "biuf":
            raise SymbayesError(f"{name} must return real numbers, not {result!r}")
        return np.asarray(result, dtype=float)

    def call_on_batch(*matrices: Array) -> Array:
        batch_shape = np.broadcast_shapes(*(matrix.shape[:-2] for matrix in matrices))
        indices = [tuple(slice(None) if has_axis else 0 for has_axis in axes) for axes in has_axes[1:]]
        arrays = [
            np.broadcast_to(matrix, (*batch_shape, *matrix.shape[-2:]))[..., *index].copy()
            for matrix, index in zip(matrices, indices, strict=True)
        ]
        result, rank = call_and_check_result(*arrays), sum(has_axes[0])
        if result.shape[: result.ndim - rank] != batch_shape:
            results = [call_and_check_result(*(array[index] for array in arrays)) for index in np.ndindex(batch_shape)]
            if invalid_shapes := [element.shape for element in results if element.ndim != rank]:
                raise SymbayesError(
                    f"{name} must return an array with {rank} axes, not one of shape {invalid_shapes[0]}"
                )
            result = np.array(results).reshape(batch_shape + (results[0].shape if results else (1,) * rank))
        return result[..., *(slice(None) if has_axis else None for has_axis in has_axes[0])]

    return call_on_floats(call_on_batch, *arguments)
