"""CSV files as a DuckDB table. Every field is read as text, and its column's role gives it a type."""

import csv
import io
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.csv

from survsql.cli.roles import Role, status_names
from survsql.errors import InputError
from survsql.facade.sources import quoted
from survsql.inputs.columns import column_named

# How programs write a missing number, date or status. A group or an id keeps such a spelling: NA is Namibia.
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", ".", "-", "?")
_DELIMITERS = ",;\t|"
_SPACES = " \t\xa0"
_MOST_LINES_ABOVE_HEADER = 100
_MOST_CHARACTERS_SEARCHED = 2**22
_BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class _Header:
    names: list[str]
    delimiter: str
    # How many lines there are up to its end.
    n_lines: int


def load(con: Any, table: str, paths: Sequence[str], roles: Mapping[str, Role], given: Mapping[str, Any]) -> None:
    """Make the temporary `table`, with the columns that have `roles`. A query reads it several times."""
    names: dict[str, str] = {}
    for number, path in enumerate(paths):
        try:
            header = _find_header(path, roles, given)
            places = _places(header, roles, path, given)
            names = {name: header.names[place] for name, place in places.items()} | names
            columns = {names[name]: _typed(f"c{k}", name, roles[name], given) for name, k in places.items()}
            numbers = [f"c{k}" for name, k in places.items() if roles[name] == "number"]
            con.register("survsql_fields", _fields(path, header, given))
            target = f"INSERT INTO {quoted(table)} BY NAME" if number else f"CREATE TEMP TABLE {quoted(table)} AS"
            con.execute(f"{target} {_query(columns, numbers, header)}")
        except (duckdb.Error, pa.ArrowException, UnicodeError, csv.Error) as error:
            message = str(error).removeprefix("Invalid Input Error: ").split("\n")[0][:400]
            hint = "" if message.endswith(".") else ". See --delimiter, --skip and --encoding."
            raise InputError(f"{path} can't be read as CSV: {message}{hint}", "unreadable") from error
    _check_decimal_mark(con, table, paths[0], given["decimal"])


def _find_header(path: str, roles: Mapping[str, Role], given: Mapping[str, Any]) -> _Header:
    """The first line that holds the most of the named columns, with the delimiter that splits it so."""
    with io.TextIOWrapper(pa.input_stream(path), given["encoding"], newline="") as file:
        lines = io.StringIO(file.read(_MOST_CHARACTERS_SEARCHED).removeprefix("\ufeff"), newline="").readlines()
    first = given["skip"] or 0
    delimiters = "\t" if given["delimiter"] in ("\\t", "tab") else given["delimiter"] or _DELIMITERS
    if given["delimiter"] and len(delimiters) > 1:
        raise InputError(f"--delimiter takes one character, not {delimiters!r}.")
    wanted, found = {name.strip().lower() for name in roles}, []
    for start, delimiter in itertools.product(range(first, first + _MOST_LINES_ABOVE_HEADER), delimiters):
        # The few lines after it allow for a name with a line break.
        reader = csv.reader(lines[start : start + 5], delimiter=delimiter)
        if names := [name.strip() for name in next(reader, ())]:
            found.append(_Header(names, delimiter, start + reader.line_num))
    if len(lines) < first + 2 or not found:
        raise InputError(f"{path} has no rows.", "no_rows")
    # If no line holds any of them, one that splits at all gives the better hint.
    return max(found, key=lambda header: (len(wanted & set(map(str.lower, header.names))), len(header.names) > 1))


def _places(header: _Header, roles: Mapping[str, Role], path: str, given: Mapping[str, Any]) -> dict[str, int]:
    """Where the named columns are. train may lack the id, and only one reading of the status need be there."""
    folded = [name.lower() for name in header.names]
    readings = status_names(given["status"])
    absent = {name for name in roles if name.strip().lower() not in folded}
    optional = {given["id"], *(readings if set(readings) - absent else readings[:-1])}
    for name in roles:
        if name in absent - optional:
            column_named(name, header.names, "Wrong option", path)
        if folded.count(name.strip().lower()) > 1:
            raise InputError(f"{path} has the column {name!r} more than once. Rename all but one.", "ambiguous_column")
    return {name: folded.index(name.strip().lower()) for name in roles if name not in absent}


