"""The models and horizons to score. When they come from the data or a macro's caller, they are checked here."""

from dataclasses import dataclass
from typing import Any

import ibis
from ibis import Table

from survsql.engine.predicates import is_finite
from survsql.engine.series import listed, spread
from survsql.engine.steps import stack, step, where
from survsql.engine.values import Flag, is_expression, negate
from survsql.inputs.cohort import Cohort
from survsql.inputs.horizons import MOST_HORIZONS, horizon_series
from survsql.inputs.matching import Matching
from survsql.inputs.predictions import MARGINAL_MODEL, Predictions
from survsql.inputs.problems import Check


@dataclass(frozen=True)
class Slots:
    # `horizon`, `t` (the horizon on the time column's scale), and `model` where there are predictions.
    table: Table
    # One row for `slot_checks`, unless the horizons were checked when the query was built.
    summary: Table | None = None


def horizon_slots(cohort: Cohort, horizons: Any) -> Slots:
    return _slots(cohort, listed("horizon", horizon_series(horizons)), are_checked=not is_expression(horizons))


def prediction_slots(cohort: Cohort, predictions: Predictions, matching: Matching | None) -> Slots:
    if predictions.horizons is not None and predictions.model_names is not None:
        horizons, names = listed("horizon", predictions.horizons), predictions.model_names
        if len(names) == 1:
            return _slots(cohort, horizons.mutate(model=ibis.literal(names[0])), are_checked=True)
        return _slots(cohort, listed("model", ibis.literal(names)).cross_join(horizons), are_checked=True)

    parts = [] if matching is None else [matching.slots]
    if (block := predictions.beside) is not None:
        lists = where(block.table, negate(cohort.scored.has_id)).select(model=block.models, horizon=block.horizons)
        # Without an id, all rows must have the same list. Two are enough to show that they don't.
        lists = step("horizon_lists: The lists of horizons that the rows have.", lists.distinct().limit(2))
        parallel = {name: lists[name] for name in ("horizon", "model") if lists[name].type().is_array()}
        kept = {} if "model" in parallel else {"model": lists.model}
        listed_slots = spread(lists, {**kept, "n_lists": lists.count().over()}, parallel, cohort.dialect)
        listed_slots = listed_slots.filter(listed_slots.model.notnull())
        parts = [listed_slots, *(part.mutate(n_lists=1) for part in parts)]
    return _slots(
        cohort,
        step("slots_given: The models and horizons that were given.", stack(parts)),
        are_checked=predictions.are_checked,
        may_be_infinite=predictions.may_be_infinite,
    )


def _slots(cohort: Cohort, slots: Table, *, are_checked: bool, may_be_infinite: bool = False) -> Slots:
    summary = None
    if not are_checked:
        n_models = slots.model.nunique() if "model" in slots.columns else 1
        summary = slots.aggregate(
            n_horizons=slots.horizon.nunique(),
            n_invalid=slots.count(where=not may_be_infinite and ~(is_finite(slots.horizon) & (slots.horizon >= 0))),
            n_repeated=slots.count() - slots.horizon.nunique() * n_models,
            n_reserved=slots.count(where="model" in slots.columns and slots.model == MARGINAL_MODEL),
            n_lists=slots.n_lists.max() if "n_lists" in slots.columns else slots.count().clip(0, 1),
        )
        summary = step("slot_summary: One row on the horizons, for the checks.", summary)
        slots = slots.cross_join(summary.select(are_valid=~_any_fails(summary)))
        slots = slots.filter(slots.are_valid)
    keys = [name for name in ("model", "horizon") if name in slots.columns]
    return Slots(
        step("slots: The models and horizons to score.", slots.select(*keys, t=cohort.on_time_scale(slots.horizon))),
        summary,
    )


def _any_fails(summary: Table) -> Flag:
    return ibis.or_(*(check.fails for check in slot_checks(summary))).coalesce(True)


def slot_checks(summary: Table) -> list[Check]:
    failures = [
        (summary.n_lists > 1, "The horizons differ from row to row. For long rows, say which column is the id."),
        (summary.n_invalid > 0, "A horizon is missing, negative or infinite. Give finite times from 0 up."),
        (summary.n_horizons > MOST_HORIZONS, f"There are over {MOST_HORIZONS} horizons. Score fewer at a time."),
        (summary.n_repeated > 0, "A horizon is repeated. Give each once."),
    ]
    reserved = Check(
        summary.n_reserved > 0, "invalid_argument", f"Rename the model {MARGINAL_MODEL!r}: that is the built-in one."
    )
    return [*(Check(fails, "invalid_horizon", message) for fails, message in failures), reserved]
