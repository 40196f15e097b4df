"""Run each peer and survsql in turn on the same data, and print a Markdown table of ratios."""

import argparse
import json
import re
import subprocess
import sys

import numpy as np

from benchmarks.jobs import JOBS

MOST_MACRO_SECONDS_ON_FEW_ROWS = 0.03


def _measure(python, module, name, data, *arguments):
    warms_up = not (name.startswith("r_") or name.endswith("first_call") or "cli" in arguments)
    request = {"module": f"benchmarks.{module}", "name": name, "data": data, "arguments": arguments}
    request = json.dumps(request | {"warms_up": warms_up})
    done = subprocess.run([python, "-m", "benchmarks.measure", request], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def _is_short(job, times, interface, seconds, ratio):
    target = job.target[times == "continuous"]
    if target is None or interface == "cli":
        return False
    if interface == "sql":
        return seconds > MOST_MACRO_SECONDS_ON_FEW_ROWS if job.n == 1000 else ratio < target / 2
    return ratio < target


def _row(job, times, seed, peers_python, interfaces):
    timing, data = "first" if job.is_first_call else "seconds", [job.n, job.horizons, times, seed]
    peer = job.peer and peers_python and _measure(peers_python, "peers", job.peer, [job.peer_n or job.n, *data[1:]])
    found = {
        interface: _measure(
            sys.executable,
            "ours",
            "first_call" if job.is_first_call else "through",
            data,
            interface,
            job.metrics,
            job.options,
        )
        for interface in job.interfaces
        if interface in interfaces
    }
    values = [result["value"] for result in found.values()]
    differences = [
        f"{job.title}, {times}: {interface} differs from {next(iter(found))}"
        for interface, value in zip(found, values, strict=True)
        if not np.allclose(value, values[0], rtol=1e-9, atol=0, equal_nan=True)
    ]
    if peer and values and not job.peer_n and (job.agrees_on_ties or times == "continuous"):
        gap = np.abs(np.subtract(values[0][: len(peer["value"])], peer["value"])).max()
        differences += [f"{job.title}, {times}: {gap:.1e} from {job.peer}"] * (not gap <= job.tolerance)

    def cell(interface):
        if interface not in found:
            return ""
        seconds = found[interface][timing]
        if not peer:
            return f"{seconds:.3f}"
        ratio = peer[timing] / seconds
        return f"{seconds:.3f} ({ratio:.2f}x{', short' * _is_short(job, times, interface, seconds, ratio)})"

    ours = next(iter(found.values()), None)
    return differences, [
        job.title,
        f"{job.n:,} x {job.horizons}, {times}",
        f"{job.peer} {peer[timing]:.3f}" + (f" on {job.peer_n:,}" if job.peer_n else "") if peer else "",
        f"{job.target[times == 'continuous'] or ''}",
        *map(cell, ("numpy", "ibis", "sql", "cli")),
        " / ".join(f"{result['megabytes']:.0f}" for result in (ours, peer) if result),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="the peers' interpreter; without it, only survsql runs")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the jobs whose title and times match")
    parser.add_argument("--interfaces", default="numpy,ibis,sql,cli")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    header = ["job", "data", "peer, s", "target", "NumPy", "ibis", "SQL", "CLI", "MB, ours / peer"]
    print("| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    differences = []
    for job in JOBS:
        for times in job.times:
            if re.search(given.only, f"{job.title} {times}"):
                found, row = _row(job, times, given.seed, given.peers, given.interfaces.split(","))
                print("| " + " | ".join(row) + " |", flush=True)
                differences += found
    sys.exit("\n".join(differences) or None)


if __name__ == "__main__":
    main()
