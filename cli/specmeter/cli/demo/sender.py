"""One simulated developer's process: the real instrumentation, on a simulated clock."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from specmeter.cli.demo.clock import SimulatedLoop
from specmeter.cli.demo.provider import Entry, Provider
from specmeter.instrumentation import names, setup
from specmeter.warehouse.errors import SpecmeterError

Work = Callable[[SimulatedLoop, Provider], Coroutine[Any, Any, None]]


def send(developer: str, start: float, endpoint: str, work: Work) -> list[Entry]:
    """Do `work` from the time `start` on, exporting to `endpoint`. Gives the provider's ledger."""
    loop = SimulatedLoop(start)
    provider = Provider(developer, loop.now)
    resource = Resource({"service.name": "simulated-team", names.USER: developer})
    tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
    with (
        setup(endpoint=endpoint, tracer_provider=tracers, clock=loop.now_ns) as telemetry,
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        runner.run(work(loop, provider))
        if not telemetry.flush(patience=30) or telemetry.dropped:
            raise SpecmeterError(f"The receiver at {endpoint} did not take all of the demo.")
    return provider.ledger
