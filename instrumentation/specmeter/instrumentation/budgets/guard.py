"""Budgets for an agent written in Python."""

import secrets
import threading
import time
from collections import deque
from pathlib import Path

from specmeter.instrumentation import account, checkout, names, posting
from specmeter.instrumentation.budgets import asking, handoff
from specmeter.instrumentation.budgets.assessment import Work
from specmeter.instrumentation.budgets.rules import Standing
from specmeter.instrumentation.budgets.watch import Stop, Watch
from specmeter.instrumentation.export import exporters, telemetry
from specmeter.instrumentation.tracing import labels, spans

_FRESH_SECONDS = 1
_UNREACHABLE_SECONDS = 30
_RATE_SECONDS = 60


class Stopped(Exception):
    """The guard ended the work. `progress` is the file in which its state was saved."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop)
        self.reason, self.progress, self.resume_message = stop


class BudgetExceeded(Stopped):
    """A budget reached 90% while the guard existed, or has reached 100%."""


class IterationsExceeded(Stopped):
    """`check` was called more often than `max_iterations` allows."""


class CallRateExceeded(Stopped):
    """`check` was called more often in a minute than `max_calls_per_minute` allows."""


class Guard:
    """One conversation, running from now on. Call `check` before each model or tool call.

    `spec` and `agent` default to those of the enclosing blocks, and `endpoint`, a collector's
    OTLP/HTTP address, to that of `setup`. Budgets also come from the repository around `folder`.
    """

    def __init__(
        self,
        spec: str | None = None,
        *,
        agent: str | None = None,
        max_iterations: int | None = None,
        max_calls_per_minute: int | None = None,
        endpoint: str | None = None,
        folder: str | Path = ".",
    ) -> None:
        given = {names.SPEC_ID: spec, names.AGENT_NAME: agent}
        self._given = {key: value for key, value in given.items() if value}
        self._max_iterations, self._max_rate = max_iterations, max_calls_per_minute
        self._endpoint, self._folder = endpoint, str(Path(folder).absolute())
        self._started_at, self._id = time.time(), secrets.token_hex(8)
        self._iterations = 0
        self._recent: deque[float] = deque()
        self._answers: dict[Work, tuple[list[Standing], float]] = {}
        self._lock = threading.Lock()

    def check(self, next_step: str | None = None) -> None:
        """Return if work may go on, or raise `Stopped`. `next_step` goes into the resume message.

        A warning is logged. Where the budgets cannot be read, work goes on.
        """
        watch = stop = None
        with spans.quietly("reading the budgets; none applies"):
            watch = self._watch()
            watch.hear(self._ask(watch))
            stop = watch.stop(next_step)
            for warning in [] if stop else watch.warnings():
                spans.log.warning("%s", warning)
        if stop:
            raise BudgetExceeded(stop)
        if passed := self._count():
            kind, cap = passed
            stop = Stop(f"The cap of {cap} was reached.", None, next_step or "")
            if watch:
                with spans.quietly("saving progress"):
                    stop = handoff.Handoff(watch).save(stop.reason, f"cap of {cap}", next_step)
            raise kind(stop)

    def _count(self) -> tuple[type[Stopped], str] | None:
        """Count this iteration, unless it would pass a cap."""
        with self._lock:
            now = time.monotonic()
            while self._recent and self._recent[0] <= now - _RATE_SECONDS:
                self._recent.popleft()
            if self._max_iterations is not None and self._iterations >= self._max_iterations:
                return IterationsExceeded, f"{self._max_iterations:,} iterations"
            if self._max_rate is not None and len(self._recent) >= self._max_rate:
                return CallRateExceeded, f"{self._max_rate:,} calls a minute"
            self._iterations += 1
            self._recent.append(now)
        return None

    def _watch(self) -> Watch:
        known = telemetry.latest().attributes | labels.overlay(labels.current(), self._given)
        here = checkout.repository(self._folder) or ""
        work = Work(
            known.get(names.CONVERSATION_ID, self._id),
            tuple(filter(None, [known.get(names.AGENT_NAME)])),
            spec=known.get(names.SPEC_ID, ""),
            branch=known.get(names.BRANCH, ""),
            user=known.get(names.USER, ""),
            repository=known.get(names.REPOSITORY, here),
            service=known.get("service.name", ""),
        )
        phase = known.get(names.SPEC_PHASE, "")
        watch = Watch(account.default_home(), self._folder, work, self._started_at, phase)
        kinds = {budget.kind for budget in watch.own_budgets}
        if "repository" in kinds and here and known.get(names.REPOSITORY) != here:
            spans.warn_once(
                "this program's spend does not count towards its repository's budget; "
                f"pass attributes={ {names.REPOSITORY: here} } to setup()"
            )
        return watch

    def _ask(self, watch: Watch) -> list[Standing]:
        work = watch.work._replace(conversation="")
        answer, expires_at = self._answers.get(work, ([], 0))
        if time.monotonic() < expires_at:
            return answer
        given = self._endpoint or telemetry.latest().endpoint
        endpoint = exporters.address("traces", given).removesuffix("/v1/traces")
        heard = asking.ask(endpoint, posting.token_header(), watch.question())
        if heard is None:
            spans.warn_once("no collector answers over HTTP, so budgets may not see new spend")
        elif watch.standings and not heard.is_whole:
            spans.warn_once(
                "the collector applies only its own budgets to a token that may not read, "
                "so this home's and this repository's do not see new spend"
            )
        answer = heard.standings if heard else []
        lifetime = _UNREACHABLE_SECONDS if heard is None else _FRESH_SECONDS
        self._answers[work] = answer, time.monotonic() + lifetime
        return answer
