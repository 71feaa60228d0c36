"""Signals and images."""

import numpy as np

from bench.programs.program import Array, program


@program(lambda rng, n: (rng.integers(0, 256, (n, 2 * n, 3), "uint8"),))
def grey_gamma(image: Array) -> Array:
    grey = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
    return np.clip(255 * np.sqrt(grey / 255), 0, 255).astype(np.uint8)


@program(lambda rng, n: (rng.random((n, n), "f4"),))
def sobel(image: Array) -> Array:
    p = np.pad(image, 1, mode="edge")
    across = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    down = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.hypot(across, down)


@program(lambda rng, n: tuple(rng.integers(0, 4000, (2, n, n), "int16")))
def vegetation_index(red: Array, infrared: Array) -> tuple[Array, float]:
    index = (infrared - red) / (infrared + red + 1e-6)
    index = np.where((red > 0) & (infrared > 0), index, 0.0)
    return index, (index > 0.3).mean()


@program(lambda rng, n: (rng.normal(size=n * 1000), np.hanning(15)))
def finite_impulse_response(signal: Array, taps: Array) -> Array:
    length = len(signal) - len(taps) + 1
    result = np.zeros(length)
    for delay, tap in enumerate(taps):
        result += tap * signal[delay : delay + length]
    return result


@program(lambda rng, n: (rng.normal(size=n * 512),))
def spectrogram(signal: Array) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(signal, 512)[::256]
    spectrum = np.fft.rfft(frames * np.hanning(512))
    return 10 * np.log10(np.abs(spectrum) ** 2 + 1)


@program(lambda rng, n: (np.linspace(0, 1, n * 1000),))
def chirp(time: Array) -> Array:
    envelope = np.exp(-3 * time) * (1 + 0.3 * np.cos(2 * np.pi * 5 * time))
    return envelope * np.sin(2 * np.pi * (4 * time + 20 * time**2))
