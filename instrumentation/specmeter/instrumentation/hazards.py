"""Commands that destroy what cannot be had back. Only a command's kind is kept, never its text."""

import re

from specmeter.instrumentation import names

# The rest of one command, in plain text or inside JSON.
_ON = r"(?:[^;&|\n\\]|\\[^n]){0,200}?"
_HAZARDS = {
    "git push --force": rf"git\b{_ON} push\b{_ON} (?:--force(?!-)|-f\b)",
    "git reset --hard": rf"git\b{_ON} reset\b{_ON} --hard",
    "git clean -f": rf"git\b{_ON} clean\b{_ON} -[a-z]{{0,4}}f",
    # Removing a build folder or a temporary one is routine.
    "rm -r": r"rm(?: -\w{1,4}){0,2} -\w{0,3}[rR]\w{0,3}(?: -\w{1,4}){0,2} (?:\\?[\"'])?"
    r"(?:/(?!tmp/)|~|\$HOME|\.\.|\.git\b|\.?/?\*|\.(?![\w/]))",
    "drop table": rf"(?:psql|mysql|sqlite3|duckdb)\b{_ON}"
    r"(?i:drop (?:table|database|schema)|truncate )",
    "terraform destroy": rf"(?:terraform|tofu|pulumi)\b{_ON} destroy",
    "kubectl delete": rf"kubectl\b{_ON} delete",
}
_PATTERN = re.compile(r"(?:\b|(?<=\\n))(?:" + "|".join(f"({p})" for p in _HAZARDS.values()) + ")")
_LONGEST_COMMAND = 4000
_COMMAND = re.compile(r"""\b(?:full_command|command|cmd)["']?\s*:\s*["'\[]""")


def of_arguments(text: str) -> dict[str, str | int]:
    """The hazard in a tool's arguments, if they hold a shell command that has one."""
    command = _COMMAND.search(text)
    found = command and _PATTERN.search(text, command.end(), command.end() + _LONGEST_COMMAND)
    return {names.TOOL_HAZARD: list(_HAZARDS)[(found.lastindex or 1) - 1]} if found else {}
