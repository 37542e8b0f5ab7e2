"""Reads OTLP from files: saved request bodies, and the OpenTelemetry Collector's JSON lines."""

import contextlib
import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec

from specmeter.collector import limits, otlp
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.inbox import Request, Signal

_Stream = io.BufferedReader | gzip.GzipFile

_PROTOBUF_SUFFIXES = {".pb", ".binpb"}
_HEAD_BYTES = 4096
# The snake_case spelling is not OTLP, but is recognised in order to be refused by name.
_KEY = re.compile(r'"resource_?(?:spans|logs|metrics)"\s*:', re.IGNORECASE)
_OPENING = re.compile(r"\s*(?:\{\s*\}\s*)*\{\s*" + _KEY.pattern, re.IGNORECASE)
_TOP_LEVEL = msgspec.json.Decoder(dict[str, msgspec.Raw])
_REFUSED = (otlp.InvalidRequestError, limits.TooLargeError)

_log = logging.getLogger(__name__)


def recognises(path: Path) -> bool:
    """Whether `path` holds OTLP, going by its name and its first bytes."""
    with _opened(path) as stream:
        head = stream.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    is_named = _signal_in_name(path) is not None
    if _is_protobuf(path):
        return is_named or head.startswith(b"\n")  # The tag of a request's only field.
    text = head.decode(json.detect_encoding(head), "replace")
    return bool(_OPENING.match(text) or (is_named and _KEY.search(text)))


def read(path: Path) -> Iterator[Request]:
    """The requests in `path`. Bad lines raise an error only after all good ones are yielded."""
    with _opened(path) as stream:
        if _is_protobuf(path):
            yield _from_protobuf(path, stream)
            return
        encoding = json.detect_encoding(stream.peek(4)[:4])
        # Bytes that are not text pass through, so that only their own line is refused.
        with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
            yield from _from_json(path, text)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[_Stream]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (OSError, EOFError, UnicodeError, zlib.error, *_REFUSED) as error:
        raise SpecmeterError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _is_protobuf(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in _PROTOBUF_SUFFIXES


def _signal_in_name(path: Path) -> Signal | None:
    """The last signal that is a word of the name, as in `logs-service.001.traces.pb`."""
    signals: dict[str, Signal] = {signal: signal for signal in get_args(Signal)}
    words = re.findall("[a-z]+", path.name.lower())
    return next((signals[word] for word in reversed(words) if word in signals), None)


def _from_protobuf(path: Path, stream: _Stream) -> Request:
    signal = _signal_in_name(path)
    if signal is None:
        raise otlp.InvalidRequestError(
            "protobuf does not say which signal it holds; put traces, logs or metrics in the name"
        )
    body = stream.read(limits.MAX_BODY_BYTES + 1)
    limits.check_size(len(body))
    return otlp.to_request(signal, body, is_json=False)


def _from_json(path: Path, text: io.TextIOBase) -> Iterator[Request]:
    first_fault, faults = "", 0
    for index, (line, document) in enumerate(_documents(text)):
        try:
            yield from _requests(document.encode(errors="surrogateescape"))
        except (*_REFUSED, msgspec.DecodeError, ValueError, RecursionError) as error:
            is_last_of_many = index > 0 and not document.endswith("\n")
            if is_last_of_many and type(error) is msgspec.DecodeError:  # Syntax, not content.
                _log.warning("%s, line %d: half written; import again once it is whole", path, line)
            else:
                first_fault = first_fault or f"{path}, line {line}: {error}"
                faults += 1
    if faults:
        raise SpecmeterError(first_fault + (f" (and {faults - 1} more)" if faults > 1 else ""))


def _documents(text: io.TextIOBase) -> Iterator[tuple[int, str]]:
    """Each JSON document, on one line or indented over many, with the line that it starts on."""
    lines: list[str] = []
    start = size = 0
    for number, line in enumerate(iter(lambda: text.readline(limits.MAX_BODY_BYTES + 1), ""), 1):
        if line.isspace():
            continue
        if lines and _starts_document(line, lines[-1]):
            yield start, "".join(lines)
            lines, size = [], 0
        start = start if lines else number
        lines.append(line)
        if (size := size + len(line)) > limits.MAX_BODY_BYTES:
            raise limits.TooLargeError(
                f"line {start}: a request is over {limits.MAX_BODY_BYTES >> 20} MiB"
            )
    if lines:
        yield start, "".join(lines)


def _starts_document(line: str, previous: str) -> bool:
    """Whether JSON's grammar keeps `line` from continuing `previous`, or it opens a request."""
    before, after = previous.rstrip()[-1], line.lstrip()[0]
    if before == "}":
        return after not in ",]}"
    return after == "{" and (before not in "[,:" or bool(_OPENING.match(line)))


def _requests(document: bytes) -> Iterator[Request]:
    limits.check_json(document)
    keys = _TOP_LEVEL.decode(document)
    signals = [signal for key, signal in otlp.SIGNAL_OF_KEY.items() if key in keys]
    if keys and not signals:
        expected = ", ".join(otlp.SIGNAL_OF_KEY)
        raise ValueError(f"expected one of the keys {expected}, found {next(iter(keys))[:40]!r}")
    for signal in signals:
        yield otlp.to_request(signal, document, is_json=True)
