"""Running totals along an axis."""

from typing import Any

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from etlpy import thresholds
from etlpy.arrays.building import build, converted, ramp
from etlpy.arrays.expression import Expr
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.graph.folds import folding
from etlpy.graph.layout import CPU
from etlpy.graph.operation import Fold, Operation
from etlpy.graph.ordering import memory_order
from etlpy.ops.declare import method
from etlpy.ops.gathering import gathered
from etlpy.ops.joining import concatenate
from etlpy.ops.reductions import PRODUCT, lazily, reduction, total_dtype
from etlpy.ops.views import flatten, sliced

__all__ = ["cumsum", "cumprod"]


def _negative_zero(dtype: DType) -> tuple[Any]:
    """Adding it changes nothing, not even the sign of a zero."""
    return (complex(-0.0, -0.0) if dtype.kind == "c" else -0.0,)


_CUMSUM = folding("cumsum", Fold(_negative_zero, lambda old, new: [old[0] + new[0]]))
_CUMPROD = folding("cumprod", PRODUCT)


@method
@reduction
def cumsum(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Expr:
    """Running sums along an axis, or of the flattened array."""
    x, axis = _scanned(x, axis)
    result = total_dtype(x, dtype)
    if (size := _block_size(x, axis)) is None:
        return _scan(_CUMSUM, x, axis, result)
    order = memory_order(x.node)
    wide = converted(converted(x, result), arithmetic(result)).transpose(order)
    sums = _sums_in_blocks(wide, order.index(axis), size)
    return sums.transpose([order.index(each) for each in range(x.ndim)]).astype(result)


@method
@reduction
def cumprod(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Expr:
    """Running products along an axis, or of the flattened array."""
    return _scan(_CUMPROD, *_scanned(x, axis), total_dtype(x, dtype))


def _scanned(x: Expr, axis: int | None) -> tuple[Expr, int]:
    """The operand, flattened if there is no axis to follow, and the axis counted from the first."""
    if x.ndim == 0 or (axis is None and x.ndim > 1):
        x = flatten(x)
    return x, normalize_axis_index(0 if axis is None else axis, x.ndim)


def _scan(operation: Operation, x: Expr, axis: int, dtype: DType) -> Expr:
    return build(operation, (x,), (("axis", axis), ("dtype", dtype)))


def _block_size(x: Expr, axis: int) -> int | None:
    """The length of the blocks that give a GPU enough threads, if whole rows would not."""
    if not x.size or x.device == CPU:
        return None
    length, order = x.shape[axis], [each for each in memory_order(x.node) if x.shape[each] > 1]
    if order[-1:] == [axis]:
        size, enough = thresholds.SCAN_BLOCK, thresholds.GPU_ENOUGH_ROWS
    else:
        size, enough = thresholds.COLUMN_SCAN_BLOCK, thresholds.GPU_THREADS
    return size if length >= thresholds.SCAN_BLOCKS * size and x.size < enough * length else None


def _sums_in_blocks(x: Expr, axis: int, size: int) -> Expr:
    """Each block is scanned by itself, and then gets the total of those before it."""
    before, (length, *after) = x.shape[:axis], x.shape[axis:]
    whole = length - length % size
    blocks = sliced(x, axis, None, whole).reshape(*before, -1, size, *after)
    sums = _scan(_CUMSUM, blocks, axis + 1, x.dtype).reshape(*before, whole, *after)
    totals = lazily(cumsum)(sliced(sums, axis, size - 1, None, size), axis, x.dtype)
    rest = _scan(_CUMSUM, sliced(x, axis, whole, None), axis, x.dtype)
    sums = concatenate([sums, rest], axis)
    # The size is a power of 2, so this divides by it.
    block = ramp((length - size,)) >> (size.bit_length() - 1)
    earlier = gathered(totals, block, axes=(axis,), position=axis, checked=True)
    first, later = sliced(sums, axis, None, size), sliced(sums, axis, size, None)
    return concatenate([first, earlier + later], axis)
