"""From the options to a `Cohort`, its predictions and a metric's expression."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ibis import Table

from survsql.cli.roles import Part, split_curve
from survsql.cli.text_dates import date_column
from survsql.cli.unused import column_option
from survsql.declaration import Metric
from survsql.engine.graphs import identity
from survsql.errors import InputError
from survsql.facade.formula import Term
from survsql.facade.outcome import check_compared_labels, compared, term_of
from survsql.facade.sources import distinct_values
from survsql.inputs.binding import at_times
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Derived, column_named, resolve
from survsql.inputs.curves import Curves
from survsql.inputs.dates import follow_up
from survsql.inputs.horizons import checked_horizons
from survsql.inputs.labels import Status
from survsql.inputs.predictions import DEFAULT_MODEL
from survsql.results.calls import by_position
from survsql.results.compiled import compiled


class Job:
    def __init__(
        self, arguments: Mapping[str, Any], tables: Mapping[Part, Table], text_parts: Collection[Part] = ()
    ) -> None:
        self._given, self._predictions = arguments, tables.get("predictions")
        self._text_tables = [identity(tables[part]) for part in text_parts]
        self._has_text_predictions = ("predictions" if "predictions" in tables else "source") in text_parts
        shared = ("by", "weight", "id", "causes", "censoring_by", "drop_missing", "convention", "dialect")
        self.cohort = Cohort(
            tables["source"],
            **self._outcome(tables["source"]),
            **{name: arguments[name] for name in shared},
            train=tables.get("train"),
        )
        self.cohort.language = "shell"

    def result(self, metric: Metric) -> Table:
        given = self._given
        options = {name: given[name] for name in metric.options if given.get(name) not in (None, ())}
        if given["no_intervals"] and "conf_level" in metric.options:
            options["conf_level"] = None
        horizons = given["horizon"] or None
        if not metric.takes_predictions:
            if horizons is None and metric.takes == "horizons":
                horizons = self._horizons_of_curves(metric)
            return compiled(by_position(metric))(self.cohort, None, horizons, **options)
        if (option := column_option(metric, given)) is None:
            if metric.takes in ("score", "scores") or metric.takes_times:
                raise InputError(f"{metric.name} needs {'--rmst' if metric.takes_times else '--risk'}.")
            return compiled(by_position(metric))(
                self.cohort, at_times(self.curves(), horizons, "--horizon"), given["tau"], **options
            )

        times = horizons if metric.takes == "marker" else None if given["tau"] is None else [given["tau"]]
        if times is None and metric.takes not in ("score", "scores"):
            raise InputError(f"{metric.name} needs {'--horizon' if metric.takes == 'marker' else '--tau'}.")
        curves = {}
        for name, _, column in (split_curve(text, is_long=True) for text in given[option]):
            name = name or (column if len(given[option]) > 1 else DEFAULT_MODEL)
            if name in curves:
                raise InputError(f"--{option} names the model {name!r} more than once. Give each its own name.")
            curves[name] = replace(at_times(column, times), **self._where())
        return compiled(by_position(metric))(self.cohort, curves, given["tau"], **options)

    def curves(self) -> Mapping[str, Curves] | Curves:
        """By model, or by cause; or one, if it has no name."""
        entries: dict[tuple[str, bool], list[tuple[str | None, str]]] = defaultdict(list)
        for option in ("incidence", "survival"):
            for text in self._given[option]:
                name, horizons, column = self._parse(text, option)
                entries[name or DEFAULT_MODEL, option == "survival"].append((horizons, column))
        if not entries:
            raise InputError("Say where the predictions are, as in --incidence 12=p12 or --survival 12=s12.")
        named = {name: self._curves(parts, survival) for (name, survival), parts in entries.items()}
        if len(named) < len(entries):
            raise InputError("One model can't have both --incidence and --survival. Name them, as in a:12=p12.")
        return named[DEFAULT_MODEL] if list(named) == [DEFAULT_MODEL] else named

    def _horizons_of_curves(self, metric: Metric) -> Any:
        curves = self.curves() if self._given["incidence"] or self._given["survival"] else None
        times = curves and (curves if isinstance(curves, Curves) else next(iter(curves.values()))).fixed_times
        if not times:
            raise InputError(f"{metric.name} needs --horizon.")
        return times

    def _parse(self, text: str, option: str) -> tuple[str | None, str | None, str]:
        name, horizons, column = split_curve(text, is_long=bool(self._given["horizon_column"]))
        if horizons is None and not self._given["horizon_column"]:
            raise InputError(
                f"--{option} takes HORIZON=COLUMN, as in 12=p12, not {text!r}. For long rows, add --horizon-column."
            )
        return name, horizons, column

    def _where(self) -> dict[str, Any]:
        cause = name = self._given["cause_column"]
        if name and self._has_text_predictions:
            cause = Derived(name, lambda table: Status.in_text_file(resolve(table, name, "--cause-column")))
        return {"table": self._predictions, "model": self._given["model_column"], "cause": cause}

    def _curves(self, parts: list[tuple[str | None, str]], survival: bool) -> Curves:
        (horizons, column), settings = parts[0], self._where() | {"survival": survival}
        if horizons is not None and "," not in horizons:
            times = checked_horizons([each for each, _ in parts])
            return Curves.wide(dict(zip(times, (each for _, each in parts), strict=True)), **settings)
        if len(parts) > 1:
            raise InputError(
                "A column of lists, or of long rows, is a model's only one. Name each model, as in a:COLUMN."
            )
        if horizons is None:
            return Curves.long(column, time=self._given["horizon_column"], **settings)
        return Curves.array(column, checked_horizons(horizons.split(",")), **settings)

    def _outcome(self, table: Table) -> dict[str, Any]:
        given = self._given
        dates = [given[name] for name in ("start", "stop", "as_of", "unit")]
        if not given["status"] or (not all(dates) if not given["time"] else any(dates[:3])):
            raise InputError("Give --status, and either --time or all of --start, --stop, --as-of and --unit.")
        status = Derived(given["status"], self._status)
        if given["time"]:
            return {"time": given["time"], "status": status, "censored": given["censored"]}
        start, stop, as_of, unit = dates
        is_column = as_of.lower() in map(str.lower, table.columns)
        return follow_up(
            date_column(start, "--start", given),
            date_column(stop, "--stop", given),
            status,
            as_of=date_column(as_of, "--as-of", given) if is_column else as_of,
            censored=given["censored"],
            unit=unit,
            time_zone=given["time_zone"] or "UTC",
        )

    def check_labels(self) -> None:
        """This reads the status column, if it is compared with text."""
        table = self.cohort.scored.table

        def text_in(name: str) -> list[Any]:
            name = column_named(name, table.columns, "--status")
            return distinct_values(table, name) if table[name].type().is_string() else []

        check_compared_labels(self._term(table), text_in)

    def _term(self, table: Table) -> Term:
        text = self._given["status"]
        return Term(text) if text in table.columns else term_of(text)

    def _status(self, table: Table) -> Any:
        term = self._term(table)
        column = resolve(table, term.column, "--status")
        is_text = identity(table) in self._text_tables and column.type().is_string()
        status = Status.in_text_file(column) if is_text else Status.of(column, term.column)
        return status if term.form == "column" else compared(status, term)
