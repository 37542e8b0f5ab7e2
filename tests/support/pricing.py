"""Runs priced.sql on calls that a test spells out, and serves a stand-in price feed."""

import contextlib
import datetime as dt
import json
from http.server import BaseHTTPRequestHandler
from importlib import resources

import duckdb
import pyarrow as pa

from specmeter.warehouse import settings
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.rows import Rows
from tests.support.loopback import serving

PRICED_SQL = (resources.files("specmeter.warehouse") / "sql" / "priced.sql").read_text()

# A test's word for each column of `billable`: the column, its type and its default.
_BILLABLE = {
    "at": ("started_at", pa.timestamp("us"), dt.datetime.fromisoformat("2026-12-15T12:00")),
    "provider": ("sent_provider", pa.string(), "anthropic"),
    "model": ("sent_model", pa.string(), "claude-sonnet-5"),
    "served": ("served_tier", pa.string(), None),
    "requested": ("requested_tier", pa.string(), None),
    "speed": ("speed", pa.string(), None),
    "geo": ("inference_geo", pa.string(), None),
    "host": ("server_address", pa.string(), None),
    "input": ("uncached_input_tokens", pa.int64(), 100_000),
    "read": ("cache_read_tokens", pa.int64(), 0),
    "write": ("cache_write_tokens", pa.int64(), 0),
    "long": ("cache_write_long_tokens", pa.int64(), 0),
    "output": ("output_tokens", pa.int64(), 0),
    "searches": ("web_search_requests", pa.int64(), None),
    "is_total": ("is_total", pa.bool_(), False),
    "has_cache_split": ("has_cache_split", pa.bool_(), True),
    "billing_mode": ("billing_mode", pa.string(), "per_token"),
}


def price_all(home, calls):
    """The rows of priced.sql for `calls`, in their order. `at` is ISO text."""
    assert {word for call in calls for word in call} <= _BILLABLE.keys()
    calls = [c | {"at": dt.datetime.fromisoformat(c["at"])} if "at" in c else c for c in calls]
    columns = {
        column: pa.array([call.get(word, default) for call in calls], kind)
        for word, (column, kind, default) in _BILLABLE.items()
    }
    billable = pa.table({"seq": range(len(calls)), **columns})
    pairs = zip(columns["sent_provider"].tolist(), columns["sent_model"].tolist(), strict=True)
    tables = PriceBook(home, settings.load(home).price).tables(pairs)
    with duckdb.connect() as connection:
        for name, table in {"billable": billable, **tables}.items():
            connection.register(name, table)
        result = connection.sql(PRICED_SQL).order("seq")
        priced = Rows(result.columns, result.fetchall()).records()
    assert [row["seq"] for row in priced] == list(range(len(calls)))
    return priced


def price(home, **call):
    """One call: by default, 100,000 input tokens of Sonnet 5 on 2026-12-15."""
    return price_all(home, [call])[0]


def feed(**sonnet_5):
    """A simulated table in the form of genai-prices' feed, with these keys on Sonnet 5's entry."""
    models = {"anthropic": "claude-sonnet-5", "openai": "gpt-9", "google": "gemini-9"}
    providers = [
        {
            "id": provider,
            "name": provider,
            "api_pattern": "unused",
            "model_match": {"starts_with": model.partition("-")[0]},
            "models": [{"id": model, "match": {"equals": model}, "prices": {"input_mtok": 0.7}}],
        }
        for provider, model in models.items()
    ]
    providers[0]["models"][0] |= sonnet_5
    return {"units": {}, "providers": providers}


@contextlib.contextmanager
def serving_feed(body, status=200):
    """Answer every GET with `body`, as JSON unless it is bytes. Yields the URL."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        yield url
