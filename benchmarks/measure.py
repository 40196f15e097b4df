"""Time one contender in a process of its own, and print the result as JSON."""

import importlib
import json
import re
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.data import simulate

BUDGET_SECONDS, MOST_CALLS = 1.5, 30
WARM_UP_ROWS = 500


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(call):
    """The first call's time and memory, and the median of the calls after it."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, seconds = megabytes("VmRSS"), []
    while not seconds or (len(seconds) <= MOST_CALLS and sum(seconds[1:]) < BUDGET_SECONDS and seconds[0] < 10):
        start = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - start)
        if len(seconds) == 1:
            peak = megabytes("VmHWM") - before
    return {
        "value": np.asarray(value, dtype=float).ravel().tolist(),
        "first": seconds[0],
        "seconds": float(np.median(seconds[1:] or seconds)),
        "megabytes": peak,
    }


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    contender = getattr(importlib.import_module(request["module"]), request["name"])
    if request["warms_up"]:
        # Loads the libraries, whose memory is not the metric's.
        contender(simulate(WARM_UP_ROWS, *request["data"][1:]), *request["arguments"])()
    made = contender(simulate(*request["data"]), *request["arguments"])
    # R times itself.
    print(json.dumps(made if isinstance(made, dict) else measure(made)))
