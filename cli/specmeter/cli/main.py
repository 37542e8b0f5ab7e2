"""The entry point."""


def main() -> None:
    """Run the command that the arguments name."""
    from specmeter.cli.group import specmeter

    specmeter()
