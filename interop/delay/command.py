"""Running the `tickwire-delay` command and the Rust tests."""

import contextlib
import json
import os
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from servers import PATIENCE_S

Json = dict[str, Any]


def lines(tasks: Iterable[Json]) -> str:
    return "".join(f"{json.dumps(task)}\n" for task in tasks)


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.02)


def run_rust_tests(module: str, **environment: str) -> None:
    command = [os.environ["SERVER_TESTS"], f"{module}::", "--test-threads=8"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "ok. 0 passed" not in done.stdout, done.stdout + done.stderr
    print(f"{module}: {done.stdout.strip().splitlines()[-1]}")


class Queue:
    """The command, on one queue. By default that is a new one."""

    def __init__(self, store: str, name: str | None = None) -> None:
        self.name = name or uuid.uuid4().hex
        self._command = [os.environ["TICKWIRE_DELAY"], "--store", store, "--queue", self.name]

    def run(self, *words: str, stdin: str = "") -> list[str]:
        """Its lines of output. It must succeed."""
        done = self._run(words, stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def json(self, *words: str) -> list[Json]:
        return [json.loads(line) for line in self.run(*words)]

    def put(self, *tasks: Json) -> list[str]:
        return self.run("put", stdin=lines(tasks))

    def error(self, *words: str, stdin: str = "") -> str:
        """All that it prints. It must fail, and not by a panic."""
        done = self._run(words, stdin)
        assert done.returncode == 1, done
        return done.stdout + done.stderr

    @contextlib.contextmanager
    def start(self, *words: str) -> Iterator["subprocess.Popen[bytes]"]:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [*self._command, *words], bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def _run(self, words: Iterable[str], stdin: str) -> "subprocess.CompletedProcess[str]":
        command = [*self._command, *words]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
