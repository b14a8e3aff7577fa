"""`rediss://` and `amqps://`, on servers that speak TLS alone and require a client certificate."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from command import Queue
from servers import RabbitMQ, Redis, Server


class OverTls(unittest.TestCase):
    def setUp(self) -> None:
        # The server and the client show the same certificate.
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cert, self.key = str(folder / "cert.pem"), str(folder / "key.pem")
        self.ca, ca_key = str(folder / "ca.pem"), str(folder / "ca.key")
        request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        leaf = [
            "-addext",
            "subjectAltName=DNS:localhost",
            "-addext",
            "basicConstraints=CA:FALSE",
            "-subj",
            "/CN=localhost",
        ]
        for options in (
            ["-subj", "/CN=root", "-out", self.ca, "-keyout", ca_key],
            [*leaf, "-CA", self.ca, "-CAkey", ca_key, "-out", self.cert, "-keyout", self.key],
        ):
            subprocess.run([*request, *options], check=True, capture_output=True)

    def check(self, server: Server) -> None:
        by_name, by_address = f"{server.scheme}s://localhost:{server.port}", f"{server.scheme}s://{server.address}"
        options = f"ca={self.ca}&cert={self.cert}&key={self.key}"
        queue, body = Queue(f"{by_name}?{options}"), "x" * 200_000
        queue.put({"id": "a", "delay": "200ms", "body": body})
        renamed = Queue(f"{by_address}?{options}&server_name=localhost", queue.name)
        self.assertEqual(renamed.json("take", "--count", "1"), [{"id": "a", "body": body, "attempt": 1}])
        for url, cause in (
            (f"{by_address}?{options}", 'is not for "127.0.0.1"'),
            (by_name, "unknown issuer|no root certificates"),
            # A server that closes with our first request unread can destroy its own alert.
            (f"{by_name}?ca={self.ca}", "requires a client certificate|reset by peer|Broken pipe"),
            (f"{by_name}?cert={self.cert}", "both cert and key"),
            (f"{by_name}?ca={self.ca}.lost", "cannot load .*lost"),
        ):
            self.assertRegex(Queue(url).error("stats"), cause)

    def test_redis(self) -> None:
        files = ("--tls-cert-file", self.cert, "--tls-key-file", self.key, "--tls-ca-cert-file", self.ca)

        class Secure(Redis):
            def _command(self) -> tuple[list[str], dict[str, str]]:
                command, environment = super()._command()
                return [*command, "--port", "0", "--tls-port", str(self.port), *files], environment

        with Secure() as server:
            self.check(server)

    def test_rabbitmq(self) -> None:
        server = RabbitMQ()
        settings = {
            "listeners.tcp": "none",
            "listeners.ssl.1": server.address,
            "ssl_options.certfile": self.cert,
            "ssl_options.keyfile": self.key,
            "ssl_options.cacertfile": self.ca,
            "ssl_options.verify": "verify_peer",
            "ssl_options.fail_if_no_peer_cert": "true",
        }
        (server.dir / "rabbitmq.conf").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        with server:
            self.check(server)
