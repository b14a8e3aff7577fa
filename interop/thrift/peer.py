"""The Python end of mirror.thrift, on Apache's library.

peer.py serve            starts a server of each kind, prints a target for each and then "ready", and runs to the end of
                         its input
peer.py call TARGET...   checks every method of each target
peer.py kv TARGET        checks a server of kv.thrift

A target is PORT/PROTOCOL/TRANSPORT/SERVICE. The last part is the name to multiplex by, or empty.
"""

# mypy: disable-error-code="import-not-found, import-untyped"
# The library has no types, and the rest is generated.

import logging
import sys
import threading
from collections.abc import Callable
from typing import Any

from basics.ttypes import Colour, Point, Refused
from kv import KvService
from mirror import Greeter, Mirror, Newer
from mirror.ttypes import Choice, Everything, Missing, Tree
from thrift.protocol import TBinaryProtocol, TCompactProtocol, TMultiplexedProtocol
from thrift.server import TNonblockingServer, TServer
from thrift.Thrift import TApplicationException
from thrift.TMultiplexedProcessor import TMultiplexedProcessor
from thrift.transport import TSocket, TTransport

PROTOCOLS = {"binary": TBinaryProtocol.TBinaryProtocolFactory(), "compact": TCompactProtocol.TCompactProtocolFactory()}
TRANSPORTS = {"framed": TTransport.TFramedTransportFactory(), "buffered": TTransport.TBufferedTransportFactory()}


def sample() -> Any:
    return Everything(
        yes=True,
        no=False,
        tiny=-(2**7),
        small=-(2**15),
        medium=2**31 - 1,
        large=-(2**63),
        real=-1234.5678e-9,
        text="张三 é 🦀",
        blob=b"\x00\xff\x80\n",
        colour=Colour.BLUE,
        stamp=1_800_000_000_000,
        point=Point(-3, 4),
        choice=Choice(number=-64),
        tree=Tree("root", [Tree("leaf", [])]),
        flags=[True, False, True],
        tags={"a", ""},
        names={-1: "minus", 1: "plus"},
        nested={"deep": [{Colour.GREEN: {-1, 2**40}}, {}]},
        byReal={0.5: b"half"},
        nothing={},
        many=[n * 1000 for n in range(-10, 10)],
    )


class Reflector:
    def __init__(self) -> None:
        self._notes: list[str] = []

    def ping(self) -> None:
        pass

    def add(self, a: int, b: int) -> int:
        return a + b

    def sample(self) -> Any:
        return sample()

    def isSample(self, value: Any) -> bool:
        return bool(value == sample())

    def reflect(self, value: Any) -> Any:
        return value

    def reverse(self, data: bytes) -> bytes:
        return data[::-1]

    def fail(self, how: int) -> None:
        failures = {1: Refused("不行", 403), 2: Missing(["a", "b"]), 3: RuntimeError("an undeclared failure")}
        if how in failures:
            raise failures[how]

    def note(self, text: str) -> None:
        self._notes.append(text)

    def takeNotes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def greet(self, name: str) -> str:
        return f"hello, {name}"


def serve() -> None:
    # The undeclared failure is meant.
    logging.disable()
    for protocol, protocols in PROTOCOLS.items():
        for transport, is_nonblocking in [("framed", False), ("framed", True), ("buffered", False)]:
            for service in ("", "Mirror"):
                processor = Mirror.Processor(Reflector())
                if service:
                    mirror, processor = processor, TMultiplexedProcessor()
                    processor.registerProcessor(service, mirror)
                    processor.registerProcessor("Greeter", Greeter.Processor(Reflector()))
                socket = TSocket.TServerSocket("127.0.0.1", 0)
                socket.listen()
                # The servers would listen again, on a port that nobody has been told of.
                socket.listen = lambda: None
                if is_nonblocking:
                    server = TNonblockingServer.TNonblockingServer(processor, socket, protocols, threads=1)
                else:
                    server = TServer.TThreadedServer(processor, socket, TRANSPORTS[transport], protocols, daemon=True)
                threading.Thread(target=server.serve, daemon=True).start()
                print(f"{socket.handle.getsockname()[1]}/{protocol}/{transport}/{service}")
    print("ready", flush=True)
    sys.stdin.read()


def connect(target: str) -> Any:
    port, protocol, transport, _ = target.split("/")
    socket = TSocket.TSocket("127.0.0.1", int(port))
    socket.setTimeout(30_000)
    stream = TRANSPORTS[transport].getTransport(socket)
    stream.open()
    return PROTOCOLS[protocol].getProtocol(stream)


def thrown(call: Callable[..., object], *arguments: object) -> Any:
    try:
        call(*arguments)
    except (Refused, Missing, TApplicationException) as exception:
        return exception
    raise AssertionError("nothing was thrown")


def call(target: str) -> None:
    protocol, service = connect(target), target.rpartition("/")[2]
    mirror = Newer.Client(TMultiplexedProtocol.TMultiplexedProtocol(protocol, service) if service else protocol)
    mirror.ping()
    assert (mirror.add(-1, 2**40), mirror.add(2, None)) == (2**40 - 1, 42)
    assert mirror.sample() == mirror.reflect(sample()) == sample()
    assert mirror.isSample(sample()) and not mirror.isSample(Everything())
    long = bytes(range(251)) * 1200
    assert mirror.reverse(long) == long[::-1]
    mirror.fail(0)
    assert thrown(mirror.fail, 1) == Refused("不行", 403)
    assert thrown(mirror.fail, 2) == Missing(["a", "b"])
    assert thrown(mirror.fail, 3).type == TApplicationException.INTERNAL_ERROR
    assert thrown(mirror.unheardOf, sample()).type == TApplicationException.UNKNOWN_METHOD
    mirror.note("一")
    mirror.note("two")
    assert mirror.takeNotes() == ["一", "two"]
    for number in range(20):
        mirror.send_add(number, 100)
    assert [mirror.recv_add() for _ in range(20)] == list(range(100, 120))
    if service:
        assert Greeter.Client(TMultiplexedProtocol.TMultiplexedProtocol(protocol, "Greeter")).greet("py") == "hello, py"
    protocol.trans.close()


def kv(target: str) -> None:
    store = KvService.Client(connect(target))
    assert store.setValue("李四", "上海") and store.getValue("李四") == "上海"
    assert store.msetValues(["x", "y"], ["7", "8"]) and not store.msetValues(["x"], [])
    assert store.mgetValues(["y", "nobody", "x"]) == ["8", "", "7"]


def main(command: str, *targets: str) -> None:
    if command == "serve":
        serve()
    for target in targets:
        try:
            {"call": call, "kv": kv}[command](target)
            print(f"{target} ok")
        except TApplicationException as exception:
            print(f"{target} {exception}")


if __name__ == "__main__":
    main(*sys.argv[1:])
