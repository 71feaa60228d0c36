"""Batches of small matrix products, and larger ones that belong to BLAS."""

from collections.abc import Iterator
from typing import Any

from bench.case import FLOATS, Array, Case, Formula, Shape

ULPS = 256  # TF32 exceeds it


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


def batch(group: str, formula: Formula, sizes: Shape, elements: int, dtype: str) -> Case:
    """As many (m, k) @ (k, n) products as fill about `elements` of the first operand."""
    m, k, n = sizes
    count = elements // (m * k)
    a = (count, k, m) if formula in (batch_matmul_tn, batch_matmul_tt) else (count, m, k)
    b = (count, n, k) if formula in (batch_matmul_nt, batch_matmul_tt) else (count, k, n)
    return Case(
        group, formula, (a, b), (count, m, n), dtype, flops=2 * count * m * k * n, ulps=ULPS
    )


def square(group: str, size: int, dtype: str) -> Case:
    return Case(
        group, matmul, ((size, size),) * 2, (size, size), dtype, flops=2 * size**3, ulps=ULPS
    )


def small_batches(sides: Shape, elements: int, dtype: str) -> Iterator[Case]:
    for sizes in [*((side,) * 3 for side in sides), (7, 13, 5)]:
        yield batch("batched", batch_matmul, sizes, elements, dtype)
    yield batch("batched", batch_matmul_tn, (8, 8, 8), elements, dtype)
    yield batch("batched", batch_matmul_nt, (16, 16, 16), elements, dtype)
    yield batch("batched", batch_matmul_tt, (9, 6, 11), elements, dtype)


def cpu() -> Iterator[Case]:
    for dtype in FLOATS:
        yield from small_batches((4, 5, 8, 16, 23, 32, 64), 2**18, dtype)
        yield from (batch("product", batch_matmul, (n, n, n), 2**20, dtype) for n in (128, 256))
        yield from (square("product", size, dtype) for size in (256, 1000))


def cuda() -> Iterator[Case]:
    for dtype in FLOATS:
        yield from small_batches((4, 5, 8, 13, 16), 2**23, dtype)
        yield from (batch("product", batch_matmul, (n, n, n), 2**23, dtype) for n in (32, 64, 128))
