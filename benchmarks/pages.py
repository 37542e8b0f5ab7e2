"""Seconds from a filter change to the redrawn page: `python -m benchmarks.pages HOME`.

A real `specmeter serve` shows HOME in a real Chromium. The clock runs from the click on a
filter's option until every table and chart is there. No query is answered from the cache: each
round adds another agent, so the last round's filter keeps the most.
"""

import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit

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
        urls = {where: tab.page.url for where in tab.everywhere(browser.FILTERED)}  # noqa: C420
        spec = reader.query(home, spend.names("spec")).rows[0][0]
        urls["One SPEC"] = f"{tab.url}/specs?{urlencode({'open': spec})}"
        for number, (where, url) in enumerate(urls.items()):
            # A name that matches nothing makes this page's queries differ from every other's.
            parts = urlsplit(url)
            tab.open(f"{parts.path[1:]}?{parts.query}&agent=none-{number}")
            seconds = [_seconds_to_add(tab, agent) for agent in agents]
            rows.append([where, statistics.median(seconds), max(seconds)])
    click.echo(tabulate(rows, ["page", "median seconds", "worst"], floatfmt=".2f"))


def _seconds_to_add(tab: browser.Tab, agent: str) -> float:
    option = tab.offer("Agent", agent)
    option.hover()
    began = time.perf_counter()
    with tab.redrawing():
        option.click(force=True)
    seconds = time.perf_counter() - began
    tab.page.keyboard.press("Escape")
    return seconds


if __name__ == "__main__":
    main()
