"""Weighted sums of a metric's terms, per group, model and horizon, in the shape that is quickest for the input."""

from collections.abc import Mapping, Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine import strategy
from survsql.engine.joins import join
from survsql.engine.predicates import finite_or_zero
from survsql.engine.series import Series, as_array, carry, spread
from survsql.engine.steps import aggregate, columns, fence, stack, step, where
from survsql.engine.values import ONE, Flag, blend, double, indicator, negate, only_if, ratio
from survsql.estimators.cell import Cell, Terms
from survsql.estimators.cell_table import CellTable
from survsql.estimators.columns import Columns
from survsql.inputs.cohort import Cohort
from survsql.inputs.faults import first_fault, first_with_count
from survsql.inputs.predictions import Predictions
from survsql.inputs.sample import Sample, sums_need_checks, without_faults
from survsql.inputs.target import CASE, CENSORED

# Over twice what a row can have of models times horizons.
_KEYS_PER_STRATUM = 2**24


def can_screen(cohort: Cohort, predictions: Predictions) -> bool:
    """Whether the pass that sums the predictions can look for their faults too, so that no other need read them."""
    can_wait = strategy.screens_while_summing(cohort.dialect) and sums_need_checks(cohort) is False
    return can_wait and predictions.are_few_columns


def weighted_sums(cells: CellTable, terms: Terms) -> tuple[Table, Table | None]:
    """Each term times the sampling and censoring weights, per lane; and each group's `late_fault`, if it screens."""
    sample = cells.sample
    assert sample.predictions is not None
    if cells.are_few_columns:
        return _by_column(cells, terms)
    parts = [] if sample.predictions.beside is None else [_by_position(cells, terms)]
    if sample.matching is not None:
        parts.append(
            _by_row(
                cells,
                cells.censoring.at_horizon(
                    step("subjects_by_horizon: A row per subject, model and horizon.", cells.keyed())
                ),
                terms,
            )
        )
    return step("sums: Weighted sums over each lane's cells.", stack(parts)), None


def _of(terms: Terms, cell: Cell) -> dict[str, Value]:
    return {name: term(cell) for name, term in terms.items()}


def _total(cells: CellTable, cell: Cell, term: Value, is_weighted: Flag) -> Value:
    dialect = cells.sample.dialect
    if cells.censoring.rule is not None:
        # An exit weight is infinite only after follow-up has ended, and there is no estimate at such a horizon.
        term = blend(cell.has_left, finite_or_zero(cell.exit_weight), cell.survivor_weight, dialect) * term
    # A row of weight 0 may lie where G is 0, and 0 times infinity is NaN.
    return double((term if is_weighted is False else only_if(cell.v > 0, cell.v * term)).sum())


def _by_row(cells: CellTable, rows: Table, terms: Terms) -> Table:
    cell, is_weighted = cells.cell(rows), cells.sample.cohort.is_weighted
    return aggregate(
        rows, cells.keys, **{x: _total(cells, cell, term, is_weighted) for x, term in _of(terms, cell).items()}
    )


def _by_column(cells: CellTable, terms: Terms) -> tuple[Table, Table | None]:
    sample = cells.sample
    screen = {"late_fault": first_fault(sample.prediction_suspects)} if not sample.screens else {}
    by_column = Columns(cells, **screen)
    if strategy.merges_before_weighing(sample.dialect) and cells.censoring.rule is not None:
        rows = without_faults(by_column.subjects)
        rows = fence(rows.mutate(is_censored=rows.code == CENSORED), sample.dialect, cheap="code")
        each, is_weighted = [_of(terms, cell) for cell in by_column.cells(rows)], True
        rows = by_column.weigh(_merged(sample, rows, each))
        each = [{name: rows[f"{name}_{j}"] for name in at} for j, at in enumerate(each)]
    else:
        rows = by_column.weigh(by_column.subjects)
        each, is_weighted = [_of(terms, cell) for cell in by_column.cells(rows)], sample.cohort.is_weighted
    sums = {
        f"{name}_{j}": _total(cells, cell, term, is_weighted)
        for j, cell in enumerate(by_column.cells(rows, with_predictions=False))
        for name, term in each[j].items()
    }
    sums |= {name: first_with_count(rows[name]) for name in screen}
    wide = step(
        "sums_side_by_side: The weighted sums, with a column per horizon.", aggregate(rows, sample.group_keys, **sums)
    )
    rows = by_column.as_rows(wide, [{name: wide[f"{name}_{j}"] for name in at} for j, at in enumerate(each)])
    return step("sums: Weighted sums over each lane's cells.", rows), wide.select(
        *sample.group_keys, *screen
    ) if screen else None


