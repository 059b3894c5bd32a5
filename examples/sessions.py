"""Each visitor's sessions in a web server's log. Half an hour without a request ends one.

python examples/sessions.py LOG...
"""

import re
import sys
from datetime import datetime, timedelta
from typing import NamedTuple

import gpmr

REQUEST = re.compile(r"(?P<visitor>\S+) \S+ \S+ \[(?P<time>[^\]]+)\]")
PAUSE = timedelta(minutes=30)


class Session(NamedTuple):
    start: datetime
    length: timedelta
    requests: int


def visit(line):
    if request := REQUEST.match(line):
        yield request["visitor"], datetime.strptime(request["time"], "%d/%b/%Y:%H:%M:%S %z")
    elif line:
        gpmr.counter("malformed")


def cut(visitor, times):
    """Cut a visitor's sorted times into sessions."""
    start = last = times[0]
    requests = 0
    for time in times:
        if time - last > PAUSE:
            yield visitor, Session(start, last - start, requests)
            start, requests = time, 0
        last = time
        requests += 1
    yield visitor, Session(start, last - start, requests)


def sessions(log):
    """Return the job. A server logs a request when it ends, so the times need sorting."""
    return gpmr.read_text(log).map(visit).reduce(cut, sort_values=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    result = sessions(sys.argv[1:]).run(strict=True)
    for visitor, (start, length, requests) in result:
        print(visitor, start.isoformat(), length, requests, sep="\t")
    if malformed := result.report.counters.get("malformed"):
        print(f"malformed lines: {malformed}", file=sys.stderr)
