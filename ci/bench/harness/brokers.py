"""Puts and takes on Redis and RabbitMQ. Each contestant has a server of its own, and shares both cores with it."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .probes import Entry, Round, Sample
from .processes import BenchError, cores, start
from .programs import ROOT


@dataclass(frozen=True)
class OnServer:
    """Runs a client that times itself on a new queue."""

    server: str

    @contextmanager
    def ready(self, entry: Entry) -> Iterator[Round]:
        subprocess.run([ROOT / "ci" / "install", f"{self.server}-server"], check=True, stdout=sys.stderr)
        launcher = [sys.executable, "-B", str(ROOT / "interop" / "delay" / "servers.py"), self.server]
        with subprocess.Popen(launcher, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            if not (url := server.stdout.readline().strip()):
                raise BenchError(f"{self.server} did not start")

            def run_round(_seconds: float) -> Sample:
                with start([*entry.command(), url], *cores()) as client:
                    return Sample(json.loads(client.last_line())["units_per_s"])

            yield run_round
