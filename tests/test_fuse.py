"""Under `fuse`, a NumPy function gives the results, and makes the changes, that it did before."""

import copy
import pickle
import weakref
from collections import OrderedDict, deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import etlpy as etl
from bench.programs import PROGRAMS
from bench.programs.program import check
from etlpy import thresholds

Pair = namedtuple("Pair", "first second")


@pytest.fixture(autouse=True)
def small_arrays_fuse(monkeypatch):
    monkeypatch.setattr(thresholds, "FUSED_ELEMENTS", 12)
    monkeypatch.setattr(thresholds, "TRANSPOSED_ELEMENTS", 12)
    monkeypatch.setattr(thresholds, "FUSED_CALL_NANOSECONDS", -1e9)


def arrays():
    return tuple(np.random.default_rng(0).integers(-9, 9, (2, 4, 6)).astype(float))


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_programs(program):
    own, plain = program.arguments(24), program.arguments(24)
    check((etl.fuse(program.function)(*own), own), (program.function(*plain), plain))


# Each runs after `old = x * 2` has been put off, and then all variables are compared.
STATEMENTS = [
    "new = np.tile(old, (2, 1)), np.repeat(old, 2, 1), np.repeat(x, [1, 0, 2, 1], 0); x += 1",
    "new = divmod(old, 7), np.modf(x / 4), np.frexp(old), np.divmod(x, np.full((4, 6), 2)); x += 1",
    "new = x.astype(float, copy=False), x.astype(int, copy=False); new[0][0] = new[1][1] = 3",
    "new = old.astype(float, copy=False), old.astype(float, copy=True); old += 1",
    "i = old.astype('i2'); new = i @ i.T, np.dot(i[0], i.T), np.tensordot(i, i), i.T @ x; i += 1",
    "h = x.astype('f2'); new = h @ h.T, h.ravel() @ h.ravel(), np.dot(h, 2), np.dot(h[None], h.T)",
    "i = abs(x).astype('u1'); new = i @ i.T.astype('i1'), np.dot(i, 300), np.tensordot(i, i, 0)",
    "i = x.astype(int); new = i @ [1, 2, 3, 4, 5, 6], np.vecdot(i, i); i @= np.eye(6, dtype=int)",
    "new = old @ y.T, x.dot(old[0]), y[0] @ x.T.astype('c8'), np.dot(np.array(2.0), old); x += 1",
    "s = old.reshape(2, 2, 6); new = np.dot(s, y.T), s @ s.mT, np.dot(x, s.mT), s @ ([1.5] * 6)",
    "new = (x > 0) @ y.T, x.astype('>f8') @ y.T, np.dot(x, y.T, np.empty((4, 4))), x.dot(2)",
    "new = old.T.copy(), x.T[::-1].copy(), x.T.copy('K'), x[:, ::2].copy(); new[1][0] = x[0] = 9",
    "new = old == 'auto', 'auto' != x, x == np.array(['a']); x @= np.ones((6, 6))",
    "new = np.tile(x, 1), np.repeat(x, 1), np.cross(old[:, :3], x[:, 3:]); x += 1",
    *("x += 1", "x[1:] = x[:-1] * y[1:]", "x[0, 0] = 7", "x[x > 0] = 0", "x[[0, 2]] = 5"),
    *(
        "x.T[0] = 1",
        "x.fill(3)",
        "x.sort()",
        "x.flat[3] = 0",
        "x.real = y",
        "a = x[1:]; x.shape = 6, 4; new = a + 1",
    ),
    *("np.add(y, 1, out=x)", "np.add.at(x, [0, 0], 1)", "np.copyto(x, y)", "x.clip(0, 1, x)"),
    *("np.nan_to_num(x, copy=False)[...] = 1", "np.cumsum(y, 0, None, x)", "x //= y * y + 1"),
    *("x[:], y[:] = y + 1, x + 1", "x[...] = old; x *= old", "np.einsum('ij->ji', x)[0] = 1"),
    *("old += y; new = old + 1; old[0] = 0", "alias = old; old *= 3", "row = old[1]; old -= 1"),
    *("a = np.asarray(x)[1:]; new = x + 1; a[...] = 0", "np.random.default_rng(0).shuffle(x.flat)"),
    *("a = np.ones((4, 6)); new = x + a; a[0] = 5", "a = np.ones(6); new = x * a; a += x[0]"),
    *("a = np.ones((4, 6)); b = np.broadcast_arrays(a, x)[0]; new = b + x; a += 1",),
    *("a = [1] * 6; new = old + a; a[0] = 9; old.fill(0)", "a = np.zeros((4, 6)); a += old"),
    *("a = x.astype('i4'); a[1:] = old[1:] / 3", "a = x.astype('f4'); a += y / 3"),
    *("new = x.sum(), x.argmax(), (x > 0).any(), x[1, 2], old.std(0), float(old[0, 0])",),
    *("new = old - old.mean(1, keepdims=True), np.linalg.norm(old), np.where(old > 0)",),
    *("new = np.sort(old), np.histogram(old, 3), old @ y.T, np.linalg.svd(x).S, divmod(x, 2)",),
    *("new = ndimage.uniform_filter(old, 3), pickle.loads(pickle.dumps(old)), copy.copy(x)",),
    *("new = isinstance(x, np.ndarray), len(x), old.shape, old.ndim, str(old), 2 in old",),
    *("for row in x: row *= 2", "new = np.concatenate([old, y]), np.pad(x, 1, 'median')"),
    *("np.random.default_rng(0).shuffle(x)", "np.random.RandomState(0).shuffle(old)"),
    *("new = old.astype('>i2'), np.roll(x.astype('>f8'), 1), np.astype(x, '>f4').tobytes()",),
    *("a = (old * old).astype('u2') % 9; new = bytes(a[0]), bytearray(a[0])",),
    *("for _ in range(40): y = y * 0.5 + old", "new = old.tolist(), x == None, x[x > y], +x"),
]


