"""The entry point."""

import gc
import os
import sys

lazy from specmeter.cli.group import specmeter

# An agent waits for these, so they do not wait for click to be imported.
_AT_ONCE = {
    "hook": "specmeter.instrumentation.hook",
    "statusline": "specmeter.instrumentation.budgets.statusline",
}


def main() -> None:
    """Run the command that the arguments name."""
    name, *arguments = sys.argv[1:] or [""]
    if name in _AT_ONCE and not {"-h", "--help"}.intersection(arguments):
        # Collecting garbage and taking the interpreter down would take a good part of their time.
        gc.disable()
        __import__(_AT_ONCE[name], fromlist=["main"]).main(arguments)
        sys.stderr.flush()
        os._exit(0)

    specmeter()
