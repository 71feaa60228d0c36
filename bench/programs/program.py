"""A program, and how to make its arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray
# From a generator and a length, the arguments. A realistic length is 1000.
Inputs = Callable[[np.random.Generator, int], tuple[Any, ...]]


class Program(NamedTuple):
    function: Callable[..., Any]
    inputs: Inputs

    def arguments(self, length: int) -> tuple[Any, ...]:
        return self.inputs(np.random.default_rng(0), length)


PROGRAMS: dict[str, Program] = {}


def program(inputs: Inputs) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        PROGRAMS[function.__name__] = Program(function, inputs)
        return function

    return add


def check(actual: Any, expected: Any) -> None:
    """Raise unless both are the same nest of the same types, with values that nearly agree."""
    assert type(actual) is type(expected), f"{type(actual)} is not {type(expected)}"
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            check(*pair)
    elif np.asarray(expected).dtype.kind in "fc":
        tolerance = 1000 * np.finfo(np.asarray(expected).dtype).eps
        scale = np.abs(expected).max(initial=0)
        np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
