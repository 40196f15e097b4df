"""One description of a scoring job, and a way to run it through each interface."""

import json
import math
import warnings
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import ibis
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from click.testing import CliRunner
from sqlglot import exp

import survsql
from survsql import Cohort, Curves
from survsql.catalogue import METRICS
from survsql.cli import main
from survsql.declaration import TAKE_TAU
from survsql.errors import INVALID_INPUT, NOT_ESTIMABLE, InputError

DATA = Path(__file__).with_name("data")
COHORT_OPTIONS = ("censored", "causes", "by", "weight", "id", "train", "censoring_by", "drop_missing", "convention")
RETURN_TABLES = {name for name, metric in METRICS.items() if metric.better is None}


@cache
def read(name):
    return pyarrow.csv.read_csv(DATA / f"{name}.csv")


@dataclass(frozen=True)
class Job:
    metric: str
    rows: pa.Table
    # A column for each horizon, or such lists by model or by cause.
    columns: list | dict | None = None
    # For a metric that takes tau, that alone, or None.
    horizons: list | None = None
    options: dict = field(default_factory=dict)
    time: str = "time"
    status: str = "status"

    @property
    def takes(self):
        return METRICS[self.metric].takes

    @property
    def has_tau(self):
        return self.takes in TAKE_TAU

    def each(self, convert):
        """`convert` of the columns, or of each model's or cause's."""
        is_named = isinstance(self.columns, dict)
        return {key: convert(columns) for key, columns in self.columns.items()} if is_named else convert(self.columns)

    def given(self, **options):
        return replace(self, options=self.options | options)

    def on(self, **columns):
        """The same job, with these columns added or replaced."""
        return replace(self, rows=pa.table(dict(zip(self.rows.column_names, self.rows.columns, strict=True)) | columns))


def _refused(error):
    return [{"estimate": None, "problem": str(error), "problem_code": error.code, "was_raised": True}]


def build(job, table_of, **cohort_options):
    options = dict(job.options)
    cohort_options |= {name: options.pop(name) for name in COHORT_OPTIONS if name in options}
    if "train" in cohort_options:
        cohort_options["train"] = table_of(cohort_options["train"])
    cohort = Cohort(table_of(job.rows), time=job.time, status=job.status, **cohort_options)
    function, survival = getattr(survsql.lazy, job.metric), options.pop("survival", job.takes == "survival")

    def curves(columns):
        return Curves.wide(dict(zip(job.horizons, columns, strict=True)), survival=survival)

    if job.columns is None:
        return function(cohort, *([job.horizons] if job.horizons else []), **options)
    if job.has_tau:
        return function(cohort, job.each(lambda columns: columns[0]), *(job.horizons or []), **options)
    return function(cohort, job.each(curves), **options)


def through_ibis(job, engine):
    try:
        return build(job, engine.table).to_pyarrow().to_pylist()
    except InputError as error:
        return _refused(error)


def through_to_sql(job, engine):
    def schema_only(rows):
        table = engine.table(rows)
        return ibis.table(table.schema(), name=table.get_name().split(".")[-1])

    return engine.sql(survsql.to_sql(build(job, schema_only, dialect=engine.name)))


def _name(column):
    return exp.to_identifier(column, quoted=True).sql()


def _literal(value):
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return f"'{value!r}'::DOUBLE" if isinstance(value, float) else exp.convert(value).sql()


def through_sql(job, con):
    def listed(columns):
        return _name(columns[0]) if job.has_tau else f"[{', '.join(map(_name, columns))}]"

    con.register("scored", job.rows)
    arguments = ["'scored'", _name(job.time), _name(job.status)]
    if isinstance(job.columns, dict):
        arguments.append("{" + ", ".join(f"{_literal(str(k))}: {listed(v)}" for k, v in job.columns.items()) + "}")
    elif job.columns:
        arguments.append(listed(job.columns))
    if job.horizons:
        arguments.append(_literal(job.horizons[0] if job.has_tau else job.horizons))
    for name, value in job.options.items():
        if name == "train":
            con.register("fitted", value)
            value = "fitted"
        arguments.append(f"{name} := {_name(value) if name in ('weight', 'id') else _literal(value)}")
    return con.sql(f"FROM {job.metric}({', '.join(arguments)})").to_arrow_table().to_pylist()