def _merged(sample: Sample, rows: Table, each: Sequence[Mapping[str, Value]]) -> Table:
    """Subjects who left at the same time, both censored or neither, weigh alike, so one with their mean terms does."""
    is_weighted = sample.cohort.is_weighted is not False
    v = rows.v.sum() if is_weighted else double(rows.count())
    means = {
        f"{name}_{j}": ratio((rows.v * term if is_weighted else term).sum(), v)
        for j, at in enumerate(each)
        for name, term in at.items()
    }
    keys = [*sample.subjects.by_keys, *sample.subjects.strata_keys, "time", "is_censored"]
    merged = step("merged_subjects: Mean terms of the subjects who left alike.", aggregate(rows, keys, v=v, **means))
    # The terms have told the causes apart; the weights need only know who was censored.
    return merged.mutate(code=ibis.ifelse(merged.is_censored, CENSORED, CASE))


def _by_position(cells: CellTable, terms: Terms) -> Table:
    """Unnest, and group by one number. The survivors' weight comes in afterwards, so no join sees every cell."""
    sample = cells.sample
    rows = _keyed_cells(cells)
    cell = cells.cell(rows)
    key, mass = rows.stratum + rows.position, rows.v
    if cells.censoring.rule is not None:
        key, mass = key + indicator(cell.has_left), blend(cell.has_left, rows.exit_mass, rows.v, sample.dialect)
    sums = {name: (mass * term).sum() for name, term in _of(terms, cell).items()}
    rows = step(
        "sums_by_key: Sums per stratum and horizon, of those who have left and of those who have not.",
        rows.aggregate(by=key.name("key"), **sums),
    )

    stratum = dict.fromkeys(sample.finest_keys, (rows.key / _KEYS_PER_STRATUM).floor())
    rows = rows.mutate(**stratum, position=rows.key % _KEYS_PER_STRATUM - rows.key % 2)
    rows = join(rows, _slots_by_position(sample), ["position"], sample.dialect)
    if sample.pooled_keys and sample.group_keys:
        rows = sample.with_strata(rows, *sample.group_keys)
    if cells.censoring.rule is not None:
        rows = cells.censoring.at_horizon(rows)
        rows = rows.mutate(
            **{x: ibis.ifelse((rows.key % 2 == 0) & (rows[x] != 0), rows.survivor_weight, ONE) * rows[x] for x in sums}
        )
    return aggregate(rows, cells.keys, **{name: rows[name].sum() for name in sums})


def _keyed_cells(cells: CellTable) -> Table:
    """A row per cell. Its `stratum` and `position` add up to an even number that tells them both."""
    sample, block = cells.sample, cells.sample.block
    carried, read = carry({"t": sample.cohort.row_on_time_scale(block.horizons), **block.values})
    rows = cells.censoring.weigh(sample.beside(carried, checked=sample.sums_need_checks))
    if sample.slots is not None and sample.slots.summary is not None:
        # There are no slots if the horizons are refused, and then there is no work either.
        rows = rows.cross_join(sample.slots.table.select(has_slots=True).limit(1))
    rows = rows.mutate(
        stratum=rows[sample.finest_keys[0]] * _KEYS_PER_STRATUM if sample.finest_keys else 0,
        exit_mass=rows.v if cells.censoring.rule is None else rows.v * finite_or_zero(rows.exit_weight),
    )
    rows = step("weighted_subjects: Each subject, with its censoring weight.", rows)
    own, parallel = columns(rows, ["stratum", "time", "code", "v", "exit_mass"]), read(rows)
    parallel["position"] = _positions(parallel["t"])
    return step(
        "subjects_by_horizon: A row per subject, model and horizon.", spread(rows, own, parallel, sample.dialect)
    )


def _positions(horizons: Series) -> Series:
    if isinstance(horizons, list):
        return [ibis.literal(2 * j) for j in range(len(horizons))]
    return ibis.range(0, 2 * horizons.length(), 2)


def _slots_by_position(sample: Sample) -> Table:
    """Every row has the same lists, or the input is refused."""
    block, has_id = sample.block, sample.cohort.scored.has_id
    models = as_array(block.models) if block.has_model_series else block.models
    first = where(block.table, has_id is True or negate(has_id)).select(horizon=as_array(block.horizons), model=models)
    first = step("first_row: The horizons of one row, which all rows share.", first.limit(1))
    parallel, fixed = {"horizon": first.horizon, "position": _positions(first.horizon)}, {"model": first.model}
    if block.has_model_series:
        parallel["model"] = fixed.pop("model")
    return step(
        "slots_by_position: The model and horizon at each position in the lists.",
        spread(first, fixed, parallel, sample.dialect),
    )
