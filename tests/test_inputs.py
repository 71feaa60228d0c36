"""The forms in which data arrives, and NumPy's functions on expressions."""

import array

import numpy as np
import pytest
from support import LAYOUTS, assert_same, sample

import etlpy as etl

FORMS = {
    "nested lists": [[1.5, 2], [3, 4]],
    "tuple": (1, 2),
    "range": range(5),
    "bools": [True, False],
    "empty list": [],
    "python scalar": 2.5,
    "numpy scalar": np.float32(2.5),
    "0-d": np.array(2.5),
    "empty axis": np.ones((3, 0, 2)),
    "broadcast": np.broadcast_to(np.arange(3.0), (4, 3)),
    "windows": np.lib.stride_tricks.sliding_window_view(np.arange(9.0), 3),
    "read-only": np.frombuffer(np.arange(3.0).tobytes()),
    "record field": np.array([(1, 2.5), (3, 4.5)], "i1,f8")["f1"],
    "buffer": array.array("d", [1, 2, 3]),
    "memoryview": memoryview(np.arange(3.0)),
    "long long": np.arange(3, dtype=np.longlong),
    "many axes": np.ones((1, 2) * 6).T,
}


class Quantity:
    units = "metre"

    def __array__(self, dtype=None, copy=None):
        return np.ones(2)


MEANINGFUL = {
    "masked": np.ma.array([2.0, 50.0], mask=[0, 1]),
    "matrix": np.ones((1, 2)).view(np.matrix),
    "units": Quantity(),
    "objects": np.array([1, None]),
    "none": None,
    "strings": ["a", "b"],
    "dates": np.array(["2020", "2021"], "datetime64"),
    "records": np.zeros(2, "i4,f4"),
}

ENTRANCES = {
    "asarray": etl.asarray,
    "array": etl.array,
    "function": etl.relu,
    "operator": lambda data: etl.ones(2) + data,
    "assign": lambda data: etl.assign(etl.ones(2), data),
}


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_anything_that_numpy_reads_is_an_operand(data, device):
    assert_same(etl.asarray(data, device=device) * 3, np.asarray(data) * 3)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_is_wrapped_without_a_copy(layout):
    data = layout(sample((3, 5)))
    assert np.shares_memory(etl.asarray(data).numpy(), data)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_is_copied(layout, device):
    data = sample((3, 4, 5))
    assert_same(etl.array(layout(data), device=device), data)


def test_a_memory_map_is_read_and_written(tmp_path):
    path = tmp_path / "data.bin"
    np.arange(100.0).tofile(path)
    tensor = etl.asarray(np.memmap(path, "float64", "r+"))
    tensor *= 2
    assert_same(np.fromfile(path), np.arange(100.0) * 2)


def test_any_nonzero_byte_is_true(impl):
    mask = etl.asarray(np.array([0, 1, 2, 128], "uint8").view(bool))
    assert_same(etl.where(mask, 1, 0), np.array([0, 1, 1, 1]))


@pytest.mark.parametrize("enter", ENTRANCES.values(), ids=ENTRANCES)
@pytest.mark.parametrize("data", MEANINGFUL.values(), ids=MEANINGFUL)
def test_data_whose_meaning_would_be_lost_is_refused(data, enter):
    with pytest.raises(TypeError, match=r"would lose|no dtype"):
        enter(data)


def test_ragged_lists_are_refused():
    with pytest.raises(ValueError, match="inhomogeneous"):
        etl.asarray([[1, 2], [3]])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.add.reduce(x),
        lambda x: np.add.outer(x, x),
        lambda x: np.add(x, 1, dtype="float32"),
        lambda x: np.modf(x)[1],
        lambda x: np.sort(x),
        lambda x: np.linalg.norm(x),
    ],
)
def test_other_numpy_calls_give_numpys_answer(call):
    data = np.array([3.5, -1, 2])
    assert_same(call(etl.array(data) * 2), call(data * 2))


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.multiply(x, 2, out=x),
        lambda x: np.multiply(x, 2, out=x, where=[True, False, True]),
        lambda x: np.add.at(x, [0, 0], 1),
    ],
)
def test_ufuncs_write_into_tensors_as_an_assignment_does(write, device):
    expected, tensor = np.arange(3.0), etl.arange(3.0, device=device)
    held = tensor + 1
    write(expected)
    write(tensor)
    assert_same(tensor, expected)
    with pytest.raises(etl.StaleError):
        held.eval()


def test_an_array_is_updated_in_place_by_an_expression():
    data = original = np.ones(3)
    data += etl.arange(3.0) * 2
    assert data is original
    assert data.tolist() == [1, 3, 5]


def test_numpy_cannot_be_promised_memory_that_does_not_exist(gpu):
    for value in (etl.ones(2) + 1, etl.ones(2, device="cuda")):
        with pytest.raises(ValueError, match="share"):
            np.asarray(value, copy=False)


def test_labels_that_disagree_are_refused():
    pd = pytest.importorskip("pandas")
    first, second = pd.Series([1.0, 2, 3]), pd.Series([10.0, 20, 30], index=[2, 1, 0])
    x = etl.arange(3)
    mistakes = [
        lambda: x + first + second,
        lambda: (x + first) * (x - second),
        lambda: etl.where(x > 0, first, second),
        lambda: etl.add(pd.DataFrame(np.eye(3), columns=list("abc")), first),
    ]
    for mistake in mistakes:
        with pytest.raises(ValueError, match="labels of the operands disagree"):
            mistake()
    assert (x + first + first * 2).tolist() == [3, 7, 11]
    assert (x + first + etl.asarray(second)).tolist() == [11, 23, 35]


def test_a_destination_that_only_has_the_old_array_protocol():
    class Foreign:
        memory = np.zeros(3)

        def __array__(self, dtype=None):
            return self.memory

    etl.assign(Foreign(), etl.arange(3.0) * 2)
    assert Foreign.memory.tolist() == [0, 2, 4]


@pytest.mark.parametrize("dtype", [">f4", ">f8"])
@pytest.mark.parametrize("size", [3, 100])
def test_choosing_between_a_swapped_float_and_its_signed_copy(dtype, size, device):
    """The pattern that LLVM miscompiles for AVX-512; see `CpuEmitter.merged`."""
    a, b, c = np.random.default_rng(0).normal(size=(3, size)).astype(dtype)
    x, y, z = map(etl.asarray, (a, b, c))
    assert_same(etl.where(z > 0, etl.copysign(y, x), x), np.where(c > 0, np.copysign(b, a), a))
    assert_same(etl.where(z > 0, etl.copysign(x, y), x), np.where(c > 0, np.copysign(a, b), a))
    np.testing.assert_allclose(etl.cbrt(x), np.cbrt(a), rtol=1e-6)
