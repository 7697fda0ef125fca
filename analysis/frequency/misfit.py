"""The law's residuals at the measured settings, interpolated to others by a Gaussian process."""

import numpy as np

from jitterscope.events.table import Floats

_LENGTH_SCALE = 0.5
"""The kernel's length scale, as a share of an axis' measured range."""
_NOISE_RATIOS = (0.01, 0.1, 1.0, 10.0)
"""Candidates for the ratio of noise variance to signal variance."""
_ENOUGH_POINTS = 12
_MOST_POINTS = 400
_ROWS = 2048


class Misfit:
    def __init__(self, settings: Floats, log_ratios: Floats) -> None:
        if len(settings) > _MOST_POINTS:
            some = np.random.default_rng(0).permutation(len(settings))[:_MOST_POINTS]
            settings, log_ratios = settings[some], log_ratios[some]
        many = len(settings) >= _ENOUGH_POINTS
        if many:  # clip outliers, so that one bad setting cannot distort its neighbours
            most = max(8 * np.median(abs(log_ratios)), 0.05)
            log_ratios = log_ratios.clip(-most, most)
        logs = np.log1p(settings)
        self._varies = logs.max(0) > logs.min(0)
        self._lengths = _LENGTH_SCALE * np.ptp(logs[:, self._varies], axis=0)
        self._points = logs[:, self._varies] / self._lengths
        eigenvalues, vectors = np.linalg.eigh(self._covariance(settings))
        squares = (vectors.T @ log_ratios) ** 2 + 1e-20

        def negative_log_likelihood(noise: float) -> float:
            return float(
                np.log((squares / (eigenvalues + noise)).mean()) + np.log(eigenvalues + noise).mean()
            )

        # Few settings cannot separate noise from signal. Each is a median of many samples, so assume little.
        noise = min(_NOISE_RATIOS, key=negative_log_likelihood) if many else _NOISE_RATIOS[0]
        self._inverse = (vectors / (eigenvalues + noise)) @ vectors.T
        self._weights = self._inverse @ log_ratios
        self._noise_share = noise / (1 + noise)

    def at(self, settings: Floats) -> tuple[Floats, Floats]:
        """The correction to the law's log latency, and its uncertainty: near 0 where measured, 1 far away."""
        shifts, uncertainty = [], []
        for some in np.array_split(settings, 1 + len(settings) // _ROWS):
            covariance = self._covariance(some)
            shifts.append(covariance @ self._weights)
            left = np.maximum(1 - ((covariance @ self._inverse) * covariance).sum(1), 0)
            uncertainty.append(np.sqrt(left * (1 - self._noise_share) + self._noise_share))
        return np.concatenate(shifts), np.concatenate(uncertainty)

    def _covariance(self, settings: Floats) -> Floats:
        """Matern's kernel of order 3/2."""
        points = np.log1p(settings[:, self._varies]) / self._lengths
        distance = np.sqrt(3 * ((points[:, None] - self._points) ** 2).sum(2))
        covariance: Floats = (1 + distance) * np.exp(-distance)
        return covariance
