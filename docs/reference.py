"""Writes api.md from the docstrings. Run it after changing one; a test checks that it was run."""

import inspect
import re
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any

import etlpy

PAGE = Path(__file__).with_name("api.md")
HEADING = """# Reference

Each public name, as `import etlpy as etl` gives it. `help()` has the rest.
The reductions also take `out=`.
"""


def call_of(name: str, value: Any) -> str:
    if isinstance(value, type) and not name.islower():
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return name + re.sub("<object .*?>", "...", str(inspect.Signature(bare)))


def summary_of(value: Any) -> str:
    return " ".join(value.__doc__.split("\n\n")[0].split())


def sections(package: ModuleType, prefix: str = "") -> Iterator[str]:
    named = [(n, v) for n, v in vars(package).items() if callable(v) and not n.startswith("_")]
    named.sort(key=lambda pair: pair[1].__module__)
    for module, members in groupby(named, lambda pair: pair[1].__module__):
        title = module.rpartition(".")[2].replace("_", " ").capitalize() + " in `ml`" * bool(prefix)
        entries = (
            f"- `{call_of(prefix + name, each)}`: {summary_of(each)}" for name, each in members
        )
        yield "\n".join([f"## {title}\n", summary_of(sys.modules[module]) + "\n", *entries, ""])


def reference() -> str:
    return "\n".join([HEADING, *sections(etlpy), *sections(etlpy.ml, "ml.")])


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
