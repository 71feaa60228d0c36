"""ETL's functions and methods that overwrite their first operand. Each runs at once."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import prod
from operator import index
from typing import Any

from etlpy import thresholds
from etlpy.arrays.building import converted, shared
from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.arrays.foreign import destination_array
from etlpy.arrays.tensor import Tensor
from etlpy.arrays.views import viewed, writable
from etlpy.errors import ShapeError
from etlpy.graph.dtypes import arithmetic, is_inexact
from etlpy.graph.layout import Shape
from etlpy.memory.addresses import Array
from etlpy.ops import fourier
from etlpy.ops.comparison import greater, where
from etlpy.ops.declare import method
from etlpy.ops.rearrangements import of_rank

__all__ = [
    *("binarize", "normalize_flat", "normalize_sub"),
    *("merge", "dispatch", "batch_merge", "batch_dispatch"),
]

# The rows that a whole is flattened into, and where a part starts and stops in each.
Span = tuple[int, int, int]


def _destination(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x
    return writable(x if isinstance(x, Expr) else shared(destination_array(x)))


def binarize(x: Any, threshold: Any) -> None:
    """Set each element to 1 if it is above `threshold`, and otherwise to 0."""
    target = _destination(x)
    target[...] = greater(target, threshold)


def normalize_flat(x: Any) -> None:
    """Subtract the mean and divide by the standard deviation. Equal elements become 0."""
    target = _destination(x)
    target[...] = _normalized(target, 0)


def normalize_sub(x: Any) -> None:
    """`normalize_flat` of each `x[i]`."""
    target = _destination(x)
    target[...] = _normalized(target, 1)


@composite(1, name="normalize")
def _normalized(x: Any, first_axis: int) -> Expr:
    if not is_inexact(x.dtype):
        raise TypeError(f"{x.dtype} cannot hold the result. Convert with astype() first.")
    if x.ndim <= first_axis:
        raise ShapeError(f"x has shape {x.shape}, which leaves no axis to normalise along.")
    if not x.size:
        return +x
    wide, axes = converted(x, arithmetic(x.dtype)), tuple(range(first_axis, x.ndim))
    # The mean of equal elements may be rounded, and their deviations would then be scaled up to 1.
    least = wide.min(axes, keepdims=True)
    is_uniform = least == wide.max(axes, keepdims=True)
    centred = wide - where(is_uniform, least, wide.mean(axes, keepdims=True))
    spread = (centred * centred.conj()).real.mean(axes, keepdims=True) ** 0.5
    return centred / where(spread == 0, 1, spread)


def merge(merged: Any, part: Any, i: int) -> None:
    """Copy `part` into the i-th run of that many elements of `merged`, in row-major order."""
    _merge("merge", _destination(merged), shared(part), i)


def batch_merge(merged: Any, part: Any, i: int) -> None:
    """`merge(merged[b], part[b], i)` for each b."""
    _merge("batch_merge", _destination(merged), shared(part), i)


def dispatch(part: Any, merged: Any, i: int) -> None:
    """Fill `part` from the i-th run of that many elements of `merged`: the inverse of `merge`."""
    _dispatch("dispatch", _destination(part), shared(merged), i)


def batch_dispatch(part: Any, merged: Any, i: int) -> None:
    """`dispatch(part[b], merged[b], i)` for each b."""
    _dispatch("batch_dispatch", _destination(part), shared(merged), i)


def _merge(name: str, merged: Tensor, part: Expr, i: int) -> None:
    if isinstance(target := _part_of(name, merged, part.shape, i), Tensor):
        target[...] = part
    else:
        # No view has these elements, as in a column-major matrix.
        packed = merged.copy()
        _part_of(name, packed, part.shape, i)[...] = part
        merged[...] = packed


def _dispatch(name: str, part: Tensor, merged: Expr, i: int) -> None:
    part[...] = _part_of(name, merged, part.shape, i)


def _part_of(name: str, merged: Expr, shape: Shape, i: int) -> Expr:
    """A view if there is one, and otherwise a lazy copy."""
    rows, start, stop = span = _span(name, merged.shape, shape, index(i))
    if isinstance(merged, Tensor):
        try:
            return viewed(merged, _view_of_span, span, shape)
        except ValueError:
            pass
    return merged.reshape(rows, merged.size // rows)[:, start:stop].reshape(shape)


def _view_of_span(array: Array, span: Span, shape: Shape) -> Array:
    rows, start, stop = span
    return array.reshape(rows, -1, copy=False)[:, start:stop].reshape(shape, copy=False)


@lru_cache(thresholds.CACHE_ENTRIES)
def _span(name: str, merged: Shape, part: Shape, i: int) -> Span:
    batch = int(name.startswith("batch"))
    if batch and not (part and merged[:1] == part[:1]):
        raise ShapeError(f"{name}: shapes {merged} and {part} must have the same first axis.")
    length = prod(part[batch:])
    if i < 0 or (i + 1) * length > prod(merged[batch:]):
        raise IndexError(f"{name}: part {i} of shape {part} lies outside shape {merged}.")
    return max(prod(part[:batch]), 1), i * length, (i + 1) * length


@method
def scale_inplace(x: Expr, factor: Any) -> None:
    """`x *= factor`."""
    target = _destination(x)
    target *= factor


@method
def fflip_inplace(x: Expr) -> None:
    """Reverse both axes of a matrix. As in ETL, a vector stays as it is."""
    if of_rank("fflip_inplace", x, 1, 2).ndim == 2:
        deep_fflip_inplace(x)


@method
def deep_fflip_inplace(x: Expr) -> None:
    """Reverse the last two axes."""
    target = _of_matrices("deep_fflip_inplace", x)
    target[...] = target[..., ::-1, ::-1]


@method
def transpose_inplace(x: Expr) -> None:
    """Transpose a matrix within its memory. If it is not square, its shape changes."""
    deep_transpose_inplace(of_rank("transpose_inplace", x, 2))


@method
def deep_transpose_inplace(x: Expr) -> None:
    """`transpose_inplace` on the last two axes."""
    target = _of_matrices("deep_transpose_inplace", x)
    transposed = target.mT
    if transposed.shape == target.shape:
        target[...] = transposed
        return
    if target.node.layout.is_row_major:
        rearranged = target.reshape(transposed.shape)
    elif target.T.node.layout.is_row_major:
        rearranged = target.T.reshape(transposed.shape[::-1]).T
    else:
        raise ShapeError(
            f"transpose_inplace: shape {target.shape} is not square, so its memory must be "
            "row-major or column-major, without gaps. Use x.mT.copy()."
        )
    rearranged[...] = transposed
    assert isinstance(rearranged, Tensor)
    _rebind(target, rearranged)


def _rebind(tensor: Tensor, other: Tensor) -> None:
    old, new = tensor.leaf, other.leaf
    # If it is a view, its base remembers it, and would give it out again with the new shape.
    for view in old.storage.live_views():
        view.derived.clear()
    old.tensor, new.name = None, old.name
    Tensor.__init__(tensor, new)


def _of_matrices(name: str, x: Expr) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"{name}: x has shape {x.shape}, but must have at least 2 axes.")
    return _destination(x)


def _add_transform(name: str, transform: Callable[[Any], Expr]) -> None:
    def in_place(x: Expr) -> None:
        if x.dtype.kind != "c":
            raise TypeError(
                f"{name}: {x.dtype} cannot hold a complex result. Use {transform.__name__}(x)."
            )
        target = _destination(x)
        target[...] = transform(target)

    in_place.__name__ = in_place.__qualname__ = name
    in_place.__doc__ = f"`x[...] = {transform.__name__}(x)`, for a complex `x`."
    method(in_place)


_add_transform("fft_inplace", fourier.fft_1d)
_add_transform("ifft_inplace", fourier.ifft_1d)
_add_transform("fft2_inplace", fourier.fft_2d)
_add_transform("ifft2_inplace", fourier.ifft_2d)
_add_transform("fft_many_inplace", fourier.fft_1d_many)
_add_transform("ifft_many_inplace", fourier.ifft_1d_many)
_add_transform("fft2_many_inplace", fourier.fft_2d_many)
_add_transform("ifft2_many_inplace", fourier.ifft_2d_many)
