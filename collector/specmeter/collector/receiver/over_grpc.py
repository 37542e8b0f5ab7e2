"""OTLP/gRPC. Messages stay bytes: the intake is the only one to parse them."""

from collections.abc import AsyncIterator
from typing import Any, get_args
from urllib.parse import unquote

import grpc

from specmeter.collector.limits import MAX_BODY_BYTES
from specmeter.collector.receiver.access import Access
from specmeter.collector.receiver.intake import Intake
from specmeter.collector.receiver.refusals import Reason, Refusal, Tally
from specmeter.warehouse.inbox import Signal

SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    # By default gRPC shares a port with another server, and each gets part of the data.
    ("grpc.so_reuseport", 0),
]


def server(intake: Intake, access: Access, tally: Tally) -> grpc.aio.Server:
    """A server for the three signals, with no port yet."""

    def service(signal: Signal) -> grpc.GenericRpcHandler:
        async def export(_messages: AsyncIterator[bytes], context: Any) -> bytes:
            try:
                metadata = dict(context.invocation_metadata())
                access.check_token(metadata.get("authorization", "").encode())
                body = await context.read()
                if body is grpc.aio.EOF:
                    raise Refusal(Reason.TOO_LARGE, "the message is over the size limit, or absent")
                await intake.export(signal, body)
            except Exception as error:
                refusal = tally.record(error, unquote(context.peer()))
                await context.abort(refusal.reason.grpc, str(refusal))
            return b""

        # The same on the wire as a unary call, but a stranger's message is never read.
        handler: Any = grpc.stream_unary_rpc_method_handler(export)
        return grpc.method_handlers_generic_handler(SERVICES[signal], {"Export": handler})

    return grpc.aio.server(handlers=[service(each) for each in get_args(Signal)], options=_OPTIONS)
