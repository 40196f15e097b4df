"""The options that `score`, `report` and `sql` share, and the TOML file that can hold them."""

import difflib
import tomllib
from collections.abc import Callable
from typing import Any

import click

type Decorator = Callable[[Any], Any]


def _load_spec(context: click.Context, _: click.Parameter, path: str | None) -> None:
    """The file's values become defaults, so the command line overrides them."""
    if path is None:
        return
    try:
        with open(path, encoding="utf-8-sig") as file:
            spec = tomllib.loads(file.read())
    except ValueError as error:
        raise click.BadParameter(f"{path} is not valid TOML in UTF-8: {error}") from None
    group = context.find_root().command
    commands = group.commands.values() if isinstance(group, click.Group) else ()
    known = {str(parameter.name) for command in commands for parameter in command.params}
    own = {parameter.name: parameter for parameter in context.command.params}
    defaults = {}
    for key, value in spec.items():
        name = key.replace("-", "_")
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            raise click.BadParameter(
                f"{path} has no use for {key!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else "")
            )
        if name in own:
            values = _as_arguments(value)
            if not own[name].multiple and len(values) != 1:
                raise click.BadParameter(f"In {path}, {key} takes one value.")
            defaults[name] = values if own[name].multiple else values[0]
    context.default_map = defaults


def _as_arguments(value: Any) -> list[str]:
    """`{12 = "p12"}` is 12=p12, and `{champion = {12 = "p12"}}` is champion:12=p12."""
    if isinstance(value, dict):
        return [
            f"{key}{':' if isinstance(each, dict) else '='}{text}"
            for key, each in value.items()
            for text in _as_arguments(each)
        ]
    return [text for each in value for text in _as_arguments(each)] if isinstance(value, list) else [str(value)]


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
        callback=_load_spec,
        is_eager=True,
        expose_value=False,
        help="A TOML file of these options.",
    ),
    click.option("--table", metavar="NAME", help="The outcomes' table or view, if SOURCE is a database."),
    _column("--time", "Time to the event or to censoring."),
    _column("--status", "What happened then. A comparison such as 'status != 0' pools causes."),
    click.option("--censored", metavar="LABEL", help="The status that means censored. By default, 0 or false."),
    click.option("--cause", metavar="LABEL", help="The cause that is predicted."),
    click.option("--causes", metavar="LABEL", multiple=True, help="Declare a cause; repeat for each."),
    _column("--start", "The date on which follow-up starts, in place of --time."),
    _column("--stop", "The date on which it stops; empty while the row is open."),
    click.option("--as-of", metavar="DATE", help="When open rows are censored: YYYY-MM-DD, or a column."),
    click.option(
        "--unit",
        type=click.Choice(["day", "week", "month", "year"]),
        help="Of the horizons, with dates.",
    ),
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
    click.option("--conf-level", type=float, help="Of the intervals, such as 0.95."),
    click.option("--reference", metavar="MODEL", help="The model to compare the others with."),
    click.option("--bins", type=int, help="The number of calibration bins."),
    click.option("--thresholds", type=float, multiple=True, help="A decision threshold; may be repeated."),
    click.option("--delimiter", help="CSV: between fields. By default, detected."),
    click.option("--decimal", type=click.Choice([".", ","]), default=".", help="CSV: the decimal separator."),
    click.option(
        "--encoding", type=click.Choice(["utf-8", "utf-16", "latin-1"]), default="utf-8", help="CSV: of the text."
    ),
    click.option("--skip", type=click.IntRange(min=0), metavar="N", help="CSV: the lines above the header."),
    click.option("--null", metavar="TEXT", multiple=True, help="CSV: also read this as missing, as in --null NA."),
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
    click.option("--no-intervals", is_flag=True, help="Leave out the intervals, which take most of the time."),
    click.option("--weighted", is_flag=True, default=None, help="Weight the accuracy for censoring."),
    click.option("--ipcw/--no-ipcw", default=None, help="Whether compare_concordance uses Uno's C or Harrell's."),
    click.option("--support-threshold", type=float, help="The least G that the RMST error accepts."),
)
