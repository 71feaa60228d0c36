"""Writes panels of boxes as SVG.

A notebook shows SVG as an image, which cannot see the theme. So all text is white on a solid
colour, and whatever touches the page is grey or translucent.
"""

from collections.abc import Iterator, Sequence
from html import escape
from textwrap import wrap
from typing import NamedTuple
from unicodedata import east_asian_width

from etlpy.pictures.placement import Vertex, placed

SLATE = "#566170"
COLOURS = ("#2563b8", "#a8510f", "#1c7a54", "#8546b5", "#b0375e", "#14728a")
_EDGE = "#8a93a0"

# In pixels.
_LETTER, _LINE, _PADDING, _MARGIN = 7.25, 15, 7, 12
_BOX_HEIGHT, _ROW_HEIGHT = 36, 60
_PANEL_WIDTH, _PAGE_WIDTH = 290, 920

_BOX_LETTERS, _CAPTION_LINES = 32, 3


class Figure(NamedTuple):
    width: float
    height: float
    markup: str


def box(title: str, detail: str, colour: str) -> Vertex:
    text = [_clipped(title), _clipped(detail)]
    return Vertex(text, colour, max(map(_width, text)) + 2 * _PADDING)


def panel(captions: Sequence[str], colour: str, roots: Sequence[Vertex]) -> Figure:
    """A frame around the graph of `roots`, under a banner."""
    rows = placed(roots)
    inner = max(row[-1].x + row[-1].width / 2 for row in rows)
    top = banner(captions, colour, inner + 2 * _MARGIN)
    width = top.width
    height = top.height + (len(rows) - 1) * _ROW_HEIGHT + _BOX_HEIGHT + 2 * _MARGIN
    frame = _rectangle(0, 0, width, height, colour, f'fill-opacity=".1" stroke="{colour}"')
    graph = _moved("".join(_graph(rows)), (width - inner) / 2, top.height + _MARGIN)
    return Figure(width, height, frame + top.markup + graph)


def banner(captions: Sequence[str], colour: str, width: float = 0) -> Figure:
    """Paragraphs on a solid colour. The first is bold."""
    width = max(width, _PANEL_WIDTH)
    room = width - 2 * _PADDING
    lines = [
        (line, 'font-weight="bold"' * (number == 0))
        for number, caption in enumerate(captions)
        for line in _wrapped(caption, room)
    ]
    height = len(lines) * _LINE + 2 * _PADDING
    texts = (_text(_PADDING, _PADDING + i * _LINE, *line) for i, line in enumerate(lines))
    return Figure(width, height, _rectangle(0, 0, width, height, colour) + "".join(texts))


def flowed(figures: Sequence[Figure]) -> Figure:
    """From left to right, starting a new line when the page is full."""
    x = y = width = height = 0.0
    markup = ""
    for figure in figures:
        if x and x + figure.width > _PAGE_WIDTH:
            x, y = 0, height + _MARGIN
        markup += _moved(figure.markup, x, y)
        width, height = max(width, x + figure.width), max(height, y + figure.height)
        x += figure.width + _MARGIN
    return Figure(width, height, markup)


def stacked(upper: Figure, lower: Figure) -> Figure:
    y = upper.height + _MARGIN
    markup = upper.markup + _moved(lower.markup, 0, y)
    return Figure(max(upper.width, lower.width), y + lower.height, markup)


def document(figure: Figure) -> str:
    width, height = round(figure.width) + 2, round(figure.height) + 2
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="-1 -1 {width} {height}" font-size="12" fill="white" '
        f'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace">{figure.markup}</svg>'
    )


def _graph(rows: Sequence[Sequence[Vertex]]) -> Iterator[str]:
    for number, row in enumerate(rows):
        y = number * _ROW_HEIGHT
        for vertex in row:
            for operand, x in vertex.ports():
                yield _edge(operand.x, x, y, arrives=bool(vertex.text))
            if vertex.text:
                title, detail = vertex.text
                left = vertex.x - vertex.width / 2
                yield _rectangle(left, y, vertex.width, _BOX_HEIGHT, vertex.colour)
                yield _text(vertex.x, y + 3, title, 'text-anchor="middle" font-weight="bold"')
                yield _text(vertex.x, y + 3 + _LINE, detail, 'text-anchor="middle" opacity=".9"')


def _edge(start: float, end: float, y: float, arrives: bool) -> str:
    """From the row above to the one at `y`, where it ends in an arrow or passes through."""
    top = y - _ROW_HEIGHT + _BOX_HEIGHT
    middle = (top + y) // 2 - 2
    curve = f"M{start:.0f} {top}C{start:.0f} {middle} {end:.0f} {middle} {end:.0f} {y - 4}"
    ending = "v4m-3-4l3 4 3-4" if arrives else f"v{_BOX_HEIGHT + 4}"
    return f'<path d="{curve}{ending}" fill="none" stroke="{_EDGE}" stroke-width="1.3"/>'


def _rectangle(x: float, y: float, width: float, height: float, fill: str, style: str = "") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}"'
    return f'<rect {place} rx="6" fill="{fill}" {style}/>'


def _text(x: float, top: float, text: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{top + 11:.0f}" {style}>{escape(text)}</text>'


def _moved(markup: str, x: float, y: float) -> str:
    return f'<g transform="translate({x:.0f} {y:.0f})">{markup}</g>'


def _wrapped(text: str, room: float) -> list[str]:
    text = _printable(text)
    letters = int(room / _width(text) * len(text))
    return wrap(text, letters, max_lines=_CAPTION_LINES, placeholder=" …", break_on_hyphens=False)


def _clipped(text: str) -> str:
    text = _printable(text)
    return text if len(text) <= _BOX_LETTERS else text[: _BOX_LETTERS - 1] + "…"


def _printable(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _width(text: str) -> float:
    return _LETTER * sum(1 + (east_asian_width(letter) in "WF") for letter in text)
