"""The shapes into which a product is cut: tiles for the registers, blocks for the cache, tasks."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from etlpy import thresholds
from etlpy.graph.dtypes import DType, arithmetic
from etlpy.graph.layout import Shape
from etlpy.integers import ceil_divide, ceil_power_of_two, even_share
from etlpy.targets.cpu import host
from etlpy.targets.cpu.products.matrices import Matrices
from etlpy.targets.cpu.routine import Tiling, tile

# Of a panel, and of the sums that wait for the next block of the inner axis.
BLOCK_BYTES = 160 << 10
# Each row of a tile holds a general register.
_MOST_ROWS = 8
# Of a load, as a share of a multiplication.
_LOAD_COST = 0.15
# Packing a panel takes as long as multiplying so many rows by it.
_PACKING_ROWS = 12
# How much of a task the others wait for, when some threads run slower.
_LATE_SHARE = 0.2
# The depth of a band. For very few rows, the hardware's own prefetching follows a thinner one,
# whose rows fit the ways of the first cache even if they all fall in one set.
_BAND, _VECTOR_BAND, _FEW_ROWS = 64, 12, 4


class Blocks(NamedTuple):
    tiling: Tiling[int]
    depth: int
    columns: int
    packed: bool
    """Whether each block of the right factor is copied into a panel."""
    prefetched: bool


def tile_shape(rows: int, columns: int, dtype: DType) -> tuple[int, int, int]:
    """The rows, vectors and lanes of the largest tile that fits and covers the matrix evenly."""
    processor, parts = host.processor(), 2 if dtype.kind == "c" else 1
    # Each part of a complex vector fills a register.
    registers = processor.vector_registers // parts
    lanes = min(processor.vector_bytes * parts // dtype.itemsize, ceil_power_of_two(columns))
    widest, across = registers // 8, ceil_divide(columns, lanes)

    def tile(most_vectors: int, fewer_rows: int) -> tuple[int, int, int]:
        vectors = even_share(across, most_vectors)
        # The registers also hold a row of the panel and one element of the left matrix.
        fitting = min((registers - 1) // vectors - 1, _MOST_ROWS)
        return even_share(rows, fitting - fewer_rows), vectors, lanes

    def cost(tile: tuple[int, int, int]) -> float:
        """What it covers, and a little for the loads, of which a smaller tile makes more."""
        height, vectors, _ = tile
        covered = (rows + -rows % height) * (across + -across % vectors)
        return covered * (1 + _LOAD_COST * (height + 2 * vectors) / (height * vectors))

    # With fewer registers, no smaller tile hides the latency of its sums.
    smaller = [tile(widest, 1), tile(widest - 1, 0)] if widest > 2 else []
    return min([tile(widest, 0), *smaller], key=cost)


def blocks_for(
    matrices: Matrices, rows: int, width: int, threads: int, nanoseconds: float
) -> Blocks:
    """For tiles of `rows` by `width`."""
    shape, right, depth = matrices.shape, matrices.right, matrices.contraction.depth
    dtype, memory = matrices.factors[1].dtype, right.tracks[0]
    room = BLOCK_BYTES // (arithmetic(matrices.contraction.dtype).itemsize * width)
    is_direct = right.is_plain and (width == 1 or not depth or memory.lines[0] == dtype.itemsize)
    is_large = (
        right.is_plain
        and depth * shape[-1] * dtype.itemsize > thresholds.STREAMED_CACHES * host.caches().second
    )
    padded_rows = ceil_divide(shape[-2], rows) * rows
    if is_direct and is_large and padded_rows <= min(room, thresholds.STREAMED_ROWS):
        # The product waits for the right factor, so it sweeps that in bands of whole rows.
        is_vector = shape[-2] <= _FEW_ROWS
        tiling = tile(shape, (1, shape[-2], width), threads, 0)
        band = min(_VECTOR_BAND if is_vector else _BAND, thresholds.BLOCK_DEPTH)
        return Blocks(tiling, band, room // padded_rows * width, False, width > 1 and not is_vector)

    # A tall strip of long rows crowds a few sets of the cache, and is on many pages.
    is_spread = (
        width > 1
        and depth * abs(memory.depth[-1]) > thresholds.PACKED_CACHES * host.caches().second
    )
    packed = not is_direct or (is_spread and shape[-2] >= thresholds.PACKED_ROWS)
    block_depth = _even_depth(matrices, min(panel_rows(dtype, width), thresholds.BLOCK_DEPTH))
    if packed or depth > block_depth:
        tallest = room if depth > block_depth else 4 * room
        tiling = _tall_tasks(shape, (rows, width), tallest, threads, nanoseconds)
    else:
        tiling = tile(shape, (1, rows, width), threads, nanoseconds)
    return Blocks(tiling, block_depth, width, packed, is_large and width > 1)


def panel_rows(dtype: DType, width: int) -> int:
    return min(BLOCK_BYTES // (width * dtype.itemsize), 1024) // 64 * 64


def _even_depth(matrices: Matrices, deepest: int) -> int:
    """Equal blocks, of whole runs of the left factor or else of whole vectors."""
    depth, run = matrices.contraction.depth, matrices.left.depth[-1]
    granule = max(run if run <= deepest else min(16, deepest), 1)
    return granule * even_share(max(ceil_divide(depth, granule), 1), deepest // granule)


def _tall_tasks(
    shape: Shape, tile_size: tuple[int, int], most_rows: int, threads: int, nanoseconds: float
) -> Tiling[int]:
    """Each task packs its own panels, so rows are divided only as far as the threads need it."""
    *batch, rows, columns = shape
    tile_rows, width = tile_size
    panels = prod(batch) * ceil_divide(columns, width)

    def height(parts: int) -> int:
        return ceil_divide(rows, parts * tile_rows) * tile_rows

    def duration(parts: int) -> float:
        rounds = ceil_divide(panels * ceil_divide(rows, height(parts)), threads)
        return (rounds + _LATE_SHARE * (threads > 1)) * (height(parts) + _PACKING_ROWS)

    fewest = ceil_divide(rows, most_rows // tile_rows * tile_rows)
    tall = height(min(range(fewest, fewest + 4 * threads), key=duration))
    blocks = ceil_divide(rows, tall)
    _, box, counts = tile((*batch, columns), (1, width), threads, nanoseconds / blocks)
    return Tiling(shape, (*box[:-1], tall, box[-1]), (*counts[:-1], blocks, counts[-1]))
