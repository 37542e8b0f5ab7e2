"""Read a simulated AWS CUR file, beside a bare Polars scan of it: `python -m benchmarks.bills`.

Needs Linux. Each reading runs in a process of its own, on a file that is in the page cache.
"""

import csv
import gzip
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import click
from tabulate import tabulate

_READ = """
import pathlib, sys
from specmeter.warehouse.bills import options, reading
print(reading.read(pathlib.Path(sys.argv[1]), options.Options()).total_usd)
"""
_IMPORT = """
import pathlib, sys
from specmeter.collector import loader
from specmeter.warehouse import reader
from specmeter.warehouse.bills import options, reading
from specmeter.warehouse.finance import imports
from specmeter.warehouse.home import Home
path = pathlib.Path(sys.argv[1])
home = Home(path.with_name("home"))
loader.drain(home)
imports.store(home, lambda job: loader.submit(home, job), [reading.read(path, options.Options())])
print(*reader.query(home, "select sum(coalesce(billed_usd, excluded_usd)) from bill_lines").rows[0])
"""
_BARE = """
import sys, polars as pl
rows = pl.read_csv(sys.argv[1], infer_schema=False)
print(rows["line_item_unblended_cost"].cast(pl.Decimal(38, 10)).sum())
"""
_HEADER = [
    "bill_billing_period_start_date",
    *(
        f"line_item_{name}"
        for name in (
            *("usage_account_id", "line_item_type", "usage_start_date", "usage_end_date"),
            *("product_code", "usage_type", "line_item_description", "usage_amount"),
            *("currency_code", "unblended_cost", "resource_id"),
        )
    ),
    "pricing_unit",
    "product",
]


def simulate(path: Path, lines: int) -> Decimal:
    """Write a month of hourly lines, four in five of them for models. Returns their total."""
    rng = random.Random(1)
    hours = [f"2026-11-{1 + n // 24:02}T{n % 24:02}:00:00Z" for n in range(720)]
    products = [
        (
            f"simulated{model}",
            f"{region}-MP:{region}_{kind}TokenCount_Global-Units",
            f"AWS Marketplace software usage|{region}|Million {kind} Tokens Global",
            f'{{"product_name": "Claude {model} (Amazon Bedrock Edition)"}}',
        )
        for model in ("Sonnet 4.6", "Sonnet 5.5", "Opus 5.5", "Haiku 4.5")
        for region in ("USE1", "USW2", "EUC1", "APN1")
        for kind in ("Input", "Output", "CacheReadInput", "CacheWriteInput", "CacheWrite1hInput")
    ]
    products += [
        ("AmazonEC2", f"BoxUsage:m{n}.large", "On demand", '{"product_name": "Amazon EC2"}')
        for n in range(20)
    ]
    total = 0
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_HEADER)
        for line in range(lines):
            code, usage_type, description, product = rng.choice(products)
            hour, used = rng.randrange(719), rng.randrange(10**7)
            total += used * 3
            writer.writerow(
                [
                    *(hours[0], 111122220000 + line % 40, "Usage", hours[hour], hours[hour + 1]),
                    *(code, usage_type, description, Decimal(used).scaleb(-6), "USD"),
                    *(f"{Decimal(used * 3).scaleb(-6):.10f}", f"resource/{line}", "Units", product),
                ]
            )
    return Decimal(total).scaleb(-6)


def _measure(program: str, path: Path, total: Decimal) -> tuple[float, float, float]:
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as child:
        _, _, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if Decimal(child.stdout.read().decode()) != total:
            raise click.ClickException("The total is wrong.")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


@click.command()
@click.option("--lines", default=1_000_000, show_default=True)
def main(lines: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain, packed = Path(folder, "cur.csv"), Path(folder, "cur.csv.gz")
        total = simulate(plain, lines)
        with plain.open("rb") as source, gzip.open(packed, "wb", 1) as target:
            shutil.copyfileobj(source, target)
        click.echo(f"{lines:,} simulated lines, {plain.stat().st_size / 1e6:.0f} MB")
        runs = {
            "bare Polars sum": _measure(_BARE, plain, total),
            "specmeter": _measure(_READ, plain, total),
            "specmeter, gzip": _measure(_READ, packed, total),
            "specmeter, until queryable": _measure(_IMPORT, plain, total),
        }
    rows = [[name, *run, run[1] / runs["bare Polars sum"][1]] for name, run in runs.items()]
    click.echo(
        tabulate(rows, ["", "seconds", "CPU seconds", "peak MB", "CPU ratio"], floatfmt=".1f")
    )


if __name__ == "__main__":
    main()
