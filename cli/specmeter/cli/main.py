"""The entry point."""

import sys


def main() -> None:
    """Run the command that the arguments name."""
    arguments = sys.argv[1:]
    # An agent waits for its hook, so the hook does not wait for click to be imported.
    if arguments[:1] == ["hook"] and not {"-h", "--help"}.intersection(arguments):
        from specmeter.instrumentation import hook

        hook.main(arguments[1:])
        return

    from specmeter.cli.group import specmeter

    specmeter()
