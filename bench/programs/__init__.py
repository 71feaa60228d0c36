"""Ordinary NumPy programs, written with no thought of etlpy, to be run under `fuse`."""

from bench.programs import data, physics, signals
from bench.programs.program import PROGRAMS

__all__ = ["PROGRAMS", "data", "physics", "signals"]
