"""Convolutions against SciPy, and their gradients against finite differences."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from oracles import correlated
from scipy import signal
from support import (
    EVERY_DTYPE,
    LAYOUTS,
    SEEDS,
    assert_same,
    channels_last,
    impls_of,
    numerical_gradient,
    sample,
    samples,
)

import etlpy as etl

assert_close = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9, strict=True)


def random_layer(seed, most_channels=20, most_length=22):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high, 2, endpoint=True).tolist())

    groups = int(rng.choice([1, 1, 1, 2, 5]))
    channels, kernels = pair(1, rng.choice([1, 3, most_channels], p=[0.2, 0.2, 0.6]))
    taps, padding, dilation = pair(1, 4), pair(0, 3), pair(1, rng.choice([1, 3]))
    least = np.maximum((np.array(taps) - 1) * dilation + 1 - 2 * np.array(padding), 1)
    lengths = least + pair(0, most_length)
    x = sample((rng.integers(1, 5), groups * channels, *lengths), "float64", seed)
    w = sample((groups * kernels, channels, *taps), "float64", seed + 1)
    settings = {"stride": pair(1, rng.choice([1, 2, 5])), "padding": padding, "dilation": dilation}
    return x, w, {**settings, "groups": groups}


def random_formats(seed, *arrays):
    rng, formats = np.random.default_rng(seed), [np.copy, channels_last]
    usual = formats[seed % 2]
    choices = [usual] * 20 + formats * 2 + list(LAYOUTS.values())
    return [choices[rng.integers(len(choices))](array) for array in arrays]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_layers(seed, any_impl, request):
    if seed % 4 > 1:
        request.getfixturevalue("small_thresholds")
    x, w, settings = random_layer(seed)
    y = correlated(x, w, **settings)
    error = sample(y.shape, "float64", 7)
    x, w, error, output, dx, dw = random_formats(seed, x, w, error, y * 0, x * 0, w * 0)

    etl.assign(output, etl.ml.convolution_forward(x, w, **settings))
    assert_close(output.astype(float), y)

    # Each gradient is the transpose of the forward pass, which is linear in either operand.
    etl.assign(dx, etl.ml.convolution_backward(error, w, input_size=x.shape[2:], **settings))
    etl.assign(
        dw, etl.ml.convolution_backward_filter(x, error, kernel_size=w.shape[2:], **settings)
    )
    other_x, other_w = (np.random.default_rng(0).random(each.shape) for each in (x, w))
    assert (dx * other_x).sum() == pytest.approx((correlated(other_x, w, **settings) * error).sum())
    assert (dw * other_w).sum() == pytest.approx((correlated(x, other_w, **settings) * error).sum())


@pytest.mark.parametrize("format", [np.copy, channels_last])
@pytest.mark.parametrize(
    ("images", "kernels", "stride", "groups"),
    [
        ((2, 80, 9, 9), (70, 80, 3, 3), 1, 1),
        ((1, 3, 41, 75), (16, 3, 7, 7), 2, 1),
        ((3, 40, 14, 14), (24, 40, 1, 1), 1, 1),
        ((2, 37, 19, 35), (37, 1, 3, 3), 1, 37),
        ((2, 20, 21, 40), (40, 1, 5, 5), 2, 20),
    ],
)
def test_network_shapes_with_an_epilogue(images, kernels, stride, groups, format, three_threads):
    x, w, b = samples(images, kernels, kernels[:1])
    settings = {"stride": (stride,) * 2, "padding": (kernels[2] // 2,) * 2, "groups": groups}
    expected = correlated(x, w, **settings)
    skip = sample(expected.shape)
    y = etl.asarray(format(skip))
    e = etl.relu(
        etl.bias_add_4d(etl.ml.convolution_forward(format(x), format(w), **settings), b) + y
    )
    plan = etl.explain(y, e)
    assert (len(plan.steps), plan.temporary_bytes) == (1, 0)
    y[...] = e
    np.testing.assert_array_equal(y, np.maximum(expected + b[:, None, None] + skip, 0))


@pytest.mark.parametrize(
    "settings",
    [
        {"stride": 2, "padding": 1},
        {"stride": (3, 2), "padding": (0, 2), "dilation": (1, 2), "groups": 2},
    ],
)
def test_gradients_agree_with_finite_differences(settings, kernels, rng):
    x, w = rng.normal(size=(2, 2, 8, 6)), rng.normal(size=(4, 2 // settings.get("groups", 1), 3, 2))
    forward = partial(etl.ml.convolution_forward, **settings)
    error = rng.normal(size=forward(x, w).shape)
    dx = etl.ml.convolution_backward(error, w, input_size=x.shape[2:], **settings)
    dw = etl.ml.convolution_backward_filter(x, error, kernel_size=w.shape[2:], **settings)
    assert_close(np.array(dx), numerical_gradient(lambda x: forward(x, w), x, error), atol=1e-7)
    assert_close(np.array(dw), numerical_gradient(lambda w: forward(x, w), w, error), atol=1e-7)


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize(("length", "taps"), [((300,), (41,)), ((7,), (7,)), ((20, 37), (3, 9))])
def test_signals_and_images(length, taps, mode, any_impl):
    x, w = samples(length, taps, dtype="float64")
    convolve = getattr(etl, f"conv_{len(length)}d_{mode}")
    assert_close(np.array(convolve(x, w)), signal.convolve(x, w, mode, "direct"))
    assert_close(np.array(convolve(x, w, flipped=True)), signal.correlate(x, w, mode, "direct"))


def test_same_starts_one_later_than_scipy_for_an_even_kernel():
    x, w = samples(9, 4)
    assert_same(etl.conv_1d_same(x, w), np.convolve(x, w)[2:11])


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
@pytest.mark.parametrize("count", [2, 9])
def test_every_dtype(dtype, count, kernels):
    x, w = samples((2, 2, 5, 19), (count, 2, 2, 3), dtype=dtype)
    result = np.matmul(x[0, 0, :1, :1], w[0, 0, :1, :1]).dtype
    wide = complex if result.kind == "c" else np.int64
    expected = correlated(x.astype(wide), w.astype(wide), (1, 2), (1, 1)).astype(result)
    actual = np.array(etl.ml.convolution_forward(x, w, (1, 2), 1))
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_complex_spectra():
    x, w = samples((12, 10), (3, 4), dtype="complex128")
    assert_close(np.array(etl.selected(etl.conv_2d_full(x, w), "fft")), signal.convolve(x, w))


def test_padding_is_never_read_from_beside_an_image(kernels):
    framed = np.full((2, 6, 9, 9), np.nan)
    x, w = framed[:, :, 1:-1, 1:-1], sample((8, 6, 3, 3), "float64")
    x[...] = sample(x.shape)
    assert_close(np.array(etl.ml.convolution_forward(x, w, 2, 2)), correlated(x, w, (2, 2), (2, 2)))


def test_a_convolution_into_its_own_input_reads_it_first(kernels):
    x, w = samples((1, 6, 8, 8), (6, 6, 3, 3))
    y = etl.array(x)
    y[...] = etl.ml.convolution_forward(y, w, padding=1)
    np.testing.assert_array_equal(y, correlated(x, w, padding=(1, 1)))


def test_a_result_keeps_the_format_of_the_images():
    x, w = map(channels_last, samples((2, 3, 6, 6), (4, 3, 3, 3)))
    y = etl.relu(etl.ml.convolution_forward(x, w)).eval()
    for result in (y, etl.max_pool_2d(y, 2), etl.ml.convolution_backward_filter(x, y)):
        assert result.eval().strides[1] == 4


@pytest.mark.parametrize("name", ["vec", "blas", "fft"])
def test_scratch_memory_does_not_grow_with_the_batch(name):
    def peak(batch):
        x, w, y = map(etl.asarray, samples((batch, 16, 66, 66), (4, 16, 3, 3), (batch, 4, 64, 64)))
        with etl.select(conv4=name):
            assert etl.explain(y, etl.conv_4d_valid(x, w)).temporary_bytes == 0
            y[...] = etl.conv_4d_valid(x, w)
            tracemalloc.start()
            y[...] = etl.conv_4d_valid(x, w)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(128) < 1.2 * peak(64) + 100_000


def test_empty_batches_and_channels(any_impl):
    assert etl.conv_4d_valid(*samples((0, 2, 4, 4), (3, 2, 2, 2))).eval().shape == (0, 3, 3, 3)
    nothing = etl.conv_4d_valid(*samples((2, 0, 4, 4), (6, 0, 2, 2)), padding=1)
    assert_same(nothing, np.zeros((2, 6, 5, 5), "float32"))


def test_each_family_is_forced_alone():
    single = etl.conv_2d_valid(*samples((5, 5), (2, 2)))
    multi = etl.conv_2d_valid_multi(*samples((5, 5), (3, 2, 2)))
    with etl.select(conv="fft", conv4="blas"):
        assert (impls_of(single), impls_of(multi)) == (["fft"], ["vec"])


def test_it_prints_under_its_own_name():
    x, w = etl.ones((1, 1, 4, 4), name="x"), etl.ones((1, 1, 2, 2), name="w")
    e = etl.conv_4d_valid(x, w, flipped=True, stride=[2, 1])
    assert (repr(e), e.kind) == (
        "conv_4d_valid(x, w, flipped=True, stride=(2, 1))",
        "conv_4d_valid_expr",
    )
    assert e.operands[0] is x and e.operands[1] is w


@pytest.mark.parametrize(
    ("kernels", "settings", "error", "message"),
    [
        ((4, 3, 9, 3), {"padding": 1}, etl.ShapeError, r"\(9, 3\).*\(6, 6\).*\(8, 8\)"),
        ((4, 3, 3, 3), {"dilation": 3}, etl.ShapeError, r"\(7, 7\).*\(6, 6\)"),
        ((4, 3, 3, 3), {"stride": 0}, ValueError, "stride.*not 0"),
        ((4, 3, 3, 3), {"stride": (1, 1, 1)}, ValueError, r"stride.*\(1, 1, 1\)"),
        ((4, 3, 3, 3), {"stride": 1.5}, TypeError, "stride.*1.5"),
        ((4, 3, 3, 3), {"padding": -1}, ValueError, "padding.*-1"),
        ((4, 3, 3, 3), {"groups": 0}, ValueError, "groups.*0"),
        ((4, 2, 3, 3), {}, etl.ShapeError, r"channels.*\(2, 3, 6, 6\).*\(4, 2, 3, 3\)"),
        ((4, 1, 3, 3), {"groups": 3}, etl.ShapeError, "groups=3"),
        ((4, 3, 0, 3), {}, etl.ShapeError, r"\(0, 3\) is empty"),
        ((3, 3), {}, etl.ShapeError, r"\(3, 3\).*4 axes"),
        ((4, 3, 3, 3), {"strides": 2}, TypeError, "strides"),
    ],
)
def test_bad_settings_are_named_with_their_values(kernels, settings, error, message):
    with pytest.raises(error, match=f"convolution_forward.*{message}"):
        etl.ml.convolution_forward(*samples((2, 3, 6, 6), kernels), **settings)


def test_sizes_that_the_forward_pass_cannot_have_had_are_refused():
    x, w, error = samples((2, 3, 8, 8), (4, 3, 3, 3), (2, 4, 3, 3))
    with pytest.raises(etl.ShapeError, match=r"\(9, 9\).*\(7, 7\) to \(8, 8\)"):
        etl.ml.convolution_backward(error, w, stride=2, input_size=9)
    with pytest.raises(etl.ShapeError, match=r"\(8, 8\).*\(3, 3\).*\(2, 2\)"):
        etl.ml.convolution_backward_filter(x, error, stride=2, kernel_size=2)
