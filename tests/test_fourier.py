"""Fourier transforms against their definition, and library calls as lazy nodes."""

import numpy as np
import pytest
from simulated_gpu import simulated_gpu
from support import EVERY_DTYPE, LAYOUTS, assert_same, impls_of, sample

import etlpy as etl
from etlpy.evaluator.plan import plan_for
from etlpy.targets.cpu.libraries import fourier

SHAPES = {"1d": (15,), "2d": (4, 7), "1d_many": (2, 3, 11), "2d_many": (2, 3, 1, 6)}
NAMES = [
    *(f"{direction}_{form}" for direction in ("fft", "ifft") for form in SHAPES),
    *("ifft_1d_real", "ifft_2d_real"),
]


def by_definition(name, x):
    result, sign = np.asarray(x, complex), 1 if name.startswith("i") else -1
    for axis in range(-1, -2 - ("2d" in name), -1):
        n = result.shape[axis]
        matrix = np.exp(sign * 2j * np.pi * np.outer(range(n), range(n)) / n) / (
            n if sign > 0 else 1
        )
        result = np.moveaxis(np.moveaxis(result, axis, -1) @ matrix, -1, axis)
    return result.real if name.endswith("real") else result


def operand_for(name, dtype="complex128"):
    return sample(SHAPES[name.partition("_")[2].removesuffix("_real")], dtype)


def assert_close(actual, expected):
    actual = np.array(actual)
    assert actual.shape == expected.shape
    assert abs(actual - expected).max() <= 32 * np.finfo(actual.dtype).eps * abs(expected).max()


@pytest.fixture(params=["binding", "scipy", "numpy"])
def library(request, monkeypatch):
    hidden = {"binding": (), "scipy": "scipy.fft.", "numpy": "scipy"}[request.param]
    installed = fourier.installed
    monkeypatch.setattr(
        fourier, "installed", lambda name: None if name.startswith(hidden) else installed(name)
    )
    plan_for.cache_clear()
    yield "numpy.fft" if request.param == "numpy" else "scipy.fft"
    plan_for.cache_clear()


@pytest.mark.parametrize("name", NAMES)
def test_transforms(name, library):
    for dtype in ("float32", "complex64", "float64", "complex128"):
        x = operand_for(name, dtype)
        result = getattr(etl, name)(x)
        assert result.real.dtype == x.real.dtype
        assert library in repr(etl.explain(result))
        assert_close(result, by_definition(name, x))


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_dtypes(dtype):
    x = sample(6, dtype)
    is_single = dtype in ("float16", "bfloat16", "float32", "complex64")
    assert etl.fft_1d(x).dtype == ("complex64" if is_single else "complex128")
    assert_close(etl.fft_1d(x), by_definition("fft_1d", x))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_of_operands_and_destinations(layout, library):
    x = sample((4, 6), "complex128")
    y = layout(np.zeros_like(x))
    etl.assign(y, etl.fft_2d(layout(x)))
    assert_close(y, by_definition("fft_2d", x))


def test_threads(three_threads):
    x = sample((8, 6), "complex128")
    assert "on 3 threads" in repr(etl.explain(etl.parallel(etl.fft_2d(x))))
    assert "threads" not in repr(etl.explain(etl.serial(etl.fft_2d(etl.empty((1024, 1024))))))
    assert_close(etl.parallel(etl.fft_2d(x)), by_definition("fft_2d", x))


def test_it_is_one_node_between_fused_kernels():
    a = sample((3, 8), "float64")
    x, y = etl.array(a, name="x"), etl.empty(a.shape, complex)
    assert etl.fft_1d_many(x).kind == "fft_1d_many_expr"
    assert etl.explain(y, etl.fft_1d_many(x)).temporary_bytes == 0
    power = abs(etl.fft_1d_many((x + 1)[::-1, 1:])).sum(1)
    assert repr(power) == "sum(abs(fft_1d_many((x + 1)[::-1, 1:])), axes=(1,))"
    assert impls_of(power) == ["vec", "fft", "vec"]
    assert_close(power, abs(by_definition("fft_1d", (a + 1)[::-1, 1:])).sum(1))


