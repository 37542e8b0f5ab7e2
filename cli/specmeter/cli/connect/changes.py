"""Connecting an agent through its settings file, and taking that back.

A receipt beside the file records what it held and what was written. Connecting again starts by
undoing, so there is only ever one change to take back.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from specmeter.cli.connect.agents import Agent, Collector, Plan, is_own_hook
from specmeter.cli.connect.documents import Document, Key, spell
from specmeter.collector.receiver import addresses
from specmeter.instrumentation.presence import exists
from specmeter.warehouse import user_files
from specmeter.warehouse.errors import SpecmeterError
from specmeter.warehouse.home import Home

_THEIRS = "(your earlier value)"


class _Receipt(msgspec.Struct):
    """A file's text before (None: there was no file) and after, and the keys that differ."""

    before: str | None
    after: str
    keys: list[tuple[str, ...]]
    headers: str | None


class Change(NamedTuple):
    """What would happen: lines to show, notes, and each file's new text (None: deleted)."""

    lines: list[str]
    notes: list[str]
    files: dict[Path, str | None]

    def apply(self) -> None:
        for path in self.files:
            user_files.require_writable(path)
        for path, text in self.files.items():
            if text is None:
                path.resolve().unlink(missing_ok=True)
            elif text != _read(path):
                user_files.write(path, text)


def backup_of(agent: Agent) -> Path:
    return agent.settings.with_name(f"{agent.settings.name}.specmeter-backup")


def connect(agent: Agent, endpoint: str, home: Home) -> Change:
    """The change that sends `agent`'s usage to `endpoint`. Nothing is written yet."""
    text, receipt = _read(agent.settings), _read_receipt(agent)
    collector, files = _collector(agent, addresses.base_url(endpoint), home, receipt)
    with _refusing(agent):
        current = Document(text or "", agent.syntax)
        before = _without_change(agent, text, receipt)
        base, after = Document(before or "", agent.syntax), Document(before or "", agent.syntax)
        plan = agent.plan(collector, base)
        _follow(plan, after)
        keys = [key for key in plan.values if base.get(key) != after.get(key)]
        touched = [*(receipt.keys if receipt else []), *keys]
        lines = _differences(current, after, touched, plan.values)
    if not plan.values and not plan.hooks:
        return undo(agent)._replace(notes=plan.notes)
    if lines:
        headers = str(collector.headers) if collector.headers else None
        written = msgspec.json.encode(_Receipt(before, after.text, keys, headers)).decode()
        if receipt and receipt.headers and receipt.headers != headers:
            files[Path(receipt.headers)] = None
        # The settings come last, so that a failure never leaves a change without its way back.
        files |= {backup_of(agent): before, _receipt_of(agent): written, agent.settings: after.text}
    return Change(lines, plan.notes, files)


def undo(agent: Agent) -> Change:
    """The change that takes `connect` back, sparing what the user has edited since."""
    text, receipt = _read(agent.settings), _read_receipt(agent)
    with _refusing(agent):
        restored = _without_change(agent, text, receipt)
        current, after = Document(text or "", agent.syntax), Document(restored or "", agent.syntax)
        keys = receipt.keys if receipt else []
        lines = _differences(current, after, keys, {})
    files = {agent.settings: restored} if restored != text else {}
    if receipt is None:
        return Change(lines, [], files)

    written = Document(receipt.after, agent.syntax)
    notes = [
        f"{spell(key)} stays: you changed it after setup."
        for key in keys
        if current.get(key) not in (None, written.get(key))
    ]
    if restored == _read(backup_of(agent)):
        files[backup_of(agent)] = None
    if receipt.headers:
        files[Path(receipt.headers)] = None
    return Change(lines, notes, files | {_receipt_of(agent): None})


def _collector(
    agent: Agent, endpoint: str, home: Home, receipt: _Receipt | None
) -> tuple[Collector, dict[Path, str | None]]:
    """The collector, and the file to write for its token. Settings are often shared; it is not."""
    # Named after the endpoint, so that a token kept for one is never sent to another.
    name = hashlib.sha256(f"{agent.settings} {endpoint}".encode()).hexdigest()[:12]
    headers = home.path / "tokens" / f"{name}.json"
    if header := addresses.authorization():
        return Collector(endpoint, headers, home.path), {headers: json.dumps(header)}
    return Collector(endpoint, headers if exists(headers) else None, home.path), {}


