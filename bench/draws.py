"""Time random fills and dropout. Streams differ, so each result is checked for its distribution.

Exits with 1 if any library fails.
"""

import argparse
import os
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from math import erf, sqrt
from statistics import geometric_mean
from typing import Any

import numpy as np
from tqdm import tqdm

from bench import machine, worker
from bench.case import FLOATS, Array, Case
from bench.case import uniform as same_shapes
from bench.oracle import WrongResult
from bench.peers import Call
from bench.race import Race
from bench.report import ABSENT, table

SIZES = 65_536, 300_007, 4_000_037
DROPPED, TARGET, ROUNDS = 0.3, 3, 5


def uniform(xp: Any, x: Array) -> Array:
    return xp.uniform_generator()


def normal(xp: Any, x: Array) -> Array:
    return xp.normal_generator()


def dropout(xp: Any, x: Array) -> Array:
    return x * xp.inverted_dropout_mask(DROPPED)


# The share of each distribution, for an `x` of ones, that lies at or below some values.
SHARES = {
    uniform: {-0.001: 0, 0.1: 0.1, 0.5: 0.5, 0.9: 0.9, 1: 1},
    normal: {value: (1 + erf(value / sqrt(2))) / 2 for value in (-2, -0.5, 0, 1, 2.5)},
    dropout: {-0.001: 0, 0: DROPPED, 0.999 / (1 - DROPPED): DROPPED, 1.001 / (1 - DROPPED): 1},
}


def in_numpy(library: Any, case: Case, y: Array, x: Array) -> Call:
    generator = library.random.Generator(library.random.SFC64())  # its fastest engine

    def drop() -> Array:
        kept = generator.random(dtype=y.dtype, out=y) >= DROPPED
        return library.multiply(library.multiply(x, kept, out=y), 1 / (1 - DROPPED), out=y)

    return {
        uniform: lambda: generator.random(dtype=y.dtype, out=y),
        normal: lambda: generator.standard_normal(dtype=y.dtype, out=y),
        dropout: drop,
    }[case.formula]


def in_torch(torch: Any, case: Case, y: Array, x: Array) -> Call:
    drop = torch.nn.functional.dropout
    return {uniform: y.uniform_, normal: y.normal_, dropout: lambda: drop(x, DROPPED)}[case.formula]


def in_compiled_torch(torch: Any, case: Case, y: Array, x: Array) -> Call:
    formula = {
        uniform: torch.rand_like,
        normal: torch.randn_like,
        dropout: lambda x: torch.nn.functional.dropout(x, DROPPED),
    }[case.formula]
    torch.compiler.reset()
    compiled = torch.compile(lambda x: formula(x), fullgraph=True, dynamic=False)
    return lambda: compiled(x)


def in_jax(jax: Any, case: Case, y: Array, x: Array) -> Call:
    def drop(key: Array, x: Array) -> Array:
        return jax.numpy.where(
            jax.random.bernoulli(key, 1 - DROPPED, x.shape), x / (1 - DROPPED), 0
        )

    compiled = jax.jit(
        {
            uniform: lambda key, x: jax.random.uniform(key, x.shape, x.dtype),
            normal: lambda key, x: jax.random.normal(key, x.shape, x.dtype),
            dropout: drop,
        }[case.formula]
    )
    key = jax.random.key(0)  # one for every call, which spares it the splitting
    return lambda: compiled(key, x)


SPELLINGS: dict[str, Callable[..., Call]] = {
    "numpy": in_numpy,
    "torch": in_torch,
    "torch.compile": in_compiled_torch,
    "jax": in_jax,
}


def prepare(name: str, device: str, case: Case) -> tuple[None, None]:
    peer = worker.load(name, device)
    y, x = (peer.upload(np.ones(case.shape, case.dtype)) for _ in range(2))
    is_own = name == "etlpy"
    call = peer.bind(case, y, [x]) if is_own else SPELLINGS[name](peer.library, case, y, x)
    draws = peer.download(call())
    for value, share in SHARES[case.formula].items():
        if abs((seen := np.mean(draws <= value)) - share) > 5 * sqrt(
            share * (1 - share) / draws.size
        ):
            raise WrongResult(f"{seen:.4f} of the draws are at most {value}, not {share:.4f}")
    worker.job = worker.Job(peer, call)
    return None, None


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.draws", description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--peers", nargs="+", choices=SPELLINGS, default=[*SPELLINGS])
    arguments = parser.parse_args()
    device, threads = arguments.device, len(os.sched_getaffinity(0))
    peers = [name for name in arguments.peers if device == "cpu" or name != "numpy"]
    names = ["etlpy", *(name for name in peers if find_spec(name.partition(".")[0]))]
    cases = [same_shapes("draw", f, n, dtype) for f in SHARES for dtype in FLOATS for n in SIZES]

    machine.configure(device, threads)
    with closing(Race(names, device, ROUNDS)) as race:
        results = [race.heat(case, prepare) for case in tqdm(cases, unit="case")]
    rows = [
        [
            result.case.name,
            *(
                f"{result.seconds[name] * 1e6:,.1f}" if name in result.seconds else "FAILED"
                for name in names
            ),
            f"{result.speedup():.2f}x {result.rival}" if result.speedup() else ABSENT,
        ]
        for result in results
    ]
    print(", ".join(map(" ".join, machine.describe(device, threads).items())), end="\n\n")
    print(table(["µs a call", *names, "against the fastest"], rows))
    if ratios := [ratio for result in results if (ratio := result.speedup())]:
        mean, misses = geometric_mean(ratios), sum(ratio < TARGET for ratio in ratios)
        print(f"\nGeometric mean {mean:.2f}x, worst {min(ratios):.2f}x; {misses} below {TARGET}x.")
    failures = {each.failure for result in results for each in result.outcomes.values()} - {None}
    print(*failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    raise SystemExit(main())
