"""The entry point."""

import sys


def main() -> None:
    """Run the command that the arguments name."""
    arguments = sys.argv[1:]
    # An agent waits for its hook, so the hook does not wait for click to be imported.
    name = None if {"-h", "--help"}.intersection(arguments) else arguments[:1]
    if name == ["hook"]:
        from specmeter.instrumentation import hook

        hook.main(arguments[1:])
        return
    if name == ["statusline"]:
        from specmeter.instrumentation.budgets import statusline

        statusline.main(arguments[1:])
        return

    from specmeter.cli.group import specmeter

    specmeter()
