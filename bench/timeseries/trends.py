"""Classification of a series' baseline as a cycle, a rise, a fall or a swell."""

from functools import lru_cache

import numpy as np


def find_trend(series: np.ndarray, usable: np.ndarray | slice = slice(None)) -> tuple[str, float]:
    """Fit a line, an arch and a sinusoid to `series[usable]`.

    Returns:
        The best fit ("cycle", "rise", "fall" or "swell") and the fraction of the variance that it explains.
    """
    line, arch, waves = _build_basis(len(series))
    y = series[usable] - series[usable].mean()
    total = y @ y + 1e-300

    def correlate(template: np.ndarray) -> float:
        x = template[usable] - template[usable].mean()
        return x @ y / np.sqrt((x @ x + 1e-300) * total)

    basis = waves[:, usable] - waves[:, usable].mean(1, keepdims=True)
    # Least squares on a sine and a cosine at once, for every period.
    projection, norm, skew = basis @ y, (np.abs(basis) ** 2).sum(1), (basis**2).sum(1)
    explained = 2 * (norm * np.abs(projection) ** 2 - (skew.conj() * projection**2).real)
    cycle = (explained / (norm**2 - np.abs(skew) ** 2 + 1e-9)).max() / total
    slope = correlate(line)
    fits = {"rise" if slope > 0 else "fall": slope**2, "swell": max(correlate(arch), 0) ** 2, "cycle": cycle}
    return max(fits.items(), key=lambda fit: fit[1])


@lru_cache(maxsize=32)
def _build_basis(step_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a line, an arch, and complex sinusoids with periods of about 16 to 64 steps."""
    time = np.arange(step_count) / step_count
    frequencies = np.arange(max(1.8, step_count / 64), max(step_count / 16, 2.5), 0.2)
    return time, np.sin(np.pi * time), np.exp(2j * np.pi * frequencies[:, None] * time)
