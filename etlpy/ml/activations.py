"""The gradients of activations, from their forward output `y` and the incoming `error`."""

from typing import Any

from etlpy.arrays.building import shared
from etlpy.arrays.expression import Expr
from etlpy.ops.activations import identity_derivative, relu_derivative, softmax_derivative
from etlpy.ops.arithmetic import multiply
from etlpy.ops.comparison import greater, where

__all__ = [
    *("identity_derivative_out", "identity_backward"),
    *("sigmoid_derivative_out", "sigmoid_backward"),
    *("tanh_derivative_out", "tanh_backward"),
    *("relu_derivative_out", "relu_backward"),
    *("softmax_derivative_out", "softmax_backward"),
]


def identity_derivative_out(y: Any) -> Expr:
    """The scalar 1."""
    return identity_derivative(y)


def identity_backward(y: Any, error: Any) -> Expr:
    """`error`."""
    return shared(error)


def sigmoid_derivative_out(y: Any) -> Expr:
    """`y * (1 - y)`."""
    y = shared(y)
    return y * (1 - y)


def sigmoid_backward(y: Any, error: Any) -> Expr:
    """`y * (1 - y) * error`."""
    return multiply(sigmoid_derivative_out(y), error)


def tanh_derivative_out(y: Any) -> Expr:
    """`1 - y * y`."""
    y = shared(y)
    return 1 - y * y


def tanh_backward(y: Any, error: Any) -> Expr:
    """`(1 - y * y) * error`."""
    return multiply(tanh_derivative_out(y), error)


def relu_derivative_out(y: Any) -> Expr:
    """1 where `y` is positive, and 0 elsewhere."""
    return relu_derivative(y)


def relu_backward(y: Any, error: Any) -> Expr:
    """`error` where `y` is positive, and 0 elsewhere."""
    return where(greater(y, 0), error, 0)


def softmax_derivative_out(y: Any) -> Expr:
    """The scalar 1, as for `softmax_derivative`."""
    return softmax_derivative(y)


def softmax_backward(y: Any, error: Any) -> Expr:
    """`error`, which is taken to be the cross-entropy's gradient at the softmax's input."""
    return shared(error)
