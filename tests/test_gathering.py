"""Reading through arrays of integers: lazy, fused, and NumPy's in shape and value."""

import numpy as np
import pytest
from support import EVERY_DTYPE, LAYOUTS, assert_same, sample

import etlpy as etl

ROWS, PAIRS = np.array([3, -1, 0, 3, -4]), np.array([[0], [2]])
KEYS = [
    *(ROWS, (ROWS, ROWS), (PAIRS, ROWS), (..., ROWS), (slice(1, None, 2), ROWS)),
    *((ROWS, slice(None), PAIRS), (slice(None), PAIRS, ROWS), (1, slice(None), ROWS)),
    *(
        (slice(None), 1, ROWS),
        (None, ROWS, None, -1),
        (ROWS, ..., 1, 1),
        (slice(None), ROWS, ..., 2),
    ),
    *([1, 0], [], (ROWS[:0], 2), ROWS.astype(">i2")),
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_keys(key, kernels):
    x = sample((4, 5, 21))
    parts = key if isinstance(key, tuple) else (key,)
    shared = tuple(etl.array(each) if isinstance(each, np.ndarray) else each for each in parts)
    assert_same(etl.array(x)[key], x[key])
    assert_same((etl.array(x) * 2)[shared] + 1, (x * 2)[key] + 1)


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_every_dtype(dtype, kernels, rng):
    x, indices = sample((40, 19), dtype), rng.integers(-19, 19, 70)
    assert_same(etl.take(x, indices, 0), x[indices])
    assert_same(etl.take(x, indices, 1), x[:, indices])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("width", [3, 20])
def test_any_layout_beside_broadcasts_and_reductions(layout, width, device, small_thresholds, rng):
    x, indices = sample((30, width)), rng.integers(0, 30, 3000)
    with etl.gpu() if device == "cuda" else etl.cpu():
        tensor = etl.asarray(layout(x))
        assert_same(tensor[indices] + tensor[0], x[indices] + x[0])
        assert_same(tensor[indices].T.copy(), x[indices].T)
        assert_same(tensor[indices].sum(1), x[indices].sum(1))
        assert_same(tensor[indices].max(0), x[indices].max(0))


def test_a_gather_is_one_kernel_with_its_index_and_its_readers():
    x, i = etl.arange(50.0, name="x"), etl.arange(20, name="i")
    e = etl.sqrt(x[i * 2] + x[i])
    assert (len(etl.explain(e).steps), etl.explain(e).temporary_bytes) == (1, 0)
    assert_same(e, np.sqrt(np.arange(20.0) * 3))


def test_a_permutation_in_place_reads_first(kernels, rng):
    x, order = sample((100, 3)), rng.permutation(100)
    tensor = etl.array(x)
    tensor[...] = tensor[order]
    assert_same(tensor, x[order])


def test_an_array_index_is_taken_by_value_and_checked_where_it_is_written():
    x, indices = etl.arange(5), np.array([1, 2])
    e = x[indices]
    indices[0] = 7
    assert_same(e, [1, 2])
    with pytest.raises(IndexError, match=r"index 7 .*axis 0 with size 5"):
        x[indices]


def test_a_tensor_index_is_read_and_checked_at_each_evaluation(kernels):
    x, indices = etl.arange(5), etl.array([1, -5])
    e = etl.formula(x[indices])
    assert_same(e, [1, 0])
    indices[0] = -6
    with pytest.raises(IndexError, match=r"index -6 .*axis 0 with size 5"):
        e.eval()


def test_indices_that_do_not_fit_together_or_in_an_empty_axis():
    with pytest.raises(IndexError, match=r"\(2,\) \(3,\)"):
        etl.ones((3, 3))[[0, 1], [0, 1, 2]]
    with pytest.raises(IndexError, match=r"\(0, 3\)"):
        etl.ones((0, 3))[etl.array([0])]


MASK = sample((4, 5)) > 0
MASKS = [MASK, MASK[:, 0], (..., MASK[0, [0] * 20 + [1]]), (slice(None), MASK[0], 2), MASK & False]


def on_device(key):
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(etl.array(p, device="cuda") if isinstance(p, np.ndarray) else p for p in parts)


@pytest.mark.parametrize("key", [*KEYS, *MASKS], ids=range(len(KEYS) + len(MASKS)))
def test_on_the_gpu_masks_and_writes_download_no_array(key, gpu):
    x = sample((4, 5, 21))
    values = np.arange(x[key].size, dtype="int32").reshape(x[key].shape)
    for index in (key, on_device(key)):
        tensor, expected = etl.array(x, device="cuda"), x.copy()
        assert_same(tensor[index], x[key])
        for value in (values, -1.5, values[None, ..., :1]):
            tensor[index], expected[key] = value, value
            # An empty list has no integer dtype, so NumPy is left to interpret it.
            assert not tensor.cpu_valid or (isinstance(key, list) and not key)
            assert_same(tensor.copy(), expected)


def test_indices_are_checked_again_after_any_write(device):
    x, y = etl.arange(8.0, device=device), etl.zeros(3, device=device)
    indices = etl.array([0, 7, 2], device=device)
    with etl.record() as step:
        y[...] = x[indices]
        indices += etl.array([3, 0, 0], device=device)
    for write in (
        lambda: indices[1:2].fill(8),
        lambda: indices.__setitem__([1], 8),
        lambda: (step(), step()),
    ):
        indices[...] = [3, 7, 2]
        for _ in range(3):
            y[...] = x[indices]
        with pytest.raises(IndexError):
            y[...] = x[:7][indices]
        write()
        for _ in range(2):
            with pytest.raises(IndexError):
                y[...] = x[indices]


def test_a_recording_leaves_no_verdict_on_indices_that_it_moves():
    table, inner, i, out = etl.array([10.0, 20, 30]), etl.arange(3), etl.array([0]), etl.zeros(1)
    for _ in range(2):
        out[...] = table[inner[i]]
    with etl.record() as step:
        out[...] = table[inner[i]]
        i += 1
    step(), step()
    with pytest.raises(IndexError):
        out[...] = table[inner[i]]


def test_a_recording_checks_steady_indices_once(device):
    x, y = etl.arange(8.0, device=device), etl.zeros(3, device=device)
    indices = etl.array([0, 7, 2], device=device)
    with etl.record() as step:
        y[...] = x[indices]
    with etl.counting() as counts:
        step()
    assert counts["impl:vec"] + counts["impl:cuda"] == 1
    indices[1] = 8
    with pytest.raises(IndexError, match="index 8"):
        step()


def test_shared_indices_are_checked_every_time():
    x, indices = etl.arange(8.0), etl.array([0, 7, 2])
    for _ in range(3):
        x[indices].eval()
    shared = indices.numpy()
    x[indices].eval()
    shared[0] = 8
    with pytest.raises(IndexError):
        x[indices].eval()


@pytest.mark.parametrize("shape", [(9001,), (97, 101), (3, 1, 5, 700)])
@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_nonzero_of_large_arrays(shape, share, device, rng):
    x = np.asfortranarray(np.where(rng.random(shape) < share, np.nan, -0.0))
    tensor = etl.array(x, device=device)
    fused = etl.fuse(lambda a: (*(-a).nonzero(), *np.where(a)))(x)
    for actual, expected in zip(tensor.nonzero() + fused, x.nonzero() * 3, strict=True):
        assert_same(actual, expected)


def test_nonzero_and_a_permuting_write_on_the_gpu(gpu, rng):
    x, order = rng.integers(0, 2, (300, 1, 257)), rng.permutation(300)
    tensor = etl.array(x, device="cuda")
    for actual, expected in zip(tensor.nonzero(), x.nonzero(), strict=True):
        assert_same(actual, expected)
    tensor[order], x[order] = tensor, x.copy()
    assert_same(tensor, x)


def test_a_refused_write_on_the_gpu_changes_nothing(gpu):
    x = etl.zeros((3, 4), device="cuda")
    with pytest.raises(IndexError, match=r"index 4 .*axis 1 with size 4"):
        x[:, etl.array([0, 4], device="cuda")] = 1
    with pytest.raises(IndexError, match=r"\(4,\) .*\(3, 4\)"):
        x[etl.ones(4, bool, device="cuda")] = 1
    with pytest.raises(etl.ShapeError, match=r"\(3,\) .*\(2, 4\)"):
        x[[0, 1]] = [1, 2, 3]
    assert not x.any()


def test_a_write_through_indices_can_be_recorded(device):
    cache, row = etl.zeros((3, 2), device=device), etl.ones(2, device=device)
    position = etl.zeros(1, int, device=device)
    with etl.record() as step:
        cache[position] = row
        position += 1
        row *= 2
    step()
    assert cache.tolist() == [[1, 1], [2, 2], [0, 0]]


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("columns", [2, 3, 4])
def test_a_few_columns_are_picked_from_many_rows(columns, dtype, small_thresholds):
    a, picks = sample((2, 4500, 4), dtype), [3, -4, 2, 2][:columns]
    x = etl.array(a)
    assert_same(x[..., picks] + x[..., :columns], a[..., picks] + a[..., :columns])
    x[1:, ::-1, :columns] = x[0][:, picks]
    a[1:, ::-1, :columns] = a[0][:, picks]
    assert_same(x, a)
