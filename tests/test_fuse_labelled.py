"""Under `fuse`, a function of pandas' or xarray's objects gives what it gave without."""

import copy
import pickle
import random

import numpy as np
import pytest

import etlpy as etl
from etlpy import thresholds

pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def small_objects_fuse(monkeypatch):
    monkeypatch.setattr(thresholds, "FUSED_ELEMENTS", 8)
    monkeypatch.setattr(thresholds, "LABELLED_ELEMENTS", 8)


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_same(actual[name], expected[name])
    elif isinstance(expected, tuple | list):
        assert_same(dict(enumerate(actual)), dict(enumerate(expected)))
    elif isinstance(expected, pd.Series | pd.DataFrame):
        check = getattr(pd.testing, f"assert_{'series' if expected.ndim == 1 else 'frame'}_equal")
        check(actual, expected, check_index_type=True, rtol=1e-12, atol=0)
        assert actual.attrs == expected.attrs
    elif isinstance(expected, xr.DataArray):
        assert (type(actual.data), actual.chunks) == (type(expected.data), expected.chunks)
        assert_same(actual.values, expected.values)
        xr.testing.assert_identical(actual.copy(data=expected.data), expected)
    elif isinstance(expected, xr.Dataset):
        assert_same(dict(actual), dict(expected))
    elif isinstance(expected, np.ndarray | np.generic):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, strict=True)
    else:
        assert actual == expected


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(float)


def pandas_objects():
    index = pd.date_range("2020", periods=12, name="day")
    x, y = (pd.Series(numbers(12, seed=n), index, name=name) for n, name in enumerate("xy"))
    x.iloc[3], x.attrs["unit"] = np.nan, "m"
    return {
        **{"x": x, "y": y, "other": y[::-1][2:], "whole": y.astype(int), "flags": y > 0},
        **{"narrow": x.astype("f4"), "nullable": x.astype("Int64"), "array": numbers(12, seed=2)},
        "frame": pd.DataFrame(numbers(12, 3), index, list("abc")),
        "table": pd.DataFrame({"a": x, "n": y.astype(int), "key": list("pq") * 6}),
    }


def xarray_objects():
    coordinates = {"t": ("t", np.arange(4), {"unit": "s"}), "s": list("abcdef"), "height": 2}
    x = xr.DataArray(numbers(4, 6), coordinates, ("t", "s"), "x", {"unit": "m"})
    y = x.copy(data=numbers(4, 6, seed=1)).rename("y").assign_coords(height=3)
    x[1, 1] = np.nan
    return {
        **{"x": x, "y": y, "other": y[::-1, 1:].copy(), "whole": y.astype(int), "flags": y > 0},
        **{"narrow": x.astype("f4"), "turned": y.T.copy(), "row": y[0].copy()},
        **{"deep": xr.DataArray(numbers(9), dims="z"), "array": numbers(4, 6, seed=2)},
        "table": xr.Dataset({"a": x.copy(), "n": x * 3}),
    }


def chunked_objects():
    pytest.importorskip("dask")
    return {
        name: each.chunk(3) if name in ("x", "whole", "turned") else each
        for name, each in xarray_objects().items()
    }


def run(names, statement):
    modules = {"np": np, "pd": pd, "xr": xr, "copy": copy, "pickle": pickle}
    exec(statement, modules, inside := dict(names))
    return inside


def compare(objects, statement):
    """The variables at the end, and the caller's objects."""
    own, plain = objects(), objects()
    try:
        expected = run(plain, statement)
    except Exception as error:
        with pytest.raises(type(error)):
            etl.fuse(run)(own, statement)
        return False
    assert_same((etl.fuse(run)(own, statement), own), (expected, plain))
    return True


