"""From a provider and a model as senders spell them to an entry of the price table."""

import re
from collections.abc import Iterator, Mapping

from genai_prices import types
from genai_prices.data_snapshot import find_provider_by_id

Providers = Mapping[str, types.Provider]

# Clouds come first, since their spellings often name the model's maker too.
_SPELLINGS = {
    "azure": re.compile(r"azure|^az\.|foundry"),
    "aws": re.compile(r"bedrock|amazon|^aws"),
    "google": re.compile(r"vertex|google|gemini|^gcp"),
    "zai": re.compile(r"^z[._-]?ai\b"),
    "zhipuai": re.compile(r"zhipu|bigmodel"),
    "x-ai": re.compile(r"^x[._-]?ai\b"),
}
_SELF_HOSTED = re.compile(r"ollama|vllm|sglang|lm[ _-]?studio|llama[._-]?cpp")
# Other sellers copy these APIs, so the label tells the protocol and the model tells the seller.
_API_SHAPES = ("anthropic", "openai")
_BEDROCK_PREFIX = r"(?:[a-z-]+\.)?(?:anthropic|amazon|openai|meta|mistral|cohere|deepseek|qwen)\."
_BEDROCK_ID = re.compile(rf"arn:aws|{_BEDROCK_PREFIX}")
_VERTEX_ID = re.compile(r"^claude[^@]*@|publishers/")

_NOT_THE_NAME = re.compile(r"\[\w+\]$|\([^()]*\)$")
# What a name may carry and still be the same model: a region, a date, a revision, a stage.
_DECORATION = re.compile(
    rf"^.*/|^{_BEDROCK_PREFIX}|@.*|-v\d(:\w+)+$|(?<=\d)-v\d\b"
    r"|-(\d{8}|\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|\d{4}|00\d|latest|preview|exp)\b"
)


def clean(model: str) -> str:
    """An id for `Claude Opus 5.5` or `claude-opus-5-5[1m]`."""
    return "-".join(_NOT_THE_NAME.sub("", model.strip()).lower().split())


def spelled(providers: Providers, spelling: str) -> str | None:
    """The provider that `spelling` names, if the table has it."""
    spelling = spelling.strip().lower()
    for provider, pattern in _SPELLINGS.items():
        if pattern.search(spelling):
            return provider
    if spelling in providers:
        return spelling
    listed = list(providers.values())
    for name in (spelling.replace("_", "-"), re.split(r"[._ ]", spelling)[0]):
        if found := find_provider_by_id(listed, name):
            return found.id
    return None


def seller(providers: Providers, sent_provider: str, model: str) -> str | None:
    """Who charges for the call. A provider that nothing identifies keeps its own name."""
    as_sent = sent_provider.strip().lower() or None
    if _SELF_HOSTED.search(as_sent or ""):
        return as_sent
    named = spelled(providers, sent_provider)
    if named and named not in _API_SHAPES:
        return named
    return _shown_by_model(providers, clean(model)) or named or as_sent


def is_vertex(sent_provider: str, model: str) -> bool:
    """Whether a call to Google went to Vertex AI, not to the Gemini API."""
    return "vertex" in f"{sent_provider} {model}".lower() or bool(_VERTEX_ID.search(model))


def _shown_by_model(providers: Providers, name: str) -> str | None:
    route, _, rest = name.partition("/")
    # Gateways put the route first. A maker's name there tells nothing of who hosts the model.
    routed = providers.get(spelled(providers, route) or "") if rest else None
    if routed and (routed.model_match is None or "vertex" in route):
        return routed.id
    if _BEDROCK_ID.match(name):
        return "aws"
    if _VERTEX_ID.search(name):
        return "google"
    bare = name.rpartition("/")[2]
    if bare.startswith("glm"):
        return "zai"  # genai-prices would pick the mainland service, which charges less.
    if bare.startswith(("text-embedding-3", "text-embedding-ada", "chatgpt-", "ft:gpt")):
        return "openai"
    for candidate in (name, bare):
        for provider in providers.values():
            if provider.model_match and provider.model_match.is_match(candidate):
                return provider.id
    return None


def find(providers: Providers, provider: str, model: str) -> types.ModelInfo | None:
    """The table's entry for this very model, never for one whose name is merely like it."""
    if provider not in providers:
        return None
    sellers = [provider, *(providers[provider].fallback_model_providers or ())]
    entries = [entry for each in sellers if each in providers for entry in providers[each].models]
    for name in _spellings(clean(model)):
        for entry in entries:
            if entry.is_match(name) and _is_same_model(entry, name):
                return entry
    return None


def _spellings(name: str) -> Iterator[str]:
    for each in dict.fromkeys((name, name.partition("/")[2], name.rpartition("/")[2])):
        if each:
            dashed_date = re.sub(r"-(20\d\d)(\d\d)(\d\d)$", r"-\1-\2-\3", each)
            dashed_version = re.sub(r"(?<=\d)\.(?=\d)", "-", each)
            yield from dict.fromkeys((each, dashed_date, dashed_version))


def _is_same_model(entry: types.ModelInfo, name: str) -> bool:
    """genai-prices matches by prefix, which takes `claude-opus-4-10` for `claude-opus-4-1`."""
    if name.startswith("ft:") or ".ft-" in name:
        return True  # A fine-tuned model's name ends in words of its owner's.
    own = core(name)
    for clause in _leaves(entry.match):
        if isinstance(clause, types.ClauseRegex):
            if clause.regex.endswith("$") and clause.is_match(name):
                return True
        elif any(core(text) == own for text in vars(clause).values()):
            return True
    return core(entry.id) == own


def compile_patterns(providers: Providers) -> None:
    """Raise `re.error` now for a pattern that would fail a later look-up."""
    for provider in providers.values():
        clauses = [provider.provider_match, provider.model_match]
        for clause in filter(None, clauses + [entry.match for entry in provider.models]):
            for leaf in _leaves(clause):
                leaf.is_match("")


def _leaves(clause: types.MatchLogic) -> Iterator[types.MatchLogic]:
    match clause:
        case types.ClauseOr(parts) | types.ClauseAnd(parts):
            for part in parts:
                yield from _leaves(part)
        case _:
            yield clause


def core(name: str) -> str:
    """A model's name without its region, date, revision or stage."""
    return _DECORATION.sub("", name.lower()).replace(".", "-")
