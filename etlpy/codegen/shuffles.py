"""Rearrangements of whole vectors in registers."""

from collections.abc import Sequence

from etlpy.codegen.value import Value


def transpose(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square block. Each round swaps one bit of the row and the column number."""
    block, size = list(rows), len(rows)
    bit = 1
    while bit < size:
        low = [size + lane - bit if lane & bit else lane for lane in range(size)]
        high = [lane + bit for lane in low]
        for row in range(size):
            if not row & bit:
                first, second = block[row], block[row + bit]
                block[row], block[row + bit] = (
                    first.shuffle(low, second),
                    first.shuffle(high, second),
                )
        bit *= 2
    return block
