"""Outcomes from dates, through ibis, the macro and the command line."""

import calendar
import csv
import datetime
import io

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from click.testing import CliRunner
from harness import assert_refused, close

import survsql
from survsql import Cohort, InputError, lazy
from survsql.cli import main

pytestmark = pytest.mark.through("ibis", "sql", "cli")


def dated(*rows, read=datetime.date.fromisoformat):
    opened, closed, outcome = zip(*rows, strict=True)
    opened, closed = (pa.array([text and read(text) for text in texts]) for texts in (opened, closed))
    return pa.table({"id": range(len(rows)), "opened": opened, "closed": closed, "outcome": outcome})


@pytest.fixture
def seen(interface, engine, request, tmp_path):
    """The rows of `ipcw_weights`, which has each subject's time and status."""

    def through_ibis(rows, as_of, causes=None, **options):
        outcome = survsql.follow_up("opened", "closed", "outcome", as_of=as_of, **options)
        cohort = Cohort(engine.table(rows), **outcome, causes=causes, id="id")
        return lazy.ipcw_weights(cohort, [0]).to_pyarrow().to_pylist()

    def through_sql(rows, as_of, causes=None, **options):
        con = request.getfixturevalue("macros")
        con.register("dated", rows)
        own, declared = (
            "".join(f", {name} := {value!r}" for name, value in given.items() if value is not None)
            for given in (options, {"censored": options.get("censored"), "causes": causes})
        )
        query = (
            f"WITH outcomes AS (SELECT id, follow_up(opened, closed, outcome, '{as_of}'{own}) AS seen FROM dated) "
            f"FROM ipcw_weights('outcomes', seen.time, seen.status, [0], id := id{declared})"
        )
        try:
            return con.sql(query).to_arrow_table().to_pylist()
        except duckdb.InvalidInputException as error:
            return [{"was_raised": True, "problem": str(error)}]

    def through_cli(rows, as_of, **options):
        pyarrow.csv.write_csv(rows, path := tmp_path / "rows.csv")
        options = {"start": "opened", "stop": "closed", "status": "outcome", "as_of": as_of, "unit": "day"} | options
        options |= {"id": "id", "metric": "ipcw_weights", "horizon": 0, "format": "csv"}
        flags = [f"--{name.replace('_', '-')}={x}" for name, given in options.items() for x in np.atleast_1d(given)]
        done = CliRunner().invoke(main, ["score", str(path), *flags])
        if done.exit_code:
            return [{"was_raised": True, "problem": done.stderr}]
        found = sorted(csv.DictReader(io.StringIO(done.stdout)), key=lambda row: int(row["id"]))
        return [row | {"time": float(row["time"])} for row in found]

    return {"ibis": through_ibis, "sql": through_sql, "cli": through_cli}[interface]


def times(rows):
    return [row["time"] for row in rows]


LOANS = dated(
    ("2024-01-01", "2024-01-31", "default"),
    ("2024-01-01", None, None),
    ("2024-01-01", None, "Active "),
    ("2024-01-01", "2025-02-01", "default"),
    ("2024-03-01", "2024-12-31", "default"),
    ("2024-03-01", "2024-03-01", "prepaid"),
)
DECLARED = {"censored": "active", "causes": ["default", "prepaid"]}


@pytest.mark.parametrize(("unit", "days"), [("day", 1), ("week", 7)])
def test_open_and_late_rows_are_censored(seen, unit, days):
    found = seen(LOANS, "2024-12-31", unit=unit, **DECLARED)
    assert times(found) == close([t / days for t in (30, 365, 365, 365, 305, 0)])
    assert [row["status"].lower() for row in found] == ["default", *["active"] * 3, "default", "prepaid"]


@pytest.mark.on("duckdb", "postgres")
def test_several_labels_may_mean_open(seen):
    rows = dated(("2024-01-01", None, "late"), ("2024-01-01", "2024-02-01", "default"), ("2024-01-01", None, "ok"))
    assert times(seen(rows, "2024-01-11", censored=["ok", "late"])) == [10] * 3


