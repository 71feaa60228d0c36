"""Where the elements of an array lie, relative to its first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod

from etlpy.graph.affine import Affine, Index, combine
from etlpy.graph.dtypes import INT64, DType
from etlpy.memoising import memoised

Shape = tuple[int, ...]

CPU = "cpu"
CUDA = "cuda"
# The "device" of a scalar, which travels to a kernel as a value instead of an address.
ARGUMENT = "argument"
# The "device" of integers that take no memory: each is its own offset from the first.
RAMP = "ramp"

# The widest access that needs an aligned address: a GPU thread's.
FULL_ALIGNMENT = 16
CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class Layout:
    shape: Shape
    strides: tuple[int, ...]
    """In bytes, and 0 along an axis of extent 1."""
    dtype: DType
    device: str
    alignment: int = FULL_ALIGNMENT
    """The largest power of two, up to `FULL_ALIGNMENT`, that divides the first address."""
    offset: int = 0
    """From the address that a kernel is passed to the first element."""
    indirect: bool = False
    """Whether it is only where a gather starts from: the kernel moves on by an index."""

    @classmethod
    def packed(
        cls, shape: Shape, dtype: DType, device: str, order: Sequence[int] | None = None
    ) -> Layout:
        """A layout without gaps, whose axes run from slowest to fastest in `order`."""
        strides = [0] * len(shape)
        step = dtype.itemsize
        for axis in reversed(order or range(len(shape))):
            strides[axis] = step if shape[axis] > 1 else 0
            step *= shape[axis]
        return cls(shape, tuple(strides), dtype, device)

    @classmethod
    def of_position(cls, position: Affine, extents: Mapping[int, int]) -> Layout:
        """The ramp that holds this function of some loops."""
        return cls((2,), (1,), INT64, RAMP).seen_through((position,), extents)

    @memoised
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_scalar(self) -> bool:
        return self.device == ARGUMENT

    @property
    def in_memory(self) -> bool:
        return self.device in (CPU, CUDA)

    @memoised
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @memoised
    def span(self) -> tuple[int, int]:
        """The lowest byte offset, and one past the highest."""
        if not self.size:
            return 0, 0
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        return low, sum(reaches) - low + self.dtype.itemsize

    @property
    def axis_order(self) -> list[int]:
        """The axes from the slowest in memory to the fastest."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    @memoised
    def may_repeat(self) -> bool:
        """Whether two indices might name the same bytes."""
        reach = self.dtype.itemsize
        for axis in reversed(self.axis_order):
            if self.shape[axis] > 1:
                if abs(self.strides[axis]) < reach:
                    return True
                reach += abs(self.strides[axis]) * (self.shape[axis] - 1)
        return False

    @memoised
    def is_dense(self) -> bool:
        """Whether the elements fill their span, in any order."""
        return self.span[1] - self.span[0] == self.nbytes and not self.may_repeat

    @property
    def is_row_major(self) -> bool:
        return self.strides == Layout.packed(self.shape, self.dtype, self.device).strides

    @property
    def element_alignment(self) -> int:
        """What the address of every element is a multiple of."""
        return gcd(self.alignment, self.dtype.itemsize, *self.strides)

    def leading_dimension(self, by_rows: bool) -> int | None:
        """BLAS's distance between the rows, or the columns, of the last two axes, if it has one."""
        size = self.dtype.itemsize
        outer, inner = (-2, -1) if by_rows else (-1, -2)
        if self.shape[inner] > 1 and self.strides[inner] != size:
            return None
        distance = self.strides[outer] // size if self.shape[outer] > 1 else self.shape[inner]
        return distance if distance >= self.shape[inner] else None

    def suits_blas(self) -> bool:
        has_lines = self.leading_dimension(by_rows=True) or self.leading_dimension(by_rows=False)
        aligned = self.element_alignment == self.dtype.itemsize
        return bool(has_lines) and aligned and min(self.strides) >= 0

    def permuted(self, order: Sequence[int]) -> Layout:
        shape = tuple(self.shape[axis] for axis in order)
        return replace(self, shape=shape, strides=tuple(self.strides[axis] for axis in order))

    def transposed(self) -> Layout:
        """The same memory with its last two axes swapped."""
        return self.permuted([*range(len(self.shape) - 2), -1, -2])

    def seen_through(self, index: Index, extents: Mapping[int, int]) -> Layout:
        """The same memory at `index`, from loops over these variables in this order."""
        position = combine(zip(index, self.strides, strict=True))
        steps = dict(position.terms)
        return Layout(
            tuple(extents.values()),
            tuple(steps.get(number, 0) * (extent > 1) for number, extent in extents.items()),
            self.dtype,
            self.device,
            alignment=gcd(self.alignment, position.constant),
            offset=self.offset + position.constant,
            indirect=self.indirect,
        )


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(
        extent in (1, wanted) for extent, wanted in zip(shape[::-1], target[::-1], strict=False)
    )
