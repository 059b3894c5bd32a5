"""The links of an HTML page. `html.parser` and `urllib.parse` would not compile."""

import re
from collections.abc import Iterator
from html.entities import html5

# Comments and scripts match too, so that what looks like a link inside them does not.
TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<script\b.*?(?:</script|\Z)"
    r"""|<(a|area|base)\s([^>=]*(?:=\s*(?:"[^"]*"|'[^']*'|)[^>=]*)*)""",
    re.IGNORECASE | re.DOTALL,
)
ATTRIBUTE = re.compile(r"""([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""")
ENTITY = re.compile(r"(?:#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6})|[a-zA-Z0-9]+);")
SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")
ORIGIN = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://[^/?]*")

WEB = ("http://", "https://")
HEX = "0123456789abcdefABCDEF"
BYTES = {(high + low).encode(): bytes.fromhex(high + low) for high in HEX for low in HEX}


def links(file: str, text: str, root: str) -> Iterator[tuple[str, str]]:
    """The page's own name, with each web address or file that it links to."""
    page = base = normalised(file)
    for tag in TAG.finditer(text):
        if tag[1] and (target := resolved(base, unescaped(href(tag[2])), root)):
            if tag[1].lower() == "base":
                base = target
            else:
                yield page, target


def href(attributes: str) -> str:
    for name, double, single, bare in ATTRIBUTE.findall(attributes):
        if name.lower() == "href":
            return str(double or single or bare).strip()
    return ""


def resolved(base: str, link: str, root: str) -> str:
    """Empty for a link within the page, or to something that is no page, such as `mailto:`."""
    link = link.partition("#")[0]
    if SCHEME.match(link):
        return link if link.lower().startswith(WEB) else ""
    on_web = base.lower().startswith(WEB)
    if link.startswith("//"):
        return base.partition("//")[0] + link if on_web else link
    origin, here = split_origin(base.partition("?")[0] if on_web else base)
    path, mark, query = link.partition("?")
    if not path:
        return origin + here + mark + query if on_web and mark else ""
    is_folder = path.rpartition("/")[2] in ("", ".", "..")
    folder = "" if path.startswith("/") else here[: here.rfind("/") + 1]
    if on_web:
        address = normalised(f"{origin}/{folder}{path}")
        return address.rstrip("/") + ("/" if is_folder else "") + mark + query
    start = root if path.startswith("/") else origin + folder
    return normalised(start + unquoted(path) + ("/index.html" if is_folder else ""))


def split_origin(address: str) -> tuple[str, str]:
    origin = ORIGIN.match(address)
    return (origin[0], address[origin.end() :]) if origin else ("", address)


def normalised(address: str) -> str:
    """Without `.`, empty steps, and the `..` that can be taken."""
    origin, path = split_origin(address)
    top = "/" if path.startswith("/") else ""
    steps: list[str] = []
    for step in path.split("/"):
        if step == ".." and steps and steps[-1] != "..":
            steps.pop()
        elif step not in ("", ".") and not (step == ".." and top):
            steps.append(step)
    return origin + top + "/".join(steps)


def unescaped(text: str) -> str:
    """With the characters that `&amp;`, `&#38;` and their kin stand for."""
    first, *rest = text.split("&")
    for part in rest:
        entity = ENTITY.match(part)
        if entity and (entity[1] or entity[2]):
            code = int(entity[1]) if entity[1] else int(entity[2], 16)
            is_character = 0 < code < 0xD800 or 0xE000 <= code < 0x110000
            first += (chr(code) if is_character else "\ufffd") + part[entity.end() :]
        elif entity and entity[0] in html5:
            first += html5[entity[0]] + part[entity.end() :]
        else:
            first += "&" + part
    return first


def unquoted(path: str) -> str:
    """With the characters that `%20` and its kin stand for, if they are UTF-8."""
    first, *rest = path.encode().split(b"%")
    for part in rest:
        first += BYTES[part[:2]] + part[2:] if part[:2] in BYTES else b"%" + part
    try:
        return first.decode()
    except UnicodeDecodeError:
        return path
