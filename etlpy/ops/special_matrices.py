"""Convolution matrices and magic squares."""

from __future__ import annotations

from operator import index
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from etlpy.arrays.composites import composite
from etlpy.arrays.creation import array
from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.errors import ShapeError
from etlpy.graph.layout import Shape
from etlpy.ops.joining import pad
from etlpy.ops.views import flip, sliding_window_view

__all__ = ["convmtx", "convmtx2", "convmtx2_direct", "magic"]


@composite(1)
def convmtx(x: Any, h: int) -> Expr:
    """The matrix M for which `w @ M` is the full convolution of `x` with a `w` of length `h`."""
    return _shifted_copies(x, (index(h),)).T


@composite(1)
def convmtx2(x: Any, k1: int, k2: int) -> Expr:
    """The matrix that takes a `k1` x `k2` kernel to its full convolution with the image `x`.

    The kernel and the convolution are flattened by columns.
    """
    return _shifted_copies(x, (index(k1), index(k2))).transpose(1, 0, 3, 2).reshape(-1, k1 * k2)


def _shifted_copies(x: Expr, kernel: Shape) -> Expr:
    """`x[position - tap]`, or 0, over the positions of a full convolution and then its taps."""
    if x.ndim != len(kernel) or not x.size:
        wanted = "vector" if len(kernel) == 1 else "matrix"
        raise ShapeError(f"x has shape {x.shape}, but must be a {wanted} with elements.")
    if min(kernel) < 1:
        raise ValueError(f"a kernel of shape {kernel} has no elements.")
    padded = pad(x, [(extent - 1,) * 2 for extent in kernel])
    return flip(sliding_window_view(padded, kernel), range(x.ndim, 2 * x.ndim))


def magic(n: int, dtype: DTypeLike = float, **where: Any) -> Tensor:
    """ETL's `n` x `n` square, whose rows, columns and diagonals have one sum if `n` is odd."""
    if index(n) < 1:
        raise ValueError(f"magic: n must be at least 1, not {n}.")
    i, j = np.ogrid[:n, :n]
    square = n * ((i + j + 1 + n // 2) % n) + (i + 2 * j + 1) % n + 1
    return array([[1, 3], [4, 2]] if n == 2 else square, dtype, **where)


convmtx2_direct = convmtx2
