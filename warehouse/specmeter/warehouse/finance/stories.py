"""The usual causes of a gap, each in a sentence."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from specmeter.warehouse.engine import model
from specmeter.warehouse.finance.months import Month
from specmeter.warehouse.rows import usd

_MOST_RUNS = 5
_SENTENCES = {
    "collector_down": "Nothing was metered on {days}, when {usd} was used: the collector may "
    "have been down.",
    "silent_day": "Nothing of this account was metered on {days}, when {usd} was used. The "
    "collector did receive other calls then.",
    "not_metered": "The bill has {usd} of usage that was not metered, on {days}.",
    "not_charged": "{usd} of usage on {days} is not charged on the bill.",
    "other_terms": "{subject}, which makes the bill {usd} {more}.",
    "no_telemetry": "Nothing was metered all month, so all {usd} of usage is unmetered.",
    "silent_sender": "The {subject} seems to send no telemetry: {usd} of what is missing is "
    "exactly its usage.",
    "long_writes": "{tokens:,} tokens of {subject} were written to the long-lived cache but "
    "metered as short-lived writes, which understates them by {usd}.",
    "unpriced_model": "{tokens:,} metered tokens of {subject} have no price{charged}. "
    "A [[price]] rule in specmeter.toml can give one; `calls.cost_note` says what is missing.",
    "not_covered": "The bill does not cover {days} yet; {usd} was used then.",
    "no_bill": "No costs are imported; {usd} was used.",
    "other_rate": "The same tokens of {subject} cost {usd} {more} on the bill than as metered.",
    "no_counts": "{usd} is unexplained on days for which no file counts tokens. Import the usage "
    "export to tell usage from rates.",
    "pooled": "Accounts {subject} are compared together. [[billing]] rules that name them would "
    "tell their usage apart.",
    "provisional": "The month is provisional: the provider may revise it until a week after its "
    "end. Import it again after that.",
    "adjusted": "Since it was closed, the bill has come to {usd} {more}. The explanations below "
    "include the adjustments. To charge them back, reopen the month.",
    "restated": "Since it was closed, new data or prices have moved the bridge but not the "
    "bill. The explanations below include the adjustments.",
}


class Story(NamedTuple):
    provider: str
    account: str
    story: str
    """A key of `_SENTENCES`, such as `collector_down`."""
    usd: Decimal | None
    sentence: str


def told(month: Month) -> list[Story]:
    """The stories of each account, largest first after any change since closing."""
    return [
        Story(
            provider,
            account,
            story,
            amount,
            _SENTENCES[story].format(
                subject=subject or "an unnamed model",
                days=_in_words(days or []),
                tokens=tokens,
                usd=_dollars(amount or Decimal()),
                charged=f", and are billed at {_dollars(amount)}" if amount else "",
                more="more" if amount and amount > 0 else "less",
            ),
        )
        for provider, account, story, subject, days, tokens, amount in month.fetch(
            model("queries/bill_stories")
        ).rows
    ]


def _dollars(amount: Decimal) -> str:
    return f"${usd(abs(amount), 2)}" if abs(amount) >= Decimal("0.01") else "under a cent"


def _in_words(days: Sequence[dt.date]) -> str:
    runs: list[list[dt.date]] = []
    for day in sorted(days):
        if runs and (day - runs[-1][-1]).days == 1:
            runs[-1][1:] = [day]
        else:
            runs.append([day])
    if len(runs) > _MOST_RUNS:
        return f"{len(days)} days from {min(days)} to {max(days)}"
    return ", ".join(" to ".join(map(str, run)) for run in runs)
