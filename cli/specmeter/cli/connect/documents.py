"""An agent's settings file as a tree that can be edited without disturbing the rest of its text."""

import tomllib
from collections.abc import Sequence
from typing import Any, Literal

import tomlkit

from specmeter.cli.connect import jsonc
from specmeter.warehouse.user_files import BOM

Syntax = Literal["json", "jsonc", "toml"]
Key = Sequence[str | int]


class Document:
    """Settings in one syntax. Text that is malformed, or of the wrong shape, is a `ValueError`."""

    def __init__(self, text: str, syntax: Syntax) -> None:
        self._syntax = syntax
        self._mark = BOM if text.startswith(BOM) else ""
        self._newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        text = text.removeprefix(BOM).replace(self._newline, "\n")
        self._load(text if text.strip() or syntax == "toml" else "{}\n")

    @property
    def text(self) -> str:
        return self._mark + self._text.replace("\n", self._newline)

    def get(self, key: Key) -> Any:
        """The value at `key`, or None."""
        value = self.tree
        for part in key:
            try:
                value = value[part]
            except LookupError, TypeError:
                return None
        return value

    def members(self, key: Key) -> Key:
        """The names or positions inside the value at `key`."""
        value = self.get(key)
        if isinstance(value, list):
            return range(len(value))
        return list(value) if isinstance(value, dict) else []

    def set(self, key: Key, value: object) -> None:
        """Put `value` at `key`, making its parents. None removes what is there."""
        if self.get(key) == value:
            return
        parent = self.get(key[:-1])
        if parent is None:
            self.set(key[:-1], [value] if isinstance(key[-1], int) else {key[-1]: value})
            return
        if not isinstance(parent, list if isinstance(key[-1], int) else dict):
            raise ValueError(f"`{spell(key[:-1])}` has the wrong type")
        if self._syntax == "toml":
            self._load(_edit_toml(self._text, key, value))
        elif value is None:
            self._load(jsonc.remove(self._text, key))
        else:
            self._load(jsonc.put(self._text, key, value))

    def _load(self, text: str) -> None:
        self._text = text
        if self._syntax == "toml":
            self.tree: Any = tomllib.loads(text)
        else:
            self.tree = jsonc.loads(text, comments=self._syntax == "jsonc")
        if not isinstance(self.tree, dict):
            raise ValueError("the settings are not an object")


def spell(key: Key) -> str:
    """A key as people write it."""
    return ".".join(map(str, key))


def _edit_toml(text: str, key: Key, value: object) -> str:
    document = tomlkit.parse(text)
    parent: Any = document
    for part in key[:-1]:
        parent = parent[part]
    if value is None:
        del parent[key[-1]]
    else:
        parent[key[-1]] = _toml_item(value, inline=len(key) > 1)
    return tomlkit.dumps(document)


def _toml_item(value: object, *, inline: bool) -> object:
    # An inline table fits wherever its parent stands: under a header, dotted or itself inline.
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table() if inline else tomlkit.table()
    table.update({key: _toml_item(item, inline=True) for key, item in value.items()})
    return table
