"""Ten Streaming jobs in Python, awk and the shell, and the pipeline that each must equal."""

import os
import random
import shlex
import subprocess
import sys
from typing import NamedTuple

from tests.streaming.running import PARTITIONER, SPLIT_SIZE, parts_in, stream

PYTHON = f"{shlex.quote(sys.executable)} -S"
LINES = 3000
SCRIPTS = {
    "words.py": r"""
import sys
for line in sys.stdin.buffer:
    sys.stderr.write("reporter:counter:Input,lines,1\n")
    for word in line.split():
        sys.stdout.buffer.write(word.lower() + b"\t1\n")
""",
    "sum.py": r"""
import itertools, sys
pairs = (line.rstrip(b"\n").split(b"\t") for line in sys.stdin.buffer)
for key, group in itertools.groupby(pairs, lambda pair: pair[0]):
    sys.stdout.buffer.write(b"%b\t%d\n" % (key, sum(int(count) for _, count in group)))
""",
    "pages_at_the_end.py": r"""
import collections, sys
seen = collections.Counter(line.split()[2] for line in sys.stdin.buffer)
for page, count in seen.items():
    sys.stdout.buffer.write(b"%b\t%d\n" % (page, count))
""",
    "sessions.py": r"""
import itertools, sys
visits = (line.split() for line in sys.stdin.buffer)
for user, own in itertools.groupby(visits, lambda visit: visit[0]):
    times = [int(visit[1]) for visit in own]
    gaps = [later - earlier for earlier, later in zip(times, times[1:])]
    assert min(gaps, default=0) >= 0
    print(user.decode(), 1 + sum(gap > 5000 for gap in gaps), times[0], sep="\t")
    print("reporter:counter:Output,users,1", file=sys.stderr)
""",
    "by_team.py": r"""
import sys
teams = dict(line.split() for line in open("teams.txt", "rb"))
for line in sys.stdin.buffer:
    user, _, _, size, *_ = line.split()
    sys.stdout.buffer.write(teams.get(user, b"none") + b"\t" + size + b"\n")
""",
    "shares.awk": r"""
{ if (!($1 in bytes)) order[++keys] = $1; bytes[$1] += $2; total += $2 }
END {
    for (n = 1; n <= keys; n++) printf "%s\t%.3f\n", order[n], bytes[order[n]] / total
    print "total\t" total
}
""",
    "join.awk": r"""
$1 != key { if (NR > 1) print key "\t" list; key = $1; list = $2; last = $2; next }
$2 != last { list = list "," $2; last = $2 }
END { if (NR) print key "\t" list }
""",
    "tokens.sh": "#!/bin/sh\ntr -cs 'a-z' '\\n' | grep .\n",
    "top.sh": "#!/bin/sh\nuniq -c | sort -k1,1nr -k2 | head -n 5\n",
    "teams.txt": "".join(f"user{n} team{n % 4}\n" for n in range(0, 40, 2)),
}


class SampleJob(NamedTuple):
    mapper: str
    reducer: str
    flags: tuple[str, ...] = ()
    counters: dict[str, int] | None = None


JOBS = {
    "word count": SampleJob(
        f"{PYTHON} words.py", f"{PYTHON} sum.py", counters={"Input,lines": LINES}
    ),
    "with a combiner": SampleJob(
        f"{PYTHON} words.py",
        f"{PYTHON} sum.py",
        ("-combiner", f"{PYTHON} sum.py"),
        {"Input,lines": LINES},
    ),
    "a mapper that prints at its end": SampleJob(
        f"{PYTHON} pages_at_the_end.py", f"{PYTHON} sum.py"
    ),
    "secondary sort": SampleJob(
        r"""awk '{ printf "%s\t%08d\t%s\n", $1, $2, $3 }'""",
        f"{PYTHON} sessions.py",
        ("-Dstream.num.map.output.key.fields=2", "-Dnum.key.fields.for.partition=1", *PARTITIONER),
        {"Output,users": 40},
    ),
    "a side file": SampleJob(f"{PYTHON} by_team.py", f"{PYTHON} sum.py"),
    "totals across keys": SampleJob(r"""awk '{ print $3 "\t" $4 }'""", "awk -f shares.awk"),
    "inverted index": SampleJob(r"""awk '{ print $3 "\t" $1 }'""", "awk -f join.awk"),
    "the top five": SampleJob("./tokens.sh", "./top.sh"),
    "distinct": SampleJob("cut -d ' ' -f 3,5", "uniq"),
    "a reducer that stops early": SampleJob("grep -a -v user7", "head -n 100"),
}


def write_inputs(folder):
    """Write the scripts, and a log in two files."""
    for name, text in SCRIPTS.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    chance, words = random.Random(0), [b"to", b"be", b"Or", b"caf\xe9", "né".encode(), b"x" * 70]
    lines = [
        b"user%d %d /page/%d %d %b\n"
        % (
            *(chance.randrange(40), chance.randrange(10**6), chance.paretovariate(1)),
            *(chance.randrange(9000), b" ".join(chance.choices(words, k=chance.randrange(1, 6)))),
        )
        for _ in range(LINES)
    ]
    (folder / "log").mkdir()
    (folder / "log/a").write_bytes(b"".join(lines[:2500]))
    (folder / "log/b").write_bytes(b"".join(lines[2500:]))
    return folder


def in_a_pipeline(job, folder):
    command = f"cat log/* | {job.mapper} | sort | {job.reducer}"
    variables = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(["sh", "-c", command], cwd=folder, env=variables, capture_output=True)
    assert done.returncode == 0 and done.stdout
    return done.stdout


def compare(job, engine, folder, output, *more):
    """Check that a job with several mappers gives the pipeline's lines, and return its report."""
    files = ",".join(str(folder / name) for name in SCRIPTS)
    flags = "-mapper", job.mapper, "-reducer", job.reducer, "-files", files, "-cmdenv", "LC_ALL=C"
    report = stream(
        engine, folder / "log", output, *flags, *job.flags, f"-D{SPLIT_SIZE}=60000", *more
    )
    parts, expected = parts_in(output), in_a_pipeline(job, folder)
    if parts[1:]:
        assert sorted(b"".join(parts).splitlines()) == sorted(expected.splitlines())
    else:
        assert parts == [expected]
    assert (report.records, report.counters) == (LINES, job.counters or {})
    return report
