"""Picks the kernel for a product or a convolution, by the shape of its matrices."""

from etlpy.codegen.work import Work
from etlpy.targets.cpu import dots, products, windows
from etlpy.targets.cpu.matrices import Matrices
from etlpy.targets.cpu.routine import CpuRoutine

# With fewer rows, packing the patches of a convolution takes longer than multiplying them.
_FEWEST_ROWS = 5


def lower_product(work: Work, vectorised: bool) -> CpuRoutine:
    matrices = Matrices.of(work)
    if vectorised and dots.suits(matrices):
        return dots.lower(work, matrices)
    return products.lower(work, matrices, vectorised)


def lower_convolution(work: Work, vectorised: bool) -> CpuRoutine:
    matrices = Matrices.of(work)
    if not vectorised or matrices.is_across_batch or matrices.shape[-2] < _FEWEST_ROWS:
        return windows.lower(work, vectorised)
    return products.lower(work, matrices, vectorised)
