"""Calls that an expert would use in place of a whole formula, since they compute the same thing."""

from typing import Any

import numpy as np

from bench.case import Array, Formula
from bench.cases import dense, layers, reductions, rowwise, transcendentals

Shortcuts = dict[Formula, Formula]


def of_numpy(out: Array) -> Shortcuts:
    def squared_error(a: Array, b: Array) -> Array:
        error = a - b
        return error.dot(error)

    def row_norms(x: Array) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", x, x))

    return {
        reductions.squared_error: squared_error,
        reductions.row_dots: lambda a, b: np.einsum("ij,ij->i", a, b, out=out),
        reductions.row_distances: lambda a, b: row_norms(a - b),
        reductions.column_dots: lambda a, b: np.einsum("ij,ij->j", a, b, out=out),
        reductions.middle_energies: lambda x: np.einsum("ijk,ijk->ik", x, x, out=out),
        rowwise.unit_rows: lambda x: np.divide(x, row_norms(x)[:, None], out=out),
    }


def of_torch(torch: Any, device: str) -> Shortcuts:
    functional, norm = torch.nn.functional, torch.linalg.vector_norm
    step = torch.tensor(float(layers.STEP), device=device)

    def fused_adam(parameters: Array, mean: Array, square: Array, gradient: Array) -> Array:
        """The kernel behind `Adam(fused=True)`, without the optimiser's bookkeeping."""
        torch._fused_adam_(
            *([parameters], [gradient], [mean], [square], [], [step]),
            lr=layers.RATE,
            beta1=layers.MEAN_DECAY,
            beta2=layers.SQUARE_DECAY,
            eps=layers.EPSILON,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
        return parameters

    return {
        layers.adam: fused_adam,
        dense.dense_relu: lambda x, w, b: torch._addmm_activation(b, x, w),
        dense.dense_relu_nt: lambda x, w, b: torch._addmm_activation(b, x, w.T),
        dense.dense_gelu: lambda x, w, b: functional.gelu(torch.addmm(b, x, w), approximate="tanh"),
        transcendentals.mish: functional.mish,
        reductions.squared_error: lambda a, b: functional.mse_loss(a, b, reduction="sum"),
        reductions.row_distances: lambda a, b: norm(a - b, dim=1),
        rowwise.standardise: lambda x: torch.layer_norm(x, x.shape[-1:], eps=0.0),
        rowwise.layer_norm: lambda x, gain, bias: torch.layer_norm(x, gain.shape, gain, bias, 1e-5),
        rowwise.softmax: lambda x: torch.softmax(x, -1),
        rowwise.log_softmax: lambda x: torch.log_softmax(x, -1),
        rowwise.unit_rows: lambda x: x / norm(x, dim=-1, keepdim=True),
    }
