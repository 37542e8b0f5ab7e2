"""Small Anthropic bills and the calls behind them, with rates written out here."""

import csv
import datetime as dt
import itertools
from decimal import Decimal

from specmeter.instrumentation import names
from specmeter.warehouse.bills import reading
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.finance import closing, imports, invoice_lines, months, stories
from tests.support import telemetry

NOVEMBER = dt.date(2026, 11, 1)
SONNET, HAIKU = "claude-sonnet-5", "claude-haiku-4-5"
KINDS = {
    "input": ("input_no_cache", "usage_input_tokens_no_cache"),
    "read": ("input_cache_read", "usage_input_tokens_cache_read"),
    "write": ("input_cache_write_5m", "usage_input_tokens_cache_write_5m"),
    "long": ("input_cache_write_1h", "usage_input_tokens_cache_write_1h"),
    "output": ("output", "usage_output_tokens"),
}
_RATES = {SONNET: "2 0.2 2.5 4 10", HAIKU: "1 0.1 1.25 2 5", "claude-unheard-of": "3 0.3 4 6 15"}
_IDS = itertools.count()


def used(day, model=SONNET, workspace="Support", **tokens):
    """Usage on a day of November, or on a date."""
    day = NOVEMBER.replace(day=day) if isinstance(day, int) else day
    counts = dict.fromkeys(KINDS, 0) | tokens
    return {"day": day, "model": model, "workspace": workspace, **counts}


def costs(row):
    rates = map(Decimal, _RATES[row["model"]].split())
    return {kind: (row[kind] * rate).scaleb(-6) for kind, rate in zip(KINDS, rates, strict=True)}


def call(row, spec=None, *, hour=12, attributes=None, **sender):
    """One call with the tokens of `row`."""
    label = f"call-{next(_IDS)}"
    written = row["write"] + row["long"]
    usage = telemetry.usage(
        *(row["input"] + row["read"] + written, row["output"]),
        read=row["read"],
        write=written,
        id=label,
        model=row["model"],
    )
    usage |= {names.CACHE_WRITE_LONG_TOKENS: row["long"], "spec.id": spec}
    usage |= {"gen_ai.provider.name": "anthropic", **(attributes or {})}
    at = dt.datetime.combine(row["day"], dt.time(hour), dt.UTC) - telemetry.NOON
    return telemetry.span(label, usage, trace=label, at=at.total_seconds(), **sender)


class Books:
    """The finance library on a running loader."""

    def __init__(self, warehouse, folder):
        self.warehouse, self.home, self._folder = warehouse, warehouse.home, folder

    def meter(self, *rows, **options):
        self.warehouse.load(*(call(row, **options) for row in rows))

    def file(self, rows):
        path = self._folder / f"bill-{next(_IDS)}.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return path

    def cost_file(self, *rows, times=1, with_list=False, places=8, extra=()):
        header = ["usage_date_utc", "model", "workspace", "cost_type", "token_type", "cost_usd"]
        lines = [
            [
                *(row["day"], row["model"], row["workspace"], "token", KINDS[kind][0]),
                *(f"{usd:.{places}f}" for usd in (cost * Decimal(times), cost)[: 1 + with_list]),
            ]
            for row in rows
            for kind, cost in costs(row).items()
            if cost
        ]
        return self.file([header + ["list_price_usd"] * with_list, *lines, *extra])

    def usage_file(self, *rows):
        header = ["usage_date_utc", "model", "workspace", *(name for _, name in KINDS.values())]
        return self.file([header, *(row.values() for row in rows)])

    def store(self, *paths, account=None, **options):
        bills = [reading.read(path, Options(**options)) for path in paths]
        return imports.store(self.home, self.warehouse.do, bills, account)

    def bill(self, *rows, account=None, **options):
        return self.store(self.cost_file(*rows, **options), self.usage_file(*rows), account=account)

    def add(self, type, amount, **line):
        line = {"provider": "anthropic", "month": NOVEMBER, **line}
        typed = invoice_lines.Line(type=type, amount=Decimal(amount), **line)
        return invoice_lines.add(self.home, self.warehouse.do, typed)

    def close(self, total, *, account=None, **invoice):
        stated = closing.Invoice(number="INV-1", total=Decimal(total), **invoice)
        return closing.close(self.home, self.warehouse.do, NOVEMBER, stated, None, account)

    def billed(self):
        return self.warehouse.value("select sum(billed_usd) from bill_lines")

    def month(self, month=NOVEMBER, **scope):
        return months.opened(self.home, month, **scope)

    def bridge(self, column="usd", **scope):
        """The lines that are not zero, having checked that they add up."""
        with self.month(**scope) as month:
            *steps, billed = lines = month.bridge().records()
        assert sum(step[column] for step in steps) == billed[column]
        return {line["line"]: line[column] for line in lines if line[column]}

    def stories(self, month=NOVEMBER):
        with self.month(month) as opened:
            return {story.story: story for story in stories.told(opened)}

    def shares(self, by="spec"):
        with self.month() as month:
            return {row[by]: row["amount"] for row in month.chargeback(by).records()}


def usd(**lines):
    return {line: Decimal(amount) for line, amount in lines.items()}
