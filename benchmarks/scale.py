"""Tables larger than memory, many groups, PostgreSQL, the cost of the checks, and the limits."""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from timeit import repeat, timeit
from unittest import mock

import duckdb
import ibis
import numpy as np

import survsql
from benchmarks.data import simulate
from benchmarks.measure import megabytes
from benchmarks.ours import through
from survsql import Cohort, Curves, lazy
from survsql.engine.series import listed

HORIZONS = [300, 600, 900, 1200, 1500]
CURVES = Curves.wide({t: f"p{t}" for t in HORIZONS})


def subjects(n):
    def uniform(k):
        return f"((hash(i * 4 + {k}) >> 11) + 0.5) / 2 ** 53"

    curve = ", ".join(f"(1 - exp(-risk * {t}))::FLOAT AS p{t}" for t in HORIZONS)
    return f"""SELECT ceil(least(exit, lost))::INT AS time, (exit <= lost)::INT AS status, risk, {curve},
               i % 10000 AS g
        FROM (SELECT i, (0.2 + {uniform(0)}) / 2000 AS risk, -ln({uniform(1)}) / risk AS exit,
                     {uniform(2)} * 5000 AS lost
              FROM range({n}) AS t(i))"""


def cohort(table, **options):
    return Cohort(table, time="time", status="status", **options)


def score(result):
    estimates = result.to_pyarrow()["estimate"]
    assert estimates.null_count < len(estimates)


def in_turns(calls, turns):
    """The median seconds of each call. They take turns, so that a busy moment of the machine falls on all."""
    return np.median([[timeit(call, number=1) for call in calls] for _ in range(turns + 1)][1:], axis=0)


