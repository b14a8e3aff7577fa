"""The rows of the table: each workload, its contestants and its targets."""

from dataclasses import dataclass

from .brokers import OnServer
from .durable import DurablePuts
from .probes import KV_SERVER, BesideZooKeeper, Calls, Entry, IdleMemory, InProcess, Probe, Simulation, Throughput
from .programs import ApacheCodec, Binary, Certified, Command, Curator, Debian, Example, Java, Program, Volo

OURS = "tickwire"


@dataclass(frozen=True)
class Target:
    """We mean to be `ratio` times as good as the best of `peers`."""

    ratio: float
    peers: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    title: str
    # What the figure counts each second; or "ns" for the time of one unit, "ms" for the whole run's, "B" for bytes.
    unit: str
    probe: Probe | OnServer | DurablePuts
    entries: tuple[Entry, ...]
    targets: tuple[Target, ...]
    rounds: int
    seconds: float


def _simulator(name: str, title: str, unit: str, units: int, ratio: float, *, debug: bool = False) -> Row:
    entries = [
        Entry(OURS, Example("sim_bench", debug), (name,)),
        Entry("madsim", Binary("simulators", "sim-madsim", "madsim", debug), (name,)),
    ]
    if not debug:
        # Except in bulk, turmoil takes seconds for one run and is far behind madsim.
        rounds = None if name == "bulk" else 1
        entries.append(Entry("turmoil", Binary("simulators", "sim-turmoil", "turmoil"), (name,), rounds))
    return Row(
        name=f"{name}-debug" if debug else name,
        group="debug" if debug else "simulator",
        title=f"{title}, debug profile" if debug else title,
        unit=unit,
        # A seed decides how much of the stream Tickwire splits, so no single one is typical.
        probe=Simulation(units, seeds=1 if name == "sweep" else 16),
        entries=tuple(entries),
        targets=(Target(ratio, tuple(entry.name for entry in entries[1:])),),
        rounds=3,
        seconds=0,
    )


def _server(name: str, mode: str) -> Entry:
    if name == OURS:
        return Entry(name, Example("echo"), ("--mode", mode, "--threads", "1"))
    runtime = name.partition("-")[0]
    return Entry(name, Java("Echo") if name == "netty" else Binary("sockets", f"echo-{runtime}"), ("--mode", mode))


def _echo(name: str, title: str, load_args: str) -> Row:
    entries = tuple(_server(server, "bytes") for server in (OURS, "mio", "tokio", "netty"))
    targets = (Target(0.97, ("mio",)), Target(1, ("tokio",)))
    return Row(name, "sockets", title, "trips", Throughput(load_args), entries, targets, rounds=21, seconds=0.3)


def _thrift_server(name: str, title: str, load_args: str, ratio: float, *models: str) -> Row:
    entries = (
        Entry(OURS, KV_SERVER, ("--threads", "1")),
        Entry("mio", Binary("sockets", "echo-mio"), ("--mode", "kv")),
        Entry("volo", Volo("kv-volo-server")),
        *(Entry(model, KV_SERVER, ("--model", model)) for model in models),
    )
    return Row(name, "thrift", title, "calls", Throughput(load_args), entries, (Target(ratio, ("volo",)),), 9, 0.2)


def _thrift_client(name: str, title: str, callers: int, size: int) -> Row:
    client = Binary("kv-client", "kv-client")
    entries = (Entry(OURS, client), Entry("blocking", client, ("--blocking",)), Entry("volo", Volo("kv-volo-client")))
    return Row(name, "thrift", title, "calls", Calls(callers, size), entries, (Target(1, ("volo",)),), 9, 0.2)


def _http(name: str, title: str, load_args: str) -> Row:
    entries = (
        Entry(OURS, Binary("http-servers", "hyper-tickwire"), ()),
        Entry("tokio", Binary("http-servers", "hyper-tokio"), ()),
        Entry("tokio-multi", Binary("http-servers", "hyper-tokio"), ("--multi-thread",)),
    )
    probe = Throughput(load_args, Binary("http-servers", "http-load"))
    targets = (Target(1, ("tokio", "tokio-multi")),)
    return Row(name, "http", title, "requests", probe, entries, targets, rounds=21, seconds=0.3)


