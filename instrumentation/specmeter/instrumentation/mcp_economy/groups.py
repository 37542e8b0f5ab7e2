"""Many tools as the actions of a few. Tools that promise different things never share a group."""

import json
import re
from typing import Any

from specmeter.instrumentation.mcp_economy import levers, schemas
from specmeter.instrumentation.mcp_economy.schemas import Json

ACTION = "action"

_SUMMARIES = {
    "read_actions": "These actions only read.",
    "write_actions": "These actions write, but destroy nothing.",
    "destructive_actions": "DESTRUCTIVE: these actions delete or overwrite.",
    "actions": "These actions may delete or overwrite.",
}
# A tool with anything else at the top of its schema has a rule that a union of fields would lose.
_PLAIN_KEYWORDS = {
    *("type", "properties", "required", "title", "description"),
    *("$schema", "$defs", "additionalProperties"),
}
_TIED_TO_ITS_PLACE = re.compile(r'"x-mcp-header"|"\$ref": "(?!#/\$defs/)')


def partition(tools: list[Json]) -> dict[str, dict[str, Json]]:
    """The actions of each group, by name. A tool that is in none stays as it is."""
    groups: dict[str, dict[str, Json]] = {}
    definitions: Json = {}
    for tool in filter(_can_join, tools):
        own = tool["inputSchema"].get("$defs") or {}
        if all(definitions.setdefault(name, each) == each for name, each in own.items()):
            groups.setdefault(_group_of(tool), {})[tool["name"]] = tool
    taken = {tool["name"] for tool in tools}
    return {name: group for name, group in groups.items() if len(group) > 1 and name not in taken}


def definition(name: str, actions: dict[str, Json], *, toon: bool) -> Json:
    """The one tool that stands for `actions`."""
    inputs = {action: tool["inputSchema"] for action, tool in actions.items()}
    schema = {
        "type": "object",
        "properties": {ACTION: {"type": "string", "enum": list(actions)}, **_fields(inputs)},
        "required": [ACTION],
    }
    if shared := {k: v for each in inputs.values() for k, v in (each.get("$defs") or {}).items()}:
        schema["$defs"] = shared
    hints = [_hints(tool) for tool in actions.values()]
    return {
        "name": name,
        "description": f"{_SUMMARIES[name]}\n\n{_listing(actions, toon)}",
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": name == "read_actions",
            "destructiveHint": name in ("destructive_actions", "actions"),
            "idempotentHint": all(each.get("idempotentHint") is True for each in hints),
            "openWorldHint": any(each.get("openWorldHint") is not False for each in hints),
        },
    }


def route(actions: dict[str, Json], arguments: Json) -> tuple[Json, Json]:
    """The tool that a call to a group means, and its arguments. `ValueError` is for the model."""
    action = arguments.get(ACTION)
    if not isinstance(action, str) or action not in actions:
        raise ValueError(f"Set {ACTION} to one of: {', '.join(actions)}.")
    own = schemas.inputs(actions[action])
    known = {name for tool in actions.values() for name in schemas.inputs(tool)}
    foreign = known - own.keys()
    # A server may ignore an argument that it does not know, such as another action's dry_run.
    if strays := sorted(name for name in foreign if arguments.get(name) is not None):
        raise ValueError(
            f"{action} does not take {', '.join(strays)}. It takes: {', '.join(own) or 'nothing'}."
        )
    return actions[action], {k: v for k, v in arguments.items() if k != ACTION and k not in foreign}


def is_read_only(tool: Json) -> bool:
    return _group_of(tool) == "read_actions"


def is_destructive(tool: Json) -> bool:
    return _group_of(tool) == "destructive_actions"


def _hints(tool: Json) -> Json:
    return tool.get("annotations") or {}


def _group_of(tool: Json) -> str:
    hints = _hints(tool)
    if hints.get("destructiveHint") is True:
        return "destructive_actions"
    if hints.get("readOnlyHint") is True:
        return "read_actions"
    return "write_actions" if hints.get("destructiveHint") is False else "actions"


def _can_join(tool: Json) -> bool:
    schema = tool["inputSchema"]
    return (
        schema.keys() <= _PLAIN_KEYWORDS
        and not schema.get("additionalProperties")
        and ACTION not in (schema.get("properties") or {})
        and not _TIED_TO_ITS_PLACE.search(json.dumps(schema))
        # Clients act on these for each tool: to ask the user, show a view or start a task.
        and not tool.get("_meta")
        and (tool.get("execution") or {}).get("taskSupport", "forbidden") == "forbidden"
    )


def _fields(inputs: dict[str, Json]) -> Json:
    users: dict[str, dict[str, list[str]]] = {}
    for action, schema in inputs.items():
        for name, field in (schema.get("properties") or {}).items():
            spelling = json.dumps(_untitled(name, field))
            users.setdefault(name, {}).setdefault(spelling, []).append(action)
    fields = {}
    for name, spellings in users.items():
        choices = [
            _for(json.loads(field), actions if len(actions) < len(inputs) else [])
            for field, actions in spellings.items()
        ]
        fields[name] = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return fields


def _untitled(name: str, field: Any) -> Any:
    """Without a title that repeats the name, as generated ones do."""
    if isinstance(field, dict) and field.get("title") == name.replace("_", " ").title():
        return {key: value for key, value in field.items() if key != "title"}
    return field


def _for(field: Any, actions: list[str]) -> Any:
    if not actions or not isinstance(field, dict):
        return field
    return field | {"description": f"{field.get('description', '')} ({', '.join(actions)})".strip()}


def _listing(actions: dict[str, Json], toon: bool) -> str:
    rows = [
        {
            ACTION: action,
            "desc": (tool.get("description") or "").strip(),
            "required": ",".join(tool["inputSchema"].get("required") or ()),
        }
        for action, tool in actions.items()
    ]
    lines = "\n".join(
        f"- {row[ACTION]}: {row['desc']}" + (row["required"] and f" Requires: {row['required']}")
        for row in rows
    )
    return (toon and levers.toon(rows, [lines])) or lines
