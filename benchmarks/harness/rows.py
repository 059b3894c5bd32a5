"""What one run has measured, and the JSON file that keeps it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Time(NamedTuple):
    """The time of a peer or a floor. One that was `stopped` would have taken longer."""

    name: str
    seconds: float
    stopped: bool = False

    def then(self, other: Time) -> Time:
        """Return the time of this work followed by the other."""
        return Time(f"{self.name} + {other.name}", self.seconds + other.seconds)


class Target(NamedTuple):
    """A goal for a row and what was measured, both as text, and whether the goal was met."""

    goal: str
    measured: str
    met: bool


@dataclass
class Row:
    """One piece of work on one device, whose input has `size` bytes.

    `figures` has what else was measured: the seconds of gpmr's stages, or in a `table` other than
    the main one, what that table shows.
    """

    work: str
    device: str
    seconds: float
    size: int | None = None
    peers: list[Time] = field(default_factory=list)
    floor: Time | None = None
    targets: list[Target] = field(default_factory=list)
    table: str = "main"
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        """The input's size over the time, in GB/s."""
        return (self.size or 0) / 1e9 / self.seconds

    @property
    def peer(self) -> Time | None:
        """The fastest peer, or None if none ran."""
        return min(self.peers, key=lambda peer: (peer.stopped, peer.seconds), default=None)

    def add_target(self, goal: str, measured: str, met: object) -> None:
        self.targets.append(Target(goal, measured, bool(met)))

    def aim_to_beat(self, times: float, name: str | None = None) -> None:
        """Add the target of being `times` as fast as the named peer, or the fastest, if it ran."""
        rival = next((p for p in self.peers if p.name == name), None) if name else self.peer
        if rival:
            ratio = rival.seconds / self.seconds
            measured = f"{'over ' * rival.stopped}{ratio:.2f}×"
            goal = "level with" if times == 1 else f"{times:g}× as fast as"
            self.add_target(f"{goal} {name or 'the peer'}", measured, ratio >= times)

    def aim_within(self, times: float, other: Time) -> None:
        """Add the target of taking at most `times` another time."""
        ratio = self.seconds / other.seconds
        self.add_target(f"{times:g}× the time of {other.name}", f"{ratio:.2f}×", ratio <= times)

    def aim_at_floor(self, share: float) -> None:
        """Add the target of reaching a share of the floor's rate."""
        assert self.floor is not None
        reached = self.floor.seconds / self.seconds
        self.add_target(f"{share:.0%} of the floor's rate", f"{reached:.0%}", reached >= share)

    def aim_under(self, seconds: float) -> None:
        """Add the target of taking less than so many seconds."""
        self.add_target(
            f"under {duration(seconds)}", duration(self.seconds), self.seconds < seconds
        )


@dataclass
class Run:
    """The measurements of one run of the benchmark."""

    machine: str
    scale: float
    rows: list[Row] = field(default_factory=list)
    parts: dict[str, float] = field(default_factory=dict)
    """The seconds that each part took."""
    failures: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), ensure_ascii=False) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> Run:
        saved = json.loads(path.read_text(encoding="utf-8"))
        return Run(**saved | {"rows": list(map(_row, saved["rows"]))})


def _row(saved: dict[str, Any]) -> Row:
    row = Row(**saved)
    row.peers = [Time(*peer) for peer in row.peers]
    row.floor = row.floor and Time(*row.floor)
    row.targets = [Target(*target) for target in row.targets]
    return row


def duration(seconds: float) -> str:
    """Format seconds in µs, ms or s."""
    if seconds < 1e-3:
        return f"{figure(seconds * 1e6)} µs"
    return f"{figure(seconds * 1e3)} ms" if seconds < 0.1 else f"{figure(seconds)} s"


def amount(size: float) -> str:
    """Format a number of bytes in B, KB, MB or GB."""
    power = min(3, (len(str(int(size))) - 1) // 3)
    return f"{figure(size / 1000**power)} {('B', 'KB', 'MB', 'GB')[power]}"


def figure(number: float) -> str:
    """Format a number to at least three digits, without an exponent."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
