"""Put the macros on a DuckDB connection."""

import re
from pathlib import Path
from typing import Any

from survsql.errors import InputError

CREATE = "CREATE OR REPLACE TEMP MACRO "
# Each macro's comment starts with this, which tells it from a user's own of the same name.
MARK = "survsql: "


def macros_path() -> Path:
    """The SQL file: in the checkout's `sql/`, or in the package once it is built."""
    here = Path(__file__).resolve().parent
    in_checkout = here.parents[2] / "sql" / "survsql.sql"
    return in_checkout if here.parents[1].name == "src" and in_checkout.exists() else here / "survsql.sql"


def install(con: Any, *, persistent: bool = False, replace: bool = False) -> list[str]:
    """Create the macros on a DuckDB connection (or ibis's), all or none, and return their names.

    They are temporary, which works on a read-only database, unless `persistent` stores them in it. Installing again
    updates them. A macro of your own with one of their names is an error, unless `replace` is true.
    """
    con = getattr(con, "con", con)
    script = macros_path().read_text(encoding="utf-8")
    names = re.findall(rf"^{CREATE}(\w+)", script, flags=re.MULTILINE)
    if not replace and (taken := _users_own(con, names)):
        raise InputError(
            f"The database has macros of its own named {', '.join(taken)}. "
            "Rename them, or install with replace=True (--replace on the command line)."
        )
    if persistent:
        script = script.replace(CREATE, CREATE.replace("TEMP ", ""))
        database = con.execute("SELECT current_database()").fetchall()[0][0].replace('"', '""')
        script = re.sub(
            r"^COMMENT ON MACRO (TABLE )?", lambda found: f'{found[0]}"{database}".', script, flags=re.MULTILINE
        )
    if _in_transaction(con):
        con.execute(script).fetchall()
        return names
    con.begin()
    try:
        con.execute(script).fetchall()
    except BaseException:
        con.rollback()
        raise
    con.commit()
    return names


def _users_own(con: Any, names: list[str]) -> list[str]:
    found = con.execute(
        "SELECT DISTINCT function_name FROM duckdb_functions() WHERE NOT internal AND lower(function_name) IN ? "
        "AND database_name IN ('temp', current_database()) AND NOT starts_with(coalesce(comment, ''), ?) ORDER BY 1",
        [names, MARK],
    )
    return [name for (name,) in found.fetchall()]


def _in_transaction(con: Any) -> bool:
    """Outside a transaction, each statement gets one of its own."""
    first, second = (con.execute("SELECT txid_current()").fetchall() for _ in range(2))
    return bool(first == second)
