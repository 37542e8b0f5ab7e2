"""Gemini CLI's chats: a header, then each message again whenever it changes.

Older releases keep a chat as one JSON document, which is the header with `messages` in it.
"""

import re
from pathlib import Path
from typing import ClassVar

import msgspec

from specmeter.collector.transcripts import parser, wire
from specmeter.collector.transcripts.parser import Count, Shape, Text, Time, nanoseconds
from specmeter.instrumentation import names

_MCP_TOOL = re.compile(r".* \((.+) MCP Server\)")
_PROJECT_HASH = re.compile(r"[0-9a-f]{64}")
_ERRORS = {"success": None, "error": parser.TOOL_ERROR, "cancelled": "cancelled"}
# Only saves work: a message that comes again after this many others gives the same records.
_REMEMBERED = 32


class Tokens(Shape):
    input: Count = 0
    cached: Count | None = None
    output: Count = 0
    thoughts: Count | None = None
    tool: Count | None = None


class Response(Shape):
    response: dict[str, object] | None = None


class Part(Text, rename="camel"):
    function_response: Response | None = None


class ToolCall(Shape, rename="camel"):
    id: str
    name: str
    args: msgspec.Raw = msgspec.Raw()
    status: str | None = None
    timestamp: Time | None = None
    display_name: str | None = None
    agent_id: str | None = None
    result: str | Part | list[str | Part] | None = None


class Message(Shape, rename="camel"):
    id: str | None = None
    timestamp: Time | None = None
    type: str | None = None
    content: str | Text | list[str | Text] | None = None
    display_content: str | Text | list[str | Text] | None = None
    model: str | None = None
    tokens: Tokens | None = None
    tool_calls: list[ToolCall] | None = None


class Update(Shape):
    messages: list[Message] = msgspec.field(default_factory=list)


class Row(Message, rename="camel"):
    session_id: str | None = None
    start_time: Time | None = None
    kind: str | None = None
    messages: list[Message] = msgspec.field(default_factory=list)
    update: Update | None = msgspec.field(default=None, name="$set")


_ROW = msgspec.json.Decoder(Row, strict=False)


class GeminiCli(parser.Parser):
    agent: ClassVar[str] = "gemini-cli"

    started: Time | None = None
    reported: list[str] = msgspec.field(default_factory=list)

    def row(self, line: bytes, path: Path, out: wire.Records) -> None:
        row = _ROW.decode(line)
        if self.conversation is None:
            self._header(row, path, out)
        for message in (row, *row.messages, *(row.update.messages if row.update else ())):
            # A chat that starts from another's history holds messages older than itself.
            if message.timestamp and not (self.started and message.timestamp < self.started):
                self._message(message, nanoseconds(message.timestamp), out)

    def _header(self, row: Row, path: Path, out: wire.Records) -> None:
        time = nanoseconds(row.start_time or row.timestamp)
        self.conversation, self.started = row.session_id or path.stem, row.start_time
        chats = next((folder for folder in path.parents if folder.name == "chats"), path.parent)
        if row.kind == "subagent":
            self.thread = self.conversation
            if path.parent != chats:
                self.conversation = path.relative_to(chats).parts[0]
        project = chats.parent
        try:
            folder = (project / ".project_root").read_text(encoding="utf-8").strip()
        except OSError, ValueError:
            folder = None
            if chats.name == "chats" and not _PROJECT_HASH.fullmatch(project.name):
                self.place = {names.REPOSITORY: project.name}
        self.locate(folder, None)
        self.announce(time, out)
        if self.thread:
            out.event(names.THREAD_EVENT, time, self.common, {})

    def _message(self, message: Message, time: int, out: wire.Records) -> None:
        if message.type == "user" and not self.thread:
            typed = message.display_content or message.content
            for part in typed if isinstance(typed, list) else [typed]:
                self.prompt(time, part.text if isinstance(part, Text) else part, out)
        tokens = message.tokens
        if tokens and (tokens.input or tokens.output) and self._is_new(f"{message.id} {time}"):
            attributes = {
                names.PROVIDER: "gcp.gemini",
                names.RESPONSE_MODEL: message.model,
                names.INPUT_TOKENS: tokens.input + (tokens.tool or 0),
                names.CACHE_READ_TOKENS: tokens.cached,
                names.OUTPUT_TOKENS: tokens.output + (tokens.thoughts or 0),
                names.REASONING_TOKENS: tokens.thoughts,
            }
            out.event(names.CALL_EVENT, time, self.identity(self.thread, None), attributes)
        for call in message.tool_calls or ():
            self._tool(call, time, out)

    def _tool(self, call: ToolCall, time: int, out: wire.Records) -> None:
        server = _MCP_TOOL.fullmatch(call.display_name or "")
        attributes = {
            names.TOOL_NAME: call.name,
            names.MCP_SERVER: server[1] if server else None,
            **parser.arguments(call.args),
        }
        if call.status not in _ERRORS:
            self.issue_tool(call.id, time, attributes, out)
            return
        self.tools.pop(call.id, None)
        if not self._is_new(call.id):
            return
        ended = nanoseconds(call.timestamp) if call.timestamp else 0
        attributes |= {
            names.TOOL_CALL_ID: call.id,
            names.TOOL_RESULT_SIZE: None if call.result is None else _size(call.result),
            names.ERROR_TYPE: _ERRORS[call.status],
            names.DURATION_MS: (ended - time) // 10**6 if ended > time else None,
        }
        out.event(names.TOOL_EVENT, time, self.common, attributes)
        if call.agent_id:
            # Older releases have a tool for each subagent, under the subagent's name.
            name = call.name
            match msgspec.json.decode(call.args or b"null"):
                case {"agent_name": str(name)}:
                    pass
            out.event(names.THREAD_EVENT, time, self.identity(call.agent_id, name), {})

    def _is_new(self, key: str) -> bool:
        if key in self.reported:
            return False
        self.reported = [*self.reported[-_REMEMBERED:], key]
        return True


def _size(result: object) -> int:
    """The characters of text in a tool's result."""
    match result:
        case str():
            return len(result)
        case list():
            return sum(map(_size, result))
        case Part(function_response=Response(response=dict(response))):
            return _size(list(response.values()))
        case Part(text=text):
            return _size(text)
    return 0