def _follow(plan: Plan, settings: Document) -> None:
    for key, value in plan.values.items():
        settings.set(key, value)
    for event, handler in plan.hooks.items():
        count = len(settings.members(("hooks", event)))
        settings.set(("hooks", event, count), {"hooks": [handler]})


def _without_change(agent: Agent, text: str | None, receipt: _Receipt | None) -> str | None:
    """`text` as it would be had setup never run."""
    if text is None:
        return None
    if receipt and text == receipt.after:
        return receipt.before
    settings = Document(text, agent.syntax)
    before = Document((receipt.before or "") if receipt else "", agent.syntax)
    written = Document(receipt.after if receipt else "", agent.syntax)
    for key in receipt.keys if receipt else []:
        if settings.get(key) == written.get(key):
            settings.set(key, before.get(key))
            _prune(settings, key[:-1], before)
    for place in reversed(_own_hooks(settings)):
        is_alone = len(settings.get(place[:-1])) == 1
        settings.set(place[:3] if is_alone else place, None)
        _prune(settings, place[:2], before)
    return text if settings.tree == Document(text, agent.syntax).tree else settings.text


def _prune(settings: Document, key: Key, before: Document) -> None:
    """Remove the containers at and above `key` that setup made, once they are empty."""
    while key and settings.get(key) in ({}, []) and before.get(key) is None:
        settings.set(key, None)
        key = key[:-1]


def _own_hooks(settings: Document) -> list[Key]:
    """Where the settings run `specmeter hook`."""
    return [
        ("hooks", event, group, "hooks", index)
        for event in settings.members(("hooks",))
        for group in settings.members(("hooks", event))
        for index in settings.members(("hooks", event, group, "hooks"))
        if is_own_hook(settings.get(("hooks", event, group, "hooks", index)))
    ]


def _differences(
    old: Document, new: Document, keys: list[tuple[str, ...]], ours: dict[tuple[str, ...], Any]
) -> list[str]:
    """A line for each difference. The user's own values may be secrets, so none is shown."""
    entries = [
        (spell(key), old.get(key), value, json.dumps(value) if value == ours.get(key) else _THEIRS)
        for key in dict.fromkeys(keys)
        for value in [new.get(key)]
    ]
    had, has = _handlers(old), _handlers(new)
    # Every event runs the same long command, so those that change alike share a line.
    alike: dict[tuple[bool, str], list[str]] = {}
    for event in had | has:
        if had.get(event) != has.get(event):
            runs = f"runs {has[event][0]['command']}" if event in has else ""
            alike.setdefault((event in had, runs), []).append(str(event))
    entries += [
        (f"hooks ({', '.join(events)})", existed or None, runs or None, runs)
        for (existed, runs), events in alike.items()
    ]
    return [
        f"- {name}" if value is None else f"{'+' if was is None else '~'} {name}: {shown}"
        for name, was, value, shown in entries
        if value != was
    ]


def _handlers(settings: Document) -> dict[str | int, list[Any]]:
    by_event: dict[str | int, list[Any]] = {}
    for place in _own_hooks(settings):
        by_event.setdefault(place[1], []).append(settings.get(place))
    return by_event


@contextlib.contextmanager
def _refusing(agent: Agent) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise SpecmeterError(
            f"{agent.settings} is not valid for {agent.title}: {error}. Nothing was changed."
        ) from error


def _read(path: Path) -> str | None:
    return user_files.read(path) if exists(path) else None


def _receipt_of(agent: Agent) -> Path:
    return agent.settings.with_name(f"{agent.settings.name}.specmeter-receipt")


def _read_receipt(agent: Agent) -> _Receipt | None:
    path = _receipt_of(agent)
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Receipt) if exists(path) else None
    except msgspec.DecodeError as error:
        raise SpecmeterError(
            f"{path} is damaged. Delete it; {backup_of(agent)} has your settings from before."
        ) from error
