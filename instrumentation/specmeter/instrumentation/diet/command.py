"""Running a command on the diet."""

import contextlib
import os
import resource
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from specmeter.instrumentation.diet import output
from specmeter.instrumentation.diet.limits import DietError, Limits

_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYS, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# No pipe holds more, so one read empties it.
_CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.05


class Result(NamedTuple):
    """`status` is negative for a signal, as in `subprocess`. `summary` is for the model."""

    status: int
    path: Path
    size: int
    summary: str


def run(
    command: Sequence[str],
    *,
    cwd: str | os.PathLike[str] = ".",
    session: str | None = None,
    limits: Limits = Limits(),  # noqa: B008 (immutable)
    passes_signals: bool = False,
) -> Result:
    """Run `command`, with standard output and error streamed to one file.

    `passes_signals` hands this process's signals on to the command; it needs the main thread.
    """
    try:
        path, descriptor = output.create(str(Path(cwd).absolute()), session)
    except OSError as error:
        raise DietError(f"The command was not run, as its output has no place: {error}") from error
    size, end, problem = 0, b"", None
    children: list[subprocess.Popen[bytes]] = []
    # A pipe, not the file itself: `echo > /dev/stderr` would open a file anew and empty it.
    reading, writing = os.pipe()
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor)
        stack.callback(os.close, reading)
        early = stack.enter_context(_passing_signals(children)) if passes_signals else []
        try:
            # Descriptors stay open for the command, as make's job server needs.
            child = subprocess.Popen(
                command, cwd=cwd, stdout=writing, stderr=writing, close_fds=False
            )
        except OSError:
            path.unlink()
            raise
        finally:
            os.close(writing)
        children.append(child)
        stack.callback(child.kill)
        for number in early:
            child.send_signal(number)
        for chunk in _chunks(child, reading, descriptor):
            size += len(chunk)
            end = (end + chunk[-limits.max_bytes - 1 :])[-limits.max_bytes - 1 :]
            try:
                while chunk and not problem:
                    chunk = chunk[os.write(descriptor, chunk) :]
            except OSError as error:  # A full disk must not fail the command.
                problem = f"the file is incomplete: {error.strerror}"
        status = child.wait()

    code = f"{128 - status} ({signal.strsignal(-status)})" if status < 0 else status
    facts = [f"exit code: {code}", *filter(None, [problem])]
    return Result(status, path, size, output.summary(facts, path, size, output.tail(end, limits)))


def exit_as(status: int) -> NoReturn:
    """End this process as the command ended: with its exit code, or by its signal."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the command's core.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    raise SystemExit(status if status >= 0 else 128 - status)


def _chunks(child: subprocess.Popen[bytes], pipe: int, log: int) -> Iterator[bytes]:
    """The output until the command ends. A server that it left behind is not waited for."""
    is_running = True
    while is_running:
        is_running = child.poll() is None
        if select.select([pipe], [], [], _POLL_SECONDS if is_running else 0)[0]:
            if not (chunk := os.read(pipe, _CHUNK_BYTES)):
                return
            yield chunk
    # Whatever still holds the pipe would die at its next write if nobody read on.
    quiet = subprocess.DEVNULL
    subprocess.run(["/bin/sh", "-c", "exec 3<&0; cat <&3 &"], stdin=pipe, stdout=log, stderr=quiet)


@contextlib.contextmanager
def _passing_signals(children: list[subprocess.Popen[bytes]]) -> Iterator[list[int]]:
    """Send signals on to `children`. Yields the signals that came before there was one."""
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if not children:
            early.append(number)
        # A terminal's keys have reached the command already, and twice often means "force".
        elif not (number in _FROM_KEYS and _is_in_foreground()):
            children[0].send_signal(number)

    # What `nohup` has us ignore, the command goes on ignoring.
    heeded = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        yield early
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
