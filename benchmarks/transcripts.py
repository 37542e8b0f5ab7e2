"""Import simulated transcripts beside ccusage: `python -m benchmarks.transcripts`.

Needs Linux and npm. Every command runs in a scratch home, on files that are in the page cache.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
from tabulate import tabulate

from benchmarks import processes
from benchmarks.simulated_transcripts import generate

_SPECMETER = [sys.executable, "-m", "specmeter.cli"]
_TOKENS = """
select sum(uncached_input_tokens + cache_read_tokens + cache_write_tokens + output_tokens) as tokens
from usage
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


@click.command()
@click.option("--megabytes", default=1000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
@click.option("--ccusage", "version", default="20.0.24", show_default=True)
def main(megabytes: int, repeats: int, version: str) -> None:
    """Time the first import and the next report, and check both tools' totals."""
    with tempfile.TemporaryDirectory() as scratch:
        install = ["npm", "install", "--silent", "--prefix", f"{scratch}/npm", f"ccusage@{version}"]
        subprocess.run(install, check=True)
        ccusage = f"{scratch}/npm/node_modules/.bin/ccusage"
        truth = generate(Path(scratch, ".claude"), megabytes * 10**6)
        os.sync()
        commands = {
            "ccusage claude daily": [ccusage, "claude", "daily", "--offline", "--json"],
            "specmeter import": [*_SPECMETER, "import"],
            "specmeter report": [*_SPECMETER, "report"],
            "specmeter import, nothing new": [*_SPECMETER, "import"],
        }
        runs = {name: [] for name in commands}
        for repeat in range(repeats):
            home = f"{scratch}/specmeter{repeat}"
            env = {"PATH": os.environ["PATH"], "HOME": scratch, "SPECMETER_HOME": home}
            for name, command in commands.items():
                runs[name].append(_measure(command, env))
        ours = _measure([*_SPECMETER, "sql", _TOKENS, "--format", "json"], env).output

    print(f"{truth['bytes'] / 1e6:,.0f} MB in {truth['files']:,} files, {truth['calls']:,} calls")
    baseline = statistics.median(run.seconds for run in runs["ccusage claude daily"])
    table = []
    for name, found in runs.items():
        seconds = statistics.median(run.seconds for run in found)
        cpu = statistics.median(run.cpu_seconds for run in found)
        table.append(
            [name, seconds, seconds / baseline, cpu, round(max(r.megabytes for r in found))]
        )
    print(
        tabulate(table, ["", "seconds", "of ccusage's", "CPU seconds", "peak MB"], floatfmt=".2f")
    )
    theirs = json.loads(runs["ccusage claude daily"][0].output)["totals"]["totalTokens"]
    tokens = int(json.loads(ours)[0]["tokens"])
    print(f"Tokens: {truth['tokens']:,} written, specmeter {tokens:,}, ccusage {theirs:,}")
    if tokens != truth["tokens"]:
        raise click.ClickException("specmeter's total is wrong")


def _measure(command: list[str], env: dict[str, str]) -> Run:
    used, began = processes.ended_cpu_seconds(), time.perf_counter()
    with (
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process,
        processes.sampling_memory(process.pid, every=0.02) as sizes,
    ):
        output, _ = process.communicate()
        seconds = time.perf_counter() - began
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(seconds, processes.ended_cpu_seconds() - used, max(sizes) / 1e6, output)


if __name__ == "__main__":
    main()
