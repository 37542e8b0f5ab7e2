"""Where routing is declared: presets, the home's settings, MoAI's files and a repository's own."""

import contextlib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy import yaml

from specmeter.instrumentation import checkout, names
from specmeter.instrumentation.account import default_home
from specmeter.instrumentation.presence import is_file
from specmeter.instrumentation.routing.table import Routing, RoutingError, one_of, profile_name

# Each preset, and the files that are laid over each other to make it.
PRESETS = {"moai": ("moai",), "hybrid": ("moai", "hybrid"), "none": ()}
_MOAI_CONFIG = Path(".moai/config/sections")
_MAX_BYTES = 1 << 18


def load(
    folder: str | os.PathLike[str] | None = ".",
    *,
    preset: str | None = None,
    profile: str | None = None,
    home: Path | None = None,
) -> Routing:
    """The routing in force in `folder`, or with None, outside any repository.

    The later source wins: the preset, the home's settings, MoAI's configuration (under the
    preset `moai` only), the repository's specmeter.toml, the arguments.
    """
    roots = [] if folder is None else checkouts(Path(folder))
    home_file = (home or default_home()) / checkout.SETTINGS_FILE
    own_file = _first(roots, Path(checkout.SETTINGS_FILE))
    tables = {path: _settings(path) for path in (home_file, own_file) if path}
    is_own = bool(own_file and tables[own_file])
    chosen = "moai"
    for path, table in tables.items():
        with _blaming(path):
            chosen = one_of(list(PRESETS), table.pop("preset", chosen), "preset")
    chosen = one_of(list(PRESETS), preset or chosen, "preset")

    routing = Routing()
    for name in ("aliases", *PRESETS[chosen]):
        text = (Path(__file__).with_name("presets") / f"{name}.toml").read_text(encoding="utf-8")
        routing.add(tomllib.loads(text), f"preset {name}")
    with _blaming(home_file):
        routing.add(tables[home_file], str(home_file))
    has_moai = chosen == "moai" and _add_moai(routing, roots)
    if own_file:
        with _blaming(own_file):
            routing.add(tables[own_file], own_file.name)
    if has_moai or is_own:
        routing.repository = checkout.describe(str(roots[0]), None).get(names.REPOSITORY)
    if profile:
        routing.profile = profile_name(profile)
    return routing


def checkouts(folder: Path) -> list[Path]:
    """The top of the working tree, then the main checkout, whose files a worktree may lack."""
    found = checkout.find(str(folder.resolve()))
    return [found.top, found.main] if found else [folder.resolve()]


def _add_moai(routing: Routing, roots: list[Path]) -> bool:
    """Take in MoAI-ADK's own configuration, and say whether there is any."""
    if llm_file := _first(roots, _MOAI_CONFIG / "llm.yaml"):
        with _blaming(llm_file):
            llm = _yaml(llm_file, "llm")
            keys = {"profile": "profile", "profiles": "profiles", "agent_overrides": "agents"}
            routing.add({keys[key]: llm[key] for key in keys if llm.get(key)}, llm_file.name)
    if workflow_file := _first(roots, _MOAI_CONFIG / "workflow.yaml"):
        with _blaming(workflow_file):
            if tiers := _yaml(workflow_file, "workflow").get("model_routing_profiles"):
                routing.tiers.clear()  # MoAI has nothing behind this table: a gap is a fallback.
                routing.add({"tiers": tiers}, workflow_file.name)
    return bool(llm_file or workflow_file)


def _settings(path: Path) -> dict[str, Any]:
    with _blaming(path):
        return _table(checkout.read_settings(path).get("routing"), "routing")


def _yaml(path: Path, section: str) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise RoutingError(f"The file is larger than {_MAX_BYTES:,} bytes.")
    try:
        document = _table(yaml.safe_load(path.read_bytes()), "The file")
    except (yaml.YAMLError, RecursionError) as error:
        raise RoutingError(f"This is not YAML: {' '.join(str(error).split())}") from error
    return _table(document.get(section, document), section)


def _table(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise RoutingError(f"{name} must be a table of keys and values.")
    return value or {}


def _first(roots: list[Path], relative: Path) -> Path | None:
    return next((root / relative for root in roots if is_file(root / relative)), None)


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise RoutingError(f"{path}: {error}") from error
