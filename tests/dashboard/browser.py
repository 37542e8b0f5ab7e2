"""A real Chromium on a running dashboard."""

import contextlib
import csv
import io
import shutil

from playwright.sync_api import expect, sync_playwright
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from tests.support.server import wait_for

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
FILTERED = (
    *("Overview", "SPECs", "Conversation", "Findings", "Agents and models", "Cache"),
    "Tools and MCP",
)
PAGES = (*FILTERED, "Budgets", "Reconciliation", "Pipeline health")

_PATIENCE_MS = 90_000
_QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)
_SETTLED = """() =>
    document.querySelector('[data-test-script-state=notRunning]')
    && !document.querySelector('[data-testid=stSkeleton], [data-stale=true]')
    && [...document.querySelectorAll('[data-testid=stVegaLiteChart]')]
        .every(chart => chart.querySelector('.role-mark'))
"""
_CUT_OFF = """() => [...document.querySelectorAll(
        '.dvn-scroller, [data-testid=stMetric] *, [data-testid=stMain]')]
    .filter(box => box.scrollWidth > box.clientWidth + 2)
    .filter(box => getComputedStyle(box).overflowX != 'visible')
    .map(box => (box.closest('[data-testid=stDataFrame]') ?? box).textContent.slice(0, 80))
"""
_ROW_PIXELS = 35


@contextlib.contextmanager
def launched(*flags):
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*_QUIET, *flags])


class Tab:
    """One user. Each action returns once the page has been drawn again."""

    def __init__(self, browser, url, **options):
        self.url, self.requests, self._drawings = url, [], 0
        self.page = browser.new_page(viewport={"width": 1280, "height": 900}, **options)
        self.page.set_default_timeout(_PATIENCE_MS)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("websocket", lambda socket: socket.on("framereceived", self._count))

    def _count(self, frame):
        message = ForwardMsg.FromString(frame)
        if message.HasField("script_finished"):
            self._drawings += message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY

    @contextlib.contextmanager
    def redrawing(self):
        before = self._drawings
        yield
        # Playwright delivers events only while it is being called.
        wait_for(lambda: self.page.evaluate("true") and self._drawings > before, 90)
        self.page.wait_for_function(_SETTLED)

    def open(self, path=""):
        with self.redrawing():
            self.page.goto(f"{self.url}/{path}")

    def click(self, locator):
        with self.redrawing():
            locator.click()

    def visit(self, title):
        self.click(self.page.get_by_test_id("stTopNavLink").filter(has_text=title))

    def press(self, label):
        self.click(self.page.get_by_role("button", name=label, exact=True))

    def turn_to(self, label):
        self.click(self.page.get_by_role("tab", name=label, exact=True))

    def offer(self, label, value):
        """Type `value` into a filter, and give the option that would choose it."""
        box = self.page.get_by_test_id("stMultiSelect").filter(has_text=label).first
        box.get_by_role("combobox").fill(value)
        return self.page.get_by_role("option", name=value, exact=True)

    def everywhere(self, pages=PAGES):
        """Go through each page and each of its tabs, giving its name."""
        for title in pages:
            self.visit(title)
            yield title
            for label in self.page.get_by_role("tab").all_inner_texts()[1:]:
                self.turn_to(label)
                yield f"{title}: {label}"

    def card(self, title):
        name = title.lower().replace(" ", "-").replace(",", "")
        return self.page.locator(f".st-key-card_{name}")

    def click_row(self, title, row=0):
        grid = self.card(title).locator(".dvn-scroller")
        expect(self.card(title).locator("td").first).to_be_attached()
        with self.redrawing():
            # The grid learns which cell is meant from the pointer's moves.
            place = {"x": 100, "y": _ROW_PIXELS * (row + 1.5)}
            grid.hover(position=place)
            grid.click(position=place, delay=50)

    def bars(self, title):
        return self.card(title).locator(".mark-rect.role-mark path")

    def click_bar(self, title, bar=0):
        self.click(self.bars(title).nth(bar))

    def figure(self, label):
        named = self.page.get_by_text(label, exact=True)
        metric = self.page.get_by_test_id("stMetric").filter(has=named)
        return metric.get_by_test_id("stMetricValue").last

    def download(self, button):
        with self.page.expect_download() as download:
            button.click()
        return download.value.path().read_bytes()

    def rows(self, title):
        """What a card's CSV holds."""
        content = self.download(self.card(title).get_by_role("button", name="CSV", exact=True))
        return list(csv.DictReader(io.StringIO(content.decode())))

    def text(self):
        return self.page.get_by_test_id("stMain").inner_text()

    def faults(self):
        """Errors, formulas and requests to other hosts."""
        shown = self.page.locator("[data-testid=stException], .st-key-problem, .katex")
        own = (self.url, f"blob:{self.url}", "data:")
        foreign = [url for url in self.requests if not url.startswith(own)]
        return [*shown.all_inner_texts(), *foreign]

    def cut_off(self):
        return self.page.evaluate(_CUT_OFF)
