"""NumPy's verdict on a result, from the same formula in higher precision."""

from importlib import import_module
from math import prod, sqrt

import numpy as np

from bench.case import TO_NHWC, Case
from bench.cases import LIBRARY
from bench.layers import in_numpy, vocabulary
from bench.namespace import namespace
from bench.operands import random_operands

WIDER = {"float16": "float32", "float32": "float64", "float64": "longdouble"}


class WrongResult(Exception):
    """A result is not NumPy's."""


def expected_result(case: Case, calls: int) -> np.ndarray:
    """The first output, with its axes in the order that they have in memory."""
    # Widening would take longer than the benchmark for these, and an argmax depends on rounding.
    as_given = case.group in ("bandwidth", "limit", "batched", "product") or case.gives == "int64"
    # LAPACK has no wider type.
    dtype = case.dtype if as_given or case.group == "lapack" else WIDER.get(case.dtype, case.dtype)
    arrays = [
        operand.astype(dtype, copy=False) if operand.dtype == case.dtype else operand  # or indices
        for operand in random_operands(case)
    ]
    xp = namespace(np, **vocabulary(in_numpy))
    if case.group in LIBRARY:
        xp = import_module("bench.spellings")
    for _ in range(calls if case.in_place else 1):
        results = case.compute(xp, *arrays)
        arrays[: case.outputs] = results if case.outputs > 1 else [results]
    return arrays[0].transpose(TO_NHWC) if case.channels_last(case.shape) else np.asarray(arrays[0])


def check(case: Case, result: np.ndarray, calls: int, pairwise: bool = True) -> None:
    """Raise unless `result` is right after so many `calls` on fresh operands.

    A library that does not promise `pairwise` sums is allowed the error of adding in order.
    """
    expected = expected_result(case, calls)
    if (result.shape, result.dtype.name) != (expected.shape, case.result_dtype):
        raise WrongResult(f"{result.dtype} {result.shape}, not {case.result_dtype} {case.shape}")
    if not result.flags.c_contiguous:
        raise WrongResult("not row-major")
    if result.dtype.kind not in "fc":
        if wrong := np.count_nonzero(result != expected):
            raise WrongResult(f"{wrong} of {result.size} integers differ")
        return
    first = case.operand_shapes[0]
    terms = first[-1] if case.group == "rowwise" else prod(first) // result.size
    allowed = case.ulps + (0 if pairwise else 4 * sqrt(terms))
    # A value that cancels to nearly zero keeps the error of a typical one.
    size = np.abs(expected, dtype=np.promote_types(expected.real.dtype, "float32"))
    error = (np.abs(result - expected) / (size + size.mean())).max()
    if not (ulps := float(error) / float(np.finfo(result.dtype).eps)) <= allowed:  # NaN fails too
        raise WrongResult(f"off by {ulps:.3g} ULP, where {allowed:.0f} are allowed")
