"""Child processes, pinned to cores and never waited on without a limit."""

import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PATIENCE_S = 120


class BenchError(Exception):
    """A contestant did not do its work."""


def cores() -> tuple[int, int]:
    """The core for the program under test, and the core for its load."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise BenchError("the benchmarks need two cores")
    return allowed[-1], allowed[0]


class Child:
    """A running program that talks in lines."""

    def __init__(self, process: subprocess.Popen[bytes], name: str) -> None:
        self._process = process
        self._name = name
        self.pid = process.pid

    def write_line(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{line}\n".encode())

    def read_line(self, due_in_s: float = 0) -> str:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], due_in_s + PATIENCE_S)[0]:
            raise BenchError(f"{self._name} printed nothing for {PATIENCE_S} s")
        if line := self._process.stdout.readline():
            return line.decode()
        raise BenchError(f"{self._name} ended with status {self._process.wait()} and no result")

    def last_line(self, due_in_s: float = 0) -> str:
        """The one line of a program that then exits, and must succeed."""
        line = self.read_line(due_in_s)
        if status := self._process.wait(PATIENCE_S):
            raise BenchError(f"{self._name} ended with status {status}")
        return line

    def cpu_seconds(self) -> float:
        """User and kernel time of all live threads."""
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def start(command: list[str], *on_cores: int) -> Iterator[Child]:
    """Runs a command on the given cores, and kills it on the way out."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, on_cores)), *command]
    with subprocess.Popen(pinned, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Child(process, Path(command[0]).name)
        finally:
            process.kill()
