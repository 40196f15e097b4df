"""The rows that a `harness.Job` should return, worked out with `brute`."""

import math

import numpy as np
import pyarrow as pa
from brute import Rows, Scorer
from harness import close, is_not_estimable

KEYS = ("model", "metric", "horizon", "bin", "threshold", "time", "stratum", "id")
STANDARD = ("brier_score_incidence", "ipa", "time_dependent_auc", "concordance_index_incidence")


def _rows(job, table):
    def column(option, default):
        return table[job.options[option]].to_numpy() if option in job.options else np.full(len(table), default)

    time, status = (table[name].cast(pa.float64()).to_numpy() for name in (job.time, job.status))
    return Rows(time, status, column("weight", 1.0), column("censoring_by", 0))


class Group:
    def __init__(self, job, table, train):
        self.job, self.table, self.options = job, table, job.options
        ignores_train = train is None or job.metric in ("aalen_johansen", "calibration")
        self.rows = _rows(job, table)
        self.scorer = Scorer(self.rows, None if ignores_train else _rows(job, train))
        self.cause, self.times = job.options.get("cause", 1), job.horizons or [None]
        if job.takes == "survival":
            self.rows.status = np.minimum(self.rows.status, 1)

    def curve(self, names):
        found = {t: self.table[name].to_numpy() for t, name in zip(self.times, names, strict=True)}
        return {t: 1 - p for t, p in found.items()} if self.job.takes == "survival" else found

    def value(self, metric, curve, t):
        scorer, cause = self.scorer, self.cause
        if not scorer.supports(max(curve) if "integrated" in metric else t):
            return None
        if "integrated" in metric:
            return scorer.integrated(curve, cause)
        if metric == "ipcw_rmst_rmse":
            return scorer.rmst_error(curve[t], t)
        if "concordance" in metric or "uno" in metric:
            sign = -1 if "rmst" in metric else 1
            return scorer.concordance(sign * curve[t], t, cause, ipcw=metric != "concordance_index")
        return {"ipa": scorer.ipa, "time_dependent_auc": scorer.auc}.get(metric, scorer.brier)(curve[t], t, cause)

    def row(self, value, **keys):
        has_error = value and self.options.get("conf_level")
        error = {"std_error": self.scorer.std_error(value)} if has_error else {}
        return keys | {"estimate": value and value.estimate} | error

    def expected(self):
        name = self.job.metric
        if hasattr(self, name):
            return list(getattr(self, name)())
        curve = self.curve(self.job.columns)
        return [
            self.row(self.value(name, curve, t), horizon=t) for t in ([None] if "integrated" in name else self.times)
        ]

    def _standard(self):
        models = {name: self.curve(columns) for name, columns in self.job.columns.items()}
        n = len(self.table)
        if self.scorer.total:
            models["marginal"] = {t: np.full(n, self.rows.incidence(t, self.cause)) for t in self.times}
        else:
            models["marginal"] = dict.fromkeys(self.times)
        slots = [(metric, t) for metric in STANDARD for t in self.times] + [("integrated_brier_score_incidence", None)]
        return {
            (model, *slot): self.value(slot[0], curve, slot[1]) for model, curve in models.items() for slot in slots
        }

    def score(self):
        return (
            self.row(value, model=m, metric=metric, horizon=t) for (m, metric, t), value in self._standard().items()
        )

    def _differences(self, values, reference):
        for (model, metric, t), value in values.items():
            if model != reference:
                yield self.row(value and value - values[reference, metric, t], model=model, metric=metric, horizon=t)

    def compare(self):
        reference = self.options.get("reference", "marginal")
        models = {reference, *self.job.columns}
        return self._differences({key: x for key, x in self._standard().items() if key[0] in models}, reference)

    def compare_concordance(self):
        metric, t = "concordance_index_ipcw", self.times[0]
        values = {(m, metric, t): self.value(metric, self.curve(columns), t) for m, columns in self.job.columns.items()}
        return self._differences(values, self.options["reference"])

    def accuracy_in_time(self):
        curves, scorer = [self.curve(columns) for columns in self.job.columns.values()], self.scorer
        for t in self.times:
            by_cause = [curve[t] for curve in curves]
            value = scorer.accuracy(by_cause, t, self.options.get("weighted")) if scorer.supports(t) else None
            yield self.row(value, horizon=t)

    def _observed(self, rows, t):
        if not (self.scorer.supports(t) and rows.v.sum()):
            return {"estimate": None}
        error = {"std_error": rows.incidence_error(t, self.cause)} if self.options.get("conf_level") else {}
        return {"estimate": rows.incidence(t, self.cause)} | error

    def aalen_johansen(self):
        return ({"horizon": t} | self._observed(self.rows, t) for t in self.times)

    def calibration(self):
        for t, p in self.curve(self.job.columns).items():
            below = (p[:, None] > p[None, :]).sum(axis=1)
            bins = np.maximum(1, -(-self.options["bins"] * below // max(len(p) - 1, 1)))
            for k in set(bins):
                rows = self.rows[bins == k]
                row = {"horizon": t, "bin": k} | self._observed(rows, t)
                if row["estimate"] is not None:
                    overall = self.rows.incidence(t, self.cause), self.rows.v @ p / self.scorer.total
                    row |= {"predicted": rows.v @ p[bins == k] / rows.v.sum(), "n": len(rows.v)}
                    row |= {"observed_to_expected": _ratio(*overall)}
                yield row

    def threshold_metrics(self):
        v = self.rows.v
        for t, p in self.curve(self.job.columns).items():
            for cut in self.options["thresholds"]:
                row, flagged, odds = {"horizon": t, "threshold": cut}, p >= cut, cut / (1 - cut)
                if not self.scorer.supports(t):
                    yield row | {"estimate": None, "sensitivity": None}
                    continue
                tp, fn, fp, tn = (
                    v @ (w * side) for w in self.scorer.classes(t, self.cause) for side in (flagged, ~flagged)
                )
                yield row | {
                    "sensitivity": _ratio(tp, tp + fn),
                    "specificity": _ratio(tn, tn + fp),
                    "ppv": _ratio(tp, tp + fp),
                    "npv": _ratio(tn, tn + fn),
                    "flagged": v @ flagged / v.sum(),
                    "net_benefit": _ratio(tp - fp * odds, tp + fn + fp + tn),
                    "net_benefit_all": _ratio(tp + fn - (fp + tn) * odds, tp + fn + fp + tn),
                }

    def censoring_curve(self):
        if not self.scorer.supports(None):
            return [{"estimate": None}]
        return (
            {"time": u, "estimate": rows.g(u, before=False), "estimate_before": rows.g(u, before=True)}
            | {"n_risk": rows.v @ (rows.time >= u)}
            | ({"stratum": key} if "censoring_by" in self.options else {})
            for key, rows in self.scorer.fitted.strata()
            for u in set(rows.time[rows.v > 0])
        )

    def ipcw_weights(self):
        for t in self.times:
            if not self.scorer.supports(t):
                yield {"horizon": t, "estimate": None, "weight": None}
                continue
            for id, v, weight in zip(self.table["id"].to_pylist(), self.rows.v, self.scorer.weights(t), strict=True):
                yield {"horizon": t, "id": id} | ({"weight": weight} if v else {})

    def weight_summary(self):
        rows = self.rows
        for t in self.times:
            if not self.scorer.supports(t):
                yield {"horizon": t, "estimate": None, "g": None}
                continue
            weights = self.scorer.weights(t)
            yield {
                "horizon": t,
                "n_risk": rows.v @ (rows.time >= t),
                "n_events": rows.v @ ((rows.time <= t) & (rows.status > 0)),
                "n_censored": rows.v @ ((rows.time <= t) & (rows.status == 0)),
                "max_weight": weights.max(),
                "effective_sample_size": _ratio((rows.v @ weights) ** 2, rows.v**2 @ weights**2) or 0,
            }


def _ratio(numerator, denominator):
    return numerator / denominator if denominator else None


def _part(table, by, key):
    return table if by is None or table is None else table.filter([x == key for x in table[by].to_pylist()])


def assert_is_brute_force(found, job, groups=None):
    """Every row of these groups (by default, all) is the brute-force one, and none is absent. Count the numbers."""
    by, numbers = job.options.get("by"), 0
    for key in groups or (set(job.rows[by].to_pylist()) if by else [None]):
        own = [row for row in found if by is None or row[by] == key]
        unclaimed = set(range(len(own)))
        for wanted in Group(job, _part(job.rows, by, key), _part(job.options.get("train"), by, key)).expected():
            is_absent = wanted.get("estimate", 0) is None
            places = [
                k
                for k, row in enumerate(own)
                if all(
                    row[name] == wanted[name] or (is_absent and row[name] is None) for name in KEYS if name in wanted
                )
            ]
            assert len(places) == 1 or (places and is_absent), (key, wanted, own)
            unclaimed -= set(places)
            numbers += not is_absent
            for row in (own[k] for k in places):
                assert is_not_estimable(row) if is_absent else row["problem"] is None, (key, wanted, row)
                _assert_same_values(row, wanted, key)
        assert not unclaimed, (key, [own[k] for k in unclaimed])
    return numbers


def _assert_same_values(row, wanted, key):
    assert not any(isinstance(value, float) and math.isnan(value) for value in row.values()), row
    for name in wanted.keys() & row.keys() - set(KEYS):
        ours, theirs = row[name], wanted[name]
        if name == "std_error" and ours is not None and theirs is not None:
            # Compare variances: the root of a rounded 0 is not within 1e-9 of 0.
            assert ours**2 == close(theirs**2, 1e-11), (key, wanted, row)
        else:
            assert ours == (None if theirs is None else close(theirs)), (key, name, wanted, row)
