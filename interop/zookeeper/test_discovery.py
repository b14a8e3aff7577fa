"""Our servers and subscribers beside kazoo's and Curator's, on real ZooKeeper."""

import json
import logging
import signal
import time
import unittest
from contextlib import ExitStack

from kazoo.client import KazooClient  # type: ignore[import-not-found]
from kazoo.security import make_digest_acl  # type: ignore[import-not-found]
from programs import curator, kv_server, members, run
from servers import PATIENCE_S, Server, eventually, running

logging.getLogger("kazoo").setLevel(logging.CRITICAL)


class OnServers(unittest.TestCase):
    count = 1
    servers: list[Server]
    hosts: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.servers = cls.enterClassContext(running(cls.count, together=cls.count > 1))
        cls.hosts = ",".join(server.address for server in cls.servers)

    def setUp(self) -> None:
        self.path = f"/services/{self._testMethodName}"
        self.flags = ("--zookeeper", self.hosts, "--path", self.path)
        self.kazoo = KazooClient(self.hosts)
        self.kazoo.start(PATIENCE_S)
        self.addCleanup(self.kazoo.close)
        self.addCleanup(self.kazoo.stop)

    def nodes(self) -> list[str]:
        self.kazoo.retry(self.kazoo.sync, self.path)
        return sorted(self.kazoo.retry(self.kazoo.get_children, self.path))

    def check_curator_both_ways(self) -> None:
        ours = self.enterContext(kv_server(self.hosts, self.path, "--registry", "curator"))
        # A server that only Curator knows of.
        theirs = self.enterContext(kv_server(self.hosts, "/elsewhere"))
        subscriber = self.enterContext(members(self.hosts, self.path))
        registrar = self.enterContext(curator(self.hosts, self.path, int(theirs.address.split(":")[1])))
        for view in (registrar, subscriber):
            view.expect(ours.address, theirs.address)

        ours.process.terminate()
        for view in (registrar, subscriber):
            view.expect(theirs.address)
        self.assertEqual(ours.process.wait(PATIENCE_S), 0)
        run("kv_client", *self.flags, "set", "张三", "found")
        self.assertEqual(run("kv_client", theirs.address, "get", "张三").stdout, "found\n")

    def check_kazoo_both_ways(self) -> None:
        subscriber = self.enterContext(members(self.hosts, self.path))
        subscriber.expect()
        ours = self.enterContext(kv_server(self.hosts, self.path, "--registry", "serverset"))
        subscriber.expect(ours.address)
        self.assertEqual(self.nodes(), ["member_0000000000"])
        data, stat = self.kazoo.get(f"{self.path}/member_0000000000")
        endpoint = {"host": "127.0.0.1", "port": int(ours.address.split(":")[1])}
        self.assertEqual(json.loads(data), {"serviceEndpoint": endpoint, "additionalEndpoints": {}, "status": "ALIVE"})
        self.assertNotEqual(stat.ephemeralOwner, 0)

        def member(status: str) -> bytes:
            return json.dumps({"serviceEndpoint": {"host": "127.0.0.1", "port": 1}, "status": status}).encode()

        self.kazoo.create(f"{self.path}/null", None)
        self.kazoo.create(f"{self.path}/rubbish", b"\xff{")
        theirs = self.kazoo.create(f"{self.path}/member_", member("ALIVE"), ephemeral=True, sequence=True)
        subscriber.expect(ours.address, "127.0.0.1:1")
        self.kazoo.set(theirs, member("STOPPING"))
        subscriber.expect(ours.address)
        self.assertEqual(run("kv_client", *self.flags, "set", "a", "1").stdout, "true\n")

    def check_a_paused_server(self) -> None:
        with ExitStack() as stack:
            subscriber = stack.enter_context(members(self.hosts, self.path))
            paused = [
                stack.enter_context(kv_server(self.hosts, self.path, "--registry", it, "--session-timeout", "2000"))
                for it in ("curator", "serverset")
            ]
            addresses = [server.address for server in paused]
            subscriber.expect(*addresses)
            old = self.nodes()
            for server in paused:
                server.process.send_signal(signal.SIGSTOP)
            subscriber.expect()
            for server in paused:
                server.process.send_signal(signal.SIGCONT)
            subscriber.expect(*addresses)
            new = self.nodes()
            self.assertEqual((len(new), set(new) & set(old)), (2, set()))


