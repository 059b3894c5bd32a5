"""Finding and resolving the links of an HTML page, in Python that gpmr can compile.

`html.parser` and `urllib.parse` would not compile.
"""

import re
from collections.abc import Iterator
from html.entities import html5
from typing import NamedTuple

# Comments and scripts match too, so that what looks like a link inside them does not.
TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<script\b.*?(?:</script|\Z)"
    r"""|<(a|area|base)\s([^>=]*(?:=\s*(?:"[^"]*"|'[^']*'|)[^>=]*)*)""",
    re.IGNORECASE | re.DOTALL,
)
ATTRIBUTE = re.compile(r"""([^\s=]+)\s*(?:=\s*(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z0-9]+);")
ADDRESS = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*:|)(//[^/?#]*|)([^?#]*)([^#]*)")
FILE = re.compile(r"(?:([a-z][a-z0-9+.-]*:)(//[^/]*))?(.*)", re.DOTALL)

WEB = ("http:", "https:")
HEX = "0123456789abcdefABCDEF"
BYTES = {(high + low).encode(): bytes.fromhex(high + low) for high in HEX for low in HEX}


class Address(NamedTuple):
    """The parts of a URL. A local file has only a path.

    Each part keeps its punctuation, as in `http:` and `//host`, so that they join into the whole.
    """

    scheme: str
    host: str
    path: str
    query: str


def links(file: str, text: str, root: str) -> Iterator[tuple[str, str]]:
    """Yield the page's own name with each web address or file that it links to."""
    scheme, host, path = FILE.findall(file)[0]
    base = Address(scheme, host, normalised(path), "")
    page = scheme + host + base.path
    for name, attributes in TAG.findall(text):
        link = Address(*ADDRESS.findall(ENTITY.sub(character, href(attributes)))[0])
        if link.host or (not link.scheme and (link.path or link.query)):  # not `#top` or `mailto:`
            target = resolved(base, link, root)
            if name.lower() == "base":
                base = target
            else:
                yield page, target.scheme + target.host + target.path + target.query


def href(attributes: str) -> str:
    """Return the value of `href` among a tag's attributes, or an empty string."""
    for name, double, single, bare in ATTRIBUTE.findall(attributes):
        if name.lower() == "href":
            return str(double or single or bare).strip()
    return ""


def resolved(base: Address, link: Address, root: str) -> Address:
    """Resolve a link as a browser does.

    Among files, return the file that a server would send: `index.html` for a folder, and a file
    within `root` for a path that starts with `/`.
    """
    if link.host:
        return Address(link.scheme or base.scheme, link.host, link.path, link.query)
    on_web = base.scheme in WEB
    path = link.path if on_web else unquoted(link.path)
    if not path:
        path = base.path
    elif not path.startswith("/"):
        path = (base.path[: base.path.rfind("/") + 1] or ("/" if on_web else "")) + path
    elif not on_web:
        path = root + path
    is_folder, path = path.rpartition("/")[2] in ("", ".", ".."), normalised(path)
    if is_folder:
        path += ("/" if path not in ("", "/") else "") + ("" if on_web else "index.html")
    return Address(base.scheme, base.host, path, link.query if on_web else "")


def normalised(path: str) -> str:
    """Return the path without `.`, empty segments, and each `..` that can be resolved."""
    top = "/" if path.startswith("/") else ""
    segments: list[str] = []
    for segment in path.split("/"):
        if segment == ".." and segments and segments[-1] != "..":
            segments.pop()
        elif segment not in ("", ".") and not (segment == ".." and top):
            segments.append(segment)
    return top + "/".join(segments)


def character(entity: re.Match[str]) -> str:
    """Return what an entity such as `&amp;`, `&#38;` or `&#x26;` stands for."""
    name = entity[0][1:]
    if not name.startswith("#"):
        return html5.get(name, entity[0])
    code = int(name[2:-1], 16) if name[1] in "xX" else int(name[1:-1])
    return chr(code) if 0 < code < 0xD800 or 0xE000 <= code < 0x110000 else "\ufffd"


def unquoted(path: str) -> str:
    """Decode escapes such as `%20`, or return the path as it is if they are not UTF-8."""
    first, *rest = path.encode().split(b"%")
    for part in rest:
        first += BYTES[part[:2]] + part[2:] if part[:2] in BYTES else b"%" + part
    try:
        return first.decode()
    except UnicodeDecodeError:
        return path
