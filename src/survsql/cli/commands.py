"""What `score`, `report` and `sql` do."""

import datetime
import sys
from collections.abc import Iterable, Iterator, Mapping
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
from survsql.cli.schemas import assumed_table
from survsql.cli.sources import CSV_HINT, Sources, matching_files, opened
from survsql.engine.templates import to_sql
from survsql.errors import INVALID_INPUT, InputError, NotNumericError
from survsql.inputs.cohort import Cohort
from survsql.lazy._report import FALLING, NOTES

Arguments = Mapping[str, Any]


def score(arguments: Arguments) -> None:
    format = output.format_for(arguments["format"], arguments["output"])
    _check_destination(arguments)
    metrics = [METRICS[name] for name in dict.fromkeys(arguments["metric"] or [_default_metric(arguments)])]
    if len(metrics) > 1 and (apart := [metric.name for metric in metrics if not metric.has_shared_columns]):
        raise InputError(f"{apart[0]} has columns of its own, so ask for it in a separate run.")
    with _job(arguments) as (job, sources):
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
    for name in ("table", "predictions", "time", "start", "stop", "as_of", "status", "censored", "weight", "train"):
        if arguments[name]:
            about[name.replace("_", " ").capitalize()] = without_passwords(arguments[name], arguments.values())
    about |= {"Unit": arguments["unit"]} if arguments["start"] else {}
    about |= {"Censoring by": ", ".join(arguments["censoring_by"])} if arguments["censoring_by"] else {}
    about |= {"Convention": arguments["convention"]} if arguments["convention"] != "standard" else {}
    with _job(arguments) as (job, sources):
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
    if arguments["source"] is None:
        if not arguments["table"]:
            raise InputError("Give SOURCE, or --table to name the table that the query reads.")
        job = Job(
            arguments,
            assumed_table(arguments["table"], arguments),
            lambda name: assumed_table(name, arguments),
            is_text=False,
        )
        click.echo(to_sql(job.result(metric)))
        return
    with _job(arguments) as (job, _):
        click.echo(to_sql(job.result(metric)))


@contextmanager
def _job(arguments: Arguments) -> Iterator[tuple[Job, Sources]]:
    """When a CSV file is the likely cause of an error, say so."""
    with opened(arguments) as sources:
        try:
            table = sources.main()
            job = Job(arguments, table, sources.named, is_text=bool(sources.csv_tables))
            job.check_labels()
            yield job, sources
        except InputError as error:
            if not sources.csv_tables or error.code not in ("not_numeric", "unknown_column"):
                raise
            example = _first_non_number(error, sources) if isinstance(error, NotNumericError) else ""
            raise InputError(
                f"{error}{example}{'' if 'Did you mean' in str(error) else ' ' + CSV_HINT}", error.code
            ) from error


def _first_non_number(error: NotNumericError, sources: Sources) -> str:
    for table in sources.csv_tables:
        if error.column in table.columns and (text := table[error.column]).type().is_string():
            odd = table.filter(text.notnull(), text.try_cast("float64").isnull())
            for example in odd.select(error.column).limit(1).to_pyarrow()[0].to_pylist():
                return f" It has {example!r}."
    return ""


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
