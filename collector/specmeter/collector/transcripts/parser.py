"""What the agents' parsers share.

A parser is a struct: its fields are all that it remembers between rows, and are saved with the
file's cursor. It never remembers content.
"""

import datetime as dt
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec

from specmeter.collector.transcripts import wire
from specmeter.instrumentation import checkout, digests, names, spec_ids

# Wide enough for any real count, narrow enough for sums to fit OTLP's integers. A negative count
# passes, for the warehouse to set aside with its reason.
Count = Annotated[int, msgspec.Meta(ge=-(10**15), le=10**15)]
Time = Annotated[dt.datetime, msgspec.Meta(tz=True)]

TOOL_ERROR = "tool_error"

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_PENDING_TOOLS = 256

describe = functools.lru_cache(maxsize=4096)(checkout.describe)


class Shape(msgspec.Struct, gc=False):
    """Part of a row. The decoder skips whatever a shape does not name."""


class Text(Shape):
    """A part of a message, which may be text."""

    text: str | None = None


class Tool(msgspec.Struct, array_like=True):
    """A tool call that waits for its result."""

    time: int
    common: bytes
    is_reported: bool = False


class Parser(msgspec.Struct, omit_defaults=True):
    """Turns one file's rows into records, the same however the file is split into reads."""

    agent: ClassVar[str]

    conversation: str | None = None
    thread: str | None = None
    name: str | None = None
    version: str | None = None
    first_folder: str | None = None
    place: dict[str, str] = {}
    announced: bytes = b""
    # The attributes that every record carries, encoded.
    common: bytes = b""
    tools: dict[str, Tool] = {}

    def row(self, line: bytes, path: Path, out: wire.Records) -> None:
        """Take one line. A ValueError says that it cannot be read."""
        raise NotImplementedError

    def flush(self, out: wire.Records) -> None:
        """Report what is held back for later rows, since none may come."""
        for tool in self.tools.values():
            self._report_unanswered(tool, out)

    def locate(self, folder: str | None, branch: str | None) -> None:
        """Note where the work happens, after a change to that or to whose work it is."""
        if folder:
            first = self.first_folder = self.first_folder or folder
            self.place = describe(folder, branch)
            # With the checkout gone, a subfolder would pass for a repository of its own.
            is_below = folder.startswith((f"{first}/", f"{first}\\"))
            if is_below and names.WORKTREE not in self.place and not checkout.find(folder):
                self.place = describe(first, branch)
        self.common = self.identity(self.thread, self.name) + wire.encode(
            {key: name for key, name in self.place.items() if key != names.BRANCH}
        )

    def identity(self, thread: str | None, name: str | None) -> bytes:
        """Those common attributes of a thread that come from the file alone.

        A call without an id carries only these. Its record must be the same when the file is read
        again, by which time the worktree may be gone; `announce` tells the rest.
        """
        return wire.encode(
            {
                names.CONVERSATION_ID: self.conversation,
                names.THREAD_ID: thread,
                names.AGENT_NAME: name,
                names.AGENT_VERSION: self.version,
                names.BRANCH: self.place.get(names.BRANCH),
            }
        )

    def announce(self, time: int, out: wire.Records) -> None:
        """Say where the conversation works from `time` on, if that is news."""
        # A subagent in a worktree of its own does not move its conversation there.
        if self.announced != self.common and not self.thread:
            self.announced = self.common
            out.event(names.CONTEXT_EVENT, time, self.common, {})

    def prompt(self, time: int, content: str | Sequence[Text] | None, out: wire.Records) -> None:
        for text in texts(content):
            if command := spec_ids.moai_command(text):
                attributes = {names.SPEC_PHASE: command[0], names.PROMPT_SPEC_ID: command[1]}
                out.event(names.PROMPT_EVENT, time, self.common, attributes)

    def issue_tool(
        self, call_id: str, time: int, attributes: wire.Attributes, out: wire.Records
    ) -> None:
        """Hold a tool call back, so that one record has both it and its result."""
        common = self.common + wire.encode({names.TOOL_CALL_ID: call_id, **attributes})
        self.tools[call_id] = Tool(time, common)
        if len(self.tools) > _PENDING_TOOLS:
            self._report_unanswered(self.tools.pop(next(iter(self.tools))), out)

    def finish_tool(
        self,
        call_id: str,
        time: int,
        size: int | None,
        has_failed: bool,
        out: wire.Records,
        permission: bytes = b"",
    ) -> None:
        if tool := self.tools.pop(call_id, None):
            attributes = {
                names.TOOL_RESULT_SIZE: size,
                names.ERROR_TYPE: TOOL_ERROR if has_failed else None,
                names.DURATION_MS: (time - tool.time) // 10**6 if time >= tool.time else None,
            }
            out.event(names.TOOL_EVENT, tool.time, tool.common + permission, attributes)

    def _report_unanswered(self, tool: Tool, out: wire.Records) -> None:
        if not tool.is_reported:
            tool.is_reported = True
            out.event(names.TOOL_EVENT, tool.time, tool.common, {})


def nanoseconds(time: dt.datetime | None) -> int:
    if time is None or not 1970 < time.year < 2262:
        raise ValueError("the row has no usable time")
    return (time - _EPOCH) // _MICROSECOND * 1000


def texts(content: str | Sequence[Text] | None) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [part.text for part in content or () if part.text]


def json_size(raw: msgspec.Raw) -> int | None:
    """The characters in a piece of JSON, as the agent wrote it."""
    return len(str(raw, "utf-8", "replace")) or None


def arguments(given: msgspec.Raw | str | None) -> dict[str, str | int | bool | None]:
    """The size and hash of a tool's arguments, as the agent wrote them."""
    text = str(given, "utf-8", "replace") if isinstance(given, msgspec.Raw) else given
    if not text:
        return {}
    return {
        names.TOOL_ARGUMENTS_SIZE: len(text),
        names.TOOL_ARGUMENTS_HASH: digests.text_hash(text),
    }


def tool_names(name: str) -> dict[str, str | int | bool | None]:
    """A tool's name, and its server's if it is spelled `mcp__server__tool`."""
    match name.split("__", 2):
        case ["mcp", server, tool]:
            return {names.TOOL_NAME: tool, names.MCP_SERVER: server}
    return {names.TOOL_NAME: name}
