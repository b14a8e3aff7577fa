"""What the command must do on either server."""

import json
import socket
import time
import unittest
from datetime import UTC, datetime

from command import Queue, lines
from servers import Server

PASSWORD = "hunter2"


class Cases(unittest.TestCase):
    server: Server

    def assert_refused(self, store: str, cause: str) -> None:
        error = Queue(store).error("put", stdin=lines([{"body": ""}]))
        self.assertIn(cause, error)
        self.assertNotIn(PASSWORD, error)

    def test_put_prints_ids_and_take_prints_tasks_once_they_are_due(self) -> None:
        queue, start = Queue(self.server.url), time.time()
        at = datetime.fromtimestamp(start + 1, UTC).isoformat()
        ids = queue.put({"id": "a1", "delay": "3s", "body": "text"}, {"id": "a2", "at": at, "body": "张三"})
        self.assertEqual(ids, ["a1", "a2"])
        self.assertEqual(queue.json("take", "--count", "1"), [{"id": "a2", "body": "张三", "attempt": 1}])
        self.assertGreaterEqual(time.time(), start + 1)
        self.assertEqual(queue.json("take", "--count", "1"), [{"id": "a1", "body": "text", "attempt": 1}])
        self.assertGreaterEqual(time.time(), start + 3)
        self.assertEqual(queue.json("take", "--idle", "300ms"), [])

    def test_take_leaves_what_it_was_not_asked_for_as_it_was(self) -> None:
        queue = Queue(self.server.url)
        ids = queue.put(*({"id": f"t{n}", "body": ""} for n in range(700)))
        taken = [task for count in ("1", "2", "300") for task in queue.json("take", "--count", count)]
        taken += queue.json("take", "--idle", "300ms")
        self.assertEqual([(task["id"], task["attempt"]) for task in taken], [(name, 1) for name in ids])

    def test_a_bad_line_or_an_oversized_body_is_named_and_earlier_lines_stay_put(self) -> None:
        for bad, cause in [("{", "EOF"), (json.dumps({"body": "x" * (2**20 + 1)}), "the limit is 1048576")]:
            queue = Queue(self.server.url)
            error = queue.error("put", stdin=lines([{"id": "fine", "body": ""}]) + bad)
            self.assertRegex(error, f"^fine\n.*line 2: .*{cause}")
            self.assertEqual(queue.json("take", "--count", "1")[0]["id"], "fine")

    def test_long_names_that_differ_only_at_the_end_are_different_queues(self) -> None:
        queues = [Queue(self.server.url, "张.#" * 50 + end) for end in ("{a}", "{b}")]
        for queue in queues:
            queue.put({"body": queue.name, "delay": "100ms"})
        for queue in queues:
            self.assertEqual(queue.json("take", "--count", "1")[0]["body"], queue.name)
            self.assertEqual(queue.json("take", "--idle", "200ms"), [])

    def test_prefixes_keep_stores_apart(self) -> None:
        ours = Queue(f"{self.server.url}?prefix=shop")
        ours.put({"id": "a", "body": "", "delay": "100ms"})
        self.assertEqual(Queue(self.server.url, ours.name).json("take", "--idle", "400ms"), [])
        self.assertEqual(ours.json("take", "--count", "1")[0]["id"], "a")

    def test_a_server_that_is_not_there_or_says_nothing_is_an_error(self) -> None:
        with socket.socket() as nobody:
            nobody.bind(("127.0.0.1", 0))
            store = f"{self.server.scheme}://me:{PASSWORD}@127.0.0.1:{nobody.getsockname()[1]}"
            self.assert_refused(store, "Connection refused")
            nobody.listen()
            self.assertRegex(Queue(f"{store}?timeout=1s").error("stats"), "cannot open .* (timed out|silent)")

    def test_an_unknown_option_is_an_error(self) -> None:
        self.assert_refused(f"{self.server.url}?pasword={PASSWORD}", 'unknown option "pasword"')
