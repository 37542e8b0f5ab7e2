"""Real git repositories, made without the settings of whoever runs the tests."""

import os
import subprocess


def git(folder, *arguments):
    identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *identity, *map(str, arguments)]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


def repository(folder, branch):
    """A new repository at `folder` with one commit on `branch`."""
    folder.mkdir(parents=True)
    git(folder, "init", "-b", branch)
    git(folder, "commit", "--allow-empty", "-m", "Start")
    return folder
