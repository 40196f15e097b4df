"""The charts and the HTML report."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import vl_convert
from click.testing import CliRunner

import survsql
from survsql import plot
from survsql.cli import main

HORIZONS = [6, 12, 24]
SCRIPT = "<script>alert(1)</script>"
CHARTS = [
    "over_time",
    "differences",
    "calibration",
    "roc",
    "decision_curve",
    "forest_0",
    "forest_1",
    "forest_2",
    "follow_up",
]


def loans(groups, models, n=6000):
    """The first group's follow-up ends before the last horizon, if there are several."""
    rng = np.random.default_rng(0)
    risk, group = rng.normal(size=n), rng.integers(0, groups, n)
    lost = rng.uniform(0, np.where((group == 0) & (groups > 1), 20, 60))
    exits = np.stack([lost, rng.exponential(60 / np.exp(risk)), rng.exponential(50, n)])
    columns = {"months": np.ceil(exits.min(axis=0)), "status": exits.argmin(axis=0)}
    columns["region"] = [f"Region {k:02}" if k else SCRIPT for k in group]
    for m in range(models):
        rate = np.exp(risk + m * 0.4 * rng.normal(size=n)) / 60
        columns |= {f"m{m}_{t}": rate / (rate + 0.02) * -np.expm1(-(rate + 0.02) * t) for t in HORIZONS}
    return pa.table(columns)


def write_report(folder, groups, models):
    pyarrow.parquet.write_table(loans(groups, models), folder / "loans.parquet")
    arguments = ["report", f"{folder}/loans.parquet", "--time=months", "--status=status", "--cause=1", "--by=region"]
    arguments += [f"--incidence=model {m}:{t}=m{m}_{t}" for m in range(models) for t in HORIZONS]
    done = CliRunner().invoke(main, [*arguments, "-o", f"{folder}/report.html"], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return folder / "report.html"


def test_the_page_says_its_problems_and_keeps_text_as_text(tmp_path):
    page = write_report(tmp_path, 3, 2).read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "Follow-up ends in censoring at" in page and "survsql_censoring_curve" in page
    assert all(f'id="chart-{name}"><svg' in page for name in CHARTS)


def test_charts_take_any_interfaces_table():
    rows = loans(1, 1, 300)
    observed = survsql.aalen_johansen("Surv(months, status)", data=rows, conf_level=0.95)
    lazy = survsql.lazy.aalen_johansen(survsql.Cohort(rows, time="months", status="status"), conf_level=0.95)
    for result in (observed, observed.to_pandas(), lazy):
        assert "mark-line" in vl_convert.vegalite_to_svg(plot.incidence(result).to_dict())
    with pytest.raises(ValueError, match="threshold_metrics"):
        plot.roc(observed)


@pytest.mark.browser
@pytest.mark.parametrize(("groups", "models"), [(1, 1), (30, 4)])
def test_in_a_browser(tmp_path, groups, models):
    from playwright.sync_api import sync_playwright

    address, noise, requests = write_report(tmp_path, groups, models).as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 900})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: noise.append(happened))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        for name in CHARTS:
            chart = page.locator(f"#chart-{name} svg")
            assert min(chart.bounding_box()[side] for side in ("width", "height")) > 50
            assert chart.locator(".role-mark path").count() > 0
        page.screenshot(path=tmp_path / "report.png", full_page=True)
    assert (noise, requests) == ([], [address])
