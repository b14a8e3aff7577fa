"""The programs that take part: our examples, and Curator."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from servers import JAVA, PATIENCE_S, class_path, eventually

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent.parent / "target" / "debug" / "examples"
CURATOR_PARTS = ("client", "framework", "recipes", "x-discovery")
CURATOR_JARS = (*(f"curator-{part}" for part in CURATOR_PARTS), "guava", "zookeeper", "slf4j-nop")


class Program:
    """A running program, and the lines that it has printed."""

    def __init__(self, process: subprocess.Popen[str], log: Path) -> None:
        self.log = log
        self.process = process
        self.lines: list[str] = []
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            self.lines.append(line.strip())

    @property
    def address(self) -> str:
        """Where a `kv_server` listens."""
        self._await("the server listens", lambda: bool(self.lines))
        return self.lines[0].removeprefix("listening on ")

    def lists(self) -> list[list[str]]:
        """Each list of members that a subscriber has printed."""
        return [sorted(line.strip("[]").split()) for line in self.lines]

    def expect(self, *members: str) -> None:
        self._await(f"the members are {members}", lambda: self.lists()[-1:] == [sorted(members)])

    def _await(self, what: str, condition: Callable[[], bool]) -> None:
        with suppress(TimeoutError):
            eventually(what, lambda: condition() or not self.reader.is_alive())
        if not condition():
            raise AssertionError(f"waited in vain until {what}; it printed {self.lines}\n{self.log.read_text()}")


@contextmanager
def _started(*command: str | Path) -> Iterator[Program]:
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        program = Program(process, Path(log.name))
        try:
            yield program
        finally:
            process.kill()
            program.reader.join()


@contextmanager
def kv_server(hosts: str, path: str, *flags: str) -> Iterator[Program]:
    with _started(EXAMPLES / "kv_server", "127.0.0.1:0", "--zookeeper", hosts, "--path", path, *flags) as program:
        yield program


@contextmanager
def members(hosts: str, path: str) -> Iterator[Program]:
    with _started(EXAMPLES / "members", hosts, path) as program:
        yield program


@contextmanager
def curator(hosts: str, path: str, port: int) -> Iterator[Program]:
    """Registers 127.0.0.1:`port` and a disabled instance, and prints the members that it sees."""
    source = HERE / "Registrar.java"
    with _started(*JAVA, "-cp", class_path(*CURATOR_JARS), source, hosts, path, str(port)) as program:
        yield program


def run(example: str, *args: str, digest: str | None = None) -> subprocess.CompletedProcess[str]:
    environment = os.environ | ({"ZOOKEEPER_DIGEST": digest} if digest else {})
    command = [str(EXAMPLES / example), *args]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
