"""Predictions that are matched to subjects on an id, with the repeats and gaps that a join would hide."""

from functools import cached_property

import ibis
from ibis import Table

from survsql.engine.joins import join
from survsql.engine.predicates import is_within
from survsql.engine.series import Series, spread
from survsql.engine.steps import aggregate, stack, step, where
from survsql.engine.values import ZERO, all_of, any_of, negate, only_if, ratio
from survsql.inputs.faults import Fault, Suspects, first_fault
from survsql.inputs.predictions import Block, Predictions
from survsql.inputs.subjects import Subjects


class Matching:
    def __init__(self, subjects: Subjects, predictions: Predictions) -> None:
        self._subjects, self._predictions = subjects, predictions
        self._cohort = cohort = subjects.cohort
        self._dialect = cohort.dialect
        self._causes = 1 if predictions.keyed[0].cause is None else len(predictions.value_names)
        # The cohort's own rows may hold one id in several groups, as with repeated cross-validation.
        self._are_own_rows = all(block.table is cohort.scored.table for block in predictions.keyed)
        self._within = subjects.by_keys if self._are_own_rows else []
        self._rows = step(
            "predictions: A row per subject, model and horizon.",
            stack([self._long_rows(block) for block in predictions.keyed]),
        )
        source = cohort.scored
        self._outcomes = subjects.by_id(
            source, subjects.columns(source), merge=predictions.share_table, within=self._within
        )

    @cached_property
    def slots(self) -> Table:
        """Every model, at every horizon that any row has."""
        rows = self._rows
        named = rows.filter(rows.model.notnull(), rows.horizon.notnull())
        seen = step(
            "slots_seen: The models and horizons that the predictions have.",
            named.select("model", "horizon").distinct(),
        )
        names = self._predictions.model_names
        models = ibis.literal(names).unnest().name("model").as_table() if names else seen.select("model").distinct()
        return step("all_slots: Every model at every horizon.", models.cross_join(seen.select("horizon").distinct()))

    @cached_property
    def subjects(self) -> Table:
        """The subjects with their `id` and `rise`, and the first fault of any of their rows."""
        needed = self.slots.aggregate(n_needed=self.slots.count() * self._causes)
        both = join(self._outcomes, self._found, ["id"], self._dialect, how="left", nullable=self._within)
        both = step(
            "matched: Each subject, with counts of its predictions.",
            both.cross_join(step("slots_needed: How many predictions each subject needs.", needed)),
        )
        mismatches = {
            Fault.NO_PREDICTION: both.n_rows.isnull(),
            Fault.PREDICTION_GAP: both.n_distinct < both.n_needed,
            Fault.REPEATED_PREDICTION: both.n_rows > both.n_distinct,
        }
        mismatch = first_fault(Suspects(mismatches))
        # A row's own fault comes first, because a short list or a missing horizon also leaves a gap.
        fault = both.fault.nullif(0).coalesce(both.row_fault, mismatch).cast("int8")
        subjects = both.mutate(fault=fault, rise=both.rise.coalesce(ZERO))
        return step(
            "subjects: Each subject, with the first fault of any of its rows.",
            subjects.select(*self._outcomes.columns, "rise"),
        )

    def unmatched(self) -> Table | None:
        """One row, with `n_unmatched`: the ids that have predictions and no outcome."""
        if self._are_own_rows:
            return None
        known = self._outcomes.select("id", is_known=True).distinct()
        found = join(self._found, known, ["id"], self._dialect, how="left")
        return step(
            "unmatched: How many ids have predictions but no outcome.",
            found.aggregate(n_unmatched=found.count(where=found.is_known.isnull())),
        )

    def cells(self, subjects: Table) -> Table:
        """`subjects`, a row for each of their models and horizons, with the predictions."""
        rows, names = self._rows, self._predictions.value_names
        keys = [*self._within, "id", "model", "horizon"]
        if self._predictions.keyed[0].cause is None:
            rows = rows.select(*keys, "p")
        else:
            by_cause = {name: rows.p.max(where=rows.cause == k) for k, name in enumerate(names, 1)}
            rows = step("causes_side_by_side: A column of predictions per cause.", aggregate(rows, keys, **by_cause))
        return join(subjects, rows, ["id"], self._dialect, nullable=self._within)

    @cached_property
    def _found(self) -> Table:
        rows, subject = self._rows, [*self._within, "id"]
        # The sign of the covariance of prediction and horizon says whether a curve rises.
        p = rows.p[0] if rows.p.type().is_array() else rows.p
        p = only_if(is_within(p, 1e-60, 1), p)
        curves = aggregate(
            rows,
            [*subject, "model", "cause"],
            n_rows=rows.count(),
            n_distinct=rows.horizon.nunique(),
            row_fault=rows.row_fault.nullif(0).min(),
            rise=ratio((p * rows.horizon).mean() - p.mean() * rows.horizon.mean(), rows.horizon.max()),
        )
        curves = step("curves_found: Counts of each subject's predictions, per model and cause.", curves)
        found = aggregate(
            curves,
            subject,
            n_rows=curves.n_rows.sum(),
            n_distinct=curves.n_distinct.sum(),
            row_fault=curves.row_fault.min(),
            rise=curves.rise.min(),
        )
        return step("predictions_found: The same per subject.", found)

    def _long_rows(self, block: Block) -> Table:
        source = self._cohort.scored
        parallel: dict[str, Series] = {"horizon": block.horizons, "p": block.values["p"]}
        cause = ibis.literal(1) if block.cause is None else block.cause
        columns = {**dict(zip(self._within, source.by, strict=False)), "id": block.id, "cause": cause.cast("int8")}
        faults = self._predictions.faults(block.screen, self._cohort.drop_missing)
        if block.cause is not None:
            faults[Fault.UNKNOWN_CAUSE] = cause == 0
        if block.has_model_series:
            parallel["model"], has_model = block.models, True
        else:
            columns["model"] = block.models
            has_model = columns["model"].notnull()
            faults[Fault.MISSING_PREDICTION] = any_of(faults[Fault.MISSING_PREDICTION], negate(has_model))
        is_plain = all_of(block.cause is None, block.screen.is_plain, has_model)
        rows, fault = where(block.table, source.has_id), first_fault(Suspects(faults, is_plain))
        return spread(rows, {**columns, "row_fault": fault}, parallel, self._dialect)
