"""How a kernel reaches a vector of one operand's elements."""

from __future__ import annotations

from enum import Enum, auto
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from etlpy.codegen.shuffles import load_stepped, store_stepped
from etlpy.codegen.value import Value
from etlpy.graph.dtypes import BOOL, FLOAT32, FLOAT64, UINT8, DType, is_bfloat16, is_float, native
from etlpy.graph.layout import CACHE_LINE_BYTES, RAMP, Layout

# A complex scalar is the one operand that takes two words.
COMPLEX_WORDS = "dd"


class Pattern(Enum):
    """How an operand moves from one lane to the next."""

    SCALAR = auto()
    RAMP = auto()
    REPEATED = auto()
    CONTIGUOUS = auto()
    STRIDED = auto()


class Place(NamedTuple):
    """Element `number` of the row at `base`. A vector of numbers gives each lane its own."""

    base: Value
    number: Value
    stride: Value

    def offsets(self, lanes: int) -> Value:
        first = self.number * self.stride
        return (
            first
            if first.lanes > 1
            else first + first.code.lane_numbers(lanes, first.dtype) * self.stride
        )

    def at(self, number: Value) -> Place:
        return self._replace(number=number)


class Access(NamedTuple):
    """All that a kernel's code knows of an operand. Its address and strides are arguments."""

    pattern: Pattern
    dtype: DType
    alignment: int = 1
    """Of each vector if the pattern is contiguous, else of each element."""
    may_stream: bool = False
    """Whether a contiguous store goes through the target's `stream`."""
    step: int = 0
    """A stride of so few elements that loading whole vectors and shuffling beats a gather."""
    indirect: bool = False
    ahead: int = 0
    """If not 0, a contiguous load also prefetches what lies so many bytes further on."""

    @classmethod
    def along(cls, layout: Layout, axis: int) -> Access:
        """Vectors that run along `axis`, with no promise of alignment."""
        if layout.is_scalar:
            return cls(Pattern.SCALAR, layout.dtype)
        if layout.device == RAMP:
            return cls(Pattern.RAMP, layout.dtype)
        by_stride = {0: Pattern.REPEATED, layout.dtype.itemsize: Pattern.CONTIGUOUS}
        pattern = by_stride.get(layout.strides[axis], Pattern.STRIDED)
        return cls(pattern, layout.dtype, indirect=layout.indirect)

    def load(self, place: Place, lanes: int, count: Value | None = None) -> Value:
        """The `lanes` elements from `place` on, of which only `count` need exist."""
        base, code, alignment = place.base, place.base.code, self._alignment(lanes)
        match self.pattern:
            case Pattern.SCALAR:
                return scalar_from_word(base, self.dtype)
            case Pattern.RAMP:
                narrow = Place(*(each.astype(self.dtype) for each in place))
                return narrow.base + narrow.offsets(lanes)
            case Pattern.REPEATED:
                raw = code.load(base, 0, self.stored, 1, alignment)
            case Pattern.CONTIGUOUS:
                offset = place.number * self.dtype.itemsize
                raw = code.load(base, offset, self.stored, lanes, alignment, count)
                if self.ahead:
                    for line in range(0, lanes * self.dtype.itemsize, CACHE_LINE_BYTES):
                        code.prefetch(base + offset + (self.ahead + line))
            case Pattern.STRIDED if self.step and lanes > 1:
                first = base + place.number * (self.step * self.dtype.itemsize)
                raw = load_stepped(first, self.stored, lanes, self.step, count)
            case Pattern.STRIDED:
                raw = code.gather(base, place.offsets(lanes), self.stored, alignment, count)
        return self.decode(raw)

    def store(self, place: Place, lanes: int, value: Value, count: Value | None = None) -> None:
        base, code, alignment = place.base, place.base.code, self._alignment(lanes)
        raw = self._encode(value).splat(lanes)
        if self.step > 0 and lanes > 1:
            store_stepped(base + place.number * place.stride, raw, self.step, count)
        elif self.pattern is not Pattern.CONTIGUOUS:
            code.scatter(base, place.offsets(lanes), raw, alignment, count)
        elif self.may_stream and count is None:
            code.stream(base, place.number * self.dtype.itemsize, raw)
        else:
            code.store(base, place.number * self.dtype.itemsize, raw, alignment, count)

    def _alignment(self, lanes: int) -> int:
        return min(self.alignment, lanes * self.dtype.itemsize)

    @property
    def is_scalar(self) -> bool:
        return self.pattern is Pattern.SCALAR

    @property
    def is_gathered(self) -> bool:
        return self.pattern is Pattern.STRIDED and not self.step

    @property
    def stored(self) -> DType:
        """The dtype in which memory is moved."""
        return UINT8 if self.dtype == BOOL else native(self.dtype)

    def decode(self, raw: Value) -> Value:
        return (raw if self.dtype.isnative else raw.partwise(_swap_bytes)).astype(
            native(self.dtype)
        )

    def _encode(self, value: Value) -> Value:
        raw = value.astype(native(self.dtype)).astype(self.stored)
        return raw if self.dtype.isnative else raw.partwise(_swap_bytes)


class Cursor(NamedTuple):
    """The operand of a gather, before the index has moved it."""

    access: Access
    place: Place
    lanes: int
    lane_count: Value | None

    def load(self, distance: Value) -> Value:
        """The elements so many bytes further on. A vector gives each lane its own distance."""
        access, place, lanes, count = self
        if distance.lanes == 1:
            return access.load(place._replace(base=place.base + distance), lanes, count)
        scattered = Access(
            Pattern.STRIDED, access.dtype, min(access.alignment, access.dtype.itemsize)
        )
        offsets = place.offsets(lanes) + distance
        return scattered.load(Place(place.base, offsets, place.base.constant(1)), lanes, count)

    def astype(self, dtype: DType) -> Cursor:
        return self


def word_format(layout: Layout) -> str:
    """The `struct` codes of the words that carry an operand to a kernel."""
    if not layout.is_scalar:
        return "l"
    if layout.dtype.kind == "c":
        return COMPLEX_WORDS
    return "d" if is_float(layout.dtype) else {"u": "L"}.get(layout.dtype.kind, "l")


def scalar_from_word(word: Value, dtype: DType) -> Value:
    if is_bfloat16(dtype):
        # Its ufuncs round a Python float twice.
        return word.view(FLOAT64).astype(FLOAT32).astype(dtype)
    return (word.view(FLOAT64) if dtype.kind == "f" else word).astype(dtype)


def _swap_bytes(value: Value) -> Value:
    size = value.dtype.itemsize
    bits = value.view(np.dtype(f"u{size}"))
    moved = [(bits >> 8 * byte & 0xFF) << 8 * (size - 1 - byte) for byte in range(size)]
    return reduce(or_, moved).view(value.dtype)