def _fields(path: str, header: _Header, given: Mapping[str, Any]) -> pa.RecordBatchReader:
    def on_other_length(row: Any) -> str:
        return "error" if row.text.strip(f'{_SPACES}\x1a"{header.delimiter}') else "skip"

    names = [f"c{k}" for k in range(len(header.names))]
    return pyarrow.csv.open_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(
            skip_rows=header.n_lines, column_names=names, encoding=given["encoding"], block_size=_BLOCK_BYTES
        ),
        pyarrow.csv.ParseOptions(
            delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=on_other_length
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=["", *given["null"]], strings_can_be_null=True
        ),
    )


def _typed(field: str, name: str, role: Role, given: Mapping[str, Any]) -> str:
    if role == "key":
        return field
    trimmed = f"trim({field}, '{_SPACES}')"
    declared = {label.strip().lower() for label in (*given["censored"], *given["causes"])} if role == "label" else ()
    is_missing = f"lower({trimmed}) IN ({', '.join(literal(word) for word in _MISSING if word not in declared)})"
    if role in ("label", "date"):
        return f"CASE WHEN NOT {is_missing} THEN {field} END"
    kind, value = ("DOUBLE", f"replace({trimmed}, ',', '.')") if role == "number" else ("DOUBLE[]", trimmed)
    before, after = f"{name} must be a {role}. It has '", "'. If that means missing, add it with --null."
    fail = f"error({literal(before)} || {field} || {literal(after)})"
    return (
        f"coalesce(TRY_CAST({field} AS {kind}), "
        f"CASE WHEN NOT {is_missing} THEN coalesce(TRY_CAST({value} AS {kind}), {fail}) END)"
    )


def _query(columns: Mapping[str, str], numbers: Sequence[str], header: _Header) -> str:
    """The typed rows that are not blank, each with the decimal marks of its numbers."""
    fields = [f"c{k}" for k in range(len(header.names))]

    def swallows_rows(field: str) -> str:
        """A stray quote takes the next rows into its field, which then has all the delimiters of each."""
        delimiters = f"(length({field}) - length(replace({field}, {literal(header.delimiter)}, '')))"
        n_rows, n_breaks = f"{delimiters} / {max(len(fields) - 1, 1)}", f"len(regexp_extract_all({field}, '\r\n?|\n'))"
        return f"{n_rows} % 1 = 0 AND {n_rows} BETWEEN 1 AND {n_breaks}"

    swallows_a_row = " OR ".join(map(swallows_rows, fields))
    unclosed = "A quoted field runs on into the next rows. Close its quote, in the row that starts with "
    digits, row = f"concat_ws(' ', '', {', '.join(numbers) or 'NULL'})", f"concat({', '.join(fields)})"
    could_be_thousands = r"' -?[1-9]\d{0,2},\d{3}\b'"
    return f"""
        SELECT {"".join(f"{sql} AS {quoted(name)}, " for name, sql in columns.items())}
            regexp_matches({digits}, '\\d\\.|\\.\\d') AS survsql_point,
            contains({digits}, ',') AS survsql_comma,
            CASE WHEN survsql_comma THEN contains(regexp_replace({digits}, {could_be_thousands}, '', 'g'), ',') END
                AS survsql_decimal
        FROM survsql_fields
        WHERE CASE WHEN NOT (contains({row}, chr(10)) OR contains({row}, chr(13))) THEN trim({row}, '{_SPACES}') <> ''
            WHEN {swallows_a_row} THEN error('{unclosed}' || left(concat(c0), 20) || '.') ELSE true END"""


def _check_decimal_mark(con: Any, table: str, path: str, declared: str | None) -> None:
    """Commas have been read as decimal marks. That stands if the file shows that they are, or the user says so."""
    marks = "bool_or(survsql_point), bool_or(survsql_comma), bool_or(survsql_decimal)"
    has_point, has_comma, has_decimal_comma = con.sql(f"SELECT {marks} FROM {quoted(table)}").fetchall()[0]
    if has_point is None:
        raise InputError(f"{path} has no rows.", "no_rows")
    if (has_point and (has_comma or declared == ",")) or (has_comma and declared == "."):
        raise InputError(
            f"The numbers in {path}, and --decimal if given, must use one mark, but there are both points and "
            "commas. Save it without thousands separators.",
            "unreadable",
        )
    if has_comma and not has_decimal_comma and declared is None:
        raise InputError(
            f"{path} has numbers such as 1,234, whose comma may mark decimals or thousands. "
            "Give --decimal , or save it without thousands separators.",
            "unreadable",
        )


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
