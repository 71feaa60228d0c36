"""Passes runs of small items, such as short rows or matrices, through shared memory.

Threads that each work on a part of an item would reach memory in scraps. So their block moves its
items as one range, in whole vectors, and the threads work on that copy.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import gcd
from typing import Generic, NamedTuple

from etlpy.codegen.kernel import Number
from etlpy.codegen.value import Value, lesser
from etlpy.graph.dtypes import UINT8, UINT32
from etlpy.graph.layout import FULL_ALIGNMENT, Layout
from etlpy.integers import ceil_divide
from etlpy.targets.cuda.emitter import BLOCK_THREADS, SHARED_BYTES, CudaEmitter

# What a block moves when each thread takes one vector.
_STEP_BYTES = BLOCK_THREADS * FULL_ALIGNMENT
# A block should read this much, to keep memory busy.
_WANTED_BYTES = 4 * _STEP_BYTES


class Buffer(NamedTuple):
    operands: tuple[int, ...]
    """Those that are the same memory."""
    steps: int
    is_written: bool


class Sizes(NamedTuple, Generic[Number]):
    items: Number
    items_per_block: Number
    tasks_per_item: Number
    item_bytes: tuple[Number, ...]


class Staging(NamedTuple):
    buffers: tuple[Buffer, ...]
    sizes: Sizes[int]

    @property
    def threads(self) -> int:
        items, per_block, tasks, _ = self.sizes
        return ceil_divide(items, per_block) * BLOCK_THREADS if self.buffers else items * tasks


def unstaged(task_count: int) -> Staging:
    return Staging((), Sizes(task_count, 1, 1, ()))


def staged(
    layouts: Sequence[Layout], slots: Sequence[int], outputs: int, tasks_per_item: int
) -> Staging | None:
    """The first axis of the operands numbers the items. None if they are too large."""
    groups: dict[tuple[int, Layout, bool], list[int]] = {}
    for number, (slot, layout) in enumerate(zip(slots, layouts, strict=True)):
        if _is_a_run(layout):
            groups.setdefault((slot, layout, number < outputs), []).append(number)
    item_bytes = [layout.strides[0] for _, layout, _ in groups]
    if not item_bytes:
        return None
    # Every block starts at an aligned address, and its threads take their tasks in full rounds.
    least = FULL_ALIGNMENT // gcd(FULL_ALIGNMENT, *item_bytes)
    read = sum(layout.strides[0] for _, layout, is_written in groups if not is_written)
    rounds = ceil_divide(_WANTED_BYTES * tasks_per_item, BLOCK_THREADS * (read or sum(item_bytes)))
    per_block = max(rounds * BLOCK_THREADS // tasks_per_item // least, 1) * least
    buffers = tuple(
        Buffer(tuple(numbers), ceil_divide(per_block * layout.strides[0], _STEP_BYTES), is_written)
        for (_, layout, is_written), numbers in groups.items()
    )
    if sum(each.steps for each in buffers) * _STEP_BYTES > SHARED_BYTES:
        return None
    sizes = Sizes(layouts[0].shape[0], per_block, tasks_per_item, tuple(item_bytes))
    return Staging(buffers, sizes)


def _is_a_run(layout: Layout) -> bool:
    """Whether its items, of several elements each, lie one after another from an aligned start."""
    is_plain = layout.in_memory and not layout.indirect and layout.alignment == FULL_ALIGNMENT
    is_packed = layout.is_dense and min(layout.strides) >= 0
    has_items = layout.dtype.itemsize < layout.strides[0] == layout.nbytes // layout.shape[0]
    return is_plain and is_packed and has_items


@contextmanager
def tasks(
    code: CudaEmitter, buffers: Sequence[Buffer], sizes: Sizes[Value], operands: list[Value]
) -> Iterator[tuple[Value, list[Value]]]:
    """Run the block for each of this thread's tasks, with the addresses to use for the operands."""
    if not buffers:
        with code.tasks() as task, code.when(task < sizes.items):
            yield task, operands
        return
    first = code.block() * sizes.items_per_block
    count = lesser(sizes.items - first, sizes.items_per_block)
    reads, writes, moved = list[_Range](), list[_Range](), list(operands)
    for buffer, item_bytes in zip(buffers, sizes.item_bytes, strict=True):
        copy, start = code.shared(buffer.steps * _STEP_BYTES), first * item_bytes
        own = _Range(operands[buffer.operands[0]] + start, copy, count * item_bytes, buffer.steps)
        (writes if buffer.is_written else reads).append(own)
        for number in buffer.operands:
            moved[number] = copy - start
    _fetch(code, reads)
    code.barrier()
    start, stop = first * sizes.tasks_per_item, (first + count) * sizes.tasks_per_item
    with code.loop(start + code.thread(), stop, BLOCK_THREADS) as task:
        yield task, moved
    code.barrier()
    for each in writes:
        _write_back(code, each)


class _Range(NamedTuple):
    address: Value
    copy: Value
    byte_count: Value
    steps: int

    def offsets(self, code: CudaEmitter) -> list[Value]:
        return [code.thread() * FULL_ALIGNMENT + step * _STEP_BYTES for step in range(self.steps)]


def _fetch(code: CudaEmitter, ranges: Sequence[_Range]) -> None:
    """The last vector may run past the array, but being aligned it stays within the page."""
    loaded = [
        (each, offset, _vector(each.address, lesser(offset, each.byte_count - 1 & -FULL_ALIGNMENT)))
        for each in ranges
        for offset in each.offsets(code)
    ]
    for each, offset, vector in loaded:
        code.store(each.copy, offset, vector, FULL_ALIGNMENT)


def _write_back(code: CudaEmitter, written: _Range) -> None:
    whole = written.byte_count & -FULL_ALIGNMENT
    for offset in written.offsets(code):
        with code.when(offset < whole):
            code.store(written.address, offset, _vector(written.copy, offset), FULL_ALIGNMENT)
    with code.when((offset := whole + code.thread()) < written.byte_count):
        code.store(written.address, offset, code.load(written.copy, offset, UINT8))


def _vector(base: Value, offset: Value) -> Value:
    return base.code.load(base, offset, UINT32, FULL_ALIGNMENT // UINT32.itemsize, FULL_ALIGNMENT)
