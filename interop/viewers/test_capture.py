"""tshark reads the simulator's captures as well-formed streams, with the bytes that were sent."""

import os
import subprocess
import unittest
from pathlib import Path

SAMPLES = Path(os.environ["SAMPLES"])

# What the payloads mean is not in question, and they are no protocol that tshark knows.
OPTIONS = [
    *("-d", "tcp.port==1-65535,data", "-d", "udp.port==1-65535,data"),
    *("-o", "ip.check_checksum:TRUE"),
    *("-o", "tcp.check_checksum:TRUE"),
    *("-o", "udp.check_checksum:TRUE"),
]
FLAWS = [
    "_ws.malformed",
    "_ws.expert.severity >= error",
    "ip.checksum.status == 0",
    "tcp && tcp.checksum.status != 1",
    "udp && !icmp && !icmpv6 && udp.checksum.status != 1",
    "icmp.checksum.status == 0",
    "icmpv6.checksum.status == 0",
    "tcp.analysis.lost_segment",
    "tcp.analysis.ack_lost_segment",
]
FIELDS = [
    *("tcp.stream", "tcp.srcport", "tcp.dstport", "tcp.flags.str", "tcp.len"),
    *("udp.stream", "udp.dstport", "icmp.type", "icmpv6.type", "ip.version"),
    *("tcp.analysis.retransmission", "frame.comment", "frame.time_delta", "ip.dst_host"),
]

Frame = dict[str, str]


def tshark(capture: Path, *arguments: str) -> str:
    command = ["tshark", "-r", str(capture), *OPTIONS, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def frames_of(capture: Path) -> list[Frame]:
    columns = [part for field in FIELDS for part in ("-e", field)]
    # Names come from the capture alone.
    lines = tshark(capture, "-N", "n", "-T", "fields", "-E", "occurrence=f", *columns).splitlines()
    return [dict(zip(FIELDS, line.split("\t"), strict=True)) for line in lines]


def follow(capture: Path, streams: list[str]) -> dict[str, tuple[bytes, bytes]]:
    """What the first and the second party sent, in each stream such as `tcp,raw,0`."""
    output = tshark(capture, "-q", *[part for s in streams for part in ("-z", f"follow,{s}")])
    followed = {}
    for section in output.split("Follow: ")[1:]:
        kind, chosen, _, _, *lines = section.splitlines()
        lines = [line for line in lines if not line.startswith("=")]
        first = "".join(line for line in lines if not line.startswith("\t"))
        second = "".join(line for line in lines if line.startswith("\t"))
        followed[f"{kind},{chosen.split()[-1]}"] = (bytes.fromhex(first), bytes.fromhex(second))
    return followed


def pattern(period: int, *lengths: int) -> bytes:
    return b"".join((bytes(range(period)) * (n // period + 1))[:n] for n in lengths)


def flags(frame: Frame) -> str:
    return "".join(filter(str.isalpha, frame["tcp.flags.str"]))


class Captures(unittest.TestCase):
    traffic: dict[Path, list[Frame]]

    @classmethod
    def setUpClass(cls) -> None:
        paths = [SAMPLES / f"traffic-{seed}.pcapng" for seed in range(3)]
        cls.traffic = {path: frames_of(path) for path in paths}

    def on_port(self, port: int) -> list[list[Frame]]:
        """The TCP frames to or from a port, in each capture."""
        return [
            [frame for frame in frames if str(port) in (frame["tcp.srcport"], frame["tcp.dstport"])]
            for frames in self.traffic.values()
        ]

    def test_no_packet_is_flawed_in_calm_or_in_chaos(self) -> None:
        captures = sorted(SAMPLES.glob("*.pcapng"))
        self.assertEqual(len(captures), 17)
        for capture in captures:
            with self.subTest(capture.name):
                self.assertEqual(tshark(capture, "-Y", " || ".join(f"({f})" for f in FLAWS)), "")

    def test_following_a_stream_gives_the_bytes_that_were_sent(self) -> None:
        sizes = {"4001": 1_500_000, "4002": 200_000, "4003": 100_000, "4004": 1000}
        for capture, frames in self.traffic.items():
            expected = {}
            for frame in frames:
                if size := sizes.get(frame["tcp.dstport"]):
                    expected[f"tcp,raw,{frame['tcp.stream']}"] = [size]
                elif frame["udp.dstport"] == "4007":
                    longest = 65_507 if frame["ip.version"] == "4" else 65_527
                    expected[f"udp,raw,{frame['udp.stream']}"] = [1, 1000, longest]
            # Three between hosts, four on loopbacks that must not be mixed up, and two of UDP.
            self.assertEqual(len(expected), 9)
            followed = follow(capture, list(expected))
            for stream, lengths in expected.items():
                sent = (pattern(251, *lengths), pattern(241, *lengths))
                self.assertTrue(followed[stream] == sent, f"{stream} of {capture.name} differs")

    def test_a_connection_has_a_handshake_and_an_end_each_way(self) -> None:
        for port, version in (4001, "4"), (4002, "6"):
            for frames in self.on_port(port):
                self.assertEqual([flags(frame) for frame in frames[:3]], ["S", "AS", "A"])
                ends = [frame["tcp.dstport"] == str(port) for frame in frames if "F" in flags(frame)]
                self.assertEqual(ends, [True, False])
                self.assertEqual({frame["ip.version"] for frame in frames}, {version})
                self.assertFalse(any(frame["tcp.analysis.retransmission"] for frame in frames))

    def test_a_refusal_and_an_abort_are_resets(self) -> None:
        for frames in self.on_port(4005):
            self.assertEqual([flags(frame) for frame in frames], ["S", "AR"])
        for frames in self.on_port(4006):
            self.assertEqual((flags(frames[-1]), frames[-1]["tcp.srcport"]), ("AR", "4006"))

    def test_a_lost_packet_says_so_and_is_sent_again(self) -> None:
        lossy = [frame for frames in self.on_port(4003) for frame in frames]
        self.assertIn("loses 30% of packets", lossy[0]["frame.comment"])
        self.assertTrue(any(frame["frame.comment"] == "lost on the way" for frame in lossy))
        self.assertTrue(any(frame["tcp.analysis.retransmission"] for frame in lossy))

    def test_a_datagram_for_a_closed_port_draws_icmp(self) -> None:
        for frames in self.traffic.values():
            answers = [(f["icmp.type"], f["icmpv6.type"]) for f in frames if f["udp.dstport"] == "4008"]
            self.assertEqual(answers, [("", ""), ("3", ""), ("", ""), ("", "1")])

    def test_hosts_have_their_names_and_time_never_goes_back(self) -> None:
        for frames in self.traffic.values():
            self.assertEqual(frames[0]["ip.dst_host"], "v4")
            self.assertTrue(all(float(frame["frame.time_delta"]) >= 0 for frame in frames))
