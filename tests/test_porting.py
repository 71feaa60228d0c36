"""The porting page names only what exists, and all that ETL has."""

import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from support import assert_same

import etlpy as etl

ROOT = Path(__file__).resolve().parent.parent
PAGE = (ROOT / "docs" / "porting.md").read_text("utf-8")
SPECIFICATION = ROOT.parent / "shared" / "spec" / "operations.md"
# A commit, NumPy's and C's names, and halves of names.
NOT_NAMES = {"db813d1", "irfft", "size_t", "ai", "state_", "valid_multi_multi"}
NOT_NAMES |= {"same_multi", "full_multi", "same_deep"}


def expanded(pattern):
    if not (choice := re.search(r"\{(.*?)\}|\[(.*?)\]", pattern)):
        return [pattern]
    options = choice[1].split(",") if choice[1] else ["", *choice[2].split(",")]
    start, end = pattern[: choice.start()], pattern[choice.end() :]
    return [name for option in options for name in expanded(start + option + end)]


def names_in(text):
    spans = (re.sub(r"\(.*?\)|<.*?>|\w+::", "", span) for span in re.findall("`(.+?)`", text))
    names = (name for span in spans for word in span.split() for name in expanded(word))
    return {name for name in names if re.fullmatch(r"(\w+\.)?[a-z]\w+", name)}


def test_every_name_that_is_said_to_be_the_same_exists():
    section = PAGE[PAGE.index("### Names") : PAGE.index("### Deliberate differences")]
    names = names_in(" ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE)))
    assert len(names) > 250
    for name in names | set(re.findall(r"\betl\.(\w+)\(", PAGE)):
        assert callable(attrgetter(name)(etl))


@pytest.mark.skipif(not SPECIFICATION.exists(), reason="the specification is absent")
def test_every_name_of_etl_is_on_the_page():
    listed = {name.rpartition(".")[2] for name in names_in(PAGE)}
    wanted = names_in(SPECIFICATION.read_text("utf-8")) - NOT_NAMES
    wanted = {name.removesuffix("_flipped") for name in wanted if not name.startswith("np.")}
    assert len(wanted) > 240 and not wanted - listed


def test_the_spellings_given_for_nforge():
    t, u = etl.zeros((2, 3, 4), "float32"), etl.full((2, 3, 4), 2, "float32")
    a, b = np.ones(t.shape, "float32"), np.full(u.shape, 2, "float32")
    t.fill(1)
    t[1] = a[1] = 3
    t *= (1 + u) / 3 - 0
    assert np.array_equal(t, a) and not np.array_equal(t[0], u)
    assert_same((t > u).astype("float32"), (a > b).astype("float32"))
    assert_same(etl.isclose(t, 3), a == 3)
    for name in ("sum", "mean", "min", "max", "prod", "all", "any"):
        assert_same(getattr(t, name)((1, 2)), getattr(a, name)((1, 2)))
    assert etl.norm(u[0, 0]).item() == 4
    assert_same(t[:1] @ u[0].T, a[:1] @ b[0].T)
