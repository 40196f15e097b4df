"""From `Curves`, which name columns, to `Predictions`, which hold them."""

import math
import operator
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine import series
from survsql.engine.series import Series
from survsql.engine.spellings import as_text
from survsql.engine.steps import where
from survsql.engine.values import Flag, all_of, any_of, combine, double, doubles, text
from survsql.errors import InputError
from survsql.inputs.cohort import Cohort, checked_cohort
from survsql.inputs.columns import Column, check_comparable, resolve, resolve_number
from survsql.inputs.curves import Curves
from survsql.inputs.horizons import checked_horizons
from survsql.inputs.labels import FixedLabels, Labels, Status, label_key, resolve_status
from survsql.inputs.predictions import DEFAULT_MODEL, MARGINAL_MODEL, Block, Kind, Predictions, Screen, screen

# Up to here a list is read as a column per element. That is quicker than unnesting it, but slower to plan.
_MOST_ELEMENTS = 20


def at_times(prediction: Any, horizons: Any, argument: str = "horizons") -> Any:
    """A column as curves that have it at each of `horizons`; no horizon at all is an infinite one."""
    if isinstance(prediction, Predictions):
        return prediction
    if isinstance(prediction, Mapping):
        return {name: at_times(each, horizons, argument) for name, each in prediction.items()}
    if isinstance(prediction, Curves):
        if horizons is not None and prediction.fixed_times != checked_horizons(horizons, argument):
            return _only_at(prediction, checked_horizons(horizons, argument), argument)
        return prediction
    times = (math.inf,) if horizons is None else checked_horizons(horizons, argument)
    return Curves("wide", (prediction,) * len(times), times)


def _only_at(curves: Curves, wanted: tuple[float, ...], argument: str) -> Curves:
    times = curves.fixed_times
    if times is None:
        raise InputError(f"Long rows are scored at the horizons they have. Filter them, and leave {argument} out.")
    if absent := [time for time in wanted if time not in times]:
        raise InputError(f"{argument} has {absent[0]:g}, but the curves are at {list(times)}.", "invalid_horizon")
    positions = [times.index(time) for time in wanted]
    if curves.layout == "wide":
        return replace(curves, columns=tuple(curves.columns[j] for j in positions), times=wanted)
    raise InputError(f"An array is scored at all of its times. Leave {argument} out.")


def bind_models(cohort: Cohort, models: Any, kind: Kind, cause: Labels) -> Predictions:
    """`models` is one `Curves`, or a mapping of names to them."""
    if isinstance(models, Predictions):
        return models
    checked_cohort(cohort)
    named = dict(models) if isinstance(models, Mapping) else {DEFAULT_MODEL: models}
    if not named:
        raise InputError("There are no models to score.")
    if len({str(name) for name in named} - {MARGINAL_MODEL}) < len(named):
        raise InputError(f"Models need different names, and {MARGINAL_MODEL!r} is taken by the built-in one.")
    every = [_curves(curves) for curves in named.values()]
    blocks = [
        _block(cohort, _for_cause(cohort, curves, cause), kind, "p", str(name))
        for name, curves in zip(named, every, strict=True)
    ]
    from_data = any(curves.model is not None for curves in every)
    if from_data and len(every) > 1:
        raise InputError("Curves with a `model` column already name their models. Pass them on their own.")
    return _assemble(cohort, every, blocks, kind, None if from_data else [str(name) for name in named])


def bind_causes(cohort: Cohort, by_cause: Any) -> Predictions:
    """One model's curves for every cause: by label, listed in order, or one `Curves` with a `cause` column."""
    if isinstance(by_cause, Predictions):
        return by_cause
    declared = cohort.causes
    assert isinstance(declared, FixedLabels)
    if isinstance(by_cause, Curves) and by_cause.cause is not None:
        if not declared.given:
            raise InputError("With a cause column in the curves, declare the Cohort's `causes`.")
        labels = declared
    else:
        if not isinstance(by_cause, Mapping):
            listed = list(by_cause) if isinstance(by_cause, list | tuple) else [by_cause]
            by_cause = dict(zip(declared.labels if declared.count == len(listed) else count(1), listed, strict=False))
        labels = _in_class_order(list(by_cause), declared)
    names = [f"p{k}" for k in range(1, len(labels.labels) + 1)]
    if isinstance(by_cause, Curves):
        every, block = [by_cause], _block(cohort, by_cause, "probability", "p", DEFAULT_MODEL)
        blocks = [replace(block, cause=labels.position(_cause_of(block.table, by_cause)))]
    else:
        every = [_curves(by_cause[label]) for label in labels.labels]
        keyed = any(curves.needs_id for curves in every)
        blocks = [
            replace(
                _block(
                    cohort,
                    _for_cause(cohort, curves, FixedLabels([label])),
                    "probability",
                    "p" if keyed else name,
                    DEFAULT_MODEL,
                ),
                cause=ibis.literal(k),
            )
            for k, (name, label, curves) in enumerate(zip(names, labels.labels, every, strict=True), 1)
        ]
    models = None if any(curves.model is not None for curves in every) else [DEFAULT_MODEL]
    return replace(_assemble(cohort, every, blocks, "probability", models), value_names=names, causes=labels)


def _in_class_order(given: list[Any], declared: FixedLabels) -> FixedLabels:
    labels = FixedLabels(given, "curves")
    if not given:
        raise InputError("There are no curves to score.")
    if not declared.given:
        return FixedLabels(sorted(given, key=label_key)) if labels.are_numbers else labels
    if set(labels.keys) != set(declared.keys):
        raise InputError(
            f"Expected a curve for each of the {declared.count} causes ({declared.shown}), but got {labels.count} "
            f"({labels.shown}). Leave out any survival curve.",
            "cause_without_prediction",
        )
    return FixedLabels(sorted(given, key=lambda label: declared.keys.index(label_key(label))))


