"""Any other table, read by its plain headings and the user's mapping."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from specmeter.warehouse.bills import spellings
from specmeter.warehouse.bills.bill import TOKEN_KINDS
from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.formats.format import OWNERS, Format, Words
from specmeter.warehouse.bills.options import Options
from specmeter.warehouse.bills.tables.numbers import CURRENCY_IN_TITLE
from specmeter.warehouse.bills.tables.table import key, keys
from specmeter.warehouse.errors import SpecmeterError

NAME = "mapped"

_MEASURES = ("amount", "usd", *TOKEN_KINDS, "input", "quantity")
_FIELDS = (
    *("day", "month", *_MEASURES, "list", "currency", "invoice", "provider", *OWNERS),
    *("type", "description", "model", "tier", "region", "token_type", "unit"),
    *("requests", "request_id"),
)
_SYNONYMS = {"date": "day", "cost": "amount", "billed_usd": "usd", "tokens": "quantity"}

# Headings that mean one thing. No count is among them, as "Input" may or may not include the
# cache; nor is "Invoice date", which does not say when the usage was.
_HEADINGS = {
    "amount": "(total|billed)?(amount|costs?|spend|charges?)|billed|betrag|kosten|montant|coût"
    "|importe|coste|金額",
    "day": "(usage)?(date|day)(utc)?|datum|fecha|日付",
    "month": "(billing|usage)?month|monat|mois|mes",
    "provider": "provider|vendor|supplier|anbieter|fournisseur|proveedor",
    "account": "(billing)?account(id|name)?|organi[sz]ation",
    "workspace": "(workspace|project)(id|name)?",
    "model": "model(id|name)?|modell|modèle|modelo|モデル",
    "type": "(cost|charge|line)?type",
    "description": "description|(line)?item|beschreibung|descripción",
    "invoice": "invoice(id|no|number)?",
    "currency": "currency|währung|devise|moneda|通貨",
}
_FAMILY = re.compile(r"(?i)((claude|opus|sonnet|haiku|gpt|gemini|glm|api|all|models?)\W*)+")
"""A name that fits several models, so that the row is compared with them all."""


def format_for(header: Sequence[str], options: Options) -> Format | None:
    """How to read the rows under `header`, if it has the mapping's columns and a measure."""
    given = _given(options.mapping)
    columns = {field: _title(header, name) for field, name in given.items() if name}
    if not all(columns.values()):
        return None
    spare = [title for title in header if title.strip() and title not in columns.values()]
    plain = {field: titles for field, titles in _plain(spare).items() if field not in given}
    if "month" in columns:
        plain.pop("day", None)
    if "day" in columns | plain:
        plain.pop("month", None)
    # `Invoice,A-7,Amount,12.50` is a title row.
    has_values = any(re.fullmatch(r"\W*\d[\W\d]*", title) for title in spare)
    is_header = columns or (len(plain) > 1 and not has_values)
    if not is_header or not (columns | plain).keys() & _MEASURES:
        return None
    for field, (title, *others) in plain.items():
        if others and field in ("amount", "day", "month", "provider", "currency"):
            raise SpecmeterError(
                f"Columns {title!r} and {others[0]!r} could both be its {field}. "
                f"Choose with --map {field}=COLUMN."
            )
        columns[field] = title
    return _format(columns, options)


def note(format: Format, header: Sequence[str]) -> str:
    """Which column was taken for what."""
    fields = {title: field for field, title in format.columns.items()}
    if format.is_monthly:
        fields[format.columns["day"]] = "month"
    titles = [title for title in header if title.strip()]
    read = ", ".join(f"{fields[title]}={title.strip()}" for title in titles if title in fields)
    unread = ", ".join(title.strip() for title in titles if title not in fields)
    return f"Read with {read}" + (f"; without {unread}." if unread else ".")


def _given(mapping: Mapping[str, str]) -> dict[str, str]:
    given = {_SYNONYMS.get(field.lower(), field.lower()): name for field, name in mapping.items()}
    for field in given.keys() - _FIELDS:
        raise SpecmeterError(f"--map has no field {field!r}. Its fields: {', '.join(_FIELDS)}.")
    return given


def _title(header: Sequence[str], name: str) -> str:
    same = [title for title in header if key(name) == key(title)]
    same = same or [title for title in header if key(name) in keys(title)]
    # Left as it was given, a name that fits several columns is refused when they are read.
    return name if same[1:] else "".join(same)


def _plain(titles: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    bare = pl.Series(titles, dtype=pl.String).str.replace(CURRENCY_IN_TITLE, "")
    for title, words in zip(titles, bare, strict=True):
        # A bare "Total" could be of tokens.
        is_money = words != title and key(words) in ("", "total")
        for field, pattern in _HEADINGS.items():
            if re.fullmatch(pattern, "amount" if is_money else key(words)):
                found.setdefault(field, []).append(title)
    return found


def _format(columns: dict[str, str], options: Options) -> Format:
    is_monthly = "month" in columns and "day" not in columns
    if is_monthly:
        columns["day"] = columns.pop("month")

    def translate(words: Words) -> Words:
        named, given = (spellings.provider(n or "") for n in (words["provider"], options.provider))
        if named and given and named != given:
            raise SpecmeterError(
                f"Column {columns['provider']!r} names {named}. Leave out --provider or, if "
                f"{given} charges for it all, ignore the column with --map provider= (no name)."
            )
        # "Web search" may stand among the models.
        is_model = "-" in words["model"] or meaning.model_in(words["model"])
        model = words["model"] or meaning.model_in(words["description"])
        return {
            "type": words["type"] or ("" if is_model else words["model"]),
            "model": "" if _FAMILY.fullmatch(model) else model,
            "token_type": words["token_type"] or words["description"],
            "unit": words["unit"] if "unit" in columns else "tokens",
        }

    return Format(
        name=NAME,
        kind="cost" if columns.keys() & {"amount", "usd"} else "usage",
        needs=tuple(columns.values()),
        columns=columns,
        translate=translate,
        is_monthly=is_monthly,
    )
