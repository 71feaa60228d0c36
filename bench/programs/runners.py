"""What runs inside a library's process: a program as that library compiles it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np

from bench import worker
from bench.peers import Peer
from bench.programs import PROGRAMS
from bench.programs.program import Program, check

LENGTH = 1000
Function = Callable[..., Any]


def in_jax(peer: Peer, function: Function, arguments: tuple[Any, ...]) -> Function:
    """The same source, with JAX's modules in place of NumPy and SciPy."""
    modules = {"np": peer.library.numpy, "special": import_module("jax.scipy.special")}
    ported = FunctionType(function.__code__, function.__globals__ | modules)
    fixed = [place for place, each in enumerate(arguments) if not isinstance(each, np.ndarray)]
    compiled = peer.library.jit(ported, static_argnums=fixed)
    return lambda *arrays: peer.library.block_until_ready(compiled(*arrays))


def in_torch(peer: Peer, function: Function, arguments: tuple[Any, ...]) -> Function:
    """Without `fullgraph` it would also run a program by leaving it to NumPy."""
    peer.library.compiler.reset()
    # Its guards on NumPy's arrays fail in inference mode.
    compiled = peer.library.compile(function, fullgraph=True, dynamic=False)
    return peer.library.inference_mode(False)(compiled)


COMPILERS: dict[str, Callable[[Peer, Function, tuple[Any, ...]], Function]] = {
    "etlpy": lambda peer, function, _: peer.library.fuse(function),
    "numpy": lambda peer, function, _: function,
    "torch.compile": in_torch,
    "jax": in_jax,
}


@dataclass
class Runner:
    """Times one call at a time, each on fresh arguments, which the call may change."""

    program: Program
    function: Function
    upload: Callable[[np.ndarray], Any]

    def run(self) -> tuple[float, Any]:
        given = self.program.arguments(LENGTH)
        arguments = tuple(self.upload(x) if isinstance(x, np.ndarray) else x for x in given)
        worker.wait_until_idle()
        start = perf_counter()
        result = self.function(*arguments)
        return perf_counter() - start, (result, arguments)

    def sample(self, least: float) -> float:
        return self.run()[0]


def as_numpy_gives(actual: Any, expected: Any) -> Any:
    """Another library's values, in the types of NumPy's."""
    if isinstance(expected, tuple):
        return tuple(map(as_numpy_gives, actual, expected))
    if isinstance(expected, np.ndarray):
        return np.asarray(actual)
    return None if expected is None else type(expected)(actual)


def runner_of(name: str, program: Program) -> Runner:
    peer = worker.load(name, "cpu")
    function = COMPILERS[name](peer, program.function, program.arguments(LENGTH))
    return Runner(program, function, peer.upload if name == "jax" else np.asarray)


def start_compiler(name: str) -> None:
    """So that no program's first call includes the imports."""
    runner_of(name, Program(lambda x: x * x + 1, lambda rng, n: (rng.random(n * n),))).run()


def prepare(name: str, title: str) -> float:
    """Check a program and make it the one that is sampled. Returns its first call's seconds."""
    worker.job = runner = runner_of(name, PROGRAMS[title])
    seconds, outcome = runner.run()
    _, expected = Runner(runner.program, runner.program.function, np.asarray).run()
    if name == "jax" and expected[0] is not None:  # its arguments cannot change, but it may answer
        outcome, expected = outcome[:1], expected[:1]
    check(outcome if name == "etlpy" else as_numpy_gives(outcome, expected), expected)
    return seconds
