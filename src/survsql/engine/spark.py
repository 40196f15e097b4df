"""A Spark DataFrame as an ibis table."""

import uuid
import weakref
from contextlib import suppress
from typing import Any

import ibis
from ibis import Table

_SETTINGS_IBIS_CHANGES = ("spark.sql.session.timeZone", "spark.sql.mapKeyDedupPolicy")
_backends: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def table_of(frame: Any) -> Table:
    """SQL can reach a DataFrame only by name, so it is a temporary view for as long as the table is in use."""
    session = frame.sparkSession
    if session not in _backends:
        settings = {key: session.conf.get(key) for key in _SETTINGS_IBIS_CHANGES}
        _backends[session] = ibis.pyspark.connect(session)
        for key, value in settings.items():
            session.conf.set(key, value)
    name = f"survsql_frame_{uuid.uuid4().hex}"
    frame.createTempView(name)
    table = _backends[session].table(name)
    weakref.finalize(table.op(), _drop_view, session, name).atexit = False
    return table


def _drop_view(session: Any, name: str) -> None:
    with suppress(Exception):  # The session may have stopped, which drops the view too.
        session.catalog.dropTempView(name)
