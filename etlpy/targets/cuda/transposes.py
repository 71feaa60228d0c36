"""Element-wise kernels with an operand that lies across the result.

A block reads a tile of that operand along its own rows, and turns it in shared memory.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from math import gcd, prod
from typing import Generic, NamedTuple

from etlpy.codegen.access import Access, Pattern, Place
from etlpy.codegen.kernel import Kernel, Number, advanced
from etlpy.codegen.mapping import Mapping
from etlpy.codegen.value import Value, lesser, vector
from etlpy.codegen.work import Work
from etlpy.graph.dtypes import INT32, native
from etlpy.graph.layout import Layout
from etlpy.integers import ceil_divide, ceil_power_of_two
from etlpy.targets.cuda.emitter import SHARED_BYTES, CudaEmitter
from etlpy.targets.cuda.indexing import Extent, access_along, extents, lanes_of, locate
from etlpy.targets.cuda.routine import CudaRoutine
from etlpy.targets.cuda.shared import Shared

_THREADS = 256
# The side of a square tile, by the bytes of an element.
_SIDES = {1: 64, 2: 64, 4: 64, 8: 32, 16: 32}
_MOST_TURNED, _MOST_EARLY, _LEAST_EXTENT = 4, 2, 8


class Turned(NamedTuple):
    """An operand that passes through shared memory, and how to read down its columns."""

    number: int
    access: Access
    lanes: int


class Design(NamedTuple):
    mapping: Mapping
    lanes: int
    turned: tuple[Turned, ...]
    height: int
    width: int
    fits: bool
    """Whether the array holds a whole tile, so that the last can move back from the edge."""


class Sizes(NamedTuple, Generic[Number]):
    tiles: tuple[Extent[Number], ...]
    height: Number
    width: Number
    strides: tuple[tuple[Number, ...], ...]


def lower(work: Work, layouts: Sequence[Layout]) -> CudaRoutine | None:
    """None if every input follows the result."""
    crossings = {n: _crossing_axis(layouts[n]) for n in range(len(work.outputs), len(layouts))}
    axis, rank = next(filter(None, crossings.values()), 0), len(layouts[0].shape)
    if not axis or layouts[0].shape[-1] < _LEAST_EXTENT:
        return None
    order = [*(n for n in range(-rank, -1) if n != axis), axis, -1]
    layouts = [layout.permuted(order) for layout in layouts]
    *leading, height, width = layouts[0].shape
    numbers = [n for n in crossings if crossings[n] == axis][:_MOST_TURNED]
    lanes, down = gcd(width, lanes_of(layouts)), gcd(height, lanes_of(layouts))
    turned = tuple(Turned(n, access_along(layouts[n], -2, down), down) for n in numbers)

    side = _SIDES[size := max(layouts[n].dtype.itemsize for n in numbers)]
    # Padding adds up to a quarter to a tile.
    if len(numbers) * side * side * size * 5 // 4 > SHARED_BYTES:
        side //= 2
    tile_width = min(ceil_power_of_two(width), side * side // min(ceil_power_of_two(height), side))
    tile_height = side * side // tile_width
    tiles = (*leading, ceil_divide(height, tile_height), ceil_divide(width, tile_width))
    mapping = Mapping.of(work, [access_along(layout, -1, lanes) for layout in layouts])
    fits = height >= tile_height and width >= tile_width
    design = Design(mapping, lanes, turned, tile_height, tile_width, fits)
    sizes = Sizes(extents(tiles), height, width, tuple(layout.strides for layout in layouts))
    summary = f"tiles of {tile_height} x {tile_width} over {layouts[0].shape}"
    kernel = Kernel(_emit, design, sizes, layouts)
    return CudaRoutine(summary, kernel, prod(tiles) * _THREADS, _THREADS)


def _crossing_axis(layout: Layout) -> int:
    """The axis, counted from the end, along which it is denser than along the last; or else 0."""
    last = abs(layout.strides[-1]) * (layout.in_memory and not layout.indirect)
    pairs = enumerate(zip(layout.shape, layout.strides, strict=True), -len(layout.shape))
    denser = [(abs(s), axis) for axis, (n, s) in pairs if 0 < abs(s) < last and n >= _LEAST_EXTENT]
    return min(denser, default=(0, 0))[1]


def _emit(code: CudaEmitter, design: Design, sizes: Sizes[Value], operands: list[Value]) -> None:
    mapping, lanes, turned, height, width, fits = design
    code.most_threads = _THREADS
    *leading, top, left = locate(code.block(), sizes.tiles, narrow=True)
    rows = _Side.of(top * height, height, sizes.height, fits)
    columns = _Side.of(left * width, width, sizes.width, fits)
    tiles = {}
    for number, access, down in turned:
        # An odd number of words from column to column spreads them over the banks.
        pitch, strides = height + max(1, 4 // access.dtype.itemsize), sizes.strides[number]
        tile, loaded = Shared(code, native(access.dtype), width * pitch), []
        tiles[number - len(mapping.outputs)] = tile, pitch
        for column, row in _shares(code, width, height, down):
            line = advanced(operands[number], leading, strides) + columns.at(column) * strides[-1]
            place = Place(line, rows.at(row, down), strides[-2])
            loaded.append((column * pitch + row, access.load(place, down)))
        for index, elements in loaded:
            for lane in range(down):
                tile.store(index + lane, elements.lane(lane))
    shares = []
    for row, column in _shares(code, height, width, lanes):
        position = [*leading, rows.at(row), columns.at(column, lanes)]
        places = mapping.places(operands, sizes.strides, position)
        shares.append((row, column, places, _direct_inputs(mapping, places, lanes, tiles)))
    code.barrier()

    pending = []
    for row, column, places, known in shares:
        known |= {
            number: vector([tile.load((column + lane) * pitch + row) for lane in range(lanes)])
            for number, (tile, pitch) in tiles.items()
        }
        results = mapping.compute(places, lanes, None, (), known)
        pending.append((rows.owns(row) & columns.owns(column), places, results))
    for is_own, places, results in pending:
        with code.when(is_own):
            mapping.store(places, lanes, None, results)


def _direct_inputs(
    mapping: Mapping, places: Sequence[Place], lanes: int, turned: Container[int]
) -> dict[int, Value]:
    """A few are loaded early, since a branch in a formula would hold back the loads after it."""
    inputs = enumerate(zip(mapping.inputs, places[len(mapping.outputs) :], strict=True))
    direct = (
        (number, access.load(place, lanes))
        for number, (access, place) in inputs
        if access.pattern is Pattern.CONTIGUOUS and not (access.indirect or number in turned)
    )
    return dict(islice(direct, _MOST_EARLY))


class _Side(NamedTuple):
    """Of a tile. All of its reads stay within the array, so that none waits for a branch."""

    start: Value
    end: Value
    overlap: Value | None

    @classmethod
    def of(cls, start: Value, length: int, end: Value, fits: bool) -> _Side:
        moved = lesser(start, end - length) if fits else start
        return cls(moved, end, (start - moved).astype(INT32) if fits else None)

    def at(self, offset: Value, lanes: int = 1) -> Value:
        position = self.start + offset
        return lesser(position, self.end - lanes) if self.overlap is None else position

    def owns(self, offset: Value) -> Value:
        if self.overlap is None:
            return self.start + offset < self.end
        return offset.astype(INT32) >= self.overlap


def _shares(
    code: CudaEmitter, lines: int, length: int, lanes: int
) -> Iterator[tuple[Value, Value]]:
    """The line, and the place along it, of each vector of a tile that falls to this thread."""
    first, shift = (code.thread() & _THREADS - 1) * lanes, length.bit_length() - 1
    for step in range(0, lines * length, lanes * _THREADS):
        yield (first >> shift) + (step >> shift), (first & length - 1) + (step & length - 1)
