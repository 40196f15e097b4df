"""From a call of a metric to its result table, with a row and a reason for everything that was asked for."""
