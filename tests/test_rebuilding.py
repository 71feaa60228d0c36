"""A call that is built again, from what the first one left, must still follow its own operands."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import etlpy as etl

SPECIAL = np.array([1.0, np.nan, np.inf, -np.inf, 1.05, -2.0])


def test_isclose_follows_each_tolerance_and_which_operands_are_shared():
    arrays = [SPECIAL, SPECIAL[::-1].copy(), np.ones(6)]
    tensors = [etl.array(each) for each in arrays]
    for rtol, atol in [(1e-5, 1e-8), (0.1, 0.0), (0.0, 3.0), (0.01, 0.01), (0, 4)]:
        for first, second, equal_nan in np.ndindex(3, 3, 2):
            settings = rtol, atol, bool(equal_nan)
            result = etl.isclose(tensors[first], tensors[second], *settings)
            assert_array_equal(result, np.isclose(arrays[first], arrays[second], *settings))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_nan_to_num_keeps_the_values_of_each_call(dtype):
    array = SPECIAL.astype(dtype)
    x = etl.array(array)
    calls = [{}, {"nan": -0.0}, {"nan": 0.0}, {"posinf": 5.0}, {"neginf": 5.0}, {"nan": 7}]
    calls += [{"nan": 1.0, "posinf": 2.0, "neginf": 3.0}, {"nan": 3.0, "posinf": 1.0}]
    built = [etl.nan_to_num(x, **values) for values in calls]
    for result, values in zip(built, calls, strict=True):
        assert result.numpy().tobytes() == np.nan_to_num(array, **values).tobytes()


def test_a_rebuilt_formula_goes_stale():
    a, b = etl.ones(3), etl.ones(3)
    etl.isclose(a, b + 1), etl.nan_to_num(b + 1)
    operand = b + 1
    before = etl.isclose(a, b)
    b[...] = 2
    for result in (before, etl.isclose(a, operand), etl.nan_to_num(operand)):
        with pytest.raises(etl.StaleError):
            result.eval()


def test_a_rebuilt_formula_compares_labels():
    pd = pytest.importorskip("pandas")
    first, second = (etl.positive(pd.Series([1.0, 2.0], list(index))) for index in ("ab", "ba"))
    assert etl.isclose(first, etl.positive(pd.Series([1.0, 2.0], list("ab")))).all()
    with pytest.raises(ValueError, match="labels"):
        etl.isclose(first, second)


@pytest.mark.parametrize("cuts", [1, 2, 4, 9, 2.0, [], [1, 4], [4, 1], [-2, 9], [None, 2]])
@pytest.mark.parametrize("axis", [0, -1])
def test_array_split_gives_numpys_views(cuts, axis):
    array = np.arange(42).reshape(6, 7)
    x = etl.array(array)
    pieces = np.array_split(x, cuts, axis), np.array_split(array, cuts, axis)
    for piece, expected in zip(*pieces, strict=True):
        assert piece.shape == expected.shape
        piece += 1
        expected += 1
    assert_array_equal(x, array)


def test_split_refuses_unequal_pieces():
    with pytest.raises(ValueError, match="equal division"):
        np.split(etl.ones(5), 2)


def test_each_run_checks_its_own_indices():
    x, indices, y = etl.arange(4), etl.array([0, 3]), etl.zeros(2, int)
    for last in (3, 4, 2, -5, -4):
        indices[1] = last
        if -4 <= last < 4:
            y[...] = x[indices]
            assert y.tolist() == [0, last % 4]
        else:
            with pytest.raises(IndexError, match=f"index {last} is out"):
                y[...] = x[indices]
