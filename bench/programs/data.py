"""Statistics, finance and machine learning."""

import numpy as np
from scipy import special

from bench.programs.program import Array, program


@program(lambda rng, n: (*rng.uniform(50, 150, (2, n * 1000)), rng.uniform(0.1, 2, n * 1000)))
def black_scholes(spot: Array, strike: Array, years: Array) -> tuple[Array, Array]:
    def normal(x: Array) -> Array:
        return 0.5 * (1 + special.erf(x / np.sqrt(2)))

    rate, volatility = 0.03, 0.25
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / (volatility * years**0.5)
    d2 = d1 - volatility * years**0.5
    discounted = strike * np.exp(-rate * years)
    call = spot * normal(d1) - discounted * normal(d2)
    return call, call - spot + discounted


@program(lambda rng, n: (rng.normal(size=(n * 10, 250)),))
def asian_option(shocks: Array) -> float:
    prices = 100 * np.exp(np.cumsum(0.0001 + 0.01 * shocks, axis=1))
    return np.maximum(prices.mean(axis=1) - 100, 0).mean()


@program(lambda rng, n: (100 + rng.normal(size=(n * 2, n // 2)).cumsum(0) / 9,))
def sharpe_ratios(prices: Array) -> Array:
    returns = np.log(prices[1:] / prices[:-1])
    return np.sqrt(252) * returns.mean(axis=0) / returns.std(axis=0)


@program(lambda rng, n: (rng.standard_t(3, (n * 20, 50)),))
def winsorise(table: Array) -> Array:
    scores = (table - table.mean(axis=0)) / table.std(axis=0)
    scores[scores > 3] = 3
    scores[scores < -3] = -3
    return scores


@program(lambda rng, n: (rng.normal(size=n * 10), np.linspace(-3, 3, 200)))
def kernel_density(samples: Array, grid: Array) -> Array:
    width = 1.06 * samples.std() * len(samples) ** -0.2
    weights = np.exp(-0.5 * ((grid[:, None] - samples) / width) ** 2)
    return weights.sum(axis=1) / (len(samples) * width * np.sqrt(2 * np.pi))


@program(lambda rng, n: (rng.random(n * 1000),))
def histogram_entropy(x: Array) -> float:
    counts, _ = np.histogram(np.sqrt(-2 * np.log1p(-x)), bins=64)
    shares = counts[counts > 0] / counts.sum()
    return -(shares * np.log2(shares)).sum()


@program(lambda rng, n: (rng.normal(size=(n * 20, 8)), 10, 5))
def k_means(points: Array, k: int, steps: int) -> tuple[Array, Array]:
    centres = points[:k].copy()
    for _ in range(steps):
        labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        for j in range(k):
            centres[j] = points[labels == j].mean(axis=0)
    return centres, labels


@program(lambda rng, n: (rng.normal(size=(n * 100, 20)), rng.integers(0, 2, n * 100), 10))
def logistic_regression(x: Array, y: Array, steps: int) -> tuple[Array, float]:
    weights = np.zeros(x.shape[1])
    for _ in range(steps):
        p = 1 / (1 + np.exp(-(x @ weights)))
        loss = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
        weights -= 0.5 * (x.T @ (p - y)) / len(y)
    return weights, loss


@program(lambda rng, n: (rng.normal(size=(n, n)).astype("f4"),))
def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


@program(lambda rng, n: (rng.normal(size=(n, 768)).astype("f4"), *rng.random((2, 768), "f4")))
def normalised_gelu(x: Array, gain: Array, bias: Array) -> Array:
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


@program(lambda rng, n: tuple(rng.random((4, n * 1000), "f4")))
def adam(weights: Array, mean: Array, variance: Array, gradient: Array) -> None:
    mean *= 0.9
    mean += 0.1 * gradient
    variance[:] = 0.999 * variance + 0.001 * gradient**2
    weights -= 0.001 * (mean / 0.1) / (np.sqrt(variance / 0.001) + 1e-8)
