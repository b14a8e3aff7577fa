"""Throw-away Redis and RabbitMQ servers on loopback, which can be killed and started again on their data.

As a program, `servers.py redis|rabbitmq` prints the URL of one, and keeps it until its input ends.
"""

import atexit
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

PATIENCE_S = 120

# Another release's directory of scripts can be given here.
RABBITMQ_BIN = Path(os.environ.get("RABBITMQ_BIN", "/usr/lib/rabbitmq/bin"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    """Runs while it is entered."""

    scheme: str

    def __init__(self) -> None:
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{self.scheme}://{self.address}"
        self._cleanup = contextlib.ExitStack()
        # A server has a session of its own, so no signal that ends this process reaches it.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        atexit.register(self._cleanup.close)
        self.dir = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self._cleanup.callback(self.kill)
        with contextlib.ExitStack() as unless_started:
            unless_started.push(self._cleanup)
            self.start()
            unless_started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        self._process = process = self._spawn(*self._command())
        deadline = time.monotonic() + PATIENCE_S
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError(f"{type(self).__name__} did not start:\n{(self.dir / 'output').read_text()[-3000:]}")

    def kill(self) -> None:
        """As `kill -9`."""
        if self._process:
            _kill(self._process)
            self._process = None

    def _command(self) -> tuple[list[str], dict[str, str]]:
        raise NotImplementedError

    def _spawn(self, command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
        with (self.dir / "output").open("ab") as output:
            return subprocess.Popen(
                command,
                cwd=self.dir,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kills the group that it leads."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Redis(Server):
    """Durable, unless `settings` say otherwise."""

    scheme = "redis"

    def __init__(self, *settings: str) -> None:
        super().__init__()
        self._settings = settings

    def cli(self, *words: str, script: str | None = None) -> str:
        command = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), "--no-auth-warning", *words]
        return subprocess.check_output(command, input=script, text=True, timeout=PATIENCE_S).strip()

    def _command(self) -> tuple[list[str], dict[str, str]]:
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.dir)]
        durable = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        return ["redis-server", *place, *durable, *self._settings], {}


class RabbitMQ(Server):
    """With no plugin."""

    scheme = "amqp"

    def __init__(self) -> None:
        super().__init__()
        (self.dir / "rabbitmq.conf").write_text(f"listeners.tcp.1 = {self.address}\n")
        (self.dir / "enabled_plugins").write_text("[].\n")
        (self.dir / "env.conf").touch()
        # Idle schedulers would otherwise spin.
        quiet = "+sbwt none +sbwtdcpu none +sbwtdio none"
        self._environment = {
            "HOME": str(self.dir),
            "LANG": "C.UTF-8",
            "ERL_AFLAGS": f"{quiet} -start_epmd false -kernel inet_dist_use_interface {{127,0,0,1}}",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(self.dir / "env.conf"),
            "RABBITMQ_CONFIG_FILE": str(self.dir / "rabbitmq.conf"),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.dir / "enabled_plugins"),
            "RABBITMQ_LOG_BASE": str(self.dir / "log"),
            "RABBITMQ_MNESIA_BASE": str(self.dir / "data"),
            "RABBITMQ_NODENAME": "tickwire@localhost",
        }
        # One that the broker started would outlive it.
        self._cleanup.callback(_kill, self._spawn(["epmd"], self._environment))

    def ctl(self, *words: str) -> str:
        command = [str(RABBITMQ_BIN / "rabbitmqctl"), "--quiet", *words]
        return subprocess.check_output(command, env=os.environ | self._environment, text=True, timeout=PATIENCE_S)

    def _command(self) -> tuple[list[str], dict[str, str]]:
        return [str(RABBITMQ_BIN / "rabbitmq-server")], self._environment


if __name__ == "__main__":
    with Redis() if sys.argv[1:] == ["redis"] else RabbitMQ() as server:
        print(server.url, flush=True)
        sys.stdin.read()
