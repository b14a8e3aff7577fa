"""The store on Redis, through the library and through the command."""

import json
from pathlib import Path

import on_either
from command import Queue, lines, run_rust_tests, wait_until
from on_either import PASSWORD
from servers import Redis, free_port


class OnRedis(on_either.Cases):
    server: Redis

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(Redis())

    def test_the_library_passes_its_suite(self) -> None:
        run_rust_tests("redis", REDIS_URL=self.server.url)

    def test_the_embedded_log_passes_the_same_suite(self) -> None:
        run_rust_tests("embedded")

    def test_pending_tasks_are_listed_counted_cancelled_and_rescheduled(self) -> None:
        queue = Queue(self.server.url)
        queue.put(*({"id": name, "body": name, "at": "2999-01-01T00:00:00Z"} for name in "abca"))
        self.assertEqual(queue.json("stats"), [{"pending": 3, "delayed": 3, "due": 0, "leased": 0, "dead": 0}])
        self.assertEqual(queue.run("cancel", "a"), ["a"])
        self.assertIn('no pending task has the id "a"', queue.error("cancel", "a"))
        self.assertEqual(queue.run("reschedule", "c", "--delay", "100ms"), ["c"])
        self.assertEqual(queue.json("take", "--count", "1"), [{"id": "c", "body": "c", "attempt": 1}])
        left = {"id": "b", "state": "waiting", "at": "2999-01-01T00:00:00.000Z", "attempts": 0, "body": "b"}
        self.assertEqual(queue.json("list"), [left])

    def test_keys_of_format_1_are_read_and_their_dead_requeued_or_discarded(self) -> None:
        self.server.cli(script=Path("format-1.redis").read_text())
        queue = Queue(self.server.url, "old {q}")
        dead = [(task["id"], task["attempts"], task["reason"]) for task in queue.json("list", "--state", "dead")]
        self.assertEqual(dead, [("lost", 20, "no driver"), ("junk", 1, "")])
        self.assertEqual(queue.json("requeue", "lost"), [{"requeued": 1, "blocked": 0}])
        self.assertEqual(queue.json("discard", "--all"), [{"discarded": 1}])
        taken = [tuple(task.values()) for task in queue.json("take", "--count", "4")]
        self.assertEqual(taken, [("fresh", "one", 1), ("retried", "two", 5), ("held", "three", 2), ("lost", "four", 1)])
        self.assertEqual([key for key in self.server.cli("KEYS", "*{old%20*").split() if ":call:" not in key], [])

    def test_a_newer_format_is_refused_and_left_as_it_is(self) -> None:
        queue = Queue(self.server.url)
        queue.put({"id": "a", "body": ""})
        self.server.cli("HSET", f"tickwire:{{{queue.name}}}:meta", "format", "2")
        changes = self.server.cli("INFO", "persistence").partition("rdb_changes")[2].split()[0]
        for words in (["put"], ["take"], ["list"], ["stats"], ["cancel", "a"], ["requeue", "--all"]):
            error = queue.error(*words, stdin=lines([{"body": ""}]))
            self.assertIn("have format 2, and this version reads only format 1", error)
        self.assertIn(f"rdb_changes{changes}", self.server.cli("INFO", "persistence").split())

    def test_databases_are_kept_apart(self) -> None:
        queue = Queue(f"{self.server.url}/3")
        queue.put({"body": ""})
        self.assertEqual(queue.json("stats")[0]["pending"], 1)
        self.assertEqual(Queue(self.server.url, queue.name).json("stats")[0]["pending"], 0)
        self.assert_refused(f"{self.server.url}/99", "DB index is out of range")
        self.assert_refused(f"{self.server.url}/orders", "database number")

    def test_a_flushed_script_is_sent_again(self) -> None:
        queue = Queue(self.server.url)
        with queue.start("put") as put:
            assert put.stdin and put.stdout
            for name in ("a", "b"):
                put.stdin.write(lines([{"id": name, "body": ""}]).encode())
                self.assertEqual(put.stdout.readline().decode(), f"{name}\n")
                self.server.cli("SCRIPT", "FLUSH")

    def test_a_server_that_can_lose_tasks_is_refused_unless_the_url_accepts_that(self) -> None:
        for settings, cause in [
            ("--appendonly no", "appendonly is no, and must be yes"),
            ("--appendfsync everysec", "appendfsync is everysec, and must be always"),
            ("--no-appendfsync-on-rewrite yes", "no-appendfsync-on-rewrite is yes"),
            ("--maxmemory 1gb --maxmemory-policy allkeys-lru", "it can evict tasks"),
            ("--rename-command CONFIG HIDDEN", "it will not say whether it is durable"),
        ]:
            with self.subTest(settings), Redis(*settings.split()) as server:
                self.assert_refused(server.url, cause)
                self.assertEqual(server.cli("DBSIZE"), "0")
                self.assertEqual(Queue(f"{server.url}?durability=unchecked").put({"id": "a", "body": ""}), ["a"])

    def test_a_replica_is_refused(self) -> None:
        with Redis("--replicaof", "127.0.0.1", str(self.server.port)) as replica:
            self.assert_refused(replica.url, "it is a replica")

    def test_passwords_are_checked_and_never_shown(self) -> None:
        self.assert_refused(f"redis://:{PASSWORD}@{self.server.address}", "the server has none")
        with Redis("--requirepass", "p@ss/word") as server:
            self.assert_refused(server.url, "it needs a password")
            self.assert_refused(f"redis://:{PASSWORD}@{server.address}", "wrong user or password")
            self.assert_refused(f"redis://nobody:{PASSWORD}@{server.address}", "wrong user or password")
            self.assertEqual(Queue(f"redis://:p%40ss%2Fword@{server.address}").put({"id": "a", "body": ""}), ["a"])
        # Its reply to an unknown command repeats the arguments.
        with Redis("--rename-command", "AUTH", "HIDDEN") as server:
            self.assert_refused(f"redis://:{PASSWORD}@{server.address}", "authentication failed")

    def test_a_user_who_may_not_use_channels_has_the_poll(self) -> None:
        self.server.cli("ACL", "SETUSER", "deaf", "on", ">secret", "~tickwire:*", "resetchannels", "+@all")
        queue = Queue(f"redis://deaf:secret@{self.server.address}?poll=200ms")
        with queue.start("take", "--count", "1") as take:
            wait_until("it has tried to subscribe", lambda: queue.name in self.server.cli("ACL", "LOG"))
            queue.put({"id": "a", "body": ""})
            self.assertEqual(json.loads(take.communicate()[0])["id"], "a")

    def test_a_full_server_refuses_puts_and_can_be_drained(self) -> None:
        with Redis() as server:
            queue = Queue(server.url)
            ids = queue.put(*({"body": "x" * 1000} for _ in range(500)))
            server.cli("CONFIG", "SET", "maxmemory", "1")
            self.assertIn("out of memory (maxmemory)", queue.error("put", stdin=lines([{"body": ""}])))
            self.assertEqual([task["id"] for task in queue.json("take", "--idle", "200ms")], ids)

    def test_a_cluster_takes_all_of_a_queues_keys_in_one_call(self) -> None:
        with Redis("--cluster-enabled", "yes", "--cluster-port", str(free_port())) as server:
            server.cli("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
            for name in ("}", "{}", "a{b}c"):
                queue = Queue(server.url, name)
                self.assertEqual(queue.put({"id": "a", "body": ""}), ["a"])
                self.assertEqual(queue.json("take", "--count", "1")[0]["id"], "a")
