"""Codex's rollouts: up to two rows a call, and in a fork or subagent a replay of the parent's."""

import re
from pathlib import Path
from typing import ClassVar

import msgspec

from specmeter.collector.transcripts import parser, wire
from specmeter.collector.transcripts.parser import Count, Shape, Text, Time, nanoseconds
from specmeter.instrumentation import digests, names

# A replay is written in one burst, and a model takes longer than this to answer.
_BURST_GAP_NS = 10**9
_DATED_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")
_FAILED = re.compile(r"^(?:Process exited with code|Exit code:) -?[1-9]|^Script failed", re.M)
_HEADER_CHARACTERS = 160
_PROVIDERS = {"azure": "azure.ai.openai", "amazon-bedrock": "aws.bedrock"}
_TOOL_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_TOOL_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")


class Usage(Shape):
    """Counts in which the input includes the cache, and the output the reasoning."""

    input_tokens: Count = 0
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    output_tokens: Count = 0
    reasoning_output_tokens: Count | None = None

    def since(self, earlier: Usage | None) -> Usage:
        if earlier is None or earlier.input_tokens > self.input_tokens:
            return self
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(earlier), strict=True)
        return Usage(*(now and now - (then or 0) for now, then in pairs))


class Row(Shape):
    timestamp: Time | None = None
    ordinal: int | None = None
    type: str = ""
    payload: msgspec.Raw = msgspec.Raw(b"{}")


class Git(Shape):
    branch: str | None = None


class Meta(Shape):
    id: str
    cwd: str | None = None
    cli_version: str | None = None
    git: Git | None = None
    model_provider: str | None = None
    source: object = None
    base_instructions: object = None
    agent_role: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    subagent_history_start_ordinal: int | None = None


class Turn(Shape):
    turn_id: str | None = None
    cwd: str | None = None
    model: str | None = None
    effort: str | None = None


class Record(Shape):
    usage: Usage
    thread_id: str | None = None
    response_id: str | None = None
    model: str | None = None
    service_tier: str | None = None


class Info(Shape):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None


class Settings(Shape):
    service_tier: str | None = None


class Item(Shape):
    """An event or an item of the conversation. Content is decoded only where it is needed."""

    type: str = ""
    role: str | None = None
    turn_id: str | None = None
    info: Info | None = None
    thread_settings: Settings | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: object = None
    input: object = None
    output: msgspec.Raw = msgspec.Raw(b"null")
    content: msgspec.Raw = msgspec.Raw(b"null")


_ROW = msgspec.json.Decoder(Row)
_ITEM = msgspec.json.Decoder(Item, strict=False)
_CONTENT = msgspec.json.Decoder(str | list[Text] | dict[str, object] | None)


