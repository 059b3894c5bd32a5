"""Releases the scratch space that an expression or a run of statements has used, once it is dead.

Scratch space is a bump allocator, so a *region* of code can mark it on entry and rewind it at each
exit. That is sound if no pointer to what the region made survives, and one can survive in two ways:

1. In a variable. So none that the region may have given a pointer can be live at any exit.
2. In an older container, which also takes new space when it grows. So the region may change only
   the containers of sites that create all of theirs within it. No earlier run of the region can
   have left one of those behind, by these same rules.

Regions follow the user's syntax. So one never starts or ends between the steps of a handler,
unless those lie around a call, as a sort's do around its key.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from gpmr.compiler.core import liveness
from gpmr.model.outcomes.stops import Stop

_WORD = re.compile(r"\w+")
_ASSIGNED = re.compile(r"(\w+) = ")


class Boundary(NamedTuple):
    """A note that a region may start or end here. Both its ends must have the same `scope`."""

    scope: object


class Creation(NamedTuple):
    """A note that the next line makes one of an allocation site's containers."""

    site: Hashable


class Change(NamedTuple):
    """A note that one of a site's containers may grow, or be given a pointer."""

    site: Hashable


Note = Boundary | Creation | Change


class Variable(NamedTuple):
    """A C++ variable."""

    cpp: str
    owner: str
    """Its own name, or that of the Python variable of which it is a part."""
    holds_pointers: bool
    is_value: bool = False
    """Whether only `=` changes it. Any line that names another kind may change that."""
    is_shared: bool = False
    """Whether it lasts for the whole record. It changes only in calls that take `thread`."""
    on_release: str = ""
    """For a cache, the C++ function that makes it forget what has been released."""
    untracked: Hashable = None
    """The impl of what it refers to, if changes to that may be missing from the access log."""


class _Effects(NamedTuple):
    """What one line does to the variables that hold pointers, each as a bit mask."""

    reads: int
    replaces: int
    writes: int


def with_releases(items: Sequence[str | Note], variables: Mapping[str, Variable]) -> list[str]:
    """Return the lines among the items, with the code that marks and releases each region."""
    function = _Function(items, variables)
    if not function.unreleased:
        return function.lines
    marks, releases = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    lines, declarations = [*function.lines, ""], []
    for number, region in enumerate(function.regions()):
        mark = f"mark{number}"
        release = " ".join([f"thread.release({mark});", *function.cleanups(region)])
        declarations.append(f"ScratchMark {mark}{{}};")
        marks[region.start].append(f"{mark} = thread.mark();")
        releases[region.stop].append(release)
        for at, to in function.exits(region):
            if label := liveness.LABEL.match(lines[to]):
                jump = f"goto {label[1]};"
                lines[at] = lines[at].replace(jump, f"{{ {release} {jump} }}")
    return declarations + [
        line for at, own in enumerate(lines) for line in (*releases[at], *marks[at], own)
    ]


class _Function:
    """The lines of a function, and what its notes say of each. A region is a range of lines."""

    def __init__(self, items: Sequence[str | Note], variables: Mapping[str, Variable]) -> None:
        self.lines: list[str] = []
        self._variables = variables
        self._scopes = defaultdict[object, list[int]](list)
        self._creations = defaultdict[Hashable, list[int]](list)
        self._changes = defaultdict[int, set[Hashable]](set)
        for item in items:
            if isinstance(item, str):
                self.lines.append(item)
            elif isinstance(item, Boundary):
                self._scopes[item.scope].append(len(self.lines))
            elif isinstance(item, Creation):
                self._creations[item.site].append(len(self.lines))
            else:
                self._changes[len(self.lines)].add(item.site)
        full = Stop.SCRATCH_FULL.name
        self.unreleased = {at for at, line in enumerate(self.lines) if full in line}
        """The lines that take scratch space, and are in no region yet."""

    def regions(self) -> Iterator[range]:
        """Yield the shortest region around each allocation that has one, inner regions first."""
        bits: dict[str, int] = defaultdict(lambda: 1 << len(bits))
        effects = [self._effects(at, bits) for at in range(len(self.lines))]
        reads, replaces, self._writes = zip(*effects, strict=True)
        self._after = liveness.successors(self.lines)
        self._live = liveness.live_before(self._after, reads, replaces)
        self._first_jumps = {
            to: at
            for at, line in reversed(list(enumerate(self.lines)))
            if "goto " in line
            for to in self._after[at]
            if to < len(self.lines) and liveness.LABEL.match(self.lines[to])
        }
        # A line "reads" this one variable if it allocates, so it is live where another one may.
        allocates = [int(at in self.unreleased) for at in range(len(self.lines))]
        allocates_later = liveness.live_before(self._after, allocates, [0] * len(allocates))
        for boundaries in sorted(self._scopes.values(), key=lambda ends: ends[-1] - ends[0]):
            for first in reversed(range(len(boundaries) - 1)):
                start, *stops = boundaries[first:]
                if self.unreleased.isdisjoint(range(start, stops[0])):
                    continue
                region = self._shortest(start, stops)
                if region and any(allocates_later[to] for _, to in self.exits(region)):
                    self.unreleased.difference_update(region)
                    yield region

    def exits(self, region: range) -> list[tuple[int, int]]:
        """Return each step out of a region, as the lines that it goes from and to."""
        return [(at, to) for at in region for to in self._after[at] if to not in region]

    def cleanups(self, region: range) -> list[str]:
        """Return the calls by which the caches that a region uses forget what it releases."""
        names = {name for at in region for name in _WORD.findall(self.lines[at])}
        return [
            f"{variable.on_release}(thread, &{name});"
            for name in sorted(names)
            if (variable := self._variables.get(name)) and variable.on_release
        ]

    def _shortest(self, start: int, stops: list[int]) -> range | None:
        """Return the first region from a line to one of the stops that can be released, or None."""
        written, last_creation, targets = 0, -1, set[int]()
        for first, stop in pairwise([start, *stops]):
            for at in range(first, stop):
                if self._first_jumps.get(at, start) < start:
                    return None
                for created in (self._creations[site] for site in self._changes.get(at, ())):
                    if not created or created[0] < start:
                        return None
                    last_creation = max(last_creation, created[-1])
                written |= self._writes[at]
                targets.update(self._after[at])
            targets = {to for to in targets if not start <= to < stop}
            if last_creation < stop and not any(written & self._live[to] for to in targets):
                return range(start, stop)
        return None

    def _effects(self, at: int, bits: Mapping[str, int]) -> _Effects:
        """Return what a line does to variables, and note the untracked values that it names."""
        line = self.lines[at]
        reads = replaces = writes = 0
        words, assigned = _WORD.findall(line), _ASSIGNED.findall(line)
        for index, word in enumerate(words):
            if (variable := self._variables.get(word)) is None or variable.on_release:
                continue
            if index == 0 and line.startswith(f"{word} = ") and line.endswith(";"):
                replaces |= bits[variable.owner]
            elif variable.holds_pointers:
                reads |= bits[variable.owner]
            may_change = "thread" in words if variable.is_shared else not variable.is_value
            if variable.holds_pointers and (may_change or word in assigned):
                writes |= bits[variable.owner]
            if variable.untracked:
                self._changes[at].add(variable.untracked)
        return _Effects(reads, replaces, writes)
