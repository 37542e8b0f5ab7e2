"""An event loop on simulated time: sleeping moves the clock and takes no time."""

import asyncio
import selectors
from typing import Any


class _Skipping(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("the simulation waits for something that will never happen")
        self.elapsed += timeout
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Its clock starts at `start`, in seconds since the epoch."""

    def __init__(self, start: float) -> None:
        self._start = start
        self._skipping = _Skipping()
        super().__init__(self._skipping)
        # A failure reaches the caller anyway; after Ctrl-C, each task would print it again.
        self.set_exception_handler(lambda *_: None)

    def time(self) -> float:
        # Counted from zero: at the size of a date, floats are too coarse for the loop's timers.
        return self._skipping.elapsed

    def now(self) -> float:
        return self._start + self.time()

    def now_ns(self) -> int:
        return round(self.now() * 1e6) * 1000
