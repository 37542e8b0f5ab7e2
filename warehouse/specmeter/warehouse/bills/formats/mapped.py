"""Any other table, read by a mapping of its columns."""

from collections.abc import Mapping

from specmeter.warehouse.bills.bill import TOKEN_KINDS
from specmeter.warehouse.bills.formats import meaning
from specmeter.warehouse.bills.formats.format import OWNERS, Format, Words
from specmeter.warehouse.errors import SpecmeterError

_COUNTED = (*TOKEN_KINDS, "input", "quantity")
FIELDS = (
    *("day", "amount", "usd", "list", "currency", "invoice", "provider", *OWNERS, "request_id"),
    *("type", "description", "model", "tier", "region", "token_type", "unit", "requests"),
    *_COUNTED,
)
_SYNONYMS = {"date": "day", "cost": "amount", "billed_usd": "usd", "tokens": "quantity"}


def format_for(mapping: Mapping[str, str]) -> Format:
    columns = {_SYNONYMS.get(field.lower(), field.lower()): name for field, name in mapping.items()}
    for field in columns.keys() - FIELDS:
        raise SpecmeterError(f"--map has no field {field!r}. Its fields: {', '.join(FIELDS)}.")
    has_cost = bool(columns.keys() & {"amount", "usd"})
    if not has_cost and not columns.keys() & _COUNTED:
        raise SpecmeterError("--map needs amount=COLUMN, or a column of tokens.")

    def translate(words: Words) -> Words:
        return {
            "model": words["model"] or meaning.model_in(words["description"]),
            "token_type": words["token_type"] or words["description"],
            "unit": words["unit"] if "unit" in columns else "tokens",
        }

    return Format(
        name="mapped",
        kind="cost" if has_cost else "usage",
        needs=tuple(columns.values()),
        columns=columns,
        translate=translate,
    )
