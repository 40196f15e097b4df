"""Weighted sums of a metric's terms, per group, model and horizon, in the shape that is quickest for the input."""

from collections.abc import Mapping, Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join
from survsql.engine.predicates import finite_or_zero
from survsql.engine.series import Series, as_array, carry, spread
from survsql.engine.steps import aggregate, columns, fence, stack, step, where
from survsql.engine.values import ONE, Flag, blend, double, indicator, negate, only_if, ratio
from survsql.estimators.cells import Cell, Cells, Terms
from survsql.estimators.columns import Columns
from survsql.estimators.sweep import Sweep
from survsql.inputs.faults import first_fault, first_with_count
from survsql.inputs.study import Study, without_faults
from survsql.inputs.target import CASE, CENSORED

# Over twice what a row can have of models times horizons.
_KEYS_PER_STRATUM = 2**24


def weighted_sums(cells: Cells, terms: Terms) -> Table:
    """Each term times the sampling weight, and times the censoring weight if `cells` have a rule."""
    study = cells.study
    assert study.predictions is not None
    if isinstance(study, Sweep):
        assert terms is study.terms
        return study.sums
    if cells.is_shared:
        return step("sums", _by_row(cells, cells.table, terms))
    if study.predictions.are_few_columns:
        return step("sums", _by_column(cells, terms))
    parts = [] if study.predictions.beside is None else [_by_position(cells, terms)]
    if study.matching is not None:
        parts.append(_by_row(cells, cells.with_horizons(step("subjects_by_horizon", cells.keyed())), terms))
    return step("sums", stack(parts))


def _total(cells: Cells, cell: Cell, term: Value, is_weighted: Flag) -> Value:
    dialect = cells.study.dialect
    if cells.rule is not None:
        # An exit weight is infinite only after follow-up has ended, and there is no estimate at such a horizon.
        term = blend(cell.has_left, finite_or_zero(cell.exit_weight), cell.survivor_weight, dialect) * term
    # A row of weight 0 may lie where G is 0, and 0 times infinity is NaN.
    return double((term if is_weighted is False else only_if(cell.v > 0, cell.v * term)).sum())


def _by_row(cells: Cells, rows: Table, terms: Terms) -> Table:
    cell, is_weighted = cells.cell(rows), cells.study.cohort.is_weighted
    return aggregate(rows, cells.keys, **{x: _total(cells, cell, term, is_weighted) for x, term in terms(cell).items()})


def _by_column(cells: Cells, terms: Terms) -> Table:
    study = cells.study
    screen = {"late_fault": first_fault(study.prediction_suspects)} if study.screens_while_scoring else {}
    by_column = Columns(cells, **screen)
    if study.dialect.aggregates_first and cells.rule is not None:
        rows = without_faults(by_column.subjects)
        rows = fence(rows.mutate(is_censored=rows.code == CENSORED), study.dialect, cheap="code")
        each, is_weighted = list(map(terms, by_column.cells(rows))), True
        rows = by_column.weigh(_merged(study, rows, each))
        each = [{name: rows[f"{name}_{j}"] for name in at} for j, at in enumerate(each)]
    else:
        rows = by_column.weigh(by_column.subjects)
        each, is_weighted = list(map(terms, by_column.cells(rows))), study.cohort.is_weighted
    sums = {
        f"{name}_{j}": _total(cells, cell, term, is_weighted)
        for j, cell in enumerate(by_column.cells(rows, with_predictions=False))
        for name, term in each[j].items()
    }
    sums |= {name: first_with_count(rows[name]) for name in screen}
    wide = step("sums_side_by_side", aggregate(rows, study.group_keys, **sums))
    if screen:
        study.late_faults = wide.select(*study.group_keys, *screen)
    return by_column.as_rows(wide, [{name: wide[f"{name}_{j}"] for name in at} for j, at in enumerate(each)])


