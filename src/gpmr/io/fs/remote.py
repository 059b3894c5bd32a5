"""Files behind URLs, through fsspec."""

from __future__ import annotations

import errno
import inspect
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

from gpmr.io.fs import versions
from gpmr.io.fs.versions import Version
from gpmr.model.errors import Error, InputError, TransientError
from gpmr.model.support.urls import without_secrets, without_secrets_in

_URL = re.compile(r"(?:[a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_CHAINED_WEB = re.compile(r"::(?=https?://)")
_WEB = ("http://", "https://")
_BLOCK = 8 << 20
_PASSING = (
    *(errno.EIO, errno.EAGAIN, errno.EBUSY, errno.ESTALE, errno.EHOSTUNREACH),
    *(errno.ECONNRESET, errno.ECONNREFUSED, errno.EPIPE),  # aiohttp's are no ConnectionError
)
# These classes belong to optional packages, which may be absent, so they are known by name.
_CUT_SHORT = ("ClientPayloadError", "ServerDisconnectedError", "ReadTimeoutError")
_STAMPS = ("ETag", "etag", "LastModified", "Last-Modified", "updated", "mtime")

borrowed: dict[str, Any] = {}
"""For each file that only other nodes of a cluster have, a file system that reads it there."""


def is_url(name: str) -> bool:
    """Or is read as one."""
    return name in borrowed or ("://" in name and _URL.match(name) is not None)


def is_passing(error: BaseException) -> bool:
    """Whether the same read may succeed a moment later."""
    status = getattr(error, "status", None)
    return (
        isinstance(error, ConnectionError | TimeoutError)
        or getattr(error, "errno", None) in _PASSING
        or (isinstance(status, int) and (status == 429 or status >= 500))
        or type(error).__name__ in _CUT_SHORT
    )


def protocols(url: str) -> list[str]:
    """Return the protocol of each link of a chain, such as `zip://*.csv::s3://bucket/a.zip`.

    After a protocol that reads no other file system, `::` is part of a name.
    """
    found = []
    for link in url.split("::"):
        protocol, mark, path = link.partition("://")
        found.append(protocol if mark or link.isalpha() else "file")
        if path and "::" in url and not _reads_another(protocol):
            break
    return found


def stamp(url: str) -> str:
    with _explaining(url):
        system, path = _system(url)
        if url.startswith(_WEB):
            version = system.current_version(url)
            about = {"ETag": version.etag, "Last-Modified": version.modified}
        else:
            about = system.info(path)
    return str([about.get(name) for name in _STAMPS])


def listed(url: str) -> tuple[str, list[tuple[str, str]]]:
    """Return its path, and the path and URL of each file that it names, holds or matches."""
    with _explaining(url):
        system, pattern = _system(url)
        # A page is a file, though it has links, and `?` is no wildcard.
        paths = [pattern] if url.startswith(_WEB) else _paths(system, pattern, url.endswith("/"))
        found = [(path, url if path == pattern else _beside(url, pattern, path)) for path in paths]
    versions.forget(file for _, file in found)
    return pattern, found


def size_of(url: str) -> int | None:
    """Return its size, or None if it can only be read from start to end."""
    with _explaining(url):
        system, path = _system(url)
        version = _version(system, path, url)
    return version.size if version.has_ranges else None


def read(url: str, offset: int, size: int) -> bytes:
    """Return a part of the file, which is shorter only if the file ends first."""
    if not size:
        return b""
    with _explaining(url):
        system, path = _system(url)
        if url.startswith(_WEB):
            return bytes(system.read(url, offset, size))
        if not _version(system, path, url).etag or len(protocols(url)) > 1:
            return bytes(system.cat_file(path, start=offset, end=offset + size)[:size])
        # Unlike `cat_file`, an open file asks for the version that it was opened at.
        with opened(url, seekable=True) as stream:
            stream.seek(offset)
            return stream.read(size)


@contextmanager
def opened(url: str, *, seekable: bool) -> Iterator[IO[bytes]]:
    with _explaining(url):
        system, path = _system(url)
        if seekable:
            opening = system.open(path, cache_type="none")
        elif url.startswith(_WEB):
            opening = system.stream(url)
        else:
            opening = system.open(path, block_size=_BLOCK)
        with opening as stream:
            if not url.startswith(_WEB) and (about := getattr(stream, "details", None)):
                own = _version_in(about)
                versions.fixed(url, lambda: own).check(url, own)
            yield cast(IO[bytes], _Checked(url, stream)) if seekable else stream


class _Checked(io.RawIOBase):
    """A remote file whose failures are explained at once, before a parser takes them for damage."""

    def __init__(self, url: str, file: IO[bytes]) -> None:
        self._url = url
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def read(self, size: int = -1) -> bytes:
        with _explaining(self._url):
            data = self._file.read(size)
            while len(data) < size and (more := self._file.read(size - len(data))):
                data += more
            if 0 <= size < len(data):
                raise OSError(f"its server was asked for {size:,} bytes, and sent {len(data):,}")
        return data


def _reads_another(protocol: str) -> bool:
    """Return whether it opens a file of another file system, which fsspec passes as `fo`."""
    from fsspec import get_filesystem_class

    return "fo" in inspect.signature(get_filesystem_class(protocol).__init__).parameters


def _version_in(about: dict[str, Any]) -> Version:
    return Version(about.get("size"), about.get("ETag"))


def _version(system: Any, path: str, url: str) -> Version:
    if url.startswith(_WEB):
        return cast(Version, system.version(url))
    return versions.fixed(url, lambda: _version_in(system.info(path)))


def _system(url: str) -> tuple[Any, str]:
    from fsspec import get_filesystem_class, url_to_fs

    if url in borrowed:
        return borrowed[url], url
    first, *rest = protocols(url)
    if url.startswith(_WEB) or {"http", "https"}.intersection(rest):
        from gpmr.io.fs import web

        if not rest:
            return web.WebFileSystem(), url
        url = _CHAINED_WEB.sub(f"::{web.PROTOCOL}://", url, count=1)
    if rest or "::" not in url:
        system, path = url_to_fs(url)
        return system, path
    kind = get_filesystem_class(first)  # since `url_to_fs` would cut the name at its `::`
    return kind(**kind._get_kwargs_from_urls(url)), kind._strip_protocol(url)


def _paths(system: Any, pattern: str, names_folder: bool) -> list[str]:
    """Return the files that a path or a glob stands for, in order."""
    system.invalidate_cache()  # an earlier job's listing may be out of date
    own, failure = None, None
    try:
        own = system.info(pattern)
    except Exception as error:
        if is_passing(error):
            raise
        failure = error  # but a store may list what it refuses to describe
    if own and own["type"] == "file" and own["size"] != 0 and not names_folder:
        found = {pattern: own}
    elif own or system.isdir(pattern):
        found = _under(system, pattern, own or {"type": "directory"})
    elif any(character in pattern for character in "*?["):
        found = {}
        for match, about in system.glob(pattern, detail=True).items():
            is_plain = about["type"] != "directory" and about["size"] != 0
            found |= {match: about} if is_plain else _under(system, match, about)
    else:
        raise failure or FileNotFoundError
    return sorted(_without_markers(found), key=lambda path: path.split("/"))


def _under(system: Any, path: str, about: dict[str, Any]) -> dict[str, Any]:
    """Return the files in a folder. On an object store, a file's name may be a folder's too."""
    if about["type"] == "directory":
        return dict(system.find(path, detail=True))
    with suppress(PermissionError):
        return dict(system.find(path, detail=True)) or {path: about}
    return {path: about}


def _without_markers(found: dict[str, Any]) -> Iterator[str]:
    """Leave out the empty objects `d`, `d/` and `d_$folder$`, by which tools mark a folder `d`."""
    folders = set[str]()
    for path in found:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    for path, about in found.items():
        marks_folder = about.get("size") == 0 and (path in folders or path.endswith("_$folder$"))
        if not marks_folder and not path.endswith("/"):
            yield path


def _beside(url: str, path: str, other: str) -> str:
    """The URL of another path. A file system's paths may leave out the host and the user."""
    first, chained, rest = url[(at := url.rfind("::", 0, url.index("://")) + 1) :].partition("::")
    if len(protocols(url[at:].lstrip(":"))) == 1:  # its `::` is part of a name
        first, chained, rest = url[at:], "", ""
    named = first.rstrip("/")
    if not named.endswith(path.strip("/")):
        return str(_system(url)[0].unstrip_protocol(other))
    stem = named.removesuffix(path.strip("/")) if path.strip("/") else first
    return url[:at] + stem + other.lstrip("/") + chained + rest


@contextmanager
def _explaining(url: str) -> Iterator[None]:
    """Each protocol's package has exceptions of its own."""
    try:
        yield
    except (Error, MemoryError, Warning):
        raise
    except Exception as error:
        if type(error).__name__ == "FileExpired":  # of s3fs, which may not be installed
            raise versions.changed(url) from None
        kind, shown = TransientError if is_passing(error) else InputError, without_secrets(url)
        reason = without_secrets_in(_reason(error).replace(url, shown))
        # A traceback would print the cause, with the whole URL or the one that it redirects to.
        may_tell = shown != url or any(scheme in url for scheme in _WEB)
        raise kind(f"{shown}: {reason}") from (None if may_tell else error)


def _reason(error: Exception) -> str:
    if isinstance(error, ImportError):
        return f"a package that reads such URLs is missing. {error}"
    if isinstance(status := getattr(error, "status", None), int) and status >= 300:
        answer = f"its server answers {status} {getattr(error, 'message', '')}".strip()
        return f"no such file or folder ({answer})" if status in (404, 410) else answer
    if isinstance(error, FileNotFoundError):
        cause = error.__cause__  # fsspec reports many other failures in this way
        return f"no such file or folder ({cause})" if cause else "no such file or folder"
    if isinstance(error, TimeoutError):
        return "its server has stopped answering"
    return f"it cannot be read. {type(error).__name__}: {error}"
