"""The simulated provider's bill, made from its own ledger, with gaps for `reconcile` to find."""

import collections
import csv
import datetime as dt
import functools
import tempfile
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from specmeter.cli.demo.models import MODELS
from specmeter.cli.demo.provider import Entry
from specmeter.collector import loader
from specmeter.warehouse.bills import reading
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.finance import imports, invoice_lines
from specmeter.warehouse.home import Home

_SONNET, _HAIKU = "claude-sonnet-5", "claude-haiku-4-5"
_DISCOUNT = Decimal("0.1")
_SEARCHES, _SEARCH_USD = 340, Decimal("0.01")
_TYPED = {"seats": Decimal(150), "credit": Decimal(-25), "tax": Decimal("41.80")}
# In the order of `models.Rates`: the cost file's word for each kind, and the usage file's column.
_KINDS = {
    "input_no_cache": "usage_input_tokens_no_cache",
    "input_cache_read": "usage_input_tokens_cache_read",
    "input_cache_write_5m": "usage_input_tokens_cache_write_5m",
    "input_cache_write_1h": "usage_input_tokens_cache_write_1h",
    "output": "usage_output_tokens",
}


class _Row(NamedTuple):
    day: dt.date
    model: str
    workspace: str
    tokens: Sequence[int]

    @property
    def costs(self) -> list[Decimal]:
        rates = MODELS[self.model].rates or ()
        return [(count * rate).scaleb(-6) for count, rate in zip(self.tokens, rates, strict=True)]


class Planted(NamedTuple):
    """What the Anthropic bill of `month` holds that the telemetry does not."""

    month: dt.date
    lines: dict[str, Decimal]
    """By line of the bridge."""
    stories: dict[str, Decimal]


def add_to(home: Home, ledger: Iterable[Entry]) -> Planted:
    """Import Claude Console files and invoice lines for the ledger's busiest month."""
    rows = _by_day(entry for entry in ledger if entry.provider == "anthropic")
    ((month, _),) = collections.Counter(row.day.replace(day=1) for row in rows).most_common(1)
    rows = [row for row in rows if row.day.replace(day=1) == month]
    *days, last = sorted({row.day for row in rows})
    late = [row for row in rows if row.day == last]
    rows = [row for row in rows if row.day != last]

    at = max(range(len(rows)), key=lambda at: rows[at].tokens[2])
    metered, (uncached, reads, writes, long_writes, output) = rows[at], rows[at].tokens
    rows[at] = metered._replace(tokens=(uncached, reads, 0, writes + long_writes, output))
    idle = next(day + dt.timedelta(1) for day in days if day + dt.timedelta(1) not in days)
    down = [_Row(idle, _SONNET, "Engineering", (90_000, 14_000_000, 900_000, 0, 210_000))]
    silent = [_Row(day, _HAIKU, "Nightly evals", (600_000, 0, 0, 0, 50_000)) for day in days]
    stories = {
        "collector_down": _value(down),
        "silent_sender": _value(silent),
        "long_writes": _value([rows[at]]) - _value([metered]),
        "not_covered": -_value(late),
    }

    rows = sorted([*rows, *down, *silent])
    submit = functools.partial(loader.submit, home)
    with tempfile.TemporaryDirectory() as folder:
        paths = _write(Path(folder), rows)
        bills = [reading.read(path, Options()) for path in paths]
    for kind, amount in _TYPED.items():
        line = invoice_lines.Line(provider="anthropic", month=month, type=kind, amount=amount)
        bills.append(invoice_lines.as_bill(line))
    imports.store(home, submit, bills, "simulated")
    lines = {
        "unmetered_usage": stories["collector_down"] + stories["silent_sender"],
        "unbilled_usage": stories["not_covered"],
        "rate_difference": stories["long_writes"],
        "discount": sum((_net(c) - round(c, 2) for row in rows for c in row.costs), Decimal()),
        "tool_fees": _SEARCHES * _SEARCH_USD,
        **dict(zip(("fixed_fees", "credits", "tax"), _TYPED.values(), strict=True)),
    }
    return Planted(month, lines, stories)


def _by_day(entries: Iterable[Entry]) -> list[_Row]:
    used = collections.defaultdict(list)
    for entry in entries:
        long = entry.cache_write_long_tokens
        inputs = (entry.uncached_input_tokens, entry.cache_read_tokens)
        counts = (*inputs, entry.cache_write_tokens - long, long, entry.output_tokens)
        used[dt.datetime.fromtimestamp(entry.at, dt.UTC).date(), entry.model].append(counts)
    return [
        _Row(day, model, "Engineering", tuple(map(sum, zip(*counts, strict=True))))
        for (day, model), counts in used.items()
    ]


def _value(rows: Iterable[_Row]) -> Decimal:
    return sum((cost for row in rows for cost in row.costs), Decimal())


def _net(cost: Decimal) -> Decimal:
    return round(cost * (1 - _DISCOUNT), 2)


def _write(folder: Path, rows: Sequence[_Row]) -> list[Path]:
    shared = ["usage_date_utc", "model", "workspace"]
    searches = f"{_SEARCHES * _SEARCH_USD}"
    costs: list[Sequence[object]] = [
        [*shared, "cost_type", "token_type", "cost_usd", "list_price_usd"],
        [rows[0].day, "--", "Engineering", "web_search", "--", searches, searches],
    ]
    costs += [
        [*row[:3], "token", kind, _net(cost), round(cost, 2)]
        for row in rows
        for kind, cost in zip(_KINDS, row.costs, strict=True)
        if cost
    ]
    usage: list[Sequence[object]] = [
        [*shared, *_KINDS.values()],
        *([*row[:3], *row.tokens] for row in rows),
    ]
    tables = {folder / "simulated_cost.csv": costs, folder / "simulated_usage.csv": usage}
    for path, table in tables.items():
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(table)
    return list(tables)
