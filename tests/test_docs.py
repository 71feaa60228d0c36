"""The examples run, the pages print what they show, and their links lead somewhere."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from simulated_gpu import connected_to

import etlpy as etl
from etlpy.ops.declare import ELEMENTWISE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SMALL_SIZES = {"heat": 40, "black_scholes": 20_000, "k_means": 3000, "n_body": 150}
EXAMPLES = [
    path
    for path in sorted(ROOT.glob("examples/*.py"))
    if path.stem not in (*SMALL_SIZES, "comparing")
]
LIBRARIES = {"dask": "distributed", "numexpr": "numexpr", "settings": "threadpoolctl"}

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


@pytest.fixture
def examples_folder(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


@pytest.mark.parametrize(("name", "size"), SMALL_SIZES.items())
def test_example_in_two_forms(name, size, examples_folder, tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib"), pytest.importorskip("scipy")
    picture = tmp_path / "picture.png"
    monkeypatch.setattr(sys, "argv", [name, "--size", str(size), "--plot", str(picture)])
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert "of NumPy's" in capsys.readouterr().out
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_an_example_fails_if_its_forms_disagree(examples_folder, monkeypatch):
    from comparing import compare

    monkeypatch.setattr(sys, "argv", ["example"])
    with pytest.raises(AssertionError, match="etlpy"):
        compare("", np.sin, etl.tan, lambda size: [np.ones(size)], None, size=8, tolerance=1e-9)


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
    if page.stem in ("gpu", "tutorial"):
        request.getfixturevalue("gpu")
    if page.stem in LIBRARIES:
        pytest.importorskip(LIBRARIES[page.stem])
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


def test_the_site_shows_the_examples_and_loads_nothing_from_other_hosts(tmp_path):
    pytest.importorskip("material")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    examples = (tmp_path / "examples.html").read_text("utf-8")
    assert examples.count(">with_etlpy</span>") == len(SMALL_SIZES)
    assert 'href="source/examples/heat.py.html"' in examples
    loads = re.compile(r"""(?:\bsrc=|<link [^>]*href=|url\(|@import )["']?(?:https?:)?//""")
    for file in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert not loads.search(file.read_text("utf-8")), file.name