def _tls(name: str, title: str, unit: str, load_args: str) -> Row:
    peer = Certified(Binary("sockets", "echo-tokio-rustls"))
    entries = (
        Entry(OURS, Certified(Example("echo")), ("--threads", "1")),
        Entry("tokio-rustls", peer, ()),
        Entry("tokio-rustls-buffered", peer, ("--buffered",)),
    )
    targets = (Target(1, ("tokio-rustls", "tokio-rustls-buffered")),)
    return Row(name, "tls", title, unit, Throughput(f"--tls {load_args}"), entries, targets, rounds=15, seconds=0.2)


def _in_process(name: str, title: str, unit: str, ratio: float, core_count: int = 1) -> Row:
    entries = (
        Entry(OURS, Binary("in-process", "in-process-tickwire"), (name,)),
        Entry("tokio", Binary("in-process", "in-process-tokio"), (name,)),
        Entry("netty", Java("InProcess"), (name,)),
    )
    targets = (Target(ratio, ("tokio", "netty")),)
    return Row(name, "in-process", title, unit, InProcess(core_count), entries, targets, rounds=7, seconds=0.3)


def _thrift_codec(protocol: str, *, decode_only: bool) -> Row:
    args = (protocol, "--decode-only") if decode_only else (protocol,)
    entries = (Entry(OURS, Binary("thrift-codec", "thrift-codec"), args), Entry("apache", ApacheCodec(), args))
    name, work = ("decode", "Decode") if decode_only else ("codec", "Encode and decode")
    title, targets = f"{work} 1,000 nested spans, {protocol} protocol", (Target(2, ("apache",)),)
    return Row(f"{name}-{protocol}", "thrift-codec", title, "MiB", InProcess(), entries, targets, 15, seconds=0.1)


def _discovery(workload: str, title: str, members: int) -> Row:
    entries = (
        Entry(OURS, Binary("zookeeper", "zookeeper"), (workload, str(members))),
        Entry("curator", Curator("Subscriber"), (workload, str(members))),
    )
    name, targets = f"{workload}-{members // 1000}k", (Target(1, ("curator",)),)
    return Row(name, "discovery", title.format(members), "ms", BesideZooKeeper(), entries, targets, 5, 0.3)


def _on_server(server: str, workload: str, title: str, count: int) -> Row:
    program = Binary("brokers", "brokers")
    entries = tuple(Entry(name, program, (name, workload, str(count))) for name in (OURS, "plain"))
    targets = (Target(1, ("plain",)),)
    return Row(f"{server}-{workload}", "brokers", title, "tasks", OnServer(server), entries, targets, 5, seconds=0)


def _durable(name: str, through: str, ours: Program) -> Row:
    title = f"200,000 durable puts of 100 B, 100 in flight, through the {through}"
    entries = (Entry(OURS, ours, ()), Entry("redis", Debian("redis-server"), ()))
    return Row(name, "durable", title, "puts", DurablePuts(200_000), entries, (Target(2, ("redis",)),), 5, seconds=0)


# Name, title, unit, units in one run, and the target ratios in release and in debug.
_SIMULATIONS = (
    ("pingpong", "8 clients, 20,000 round trips each", "trips", 160_000, 3, 2),
    ("mesh", "50 hosts, 2,450 connections", "messages", 490_000, 2, 2),
    ("sweep", "2,000 seeds with a crash", "seeds", 2_000, 2, 2),
    ("idle", "A nearly idle hour", "ms", 3_600, 2, 2),
    ("bulk", "256 MiB on one connection", "MiB", 256, 1, 1),
)

