"""A scripted thread of model calls and tool calls, at rates that are easy to work out."""

from specmeter.instrumentation import names
from specmeter.warehouse import work
from specmeter.warehouse.reports import Filters
from tests.support import telemetry


class Thread:
    """Steps take a second. Sonnet costs $2 a million in, $0.20 read, $2.50 written, $10 out."""

    def __init__(self, conversation="c", agent="coder", at=0, **attributes):
        self.requests = []
        self.at = at
        self._label = f"{conversation}-{agent}"
        self._trace = conversation
        self._common = {names.CONVERSATION_ID: conversation, names.AGENT_NAME: agent}
        self._common |= {names.SPEC_ID: "SPEC-A-001", **attributes}

    def add(self, attributes, lasts=1, **options):
        label = f"{self._label}-{len(self.requests)}"
        if attributes.get(names.OPERATION) == "chat":
            attributes |= {names.RESPONSE_ID: label}
        options |= {"trace": self._trace, "at": self.at, "lasts": lasts}
        self.requests.append(telemetry.span(label, self._common | attributes, **options))
        self.at += lasts
        return self

    def turn(self, input=10_000, read=0, write=0, lasts=1, model=telemetry.SONNET, **attributes):
        usage = telemetry.usage(input, 100, read=read, write=write, model=model)
        return self.add(usage | attributes, lasts)

    def tool(self, name="read", tokens=None, asks=None, lasts=1, fails=False, **attributes):
        told = {names.TOOL_RESULT_TOKENS: tokens, names.TOOL_ARGUMENTS_HASH: asks}
        return self.add(telemetry.tool(name) | told | attributes, lasts, error=fails)


def section(warehouse, name, *patterns, **days):
    return warehouse.records(work.query(name, Filters(patterns=patterns, **days)))