SHARED = [
    "new = flags**2",
    *("new = x + other, other * old, np.maximum(x, other)", "new = whole // 0, whole % whole"),
    *("new = (x - x.mean()) / x.std(), old.sum(), np.mean(old), np.std(old), old.cumsum()",),
    *("new = narrow * np.float64(0.1), np.float64(2) * narrow, narrow > np.float64(0.1)",),
    *("new = np.where(old > 0, x, y), np.clip(old, -1, 1), old.clip(0), old.round(), abs(old)",),
    *("new = old.where(y > 0), old.where(flags, y), old.fillna(0.5), narrow.where(flags, 0.1)",),
    *("new = old.astype('f4') + 1, whole.where(flags, 0.5), old.isnull(), ~flags & (x > 0)",),
    *("x += y", "x *= old; new = x + 1", "alias = old; old += y; new = alias * 2", "whole /= 2"),
    *("new = narrow + 1; new += y", "old += other", "x[:] = 0"),
    *("new = old + array; array[0] = 9", "new = array * old; array += 1", "np.add(y, 1, out=x)"),
    *("new = y + 1; y.name = 'z'; y.attrs['k'] = 1; later = y + 1", "old.name = 'n'; new = -old"),
    *("new = copy.copy(old), copy.deepcopy(old), pickle.loads(pickle.dumps(old)), repr(old)",),
    *("new = len(old), old.shape, old.ndim, old.dtype, type(x)(array) * 2",),
    *("new = table['a'] * table.n + 1; table['b'] = new * 2; last = table.b + old",),
    *("for _ in range(60): y = y * 0.5 + old", "new = np.asarray(old), old.values, old.to_numpy()"),
]
PANDAS = [
    "new = frame.iloc(axis=1)[0], divmod(old, 2)",
    *(
        "x.iloc[0] = 7",
        "x[y > 0] = 0",
        "at = x.iloc; new = x + 1; at[0] = 7; del at",
        "x.array[0] = 7",
    ),
    *("x.fillna(0, inplace=True)", "x.clip(0, 1, inplace=True)", "old.iloc[0] = 1; new = old + 1"),
    *("memory = x.array; new = x + 1; memory[0] = 7", "new = x + 1; x.index = range(12)"),
    *("new = nullable * 2 + x, np.exp(nullable), nullable > 0", "new = frame + x, frame * frame"),
    *("new = (frame - frame.mean()) / frame.std(), np.exp(frame) * frame.iloc[0]",),
    *("new = frame.a * 2; frame.loc[frame.b > 0, 'a'] = old", "new = frame * 2; frame += 1"),
    *("new = frame + 1; del frame['a']", "new = (frame + 1).where(frame > 0, 0).clip(upper=3)"),
    *("new = pd.concat([old, y + 1], axis=1), pd.DataFrame({'p': old, 'q': array}), pd.isna(old)",),
    *("new = pd.Series(np.where(old > 0, 1, y), x.index) * old, pd.cut(old, 2), list(y * 2)",),
    *("new = table.groupby('key')['a'].transform('mean') * old, old.rolling(2).mean() - x",),
    *("new = table.assign(b=old, c=lambda t: t.a * 2), table[old > 0], table.key.str.upper()",),
    *("new = x // 0, x % 0, -flags, whole & flags, old.mask(flags, 1), old.clip(2, -2), old @ y",),
    *("new = isinstance(old, pd.Series), old.index is x.index, old.shift() / old - 1",),
]
XARRAY = [
    "kept = []; x.pipe(kept.append); new = x + 1; kept[0][0] = 7",
    *("x[0] = 7", "x.values[0] = 7", "x.loc[1] = 0", "view = x[1:]; new = x + 1; view += 1"),
    *("memory = x.data[1:]; new = x + 1; memory[...] = 7", "part = old[0]; old += 1"),
    *("memory = np.asarray(x); new = x + 1; memory[...] = 7", "x.variable[0] = 7"),
    *("rows = list(x); new = x + 1; rows[0] += 1", "new = table.a + 1; table['a'][0] = 7"),
    *("new = x + turned, turned * old, row - old, old * deep, old - old.mean('s')",),
    *("new = xr.where(old > 0, old, y), xr.concat([old, y], 'k'), xr.Dataset({'v': old})",),
    *("new = xr.apply_ufunc(np.sort, old), xr.zeros_like(old), old.sel(s='a'), table * old",),
    *("with xr.set_options(keep_attrs=False): new = old + 1, np.sin(old)",),
    *("new = isinstance(old, xr.DataArray), old.dims, old.rolling(t=2).mean() * x, old.t * 2",),
]
CASES = [
    *((pandas_objects, each) for each in SHARED + PANDAS),
    *((xarray_objects, each) for each in SHARED + XARRAY),
    *((chunked_objects, each) for each in ("new = np.exp(old) * turned + row", "old += y; x += 1")),
]
# Only that they raise the same error is checked.
REFUSED = {(xarray_objects, each) for each in ("whole /= 2", "old += other", "np.add(y, 1, out=x)")}


