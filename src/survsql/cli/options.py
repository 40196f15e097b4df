"""The options that `score`, `report` and `sql` share."""

from collections.abc import Callable
from typing import Any

import click

from survsql.cli.spec import load_spec

type Decorator = Callable[[Any], Any]


class Command(click.Command):
    """click would let the last of two values for one option win."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not option.multiple and not ctx.resilient_parsing:
                raise click.UsageError(f"{option.opts[-1]} is given more than once, but takes one value.", ctx)
        return super().parse_args(ctx, args)


def _column(name: str, help: str, **settings: Any) -> Decorator:
    return click.option(name, metavar="COLUMN", help=help, **settings)


def _together(*options: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


scoring_options = _together(
    click.option(
        "--spec",
        type=click.Path(exists=True, dir_okay=False),
        callback=load_spec,
        is_eager=True,
        expose_value=False,
        help="A TOML file of these options.",
    ),
    click.option("--table", metavar="NAME", help="The outcomes' table or view, if SOURCE is a database."),
    _column("--time", "Time to the event or to censoring."),
    _column("--status", "What happened then. A comparison such as 'status != 0' pools causes."),
    click.option(
        "--censored",
        metavar="LABEL",
        multiple=True,
        help="A status that means censored; repeat for each. By default, 0 or false.",
    ),
    click.option("--cause", metavar="LABEL", help="The cause that is predicted."),
    click.option(
        "--causes",
        metavar="LABEL",
        multiple=True,
        help="A status that ends follow-up for good; repeat for each. Needed if there are several.",
    ),
    _column("--start", "The date on which follow-up starts, in place of --time."),
    _column("--stop", "The date on which it stops; empty while the row is open."),
    click.option("--as-of", metavar="DATE", help="When open rows are censored: YYYY-MM-DD, or a column."),
    click.option(
        "--unit",
        type=click.Choice(["day", "week", "month", "year"]),
        help="Of the horizons, with dates.",
    ),
    click.option("--time-zone", metavar="ZONE", help="Where a zoned timestamp's date is taken. By default, UTC."),
    click.option(
        "--incidence",
        metavar="[MODEL:]HORIZON=COLUMN",
        multiple=True,
        help="Predicted incidence; repeat for each horizon and model. For a column of lists, 12,24=COLUMN. "
        "For long rows, [MODEL:]COLUMN with --horizon-column. For accuracy, MODEL is the cause.",
    ),
    click.option(
        "--survival", metavar="[MODEL:]HORIZON=COLUMN", multiple=True, help="The same, for survival probabilities."
    ),
    click.option(
        "--predictions", metavar="FILE|TABLE", help="Where the predictions are, if not with the outcomes. Needs --id."
    ),
    _column("--id", "Identifies a subject."),
    _column("--horizon-column", "The horizon of a long row."),
    _column("--model-column", "The model that a prediction is from."),
    _column("--cause-column", "The cause that a prediction is for."),
    _column("--by", "Score each group on its own; may be repeated.", multiple=True),
    _column("--weight", "A sampling weight."),
    click.option("--train", metavar="FILE|TABLE", help="Fit the censoring curve on these rows."),
    _column("--censoring-by", "Fit a censoring curve per stratum; may be repeated.", multiple=True),
    click.option("--drop-missing", is_flag=True, help="Leave out subjects with a missing value."),
    click.option(
        "--convention",
        type=click.Choice(["standard", "greenwood", "survfm", "sksurv"]),
        default="standard",
        help="For tied times.",
    ),
    click.option("--dialect", help="For `sql`: duckdb, postgres or spark. `portable` tries an unsupported engine."),
    click.option("--conf-level", type=float, help="Of the intervals, such as 0.95."),
    click.option("--reference", metavar="MODEL", help="The model to compare the others with."),
    click.option("--bins", type=int, help="The number of calibration bins."),
    click.option("--thresholds", type=float, multiple=True, help="A decision threshold; may be repeated."),
    click.option("--delimiter", help="CSV: between fields. By default, whichever of , ; | and tab splits the header."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark, if the numbers don't show it."
    ),
    click.option(
        "--encoding", type=click.Choice(["utf-8", "utf-16", "latin-1"]), default="utf-8", help="CSV: of the text."
    ),
    click.option("--skip", type=click.IntRange(min=0), metavar="N", help="CSV: the lines above the header."),
    click.option("--null", metavar="TEXT", multiple=True, help="CSV: also read this as missing, as in --null=-999."),
    click.option(
        "--date-format", metavar="FORMAT", help="Of dates held as text, such as %d/%m/%Y. By default, year first."
    ),
)

metric_options = _together(
    click.option("--risk", metavar="[MODEL:]COLUMN", multiple=True, help="A risk score, for the concordances and AUC."),
    click.option("--rmst", metavar="[MODEL:]COLUMN", multiple=True, help="A predicted restricted mean time."),
    click.option("--tau", type=float, help="The horizon of a concordance, or of --rmst."),
    click.option(
        "--horizon",
        type=float,
        multiple=True,
        help="For the AUC of --risk, the metrics without predictions, or to pick from --incidence.",
    ),
    click.option(
        "--metrics", metavar="NAME", multiple=True, help="For score and compare: only these; repeat for each."
    ),
    click.option("--no-intervals", is_flag=True, help="Leave out the intervals, which take most of the time."),
    click.option("--weighted", is_flag=True, default=None, help="Weight the accuracy for censoring."),
    click.option("--ipcw/--no-ipcw", default=None, help="Whether compare_concordance uses Uno's C or Harrell's."),
    click.option("--support-threshold", type=float, help="The least G that the RMST error accepts."),
)
