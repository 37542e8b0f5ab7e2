"""The budgets of a home and of a repository, read without the warehouse."""

from pathlib import Path
from typing import Any, NamedTuple

from specmeter.instrumentation import checkout
from specmeter.instrumentation.budgets import rules
from specmeter.instrumentation.budgets.rules import Budget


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
    name = checkout.repository(cwd) or ""
    return Declared({}, [budget.within("repository", name) for budget in budgets], problem)


def _read(path: Path) -> Declared:
    settings: dict[str, Any] = {}
    try:
        settings = checkout.read_settings(path)
        for key, value in settings.items():
            if _is_misnamed(key, value):
                raise ValueError(f"write each budget under [[budget]], not under `{key}`")
        return Declared(settings, rules.parse(settings.get("budget", [])))
    except (OSError, ValueError) as error:
        return Declared(settings, [], f"{path}: {error}")


def _is_misnamed(key: str, value: object) -> bool:
    """Whether a table holds a limit that would otherwise be passed over in silence."""
    tables = value if isinstance(value, list) else [value]
    has_limit = any(isinstance(each, dict) and each.keys() & {"usd", "tokens"} for each in tables)
    return has_limit and key != "budget"