def run(x, y, statement):
    names = {"x": x, "y": y, "old": x * 2}
    exec(statement, {"np": np, "copy": copy, "pickle": pickle, "ndimage": ndimage}, names)
    return list(names.values())


@pytest.mark.parametrize("statement", STATEMENTS)
@pytest.mark.filterwarnings("ignore:you are shuffling", "ignore:Setting the shape")
def test_statements(statement):
    own, plain = arrays(), arrays()
    check((etl.fuse(run)(*own, statement), own), (run(*plain, statement), plain))


@pytest.mark.parametrize(
    "statement",
    [
        "x + y[:3]",
        "x[9]",
        "x.astype(int).__iadd__(y)",
        "x[:2] = old",
        "x.nothing",
        "a = x[:, :4]; a @= y[0, :4]",
        "with np.errstate(all='raise'): x / 0",
    ],
)
def test_errors_are_of_numpys_type(statement):
    with pytest.raises(Exception) as expected:
        run(*arrays(), statement)
    with pytest.raises(expected.type):
        etl.fuse(run)(*arrays(), statement)


def test_a_chain_is_one_kernel_and_explain_changes_nothing():
    @etl.fuse
    def step(x, y):
        scaled = x * 2
        x += np.exp(y)
        return np.sort(scaled + 1)

    x, y = arrays()
    assert step.explain(x, y).splitlines() == [
        *("fused: t0 * 2", "fused, in place: t0 + exp(t1)", "fused: t0 + 1", "in NumPy: sort")
    ]
    check((x, y), arrays())


def test_a_convergence_loop_computes_each_step_once():
    @etl.fuse
    def settle(x):
        for _ in range(5):
            new = np.cos(x)
            np.abs(new - x).max()
            x = new
        return x

    assert [line for line in settle.explain(arrays()[0]).splitlines() if "cos" in line] == [
        "fused: cos(t0) (5 times)"
    ]


def test_containers_keywords_methods_and_nested_calls():
    inner = etl.fuse(lambda a: a * 3)

    class Model:
        @etl.fuse
        def step(self, state, history, *, pair):
            state["x"] = inner(state["x"] + pair.first)
            history.append(state["x"] + 1)
            self.latest = pair.second * 2
            return {"same": pair.first, "pair": Pair(state["x"], inner(np.ones(20)))}

    (x, y), model, history = arrays(), Model(), []
    state = {"x": x}
    result = model.step(state, history, pair=Pair(y, y))
    expected = (x + y) * 3
    check(
        [state["x"], *history, result["pair"]],
        [expected, expected + 1, Pair(expected, np.full(20, 3.0))],
    )
    assert result["same"] is y and result["pair"].first is state["x"]
    y += 1
    check(model.latest, (y - 1) * 2)


