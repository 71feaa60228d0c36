"""bfloat16 against `ml_dtypes`. Its element-wise operations are in the grid with the others."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from support import LAYOUTS, assert_same, sample, samples, tensors

import etlpy as etl

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EVERY_VALUE = np.arange(2**16, dtype="uint16").view(bfloat16)


def test_every_value_widens_exactly(impl):
    assert_same(etl.astype(EVERY_VALUE, "float32"), EVERY_VALUE.astype("float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_round_once(dtype, impl):
    ties = (np.arange(2**16, dtype="uint32") << 16 | 0x8000).view("float32").astype(dtype)
    near = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    assert_same(etl.astype(near, bfloat16), near.astype(bfloat16))


def test_no_nan_rounds_to_a_number(impl):
    nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], "uint32").view("float32")
    assert etl.isnan(etl.astype(nans, bfloat16)).all()


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers_round_once(dtype, impl):
    limits = np.iinfo(dtype)
    ties = [odd << shift for odd in (257, 259, -257, -259) for shift in range(56)]
    near = [tie + step for tie in ties for step in (-1, 0, 1)]
    x = np.array([each for each in near if limits.min <= each <= limits.max], dtype)
    assert_same(etl.astype(x, bfloat16), x.astype(bfloat16))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, device):
    a, b, y = samples(*[(5, 67)] * 3, dtype=bfloat16)
    y = layout(y)
    etl.assign(y, etl.multiply(layout(a), etl.array(b, device=device)) / 3)
    assert_same(y.astype(bfloat16), a * b / 3)


FUNCTIONS = {
    "sum": lambda lib, x: x.sum(0),
    "total": lambda lib, x: x[0].sum(),
    "prod": lambda lib, x: x.prod(0),
    "mean": lambda lib, x: x.mean(0),
    "max": lambda lib, x: x.max(1),
    "argmin": lambda lib, x: x.argmin(1),
    "cumsum": lambda lib, x: x.cumsum(1),
    "matmul": lambda lib, x: x @ x.T,
    "dot": lambda lib, x: x.dot(x.T),
    "clip": lambda lib, x: x.clip(0.1, 2),
    "round": lambda lib, x: lib.round(x / 3),
    "isclose": lambda lib, x: lib.isclose(x, x[::-1]),
    "element": lambda lib, x: x * x[1, 2],
    "tril": lambda lib, x: lib.tril(x),
    "concatenate": lambda lib, x: lib.concatenate([x, x[::-1] * 0.1]),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_functions(function, device):
    x = sample((4, 9), bfloat16)
    assert_same(function(etl, *tensors(x, device=device)), function(np, x))


def test_norm_is_a_float64_as_in_numpy():
    x = sample(9, bfloat16)
    assert_same(etl.norm(x), np.linalg.norm(x))


def test_reductions_accumulate_in_float32(device):
    # A sum of ones in bfloat16 would stop at 256.
    x = etl.ones(2**17, bfloat16, device=device)
    assert [float(each) for each in (x.sum(), x.mean(), x.var(), x.dot(x))] == [2**17, 1, 0, 2**17]


def test_nan_is_known_for_what_it_is():
    x = np.array([1, np.nan, -np.inf], bfloat16)
    assert_same(etl.nan_to_num(x), np.array([1, 0, finfo(bfloat16).min], bfloat16))
    assert_same(etl.nansum(x[:2]), bfloat16(1))


def test_ml_dtypes_is_not_imported():
    source = "import sys, etlpy; etlpy.ones(2).sum(); sys.exit('ml_dtypes' in sys.modules)"
    subprocess.run([sys.executable, "-c", source], check=True, cwd=Path(etl.__file__).parents[1])
