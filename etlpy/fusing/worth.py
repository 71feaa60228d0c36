"""Whether fusing is allowed, and whether it pays.

The times are estimates from sizes and dtypes. Measuring them would let the load on the machine
decide which library computes a value, and so its last bits.
"""

from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any

import numpy as np

from etlpy import thresholds
from etlpy.graph.dtypes import arithmetic
from etlpy.graph.node import TENSOR, Node, walk

# NumPy converts a 16-bit float in software, which takes as long as moving so many bytes.
_HALF_BYTES = 100
_BYTES_A_NANOSECOND, _COST_OF_A_PASS = 45, 8
_SCALAR_NANOSECONDS = 0.5
# NumPy calls the C library for each element of these, and of any costly complex function.
# A kernel saves about so many nanoseconds on each call.
_FLOAT_CALLS = {
    "float_power": 5,
    "floor_divide": 5,
    "fmod": 5,
    "hypot": 2.5,
    "logaddexp": 10,
    "logaddexp2": 10,
    "remainder": 5,
}
_DOUBLE_CALLS = _FLOAT_CALLS | {"cos": 5, "sin": 5}
_COMPLEX_CALL = 12


def _error_state() -> ContextVar[Any]:
    """Reading the variable that `errstate` sets is ten times as quick as `geterr`."""
    before = copy_context()
    with np.errstate(all="ignore"):
        return next(key for key, value in copy_context().items() if before.get(key) is not value)


_current_errors = _error_state().get


def errors_are_watched() -> bool:
    """Kernels do not notice floating-point errors, so then NumPy must do the work."""
    return _are_watched(_current_errors())


@lru_cache(16)
def _are_watched(_: object) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())


@lru_cache(thresholds.CACHE_ENTRIES)
def numpy_nanoseconds(node: Node) -> float:
    """Roughly what NumPy takes for the root of a graph, or for the reduction just beneath it."""
    arrays = [each for each in (node, *node.operands) if each.shape] or [node]
    if node.reduction_depth and not node.is_reduction and node.size < thresholds.FUSED_ELEMENTS:
        return max(map(numpy_nanoseconds, node.operands), default=0)
    width = max(x.dtype.itemsize if x.dtype == arithmetic(x.dtype) else _HALF_BYTES for x in arrays)
    # The costlier a function is, the less of it NumPy has vectorised.
    passes = 1 + (node.operation.cost / _COST_OF_A_PASS) ** 1.5
    each_element = (
        width * passes / _BYTES_A_NANOSECOND + _has_no_vectors(node) * _SCALAR_NANOSECONDS
    )
    return max(each.size for each in arrays) * max(each_element, _call_nanoseconds(node))


def _call_nanoseconds(node: Node) -> float:
    operation, dtype = node.operation, node.dtype
    if dtype.kind == "c":
        has_kernel = operation.formula is not None and operation.takes_complex
        return _COMPLEX_CALL if has_kernel and operation.cost >= _COST_OF_A_PASS else 0
    calls = _DOUBLE_CALLS if dtype == np.float64 else _FLOAT_CALLS
    return calls.get(operation.name, 0) if dtype.kind == "f" else 0


def _has_no_vectors(node: Node) -> bool:
    """NumPy goes element by element to choose, to convert, and over memory with gaps."""
    converts = any(
        x.shape and x.dtype != y for x, y in zip(node.operands, node.signature, strict=False)
    )
    has_gaps = any(x.operation is TENSOR and not x.layout.is_dense for x in node.operands)
    return node.operation.name == "where" or converts or has_gaps


@lru_cache(thresholds.CACHE_ENTRIES)
def is_quick_to_repeat(root: Node) -> bool:
    """Whether it is a little arithmetic on far smaller arrays, as differences of all pairs are."""
    nodes = list(walk(root))
    read = sum(each.layout.span[1] - each.layout.span[0] for each in nodes if not each.operands)
    cost = sum(each.operation.cost for each in nodes if each.operands)
    is_plain = all(each.operation.formula for each in nodes if each.operands)
    return (
        is_plain and cost < thresholds.STORED_COST and 4 * read <= root.size * root.dtype.itemsize
    )


def kernel_nanoseconds(node: Node) -> float:
    """The same for one kernel that gives this value, with the Python around it."""
    return (
        thresholds.FUSED_KERNEL_NANOSECONDS
        + node.size * node.dtype.itemsize / _BYTES_A_NANOSECOND / 2
    )
