"""How the CPU avoids gathers: shuffles for short steps, and contiguous copies on the stack."""

from __future__ import annotations

from etlpy.codegen.access import Access, Pattern
from etlpy.codegen.shuffles import transpose
from etlpy.codegen.value import Operand, Value, lesser
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CACHE_LINE_BYTES, Layout
from etlpy.targets.cpu.emitter import CpuEmitter

_MOST_STEP = 4


def access_along(layout: Layout, axis: int) -> Access:
    access = Access.along(layout, axis)
    step, misfit = divmod(layout.strides[axis], layout.dtype.itemsize)
    is_short = access.pattern is Pattern.STRIDED and not misfit and abs(step) <= _MOST_STEP
    return access._replace(step=step) if is_short else access


class Panel:
    """A row-major matrix on the stack."""

    def __init__(self, code: CpuEmitter, dtype: DType, rows: int, columns: int) -> None:
        self._code, self._dtype, self._columns = code, dtype, columns
        self._memory = code.scratch(rows * columns * dtype.itemsize)

    def address(self, row: Value, column: Operand) -> Value:
        return self._memory + (row * self._columns + column) * self._dtype.itemsize

    def fill(
        self,
        corner: Value,
        stride: Value,
        rows: Value,
        columns: Value,
        side: int,
        prefetching: bool = False,
    ) -> None:
        """Copy contiguous columns, `stride` bytes apart, transposing blocks in registers.

        It is filled to whole blocks: with zeros below, and with the last column again to the right.
        """
        code, size = self._code, self._dtype.itemsize
        with code.loop(0, columns, side) as left, code.loop(0, rows, side) as top:
            lines = [corner + lesser(left + lane, columns - 1) * stride for lane in range(side)]
            count = lesser(rows - top, side)
            block = [code.load(line, top * size, self._dtype, side, 1, count) for line in lines]
            if prefetching:
                # The next strip's lines: the hardware does not follow so many columns at once.
                for line in lines:
                    code.prefetch(line + (top * size + CACHE_LINE_BYTES))
            for offset, vector in enumerate(transpose(block)):
                code.store(self.address(top + offset, left), 0, vector)

    def repeat(self, source: Value, period: Value, length: Value, lanes: int) -> None:
        """Fill the first row with copies of `period` elements. It is overrun by up to a vector."""
        code, size = self._code, self._dtype.itemsize
        with code.loop(0, length, period) as start, code.loop(0, period, lanes) as index:
            vector = code.load(source, index * size, self._dtype, lanes, 1, period - index)
            code.store(self._memory, (start + index) * size, vector)
