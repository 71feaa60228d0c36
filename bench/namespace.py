"""etlpy's vocabulary, for libraries that lack some of it or spell it differently."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from bench.case import Array, Formula

TRANSFORMS = ("fft", "ifft", "fft2", "ifft2")


def namespace(library: Any, out: Array = None, **native: Formula) -> SimpleNamespace:
    """Compose the vocabulary from a NumPy-like `library`, except where it has a `native` form.

    Given `out`, biases, relu and products write there, so that they need no temporary.
    """
    into = {} if out is None else {"out": out}

    def matmul(a: Array, b: Array) -> Array:
        return library.matmul(a, b, **into)

    def batch_matmul(a: Array, b: Array, trans_a: bool = False, trans_b: bool = False) -> Array:
        return matmul(a.swapaxes(1, 2) if trans_a else a, b.swapaxes(1, 2) if trans_b else b)

    def fast_sigmoid(x: Array) -> Array:
        t = library.abs(x) * 0.5
        far = library.where(
            t >= 3, 0.99505475368673, 0.935409070603099 + 0.04588129467972 * (t - 1.7)
        )
        return (1 + library.copysign(library.where(t < 1.7, 1.5 * t / (1 + t), far), x)) * 0.5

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
        "stored": lambda x: library.array(x, order="C"),
        "norm": lambda x, axis: library.linalg.norm(x, axis=axis),
        "sliding_window_view": lambda *all: library.lib.stride_tricks.sliding_window_view(*all),
        **{name: getattr(library.fft, name) for name in TRANSFORMS if hasattr(library, "fft")},
        "softplus": lambda x: library.log1p(library.exp(x)),
        "silu": lambda x: x * xp.sigmoid(x),
        "gelu": lambda x: 0.5 * x * (1 + xp.erf(x * 0.5**0.5)),
        "hard_sigmoid": lambda x: library.clip(0.2 * x + 0.5, 0, 1),
        "fast_sigmoid": fast_sigmoid,
        "relu_derivative": lambda x: library.ones_like(x) * (x > 0),
        "sigmoid_derivative": lambda x: (value := xp.sigmoid(x)) * (1 - value),
        "tanh_derivative": lambda x: 1 - library.square(library.tanh(x)),
        "invsqrt": lambda x: 1 / library.sqrt(x),
        "invcbrt": lambda x: 1 / library.cbrt(x),
    }
    xp = SimpleNamespace(**vars(library) | composed | native)
    return xp


def torch_namespace(torch: Any, out: Array = None, **native: Formula) -> SimpleNamespace:
    functional = torch.nn.functional
    spellings = {
        **{name: getattr(functional, name) for name in ("softplus", "silu")},
        "sigmoid": torch.sigmoid,
        "power": torch.pow,
        "equal": torch.eq,
        "array_equal": lambda x, y: torch.eq(x, y).all(),
        "invert": torch.bitwise_not,
        "left_shift": torch.bitwise_left_shift,
        "right_shift": torch.bitwise_right_shift,
        # PyTorch's own would return the operand itself.
        "conjugate": lambda x: x.conj_physical() if x.is_complex() else x.clone(),
        "positive": torch.clone,
        "invsqrt": torch.rsqrt,
        "fabs": torch.abs,
        "rint": torch.round,
        **dict.fromkeys(("round", "around"), lambda x, places: torch.round(x, decimals=places)),
        "max": torch.amax,
        "min": torch.amin,
        "prod": lambda x, axis: x.prod() if axis is None else x.prod(axis),
        "var": partial(torch.var, correction=0),
        "std": partial(torch.std, correction=0),
        "norm": lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
        "dot": torch.matmul,
        "astype": lambda x, dtype: x.to(getattr(torch, dtype)),
        "row_major": torch.Tensor.contiguous,
        "stored": partial(torch.clone, memory_format=torch.contiguous_format),
        "transpose": lambda x: x.swapaxes(0, -1),
        "matrix_transpose": lambda x: x.mT,
        "expand_dims": torch.unsqueeze,
        "sliding_window_view": lambda x, window, axis: x.unfold(axis, window, 1),
        **dict.fromkeys(("split", "array_split"), torch.tensor_split),
        "pad": lambda x, width: functional.pad(x, (width,) * 2 * x.ndim),
        "repeat": lambda x, count, axis: x.repeat_interleave(count, axis),
        "take": lambda x, indices, axis: x.index_select(axis, indices),
        "outer": lambda x, y: torch.outer(x.ravel(), y),
        "cross": torch.linalg.cross,
        "nonzero": partial(torch.nonzero, as_tuple=True),
    }
    return namespace(torch, out, **spellings | native)


def writing_into(xp: SimpleNamespace, out: Array) -> SimpleNamespace:
    """For a formula of one call, which then allocates nothing."""
    functions = {name: value for name, value in vars(xp).items() if callable(value)}
    return SimpleNamespace(**{name: partial(each, out=out) for name, each in functions.items()})
