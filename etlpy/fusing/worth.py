"""Whether fusing pays.

The times are estimates from sizes, dtypes and layouts. Measuring them would let the load on the
machine decide which library computes a value, and so its last bits.
"""

from functools import lru_cache
from math import prod

from etlpy import thresholds
from etlpy.evaluator.hints import strip_hints
from etlpy.graph.dtypes import FLOAT64, arithmetic
from etlpy.graph.node import TENSOR, Node, walk
from etlpy.graph.ordering import memory_order
from etlpy.graph.structural import CONCATENATE, RESHAPE, VIEW
from etlpy.targets.cpu.libraries import blas

# Within the nearer caches, and beyond them.
_BYTES_A_NANOSECOND, _CACHED_BYTES = (100, 40), 4 << 20

# The rest are nanoseconds. These are for one of NumPy's calls, and for each of its inner loops.
_CALL, _INNER_LOOP = 600, 10
# What a quicker twin of a function of NumPy saves on each element.
TWIN_NANOSECONDS = 1
# What NumPy spends on each matrix of a stack that it passes to BLAS.
BLAS_CALL_NANOSECONDS = 20
# For each byte and each unit of an operation's cost, in vectors.
_VECTOR = 0.003
# For each element that NumPy takes by itself: in a plain loop, converted from a 16-bit float in
# software, and through a costly complex function.
_PLAIN, _HALF, _COMPLEX = 0.5, 2, 25
# The same for the functions that have no vectors: of integers, of floats and of doubles.
_INTEGER_LOOPS = {
    "where": 1,
    **dict.fromkeys(("floor_divide", "remainder", "fmod", "power", "cumsum", "cumprod"), 1.5),
    **dict.fromkeys(("gcd", "lcm"), 6),
}
_FLOAT_LOOPS = {
    "where": 1,
    **dict.fromkeys(("sign", "copysign"), 0.5),
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor", "logical_not"), 0.6),
    **dict.fromkeys(("fabs", "deg2rad", "rad2deg", "heaviside", "spacing", "prod"), 1.2),
    **dict.fromkeys(("cumsum", "cumprod", "modf_fraction", "frexp_mantissa"), 2),
    **dict.fromkeys(("nextafter", "hypot"), 3),
    **dict.fromkeys(("floor_divide", "remainder", "fmod", "erf", "float_power"), 6),
    **dict.fromkeys(("logaddexp", "logaddexp2"), 12),
}
_DOUBLE_LOOPS = _FLOAT_LOOPS | dict.fromkeys(("sin", "cos"), 7)


@lru_cache(thresholds.CACHE_ENTRIES)
def saved_nanoseconds(root: Node) -> float:
    """What a kernel for this graph gains over a call of NumPy for each of its operations."""
    nodes = list(walk(strip_hints(root)[0]))
    calls = [each for each in nodes if each.operands and not _is_free(each)]
    arrays = [root, *(each for each in nodes if each.operation is TENSOR)]
    kernel = _moving(arrays) + sum(map(_computing, calls))
    # Whatever the machine, so that its cores decide no last bits either.
    threads = 2
    return sum(map(_in_numpy, calls)) - kernel / threads - thresholds.FUSED_KERNEL_NANOSECONDS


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


def _is_free(node: Node) -> bool:
    """NumPy copies nothing for a view, but it does to repeat elements."""
    if node.operation is RESHAPE:
        return not any(each.size < node.size for each in walk(node) if each.operation is TENSOR)
    return node.operation is VIEW or (
        node.operation.name == "astype" and len({*node.signature}) == 1
    )


def _moving(arrays: list[Node]) -> float:
    byte_count = sum(each.size * each.dtype.itemsize for each in arrays)
    return byte_count / _BYTES_A_NANOSECOND[byte_count > _CACHED_BYTES]


def _steps(node: Node) -> int:
    """Its elements, or for a product its multiplications."""
    return node.size * (prod(node.nests[0].inner) if node.operation.nests else 1)


def _computing(node: Node) -> float:
    return _steps(node) * arithmetic(node.dtype).itemsize * node.operation.cost * _VECTOR


def _in_numpy(node: Node) -> float:
    if node.operation.symbol == "@" and node.dtype in blas.DTYPES:
        return _CALL + prod(node.nests[0].outer[:-2]) * BLAS_CALL_NANOSECONDS + node.size * _PLAIN
    arrays = [node, *(each for each in node.operands if each.shape)]
    widest = max(arrays, key=lambda each: each.size)
    in_vectors = _moving(arrays) + _computing(node)
    singly = max(widest.size, _steps(node)) * _one_by_one(node)
    # A concatenation copies each of its operands in turn.
    parts = node.operands if node.operation is CONCATENATE else [widest]
    loops = sum(part.size / _inner_extent(node, part) for part in parts if part.size)
    return _CALL + max(in_vectors, singly) + loops * _INNER_LOOP


def _one_by_one(node: Node) -> float:
    """For each element, if NumPy has no vectors for it."""
    if not (node.operation.formula or node.operation.fold or node.operation.nests):
        return _PLAIN * (node.operation is RESHAPE)
    dtype, name = node.signature[0], node.operation.name
    if dtype.kind == "c":
        return _COMPLEX if node.operation.cost >= thresholds.STORED_COST else _PLAIN
    loops = _INTEGER_LOOPS if dtype.kind in "biu" else _FLOAT_LOOPS
    loops = _DOUBLE_LOOPS if dtype == FLOAT64 else loops
    pairs = zip(node.operands, node.signature, strict=False)
    converts = any(each.shape and each.dtype != wanted for each, wanted in pairs)
    is_plain = converts or bool(node.operation.nests) or any(map(_has_gaps, node.operands))
    is_half = any(each.dtype != arithmetic(each.dtype) for each in (node, *node.operands))
    return loops.get(name, 0) + is_plain * _PLAIN + is_half * _HALF


def _has_gaps(node: Node) -> bool:
    """Whether NumPy's vectors cannot step through it."""
    if node.operation is not TENSOR or not node.shape:
        return False
    layout = node.layout
    step = min((each for each in layout.strides if each), key=abs, default=layout.dtype.itemsize)
    return step != layout.dtype.itemsize or layout.element_alignment < layout.dtype.itemsize


def _inner_extent(node: Node, widest: Node) -> int:
    """The elements that one of NumPy's inner loops takes."""
    arrays = [each for each in node.operands if each.size > 1]
    order = [axis for axis in memory_order(widest) if widest.shape[axis] > 1]
    is_one_run = node.size == 1 or all(
        each.shape == node.shape
        and memory_order(each) == memory_order(node)
        and (each.operands or each.layout.is_dense)
        for each in arrays
    )
    return widest.size if is_one_run or not order else widest.shape[order[-1]]
