"""The ways to take a figure. A probe readies one contestant, and yields a function that runs one round."""

import json
import re
import resource
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import harmonic_mean

from .processes import PATIENCE_S, BenchError, Child, cores, start
from .programs import ZOOKEEPER, Binary, Example, Java, Program

LOAD = Binary("sockets", "load")
KV_SERVER = Example("kv_server")


@dataclass(frozen=True)
class Entry:
    """One contestant in one row."""

    name: str
    program: Program
    args: tuple[str, ...] = ()
    max_rounds: int | None = None

    def command(self) -> list[str]:
        return [*self.program.command(), *self.args]


@dataclass(frozen=True)
class Sample:
    """One round's figure: units a second, or bytes. A server under load also reports the share of its core it used."""

    figure: float
    busy: float | None = None


Round = Callable[[float], Sample]


@dataclass(frozen=True)
class Simulation:
    """Runs a fixed workload on one core, in a fresh process for each seed, and gives the rate over them all."""

    units: int
    seeds: int

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        def run(seed: int) -> float:
            with start([*entry.command(), "--seed", str(seed)], cores()[0]) as child:
                result = json.loads(child.last_line())
            if result["units"] != self.units:
                raise BenchError(f"{entry.name} did {result['units']} units of work, not {self.units}")
            return float(result["units_per_s"])

        def run_round(_seconds: float) -> Sample:
            seeds = 1 if entry.max_rounds == 1 else self.seeds
            return Sample(harmonic_mean([run(seed) for seed in range(1, seeds + 1)]))

        yield run_round


@dataclass(frozen=True)
class Throughput:
    """Keeps a warm server on one core, and loads it from the other."""

    load_args: str
    load: Binary = LOAD

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        with _server(entry) as (server, address):
            command = [*self.load.command(), address, *self.load_args.split()]

            def run_round(seconds: float) -> Sample:
                before = server.cpu_seconds()
                with start([*command, f"--seconds={seconds}"], cores()[1]) as load:
                    result = json.loads(load.last_line(seconds))
                rate = result["units_per_s"]
                return Sample(rate, busy=(server.cpu_seconds() - before) * rate / result["units"])

            _warm_up(entry, run_round, jvm_seconds=10)
            yield run_round


@dataclass(frozen=True)
class Calls:
    """Runs a Thrift client on one core, against the same warm server on the other."""

    callers: int
    size: int

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        with _server(Entry("kv_server", KV_SERVER, ("--model", "nonblocking"))) as (_, address):
            command = [*entry.command(), address, str(self.callers), str(self.size)]

            def run_round(seconds: float) -> Sample:
                with start([*command, str(seconds)], cores()[1]) as client:
                    return Sample(json.loads(client.last_line(seconds))["units_per_s"])

            _warm_up(entry, run_round, jvm_seconds=0)
            yield run_round


@dataclass(frozen=True)
class IdleMemory:
    """Counts what a fresh server grows by for each connection that has echoed 64 B and gone quiet."""

    connections: int

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if limit < self.connections + 100:
            raise BenchError(f"{self.connections} connections do not fit the limit of {limit} open files (ulimit -Hn)")
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        memory = _live_heap if isinstance(entry.program, Java) else _resident

        def run_round(_seconds: float) -> Sample:
            # The server dies first, so the ports left in TIME_WAIT are its own.
            with ExitStack() as held, _server(entry) as (server, address):
                # The first connection pays for buffers that all will share.
                held.enter_context(_used_connection(address))
                before = memory(server.pid)
                for _ in range(self.connections):
                    held.enter_context(_used_connection(address))
                return Sample((memory(server.pid) - before) / self.connections)

        yield run_round


@dataclass(frozen=True)
class InProcess:
    """Keeps a warm process that times itself for as long as it is asked."""

    core_count: int = 1

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        with start(entry.command(), *cores()[: self.core_count]) as child:

            def run_round(seconds: float) -> Sample:
                child.write_line(str(seconds))
                return Sample(json.loads(child.read_line(seconds))["units_per_s"])

            _warm_up(entry, run_round, jvm_seconds=3)
            yield run_round


@dataclass(frozen=True)
class BesideZooKeeper:
    """As `InProcess`, with a fresh server on the other core. Every contestant warms its server alike."""

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        script = [sys.executable, "-B", str(ZOOKEEPER / "servers.py"), "sh", "-c", "echo $ZOOKEEPER; read _; echo"]
        with start(script, cores()[1]) as server:
            try:
                with InProcess().ready(replace(entry, args=(*entry.args, server.read_line().strip()))) as run_round:
                    run_round(4)
                    yield run_round
            finally:
                # A kill would leave the script's servers running.
                server.write_line("")
                server.last_line()


Probe = BesideZooKeeper | Simulation | Throughput | Calls | IdleMemory | InProcess


def _warm_up(entry: Entry, run_round: Round, jvm_seconds: int) -> None:
    """A JVM compiles on the core that it works on, and again after each kind of event that it had not yet seen."""
    for seconds in [0.5] * (2 * jvm_seconds) if isinstance(entry.program, Java) else [0.1]:
        run_round(seconds)


@contextmanager
def _server(entry: Entry) -> Iterator[tuple[Child, str]]:
    with start([*entry.program.command(), "127.0.0.1:0", *entry.args], cores()[0]) as server:
        line = server.read_line()
        if not (listening := re.fullmatch(r"listening on (127\.0\.0\.1:\d+)\n", line)):
            raise BenchError(f"{entry.name} printed {line!r}, not its address")
        yield server, listening[1]


@contextmanager
def _used_connection(address: str) -> Iterator[None]:
    host, port = address.split(":")
    request = bytes(range(64))
    with socket.create_connection((host, int(port)), PATIENCE_S) as connection:
        connection.sendall(request)
        with connection.makefile("rb") as replies:
            if replies.read(len(request)) != request:
                raise BenchError("a reply differs from its request")
        yield


def _resident(pid: int) -> int:
    """Resident heap and stack, with the allocator's overhead."""
    return 1024 * _number_after("Anonymous:", Path(f"/proc/{pid}/smaps_rollup").read_text())


def _live_heap(pid: int) -> int:
    """Live objects after a full collection. A JVM's resident size shows only how its heap was sized."""
    return _number_after(r"Total +\d+", subprocess.check_output(["jcmd", str(pid), "GC.class_histogram"], text=True))


def _number_after(label: str, text: str) -> int:
    if not (found := re.search(rf"^{label} +(\d+)", text, re.MULTILINE)):
        raise BenchError(f"no line starts with {label!r} in:\n{text}")
    return int(found[1])
