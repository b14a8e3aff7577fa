"""Turns samples into the Markdown table."""

import os
import platform
import re
import subprocess
import tomllib
import zipfile
from pathlib import Path
from statistics import median

from .probes import Sample, Simulation
from .programs import BENCH, JARS
from .rows import OURS, Row, Target

# Each contestant's samples, in the order of the rounds.
Samples = dict[str, list[Sample]]

HEADER = "| Row | Workload | Tickwire | Peers | Ratio | Target | Result |\n|---|---|---|---|---|---|---|"


def line(row: Row, samples: Samples) -> str:
    figures = {name: _figure(row, taken) for name, taken in samples.items()}
    ours = figures.pop(OURS, "")
    peers = "<br>".join(f"{name} {figure}" for name, figure in figures.items())
    verdicts = ["<br>".join(cells) for cells in zip(*(_verdict(row, target, samples) for target in row.targets))]
    return f"| {' | '.join([f'`{row.name}`', row.title, ours, peers, *verdicts])} |"


def setting(with_jvm: bool) -> str:
    """The hardware, and the versions of the tools and peers."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    locked = tomllib.loads((BENCH / "Cargo.lock").read_text())["package"]
    versions = [" ".join(subprocess.check_output(["rustc", "--version"], text=True).split()[:2])]
    versions += [f"{p['name']} {p['version']}" for p in locked if p["name"] in ("madsim", "mio", "tokio", "turmoil")]
    if with_jvm:
        jvm = " ".join(subprocess.check_output(["java", "--version"], text=True).split()[:2])
        manifest = zipfile.Path(JARS[0], "META-INF/MANIFEST.MF").read_text()
        versions.append(f"Netty {manifest.partition('Implementation-Version:')[2].split()[0]} on {jvm}")
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"Linux {platform.release().partition('-')[0]}; {', '.join(versions)}."
    )


def _verdict(row: Row, target: Target, samples: Samples) -> tuple[str, str, str]:
    """The ratio, target and result cells. A ratio above 1 is in our favour."""
    goal = f"{target.ratio:g}x"
    peers = [peer for peer in target.peers if peer in samples]
    if OURS not in samples or not peers:
        return "", goal, "not compared"
    power = -1 if row.unit == "B" else 1
    best = max(peers, key=lambda peer: median(sample.figure for sample in samples[peer]) ** power)
    ratios = [(ours.figure / theirs.figure) ** power for ours, theirs in zip(samples[OURS], samples[best])]
    result = "met" if median(ratios) >= target.ratio else "**missed**"
    if result == "met" and len(peers) < len(target.peers):
        result = "met against the peers that ran"
    return f"{median(ratios):.2f}x {best}", goal, result


def _figure(row: Row, samples: list[Sample]) -> str:
    figure = median(sample.figure for sample in samples)
    if row.unit == "B":
        return f"{figure:,.0f} B"
    if row.unit == "ns":
        return f"{_rounded(1e9 / figure)} ns"
    if row.unit == "ms":
        units = row.probe.units if isinstance(row.probe, Simulation) else 1
        return f"{_rounded(1e3 * units / figure)} ms"
    text = f"{_rounded(figure / 1e6)} M" if figure >= 1e6 else _rounded(figure)
    text += f" {row.unit}/s"
    if loaded := [(sample.busy, sample.figure) for sample in samples if sample.busy is not None]:
        cpu_ns = median(1e9 * busy / rate for busy, rate in loaded)
        text += f" ({_rounded(cpu_ns)} ns CPU each, {median(busy for busy, _ in loaded):.0%} busy)"
    return text


def _rounded(number: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{float(f'{number:.3g}'):,g}" if number < 1e5 else f"{float(f'{number:.3g}'):,.0f}"
