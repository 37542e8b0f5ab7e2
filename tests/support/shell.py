"""The `specmeter` command as a user starts it."""

import subprocess
import sys
from pathlib import Path

SPECMETER = str(Path(sys.executable).with_name("specmeter"))


def specmeter(environment, *arguments, stdin="", timeout=60):
    command = [SPECMETER, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, input=stdin, capture_output=True, text=True, timeout=timeout
    )
