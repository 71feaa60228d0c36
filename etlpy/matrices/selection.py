"""Which elements a key selects, found without an array of all the indices."""

from typing import Any

import numpy as np

from etlpy.graph.layout import Shape
from etlpy.memory.addresses import Array


def selected_indices(shape: Shape, key: Any) -> list[Array]:
    """For each axis, the index along it of every element of `array[key]`."""
    return [np.broadcast_to(indices, shape)[key] for indices in np.indices(shape, sparse=True)]
