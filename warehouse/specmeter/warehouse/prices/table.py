"""The table of list prices: the one inside genai-prices, or a newer one fetched on request."""

import datetime as dt
import functools
import re
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
lazy import httpx2
lazy import pydantic
lazy from genai_prices.data import providers as bundled
lazy from genai_prices.types import Provider, _providers_from_raw
lazy from genai_prices.update_prices import DEFAULT_UPDATE_URL

from specmeter.instrumentation.presence import exists
from specmeter.warehouse import durable
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
lazy from specmeter.warehouse.prices.lookup import compile_patterns

# The package does not date its data, so the pinned release is dated here.
BUNDLED_VERSION = "0.4.2"
BUNDLED_ON = dt.date(2026, 12, 28)

MAX_BYTES = 32 * 2**20
_NEEDED_PROVIDERS = ("anthropic", "openai", "google")


class Edition(NamedTuple):
    """Where a table came from, and the day up to which it knows prices."""

    source: str
    date: dt.date


class _Fetched(msgspec.Struct):
    host: str
    fetched_on: dt.date
    providers: msgspec.Raw


class _Feed(msgspec.Struct):
    providers: msgspec.Raw


class Table:
    """The list prices in force in a home. They are parsed when first needed."""

    def __init__(self, home: Home) -> None:
        self._path = home.price_table
        self._fetched: _Fetched | None = None
        self.edition = Edition(f"genai-prices {BUNDLED_VERSION}", BUNDLED_ON)
        if exists(self._path):
            try:
                fetched = msgspec.json.decode(self._path.read_bytes(), type=_Fetched)
            except ValueError as error:
                raise self._damaged(error) from error
            # An upgrade can bring a table that is newer than the fetched one.
            if fetched.fetched_on >= BUNDLED_ON:
                self._fetched = fetched
                self.edition = Edition(f"fetched from {fetched.host}", fetched.fetched_on)

    @functools.cached_property
    def providers(self) -> dict[str, Provider]:
        if self._fetched is None:
            return {provider.id: provider for provider in bundled}
        try:
            return _parse(self._fetched.providers)
        except ValueError as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> SpecmeterError:
        return SpecmeterError(
            f"{self._path} is damaged ({error}). Delete it, or run `specmeter prices update`."
        )


def update(home: Home, url: str | None = None) -> int:
    """Fetch the table from genai-prices' feed or from `url`; return how many models it has."""
    try:
        address = httpx2.URL(url or DEFAULT_UPDATE_URL)
        body = bytearray()
        with httpx2.stream("GET", address, timeout=30, follow_redirects=True) as response:
            if not response.is_success:
                raise ValueError(f"HTTP {response.status_code}")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise ValueError(f"the answer is over {MAX_BYTES // 2**20} MiB")
        # The feed is an object now and was a bare array of providers before.
        is_array = body.lstrip().startswith(b"[")
        raw = msgspec.Raw(body) if is_array else msgspec.json.decode(body, type=_Feed).providers
        providers = _parse(raw)
        compile_patterns(providers)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, RecursionError, re.error) as error:
        raise SpecmeterError(
            f"Could not get a price table, so the current one stays in force: {error}"
        ) from error
    today = dt.datetime.now(dt.UTC).date()
    fetched = _Fetched(address.host, today, raw)
    manifest.prepare(home)
    durable.write(home.price_table, msgspec.json.encode(fetched))
    return sum(len(provider.models) for provider in providers.values())


def _parse(raw: msgspec.Raw) -> dict[str, Provider]:
    # Extractors read API responses, and may name units that this release does not know.
    listed = msgspec.json.Decoder(list[dict[str, Any]], float_hook=Decimal).decode(raw)
    listed = [provider | {"extractors": None} for provider in listed]
    try:
        providers = {provider.id: provider for provider in _providers_from_raw(listed)}
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{first['msg']} at {'.'.join(map(str, first['loc']))}") from error
    for needed in _NEEDED_PROVIDERS:
        if needed not in providers or not providers[needed].models:
            raise ValueError(f"it lists no models of {needed}")
    return providers
