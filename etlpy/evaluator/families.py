"""Each family's candidates, in the order of preference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType

from etlpy import thresholds
from etlpy.codegen.calls import Binding
from etlpy.codegen.work import Routine, Work
from etlpy.evaluator.impl import Impl
from etlpy.graph.dtypes import FLOAT32, DType, part_of
from etlpy.graph.layout import Layout
from etlpy.graph.node import Node
from etlpy.targets.cpu import attention as cpu_attention
from etlpy.targets.cpu import host
from etlpy.targets.cpu import maps as cpu_maps
from etlpy.targets.cpu import products as cpu_products
from etlpy.targets.cpu import rows as cpu_rows
from etlpy.targets.cpu import scatters as cpu_scatters
from etlpy.targets.cpu import windows as cpu_windows
from etlpy.targets.cpu.libraries import blas, calls, patches
from etlpy.targets.cuda import attention as cuda_attention
from etlpy.targets.cuda import inversion as cuda_inversion
from etlpy.targets.cuda import maps as cuda_maps
from etlpy.targets.cuda import products as cuda_products
from etlpy.targets.cuda import rows as cuda_rows
from etlpy.targets.cuda import scatters as cuda_scatters
from etlpy.targets.cuda import windows as cuda_windows
from etlpy.targets.cuda.libraries import attention as cudnn_attention
from etlpy.targets.cuda.libraries import bias as cudnn_bias
from etlpy.targets.cuda.libraries import convolution as cudnn_convolution
from etlpy.targets.cuda.libraries import fourier as cufft
from etlpy.targets.cuda.libraries import pooling as cudnn_pooling
from etlpy.targets.cuda.libraries import products as cublas
from etlpy.targets.cuda.libraries import softmax as cudnn_softmax
from etlpy.targets.cuda.libraries import solvers as cusolver
from etlpy.targets.cuda.libraries.loading import needs_dtype

# Gives a reason against a candidate for a node, or None.
Objection = Callable[[Node], str | None]


@dataclass(frozen=True)
class Candidate:
    impl: Impl
    lower: Callable[[Work], Routine] | None = None
    fuses: bool = False
    """Whether it shares a kernel with its neighbours."""
    obstacle: Objection = lambda node: None
    """Why it is impossible."""
    stands_aside: Objection = lambda node: None
    """Why a later candidate is the better default."""
    accepts: Callable[[Layout], bool] | None = None
    """For a library: the layouts that it takes, in the result's dtype. The rest are copied."""
    factor_dtype: Callable[[Node], DType] = lambda node: node.dtype
    """For a library's product: the dtype in which it takes the factors instead."""
    bind: Callable[[Node, Sequence[Layout]], Binding] | None = None
    """In place of `lower`, for a library that takes the node's result and operands whole."""
    takes_composites: bool = False
    """Whether `obstacle` and `bind` get a composite, in place of the nodes of its definition."""


def _needs_blas_dtype(node: Node) -> str | None:
    return needs_dtype(node.dtype, tuple(map(str, blas.DTYPES)))


def _small_product(node: Node, limit: int) -> str | None:
    (*_, rows, columns), (depth,), *_ = node.nests[0]
    if rows * depth * columns >= limit:
        return None
    return f"products of {rows} x {depth} by {depth} x {columns} are small"


def streams_its_factors(product: Node) -> bool:
    """Whether it reuses so little of what it reads that a reduction serves the GPU best."""
    (*_, rows, columns), (depth,), *_ = product.nests[0]
    if min(rows, columns) == 1:
        return max(rows, depth, columns) > thresholds.THIN_SIDE
    return max(rows, columns) <= thresholds.SUMMED_SIDE and _is_deep(depth, columns)


def _is_deep(depth: int, columns: int) -> bool:
    """A tile has nothing to fill its lanes with, or to share out, in a few long dot products."""
    return depth > thresholds.TILE_DEPTH_PER_COLUMN * columns


def _cublas_is_slower(node: Node) -> str | None:
    (*_, rows, columns), (depth,), *_ = node.nests[0]
    is_thin = max(depth, min(rows, columns)) <= thresholds.THIN_SIDE
    if is_thin or depth <= thresholds.SHALLOW_DEPTH or streams_its_factors(node):
        return f"products of {rows} x {depth} by {depth} x {columns} wait for memory"
    if _is_deep(depth, columns):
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