@pytest.mark.on("duckdb", "postgres")
def test_an_event_needs_its_date(seen):
    rows = dated(("2024-01-01", None, 1), ("2024-01-01", None, 0), ("2024-01-01", "2024-02-01", 1))
    assert_refused(seen(rows, "2024-12-31"), "missing in 1 row")


@pytest.mark.on("duckdb", "postgres")
def test_a_stop_before_the_start_is_refused(seen, interface):
    found = seen(dated(("2024-03-01", "2024-02-29", 1), ("2024-01-01", None, 0)), "2026-01-01", unit="month")
    assert_refused(found, "negative", *["opened to closed"] * (interface != "sql"))


@pytest.mark.on("duckdb", "postgres")
def test_labels_are_checked_as_without_dates(seen):
    closed = [("2024-01-01", stop, k) for k in (1, 2) for stop in ("2024-02-01", "2026-01-01")]
    assert_refused(seen(dated(*closed), "2024-12-31"), "no 0", "censored")
    assert times(seen(dated(*closed), "2024-12-31", censored=1)) == [31, 365] * 2
    words = [(start, stop, ["active", "default"][k - 1]) for start, stop, k in closed]
    assert_refused(seen(dated(*words), "2024-12-31", censored="actve"), "actve", "active")
    assert_refused(seen(LOANS, "2024-12-31", censored="actve"))


def months_between(start, stop):
    def later(months):
        year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
        return datetime.date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))

    whole = max(months for months in range(60) if later(months) <= stop)
    return whole + (stop - later(whole)) / (later(whole + 1) - later(whole))


def test_months_and_years_follow_the_calendar(seen):
    exact = [("2024-01-01", "2025-01-01"), ("2023-01-01", "2024-01-01"), ("2024-02-29", "2025-02-28")]
    rows = dated(*((*pair, 1) for pair in [*exact, ("2023-01-31", "2023-02-28")]))
    assert times(seen(rows, "2026-01-01", unit="month")) == [12, 12, 12, 1]
    assert times(seen(rows, "2026-01-01", unit="year"))[:3] == [1, 1, 1]

    starts = [datetime.date(2023, 12, 27) + datetime.timedelta(k) for k in range(0, 70, 2)]
    pairs = [(start, start + datetime.timedelta(k)) for start in starts for k in (0, 1, 28, 29, 30, 31, 59, 366, 425)]
    found = seen(dated(*((str(start), str(stop), 1) for start, stop in pairs)), "2026-01-01", unit="month")
    assert times(found) == close([months_between(*pair) for pair in pairs])


@pytest.mark.parametrize(("options", "days"), [({}, 2), ({"time_zone": "America/New_York"}, 1)], ids=str)
def test_a_zoned_timestamp_has_its_date_in_time_zone(seen, interface, engine, request, options, days):
    rows = dated(("2024-03-01T12:00Z", "2024-03-03T02:00Z", 1), read=datetime.datetime.fromisoformat)
    if engine.name == "pyspark":
        set_zone = lambda zone: engine.session.conf.set("spark.sql.session.timeZone", zone)  # noqa: E731
    else:
        con = request.getfixturevalue("macros") if interface == "sql" else engine.backend.con
        set_zone = lambda zone: con.execute(f"SET TIME ZONE '{zone}'")  # noqa: E731
    set_zone("Pacific/Kiritimati")
    try:
        assert times(seen(rows, "2026-01-01", **options)) == [days]
    finally:
        set_zone("UTC")


@pytest.mark.through("sql", "cli")
def test_dates_as_text(seen):
    assert times(seen(dated(("2024-03-01", "2024-03-02 22:00:00-05", 1), read=str), "2026-01-01")) == [2]
    assert times(seen(dated(("2024-03-01", "2024-03-02 22:00:00 America/Lima", 1), read=str), "2026-01-01")) == [2]
    assert_refused(seen(dated(("01/02/24", "03/04/24", 1), read=str), "2026-01-01"), "/24", "start with its year")


@pytest.mark.through("ibis")
def test_an_unknown_time_zone_is_refused():
    with pytest.raises(InputError, match="time_zone"):
        survsql.follow_up("a", "b", "c", as_of="2024-01-01", time_zone="Mars/Olympus")
