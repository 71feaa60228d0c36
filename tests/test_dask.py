"""Under `fuse`, a function of Dask's arrays stays lazy, and gives what it gave without."""

import os
import pickle
import random
import signal

import numpy as np
import pytest

import etlpy as etl
from etlpy import thresholds
from etlpy.evaluator.context import current_settings

da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
dask, cloudpickle = pytest.importorskip("dask"), pytest.importorskip("cloudpickle")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Increasing number")


@pytest.fixture(autouse=True)
def small_chunks_fuse(monkeypatch):
    monkeypatch.setattr(thresholds, "FUSED_ELEMENTS", 8)
    monkeypatch.setattr(thresholds, "FUSED_CALL_NANOSECONDS", -1e9)


def arrays():
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 8, 6)).astype(float)
    return {
        **{"x": da.from_array(a, (4, 6)), "y": da.from_array(b, (4, 6)), "array": c},
        **{"tiled": da.from_array(c, (5, 4)), "whole": da.from_array(b.astype("i2"), (4, 6))},
        **{"row": da.from_array(a[0], 3), "narrow": da.from_array(c.astype("f4"), (4, 3))},
    }


def run(names, statement):
    exec(statement, {"np": np, "da": da, "dask": dask}, inside := dict(names))
    return inside


def compare(statement):
    own, plain = arrays(), arrays()
    try:
        expected = [*run(plain, statement).values(), *plain.values()]
        values = dask.compute(*expected, scheduler="sync")
    except Exception as error:
        with pytest.raises(type(error)):
            dask.compute(etl.fuse(run)(own, statement), scheduler="sync")
        return False
    actual = [*etl.fuse(run)(own, statement).values(), *own.values()]
    for lazy, other in zip(actual, expected, strict=True):
        assert type(lazy) is type(other)
        if isinstance(other, da.Array):
            np.testing.assert_equal((lazy.chunks, lazy.dtype), (other.chunks, other.dtype))
    for value, other in zip(dask.compute(*actual, scheduler="sync"), values, strict=True):
        assert type(value) is type(other)
        bound = 1e-6 if np.asarray(other).dtype == "f4" else 1e-13
        np.testing.assert_allclose(value, other, bound, bound, strict=True)
    return True


STATEMENTS = [
    "a, b = (x > 0) ** 2, (old[:4] + 1).max()",
    *("new = old + tiled * row", "new = np.where(old > 0, y, 0).clip(-1, 2).astype('f4').round()"),
    *("new = old - old.max(1, keepdims=True)", "new = tiled - old.mean(-1, keepdims=True)"),
    *("new = (old - old.mean(1, keepdims=True)) * tiled", "new = old - old.sum(0, keepdims=True)"),
    *("new = x[:, :2] - old.std(1, keepdims=True, ddof=1)", "new = old.var(1) + np.sum(old, 1)"),
    *("a, b, c, d = old.sum(), old.mean(0), np.min(old * tiled, 1), (old > 3).any(0)",),
    *("a, b, c, d = old.std(), (whole * 2).mean(), (whole + 1).sum(0), old.sum(dtype='f4')",),
    *("new = (x - x.mean()) / x.std()", "new = old.cumsum(0) + old[::-1] + np.roll(old, 1, 0)"),
    *("new = old @ y.T + 1", "new = da.exp(old) + da.where(old > 0, old, 1) + da.ones(6)"),
    *("x[x > 0] = 0", "new = old + 1; old[0] = 7; last = old * 2", "alias = old; old += 1"),
    *("new = old * array; array[0] = 9", "new = array - old", "np.add(old, 1, out=y)"),
    *("new = old[old > 0] * 2 + 1", "new = old[:0] + 1", "new = whole // 0 + whole % 3"),
    *("new = da.ma.masked_less(old, 0) * 2 + y", "new = np.concatenate([old, y + 1]) * 2"),
    *("a, b, c = float(old.max()), old.compute(), np.asarray(old + 1)", "(a,) = dask.compute(old)"),
    *("for _ in range(40): y = y * 0.5 + old", "new = old.map_blocks(np.negative).persist() + 1"),
    *("new = narrow * np.float64(0.1) + (narrow * 0.75).mean(1, keepdims=True)",),
]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_statements(statement):
    assert compare(f"old = x * 2\n{statement}")


@pytest.mark.parametrize("statement", ["x + y[:3]", "(x + 1).sum(2)", "x & y", "(x + 1).nothing"])
def test_errors_are_dasks(statement):
    assert not compare(statement)


