"""Connections to the database that SOURCE names. None is opened for writing."""

import glob
import re
from pathlib import Path
from typing import Any

import ibis
lazy from psycopg.conninfo import conninfo_to_dict

from survsql.engine.dialects import PORTABLE, dialect_named
from survsql.errors import InputError

_URL = re.compile(r"([\w+]+)://(.*)", re.DOTALL)
_KEYWORDS = re.compile(r"(?:^|\s)(?:host|hostaddr|port|dbname|user|password|service)\s*=")


def is_server(source: str) -> bool:
    """A URL, or PostgreSQL's `host=... dbname=...`."""
    return bool(_URL.match(source) or (_KEYWORDS.search(source) and not glob.glob(source)))


def connect(source: str, dialect: str | None) -> Any:
    engine, place = url.groups() if (url := _URL.match(source)) else ("postgres", "")
    if dialect != PORTABLE:
        dialect_named(engine)
    if engine == "sqlite" and not any(Path(path).is_file() for path in (place, place[1:])):
        raise InputError(f"There is no file {place!r}.")  # SQLite would create it.
    try:
        return _postgres(source) if engine in ("postgres", "postgresql") else ibis.connect(source)
    except ImportError as error:
        raise ImportError(
            f"This database needs a driver that is not installed ({error.name or error}). "
            "For PostgreSQL, install survsql's `postgres` extra: pip install '.[postgres]'."
        ) from error


def _postgres(source: str) -> Any:
    """libpq reads the text, so it means what it does to psql. As in ibis, it may name a schema too."""
    text = re.sub(r"(?<=[?&])schema=", "options=-csearch_path%3D", source)
    settings: dict[str, Any] = {"port": None, **conninfo_to_dict(text)}
    database, _, schema = settings.pop("dbname", "").partition("/")
    backend = ibis.postgres.connect(database=database or None, schema=schema or None, **settings)
    backend.con.read_only = True
    # Compiling these long queries to machine code takes seconds, and saves less.
    backend.con.execute("SET jit = off")
    return backend
