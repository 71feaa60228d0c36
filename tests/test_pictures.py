"""What Jupyter shows, read back from the SVG as a viewer would see it."""

import re
from itertools import combinations
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pytest

import etlpy as etl


class Box(NamedTuple):
    title: str
    fill: str
    left: float
    top: float
    right: float
    bottom: float


def parsed(shown):
    return ElementTree.fromstring(shown._repr_svg_())


def texts_of(picture):
    return [each.text for each in picture.iterfind(".//{*}text")]


def graphs_of(picture):
    """The boxes and the arrows of each panel. An arrow is followed along its strokes."""
    for group in picture.iterfind(".//{*}path/.."):
        boxes, strokes = [], {}
        titles = texts_of(group)[::2]
        for rectangle, title in zip(group.iterfind("{*}rect"), titles, strict=True):
            x, y, width, height = (float(rectangle.get(a)) for a in ("x", "y", "width", "height"))
            boxes.append(Box(title, rectangle.get("fill"), x, y, x + width, y + height))
        for path in group.iterfind("{*}path"):
            numbers = list(map(float, re.findall(r"-?\d+", path.get("d"))))
            strokes[numbers[6], numbers[7] + numbers[8]] = numbers[0], numbers[1]
        arrows = []
        for end, start in sorted(strokes.items()):
            while not box_at(boxes, *start):
                start = strokes[start]
            if reader := box_at(boxes, *end):
                arrows.append((box_at(boxes, *start).title, reader.title))
        yield boxes, arrows


def box_at(boxes, x, y):
    return next((b for b in boxes if b.left <= x <= b.right and b.top <= y <= b.bottom), None)


@pytest.fixture
def x():
    return etl.ones((4, 4), "float32", name="x")


def test_an_expression_shows_each_node_once_and_each_use_in_order(x):
    shared = etl.exp(x)
    picture = parsed(2 / (shared - etl.sin(shared * x)))
    ((boxes, arrows),) = graphs_of(picture)
    operands = {box.title: [a for a, b in arrows if b == box.title] for box in boxes}
    assert len(boxes) == len(operands)
    assert operands == {
        "x": [],
        "2": [],
        "exp": ["x"],
        "multiply": ["exp", "x"],
        "sin": ["multiply"],
        "subtract": ["exp", "sin"],
        "divide": ["2", "subtract"],
    }
    assert texts_of(picture).count("float32[4, 4]") == 6


def test_a_plan_has_a_panel_and_a_colour_for_each_step(x):
    picture = parsed(etl.explain(etl.relu(etl.tanh(x) @ x + np.ones(4, "float32"))))
    (first, _), (second, arrows) = graphs_of(picture)
    fills = {box.title: box.fill for box in first + second}
    assert {box.title for box in first} == {"x", "tanh"}
    assert {("from step 1", "matmul"), ("matmul", "add"), ("add", "relu")} < set(arrows)
    assert fills["tanh"] == fills["from step 1"] != fills["matmul"] == fills["relu"]
    words = " ".join(texts_of(picture))
    for part in ("step 2: VEC writes the result", "taken by value", "temporaries: 64 bytes"):
        assert part in words


def test_a_plan_shows_copies_and_the_constants_of_a_layer(x):
    assert "computes: copy of temporary 0" in texts_of(parsed(etl.explain(x, x.T)))
    assert "0.125" in texts_of(parsed(etl.explain(etl.rms_norm(x, eps=0.125))))


def test_drawing_computes_nothing(x):
    e = etl.softmax(x @ x)
    with etl.counting() as counts:
        parsed(e), parsed(etl.explain(x, e))
    assert not counts
    x += 1
    assert "matmul" in texts_of(parsed(e))


def test_what_has_a_value_shows_that(x):
    written = x + 1
    written[0] = 0
    for value in (x, x.T, written, x.sum(), x[0, 0] * 2, etl.normal_generator()):
        assert value._repr_svg_() is None


def test_a_sparse_matrix_is_not_made_dense():
    pytest.importorskip("scipy")
    matrix = etl.sparse_matrix((3, 3))
    with etl.counting() as counts:
        assert matrix._repr_svg_() is None
    assert not counts


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("</text><script>&amp;", "</text><script>&amp;"),
        ("a\0\n\ud800", r"a\x00\n\ud800"),
        ("温度", "温度"),
        ("n" * 10_000, "n" * 31 + "…"),
    ],
    ids=["markup", "control", "wide", "long"],
)
def test_names_stay_text(name, shown):
    tensor = etl.ones(2, name=name)
    for picture in (parsed(-tensor), parsed(etl.explain(tensor, -tensor))):
        assert shown in texts_of(picture)
        assert {each.tag.partition("}")[2] for each in picture.iter()} == {
            *("svg", "g", "rect", "text", "path")
        }
        assert int(picture.get("width")) < 400


def deep(x):
    for step in range(83):
        x = x + etl.sin(x) * step
    return x


def wide(x):
    return etl.concatenate([x * step for step in range(250)])


def many_steps(x):
    for _ in range(250):
        x = etl.cumsum(x, 0)
    return x


@pytest.mark.parametrize("build", [deep, wide, many_steps])
def test_a_large_graph_is_cut_short_and_its_boxes_stay_apart(build, x):
    e = build(x)
    for shown in (e, etl.explain(e)):
        picture = parsed(shown)
        assert any(" more" in text for text in texts_of(picture))
        assert len(shown._repr_svg_()) < 40_000
        assert int(picture.get("height")) < 1500
        assert int(picture.get("width")) < 1500
        for boxes, _ in graphs_of(picture):
            for a, b in combinations(boxes, 2):
                assert a.top != b.top or a.right < b.left or b.right < a.left
