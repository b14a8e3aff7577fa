"""Durable puts: each round fills a new store on the same disk, with 100 puts in flight."""

import json
import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .probes import Entry, Round, Sample
from .processes import PATIENCE_S, BenchError, cores, start
from .programs import BENCH, Command, Debian

IN_FLIGHT = 100
BODY_BYTES = 100
HOUR_MS = 3_600_000


@dataclass(frozen=True)
class DurablePuts:
    """Times a producer's whole process. Ours hold their store and have both cores; Redis and its client have one each."""

    puts: int

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        with _scratch() as inputs:
            if isinstance(entry.program, Command):
                self._write_lines(inputs / "lines")

            def run_round(_seconds: float) -> Sample:
                with _scratch() as scratch:
                    match entry.program:
                        case Debian():
                            seconds = self._redis(entry, scratch)
                        case Command():
                            seconds = self._command(entry, inputs / "lines", scratch)
                        case _:
                            seconds = _timed([*entry.command(), str(scratch), str(self.puts)])
                return Sample(self.puts / seconds)

            yield run_round

    def _write_lines(self, path: Path) -> None:
        draw = random.Random(1)
        with path.open("w") as lines:
            for n in range(self.puts):
                delay = f"{draw.randrange(HOUR_MS, 2 * HOUR_MS)}ms"
                print(json.dumps({"id": f"task-{n}", "delay": delay, "body": f"{n:0{BODY_BYTES}}"}), file=lines)

    def _command(self, entry: Entry, lines: Path, scratch: Path) -> float:
        command = [*entry.command(), "--store", str(scratch / "store"), "put", "--queue=q", f"--in-flight={IN_FLIGHT}"]
        with lines.open() as stdin, (scratch / "ids").open("w") as stdout:
            seconds = _timed(command, stdin.fileno(), stdout.fileno())
        if (scratch / "ids").read_text().split() != [f"task-{n}" for n in range(self.puts)]:
            raise BenchError("the command did not print each id")
        return seconds

    def _redis(self, entry: Entry, scratch: Path) -> float:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        settings = {"bind": "127.0.0.1", "port": port, "dir": str(scratch), "save": "", "appendonly": "yes"}
        settings |= {"appendfsync": "always", "auto-aof-rewrite-percentage": "0"}
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        with start([*entry.command(), *options], cores()[0]) as server:
            while "Ready to accept connections" not in server.read_line():
                pass
            # Each mark becomes twelve random digits.
            member = "__rand_int__" * 2 + "x" * (BODY_BYTES - 24)
            load = ["redis-benchmark", "-p", port, "-q", "-c", "1", "-P", str(IN_FLIGHT), "-n", str(self.puts)]
            zadd = ["-r", str(HOUR_MS), "ZADD", "q", "__rand_int__", member]
            seconds = _timed(["taskset", "--cpu-list", str(cores()[1]), *load, *zadd])
            count = int(subprocess.check_output(["redis-cli", "-p", port, "ZCARD", "q"], timeout=PATIENCE_S))
        if count < 0.999 * self.puts:
            raise BenchError(f"Redis holds {count} of {self.puts} members")
        return seconds


@contextmanager
def _scratch() -> Iterator[Path]:
    """Not under /tmp, which may be memory."""
    with tempfile.TemporaryDirectory(dir=BENCH / "target") as path:
        yield Path(path)


def _timed(command: list[str], stdin: int = subprocess.DEVNULL, stdout: int = subprocess.DEVNULL) -> float:
    # `timeout` the program, since Python's own would poll for the end.
    began = time.perf_counter()
    subprocess.run(["timeout", str(PATIENCE_S), *command], stdin=stdin, stdout=stdout, check=True)
    return time.perf_counter() - began
