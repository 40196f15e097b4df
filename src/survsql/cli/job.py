"""From the options to a `Cohort`, its predictions and a metric's expression."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import ibis
from ibis import Table

from survsql.catalogue import Metric
from survsql.engine.dialects import dialect_of
from survsql.engine.values import call, first_match
from survsql.errors import InputError
from survsql.facade.formula import Term
from survsql.facade.outcome import check_compared_labels, evaluate, term_of
from survsql.facade.sources import distinct_values
from survsql.inputs.binding import at_times
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Derived, column_named, resolve
from survsql.inputs.curves import Curves
from survsql.inputs.dates import follow_up
from survsql.inputs.horizons import checked_horizons
from survsql.inputs.predictions import DEFAULT_MODEL
from survsql.lazy._compiled import compiled

# A text file has no NULL, and a status spelled like this must not become one more cause.
_SPELLINGS_OF_MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", ".", "-", "?")
_CURVE = re.compile(r"(?:(?P<name>.+?):)?(?P<horizons>[^=:]+)=(?P<column>.+)", re.DOTALL)


class Job:
    def __init__(
        self, arguments: Mapping[str, Any], table: Table, named: Callable[[str], Table], *, is_text: bool
    ) -> None:
        self._given, self._is_text = arguments, is_text
        self._predictions = named(arguments["predictions"]) if arguments["predictions"] else None
        shared = ("by", "weight", "id", "censoring_by", "drop_missing", "convention")
        self.cohort = Cohort(
            table,
            **self._outcome(table),
            **{name: arguments[name] for name in shared},
            causes=arguments["causes"] or None,
            train=named(arguments["train"]) if arguments["train"] else None,
            dialect=arguments.get("dialect"),
        )

    def result(self, metric: Metric) -> Table:
        given = self._given
        options = {name: given[name] for name in metric.options if given.get(name) not in (None, ())}
        if given["no_intervals"] and "conf_level" in metric.options:
            options["conf_level"] = None
        horizons = given["horizon"] or None
        if not metric.takes_predictions:
            if horizons is None and metric.takes == "horizons":
                horizons = self._horizons_of_curves(metric)
            return compiled(metric.apply)(self.cohort, None, horizons, **options)
        if metric.kind == "probability" or not self._column(metric):
            if metric.takes in ("score", "scores") or metric.takes_times:
                raise InputError(f"{metric.name} needs {'--rmst' if metric.takes_times else '--risk'}.")
            return compiled(metric.apply)(
                self.cohort, at_times(self.curves(), horizons, "--horizon"), given["tau"], **options
            )

        times = horizons if metric.takes == "marker" else None if given["tau"] is None else [given["tau"]]
        if times is None and metric.takes not in ("score", "scores"):
            raise InputError(f"{metric.name} needs {'--horizon' if metric.takes == 'marker' else '--tau'}.")
        texts, curves = self._column(metric), {}
        for text in texts:
            name, _, column = text.rpartition(":")
            curves[name or (column if len(texts) > 1 else DEFAULT_MODEL)] = replace(
                at_times(column, times), **self._where()
            )
        return compiled(metric.apply)(self.cohort, curves, given["tau"], **options)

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

    def _column(self, metric: Metric) -> Any:
        return self._given["rmst" if metric.takes_times else "risk"]

    def _horizons_of_curves(self, metric: Metric) -> Any:
        curves = self.curves() if self._given["incidence"] or self._given["survival"] else None
        times = curves and (curves if isinstance(curves, Curves) else next(iter(curves.values()))).fixed_times
        if not times:
            raise InputError(f"{metric.name} needs --horizon.")
        return times

    def _parse(self, text: str, option: str) -> tuple[str | None, str | None, str]:
        if self._given["horizon_column"]:
            name, _, column = text.rpartition(":")
            return name, None, column
        if not (match := _CURVE.fullmatch(text)):
            raise InputError(
                f"--{option} takes HORIZON=COLUMN, as in 12=p12, not {text!r}. For long rows, add --horizon-column."
            )
        return match["name"], match["horizons"], match["column"]

    def _where(self) -> dict[str, Any]:
        return {"table": self._predictions, "model": self._given["model_column"], "cause": self._given["cause_column"]}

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
            self._date(start, "--start"),
            self._date(stop, "--stop"),
            status,
            as_of=self._date(as_of, "--as-of") if is_column else as_of,
            censored=given["censored"],
            unit=unit,
        )

    def check_labels(self) -> None:
        """This reads the status column, if it is compared with text."""
        table = self.cohort.scored.table
        check_compared_labels(
            self._term(table), lambda name: distinct_values(table, column_named(name, table.columns, "--status"))
        )

    def _term(self, table: Table) -> Term:
        text = self._given["status"]
        return Term(text) if text in table.columns else term_of(text)

    def _status(self, table: Table) -> Any:
        term = self._term(table)
        column = resolve(table, term.column, "--status")
        if self._is_text and column.type().is_string():
            declared = {label.lower() for label in (*self._given["causes"], self._given["censored"] or "")}
            missing = [spelling for spelling in _SPELLINGS_OF_MISSING if spelling not in declared]
            column = first_match([(~column.strip().lower().isin(missing), column)], None)
        return evaluate(column, term)

    def _date(self, name: str, option: str) -> Derived:
        def read(table: Table) -> Any:
            column, pattern = resolve(table, name, option), self._given["date_format"]
            if not column.type().is_string() and not (pattern and column.type().is_integer()):
                return column
            text = column.cast("string").strip().nullif("")
            if dialect_of(table).name != "duckdb" or self._given.get("dialect") not in (None, "duckdb"):
                raise InputError(f"{option}: {name} is text. Cast it to a date in a view.", "not_a_date")
            if pattern:
                parsed = call("try_strptime", text, ibis.literal(pattern), returns="timestamp")
                # %Y also reads a year of two digits, as one of the first century.
                parsed, remedy = (
                    first_match([(parsed.year() >= 1000, parsed)], None),
                    f"is not in the format {pattern}.",
                )
            else:
                parsed = first_match([(text.re_search(r"^\d{4}[-/]"), text.try_cast("timestamp"))], None)
                remedy = "doesn't start with its year, so its order is unknown. Give --date-format, such as %d/%m/%Y."
            message = (
                ibis.literal(f"{name} has the date '") + text + f"', which {remedy} If it means missing, add --null."
            )
            return ibis.ifelse(text.notnull() & parsed.isnull(), call("error", message, returns="timestamp"), parsed)

        return Derived(name, read)
