"""The command line, and the alternation of contestants."""

import argparse
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

from . import programs, table
from .probes import KV_SERVER, Calls, Throughput
from .processes import BenchError
from .rows import ROWS, Row

CONTESTANTS = list(dict.fromkeys(entry.name for row in ROWS for entry in row.entries))
GROUPS = {row.group: [other.name for other in ROWS if other.group == row.group] for row in ROWS}


def main() -> None:
    # Leaving by an exception kills the servers too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(_parse())
    except (BenchError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


def _run(args: argparse.Namespace) -> None:
    rows = _select(args)
    needed = [entry.program for row in rows for entry in row.entries]
    needed += [row.probe.load for row in rows if isinstance(row.probe, Throughput)]
    needed += [KV_SERVER for row in rows if isinstance(row.probe, Calls)]
    if not args.no_build:
        programs.build(needed)
    if args.build_only:
        return
    print(table.HEADER, flush=True)
    for row in rows:
        print(table.line(row, _measure(row, args.verbose)), flush=True)
    print(f"\n{table.setting(with_jvm=any(isinstance(program, programs.Java) for program in needed))}")


def _measure(row: Row, verbose: bool) -> table.Samples:
    samples: table.Samples = {entry.name: [] for entry in row.entries}
    with ExitStack() as running:
        ready = [(entry, running.enter_context(row.probe.ready(entry))) for entry in row.entries]
        for index in range(row.rounds):
            for entry, run_round in ready:
                if entry.max_rounds is None or index < entry.max_rounds:
                    sample = run_round(row.seconds)
                    samples[entry.name].append(sample)
                    if verbose:
                        print(f"{row.name} round {index + 1}: {entry.name} {sample.figure:,.0f}", file=sys.stderr)
            # A machine that speeds up or slows down then favours nobody.
            ready.reverse()
    return samples


def _select(args: argparse.Namespace) -> list[Row]:
    rows = [
        replace(
            row,
            entries=tuple(entry for entry in row.entries if entry.name in args.only and entry.name not in args.without),
            rounds=args.rounds or row.rounds,
            seconds=args.seconds or row.seconds,
        )
        for row in ROWS
        if not args.rows or row.name in args.rows or row.group in args.rows
    ]
    if not any(row.entries for row in rows):
        raise BenchError("none of those contestants takes part in those rows")
    return [row for row in rows if row.entries]


def _parse() -> argparse.Namespace:
    listing = "".join(f"  {group}: {' '.join(names)}\n" for group, names in GROUPS.items())
    parser = argparse.ArgumentParser(
        description="Times Tickwire beside its peers, and prints a Markdown table.",
        epilog=f"groups and their rows:\n{listing}\ncontestants: {' '.join(CONTESTANTS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", type=_row, metavar="ROW", help="a row or a group (default: all)")
    add("--only", type=_contestants, default=CONTESTANTS, metavar="A,B", help="run only these contestants")
    add("--without", type=_contestants, default=[], metavar="A,B", help="leave these contestants out")
    add("--rounds", type=int, help="turns for each contestant (default: the row's own)")
    add("--seconds", type=float, help="length of a turn; a fixed workload always finishes (default: the row's own)")
    add("--verbose", action="store_true", help="print each round's figure to standard error")
    building = parser.add_mutually_exclusive_group()
    building.add_argument("--build-only", action="store_true", help="install and build, and run nothing")
    building.add_argument("--no-build", action="store_true", help="run what was last built")
    args = parser.parse_args()
    for option in ("rounds", "seconds"):
        if (value := getattr(args, option)) is not None and not 0 < value <= 1000:
            parser.error(f"--{option} must be above 0 and at most 1000")
    return args


def _row(name: str) -> str:
    if name not in GROUPS and all(row.name != name for row in ROWS):
        raise argparse.ArgumentTypeError(f"no row or group is called {name!r} (--help lists them)")
    return name


def _contestants(names: str) -> list[str]:
    for name in names.split(","):
        if name not in CONTESTANTS:
            raise argparse.ArgumentTypeError(f"no contestant is called {name!r} (--help lists them)")
    return names.split(",")
