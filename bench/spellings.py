"""The operations of the suite `library`, as a user of NumPy and SciPy writes them."""

import os
from functools import partial

import numpy as np
from scipy import fft

from bench.case import Array

# The affinity is that of the run's threads.
_WORKERS = len(os.sched_getaffinity(0))

fft_1d = fft.fft
ifft_1d_many = partial(fft.ifft, workers=_WORKERS)
fft_2d = partial(fft.fft2, workers=_WORKERS)
inv, solve, determinant = np.linalg.inv, np.linalg.solve, np.linalg.det


def is_finite(x: Array) -> Array:
    return np.isfinite(x).all()


def is_symmetric(x: Array) -> Array:
    return (x == x.T).all()


def is_lower_triangular(x: Array) -> Array:
    return not np.triu(x, 1).any()


def approx_equals(a: Array, b: Array, epsilon: float) -> Array:
    """Without the rule for zeros, which would only slow it."""
    return (abs(a - b) < epsilon * (abs(a) + abs(b))).all()


def binarize(x: Array, threshold: float) -> None:
    np.greater(x, threshold, out=x)


def normalize_sub(x: Array) -> None:
    x -= x.mean(1, keepdims=True)
    x /= np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[1])[:, None]


def batch_merge(merged: Array, part: Array, i: int) -> None:
    length = part.shape[1]
    merged[:, i * length : (i + 1) * length] = part
