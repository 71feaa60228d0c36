"""Each family's candidates, in the order of preference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from etlpy import thresholds
from etlpy.codegen.contraction import as_result
from etlpy.codegen.work import Routine, Work
from etlpy.evaluator.impl import Impl
from etlpy.graph.dtypes import FLOAT32, DType, part_of
from etlpy.graph.layout import CPU, Layout
from etlpy.graph.node import Node
from etlpy.targets.cpu import attention as cpu_attention
from etlpy.targets.cpu import blas, calls, contractions, host, patches, ufuncs
from etlpy.targets.cpu import maps as cpu_maps
from etlpy.targets.cpu import rows as cpu_rows
from etlpy.targets.cpu import scatters as cpu_scatters
from etlpy.targets.cpu import windows as cpu_windows
from etlpy.targets.cuda import attention as cuda_attention
from etlpy.targets.cuda import cublas, cudnn
from etlpy.targets.cuda import inversion as cuda_inversion
from etlpy.targets.cuda import maps as cuda_maps
from etlpy.targets.cuda import products as cuda_products
from etlpy.targets.cuda import rows as cuda_rows
from etlpy.targets.cuda import scatters as cuda_scatters
from etlpy.targets.cuda import windows as cuda_windows

# Gives a reason against a candidate for a node, or None.
Objection = Callable[[Node], str | None]


@dataclass(frozen=True)
class Candidate:
    impl: Impl
    lower: Callable[[Work], Routine]
    fuses: bool = False
    """Whether it shares a kernel with its neighbours."""
    obstacle: Objection = lambda node: None
    """Why it is impossible."""
    stands_aside: Objection = lambda node: None
    """Why a later candidate is the better default."""
    accepts: Callable[[Layout], bool] | None = None
    """For a library: the layouts that it takes, in the result's dtype. The rest are copied."""


def _needs_dtype(node: Node, dtypes: tuple[DType, ...]) -> str | None:
    if node.dtype in dtypes:
        return None
    *others, last = map(str, dtypes)
    return f"it computes in {', '.join(others)} or {last}, not {node.dtype}"


def _cublas_obstacle(node: Node) -> str | None:
    (nest,) = node.nests
    if not nest.inner[0]:
        return "the inner axis is empty"
    if node.size and not as_result(Layout.packed(node.shape, node.dtype, CPU), nest).suits_blas():
        return "the last axis of the result is one of the batch"
    return _needs_dtype(node, cublas.DTYPES) or cublas.obstacle()


def _cudnn_obstacle(node: Node) -> str | None:
    if any(operand.dtype != node.dtype for operand in node.operands):
        return "its operands must have one dtype"
    if node.size > cudnn.MOST_ELEMENTS:
        return f"it takes at most {cudnn.MOST_ELEMENTS:,} elements"
    return _needs_dtype(node, cudnn.DTYPES) or cudnn.obstacle()


def _small_product(node: Node, limit: int) -> str | None:
    (*_, rows, columns), (depth,), *_ = node.nests[0]
    if rows * depth * columns >= limit:
        return None
    return f"products of {rows} x {depth} by {depth} x {columns} are small"


def _cublas_is_slower(node: Node) -> str | None:
    (*_, columns), (depth,), *_ = node.nests[0]
    # A tile has nothing to fill its lanes with, or to share out, in a few long dot products.
    if depth > thresholds.TILE_DEPTH_PER_COLUMN * columns:
        return None
    if part_of(node.dtype) == FLOAT32:
        return _small_product(node, thresholds.CUBLAS_PRODUCT_SIZE)
    return _small_product(node, thresholds.TENSOR_CORE_PRODUCT_SIZE)


