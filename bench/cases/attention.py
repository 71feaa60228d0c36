"""Attention over whole sequences, and for the single query of a decoding step."""

from collections.abc import Iterator
from math import prod
from typing import Any

from bench.case import Array, Case, Shape
from bench.cases.products import ULPS


def attention(xp: Any, q: Array, k: Array, v: Array) -> Array:
    return xp.attention(q, k, v)


def causal_attention(xp: Any, q: Array, k: Array, v: Array) -> Array:
    return xp.attention(q, k, v, causal=True)


def heads(k: Shape, queries: int | None = None, causal: bool = False) -> Case:
    """Keys are (batch, heads, positions, width), by default with a query for each."""
    q = (*k[:2], queries or k[2], k[3])
    formula, seen = (causal_attention, k[2] // 2) if causal else (attention, k[2])
    return Case("attention", formula, (q, k, k), q, "float32", flops=4 * prod(q) * seen, ulps=ULPS)


def cpu() -> Iterator[Case]:
    yield heads((16, 4, 49, 32))
    yield heads((2, 6, 197, 64))
    yield heads((1, 12, 128, 64), causal=True)
    yield heads((1, 8, 1024, 64), causal=True)
    yield heads((1, 12, 501, 64), queries=1)


def cuda() -> Iterator[Case]:
    yield heads((4, 16, 1024, 64), causal=True)
