"""What the simulated team sets out to do. All of it is data: a scenario changes it and plays it."""

import datetime as dt
import random
from dataclasses import dataclass, replace

DAYS = 35
DEVELOPERS = ("dev-01", "dev-02", "dev-03", "dev-04", "dev-05", "dev-06")
_AREAS = ("AUTH", "PAY", "SEARCH", "API", "UI", "DATA")
_SPECS_EACH = 6
# Each area's implementer has a fault of its own, in these SPECs.
_FAULTS = {
    "SPEC-PAY-002": "dated_system",
    "SPEC-PAY-003": "dated_system",
    "SPEC-SEARCH-004": "shuffled_tools",
    "SPEC-API-001": "late_tool",
    "SPEC-API-005": "late_tool",
    "SPEC-UI-003": "model_switch",
    "SPEC-AUTH-002": "effort_switch",
    "SPEC-DATA-005": "rewritten_history",
}


@dataclass(frozen=True)
class Role:
    """An agent as it is configured."""

    agent: str
    model: str
    tools: tuple[str, ...]
    system_tokens: int
    effort: str | None = None
    long_cache: bool = False
    in_batches: bool = False


@dataclass(frozen=True)
class Task:
    """One run of an agent. Half-way through, it starts all its `helpers` at once and waits."""

    role: Role
    turns: int
    helpers: tuple[Task, ...] = ()
    # The share of turns that wait minutes for the developer's answer.
    asks: float = 0.0
    # How it breaks its own cache: one of `context.FAULTS`.
    fault: str | None = None
    # Better habits, which the what-ifs predict.
    asks_early: bool = False
    staggers: bool = False
    clears_at: int | None = None


@dataclass(frozen=True)
class Session:
    developer: str
    starts_at: dt.datetime
    spec_id: str | None
    phase: str | None
    task: Task


_READING = ("read_file", "search_code", "list_files")
_WRITING = (*_READING, "edit_file", "run_tests")

PLANNER = Role("planner", "claude-opus-5", (*_READING, "write_spec"), 9000, "high", long_cache=True)
EXPLORER = Role("explorer", "claude-haiku-4-5", _READING, 5000)
IMPLEMENTER = Role("implementer", "claude-sonnet-5", _WRITING, 14000, "medium")
WORKER = Role("worker", "glm-5.3", _WRITING, 7000)
REVIEWER = Role("reviewer", "gpt-6-sol", (*_READING, "run_tests"), 6000, "high")
DOCUMENTER = Role("documenter", "claude-sonnet-5", (*_READING, "edit_file"), 4000, "low")
ASSISTANT = Role("assistant", "gpt-5.5", _READING, 3000, "low")
TRIAGER = Role("triager", "claude-haiku-4-5", ("list_files",), 300)


def sessions(seed: int, now: dt.datetime) -> list[Session]:
    """Five weeks of working days, and a last short session that ends just before `now`."""
    rng = random.Random(seed)
    today = now.astimezone(dt.UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    days = [today - dt.timedelta(back) for back in range(DAYS - 1, 0, -1)]
    days = [day for day in days if day.weekday() < 5]
    areas = [area for area in _AREAS for _ in range(_SPECS_EACH)]
    rng.shuffle(areas)
    planned: list[Session] = []

    def add(developer: str, day: int, spec_id: str | None, phase: str | None, task: Task) -> None:
        starts_at = days[day] + dt.timedelta(hours=rng.uniform(8, 16))
        planned.append(Session(developer, starts_at, spec_id, phase, task))

    for index, area in enumerate(areas):
        spec_id = f"SPEC-{area}-{areas[: index + 1].count(area):03}"
        developer = DEVELOPERS[index % len(DEVELOPERS)]
        steps = _steps(rng, _FAULTS.get(spec_id))
        first = index * (len(days) - 1) // len(areas)
        for later, (phase, task) in enumerate(steps):
            if first + later < len(days):
                add(developer, first + later, spec_id, phase, task)
    for developer in DEVELOPERS:
        for _ in range(3):
            add(developer, rng.randrange(len(days)), None, None, Task(ASSISTANT, rng.randint(3, 9)))
        add(developer, rng.randrange(len(days)), None, None, Task(TRIAGER, 2))
    marathon = Task(IMPLEMENTER, 110, asks=0.03)
    add(DEVELOPERS[0], len(days) // 2, "SPEC-DATA-001", "run", marathon)
    trial = Task(replace(WORKER, model="in-house-coder"), 12)
    planned.append(replace(next(s for s in planned[20:] if s.phase == "run"), task=trial))
    latest = max((s for s in planned if s.spec_id), key=lambda s: s.starts_at)
    starts_at = now - dt.timedelta(minutes=1)
    planned.append(replace(latest, starts_at=starts_at, phase="sync", task=Task(DOCUMENTER, 1)))
    return planned


def _steps(rng: random.Random, fault: str | None) -> list[tuple[str, Task]]:
    """One SPEC's sessions, a day apart. Most SPECs are small and a few are large."""
    size = rng.choice((1, 1, 1, 2, 2, 4))
    explorers = (Task(EXPLORER, rng.randint(3, 6)),) * rng.randint(0, 1 + size)
    steps = [("plan", Task(PLANNER, rng.randint(5, 8) + 2 * size, explorers, asks=0.25))]
    for _ in range(1 + size // 2):
        workers = (Task(WORKER, rng.randint(5, 9)),) * rng.choice((0, 0, 2, 3))
        lead = replace(IMPLEMENTER, model=PLANNER.model) if size > 2 else IMPLEMENTER
        turns = rng.randint(14, 24) + 3 * size
        steps.append(("run", Task(lead, turns, workers, asks=0.06, fault=fault)))
    steps.append(("run", Task(REVIEWER, rng.randint(4, 8) + size)))
    steps.append(("sync", Task(DOCUMENTER, rng.randint(3, 6))))
    return steps
