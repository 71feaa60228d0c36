"""What is compiled when, and the kernels on disk."""

import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import assert_same, in_new_process, sample

import etlpy as etl
from etlpy import thresholds
from etlpy.codegen import cache

CODE = b"machine code" * 20


def kernels_needed(expressions):
    with etl.counting() as counts:
        for expression in expressions:
            expression.eval()
    return counts["kernel:compile"] + counts["kernel:load"]


def test_new_sizes_and_scalars_need_no_new_kernel(device):
    def scaled(sizes):
        return (etl.array([[1.0] * 4] * n, device=device) * n - 1 / n for n in sizes)

    kernels_needed(scaled([20]))
    assert kernels_needed(scaled([*range(21, 200), 10**5])) == 0


@pytest.mark.parametrize("growing", ["batch", "depth"])
def test_a_growing_product_soon_stops_compiling(growing):
    def products(sizes):
        for n in sizes:
            a = etl.ones((n, 4, 4) if growing == "batch" else (2, 4, n))
            yield etl.selected(etl.batch_matmul(a, a, trans_b=True), "vec")

    kernels_needed(products(range(20, 24)))
    assert kernels_needed(products(range(24, 200))) == 0


def compute(*names, device="cpu"):
    """Prints how many kernels were compiled and loaded, and whether Numba was imported."""
    a, b = sample(99), sample(99, seed=1)
    with etl.counting() as counts:
        for name in names:
            actual = getattr(etl, name)(etl.array(a, device=device), b)
            assert_same(actual, {"add": a + b, "subtract": a - b}[name])
    print(counts["kernel:compile"], counts["kernel:load"], "numba" in sys.modules)


def test_a_later_process_loads_the_kernels_of_others_without_numba(tmp_path):
    for name in ("add", "subtract"):
        assert in_new_process(compute, name, ETLPY_CACHE_DIR=tmp_path) == "1 0 True\n"
    assert in_new_process(compute, "add", "subtract", ETLPY_CACHE_DIR=tmp_path) == "0 2 False\n"


def compute_on_the_gpu():
    compute("add", device="cuda")


def test_a_later_process_loads_gpu_kernels(real_gpu, tmp_path):
    reports = [in_new_process(compute_on_the_gpu, ETLPY_CACHE_DIR=tmp_path) for _ in range(2)]
    assert reports == ["1 0 True\n", "0 1 False\n"]


def test_eight_processes_fill_one_cache_and_a_ninth_repairs_it(tmp_path):
    def run(*names):
        return in_new_process(compute, *names, ETLPY_CACHE_DIR=tmp_path)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, ["add", "subtract"] * 4))
    assert run("add", "subtract") == "0 2 False\n"
    assert not list(tmp_path.glob("*partial*"))
    for path in tmp_path.iterdir():
        os.truncate(path, path.stat().st_size // 2)
    assert run("add", "subtract") == "2 0 True\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ETLPY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fetch(name="etlpy_one"):
    """Whether the kernel had to be compiled or was loaded."""
    with etl.counting() as counts:
        assert cache.compiled(name, lambda: CODE) == CODE
    (event,) = counts
    return event.removeprefix("kernel:")


def test_the_cache_is_private(folder):
    assert (fetch(), fetch()) == ("compile", "load")
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"code", b"coda")),
    "deleted": lambda path: path.unlink(),
    "misnamed": lambda path: path.with_stem("etlpy_other").replace(path),
    "group-writable": lambda path: path.chmod(0o620),
    "world-writable": lambda path: path.chmod(0o602),
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path, 0o600)),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_file_that_cannot_be_trusted_is_replaced(damage, folder):
    fetch()
    (path,) = folder.iterdir()
    fetch("etlpy_other")
    damage(path)
    assert (fetch(), fetch()) == ("compile", "load")


@pytest.mark.skipif(os.geteuid() == 0, reason="permissions do not bind root")
def test_a_read_only_cache_is_still_read(folder):
    fetch()
    folder.chmod(0o500)
    assert [fetch(), fetch("etlpy_new"), fetch("etlpy_new")] == ["load", "compile", "compile"]


def test_a_cache_that_cannot_be_created_is_done_without(folder):
    folder.write_text("a file is in the way")
    assert (fetch(), fetch()) == ("compile", "compile")


def fetch_onto_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(CODE) // 2,) * 2)
    assert (fetch(), fetch()) == ("compile", "compile")


def test_a_full_disk_leaves_no_partial_file(folder):
    in_new_process(fetch_onto_a_full_disk, PYTHONDONTWRITEBYTECODE=1)
    assert not list(folder.iterdir())


def test_the_oldest_kernels_go_when_the_cache_is_too_large(folder, monkeypatch):
    monkeypatch.setattr(thresholds, "DISK_CACHE_BYTES", 250)
    folder.mkdir()
    for age, name in enumerate(["etlpy_a.kernel", "etlpy_b.kernel", "etlpy_c.kernel", "notes"]):
        (folder / name).write_bytes(bytes(100))
        os.utime(folder / name, (1000 - age,) * 2)
    fetch()
    assert {path.stem for path in folder.iterdir()} == {"etlpy_a", "etlpy_b", "etlpy_one", "notes"}


def test_debugging_reports_each_kernel(folder, monkeypatch, capsys):
    monkeypatch.setenv("ETLPY_DEBUG", "1")
    fetch()
    assert "compile etlpy_one" in capsys.readouterr().err
