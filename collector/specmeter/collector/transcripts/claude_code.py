"""Claude Code's transcripts: a row for each content block, each repeating its message's usage."""

import contextlib
import mmap
import re
from collections import Counter
from pathlib import Path
from typing import ClassVar

import msgspec

from specmeter.collector.dialects import dialect
from specmeter.collector.transcripts import claude_rows as rows
from specmeter.collector.transcripts import parser, wire
from specmeter.collector.transcripts.parser import Text, nanoseconds
from specmeter.instrumentation import hazards, names

_ROW = msgspec.json.Decoder(rows.Row, strict=False)
_RESULT = msgspec.json.Decoder(str | list[Text])
_ROWS_THAT_COUNT = ("assistant", "user", "cost-state")
_SUBAGENT_TOOLS = ("Agent", "Task")
# A message's rows lie together, except where old releases wrote subagents into the same file.
_OPEN_MESSAGES = 4
# From this release on, a subagent's own file is known to have final output counts.
_FINAL_COUNTS_SINCE = [2, 1, 358]
_OPEN_REQUESTS = 8
_SIDE_CALLS = "model-calls"
_SIDE_AGENT = re.compile(r"a(compact|side_question|prompt_suggestion)-")
_PURPOSES = {"compact": "compaction"}
_CLOUDS = {"msg_bdrk_": "aws.bedrock", "msg_vrtx_": "gcp.vertex_ai"}


class Call(msgspec.Struct, array_like=True):
    """A message that may get further rows."""

    time: int
    common: bytes
    id: str | None
    request_id: str | None
    model: str | None
    usage: rows.Usage
    is_final: bool = False
    is_reported: bool = False


