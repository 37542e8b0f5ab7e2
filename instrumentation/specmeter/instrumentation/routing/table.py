"""The two tables of routes, and how a cell of them is checked and found."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

PROFILES = ("high", "medium", "low")
TIERS = ("S", "M", "L")
PHASES = ("plan", "run", "sync", "mx")
EFFORTS = ("low", "medium", "high", "xhigh", "max")
INHERIT = "inherit"
FALLBACK = "fallback"

# A model's name is written into YAML as it is.
_MODEL = re.compile(r"\w(?:[\w.:/@\[\]-]{0,198}[\w\]])?", re.ASCII)


class RoutingError(ValueError):
    """Something that the user can mend."""


class Route(NamedTuple):
    """`model` is as declared; `model_id` is what an API takes, or None to inherit.

    Without an `effort`, the session's applies. `source` is the file or preset that decided.
    """

    model: str
    effort: str | None
    source: str
    model_id: str | None = None

    @property
    def is_fallback(self) -> bool:
        return self.source == FALLBACK


@dataclass
class Routing:
    """Routes by profile. Each `add` lays one more source over those before it."""

    profile: str = "medium"
    # The repository that the routing belongs to, if it has declared any of it.
    repository: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    overrides: dict[str, Route] = field(default_factory=dict)
    profiles: dict[str, dict[str, Route]] = field(default_factory=dict)
    tiers: dict[str, dict[str, Route]] = field(default_factory=dict)

    @property
    def agents(self) -> list[str]:
        """The agents that have a route in this profile."""
        declared = [*self.profiles.get(self.profile, {}), *self.overrides]
        return list({name.lower(): name for name in declared}.values())

    def resolve(
        self, agent: str | None = None, *, tier: str | None = None, phase: str | None = None
    ) -> Route:
        """The agent's route or, if it has none, that of the tier and phase."""
        if (tier is None) != (phase is None) or (agent is None and tier is None):
            raise RoutingError("Name an agent, or both a tier and a phase.")
        route = Route(INHERIT, None, FALLBACK)
        if tier is not None:
            cells = self.tiers.get(self.profile, {})
            route = cells.get(_cell_name(f"{tier}-{phase}"), Route(INHERIT, "medium", FALLBACK))
        for name, declared in (
            *self.profiles.get(self.profile, {}).items(),
            *self.overrides.items(),
        ):
            if agent and name.lower() == agent.lower():
                route = declared
        if route.model == INHERIT:
            return route
        # `opus[1m]` is Claude Code's way to ask for the long window.
        name = route.model.partition("[")[0]
        return route._replace(model_id=self.aliases.get(name.lower(), name))

    def add(self, table: Mapping[str, Any], source: str) -> None:
        """Take in a `[routing]` table."""
        for key, value in table.items():
            match key:
                case "profile":
                    self.profile = profile_name(value)
                case "aliases":
                    pairs = _entries(value, key)
                    self.aliases |= {name.lower(): _model(model, name) for name, model in pairs}
                case "agents":
                    cells = _entries(value, key)
                    _lay(self.overrides, {name: _route(cell, name, source) for name, cell in cells})
                case "profiles" | "tiers":
                    spell = _cell_name if key == "tiers" else str
                    for profile, routes in _entries(value, key):
                        given = {
                            spell(name): _route(cell, f"{profile}.{name}", source)
                            for name, cell in _entries(routes, f"{key}.{profile}")
                        }
                        _lay(getattr(self, key).setdefault(profile_name(profile), {}), given)
                case _:
                    keys = ("preset", "profile", "agents", "profiles", "tiers", "aliases")
                    raise RoutingError(f"[routing] has no key {key!r}; it takes {', '.join(keys)}.")


def profile_name(value: object) -> str:
    """MoAI's earlier name for the profile `high` was `max`."""
    return "high" if str(value).lower() == "max" else one_of(PROFILES, value, "profile")


def one_of(choices: Sequence[str], value: object, what: str) -> str:
    """The choice that `value` spells, in any letter case."""
    for choice in choices:
        if isinstance(value, str) and value.strip().lower() == choice.lower():
            return choice
    given = repr(value[:40]) if isinstance(value, str) else f"a {type(value).__name__}"
    raise RoutingError(f"The {what} is {given}, which is not one of {', '.join(choices)}.")


def _lay(routes: dict[str, Route], later: dict[str, Route]) -> None:
    """A later source's `explore` replaces an earlier one's `Explore`."""
    spellings = {name.lower(): name for name in routes}
    routes |= {spellings.get(name.lower(), name): route for name, route in later.items()}


def _cell_name(name: str) -> str:
    tier, _, phase = name.partition("-")
    return f"{one_of(TIERS, tier, 'tier')}-{one_of(PHASES, phase, 'phase')}"


def _entries(table: object, where: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(table, dict | None):
        raise RoutingError(f"{where} must be a table.")
    return ((str(key), value) for key, value in (table or {}).items())


def _route(cell: object, where: str, source: str) -> Route:
    if not isinstance(cell, dict) or "model" not in cell or cell.keys() - {"model", "effort"}:
        raise RoutingError(f"{where} must hold a model, an optional effort and nothing else.")
    effort = None
    if cell.get("effort") not in (None, ""):
        effort = one_of(EFFORTS, cell["effort"], f"effort of {where}")
    model = _model(cell["model"], where)
    return Route(INHERIT if model.lower() == INHERIT else model, effort, source)


def _model(name: object, where: str) -> str:
    if not isinstance(name, str) or not _MODEL.fullmatch(name):
        raise RoutingError(f"The model of {where} must be a name such as sonnet or glm-5.3.")
    return name
