"""Between NumPy's arrays and bare addresses."""

import ctypes
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from etlpy.graph.dtypes import SIZELESS
from etlpy.graph.layout import Layout, Shape

Array = NDArray[Any]

_word_at = ctypes.c_size_t.from_address


class _Memory(ctypes.Array[ctypes.c_char]):
    """A buffer that starts at any address and is long enough for every array."""

    _type_ = ctypes.c_char
    _length_ = 1 << 56


def address_of(array: Array) -> int:
    """`array.ctypes.data`, ten times sooner: NumPy's ABI puts it right after the object header."""
    return _word_at(id(array) + object.__basicsize__).value


def array_at(address: int, layout: Layout, owner: object = None) -> Array:
    """A writable array over host memory, which keeps `owner` alive."""
    low = layout.span[0]
    memory: Any = _Memory.from_address(address + low)
    memory.owner = owner
    return np.ndarray(layout.shape, layout.dtype, memory, -low, layout.strides)


def keeping(array: Array, kept: object = None) -> Array:
    """The same elements. Every view of the result keeps it alive, and `kept` with it."""
    owner = SimpleNamespace(__array_interface__=array.__array_interface__, kept=(array, kept))
    return np.asarray(owner)


def skeleton(shape: Shape, strides: tuple[int, ...]) -> Array:
    """An array with elements of no bytes, on which NumPy can work out views."""
    return as_strided(np.empty(0, SIZELESS), shape, strides)


def viewed_skeleton(
    shape: Shape,
    strides: tuple[int, ...],
    transform: Callable[..., Array],
    arguments: Sequence[Any],
) -> tuple[int, Array]:
    """What `transform` makes of such an array, and how far from its start that begins."""
    source = skeleton(shape, strides)
    result = transform(source, *arguments)
    return (address_of(result) - address_of(source) if result.size else 0), result
