"""Calls that an expert would use in place of a whole formula, since they compute the same thing."""

from typing import Any

import numpy as np

from bench.case import Array, Formula
from bench.cases import reductions, rowwise, transcendentals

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


def of_torch(torch: Any) -> Shortcuts:
    functional, norm = torch.nn.functional, torch.linalg.vector_norm
    return {
        transcendentals.mish: functional.mish,
        reductions.squared_error: lambda a, b: functional.mse_loss(a, b, reduction="sum"),
        reductions.row_distances: lambda a, b: norm(a - b, dim=1),
        rowwise.standardise: lambda x: torch.layer_norm(x, x.shape[-1:], eps=0.0),
        rowwise.layer_norm: lambda x, gain, bias: torch.layer_norm(x, gain.shape, gain, bias, 1e-5),
        rowwise.softmax: lambda x: torch.softmax(x, -1),
        rowwise.log_softmax: lambda x: torch.log_softmax(x, -1),
        rowwise.unit_rows: lambda x: x / norm(x, dim=-1, keepdim=True),
    }
