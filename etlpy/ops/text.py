"""ETL's two ways to write an array's elements. Floats get six decimals."""

from __future__ import annotations

from typing import Any

import numpy as np

from etlpy.arrays.building import shared
from etlpy.graph.dtypes import is_inexact
from etlpy.memory.addresses import Array

__all__ = ["to_octave", "to_string"]


def to_octave(x: Any) -> str:
    """The elements as Octave reads them, such as `[1,2;3,4]`. Each row is along the last axis."""
    array = np.atleast_1d(shared(x).peek())
    return f"[{';'.join(_row(array[row]) for row in np.ndindex(array.shape[:-1]))}]"


def to_string(x: Any) -> str:
    """The elements in nested brackets, with one row on each line."""
    return _nested(np.atleast_1d(shared(x).peek()))


def _nested(array: Array) -> str:
    inside = _row(array) if array.ndim == 1 else "\n".join(map(_nested, array))
    return f"[{inside}]"


def _row(vector: Array) -> str:
    spell = "{:.6f}" if is_inexact(vector.dtype) else "{:d}"
    return ",".join(map(spell.format, vector.tolist()))
