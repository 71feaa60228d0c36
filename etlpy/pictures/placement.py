"""Places a DAG in rows, with each operand above its readers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from etlpy.graph.node import postorder

GAP = 12


@dataclass(eq=False)
class Vertex:
    """A box. One without text is a waypoint, which keeps a long edge clear of a row's boxes."""

    text: Sequence[str] = ()
    colour: str = ""
    width: float = 0
    operands: list[Vertex] = field(default_factory=list)
    x: float = 0
    """Its centre."""

    def ports(self) -> Iterator[tuple[Vertex, float]]:
        """Each operand, and where its edge arrives."""
        spacing = self.width / (len(self.operands) + 1)
        for number, operand in enumerate(self.operands, 1):
            yield operand, self.x - self.width / 2 + number * spacing


def placed(roots: Sequence[Vertex]) -> list[list[Vertex]]:
    """The rows from the top. Every edge then joins neighbouring rows, and x starts at 0."""
    heights = _heights(roots)
    rows = [_spread({root: 0 for root in roots if not heights[root]})]
    while any(reader.operands for reader in rows[-1]):
        # All the edges from one operand share a waypoint.
        stops: dict[Vertex, Vertex] = {}
        wishes: dict[Vertex, list[float]] = defaultdict(list)
        for reader in rows[-1]:
            for operand in reader.operands:
                if operand not in stops:
                    is_here = heights[operand] == len(rows)
                    stops[operand] = operand if is_here else Vertex(operands=[operand])
            reader.operands = [stops[operand] for operand in reader.operands]
            for stop, x in reader.ports():
                wishes[stop].append(x)
        rows.append(_spread({stop: sum(xs) / len(xs) for stop, xs in wishes.items()}))
    left = min(row[0].x - row[0].width / 2 for row in rows)
    for row in rows:
        for vertex in row:
            vertex.x -= left
    return rows[::-1]


def _heights(roots: Sequence[Vertex]) -> dict[Vertex, int]:
    """The longest path from each vertex down to a root."""
    heights = dict.fromkeys(roots, 0)
    for reader in reversed(list(postorder(roots, lambda vertex: vertex.operands))):
        for operand in reader.operands:
            heights[operand] = max(heights.get(operand, 0), heights[reader] + 1)
    return heights


def _spread(wishes: dict[Vertex, float]) -> list[Vertex]:
    """Part overlapping boxes: the mean of pushing them all right, and of pushing them all left."""
    row = sorted(wishes, key=wishes.__getitem__)
    rightwards, leftwards = dict(wishes), dict(wishes)
    pairs = [(a, b, (a.width + b.width) / 2 + GAP) for a, b in pairwise(row)]
    for first, second, distance in pairs:
        rightwards[second] = max(rightwards[second], rightwards[first] + distance)
    for first, second, distance in reversed(pairs):
        leftwards[first] = min(leftwards[first], leftwards[second] - distance)
    for vertex in row:
        vertex.x = (rightwards[vertex] + leftwards[vertex]) / 2
    return row
