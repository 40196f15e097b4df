"""From estimates, which are formulas, to the tables that evaluate them. Only this chooses how a sum is laid out."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ibis import Table
from ibis.expr.types import Value

from survsql.censoring.conventions import Rule
from survsql.censoring.kaplan_meier import KaplanMeier
from survsql.censoring.none import NoCensoring
from survsql.engine import strategy
from survsql.engine.graphs import identity
from survsql.engine.joins import as_lookup, join
from survsql.engine.predicates import finite_or_zero
from survsql.engine.steps import branch, stack, step, where
from survsql.engine.values import ZERO, Flag, Text, all_of, any_of, combine, double, only_if, ratio, text
from survsql.estimators import placements
from survsql.estimators.aalen_johansen import marginal_incidence
from survsql.estimators.cell_table import CellTable
from survsql.estimators.cells import (
    GROUP,
    HORIZON,
    MARGINAL,
    Pairs,
    PairTotals,
    Placements,
    Ranking,
    Sum,
    Summary,
    case_indicator,
)
from survsql.estimators.concordance import PairTable
from survsql.estimators.estimate import Estimate, Total
from survsql.estimators.sums import can_screen, weighted_sums
from survsql.estimators.variance import errors_of_means, errors_of_pairs
from survsql.inputs.cohort import Cohort
from survsql.inputs.predictions import Predictions
from survsql.inputs.sample import Sample
from survsql.inputs.target import Target

# The totals that are computed together.
_FIELDS: dict[type, Sequence[str]] = {Placements: Ranking._fields, Pairs: PairTotals._fields}


@dataclass(frozen=True)
class Reference:
    """What the models are compared with. Unless it `is_a_model` of the user's, the estimates have it taken off."""

    model: Text
    is_a_model: Flag
    when_unknown: str


def is_weighted(estimate: Estimate) -> Flag:
    """Whether it needs the censoring weights."""
    statistics = [statistic for statistic, _ in estimate.all_needs if not isinstance(statistic, str)]
    return any_of(*(getattr(statistic, "is_weighted", True) for statistic in statistics))


