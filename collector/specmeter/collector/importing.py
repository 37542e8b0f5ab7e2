"""`import`: bring transcripts and OTLP files into the home, or send transcripts to a collector."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from specmeter.collector import transcripts
from specmeter.collector.transcripts import files, sweep
from specmeter.collector.transcripts.cursors import Cursors
from specmeter.warehouse import inbox
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home
from specmeter.warehouse.store import manifest
lazy from specmeter.collector import loader, otlp_files
lazy from specmeter.collector.forwarding import Collector

OTLP = "otlp"
_POST_BYTES = 8 << 20


class Import:
    """The files that are new or have changed, found at once and read by `run`.

    With no `paths`, they are looked for in the agents' own folders. With `to`, they go to that
    collector and not into the home. With `again`, earlier imports are disregarded.
    """

    def __init__(
        self, home: Home, paths: Sequence[Path] = (), *, to: str | None = None, again: bool = False
    ) -> None:
        self.summary = sweep.Summary()
        self._home = home
        self._collector = None
        if to is not None:
            self._collector = Collector(to)
        self._given = {path: dict(files.walk(path, self.summary.fail)) for path in paths}
        found = {name: status for under in self._given.values() for name, status in under.items()}
        if not paths:
            found = transcripts.find(self.summary)
        manifest.prepare(home)
        self._cursors = Cursors(home, self._collector.url if self._collector else "")
        known = self._cursors.known()
        roots = tuple(f"{path.resolve()}{os.sep}" for path in paths or files.default_folders())
        gone = {name for name in known.keys() - found.keys() if name.startswith(roots)}
        self._cursors.forget([*gone, *(found if again else ())])
        self._waiting = list(sweep.changed(found.items(), {} if again else known, self.summary))

    @property
    def size(self) -> int:
        """The bytes that `run` will report progress over."""
        return sum(file.size for file in self._waiting)

    def run(self, advance: Callable[[int], object] = lambda size: None) -> sweep.Summary:
        """Read the files. What they hold is queryable, or acknowledged, when this returns."""
        deliver = self._collector.send if self._collector else self._post
        others = sweep.run(self._waiting, self._cursors, deliver, self.summary, advance)
        self._read_others(others)
        self._check_paths()
        if self._collector:
            for reason in sorted(self._collector.rejections):
                self.summary.failures.append(f"{self._collector.url} rejected records: {reason}")
        # Also what an interrupted import left behind.
        elif inbox.waiting(self._home):
            loader.drain(self._home)
        return self.summary

    def _read_others(self, others: list[sweep.File]) -> None:
        """Take the OTLP files among those that are no transcripts."""
        seen = []
        batch: list[inbox.Request] = []
        size = 0
        for file in others:
            try:
                is_otlp = bool(self._given) and otlp_files.recognises(Path(file.path))
                if is_otlp and self._collector:
                    raise SpecmeterError(
                        f"{file.path} is OTLP, which may hold prompts; --to sends only transcripts."
                    )
                for request in otlp_files.read(Path(file.path)) if is_otlp else ():
                    batch.append(request)
                    if (size := size + len(request.body)) >= _POST_BYTES:
                        self._post(batch)
                        batch, size = [], 0
            except SpecmeterError as error:
                self.summary.failures.append(str(error))
                continue
            if is_otlp:
                self.summary.read[OTLP] += 1
                self.summary.size += file.size
            else:
                self.summary.unknown += 1
            # Without paths nobody asked whether it is OTLP, so that stays open.
            if self._given:
                seen.append((file.path, file.stamp, OTLP if is_otlp else "", None))
        if batch:
            self._post(batch)
        self._cursors.save(seen)

    def _check_paths(self) -> None:
        """Fail each given path that holds nothing known, unless it has failed already."""
        known = self._cursors.known() if self._given else {}
        for path, under in self._given.items():
            has_failed = any(str(path.resolve()) in failure for failure in self.summary.failures)
            if not has_failed and not any(known.get(name, ("", ""))[1] for name in under):
                self.summary.failures.append(
                    f"{path} holds no transcript of Claude Code, Codex or Gemini CLI, and no OTLP."
                )

    def _post(self, requests: list[inbox.Request]) -> None:
        inbox.post(self._home, requests)
        if sum(inbox.waiting(self._home).values()) > transcripts.INBOX_BYTES:
            loader.drain(self._home)
