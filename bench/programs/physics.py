"""Stencils, particles and iterations."""

import numpy as np

from bench.programs.program import Array, program


@program(lambda rng, n: (rng.random((n, n)), 20))
def heat(u: Array, steps: int) -> Array:
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
    return u


@program(lambda rng, n: (rng.random((n // 2, n // 2)), 0.02))
def jacobi(u: Array, tolerance: float) -> tuple[Array, int]:
    iterations, change = 0, np.inf
    while change > tolerance:
        new = u.copy()
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        change = np.max(np.abs(new - u))
        u, iterations = new, iterations + 1
    return u, iterations


@program(lambda rng, n: (rng.random(n * 300), np.zeros(n * 300), 30))
def wave(u: Array, velocity: Array, steps: int) -> tuple[Array, Array]:
    for _ in range(steps):
        velocity += 0.1 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
        u += 0.1 * velocity
    return u, velocity


@program(lambda rng, n: (rng.random((n // 2, n // 2)), 0.3 * rng.random((n // 2, n // 2)), 10))
def gray_scott(a: Array, b: Array, steps: int) -> tuple[Array, Array]:
    def laplacian(z: Array) -> Array:
        return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z

    for _ in range(steps):
        reaction = a * b * b
        a += 0.16 * laplacian(a) - reaction + 0.035 * (1 - a)
        b += 0.08 * laplacian(b) + reaction - 0.095 * b
    return a, b


@program(lambda rng, n: (rng.integers(0, 2, (n, n), "uint8"), 10))
def life(board: Array, steps: int) -> Array:
    for _ in range(steps):
        p = np.pad(board, 1)
        neighbours = sum(
            p[i : i + len(board), j : j + len(board)] for i in range(3) for j in range(3)
        )
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 4))).astype(np.uint8)
    return board


@program(lambda rng, n: (rng.normal(size=(n, 3)), rng.random(n)))
def n_body(position: Array, mass: Array) -> Array:
    offset = position[None, :, :] - position[:, None, :]
    distance = np.sqrt((offset**2).sum(axis=-1) + 0.01)
    return (offset * (mass / distance**3)[:, :, None]).sum(axis=1)


@program(lambda rng, n: (np.linspace(-2, 0.6, n // 2), np.linspace(-1.2, 1.2, n // 2), 20))
def mandelbrot(x: Array, y: Array, steps: int) -> Array:
    c = x[None, :] + 1j * y[:, None]
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(steps):
        inside = np.abs(z) <= 2
        z = np.where(inside, z * z + c, z)
        counts += inside
    return counts


@program(lambda rng, n: tuple(rng.uniform(-60, 60, (4, n * 1000))))
def haversine(north: Array, east: Array, other_north: Array, other_east: Array) -> Array:
    north, east, other_north, other_east = map(np.radians, (north, east, other_north, other_east))
    a = np.sin((other_north - north) / 2) ** 2
    a += np.cos(north) * np.cos(other_north) * np.sin((other_east - east) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(a))


@program(lambda rng, n: (rng.uniform(0, 6, n * 300), rng.uniform(0, 0.6, n * 300)))
def kepler(mean: Array, eccentricity: Array) -> Array:
    anomaly = mean.copy()
    while True:
        error = anomaly - eccentricity * np.sin(anomaly) - mean
        step = error / (1 - eccentricity * np.cos(anomaly))
        anomaly = anomaly - step
        if np.abs(step).max() < 1e-8:
            return anomaly


@program(lambda rng, n: (np.eye(n) * n + np.ones((n, n)), rng.random(n), 10))
def power_iteration(matrix: Array, vector: Array, steps: int) -> tuple[Array, float]:
    for _ in range(steps):
        vector = matrix @ vector
        vector /= np.linalg.norm(vector)
    return vector, vector @ matrix @ vector


@program(lambda rng, n: (rng.random(n * 20) + 4, rng.random(n * 20)))
def tridiagonal(diagonal: Array, right: Array) -> Array:
    for i in range(1, len(right)):
        diagonal[i] -= 1 / diagonal[i - 1]
        right[i] -= right[i - 1] / diagonal[i - 1]
    return right / diagonal
