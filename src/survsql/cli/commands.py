"""What `score`, `report` and `sql` do."""

import datetime
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import ibis
import pyarrow as pa

import survsql
from survsql.catalogue import METRICS
from survsql.cli import output, progress
from survsql.cli.failures import INVALID_DATA, printable, without_passwords
from survsql.cli.job import Job
from survsql.cli.roles import Part
from survsql.cli.schemas import assumed_table
from survsql.cli.sources import Sources, matching_files, opened
from survsql.cli.unused import OF_CSV, effective, no_effect
from survsql.declaration import Metric
from survsql.engine.dialects import PORTABLE
from survsql.engine.templates import to_sql
from survsql.errors import INVALID_INPUT, InputError
from survsql.inputs.cohort import Cohort
from survsql.results.rows import FALLING, NOTES

Arguments = Mapping[str, Any]


def score(arguments: Arguments) -> None:
    format = output.format_for(arguments["format"], arguments["output"])
    _check_destination(arguments)
    metrics = [METRICS[name] for name in dict.fromkeys(arguments["metric"] or [_default_metric(arguments)])]
    if len(metrics) > 1 and (apart := [metric.name for metric in metrics if not metric.has_shared_columns]):
        raise InputError(f"{apart[0]} has columns of its own, so ask for it in a separate run.")
    with _job(arguments, metrics) as (job, sources):
        results = {metric.title: job.result(metric) for metric in metrics}
        result = pa.concat_tables(_fetch(title, each, sources.backend) for title, each in results.items())
    output.write(output.encode(result, format), arguments["output"])
    _finish([result])


def _default_metric(arguments: Arguments) -> str:
    if arguments["incidence"] or arguments["survival"] or not (arguments["rmst"] or arguments["risk"]):
        return "score"
    if arguments["rmst"]:
        return "ipcw_rmst_rmse"
    return "concordance_index_incidence" if arguments["cause"] else "concordance_index_ipcw"


def _fetch(title: str, result: ibis.Table, backend: Any) -> pa.Table:
    return progress.run(title, lambda: backend.to_pyarrow(result), backend)


def report(arguments: Arguments) -> None:
    _check_destination(arguments)
    options = {name: arguments[name] for name in ("cause", "reference", "conf_level", "bins", "thresholds")}
    about = {"Source": without_passwords(arguments["source"], arguments.values())}
    for name in ("table", "predictions", "time", "start", "stop", "as_of", "time_zone", "status", "weight", "train"):
        if arguments[name]:
            about[name.replace("_", " ").capitalize()] = without_passwords(arguments[name], arguments.values())
    about |= {"Unit": arguments["unit"]} if arguments["start"] else {}
    for name in ("censored", "causes", "censoring_by"):
        if arguments[name]:
            about[name.replace("_", " ").capitalize()] = ", ".join(arguments[name])
    about |= {"Convention": arguments["convention"]} if arguments["convention"] != "standard" else {}
    metrics = [METRICS[name] for name in ("compare", "calibration", "threshold_metrics")]
    with _job(arguments, metrics) as (job, sources):
        given = {name: value for name, value in options.items() if value not in (None, ())}
        tables = write_report(job.cohort, job.curves(), sources.backend, arguments["output"], about, **given)
    _finish(tables)


def write_report(
    cohort: Cohort, models: Any, backend: Any, path: Path, about: Mapping[str, str], **options: Any
) -> list[pa.Table]:
    try:
        from survsql.report import gather, render
    except ImportError as error:
        raise ImportError("The report needs survsql's `report` extra: pip install '.[report]'.") from error

    findings = gather(cohort, models, run=lambda title, result: _fetch(title, result, backend), **options)
    made = f"{datetime.date.today()}, by survsql {survsql.__version__} on {backend.name}"
    output.write(render(findings, {**about, "Made": made}).encode(), path)
    click.echo(f"Wrote {path}.", err=True)
    return [findings.tables[title] for title in ("Scores", "Groups") if title in findings.tables]


def sql(arguments: Arguments) -> None:
    metric = METRICS[arguments["metric"]]
    if arguments["source"] is not None:
        with _job(arguments, [metric], runs=False) as (job, _):
            click.echo(to_sql(job.result(metric)))
        return
    if not arguments["table"]:
        raise InputError("Give SOURCE, or --table to name the table that the query reads.")
    arguments = effective(arguments, [metric])
    no_effect(OF_CSV, "without a CSV file")
    parts: dict[Part, str] = {"source": "table", "train": "train", "predictions": "predictions"}
    tables = {part: assumed_table(arguments[x], part, arguments) for part, x in parts.items() if arguments[x]}
    click.echo(to_sql(Job(arguments, tables).result(metric)))


@contextmanager
def _job(arguments: Arguments, metrics: Sequence[Metric], *, runs: bool = True) -> Iterator[tuple[Job, Sources]]:
    arguments = effective(arguments, metrics)
    if runs and arguments["dialect"] not in (None, PORTABLE):
        no_effect(["dialect"], "on a query that runs on SOURCE's own engine")
        arguments["dialect"] = None
    with opened(arguments) as sources:
        if not sources.is_database:
            no_effect(["table"], "on a file")
        if not sources.text_parts:
            no_effect(OF_CSV, "without a CSV file")
        job = Job(arguments, sources.tables, sources.text_parts)
        job.check_labels()
        yield job, sources


def _check_destination(arguments: Arguments) -> None:
    named = filter(None, (arguments[name] for name in ("source", "train", "predictions")))
    output.check_destination(arguments["output"], [path for name in named for path in matching_files(name)])


def _finish(results: Iterable[pa.Table]) -> None:
    """Say each problem once, and fail if any input was refused."""
    notes: dict[str, bool] = {}
    for result in results:
        for row in result.group_by(NOTES, use_threads=False).aggregate([]).to_pylist():
            is_invalid = row["problem_code"] in INVALID_INPUT
            if row["problem"]:
                notes[f"{'Error' if is_invalid else 'Not estimable'}: {row['problem']}"] = is_invalid
            if row["warning"] and ("threshold" not in result.column_names or row["warning"] == FALLING):
                notes[f"Warning: {row['warning']}"] = False
    for note in notes:
        click.echo(printable(note), err=True)
    if any(notes.values()):
        sys.exit(INVALID_DATA)
