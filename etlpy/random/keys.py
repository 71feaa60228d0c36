"""Where randomness comes from: each random node takes one key from a NumPy generator."""

from __future__ import annotations

import os
from functools import partial
from typing import TypeAlias

import numpy as np

from etlpy.arrays.expression import LIVE, Expr, expression_of
from etlpy.graph.dtypes import UINT64
from etlpy.graph.node import scalar_node
from etlpy.memory.leaves import Draw

__all__ = ["seed"]

# A seed, a generator to draw from, or None for the default one.
Source: TypeAlias = "int | np.random.Generator | None"


class _Default:
    """It is made on first use, since NumPy's generators are slow to import."""

    generator: np.random.Generator | None = None
    for_child: np.random.Generator | None = None


def seed(number: int | None = None) -> None:
    """Restart the default generator from a seed, or with None from the system's entropy."""
    _Default.generator = np.random.default_rng(number)


def generator_of(rng: Source) -> np.random.Generator:
    if rng is not None:
        return np.random.default_rng(rng)
    if _Default.generator is None:
        _Default.generator = np.random.default_rng()
    return _Default.generator


def key_from(rng: Source) -> Expr:
    """A uint64, which a formula or a recording draws again from the same source."""
    source = rng if rng is None else generator_of(rng)
    return expression_of(scalar_node(UINT64), (Draw.first(partial(_key, source)),), 0, LIVE)


def _key(rng: Source) -> int:
    # Some of NumPy's engines give only 32 bits at a time.
    draw = generator_of(rng).bit_generator.random_raw
    return (draw() ^ draw() << 32) % 2**64


def _before_fork() -> None:
    # Spawning leaves the parent's stream alone, and gives each child of a seeded one its own.
    _Default.for_child = _Default.generator and _Default.generator.spawn(1)[0]


def _in_child() -> None:
    _Default.generator = _Default.for_child


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
