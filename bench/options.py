"""The options that the benchmarks' commands share."""

import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection
from importlib.util import find_spec

from bench.peers import PEERS


def add_peers(parser: ArgumentParser, choices: Collection[str]) -> None:
    def peers(text: str) -> list[str]:
        names = [name for name in text.split(",") if name]
        if unknown := ", ".join(set(names) - set(choices)):
            raise ArgumentTypeError(f"no peer named {unknown}; choose from {', '.join(choices)}")
        return names

    some = f"some of {','.join(choices)}, or '' for none"
    parser.add_argument("--peers", type=peers, default=tuple(choices), help=some)


def add_machine(parser: ArgumentParser) -> None:
    cores = len(os.sched_getaffinity(0))
    counts = range(1, cores + 1)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, choices=counts, default=cores, metavar="N")


def installed(wanted: Collection[str], device: str) -> list[str]:
    """etlpy, and those of the `wanted` peers that can run here."""
    possible = (name for name, peer in PEERS.items() if device in peer.devices and name in wanted)
    return ["etlpy", *(n for n in possible if n != "etlpy" and find_spec(PEERS[n].module))]