class ClaudeCode(parser.Parser):
    agent: ClassVar[str] = "claude-code"

    seen: tuple[str | None, ...] = ()
    latest: parser.Time | None = None
    # When the first prompt was queued. A fork writes that first, and older, copied rows after it.
    opened: parser.Time | None = None
    purpose: str | None = None
    may_replay: bool = False
    provider: str = "anthropic"
    served_models: dict[str, str] = msgspec.field(default_factory=dict)
    calls: dict[str, Call] = msgspec.field(default_factory=dict)
    sent: dict[str, rows.Sent] = msgspec.field(default_factory=dict)
    delegations: dict[str, str | None] = msgspec.field(default_factory=dict)
    # Encoded attributes by the hash of a request's shape, and that hash by request.
    prefixes: dict[str, bytes] = msgspec.field(default_factory=dict)
    requests: dict[str, str] = msgspec.field(default_factory=dict)
    risky: dict[str, dict[str, str | int]] = msgspec.field(default_factory=dict)

    def row(self, line: bytes, path: Path, out: wire.Records) -> None:
        try:
            row = _ROW.decode(line)
        except msgspec.ValidationError:
            if msgspec.json.decode(line, type=rows.Kind).type in _ROWS_THAT_COUNT:
                raise
            return  # Other kinds of row use the same keys for other things.
        if row.timestamp and (self.latest is None or row.timestamp > self.latest):
            if self.latest is None and row.type == "queue-operation":
                self.opened = row.timestamp
            self.latest = row.timestamp
        if row.type == "assistant" and row.message:
            self._assistant(row, row.message, path, out)
        elif row.type == "user" and row.message:
            self._user(row, row.message, path, out)
        elif row.type == "attachment" and row.agent_id == _SIDE_CALLS:
            self._side_call(row, path, out)
        elif row.type == "api-request-shape" and (prefix := _maybe(row.shape, rows.Prefix)):
            self.prefixes[str(row.shape_hash)] = wire.encode(prefix.attributes())
        elif row.type == "api-request":
            self.requests[str(row.id)] = str(row.shape_hash)
            if len(self.requests) > _OPEN_REQUESTS:
                del self.requests[next(iter(self.requests))]
        elif row.type == "cost-state":
            self._totals(msgspec.json.decode(line, type=rows.CostState, strict=False), out)

    def flush(self, out: wire.Records) -> None:
        for call in self.calls.values():
            self._report(call, out)
        super().flush(out)

    def _enter(self, row: rows.Row, path: Path, out: wire.Records) -> tuple[int, bool]:
        """Take whose row it is and where it was written. Gives its time and if it is a copy."""
        time = nanoseconds(row.timestamp)
        seen = (row.session_id, row.agent_id, row.cwd, row.git_branch, row.version)
        if seen != self.seen or (self.thread and not self.name and row.attribution_agent):
            self.seen = seen
            self.conversation = row.session_id or self.conversation
            self.version = row.version
            known = (self.thread, self.name)
            self._take_thread(row, path)
            self.locate(row.cwd, row.git_branch)
            if self.thread and known != (self.thread, self.name):
                out.event(names.THREAD_EVENT, time, self.common, {})
        is_copy = bool(
            row.forked_from
            or row.request_session_id not in (None, row.session_id)
            or (self.opened and row.timestamp and row.timestamp < self.opened)
        )
        if not is_copy and not row.agent_id:
            self.announce(time, out)
        return time, is_copy

    def _take_thread(self, row: rows.Row, path: Path) -> None:
        side = _SIDE_AGENT.match(row.agent_id or "")
        self.purpose = _PURPOSES.get(side[1], side[1]) if side else None
        thread = None if side or row.agent_id == _SIDE_CALLS else row.agent_id
        if thread != self.thread:
            self.thread, self.name = thread, None
        if thread and not self.name:
            with contextlib.suppress(OSError):
                meta = _maybe(path.with_suffix(".meta.json").read_bytes(), rows.Subagent)
                self.name = meta.agent_type if meta else None
            self.name = self.name or row.attribution_agent
        self.may_replay = bool(row.agent_id) and self.name in (None, "fork") and not self.calls

    def _assistant(
        self, row: rows.Row, message: rows.Message, path: Path, out: wire.Records
    ) -> None:
        time, is_copy = self._enter(row, path, out)
        if self.may_replay and _is_in_parent(message, path):
            return
        self.may_replay = False
        usage = message.usage
        if usage and (usage.whole_input or usage.output_tokens or usage.iterations):
            self._message(row, message, usage, time, is_copy, out)
        for block in message.content if isinstance(message.content, list) else ():
            if block.type == "tool_use" and block.id and block.name:
                attributes = parser.tool_names(block.name) | parser.arguments(block.input)
                if block.name == "Bash" and (
                    hazard := hazards.of_arguments(str(block.input, "utf-8", "replace"))
                ):
                    self.risky[block.id] = hazard
                attributes[names.IS_COPY] = is_copy or None
                self.issue_tool(block.id, time, attributes, out)
                if block.name in _SUBAGENT_TOOLS and not is_copy:
                    asked = _maybe(block.input, rows.Delegation)
                    self.delegations[block.id] = asked.subagent_type if asked else None

    def _message(
        self,
        row: rows.Row,
        message: rows.Message,
        usage: rows.Usage,
        time: int,
        is_copy: bool,
        out: wire.Records,
    ) -> None:
        key = f"{message.id} {row.request_ref or row.request_id}"
        call = self.calls.get(key)
        # A gateway may give every response one id, but a finished call's input does not change.
        if call and call.is_final and call.usage.whole_input != usage.whole_input:
            self._report(self.calls.pop(key), out)
            call = None
        if call is None:
            self.provider = _CLOUDS.get((message.id or "")[:9], "anthropic")
            if row.requested_model and message.model:
                self.served_models[_plain(row.requested_model)] = message.model
            common = self.common + self._how(row.effort, is_copy)
            common += self.prefixes.get(self.requests.get(row.request_ref or "", ""), b"")
            call = Call(time, common, message.id, row.request_id, message.model, usage)
            self.calls[key] = call
            if len(self.calls) > _OPEN_MESSAGES:
                self._report(self.calls.pop(next(iter(self.calls))), out)
        elif usage != call.usage and (usage.output_tokens or 0) >= (call.usage.output_tokens or 0):
            call.usage, call.is_reported = usage, False
        call.is_final = call.is_final or message.stop_reason is not None

    def _how(self, effort: str | int | None, is_copy: bool) -> bytes:
        return wire.encode(
            {
                names.PROVIDER: self.provider,
                names.EFFORT: None if effort is None else str(effort),
                names.IS_COPY: is_copy or None,
            }
        )

    def _report(self, call: Call, out: wire.Records, purpose: str | None = None) -> None:
        if call.is_reported:
            return
        call.is_reported = True
        common = call.common + wire.encode(call.usage.terms())
        attributes: wire.Attributes = {
            names.RESPONSE_ID: call.id,
            names.REQUEST_ID: call.request_id,
            names.RESPONSE_MODEL: call.model,
            names.PURPOSE: purpose or self.purpose,
            **call.usage.attributes(),
        }
        out.event(names.CALL_EVENT, call.time, common, attributes)
        for index, reason, step in call.usage.billed_apart() if call.usage.iterations else ():
            attributes = {
                names.RESPONSE_ID: f"{call.id or call.request_id or call.time}:{reason}:{index}",
                names.RESPONSE_MODEL: step.model or call.model,
                names.PURPOSE: reason,
                **step.attributes(),
            }
            out.event(names.CALL_EVENT, call.time, common, attributes)

    def _user(self, row: rows.Row, message: rows.Message, path: Path, out: wire.Records) -> None:
        time, _ = self._enter(row, path, out)
        content = message.content or ""
        results = [] if isinstance(content, str) else [b for b in content if b.tool_use_id]
        for block in results:
            call_id = block.tool_use_id or ""
            size, permission = _size(block.content), self._permission(row, call_id)
            self.finish_tool(call_id, time, size, bool(block.is_error), out, permission)
            if call_id in self.delegations:
                self._subagent_result(row, self.delegations.pop(call_id), time, out)
        # Copied prompts count too: a fork carries on with its parent's SPEC.
        if not (results or row.agent_id or row.is_meta or row.is_compact_summary):
            self.prompt(time, content, out)

    def _permission(self, row: rows.Row, call_id: str) -> bytes:
        """Who let a tool run. Where that is not written down, a hazard would look unapproved."""
        hazard = self.risky.pop(call_id, {})
        said = _maybe(row.permission_decision, rows.Permission)
        if not said:
            return b""
        return wire.encode(hazard | dialect.decision(said.decision) | dialect.decider(said.source))

    def _subagent_result(
        self, row: rows.Row, asked: str | None, time: int, out: wire.Records
    ) -> None:
        result = _maybe(row.tool_use_result, rows.Subagent)
        if not result or not result.agent_id:
            return
        common = self.identity(result.agent_id, result.agent_type or asked)
        out.event(names.THREAD_EVENT, time, common, {})
        usage = result.usage
        release = [int(part) for part in re.findall(r"\d{1,9}", self.version or "")]
        if not usage or not usage.whole_input or release >= _FINAL_COUNTS_SINCE:
            return
        if result.total_tokens == usage.whole_input + (usage.output_tokens or 0):
            attributes: wire.Attributes = {
                names.PROVIDER: self.provider,
                names.RESPONSE_MODEL: result.resolved_model,
                **usage.terms(),
                **usage.attributes(),
            }
            out.event(names.CALL_SUMMARY_EVENT, time, common, attributes)

    def _side_call(self, row: rows.Row, path: Path, out: wire.Records) -> None:
        side = _maybe(row.attachment, rows.SideCall)
        if not side or side.type != "model_call":
            return
        source = side.source or "side_call"
        sent = self.sent[source] = side.sent or self.sent.get(source, rows.Sent())
        if (came := side.came) and came.usage:
            time, is_copy = self._enter(row, path, out)
            common = self.common if came.request_id else self.identity(None, None)
            common += self._how((sent.output_config or rows.Effort()).effort, is_copy)
            call = Call(time, common, None, came.request_id, came.model or sent.model, came.usage)
            self._report(call, out, _PURPOSES.get(source, source))

    def _totals(self, state: rows.CostState, out: wire.Records) -> None:
        # Totals go by the name that was asked for, and calls by the one that answered.
        totals: Counter[tuple[str, str]] = Counter()
        for asked, counts in state.model_usage.items():
            model = self.served_models.get(_plain(asked), _plain(asked))
            totals.update({(model, k): n for k, n in counts.by_type().items() if n is not None})
        start = state.start_time * 10**6
        time = max(start, nanoseconds(self.latest)) if self.latest else start
        for (model, token_type), count in totals.items():
            attributes = {
                names.CONVERSATION_ID: state.session_id,
                names.PROVIDER: self.provider,
                names.RESPONSE_MODEL: model,
                names.TOKEN_TYPE: token_type,
            }
            out.total(start, time, count, attributes)


def _maybe[T](text: bytes | msgspec.Raw, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except ValueError:
        return None


def _size(content: msgspec.Raw) -> int | None:
    try:
        return sum(map(len, parser.texts(_RESULT.decode(content))))
    except ValueError:
        return parser.json_size(content)


def _plain(model: str) -> str:
    """A model's name without the mark of its context window, as in `[1m]`."""
    return model.partition("[")[0]


def _is_in_parent(message: rows.Message, path: Path) -> bool:
    """Whether a side thread replays this message from its parent, maybe under a new request id."""
    session = next((folder.parent for folder in path.parents if folder.name == "subagents"), None)
    if not (session and message.id and message.usage):
        return False
    with (
        contextlib.suppress(OSError, ValueError),
        Path(f"{session}.jsonl").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as parent,
    ):
        found = parent.find(msgspec.json.encode(message.id))
        if found >= 0:
            parent.seek(parent.rfind(b"\n", 0, found) + 1)
            original = (_ROW.decode(parent.readline()).message or rows.Message()).usage
            return original is not None and original.whole_input == message.usage.whole_input
    return False
