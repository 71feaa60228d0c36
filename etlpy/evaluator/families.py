"""Each family's candidates, in the order of preference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from etlpy import thresholds
from etlpy.codegen.work import Factors, Routine, Work
from etlpy.evaluator.impl import Impl
from etlpy.graph.dtypes import FLOAT32, DType, part_of
from etlpy.graph.layout import CPU, Layout
from etlpy.graph.node import Node
from etlpy.targets.cpu import blas, ufuncs
from etlpy.targets.cpu import maps as cpu_maps
from etlpy.targets.cpu import products as cpu_products
from etlpy.targets.cpu import rows as cpu_rows
from etlpy.targets.cuda import cublas, cudnn
from etlpy.targets.cuda import maps as cuda_maps
from etlpy.targets.cuda import products as cuda_products
from etlpy.targets.cuda import rows as cuda_rows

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


def factors_of(node: Node, *layouts: Layout) -> Factors:
    """The matrices of a product whose operands are laid out so, or are packed by default."""
    assert node.operation.factors is not None
    packed = (Layout.packed(each.shape, each.dtype, CPU) for each in node.operands)
    return node.operation.factors(*(layouts or packed), **node.keywords)


def _needs_dtype(node: Node, dtypes: tuple[DType, ...]) -> str | None:
    if node.dtype in dtypes:
        return None
    *others, last = map(str, dtypes)
    return f"it computes in {', '.join(others)} or {last}, not {node.dtype}"


def _cublas_obstacle(node: Node) -> str | None:
    empty = None if factors_of(node).depth else "the inner axis is empty"
    return _needs_dtype(node, cublas.DTYPES) or empty or cublas.obstacle()


def _cudnn_obstacle(node: Node) -> str | None:
    if any(operand.dtype != node.dtype for operand in node.operands):
        return "its operands must have one dtype"
    if node.size > cudnn.MOST_ELEMENTS:
        return f"it takes at most {cudnn.MOST_ELEMENTS:,} elements"
    return _needs_dtype(node, cudnn.DTYPES) or cudnn.obstacle()


def _small_product(node: Node, device: str) -> str | None:
    factors = factors_of(node)
    rows, depth, columns = factors.rows, factors.depth, factors.columns
    if device == CPU:
        limit = thresholds.BLAS_PRODUCT_SIZE
    elif part_of(node.dtype) == FLOAT32:
        limit = thresholds.CUBLAS_PRODUCT_SIZE
    else:
        limit = thresholds.TENSOR_CORE_PRODUCT_SIZE
    # A tile has nothing to fill its lanes with, or to share out, in a few long dot products.
    slender = depth > thresholds.TILE_DEPTH_PER_COLUMN * columns
    if rows * depth * columns >= limit or slender:
        return None
    return f"products of {rows} x {depth} by {depth} x {columns} are small"


_STD_MAP = partial(cpu_maps.lower, vectorised=False)
_VEC_MAP = Candidate(Impl.VEC, partial(cpu_maps.lower, vectorised=True), fuses=True)
_CUDA_MAP = Candidate(Impl.CUDA, cuda_maps.lower, fuses=True)

# It belongs to no family, since it runs only where there is nothing to choose from.
NUMPY_UFUNC = Candidate(Impl.NUMPY, ufuncs.lower)

FAMILIES: dict[str, tuple[Candidate, ...]] = {
    "elementwise": (_CUDA_MAP, _VEC_MAP, Candidate(Impl.STD, _STD_MAP, fuses=True)),
    "bias_add": (
        _CUDA_MAP,
        Candidate(
            Impl.CUDNN, cudnn.lower_bias_add, obstacle=_cudnn_obstacle, accepts=cudnn.accepts
        ),
        _VEC_MAP,
        Candidate(Impl.STD, _STD_MAP),
    ),
    "sum": (
        Candidate(Impl.CUDA, cuda_rows.lower, fuses=True),
        Candidate(Impl.VEC, partial(cpu_rows.lower, vectorised=True), fuses=True),
        Candidate(Impl.STD, partial(cpu_rows.lower, vectorised=False), fuses=True),
    ),
    "gemm": (
        Candidate(
            Impl.CUBLAS,
            cublas.lower,
            obstacle=_cublas_obstacle,
            stands_aside=partial(_small_product, device=Impl.CUBLAS.device),
            accepts=Layout.suits_blas,
        ),
        Candidate(Impl.CUDA, cuda_products.lower, fuses=True),
        Candidate(
            Impl.BLAS,
            blas.lower,
            obstacle=partial(_needs_dtype, dtypes=blas.DTYPES),
            stands_aside=partial(_small_product, device=CPU),
            accepts=Layout.suits_blas,
        ),
        Candidate(Impl.VEC, partial(cpu_products.lower, vectorised=True), fuses=True),
        Candidate(Impl.STD, partial(cpu_products.lower, vectorised=False)),
    ),
}


def member(family: str, impl: Impl) -> Candidate | None:
    return next((candidate for candidate in FAMILIES[family] if candidate.impl is impl), None)
