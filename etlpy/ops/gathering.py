"""Loads at positions that arrays of integers give. They fuse like any element-wise operation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from etlpy.arrays.building import build
from etlpy.arrays.composites import defined_by
from etlpy.arrays.expression import Expr
from etlpy.codegen.access import Cursor
from etlpy.codegen.value import Value, greater, lesser, where
from etlpy.graph.affine import Affine, Index, aligned
from etlpy.graph.dtypes import FLOAT64, INT64, UINT64, DType
from etlpy.graph.layout import Shape
from etlpy.graph.node import Node, apply
from etlpy.graph.operation import Check, Operation, Signature, broadcast

# A gather's operands are the array, again for each indexed axis, then the indices and the extents.


def _parts(operands: Sequence[Any]) -> tuple[Any, Sequence[Any], Sequence[Any], Sequence[Any]]:
    count = len(operands) // 3
    return operands[0], operands[1 : count + 1], operands[count + 1 : -count], operands[-count:]


def _shape(*shapes: Shape, axes: tuple[int, ...], position: int, **_: Any) -> Shape:
    array, _again, indices, _extents = _parts(shapes)
    others = tuple(extent for axis, extent in enumerate(array) if axis not in axes)
    return others[:position] + broadcast(*indices) + others[position:]


def _types(*types: Any, axes: tuple[int, ...], **_: Any) -> Signature:
    return (*types[: len(axes) + 1], *[INT64] * 2 * len(axes), types[0])


def _indices(*shapes: Shape, axes: tuple[int, ...], position: int, **_: Any) -> tuple[Index, ...]:
    """The array is addressed at 0 along the indexed axes, and at 1 along each for its stride."""
    array, _again, indices, extents = _parts(shapes)
    end = position + len(broadcast(*indices))
    loops = iter([*range(position), *range(end, end + len(array))])
    kept = aligned(array, [0 if axis in axes else next(loops) for axis in range(len(array))])
    addresses = [
        tuple(Affine(int(axis == moved)) if axis in axes else own for axis, own in enumerate(kept))
        for moved in (None, *axes)
    ]
    return (*addresses, *(aligned(each, range(end - len(each), end)) for each in indices), *extents)


def _load(*operands: Any, **_: Any) -> Value:
    start: Cursor
    start, steps, indices, extents = _parts(operands)
    distance = start.place.base.constant(0)
    for step, index, extent in zip(steps, indices, extents, strict=True):
        # The indices were checked, but another library may have changed them since.
        inside = greater(lesser(where(index < 0, index + extent, index), extent - 1), 0)
        distance += inside * (step.place.base - start.place.base)
    return start.load(distance)


def _offender(index: Value, extent: Value, wraps: bool) -> Value:
    limit = extent.astype(index.dtype)
    is_inside = (index < limit) & (index >= (-limit if wraps and index.dtype.kind == "i" else 0))
    return where(is_inside, 0, index)


def _widened_index(dtype: DType, *_: Any, **__: Any) -> Signature:
    return ({"i": INT64, "u": UINT64}.get(dtype.kind, FLOAT64),) * 3


_OFFENDER = Operation("index_check", _widened_index, formula=_offender)


def range_check(index: Node, extent: Node, wraps: bool, axis: int, size: int) -> Check:
    """That an index is below `extent`, which is not 0, and not negative unless it `wraps`."""

    def error(value: Any) -> IndexError:
        return IndexError(f"index {value} is out of bounds for axis {axis} with size {size}.")

    return apply(_OFFENDER, index, extent, parameters=(("wraps", wraps),)), error


def _checks(node: Node) -> list[Check]:
    array, _again, indices, extents = _parts(node.operands)
    return [
        range_check(index, extent, node.keywords["wraps"], axis, array.shape[axis])
        for index, extent, axis in zip(indices, extents, node.keywords["axes"], strict=True)
        if not node.keywords["checked"]
    ]


_GATHER = Operation(
    "gather",
    _types,
    _shape,
    formula=_load,
    operand_index=_indices,
    addressed=lambda axes, **_: len(axes) + 1,
    checks=_checks,
    cost=2,
    widens=False,
    takes_complex=True,
)


def gathered(
    x: Expr,
    *indices: Expr,
    axes: tuple[int, ...],
    position: int,
    wraps: bool = True,
    checked: bool = False,
) -> Expr:
    """The indices broadcast together, replace `axes`, and stand at `position` among the rest."""
    extents = [x.shape[axis] for axis in axes]
    if not all(extents) and all(each.size for each in indices):
        raise IndexError(f"shape {x.shape} has no elements along the indexed axes {axes}.")
    settings = {"axes": axes, "position": position, "wraps": wraps, "checked": checked}
    return build(_GATHER, (*[x] * (len(axes) + 1), *indices, *extents), tuple(settings.items()))


# The same as one node, which prints its array once.
TAKE = defined_by("take", gathered)
