"""The examples run, the pages print what they show, and their links lead somewhere."""

import doctest
import re
import runpy
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from simulated_gpu import connected_to

import etlpy as etl
from etlpy.ops.declare import ELEMENTWISE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))

CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


def name_of(path):
    return path.name


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("example", EXAMPLES, ids=name_of)
# The simulated GPU has no cuDNN to force.
@pytest.mark.filterwarnings("ignore:.*the GPU is simulated")
def test_example(example, request, capsys):
    if example.stem == "gpu":
        request.getfixturevalue("gpu")
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


def test_the_gpu_example_says_what_to_install(capsys):
    with connected_to(lambda: "There is no GPU."), pytest.raises(SystemExit) as ending:
        runpy.run_path(str(ROOT / "examples/gpu.py"), run_name="__main__")
    assert not ending.value.code
    assert 'pip install ".[cuda]"' in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=name_of)
# An operation that a page declares must not reach the tests of every operation.
@patch.dict(ELEMENTWISE)
def test_code_blocks(page, request):
    """A page's blocks run in order, in one namespace."""
    if page.stem == "gpu":
        request.getfixturevalue("gpu")
    text, namespace = page.read_text("utf-8"), {"np": np, "etl": etl}
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    runner = doctest.DocTestRunner(verbose=False, optionflags=options)
    for block in CODE_BLOCK.finditer(text):
        language, source = block.groups()
        line = text.count("\n", 0, block.start(2))
        if language == "python":
            exec(compile("\n" * line + source, page, "exec"), namespace)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(source, namespace, page.name, page, line)
            report = []
            runner.run(test, out=report.append, clear_globs=False)
            if runner.failures:
                pytest.fail("".join(report), pytrace=False)
            namespace = test.globs


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    for path, anchor in RELATIVE_LINK.findall(prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), f"{path} does not exist"
        assert not anchor or anchor in anchors_of(target), f"{target.name} has no #{anchor}"


def test_the_reference_matches_the_docstrings():
    expected = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]()
    assert (ROOT / "docs/api.md").read_text("utf-8") == expected, "Run docs/reference.py."