class Plan:
    """Estimates share their sums, their sorts and their pass over the influences.

    Each comes with a flag for whether it is wanted, which is an expression in a macro.
    """

    def __init__(
        self,
        cohort: Cohort,
        target: Target,
        predictions: Predictions,
        rule: Rule,
        estimates: Sequence[tuple[Estimate, Flag]],
        *,
        with_errors: Flag,
        reference: Reference | None,
    ) -> None:
        self._estimates, self._with_errors, self._reference = [x for x, _ in estimates], with_errors, reference
        self._names: dict[Total, str] = {}
        self._is_wanted: dict[Any, Flag] = {}
        for estimate, is_wanted in estimates:
            for statistic, needed in estimate.all_needs:
                for field in _FIELDS.get(type(statistic), [needed]):
                    name = field if isinstance(statistic, str) else f"{field}_{len(self._names)}"
                    self._names.setdefault((statistic, field), name)
                self._is_wanted[statistic] = any_of(self._is_wanted.get(statistic, False), is_wanted)
        sums, pairs = self._all(Sum), self._all(Pairs)
        self._is_weighted = any_of(*map(is_weighted, self._estimates))
        if self._is_weighted is not False or with_errors is not False:
            assert all(x.is_weighted is not False for x in sums), "Unweighted sums go alone, and have no error."
        # Sums have quicker layouts than a row per cell, unless those rows are needed anyway.
        self._reads_rows = bool(self._all(Summary) or self._all(Placements))
        only_sums = not (self._reads_rows or pairs)
        screens = only_sums and can_screen(cohort, predictions)
        self.sample = sample = Sample(cohort, target, predictions, needs_curve=self._is_weighted, screens=not screens)

        has_tracks = all_of(any(x.is_weighted for x in pairs), cohort.is_stratified)
        # In the plainest concordance, the censoring curve has already counted the rows that each one is compared with.
        is_plain = len(pairs) == 1 and not (sums or self._reads_rows or pairs[0].has_competing)
        is_plain &= any_of(has_tracks, with_errors, sample.has_train, cohort.is_weighted) is False
        counts_later = is_plain and strategy.counts_pairs(cohort.dialect) and self._is_weighted is True
        censoring = KaplanMeier(sample, rule, shares_case_times=has_tracks, counts_later=counts_later)
        follows_subjects = bool(pairs or reference or any(estimate.is_integrated for estimate in self._estimates))
        self.cells = CellTable(
            sample,
            NoCensoring(sample) if self._is_weighted is False else censoring,
            is_numbered=all_of(with_errors, follows_subjects),
            is_checked=sample.sums_need_checks if sums and not (pairs or self._all(Placements)) else True,
        )
        self._pairs = {x: PairTable(self.cells, x, with_errors=with_errors) for x in pairs}
        # The faults of the predictions, per group, if the pass that sums them has looked for those.
        self.late_faults: Table | None = None
        # The errors of means read only these. Waiting for the pairs too would make the query too deep for Spark.
        self._totals_of_cells = self._completed(self._sums_over_cells()) if sums or self._reads_rows else None
        self.totals = self._with_pairs(self._totals_of_cells)

    def read(self, rows: Table) -> Mapping[Total, Value]:
        """The totals, as columns of `rows`."""
        return {total: rows[name] for total, name in self._names.items() if name in rows.columns}

    @cached_property
    def same_error(self) -> list[int | None]:
        """For each estimate, the number of the first that has the same influences, or None if it is a constant."""
        totals, first = self.read(self.totals), dict[Any, int]()
        keys = [
            (x.is_integrated, *((total, identity(slope)) for total, slope in x.gradient(totals).items()))
            for x in self._estimates
        ]
        return [first.setdefault(key, k) if key[1:] else None for k, key in enumerate(keys)]

    def standard_errors(self) -> Table:
        """A row per lane and `request`, which is one of the numbers in `same_error`."""
        totals = self.read(self.totals)
        gradients = {k: self._estimates[k].gradient(totals) for k in dict.fromkeys(self.same_error) if k is not None}
        parts = []
        for pairs, table in self._pairs.items():
            if own := {k: slopes for k, slopes in gradients.items() if (pairs, "comparable") in slopes}:
                rows, slopes = self._with_slopes(table.shares, self.totals, own, double(2))
                shares: dict[Total, Value] = {(pairs, name): rows[name] for name in ("concordant", "comparable")}
                errors = errors_of_pairs(self.cells, self._influence(rows, slopes, shares), list(own))
                parts.append(self._if_wanted(pairs, errors))
        if own := {k: x for k, x in gradients.items() if not any(isinstance(total[0], Pairs) for total in x)}:
            sums = self._totals_of_cells
            assert sums is not None
            own = {k: self._estimates[k].gradient(self.read(sums)) for k in own}
            rows, slopes = self._with_slopes(self._rows, sums, own, sums.total)
            influence = self._influence(rows, slopes, self._shares(rows))
            pointwise, integrated = ([k for k in own if self._estimates[k].is_integrated == x] for x in (False, True))
            parts.append(errors_of_means(self.cells, influence, pointwise, integrated))
        return step("standard_errors: A row per lane and estimate.", stack(parts))

    def _all(self, kind: type) -> list[Any]:
        return [statistic for statistic in self._is_wanted if isinstance(statistic, kind)]

    def _if_wanted(self, statistic: Any, rows: Table) -> Table:
        """`rows`, or none. A macro then spends no time on planning what was not asked for."""

        def nothing() -> Table:
            lanes = where(self.cells.lanes.all, False)
            return lanes.mutate(**{name: ZERO for name in rows.columns if name not in lanes.columns})

        return branch(self._is_wanted[statistic], lambda: rows, nothing)

    def _sums_over_cells(self) -> Table:
        if self._reads_rows:
            is_auc_alone = not (self._all(Sum) or self._all(Summary))
            return branch(any_of(self._with_errors, not is_auc_alone), self._by_row, self._placements_alone)
        unweighted = CellTable(self.sample, NoCensoring(self.sample))
        return branch(self._is_weighted, lambda: self._sums(self.cells), lambda: self._sums(unweighted))

    def _with_pairs(self, sums: Table | None) -> Table:
        parts = [] if sums is None else [sums]
        if sums is None and len(self._pairs) > 1:
            parts.append(self.cells.lanes.all)
        for pairs, table in self._pairs.items():
            parts.append(self._if_wanted(pairs, self._renamed(table.totals(), pairs, PairTotals._fields)))
        rows, *others = parts
        if not self._pairs:
            return rows
        for other in others:
            rows = join(rows, other, self.cells.keys, self.sample.dialect, how="left")
        of_pairs = [name for (kind, _), name in self._names.items() if isinstance(kind, Pairs)]
        rows = rows.mutate(**{name: rows[name].coalesce(ZERO) for name in of_pairs})
        return self._completed(rows) if sums is None else step("all_totals: The same, with the pair totals.", rows)

    def _completed(self, rows: Table) -> Table:
        """`rows`, with the totals that are known for a whole group and horizon."""
        sample, names = self.sample, self._names
        if (HORIZON, "t") in names or (MARGINAL, "marginal") in names:
            rows = join(rows, sample.horizons, ["horizon"], sample.dialect)
        rows = sample.with_totals(rows, *dict.fromkeys(["total", *(field for kind, field in names if kind == GROUP)]))
        rows = self._with_marginal(rows) if (MARGINAL, "marginal") in names else rows
        return step("totals: The sums that the estimates are made of.", rows)

    def _with_marginal(self, rows: Table) -> Table:
        rule, sample = self.cells.censoring.rule, self.sample
        if rule is None or any_of(sample.has_train, rule.events_use_g_at) is not False:
            return join(rows, marginal_incidence(sample), [*sample.group_keys, "t"], sample.dialect)
        # With the rows' own censoring curve, the weighted share of cases is the Aalen-Johansen estimate.
        (cases,) = (x for x in self._all(Sum) if x.term is case_indicator)
        return rows.mutate(marginal=ratio(rows[self._names[cases, "sum"]], rows.total).clip(upper=1))

    def _sums(self, cells: CellTable) -> Table:
        sums, self.late_faults = weighted_sums(cells, {self._names[x, "sum"]: x.term for x in self._all(Sum)})
        return sums

    @cached_property
    def _rows(self) -> Table:
        """A row per cell, by lane, with its `placement` if that is needed."""
        rows = self.cells.lanes.numbered(self.cells.table)
        if not self._all(Placements):
            return rows
        is_wanted = self._is_wanted[Placements()]
        rows = branch(is_wanted, lambda: placements.placed(self.cells, rows), lambda: rows.mutate(placement=ZERO))
        return step("placements: Each cell, with the weight of the other class that it outranks.", rows)

    def _by_row(self) -> Table:
        cells, rows, names = self.cells, self._rows, self._names
        cell, shares = cells.cell(rows), self._shares(rows, with_placements=False)
        sums = {names[total]: double(only_if(cell.v > 0, cell.v * share).sum()) for total, share in shares.items()}
        sums |= {names[x, "summary"]: double(x.aggregate(cell)) for x in self._all(Summary)}
        for ranked in self._all(Placements):
            sums |= {names[ranked, x]: total for x, total in placements.totals(cell, rows.placement).items()}
        return step("sums: Weighted sums over each lane's cells.", cells.by_lane(rows, **sums))

    def _placements_alone(self) -> Table:
        return self._renamed(placements.totals_alone(self.cells), Placements(), Ranking._fields)

    def _renamed(self, rows: Table, statistic: Any, fields: Sequence[str]) -> Table:
        return rows.select(*self.cells.keys, **{self._names[statistic, name]: rows[name] for name in fields})

    def _shares(self, rows: Table, *, with_placements: bool = True) -> dict[Total, Value]:
        """How much each total grows with a cell's sampling weight."""
        cell = self.cells.cell(rows)
        # A weight is infinite only after follow-up has ended, and there is no estimate at such a horizon.
        shares: dict[Total, Value] = {(x, "sum"): finite_or_zero(cell.weight) * x.term(cell) for x in self._all(Sum)}
        for ranked in self._all(Placements) if with_placements else ():
            own = placements.shares(cell, rows.placement, rows[self._names[ranked, "cases"]])
            shares |= {(ranked, name): share for name, share in own.items()}
        return shares

    def _with_slopes(
        self, rows: Table, totals: Table, gradients: Mapping[int, Mapping[Total, Value]], factor: Value
    ) -> tuple[Table, dict[int, dict[Total, str]]]:
        """`rows` with their lane's totals and the derivatives times `factor`, and the names of those columns."""
        cells = self.cells
        names = {k: {x: f"slope_{k}_{self._names[x]}" for x in slopes} for k, slopes in gradients.items()}
        slopes = {names[k][x]: factor * slope for k, own in gradients.items() for x, slope in own.items()}
        cases = [self._names[ranked, "cases"] for ranked in self._all(Placements)]
        lanes = cells.lanes.with_numbers(totals.select(*cells.keys, *cases, **slopes))
        lanes = step("slopes: How much each estimate moves with each of its sums.", lanes)
        return join(rows, as_lookup(lanes, self.sample.dialect), cells.lanes.keys, self.sample.dialect), names

    def _influence(
        self, rows: Table, slopes: Mapping[int, Mapping[Total, str]], shares: Mapping[Total, Value]
    ) -> Table:
        """`rows` with `r_k`, each one's influence on the k-th estimate."""
        cells = self.cells
        own = {
            f"r_{k}": combine(operator.add, [rows[name] * shares[total] for total, name in names.items()])
            for k, names in slopes.items()
        }
        kept = [name for name in ("subject", "time", "code", "v", "t") if name in rows.columns]
        kept += [*cells.keys, *(key for key in self.sample.pooled_keys if key in rows.columns)]
        # A row of weight 0 may lie where G is 0, and 0 times infinity is NaN.
        rows = rows.filter(rows.v > 0) if "v" in kept else rows
        rows = step("influence: Each subject's effect on each estimate.", rows.select(*kept, **own), is_stored=False)
        if (reference := self._reference) is None:
            return rows

        def paired() -> Table:
            subject = [*self.sample.group_keys, "horizon", "subject"]
            is_reference = rows.model == text(reference.model)
            less = {name: rows[name] - rows[name].max(where=is_reference).over(group_by=subject) for name in own}
            both = step("differences: Each influence, less that under the reference model.", rows.mutate(**less))
            return both.filter(both.model != text(reference.model))

        return branch(reference.is_a_model, paired, lambda: rows, is_stored=False)
