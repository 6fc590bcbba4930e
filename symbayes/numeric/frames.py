"""The run-time environment of a compiled formula.

Every value is an array of shape `(..., inner variable, outer variable, *batch, rows, columns)`. Each bound variable
adds an axis on the left, so NumPy's broadcasting aligns values from any depth. A scalar ends in `(1, 1)`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from symbayes.numeric.signature import VariableKey
from symbayes.numeric.values import Arithmetic, BoundedArray
from symbayes.numeric.values import Array as Array


class CallArguments(NamedTuple):
    """The arguments of one call of a compiled function."""

    arrays: Mapping[VariableKey, Array]
    """The arguments and the sizes, each as `(*family indices, *batch, rows, columns)`."""
    batch_shape: tuple[int, ...]
    functions: Mapping[VariableKey, Callable[..., Any]]

    def get_varying_keys(self, max_length: int) -> set[VariableKey]:
        """Return the keys of the arguments that differ between the chunks of `split_batch(max_length)`."""
        has_multiple_chunks = self.batch_shape[:1] > (max_length,)
        return {
            key
            for key, array in self.arrays.items()
            if has_multiple_chunks and array.ndim > 2 and array.shape[key[1]] > 1
        }

    def split_batch(self, max_length: int) -> Iterator[CallArguments]:
        """Split the first batch axis into chunks of `max_length`, with the values of each family member contiguous."""
        if not (varying_keys := self.get_varying_keys(max_length)):
            yield self
            return
        for start in range(0, self.batch_shape[0], max_length):
            chunk_arrays = {
                key: self.arrays[key][*[slice(None)] * key[1], start : start + max_length] for key in varying_keys
            }
            chunk_arrays = {
                key: make_contiguous_copy(array) if key[1] else array for key, array in chunk_arrays.items()
            }
            batch_shape = (min(max_length, self.batch_shape[0] - start), *self.batch_shape[1:])
            yield CallArguments({**self.arrays, **chunk_arrays}, batch_shape, self.functions)

    def select_elements(self, flat_indices: Array) -> CallArguments:
        """Return the batch elements at `flat_indices` as a batch with one axis."""
        indices = np.unravel_index(flat_indices, self.batch_shape) if self.batch_shape else ()

        def select_from_array(depth: int, array: Array) -> Array:
            lengths = array.shape[depth:-2]
            if all(length == 1 for length in lengths):
                return array.reshape(*array.shape[:depth], 1, *array.shape[-2:])
            return array[*[slice(None)] * depth, *(index % n for index, n in zip(indices, lengths, strict=True))]

        arrays = {key: select_from_array(key[1], array) for key, array in self.arrays.items()}
        return CallArguments(arrays, (len(flat_indices),), self.functions)


class SharedState(NamedTuple):
    """State shared by all chunks of a batch, such as the values of subterms that do not depend on `varying_keys`."""

    arithmetic: Arithmetic
    functions: Mapping[VariableKey, Callable[..., Any]]
    varying_keys: set[VariableKey]
    memo: dict[object, Any]
    nan_causes: list[str]
    """Error messages for the NaNs produced. One is raised only if a NaN reaches the result."""


@dataclass
class Frame:
    """The values of one bound variable, nested in the frames of the enclosing variables."""

    arguments: Mapping[VariableKey, BoundedArray]
    ndim: int
    """The maximum number of axes of a value in this frame."""
    max_entry_count: int
    """The maximum number of entries of a scalar value in this frame."""
    shared_state: SharedState
    iteration_count: float = 1
    """The product of the full lengths of the enclosing ranges, of which this frame may hold only a block."""
    variables: tuple[BoundedArray, ...] = ()
    outer_frames: tuple[Frame, ...] = ()
    memo: dict[object, Any] = field(default_factory=dict)

    @property
    def arithmetic(self) -> Arithmetic:
        return self.shared_state.arithmetic

    def align_values(self, values: Array) -> Array:
        """Reshape `values` to lie along the axis of the next bound variable."""
        return values.reshape(-1, *[1] * self.ndim)

    def bind_variable(self, values: BoundedArray | Array, total_length: float | None = None) -> Frame:
        """Return the frame of the next bound variable, whose `values` are a block of `total_length`."""
        variable = values if isinstance(values, BoundedArray) else self.arithmetic.convert_array(values)
        length = variable.shape[0]
        iteration_count = self.iteration_count * (total_length or length)
        variables, outer_frames = (*self.variables, variable), (*self.outer_frames, self)
        return Frame(
            self.arguments,
            self.ndim + 1,
            self.max_entry_count * length,
            self.shared_state,
            iteration_count,
            variables,
            outer_frames,
        )

    def broadcast_value(self, value: BoundedArray) -> BoundedArray:
        """Broadcast `value` so that its first axis is that of this frame's variable, at full length."""
        shape = (self.variables[-1].shape[0], *((1,) * self.ndim + value.shape)[1 - self.ndim :])
        return value if value.shape == shape else value.rearrange_entries(lambda array: np.broadcast_to(array, shape))


