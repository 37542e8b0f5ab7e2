import os

import pytest

from tests.dashboard.browser import CHROMIUM, Tab, launched


@pytest.fixture(scope="module")
def chromium():
    """For one module, since Playwright's event loop would trip other tests' own."""
    if not CHROMIUM:
        verdict = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        verdict("The dashboard's browser tests need `chromium` on PATH.")
    with launched() as browser:
        yield browser


@pytest.fixture
def tab(chromium, server):
    """A user of the module's `server`."""
    tab = Tab(chromium, server.dashboard_url)
    yield tab
    tab.page.close()
