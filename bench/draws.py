"""Random numbers in each library. Streams differ, so a result is checked for its distribution."""

from collections.abc import Callable
from math import erf, sqrt
from typing import Any

import numpy as np

from bench.case import Array, Case, Unsupported
from bench.cases.draws import DROPPED, dropout, normal, uniform
from bench.oracle import WrongResult
from bench.peers import Call, Peer

CHECKED_DRAWS = 2**22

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


def bind(name: str, peer: Peer, case: Case, y: Array, operands: list[Array]) -> Call:
    if name == "etlpy":
        return peer.bind(case, y, operands)
    if name not in SPELLINGS:
        raise Unsupported
    return SPELLINGS[name](peer.library, case, y, *operands)


def check(case: Case, result: np.ndarray) -> None:
    draws = result[:: result.size // CHECKED_DRAWS | 1]
    for value, share in SHARES[case.formula].items():
        seen = np.mean(draws <= value)
        if abs(seen - share) > 5 * sqrt(share * (1 - share) / draws.size):
            raise WrongResult(f"{seen:.4f} of the draws are at most {value}, not {share:.4f}")