Kernel = Callable[[Frame], BoundedArray]


def make_scalar_array(value: float) -> Array:
    return np.full((1, 1), value, dtype=float)


def make_contiguous_copy(array: Array) -> Array:
    """Return a copy of `array` in C order, in cache-sized blocks, which is faster for a transposed array."""
    copy = np.empty(array.shape, array.dtype)
    slowest_axis = int(np.argmax(np.abs(array.strides) * (np.array(array.shape) > 1)))
    step = max(64, 2**15 * array.shape[slowest_axis] // max(array.size, 1))
    for start in range(0, array.shape[slowest_axis], step):
        block_index = (*[slice(None)] * slowest_axis, slice(start, start + step))
        copy[block_index] = array[block_index]
    return copy


def index_array(
    array: BoundedArray, indices: Sequence[BoundedArray], first_indices: Sequence[int]
) -> tuple[BoundedArray, bool]:
    """Index the leading axes of `array`, which start at `first_indices`.

    Return the result, with NaN where an index is out of range or not an integer, and whether any index is.
    """
    lengths, leading_shape = array.shape[: len(indices)], array.shape[len(indices) : -2]
    rounded_indices = [index.round_to_floats() for index in indices]
    offsets = [
        index[..., 0, 0] - first_index for (index, _), first_index in zip(rounded_indices, first_indices, strict=True)
    ]
    validity_masks = [
        (offset >= 0) & (offset < length) & (offset == np.floor(offset))
        for offset, length in zip(offsets, lengths, strict=True)
    ]
    integer_indices = [
        np.where(is_valid, offset, 0).astype(np.intp) for is_valid, offset in zip(validity_masks, offsets, strict=True)
    ]
    if 0 in lengths:
        array = array.coerce_operand(np.full((1,) * len(indices) + array.shape[len(indices) :], np.nan))
    if all(
        length == 1
        for integer_index in integer_indices
        for length in integer_index.shape[max(integer_index.ndim - len(leading_shape), 0) :]
    ):
        # The indices vary only along axes on which the array is constant, so they select entire subarrays.
        leading_indices = [
            integer_index.reshape(integer_index.shape[: max(integer_index.ndim - len(leading_shape), 0)])
            for integer_index in integer_indices
        ]
        result = array.rearrange_entries(lambda entries: _index_leading_axes(entries, leading_indices))
    else:
        result = array[*integer_indices, *np.indices(leading_shape, sparse=True)]
    failed_masks = [is_valid for is_valid in validity_masks if not is_valid.all()]
    for is_valid in failed_masks:
        result = result.where(is_valid[..., None, None], np.nan)
    for index, error in rounded_indices:
        if not isinstance(error, float) or error:
            result = result.mark_unknown(~(np.abs(index - np.rint(index)) >= np.abs(index) * error * 2) & (error != 0))
    return result, bool(failed_masks)


def _index_leading_axes(array: Array, integer_indices: list[Array]) -> Array:
    """Return `array[integer_indices]`, as a view if the indices are one consecutive run."""
    flat_indices = integer_indices[0].ravel()
    if len(integer_indices) == 1 and flat_indices.size and (np.diff(flat_indices) == 1).all():
        return array[flat_indices[0] : flat_indices[-1] + 1].reshape(integer_indices[0].shape + array.shape[1:])
    return np.asarray(array[tuple(integer_indices)])


def join_blocks(rows: Sequence[Sequence[Array]]) -> Array:
    """Assemble a block matrix from `rows`. A scalar block is broadcast to the size of its row and column."""
    leading_shape = np.broadcast_shapes(*(block.shape[:-2] for row in rows for block in row))
    widths = [max(block.shape[-1] for block in column) for column in zip(*rows, strict=True)]
    heights = [max(block.shape[-2] for block in row) for row in rows]
    result = np.empty((*leading_shape, sum(heights), sum(widths)), rows[0][0].dtype)
    for row, row_offset, height in zip(rows, accumulate(heights, initial=0), heights, strict=False):
        for block, column_offset, width in zip(row, accumulate(widths, initial=0), widths, strict=False):
            result[..., row_offset : row_offset + height, column_offset : column_offset + width] = block
    return result
