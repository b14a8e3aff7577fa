"""The store on RabbitMQ, through the library and through the command."""

import json
import time
from typing import Any

import on_either
import pika  # type: ignore
from command import Queue, lines, run_rust_tests, wait_until
from on_either import PASSWORD
from servers import RabbitMQ


class OnRabbitMQ(on_either.Cases):
    server: RabbitMQ

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(RabbitMQ())

    def other_client(self) -> Any:
        channel = self.enterContext(pika.BlockingConnection(pika.URLParameters(self.server.url))).channel()
        channel.confirm_delivery()
        return channel

    def declared_queue(self) -> Queue:
        queue = Queue(self.server.url)
        queue.put({"body": ""})
        queue.run("take", "--count", "1")
        return queue

    def test_the_library_passes_its_suite(self) -> None:
        run_rust_tests("rabbitmq", RABBITMQ_URL=self.server.url)

    def test_what_it_cannot_do_is_an_error_and_changes_nothing(self) -> None:
        queue = Queue(self.server.url)
        queue.put({"id": "a", "body": ""})
        self.assertIn("RabbitMQ cannot cancel a task", queue.error("cancel", "a"))
        self.assertIn("RabbitMQ cannot reschedule a task", queue.error("reschedule", "a", "--delay", "1h"))
        self.assertIn("RabbitMQ cannot list waiting tasks", queue.error("list"))
        self.assertEqual(queue.json("stats"), [{"pending": None, "delayed": None, "due": 1, "leased": None, "dead": 0}])

    def test_dead_tasks_are_listed_requeued_and_discarded(self) -> None:
        queue, other = self.declared_queue(), self.other_client()
        for name in "abc":
            headers = {"tickwire-due": 1700000004000, "tickwire-attempts": 20, "tickwire-reason": "no driver"}
            properties = pika.BasicProperties(message_id=name, headers=headers)
            other.basic_publish("", f"tickwire.dead.{queue.name}", b"text", properties)
        dead = {
            "state": "dead",
            "at": "2023-11-14T22:13:24.000Z",
            "attempts": 20,
            "reason": "no driver",
            "body": "text",
        }
        self.assertEqual(queue.json("list", "--state", "dead", "--limit", "1"), [{"id": "a", **dead}])
        self.assertEqual(queue.json("list", "--state", "dead"), [{"id": name, **dead} for name in "abc"])
        self.assertEqual(queue.json("requeue", "b"), [{"requeued": 1, "blocked": 0}])
        self.assertEqual(queue.json("discard", "--all"), [{"discarded": 2}])
        self.assertEqual(queue.json("take", "--idle", "300ms"), [{"id": "b", "body": "text", "attempt": 1}])

    def test_another_client_gets_a_plain_persistent_message(self) -> None:
        queue, other, start = Queue(self.server.url), self.other_client(), time.time()
        queue.put({"id": "a1", "body": "text", "delay": "500ms"})
        _, properties, body = next(other.consume(f"tickwire.queue.{queue.name}", auto_ack=True, inactivity_timeout=60))
        self.assertEqual((properties.message_id, properties.delivery_mode, body), ("a1", 2, b"text"))
        self.assertGreaterEqual(properties.headers["tickwire-due"] / 1000, start + 0.5)

    def test_a_message_that_comes_early_or_has_odd_headers_is_still_delivered_on_time(self) -> None:
        queue, other, due = self.declared_queue(), self.other_client(), time.time() + 1
        nested: dict[str, Any] = {}
        for _ in range(100):
            nested = {"in": nested}
        for body, headers in [(b"bare", None), (b"nested", nested), (b"early", {"tickwire-due": int(due * 1000) + 1})]:
            other.basic_publish("", f"tickwire.queue.{queue.name}", body, pika.BasicProperties(headers=headers))
        taken = [(task["body"], task["attempt"]) for task in queue.json("take", "--count", "3")]
        self.assertEqual(taken, [("bare", 1), ("nested", 1), ("early", 1)])
        self.assertGreaterEqual(time.time(), due)

    def test_a_deleted_queue_is_declared_again_and_clogs_no_other(self) -> None:
        queue, other = Queue(f"{self.server.url}?prefix=clog"), self.other_client()
        with queue.start("put") as put:
            assert put.stdin and put.stdout

            def put_all(count: int, delay: str) -> None:
                assert put.stdin and put.stdout
                put.stdin.write(lines([{"body": delay, "delay": delay}] * count).encode())
                self.assertTrue(all(put.stdout.readline() for _ in range(count)))

            put_all(1, "0s")
            other.queue_delete(f"clog.queue.{queue.name}")
            put_all(100, "300ms")
            wait_until(
                "they are kept", lambda: other.queue_declare("clog.unroutable", True).method.message_count == 100
            )
            put_all(1, "0s")
        with queue.start("take") as take:
            assert take.stdout
            self.assertEqual(json.loads(take.stdout.readline())["body"], "0s")
            other.queue_delete(f"clog.queue.{queue.name}")
            queue.put({"body": "after"})
            self.assertEqual(json.loads(take.stdout.readline())["body"], "after")

    def test_a_queue_with_other_settings_is_an_error(self) -> None:
        queue = Queue(self.server.url)
        self.other_client().queue_declare(f"tickwire.queue.{queue.name}", durable=True)
        for word in ("put", "take"):
            self.assertIn("406 PRECONDITION_FAILED", queue.error(word, stdin=lines([{"body": ""}])))

    def test_passwords_and_virtual_hosts_are_checked(self) -> None:
        self.assert_refused(f"amqp://guest:{PASSWORD}@{self.server.address}", "wrong user or password")
        self.assert_refused(f"{self.server.url}/a%2Fb", "vhost a/b not found")
        self.server.ctl("add_vhost", "a/b")
        self.server.ctl("set_permissions", "--vhost", "a/b", "guest", *[r"^(tickwire\.|amq\.default$)"] * 3)
        queue = Queue(f"amqp://guest:guest@{self.server.address}/a%2Fb")
        queue.put({"body": ""}, {"body": "", "delay": "200ms"})
        self.assertEqual(Queue(f"{self.server.url}/%2F", queue.name).json("stats")[0]["due"], 0)
        self.assertEqual(len(queue.json("take", "--count", "2")), 2)
        self.assert_refused(f"{self.server.url}/a%2Fb?prefix=other", "403 ACCESS_REFUSED")

    def test_the_missing_plugin_is_named(self) -> None:
        store = f"{self.server.url}?mode=x-delayed-message&exchange=delays"
        self.assert_refused(store, "the rabbitmq_delayed_message_exchange plugin is missing")
