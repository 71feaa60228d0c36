"""The guard of a structured matrix. Its work is in proportion to the elements that are written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from etlpy.arrays.tensor import Tensor
from etlpy.errors import StructureError
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CPU
from etlpy.matrices.selection import selected_indices
from etlpy.memory.addresses import Array
from etlpy.memory.guard import Sequel, Write
from etlpy.memory.history import record_write
from etlpy.memory.leaves import View, node_for
from etlpy.memory.storage import Storage
from etlpy.ops.keys import select


@dataclass(frozen=True)
class Structure:
    name: str
    holds: Callable[[Tensor], bool]
    """The test of a whole matrix."""
    is_fixed: Callable[[Array, Array], Array] | None = None
    """From rows and columns, whether those elements are constants."""
    diagonal: int = 0
    """The constant on the diagonal. The others are 0."""
    reflect: Callable[[Array], Array] | None = None
    """From elements, their mirror images across the diagonal."""


@dataclass(frozen=True)
class StructureGuard:
    """Guards a storage that holds one square, row-major matrix."""

    structure: Structure
    extent: int
    dtype: DType

    def admit(self, writes: Sequence[Write]) -> Sequel | None:
        destination, key, value = writes[0]
        # A kernel is quicker to accept a whole matrix, but cannot say what is wrong with one.
        if key is ... and self.covers(destination) and self.structure.holds(Tensor(value)):
            return None
        matrix = self._matrix_in(destination.storage)
        matrix.storage.read(CPU)
        flat = matrix.peek().reshape(-1)
        positions = np.concatenate([self._positions(write) for write in writes])
        if not positions.size:
            return None
        rows, columns = np.divmod(positions, self.extent)
        # NumPy settles repeated indices, and writes to only a part of a complex element.
        changes = [(each.destination.peek(), each.key, each.value.peek()) for each in writes]
        elements = _trial(flat, positions, changes)
        if self.structure.is_fixed:
            constants = np.where(rows == columns, self.structure.diagonal, 0).astype(self.dtype)
            required = np.where(self.structure.is_fixed(rows, columns), constants, elements)
            self._compare(elements, required, rows, columns)
            return None
        reflect, mirrors = self.structure.reflect, columns * self.extent + rows
        assert reflect is not None
        # Where both elements of a pair are written, neither is replaced by the other's image.
        images = _trial(
            flat, mirrors, [(flat, mirrors, reflect(elements)), (flat, positions, elements)]
        )
        self._compare(elements, reflect(images), rows, columns)
        limits = [(int(each.min()), int(each.max()) + 1, None) for each in (columns, rows)]
        box = matrix.derive(select, tuple(limits))
        return partial(_write_images, matrix, mirrors, images, box)

    def covers(self, view: View) -> bool:
        shape = self.extent, self.extent
        return view.node.shape == shape and view.is_same(self._matrix_in(view.storage))

    def _matrix_in(self, storage: Storage) -> View:
        size = self.dtype.itemsize
        shape, strides = (self.extent, self.extent), (self.extent * size, size)
        node = node_for(shape, strides, self.dtype, storage.home, storage.low)
        return View(storage, storage.low, node)

    def _positions(self, write: Write) -> Array:
        """The flat index of each element that is written, or whose real or imaginary part is."""
        view, key, _ = write
        shape, strides = view.node.shape, view.node.layout.strides
        offsets = np.array(view.argument - view.storage.low)
        for indices, stride in zip(selected_indices(shape, key), strides, strict=True):
            offsets = offsets + indices * stride
        if not shape:
            offsets = offsets[key]
        return offsets.ravel() // self.dtype.itemsize

    def _compare(self, elements: Array, required: Array, rows: Array, columns: Array) -> None:
        if (elements == required).all():
            return
        wrong = _differ(elements.real, required.real) | _differ(elements.imag, required.imag)
        if wrong.any():
            first = wrong.argmax()
            raise StructureError(
                f"{self.structure.name}: element ({rows[first]}, {columns[first]}) would be "
                f"{elements[first]}, but the structure requires {required[first]}. Nothing was "
                "written. For a matrix without the structure, use copy()."
            )


def _differ(first: Array, second: Array) -> Array:
    """A NaN is the mirror image of a NaN."""
    return (first != second) & ((first == first) | (second == second))


def _trial(flat: Array, positions: Array, changes: Sequence[tuple[Array, Any, Array]]) -> Array:
    """`flat[positions]` as it would be after each `array[key] = value`, which are then undone."""
    originals = [np.array(array[key]) for array, key, _ in changes]
    try:
        for array, key, value in changes:
            array[key] = value
        return flat[positions]
    finally:
        for (array, key, _), original in zip(changes, originals, strict=True):
            array[key] = original


def _write_images(matrix: View, mirrors: Array, images: Array, box: View) -> None:
    matrix.storage.read(CPU)
    box.write(CPU)
    record_write(box)
    matrix.peek().reshape(-1)[mirrors] = images
