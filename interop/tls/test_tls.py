"""The `echo` and `tls_client` examples against OpenSSL's commands and Python's ssl."""

import contextlib
import os
import random
import socket
import ssl
import subprocess
import tempfile
import unittest
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from authority import KEYS, Authority

PATIENCE_S = 60
ECHO, CLIENT = (str(Path(os.environ["EXAMPLES"], name)) for name in ("echo", "tls_client"))
VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}


@contextlib.contextmanager
def running(*command: str) -> Iterator[tuple[IO[str], IO[str]]]:
    """Its input, and all of its output. It ends by itself if a test hangs."""
    pipe, bounded = subprocess.PIPE, ["timeout", str(PATIENCE_S), *command]
    with subprocess.Popen(bounded, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, bufsize=1) as child:
        assert child.stdin and child.stdout
        try:
            yield child.stdin, child.stdout
        finally:
            child.terminate()


def line_with(text: str, output: IO[str]) -> str:
    return next(line for line in output if text in line).strip()


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.root = Authority(self.folder)


class OurServer(Case):
    def echo(self, cert: str, key: str) -> int:
        _, self.log = self.enterContext(running(ECHO, "127.0.0.1:0", "--cert", cert, "--key", key))
        return int(line_with("listening on", self.log).rpartition(":")[2])

    def connect(self, port: int, context: ssl.SSLContext, session: ssl.SSLSession | None = None) -> ssl.SSLSocket:
        plain = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        secure = context.wrap_socket(plain, server_hostname="localhost", suppress_ragged_eofs=False, session=session)
        return self.enterContext(secure)

    def test_s_client_verifies_each_kind_of_key_and_is_echoed_across_a_key_update(self) -> None:
        for kind in KEYS:
            address = f"127.0.0.1:{self.echo(*self.root.issue('localhost', kind))}"
            checks = ("-CAfile", self.root.cert, "-verify_hostname", "localhost", "-verify_return_error")
            for version in ("-tls1_2", "-tls1_3"):
                command = ("openssl", "s_client", "-brief", "-connect", address, version, *checks)
                with self.subTest(kind=kind, version=version), running(*command) as (keyboard, screen):
                    self.assertEqual(line_with("Verification", screen), "Verification: OK")
                    if version == "-tls1_3":
                        keyboard.write("K\n")
                        line_with("KEYUPDATE", screen)
                    keyboard.write("hello there\n")
                    self.assertEqual(line_with("hello", screen), "hello there")

    def test_python_is_echoed_resumes_its_session_and_gets_close_notify(self) -> None:
        port = self.echo(*self.root.issue("localhost"))
        for name, version in VERSIONS.items():
            context, session = ssl.create_default_context(cafile=self.root.cert), None
            context.maximum_version = version
            for is_resumed in (False, True):
                secure = self.connect(port, context, session)
                self.assertEqual((secure.version(), secure.session_reused), (name, is_resumed))
                with secure.makefile("rb") as replies:
                    for size in (1, 16_384, 16_385, 60_000):
                        secure.sendall(request := random.Random(size).randbytes(size))
                        self.assertEqual(replies.read(size), request)
                session = secure.session
                self.assertEqual(secure.unwrap().recv(1), b"")

    def test_plain_text_and_an_old_version_are_logged_and_others_are_still_served(self) -> None:
        port = self.echo(*self.root.issue("localhost"))
        with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as plain:
            plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
            self.assertEqual(plain.recv(100), b"")
        self.assertIn('plain text, not TLS: "GET /"', self.log.readline())
        with running("openssl", "s_client", "-connect", f"127.0.0.1:{port}", "-tls1_1", "-cipher", "ALL:@SECLEVEL=0"):
            self.assertIn("shares no TLS version or algorithm", self.log.readline())
        secure = self.connect(port, ssl.create_default_context(cafile=self.root.cert))
        secure.sendall(b"x")
        self.assertEqual(secure.recv(1), b"x")

    def test_keys_in_the_older_formats_load_from_files_saved_on_windows(self) -> None:
        for kind in ("rsa", "p256"):
            cert, key = self.root.issue("localhost", kind)
            older = subprocess.check_output(["openssl", "pkey", "-in", key, "-traditional"], text=True)
            for file, text in ((key, older), (cert, Path(cert).read_text())):
                Path(file).write_text(text, encoding="utf-8-sig", newline="\r\n")
            self.connect(self.echo(cert, key), ssl.create_default_context(cafile=self.root.cert))

    def test_a_key_that_does_not_match_stops_the_server(self) -> None:
        cert, key = self.root.issue("localhost")[0], self.root.issue("other", "rsa")[1]
        command = [ECHO, "127.0.0.1:0", "--cert", cert, "--key", key]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("the private key does not match the certificate", done.stderr)


