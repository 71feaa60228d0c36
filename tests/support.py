"""Sample data, comparisons with NumPy, and fresh processes."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import etlpy as etl

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, *FLOATS]
REALS = [*FLOATS, "bfloat16"]
COMPLEXES = ["complex64", "complex128"]
INEXACT = [*REALS, *COMPLEXES]
EVERY_DTYPE = ["bool", *INTEGERS, *INEXACT]
SEEDS = range(int(os.environ.get("ETLPY_FUZZ_EXAMPLES", "8")))


def sample(shape, dtype="float32", seed=0):
    """Whole numbers so small that their sums and products are exact in any order."""
    draw = partial(np.random.default_rng(seed).integers, -4, 5, shape)
    return np.asarray(draw() + 1j * draw() if np.dtype(dtype).kind == "c" else draw()).astype(dtype)


def samples(*shapes, dtype="float32"):
    return [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def tensors(*arrays, device="cpu"):
    return [etl.array(array, device=device) for array in arrays]


def special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "c":
        parts = np.array([0, -0.0, 0.1, 1, -2.5, np.inf, -np.inf, np.nan], np.finfo(dtype).dtype)
        return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()
    if dtype in INEXACT:
        limits = ml_dtypes.finfo(dtype)
        tiny = [0, limits.smallest_subnormal, limits.smallest_normal, limits.eps]
        magnitudes = np.array([*tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 100.7, limits.max, np.inf])
        return np.array([*magnitudes, *-magnitudes, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 7, 8 * dtype.itemsize, 100) if n >= low]
    return np.array([low, low + 1, *small, high // 2 + 1, high - 1, high], dtype)


def assert_same(actual, expected, label=""):
    """The same shape, dtype and bits, except that any NaN stands for any other."""
    actual, expected = np.array(actual), np.asarray(expected)
    if actual.dtype == expected.dtype == "bfloat16":
        # NumPy's assertions do not see its NaNs.
        actual, expected = actual.astype("float32"), expected.astype("float32")
    np.testing.assert_array_equal(actual, expected, label, strict=True)
    if expected.dtype.kind == "c":
        assert_same(actual.real, expected.real, label)
        assert_same(actual.imag, expected.imag, label)
    elif expected.dtype.kind == "f":
        signs = [np.signbit(each) & (expected == 0) for each in (actual, expected)]
        np.testing.assert_array_equal(*signs, f"the sign of zero differs {label}")


def assert_equal(actual, expected):
    """The same but for the signs of zeros, which depend on the order of a sum."""
    np.testing.assert_array_equal(np.array(actual), expected, strict=True)


def assert_near(actual, expected, dtype="float64"):
    actual, eps = np.array(actual), float(ml_dtypes.finfo(dtype).eps)
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    error = eps * (1 if actual.itemsize == 2 else 16)
    np.testing.assert_allclose(actual.astype(float), expected, rtol=error, atol=error)


def assert_close(actual, expected, label):
    if expected.dtype.kind == "c":
        assert actual.dtype == expected.dtype
        # An error in one part is measured against the whole number, where that is finite.
        finite = np.isfinite(expected)
        for part in (np.real, np.imag):
            assert_close(part(actual[~finite]), part(expected[~finite]), label)
            zeros = (part(actual) == 0) & (part(expected) == 0)
            assert_same(part(actual[zeros]), part(expected[zeros]), label)
        tolerance = 4 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(actual[finite], expected[finite], tolerance, err_msg=label)
        return
    limits = ml_dtypes.finfo(expected.dtype)
    if actual.dtype == expected.dtype == "bfloat16":
        actual, expected = actual.astype("float32"), expected.astype("float32")
    tolerances = 8 * float(limits.eps), 8 * float(limits.smallest_subnormal)
    np.testing.assert_allclose(actual, expected, *tolerances, err_msg=label, strict=True)
    zeros = (actual == 0) & (expected == 0)
    assert_same(actual[zeros], expected[zeros], label)


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def numerical_gradient(function, x, error, step=1e-6):
    """Of `sum(function(x) * error)`, by central differences."""
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[index] = step
        change = np.array(function(x + nudge)) - np.array(function(x - nudge))
        gradient[index] = (change * error).sum() / (2 * step)
    return gradient


def impls_of(*assignment):
    return [step.impl for step in etl.explain(*assignment).steps]


def _spaced(array):
    view = np.zeros([2 * extent for extent in array.shape], array.dtype)
    view = view[(slice(1, None, 2),) * array.ndim]
    view[...] = array
    return view


def _shifted(array, byte_count):
    memory = np.zeros(array.nbytes + byte_count, np.uint8)
    view = memory[byte_count:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


# Each gives a copy of an array that lies differently in memory.
LAYOUTS = {
    "packed": np.copy,
    "fortran": lambda array: array.copy("F"),
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "spaced": _spaced,
    "padded": lambda array: np.concatenate([array, array[..., :1]], -1)[..., : array.shape[-1]],
    "offset": lambda array: _shifted(array, array.itemsize),
    "misaligned": lambda array: _shifted(array, 1),
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}


def in_new_process(function, *arguments, **environment):
    """Call a function of a test module in a fresh interpreter, and return what that printed."""
    name = function.__name__
    source = f"from {function.__module__} import {name}; {name}(*{arguments!r})"
    tests = Path(__file__).parent
    paths = [tests, tests.parent, *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths)), **environment}
    process = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", source],
        env={key: str(value) for key, value in settings.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stdout
    return process.stdout
