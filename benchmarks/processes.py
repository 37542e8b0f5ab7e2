"""What a process and all its descendants use, as Linux's /proc tells it."""

import contextlib
import os
import resource
import threading
from collections.abc import Iterator
from pathlib import Path

from tests.support.server import about


def tree(pid: int) -> list[int]:
    threads = [path.name for path in Path(f"/proc/{pid}/task").glob("*")]
    children = [each for name in threads for each in about(pid, f"task/{name}/children").split()]
    return [pid, *(each for child in children for each in tree(int(child)))]


def cpu_seconds(pid: int) -> float:
    times = [about(each, "stat").rpartition(")")[2].split()[11:15] for each in tree(pid)]
    return sum(int(ticks) for each in times for ticks in each) / os.sysconf("SC_CLK_TCK")


def written_bytes(pid: int) -> int:
    """What was bound for a disk. A file system's own journal is not counted."""
    return _total(tree(pid), "io", "write_bytes")


@contextlib.contextmanager
def sampling_memory(pid: int, every: float = 0.1) -> Iterator[list[int]]:
    """A growing list of the tree's resident bytes. Shared pages count once for each process."""
    done, sizes = threading.Event(), []

    def sample() -> None:
        while not sizes or not done.wait(every):
            # Listing the tree reads a file for each thread, on the cores that are being measured.
            if len(sizes) % 10 == 0:
                members = tree(pid)
            sizes.append(1024 * _total(members, "status", "VmRSS"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield sizes
    finally:
        done.set()
        sampler.join()


def ended_cpu_seconds() -> float:
    """The CPU time of this process's children that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _total(pids: list[int], topic: str, name: str) -> int:
    found = [about(each, topic).partition(f"\n{name}:")[2] for each in pids]
    return sum(int(text.split()[0]) for text in found if text)
