"""What an index means: a view, or arrays of integers along some axes of a view."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from math import prod
from operator import index as as_integer
from types import EllipsisType, NoneType
from typing import Any, NamedTuple

import numpy as np

from etlpy import thresholds
from etlpy.arrays.builders import binary_builder
from etlpy.arrays.building import build, by_value
from etlpy.arrays.expression import Expr
from etlpy.arrays.foreign import host_array
from etlpy.evaluator.context import recorded
from etlpy.graph.layout import Shape
from etlpy.graph.operation import Parameters
from etlpy.memory.addresses import Array
from etlpy.memory.leaves import Scalar
from etlpy.ops.gathering import TAKE

# A slice cannot key a cache before Python 3.12, so it travels as its start, stop and step.
Slice = tuple[int | None, int | None, int | None]
_LIMITS = (int, type(None))
_WHOLE = slice(None)

_broadcast_shapes = lru_cache(thresholds.CACHE_ENTRIES)(np.broadcast_shapes)


def select(array: Array, *parts: Any) -> Array:
    key = [slice(*part) if type(part) is tuple else part for part in parts]
    # With an ellipsis, NumPy gives a view even of a single element.
    return array[(*key,) if ... in parts else (*key, ...)]


def parts_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def basic(key: Any) -> tuple[Any, ...] | None:
    """The parts of a key that selects a view, or None if it holds index arrays or masks."""
    parts: tuple[Any, ...] = ()
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            start, stop, step = part = part.start, part.stop, part.step
            if not (type(start) in _LIMITS and type(stop) in _LIMITS and type(step) in _LIMITS):
                part = tuple(each if each is None else as_integer(each) for each in part)
        elif type(part) is not int and part is not None and part is not ...:
            dtype = getattr(part, "dtype", None)
            if dtype is None or dtype.kind not in "iu" or part.shape != () or varies(part):
                return None
            part = as_integer(part)
        parts += (part,)
    return parts


def varies(part: Any) -> bool:
    """Whether it is a value that each call of a recording must read again."""
    is_recorded = isinstance(part, Expr) and recorded.get() is not None
    return is_recorded and not all(isinstance(leaf, Scalar) for leaf in part.leaves)


def on_host(key: Any) -> tuple[Any, ...]:
    arrays = (part.peek() if isinstance(part, Expr) else part for part in parts_of(key))
    return tuple(host_array(part) if isinstance(part, np.ndarray) else part for part in arrays)


def indexed(array: Array, key: Any) -> Any:
    """`array[key]`. With a lone mask, `compress` is often several times as quick."""
    is_mask = type(key) is np.ndarray and key.dtype == bool and key.ndim and key.size
    if is_mask and key.shape == array.shape[: key.ndim] and array.flags.c_contiguous:
        return array.reshape(key.size, *array.shape[key.ndim :]).compress(key.ravel(), 0)
    return array[key]


def array_of(part: Any, kinds: str) -> Any:
    """An expression or a NumPy array with axes and one of these kinds of dtype, or else None."""
    if isinstance(part, Expr):
        is_array = part.ndim or ("i" in kinds and varies(part))
        return part if is_array and part.dtype.kind in kinds else None
    is_basic = part is None or part is ... or type(part) is slice or np.isscalar(part)
    array: Any = part if is_basic else host_array(part)
    return array if getattr(array, "ndim", 0) and array.dtype.kind in kinds else None


class Picked(NamedTuple):
    """The arrays broadcast together, replace their axes, and stand at `position` among the rest."""

    view: Expr
    by_axis: dict[int, Any]
    position: int

    @classmethod
    def of(cls, source: Expr, key: tuple[Any, ...]) -> Picked | None:
        """None if the key has a mask: only data can tell the shape that it selects."""
        arrays, plain = [], []
        for part in key:
            if type(part) is slice or (not _has_axes(part) and basic((part,)) is not None):
                plain.append(part)
            elif (array := array_of(part, "iu")) is None:
                return None
            else:
                arrays.append(array)
                plain.append(_WHOLE)
        view = source[tuple(plain) if EllipsisType in map(type, key) else (*plain, ...)]
        axes, position = _placing(view.ndim, *map(type, key), *map(type, plain))
        return cls(view, dict(zip(axes, arrays, strict=True)), position)

    @property
    def index_shape(self) -> Shape:
        try:
            return _broadcast_shapes(*[each.shape for each in self.by_axis.values()])
        except ValueError:
            shapes = " ".join(str(each.shape) for each in self.by_axis.values())
            raise IndexError(
                f"index arrays of shapes {shapes} do not broadcast together."
            ) from None

    def narrowed(self) -> Picked:
        """The same elements, from the smallest box around the indices that are NumPy's."""
        box, by_axis = [slice(None)] * self.view.ndim, dict(self.by_axis)
        for axis, array in self._checked().items():
            array = array.astype(np.intp) % self.view.shape[axis]
            box[axis] = slice(int(array.min()), int(array.max()) + 1)
            by_axis[axis] = array - box[axis].start
        return Picked(self.view[tuple(box)], by_axis, self.position)

    def _checked(self) -> dict[int, Array]:
        """The indices that are NumPy's, if any element is picked. Expressions are checked later."""
        known = {axis: each for axis, each in self.by_axis.items() if not isinstance(each, Expr)}
        if not prod(self.index_shape):
            return {}
        for axis, array in known.items():
            extent = self.view.shape[axis]
            for index in (int(array.min()), int(array.max())):
                if not -extent <= index < extent:
                    raise IndexError(
                        f"index {index} is out of bounds for axis {axis} with size {extent}."
                    )
        return known

    def read(self) -> Expr:
        source, by_axis, position = self
        if len(by_axis) == 1:
            ((axis, index),) = by_axis.items()
            if isinstance(index, Expr):
                return _taker(axis, position, 0 in index.shape)(source, index)
        checked = len(self._checked()) == len(by_axis) or 0 in self.index_shape
        indices = [each if isinstance(each, Expr) else by_value(each) for each in by_axis.values()]
        return build(TAKE, (source, *indices), _settings(tuple(by_axis), position, checked))


def _has_axes(part: Any) -> bool:
    return isinstance(part, Expr) and part.ndim > 0


@lru_cache(thresholds.CACHE_ENTRIES)
def _placing(rank: int, *types: type) -> tuple[tuple[int, ...], int]:
    """The axes that arrays index, and their position, from a key's types with and without them."""
    given, plain = types[: len(types) // 2], types[len(types) // 2 :]
    arrays = [number for number, kind in enumerate(given) if kind is not plain[number]]
    # For each part of the key, the axis of the view at which it starts.
    widths = [int(kind in (NoneType, slice)) for kind in plain]
    rest = rank - sum(widths)
    widths = [rest if kind is EllipsisType else n for kind, n in zip(plain, widths, strict=True)]
    starts = [0, *accumulate(widths)]
    # An integer beside an array counts as one, and NumPy moves them first if they are apart.
    advanced = [n for n, kind in enumerate(given) if kind not in (NoneType, slice, EllipsisType)]
    position = starts[advanced[0]] if advanced[-1] - advanced[0] < len(advanced) else 0
    return tuple(starts[number] for number in arrays), position


@lru_cache(thresholds.SMALL_CACHE_ENTRIES)
def _taker(axis: int, position: int, checked: bool) -> Callable[[Expr, Expr], Expr]:
    return binary_builder(TAKE, _settings((axis,), position, checked))


def _settings(axes: tuple[int, ...], position: int, checked: bool) -> Parameters:
    return ("axes", axes), ("position", position), ("checked", checked)
