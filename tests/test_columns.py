"""Other libraries' columns are shared where they hold plain numbers, and refused where not."""

import numpy as np
import pytest

import etlpy as etl

pd, xr, pa, pl = map(pytest.importorskip, ("pandas", "xarray", "pyarrow", "polars"))


def address(data):
    return etl.asarray(data).numpy().ctypes.data


@pytest.mark.parametrize("dtype", ["i1", "i8", "f4", "f8"])
def test_arrow_and_polars_are_not_copied(dtype):
    column = pa.array(np.arange(100).astype(dtype))
    start, width = column.buffers()[1].address, np.dtype(dtype).itemsize
    series = pl.from_arrow(column)
    assert address(column) == address(pa.chunked_array([column])) == start
    assert address(column[10:]) == start + 10 * width
    assert address(series) == series.to_arrow().buffers()[1].address
    assert (etl.asarray(column) + series).tolist() == (np.arange(100).astype(dtype) * 2).tolist()
    with pytest.raises(ValueError, match="read-only"):
        etl.assign(column, 0)


def test_a_pytorch_tensor_is_not_copied():
    tensor = pytest.importorskip("torch").ones(4, 6).T[1:]
    assert address(tensor) == tensor.data_ptr()
    etl.assign(tensor, etl.asarray(tensor) * 3)
    assert tensor.sum() == 60


def test_a_memory_map_is_not_copied(tmp_path):
    mapped = np.memmap(tmp_path / "values", "f8", "w+", shape=20_000)
    assert address(mapped) == mapped.ctypes.data
    etl.assign(mapped, etl.arange(20_000.0))
    etl.fuse(lambda x: x.__iadd__(x * 2))(mapped)
    mapped.flush()
    np.testing.assert_array_equal(np.fromfile(tmp_path / "values"), np.arange(20_000) * 3)


COLUMNS = {
    "arrow": pa.array,
    "arrow chunks": lambda items: pa.chunked_array([items[:1], items[1:]]),
    "arrow table": lambda items: pa.table({"a": items}),
    "arrow batch": lambda items: pa.record_batch({"a": items}),
    "polars": pl.Series,
    "polars table": lambda items: pl.DataFrame({"a": items}),
    "pandas": lambda items: pd.Series(items, dtype="Int64"),
    "pandas on arrow": lambda items: pd.Series(items, dtype="double[pyarrow]"),
    "pandas array": lambda items: pd.array(items, dtype="Float64"),
    "pandas index": lambda items: pd.Index(items, dtype="Int64"),
    "pandas table": lambda items: pd.DataFrame({"a": pd.array(items, dtype="Int64")}),
}


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_missing_values_are_refused(make):
    assert etl.asarray(make([1, 2, 3])).ravel().tolist() == [1, 2, 3]
    for use in (etl.asarray, etl.array, etl.exp, etl.ones(3).__add__, etl.ones(3).fill):
        with pytest.raises(ValueError, match="missing values"):
            use(make([1, None, 3]))


def test_nan_is_a_number():
    for make in (pa.array, pl.Series, pd.Series):
        assert etl.isnan(make([1.0, np.nan])).tolist() == [False, True]


@pytest.mark.parametrize("kind", [pd.Series, xr.DataArray])
def test_labels_are_checked_when_an_expression_is_on_the_right(kind):
    first, second = kind(pd.Series([1.0, 2, 3])), kind(pd.Series([10.0, 20, 30], index=[2, 1, 0]))
    x = etl.zeros(3)
    for mistake in (lambda a, b: a + b, lambda a, b: a < b, np.add, np.arctan2, etl.assign):
        with pytest.raises(ValueError, match="labels of the operands disagree"):
            mistake(first, x + second)
    assert np.asarray(first + (x + first)).tolist() == [2, 4, 6]
