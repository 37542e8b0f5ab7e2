"""The `specmeter` command as a user starts it, with nothing of this machine's environment."""

import os
import subprocess
import sys
from pathlib import Path

SPECMETER = str(Path(sys.executable).with_name("specmeter"))


def clean_environment(folder, **variables):
    """An environment whose home and state are inside `folder`."""
    (folder / "user").mkdir(exist_ok=True)
    places = {"HOME": str(folder / "user"), "SPECMETER_HOME": str(folder / "home")}
    return {"PATH": os.environ["PATH"], "USER": "dev", **places, **variables}


def specmeter(environment, *arguments, stdin=""):
    command = [SPECMETER, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, input=stdin, capture_output=True, text=True, timeout=60
    )