def larger_than_memory(_):
    jobs = {
        "Brier, 5 horizons": (100_000_000, lambda table: lazy.brier_score_incidence(cohort(table), CURVES)),
        "Uno's C": (20_000_000, lambda table: lazy.concordance_index_ipcw(cohort(table), "risk", 1500)),
    }
    for title, (most, metric) in jobs.items():
        taken = []
        for n in (most // 10, most):
            with tempfile.TemporaryDirectory() as folder:
                duckdb.execute(f"SET enable_progress_bar = false; COPY ({subjects(n)}) TO '{folder}/rows.parquet'")
                backend = ibis.duckdb.connect(memory_limit="1GB", temp_directory=folder)
                result = metric(backend.read_parquet(f"{folder}/rows.parquet"))
                taken.append(np.median(repeat(partial(score, result), number=1, repeat=3)))
        yield f"{title}, {most:,} Parquet rows in 1 GB: {taken[1]:.1f} s, {taken[1] / taken[0]:.1f} times a tenth's"


def score_in_2_gb(_):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        duckdb.execute(f"SET enable_progress_bar = false; COPY ({subjects(10_000_000)}) TO '{folder}/rows.parquet'")
        spill, most = Path(folder, "spill"), 0
        backend = ibis.duckdb.connect(memory_limit="2GB", temp_directory=str(spill))
        result = lazy.score(
            cohort(backend.read_parquet(f"{folder}/rows.parquet")), Curves.wide({600: "p600", 1500: "p1500"})
        )
        running = thread.submit(timeit, partial(score, result), number=1)
        while wait([running], 0.5).not_done:
            with suppress(FileNotFoundError):
                most = max(most, sum(path.stat().st_size for path in spill.glob("*")))
        yield f"`score`, 10,000,000 x 2 in 2 GB: {running.result():.0f} s, spilling at most {most / 1e9:.1f} GB"


def lines_of_sql(_):
    table = ibis.table({"time": "float64", "status": "int64", "p1": "float64", "p2": "float64"}, name="rows")
    results = (
        f(cohort(table), Curves.wide({1: "p1", 2: "p2"}), cause=1) for f in (lazy.brier_score_incidence, lazy.score)
    )
    brier, whole = (len(survsql.to_sql(result).splitlines()) for result in results)
    yield f"Lines of SQL for two horizons: {brier:,} for the Brier score, and {whole:,} for `score`"


def many_groups(_):
    backend = ibis.duckdb.connect()
    backend.con.execute(f"CREATE TABLE rows AS {subjects(1_000_000)}")
    backend.con.execute("CREATE TABLE continuous AS SELECT * REPLACE (time - risk * 1000 AS time) FROM rows")
    metrics = {
        "Brier": (15, lambda rows: lazy.brier_score_incidence(rows, CURVES)),
        "Uno's C": (5, lambda rows: lazy.concordance_index_ipcw(rows, "risk", 1500)),
        "AUC": (3, lambda rows: lazy.time_dependent_auc(rows, CURVES)),
        "IPA": (5, lambda rows: lazy.ipa(rows, CURVES)),
        "Brier with intervals": (3, lambda rows: lazy.brier_score_incidence(rows, CURVES, conf_level=0.95)),
    }
    for title, (turns, metric) in metrics.items():
        for times, name in {"days": "rows", "continuous": "continuous"}.items():
            results = [metric(cohort(backend.table(name), by=by)) for by in ((), "g")]
            one, many = in_turns([partial(score, result) for result in results], turns)
            yield f"{title}, 1,000,000 rows, {times}: {many:.2f} s in 10,000 groups, {many / one:.1f} times one group"


FETCH_AND_SCORE = """
import sys, numpy, psycopg
from hazardous.metrics import brier_score_incidence
con = psycopg.connect(sys.argv[1], autocommit=True)
for table in sys.stdin:
    query = "SELECT time, status, p300, p600, p900, p1200, p1500 FROM " + table
    rows = numpy.array(con.execute(query, binary=True).fetchall())
    y = {"duration": rows[:, 0], "event": rows[:, 1].astype(int)}
    scores = brier_score_incidence(y, y, rows[:, 2:], numpy.array([300.0, 600, 900, 1200, 1500]), event_of_interest=1)
    print(scores[0], flush=True)
"""


def postgres(peers_python):
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from engines import start_postgres

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        start_postgres(jit="on") as engine,
        subprocess.Popen([peers_python, "-c", FETCH_AND_SCORE, engine.url], **pipes) as peer,
    ):

        def fetch_and_score(table):
            print(table, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        for times, column in {"days": "time", "continuous": "time - risk * 1000"}.items():
            rows = duckdb.sql(f"SELECT * REPLACE ({column} AS time) FROM ({subjects(1_000_000)})").to_arrow_table()
            result = lazy.brier_score_incidence(cohort(engine.table(rows, times)), CURVES)
            engine.owner.execute(f"VACUUM {times}")
            calls = partial(engine.sql, survsql.to_sql(result)), partial(score, result), partial(fetch_and_score, times)
            # On tied times hazardous has another convention.
            assert abs(calls[0]()[0]["estimate"] - calls[2]()) < 1e-4
            as_sql, through_ibis, theirs = in_turns(calls, 5)
            yield (
                f"PostgreSQL, Brier of 1,000,000 x 5, {times}: {as_sql:.2f} s as SQL, {through_ibis:.2f} s through "
                f"`to_pyarrow`, {theirs:.2f} s to fetch the rows and use hazardous"
            )


def _without_checks():
    """Patches under which a query has no faults, reads no labels and composes no message."""
    return (
        mock.patch("survsql.inputs.subjects.first_fault", lambda *_: ibis.literal(0)),
        mock.patch("survsql.estimators.sums.first_fault", lambda *_: ibis.literal(0)),
        mock.patch("survsql.results.rows.refusal", lambda *_: ibis.null("string")),
        mock.patch("survsql.results.rows.summarise", lambda *_: listed("only_cause", [ibis.literal("1")])),
        mock.patch("survsql.results.rows.names_in_messages", lambda *_: {}),
    )


def cost_of_checks(_):
    """The two versions take turns, so that a busy moment of the machine falls on both."""
    for times, interface in product(("days", "continuous"), ("numpy", "ibis")):
        call = through(simulate(1_000_000, 20, times, 1), interface, ["brier_score_incidence"], {})
        module = "survsql.engine.templates"
        uncached = sys.modules[module]._template.__wrapped__
        versions, taken = {(): cache(uncached), _without_checks(): cache(uncached)}, ([], [])
        for _turn in range(21):
            for (patches, templates), own in zip(versions.items(), taken, strict=True):
                with ExitStack() as stack:
                    for patch in (*patches, mock.patch(f"{module}._template", templates)):
                        stack.enter_context(patch)
                    own.append(timeit(call, number=1))
        checked, unchecked = np.median(taken, axis=1)
        yield f"Brier, {times}, {interface}: the checks add {checked / unchecked - 1:.0%} to {unchecked:.3f} s"


def memory_over_many_calls(_):
    rng, sizes = np.random.default_rng(0), []
    for call in range(5000):
        n, width = rng.integers(20, 2000), rng.integers(1, 40)
        surv = survsql.Surv(rng.random(n), np.arange(n) % 2 if call % 2 else np.arange(n) % 2 > 0)
        survsql.brier_score_incidence(surv, np.sort(rng.random((n, width))), np.sort(rng.random(width)) / 2, cause=1)
        if call % 1000 == 999:
            sizes.append(f"{megabytes('VmRSS'):.0f}")
    yield f"Resident MB after each 1,000 of 5,000 facade calls of varying shape: {', '.join(sizes)}"


def limits(_):
    n, con = 1_000_000, duckdb.connect()
    survsql.install(con)
    con.execute(f"CREATE TABLE rows AS {subjects(n)}")
    surv, p = survsql.Surv(np.arange(n), np.arange(n) % 2), np.zeros(n)
    calls = [
        lambda: survsql.weight_summary(surv, range(10_001)),
        lambda: survsql.calibration(surv, p, [1], bins=1001),
        lambda: survsql.threshold_metrics(surv, p, [1], thresholds=np.linspace(0, 1, 1001)),
        lambda: survsql.aalen_johansen(surv, [1], causes=range(1, 102)),
        lambda: survsql.Outcome.from_formula(" " * 2001),
    ]
    for macro in (
        "weight_summary('rows', time, status, range(10001))",
        "calibration('rows', time, status, p300, 300, bins := 1001)",
        "threshold_metrics('rows', time, status, p300, 300, thresholds := list_resize([0.5], 1001, 0.5))",
        "aalen_johansen('rows', time, status, [300], causes := range(1, 102))",
        "aalen_johansen('rows', time, time, [300])",
    ):
        calls.append(lambda macro=macro: con.sql(f"SELECT error(problem) FROM {macro}").fetchall())
    taken = []
    for call in calls:
        start = time.perf_counter()
        with suppress(ValueError, duckdb.InvalidInputException):
            call()
            raise AssertionError("A limit was not refused.")
        taken.append(f"{time.perf_counter() - start:.2f}")
    yield f"Seconds to refuse a limit, 1,000,000 rows: {', '.join(taken[:5])} in NumPy; {', '.join(taken[5:])} in SQL"


PARTS = (
    larger_than_memory,
    score_in_2_gb,
    lines_of_sql,
    many_groups,
    postgres,
    cost_of_checks,
    memory_over_many_calls,
    limits,
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="the peers' interpreter")
    parser.add_argument("--only", nargs="*", choices=[part.__name__ for part in PARTS])
    given = parser.parse_args()
    for part in PARTS:
        if not given.only or part.__name__ in given.only:
            for line in part(given.peers):
                print(f"- {line}", flush=True)
