"""Runs both transports on one event loop."""

import asyncio
import gc
import threading

import grpc
import uvicorn
import uvloop

from specmeter.collector.receiver import addresses, over_grpc, over_http
from specmeter.collector.receiver.access import Access
from specmeter.collector.receiver.intake import Intake
from specmeter.collector.receiver.refusals import Tally
from specmeter.collector.receiver.tls import Identity
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home

_GRACE_SECONDS = 5
# Longer than exporters pause or keep idle connections: one closed as they reuse it costs a retry.
_KEEP_ALIVE_SECONDS = 120


def run(
    home: Home,
    stop: threading.Event,
    host: str,
    http_port: int,
    grpc_port: int,
    tls: Identity | None,
) -> None:
    """Receive until `stop` is set, then finish the requests in hand."""
    # Converting JSON makes many short-lived objects and no cycles; collecting them is wasted time.
    gc.freeze()
    gc.set_threshold(100_000)
    uvloop.run(_serve(home, stop, host, http_port, grpc_port, tls))


async def _serve(
    home: Home,
    stop: threading.Event,
    host: str,
    http_port: int,
    grpc_port: int,
    tls: Identity | None,
) -> None:
    if tls:
        tls.check()
    tally = Tally(home)
    shared = Intake(home), Access(host, addresses.tokens_for(host)), tally
    grpc_server = over_grpc.server(*shared)
    for address in addresses.resolve(host):
        target = addresses.authority(address, grpc_port)
        try:
            if tls:
                pair = tls.key.read_bytes(), tls.certificate.read_bytes()
                grpc_server.add_secure_port(target, grpc.ssl_server_credentials([pair]))
            else:
                grpc_server.add_insecure_port(target)
        except RuntimeError as error:
            raise SpecmeterError(f"Cannot listen for gRPC on {target}: is it in use?") from error
    # HTTP opens last, so that whoever reaches it can reach gRPC too.
    sockets = addresses.listen(host, http_port, "--http-port")
    await grpc_server.start()
    config = uvicorn.Config(
        over_http.App(*shared, home),
        interface="asgi3",
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    http_server = uvicorn.Server(config)

    def pass_on_stop() -> None:
        stop.wait()
        http_server.should_exit = True

    async def serve() -> None:
        await http_server.serve(sockets)
        await grpc_server.stop(_GRACE_SECONDS)

    threading.Thread(target=pass_on_stop, daemon=True).start()
    serving = asyncio.create_task(serve())
    await asyncio.gather(serving, tally.keep_saved(until=serving))
