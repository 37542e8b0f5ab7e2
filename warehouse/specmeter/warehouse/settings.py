"""`specmeter.toml` in the home."""

import datetime as dt
import re
import tomllib
import zoneinfo
from decimal import Decimal
from typing import Any, Literal

import msgspec

from specmeter.instrumentation import spec_ids
from specmeter.instrumentation.budgets import rules
from specmeter.instrumentation.presence import exists
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.prices.rules import PriceRule


class _Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Specs(_Section, frozen=True):
    """`[specs]`: regular expressions that count as SPEC ids, beside the default one."""

    patterns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            re.compile(spec_ids.search_pattern(self.patterns))
        except re.error as error:
            raise ValueError(f"a pattern is not a regular expression ({error.msg})") from error


class Content(_Section, frozen=True):
    """`[content]`: attribute names, with `*` as a wildcard, whose text is stored."""

    keep: tuple[str, ...] = ()


class DialectRule(_Section, frozen=True):
    """`[[dialect]]`: how an emitter that departs from the conventions counts."""

    scope: str
    cache_in_input: bool = True
    reasoning_in_output: bool = True


class Rule(_Section, frozen=True, kw_only=True):
    """The calls that a dated rule covers. Text takes `*`; both dates are UTC and included."""

    user: str | None = None
    repository: str | None = None
    spec: str | None = None
    provider: str | None = None
    service: str | None = None
    since: dt.date | None = msgspec.field(default=None, name="from")
    until: dt.date | None = None


class TeamRule(Rule, frozen=True, kw_only=True):
    """`[[team]]`: who a call's cost belongs to."""

    name: str
    cost_centre: str | None = None


class BillingRule(Rule, frozen=True, kw_only=True):
    """`[[billing]]`: which account pays for a call, per token or under a flat plan."""

    account: str
    plan: str | None = None


class Budgets(_Section, frozen=True):
    """`[budgets]`: what holds for every `[[budget]]`, a repository's included."""

    webhook: str | None = None
    language: Literal["en", "ja"] | None = None
    time_zone: str = "UTC"

    def __post_init__(self) -> None:
        # Errors never quote the webhook, which is a secret.
        if self.webhook and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", self.webhook):
            raise ValueError("`webhook` is not a plain http or https URL")
        try:
            rules.today(self.time_zone)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError("`time_zone` is not a name like Asia/Tokyo") from error


class Settings(_Section, frozen=True):
    """The whole file. Among dated rules, the first that covers a call wins."""

    specs: Specs = Specs()
    content: Content = Content()
    dialect: tuple[DialectRule, ...] = ()
    team: tuple[TeamRule, ...] = ()
    billing: tuple[BillingRule, ...] = ()
    price: tuple[PriceRule, ...] = ()
    budgets: Budgets = Budgets()
    # A repository may set these too, so they are checked where both files are read.
    routing: dict[str, Any] = {}
    diet: dict[str, Any] = {}
    budget: Any = ()

    def __post_init__(self) -> None:
        rules.parse(self.budget)


def load(home: Home) -> Settings:
    """The home's settings, or the defaults if it has no file."""
    if not exists(home.settings):
        return Settings()
    try:
        text = home.settings.read_text(encoding="utf-8-sig")
        return msgspec.convert(tomllib.loads(text, parse_float=Decimal), Settings)
    except ValueError as error:
        raise SpecmeterError(f"{home.settings}: {error}") from error
