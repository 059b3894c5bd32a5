import re
from collections.abc import Iterator

import gpmr

# host ident user [time] "method URL protocol" status size. What the Combined format adds is left
# unread, since servers cut long lines short there. The request is logged as the client sent it,
# with any extra spaces or odd version.
REQUEST = re.compile(
    r'\S+ \S+ [^\[]+\[[^\]]+\] "[A-Z_-]+ +(?!HTTP/)(\S+)(?: +HTTP/[^ "]*)? *" [0-9]{3} [0-9-]'
)


def requested(line: str) -> Iterator[tuple[str, int]]:
    if request := REQUEST.match(line):
        yield request[1], 1
    elif line.strip():
        gpmr.counter("malformed")


def urls(lines: gpmr.Dataset) -> gpmr.Pairs:
    """How often each URL was requested, from a log in the Common or the Combined format.

    The counter `malformed` has the number of other lines that are not blank.
    """
    return lines.map(requested).reduce(gpmr.Count())
