"""What is measured: formulas over an array namespace `xp`, and the operands they are given.

Formulas are named functions, not lambdas, so that a case can be sent to another process.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

Array = Any  # of whichever library is being timed
Shape = tuple[int, ...]

FLOATS = ("float32", "float64")
BEYOND_CACHE_BYTES = 2**28  # of each operand


@dataclass(frozen=True)
class Case:
    group: str
    formula: Callable[..., Any]
    operand_shapes: tuple[Shape, ...]
    shape: Shape
    dtype: str
    flops: int = 0  # counted for matrix products only
    in_place: bool = False  # the destination is the first operand

    @property
    def name(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, shape)) for shape in self.operand_shapes)
        return f"{self.formula.__name__} {','.join(shapes)} {self.dtype}"

    @property
    def traffic(self) -> int:
        """The fewest bytes that can be moved: each operand read once, the result written once."""
        return sum(map(prod, (self.shape, *self.operand_shapes))) * np.dtype(self.dtype).itemsize


def arithmetic(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return a * b + c * 2.5


def polynomial(xp: Any, x: Array) -> Array:
    return (((0.25 * x - 0.5) * x + 1.5) * x - 2.0) * x + 3.0


def selection(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return xp.where(a > b, xp.maximum(a, c), b * 0.5)


def gelu(xp: Any, x: Array) -> Array:
    return 0.5 * x * (1.0 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def gate(xp: Any, a: Array, b: Array, c: Array) -> Array:
    return a * xp.sigmoid(b + c)


def exp_log(xp: Any, a: Array, b: Array) -> Array:
    return xp.log(xp.exp(a) + xp.exp(b))


def distance(xp: Any, a: Array, b: Array) -> Array:
    return xp.sqrt(a * a + b * b)


def bias_relu_2d(xp: Any, x: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add_2d(x, b))


def bias_relu_4d(xp: Any, x: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add_4d(x, b))


def bias_relu_in_place(xp: Any, x: Array, b: Array) -> Array:
    return xp.relu(xp.bias_add(x, b))


def batch_matmul(xp: Any, a: Array, b: Array) -> Array:
    return xp.batch_matmul(a, b)


def batch_matmul_tn(xp: Any, a: Array, b: Array) -> Array:
    return xp.batch_matmul(a, b, trans_a=True)


def batch_matmul_nt(xp: Any, a: Array, b: Array) -> Array:
    return xp.batch_matmul(a, b, trans_b=True)


def batch_matmul_tt(xp: Any, a: Array, b: Array) -> Array:
    return xp.batch_matmul(a, b, trans_a=True, trans_b=True)


def matmul(xp: Any, a: Array, b: Array) -> Array:
    return xp.matmul(a, b)


def copy(xp: Any, x: Array) -> Array:
    return xp.copy(x)


CHAINS = (arithmetic, polynomial, selection, gelu, gate, exp_log, distance)


def chain(group: str, formula: Callable[..., Any], size: int, dtype: str) -> Case:
    arity = formula.__code__.co_argcount - 1
    return Case(group, formula, ((size,),) * arity, (size,), dtype)


def biases(group: str, images: Shape, dtype: str) -> Iterator[Case]:
    """Each bias + relu, on as many elements as a batch of `images` has."""
    rows = (prod(images[:2]), prod(images[2:]))
    yield Case(group, bias_relu_2d, (rows, rows[1:]), rows, dtype)
    yield Case(group, bias_relu_4d, (images, images[1:2]), images, dtype)
    yield Case(group, bias_relu_in_place, (rows, rows[1:]), rows, dtype, in_place=True)
    if dtype == "float32":
        rows = (2 * rows[0], rows[1]) if group == "bandwidth" else rows  # to stay beyond the cache
        yield Case(group, bias_relu_in_place, (rows, rows[1:]), rows, "float16", in_place=True)


def batch(group: str, formula: Callable[..., Any], sizes: Shape, elements: int, dtype: str) -> Case:
    """As many (m, k) @ (k, n) products as fill about `elements` of the first operand."""
    m, k, n = sizes
    count = elements // (m * k)
    a = (count, k, m) if formula in (batch_matmul_tn, batch_matmul_tt) else (count, m, k)
    b = (count, n, k) if formula in (batch_matmul_nt, batch_matmul_tt) else (count, k, n)
    return Case(group, formula, (a, b), (count, m, n), dtype, flops=2 * count * m * k * n)


def square(group: str, size: int, dtype: str) -> Case:
    return Case(group, matmul, ((size, size),) * 2, (size, size), dtype, flops=2 * size**3)


def beyond_cache(dtype: str) -> Iterator[Case]:
    size = BEYOND_CACHE_BYTES // np.dtype(dtype).itemsize
    for formula in (arithmetic, selection, gelu, exp_log):
        yield chain("bandwidth", formula, size, dtype)
    yield from biases("bandwidth", (size // (256 * 56 * 56), 256, 56, 56), dtype)


def small_batches(sides: Shape, elements: int, dtype: str) -> Iterator[Case]:
    for sizes in [*((side,) * 3 for side in sides), (7, 13, 5)]:
        yield batch("batched", batch_matmul, sizes, elements, dtype)
    yield batch("batched", batch_matmul_tn, (8, 8, 8), elements, dtype)
    yield batch("batched", batch_matmul_nt, (16, 16, 16), elements, dtype)
    yield batch("batched", batch_matmul_tt, (9, 6, 11), elements, dtype)


def cpu_cases(dtype: str) -> Iterator[Case]:
    yield from beyond_cache(dtype)
    yield chain("tiny", arithmetic, 16, dtype)
    for size in (4096, 30_011, 262_144, 1_000_003):
        yield from (chain("elementwise", formula, size, dtype) for formula in CHAINS)
    for images in ((4, 16, 8, 8), (5, 131, 7, 7), (16, 16, 32, 32), (5, 64, 56, 56)):
        yield from biases("elementwise", images, dtype)
    yield from small_batches((4, 5, 8, 16, 23, 32, 64), 2**18, dtype)
    yield from (batch("product", batch_matmul, (n, n, n), 2**20, dtype) for n in (128, 256))
    yield from (square("product", size, dtype) for size in (256, 1000))


def cuda_cases(dtype: str) -> Iterator[Case]:
    yield from beyond_cache(dtype)
    yield from (chain("tiny", arithmetic, size, dtype) for size in (16, 4096))
    yield from small_batches((4, 5, 8, 13, 16), 2**23, dtype)
    yield from (batch("product", batch_matmul, (n, n, n), 2**23, dtype) for n in (32, 64, 128))


def timed_cases(device: str) -> list[Case]:
    generate = cuda_cases if device == "cuda" else cpu_cases
    return [case for dtype in FLOATS for case in generate(dtype)]


def compile_cases() -> list[Case]:
    return [chain("compile", formula, 4096, dtype) for dtype in FLOATS for formula in CHAINS]


def limit_cases(device: str, cases: list[Case]) -> list[Case]:
    """The copy and the large products whose speed `cases` cannot exceed on this machine."""
    side = 4096 if device == "cuda" else 2048
    peaks = [square("limit", side, dtype) for dtype in {c.dtype: None for c in cases if c.flops}]
    return [*peaks, chain("limit", copy, BEYOND_CACHE_BYTES // 4, "float32")] if cases else []
