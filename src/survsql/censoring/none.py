"""No weights for censoring, as in Harrell's C or the plain accuracy. No censoring curve is computed."""

from ibis import Table

from survsql.engine.joins import join
from survsql.engine.values import ONE
from survsql.inputs.sample import Sample


class NoCensoring:
    rule = None

    def __init__(self, sample: Sample) -> None:
        self._sample = sample

    def weigh(self, subjects: Table) -> Table:
        return self._sample.valid(subjects).mutate(exit_weight=ONE)

    def at_horizon(self, cells: Table) -> Table:
        sample = self._sample
        return join(cells, sample.horizons, ["horizon"], sample.dialect).mutate(survivor_weight=ONE)
