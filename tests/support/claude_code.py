"""A real Claude Code, run in an empty home against a scripted Messages API on loopback."""

import json
import os
import subprocess
import uuid
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

EXECUTABLE = os.environ.get("SPECMETER_TEST_CLAUDE")
needs_claude = pytest.mark.skipif(
    not EXECUTABLE, reason="$SPECMETER_TEST_CLAUDE does not name a freshly installed `claude`"
)


def messages_api(script, served):
    """A request handler that plays `script`, and appends (marker, usage) to `served`.

    `script` maps a marker word in a thread's first prompt to the (tool, input) pairs that the
    model asks for, one a turn, before it ends the thread.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path.partition("?")[0] != "/v1/messages":
                self.send_error(404)
                return
            marker = next(word for word in script if word in json.dumps(request["messages"][0]))
            turn = sum(message["role"] == "assistant" for message in request["messages"])
            number = len(served) + 1
            usage = {
                "input_tokens": 11 * number,
                "cache_read_input_tokens": 1009 * number,
                "cache_creation_input_tokens": 307 * number,
                "output_tokens": 53 * number,
            }
            served.append((marker, usage))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("request-id", f"req_{uuid.uuid4().hex}")
            self.end_headers()
            step = script[marker][turn] if turn < len(script[marker]) else None
            for event in _stream(request["model"], step, usage):
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_):
            pass

    return Handler


def _stream(model, step, usage):
    key = uuid.uuid4().hex
    if step:
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if step else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def define_subagent(repository, name, **settings):
    fields = {"name": name, "description": "Works on a SPEC.", **settings}
    frontmatter = "".join(f"{key}: {value}\n" for key, value in fields.items())
    (repository / ".claude/agents").mkdir(parents=True, exist_ok=True)
    (repository / f".claude/agents/{name}.md").write_text(f"---\n{frontmatter}---\nDo the work.\n")


def delegate(name, prompt):
    """A step of a script that hands `prompt` to a subagent and waits for it."""
    task = {"description": "Work", "prompt": prompt, "subagent_type": name}
    return "Agent", task | {"run_in_background": False}


def run(prompt, *, cwd, environment, api, through=()):
    """Run one headless conversation and return Claude Code's result."""
    environment = environment | {
        "ANTHROPIC_BASE_URL": api,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    command = [*through, Path(EXECUTABLE).absolute(), "-p", prompt, "--output-format", "json"]
    finished = subprocess.run(
        [*command, "--allowedTools", "Bash,Agent"],
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return json.loads(finished.stdout)
