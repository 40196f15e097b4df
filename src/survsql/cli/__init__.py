"""The `survsql` command. Heavy imports are lazy, so that `--help` answers at once."""

from pathlib import Path
from typing import Any

import click
lazy import duckdb

from survsql.catalogue import METRICS
from survsql.cli.failures import plain_errors
from survsql.cli.options import Command, metric_options, scoring_options
lazy from survsql.cli import commands
lazy from survsql.cli.demo import run_demo
lazy from survsql.macros.install import install as install_macros

_EXAMPLE = """\b
  survsql {command} loans.parquet --time months --status outcome \\
      --censored active --causes default --causes prepaid --cause default \\
      --incidence 12=p12 --incidence 24=p24{more}"""
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Examples:\n\n\b\n  survsql demo\n\n" + _EXAMPLE.format(command="score", more=""),
)
@click.version_option(package_name="survsql", message="survsql %(version)s")
def main() -> None:
    """Score survival and competing-risks predictions inside the database that holds them.

    The exit status is 0 when scored, even if some horizons are not estimable; 1 for invalid data; 2 for wrong usage.
    """


@main.command(
    cls=Command,
    epilog="Examples:\n\n"
    + _EXAMPLE.format(command="score", more=" \\\n      --by region --format csv")
    + "\n\n\b\n  survsql score postgres://analyst@localhost/bank --table loans --spec loans.toml"
    + "\n\n\b\n  survsql score trial.csv --time days --status died --risk score --tau 365",
)
@click.argument("source")
@scoring_options
@metric_options
@click.option(
    "--metric",
    "metric",
    multiple=True,
    type=click.Choice(list(METRICS)),
    metavar="NAME",
    help=f"One of: {', '.join(METRICS)}.",
)
@click.option(
    "--format", type=click.Choice(["table", "csv", "json", "parquet"]), help="By default, from -o's ending, or a table."
)
@click.option("-o", "--output", type=_OUTPUT, help="Write to this file.")
@plain_errors
def score(**arguments: Any) -> None:
    """Score the predictions in SOURCE: a CSV or Parquet file or glob, a DuckDB file, or a connection URL."""
    commands.score(arguments)


@main.command(
    cls=Command, epilog="Example:\n\n" + _EXAMPLE.format(command="report", more=" \\\n      --by region -o report.html")
)
@click.argument("source")
@scoring_options
@click.option("-o", "--output", type=_OUTPUT, required=True, help="The HTML file to write.")
@plain_errors
def report(**arguments: Any) -> None:
    """Write a full validation of SOURCE as one HTML page that opens offline."""
    commands.report(arguments)


@main.command(
    cls=Command,
    epilog="Example:\n\n\b\n  survsql sql brier_score_incidence --dialect postgres --table loans \\\n"
    "      --time months --status status --cause 1 --incidence 12=p12",
)
@click.argument("metric", type=click.Choice(list(METRICS)), metavar="METRIC")
@click.argument("source", required=False)
@scoring_options
@metric_options
@plain_errors
def sql(**arguments: Any) -> None:
    """Print the query for METRIC. Without SOURCE, give --table; the columns' types then follow from the options."""
    commands.sql(arguments)


@main.command(cls=Command)
@click.option("--report", type=_OUTPUT, help="Also write the HTML report to this file.")
@plain_errors
def demo(report: Path | None) -> None:
    """Score a simple model on the mgus2 data, and show the SQL that does it."""
    run_demo(report)


@main.command(epilog="Example:\n\n\b\n  survsql install warehouse.duckdb")
@click.argument("database", type=click.Path(dir_okay=False))
@click.option("--replace", is_flag=True, help="Replace macros of your own that have the same names.")
@plain_errors
def install(database: str, replace: bool) -> None:
    """Store the macros in a DuckDB file, for any client that opens it."""
    with duckdb.connect(database) as con:
        # DuckDB opens a data file as a view, in a database that is only in memory.
        if con.sql("FROM duckdb_databases() WHERE database_name = current_database() AND path IS NULL").fetchall():
            raise click.BadParameter(f"{database} is not a DuckDB database.")
        names = install_macros(con, persistent=True, replace=replace)
    click.echo(f"Stored {len(names)} macros in {database}.")
