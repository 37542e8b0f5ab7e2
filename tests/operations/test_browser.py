"""What a page of another site can do to the loopback servers, in a real browser."""

import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest

from specmeter.warehouse import reader
from tests.dashboard.browser import CHROMIUM, launched
from tests.support import loopback, numbered
from tests.support.server import request, serve

# A site that points its own name at loopback. No other name is looked up.
REBINDING = "--host-resolver-rules=MAP site.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
SEND = """async ([url, bytes]) => {
    const body = new Uint8Array(bytes);
    for (const type of ["application/x-protobuf", "text/plain"]) {
        navigator.sendBeacon(url, new Blob([body], {type}));
        for (const mode of ["cors", "no-cors"])
            await fetch(url, {method: "POST", mode, body, headers: {"Content-Type": type}})
                .catch(() => {});
    }
}"""
READ = "url => fetch(url).then(reply => reply.ok ? reply.text() : null, () => null)"
OPENS = """url => new Promise(tell => {
    const socket = new WebSocket(url.replace("http", "ws") + "/_stcore/stream");
    socket.onopen = () => tell(true);
    socket.onclose = () => tell(false);
})"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<p>Another site</p>")


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_a_web_page_can_neither_send_nor_read(tmp_path):
    def renamed(url):
        return f"http://site.test:{urlsplit(url).port}"

    with (
        serve(tmp_path, dashboard=True) as server,
        loopback.serving(Site) as site,
        launched("--no-proxy-server", REBINDING) as browser,
    ):
        page, body = browser.new_page(), list(numbered.body(0))
        receiver, dashboard = (
            server.http_url.replace("localhost", "127.0.0.1"),
            server.dashboard_url,
        )
        # The user can, by typing the address.
        assert "specmeter_ready" in page.goto(f"{receiver}/metrics").text()
        page.goto(f"{dashboard}/_stcore/health")
        assert page.evaluate(OPENS, dashboard)

        for origin in (site, renamed(site)):
            page.goto(origin)
            assert "Another site" in page.evaluate(READ, origin)
            page.evaluate(SEND, [f"{receiver}/v1/traces", body])
            assert page.evaluate(READ, f"{receiver}/metrics") is None
            assert page.evaluate(READ, f"{receiver}/health") is None
            assert not page.evaluate(OPENS, dashboard)
            page.set_content(f'<iframe src="{dashboard}"></iframe>')
            assert page.frames[1].locator("#root").count() == 0

        # After DNS rebinding, the page and the server have one origin.
        assert page.goto(f"{renamed(receiver)}/metrics").status == 403
        assert page.evaluate(READ, "/metrics") is None
        page.evaluate(SEND, ["/v1/traces", body])
        page.goto(f"{renamed(dashboard)}/_stcore/health")
        assert not page.evaluate(OPENS, renamed(dashboard))

        assert re.search(rb'reason="forbidden"} [1-9]', request(f"{receiver}/metrics").body)
    assert reader.query(server.home, "from spans").rows == []
