"""The definitions of docs/metrics.md, written with loops and n-by-n tables, and sharing nothing with `src`."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Rows:
    time: np.ndarray
    status: np.ndarray
    v: np.ndarray
    stratum: np.ndarray

    def __getitem__(self, mask):
        return Rows(self.time[mask], self.status[mask], self.v[mask], self.stratum[mask])

    def strata(self):
        return [(key, self[self.stratum == key]) for key in set(self.stratum[self.v > 0])]

    def g(self, t, *, before):
        value = 1.0
        for u in set(self.time[(self.status == 0) & (self.v > 0)]):
            if u < t or (u == t and not before):
                staying, lost = (self.v[self.time > u].sum(), self.v[(self.time == u) & (self.status == 0)].sum())
                value *= staying / (staying + lost)
        return value

    def incidence(self, t, cause):
        """Aalen-Johansen, pooled over the strata."""
        pooled = 0
        for _, rows in self.strata():
            free = 1
            for u in sorted(set(rows.time[(rows.time <= t) & (rows.v.real > 0)])):
                at_risk, leaving = rows.v[rows.time >= u].sum(), rows.time == u
                pooled += rows.v.sum() * free * rows.v[leaving & (rows.status == cause)].sum() / at_risk
                free *= 1 - rows.v[leaving & (rows.status > 0)].sum() / at_risk
        return pooled / self.v.sum()

    def incidence_error(self, t, cause):
        """The infinitesimal jackknife, with each derivative taken by a complex step."""
        nudged = (
            Rows(self.time, self.status, self.v * (1 + 1e-20j * unit), self.stratum) for unit in np.eye(len(self.v))
        )
        return math.hypot(*(np.imag(rows.incidence(t, cause)) * 1e20 for rows in nudged))


@dataclass
class Value:
    estimate: float
    # Per subject: the part that takes G as known, or the excess of a concordance.
    r: np.ndarray | None = None
    # The terms that censoring inflates, by horizon. None for a concordance.
    parts: dict | None = None

    def __sub__(self, other):
        parts = self.parts and {t: r - other.parts[t] for t, r in self.parts.items()}
        return Value(self.estimate - other.estimate, self.r - other.r, parts)


class Scorer:
    """One group. Each method returns a `Value`, or None if it is not estimable."""

    def __init__(self, rows, train=None):
        self.rows, self.train, self.fitted = rows, train, rows if train is None else train
        self.total = rows.v.sum()

    def _of(self, rows, stratum):
        return rows[rows.stratum == stratum]

    def _either_is_0(self, stratum, t, before):
        return any(self._of(rows, stratum).g(t, before=before) == 0 for rows in (self.rows, self.fitted))

    def supports(self, t):
        return self.total > 0 and all(
            self._of(self.fitted, key).v.sum() > 0 and (t is None or not self._either_is_0(key, t, True))
            for key, _ in self.rows.strata()
        )

    def _inverse(self, stratum, t, before):
        g = self._of(self.fitted, stratum).g(t, before=before)
        return 1 / g if g else math.inf

    def weights(self, t, *, rmst=False):
        def one(time, status, stratum):
            if status > 0 and time <= t:
                return self._inverse(stratum, time, True)
            if time >= t and (rmst or self._either_is_0(stratum, t, False)):
                return self._inverse(stratum, t, True)
            return self._inverse(stratum, t, False) if time > t else 0

        rows = self.rows
        return np.where(rows.v > 0, list(map(one, rows.time, rows.status, rows.stratum, strict=False)), 0)

    def is_case(self, t, cause):
        return (self.rows.status == cause) & (self.rows.time <= t)

    def _mean(self, r, t):
        return Value(self.rows.v @ r / self.total, r, {t: r})

    def brier(self, p, t, cause):
        return self._mean(self.weights(t) * (self.is_case(t, cause) - p) ** 2, t)

    def ipa(self, p, t, cause):
        ours, base = self.brier(p, t, cause), self.brier(self.rows.incidence(t, cause), t, cause)
        if base.estimate < 1e-24:
            return None
        r = (ours.estimate * base.r / base.estimate - ours.r) / base.estimate
        return Value(1 - ours.estimate / base.estimate, r, {t: r})

    def integrated(self, curve, cause):
        times = sorted(curve)
        shares = [np.trapezoid(unit, times) / (times[-1] - times[0]) for unit in np.eye(len(times))]
        parts = {t: share * self.brier(curve[t], t, cause).r for t, share in zip(times, shares, strict=True)}
        r = sum(parts.values())
        return Value(self.rows.v @ r / self.total, r, parts)

    def accuracy(self, by_cause, t, weighted):
        rows, p = self.rows, np.column_stack(by_cause)
        predicted = np.column_stack([1 - p.sum(axis=1), p]).argmax(axis=1)
        mass = rows.v * (self.weights(t) if weighted else (rows.time > t) | (rows.status > 0))
        return Value(mass @ (predicted == rows.status * (rows.time <= t)) / mass.sum()) if mass.sum() else None

    def classes(self, t, cause):
        w = self.weights(t)
        return w * self.is_case(t, cause), w * ~self.is_case(t, cause)

    def auc(self, p, t, cause):
        v, (case, control) = self.rows.v, self.classes(t, cause)
        if not (pairs := (v @ case) * (v @ control)):
            return None
        above = _above(p)
        auc = (v * case) @ above @ (v * control) / pairs
        r = self.total * (case * ((above - auc) @ (v * control)) + control * ((v * case) @ (above - auc))) / pairs
        return Value(auc, r, {t: r})

    def concordance(self, p, tau, cause, *, ipcw=True):
        rows = self.rows
        weight = np.zeros((len(p), len(p)))
        for i in np.flatnonzero(self.is_case(math.inf if tau is None else tau, cause) & (rows.v > 0)):
            for j in np.flatnonzero(rows.v > 0):
                ours, theirs, status = rows.time[i], rows.time[j], rows.status[j]
                if theirs > ours or (theirs == ours and status == 0) or status not in (0, cause):
                    weight[i, j] = rows.v[i] * rows.v[j]
                    if ipcw:
                        weight[i, j] *= self._inverse(rows.stratum[i], ours, True)
                        weight[i, j] *= self._inverse(rows.stratum[j], min(ours, theirs), True)
        if not 0 < weight.sum() < math.inf:
            return None
        c = (weight * _above(p)).sum() / weight.sum()
        excess = weight * (_above(p) - c) / weight.sum()
        return Value(c, excess.sum(axis=0) + excess.sum(axis=1))

    def rmst_error(self, p, tau):
        w = self.weights(tau, rmst=True)
        squared = self._mean(w * (np.minimum(self.rows.time, tau) - p) ** 2, tau)
        if not w.any():
            return None
        r = squared.r / (2 * math.sqrt(squared.estimate))
        # The weights don't depend on the censorings at tau itself.
        return Value(math.sqrt(squared.estimate), r, {np.nextafter(tau, 0): r})

    def std_error(self, value):
        if value.parts is None:
            return math.sqrt(value.r @ value.r)
        rows, fitted = self.rows, self.fitted
        term = np.zeros(len(fitted.v))
        for key, own in fitted.strata():
            for u in set(own.time[(own.status == 0) & (own.v > 0)]):
                later = (rows.stratum == key) & (rows.time > u)
                owed = sum(rows.v[later] @ r[later] for t, r in value.parts.items() if u <= t)
                at_risk = (fitted.stratum == key) & (fitted.time >= u)
                lost = at_risk & (fitted.time == u) & (fitted.status == 0)
                term += owed / (fitted.v @ at_risk) * (lost - at_risk * (fitted.v @ lost) / (fitted.v @ at_risk))
        direct = rows.v * (value.r - rows.v @ value.r / self.total)
        samples = [direct + rows.v * term] if self.train is None else [direct, fitted.v * term]
        if min(map(len, samples)) < 2:
            return None
        return math.sqrt(sum(len(each) * each.var(ddof=1) for each in samples)) / self.total


def _above(p):
    return (np.sign(p[:, None] - p[None, :]) + 1) / 2
