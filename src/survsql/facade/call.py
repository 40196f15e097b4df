"""One call of a facade function: gather its arguments, run it, and turn problems into errors and warnings."""

import math
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from survsql.catalogue import METRICS
from survsql.errors import INVALID_INPUT, InputError, NotEstimableWarning, SurvsqlWarning
from survsql.facade.execution import execute, stays_lazy
from survsql.facade.outcome import check_compared_labels
from survsql.facade.predictions import Curve
from survsql.facade.query import Query, Side
from survsql.facade.sample import Sample
from survsql.facade.surv import Surv
from survsql.inputs.horizons import checked_horizons
from survsql.inputs.labels import label_key
from survsql.results.calls import by_position
from survsql.results.rows import FALLING, NOTES


class Options(TypedDict, total=False):
    """The keyword options of every function that takes a response. docs/numpy.md describes them."""

    weight: Any
    train: Any
    train_weight: Any
    censoring_by: Any
    censored: Any
    causes: Sequence[Any] | None
    drop_missing: bool
    convention: str


class Call:
    def __init__(
        self, response: Any, data: Any, options: Options, *, by: Any = None, train: Sample | None = None
    ) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            name = min(unknown)
            hint = (
                " It belongs to `score` and the other functions that return a table."
                if name in ("by", "conf_level")
                else ""
            )
            raise TypeError(f"Unexpected keyword argument {name!r}.{hint}")
        self._options = options
        self.sample = sample = Sample(response, data)
        outcome = sample.outcome.declaring(options.get("censored"), options.get("causes"))
        self.outcome = outcome.with_levels(sample.levels(first_is_censored=outcome.censored is None))
        for _, status in outcome.endpoints:
            check_compared_labels(status, sample.labels_in)
        weight, self._train = options.get("weight"), train
        self._weight = None if weight is None else sample.add(weight, "weight")
        self._keys = {
            role: _keys(sample, keys, role)
            for role, keys in (("by", by), ("censoring_by", options.get("censoring_by")))
        }
        if (given := options.get("train")) is not None:
            if isinstance(response, Surv) and not isinstance(given, Surv):
                raise InputError("The response is a Surv, so train must be one too. For a table, use a formula.")
            self._train = Sample(given, None) if isinstance(given, Surv) else Sample(response, given, "train")
        if options.get("train_weight") is not None and self._train is None:
            raise InputError("train_weight gives the weights of train, so give train too.")
        self._train_side = None if self._train is None else self._training(self._train, weight)
        self.id: str | None = None

    def _training(self, train: Sample, weight: Any) -> Side:
        if (own := self._options.get("train_weight")) is not None or train.source is None:
            weight = own
        elif not isinstance(weight, str):
            weight = None
        for role, names in self._keys.items():
            for name in names:
                if train.source is None:
                    raise InputError(f"With {role}, train must be a table that has the column {name!r}, not a Surv.")
                train.add(name, role, may_be_null=True)
        return Side(train.outcome, None if weight is None else train.add(weight, "train_weight"))

    def table(
        self,
        metric: str | Callable[..., Any],
        curves: Mapping[Any, Curve] | None = None,
        horizons: Sequence[float] | None = None,
        *,
        survival: bool = False,
        all_warnings: bool = False,
        **options: Any,
    ) -> pa.Table:
        """The metric's rows. `curves` are by model or cause, or under None if there is just one."""
        outcome = self.outcome
        if "cause" in options:
            options["cause"] = outcome.label_of(options["cause"])
        order = None if horizons is None or not curves else sorted(range(len(horizons)), key=horizons.__getitem__)
        if order is not None and curves and not all(curve.can_reorder for curve in curves.values()):
            order = sorted(order)
        layouts = tuple((key, curve.layout(self.sample, order or [])) for key, curve in (curves or {}).items())
        drops = self._options.get("drop_missing", False) or (
            self.sample.drops_missing and stays_lazy(self.sample, self._train)
        )
        cohort = self._keys | {
            "id": self.id,
            "drop_missing": bool(drops),
            "convention": self._options.get("convention", "standard"),
        }
        query = Query(
            by_position(METRICS[metric]) if isinstance(metric, str) else metric,
            Side(outcome, self._weight),
            self._checked_train(outcome),
            layouts,
            survival,
            tuple(cohort.items()),
            tuple((name, _hashable(value)) for name, value in options.items()),
        )
        times = None if horizons is None else tuple(horizons[j] for j in order or range(len(horizons)))
        result = execute(query, self.sample, self._train, times)
        self._raise_or_warn(result, all_warnings)
        return result

    def estimates(
        self, metric: str, curves: Mapping[Any, Curve], times: Sequence[float], **options: Any
    ) -> NDArray[np.float64]:
        """The estimate at each of `times`, in their order. A query takes each horizon once, so repeats take turns."""
        found = np.full(len(times), np.nan)
        turns: defaultdict[int, list[int]] = defaultdict(list)
        seen: Counter[float] = Counter()
        for j, time in enumerate(times):
            turns[seen[time]].append(j)
            seen[time] += 1
        for turn in turns.values():
            chosen = {key: curve.at(turn) for key, curve in curves.items()}
            result = self.table(metric, chosen, [times[j] for j in turn], all_warnings=True, **options)
            found[sorted(turn, key=times.__getitem__)] = result["estimate"].to_numpy()
        return found

    def number(self, metric: str, curves: Mapping[Any, Curve], times: Sequence[float], **options: Any) -> float:
        return float(self.table(metric, curves, times, all_warnings=True, **options)["estimate"].to_numpy()[0])

    def _checked_train(self, outcome: Any) -> Side | None:
        if self._train is None or self._train_side is None:
            return None
        ours = outcome.censored or (0,)
        # Levels whose order nobody chose say nothing about which is censored.
        levels = self._train.levels() if self._train.has_ordered_levels else ()
        theirs = self._train_side.outcome.with_levels(levels).censored
        if theirs is not None and not set(map(label_key, theirs)) <= set(map(label_key, ours)):
            raise InputError(f"In train, {theirs[0]!r} means censored, but not in the response. Code them alike.")
        return self._train_side

    def _raise_or_warn(self, result: pa.Table, all_warnings: bool) -> None:
        notes = dict.fromkeys(zip(*(_distinct_rows(result)[name].to_pylist() for name in NOTES), strict=True))
        for code, problem, _ in notes:
            if code in INVALID_INPUT:
                raise InputError(problem, code)
        groups = result.group_by([*self._keys["by"], "n_dropped"]).aggregate([]) if self._keys["by"] else result[:1]
        if dropped := self.sample.n_dropped + sum(groups["n_dropped"].to_pylist()):
            warn(f"Dropped {dropped} row{'s' * (dropped != 1)} with a missing value.")
        if self._train is not None and self._train.n_dropped:
            warn(f"Dropped {self._train.n_dropped} of the training rows, for a missing value.")
        for problem in dict.fromkeys(problem for _, problem, _ in notes if problem):
            warn(f"Not estimable: {problem}", NotEstimableWarning)
        for warning in dict.fromkeys(warning for _, _, warning in notes if warning):
            if all_warnings or warning.startswith(FALLING):
                warn(warning if all_warnings else FALLING)


