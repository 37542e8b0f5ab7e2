"""What `[[budget]]` declares, and where spend stands against it."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple
lazy import zoneinfo

WARN, STOP, SPENT = THRESHOLDS = 75, 90, 100
OWNERS = ("spec", "team", "user", "repository")
# Dollars are counted in whole billionths, so that a threshold is met exactly.
NANOS = 10**9
MAX_BUDGETS = 1000
_MAX_AMOUNT = 10**15
_UNITS = {"usd": NANOS, "tokens": 1}


class Account(NamedTuple):
    """Whose spend, and when. An empty field stands for all: everyone, any agent, all time."""

    kind: str
    name: str
    agent: str
    period: str

    @property
    def shape(self) -> tuple[str, bool, str]:
        return self.kind, bool(self.agent), self.period

    def __str__(self) -> str:
        owner = self.name if self.kind == "spec" else f"{self.kind} {self.name}".strip()
        parts = [owner, self.agent and f"agent {self.agent}"]
        who = ", ".join(filter(None, parts)) or "all work"
        return f"{who} ({self.period})" if self.period else who


class Budget(NamedTuple):
    """A limit for each owner of a `kind` that fits `pattern`, and each agent that fits `agent`."""

    kind: str
    pattern: str
    agent: str
    per: str
    unit: str
    limit: int

    def shape(self, today: str) -> tuple[str, bool, str]:
        """What all its accounts have in common."""
        return self.kind, bool(self.agent), self.period(today)

    def covers(self, account: Account, today: str) -> bool:
        return (
            account.shape == self.shape(today)
            and matches(self.pattern, account.name)
            and matches(self.agent, account.agent)
        )

    def period(self, today: str) -> str:
        return {"day": today, "month": today[:7], "": ""}[self.per]

    def within(self, kind: str, pattern: str) -> Budget:
        """This budget, for one owner only if it names none."""
        return self if self.kind else self._replace(kind=kind, pattern=pattern)


class Standing(NamedTuple):
    """One account against one limit. `stops` is the verdict for the conversation that asked."""

    account: Account
    unit: str
    limit: int
    used: int
    unpriced_tokens: int
    stops: bool = False

    @property
    def key(self) -> str:
        """A raised limit is another budget, with thresholds of its own."""
        return repr((*self.account, self.unit, self.limit))

    @property
    def percent(self) -> int:
        return self.used * 100 // self.limit

    @property
    def level(self) -> int:
        """The highest threshold reached, or 0."""
        return max((each for each in THRESHOLDS if self.percent >= each), default=0)

    @property
    def is_incomplete(self) -> bool:
        return self.unit != "tokens" and self.unpriced_tokens > 0

    @property
    def is_veiled(self) -> bool:
        return self.unit == "level"

    def veiled(self) -> Standing:
        """Only the threshold reached, whether any usage has no price, and the verdict."""
        return Standing(self.account, "level", 100, self.level, int(self.is_incomplete), self.stops)

    @property
    def amounts(self) -> str:
        if self.is_veiled:
            return "set by the collector"
        if self.unit == "tokens":
            return f"{self.used:,} of {self.limit:,} tokens"
        return f"{dollars(self.used)} of {dollars(self.limit)}"

    def __str__(self) -> str:
        if self.is_veiled:
            return f"{self.account} has reached {self.level}% of its budget ({self.amounts})"
        unpriced = f", plus {self.unpriced_tokens:,} unpriced tokens" if self.is_incomplete else ""
        return f"{self.account} has used {self.percent}% of its budget ({self.amounts}{unpriced})"


def parse(tables: object) -> list[Budget]:
    """The budgets that `[[budget]]` tables declare. A mistake is a `ValueError` that names it."""
    if not isinstance(tables, list | tuple) or not all(isinstance(t, dict) for t in tables):
        raise ValueError("write each budget under [[budget]], with two pairs of brackets")
    if len(tables) > MAX_BUDGETS:
        raise ValueError(f"there are more than {MAX_BUDGETS:,} budgets")
    budgets = []
    for number, table in enumerate(tables, 1):
        try:
            budgets += _parse(table)
        except ValueError as error:
            raise ValueError(f"[[budget]] number {number} {error}") from None
    return budgets


def pairs(
    budgets: Iterable[Budget], accounts: Iterable[Account], today: str
) -> Iterator[tuple[Budget, list[Account]]]:
    """Each budget with the accounts that it covers."""
    by_shape: dict[object, list[Account]] = {}
    for account in accounts:
        by_shape.setdefault(account.shape, []).append(account)
    for budget in budgets:
        alike = by_shape.get(budget.shape(today), [])
        yield budget, [account for account in alike if budget.covers(account, today)]


def matches(pattern: str, text: str) -> bool:
    """Whether `text` fits `pattern`, which takes `*` and ignores case. Only "" fits ""."""
    if not pattern or not text or "*" not in pattern:
        return pattern.lower() == text.lower()
    text = text.lower()
    first, *middle, last = pattern.lower().split("*")
    at = len(first)
    for part in middle:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return text.startswith(first) and text[at:].endswith(last)


def today(zone: str, now: dt.datetime | None = None) -> str:
    """The date in `zone`."""
    now = now or dt.datetime.now(dt.UTC)
    if zone != "UTC":
        now = now.astimezone(zoneinfo.ZoneInfo(zone))
    return now.date().isoformat()


def dollars(nanos: int) -> str:
    step = Decimal("0.0001" if 0 < nanos < NANOS // 10 else "0.01")
    return f"${(Decimal(nanos) / NANOS).quantize(step, ROUND_HALF_UP):,}"


def _parse(table: Mapping[str, Any]) -> list[Budget]:
    known = (*_UNITS, *OWNERS, "agent", "per")
    for key, value in table.items():
        if key not in known:
            raise ValueError(f"has the unknown key {key[:40]!r}; use {', '.join(known)}")
        if key not in _UNITS and not (isinstance(value, str) and value.strip()):
            raise ValueError(f"needs text for `{key}`")
    text = {key: value.strip() for key, value in table.items() if key not in _UNITS}
    kind, *others = [key for key in OWNERS if key in table] or [""]
    if others:
        raise ValueError(f"has both `{kind}` and `{others[0]}`; make a budget for each")
    if (per := text.get("per", "").lower()) not in ("", "day", "month"):
        raise ValueError('needs `per` to be "day" or "month"')
    if not table.keys() & _UNITS:
        raise ValueError("needs `usd` or `tokens`")
    scope = kind, text.get(kind, ""), text.get("agent", ""), per
    return [Budget(*scope, unit, _limit(unit, table[unit])) for unit in _UNITS if unit in table]


def _limit(unit: str, amount: object) -> int:
    if isinstance(amount, int | Decimal) and not isinstance(amount, bool):
        is_in_range = Decimal(amount).is_finite() and 0 < amount <= _MAX_AMOUNT
        if is_in_range and (limit := int(amount * _UNITS[unit])):
            return limit
    raise ValueError(f"needs a number above 0 for `{unit}`, without quotes")
