"""Seeded outcomes with two competing causes, and a model's predictions. Both environments import this."""

from dataclasses import dataclass

import numpy as np

LONGEST_FOLLOW_UP = 5000


@dataclass(frozen=True)
class Data:
    time: np.ndarray
    status: np.ndarray
    horizons: np.ndarray
    # The hazards of the two causes, as the model believes them.
    rates: tuple[np.ndarray, np.ndarray]

    @property
    def event(self):
        return self.status > 0

    @property
    def risk(self):
        return sum(self.rates)

    @property
    def tau(self):
        return float(self.horizons[-1])

    def survival(self):
        return np.exp(-np.outer(self.risk, self.horizons))

    def incidence(self, cause=1):
        return (self.rates[cause - 1] / self.risk)[:, None] * (1 - self.survival())

    def rmst(self):
        return (1 - np.exp(-self.risk * self.tau)) / self.risk


def simulate(n, n_horizons, times, seed):
    """`times` is "days" or "continuous". The horizons reach the 80th percentile of the observed times."""
    rng = np.random.default_rng(seed)
    rates = [np.exp(0.7 * rng.normal(size=n)) / scale for scale in (3000, 5000)]
    exits = np.stack([rng.uniform(0, LONGEST_FOLLOW_UP, n), *(rng.exponential(1 / rate) for rate in rates)])
    time = exits.min(axis=0)
    horizons = np.linspace(0, np.quantile(time, 0.8), n_horizons + 1)[1:]
    if times == "days":
        time, horizons = np.ceil(time), np.ceil(horizons)
    believed = tuple(rate * np.exp(0.3 * rng.normal(size=n)) for rate in rates)
    return Data(time, exits.argmin(axis=0), horizons, believed)