def _distinct_rows(result: pa.Table) -> pa.Table:
    return result if result.num_rows < 1000 else result.group_by(NOTES, use_threads=False).aggregate([])


def warn(message: str, category: type[Warning] = SurvsqlWarning) -> None:
    """Point at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("survsql."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _keys(sample: Sample, keys: Any, role: str) -> tuple[str, ...]:
    """Column names, one array, or arrays by name."""
    if keys is None:
        return ()
    if isinstance(keys, Mapping):
        return tuple(sample.add(values, name, may_be_null=True) for name, values in keys.items())
    are_names = isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys)
    if are_names and (not keys or (sample.source is not None and len(set(keys)) == len(keys))):
        return tuple(sample.add(name, role, may_be_null=True) for name in keys)
    default = "group" if role == "by" else "stratum"
    return (sample.add(keys, role if isinstance(keys, str) else default, may_be_null=True),)


def _hashable(value: Any) -> Any:
    return (
        tuple(np.ravel(value).tolist()) if isinstance(value, list | np.ndarray) or hasattr(value, "to_numpy") else value
    )


def times_of(times: Any, *, may_repeat: bool = False) -> tuple[float, ...]:
    return checked_horizons(times, "times", may_repeat=may_repeat)


def tau_of(tau: float | None) -> tuple[float, ...]:
    if tau is not None and np.size(tau) != 1:
        raise InputError(f"tau must be one time, not {tau!r}.", "invalid_horizon")
    return (math.inf,) if tau is None else checked_horizons(tau, "tau")