def _blas_is_slower(node: Node) -> str | None:
    (*_, rows, columns), (depth,), *_ = node.nests[0]
    # VEC shares out the result among threads, and never the inner axis.
    if depth >= thresholds.BLAS_DEPTH and node.size <= thresholds.BLAS_DEPTH:
        return None
    limit = thresholds.BLAS_PRODUCT_SIZES[host.processor().vector_bytes >= 64]
    # A product with a vector takes as long as one with a thin matrix: it waits for memory.
    return _small_product(node, limit // (32 if min(rows, columns) == 1 else 1))


def _own(
    cuda: Callable[[Work], Routine],
    cpu: Callable[..., Routine],
    fuses: bool,
    std_fuses: bool = False,
) -> tuple[Candidate, Candidate, Candidate]:
    """CUDA, VEC and STD."""
    return (
        Candidate(Impl.CUDA, cuda, fuses),
        Candidate(Impl.VEC, partial(cpu, vectorised=True), fuses),
        Candidate(Impl.STD, partial(cpu, vectorised=False), std_fuses),
    )


_needs_blas_dtype = partial(_needs_dtype, dtypes=blas.DTYPES)
_MAPS = _own(cuda_maps.lower, cpu_maps.lower, fuses=True, std_fuses=True)
_ROWS = _own(cuda_rows.lower, cpu_rows.lower, fuses=True, std_fuses=True)
_CUDA_BIAS, *_CPU_BIASES = _own(cuda_maps.lower, cpu_maps.lower, fuses=True)
_CUDA_PRODUCT, *_CPU_PRODUCTS = _own(cuda_products.lower, contractions.lower_product, fuses=True)
_PRODUCTS = (
    Candidate(
        Impl.CUBLAS,
        cublas.lower,
        obstacle=_cublas_obstacle,
        stands_aside=_cublas_is_slower,
        accepts=Layout.suits_blas,
    ),
    _CUDA_PRODUCT,
    Candidate(
        Impl.BLAS,
        blas.lower,
        obstacle=_needs_blas_dtype,
        stands_aside=_blas_is_slower,
        accepts=Layout.suits_blas,
    ),
    *_CPU_PRODUCTS,
)
_CONVOLUTIONS = (
    *_own(cuda_windows.lower, contractions.lower_convolution, fuses=True),
    Candidate(Impl.BLAS, patches.lower_blas, obstacle=_needs_blas_dtype),
    Candidate(Impl.FFT, patches.lower_fft, obstacle=_needs_blas_dtype),
)

# It belongs to no family, since it runs only where there is nothing to choose from.
NUMPY_UFUNC = Candidate(Impl.NUMPY, ufuncs.lower)

FAMILIES: dict[str, tuple[Candidate, ...]] = {
    "elementwise": _MAPS,
    "bias_add": (
        _CUDA_BIAS,
        Candidate(
            Impl.CUDNN, cudnn.lower_bias_add, obstacle=_cudnn_obstacle, accepts=cudnn.accepts
        ),
        *_CPU_BIASES,
    ),
    "transpose": _MAPS,
    "sum": _ROWS,
    "softmax": _ROWS,
    "gemm": _PRODUCTS,
    "dot": _PRODUCTS,
    "outer": _PRODUCTS,
    "conv": _CONVOLUTIONS,
    "conv_multi": _CONVOLUTIONS,
    "conv4": _CONVOLUTIONS,
    "pool": _own(cuda_windows.lower, cpu_windows.lower, fuses=True),
    "embedding": _own(cuda_scatters.lower, cpu_scatters.lower, fuses=False),
    "scatter": (
        Candidate(Impl.CUDA, cuda_inversion.lower),
        Candidate(Impl.NUMPY, calls.lower, accepts=calls.is_aligned),
    ),
    "attention": _own(cuda_attention.lower, cpu_attention.lower, fuses=True),
    "fft": (Candidate(Impl.FFT, calls.lower, accepts=calls.is_aligned),),
    "linalg": (Candidate(Impl.BLAS, calls.lower, accepts=calls.is_aligned),),
}


def member(family: str, impl: Impl) -> Candidate | None:
    return next((candidate for candidate in FAMILIES[family] if candidate.impl is impl), None)
