"""One launch for all the boxes of a pass, such as the margins and the middle of a padded image."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, islice
from operator import itemgetter
from typing import Any

from etlpy.codegen.kernel import Kernel
from etlpy.codegen.value import Value
from etlpy.codegen.work import Pieces, Runner
from etlpy.integers import ceil_divide
from etlpy.targets.cuda import maps
from etlpy.targets.cuda.emitter import BLOCK_THREADS, CudaEmitter
from etlpy.targets.cuda.routine import CudaRoutine

# Each box has code of its own, and all their words must fit in a kernel's parameters.
_MOST_BOXES, _MOST_WORDS = 9, 480

# The design of each box with the number of its operands, and whether their blocks alternate.
Design = tuple[tuple[tuple[maps.Design, int], ...], bool]


class CudaPieces(Pieces):
    routines: Sequence[CudaRoutine]

    def load(self) -> Runner:
        kernels = [routine.kernel for routine in self.routines]
        if len(kernels) == 1 or not all(isinstance(each.design, maps.Design) for each in kernels):
            return super().load()
        words = max(kernel.template.word_count + 1 for kernel in kernels)
        if len(kernels) > (most := max(min(_MOST_BOXES, _MOST_WORDS // words), 1)):
            starts = range(0, len(kernels), most)
            groups = [
                CudaPieces(self.routines[n : n + most], self.picks[n : n + most]) for n in starts
            ]
            return Pieces(groups, [range(1 + max(map(max, self.picks)))] * len(groups)).load()
        blocks = [ceil_divide(routine.threads, BLOCK_THREADS) for routine in self.routines]
        # Boxes of one size are often interleaved in memory, and then share it through the cache.
        design = tuple((each.design, len(each.operands)) for each in kernels), len(set(blocks)) == 1
        sizes = tuple(accumulate(blocks)), tuple(each.sizes for each in kernels)
        kernel = Kernel(_emit, design, sizes, [x for each in kernels for x in each.operands])
        launch = CudaRoutine(self.summary, kernel, sum(blocks) * BLOCK_THREADS).load()
        pick = itemgetter(*(place for places in self.picks for place in places))
        return lambda operands: launch(pick(operands))


def _emit(code: CudaEmitter, design: Design, sizes: Any, operands: list[Value]) -> None:
    (boxes, alternates), (ends, box_sizes), remaining = design, sizes, iter(operands)
    block, starts = code.block(), (code.constant(0), *ends)
    for number, (box, count) in enumerate(boxes):
        if alternates:
            is_own, own = block % len(boxes) == number, block // len(boxes)
        else:
            is_own, own = (starts[number] <= block) & (block < ends[number]), block - starts[number]
        with code.when(is_own):
            thread = own * BLOCK_THREADS + code.thread()
            maps.emit_thread(box, box_sizes[number], list(islice(remaining, count)), thread)