FORMS = [
    *(f"{{}} {symbol} {{}}" for symbol in ("+", "-", "*", ">")),
    *("np.maximum({}, {})", "abs({})", "{} / 4", "2 - {}", "np.where({} > 0, {}, 1)", "{}[::-1]"),
    *(
        f"({{}} * {{}}).{name}({axis}, keepdims={keepdims})"
        for name, axis, keepdims in [
            *(("sum", -1, True), ("max", -1, True), ("min", 0, True)),
            *(("sum", 0, False), ("any", None, True), ("max", None, False)),
        ]
    ),
]


def test_random_programs():
    choose, ran = random.Random(0).choice, 0
    for _ in range(40):
        names, lines = list(arrays()), []
        for step in range(5):
            lines.append(f"v{step} = " + choose(FORMS).format(choose(names), choose(names)))
            names += [f"v{step}"] * 4
        ran += compare("\n".join(lines))
    assert ran >= 30


def softmax(x):
    shifted = np.exp(x - x.max(axis=1, keepdims=True))
    return shifted / shifted.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "function", [softmax, lambda x: da.tanh(x * x + 1) / 2, lambda x: (x * x + 1).sum()]
)
def test_nothing_runs_until_compute_and_then_one_kernel_for_each_chunk(function):
    with etl.counting() as counts:
        result = etl.fuse(function)(arrays()["x"])
        assert not counts
        result.compute(scheduler="sync")
    assert counts["impl:vec"] == 2
    assert result.name == etl.fuse(function)(arrays()["x"]).name


def test_tasks_use_one_thread_each():
    is_serial = etl.fuse(lambda x: x + current_settings().serial)
    assert da.zeros(40, chunks=10).map_blocks(is_serial).compute(scheduler="threads").all()
    assert not is_serial(np.zeros(10)).any()


class Model:
    scale = 3

    @etl.fuse
    def apply(self, x):
        return x * self.scale + 1


def test_methods_closures_and_expressions_pickle():
    x, offset = np.arange(20.0), 1
    closure = cloudpickle.loads(cloudpickle.dumps(etl.fuse(lambda x: x * 3 + offset)))
    assert closure.explain(x) == "fused: t0 * 3 + 1"
    method, expression = pickle.loads(pickle.dumps((Model().apply, etl.asarray(x) * 3 + 1)))
    for result in (closure(x), method(x), expression):
        np.testing.assert_array_equal(result, x * 3 + 1)


MEMORY_LIMIT = 600 << 20


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("workers")),
            env={"ETLPY_NUM_THREADS": "4"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_cluster_runs_kernels_and_starts_no_threads_for_them(client):
    def threads():
        return len(os.listdir("/proc/self/task"))

    def work(x):
        return np.tanh(x * 2) + 1

    x = da.random.default_rng(0).normal(size=(4, 1 << 19), chunks=(1, -1))
    expected = client.compute(work(x)).result()
    # Compiling loads libraries that start threads of their own.
    client.run(lambda: __import__("etlpy").arange(9.0).sum().item())
    before = client.run(threads)
    for lazy in (etl.fuse(work)(x), x.map_blocks(etl.fuse(work))):
        np.testing.assert_allclose(client.compute(lazy).result(), expected, 0, 1e-15)
    assert all(count < before[worker] + 3 for worker, count in client.run(threads).items())


def test_more_data_than_the_workers_have_memory(client):
    length = 200 << 20
    x = da.arange(length, chunks=1 << 20)
    assert x.nbytes > 2 * MEMORY_LIMIT
    # The workers must spill most of it.
    kept = client.persist(etl.fuse(lambda x: x * 2 + 1)(x))
    distributed.wait(kept, timeout=120)
    total = etl.fuse(lambda x: (x - 1).sum())(kept)
    assert client.compute(total).result(timeout=120) == length * (length - 1)


def test_a_worker_is_killed_midway(client, tmp_path):
    def fatal(chunk, block_id=None):
        if block_id == (5, 0) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    data = np.random.default_rng(0).normal(size=(1200, 100))
    x = da.from_array(data, (100, -1)).map_blocks(fatal, meta=data[:0, :0])
    result = client.compute(etl.fuse(softmax)(x)).result(timeout=120)
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(result, softmax(data), rtol=1e-14)
    client.wait_for_workers(2, timeout=60)
