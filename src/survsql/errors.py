"""What can go wrong, as exceptions, warnings and the stable words of `problem_code`."""

INVALID_INPUT = frozenset(
    {
        "ambiguous_status",
        "cause_without_prediction",
        "censored_not_given",
        "invalid_argument",
        "invalid_horizon",
        "invalid_probability",
        "invalid_status",
        "invalid_time",
        "invalid_weight",
        "missing_prediction",
        "missing_value",
        "no_rows",
        "repeated_id",
        "repeated_prediction",
        "several_causes",
        "too_many_causes",
        "undeclared_causes",
        "unknown_label",
        "unmatched_id",
        "unstable_rows",
        "wrong_engine",
        "wrong_length",
    }
)

NOT_ESTIMABLE = frozenset(
    {
        "absent_from_train",
        "beyond_follow_up",
        "no_cases",
        "no_comparable_pairs",
        "no_controls",
        "no_evaluable_rows",
        "no_variation",
        "no_weight",
        "nonfinite_prediction",
        "unsupported_weight",
    }
)


class InputError(ValueError):
    """The arguments or the data can't be scored as they are."""

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__(message)
        self.code = code


class FormulaError(InputError):
    """A formula is outside the grammar."""


class SurvsqlWarning(UserWarning):
    """The result stands, but there is something to know about it."""


class NotEstimableWarning(SurvsqlWarning):
    """Part of the result is NaN because the data can't support it."""
