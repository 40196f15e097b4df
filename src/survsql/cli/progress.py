"""Run a query with a progress bar on a terminal, and stop it on Ctrl-C."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_QUIET_SECONDS = 1.0


def run[Result](title: str, query: Callable[[], Result], backend: Any) -> Result:
    """The query gets a thread of its own, because DuckDB can be deaf to signals for the length of a scan."""
    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task(title, total=None)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(query)
        try:
            if wait([running], _QUIET_SECONDS).not_done:
                with bar:
                    while wait([running], 0.1).not_done:
                        # Only DuckDB says how far it is. For the others the bar pulses.
                        if backend.name == "duckdb" and (percent := backend.con.query_progress()) > 0:
                            bar.update(task, total=100, completed=min(percent, 99))
        except KeyboardInterrupt:
            # Again and again, since the thread may still be compiling.
            while wait([running], 0.05).not_done:
                _cancel(backend)
            raise
        return running.result()


def _cancel(backend: Any) -> None:
    if backend.name == "duckdb":
        backend.con.interrupt()
    elif backend.name == "postgres":
        backend.con.cancel_safe()
