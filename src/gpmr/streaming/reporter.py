"""A command's standard error, which carries its counters and its status beside its messages."""

from __future__ import annotations

import re
import sys
from collections import Counter

_MAX_HELD_BYTES = 64 << 10  # of messages, after which they are shown without waiting for the end
_SHOWN_LINES, _SHOWN_BYTES = 20, 4 << 10  # the end of the messages, for an error
_COUNTER = re.compile(rb"counter:\s*([^,]*),([^,]*),([-+]?\d{1,19})\s*")


class Reporter:
    """A reader of lines such as `reporter:counter:GROUP,NAME,AMOUNT` and `reporter:status:TEXT`.

    Any other line is a message, which goes on to this process's standard error. A few are held
    until `flush`, so that those of several commands do not mix, and a failure shows only its own.
    """

    def __init__(self, prefix: bytes = b"reporter:") -> None:
        self.counters = Counter[tuple[str, str]]()
        """The totals, by group and name."""
        self.status: str | None = None
        """The last status."""
        self._prefix = prefix
        self._unfinished = self._held = self._shown = b""

    def add(self, data: bytes) -> None:
        """Take the next bytes, which may end within a line."""
        lines, newline, self._unfinished = (self._unfinished + data).rpartition(b"\n")
        if self._prefix in lines:
            self._held += self._without_reports(lines.split(b"\n"))
        else:
            self._held += lines + newline
        if len(self._unfinished) > _MAX_HELD_BYTES:
            self._held, self._unfinished = self._held + self._unfinished, b""
        if len(self._held) > _MAX_HELD_BYTES:
            self.flush()

    def finish(self) -> None:
        """Take the last line, if it has no newline."""
        if self._unfinished:
            self.add(b"\n")

    def flush(self) -> None:
        """Show the messages that are held."""
        if self._held and sys.stderr is not None:
            sys.stderr.write(_as_text(self._held))
            sys.stderr.flush()
        self._shown, self._held = self._held[-_SHOWN_BYTES:], b""

    def last_lines(self) -> str:
        """Return the end of the messages."""
        lines = (self._shown + self._held)[-_SHOWN_BYTES:].splitlines()
        return _as_text(b"\n".join(lines[-_SHOWN_LINES:])).strip("\n")

    def _without_reports(self, lines: list[bytes]) -> bytes:
        """Count the reports among the lines, and return the others. Each spelling is read once."""
        statuses, messages, start = set(), set(), len(self._prefix)
        for line, times in Counter(lines).items():
            if line.startswith(self._prefix) and (match := _COUNTER.fullmatch(line, start)):
                self.counters[_as_text(match[1]), _as_text(match[2])] += times * int(match[3])
            elif line.startswith(self._prefix + b"status:"):
                statuses.add(line)
            else:
                messages.add(line)
        if statuses:
            last = next(filter(statuses.__contains__, reversed(lines)))
            self.status = _as_text(last[start:].partition(b":")[2]).strip()
        return b"\n".join([*filter(messages.__contains__, lines), b""]) if messages else b""


def _as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
