"""The layers as PyTorch's own calls. A gradient is the one kernel that autograd would run."""

from functools import partial

import torch
from torch.nn import functional

from bench.case import Array, Shape
from bench.layers import BATCH_NORM_EPSILON, LAYER_NORM_EPSILON, RMS_NORM_EPSILON

aten = torch.ops.aten

softmax = partial(torch.softmax, dim=-1)
log_softmax = partial(torch.log_softmax, dim=-1)
erf = torch.erf
gelu = functional.gelu
convolution_forward = functional.conv2d


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return torch.layer_norm(x, weight.shape, weight, bias, LAYER_NORM_EPSILON)


def rms_norm(x: Array, weight: Array) -> Array:
    return torch.rms_norm(x, weight.shape, weight, RMS_NORM_EPSILON)


def batch_norm(x: Array, mean: Array, variance: Array, weight: Array, bias: Array) -> Array:
    training = mean is None
    return functional.batch_norm(x, mean, variance, weight, bias, training, eps=BATCH_NORM_EPSILON)


def cce_loss(output: Array, labels: Array, scale: float) -> Array:
    # `cross_entropy` takes logits, and `nll_loss` the indices of classes.
    return scale * (labels * output.log()).sum()


def bce_loss(output: Array, labels: Array, scale: float) -> Array:
    return -scale * functional.binary_cross_entropy(output, labels, reduction="sum")


def mse_loss(output: Array, labels: Array, scale: float) -> Array:
    return scale * functional.mse_loss(output, labels, reduction="sum")


def embedding_lookup(indices: Array, vocabulary: Array) -> Array:
    return torch.embedding(vocabulary, indices)


def embedding_gradients(indices: Array, errors: Array, vocabulary: Array) -> Array:
    return aten.embedding_dense_backward.default(errors, indices, len(vocabulary), -1, False)


def attention(q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


def max_pool_2d(x: Array, window: int, stride: int, padding: int = 0) -> Array:
    return torch.max_pool2d(x, window, stride, padding)


def avg_pool_2d(x: Array, window: int, stride: int, padding: int = 0) -> Array:
    return functional.avg_pool2d(x, window, stride, padding)


def max_pool_winners(x: Array, window: int, stride: int, padding: int = 0) -> Array:
    """What PyTorch keeps from the forward pass, where etlpy keeps the output."""
    return functional.max_pool2d(x, window, stride, padding, return_indices=True)[1]


def max_pool_backward(
    x: Array, winners: Array, error: Array, window: int, stride: int, padding: int = 0
) -> Array:
    geometry = [window] * 2, [stride] * 2, [padding] * 2, [1, 1]
    return aten.max_pool2d_with_indices_backward.default(error, x, *geometry, False, winners)


def avg_pool_backward(
    x: Array, y: Array, error: Array, window: int, stride: int, padding: int = 0
) -> Array:
    geometry = [window] * 2, [stride] * 2, [padding] * 2
    return aten.avg_pool2d_backward.default(error, x, *geometry, False, True, None)


def placeholder(error: Array, *shape: int) -> Array:
    """An operand that gives only its shape. In another format than `error`, it would be copied."""
    layout = torch.contiguous_format if error.is_contiguous() else torch.channels_last
    return torch.empty(shape, dtype=error.dtype, device=error.device, memory_format=layout)


def convolution_gradient(
    wanted: int, *tensors: Array, stride: int = 1, padding: int = 0, groups: int = 1
) -> Array:
    """Of the error, the input and the weights: the input's gradient (0) or the weights' (1)."""
    geometry = [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups
    mask = [wanted == 0, wanted == 1, False]
    return aten.convolution_backward.default(*tensors, None, *geometry, mask)[wanted]


def convolution_backward(error: Array, w: Array, input_size: Shape, **geometry: int) -> Array:
    x = placeholder(error, len(error), w.shape[1] * geometry.get("groups", 1), *input_size)
    return convolution_gradient(0, error, x, w, **geometry)


def convolution_backward_filter(
    x: Array, error: Array, kernel_size: Shape, **geometry: int
) -> Array:
    w = placeholder(error, error.shape[1], x.shape[1] // geometry.get("groups", 1), *kernel_size)
    return convolution_gradient(1, error, x, w, **geometry)
