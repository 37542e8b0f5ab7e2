"""Every target beside its result, as one Markdown table: `python -m benchmarks`. Needs Linux."""

import sys
import traceback
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks import rig
from benchmarks.measures import Measures, Row

_GROUPS = ("history", "small-requests", "claude-code", "json", "grpc", "trickle", "mlflow")


@click.command()
@rig.keep_option
@rig.scale_option
@click.option(
    "--seconds",
    type=click.FloatRange(1),
    default=30.0,
    show_default=True,
    help="Of the steady flow and of idling. The trickle lasts four times as long.",
)
@click.option(
    "--only",
    type=click.Choice(_GROUPS),
    multiple=True,
    help="Only these rows; may be repeated. Ratios need `history`.",
)
def main(keep: Path | None, scale: float, seconds: float, only: tuple[str, ...]) -> None:
    """Measure a real `specmeter serve` on simulated data. The sender shares the machine.

    `history` is the 512-span rounds with the disk, memory, latency, idling and `report` of their
    warehouse. Every other group has an empty one. A wrong token total fails its group.
    """
    rows, has_failed = [], False
    with rig.opened(keep, scale) as bench:
        measures = Measures(bench, seconds)
        for group in (each for each in _GROUPS if each in only or not only):
            click.echo(f"{group}...", err=True)
            try:
                for row in getattr(measures, group.replace("-", "_"))():
                    click.echo(f"  {row.measure}: {row.result}", err=True)
                    rows.append(row)
            except Exception as error:
                # The other groups took minutes, and their results still stand.
                traceback.print_exception(error)
                rows.append(Row(group, "", "failed", str(error).partition("\n")[0]))
                has_failed = True
    headers = [name.capitalize() for name in Row._fields]
    click.echo(tabulate(rows, headers, "github", disable_numparse=True))
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