@pytest.mark.parametrize(("objects", "statement"), CASES)
def test_statements(objects, statement):
    assert compare(objects, f"old = x * 2\n{statement}") != ((objects, statement) in REFUSED)


FORMS = [
    *(f"({{}} {symbol} {{}})" for symbol in ("+", "-", "*", "/", "//", "%", ">", "==", "&")),
    *("np.maximum({}, {})", "np.sqrt({})", "abs({})", "(-{})", "({} ** 2)", "({} * 0.5)"),
    *("(2 - {})", "({} + np.int8(3))", "{}.clip(-1, 2)", "{}.where({} > 0, 1)", "{}.fillna(1)"),
    *("({} - {}.max())", "{}.astype(float)"),
]


@pytest.mark.parametrize("objects", [pandas_objects, xarray_objects])
def test_random_programs(objects):
    choose, ran = random.Random(0).choice, 0
    for _ in range(50):
        names, lines = [name for name in objects() if name not in ("table", "frame")], []
        for step in range(4):
            value = choose(FORMS).format(choose(names), choose(names))
            target = choose([f"v{step} =", f"v{step} =", f"v{step} =", f"{choose(names)} *="])
            lines.append(f"{target} {value}")
            names += [f"v{step}"] * 4 * target.endswith(" =")
        ran += compare(objects, "\n".join(lines))
    assert ran >= 20


@pytest.mark.parametrize(
    ("objects", "statement", "kernels"),
    [
        (pandas_objects, "return np.sqrt(x * x + y).clip(0, 3) - 1", ["fused"]),
        (pandas_objects, "table['b'] = table.a * 2 + table['n']", ["fused", "in pandas"]),
        (pandas_objects, "return (x - x.mean()) / x.std() * 2", ["in pandas"] * 2 + ["fused"]),
        (pandas_objects, "return (x + other) * 2 + 1", ["in pandas", "fused"]),
        (pandas_objects, "return np.where(x > y, x * 2, y)", ["fused"]),
        (pandas_objects, "z = frame * 2; z += frame; return z", ["fused"]),
        (xarray_objects, "return np.exp(x * turned - row).where(y > 0).fillna(0)", ["fused"]),
        (xarray_objects, "z = table.a * 2; z += y; return z.clip(0, 1)", ["fused"]),
        (xarray_objects, "return np.where(x > y, x * 2, y)", ["fused"]),
        (chunked_objects, "return np.exp(x * 2) - whole", ["fused, for each chunk"]),
    ],
)
def test_what_fuses(objects, statement, kernels):
    names = objects()
    exec(f"def function({', '.join(names)}): {statement}", space := {"np": np})
    lines = etl.fuse(space["function"]).explain(**names).splitlines()
    assert [line.partition(":")[0] for line in lines] == kernels


@pytest.mark.parametrize("objects", [pandas_objects, xarray_objects])
def test_a_write_by_another_name_comes_after_what_was_put_off(objects):
    x = objects()["x"]

    def clearing(argument):
        result = argument * 2
        x[:] = 0
        return result, argument + 1

    assert_same(etl.fuse(clearing)(x), (objects()["x"] * 2, x + 1))


def test_a_write_reaches_the_array_beneath_a_series():
    @etl.fuse
    def clearing(x):
        result = x * 2
        x.iloc[:] = 0
        return result

    array = np.ones(20)
    assert clearing(pd.Series(array, copy=False)).sum() == 40
    assert not array.any()


def test_the_dtypes_that_numexpr_gives_pandas_are_kept():
    x = pd.Series(np.ones(1_000_001, "f4"))
    assert etl.fuse(lambda x: x * 0.1 + x)(x).equals(x * 0.1 + x)


def test_small_objects_get_no_proxy():
    is_real = etl.fuse(lambda x: type(x) is pd.Series)
    assert is_real(pd.Series(np.ones(7))) and not is_real(pd.Series(np.ones(8)))