class OurClient(Case):
    def call(self, port: int, *options: str, **environment: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [CLIENT, f"localhost:{port}", *options],
            input="stressed\n",
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )

    def python_server(self, context: ssl.SSLContext, serve: Callable[[ssl.SSLSocket], object]) -> int:
        """Serves one connection."""
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(PATIENCE_S)

        def accept() -> None:
            with context.wrap_socket(listener.accept()[0], server_side=True) as secure:
                secure.recv(100)
                serve(secure)

        self.enterContext(ThreadPoolExecutor()).submit(accept)
        return int(listener.getsockname()[1])

    def context(self, host: str) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.root.cert)
        context.load_cert_chain(*self.root.issue(host))
        return context

    def test_s_server_answers_in_each_version_if_the_systems_roots_hold_its_issuer(self) -> None:
        cert, key = self.root.issue("localhost", "rsa")
        for version in ("1_2", "1_3"):
            command = ("openssl", "s_server", "-accept", "127.0.0.1:0", "-cert", cert, "-key", key, "-rev")
            with running(*command, f"-tls{version}") as (_, screen):
                port = int(line_with("ACCEPT", screen).rpartition(":")[2])
                done = self.call(port, SSL_CERT_FILE=self.root.cert)
                self.assertEqual((done.returncode, done.stdout), (0, "desserts\n"), done.stderr)
                self.assertIn(f"TLSv{version}", done.stderr)
                stranger = self.call(port, SSL_CERT_FILE=Authority(self.folder, "other").cert)
                self.assertIn("has an unknown issuer", stranger.stderr)

    def test_python_sees_the_name_the_protocol_and_the_certificate(self) -> None:
        context, names = self.context("localhost"), []
        context.verify_mode = ssl.CERT_REQUIRED
        context.set_alpn_protocols(["h2"])
        context.sni_callback = lambda _socket, name, _context: names.append(name)

        def describe(secure: ssl.SSLSocket) -> None:
            certificate = secure.getpeercert() or {}
            secure.sendall(f"{names} {secure.selected_alpn_protocol()} {certificate['subjectAltName']}".encode())
            secure.unwrap()

        cert, key = self.root.issue("ann")
        options = ("--ca", self.root.cert, "--cert", cert, "--key", key, "--alpn", "smtp", "--alpn", "h2")
        done = self.call(self.python_server(context, describe), *options)
        self.assertEqual((done.returncode, done.stdout), (0, "['localhost'] h2 (('DNS', 'ann'),)"), done.stderr)

    def test_a_wrong_name_and_a_missing_close_notify_are_errors(self) -> None:
        def hang_up(secure: ssl.SSLSocket) -> None:
            secure.recv(1)
            secure.sendall(b"half")

        for host, words in (("other", 'is not for "localhost"'), ("localhost", "truncated")):
            done = self.call(self.python_server(self.context(host), hang_up), "--ca", self.root.cert)
            self.assertEqual(done.returncode, 1)
            self.assertIn(words, done.stderr)
