"""Simulated Claude Code transcripts, with the rows and proportions of real ones.

Most bytes are tool results, which a transcript holds twice. Their text is Python source, so it
has as many escapes as real output. Sizes and the lengths of sessions are log-normal.
"""

import datetime as dt
import inspect
import json
import random
import uuid
from collections import Counter
from pathlib import Path

_TEXT = inspect.getsource(inspect) + inspect.getsource(random) + inspect.getsource(uuid)
_START = dt.datetime(2026, 10, 1, tzinfo=dt.UTC)
_DAYS = 90
_TOOLS = {"Read": 35, "Bash": 30, "Edit": 17, "Grep": 12, "mcp__tickets__lookup": 3, "Agent": 3}
_AGENTS = ("Explore", "manager-develop", "expert-backend")
_CONTEXT_LIMIT = 170_000


def generate(folder: Path, size: int, seed: int = 1) -> Counter[str]:
    """Write `size` bytes of sessions under `folder`, and return what they truly hold."""
    chance, truth = random.Random(seed), Counter[str]()
    while truth["bytes"] < size:
        project = f"project{chance.randrange(8)}"
        envelope = {
            "userType": "external",
            "entrypoint": "cli",
            "cwd": f"/home/dev/{project}",
            "sessionId": str(uuid.UUID(int=chance.getrandbits(128))),
            "version": "2.1.358",
            "gitBranch": f"feature/SPEC-SIM-{chance.randrange(60):03}",
        }
        path = folder / "projects" / f"-home-dev-{project}" / f"{envelope['sessionId']}.jsonl"
        time = _START + dt.timedelta(days=chance.uniform(0, _DAYS))
        _Thread(chance, truth, envelope, time, Counter()).write(path)
    return truth


class _Thread:
    def __init__(self, chance, truth, envelope, time, totals):
        self.chance, self.truth, self.envelope = chance, truth, envelope
        self.time, self.totals = time, totals
        self.is_subagent = "agentId" in envelope
        self.model = "claude-sonnet-4-6" if self.is_subagent else "claude-opus-4-6"
        self.rows, self.context = [], 0

    def write(self, path):
        start = self.time
        for turn in range(1 + int(self.chance.lognormvariate(2.3 if self.is_subagent else 3.5, 1))):
            if turn % 12 == 0:
                self._row("user", message={"role": "user", "content": self._text(250)})
                self._row("attachment", attachment={"type": "reminder", "text": self._text(900)})
            self._call(path)
        if not self.is_subagent:
            models = {model: {} for model, _ in self.totals}
            for (model, kind), count in self.totals.items():
                models[model][kind] = count
            self._note("cost-state", startTime=int(start.timestamp() * 1000), modelUsage=models)
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(row, separators=(",", ":")) + "\n" for row in self.rows)
        self.truth.update(files=1, bytes=path.write_bytes("".join(lines).encode()))

    def _call(self, path):
        chance = self.chance
        (tool,) = chance.choices(list(_TOOLS), list(_TOOLS.values()))
        tool = "Read" if tool == "Agent" and self.is_subagent else tool
        tool_id = f"toolu_{self._id()}"
        arguments = {"input": self._text(700 if tool in ("Edit", "Agent") else 80)}
        blocks = [
            {"type": "thinking", "thinking": self._text(400), "signature": self._id() * 30},
            {"type": "text", "text": self._text(200)},
        ]
        blocks = [block for block in blocks if chance.random() < 0.55]
        blocks.append({"type": "tool_use", "id": tool_id, "name": tool, "input": arguments})
        message = {"id": f"msg_{self._id()}", "role": "assistant", "model": self.model}
        ending = {"stop_reason": "tool_use", "usage": self._usage()}
        request = {"requestId": f"req_{self._id()}", "effort": "medium"}
        self._note("api-request", timestamp=self._now(), tail=[self._id() * 3 for _ in range(8)])
        for block in blocks:
            self._row("assistant", message={**message, "content": [block], **ending}, **request)

        text = self._text(3500 if tool == "Read" else 150 if tool == "Edit" else 900)
        details = {"originalFile": self._text(7000)} if tool == "Edit" else {"stdout": text}
        if tool == "Agent":
            details = self._delegate(path)
        result = {"tool_use_id": tool_id, "type": "tool_result", "content": text}
        self._row("user", message={"role": "user", "content": [result]}, toolUseResult=details)
        self._note("last-prompt", lastPrompt=self._text(80))

    def _usage(self):
        read = self.context if self.context < _CONTEXT_LIMIT else 0
        written = self.chance.randrange(200, 3000) + (0 if read else 18_000)
        fresh, output = self.chance.randrange(1, 9), self.chance.randrange(40, 900)
        self.context = read + written
        self.truth.update(calls=1, tokens=fresh + read + written + output)
        self.totals[self.model, "inputTokens"] += fresh
        self.totals[self.model, "cacheReadInputTokens"] += read
        self.totals[self.model, "cacheCreationInputTokens"] += written
        self.totals[self.model, "outputTokens"] += output
        return {
            "input_tokens": fresh,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
            "output_tokens": output,
            "output_tokens_details": {"thinking_tokens": output // 3},
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "cache_creation": {
                "ephemeral_1h_input_tokens": 0,
                "ephemeral_5m_input_tokens": written,
            },
            "inference_geo": "global",
            "iterations": [],
            "speed": "standard",
        }

    def _delegate(self, path):
        agent = {"agentId": f"a{self._id()[:16]}", "agentType": self.chance.choice(_AGENTS)}
        envelope = {**self.envelope, "agentId": agent["agentId"]}
        child = _Thread(self.chance, self.truth, envelope, self.time, self.totals)
        child_path = path.with_suffix("") / "subagents" / f"agent-{agent['agentId']}.jsonl"
        child.write(child_path)
        child_path.with_suffix(".meta.json").write_text(json.dumps(agent))
        self.time = child.time
        return agent

    def _row(self, kind, **fields):
        self.rows.append(
            {
                "parentUuid": str(uuid.UUID(int=self.chance.getrandbits(128))),
                "isSidechain": self.is_subagent,
                **fields,
                "type": kind,
                "uuid": str(uuid.UUID(int=self.chance.getrandbits(128))),
                "timestamp": self._now(),
                **self.envelope,
            }
        )

    def _note(self, kind, **fields):
        self.rows.append({"type": kind, "sessionId": self.envelope["sessionId"], **fields})

    def _now(self):
        self.time += dt.timedelta(seconds=self.chance.uniform(0.1, 5))
        return self.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def _id(self):
        return self.chance.randbytes(12).hex()

    def _text(self, median):
        size = min(int(median * self.chance.lognormvariate(0, 1.1)), 60_000)
        start = self.chance.randrange(len(_TEXT) - size)
        return _TEXT[start : start + size]
