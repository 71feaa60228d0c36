"""Random nodes: Philox's own answers, the distributions, and when a value is drawn."""

import os

import numpy as np
import pytest
from scipy import special, stats
from support import LAYOUTS, assert_same, in_new_process, sample

import etlpy as etl
from etlpy.arrays.building import build
from etlpy.codegen.maths import philox
from etlpy.graph.dtypes import UINT64
from etlpy.graph.operation import Operation

SIZE = 100_000
# From the known-answer tests of Random123: the counter, the key and the block.
VECTORS = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


def reference_block(counter, key):
    (a, b, c, d), (low, high), mask = counter, key, 2**32 - 1
    for _ in range(10):
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = right >> 32 ^ b ^ low, right & mask, left >> 32 ^ d ^ high, left & mask
        low, high = (low + 0x9E3779B9) & mask, (high + 0xBB67AE85) & mask
    return [a, b, c, d]


def reference_words(seed, count):
    first, second = np.random.default_rng(seed).bit_generator.random_raw(2)
    key = int(first ^ second << 32)
    blocks = (reference_block((n, 0, 0, 0), (key % 2**32, key >> 32)) for n in range(count // 4))
    return np.array([*blocks], np.uint32).ravel()


@pytest.mark.parametrize("vector", VECTORS)
def test_philox_gives_its_published_answers(vector, kernels):
    counter, key, expected = ([int(word, 16) for word in each.split()] for each in vector)
    assert reference_block(counter, key) == expected

    def word(*operands, number):
        return philox.block(operands[:4], operands[4])[number] & 0xFFFFFFFF

    operation = Operation("philox", lambda *_, number: (UINT64,) * 6, formula=word)
    operands = [etl.full(9, each, "uint64") for each in (*counter, key[0] + (key[1] << 32))]
    for number, wanted in enumerate(expected):
        assert build(operation, operands, (("number", number),)).tolist() == [wanted] * 9


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_seed_gives_the_same_stream_in_every_layout_and_kernel(layout, kernels, small_thresholds):
    words = reference_words(7, 2 * 6 * 166)
    expected = {
        "float32": (words[: 6 * 166] >> 8) * np.float32(2**-24),
        "float64": (words.view(np.uint64) >> 11) * 2.0**-53,
    }
    for dtype, stream in expected.items():
        y = layout(np.zeros((6, 166), dtype))
        etl.assign(y, etl.uniform_generator(rng=7))
        np.testing.assert_array_equal(y.ravel(), stream)


def test_views_and_reductions_see_the_one_value_of_a_node(kernels):
    e = etl.normal_generator(shape=(40, 50), dtype="float32", rng=1)
    value = np.array(e)
    assert_same(e - e, np.zeros_like(value))
    assert_same(e.T[1::3] + e[5, 1::3, None], value.T[1::3] + value[5, 1::3, None])
    assert_same(e.max(0), value.max(0))


@pytest.mark.parametrize("other", ["std", "cuda"])
def test_normal_draws_are_the_same_on_every_implementation(other, gpu):
    draws = np.array(etl.selected(etl.normal_generator(shape=999, rng=3), other))
    with etl.cpu(), etl.select(elementwise="vec"):
        np.testing.assert_allclose(draws, etl.normal_generator(shape=999, rng=3), rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("generate", "distribution"),
    [
        (etl.uniform_generator, stats.uniform(2, 1)),
        (etl.normal_generator, stats.norm(2, 3)),
        (etl.truncated_normal_generator, stats.truncnorm(-2, 2, 2, 3)),
    ],
)
def test_distributions(generate, distribution, dtype):
    draws = np.array(generate(2, 3, shape=SIZE, dtype=dtype, rng=0))
    assert draws.dtype == dtype
    assert stats.kstest(draws, distribution.cdf).pvalue > 0.01
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_truncated_draws_invert_the_distribution(dtype):
    unit = np.array(etl.uniform_generator(shape=SIZE, dtype=dtype, rng=0), float)
    draws = etl.truncated_normal_generator(shape=SIZE, dtype=dtype, rng=0)
    np.testing.assert_allclose(
        draws, stats.truncnorm.ppf(unit, -2, 2), atol=40 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_uniform_floats_never_reach_the_top(dtype):
    draws = np.array(etl.uniform_generator(100, 101, shape=4 * SIZE, dtype=dtype, rng=0), float)
    assert draws.min() == 100 and draws.max() < 101


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(-3, 3, "int8"), (0, 255, "uint8"), (5, 5, "int64")]
)
def test_uniform_integers_include_both_ends(low, high, dtype, kernels):
    y = etl.empty(SIZE, dtype)
    y[...] = etl.uniform_generator(low, high, rng=0)
    values, counts = np.unique(y, return_counts=True)
    assert values.tolist() == list(range(low, high + 1))
    assert low == high or stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("high", [2**64 - 1, 3 * 2**61 + 12345])
def test_wide_ranges_of_integers(high):
    bits = reference_words(0, 200).view(np.uint64).tolist()
    draws = etl.uniform_generator(0, high, shape=100, dtype="uint64", rng=0)
    assert draws.tolist() == [each * (high + 1) >> 64 for each in bits]


def test_dropout_is_one_pass_in_the_dtype_of_its_operand(device):
    x = etl.ones((100, 1000), "float32", device=device)
    e = x * etl.inverted_dropout_mask(0.25, rng=0)
    assert (len(etl.explain(e).steps), etl.explain(e).temporary_bytes) == (1, 0)
    values, counts = np.unique(e, return_counts=True)
    assert_same(values, np.float32([0, 4 / 3]))
    assert stats.binomtest(counts[0], SIZE, 0.25).pvalue > 0.01
    assert [(x * etl.dropout_mask(p)).mean().item() for p in (0, 1)] == [1, 0]


def test_bernoulli_and_noise():
    x = np.full(SIZE, 0.3)
    assert stats.binomtest(int(etl.bernoulli(x, rng=0).sum()), SIZE, 0.3).pvalue > 0.01
    assert_same(etl.r_bernoulli(x, rng=0), 1 - np.array(etl.bernoulli(x, rng=0)))
    for add, distribution in [
        (etl.uniform_noise, stats.uniform(0.3)),
        (etl.normal_noise, stats.norm(0.3)),
        (etl.logistic_noise, stats.norm(0.3, special.expit(0.3))),
    ]:
        assert stats.kstest(np.array(add(x, rng=0)), distribution.cdf).pvalue > 0.01
    assert (np.array(etl.ranged_noise([0.0, 1, 6, 7], 6)) == [0, 1, 6, 7]).tolist() == [1, 0, 1, 0]


def test_a_generator_adopts_a_shape_through_arithmetic_and_then_keeps_it():
    noise, y = etl.normal_generator(rng=0), etl.empty((2, 3), "float32")
    y[...] = etl.exp(2 * noise) + 1
    assert (noise.shape, noise.dtype) == ((2, 3), "float32")
    assert_same(y, etl.exp(2 * etl.normal_generator(shape=(2, 3), dtype="float32", rng=0)) + 1)


@pytest.mark.parametrize(
    "use",
    [
        np.array,
        etl.sum,
        etl.softmax,
        etl.transpose,
        lambda g: g.T,
        lambda g: g[None],
        lambda g: g @ etl.ones(1),
    ],
)
def test_without_a_shape_a_generator_says_so(use):
    with pytest.raises(ValueError, match="shape"):
        np.array(use(etl.uniform_generator() * 2))


def test_the_default_seed_and_generators_advance_with_each_node():
    def pair(rng=None):
        return [etl.uniform_generator(shape=3, rng=rng).tolist() for _ in range(2)]

    etl.seed(5)
    first = pair()
    etl.seed(5)
    assert first[0] != first[1] and pair() == first == pair(np.random.default_rng(5))
    assert pair(5) == [first[0]] * 2


def test_a_formula_draws_anew_and_leaves_its_expression_alone():
    e, y, z = etl.uniform_generator(shape=4), etl.empty(4), etl.empty(4)
    before, live = e.tolist(), etl.formula(e)
    assert len({tuple(live.tolist()) for _ in range(5)}) == 5
    etl.assign((y, z), (live, etl.formula(e * 2)))
    assert_same(z, np.array(y) * 2)
    assert e.tolist() == before


def test_a_recording_draws_anew_once_for_each_call():
    x, seen = etl.ones(64), set()
    with etl.record() as step:
        mask = etl.dropout_mask(0.5)
        forward, backward = (x * mask).eval(), (mask * 2).eval()
    for _ in range(3):
        step()
        assert_same(backward, np.array(forward) * 2)
        seen.add(tuple(forward.tolist()))
    assert len(seen) == 3


def test_a_sequence_continues_only_as_a_formula():
    y, once, live = (
        etl.empty((2, 2), "int32"),
        etl.sequence_generator(3),
        etl.formula(etl.sequence_generator(3)),
    )
    seen = []
    for value in (once, once, live, live):
        y[...] = value
        seen.append(y.ravel().tolist())
    assert seen == [[3, 4, 5, 6]] * 3 + [[7, 8, 9, 10]]


def draw_in_children():
    etl.seed(0)
    for _ in range(2):
        if not os.fork():
            print(etl.uniform_generator(shape=()).item(), flush=True)
            os._exit(0)
        os.wait()
    print(etl.uniform_generator(shape=()).item())


def test_forked_children_get_streams_of_their_own():
    output = in_new_process(draw_in_children)
    assert len(set(output.split())) == 3 and in_new_process(draw_in_children) == output


def test_shuffles_permute_in_place(device):
    rows, labels = np.arange(60).reshape(20, 3), np.arange(20)
    x, y = etl.array(rows, device=device), labels.copy()
    etl.parallel_shuffle(x, y, rng=0)
    order = np.random.default_rng(0).permutation(20)
    assert_same(y, order)
    assert_same(x, rows[order])
    x = etl.array(rows.T, device=device)
    etl.shuffle_flat(x, rng=0)
    assert_same(x, np.random.default_rng(0).permutation(rows.T.ravel()).reshape(3, 20))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: etl.dropout_mask(1.5), ValueError, "1.5"),
        (lambda: etl.normal_generator(0, -1), ValueError, "-1"),
        (lambda: etl.normal_generator(dtype="int32"), TypeError, "int32"),
        (lambda: etl.uniform_generator(2, 1), ValueError, "2 to 1"),
        (
            lambda: etl.uniform_generator(0, 300, shape=2, dtype="uint8"),
            OverflowError,
            "300.*uint8",
        ),
        (lambda: etl.uniform_generator(shape=-1), ValueError, "negative"),
        (lambda: etl.parallel_shuffle(sample(3), sample(4)), etl.ShapeError, r"\(3,\) and \(4,\)"),
    ],
)
def test_bad_settings_are_named_with_their_values(call, error, message):
    with pytest.raises(error, match=message):
        call()