class Alone(OnServers):
    def test_curator(self) -> None:
        self.check_curator_both_ways()

    def test_kazoo(self) -> None:
        self.check_kazoo_both_ways()

    def test_a_paused_server(self) -> None:
        self.check_a_paused_server()

    def test_digests_agree_with_kazoos(self) -> None:
        self.kazoo.ensure_path("/services")
        self.kazoo.create(self.path, acl=[make_digest_acl("ann", "right-secret", all=True)])
        for example, *args in (("kv_server", "127.0.0.1:0"), ("kv_client",)):
            wrong = run(example, *args, *self.flags, digest="ann:wrong-secret")
            self.assertEqual(wrong.returncode, 1)
            self.assertIn('the password of "ann" is wrong', wrong.stderr)
            self.assertNotIn("secret", wrong.stdout + wrong.stderr)
        self.assertIn("has no members", run("kv_client", *self.flags, digest="ann:right-secret").stderr)

    def test_bad_flags(self) -> None:
        for hosts, path, cause in (
            ("127.0.0.1:port", "/kv", "the port is not a number"),
            (self.hosts, "kv", "it does not start with a slash"),
        ):
            for example, *args in (("kv_server", "127.0.0.1:0"), ("kv_client",)):
                outcome = run(example, *args, "--zookeeper", hosts, "--path", path)
                self.assertEqual((outcome.returncode, outcome.stdout), (1, ""))
                self.assertIn(cause, outcome.stderr)


class Ensemble(OnServers):
    """The tests run in order of name, and the last leaves two servers."""

    count = 3

    def leader(self, servers: list[Server]) -> Server:
        modes = ["follower"] * (len(servers) - 1) + ["leader"]
        eventually("there is a leader", lambda: sorted(str(server.mode()) for server in servers) == modes)
        return next(server for server in servers if server.mode() == "leader")

    def test_1_curator(self) -> None:
        self.check_curator_both_ways()

    def test_2_kazoo(self) -> None:
        self.check_kazoo_both_ways()

    def test_3_a_paused_server(self) -> None:
        self.check_a_paused_server()

    def test_4_a_paused_follower(self) -> None:
        """The pause outlasts the sessions of the servers that were using it, unless they move."""
        follower = next(server for server in self.servers if server.mode() == "follower")
        subscriber = self.enterContext(members(self.hosts, self.path))
        ours = [self.enterContext(kv_server(self.hosts, self.path, "--session-timeout", "4000")) for _ in range(6)]
        addresses = [server.address for server in ours]
        subscriber.expect(*addresses)
        nodes = self.nodes()
        follower.process.send_signal(signal.SIGSTOP)
        time.sleep(5)
        follower.process.send_signal(signal.SIGCONT)
        self.leader(self.servers)
        ours[0].process.terminate()
        subscriber.expect(*addresses[1:])
        self.assertEqual(len(self.nodes()), len(nodes) - 1)

    def test_5_a_killed_leader(self) -> None:
        subscriber = self.enterContext(members(self.hosts, self.path))
        survivor = self.enterContext(kv_server(self.hosts, self.path, "--registry", "serverset"))
        subscriber.expect(survivor.address)
        (node,) = self.nodes()
        doomed = self.enterContext(kv_server(self.hosts, self.path, "--session-timeout", "2000"))
        subscriber.expect(survivor.address, doomed.address)
        seen = len(subscriber.lines)

        leader = self.leader(self.servers)
        leader.process.kill()
        doomed.process.kill()
        newcomer = self.enterContext(kv_server(self.hosts, self.path))
        self.leader([server for server in self.servers if server is not leader])
        subscriber.expect(survivor.address, newcomer.address)
        self.assertTrue(all(survivor.address in listed for listed in subscriber.lists()[seen:]))
        self.assertEqual((node in self.nodes(), len(self.nodes())), (True, 2))
        self.assertEqual(run("kv_client", *self.flags, "set", "a", "1").stdout, "true\n")
