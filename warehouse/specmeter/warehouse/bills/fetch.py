"""A month's cost and usage from a provider's admin API, as files that `reading.read` takes."""

import datetime as dt
import email.utils
import ipaddress
import json
import os
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import httpx2

from specmeter.warehouse.bills import periods
from specmeter.warehouse.bills.pages import MAX_BYTES
from specmeter.warehouse.errors import SpecmeterError

KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_ADMIN_KEY", "ANTHROPIC_ADMIN_API_KEY"),
    "openai": ("OPENAI_ADMIN_KEY", "OPENAI_ADMIN_API_KEY"),
}
BASE_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com"}

MAX_ATTEMPTS = 6
MAX_WAIT_SECONDS = 120
MAX_PAGES = 2000

_ANALYTICS_SINCE = dt.date(2026, 1, 1)
_ANALYTICS_LOOK_BACK = dt.timedelta(365)
# The API groups by five keys at most. These are the ones that decide a price.
_ANALYTICS_KEYS = ["model", "workspace_id", "service_tier", "inference_geo", "speed"]

_Query = dict[str, str | int | list[str]]


class Download(NamedTuple):
    name: str
    """A file name, such as `openai_costs_2026-11.json`."""
    content: bytes


class _Report(NamedTuple):
    format: str
    path: str
    query: _Query
    headers: Mapping[str, str] = {}


class _Refused(SpecmeterError):
    """The API does not offer this request to this organisation."""


def fetch(
    provider: str,
    month: dt.date,
    *,
    base_url: str | None = None,
    legacy: bool = False,
    sleep: Callable[[float], None] = time.sleep,
) -> list[Download]:
    """The cost report and the usage report of `month`, up to today: both whole, or an error.

    Anthropic's Analytics API is asked first, unless `legacy` is set or the month is out of its
    reach. An organisation that it refuses gets the legacy reports.
    """
    if provider not in BASE_URLS:
        raise SpecmeterError(f"Bills can be fetched from {' and '.join(BASE_URLS)} only.")
    today = dt.datetime.now(dt.UTC).date()
    first = month.replace(day=1)
    if first > today:
        raise SpecmeterError(f"{first:%Y-%m} has not begun.")
    after = min(periods.next_month(first), today + dt.timedelta(1))
    start, end = (dt.datetime.combine(day, dt.time(), dt.UTC) for day in (first, after))
    key = _key(provider)
    is_bearer = provider == "openai" or key.startswith("sk-ant-oat")
    headers = {"authorization": f"Bearer {key}"} if is_bearer else {"x-api-key": key}
    url = _checked(base_url or BASE_URLS[provider])
    # Redirects are not followed, and a proxy is never handed the key in the clear.
    with httpx2.Client(
        base_url=url, headers=headers, timeout=60, trust_env=url.scheme == "https"
    ) as client:
        api = _Api(client, key, sleep, start, end)
        if provider == "openai":
            return [api.download(report) for report in _openai(start, end)]
        if not legacy and first >= max(_ANALYTICS_SINCE, today - _ANALYTICS_LOOK_BACK):
            try:
                return [api.download(report) for report in _analytics(start, end)]
            except _Refused:
                pass
        return [api.download(report) for report in _legacy(start, end)]


