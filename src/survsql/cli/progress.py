"""A progress bar on stderr, for a terminal and for work that takes a while."""

import sys
import threading
from typing import Any

import pyarrow as pa
from ibis import Table
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_QUIET_SECONDS = 1.0


def run(title: str, result: Table, backend: Any) -> pa.Table:
    """The query stays on the main thread, where Ctrl-C reaches it."""
    if not sys.stderr.isatty():
        return backend.to_pyarrow(result)
    finished = threading.Event()
    bar = threading.Thread(target=_show, args=(title, backend, finished), daemon=True)
    bar.start()
    try:
        return backend.to_pyarrow(result)
    finally:
        finished.set()
        bar.join()


def _show(title: str, backend: Any, finished: threading.Event) -> None:
    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    progress = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )
    task = progress.add_task(title, total=None)
    if finished.wait(_QUIET_SECONDS):
        return
    with progress:
        while not finished.wait(0.1):
            # Only DuckDB says how far it is. For the others the bar pulses.
            if backend.name == "duckdb" and (percent := backend.con.query_progress()) >= 0:
                progress.update(task, total=100, completed=min(percent, 99))
