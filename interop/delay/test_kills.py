"""No acknowledged task is lost, and none is early, when a process is killed in mid-stream."""

import contextlib
import json
import subprocess
import threading
import time
import unittest
from collections.abc import Iterator
from datetime import UTC, datetime

from command import Queue, lines, wait_until
from servers import PATIENCE_S, RabbitMQ, Redis, Server

# What `take` can have in hand.
BATCH = 256


class Output:
    """The whole lines that a process has printed so far, and when."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.lines: list[tuple[str, float]] = []
        self._process = process
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with open(self._process.stdout.fileno(), closefd=False) as output:
            self.lines.extend((line.strip(), time.time()) for line in output if line.endswith("\n"))

    def kill(self) -> None:
        self._process.kill()
        self._reader.join()

    def ids_put(self) -> set[str]:
        return {line for line, _ in self.lines[:]}

    def ids_taken(self) -> list[str]:
        tasks = [(json.loads(line), arrival) for line, arrival in self.lines[:]]
        assert all(float(task["body"]) <= arrival for task, arrival in tasks), "a task came early"
        return [task["id"] for task, _ in tasks]


@contextlib.contextmanager
def running(queue: Queue, *words: str, feed: int = 0) -> Iterator[Output]:
    """The command, with a stream of `feed` tasks for its input. Each is due within 1.5 s, as its body says."""

    def write() -> None:
        assert process.stdin
        with contextlib.suppress(BrokenPipeError), process.stdin:
            for number in range(feed):
                due = round(time.time() + number % 16 / 10, 3)
                at = datetime.fromtimestamp(due, UTC).isoformat()
                process.stdin.write(lines([{"id": f"t{number}", "at": at, "body": str(due)}]).encode())
                time.sleep(0.0005)

    with queue.start(*words) as process:
        output, writer = Output(process), threading.Thread(target=write)
        writer.start()
        try:
            yield output
        finally:
            output.kill()
            writer.join()


class Either:
    """Not a test case itself, so that it is not run with no server."""

    server: Server
    is_exact: bool

    def queue(self) -> Queue:
        return Queue(f"{self.server.url}?timeout={PATIENCE_S}s")

    def count(self, killed: str, put: set[str], taken: list[str]) -> int:
        repeats = len(taken) - len(set(taken))
        lost = len(put - set(taken))
        print(f"{self.server.scheme}, {killed} killed: {len(put)} put, {lost} lost, {repeats} repeated")
        assert lost == 0
        return repeats

    def test_the_producer_is_killed(self) -> None:
        queue = self.queue()
        with running(queue, "put", feed=100_000) as producer:
            wait_until("it is under way", lambda: len(producer.lines) >= 1000)
        with running(queue, "take") as worker:
            wait_until("all have come", lambda: producer.ids_put() <= set(worker.ids_taken()))
        assert self.count("producer", producer.ids_put(), worker.ids_taken()) == 0

    def test_the_worker_is_killed(self) -> None:
        queue, taken, kills = self.queue(), [], 4
        with running(queue, "put", feed=2000) as producer:
            for _ in range(kills):
                with running(queue, "take", "--lease", "2s") as worker:
                    wait_until("it is under way", lambda: len(worker.lines) >= 50)
                taken += worker.ids_taken()
            with running(queue, "take") as worker:
                wait_until("all have come", lambda: len({*taken, *worker.ids_taken()}) == 2000)
            wait_until("all were acknowledged", lambda: len(producer.lines) == 2000)
        assert self.count("worker", producer.ids_put(), taken + worker.ids_taken()) <= kills * BATCH

    def test_the_server_is_killed(self) -> None:
        queue = self.queue()
        with running(queue, "put", feed=4000) as producer, running(queue, "take") as worker:
            wait_until("both are under way", lambda: len(producer.lines) >= 1000 and len(worker.lines) >= 100)
            self.server.kill()
            assert len(worker.lines) < 4000, "the stream had ended"
            self.server.start()
            wait_until("all were acknowledged", lambda: len(producer.lines) == 4000)
            wait_until("all have come", lambda: len(set(worker.ids_taken())) == 4000)
        assert self.count("server", producer.ids_put(), worker.ids_taken()) == 0 or not self.is_exact


class OnRedis(Either, unittest.TestCase):
    is_exact = True

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(Redis())


class OnRabbitMQ(Either, unittest.TestCase):
    server: RabbitMQ
    is_exact = False

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(RabbitMQ())

    # It is here because it stops the whole broker, as a kill does.
    def test_a_blocked_broker_holds_puts_up_and_can_be_drained(self) -> None:
        queue = self.queue()
        ids = queue.put(*[{"body": ""}] * 10)
        self.server.ctl("set_vm_memory_high_watermark", "absolute", "1")
        with running(self.queue(), "put", "--in-flight=1", feed=5) as patient:
            try:
                # The broker blocks a connection only once it has published.
                hasty = Queue(f"{self.server.url}?timeout=3s")
                error = hasty.error("put", "--in-flight=1", stdin=lines([{"body": ""}] * 5))
                self.assertIn("the broker has blocked publishers (low on memory)", error)
                self.assertEqual([task["id"] for task in queue.json("take", "--idle", "300ms")], ids)
                self.assertLess(len(patient.lines), 5)
            finally:
                self.server.ctl("set_vm_memory_high_watermark", "0.6")
            wait_until("the puts have gone through", lambda: len(patient.lines) == 5)
