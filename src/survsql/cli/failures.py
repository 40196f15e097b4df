"""Errors as a sentence or two and an exit status, with no traceback and no password."""

import functools
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

import click

from survsql.errors import InputError

INVALID_DATA, WRONG_USAGE, INTERRUPTED = 1, 2, 130
_USAGE_CODES = {"invalid_argument", "invalid_horizon", "unknown_column", "wrong_engine"}
# In a URL before the host, among a URL's parameters, or in a connection string, quoted or not.
_PASSWORD = re.compile(
    r"://[^:/]*:(.+)@|[?&;](?:\w*password|pwd|token)=([^&;]+)"
    r"|(?:password|pwd|token)\s*=\s*(?:'((?:\\.|[^'])*)'?|(\S+))",
    re.IGNORECASE,
)


def without_passwords(text: str, arguments: Iterable[Any]) -> str:
    found = (
        part for value in arguments if isinstance(value, str) for match in _PASSWORD.findall(value) for part in match
    )
    # A driver that misreads an unescaped password may quote just a piece of it.
    pieces = {piece for whole in found for piece in (whole, unquote(whole), *re.split(r"[@/?#:\s]", whole)) if piece}
    for piece in sorted(pieces, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***", text)
    return text


def printable(text: str) -> str:
    """Keep a label from carrying commands to the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except click.ClickException, BrokenPipeError:
            raise
        except (Exception, KeyboardInterrupt) as error:
            if any(isinstance(cause, KeyboardInterrupt) for cause in (error, error.__cause__, error.__context__)):
                click.echo("Interrupted.", err=True)
                sys.exit(INTERRUPTED)
            message = str(error).strip().split("\n")[0].removeprefix("Invalid Input Error: ") or type(error).__name__
            click.echo(f"Error: {printable(without_passwords(message, arguments.values()))}", err=True)
            is_usage = isinstance(error, ImportError) or (isinstance(error, InputError) and error.code in _USAGE_CODES)
            sys.exit(WRONG_USAGE if is_usage else INVALID_DATA)

    return guarded
