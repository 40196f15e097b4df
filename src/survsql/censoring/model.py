"""What the rest of the package needs from a censoring model."""

from typing import Protocol

from ibis import Table

from survsql.censoring.conventions import Rule


class CensoringModel(Protocol):
    """A cell weighs its subject's `exit_weight` once the subject has left, and until then the `survivor_weight`."""

    @property
    def rule(self) -> Rule | None:
        """How tied times are handled, or None if every weight is 1."""

    def weigh(self, subjects: Table) -> Table:
        """The subjects that have no fault, with their strata's ids and their `exit_weight`."""

    def at_horizon(self, cells: Table) -> Table:
        """`cells`, which have a `horizon`, with its `t` and their `survivor_weight`."""
