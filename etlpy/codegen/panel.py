"""A contiguous copy of part of an operand, which spares a kernel its gathers."""

from __future__ import annotations

from etlpy.codegen.emitter import Emitter
from etlpy.codegen.shuffles import transpose
from etlpy.codegen.value import Operand, Value, lesser
from etlpy.graph.dtypes import DType
from etlpy.graph.layout import CACHE_LINE_BYTES


class Panel:
    """A row-major matrix on the stack."""

    def __init__(self, code: Emitter, dtype: DType, rows: int, columns: int) -> None:
        self._code, self.dtype, self.rows, self.columns = code, dtype, rows, columns
        self._memory = code.scratch(rows * columns * dtype.itemsize)

    def address(self, row: Value, column: Operand) -> Value:
        return self._memory + (row * self.columns + column) * self.dtype.itemsize

    def load(self, row: Value, column: Operand, lanes: int) -> Value:
        return self._code.load(self.address(row, column), 0, self.dtype, lanes, self.dtype.itemsize)

    def store(self, row: Value, column: Operand, value: Value, count: Value | None = None) -> None:
        self._code.store(self.address(row, column), 0, value, self.dtype.itemsize, count)

    def fill_from(self, source: Panel, rows: Value, columns: Value, side: int) -> None:
        """Become the transpose of another."""
        pitch = self._code.constant(source.columns * self.dtype.itemsize)
        self.fill(source._memory, pitch, rows, columns, side, alignment=self.dtype.itemsize)

    def fill(
        self,
        corner: Value,
        stride: Value,
        rows: Value,
        columns: Value,
        side: int,
        prefetching: bool = False,
        alignment: int = 1,
    ) -> None:
        """Copy contiguous columns, `stride` bytes apart, transposing blocks in registers.

        It is filled to whole blocks: with zeros below, and with the last column again to the right.
        """
        code, size = self._code, self.dtype.itemsize
        with code.loop(0, columns, side) as left, code.loop(0, rows, side) as top:
            lines = [corner + lesser(left + lane, columns - 1) * stride for lane in range(side)]
            count = lesser(rows - top, side)
            block = [
                code.load(each, top * size, self.dtype, side, alignment, count) for each in lines
            ]
            if prefetching:
                # The next strip's lines: the hardware does not follow so many columns at once.
                for line in lines:
                    code.prefetch(line + (top * size + CACHE_LINE_BYTES))
            for offset, vector in enumerate(transpose(block)):
                self.store(top + offset, left, vector)

    def repeat(self, source: Value, period: Value, length: Value, lanes: int) -> None:
        """Fill the first row with copies of `period` elements. It is overrun by up to a vector."""
        code, size = self._code, self.dtype.itemsize
        with code.loop(0, length, period) as start, code.loop(0, period, lanes) as index:
            vector = code.load(source, index * size, self.dtype, lanes, 1, period - index)
            code.store(self._memory, (start + index) * size, vector)