@pytest.mark.parametrize(
    "program",
    [
        lambda fft, x: fft(fft(x) * fft(x[::-1])),
        lambda fft, x: fft((x * 2).T).T.reshape(2, -1),
        lambda fft, x: fft(fft(x).reshape(2, -1)),
        lambda fft, x: fft(x - x.mean(1, keepdims=True)) @ x.T,
        lambda fft, x: x * fft(x.sum(1))[:, None],
        lambda fft, x: np.concatenate([fft(x), x])[1:] + fft(x[0]),
        lambda fft, x: fft(np.broadcast_to(x.sum(), 5)),
    ],
)
def test_among_other_operations(program, device):
    a = sample((4, 6), "complex128")
    expected = program(lambda x: by_definition("fft_1d", x), a)
    assert_close(program(etl.fft_1d_many, etl.array(a, device=device)), expected)


@simulated_gpu()
def test_without_cufft_it_runs_on_the_host_and_says_so():
    spectrum = etl.fft_1d(etl.ones(4, device="cuda") * 2) + 1
    assert impls_of(spectrum) == ["cuda", "fft", "cuda"]
    assert "runs on the host" in etl.explain(spectrum).steps[1].reason
    result = spectrum.eval()
    assert (result.device, result.tolist()) == ("cuda", [9, 1, 1, 1])


def test_forcing():
    with etl.select(fft="fft"):
        assert etl.explain(etl.fft_1d(etl.ones(2))).steps[0].reason == "fft is forced to FFT"
    with (
        pytest.warns(etl.ForcedImplWarning, match="FFT runs instead"),
        etl.cpu(),
        etl.select(fft="cufft"),
    ):
        assert etl.fft_1d(etl.ones(2)).tolist() == [2, 0]


def test_staleness_formulas_and_recordings():
    x, y = etl.ones(2), etl.empty(2, complex)
    once, again = etl.fft_1d(x), etl.formula(etl.fft_1d(x))
    with etl.record() as step:
        y[...] = etl.fft_1d(x)
    x += 1
    step()
    assert y.tolist() == again.tolist() == [4, 0]
    with pytest.raises(etl.StaleError):
        once.eval()


@pytest.mark.parametrize(
    "program",
    [
        lambda fft, x: x.__setitem__(..., fft(x)),
        lambda fft, x: x.__setitem__(..., fft(x.T)),
        lambda fft, x: x.__setitem__(..., fft(x) + x),
        lambda fft, x: x.__setitem__(..., fft(x.real)),
        lambda fft, x: x.__setitem__(..., fft(x[0])),
        lambda fft, x: x.__setitem__(..., fft(np.flip(etl.serial(x)))),
        lambda fft, x: x.__setitem__(slice(1, None), fft(x[:-1])),
    ],
)
def test_overlap(program, device):
    a = sample((5, 5), "complex128")
    x = etl.array(a, device=device)
    program(lambda x: by_definition("fft_1d", x), a)
    program(etl.fft_1d_many, x)
    assert_close(x, a)


@pytest.mark.parametrize("name", NAMES[:-2])
def test_in_place_methods(name, library):
    a = operand_for(name)
    x, method = etl.array(a), name.replace("_1d", "").replace("_2d", "2") + "_inplace"
    assert etl.explain(x, getattr(etl, name)(x)).temporary_bytes == 0
    getattr(x, method)()
    assert_close(x, by_definition(name, a))
    with pytest.raises(TypeError, match=f"{method}: float64 cannot hold"):
        getattr(x.real, method)()


@pytest.mark.parametrize("function", [np.fft.fft, np.fft.ifft, np.fft.fft2, np.fft.ifft2])
def test_numpys_transforms(function):
    a = sample((3, 4, 5))
    lazy = function(etl.array(a) + 1)
    assert (type(lazy), lazy.dtype) == (etl.Expr, function(a).dtype)
    assert_close(lazy, function(a + 1))
    assert_same(function(etl.array(a), norm="ortho"), function(a, norm="ortho"))


def test_an_empty_batch():
    assert etl.fft_1d_many(etl.empty((0, 4))).eval().shape == (0, 4)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("fft_1d", (2, 3), "_many forms"),
        ("ifft_1d_real", (), "1 axis"),
        ("fft_2d_many", (3,), "at least 2 axes"),
        ("fft_2d", (0, 3), "no elements"),
    ],
)
def test_wrong_shapes(name, shape, message):
    with pytest.raises(etl.ShapeError, match=f"{name}: .*{message}"):
        getattr(etl, name)(etl.ones(shape))
