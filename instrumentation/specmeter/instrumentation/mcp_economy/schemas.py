"""What a tool's output schema says about its results."""

import itertools
from collections.abc import Iterator
from typing import Any

lazy from jsonschema.validators import validator_for
lazy from referencing import Registry

Json = dict[str, Any]
Path = tuple[str, ...]

# How many objects deep a list still counts as one of the result's collections.
DEPTH = 4
# The most fields read at one depth. References can make their number grow without end.
_WIDTH = 2_000
_CHOICES = ("anyOf", "oneOf", "allOf")


def variants(node: object, root: Json) -> list[Json]:
    """`node`, and all that it refers to or offers as a choice. Only local references count."""
    found: dict[int, Json] = {}
    waiting = [node]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict) and id(each) not in found:
            found[id(each)] = each
            waiting += [_target(each.get("$ref"), root)]
            waiting += [one for key in _CHOICES for one in each.get(key) or ()]
    return list(found.values())


def properties(node: object, root: Json) -> Json:
    """The fields of `node`, in any of its variants."""
    choices: dict[str, list[Any]] = {}
    for variant in variants(node, root):
        for name, field in (variant.get("properties") or {}).items():
            choices.setdefault(name, []).append(field)
    return {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in choices.items()}


def inputs(tool: Json) -> Json:
    """The arguments that `tool` declares."""
    return tool["inputSchema"].get("properties") or {}


def collections(root: Json) -> Iterator[tuple[Path, Json]]:
    """Each list that is not inside another list, with the keys that lead to it."""
    for path, node in _places(root):
        yield from ((path, each) for each in variants(node, root) if _is(each, "array"))


def _places(root: Json) -> Iterator[tuple[Path, object]]:
    level: list[tuple[Path, object]] = [((), root)]
    for _ in range(DEPTH + 1):
        yield from level
        below = (
            ((*path, name), field)
            for path, node in level
            for name, field in properties(node, root).items()
        )
        level = list(itertools.islice(below, _WIDTH))


def fields(root: Json) -> list[str]:
    """The result's own fields and those of its rows, sorted. A lone wrapping key is no field."""
    own = properties(root, root)
    rows = [each.get("items") for path, each in collections(root) if len(path) <= 1]
    if len(own) == 1:
        rows += own.values()
    names = {name for row in rows for name in properties(row, root)}
    return sorted(names if len(own) == 1 else names | own.keys())


def lone_text(root: Json) -> Json | None:
    """The schema of the text, where the result is one string, as a Python `-> str` gives."""
    own = list(properties(root, root).values())
    found = variants(own[0], root) if len(own) == 1 else []
    return next((each for each in found if _is(each, "string")), None)


def is_opaque(root: Json) -> bool:
    """Whether the result, or a part of it outside lists, may hold anything."""
    return bool(lone_text(root)) or any(_is_open(node, root) for _, node in _places(root))


def _is_open(node: object, root: Json) -> bool:
    found = variants(node, root)
    if any(_is(each, "object") for each in found):
        return not properties(node, root)
    return not any(each.keys() & {"type", "enum", "const", "properties"} for each in found)


def relaxed(node: Any) -> Any:
    """`node` with every field optional. Whatever was valid stays valid."""
    if not isinstance(node, dict):
        return node
    result = {key: value for key, value in node.items() if key not in ("required", "minProperties")}
    for key in result.keys() & {"properties", "$defs", "definitions"}:
        result[key] = {name: relaxed(each) for name, each in (result[key] or {}).items()}
    for key in result.keys() & set(_CHOICES):
        result[key] = [relaxed(each) for each in result[key]]
    if "items" in result:
        result["items"] = relaxed(result["items"])
    # Without their required fields, several choices may fit.
    if "oneOf" in result:
        result["anyOf"] = result.pop("oneOf")
    return result


def accepts(schema: Json, value: Any) -> bool:
    """Whether `value` is valid. The empty registry keeps a reference from being fetched."""
    return bool(validator_for(schema)(schema, registry=Registry()).is_valid(value))


def _is(node: Json, kind: str) -> bool:
    declared = node.get("type")
    return kind in declared if isinstance(declared, list) else declared == kind


def _target(reference: object, root: Json) -> object:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    node: object = root
    for step in reference.split("/")[1:]:
        members = (
            {str(at): each for at, each in enumerate(node)} if isinstance(node, list) else node
        )
        key = step.replace("~1", "/").replace("~0", "~")
        node = members.get(key) if isinstance(members, dict) else None
    return node
