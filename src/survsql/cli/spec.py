"""The TOML file of `--spec`. Its values become defaults, so the command line overrides them."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import click

# Strings and comments are matched first, so that nothing inside them is taken for a key.
_DECIMAL_KEY = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|#.*|(?<![\w-])(\d+\.\d+)\s*=""")


def load_spec(context: click.Context, _: click.Parameter, path: str | None) -> None:
    if path is None:
        return
    group = context.find_root().command
    commands = group.commands.values() if isinstance(group, click.Group) else ()
    known = {str(parameter.name) for command in commands for parameter in command.params}
    own = {parameter.name: parameter for parameter in context.command.params}
    defaults = {}
    for key, value in _read(path).items():
        name = key.replace("-", "_")
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            raise click.BadParameter(
                f"{path} has no use for {key!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else "")
            )
        if name in defaults:
            raise click.BadParameter(f"{path} gives {key} twice, with a hyphen and with an underscore.")
        if name in own:
            values = _as_arguments(value)
            if not own[name].multiple and len(values) != 1:
                raise click.BadParameter(f"In {path}, {key} takes one value.")
            defaults[name] = values if own[name].multiple else values[0]
    context.default_map = defaults


def _read(path: str) -> dict[str, Any]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        for key in filter(None, _DECIMAL_KEY.findall(text)):
            model, horizon = key.split(".")
            raise click.BadParameter(
                f'In {path}, TOML reads {key} as two keys. For the horizon {key}, write "{key}" = in quotes. '
                f'For the model {model} at the horizon {horizon}, write "{model}".{horizon} = instead.'
            )
        return tomllib.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"{path} is not valid TOML in UTF-8: {error}") from None


def _as_arguments(value: Any) -> list[str]:
    """`{12 = "p12"}` is 12=p12, and `{champion = {12 = "p12"}}` is champion:12=p12."""
    if isinstance(value, dict):
        return [
            f"{key}{':' if isinstance(each, dict) else '='}{text}"
            for key, each in value.items()
            for text in _as_arguments(each)
        ]
    return [text for each in value for text in _as_arguments(each)] if isinstance(value, list) else [str(value)]
