"""Runs the SQL models from evidence to priced calls, in order.

They run over a batch of records together with those that it can affect.
"""

import datetime as dt
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
import pyarrow as pa

from specmeter.instrumentation import spec_ids
from specmeter.warehouse import evidence, subjects
from specmeter.warehouse.duck import Duck
from specmeter.warehouse.engine import like, model
from specmeter.warehouse.evidence import Habits, Role, TokenType
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.settings import Rule, Settings
from specmeter.warehouse.store.manifest import Assignment, Manifest
from specmeter.warehouse.workspace import Workspace

# Each step doubles the depth seen. The limit ends a trace whose parents form a cycle.
_MAX_ANCESTRY_STEPS = 20

_INPUTS = (
    *("scopes", "roles", "token_types", "rules", "assignments", "horizon"),
    *("models", "prices"),
)
_TEXT, _TIME = pa.string(), pa.timestamp("us")
_SCOPES = pa.schema(
    {
        "scope": _TEXT,
        **dict.fromkeys(Habits._fields, pa.bool_()),
        "product": _TEXT,
        "rank": pa.int32(),
    }
)
_ASSIGNMENTS = pa.schema(
    {
        **dict.fromkeys(Assignment.__struct_fields__, _TEXT),
        **dict.fromkeys(("since", "until", "assigned_at", "undone_at"), _TIME),
    }
)
_RULES = pa.schema(
    {
        "place": pa.int32(),
        "since": pa.date32(),
        "until": pa.date32(),
        **dict.fromkeys(("user_name", "repository", "spec_id", "service", "provider"), _TEXT),
        **dict.fromkeys(("team", "cost_centre", "account", "plan"), _TEXT),
    }
)


class Vocabulary(NamedTuple):
    """What the dialects tell the models."""

    habits: Callable[[str], Habits]
    roles: Sequence[Role]
    token_types: Sequence[TokenType]


class Resolver:
    """Keeps the models' small inputs in `engine`. The models run in a workspace that sees them."""

    def __init__(
        self, engine: Duck, vocabulary: Vocabulary, settings: Settings, prices: PriceBook
    ) -> None:
        self._engine = engine
        self._habits = vocabulary.habits
        self._prices = prices
        self._pattern = spec_ids.search_pattern(settings.specs.patterns)
        self._scopes: dict[str, Habits] = {}
        self._learning = threading.Lock()
        engine.put("scopes", _SCOPES.empty_table())
        engine.put("roles", pa.Table.from_pylist([r._asdict() for r in vocabulary.roles]))
        engine.put(
            "token_types", pa.Table.from_pylist([t._asdict() for t in vocabulary.token_types])
        )
        engine.put("rules", _rules(settings))

    def decide(self, manifest: Manifest) -> None:
        """Take up the users' assignments, and the time before which all is pruned."""
        rows = [msgspec.structs.asdict(assignment) for assignment in manifest.assignments]
        self._engine.put("assignments", pa.Table.from_pylist(rows, _ASSIGNMENTS))
        horizon = manifest.pruned_before or dt.datetime.min  # noqa: DTZ901
        self._engine.put("horizon", pa.table({"pruned_before": [horizon]}))

    def lend(self, work: Workspace) -> None:
        """Copy the small inputs to a workspace that cannot see them."""
        for name in _INPUTS:
            work.put(name, self._engine.connection.table(name).to_arrow_table())

    def start_afresh(self, work: Workspace) -> None:
        """Run every model over no records, which gives each table its columns."""
        work.put("records", evidence.SCHEMA.empty_table())
        work.build("staged", "marks")
        self.resolve(work)
        self._cover(set())
        self.price(work)
        for relation in ("calls", "tool_calls"):
            work.table(f"earlier_{relation}", f"from {relation}")
        self.analyse(work)

    def learn_scopes(self, scopes: Iterable[str]) -> None:
        """Make these scopes known; `staged` drops the records of any other."""
        with self._learning:
            if news := set(scopes) - self._scopes.keys():
                self._scopes |= {scope: self._habits(scope) for scope in news}
                rows = [{"scope": s, **habits._asdict()} for s, habits in self._scopes.items()]
                self._engine.put("scopes", pa.Table.from_pylist(rows, _SCOPES))

    def resolve(self, work: Workspace) -> None:
        """From `staged` and `marks` to `merged_calls`, `tool_calls` and the rest of a segment."""
        work.build("parents", "ancestry")
        for _ in range(_MAX_ANCESTRY_STEPS):
            if not work.value("select count(next_seq) from ancestry"):
                break
            work.table("ancestry", model("ancestry_step"))
        work.build("threads")
        work.table("attributed", model("attributed"), {"spec_pattern": self._pattern})
        work.build("echoes", "identified", "matched", "ranked")
        work.build("merged_calls", "tool_calls", "totals", "labels", "notes")

    def add_remainders(self, work: Workspace) -> None:
        """Add to `merged_calls` what `pooled_totals` report beyond the `itemised` calls."""
        work.build("increments")
        due = f"from ({model('pooled_calls')}) where pool in (select pool from increments)"
        work.table("pooled_calls", due)
        work.extend("merged_calls", model("remainders"))

    def learn_models(self, work: Workspace, sources: Sequence[str]) -> None:
        """Extend `models` and `prices` to cover `sources`."""
        pairs = "select distinct sent_provider, sent_model from"
        sent = {pair for each in sources for pair in work.rows(f"{pairs} {each}")}
        if not sent <= (known := set(self._engine.rows(f"{pairs} models"))):
            self._cover(sent | known)

    def _cover(self, models: set[tuple[str, str]]) -> None:
        for name, rows in self._prices.tables(models).items():
            self._engine.put(name, rows)

    def price(self, work: Workspace) -> None:
        """From `merged_calls` to `calls`."""
        work.build("covered")
        work.view("billable", model("billable"))
        work.build("priced")
        work.view("calls", model("calls"))

    def analyse(self, work: Workspace) -> None:
        """Run the analyses over `calls` and `tool_calls`, with their `earlier_` rows."""
        calls = "from calls union all from earlier_calls"
        work.view("thread_calls", f"from ({calls}) where row_type in ('call', 'failed')")
        work.view("thread_tools", "from tool_calls union all from earlier_tool_calls")
        work.view("cache_rates", model("public/cache_rates"))
        work.build(*(f"analyses/{step}" for step in subjects.STEPS))


def _rules(settings: Settings) -> pa.Table:
    rows = [
        *(_covers(r) | {"team": r.name, "cost_centre": r.cost_centre} for r in settings.team),
        *(_covers(r) | {"account": r.account, "plan": r.plan} for r in settings.billing),
    ]
    return pa.Table.from_pylist([{"place": n, **row} for n, row in enumerate(rows)], _RULES)


def _covers(rule: Rule) -> dict[str, object]:
    patterns = {
        "user_name": rule.user,
        "repository": rule.repository,
        "spec_id": rule.spec,
        "service": rule.service,
        "provider": rule.provider,
    }
    return {
        "since": rule.since or dt.date.min,
        "until": rule.until or dt.date.max,
        **{column: like(text or "*") for column, text in patterns.items()},
    }
