"""`python -m specmeter.cli`."""

from specmeter.cli.main import main

main()
