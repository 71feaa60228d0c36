"""ETL's names for views and rearrangements."""

from __future__ import annotations

import builtins
from operator import index
from typing import Any

from etlpy.arrays.building import shared
from etlpy.arrays.expression import Expr
from etlpy.arrays.tensor import Tensor
from etlpy.errors import ShapeError
from etlpy.graph.layout import Shape
from etlpy.graph.ordering import memory_order
from etlpy.ops.views import broadcast_to, flip, integers, transpose

__all__ = [
    *("sub", "slice", "row", "col", "memory_slice", "rep", "rep_l", "rep_r"),
    *("hflip", "vflip", "fflip", "trans", "transpose_front", "force_temporary", "s"),
]


def of_rank(name: str, x: Any, *ranks: int) -> Expr:
    source = shared(x)
    if source.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ShapeError(f"{name}: x has shape {source.shape}, but must have {wanted} axes.")
    return source


def sub(x: Any, *position: int) -> Expr:
    """`sub(x, i)` is `x[i]`. With an offset for each axis and then an extent for each, a block."""
    source, numbers = shared(x), integers(position)
    if len(numbers) == 1:
        return source[numbers[0], ...]
    if len(numbers) != 2 * source.ndim:
        raise ShapeError(
            f"sub: shape {source.shape} takes one index, or {source.ndim} offsets and "
            f"{source.ndim} extents, not {len(numbers)} numbers."
        )
    offsets, extents = numbers[: source.ndim], numbers[source.ndim :]
    block = tuple(builtins.slice(i, i + n) for i, n in zip(offsets, extents, strict=True))
    if min(numbers, default=0) < 0 or source[block].shape != extents:
        raise IndexError(f"sub: a block of {extents} at {offsets} leaves shape {source.shape}.")
    return source[block]


def slice(x: Any, first: int, last: int) -> Expr:
    """`x[first:last]`."""
    return shared(x)[first:last]


def row(x: Any, i: int) -> Expr:
    """`x[i, :]` of a matrix."""
    return of_rank("row", x, 2)[index(i)]


def col(x: Any, j: int) -> Expr:
    """`x[:, j]` of a matrix."""
    return of_rank("col", x, 2)[:, index(j)]


def memory_slice(x: Any, first: int, last: int) -> Expr:
    """A range of the elements, in the order that they have in memory."""
    source = shared(x)
    return transpose(source, memory_order(source.node)).reshape(-1)[first:last]


def rep_r(x: Any, *extents: Any) -> Expr:
    """Repeated along new last axes."""
    source, added = shared(x), _shape(extents)
    return broadcast_to(source[(..., *[None] * len(added))], source.shape + added)


def rep_l(x: Any, *extents: Any) -> Expr:
    """Repeated along new first axes."""
    source = shared(x)
    return broadcast_to(source, _shape(extents) + source.shape)


def hflip(x: Any) -> Expr:
    """A vector, or each row of a matrix, reversed."""
    return flip(of_rank("hflip", x, 1, 2), -1)


def vflip(x: Any) -> Expr:
    """Each column of a matrix reversed. As in ETL, a vector stays as it is."""
    source = of_rank("vflip", x, 1, 2)
    return flip(source, 0 if source.ndim == 2 else ())


def fflip(x: Any) -> Expr:
    """Both axes of a matrix reversed. As in ETL, a vector stays as it is."""
    source = of_rank("fflip", x, 1, 2)
    return flip(source, (0, 1) if source.ndim == 2 else ())


def trans(x: Any) -> Expr:
    """The transpose of a matrix. A vector stays as it is."""
    return transpose(of_rank("trans", x, 1, 2))


def transpose_front(x: Any) -> Expr:
    """The first two axes swapped."""
    return shared(x).swapaxes(0, 1)


def force_temporary(x: Any) -> Tensor:
    """The value in a new tensor, computed at once."""
    return shared(x).eval()


def _shape(extents: tuple[Any, ...]) -> Shape:
    """Extents may come one by one or as a sequence."""
    given = integers(extents[0] if len(extents) == 1 else extents)
    return given if isinstance(given, tuple) else (given,)


rep, s = rep_r, force_temporary
