"""Convolution and pooling layers. Each backward pass is the true gradient of its forward pass."""

from inspect import unwrap
from typing import Any

from etlpy.arrays.composites import composite
from etlpy.arrays.expression import Expr
from etlpy.ops import pooling
from etlpy.ops.convolution import conv_4d_backward, conv_4d_backward_filter, conv_4d_valid
from etlpy.ops.windows import PerAxis

__all__ = [
    *("convolution_forward", "convolution_backward", "convolution_backward_filter"),
    *("max_pool_forward", "max_pool_backward", "max_pool_3d_forward", "max_pool_3d_backward"),
    *("avg_pool_forward", "avg_pool_backward", "avg_pool_3d_forward", "avg_pool_3d_backward"),
]


@composite(2)
def convolution_forward(
    x: Any,
    w: Any,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Expr:
    """PyTorch's `conv2d`: from (N, C, H, W) and kernels (K, C / groups, ...) to (N, K, ...)."""
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return unwrap(conv_4d_valid)(x, w, flipped=True, **settings)


@composite(2)
def convolution_backward(
    error: Any,
    w: Any,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    input_size: PerAxis | None = None,
) -> Expr:
    """The gradient at the input. With a stride, `input_size` is its (H, W), else the least."""
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return unwrap(conv_4d_backward)(error, w, input_size=input_size, **settings)


@composite(2)
def convolution_backward_filter(
    x: Any,
    error: Any,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    kernel_size: PerAxis | None = None,
) -> Expr:
    """The gradient at the kernels. With a stride, `kernel_size` is theirs; by default the most."""
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return unwrap(conv_4d_backward_filter)(
        x, error, flipped=True, kernel_size=kernel_size, **settings
    )


max_pool_forward, max_pool_backward = pooling.max_pool_2d, pooling.max_pool_upsample_2d
avg_pool_forward, avg_pool_backward = pooling.avg_pool_2d, pooling.avg_pool_upsample_2d
max_pool_3d_forward, max_pool_3d_backward = pooling.max_pool_3d, pooling.max_pool_upsample_3d
avg_pool_3d_forward, avg_pool_3d_backward = pooling.avg_pool_3d, pooling.avg_pool_upsample_3d
