"""The order in memory that a result inherits from its operands."""

from weakref import WeakKeyDictionary

from etlpy.graph.affine import Affine, Index, aligned, substituted, variables
from etlpy.graph.node import Node
from etlpy.graph.structural import CONCATENATE, RESHAPE

_known: WeakKeyDictionary[Node, list[int]] = WeakKeyDictionary()


def memory_order(root: Node) -> list[int]:
    """The axes from slowest to fastest in the tensor that the largest operands lead down to."""
    # A chain of scans asks at every link, and each would otherwise walk all that is beneath it.
    chain = [root]
    while chain[-1] not in _known and chain[-1].is_scan:
        chain.append(chain[-1].operands[0])
    order = _known.get(chain[-1]) or _order_beneath(chain[-1])
    _known.update(dict.fromkeys(chain, order))
    return list(order)


def _order_beneath(root: Node) -> list[int]:
    node, index = root, aligned(root.shape, range(len(root.shape)))
    extents = dict(enumerate(root.shape))
    row_major, stacked = list(extents), set[int]()
    while node.operands:
        if node.operation is RESHAPE:
            return row_major
        if node.operation.expand:
            node = node.operation.expand(node.operands, node.parameters, 0)
        elif node.operation.nests:
            # Windows keep the format of their images, and products are row-major.
            is_product = node.operation.family in ("gemm", "embedding")
            if is_product or len(node.operands[0].shape) != len(node.shape):
                return row_major
            node = node.operands[0]
        else:
            largest = max(node.operands[node.addressed :], key=lambda operand: operand.size)
            if node.operation is CONCATENATE and largest.shape[axis := node.keywords["axis"]] == 1:
                stacked |= variables(index[axis : axis + 1])
            node, index = largest, _index_into(largest, node, index)
    layout = node.layout.seen_through(index, extents)
    order = [axis for axis in layout.axis_order if axis not in stacked]
    if any(root.shape[axis] != 1 and not layout.strides[axis] for axis in order):
        return row_major
    # As in NumPy, the axis of a stack keeps its place among the others.
    others = iter(order)
    return [axis if axis in stacked else next(others) for axis in row_major]


def _index_into(operand: Node, node: Node, index: Index) -> Index:
    """Where the node reads its operand when it is itself read at `index`, up to a constant."""
    if node.is_reduction and not node.keywords["keepdims"]:
        kept, axes = iter(index), node.keywords["axes"]
        return tuple(Affine() if axis in axes else next(kept) for axis in range(len(operand.shape)))
    if node.operation.fold or node.operation is CONCATENATE:
        return index
    inner = node.operand_indices[node.operands.index(operand)]
    return substituted(inner, index)
