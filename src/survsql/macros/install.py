"""Put the macros on a DuckDB connection."""

import re
from pathlib import Path
from typing import Any

from survsql.errors import InputError

CREATE = "CREATE OR REPLACE TEMP MACRO "
# Each macro's comment starts with this, which tells it from a user's own of the same name.
MARK = "survsql: "
_TAKEN = (
    "The database has macros of its own named {}. "
    "Rename them, or install with replace=True (survsql install --replace on the command line)."
)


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
    names = names_in(script)
    if not replace and (taken := con.execute(_users_own(names)).fetchall()[0][0]):
        raise InputError(_TAKEN.format(taken))
    script = script.replace(guard(names), "")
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


def names_in(script: str) -> list[str]:
    return re.findall(rf"^{CREATE}(\w+)", script, flags=re.MULTILINE)


def guard(names: list[str]) -> str:
    """The file's first statement, which stops `.read` where `install` would stop. A SET prints nothing."""
    message = _TAKEN.format("' || taken || '")
    return (
        "-- Stop if these macros would hide any of the user's own.\n"
        f"SET VARIABLE _ss_check = (SELECT error('{message}') FROM ({_users_own(names)}) WHERE taken IS NOT NULL);\n"
        "RESET VARIABLE _ss_check;\n"
    )


def _users_own(names: list[str]) -> str:
    return (
        "SELECT string_agg(DISTINCT function_name, ', ' ORDER BY function_name ASC) AS taken FROM duckdb_functions() "
        f"WHERE NOT internal AND lower(function_name) IN {names} AND database_name IN ('temp', current_database()) "
        f"AND NOT starts_with(coalesce(comment, ''), '{MARK}')"
    )


def _in_transaction(con: Any) -> bool:
    """Outside a transaction, each statement gets one of its own."""
    first, second = (con.execute("SELECT txid_current()").fetchall() for _ in range(2))
    return bool(first == second)
