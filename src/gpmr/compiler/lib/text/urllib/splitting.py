"""Takes URLs apart and puts them together. The results are CPython's own named tuples.

Patch releases of Python have changed the rules for brackets and for a URL without a netloc. Where
they disagree, the record is handed back.
"""

from __future__ import annotations

from typing import Any
from urllib import parse

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload, overload_in_python
from gpmr.compiler.core.values import Value, boolean, flag, static
from gpmr.compiler.lib.text.str_arguments import overload_for_str, require_str
from gpmr.compiler.ops import comparisons
from gpmr.compiler.prelude.basics import require
from gpmr.model.outcomes.stops import Stop
from gpmr.model.types import STR

_IS_STRICT = parse.urlsplit(" a").path == "a" and not parse.urlsplit("1:a").scheme
"""Whether this Python drops spaces before a URL, and wants a letter at the start of a scheme."""
_TRUE = boolean(True)
_LAST_PORT = 65535


def _getter(name: str) -> object:
    """Return the function behind a property that both classes of results have."""
    return getattr(parse.SplitResult, name).fget


@overload(parse.urlsplit)
def _urlsplit(
    e: Emitter, url: Value, scheme: Value | None = None, allow_fragments: Value = _TRUE
) -> Value:
    require_str("urlsplit()", url, scheme := scheme or e.text(""))
    e.headers.add("text/url.h")
    found, has_fragment = e.variable("Url"), comparisons.truth(e, allow_fragments)
    arguments = ", ".join([url.code, scheme.code, has_fragment, flag(_IS_STRICT), found])
    e.require(f"split_url(thread, {arguments})", Stop.SCRATCH_FULL)
    e.require(f"!{found}.is_unsure", "a URL has a form on which versions of Python differ")
    e.require(f"!{found}.is_invalid", "a URL's netloc is not valid", ValueError)
    parts = (e.compute(STR, f"{found}.{name}") for name in parse.SplitResult._fields)
    return e.call(static(parse.SplitResult), *parts)


@overload_for_str(parse.urlparse)
def _urlparse(url: str, scheme: str = "", allow_fragments: Any = True) -> parse.ParseResult:
    parts = parse.urlsplit(url, scheme, allow_fragments)
    path, params = parts.path, ""
    if ";" in path and parts.scheme in parse.uses_params:
        _, semicolon, params = path.rpartition("/")[2].partition(";")
        path = path.removesuffix(params).removesuffix(semicolon)
    return parse.ParseResult(parts.scheme, parts.netloc, path, params, parts.query, parts.fragment)


@overload_in_python(parse.SplitResult.geturl)
@overload_in_python(parse.urlunsplit)
def _urlunsplit(components: Any) -> str:
    scheme, netloc, path, query, fragment = components
    return _assembled(scheme, netloc, path, "", query, fragment)


@overload_in_python(parse.ParseResult.geturl)
@overload_in_python(parse.urlunparse)
def _urlunparse(components: Any) -> str:
    scheme, netloc, path, params, query, fragment = components
    return _assembled(scheme, netloc, path, params, query, fragment)


def _assembled(scheme: Any, netloc: Any, path: Any, params: Any, query: Any, fragment: Any) -> str:
    require(isinstance(scheme, str) and isinstance(path, str))
    path += _marked(";", params)
    start, is_relative = _marked("//", netloc), path != "" and not path.startswith("/")
    if not start:
        start = "//" if scheme and scheme in parse.uses_netloc else ""
        require(not path.startswith("//") and not (start and is_relative))
    colon, slash = ":" if scheme else "", "/" if start and is_relative else ""
    return f"{scheme}{colon}{start}{slash}{path}{_marked('?', query)}{_marked('#', fragment)}"


def _marked(mark: str, part: str | None) -> str:
    """Return an optional part of a URL after its mark, or else nothing."""
    return mark + part if part else ""


def _host_and_port(parts: Any) -> tuple[str, str]:
    place = parts.netloc.rpartition("@")[2]
    if "[" not in place:
        host, _, port = place.partition(":")
        return host, port
    host, _, rest = place.partition("[")[2].partition("]")
    return host, rest.partition(":")[2]


@overload_in_python(_getter("hostname"))
def _hostname(parts: Any) -> str | None:
    host = _host_and_port(parts)[0]
    if "%" not in host:
        return host.lower() or None
    address, _, zone = host.partition("%")
    return f"{address.lower()}%{zone}"


@overload_in_python(_getter("port"))
def _port(parts: Any) -> int | None:
    digits = _host_and_port(parts)[1]
    if not digits:
        return None
    if digits.strip("0123456789"):
        require(_IS_STRICT)  # the first release of Python 3.11 took whatever int() takes
        raise ValueError
    if (port := int(digits)) > _LAST_PORT:
        raise ValueError
    return port


@overload_in_python(_getter("username"))
def _username(parts: Any) -> Any:
    credentials, at, _ = parts.netloc.rpartition("@")
    return credentials.partition(":")[0] if at else None


@overload_in_python(_getter("password"))
def _password(parts: Any) -> Any:
    _, colon, password = parts.netloc.rpartition("@")[0].partition(":")
    return password if colon else None
