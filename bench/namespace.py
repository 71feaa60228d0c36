"""etlpy's vocabulary, for libraries that lack some of it or spell it differently."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from bench.case import Array, Formula

TRANSCENDENTAL = ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "arctan2", "sqrt")
COMMON = (
    *TRANSCENDENTAL,
    *("abs", "power", "maximum", "minimum", "clip", "where"),
    *("roll", "flip", "moveaxis", "max", "var", "std", "cumsum"),
)


def namespace(library: Any, out: Array = None, **native: Formula) -> SimpleNamespace:
    """Compose the vocabulary from a NumPy-like `library`, except where it has a `native` form.

    Given `out`, biases, relu and products write there, so that they need no temporary.
    """
    into = {} if out is None else {"out": out}

    def matmul(a: Array, b: Array) -> Array:
        return library.matmul(a, b, **into)

    def batch_matmul(a: Array, b: Array, trans_a: bool = False, trans_b: bool = False) -> Array:
        return matmul(a.swapaxes(1, 2) if trans_a else a, b.swapaxes(1, 2) if trans_b else b)

    composed = {
        "bias_add": lambda x, b: library.add(x, b, **into),
        "bias_add_2d": lambda x, b: library.add(x, b, **into),
        "bias_add_4d": lambda x, b: library.add(x, b[:, None, None], **into),
        "relu": lambda x: library.maximum(x, 0, **into),
        "sigmoid": lambda x: 1 / (1 + library.exp(-x)),
        "matmul": matmul,
        "batch_matmul": batch_matmul,
        "astype": lambda x, dtype: x.astype(dtype),
        "copy": lambda x: x.copy(),
        "row_major": lambda x: library.ascontiguousarray(x),
    }
    common = {name: getattr(library, name) for name in COMMON if name not in native}
    return SimpleNamespace(**common | composed | native)


def torch_namespace(torch: Any, out: Array = None, **native: Formula) -> SimpleNamespace:
    return namespace(
        torch,
        out,
        sigmoid=torch.sigmoid,
        power=torch.pow,
        max=torch.amax,
        var=partial(torch.var, correction=0),
        std=partial(torch.std, correction=0),
        astype=lambda x, dtype: x.to(getattr(torch, dtype)),
        row_major=torch.Tensor.contiguous,
        **native,
    )


def writing_into(xp: SimpleNamespace, out: Array) -> SimpleNamespace:
    """For a formula of one call, which then allocates nothing."""
    return SimpleNamespace(**{name: partial(getattr(xp, name), out=out) for name in COMMON})
