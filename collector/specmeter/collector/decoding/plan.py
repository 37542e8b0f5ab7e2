"""What becomes of an attribute, given its key and its record's dialect."""

import functools
from typing import NamedTuple

from specmeter.collector import dialects
from specmeter.collector.dialects import conventions
from specmeter.collector.dialects.dialect import Reader
from specmeter.instrumentation import allowed, hidden
from specmeter.warehouse import evidence

FIELDS = (
    *evidence.TEXT_FIELDS,
    *evidence.COUNT_FIELDS,
    *evidence.FLAG_FIELDS,
    *("event_name", "event_time"),
)
NO_FIELD = -1
BY_RULE = 100


class Plan(NamedTuple):
    field: int  # A place in FIELDS, or NO_FIELD.
    preference: int  # Of two attributes for one field, the lower wins.
    keeps_text: bool
    keeps_digits: bool
    is_secret: bool
    is_api_name: bool


@functools.lru_cache(maxsize=65536)
def plan(dialect: int, key: str, keep: tuple[str, ...]) -> Plan:
    field, preference = _slots(dialect).get(key, (NO_FIELD, 0))
    if field == NO_FIELD and (by_rule := conventions.field_by_rule(key)):
        # Of two unlisted spellings, the plainer is more likely the whole count.
        field, preference = FIELDS.index(by_rule), BY_RULE + min(len(key), BY_RULE)
    return Plan(
        field,
        preference,
        keeps_text=allowed.is_kept(key, keep),
        keeps_digits=allowed.is_count(key),
        is_secret=allowed.is_secret(key, keep),
        is_api_name=key in conventions.API_CACHE_NAMES,
    )


def readers(dialect: int) -> dict[str, Reader]:
    """The attributes whose text hides facts, with their readers, best first."""
    return {**dialects.DIALECTS[dialect].readers, **hidden.READERS}


def field_of(fact: str) -> str | None:
    """Readers name a fact by its evidence field, or as an attribute in the conventions."""
    if fact in FIELDS:
        return fact
    field = plan(len(dialects.DIALECTS) - 1, fact, ()).field
    return None if field == NO_FIELD else FIELDS[field]


@functools.cache
def _slots(dialect: int) -> dict[str, tuple[int, int]]:
    spellings = {**conventions.SPELLINGS, **dialects.DIALECTS[dialect].spellings}
    return {
        key: (FIELDS.index(field), preference)
        for field, keys in spellings.items()
        for preference, key in enumerate(keys)
    }
