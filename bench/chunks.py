"""Time fused functions against the same functions on Dask's arrays, and on pandas' and xarray's.

Each result is checked. Exits with 1 if one differs.
"""

import argparse
import os
import tracemalloc
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

import etlpy as etl
from bench import machine
from bench.report import table

TARGET, ROUNDS, ROW = 3, 5, 256


def chain(x: Any, y: Any) -> Any:
    radius = np.sqrt(x * x + y * y)
    return np.exp(-0.5 * radius) * np.sin(3 * x) + 0.1 * y / (1 + radius)


def arithmetic(x: Any, y: Any) -> Any:
    return (x - y) * (x + y) / (1 + x * x) + 0.5 * y


def softmax(x: Any, y: Any) -> Any:
    scores = x * y
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def squared_error(x: Any, y: Any) -> Any:
    return ((x * 0.5 + 1 - y) ** 2).mean()


def columns(frame: Any) -> Any:
    return chain(frame["x"], frame["y"])


def cases(elements: int, chunk: int) -> Iterator[tuple[str, Callable[..., Any], list[Any]]]:
    pair = np.random.default_rng(0).normal(size=(2, elements // ROW, ROW))
    chunked = [da.from_array(each, (chunk // ROW, -1), name=False).persist() for each in pair]
    for function in (chain, arithmetic, softmax, squared_error):
        yield "Dask", function, chunked
    series = [pd.Series(each.ravel()) for each in pair]
    for function in (chain, arithmetic):
        yield "Series", function, series
        yield "DataFrame", function, [pd.DataFrame(each) for each in pair]
        yield "DataArray", function, [xr.DataArray(each, dims=("row", "column")) for each in pair]
    yield "DataFrame", columns, [pd.DataFrame(dict(zip("xy", series, strict=True)))]
    yield "Series of 100", chain, [each[:100] for each in series]


def run(function: Callable[..., Any], arguments: list[Any]) -> None:
    """Dask's chunks are dropped as they are made, since joining them would time only a copy."""
    if isinstance(result := function(*arguments), da.Array):
        da.store(result, Sink(), lock=False)


class Sink:
    def __setitem__(self, key: Any, chunk: Any) -> None:
        pass


def seconds(function: Callable[..., Any], arguments: list[Any]) -> float:
    start = perf_counter()
    run(function, arguments)
    return perf_counter() - start


def peak_bytes(function: Callable[..., Any], arguments: list[Any]) -> int:
    """What NumPy and Python allocate, beyond the arguments."""
    tracemalloc.start()
    run(function, arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.chunks", description=__doc__)
    parser.add_argument("--elements", type=int, default=1 << 25)
    parser.add_argument("--chunk", type=int, default=1 << 22, help="elements in a chunk of Dask's")
    options = parser.parse_args()
    rows, failed = [], False
    for kind, plain, arguments in cases(options.elements, options.chunk):
        both = plain, etl.fuse(plain)
        expected, actual = (function(*arguments) for function in both)
        agrees = type(actual) is type(expected) and np.allclose(
            np.asarray(actual), np.asarray(expected), rtol=1e-12, atol=1e-14
        )
        failed |= not agrees
        del expected, actual
        times = np.min([[seconds(f, arguments) for f in both] for _ in range(ROUNDS)], axis=0)
        row = [f"{kind}, {plain.__name__}", *(f"{each * 1e3:,.2f}" for each in times)]
        row += [f"{times[0] / times[1]:.2f}x" if agrees else "WRONG", "", ""]
        if kind == "Dask":
            # Chunks come from NumPy's allocator. Other results come from a pool that is not traced.
            peaks = [peak_bytes(function, arguments) for function in both]
            row[-2:] = (f"{each / 2**20:,.1f}" for each in peaks)
            row[3] += " (missed)" * bool(times[0] < TARGET * times[1] or peaks[1] >= peaks[0])
        rows.append(row)
    print(machine.headline("cpu", len(os.sched_getaffinity(0))), end="\n\n")
    print(table(["Case", "plain, ms", "fused, ms", "speed-up", "plain, MiB", "fused, MiB"], rows))
    print(f"\nThe target on Dask is {TARGET}x, in less memory.")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