def _key(provider: str) -> str:
    for name in KEY_VARIABLES[provider]:
        if key := os.environ.get(name, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise SpecmeterError(f"{name} holds characters that no key has. Set it again.")
            return key
    raise SpecmeterError(f"Set {KEY_VARIABLES[provider][0]} to an admin key of the organisation.")


def _checked(base_url: str) -> httpx2.URL:
    try:
        url = httpx2.URL(base_url.rstrip("/").removesuffix("/v1"))
        if url.scheme == "https" or url.host == "localhost":
            return url
        if ipaddress.ip_address(url.host).is_loopback:
            return url
    except httpx2.InvalidURL, ValueError:
        pass
    raise SpecmeterError("The base URL must be https, or on this machine: it is sent the key.")


def _range(start: dt.datetime, end: dt.datetime) -> _Query:
    return {"starting_at": f"{start:%Y-%m-%dT%H:%M:%SZ}", "ending_at": f"{end:%Y-%m-%dT%H:%M:%SZ}"}


def _analytics(start: dt.datetime, end: dt.datetime) -> list[_Report]:
    headers = {
        "anthropic-version": "2026-10-21",
        "anthropic-beta": "analytics-usage-cost-2026-08-24",
    }
    query: _Query = {**_range(start, end), "time_bucket_width": "1d", "limit": 1000}
    keys = {"cost": [*_ANALYTICS_KEYS, "cost_type", "token_type"], "usage": _ANALYTICS_KEYS}
    return [
        _Report(
            f"anthropic_analytics_{kind}",
            f"/v1/organizations/analytics/{kind}",
            query | {"group_by[]": keys[kind]},
            headers,
        )
        for kind in keys
    ]


def _legacy(start: dt.datetime, end: dt.datetime) -> list[_Report]:
    headers = {"anthropic-version": "2023-06-01"}
    query: _Query = {**_range(start, end), "bucket_width": "1d", "limit": 31}
    return [
        _Report(
            "anthropic_cost_report",
            "/v1/organizations/cost_report",
            query | {"group_by[]": ["workspace_id", "description"]},
            headers,
        ),
        _Report(
            "anthropic_usage_report",
            "/v1/organizations/usage_report/messages",
            query | {"group_by[]": [*_ANALYTICS_KEYS, "api_key_id", "context_window"]},
            headers | {"anthropic-beta": "fast-mode-2026-02-01"},
        ),
    ]


def _openai(start: dt.datetime, end: dt.datetime) -> list[_Report]:
    query: _Query = {
        "start_time": int(start.timestamp()),
        "end_time": int(end.timestamp()),
        "bucket_width": "1d",
        "limit": 31,
    }
    owners = ["project_id", "api_key_id"]
    return [
        _Report(
            "openai_costs", "/v1/organization/costs", query | {"group_by[]": [*owners, "line_item"]}
        ),
        _Report(
            "openai_usage_completions",
            "/v1/organization/usage/completions",
            query | {"group_by[]": [*owners, "model", "batch", "service_tier"]},
        ),
    ]


class _Api(NamedTuple):
    client: httpx2.Client
    key: str
    sleep: Callable[[float], None]
    start: dt.datetime
    end: dt.datetime

    def download(self, report: _Report) -> Download:
        pages: list[bytes] = []
        query, cursors, room = report.query, set(), MAX_BYTES - 1024
        while True:
            pages.append(self._get(report, query, room))
            room -= len(pages[-1]) + 1
            try:
                page = json.loads(pages[-1])
                has_more, cursor = page["has_more"], str(page.get("next_page") or "")
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                raise SpecmeterError(f"{report.path} did not answer with a report.") from error
            if not has_more:
                break
            if not cursor or cursor in cursors or len(pages) >= MAX_PAGES:
                raise SpecmeterError(f"{report.path} gave no last page. Try again later.")
            cursors.add(cursor)
            query = report.query | {"page": cursor}
        # The pages stay byte for byte. The wrapper says what an idle month's pages cannot.
        wrapper = json.dumps({"fetched_report": report.format, **_range(self.start, self.end)})
        content = b'%s, "pages": [%s]}\n' % (wrapper[:-1].encode(), b",".join(pages))
        return Download(f"{report.format}_{self.start:%Y-%m}.json", content)

    def _get(self, report: _Report, query: _Query, room: int) -> bytes:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            wait = 2.0**attempt
            try:
                with self.client.stream(
                    "GET", report.path, params=query, headers=report.headers
                ) as response:
                    body = _body(response, room)
            except httpx2.HTTPError as error:
                problem = f"{report.path} could not be reached ({type(error).__name__})"
            else:
                status = response.status_code
                if response.is_success:
                    return body
                said = " ".join(body.decode(errors="replace").replace(self.key, "***").split())
                problem = f"{report.path} answered {status} {said[:300]!r}"
                if 300 <= status < 400:
                    raise SpecmeterError(f"{report.path} redirects. The key is not sent on.")
                if status not in (408, 409, 429) and status < 500:
                    kind = SpecmeterError if status == 401 else _Refused
                    raise kind(f"{problem}. Check that the key is an admin key that is in force.")
                wait = _retry_after(response.headers.get("retry-after", "")) or wait
            if attempt == MAX_ATTEMPTS or wait > MAX_WAIT_SECONDS:
                break
            self.sleep(wait)
        raise SpecmeterError(f"{problem}. Try again later.")


def _body(response: httpx2.Response, room: int) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > room:
            raise SpecmeterError(f"The report is over the limit of {MAX_BYTES // 2**20} MiB.")
    return bytes(body)


def _retry_after(value: str) -> float | None:
    """The header holds seconds or a date."""
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    date = email.utils.parsedate_tz(value)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else None
