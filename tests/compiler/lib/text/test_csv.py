"""`csv.reader` and `io.StringIO`, against CPython's."""

import csv
import io
from itertools import product

import pytest

from tests.helpers.exact import agree, stays_compiled

LINES = ["".join(parts) for parts in product(["", ",", '"', "é", " ", "\\x"], repeat=5)]
TEXTS = ["", "\n", "a,b\r\nc\n\nd\r", '"a\nb",c\r\n"d""\r"', 'a,"b\n', '"a"\n,']


@pytest.fixture
def register():
    """Provide a function that sets the options of the dialect "mine"."""
    yield lambda **options: csv.register_dialect("mine", **options)
    csv.unregister_dialect("mine")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strict": True},
        {"escapechar": "\\", "skipinitialspace": True},
        {"escapechar": "\\", "doublequote": False},
        {"delimiter": " ", "quoting": csv.QUOTE_NONE},
    ],
    ids=str,
)
def test_one_line_in_a_dialect(compiled, register, options):
    register(**options)
    lines = [*sorted(set(LINES)), "a,b\r\n", "a\nb", '"' + 'long "" field' * 999 + '",b']
    stays_compiled(compiled, lambda line: next(csv.reader([line], "mine")), lines)


def test_the_ways_to_take_a_row(compiled):
    def rows(line):
        for row in csv.reader([line], delimiter=";", quotechar="'"):
            row.append("more")
        reader = csv.reader([line], csv.excel_tab)
        return row, next(reader), list(csv.reader(part for part in line.split("|")))

    stays_compiled(compiled, rows, ["", "a;'b;c'\td,e|f", '"a,b"|"c"'])
    assert agree(compiled, rows, ['"a|b"', "c"]).interpreted == 1


def test_a_text_as_a_file(compiled):
    def read(text):
        file = io.StringIO(text)
        return list(csv.reader(file)), list(io.StringIO(text)), list(io.StringIO(text, newline=""))

    stays_compiled(compiled, read, [*TEXTS, "a\rb"])


def test_the_limit_on_a_field_is_read_at_each_run(compiled):
    usual = csv.field_size_limit()
    try:
        for limit, failures in ((3, 1), (4, 0)):
            csv.field_size_limit(limit)
            report = agree(
                compiled, lambda line: next(csv.reader([line], "excel")), ["abc", "abcd"]
            )
            assert report.skipped == failures
    finally:
        csv.field_size_limit(usual)
