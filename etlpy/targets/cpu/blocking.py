"""The shapes into which a product is cut: tiles for the registers, blocks for the cache, tasks."""

from __future__ import annotations

from math import prod

from etlpy.codegen.kernel import ceil_divide, ceil_power_of_two, even_share
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import Shape
from etlpy.targets.cpu import host
from etlpy.targets.cpu.routine import Tiling, tile

# Each row of a tile holds a general register.
_MOST_ROWS = 8
# Packing a panel takes as long as multiplying so many rows by it.
_PACKING_ROWS = 12


def tile_shape(rows: int, columns: int, dtype: DType) -> tuple[int, int, int]:
    """The rows, vectors and lanes of the largest tile that fits and covers the matrix evenly."""
    processor, parts = host.processor(), 2 if dtype.kind == "c" else 1
    # Each part of a complex vector fills a register.
    registers = processor.vector_registers // parts
    lanes = min(processor.vector_bytes * parts // dtype.itemsize, ceil_power_of_two(columns))
    widest, across = registers // 8, ceil_divide(columns, lanes)
    # The registers also hold a row of the panel and one element of the left matrix.
    tiles = [
        (even_share(rows, min((registers - 1) // vectors - 1, _MOST_ROWS)), vectors, lanes)
        for vectors in (even_share(across, most) for most in (widest, max(widest - 1, 2)))
    ]

    def covered(tile: tuple[int, int, int]) -> int:
        return (rows + -rows % tile[0]) * (across + -across % tile[1])

    first, second = tiles
    # A narrower tile loads more for each product.
    return second if widest > 2 and covered(second) < 0.985 * covered(first) else first


def tall_tasks(
    shape: Shape, tile_size: tuple[int, int], most_rows: int, threads: int, nanoseconds: float
) -> Tiling[int]:
    """Each task packs its own panels, so rows are divided only as far as the threads need it."""
    *batch, rows, columns = shape
    tile_rows, width = tile_size
    panels = prod(batch) * ceil_divide(columns, width)

    def height(parts: int) -> int:
        return ceil_divide(rows, parts * tile_rows) * tile_rows

    def duration(parts: int) -> int:
        rounds = ceil_divide(panels * ceil_divide(rows, height(parts)), threads)
        return rounds * (height(parts) + _PACKING_ROWS)

    fewest = ceil_divide(rows, most_rows // tile_rows * tile_rows)
    tall = height(min(range(fewest, fewest + threads), key=duration))
    blocks = ceil_divide(rows, tall)
    _, box, counts = tile((*batch, columns), (1, width), threads, nanoseconds / blocks)
    return Tiling(shape, (*box[:-1], tall, box[-1]), (*counts[:-1], blocks, counts[-1]))
