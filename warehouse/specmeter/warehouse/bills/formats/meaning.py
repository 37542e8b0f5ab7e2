"""From the words of a row to what it charges for."""

import re
from typing import NamedTuple

from specmeter.warehouse.bills import spellings
from specmeter.warehouse.bills.formats.format import Words

# These are also run by Polars, whose patterns cannot look around.
TOTAL = (
    r"(?i)\b((sub|sous)-?total|total[es]?|totaal|subtotaal|totale|sum|summa|(amount|balance) due"
    r"|(zwischen|gesamt|end)?(summe|ergebnis)|gesamt\w*|net amount|(netto|brutto)\w*)\b|合計|合计"
)
CHARGES = {
    "tax": r"tax(es)?|vat|gst|hst|mwst|ust|(mehrwert|umsatz)?steuer|tva|iva|btw|moms",
    "fixed_fee": r"(credits? )?(purchases?|top ?up)|prepaid credits?",
    "credit": r"credits?|refunds?|rebate|goodwill|promo(tion(al)?)?|gutschrift|guthaben|avoir"
    r"|cr[eé]dito?s?|erstattung",
    "discount": r"discounts?|rabatt|remise|descuento",
    "rounding": r"rounding",
    "fee": r"fees?|seats?|subscription|commitment|licen[cs]es?|plan|adjustment|provisioned",
}
ANY_CHARGE = rf"(?i)\b({'|'.join(CHARGES.values())})\b"

# `Seats incl. VAT` are seats.
_ASIDE = r"(?i)\b(in[ck]l|ex[ck]l|including|excluding|before|net of|ohne)\b.*"
_TOOLS = r"(?<!re)search|grounding|code (execution|interpreter)|tool calls?|session usage|container"
_TOKEN_KINDS = {
    "": r"storage|\btotal\b",
    "cache_write_long": r"(write|creation|\bwr\b).*\b(1|12) ?h|\b(1|12) ?h.*(write|creation)",
    "cache_write": r"write|creation|\bwr\b",
    "uncached_input": r"\b(uncached|no cache|non cached|cache miss)",
    "cache_read": r"cach|\b(cd|cchd|ccchd)\b",
    "output": r"\b(output|outpt|outp|opt|out|response|completion|thinking|reasoning)\b",
    "input": r"\b(input|inpt|inp|prompt)\b",
}
_TIERS = ("batch", "flex", "ultrafast", "fast", "priority")
_SCALES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "b": 10**9}
_MODEL = re.compile(
    r"\b(?:claude|gpt|gemini|gemma|glm|nova|llama|mistral|deepseek|grok|text-embedding|o[134]\b)"
    r"(?:[-.:@]?\w)*"
    r"(?: (?:\d[\w.]*(?<![mk])|opus|sonnet|haiku|fable|mythos|pro|flash|lite|mini|nano|micro"
    r"|premier|ultra|turbo|codex|sol|terra|luna|air)\b)*",
    re.IGNORECASE,
)


class Meaning(NamedTuple):
    provider: str | None
    line_type: str
    is_ai: bool | None
    """None where the row names no service."""
    model: str | None
    tier: str | None
    region: str | None
    long_context: bool | None
    token_kind: str | None
    tokens_per_unit: int | None
    requests_per_unit: int | None


def of(words: Words) -> Meaning:
    """Reads provider, type, description, ai, model, model_id, token_type, unit, tier, speed,
    region and context."""
    written = words["model"]
    kind = token_kind(words["token_type"])
    line_type = charge(words["type"]) or ("" if kind else charge(words["description"] or written))
    if not line_type:
        about = spaced(f"{words['type']} {'' if kind else words['description']}")
        line_type = "tool_fee" if re.search(_TOOLS, about) else "usage"
    is_usage = line_type == "usage"
    unit, context = spaced(words["unit"]), spaced(words["context"])
    tiers = spaced(f"{words['speed']} {words['tier']}")
    region = words["region"].lower()
    is_tokens = is_usage and "token" in unit
    is_calls = line_type == "tool_fee" and re.search("call|request|search|quer|count", unit)
    return Meaning(
        provider=spellings.provider(words["provider"]),
        line_type=line_type,
        is_ai={"no": False, "unknown": None}.get(words["ai"], True),
        model=spellings.model_id(words["model_id"] or written) if is_usage and written else None,
        tier=next((tier for tier in _TIERS if tier in tiers), "standard" if tiers else None)
        if is_usage
        else None,
        region=region if is_usage and region not in ("", "not_available") else None,
        long_context=bool(re.search(r">|long|k 1 m", context)) if is_usage and context else None,
        token_kind=kind if is_usage else None,
        tokens_per_unit=_scale(unit) if is_tokens else None,
        requests_per_unit=_scale(unit) if is_calls else None,
    )


def spaced(text: str) -> str:
    """`CacheWrite1h_Global` as `cache write 1h global`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=\d)(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W_]+|>", text.lower()))


def charge(text: str) -> str:
    """The line type that `text` names, if it is something other than usage."""
    text = re.sub(_ASIDE, "", text)
    text = f"{text.lower()} {spaced(text)}"
    for line_type, pattern in CHARGES.items():
        if re.search(rf"\b({pattern})\b", text):
            return "fixed_fee" if line_type == "fee" else line_type
    return ""


def token_kind(text: str) -> str | None:
    text = spaced(text)
    for kind, pattern in _TOKEN_KINDS.items():
        if re.search(pattern, text):
            return "uncached_input" if kind == "input" else kind or None
    return None


def model_in(text: str) -> str:
    """The name of a model within a description."""
    return found[0] if (found := _MODEL.search(text)) else ""


def _scale(unit: str) -> int:
    size = re.match(r"(?:per )?(\d[\d ]{0,10})?\s*([a-z]*)", unit)
    assert size
    return int((size[1] or "1").replace(" ", "")) * _SCALES.get(size[2], 1)