def test_an_argument_that_is_also_reached_another_way():
    x, y = arrays()

    def clearing(first, second, owner):
        result = first + 1, second + 1
        x[...] = owner.values[...] = 0
        return result

    expected = x + 1, y + 1
    check(etl.fuse(clearing)(x, y, SimpleNamespace(values=y)), expected)


@dataclass(slots=True, frozen=True)
class Box:
    content: object


HOLDERS = {
    "slots": (Box, lambda box: box.content),
    "deque": (lambda a: deque([a]), lambda items: items[0]),
    "nested": (lambda a: OrderedDict(a=[Box(a)]), lambda items: items["a"][0].content),
    "tuple": (lambda a: Box((a,)), lambda box: box.content[0]),
}


@pytest.mark.parametrize(("pack", "unpack"), HOLDERS.values(), ids=HOLDERS)
def test_arrays_inside_other_objects_are_noticed_and_given_back(pack, unpack):
    @etl.fuse
    def clearing(array, holder):
        result = array + 1
        unpack(holder)[...] = 0
        return pack(result)

    x = arrays()[0]
    check(unpack(clearing(x, pack(x))), arrays()[0] + 1)


def test_labels_masks_and_tensors_keep_their_own_rules():
    add = etl.fuse(lambda a, b: a * 2 + b)
    series, x = pd.Series(np.arange(20.0)), np.arange(20.0)
    pd.testing.assert_series_equal(add(series, series[::-1]), series * 3)
    assert add(np.ma.masked_less(x, 5), x).mask.sum() == 5
    assert isinstance(add(etl.array(x), 1), etl.Tensor)
    check(etl.fuse(lambda a: etl.relu(a - 3))(x).numpy(), np.maximum(x - 3, 0))


def test_a_function_that_gains_nothing_is_left_to_numpy(monkeypatch):
    monkeypatch.setattr(thresholds, "FUSED_CALL_NANOSECONDS", 2000)
    seen = []
    function = etl.fuse(lambda a: (seen.append(type(a) is np.ndarray), a + 1))
    for length in (50, 50, 500_000, 500_000):
        function(np.ones(length))
    assert seen == [False, True, False, False]


@pytest.mark.parametrize(
    ("operation", "dtype", "stays_fused"),
    [
        (np.sin, "float64", True),
        (np.sin, "float32", False),
        (lambda a: a % 3, "float32", True),
        (np.exp, "complex64", True),
        (np.conjugate, "complex64", False),
    ],
)
def test_one_call_stays_fused_where_numpy_has_no_vectors(
    operation, dtype, stays_fused, monkeypatch
):
    monkeypatch.undo()
    seen = []
    function = etl.fuse(lambda a: (seen.append(type(a)), operation(a))[1])
    values = np.linspace(0.1, 1, 20_000).astype(dtype)
    for _ in range(2):
        np.testing.assert_allclose(function(values), operation(values), rtol=1e-6)
    assert (seen[1] is not np.ndarray) == stays_fused


@etl.fuse
def squared(x):
    return x * x


@pytest.mark.parametrize("write", ["a += 1", "a[...] = a + 1", "a[1:] += 1", "a[a > 0] = 2"])
def test_an_expression_outside_sees_a_fused_write_as_it_would_numpys(write):
    a = np.ones(50)
    e = etl.asarray(a) * 2
    etl.fuse(lambda a: exec(write, {"a": a}))(a)
    assert e.eval()[-1] == 4


def test_threads_and_pickling():
    inputs = [np.full(50, float(n)) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(pickle.loads(pickle.dumps(squared)), inputs))
    check(results, [each * each for each in inputs])


def test_booleans_square_as_with_numpys_operator():
    x = np.arange(20) % 3 == 0
    check(etl.fuse(lambda a: (a**2, np.power(a, 2), a**3))(x), (x**2, np.power(x, 2), x**3))
    check((etl.asarray(x) ** 2).numpy(), x**2)


