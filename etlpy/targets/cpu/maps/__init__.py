"""Element-wise kernels: nested loops in memory order, with vectors along the innermost."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod

from etlpy import thresholds
from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.kernel import Kernel
from etlpy.codegen.loops import in_memory_order
from etlpy.codegen.mapping import Mapping, widest_element
from etlpy.codegen.value import Value
from etlpy.codegen.work import Work
from etlpy.graph.layout import Layout, Shape
from etlpy.integers import ceil_divide, ceil_power_of_two
from etlpy.targets.cpu import host, threads
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.maps import flattening, repeating, transposing
from etlpy.targets.cpu.maps.flattening import Flattening
from etlpy.targets.cpu.maps.repeating import Repeating
from etlpy.targets.cpu.maps.transposing import Transposing
from etlpy.targets.cpu.maps.walking import Arrangement, Line, Sizes, Walk
from etlpy.targets.cpu.routine import CpuRoutine, Tiling, tile
from etlpy.targets.cpu.stepping import MOST_STEP

# Several vectors at a time keep the pipelines full through a chain of dependent instructions.
_LONG_CHAIN_COST = 16
# Threads split a row at multiples of this many elements, so that few cache lines have two owners.
_COLUMN_GRANULE = 128
# In a shorter row, aligning the stores costs more than it saves.
_ALIGNED_ROW_VECTORS = 12
# So many rows that share their operands take turns, after so many columns each.
_FEW_ROWS, _SHARED_COLUMNS = 16, 4096


def lower(work: Work, vectorised: bool) -> CpuRoutine:
    processor = host.processor()
    lanes = processor.vector_bytes // widest_element(work) if vectorised else 1
    is_long = work.program.cost >= _LONG_CHAIN_COST and processor.vector_registers >= 32
    unroll = 4 if is_long else 2
    loops = in_memory_order(work)
    walk, layouts, period, segment, short_strides = _arrange(loops, len(work.outputs), lanes)
    shape, output = layouts[0].shape, layouts[0]
    accesses = [walk.access(number, layout) for number, layout in enumerate(layouts)]
    if type(walk) is Walk and len(shape) > 1 and any(each.is_gathered for each in accesses):
        # Even the idle lanes of a gather take time.
        lanes = min(lanes, ceil_power_of_two(shape[-1]))

    alignment, streaming = 1, False
    if lanes > 1 and accesses[0].pattern is Pattern.CONTIGUOUS and 0 not in walk.staged:
        accesses[0] = accesses[0]._replace(may_stream=True)
        size = output.dtype.itemsize
        if shape[-1] >= _ALIGNED_ROW_VECTORS * lanes and output.element_alignment == size:
            alignment = min(processor.vector_bytes, unroll * lanes * size)
            streaming = not work.in_place and _is_beyond_cache(layouts, walk)

    nanoseconds = _estimate(work, loops, shape, accesses, lanes)
    if not isinstance(walk, Repeating):
        nanoseconds += work.size * len(walk.staged) / lanes
    thread_count = threads.threads_for(nanoseconds, work.parallel)
    tiling = _tasks(walk, shape, segment, thread_count, nanoseconds)
    if type(walk) is Walk and _rows_share_memory(layouts):
        box = (*[1] * (len(shape) - 2), shape[-2], _SHARED_COLUMNS)
        tiling = Tiling(shape, box, tuple(map(ceil_divide, shape, box)))
    strides = tuple(layout.strides for layout in layouts)
    sizes = Sizes(
        tiling, strides, period, segment, alignment, int(streaming), shape[-1], short_strides
    )
    kernel = Kernel(_emit, (walk, Line(Mapping.of(work, accesses), lanes, unroll)), sizes, layouts)
    summary = f"loops over {shape}, {lanes} at a time" + ", bypassing the cache" * streaming
    return CpuRoutine.tiled(summary, kernel, tiling, thread_count, nanoseconds)


def _arrange(layouts: Sequence[Layout], first_input: int, lanes: int) -> Arrangement:
    """So that the innermost loop is long and contiguous."""
    plain = Arrangement(Walk(staged=()), layouts)
    if lanes == 1 or len(layouts[0].shape) == 1:
        return plain
    if _picks_among_few_columns(layouts, lanes):
        return Arrangement(Walk(staged=()), [layout.transposed() for layout in layouts])
    inputs = {n: each for n, each in enumerate(layouts) if n >= first_input and not each.indirect}
    flat = repeating.arrange(layouts, inputs, lanes) or flattening.arrange(layouts, lanes)
    if flat and 2 * layouts[0].shape[-1] <= lanes:
        return flat
    return transposing.arrange(layouts, inputs, lanes) or flat or plain


def _picks_among_few_columns(layouts: Sequence[Layout], lanes: int) -> bool:
    """Down each column an index is constant, so that shuffles can stand in for gathers."""
    *_, rows, columns = layouts[0].shape
    is_picked = any(each.indirect and each.strides[-2] and not each.strides[-1] for each in layouts)
    return is_picked and columns <= MOST_STEP and rows >= lanes


def _tasks(
    walk: Walk, shape: Shape, segment: int, thread_count: int, nanoseconds: float
) -> Tiling[int]:
    leading = walk.granules(shape) if isinstance(walk, Transposing) else (1,) * (len(shape) - 1)
    if isinstance(walk, Flattening):
        # The last segment takes what is left over, so that it holds a whole block.
        shape = (*shape[:-1], shape[-1] // segment * segment or 1)
    return tile(shape, (*leading, segment or _COLUMN_GRANULE), thread_count, nanoseconds)


def _rows_share_memory(layouts: Sequence[Layout]) -> bool:
    """Whether a few rows write the same lines, or read more of the same than the cache holds."""
    shape = layouts[0].shape
    if len(shape) == 1 or shape[-2] > _FEW_ROWS:
        return False
    woven = [x for x in layouts if x.in_memory and abs(x.strides[-2]) < abs(x.strides[-1])]
    cache = host.caches().second
    return any(each is layouts[0] or abs(each.strides[-1]) * shape[-1] > cache for each in woven)


def _is_beyond_cache(layouts: Sequence[Layout], walk: Walk) -> bool:
    """Strips defeat the prefetcher, so for them a line of the result is costly to fetch sooner."""
    output = layouts[0]
    is_long = output.shape[-1] * output.dtype.itemsize >= thresholds.STREAMING_ROW_BYTES
    # A result that reads little has the whole cache to itself.
    size = min(_bytes_moved(layouts) / 2, inf if isinstance(walk, Transposing) else output.nbytes)
    return is_long and size > host.caches().last * thresholds.STREAMING_CACHE_SHARE


def _bytes_moved(layouts: Sequence[Layout]) -> int:
    return sum(min(layout.nbytes, layout.span[1] - layout.span[0]) for layout in layouts)


def _estimate(
    work: Work, layouts: Sequence[Layout], shape: Shape, accesses: Sequence[Access], lanes: int
) -> float:
    """Nanoseconds on one core, with the data in its cache."""
    vectors = prod(shape[:-1]) * (shape[-1] // lanes + 2)
    gathered = sum(access.is_gathered for access in accesses)
    return _bytes_moved(layouts) / 150 + vectors * (work.program.cost + gathered * lanes) / 5


def _emit(
    code: CpuEmitter, design: tuple[Walk, Line], sizes: Sizes[Value], operands: list[Value]
) -> None:
    walk, line = design
    code.streaming = sizes.streaming != 0
    with code.tasks() as task:
        walk.emit(line, sizes, operands, task)
    with code.when(code.streaming):
        code.builder.fence("seq_cst")
