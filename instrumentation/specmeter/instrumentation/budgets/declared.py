"""The budgets of a home and of a repository, read without the warehouse."""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from specmeter.instrumentation import checkout
from specmeter.instrumentation.budgets import rules
from specmeter.instrumentation.budgets.rules import Budget

HOME_VARIABLE = "SPECMETER_HOME"


class Declared(NamedTuple):
    """A settings file and its budgets. One with a mistake has none, and says why."""

    settings: dict[str, Any]
    budgets: list[Budget]
    problem: str | None = None

    def option(self, name: str, default: str = "") -> str:
        """A value under `[budgets]`."""
        match self.settings.get("budgets"):
            case dict(options):
                return str(options.get(name) or default)
        return default


def default_home() -> Path:
    """`$SPECMETER_HOME`, or the user's data folder."""
    shared = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    shared = os.environ.get("XDG_DATA_HOME", "").strip() or shared
    return Path(os.environ.get(HOME_VARIABLE) or Path(shared, "specmeter")).expanduser()


def of_home(home: Path) -> Declared:
    return _read(home / checkout.SETTINGS_FILE)


def of_repository(cwd: str) -> Declared:
    """The budgets of the repository around `cwd`, and nothing else that its file says.

    One that names no owner limits that repository's spend.
    """
    tree = checkout.find(cwd)
    if tree is None:
        return Declared({}, [])
    _, budgets, problem = _read(checkout.settings_file(tree))
    if any(budget.kind == "team" for budget in budgets):
        return Declared({}, [], f"{checkout.settings_file(tree)}: only a home sets team budgets")
    name = tree.main.name.removesuffix(".git") if tree.is_linked else tree.top.name
    return Declared({}, [budget.within("repository", name) for budget in budgets], problem)


def _read(path: Path) -> Declared:
    settings: dict[str, Any] = {}
    try:
        settings = checkout.read_settings(path)
        return Declared(settings, rules.parse(settings.get("budget", [])))
    except (OSError, ValueError) as error:
        return Declared(settings, [], f"{path}: {error}")
