"""Throw-away ZooKeeper servers on loopback.

As a script it runs a command beside two of them, at $ZOOKEEPER and $UNUSED_ZOOKEEPER.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE_S = 60
# These favour a quick start over a high speed.
JAVA = ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]

SETTINGS = """\
tickTime=200
initLimit=100
syncLimit=15
maxSessionTimeout=40000
maxClientCnxns=0
forceSync=no
clientPortAddress=127.0.0.1
admin.enableServer=false
"""


def class_path(*jars: str) -> str:
    return ":".join(f"/usr/share/java/{jar}.jar" for jar in jars)


def eventually(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.05)


@dataclass
class Server:
    port: int
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def mode(self) -> str | None:
        """Whether it is `standalone`, a `leader` or a `follower`; None while it is not serving."""
        if self.process.poll() is not None:
            raise RuntimeError(f"ZooKeeper has ended:\n{self.log.read_text()[-4000:]}")
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=2) as connection:
                connection.sendall(b"srvr")
                found = re.search(r"^Mode: (\w+)", connection.makefile().read(), re.MULTILINE)
        except OSError:
            return None
        return found[1] if found else None


@contextmanager
def running(count: int, *, together: bool) -> Iterator[list[Server]]:
    """`count` servers that are serving, as one ensemble or each alone."""
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = _free_ports(3 * count)
        peers = [f"server.{n + 1}=127.0.0.1:{ports[count + n]}:{ports[2 * count + n]}\n" for n in range(count)]
        servers = [
            stack.enter_context(_started(root / str(n + 1), ports[n], "".join(peers) if together else ""))
            for n in range(count)
        ]
        eventually("every server is serving", lambda: all(server.mode() for server in servers))
        yield servers


@contextmanager
def _started(home: Path, port: int, peers: str) -> Iterator[Server]:
    home.mkdir()
    (home / "myid").write_text(home.name)
    (home / "zoo.cfg").write_text(f"{SETTINGS}dataDir={home}\nclientPort={port}\n{peers}")
    command = [*JAVA, "-Dzookeeper.jmx.log4j.disable=true", "-cp", class_path("zookeeper", "slf4j-simple")]
    command += ["org.apache.zookeeper.server.quorum.QuorumPeerMain", str(home / "zoo.cfg")]
    with (home / "log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield Server(port, process, home / "log")
        finally:
            process.kill()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


if __name__ == "__main__":
    # Leaving by an exception stops the servers too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with running(2, together=False) as (usual, unused):
        addresses = {"ZOOKEEPER": usual.address, "UNUSED_ZOOKEEPER": unused.address}
        status = subprocess.run(sys.argv[1:], env=os.environ | addresses, check=False).returncode
    sys.exit(status)