def through_cli(job, folder):
    def saved(rows, name):
        pyarrow.parquet.write_table(rows, folder / name)
        return str(folder / name)

    options = {"time": job.time, "status": job.status, "metric": job.metric, "format": "json", **job.options}
    if "train" in options:
        options["train"] = saved(options["train"], "train.parquet")
    named = {f"{k}:": v for k, v in job.columns.items()} if isinstance(job.columns, dict) else {"": job.columns}
    if options.get("conf_level", 0) is None:
        options |= {"conf_level": [], "no_intervals": True}
    if options.get("ipcw") is False:
        options["no_ipcw"] = True
    if job.has_tau:
        options["rmst" if "rmst" in job.metric else "risk"] = [key + columns[0] for key, columns in named.items()]
        options["tau"] = job.horizons or []
    elif job.columns is None:
        options["horizon"] = job.horizons or []
    else:
        kind = "survival" if options.pop("survival", job.takes == "survival") else "incidence"
        options[kind] = [
            f"{k}{h}={c}" for k, columns in named.items() for h, c in zip(job.horizons, columns, strict=True)
        ]
    arguments = ["score", saved(job.rows, "scored.parquet")]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        arguments += (
            [flag] * value
            if isinstance(value, bool)
            else [f"{flag}={x}" for x in (value if isinstance(value, list) else [value])]
        )
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    if not done.stdout:
        assert done.exit_code in (1, 2) and done.stderr.startswith("Error: "), done.stderr
        return _refused(InputError(done.stderr))
    rows = json.loads(done.stdout)
    assert done.exit_code == any(row["problem_code"] in INVALID_INPUT for row in rows)
    assert all(row["problem"] in done.stderr for row in rows if row["problem"] and row["problem"].isprintable())
    return rows


def through_numpy(job, _):
    """The array functions have no `by`, so it is a loop over the groups, each of which may be refused."""
    by = job.options.get("by")
    if by is None:
        return _facade(job)

    def part(rows, key):
        return rows.filter([value == key for value in rows[by].to_pylist()])

    found = []
    for key in dict.fromkeys(job.rows[by].to_pylist()):
        options = {k: part(v, key) if k == "train" else v for k, v in job.options.items() if k != "by"}
        found += [row | {by: key} for row in _facade(replace(job, rows=part(job.rows, key), options=options))]
    return found


def _facade(job):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = _call_facade(job)
        except InputError as error:
            return _refused(error)
    said = {warning.category: str(warning.message) for warning in caught}
    if isinstance(result, pa.Table):
        return result.to_pylist()
    fields = result if isinstance(result, dict) else {}
    estimates = np.atleast_1d(fields["rmse"] if fields else result).tolist()
    horizons = [None] if "integrated" in job.metric else job.horizons or [None]
    return [
        {
            "model": "model",
            "metric": job.metric,
            "horizon": horizon,
            "estimate": None if math.isnan(estimate) else estimate,
            "problem": said[survsql.NotEstimableWarning] if math.isnan(estimate) else None,
            "problem_code": "not_estimable" if math.isnan(estimate) else None,
            "warning": said.get(survsql.SurvsqlWarning),
        }
        | {name: None if math.isnan(value) else value for name, value in fields.items()}
        for horizon, estimate in zip(horizons, estimates, strict=True)
    ]


def _call_facade(job):
    options, rows = dict(job.options), job.rows
    if job.metric not in RETURN_TABLES:
        options.pop("conf_level", None)

    def matrix(columns):
        return np.column_stack([rows[name].cast(pa.float64()).to_numpy() for name in columns])

    def surv(table):
        return survsql.Surv(table[job.time], table[job.status])

    # Strata are matched to `train` by name, so then the response is a formula.
    needs_names = "censoring_by" in options and "train" in options
    train = options.get("train")
    if train is not None and not needs_names:
        options["train"] = surv(train)
        options |= {"train_weight": train[options["weight"]]} if "weight" in options else {}
    function = getattr(survsql, job.metric)
    if "rmst" in job.metric:
        fitted = rows if train is None else train
        options |= {"tau": job.horizons[0]} if job.horizons else {}
        if "censoring_by" in options:
            return function(job.time, job.status, job.time, job.status, matrix(job.columns)[:, 0], data=rows, **options)
        options.pop("train", None)
        options |= {"train_weight": fitted[options["weight"]]} if "weight" in options else {}
        outcomes = (table[name] for table in (fitted, rows) for name in (job.time, job.status))
        return function(*outcomes, matrix(job.columns)[:, 0], data=rows, **options)

    options = {"cause": None} | options if job.metric == "brier_score_incidence" else options
    arguments = [f"Surv(`{job.time}`, `{job.status}`)" if needs_names else surv(rows)]
    if job.columns:
        arguments.append(job.each(lambda columns: matrix(columns)[:, 0] if job.has_tau else matrix(columns)))
    if job.horizons:
        arguments.append(job.horizons[0] if job.has_tau else job.horizons)
    return function(*arguments, data=rows, **options)


RUNNERS = {
    "ibis": through_ibis,
    "to_sql": through_to_sql,
    "sql": through_sql,
    "numpy": through_numpy,
    "cli": through_cli,
}


def close(expected, tolerance=1e-9):
    return pytest.approx(expected, abs=tolerance, rel=tolerance)


def estimates(rows):
    return [row["estimate"] for row in rows]


def is_not_estimable(row):
    return (
        row.get("estimate") is None
        and row["problem_code"] in {*NOT_ESTIMABLE, "not_estimable"}
        and bool(row["problem"])
    )


def assert_refused(rows, *words):
    assert rows
    for row in rows:
        assert row.get("was_raised") or row["problem_code"] in INVALID_INPUT, row
        assert all(row.get(name) is None for name in ("estimate", "weight", "g", "sensitivity", "rmse", "g_tau")), row
        assert all(word in row["problem"] for word in words), row["problem"]
