"""`urllib.parse`, against CPython's."""

import urllib.parse
from urllib.parse import parse_qs, parse_qsl, quote, quote_plus, unquote, urlparse, urlsplit

import gpmr
from tests.helpers.exact import agree, stays_compiled

URLS = [
    *("", "a", "a:", "/", "//", "?#", "#?", "a/b:c", "a b:c", "mailto:me@example.org", "file:///a"),
    *("https://example.org/a/b;p;q?x=1&y=2#top", "http://h/a;b/c", "ws://h/a;b", "tel:1;ext=2"),
    *("HTTP://User:Pa:ss@Example.ORG:8080", "git+SSH://a@b@h:/r", "//:@:0", "//h?q/r", "//h#f?"),
    *("http://h:65536", "http://[::1]:80/", "//me@[2001:DB8::1.2.3.4]", "//H%Z", "//[::1", "//a]"),
    *("http://Straße.ΟΔΟΣ”/é", "http://a℀b/", "http://a：80", "ht\ttp://a\r\n/b\n"),
]
DISPUTED = ["http://[your-host]/", "//a[::1]", "//[::1]x", "//[v1.a]", "//[fe80::1%a]", "//]["]
DEPENDING_ON_THE_RELEASE = [" \0http://h", "1.2.3.4:80/a", ":a", "//h:+1", "//h:٣", "//h:x"]
QUOTED = [
    *("", "plain-_.~", "a b+c/d", "%", "%4", "%41%", "%%41", "%zz", "%c3%A9", "é%C3", "é €"),
    *("%E2%82é%AC", "%F0%9F%99%82%00", "a=1&b=&a=%32+3&&c&=d&e=f=g", "a=1;b=2", "a=1&b=2&c=3"),
]


def split(url):
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    try:
        port = parts.port
    except ValueError:
        port = "bad"
    names = parts.hostname, parts.username, parts.password
    return parts, port, names, urllib.parse.urlparse(url, "ftp", allow_fragments=False)


def rejoined(url):
    parts = urlparse(url)
    return parts.geturl(), urllib.parse.urlunsplit(urlsplit(url)._replace(query=None, fragment="f"))


def recoded(text):
    try:
        strictly = unquote(text, errors="strict")
    except UnicodeDecodeError:
        strictly = None
    decoded = unquote(text), urllib.parse.unquote_plus(text), strictly
    return decoded, quote(text), quote_plus(text, " ="), quote(text.encode(), safe="é&")


def fields(query):
    try:
        strictly = parse_qsl(query, strict_parsing=True, max_num_fields=2)
    except ValueError:
        strictly = None
    return parse_qs(query), parse_qsl(query, keep_blank_values=True, separator=";"), strictly


def test_splitting(compiled):
    stays_compiled(compiled, split, URLS)
    agree(compiled, split, DEPENDING_ON_THE_RELEASE)


def test_brackets_on_which_releases_differ_are_left_to_cpython(compiled):
    assert agree(compiled, split, DISPUTED).interpreted == len(DISPUTED)


def test_joining(compiled):
    stays_compiled(compiled, rejoined, URLS)
    assert agree(compiled, rejoined, ["http:a", "////a", "x:a"]).interpreted == 2


def test_quoting(compiled):
    stays_compiled(compiled, recoded, [*QUOTED, "é %41" * 999])


def test_another_encoding_decodes_only_what_was_quoted(compiled):
    assert (
        agree(compiled, lambda text: unquote(text, "latin-1"), ["%E9", "é", "é%E9"]).interpreted
        == 1
    )


def test_queries(compiled):
    stays_compiled(compiled, fields, QUOTED)


def test_results_are_records_and_the_module_can_be_imported_in_the_function():
    def host(parts):
        import urllib.parse

        return urllib.parse.quote(parts.hostname), 1

    assert ": compiles" in gpmr.from_items([urlsplit("//h")]).map(host).explain()
