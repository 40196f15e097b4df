"""Results as a table for people, or as CSV, JSON or Parquet."""

import csv
import io
import json
import math
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from survsql.cli.failures import printable
from survsql.errors import InputError

_BY_ENDING = {".csv": "csv", ".json": "json", ".parquet": "parquet", ".txt": "table"}
_FORMULA = re.compile(r"\s*[=+@]|\s*-(?![0-9.]+$)|[\t\r]")
_EXACT = ("horizon", "time", "threshold", "n_risk", "n_events", "n_censored")


def format_for(given: str | None, output: Path | None) -> str:
    if output is not None and given is None and output.suffix.lower() not in _BY_ENDING:
        raise InputError(f"The format of {output} can't be told from its ending. Give --format.")
    if output is None and given == "parquet":
        raise InputError("Parquet goes to a file. Give -o.")
    return given or ("table" if output is None else _BY_ENDING[output.suffix.lower()])


def check_destination(output: Path | None, inputs: list[str]) -> None:
    """Before the work is done, not after."""
    if output is not None and not output.resolve().parent.is_dir():
        raise InputError(f"The folder {output.parent} doesn't exist.")
    if output is not None and output.exists() and any(output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of the inputs. Write to another file.")


def write(content: bytes, output: Path | None) -> None:
    """A file appears whole or not at all."""
    if output is None:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    elif output.exists() and not output.is_file():
        output.write_bytes(content)  # A pipe or a device must not be replaced.
    else:
        target = output.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".survsql-") as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(content)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            os.replace(draft, target)


def encode(result: pa.Table, format: str) -> bytes:
    if format == "parquet":
        sink = pa.BufferOutputStream()
        pyarrow.parquet.write_table(result, sink)
        return bytes(sink.getvalue())
    return {"csv": _csv, "json": _json, "table": as_text}[format](result).encode()


def _csv(result: pa.Table) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(inert, row) for row in (result.column_names, *(row.values() for row in result.to_pylist())))
    return text.getvalue()


def _json(result: pa.Table) -> str:
    def valid(value: Any) -> Any:
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    rows = [{name: valid(value) for name, value in row.items()} for row in result.to_pylist()]
    return json.dumps(rows, indent=2, default=str, ensure_ascii=False) + "\n"


def as_text(result: pa.Table) -> str:
    """Without the messages, which go to stderr, and the columns that say nothing."""
    quiet = {"problem", "warning", *(["n_dropped"] if not any(result["n_dropped"].to_pylist()) else [])}
    names = [
        x for x in result.column_names if x not in quiet and (x == "estimate" or result[x].null_count < len(result))
    ]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        is_number = pa.types.is_integer(result[name].type) or pa.types.is_floating(result[name].type)
        table.add_column(Text(printable(name)), justify="right" if is_number else "left", no_wrap=True)
    for row in result.select(names).to_pylist():
        table.add_row(*(Text(_cell(name, value)) for name, value in row.items()))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None).print(table)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else printable(str(value))
    if name in _EXACT:
        return f"{value:.10g}"
    return (
        f"{value:.1e}"
        if 1e-12 < abs(value) < 5e-5 or (name == "p_value" and value < 5e-5)
        else f"{round(value, 4) + 0.0:.4f}"
    )