def test_pandas_keeps_no_stand_in():
    def tabulate(a):
        return (
            pd.Series(a[0] * 2),
            pd.DataFrame(a + 1),
            pd.DataFrame({"b": a[1] - 1}),
            pd.Index(a[2]),
        )

    x = np.arange(60.0).reshape(3, 20)
    for own, plain in zip(etl.fuse(tabulate)(x), tabulate(x), strict=True):
        assert type(own.values) is np.ndarray
        assert own.equals(plain)


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int16"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_transforms_on_threads_and_copies_are_numpys(dtype, axes, small_thresholds, rng):
    def spectra(a):
        along = np.fft.fft(a, axis=0), np.fft.ifft(a[:, ::-2]), np.fft.rfft(a.real, n=7)
        return *along, np.fft.ifft2(a, norm="ortho"), np.fft.rfft2(a.real), a.copy()

    x = rng.integers(-9, 9, (6, 5, 10)).astype(dtype).transpose(axes)
    own, plain = etl.fuse(spectra)(x), spectra(x)
    check(own, plain)
    assert [each.strides for each in own] == [each.strides for each in plain]
    with pytest.raises(np.exceptions.AxisError):
        etl.fuse(np.fft.fft)(x, n=8, axis=4)


@pytest.mark.parametrize(
    ("function", "shapes", "line"),
    [
        (np.matmul, [(50, 3), (3, 3)], "fused: t0 @ t1"),
        (np.matmul, [(50, 17), (17, 3)], "in NumPy: matmul"),
        (np.dot, [(2, 25, 17), (17, 3)], "fused: t0 @ t1"),
        (lambda a: a.T.copy(), [(50, 3)], "at once: copy"),
    ],
)
def test_what_is_taken_from_numpy(function, shapes, line):
    assert etl.fuse(function).explain(*map(np.ones, shapes)) == line


def test_masks_of_leading_axes_and_of_the_wrong_shape():
    def chosen(a):
        return a[a > 3], a[a[:, 0, 0] > 3], a[a[..., 0] > 99], a.T[a.T > 3]

    x = np.arange(60.0).reshape(3, 4, 5) % 7
    check(etl.fuse(chosen)(x), chosen(x))
    check(tuple(each.numpy() for each in chosen(etl.array(x))), chosen(x))
    with pytest.raises(IndexError):
        etl.fuse(lambda a: a[a[:2, 0, 0] > 3])(x)


def test_a_kept_slice_does_not_keep_every_step_alive():
    def history(a):
        kept, steps = [], []
        for _ in range(100):
            a = np.sort(a)
            steps.append(weakref.ref(a.thunk.array))
            kept.append(a[:20] * 2)
        return kept, sum(step() is not None for step in steps)

    x = np.arange(500.0)
    kept, alive = etl.fuse(history)(x)
    check(kept, [x[:20] * 2] * 100)
    assert alive <= 10


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sums_of_halves_round_as_numpys(dtype):
    x = np.ones((3000, 3), dtype)
    assert etl.fuse(lambda a: (a * a).sum(0))(x).tolist() == x.sum(0).tolist()


@pytest.mark.parametrize("function", [np.nan_to_num, np.nanmax, np.radians, np.degrees])
def test_bfloat16_keeps_numpys_quirks(function):
    x = np.array([1.5, np.nan, np.inf, 300] * 4, ml_dtypes.bfloat16)
    with np.errstate(all="ignore"):
        own, plain = etl.fuse(function)(x), function(x)
    assert own.dtype == plain.dtype
    np.testing.assert_allclose(own.astype(float), plain.astype(float), rtol=1e-6)


def test_no_stand_in_stays_in_a_long_history_or_among_many_objects():
    def step(a, history):
        history.append(a * 2)
        cells = np.empty(1, object)
        cells[0] = a + 1
        return cells, {n: SimpleNamespace(value=a * n) for n in range(400)}

    history = [None] * 5000
    cells, table = etl.fuse(step)(np.ones(20), history)
    values = [history[-1], cells[0], *(each.value for each in table.values())]
    assert set(map(type, values)) == {np.ndarray}


def test_an_error_handler_is_called():
    calls = []
    with np.errstate(all="call", call=lambda kind, _: calls.append(kind)):
        etl.fuse(lambda a: 1 / a)(np.zeros(20))
    assert calls == ["divide by zero"]
