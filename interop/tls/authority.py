"""Throw-away certificates, made by the `openssl` command."""

import subprocess
from pathlib import Path

KEYS = {
    "rsa": "rsa:2048",
    "p256": "ec -pkeyopt ec_paramgen_curve:P-256",
    "p384": "ec -pkeyopt ec_paramgen_curve:P-384",
    "ed25519": "ed25519",
}


class Authority:
    """A root, whose files are in `folder`."""

    def __init__(self, folder: Path, name: str = "root") -> None:
        self._folder = folder
        self.cert, self._key = self._make(name, "p256", "-addext", "keyUsage=keyCertSign")

    def issue(self, host: str, kind: str = "p256") -> tuple[str, str]:
        """The files of a certificate for `host`, and of its key."""
        extensions = ("-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=CA:FALSE")
        return self._make(host, kind, "-CA", self.cert, "-CAkey", self._key, *extensions)

    def _make(self, name: str, kind: str, *options: str) -> tuple[str, str]:
        cert, key = (str(self._folder / f"{name}-{kind}.{part}") for part in ("pem", "key"))
        request = ["req", "-x509", "-nodes", "-newkey", *KEYS[kind].split(), "-subj", f"/CN={name}"]
        subprocess.run(["openssl", *request, "-out", cert, "-keyout", key, *options], check=True, capture_output=True)
        return cert, key
