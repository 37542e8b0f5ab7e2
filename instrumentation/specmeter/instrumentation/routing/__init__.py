"""Which model and effort an agent, or a phase of a SPEC, should use."""

from specmeter.instrumentation.routing.sources import load
from specmeter.instrumentation.routing.table import Route, Routing, RoutingError

__all__ = ["Route", "Routing", "RoutingError", "load", "resolve"]


def resolve(
    agent: str | None = None,
    *,
    tier: str | None = None,
    phase: str | None = None,
    profile: str | None = None,
) -> Route:
    """One cell of the routing in force in the current folder. To resolve many, `load` once."""
    return load(profile=profile).resolve(agent, tier=tier, phase=phase)
