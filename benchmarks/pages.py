"""Every page of the dashboard in a real Chromium, until all its tables and charts are there."""

import time
from collections.abc import Callable, Iterator
from urllib.parse import urlencode, urlsplit

from benchmarks.commands import Timer
from specmeter.warehouse import reader
from specmeter.warehouse.home import Home
from specmeter.warehouse.views import spend
from tests.dashboard import browser


def timers(home: Home, url: str) -> Iterator[Timer]:
    """The first visit to each page and tab, and then a change of filter on those that have one."""
    agent, spec = (reader.query(home, spend.names(key)).rows[0][0] for key in ("agent", "spec"))
    with browser.launched() as chromium:
        tab, filtered = browser.Tab(chromium, url), {}
        yield _timer(tab, "Page: Budgets, with the dashboard's start", tab.open, "budgets")
        for title in browser.PAGES:
            yield _timer(tab, f"Page: {title}", tab.visit, title)
            urls = {title: tab.page.url}
            for label in tab.page.get_by_role("tab").all_inner_texts()[1:]:
                yield _timer(tab, f"Page: {title}, {label}", tab.turn_to, label)
                urls[f"{title}, {label}"] = tab.page.url
            filtered |= urls if title in browser.FILTERED else {}
        filtered["One SPEC"] = f"{url}/specs?{urlencode({'open': spec})}"
        for number, (where, address) in enumerate(filtered.items()):
            # A name that matches nothing keeps this page's queries out of the cache.
            parts = urlsplit(address)
            tab.open(f"{parts.path[1:]}?{parts.query}&agent=none-{number}")
            option = tab.offer("Agent", agent)
            option.hover()
            yield _timer(tab, f"Filter: {where}", tab.click, option)


def _timer(tab: browser.Tab, label: str, action: Callable[[object], None], target: object) -> Timer:
    def timed() -> float:
        began = time.perf_counter()
        action(target)
        seconds = time.perf_counter() - began
        if faults := tab.faults():
            raise RuntimeError(faults[0])
        return seconds

    return label, timed
