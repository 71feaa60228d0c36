"""NVIDIA's libraries: their answers on a real GPU, and selection where they are missing."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from oracles import spread, windows
from scipy import special
from simulated_gpu import simulated_gpu
from support import assert_same, channels_last, impls_of, sample, samples, tensors

import etlpy as etl
from etlpy import ml
from etlpy.targets.cuda.libraries.loading import Library

HALVES = ["float16", "bfloat16"]
FLOATS = [*HALVES, "float32", "float64"]
LAPACK_DTYPES = ["float32", "float64", "complex64", "complex128"]

on_gpu = partial(tensors, device="cuda")


def normal(shape, dtype, seed=0):
    draw = partial(np.random.default_rng(seed).standard_normal, shape)
    return (draw() + 1j * draw() if "complex" in dtype else draw()).astype(dtype)


def assert_near(actual, expected, steps):
    """Within so many roundings, in the dtype of `actual`, of the largest expected element."""
    actual = np.array(actual)
    epsilon = 2.0**-7 if actual.dtype == "bfloat16" else float(np.finfo(actual.dtype).eps)
    assert actual.shape == expected.shape
    assert (
        abs(actual.astype(expected.dtype) - expected).max() <= steps * epsilon * abs(expected).max()
    )


def forced(expression, impl):
    expression = etl.selected(expression, impl)
    assert impl in impls_of(expression)
    return expression


STRIDED = {"stride": (2, 3), "padding": (1, 2), "dilation": (2, 1), "groups": 2}
IMAGES, KERNELS, ERRORS = (4, 6, 11, 13), (8, 3, 3, 2), (4, 8, 5, 6)
CONVOLUTIONS = {
    "forward": (partial(ml.convolution_forward, **STRIDED), IMAGES, KERNELS),
    "input": (partial(ml.convolution_backward, **STRIDED, input_size=(11, 13)), ERRORS, KERNELS),
    "kernel": (
        partial(ml.convolution_backward_filter, **STRIDED, kernel_size=(3, 2)),
        IMAGES,
        ERRORS,
    ),
    "5 x 5 input": (partial(ml.convolution_backward, padding=2, groups=2), ERRORS, (8, 3, 5, 5)),
    "5 x 5 kernel": (partial(ml.convolution_backward_filter, padding=2), IMAGES, (4, 8, 11, 13)),
    "pointwise": (ml.convolution_forward, (1, 8, 5, 1), (16, 8, 1, 1)),
    "reversed": (partial(etl.conv_4d_valid, groups=2), IMAGES, KERNELS),
    "reversed input": (partial(etl.conv_4d_backward, flipped=True, stride=2), ERRORS, KERNELS),
    "reversed kernel": (etl.conv_4d_valid_filter, IMAGES, ERRORS),
    "strided kernel": (partial(etl.conv_4d_valid_filter, stride=4, groups=2), IMAGES, ERRORS),
    "full": (partial(etl.conv_4d_full, groups=2), ERRORS, KERNELS),
    "wide padding": (partial(ml.convolution_backward, stride=3, padding=4), ERRORS, KERNELS),
    "signal": (partial(etl.conv_1d_valid, stride=2, padding=3), (40,), (5,)),
    "same": (etl.conv_2d_same, (9, 8), (3, 5)),
    "spread": (partial(etl.conv_2d_backward, stride=2), (5, 4), (3, 2)),
    "multi": (etl.conv_2d_valid_multi_multi, (3, 9, 8), (4, 3, 2)),
    "deep": (etl.conv_2d_full_deep, (2, 3, 6, 5), (2, 3, 2, 2)),
}


def check_convolution(name, dtype, arrange=np.asarray):
    function, *shapes = CONVOLUTIONS[name]
    arrays = [arrange(each) for each in samples(*shapes, dtype=dtype)]
    expected = np.array(function(*(each.astype("float64") for each in arrays)))
    result = forced(function(*map(etl.asarray, arrays)), "cudnn")
    assert_near(result, expected, 1 if dtype == "float16" else 16)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_every_form_of_convolution(name, dtype, real_gpu):
    check_convolution(name, dtype)


@pytest.mark.parametrize("arrange", [np.asarray, channels_last, np.asfortranarray])
@pytest.mark.parametrize("dtype", [*HALVES, "float32"])
@pytest.mark.parametrize(
    "name", ["forward", "input", "kernel", "pointwise", "5 x 5 input", "5 x 5 kernel"]
)
def test_convolution_layers_in_every_dtype_and_format(name, dtype, arrange, real_gpu):
    check_convolution(name, dtype, arrange)


@pytest.mark.parametrize("name", ["kernel", "reversed kernel", "strided kernel"])
def test_a_kernels_gradient_in_parts_of_the_batch(name, real_gpu, small_thresholds):
    check_convolution(name, "float32")


def test_an_epilogue_follows_a_convolution_in_place(real_gpu):
    def layer(x, w, b):
        return etl.relu(etl.bias_add_4d(ml.convolution_forward(x, w, padding=1), b))

    arrays = samples((8, 64, 32, 32), (64, 64, 3, 3), 64, dtype="float16")
    e = layer(*on_gpu(*arrays))
    assert (impls_of(e), etl.explain(e).temporary_bytes) == (["cudnn", "cuda"], 0)
    assert_same(e, np.array(layer(*arrays)))


def test_a_convolution_may_overwrite_its_input_or_fill_a_view(real_gpu):
    a, b = samples((2, 4, 6, 6), (4, 4, 3, 3))
    expected, (x, w) = np.array(ml.convolution_forward(a, b, padding=1)), on_gpu(a, b)
    wide = etl.zeros((2, 4, 6, 12), "float64", device="cuda")
    for y in wide[..., 1::2], x:
        y[...] = forced(ml.convolution_forward(x, w, padding=1), "cudnn")
        assert_near(y.astype("float32"), expected, 16)
    assert not wide[..., ::2].numpy().any()


@pytest.mark.parametrize(
    ("images", "kernels", "groups", "impl"),
    [
        ((32, 128, 28, 28), (128, 128, 3, 3), 1, "cudnn"),
        ((32, 3, 224, 224), (64, 3, 7, 7), 1, "cudnn"),
        ((64, 1, 28, 28), (16, 1, 5, 5), 1, "cuda"),
        ((32, 144, 56, 56), (144, 1, 3, 3), 144, "cuda"),
    ],
)
def test_cudnn_takes_the_convolutions_with_many_channels(images, kernels, groups, impl, real_gpu):
    x, w = (etl.empty(shape, "float32", device="cuda") for shape in (images, kernels))
    assert impls_of(ml.convolution_forward(x, w, groups=groups)) == [impl]


@pytest.mark.parametrize(
    ("function", "shapes", "impl"),
    [
        (etl.matmul, [(256, 256)] * 2, "cublas"),
        (ml.convolution_forward, [(8, 64, 16, 16), (64, 64, 3, 3)], "cudnn"),
        (ml.convolution_backward, [(8, 64, 16, 16), (64, 64, 3, 3)], "cudnn"),
        (ml.convolution_backward_filter, [(8, 64, 16, 16), (8, 64, 14, 14)], "cudnn"),
        (ml.convolution_backward_filter, [(64, 1, 32, 32), (64, 16, 28, 28)], "cudnn"),
        (ml.convolution_backward_filter, [(32, 64, 16, 16), (32, 64, 12, 12)], "cudnn"),
        (ml.convolution_backward, [(32, 64, 14, 14), (64, 64, 5, 5)], "cudnn"),
        (ml.convolution_forward, [(32, 64, 14, 14), (64, 64, 5, 5)], "cudnn"),
    ],
)
def test_tf32_is_used_only_on_request(function, shapes, impl, real_gpu):
    arrays = [normal(shape, "float32", seed) for seed, shape in enumerate(shapes)]
    expected = np.array(function(*(each.astype("float64") for each in arrays)))
    # One rounding of TF32 is 2**13 of float32's.
    assert_near(forced(function(*on_gpu(*arrays)), impl), expected, 2**7)
    assert_near(forced(function(*on_gpu(*arrays)), "tf32"), expected, 2**13)


def test_cublas_reads_bfloat16_in_place_and_sums_in_float32(real_gpu):
    a, b = samples((64, 4096), (4096, 48), dtype="bfloat16")
    product = etl.matmul(*on_gpu(a, b))
    assert impls_of(product) == ["cublas"]
    assert_same(product, a.astype("float32") @ b.astype("float32"))


@pytest.mark.parametrize("arrange", [np.asarray, channels_last])
@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (ml.convolution_forward, (64, 64, 3, 3)),
        (ml.convolution_backward, (64, 64, 3, 3)),
        (ml.convolution_backward_filter, (8, 64, 14, 14)),
    ],
)
def test_a_convolution_of_bfloat16_is_never_rounded_to_it(function, shape, arrange, real_gpu):
    arrays = arrange(normal((8, 64, 16, 16), "bfloat16")), arrange(normal(shape, "bfloat16", 1))
    expected = np.array(function(*(each.astype("float64") for each in arrays)))
    result = forced(function(*map(etl.asarray, arrays)), "cudnn")
    assert result.dtype == "float32"
    assert_near(result, expected, 2**7)


def test_cudnn_adds_a_bias_into_the_bias(real_gpu):
    a, b = samples(9, 9)
    x, bias = on_gpu(a, b)
    bias[...] = forced(etl.bias_add(x, bias), "cudnn")
    assert_same(bias, a + b)


# The shape, then the window, the stride and the padding.
POOLINGS = [
    ((2, 3, 8, 10), (2, 2), (2, 2), (0, 0)),
    ((2, 3, 11, 9), (3, 2), (2, 1), (1, 1)),
    ((9, 13), (2, 3), (3, 4), (0, 2)),
    ((2, 3, 2, 5, 6), (3, 3), (1, 1), (1, 1)),
    ((2, 3, 5, 6, 7), (2, 3, 2), (1, 2, 3), (1, 0, 1)),
    ((4, 6, 8), (2, 2, 2), (2, 2, 2), (0, 0, 0)),
]


def pooled(name, geometry, *arrays):
    function = getattr(etl, f"{name}_{len(geometry[0])}d")
    return forced(function(*on_gpu(*arrays), *geometry), "cudnn")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", POOLINGS, ids=str)
def test_pooling(case, dtype, real_gpu):
    shape, *geometry = case
    a = normal(shape, dtype)
    wide = a.astype(float)
    peaks, cells = windows(wide, *geometry, -np.inf).max(-1), windows(wide, *geometry, 0)
    assert_same(pooled("max_pool", geometry, a), peaks.astype(dtype))
    assert_near(pooled("avg_pool", geometry, a), cells.mean(-1), 4)
    error = normal(peaks.shape, dtype, 1)
    shares = error.astype(float)[..., None] / cells.shape[-1]
    gradient = pooled("avg_pool_upsample", geometry, a, cells.mean(-1).astype(dtype), error)
    assert_near(gradient, spread(wide, shares, *geometry), 4)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", POOLINGS[1::3], ids=str)
def test_in_a_maximum_nan_wins_and_padding_never_does(case, dtype, real_gpu, rng):
    shape, *geometry = case
    lowest = float(ml_dtypes.finfo(dtype).min)
    a = rng.choice([-np.inf, lowest, -3, np.inf, np.nan], shape, p=[0.8, 0.08, 0.04, 0.04, 0.04])
    expected = windows(a, *geometry, -np.inf).max(-1)
    assert len(np.unique(expected)) == 5
    assert_same(pooled("max_pool", geometry, a.astype(dtype)), expected.astype(dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, "int8"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((7,), -1),
        ((5, 3001), 1),
        ((70_000, 3), -1),
        ((3, 10, 7), 1),
        ((6, 4), 0),
        ((3, 4, 5), (1, 2)),
    ],
)
def test_softmax(shape, axis, dtype, real_gpu):
    a = (100 + 3 * normal(shape, "float32")).astype(dtype)
    for name in "softmax", "log_softmax":
        expected = getattr(special, name)(a.astype(float), axis)
        result = forced(getattr(etl, name)(*on_gpu(a), axis), "cudnn")
        assert_near(result, expected, 2 if dtype in HALVES else 64)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("function", [etl.softmax, etl.log_softmax])
def test_a_softmax_treats_nan_and_masked_scores_as_etlpys_kernel_does(function, axis, real_gpu):
    rows = [[0, np.nan, 1], [np.nan, 0, 1], [0, -np.inf, -np.inf]]
    a = np.moveaxis(np.array(rows, "float32"), 1, axis)
    result = forced(function(*on_gpu(a), axis), "cudnn")
    np.testing.assert_allclose(result, np.array(function(a, axis)), atol=1e-6)


def pooled_and_normalised(x):
    return etl.stable_softmax(etl.avg_pool_2d(etl.max_pool_2d(x.mT * 2, 2), 2, 1)) + 1


def test_cudnn_pools_and_normalises_between_kernels_and_in_place(real_gpu):
    a = normal((2, 3, 8, 8), "float64")
    (x,) = on_gpu(a)
    with etl.select(pool="cudnn", softmax="cudnn"):
        assert_near(
            pooled_and_normalised(x), np.array(etl.selected(pooled_and_normalised(a), "vec")), 16
        )
        x[...] = etl.softmax(x)
    assert_near(x, special.softmax(a, -1), 16)


def test_a_library_takes_a_composite_whole_and_only_when_forced():
    def kinds(e):
        steps = etl.explain(e).steps
        return [node.kind for step in steps if step.impl == "cudnn" for node in step.nodes]

    with simulated_gpu(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Library, "obstacle", lambda library: None)
        x = etl.empty((2, 3, 8, 8), "float32", device="cuda")
        e, pools = pooled_and_normalised(x), ["max_pool_2d_expr", "avg_pool_2d_expr"]
        assert kinds(e) == []
        assert kinds(etl.selected(e, "cudnn")) == [*pools, "stable_softmax_expr"]
        with etl.select(pool="cudnn"):
            assert kinds(e) == pools
        with etl.select(softmax="cudnn"):
            assert kinds(e) == ["stable_softmax_expr"]
        # These two share the start of their definitions.
        one_of_two = etl.selected(etl.softmax(x), "cudnn") + etl.log_softmax(x)
        assert kinds(one_of_two) == ["softmax_expr"]
        assert "note" not in str(etl.explain(one_of_two))


def split_heads(x):
    return x.reshape(2, 70, 3, 16).transpose(0, 2, 1, 3)


ATTENTIONS = {
    "plain": (etl.attention, [(2, 3, 70, 64)] * 3),
    "causal": (partial(etl.attention, causal=True), [(2, 3, 70, 64)] * 3),
    "more keys": (partial(etl.attention, causal=True, scale=0.3), [(33, 8), (90, 8), (90, 24)]),
    "more queries": (partial(etl.attention, causal=True), [(2, 90, 32), (2, 33, 32), (2, 33, 32)]),
    "one query": (etl.attention, [(2, 3, 1, 128), (2, 3, 50, 128), (2, 3, 50, 128)]),
    "shared keys": (etl.attention, [(2, 2, 3, 20, 16), (2, 2, 1, 30, 16), (30, 16)]),
    "projection": (
        lambda x: etl.attention(*(split_heads(x[..., n : n + 48]) for n in (0, 48, 96))),
        [(2, 70, 144)],
    ),
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name, dtype, real_gpu):
    function, shapes = ATTENTIONS[name]
    arrays = [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    expected = np.array(function(*tensors(*(each.astype("float64") for each in arrays))))
    assert_near(forced(function(*on_gpu(*arrays)), "cudnn"), expected, 2)


@pytest.mark.parametrize("dtype", ["int16", *LAPACK_DTYPES])
@pytest.mark.parametrize("shape", [(1, 1), (3, 1, 7), (5, 1), (2, 3, 16, 17), (2, 1009)])
def test_transforms(shape, dtype, real_gpu):
    a = sample(shape, dtype) + 5
    (x,), wide = on_gpu(a), a.astype("complex128")
    names = {"fft_1d": "fft", "ifft_1d": "ifft", "fft_2d": "fft2", "ifft_2d": "ifft2"}
    for name, numpy_name in names.items():
        e = getattr(etl, f"{name}_many")(x.mT)
        assert "cufft" in impls_of(e)
        assert_near(e, getattr(np.fft, numpy_name)(wide.mT), 16)


@pytest.mark.parametrize("dtype", LAPACK_DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (6, 6), (3, 2, 5, 5), (2, 150, 150)])
def test_solvers(shape, dtype, real_gpu):
    side = shape[-1]
    # It is well conditioned, and needs its rows swapped.
    a = (normal(shape, dtype) / (4 * side**0.5) + np.eye(side)[::-1]).astype(dtype)
    (x,), wide = on_gpu(a), a.astype(np.result_type(dtype, float))
    assert "cusolver" in impls_of(etl.inv(x))
    assert_near(etl.inv(x), np.linalg.inv(wide), 32)
    assert_near(etl.determinant(x), np.linalg.det(wide), 8 * side)
    for b in normal(side, dtype), normal((side, 3), dtype), normal((2, side, 2), dtype):
        assert_near(etl.solve(x, *on_gpu(b)), np.linalg.solve(wide, b), 32)
    assert_same(x, a)


@pytest.mark.parametrize("shape", [(1, 3, 3), (4, 3, 3), (2, 150, 150)])
def test_one_singular_matrix_raises_and_nothing_is_written(shape, real_gpu):
    a = np.zeros(shape) + np.eye(shape[-1])
    a[-1, 1] = a[-1, 0]
    x, y = on_gpu(a, np.full(shape, 7.0))
    for e in etl.inv(x), etl.solve(x, x):
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            y[...] = e
    assert (y.numpy() == 7).all()
    assert_same(etl.determinant(x), np.linalg.det(a))


def test_the_libraries_are_used_from_many_threads(real_gpu):
    def work(k):
        x = etl.full((2, 2, 4, 4), k, "float32", device="cuda")
        e = etl.fft_2d_many(etl.selected(ml.convolution_forward(x, x), "cudnn"))
        return all((etl.formula(e).numpy() == 32 * k * k).all() for _ in range(30))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.parametrize(
    ("function", "shape", "dtype", "reason"),
    [
        (etl.conv_2d_same, (4, 4), "float32", "pads both sides"),
        (etl.conv_2d_valid, (4, 4), "float64", "not float64"),
        (lambda x, _: etl.attention(x, x, x), (8, 8), "float32", "not float32"),
        (lambda x, _: etl.attention(x, x, x), (8, 6), "float16", "multiple of 8"),
        (lambda x, y: etl.attention(x, x, x, mask=y > 0), (8, 8), "float16", "no mask"),
        (lambda x, _: etl.attention(x, x, x, scale=-1), (8, 8), "float16", "positive"),
        (lambda x, _: etl.max_pool_2d(x, 2), (4, 4), "int32", "not int32"),
        (lambda x, _: etl.avg_pool_2d(x, 2, 1, 2), (4, 4), "float32", "less than the window"),
        (lambda x, _: etl.avg_pool_2d(x, 1), (65536, 1, 1), "float32", "65,535 images"),
        (lambda x, y: ml.max_pool_backward(x, y, y, 1), (4, 4), "float32", "max_pool_upsample"),
        (lambda x, _: etl.softmax(x, (0, 2)), (2, 3, 4), "float32", "adjacent"),
        (lambda x, _: etl.softmax(x), (0, 3), "float32", "from 1 to"),
    ],
)
def test_what_cudnn_cannot_do_is_explained(function, shape, dtype, reason, gpu):
    e = function(*on_gpu(*samples(shape, shape, dtype=dtype)))
    with pytest.warns(etl.ForcedImplWarning, match=f"CUDNN: .*{reason}.* CUDA runs instead"):
        etl.selected(e, "cudnn").eval()


@pytest.mark.parametrize(
    ("function", "shape", "impl"),
    [
        (lambda x: ml.convolution_forward(x, x), (64, 64, 16, 16), "cuda"),
        (lambda x: etl.attention(x, x, x), (8, 256, 64), "cuda"),
        (etl.fft_2d, (4, 4), "fft"),
        (etl.inv, (4, 4), "blas"),
    ],
)
def test_a_missing_library_only_removes_its_candidate(function, shape, impl):
    with simulated_gpu():
        (step,) = etl.explain(function(etl.empty(shape, "float16", device="cuda"))).steps
    assert step.impl == impl
    assert "the GPU is simulated" in step.reason
    assert ("on the host" in step.reason) == (impl != "cuda")


def test_a_library_that_fails_to_load_says_why_and_what_to_install(real_gpu):
    library = Library("cuNothing", lambda: __import__("a_package_that_is_missing"))
    assert "cuNothing cannot be loaded (No module named" in library.obstacle()
    assert "pip install" in library.obstacle()


@pytest.mark.parametrize("last", [etl.ifft_2d_many, etl.inv])
def test_a_recording_repeats_library_calls(last, real_gpu):
    def program(x, y):
        images = etl.selected(ml.convolution_forward(x, x, padding=1), "cudnn")
        attended = etl.selected(
            etl.attention(x, x, etl.softmax(etl.max_pool_2d(x, 3, 1, 1))), "cudnn"
        )
        y[...] = abs(last(images[..., :2, :2].astype("float32") + attended[..., :2, :2]))

    x, y, expected = on_gpu(normal((2, 2, 8, 8), "float16"), *np.zeros((2, 2, 2, 2, 2)))
    with etl.record() as step:
        program(x, y)
    for _ in range(3):
        x *= 0.75
        step()
        program(x, expected)
        assert_same(y, np.array(expected))
