"""A file's bytes and text, a block at a time, so that its size does not decide memory."""

import codecs
import gzip
import io
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from specmeter.warehouse.errors import SpecmeterError

MAX_BYTES = 4 * 2**30
BLOCK = 4 * 2**20

_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be"]


def blocks(path: Path) -> Iterator[bytes]:
    """The content, unpacked if it is gzip."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        while block := stream.read(BLOCK):
            # An even length that ends in ASCII splits no character, in UTF-8 or in UTF-16.
            tail = bytearray(block[-2:])
            while not tail[-2:].isascii() and len(tail) < BLOCK and (more := stream.read(2)):
                tail += more
            require_within(max(stream.tell(), path.stat().st_size), MAX_BYTES, "a file")
            yield block + tail[2:]


def require_within(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise SpecmeterError(
            f"It is over {limit // 2**20:,} MiB unpacked, the limit for {what}. "
            "Export fewer days at a time."
        )


def text(content: Iterator[bytes]) -> Iterator[str]:
    """The content as text in which every line ends in a line feed."""
    decoder = None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block in content:
        # Plain ASCII tells nothing of the encoding, and the first accent may come late.
        is_wide = b"\0" in block[:64]
        if decoder is None and (is_wide or not block.isascii()):
            decoder = codecs.getincrementaldecoder(
                _encoding(block, _WIDE if is_wide else _NARROW)
            )()
        decoded = decoder.decode(block) if decoder else block.decode()
        yield newlines.decode(decoded.replace("\ufeff", "").replace("\0", ""))
    yield newlines.decode("", final=True)


def _encoding(block: bytes, choices: list[str]) -> str:
    # The library ranks by how much like prose the text looks, which a bill does not.
    matches = charset_normalizer.from_bytes(block, cp_isolation=choices, threshold=9)
    if not matches:
        raise UnicodeError
    found = [match.encoding for match in matches]
    return "utf_8" if "utf_8" in found else found[0]
