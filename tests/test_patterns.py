import re

from plain import check, lines_of

import gpmr

LOG = re.compile(
    r'(?P<host>\S+) \S+ \S+ \[([^\]]+)\] "(?P<verb>[A-Z]+) (?P<url>\S+)(?: (HTTP/[\d.]+))?" '
    r'(\d{3}) (\d+|-)(?: "((?:[^"\\]|\\.)*)" "((?:[^"\\]|\\.)*)")?$'
)
PAIR = re.compile(r"(?P<name>\w+)=(?P<number>\d+)?")


def test_words_and_requests(compiled, real_data):
    def words(line):
        for word in re.findall(r"\w+", line):
            yield word, 1

    def urls(line):
        if m := LOG.match(line):
            return m["url"], int(m.group(6))

    for name, mapper in [("text/30774-0.txt", words), ("logs/access.log", urls)]:
        lines = lines_of((real_data / name).read_bytes().decode("utf-8-sig"))
        report = check(compiled, lines, mapper, dataset=gpmr.read_text(real_data / name))
        assert report.interpreted == 0