def _cudnn_composite(module: ModuleType) -> Candidate:
    return Candidate(Impl.CUDNN, obstacle=module.obstacle, bind=module.bind, takes_composites=True)


_MAPS = _own(cuda_maps.lower, cpu_maps.lower, fuses=True, std_fuses=True)
_ROWS = _own(cuda_rows.lower, cpu_rows.lower, fuses=True, std_fuses=True)
_CUDA_BIAS, *_CPU_BIASES = _own(cuda_maps.lower, cpu_maps.lower, fuses=True)
_CUDA_PRODUCT, *_CPU_PRODUCTS = _own(cuda_products.lower, cpu_products.lower_product, fuses=True)
_CUBLAS = Candidate(
    Impl.CUBLAS,
    cublas.lower,
    obstacle=cublas.obstacle,
    stands_aside=_cublas_is_slower,
    factor_dtype=cublas.factor_dtype,
    accepts=Layout.suits_blas,
)
_PRODUCTS = (
    _CUBLAS,
    _CUDA_PRODUCT,
    replace(_CUBLAS, impl=Impl.TF32, lower=partial(cublas.lower, tf32=True)),
    Candidate(
        Impl.BLAS,
        blas.lower,
        obstacle=_needs_blas_dtype,
        stands_aside=_blas_is_slower,
        accepts=Layout.suits_blas,
    ),
    *_CPU_PRODUCTS,
)
_CUDNN_CONVOLUTION = Candidate(
    Impl.CUDNN,
    obstacle=cudnn_convolution.obstacle,
    stands_aside=cudnn_convolution.is_slower,
    bind=cudnn_convolution.bind,
)
_CONVOLUTIONS = (
    _CUDNN_CONVOLUTION,
    *_own(cuda_windows.lower, cpu_products.lower_convolution, fuses=True),
    replace(_CUDNN_CONVOLUTION, impl=Impl.TF32, bind=partial(cudnn_convolution.bind, tf32=True)),
    Candidate(Impl.BLAS, patches.lower_blas, obstacle=_needs_blas_dtype),
    Candidate(Impl.FFT, patches.lower_fft, obstacle=_needs_blas_dtype),
)

FAMILIES: dict[str, tuple[Candidate, ...]] = {
    "elementwise": _MAPS,
    "bias_add": (
        _CUDA_BIAS,
        Candidate(
            Impl.CUDNN, cudnn_bias.lower, obstacle=cudnn_bias.obstacle, accepts=cudnn_bias.accepts
        ),
        *_CPU_BIASES,
    ),
    "transpose": _MAPS,
    "sum": _ROWS,
    "softmax": (*_ROWS, _cudnn_composite(cudnn_softmax)),
    "gemm": _PRODUCTS,
    "dot": _PRODUCTS,
    "outer": _PRODUCTS,
    "conv": _CONVOLUTIONS,
    "conv_multi": _CONVOLUTIONS,
    "conv4": _CONVOLUTIONS,
    "pool": (
        *_own(cuda_windows.lower, cpu_windows.lower, fuses=True),
        _cudnn_composite(cudnn_pooling),
    ),
    "embedding": _own(cuda_scatters.lower, cpu_scatters.lower, fuses=False),
    "scatter": (
        Candidate(Impl.CUDA, cuda_inversion.lower),
        Candidate(Impl.NUMPY, calls.lower, accepts=calls.is_aligned),
    ),
    "attention": (
        Candidate(
            Impl.CUDNN,
            obstacle=cudnn_attention.obstacle,
            stands_aside=cudnn_attention.is_slower,
            bind=cudnn_attention.bind,
        ),
        *_own(cuda_attention.lower, cpu_attention.lower, fuses=True),
    ),
    "fft": (
        Candidate(Impl.CUFFT, obstacle=cufft.obstacle, bind=cufft.bind),
        Candidate(Impl.FFT, calls.lower, accepts=calls.is_aligned),
    ),
    "linalg": (
        Candidate(Impl.CUSOLVER, obstacle=cusolver.obstacle, bind=cusolver.bind),
        Candidate(Impl.BLAS, calls.lower, accepts=calls.is_aligned),
    ),
}


def member(family: str, impl: Impl) -> Candidate | None:
    return next((candidate for candidate in FAMILIES[family] if candidate.impl is impl), None)