class Codex(parser.Parser):
    agent: ClassVar[str] = "codex"

    branch: str | None = None
    provider: str = "openai"
    model: str | None = None
    effort: str | None = None
    tier: str | None = None
    is_derived: bool = False
    is_replay: bool = False
    own_ordinal: int | None = None
    # The previous row's time, while only a pause can tell where a replay ends.
    burst: int | None = None
    instructions: dict[str, int | str] = msgspec.field(default_factory=dict)
    # When the model's answer began. Old releases write its counts only after its tools have run.
    began: int | None = None
    total: Usage | None = None
    has_records: bool = False

    def row(self, line: bytes, path: Path, out: wire.Records) -> None:
        row = _ROW.decode(line)
        time = nanoseconds(row.timestamp)
        if row.type == "session_meta":
            self._meta(msgspec.json.decode(row.payload, type=Meta), time, out)
            return
        if self.conversation is None:
            # The first line is damaged, but the file's name ends in the thread's id.
            self._meta(Meta(path.name.partition(".")[0][-36:]), time, out)
        if self.is_replay:
            self._seek_own_rows(row, time)
        if row.type == "response_item":
            if not self.is_replay:
                self._item(_ITEM.decode(row.payload), time, out)
        elif row.type == "event_msg":
            self._event(_ITEM.decode(row.payload), time, out)
        elif row.type == "turn_context":
            self._turn(msgspec.json.decode(row.payload, type=Turn), time, out)
        elif row.type == "token_usage_record":
            self._record(msgspec.json.decode(row.payload, type=Record, strict=False), time, out)

    def _meta(self, meta: Meta, time: int, out: wire.Records) -> None:
        if self.conversation not in (None, meta.id):
            self.is_derived = self.is_replay = True
            return
        parent, self.name = meta.parent_thread_id, meta.agent_role or self.name
        match meta.source:
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)} as spawn}}:
                role = spawn.get("agent_role")
                self.name = self.name or (role if isinstance(role, str) else None)
            case {"subagent": str(kind) | {"other": str(kind)}}:
                self.name = self.name or kind
        is_first = self.conversation is None
        self.conversation, self.version = meta.id, meta.cli_version
        if meta.base_instructions:
            self.instructions = digests.system(meta.base_instructions)
        self.branch = meta.git.branch if meta.git else self.branch
        self.provider = _PROVIDERS.get(meta.model_provider or "", "openai")
        self.locate(meta.cwd, self.branch)
        self.announce(time, out)
        if is_first and (parent or meta.forked_from_id):
            self.is_derived = self.is_replay = True
            self.own_ordinal, self.burst = meta.subagent_history_start_ordinal, 0
        if is_first and parent:
            link = {
                names.CONVERSATION_ID: parent,
                names.THREAD_ID: meta.id,
                names.AGENT_NAME: self.name,
            }
            out.event(names.THREAD_EVENT, time, b"", link)

    def _seek_own_rows(self, row: Row, time: int) -> None:
        if self.own_ordinal is not None and row.ordinal is not None:
            self.is_replay = row.ordinal < self.own_ordinal
        elif self.burst is not None:
            self.is_replay = not self.burst or time - self.burst < _BURST_GAP_NS
            self.burst = time

    def _date_turn(self, turn_id: str | None, time: int) -> None:
        """Replayed rows get new times, but ids tell when they were made: before the thread?"""
        if self.is_derived and self.own_ordinal is None:
            turn, thread = _DATED_ID.match(turn_id or ""), _DATED_ID.match(self.conversation or "")
            if turn and thread:
                self.is_replay, self.burst = turn.groups() < thread.groups(), None
                self.is_derived = self.is_replay or self.total is None
            elif self.burst is None:
                self.burst = time

    def _turn(self, turn: Turn, time: int, out: wire.Records) -> None:
        self._date_turn(turn.turn_id, time)
        self.model, self.effort, self.began = turn.model or self.model, turn.effort, None
        if not self.is_replay:
            self.locate(turn.cwd, self.branch)
            self.announce(time, out)

    def _event(self, event: Item, time: int, out: wire.Records) -> None:
        if event.type in ("task_started", "turn_started"):
            self._date_turn(event.turn_id, time)
            # Another release, which writes no records, may have resumed the thread.
            self.has_records, self.began = False, None
        elif event.thread_settings:
            self.tier = event.thread_settings.service_tier
        elif event.type == "token_count" and event.info:
            self._count(event.info, time, out)

    def _count(self, info: Info, time: int, out: wire.Records) -> None:
        earlier, total, last = self.total, info.total_token_usage, info.last_token_usage
        self.total = total or earlier
        is_repeat = total and earlier and not total.since(earlier).input_tokens
        # Before its first answer, a fork may state the counts that it starts from.
        is_inherited = self.is_derived and not earlier and not self.began and total != last
        if not (self.is_replay or self.has_records or is_repeat or is_inherited):
            self._call(Record(last or (total or Usage()).since(earlier)), time, out)

    def _record(self, record: Record, time: int, out: wire.Records) -> None:
        self.has_records = True
        if record.thread_id == self.conversation or not (record.thread_id or self.is_replay):
            self._call(record, time, out)

    def _call(self, record: Record, time: int, out: wire.Records) -> None:
        usage = record.usage
        if usage.input_tokens or usage.output_tokens:
            attributes = {
                names.PROVIDER: self.provider,
                names.RESPONSE_MODEL: record.model or self.model,
                names.RESPONSE_ID: record.response_id,
                names.EFFORT: self.effort,
                names.REQUESTED_TIER: self.tier,
                names.SERVED_TIER: record.service_tier,
                names.INPUT_TOKENS: usage.input_tokens,
                names.CACHE_READ_TOKENS: usage.cached_input_tokens,
                names.CACHE_WRITE_TOKENS: usage.cache_write_input_tokens,
                names.OUTPUT_TOKENS: usage.output_tokens,
                names.REASONING_TOKENS: usage.reasoning_output_tokens,
                **self.instructions,
            }
            common = self.common if record.response_id else self.identity(None, self.name)
            out.event(names.CALL_EVENT, self.began or time, common, attributes)
            self.began = None

    def _item(self, item: Item, time: int, out: wire.Records) -> None:
        if item.role == "assistant" or item.type == "reasoning" or item.type in _TOOL_CALLS:
            self.began = self.began or time
        if item.role == "user":
            self.prompt(time, _text(item.content), out)
        elif item.call_id and item.type in _TOOL_CALLS:
            name = item.name or item.type.removesuffix("_call")
            if item.namespace and item.namespace.startswith("mcp__"):
                name = f"{item.namespace.rstrip('_')}__{name}"
            given = item.arguments or item.input
            attributes = parser.tool_names(name)
            attributes |= parser.arguments(given if isinstance(given, str) else None)
            self.issue_tool(item.call_id, time, attributes, out)
        elif item.call_id and item.type in _TOOL_RESULTS:
            text = _text(item.output)
            has_failed = bool(text and _FAILED.search(text, 0, _HEADER_CHARACTERS))
            size = None if text is None else len(text)
            self.finish_tool(item.call_id, time, size, has_failed, out)


def _text(content: msgspec.Raw) -> str | None:
    decoded = _CONTENT.decode(content)
    return "".join(parser.texts(decoded)) if isinstance(decoded, str | list) else None
