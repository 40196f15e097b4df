"""survsql's call for a metric, through each interface. Each timed call builds, runs and fetches its query."""

import json
import subprocess
import sys
import tempfile

import numpy as np

from survsql.catalogue import METRICS
from survsql.declaration import TAKE_TAU


class Inputs:
    """What a metric scores: the status, and matrices by model or cause. One alone is under None."""

    def __init__(self, data, name):
        self.metric = metric = METRICS[name]
        self.options = {"cause": 1} if "cause" in metric.options else {}
        is_competing = "cause" in metric.options or metric.takes == "causes"
        self.status = data.status if is_competing else data.event
        self.has_tau = metric.takes in TAKE_TAU
        self.horizons = [data.tau] if self.has_tau else data.horizons.tolist()
        if name == "concordance_index" or metric.takes == "nothing":
            self.horizons = []
        if name == "compare_concordance":
            self.options["reference"] = "a"
        self.curves = self._curves(data)

    def _curves(self, data):
        name, takes = self.metric.name, self.metric.takes
        if not self.metric.takes_predictions:
            return {}
        if takes == "causes":
            return {cause: data.incidence(cause) for cause in (1, 2)}
        if takes == "scores":
            return {"a": data.risk[:, None], "b": data.rates[0][:, None]}
        if takes == "score" or "rmst" in name:
            return {None: (data.rmst() if "rmst" in name else data.risk)[:, None]}
        curve = data.survival() if takes == "survival" else data.incidence()
        if takes == "models":
            return {"a": curve} | ({"b": data.incidence(2)} if name == "compare" else {})
        return {None: np.ascontiguousarray(curve[:, -1:]) if self.has_tau else curve}

    def names(self, key):
        return [f"p{key or ''}_{j}" for j in range(self.curves[key].shape[1])]

    def each(self, convert):
        return convert(None) if None in self.curves else {key: convert(key) for key in self.curves}

    def table(self, data):
        import pyarrow as pa

        columns = {x: c for key, p in self.curves.items() for x, c in zip(self.names(key), p.T, strict=True)}
        return pa.table({"time": data.time, "status": self.status, **columns})


def _numbers(result, with_errors):
    """The estimates, and then their standard errors."""
    names = ["estimate", "std_error"] if with_errors else ["estimate"]
    return [x for name in names if name in result.column_names for x in result[name].to_numpy()[:1000]]


def _numpy(data, inputs, options):
    import survsql

    function, name = getattr(survsql, inputs.metric.name), inputs.metric.name
    predictions = (
        [inputs.each(lambda key: inputs.curves[key][:, 0] if inputs.has_tau else inputs.curves[key])]
        if inputs.curves
        else []
    )
    if inputs.metric.takes == "causes":
        predictions = [np.stack(list(inputs.curves.values()), axis=1)]
    horizons = inputs.horizons if inputs.has_tau or not inputs.horizons else [inputs.horizons]

    def call():
        if "rmst" in name:
            outcome = (data.time, inputs.status)
            result = function(*outcome, *outcome, *predictions, tau=data.tau)
            return result["rmse"] if isinstance(result, dict) else result
        result = function(survsql.Surv(data.time, inputs.status), *predictions, *horizons, **options)
        return _numbers(result, False) if hasattr(result, "column_names") else result

    return call


def _ibis(data, inputs, options):
    import ibis

    from survsql import Cohort, Curves, lazy

    backend = ibis.duckdb.connect()
    backend.con.from_arrow(inputs.table(data)).create("subjects")
    table, function = backend.table("subjects"), getattr(lazy, inputs.metric.name)

    def curves(key):
        if inputs.has_tau:
            return inputs.names(key)[0]
        columns = dict(zip(inputs.horizons, inputs.names(key), strict=True))
        return Curves.wide(columns, survival=inputs.metric.takes == "survival")

    def call():
        arguments = [inputs.each(curves)] if inputs.curves else [inputs.horizons] * bool(inputs.horizons)
        arguments += inputs.horizons if inputs.has_tau else []
        result = function(Cohort(table, time="time", status="status"), *arguments, **options)
        return _numbers(result.to_pyarrow(), "conf_level" in options)

    return call


def _sql(data, inputs, options):
    import duckdb

    import survsql

    con = duckdb.connect()
    con.execute("SET enable_progress_bar = false")
    survsql.install(con)
    con.from_arrow(inputs.table(data)).create("subjects")
    listed = inputs.each(lambda key: inputs.names(key)[0] if inputs.has_tau else f"[{', '.join(inputs.names(key))}]")
    if isinstance(listed, dict):
        listed = listed and "{" + ", ".join(f"'{key}': {columns}" for key, columns in listed.items()) + "}"
    horizons = ", ".join(f"{horizon:.17e}" for horizon in inputs.horizons)
    arguments = ["'subjects'", "time", "status", listed, horizons and (horizons if inputs.has_tau else f"[{horizons}]")]
    arguments += [f"{name} := {value!r}" for name, value in options.items()]
    query = f"FROM {inputs.metric.name}({', '.join(filter(None, arguments))})"
    return lambda: _numbers(con.sql(query).to_arrow_table(), "conf_level" in options)


def _cli(data, inputs, options):
    import pyarrow as pa
    import pyarrow.parquet

    source = tempfile.NamedTemporaryFile(suffix=".parquet")  # noqa: SIM115  It lives as long as the call.
    pyarrow.parquet.write_table(inputs.table(data), source.name)
    flags = ["--time=time", "--status=status", f"--metric={inputs.metric.name}", "--format=json"]
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    for key in inputs.curves:
        prefix = "" if key is None else f"{key}:"
        if inputs.has_tau:
            flags.append(f"--{'rmst' if 'rmst' in inputs.metric.name else 'risk'}={prefix}{inputs.names(key)[0]}")
        else:
            kind = "survival" if inputs.metric.takes == "survival" else "incidence"
            flags += [f"--{kind}={prefix}{t!r}={x}" for t, x in zip(inputs.horizons, inputs.names(key), strict=True)]
    if inputs.has_tau or not inputs.curves:
        flags += [f"--{'tau' if inputs.has_tau else 'horizon'}={t!r}" for t in inputs.horizons]

    def call():
        command = [sys.executable, "-m", "survsql", "score", source.name, *flags]
        rows = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return _numbers(pa.Table.from_pylist(rows), "conf_level" in options)

    return call


def through(data, interface, metrics, options):
    runner = {"numpy": _numpy, "ibis": _ibis, "sql": _sql, "cli": _cli}[interface]
    calls = [runner(data, inputs := Inputs(data, name), inputs.options | options) for name in metrics]
    return lambda: np.concatenate([np.ravel(call()) for call in calls])


def first_call(data, *_):
    p = data.incidence()

    def call():
        import survsql

        return survsql.brier_score_incidence(survsql.Surv(data.time, data.status), p, data.horizons, cause=1)

    return call
