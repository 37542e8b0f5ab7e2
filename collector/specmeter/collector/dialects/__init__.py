"""How each emitter spells and counts things, keyed by instrumentation scope.

An emitter that is not listed is read by the conventions and their common misspellings. To add
one, add a row to `DIALECTS` and a capture to the corpus.
"""

import fnmatch
import functools
from collections.abc import Sequence

from specmeter.collector.dialects import claude_code, codex, conventions, gemini_cli
from specmeter.collector.dialects.dialect import Dialect
from specmeter.instrumentation import names
from specmeter.warehouse.evidence import Habits
from specmeter.warehouse.settings import DialectRule

_AGENTS = (claude_code, codex, gemini_cli)

# Transcripts and hooks reach us under the conventions' names, with the conventions' counts.
_OWN_RECORDS = [
    Dialect(
        f"{names.SCOPE}.*.{agent.DIALECT.habits.product}",
        agent.DIALECT.habits._replace(
            cache_in_input=True, reasoning_in_output=True, is_transcript=True
        ),
    )
    for agent in _AGENTS
]

# The first match wins.
DIALECTS = (
    *(agent.DIALECT for agent in _AGENTS),
    *_OWN_RECORDS,
    Dialect("com.anthropic.sdk.*", Habits(rank=90)),
    Dialect(names.SCOPE, Habits(rank=85)),
    Dialect("opentelemetry.instrumentation.genai.*", Habits(rank=70)),
    # OpenLLMetry adds a stream's provisional output count to its final one.
    Dialect("opentelemetry.instrumentation.anthropic*", Habits(rank=30)),
    Dialect("opentelemetry.instrumentation.botocore*", Habits(cache_in_input=False)),
    Dialect("logfire*", Habits(calls_have_usage=True)),
    Dialect("openinference.instrumentation.llama_index", Habits(calls_have_usage=True)),
    Dialect("openlit.instrumentation.anthropic*", Habits(rank=40, cache_in_input=False)),
    Dialect("openlit*", Habits(rank=40, overstates_totals=True)),
    Dialect("*", Habits()),
)
ROLES = (*conventions.ROLES, *(role for agent in _AGENTS for role in agent.ROLES))
TOKEN_TYPES = (*conventions.TOKEN_TYPES, *(t for agent in _AGENTS for t in agent.TOKEN_TYPES))


@functools.lru_cache(maxsize=4096)
def number(scope: str) -> int:
    """The place in `DIALECTS` of the dialect that `scope` speaks."""
    return next(n for n, d in enumerate(DIALECTS) if fnmatch.fnmatchcase(scope.lower(), d.scope))


def habits(scope: str, rules: Sequence[DialectRule]) -> Habits:
    """How `scope` counts, by the user's first matching rule or else by its dialect."""
    known = DIALECTS[number(scope)].habits
    for rule in rules:
        if fnmatch.fnmatchcase(scope, rule.scope):
            return known._replace(
                cache_in_input=rule.cache_in_input, reasoning_in_output=rule.reasoning_in_output
            )
    return known