ROWS = (
    *(_simulator(name, title, unit, units, ratio) for name, title, unit, units, ratio, _ in _SIMULATIONS),
    *(_simulator(name, title, unit, units, ratio, debug=True) for name, title, unit, units, _, ratio in _SIMULATIONS),
    _echo("echo", "64 B on 64 connections", "--connections=64 --size=64"),
    _echo("echo-16k", "16 KiB on 16 connections", "--connections=16 --size=16384"),
    Row(
        name="frames",
        group="sockets",
        title="64 B frames on 64 connections, 64 in flight on each",
        unit="frames",
        probe=Throughput("--connections=64 --size=64 --frames --in-flight=64"),
        entries=(
            *(_server(server, "frames") for server in (OURS, "mio", "tokio")),
            _server("tokio-framed", "framed"),
            _server("netty", "frames"),
        ),
        targets=(Target(1.1, ("tokio", "tokio-framed", "netty")), Target(3, ("netty",))),
        rounds=15,
        seconds=0.3,
    ),
    Row(
        name="memory",
        group="sockets",
        title="Each of 9,000 idle connections",
        unit="B",
        probe=IdleMemory(9_000),
        entries=(
            *(_server(server, "bytes") for server in (OURS, "mio", "tokio")),
            _server("tokio-shared", "shared-buffer"),
            _server("netty", "bytes"),
        ),
        targets=(Target(2, ("tokio", "tokio-shared", "netty")),),
        # The figure hardly varies.
        rounds=1,
        seconds=0,
    ),
    *(
        _thrift_server(
            f"get-{depth}",
            f"`getValue` of 64 B on 64 connections, {depth} in flight on each",
            f"--call=get --size=64 --connections=64 --in-flight={depth}",
            ratio,
            *("nonblocking", "thread-pool", "hsha"),
        )
        for depth, ratio in ((1, 1.2), (32, 15))
    ),
    _thrift_server(
        "get-alone",
        "`getValue` of 64 B on one connection",
        "--call=get --size=64 --connections=1",
        1,
        *("simple", "thread-pool", "nonblocking", "hsha"),
    ),
    _thrift_server("get-1mb", "`getValue` of 1 MB on 4 connections", "--call=get --size=1000000 --connections=4", 1),
    _thrift_server("set-1mb", "`setValue` of 1 MB on 4 connections", "--call=set --size=1000000 --connections=4", 1),
    _thrift_client("client-1", "A Thrift client with one caller", 1, 64),
    _thrift_client("client-64", "A Thrift client with 64 callers", 64, 64),
    _thrift_client("client-1mb", "A Thrift client with 4 callers of 1 MB", 4, 1_000_000),
    _http("hyper", "HTTP/1.1, 64 B bodies on 64 connections", "--connections=64 --size=64"),
    _http("hyper-64k", "HTTP/1.1, 64 KiB bodies on 16 connections", "--connections=16 --size=65536"),
    _tls("tls-echo", "64 B on 64 connections", "trips", "--connections=64 --size=64"),
    _tls("tls-echo-16k", "16 KiB on 16 connections", "trips", "--connections=16 --size=16384"),
    _tls(
        "tls-handshakes", "Connect, full handshake, 64 B, close", "handshakes", "--connections=16 --size=64 --reconnect"
    ),
    _in_process("timers", "Schedule and fire 1 M timers", "ns", 2),
    _in_process("reschedule", "Cancel one of 1 M timers and schedule another", "ns", 1),
    _in_process("tasks", "Tasks from one other thread", "tasks", 1.2, core_count=2),
    _in_process("promises", "Create, listen to and complete a promise", "ns", 1.2),
    *(_thrift_codec(protocol, decode_only=only) for only in (False, True) for protocol in ("binary", "compact")),
    *(_discovery("subscribe", "A first list of {:,} members", members) for members in (1_000, 10_000)),
    *(_discovery("join", "One more joins {:,} members", members) for members in (1_000, 10_000)),
    _on_server("redis", "put", "Puts of 100 B on Redis, 100 in flight", 20_000),
    _on_server("redis", "take", "Claims of 100 on Redis, and their acks", 20_000),
    _on_server("rabbitmq", "put", "Puts of 100 B on RabbitMQ, 100 in flight", 5_000),
    _on_server("rabbitmq", "take", "Claims of 100 on RabbitMQ, and their acks", 5_000),
    _durable("put", "library", Binary("durable", "durable-put")),
    _durable("put-command", "command", Command("tickwire-delay-cli", "tickwire-delay")),
)
