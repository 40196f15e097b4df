"""Which of two equivalent plans is quicker on an engine. The planner asks here, and never looks at a dialect."""

from survsql.engine.dialects import Dialect


def numbers_lanes(dialect: Dialect) -> bool:
    """Sorting on one small number takes half the time of sorting on a group, a model and a horizon."""
    return dialect.is_vectorised


def screens_while_summing(dialect: Dialect) -> bool:
    """One pass over the predictions can both check and score them, since a bad value can't make it raise."""
    return dialect.is_vectorised


def needs_clean_weights(dialect: Dialect) -> bool:
    """A weight that is refused anyway could make a sum raise first."""
    return dialect.raises_on_underflow


def merges_before_weighing(dialect: Dialect) -> bool:
    """Subjects who left alike are summed before they meet the censoring curve."""
    return dialect.aggregates_first


def streams_each_horizon(dialect: Dialect) -> bool:
    """A sorted stream per horizon beats one window over all of them."""
    return dialect.streams_windows


def counts_pairs(dialect: Dialect) -> bool:
    """Pairs whose second row weighs 1 can be counted with a framed rank, with no running sums."""
    return dialect.has_framed_rank


def joins_on_own_keys(dialect: Dialect) -> bool:
    """A join on a stratum's id and a time could match the time first, so subjects are joined on their own keys."""
    return dialect.splits_joins


def needs_plain_text(dialect: Dialect) -> bool:
    """Keys of two tables can be stacked only once they are the same kind of text."""
    return dialect.has_many_text_types
