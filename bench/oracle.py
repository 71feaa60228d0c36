"""NumPy's verdict on a result, from the same formula in higher precision."""

from functools import partial
from importlib import import_module
from math import prod, sqrt
from types import SimpleNamespace
from typing import Any

import numpy as np
from ml_dtypes import finfo

from bench.case import TO_NHWC, Array, Case, Formula, is_inexact
from bench.cases import LIBRARY
from bench.generated.templates import SUMS
from bench.layers import in_numpy, vocabulary
from bench.namespace import namespace
from bench.operands import random_operands

WIDER = {"float16": "float32", "float32": "float64", "float64": "longdouble"}
NUMPY = namespace(np, **vocabulary(in_numpy))
EXCERPT, TAIL = 2**15, 256
# In a generated expression, a last bit can tip a comparison or a floor.
OUTLIER_SHARE = 0.002


class WrongResult(Exception):
    """A result is not NumPy's."""


def after_calls(case: Case, xp: Any, arrays: list[Array], calls: int) -> Array:
    """The first output, where each call in place starts from what the last one left."""
    for _ in range(calls if case.in_place else 1):
        results = case.compute(xp, *arrays)
        arrays[: case.outputs] = results if case.outputs > 1 else [results]
    return arrays[0]


def widened(dtype: str, function: Formula, *arguments: Any, **settings: Any) -> np.ndarray:
    """What NumPy's `function` gives, if it accumulates in at least this `dtype`."""
    given = np.asarray(function(*arguments, **settings))
    if not is_inexact(given.dtype):
        return given
    wide = (
        each.astype(np.result_type(each, dtype)) if isinstance(each, np.ndarray) else each
        for each in arguments
    )
    return np.asarray(function(*wide, **settings)).astype(given.dtype)


def expected_of_generated(case: Case, calls: int) -> np.ndarray:
    """Each operation keeps its dtype, on which its meaning may depend."""
    sums = {name: partial(widened, "float64", getattr(NUMPY, name)) for name in SUMS}
    # Where a product overflows depends on its dtype, which for halves is float32 in etlpy.
    products = {f.__name__: partial(widened, "float32", f) for f in (np.prod, np.cumprod)}
    return generated_result(case, SimpleNamespace(**vars(NUMPY) | sums | products), calls)


def generated_result(case: Case, xp: Any, calls: int) -> np.ndarray:
    arrays = [each.view(x) for each, x in zip(case.operands, random_operands(case), strict=True)]
    with np.errstate(all="ignore"):
        return np.asarray(after_calls(case, xp, arrays, calls))


def expected_result(case: Case, calls: int) -> np.ndarray:
    """The first output, with its axes in the order that they have in memory."""
    if case.is_generated:
        return expected_of_generated(case, calls)
    # Widening would take longer than the benchmark for these, and an argmax depends on rounding.
    as_given = case.group in ("bandwidth", "limit", "batched", "product") or case.gives == "int64"
    # LAPACK has no wider type.
    dtype = case.dtype if as_given or case.group == "lapack" else WIDER.get(case.dtype, case.dtype)
    arrays = [
        operand.astype(dtype, copy=False) if operand.dtype == case.dtype else operand  # or indices
        for operand in random_operands(case)
    ]
    xp = import_module("bench.spellings") if case.group in LIBRARY else NUMPY
    result = after_calls(case, xp, arrays, calls)
    return result.transpose(TO_NHWC) if case.channels_last(case.shape) else np.asarray(result)


def excerpt(array: Array) -> Array:
    """Elements from all over an array and from its end, few enough to send to another process."""
    if (size := prod(array.shape)) <= EXCERPT:
        return array.ravel()
    places = np.random.default_rng(0).integers(size, size=EXCERPT)
    places[-TAIL:] = np.arange(size - TAIL, size)
    return array[tuple(each.copy() for each in np.unravel_index(places, array.shape))]


def errors_of(result: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """In ULP of the result's dtype. Any difference in integers, infinities or NaN is infinite."""
    if not is_inexact(result.dtype):
        return np.where(result == expected, 0, np.float32("inf"))
    expected = expected.astype(np.result_type(expected, "float32"), copy=False)
    with np.errstate(all="ignore"):
        size = np.abs(expected)
        # A value that cancels to nearly zero keeps the error of a typical one.
        finite = np.isfinite(size)
        typical = size.sum(where=finite, dtype="float64") / max(1, finite.sum())
        scale = size + size.dtype.type(max(typical, float(finfo(result.dtype).smallest_normal)))
        errors = np.abs(result - expected) / scale / float(finfo(result.dtype).eps)
        same = (result == expected) | (np.isnan(result) & np.isnan(expected))
    return np.where(same, 0, np.nan_to_num(errors, nan=np.inf))


def check_form(case: Case, result: np.ndarray) -> None:
    shape = case.shape
    if case.channels_last(shape):
        shape = tuple(shape[axis] for axis in TO_NHWC)
    if (result.shape, result.dtype.name) != (shape, case.result_dtype):
        raise WrongResult(f"{result.dtype} {result.shape}, not {case.result_dtype} {case.shape}")
    # PyTorch's attention puts the heads last, where the next layer wants them.
    if not result.flags.c_contiguous and case.group not in ("generated", "attention"):
        raise WrongResult("not row-major")


def check_values(case: Case, result: np.ndarray, expected: np.ndarray, pairwise: bool) -> None:
    """A library that does not promise `pairwise` sums is allowed the error of adding in order."""
    first = case.operand_shapes[0]
    terms = first[-1] if case.group == "rowwise" else prod(first) // prod(case.shape)
    allowed = case.ulps + (0 if pairwise or case.is_generated else 4 * sqrt(terms))
    errors = errors_of(result, expected)
    is_wrong = errors > allowed
    # A wrong end of a loop, or an element that was never written, is no such accident.
    may_be_tipped = case.calls > 1 and not (is_wrong.flat[-1] or np.isnan(result[is_wrong]).any())
    if (wrong := np.count_nonzero(is_wrong)) > may_be_tipped * OUTLIER_SHARE * result.size:
        raise WrongResult(
            f"{wrong} of {result.size} are off by up to {errors.max():.3g} ULP, "
            f"where {allowed:.0f} are allowed"
        )


def check_excerpt(case: Case, name: str, shown: np.ndarray, expected: np.ndarray) -> None:
    """`fuse` leaves sums of 16-bit floats to NumPy, so it may also give exactly what NumPy does."""
    try:
        check_values(case, shown, expected, pairwise=name == "etlpy")
    except WrongResult:
        is_fused = name == "etlpy" and case.interface == "fuse"
        if not is_fused or errors_of(shown, excerpt(generated_result(case, NUMPY, 2))).any():
            raise


def check(case: Case, result: np.ndarray, calls: int, pairwise: bool = True) -> None:
    """Raise unless all of `result` is right after so many `calls` on fresh operands."""
    check_form(case, result)
    check_values(case, result, expected_result(case, calls), pairwise)
