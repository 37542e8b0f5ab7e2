"""OTLP/HTTP, `/health`, `/metrics` and questions about budgets, as a plain ASGI application."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_args

import msgspec
from google.rpc.status_pb2 import Status

from specmeter.collector.limits import MAX_BODY_BYTES, check_size
from specmeter.collector.receiver import metrics
from specmeter.collector.receiver.access import Access
from specmeter.collector.receiver.intake import Intake
from specmeter.collector.receiver.refusals import Reason, Refusal, Tally
from specmeter.instrumentation.budgets import asking
from specmeter.warehouse.home import Home
from specmeter.warehouse.inbox import Signal

_Event = dict[str, Any]
_Receive = Callable[[], Awaitable[_Event]]
_Headers = dict[bytes, bytes]

_JSON = b"application/json"
_PROTOBUF = b"application/x-protobuf"
_SIGNALS: dict[str, Signal] = {f"/v1/{signal}": signal for signal in get_args(Signal)}
_UPLOAD_SECONDS = 60
_ADVICE = {
    Reason.UNAUTHENTICATED: (b"www-authenticate", b"Bearer"),
    Reason.WRONG_METHOD: (b"allow", b"POST"),
    # Short, because an exporter gives up at once if the wait would outlast its timeout.
    Reason.UNAVAILABLE: (b"retry-after", b"1"),
}


@dataclass(frozen=True)
class App:
    """Answers in the request's own encoding, and every error with a `google.rpc.Status`."""

    intake: Intake
    access: Access
    tally: Tally
    home: Home

    async def __call__(
        self, scope: _Event, receive: _Receive, send: Callable[[_Event], Awaitable[None]]
    ) -> None:
        headers: _Headers = dict(scope["headers"])
        media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        reply_type = _PROTOBUF if media_type == _PROTOBUF else _JSON
        authorization = headers.get(b"authorization", b"")
        is_get = scope["method"] in ("GET", "HEAD")
        reply_headers = []
        status = 200
        try:
            self.access.check_not_web_page(headers)
            if is_get and scope["path"] == "/health":
                backlog = await asyncio.to_thread(self.intake.backlog)
                backlog.check()
                reply = msgspec.json.encode({"status": "ok", **backlog._asdict()})
            elif is_get and scope["path"] == "/metrics":
                self.access.check_reader(authorization)
                page = metrics.Metrics(self.intake, self.tally, self.home)
                reply, reply_type = await asyncio.to_thread(page.render), metrics.MEDIA_TYPE
            elif (scope["path"], scope["method"], media_type) == (asking.PATH, "POST", _JSON):
                self.access.check_token(authorization)
                may_read = self.access.may_read(authorization)
                body = await self._read(headers, receive)
                reply = await asyncio.to_thread(self._answer, body, may_read)
            else:
                self.access.check_token(authorization)
                signal = _route(scope["path"], scope["method"], media_type)
                body = await self._read(headers, receive)
                await self.intake.export(signal, body, is_json=media_type == _JSON)
                reply = b"{}" if reply_type == _JSON else b""
        except Exception as error:
            refusal = self.tally.record(error, (scope["client"] or "?")[0])
            status, reply = refusal.reason.http, _status(refusal, reply_type)
            if refusal.reason in _ADVICE:
                reply_headers.append(_ADVICE[refusal.reason])
        reply_headers += [(b"content-type", reply_type), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": reply_headers})
        await send({"type": "http.response.body", "body": reply})

    def _answer(self, body: bytes, may_read: bool) -> bytes:
        if len(body) > asking.MAX_QUESTION_BYTES:
            raise Refusal(Reason.TOO_LARGE, f"over {asking.MAX_QUESTION_BYTES >> 10} KiB")
        try:
            question = msgspec.json.decode(body, type=asking.Question)
            return msgspec.json.encode(asking.answer(self.home.path, question, may_read=may_read))
        except ValueError as error:
            raise Refusal(Reason.INVALID, f"not a question about budgets: {error}") from error

    async def _read(self, headers: _Headers, receive: _Receive) -> bytes:
        check_size(int(headers.get(b"content-length", 0)))
        event = await receive()
        is_whole = event["type"] == "http.request" and not event["more_body"]
        body = event["body"] if is_whole else await self._read_rest(event, receive)
        return _decompress(body, headers.get(b"content-encoding", b"").lower())

    async def _read_rest(self, event: _Event, receive: _Receive) -> bytes:
        chunks: list[bytes] = []
        size = 0
        try:
            # Otherwise stalled uploads would keep their share of memory for ever.
            async with asyncio.timeout(_UPLOAD_SECONDS):
                while event["type"] == "http.request":
                    check_size(size + len(event["body"]))
                    self.intake.hold(len(event["body"]))
                    size += len(event["body"])
                    chunks.append(event["body"])
                    if not event["more_body"]:
                        return b"".join(chunks)
                    event = await receive()
        except TimeoutError:
            pass
        finally:
            self.intake.release(size)
        raise Refusal(Reason.UNAVAILABLE, "the body did not arrive in full")


def _route(path: str, method: str, media_type: bytes) -> Signal:
    if path not in _SIGNALS:
        raise Refusal(Reason.WRONG_PATH, f"nothing at {path[:80]}; post to {', '.join(_SIGNALS)}")
    if method != "POST":
        raise Refusal(Reason.WRONG_METHOD, f"{path} takes POST only")
    if media_type not in (_PROTOBUF, _JSON):
        raise Refusal(
            Reason.WRONG_FORMAT, f"Content-Type must be {_PROTOBUF.decode()} or {_JSON.decode()}"
        )
    return _SIGNALS[path]


def _decompress(body: bytes, encoding: bytes) -> bytes:
    """Unpacks one byte past the limit at most, however far the body would expand."""
    if encoding in (b"", b"identity"):
        return body
    if encoding not in (b"gzip", b"deflate"):
        raise Refusal(Reason.WRONG_FORMAT, "Content-Encoding must be gzip, deflate or absent")
    try:
        if encoding == b"gzip":
            plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        else:
            stream = zlib.decompressobj()
            plain = stream.decompress(body, MAX_BODY_BYTES + 1)
            if len(plain) <= MAX_BODY_BYTES and (not stream.eof or stream.unused_data):
                raise EOFError("the stream and the body do not end together")
    except (EOFError, OSError, zlib.error) as error:
        raise Refusal(Reason.INVALID, f"not valid {encoding.decode()}: {error}") from error
    check_size(len(plain))
    return plain


def _status(refusal: Refusal, media_type: bytes) -> bytes:
    fields = {"code": refusal.reason.grpc.value[0], "message": str(refusal)}
    if media_type == _JSON:
        return msgspec.json.encode(fields)
    return bytes(Status(**fields).SerializeToString())
