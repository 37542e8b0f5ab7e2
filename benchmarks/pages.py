"""Seconds from a filter change to the redrawn page: `python -m benchmarks.pages HOME`.

A real `specmeter serve` shows HOME in a real Chromium. The clock runs from the click on a
filter's option until every table and chart is there. No query is answered from the cache: each
round adds another agent, so the last round's filter keeps the most.
"""

import statistics
import tempfile
import time
from pathlib import Path

import click
from tabulate import tabulate

from specmeter.warehouse import reader
from specmeter.warehouse.home import Home
from specmeter.warehouse.views import spend
from tests.dashboard import browser
from tests.support import server


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rounds", default=3, show_default=True, help="Filter changes on each page.")
def main(folder: Path, rounds: int) -> None:
    """Time each page of the home in FOLDER that has filters."""
    home, rows = Home(folder.resolve()), []
    with (
        tempfile.TemporaryDirectory() as scratch,
        server.serve(Path(scratch), home=home, dashboard=True) as running,
        browser.launched() as chromium,
    ):
        agents = [name for (name,) in reader.query(home, spend.names("agent")).rows[:rounds]]
        tab = browser.Tab(chromium, running.dashboard_url)
        tab.open("budgets")
        for number, where in enumerate(tab.everywhere(browser.FILTERED)):
            seconds, start = [], tab.page.url
            # A name that matches nothing makes this page's queries differ from every other's.
            tab.open(
                f"{start.removeprefix(f'{tab.url}/')}{'&' if '?' in start else '?'}agent=-{number}"
            )
            for agent in agents:
                option = tab.offer("Agent", agent)
                option.hover()
                began = time.perf_counter()
                with tab.redrawing():
                    option.click(force=True)
                seconds.append(time.perf_counter() - began)
                tab.page.keyboard.press("Escape")
            rows.append([where, statistics.median(seconds), max(seconds)])
            tab.open(start.removeprefix(f"{tab.url}/"))
    click.echo(tabulate(rows, ["page", "median seconds", "worst"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
