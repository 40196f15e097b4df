"""No option is ignored. One that has no effect is refused, or noted if it comes from a spec that commands share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from click.core import ParameterSource

from survsql.catalogue import METRICS
from survsql.declaration import TAKE_TAU, Metric
from survsql.errors import InputError

_OF_CURVES = {"incidence", "survival"}
_OF_PREDICTIONS = {"predictions", "model_column", "cause_column"}
_OF_METRICS = {
    *(name for metric in METRICS.values() for name in metric.options),
    *_OF_CURVES,
    *_OF_PREDICTIONS,
    *("risk", "rmst", "tau", "horizon", "horizon_column", "train"),
}
OF_CSV = ("delimiter", "decimal", "encoding", "skip", "null")


def column_option(metric: Metric, given: Mapping[str, Any]) -> str | None:
    """--risk or --rmst, if the metric gets its predictions from that one."""
    name = "rmst" if metric.takes_times else "risk"
    return name if metric.takes_predictions and metric.kind != "probability" and given.get(name) else None


def _read_by(metric: Metric, given: Mapping[str, Any]) -> set[str]:
    read = (
        set(metric.options)
        | ({"tau"} if metric.takes in TAKE_TAU else set())
        | ({"train"} if metric.uses_train else set())
    )
    if metric.takes == "nothing":
        return read
    if not metric.takes_predictions:
        return read | ({"horizon"} if given["horizon"] or metric.takes == "optional_horizons" else _OF_CURVES)
    if column := column_option(metric, given):
        return read | _OF_PREDICTIONS | {column} | ({"horizon"} if metric.takes == "marker" else set())
    return read | _OF_PREDICTIONS | _OF_CURVES | {"horizon", "horizon_column"}


def effective(given: Mapping[str, Any], metrics: Sequence[Metric]) -> dict[str, Any]:
    """The options that these metrics use."""
    unread = sorted(_OF_METRICS.difference(*(_read_by(metric, given) for metric in metrics)))
    no_effect(unread, f"on {' or '.join(metric.name for metric in metrics)}")
    if not given["start"]:
        no_effect(["unit", "time_zone", "date_format"], "without --start and --stop")
    if given.get("no_intervals"):
        no_effect(["conf_level"], "with --no-intervals")
    return {name: (() if isinstance(x, tuple) else None) if name in unread else x for name, x in given.items()}


def no_effect(names: Iterable[str], when: str) -> None:
    """`when` completes the sentence "The option has no effect"."""
    context = click.get_current_context()
    for name in names:
        source = context.get_parameter_source(name)
        if source == ParameterSource.COMMANDLINE:
            raise InputError(f"--{name.replace('_', '-')} has no effect {when}. Leave it out.")
        if source == ParameterSource.DEFAULT_MAP:
            click.echo(f"Note: {name} in the spec has no effect {when}.", err=True)
