"""Every command that reads or keeps up a warehouse, each timed as a new process."""

import csv
import datetime as dt
import functools
import json
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.rig import Rig
from specmeter.warehouse import reader
from specmeter.warehouse.home import Home

Timer = tuple[str, Callable[[], float]]

_MONTH = "--month 2026-12"
_READING = (
    "--help",
    "report",
    "report --by agent",
    "report --by day,model --tz Asia/Tokyo",
    "report --by team,user,branch",
    "report --by hour --spec {spec}",
    "report --format csv",
    "audit {repository}",
    "cache",
    "cache --by spec",
    "cache --causes",
    "cache --misses 20",
    "tools",
    "tools --spec {spec}",
    "advise",
    "advise --spec {spec}",
    "advise --what-if cache",
    "advise --what-if batch",
    "advise --what-if model=haiku",
    "advise --what-if profile=low",
    "advise --what-if preset=hybrid",
    "advise --what-if leader",
    "layers",
    "explain {call}",
    "prices",
    "prices --call {call}",
    "doctor",
    "budget",
    "route --check",
    "statusline --endpoint {endpoint}",
    "assign",
    "bill list",
    f"reconcile {_MONTH}",
    f"reconcile {_MONTH} --show detail",
    f"chargeback {_MONTH}",
    f"chargeback {_MONTH} --by team",
    "sql 'select 1'",
    "sql 'select model, sum(cost_usd) from calls group by all'",
    "sql 'select agent, count(*) from spans group by all'",
    "sql 'select tool, count(*) from tool_calls group by all'",
    "export {folder}/usage.csv",
)
_LONG = (
    "export {folder}/calls.parquet --relation calls",
    "export {folder}/all.duckdb",
    "backup {folder}/copy",
    "assign SPEC-MOVED-001 --since {day} --until {day}",
    "rebuild",
    f"close {_MONTH} --provider anthropic --invoice INV-1 --total 1 --accept-difference",
    "prune --before {next_day} --yes",
)
# With these statuses they report what they found.
_FINDINGS = {"route": 1, "budget": 3}

_SAMPLE = """
    select spec_id, call_id, conversation_id, started_at::date
    from calls
    order by started_at
    limit 1 offset (select count(*) // 2 from calls)
"""
_BILL = """
    select
        hour::date as usage_date_utc,
        model,
        'Default' as workspace,
        'token' as cost_type,
        'output' as token_type,
        round(1.01 * sum(list_usd), 2) as cost_usd
    from usage
    group by all
"""


class Commands:
    """The commands for one home. The call, SPEC and day they name are from its middle."""

    def __init__(self, rig: Rig, home: Home, endpoint: str, folder: Path) -> None:
        self._rig, self._home, self._folder = rig, home, folder
        spec, call, conversation, day = reader.query(home, _SAMPLE).rows[0]
        self._status = json.dumps({"session_id": conversation or "none", "cwd": str(folder)})
        self._values = {
            "spec": spec,
            "call": call,
            "day": day,
            "next_day": day + dt.timedelta(days=1),
            "endpoint": endpoint,
            "folder": folder,
            "repository": self._repository(),
        }

    def billing(self) -> Iterator[Timer]:
        """It comes first, so that there is something to reconcile."""
        bill = reader.query(self._home, _BILL)
        with (self._folder / "bill.csv").open("w", newline="") as file:
            csv.writer(file).writerows([bill.columns, *bill.rows])
        yield self._timer("bill import {folder}/bill.csv")

    def reading(self) -> Iterator[Timer]:
        return map(self._timer, _READING)

    def long(self) -> Iterator[Timer]:
        """These copy or change the whole home, so they come last."""
        return map(self._timer, _LONG)

    def _timer(self, line: str) -> Timer:
        words = [word.format(**self._values) for word in shlex.split(line)]
        label = line.replace("{folder}/", "").format(**{key: key.upper() for key in self._values})
        options = {"stdin": self._status, "finding": _FINDINGS.get(words[0], 0)}
        return f"`{label}`", functools.partial(self._rig.run, self._home, *words, **options)

    def _repository(self) -> Path:
        """One that has a folder for each SPEC, up to a thousand."""
        root = self._folder / "repository"
        for (spec,) in reader.query(self._home, "select distinct spec_id from spec_usage").rows[
            :1000
        ]:
            folder = root / ".moai" / "specs" / spec
            folder.mkdir(parents=True)
            (folder / "spec.md").write_text(f"---\nid: {spec}\nstatus: draft\n---\n# Simulated\n")
        return root
