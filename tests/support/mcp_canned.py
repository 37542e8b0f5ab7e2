"""An MCP server without an SDK. It lists the tools in a JSON file, two to a page.

With `--echo` it answers every request with the bytes that it got, in a spelling of its own.
"""

import json
import sys
from pathlib import Path

COMMAND = [sys.executable, "-S", __file__]


def tool(name, output=None, description="Fetch the customer's open orders.", **more):
    definition = {"name": name, "description": description, "inputSchema": {"type": "object"}}
    return definition | ({"outputSchema": output} if output else {}) | more


def record(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def rows(*names, **bounds):
    return {
        "type": "object",
        "properties": {"rows": {"type": "array", "items": record(*names), **bounds}},
    }


def main(path):
    tools = json.loads(path.read_text())
    if "--rotate" in sys.argv:
        path.write_text(json.dumps(tools[1:] + tools[:1]))
    for line in sys.stdin:
        request = json.loads(line)
        at = int(request.get("params", {}).get("cursor", 0))
        page = {"tools": tools[at : at + 2]} | (
            {"nextCursor": str(at + 2)} if tools[at + 2 :] else {}
        )
        opening = {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "canned", "version": "1"},
        }
        known = {"initialize": opening, "tools/list": page, "tools/call": {"content": []}}
        if "id" in request:
            result, error = (
                known.get(request["method"]),
                {"code": -32601, "message": "No such method"},
            )
            outcome = {"result": result} if result else {"error": error}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


def echo():
    for number, line in enumerate(sys.stdin.buffer):
        reply = b'{ "id": %d, "result": {"n": 1.10, "got": "%s"} }\r\n' % (
            number,
            line.hex().encode(),
        )
        sys.stdout.buffer.write(reply)
    sys.exit(7)


if __name__ == "__main__":
    echo() if "--echo" in sys.argv else main(Path(sys.argv[1]))
