"""URL access frequency, from a web server's log."""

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
    """Yield `(url, 1)` for a line of the log, or count the line as malformed."""
    if request := REQUEST.match(line):
        yield request[1], 1
    elif line.strip():
        gpmr.counter("malformed")


def urls(lines: gpmr.Dataset) -> gpmr.Pairs:
    """Count the requests for each URL in a log in the Common or the Combined format.

    A URL counts as it was logged, with its query, whatever the method and the status.

    Args:
        lines: A dataset of the log's lines.

    Returns:
        A job whose pairs are `(url, requests)`, in order of URLs. After a run,
        `report.counters["malformed"]` is the number of other lines that are not blank, if any.

    Example:
        >>> log = ['host - - [17/May/2015:10:05:03 +0000] "GET /a.html HTTP/1.1" 200 2326']
        >>> apps.urls(gpmr.from_items(log)).run().to_dict()
        {'/a.html': 1}
    """
    return lines.map(requested).reduce(gpmr.Count())
