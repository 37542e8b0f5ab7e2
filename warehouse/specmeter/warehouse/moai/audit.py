"""What each of a repository's SPECs has cost, as a table and in its progress.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specmeter.instrumentation.presence import is_file
from specmeter.warehouse import reader
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.moai import progress
from specmeter.warehouse.moai.specs import Spec
from specmeter.warehouse.rows import Rows

_SQL = Path(__file__).parent
_FIGURES = ("tokens", "cache_hit_ratio", "cost_usd", "unpriced_tokens")


def table(home: Home, specs: Sequence[Spec]) -> Rows:
    """A row for each SPEC. One with no usage has unknown figures, not zeros."""
    totals = _by_spec(home, "totals.sql")
    rows = [
        [spec.id, spec.title, spec.status, spec.tier]
        + [totals.get(spec.id, {}).get(figure) for figure in _FIGURES]
        for spec in specs
    ]
    return Rows(["spec_id", "title", "status", "tier", *_FIGURES], rows)


def write(home: Home, specs: Sequence[Spec]) -> tuple[list[Spec], list[str]]:
    """Update the progress.md of each SPEC that has one, and usage.

    Returns the SPECs whose file changed, and a message for each file that had to be left.
    """
    totals, sessions = _by_spec(home, "totals.sql"), _by_spec(home, "sessions.sql")
    changed, problems = [], []
    for spec in specs:
        total, seen = totals.get(spec.id, {}), sessions.get(spec.id, {})
        if total.get("tokens") is None or not is_file(spec.folder / progress.FILE):
            continue
        # The format has no way to say that one kind of token was never reported.
        accounting = progress.Accounting(
            input=total["uncached_input_tokens"] or 0,
            output=total["output_tokens"] or 0,
            cache_creation=total["cache_write_tokens"] or 0,
            cache_read=total["cache_read_tokens"] or 0,
            sessions=seen.get("sessions", 0),
            is_confident=seen.get("is_confident", False),
        )
        try:
            if progress.write(spec.folder, accounting):
                changed.append(spec)
        except (SpecmeterError, OSError) as error:
            problems.append(str(error))
    return changed, problems


def _by_spec(home: Home, file: str) -> dict[str, dict[str, Any]]:
    rows = reader.query(home, (_SQL / file).read_text(encoding="utf-8"))
    return {record["spec_id"]: record for record in rows.records()}
