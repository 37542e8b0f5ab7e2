"""Announcing each crossed threshold once, to a Slack-compatible webhook."""

import json
import sys
import time
from pathlib import Path
lazy from http.client import HTTPException

from specmeter.instrumentation import posting
from specmeter.instrumentation.budgets import declared
from specmeter.instrumentation.budgets.stores import Notes

_PATIENCE_SECONDS = 10
_RETRY_SECONDS = 300
_GIVE_UP_SECONDS = 86400
# A new budget over old work can cross thousands of thresholds at once.
_MAX_MESSAGES = 20
_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def is_due(home: Path) -> bool:
    with Notes(home) as notes:
        due = notes.sql.execute("select 1 from crossings where due_at <= ?", [time.time()])
        return due.fetchone() is not None


def deliver(home: Path, url: str) -> None:
    """Send what is due. What the webhook does not accept is tried again later, for a day."""
    now = time.time()
    with Notes(home) as notes:
        # Moving the time on is also the claim that keeps two senders from both sending.
        claimed = notes.sql.execute(
            "update crossings set due_at = iif(noted_at > ?, ?, null) where due_at <= ?"
            " returning due_at, key, threshold, text",
            [now - _GIVE_UP_SECONDS, now + _RETRY_SECONDS, now],
        )
        due = sorted(row[1:] for row in claimed.fetchall() if row[0])
        for group in [due] if len(due) > _MAX_MESSAGES else [[row] for row in due]:
            lines = [f"specmeter: {threshold}% reached. {text}." for _, threshold, text in group]
            if (more := len(lines) - _MAX_MESSAGES) > 0:
                lines[_MAX_MESSAGES:] = [f"And {more:,} more; see `specmeter budget`."]
            body = json.dumps({"text": "\n".join(lines).translate(_SLACK_ESCAPES)}).encode()
            try:
                posting.post(url, body, {}, _PATIENCE_SECONDS)
            except (OSError, HTTPException, ValueError) as error:
                # Only the kind of error: the URL is a secret.
                notes.put(str(getattr(error, "code", type(error).__name__)), "webhook")
                return
            notes.put(None, "webhook")
            with notes.sql:
                notes.sql.execute("begin")
                notes.sql.executemany(
                    "update crossings set due_at = null where (key, threshold) = (?, ?)",
                    [row[:2] for row in group],
                )


def failure(home: Path) -> str | None:
    """The HTTP status or the kind of error, if the last attempt failed."""
    if not Notes(home).path.exists():
        return None
    with Notes(home) as notes:
        problem: str | None = notes.get("webhook")[0]
        return problem


if __name__ == "__main__":
    deliver(Path(sys.argv[1]), declared.of_home(Path(sys.argv[1])).option("webhook"))
