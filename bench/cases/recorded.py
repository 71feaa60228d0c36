"""A step of ten assignments on a few elements, which etlpy records and NumPy runs as written."""

from collections.abc import Iterator
from typing import Any

from bench.case import FLOATS, Array, Case, uniform


def oscillators(
    xp: Any, x: Array, v: Array, force: Array, energy: Array, mean: Array, spread: Array
) -> Array:
    """A leapfrog step of driven springs, with running statistics that feed back into it."""
    force[...] = 0.5 - x - 0.1 * x * x * x
    v += 0.005 * force
    x += 0.01 * v
    force[...] = 0.5 - x - 0.1 * x * x * x
    v += 0.005 * force
    energy[...] = 0.5 * (v * v + x * x)
    mean[...] = 0.9 * mean + 0.1 * energy
    spread[...] = 0.9 * spread + 0.1 * abs(energy - mean)
    v /= 1 + 0.01 * spread
    x += 0.001 * v * (1 - mean)
    return x


def cpu() -> Iterator[Case]:
    for dtype in FLOATS:
        for size in (16, 100, 1000):
            options = {"in_place": True, "positive": True, "interface": "record"}
            yield uniform("recorded", oscillators, size, dtype, **options)


def cuda() -> Iterator[Case]:
    """`bench.models` times a recording on the GPU."""
    return iter(())
