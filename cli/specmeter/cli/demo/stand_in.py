"""The simulated provider behind a loopback port, for the real `anthropic` SDK to call."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from specmeter.cli.demo.provider import Provider, Reply

Script = Callable[[dict[str, Any]], Reply]


@contextlib.contextmanager
def serving(provider: Provider, script: Script) -> Iterator[str]:
    """Serve the Messages API, answering each request as `script` says. Yields the base URL."""
    billing = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with billing:
                message = provider.messages(request, script(request))
            kind, body = "application/json", json.dumps(message)
            if request.get("stream"):
                events = (
                    f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message)
                )
                kind, body = "text/event-stream", "".join(events)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The opening event has the input and a provisional output; the closing one, the output."""
    opening = dict(message["usage"])
    closing = {key: opening.pop(key) for key in ("output_tokens", "output_tokens_details")}
    empty: dict[str, Any] = {
        "content": [],
        "stop_reason": None,
        "usage": opening | {"output_tokens": 1},
    }
    yield {"type": "message_start", "message": message | empty}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": stop, "usage": closing}
    yield {"type": "message_stop"}