def _for_cause(cohort: Cohort, curves: Curves, cause: Labels) -> Curves:
    if curves.cause is None:
        return curves
    if not cause.given:
        raise InputError("The curves have a cause column, so say which `cause` to score.")
    table = cohort.scored.table if curves.table is None else curves.table
    return replace(curves, table=where(table, cause.holds(_cause_of(table, curves))))


def _cause_of(table: Table, curves: Curves) -> Status:
    return resolve_status(table, curves.cause, "cause", "the predictions' table")


def _curves(curves: Any) -> Curves:
    if not isinstance(curves, Curves):
        raise InputError(f"Expected Curves, such as Curves.wide({{12: 'p12'}}), not {type(curves).__name__}.")
    return curves


def _assemble(
    cohort: Cohort, every: list[Curves], blocks: list[Block], kind: Kind, model_names: list[str] | None
) -> Predictions:
    known = {curves.fixed_times for curves in every} - {None}
    keyed = any(curves.needs_id for curves in every)
    if len({frozenset(times or ()) for times in known}) > 1 or (len(known) > 1 and blocks[0].cause is not None):
        raise InputError(f"All curves must have the same horizons, but they have {' and '.join(map(str, known))}.")
    if keyed and cohort.id is None:
        raise InputError("These predictions are matched to outcomes by subject, so the Cohort needs `id`.")
    first = every[0]
    horizons = None if any(curves.layout == "long" for curves in every) else blocks[0].horizons
    times = first.fixed_times
    return Predictions(
        kind,
        beside=None if keyed else _side_by_side(blocks),
        keyed=blocks if keyed else [],
        name=", ".join(dict.fromkeys(curves.name for curves in every)),
        model_names=model_names,
        horizons=horizons,
        last_horizon=None if horizons is None or times is None else double(max(times)),
        fixed_times=None if horizons is None else times,
        are_checked=horizons is not None,
        is_survival=any(curves.survival for curves in every),
        is_all_survival=all(curves.survival for curves in every),
        share_table=any(curves.table is None and curves.needs_id for curves in every),
    )


def _side_by_side(blocks: list[Block]) -> Block:
    """Blocks of one table as one: models end to end, causes in parallel."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    screens = [block.screen for block in blocks]
    screen = Screen(
        any_of(*(each.missing for each in screens)),
        ibis.least(*(each.lowest for each in screens)),
        ibis.greatest(*(each.highest for each in screens)),
        any_of(*(each.wrong_length for each in screens)),
        ibis.least(*(each.rise for each in screens)),
        all_of(*(each.is_plain for each in screens)),
    )
    if first.cause is not None:
        return replace(first, values=combine(operator.or_, [block.values for block in blocks]), screen=screen)
    models = [
        [block.models] * len(block.horizons)
        if isinstance(block.horizons, list)
        else ibis.array([block.models]).repeat(block.horizons.length())
        for block in blocks
    ]
    return replace(
        first,
        horizons=series.concatenate([block.horizons for block in blocks]),
        values={"p": series.concatenate([block.values["p"] for block in blocks])},
        models=series.concatenate(models),
        screen=screen,
    )


def _block(cohort: Cohort, curves: Curves, kind: Kind, name: str, model: str) -> Block:
    table = cohort.scored.table if curves.table is None else curves.table
    place = "the table" if curves.table is None else "the predictions' table"
    values: Series
    wrong_length: Flag = False
    if curves.layout == "array":
        array, n = _array(table, curves.columns[0], place), len(curves.times)
        wrong_length = series.has_other_length(array, n, cohort.dialect)
        if n <= _MOST_ELEMENTS and not curves.needs_id and not curves.are_few:
            values = list(map(double, series.elements(array, n, cohort.dialect)))
        else:
            values = array.cast("array<float64>")
    else:
        values = [resolve_number(table, column, "prediction", place) for column in curves.columns]
    if curves.survival:
        values = [1 - each for each in values] if isinstance(values, list) else values.map(lambda each: 1 - each)

    horizons: Series
    if curves.layout == "long":
        horizons = [_horizon_column(table, curves.times, place)]
    else:
        horizons = list(map(double, curves.times)) if isinstance(values, list) else doubles(curves.times)
    return Block(
        table,
        horizons,
        {name: values},
        screen(values, wrong_length, curves.fixed_times, kind, cohort.dialect),
        text(model) if curves.model is None else as_text(resolve(table, curves.model, "model", place)),
        _id(cohort, table, place),
    )


def _horizon_column(table: Table, column: Column, place: str) -> Value:
    """By way of text, a float32's 2.3 becomes 2.3, and not a little less."""
    number = resolve_number(table, column, "The curves' time", place)
    given = resolve(table, column, "The curves' time", place)
    return double(given.cast("string")) if given.type().is_float32() else number


def _id(cohort: Cohort, table: Table, place: str) -> Value | None:
    if cohort.id is None:
        return None
    theirs = resolve(table, cohort.id, "id", place)
    check_comparable(cohort.scored.id, theirs, place)
    return theirs


def _array(table: Table, column: Column, place: str) -> Value:
    array = resolve(table, column, "prediction", place)
    if not (array.type().is_array() and array.type().value_type.is_numeric()):
        raise InputError(f"Curves.array needs a list of numbers, but {array.get_name()} is {array.type()}.")
    return array
