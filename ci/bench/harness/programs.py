"""The programs that take part: how each is installed, built and started."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent.parent
ZOOKEEPER = ROOT / "interop" / "zookeeper"
CLASSES = BENCH / "target" / "netty"
CERTIFICATE, KEY = BENCH / "target" / "cert.pem", BENCH / "target" / "key.pem"
NETTY_PARTS = ("buffer", "codec", "common", "resolver", "transport")
JARS = [f"/usr/share/java/netty-{part}.jar" for part in NETTY_PARTS] + ["/usr/share/java/jctools-core.jar"]
JVM_FLAGS = [
    # A heap of fixed size, touched in advance, with a young generation that holds a pass of a million timers.
    "-Xms2g",
    "-Xmx2g",
    "-Xmn1g",
    "-XX:+AlwaysPreTouch",
    "-XX:+UseTransparentHugePages",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    "-Dio.netty.leakDetection.level=disabled",
    "-Dio.netty.buffer.checkAccessible=false",
    "-Dio.netty.buffer.checkBounds=false",
    "-Dio.netty.allocator.maxCachedBufferCapacity=65536",
    # Netty's faster selector and direct buffers need these.
    "-Dio.netty.tryReflectionSetAccessible=true",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "sun.nio.ch", "jdk.internal.misc")),
]
# Dependencies to a user, but members of the main workspace, which a profile's "*" leaves out, and which cargo
# would build incrementally.
OUR_CRATES = ("tickwire", "tickwire-sim")


@dataclass(frozen=True)
class Example:
    """An example of the main workspace, built as a user would build it."""

    name: str
    debug: bool = False

    def build(self) -> None:
        profile = _dev_profile("*", *OUR_CRATES) if self.debug else []
        _cargo(ROOT, self.debug, "--example", self.name, "--config=build.incremental=false", *profile)

    def command(self) -> list[str]:
        return [str(_outputs(ROOT, self.debug) / "examples" / self.name)]


@dataclass(frozen=True)
class Binary:
    """A binary of this workspace. Each is built alone, or turmoil would switch on tokio's slow test clock for all."""

    package: str
    name: str
    features: str = ""
    debug: bool = False

    def build(self) -> None:
        profile = _dev_profile("*") if self.debug else []
        _cargo(BENCH, self.debug, "--package", self.package, "--bin", self.name, "--features", self.features, *profile)

    def command(self) -> list[str]:
        return [str(_outputs(BENCH, self.debug) / self.name)]


@dataclass(frozen=True)
class Java:
    """A class in netty/."""

    name: str

    def build(self) -> None:
        _install_java()
        source, output = BENCH / "netty" / f"{self.name}.java", CLASSES / f"{self.name}.class"
        if not output.exists() or output.stat().st_mtime < source.stat().st_mtime:
            subprocess.run(["javac", "-Xlint:all,-path", "-cp", ":".join(JARS), "-d", CLASSES, source], check=True)

    def command(self) -> list[str]:
        return ["java", *JVM_FLAGS, "-cp", ":".join([str(CLASSES), *JARS]), self.name]


@dataclass(frozen=True)
class ApacheCodec:
    """The Thrift codec workload on Apache's crate, which needs Apache's compiler."""

    name: str = "thrift-codec-apache"

    def build(self) -> None:
        _install([] if shutil.which("thrift") else ["thrift-compiler"])
        _cargo(BENCH, False, "--manifest-path", "thrift-codec/apache/Cargo.toml")

    def command(self) -> list[str]:
        return [str(_outputs(BENCH, False) / self.name)]


@dataclass(frozen=True)
class Curator:
    """A source file in zookeeper/."""

    name: str

    def build(self) -> None:
        packages = (ZOOKEEPER / "packages.txt").read_text().split()
        subprocess.run([ROOT / "ci" / "install", *packages], check=True, stdout=sys.stderr)

    def command(self) -> list[str]:
        parts = [f"curator-{part}" for part in ("client", "framework", "recipes", "x-discovery")]
        jars = ":".join(f"/usr/share/java/{jar}.jar" for jar in (*parts, "guava", "zookeeper", "slf4j-nop"))
        return ["java", "-Xms1g", "-XX:+UseSerialGC", "-cp", jars, str(BENCH / "zookeeper" / f"{self.name}.java")]


@dataclass(frozen=True)
class Volo:
    """A binary on volo-thrift, which has a workspace of its own."""

    name: str

    def build(self) -> None:
        _cargo(BENCH, False, "--manifest-path", "volo/Cargo.toml", "--bin", self.name)

    def command(self) -> list[str]:
        return [str(_outputs(BENCH, False) / self.name)]


@dataclass(frozen=True)
class Command:
    """A command of the main workspace, as `cargo install` builds it."""

    package: str
    name: str

    def build(self) -> None:
        _cargo(ROOT, False, "--package", self.package, "--bin", self.name)

    def command(self) -> list[str]:
        return [str(_outputs(ROOT, False) / self.name)]


@dataclass(frozen=True)
class Debian:
    """A program from the Debian package of the same name."""

    name: str

    def build(self) -> None:
        _install([] if shutil.which(self.name) else [self.name])

    def command(self) -> list[str]:
        return [self.name]


@dataclass(frozen=True)
class Certified:
    """A TLS server, with a throw-away certificate for a P-256 key."""

    server: Example | Binary

    @property
    def name(self) -> str:
        return self.server.name

    def build(self) -> None:
        self.server.build()
        _install([] if shutil.which("openssl") else ["openssl"])
        CERTIFICATE.parent.mkdir(exist_ok=True)
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
        subprocess.run(["openssl", *request.split(), "-out", CERTIFICATE, "-keyout", KEY], check=True)

    def command(self) -> list[str]:
        return [*self.server.command(), "--cert", str(CERTIFICATE), "--key", str(KEY)]


Program = Volo | Example | Binary | Certified | Java | ApacheCodec | Curator | Command | Debian


def build(programs: Iterable[Program]) -> None:
    for program in dict.fromkeys(programs):
        print(f"building {program.name}", file=sys.stderr)
        program.build()


def _install_java() -> None:
    missing = [] if shutil.which("javac") else ["default-jdk-headless"]
    missing += [] if all(map(os.path.exists, JARS)) else ["libnetty-java"]
    _install(missing)


def _install(missing: list[str]) -> None:
    subprocess.run([ROOT / "ci" / "install", *missing], check=True, stdout=sys.stderr)


def _cargo(workspace: Path, debug: bool, *args: str) -> None:
    options = ["--profile", "dev" if debug else "release", "--target-dir", str(_outputs(workspace, debug).parent)]
    subprocess.run(["cargo", "build", "--quiet", *options, *args], cwd=workspace, check=True)


def _outputs(workspace: Path, debug: bool) -> Path:
    return workspace / "target" / ("tuned/debug" if debug else "release")


def _dev_profile(*packages: str) -> list[str]:
    """The profile lines that the README recommends, as cargo options for these packages."""
    block = (ROOT / "README.md").read_text().split("```toml")[1].split("```")[0]
    settings = tomllib.loads(block)["profile"]["dev"]["package"]["*"]
    return [
        f"--config=profile.dev.package.{json.dumps(package)}.{key}={json.dumps(value)}"
        for package in packages
        for key, value in settings.items()
    ]
