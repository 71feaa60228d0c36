"""Layers as NumPy and SciPy compute them."""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from scipy.special import softmax


def dilated(kernel, dilation):
    spread = np.zeros((np.array(kernel.shape) - 1) * dilation + 1, kernel.dtype)
    spread[tuple(slice(None, None, step) for step in dilation)] = kernel
    return spread


def correlated(x, w, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    x = np.pad(x, [(0, 0), (0, 0), *((each, each) for each in padding)])
    channels, each_group = w.shape[1], len(w) // groups

    def plane(image, k):
        own = image[k // each_group * channels :]
        pairs = zip(own, w[k], strict=False)
        return sum(
            signal.convolve(a, np.flip(dilated(b, dilation)), "valid", "direct") for a, b in pairs
        )

    result = np.array([[plane(image, k) for k in range(len(w))] for image in x])
    return result[..., :: stride[0], :: stride[1]]


def windows(x, window, stride, padding, fill):
    """With the elements of each window along the last axis."""
    rank = len(window)
    widths = [(0, 0)] * (x.ndim - rank) + [(each, each) for each in padding]
    every = sliding_window_view(np.pad(x, widths, constant_values=fill), window, range(-rank, 0))
    chosen = every[(..., *(slice(None, None, step) for step in stride), *[slice(None)] * rank)]
    return chosen.reshape(*chosen.shape[:-rank], prod(window))


def spread(x, terms, *geometry):
    """Each term added to the cell that it stands for."""
    cells = windows(np.arange(x.size).reshape(x.shape), *geometry, fill=x.size)
    terms = np.broadcast_to(terms, cells.shape)
    return np.bincount(cells.ravel(), terms.ravel(), x.size + 1)[:-1].reshape(x.shape)


def attended(q, k, v, causal=False, mask=None, scale=None):
    q, k, v = (each.astype(float) for each in (q, k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    is_blind = np.isneginf(scores).all(-1, keepdims=True)
    return np.where(is_blind, 0, softmax(np.where(is_blind, 0, scores), -1) @ v)
