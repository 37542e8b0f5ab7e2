"""One spelling for each provider and model, however a bill or a user writes it."""

import functools
import re

lazy from genai_prices.data import providers

from specmeter.warehouse.prices import lookup


@functools.cache
def _providers() -> lookup.Providers:
    return {each.id: each for each in providers}


@functools.lru_cache(1024)
def known_provider(name: str) -> str | None:
    return "azure" if "microsoft" in name.lower() else lookup.spelled(_providers(), name)


def provider(name: str) -> str | None:
    """The warehouse's spelling. A provider that it does not know keeps its own name."""
    return (known_provider(name) or name.strip().lower()) if name else None


@functools.lru_cache(4096)
def model_id(name: str) -> str:
    """One id for a model's display name, dated id and cloud spelling, in a bill or a call."""
    cleaned = lookup.clean(name).rpartition("/")[2]
    cleaned = re.sub(r"^([a-z-]+\.)?(anthropic|amazon|openai)\.|-v\d:\d+$|@.*", "", cleaned)
    cleaned = re.sub(r"^(?=(opus|sonnet|haiku)-\d)", "claude-", cleaned)
    if cleaned.startswith("claude"):
        cleaned = cleaned.replace(".", "-")
    maker = lookup.seller(_providers(), "", cleaned)
    is_own = maker in ("anthropic", "openai", "google", "zai") and not cleaned.startswith("ft:")
    entry = lookup.find(_providers(), maker or "", cleaned) if is_own else None
    return entry.id.lower() if entry else cleaned
