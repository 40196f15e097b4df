"""How tied times are handled. A convention is a record that the one weights function reads."""

from dataclasses import dataclass, fields, replace

from survsql.declaration import Family
from survsql.engine.values import Flag, Text, any_of, negate
from survsql.inputs.problems import Check, required


@dataclass(frozen=True)
class Rule:
    # An event tied with a censoring is not at risk of that censoring.
    events_leave_first: Flag = True
    # Whether an event weighs 1/G(T), and a survivor 1/G(t), in place of the left limits.
    events_use_g_at: Flag = False
    survivors_use_g_at: Flag = True
    # On the closing day, survivors take the left limit whatever the flag above says.
    has_closing_day: Flag = True
    # A row censored exactly at the horizon is a survivor.
    censored_at_horizon_survive: Flag = False
    tau_is_exclusive: Flag = False


_STANDARD = Rule()
_GREENWOOD = Rule(survivors_use_g_at=False)
_SKSURV = Rule(events_use_g_at=True, tau_is_exclusive=True)
_SURVFM = Rule(events_leave_first=False)

_RULES: dict[Family, dict[str, Rule]] = {
    "brier": {"standard": _STANDARD, "greenwood": _GREENWOOD, "sksurv": _SKSURV},
    "rank": {"standard": _STANDARD, "sksurv": _SKSURV},
    "accuracy": {"standard": _STANDARD},
    "rmst": {
        "standard": Rule(survivors_use_g_at=False, censored_at_horizon_survive=True),
        "survfm": replace(_SURVFM, has_closing_day=False, censored_at_horizon_survive=True),
    },
    "weights": {"standard": _STANDARD, "greenwood": _GREENWOOD, "sksurv": _SKSURV, "survfm": _SURVFM},
}


def rule_of(convention: Text, family: Family) -> Rule:
    rules = _RULES[family]

    def flag(name: str) -> Flag:
        usual = getattr(rules["standard"], name)
        differs = any_of(*(convention == key for key, rule in rules.items() if getattr(rule, name) != usual))
        return negate(differs) if usual else differs

    return Rule(**{field.name: flag(field.name) for field in fields(Rule)})


def convention_check(convention: Text, family: Family, uses_weights: Flag = True) -> Check:
    """A convention is refused for a family of metrics that its source doesn't have."""
    known = any_of(*(convention == name for name in _RULES[family]))
    message = f"This metric takes the conventions {', '.join(_RULES[family])} only."
    return required(any_of(known, negate(uses_weights)), message)
