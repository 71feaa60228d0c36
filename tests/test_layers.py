"""Softmax, norms, activations, embeddings and losses, against SciPy and NumPy in float64."""

from functools import partial

import numpy as np
import pytest
from scipy import special
from support import (
    LAYOUTS,
    REALS,
    assert_near,
    assert_same,
    impls_of,
    numerical_gradient,
    sample,
    samples,
)

import etlpy as etl


def standardised(x, axis, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("axis", [-1, 0, (1, 2)])
def test_softmax(dtype, axis, kernels, rng):
    x = (rng.normal(size=(5, 7, 37)) * 3 + 1000).astype(dtype)
    assert_near(etl.softmax(x, axis), special.softmax(x.astype(float), axis), dtype)
    assert_near(etl.log_softmax(x, axis=axis), special.log_softmax(x.astype(float), axis), dtype)


def test_softmax_of_masked_empty_and_integer_rows():
    assert_same(etl.softmax(np.array([-np.inf, 2, 2])), [0, 0.5, 0.5])
    assert etl.softmax(np.ones((3, 0))).eval().shape == (3, 0)
    assert_near(etl.softmax([1, 2]), special.softmax([1, 2]))
    assert_near(etl.stable_softmax(np.ones((2, 2, 2))), np.full((2, 2, 2), 0.25))


@pytest.mark.parametrize("dtype", REALS)
def test_norms(dtype, kernels, rng):
    narrow = [rng.normal(size=shape).astype(dtype) for shape in ((4, 6, 3, 50), 50, 50, 6, 6, 6)]
    x, weight, bias, mean, gain, shift = narrow
    wide_x, wide_weight, wide_bias, *vectors = (each.astype(float) for each in narrow)
    wide_mean, wide_gain, wide_shift = (each[:, None, None] for each in vectors)
    check = partial(assert_near, dtype=dtype)
    check(etl.layer_norm(x, weight, bias), standardised(wide_x, -1) * wide_weight + wide_bias)
    check(etl.layer_norm(x, bias=bias, eps=0.5), standardised(wide_x, -1, 0.5) + wide_bias)
    check(etl.layer_norm(x, gain, axis=1), standardised(wide_x, 1) * wide_gain)
    power = (wide_x**2).mean(-1, keepdims=True)
    check(etl.rms_norm(x, weight), wide_x / np.sqrt(power + 1e-6) * wide_weight)
    check(etl.batch_norm(x, weight=gain), standardised(wide_x, (0, 2, 3)) * wide_gain)
    expected = (wide_x - wide_mean) / np.sqrt(abs(wide_gain) + 1e-5) * wide_gain + wide_shift
    check(etl.batch_norm(x, mean, abs(gain), gain, shift), expected)


def test_a_norm_is_one_pass_with_its_neighbours_and_prints_as_one_node():
    x, b = etl.ones((64, 300), name="x"), etl.ones(300, name="b")
    e = etl.gelu(etl.layer_norm(x + 1, b, b, eps=1e-3)) + etl.softmax(x)
    assert repr(e) == "gelu(layer_norm(x + 1, b, b, eps=0.001)) + softmax(x)"
    assert (impls_of(e), etl.explain(e).temporary_bytes) == (["vec"], 0)


def test_a_new_length_or_epsilon_compiles_nothing():
    etl.layer_norm(sample((4, 300))).eval()
    with etl.counting() as counts:
        etl.layer_norm(sample((4, 301)), eps=1e-3).eval()
    assert not counts["kernel:compile"] + counts["kernel:load"]


def test_softmax_is_a_family_of_its_own():
    x = etl.array(sample((4, 50)))
    with etl.select(softmax="std"):
        assert (impls_of(etl.softmax(x)), impls_of(x.sum(1))) == (["std"], ["vec"])
    with etl.select(sum="std"):
        assert impls_of(etl.softmax(x)) == ["vec"]
    with etl.select(softmax="blas"), pytest.warns(etl.ForcedImplWarning, match="softmax.*BLAS"):
        etl.softmax(x).eval()


def test_a_layer_goes_stale_like_any_expression():
    x = etl.ones((2, 3))
    e, live = etl.softmax(x), etl.formula(etl.softmax(x))
    x[:, 0] = -np.inf
    assert_same(live, [[0, 0.5, 0.5]] * 2)
    with pytest.raises(etl.StaleError):
        e.eval()


@pytest.mark.parametrize("dtype", REALS)
def test_gates(dtype, kernels):
    narrow = np.linspace(-12, 12, 301).astype(dtype)
    x = narrow.astype(float)
    assert_near(etl.silu(narrow), x * special.expit(x), dtype)
    assert_near(etl.gelu(narrow), x * special.ndtr(x), dtype)
    inner = np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    assert_near(etl.gelu(narrow, "tanh"), x * (1 + np.tanh(inner)) / 2, dtype)
    for gate in (etl.silu, etl.gelu, partial(etl.gelu, approximate="tanh")):
        limits = gate(np.array([-np.inf, np.inf, np.nan], dtype))
        assert_same(limits, np.array([-0.0, np.inf, np.nan], dtype))


def test_batch_hint_puts_vectors_along_the_channels():
    g, x, v = map(etl.array, samples(3, (2, 3, 4, 3), 3))
    gain, shift = (np.array(each)[:, None, None] for each in (g, v))
    assert_same(etl.batch_hint(g * x), gain * np.array(x))
    assert_same(etl.batch_hint(g * x + v), gain * np.array(x) + shift)
    assert_same(etl.batch_hint(g * (x - v)), gain * (np.array(x) - shift))
    other = x * 2 + v
    assert etl.batch_hint(other) is other


@pytest.mark.parametrize("index_dtype", ["int64", "uint8", "float32"])
@pytest.mark.parametrize(("width", "dtype"), [(1, "float64"), (37, "float32"), (64, "float16")])
def test_embeddings(index_dtype, width, dtype, kernels, small_thresholds, rng):
    vocabulary, errors = samples((20, width), (3, 11, width), dtype=dtype)
    indices = rng.integers(0, 20, (3, 11))
    given = indices.astype(index_dtype)
    assert_same(etl.embedding_lookup(given, vocabulary) * 2, vocabulary[indices] * 2)
    expected = np.zeros_like(vocabulary)
    np.add.at(expected, indices, errors)
    assert_same(etl.embedding_gradients(given, errors, vocabulary), expected)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_embeddings_in_any_layout(layout, device):
    vocabulary, errors = samples((9, 20), (6, 20))
    indices, gradient = np.array([8, 0, 3, 3, 8, 3]), layout(vocabulary * np.nan)
    with etl.gpu() if device == "cuda" else etl.cpu():
        assert_same(etl.embedding_lookup(layout(indices), layout(vocabulary)), vocabulary[indices])
        etl.assign(gradient, etl.embedding_gradients(layout(indices), layout(errors), vocabulary))
    np.testing.assert_array_equal(gradient, np.eye(9)[indices].T @ errors)


def test_embedding_gradients_agree_with_finite_differences(rng):
    vocabulary, errors, indices = rng.normal(size=(5, 3)), rng.normal(size=(4, 3)), [4, 1, 1, 0]
    expected = numerical_gradient(partial(etl.embedding_lookup, indices), vocabulary, errors)
    np.testing.assert_allclose(
        etl.embedding_gradients(indices, errors, vocabulary), expected, atol=1e-8
    )


@pytest.mark.parametrize("bad", [5, -1, 2**40, np.nan, np.uint64(2**64 - 1)])
def test_an_index_out_of_range_is_named_and_nothing_is_written(bad, kernels):
    vocabulary, indices, y = sample((5, 3)), np.array([1, bad], type(bad)), etl.ones((2, 3))
    with pytest.raises(IndexError, match=f"index {bad} .*size 5"):
        y[...] = etl.embedding_lookup(indices, vocabulary)
    assert_same(y, np.ones((2, 3)))
    with pytest.raises(IndexError, match=f"index {bad} .*size 5"):
        etl.embedding_gradients(indices, y, vocabulary).eval()


def test_losses_are_computed_at_once_and_half_precision_does_not_overflow(kernels):
    output, labels = etl.full((400, 300), 3, "float16"), np.ones((400, 300), "float16")
    loss = etl.ml.mse_loss(output, labels, 1 / 120_000)
    output[...] = 0
    assert_same(loss, np.float16(4))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: etl.layer_norm(x, x[:, 0]), etl.ShapeError, r"weight.*\(4,\).*\(6,\)"),
        (lambda x: etl.batch_norm(x, x[:, 0]), etl.ShapeError, r"mean.*\(4,\).*\(6,\)"),
        (lambda x: etl.softmax(x, 2), np.exceptions.AxisError, "axis 2"),
        (lambda x: etl.softmax(x * 1j), TypeError, "softmax.*complex"),
        (lambda x: etl.gelu(x, "fast"), ValueError, "'fast'"),
        (lambda x: etl.bias_batch_sum_4d(x), etl.ShapeError, r"\(4, 6\).*4 axes"),
        (lambda x: etl.ml.cce_loss(x, x[0], 1), etl.ShapeError, r"cce_loss.*\(4, 6\).*\(6,\)"),
        (lambda x: etl.embedding_gradients([0], x, x), etl.ShapeError, r"\(4, 6\).*\(1, 6\)"),
    ],
)
def test_bad_operands_are_named_with_their_values(call, error, message):
    with pytest.raises(error, match=message):
        call(sample((4, 6)))
