"""What etlpy tells of its own work and of the machine."""

import os
import subprocess
import sys
import time

import numpy as np

import etlpy as etl


def test_a_profile_has_a_row_for_each_line_that_computes(device):
    x, y = etl.ones(1000, device=device), etl.empty(1000, "float32", device=device)
    started = time.perf_counter()
    with etl.profile() as profile:
        for _ in range(3):
            y[...] = x * x
        np.sum(y)
    elapsed = time.perf_counter() - started
    y[...] = x * x
    first, second = sorted(profile.lines, key=lambda line: line.number)
    assert (first.file, first.calls, first.bytes) == (__file__, 3, 36_000)
    assert (second.number - first.number, second.calls, second.bytes) == (1, 1, 4004)
    assert 0 < first.seconds + first.compile_seconds < elapsed
    assert f"test_reporting.py:{first.number}: y[...] = x * x" in str(profile)


def test_the_command_describes_the_cache_and_clears_only_kernels(tmp_path):
    def run(*arguments):
        environment = os.environ | {"ETLPY_CACHE_DIR": str(tmp_path), "ETLPY_NUM_THREADS": "3"}
        command = [sys.executable, "-m", "etlpy", *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    (tmp_path / "etlpy_0.kernel").touch()
    (tmp_path / "notes.txt").touch()
    report = run()
    assert all(each in report for each in ("threads    3", f"numpy {np.__version__}", "1 kernels"))
    assert "0 kernels" in run("--clear-cache")
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_a_profile_reaches_into_fused_functions_and_recordings():
    @etl.fuse
    def relax(u):
        u += 0.5 * np.tanh(u)

    x = etl.ones(8)
    with etl.record() as step:
        x *= 2
    with etl.profile() as profile:
        relax(np.ones(100_000))
        step()
    assert len(profile.lines) == 2
    assert ": u += 0.5 * np.tanh(u)" in str(profile) and ": step()" in str(profile)
