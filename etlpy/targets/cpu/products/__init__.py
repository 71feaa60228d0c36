"""Picks the kernel for a product or a convolution, by the shape of its matrices."""

from etlpy.codegen.work import Work
from etlpy.targets.cpu import windows
from etlpy.targets.cpu.products import dots, tiles
from etlpy.targets.cpu.products.matrices import Matrices
from etlpy.targets.cpu.routine import CpuRoutine

# For so few kernels, packing the patches of long rows costs more than it saves.
_FEW_KERNELS, _LONG_ROW = 8, 12
# So small a window stays in registers, and pixels so few elements apart share most of their loads.
_SMALL_WINDOW, _NEAR_PIXELS = 32, 4


def lower_product(work: Work, vectorised: bool) -> CpuRoutine:
    matrices = Matrices.of(work)
    if vectorised and dots.suits(matrices):
        return dots.lower(work, matrices)
    return tiles.lower(work, matrices, vectorised)


def lower_convolution(work: Work, vectorised: bool) -> CpuRoutine:
    matrices = Matrices.of(work)
    if not vectorised or matrices.is_across_batch or _is_thin(matrices):
        return windows.lower(work, vectorised)
    return lower_product(work, vectorised)


def _is_thin(matrices: Matrices) -> bool:
    rows, depth = matrices.shape[-2], matrices.contraction.depth
    if matrices.swapped:
        # The images are the right factor.
        return rows == 1 or (rows <= _FEW_KERNELS and matrices.right.lines[-1] >= _LONG_ROW)
    pitch = abs(matrices.left.tracks[0].lines[-1]) // matrices.factors[0].dtype.itemsize
    return depth <= _SMALL_WINDOW and pitch <= _NEAR_PIXELS
