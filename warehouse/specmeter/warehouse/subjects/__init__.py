"""What the warehouse holds, declared in one TOML file a subject. Files are read in name order.

`[relations.NAME]` is a public relation, made by `sql/public/NAME.sql`: its `comment`, the `key`
that an export gives it, `is_table`, and `columns` for comments of its own. `[columns]` comments
a column in every relation.

`steps` lists models in `sql/analyses` that the loader runs on each batch, and `stored` those
whose rows it keeps, as `stored_NAME()`. Each stored row has the `seq` of a record that it belongs
to. Steps read `thread_calls` and `thread_tools`: every call, failed call and tool call of the
conversations that the batch touches. A step may relate two rows only if they share a
conversation or, having none, a trace.

`[ledgers.NAME]` gives the column types of a table of users' decisions, `ledger_NAME()`. Rows are
only ever added, and a rebuild keeps them. If it has `sent_provider` and `sent_model`, `prices`
covers those models too.
"""

import tomllib
from pathlib import Path
from typing import Any

_SUBJECTS = [tomllib.loads(p.read_text()) for p in sorted(Path(__file__).parent.glob("*.toml"))]


def _merged(section: str) -> dict[str, Any]:
    return {name: entry for each in _SUBJECTS for name, entry in each.get(section, {}).items()}


RELATIONS: dict[str, dict[str, Any]] = _merged("relations")
COLUMNS: dict[str, str] = _merged("columns")
LEDGERS: dict[str, dict[str, str]] = _merged("ledgers")
STEPS: tuple[str, ...] = tuple(step for each in _SUBJECTS for step in each.get("steps", ()))
STORED: tuple[str, ...] = tuple(step for each in _SUBJECTS for step in each.get("stored", ()))
