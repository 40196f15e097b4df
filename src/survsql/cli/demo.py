"""`survsql demo`: a simple model of death without progression, fitted on half of mgus2 and scored on the rest."""

from pathlib import Path

import click
import ibis

from survsql.cli.commands import write_report
from survsql.cli.output import as_text
from survsql.datasets import load_dataset
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Curves
from survsql.macros.install import install

_PREPARE = """
CREATE TABLE patients AS
SELECT id, sex, least(greatest(age // 10 * 10, 50), 80) AS age_band, ptime AS months,
       CASE WHEN pstat = 1 THEN 'progression' WHEN death = 1 THEN 'death' ELSE 'alive' END AS outcome
FROM mgus2;

CREATE TABLE training AS FROM patients WHERE id % 2 = 1;

CREATE TABLE holdout AS
FROM patients JOIN (
    SELECT age_band, list(estimate ORDER BY horizon) AS predicted
    FROM aalen_johansen('training', months, outcome, [24, 48, 72],
                        cause := 'death', causes := ['death', 'progression'], censored := 'alive', by := 'age_band')
    GROUP BY age_band
) USING (age_band)
WHERE id % 2 = 0;
"""

_SCORE = """\
FROM score('holdout', months, outcome, {age_band: predicted}, [24, 48, 72],
           cause := 'death', causes := ['death', 'progression'], censored := 'alive');"""


def run_demo(report: Path | None) -> None:
    backend = ibis.duckdb.connect()
    backend.con.register("mgus2", load_dataset("mgus2"))
    install(backend.con)
    backend.con.execute(_PREPARE)
    scores = backend.con.sql(_SCORE).to_arrow_table().drop_columns(["cause", "std_error"])
    click.echo(
        "mgus2: 1,384 patients who may progress to a blood cancer, or die first.\n"
        "The model is the incidence of death by age band, fitted on one half.\n"
        f"Here it is scored on the other half, beside the marginal model:\n\n{_SCORE}\n"
    )
    click.echo(as_text(scores.sort_by([("metric", "ascending"), ("horizon", "ascending")])), nl=False)
    if report is not None:
        holdout, causes = backend.table("holdout"), ["death", "progression"]
        cohort = Cohort(holdout, time="months", status="outcome", censored="alive", causes=causes, by="sex")
        about = {"Source": "mgus2, held-out half (R's survival package; Kyle et al., 2002)", "Time": "months"}
        write_report(
            cohort, {"age_band": Curves.array("predicted", [24, 48, 72])}, backend, report, about, cause="death"
        )
