"""`html.unescape` and `html.escape`, against CPython's."""

import html
from html.entities import html5

from tests.helpers.exact import agree, stays_compiled

NUMBERS = [*range(0x101), 0xD7FF, 0xD800, 0xDFFF, 0xFDD0, 0xFFFE, 0x1F642, 0x10FFFF, 0x110000]
TEXTS = [
    *("", "&", "a&", "&&amp;&", "&;", "&a", "&amp;lt;", "&ampé", "&notin; &notit; &no", "&zz;"),
    *("&#", "&#;", "&#x", "&#xg", "&#65", "&#65a", "&#X41;;", "&#x" + "f" * 30, "&#٣;", "&Aa"),
    *("?a=1&copy=2&b=3", '<a href="x">it\'s</a>', "é" * 999 + "&nGt;" * 999 + "end"),
    *(f"&{name}x &{name[:-2]}" for name in html5),
    *(f"&#{number};&#x{number:x}" for number in NUMBERS),
]


def converted(text):
    return html.unescape(text), html.escape(text), html.escape(text, quote=False)


def test_references_and_escapes(compiled):
    stays_compiled(compiled, converted, TEXTS)


def test_a_number_that_int_may_refuse_is_left_to_cpython(compiled):
    report = agree(compiled, converted, [f"&#{'0' * zeros}65;" for zeros in (9, 700, 5000)])
    assert (report.interpreted, report.skipped) == (2, 1)
