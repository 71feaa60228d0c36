"""A graph as a formula, as an indented tree and as Graphviz DOT.

`labels` gives the text of each input slot. Each form shows a shared subtree once, so its length
is linear in the DAG.
"""

from collections import Counter
from collections.abc import Sequence

from etlpy.graph.node import SCALAR, Node, walk

_LEVELS = ("< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // % @", "prefix", "**")
_PRECEDENCE = {symbol: rank for rank, level in enumerate(_LEVELS) for symbol in level.split()}
_ATOM = len(_LEVELS)


def as_formula(root: Node, labels: Sequence[str]) -> str:
    """Python source for the graph. A subtree used twice is named where it first appears."""
    uses = Counter(operand for node in walk(root) for operand in node.operands)
    names: dict[Node, str] = {}

    def show(node: Node, least: int) -> str:
        if node in names:
            return names[node]
        text, precedence = spell(node)
        if node.operands and uses[node] > 1:
            names[node] = f"_{len(names) + 1}"
            return f"({names[node]} := {text})"
        return text if precedence >= least else f"({text})"

    def spell(node: Node) -> tuple[str, int]:
        symbol = node.operation.symbol
        if not node.operands:
            label = _label(node, labels)
            return label, _PRECEDENCE["prefix"] if label.startswith("-") else _ATOM
        if "suffix" in node.keywords:
            return show(node.operands[0], _ATOM) + node.keywords["suffix"], _ATOM
        if symbol is None:
            # A comprehension would add a frame at each level of a deep graph.
            arguments = []
            for operand in node.operands:
                arguments.append(show(operand, 0))
            return f"{node.operation.name}({', '.join(arguments + settings_of(node))})", _ATOM
        if len(node.operands) == 1:
            return symbol + show(node.operands[0], _PRECEDENCE["prefix"]), _PRECEDENCE["prefix"]
        rank = _PRECEDENCE[symbol]
        # Powers group from the right, comparisons not at all, and the rest from the left.
        left = show(node.operands[0], rank + (symbol == "**" or rank == 0))
        return f"{left} {symbol} {show(node.operands[1], rank + (symbol != '**'))}", rank

    return show(root, 0)


def as_tree(root: Node, labels: Sequence[str]) -> str:
    uses = Counter(operand for node in walk(root) for operand in node.operands)
    numbers: dict[Node, int] = {}
    lines = []
    stack = [(root, "", "")]
    while stack:
        node, branch, indent = stack.pop()
        if node in numbers:
            lines.append(f"{branch}#{numbers[node]} {node.kind}, as above")
            continue
        if node.operands and uses[node] > 1:
            numbers[node] = len(numbers) + 1
            branch += f"#{numbers[node]} "
        lines.append(f"{branch}{_title(node, labels)}  {type_of(node)}")
        for position, operand in enumerate(reversed(node.operands)):
            corner, rule = ("|-- ", "|   ") if position else ("`-- ", "    ")
            stack.append((operand, indent + corner, indent + rule))
    return "\n".join(lines)


def as_dot(root: Node, labels: Sequence[str]) -> str:
    numbers = {node: number for number, node in enumerate(walk(root))}
    lines = []
    for node, number in numbers.items():
        title = _title(node, labels).replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"')
        shape = "box" if node.operands else "ellipse"
        lines.append(f'n{number} [label="{title}\\n{type_of(node)}", shape={shape}];')
        lines.extend(f"n{numbers[operand]} -> n{number};" for operand in node.operands)
    return "digraph expression {\n  ordering=in;\n  " + "\n  ".join(lines) + "\n}\n"


def _label(node: Node, labels: Sequence[str]) -> str:
    assert node.slot is not None
    label = labels[node.slot]
    return label if label.isprintable() else repr(label)


def settings_of(node: Node) -> list[str]:
    if node.operation.symbol:
        return []
    if "suffix" in node.keywords:
        return [node.keywords["suffix"]]
    return [
        f"{name}={value!r}" if type(value) is str else f"{name}={value}"
        for name, value in node.parameters
        if value is not False
    ]


def _title(node: Node, labels: Sequence[str]) -> str:
    return " ".join([node.kind, *(settings_of(node) if node.operands else [_label(node, labels)])])


def type_of(node: Node) -> str:
    if node.operation is SCALAR:
        return str(node.dtype)
    return f"{node.dtype}[{', '.join(map(str, node.shape))}]"