def _merged(study: Study, rows: Table, each: Sequence[Mapping[str, Value]]) -> Table:
    """Subjects who left at the same time, both censored or neither, weigh alike, so one with their mean terms does."""
    is_weighted = study.cohort.is_weighted is not False
    v = rows.v.sum() if is_weighted else double(rows.count())
    means = {
        f"{name}_{j}": ratio((rows.v * term if is_weighted else term).sum(), v)
        for j, at in enumerate(each)
        for name, term in at.items()
    }
    keys = [*study.subjects.by_keys, *study.subjects.strata_keys, "time", "is_censored"]
    merged = step("merged_subjects", aggregate(rows, keys, v=v, **means))
    # The terms have told the causes apart; the weights need only know who was censored.
    return merged.mutate(code=ibis.ifelse(merged.is_censored, CENSORED, CASE))


def _by_position(cells: Cells, terms: Terms) -> Table:
    """Unnest, and group by one number. The survivors' weight comes in afterwards, so no join sees every cell."""
    study = cells.study
    rows = _keyed_cells(cells)
    cell = cells.cell(rows)
    key, mass = rows.stratum + rows.position, rows.v
    if cells.rule is not None:
        key, mass = key + indicator(cell.has_left), blend(cell.has_left, rows.exit_mass, rows.v, study.dialect)
    sums = {name: (mass * term).sum() for name, term in terms(cell).items()}
    rows = step("sums_by_key", rows.aggregate(by=key.name("key"), **sums))

    stratum = dict.fromkeys(study.finest_keys, (rows.key / _KEYS_PER_STRATUM).floor())
    rows = rows.mutate(**stratum, position=rows.key % _KEYS_PER_STRATUM - rows.key % 2)
    rows = join(rows, _slots_by_position(study), ["position"], study.dialect)
    if study.pooled_keys and study.group_keys:
        rows = study.with_strata(rows, *study.group_keys)
    if cells.rule is not None:
        rows = cells.with_horizons(rows)
        rows = rows.mutate(
            **{x: ibis.ifelse((rows.key % 2 == 0) & (rows[x] != 0), rows.survivor_weight, ONE) * rows[x] for x in sums}
        )
    return aggregate(rows, cells.keys, **{name: rows[name].sum() for name in sums})


def _keyed_cells(cells: Cells) -> Table:
    """A row per cell. Its `stratum` and `position` add up to an even number that tells them both."""
    study, block = cells.study, cells.study.block
    carried, read = carry({"t": study.cohort.row_on_time_scale(block.horizons), **block.values})
    rows = cells.weigh(study.beside(carried, checked=study.sums_need_checks))
    if study.slots is not None and study.slots.summary is not None:
        # There are no slots if the horizons are refused, and then there is no work either.
        rows = rows.cross_join(study.slots.table.select(has_slots=True).limit(1))
    rows = rows.mutate(
        stratum=rows[study.finest_keys[0]] * _KEYS_PER_STRATUM if study.finest_keys else 0,
        exit_mass=rows.v if cells.rule is None else rows.v * finite_or_zero(rows.exit_weight),
    )
    rows = step("weighted_subjects", rows)
    own, parallel = columns(rows, ["stratum", "time", "code", "v", "exit_mass"]), read(rows)
    parallel["position"] = _positions(parallel["t"])
    return step("subjects_by_horizon", spread(rows, own, parallel, study.dialect))


def _positions(horizons: Series) -> Series:
    if isinstance(horizons, list):
        return [ibis.literal(2 * j) for j in range(len(horizons))]
    return ibis.range(0, 2 * horizons.length(), 2)


def _slots_by_position(study: Study) -> Table:
    """Every row has the same lists, or the input is refused."""
    block, has_id = study.block, study.cohort.scored.has_id
    models = as_array(block.models) if block.has_model_series else block.models
    first = where(block.table, has_id is True or negate(has_id)).select(horizon=as_array(block.horizons), model=models)
    first = step("first_row", first.limit(1))
    parallel, fixed = {"horizon": first.horizon, "position": _positions(first.horizon)}, {"model": first.model}
    if block.has_model_series:
        parallel["model"] = fixed.pop("model")
    return step("slots_by_position", spread(first, fixed, parallel, study.dialect))
