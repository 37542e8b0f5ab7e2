"""Runs the SQL models from evidence to priced calls, in order.

They run over a batch of records together with those that it can affect.
"""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from specmeter.instrumentation import spec_ids
from specmeter.warehouse import evidence, subjects
from specmeter.warehouse.engine import Engine, like, model, over
from specmeter.warehouse.evidence import Habits, Role, TokenType
from specmeter.warehouse.prices.book import PriceBook
from specmeter.warehouse.settings import Rule, Settings
from specmeter.warehouse.store import index
from specmeter.warehouse.store.manifest import Assignment, Manifest

# Each step doubles the depth seen. The limit ends a trace whose parents form a cycle.
_MAX_ANCESTRY_STEPS = 20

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
    """Each method reads the tables that earlier ones left in the engine."""

    def __init__(
        self, engine: Engine, vocabulary: Vocabulary, settings: Settings, prices: PriceBook
    ) -> None:
        self._engine = engine
        self._habits = vocabulary.habits
        self._prices = prices
        self._pattern = spec_ids.search_pattern(settings.specs.patterns)
        self._scopes: dict[str, Habits] = {}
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
        horizon = {"at": manifest.pruned_before or dt.datetime.min}  # noqa: DTZ901
        self._engine.table("horizon", "select $at as pruned_before", horizon)

    def start_afresh(self) -> None:
        """Run every model over no records, which gives each table its columns."""
        engine = self._engine
        engine.put("nothing", evidence.SCHEMA.empty_table())
        engine.table("staged", over(model("staged"), records="nothing"))
        engine.build("marks")
        self.resolve()
        self._cover(set())
        self.price()
        for relation in ("calls", "tool_calls"):
            engine.table(f"earlier_{relation}", f"from {relation}")
        self.analyse()

    def keys(self, records: pa.Table) -> index.Keys:
        """The keys of records that are not staged."""
        self.learn_scopes(records)
        self._engine.connection.register("unstaged", records.select(evidence.FIELD_COLUMNS))
        self._engine.view("as_staged", over(model("staged"), records="unstaged"))
        found = index.keys(self._engine, "as_staged")
        self._engine.connection.unregister("unstaged")
        return found

    def learn_scopes(self, records: pa.Table) -> None:
        """Make the scopes of `records` known; `staged` drops the records of any other."""
        scopes = pc.unique(records["scope"]).to_pylist()
        if news := {scope: self._habits(scope) for scope in scopes if scope not in self._scopes}:
            self._scopes |= news
            rows = [{"scope": s, **habits._asdict()} for s, habits in self._scopes.items()]
            self._engine.put("scopes", pa.Table.from_pylist(rows, _SCOPES))

    def resolve(self) -> None:
        """From `staged` and `marks` to `merged_calls`, `tool_calls`, `totals` and `labels`."""
        engine = self._engine
        engine.build("parents", "ancestry")
        for _ in range(_MAX_ANCESTRY_STEPS):
            if not engine.value("select count(next_seq) from ancestry"):
                break
            engine.table("ancestry", model("ancestry_step"))
        engine.build("threads")
        engine.table("attributed", model("attributed"), {"spec_pattern": self._pattern})
        engine.build("echoes", "identified", "matched", "ranked")
        engine.build("merged_calls", "tool_calls", "totals", "labels")

    def add_remainders(self) -> None:
        """Add to `merged_calls` what `pooled_totals` report beyond the `itemised` calls."""
        self._engine.build("increments")
        self._engine.table(
            "pooled_calls",
            f"select * from ({model('pooled_calls')}) where pool in (select pool from increments)",
        )
        self._engine.run(f"insert into merged_calls by name {model('remainders')}")

    def learn_models(self, sources: Sequence[str]) -> bool:
        """Extend `models` and `prices` to cover `sources`. Says whether they changed."""
        pairs = "select distinct sent_provider, sent_model from"
        sent = {pair for each in sources for pair in self._engine.run(f"{pairs} {each}").fetchall()}
        known = set(self._engine.run(f"{pairs} models").fetchall())
        if not sent <= known:
            self._cover(sent | known)
        return not sent <= known

    def _cover(self, models: set[tuple[str, str]]) -> None:
        for name, rows in self._prices.tables(models).items():
            self._engine.put(name, rows)

    def price(self) -> None:
        """From `merged_calls` to `calls`."""
        self._engine.view("billable", model("billable"))
        self._engine.build("priced", "calls")

    def analyse(self) -> None:
        """Run the analyses over `calls` and `tool_calls`, with their `earlier_` rows."""
        calls = "from calls union all from earlier_calls"
        self._engine.view("thread_calls", f"from ({calls}) where row_type in ('call', 'failed')")
        self._engine.view("thread_tools", "from tool_calls union all from earlier_tool_calls")
        self._engine.build(*(f"analyses/{step}" for step in subjects.STEPS))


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
