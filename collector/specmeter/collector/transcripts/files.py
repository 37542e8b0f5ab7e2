"""Finding transcripts, telling whose they are, and reading them on from a cursor."""

import contextlib
import io
import json
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
lazy import pyarrow

from specmeter.collector.transcripts import wire
from specmeter.collector.transcripts.claude_code import ClaudeCode
from specmeter.collector.transcripts.codex import Codex
from specmeter.collector.transcripts.gemini_cli import GeminiCli
from specmeter.collector.transcripts.parser import Parser

PARSERS: dict[str, type[Parser]] = {kind.agent: kind for kind in (ClaudeCode, Codex, GeminiCli)}

# One read's records stay in memory, so a larger file is read in turns.
READ_BYTES = 64 << 20
MAX_LINE_BYTES = 128 << 20
_CHECKED_BYTES = 1024
_SNIFFED_LINES = 50
_SNIFFED_BYTES = 16 << 20
_NAME = re.compile(r"\.jsonl(?:\.record|\.zst)?$|/chats/.*\.json$")
_GEMINI_HEADER = re.compile(rb'\W*\{\s*"sessionId":\s*"[^"]*",\s*"projectHash"')


class Cursor(msgspec.Struct, array_like=True):
    """How far a file has been read, and what its parser remembered there."""

    agent: str
    offset: int = 0
    lines: int = 0
    checksum: int = 0
    state: bytes = msgspec.msgpack.encode({})


class Reading(msgspec.Struct):
    """The outcome of one read."""

    cursor: Cursor
    size: int = 0
    has_more: bool = False
    is_unfinished: bool = False
    damaged_lines: int = 0
    first_damage: str = ""


def default_folders() -> list[Path]:
    """Where the agents keep their transcripts, whether or not they are installed."""
    home, env = Path.home(), os.environ.get
    claude = [env("CLAUDE_CONFIG_DIR") or home / ".claude"]
    if not env("CLAUDE_CONFIG_DIR"):
        claude.append(Path(env("XDG_CONFIG_HOME") or home / ".config", "claude"))
    codex = env("CODEX_HOME") or home / ".codex"
    folders = [
        *(Path(folder, "projects") for folder in claude),
        Path(codex, "sessions"),
        Path(codex, "archived_sessions"),
        Path(env("GEMINI_CLI_HOME") or home, ".gemini", "tmp"),
    ]
    return [folder.expanduser() for folder in folders]


def is_named_like_one(path: str) -> bool:
    """Whether an agent would give a transcript this path."""
    return bool(_NAME.search(path))


def walk(path: Path, on_error: Callable[[OSError], None]) -> Iterator[tuple[str, os.stat_result]]:
    """The regular files at or under `path`. Links are followed, to each folder once."""
    waiting, visited = [str(path.resolve())], set()
    while waiting:
        name = waiting.pop()
        try:
            status = os.stat(name)  # noqa: PTH116 (polled, and a Path costs more than the call)
            if stat.S_ISREG(status.st_mode):
                yield name, status
            elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in visited:
                visited.add((status.st_dev, status.st_ino))
                with os.scandir(name) as entries:
                    waiting += sorted((entry.path for entry in entries), reverse=True)
        except FileNotFoundError:
            continue  # Agents delete old transcripts at any time.
        except OSError as error:
            on_error(error)


def recognise(path: Path) -> str | None:
    """The agent that wrote `path`, by its first rows."""
    with _open(path, 1 << 14) as file:
        if _GEMINI_HEADER.match(file.peek()):
            return GeminiCli.agent
        left = _SNIFFED_BYTES
        for _ in range(_SNIFFED_LINES):
            if not (line := file.readline(left)):
                break
            left -= len(line)
            with contextlib.suppress(ValueError, RecursionError):
                match json.loads(line):
                    case {"sessionId": str(), "projectHash": _} | {"type": "gemini", "id": _}:
                        return GeminiCli.agent
                    case {"type": str(), "sessionId": str()}:
                        return ClaudeCode.agent
                    case {"type": "session_meta" | "response_item" | "event_msg", "payload": _}:
                        return Codex.agent
                    case {"resourceSpans": _} | {"resourceLogs": _} | {"resourceMetrics": _}:
                        break
    return None


def read(path: Path, cursor: Cursor | None, out: dict[str, wire.Records]) -> Reading | None:
    """Add what follows `cursor` to its agent's records. None if the file is no transcript."""
    with _open(path, 1 << 18) as file:
        parser = _resume(file, cursor) if cursor and file.seekable() else None
        if cursor is None or parser is None:
            if not (agent := recognise(path)):
                return None
            cursor, parser = Cursor(agent), PARSERS[agent]()
        records = out.setdefault(cursor.agent, wire.Records(cursor.agent))
        reading = Reading(cursor)
        start = cursor.offset
        if start:
            file.seek(start)
        is_document = cursor.agent == GeminiCli.agent and path.suffix == ".json"
        next_line = file.read if is_document else file.readline
        while not reading.has_more and (line := next_line(MAX_LINE_BYTES)):
            try:
                parser.row(line, path, records)
            except ValueError, RecursionError:
                fault = _retry(parser, line, path, records)
                if len(line) == MAX_LINE_BYTES:
                    fault = f"longer than {MAX_LINE_BYTES >> 20} MB"
                    while line and not line.endswith(b"\n"):
                        cursor.offset += len(line)
                        line = file.readline(MAX_LINE_BYTES)
                elif fault and not line.endswith(b"\n"):
                    reading.is_unfinished = True
                    break
                if fault:
                    reading.damaged_lines += 1
                    reading.first_damage = reading.first_damage or f"{cursor.lines + 1}: {fault}"
            cursor.offset += len(line)
            cursor.lines += line[-1:] == b"\n"
            reading.has_more = cursor.offset - start >= READ_BYTES and file.seekable()
        parser.flush(records)
        cursor.checksum = _checksum(file, cursor.offset) if file.seekable() else 0
        cursor.state = msgspec.msgpack.encode(parser)
        reading.size = cursor.offset - start
        return reading


def _open(path: Path, buffer_size: int) -> io.BufferedReader:
    if not path.name.endswith(".jsonl.zst"):
        return io.BufferedReader(io.FileIO(path), buffer_size)
    # Codex can compress old rollouts. Those never grow, so each is read in one go.
    return io.BufferedReader(pyarrow.input_stream(path.open("rb"), compression="zstd"), buffer_size)


def _resume(file: BinaryIO, cursor: Cursor) -> Parser | None:
    """The parser as it was at `cursor`, unless the file was since cut short or replaced."""
    if cursor.offset and _checksum(file, cursor.offset) == cursor.checksum:
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.msgpack.decode(cursor.state, type=PARSERS[cursor.agent])
    return None


def _checksum(file: BinaryIO, offset: int) -> int:
    size = min(offset, _CHECKED_BYTES)
    ends = (os.pread(file.fileno(), size, start) for start in (0, offset - size))
    return zlib.crc32(b"".join(ends))


def _retry(parser: Parser, line: bytes, path: Path, records: wire.Records) -> str | None:
    """Take a line that the fast decoder refused, or say what is wrong with it.

    JavaScript writes half a surrogate pair where it cuts text short, which only `json` reads.
    """
    try:
        if text := line.decode("utf-8-sig", "replace").strip():
            row = json.dumps(json.loads(text), ensure_ascii=False, separators=(",", ":"))
            parser.row(row.encode(errors="replace"), path, records)
    except json.JSONDecodeError:
        return "not JSON"
    except RecursionError:
        return "nested too deeply"
    except ValueError as error:
        return str(error)
    return None
