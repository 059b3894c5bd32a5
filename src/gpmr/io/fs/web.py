"""A file system for web addresses that checks each response against its request.

fsspec's own takes whatever comes back for the range that it asked for. But RFC 9110 lets a server
send the whole file instead, or less than was asked for. This one keeps fsspec's settings and
session, and makes its own requests.
"""

from __future__ import annotations

import gzip
import io
import os
import re
import shutil
import tempfile
from asyncio import AbstractEventLoop, sleep
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, cast
from urllib.parse import quote, urlsplit
from weakref import WeakKeyDictionary, finalize

import aiohttp
from fsspec import register_implementation
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem
from fsspec.spec import AbstractBufferedFile
from yarl import URL

from gpmr.io.fs import versions
from gpmr.io.fs.versions import Version
from gpmr.model import retries
from gpmr.model.errors import InputError
from gpmr.model.support.urls import without_secrets

PROTOCOL = "gpmr-web"
"""The prefix that makes fsspec read a web address in a chain of URLs with `WebFileSystem`."""

# How long a server may send nothing before the read fails.
_READ_TIMEOUT_SECONDS = 300.0
_BUSY_STATUSES = (429, 500, 502, 503, 504)
_BLOCK_BYTES = 1 << 20
# How many whole downloads are kept for reuse. Each holds a descriptor.
_MAX_DOWNLOADS = 64
_CONTENT_RANGE = re.compile(r"bytes[ =](\d+)-(\d+)/(?:(\d+)|\*)", re.IGNORECASE)
_ILLEGAL = re.compile(r"%(?![0-9a-fA-F]{2})|[^!-~]")


def _wrong_answer(url: str, problem: str) -> InputError:
    return InputError(
        f"{without_secrets(url)}: its server {problem}; download the file, and read that"
    )


def as_given(url: str) -> URL:
    """Parse a URL, escaping only what cannot be sent: other changes would break a signature."""
    parts, parsed = urlsplit(url), URL(url)
    escaped = partial(_ILLEGAL.sub, lambda found: quote(found[0], errors="surrogateescape"))
    return URL.build(
        scheme=parsed.scheme,
        authority=str(parsed.with_path("")).partition("://")[2].rstrip("/"),
        path=escaped(parts.path) or "/",
        query_string=escaped(parts.query),
        encoded=True,
    )


class _VerbatimRequest(aiohttp.ClientRequest):
    """A request that also leaves a redirect's target as given, since that is often a signed URL."""

    def __init__(self, method: str, url: URL, **options: Any) -> None:
        super().__init__(method, as_given(str(url)), **options)


async def _client(**settings: Any) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=_READ_TIMEOUT_SECONDS)
    defaults: dict[str, Any]
    defaults = {
        "timeout": timeout,
        "requote_redirect_url": False,
        "request_class": _VerbatimRequest,
    }
    return aiohttp.ClientSession(**defaults | settings)


class WebFileSystem(HTTPFileSystem):  # type: ignore[misc]
    """The file system for `http` and `https` URLs, each of which is one file."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"get_client": _client} | settings)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix(f"{PROTOCOL}://")

    def encode_url(self, url: str) -> URL:
        return as_given(url)

    def version(self, url: str) -> Version:
        """Return the version that the job reads."""
        return versions.pinned(url, partial(self.current_version, url))

    def current_version(self, url: str) -> Version:
        """Ask the server which version it has now."""
        return cast(Version, sync(self.loop, self._probe, url))

    def read(self, url: str, offset: int, size: int) -> bytes:
        """Return a part of the file, which is shorter only if the file ends first."""
        with self._open(url, cache_type="none") as file:
            file.seek(offset)
            return bytes(file.read(size))

    @contextmanager
    def stream(self, url: str) -> Iterator[IO[bytes]]:
        """Open the whole file, to be read in order with one request."""
        version = self.version(url)
        # aiohttp would take a gzip file that is cut short for a whole one.
        is_stored_gzip = version.coding in ("gzip", "x-gzip")
        response = sync(self.loop, partial(self._get, url, {}, decodes=not is_stored_gzip))
        with io.BufferedReader(_ResponseBody(self.loop, response)) as body:
            if response.status == 206:
                raise _wrong_answer(url, "was asked for the whole file, and sent a part")
            if version.has_ranges and not _coding(response):
                version.check(url, _version_in(response))
            is_gzip = is_stored_gzip and _coding(response)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=body) if is_gzip else body)

    def _open(
        self,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        cache_type: str | None = None,
        **options: Any,
    ) -> _RangedFile:
        """Open the file for random access, downloading it first if its server has no ranges."""
        if not (version := self.version(path)).has_ranges:
            download = self._download(path, version)
            return _RangedFile(self, path, download.read, size=download.size, cache_type="none")
        return _RangedFile(
            self,
            path,
            partial(sync, self.loop, self._read_range, path, version),
            size=version.size,
            block_size=block_size or self.block_size,
            cache_type=cache_type or self.cache_type,
        )

    def _download(self, url: str, version: Version) -> _Download:
        if (download := _downloads.get(version)) is None:
            if len(_downloads) >= _MAX_DOWNLOADS:
                _downloads.clear()
            with self.stream(url) as stream:
                download = _downloads[version] = _Download(stream)
        return download

    async def _probe(self, url: str) -> Version:
        """Find the version by asking for the first byte. A URL signed for GET would refuse HEAD."""
        try:
            response = await self._get(url, _range_headers(0, 1), decodes=False)
        except aiohttp.ClientResponseError as error:
            if error.status != 416:
                raise
            response = await self._get(url, {}, decodes=False)  # an empty file has no such byte
        async with response:
            return _version_in(response)

    async def _read_range(self, url: str, version: Version, start: int, stop: int) -> bytes:
        """Return the bytes from `start` to `stop`, asking again for any that are left out."""
        parts, stop = [], min(stop, version.size or 0)
        while start < stop:
            try:
                response = await self._get(url, _range_headers(start, stop))
            except aiohttp.ClientResponseError as error:
                raise (versions.changed_error(url) if error.status == 416 else error) from None
            async with response:
                if not _coding(response):
                    version.check(url, _version_in(response))
                if not (part := await _part_of(url, response, start, stop)):
                    raise _wrong_answer(url, f"was asked for byte {start:,}, and left it out")
            parts.append(part)
            start += len(part)
        return b"".join(parts)

    async def _get(
        self, url: str, headers: dict[str, str], *, decodes: bool = True
    ) -> aiohttp.ClientResponse:
        """Send a request, and send it again while the server says that it is busy."""
        options = self.kwargs | {"auto_decompress": decodes, "raise_for_status": False}
        options["headers"] = {**options.get("headers", {}), **headers}
        session, pauses = await self.set_session(), iter(retries.WEB_PAUSES)
        while True:
            response: aiohttp.ClientResponse = await session.get(as_given(url), **options)
            if response.status < 300:
                return response
            response.release()
            if response.status not in _BUSY_STATUSES or (pause := next(pauses, None)) is None:
                raise aiohttp.ClientResponseError(
                    response.request_info, (), status=response.status, message=response.reason or ""
                )
            with suppress(KeyError, ValueError):
                pause = max(pause, min(int(response.headers["Retry-After"]), retries.MAX_WEB_PAUSE))
            await sleep(pause)


register_implementation(PROTOCOL, WebFileSystem)


def _range_headers(start: int, stop: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}


def _coding(response: aiohttp.ClientResponse) -> str | None:
    """Return the response's Content-Encoding if it is a compression, or else None."""
    coding = response.headers.get("Content-Encoding", "").lower()
    return coding if coding in ("gzip", "x-gzip", "deflate", "br", "zstd") else None


def _version_in(response: aiohttp.ClientResponse) -> Version:
    headers, coding = response.headers, _coding(response)
    span = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
    if span or response.status == 206:
        size = int(span[3]) if span and span[3] else None
    else:
        size = response.content_length
    # The ranges of an encoded file are those of its encoded bytes.
    has_ranges = bool(span and size and size > 1 and not coding)
    return Version(size, headers.get("ETag"), headers.get("Last-Modified"), has_ranges, coding)


async def _part_of(url: str, response: aiohttp.ClientResponse, start: int, stop: int) -> bytes:
    """Return as much of the range as the response holds, from the range's start."""
    stated = response.headers.get("Content-Range", "")
    if span := _CONTENT_RANGE.fullmatch(stated):
        first, last, body = int(span[1]), int(span[2]), await response.read()
        if first > start or len(body) > last + 1 - first:
            raise _wrong_answer(
                url, f"was asked for bytes {start}-{stop - 1}, and sent {len(body):,} as {stated!r}"
            )
        return body[start - first : stop - first]
    if response.status == 206:
        raise _wrong_answer(url, "sent a part of it, and did not say which")
    parts, at = [], 0
    while at < stop and (block := await response.content.read(_BLOCK_BYTES)):
        parts.append(block[max(start - at, 0) : stop - at])
        at += len(block)
    return b"".join(parts)


class _RangedFile(AbstractBufferedFile):  # type: ignore[misc]
    """A file whose bytes come from `fetch(start, stop)`."""

    def __init__(
        self, system: WebFileSystem, url: str, fetch: Callable[[int, int], bytes], **options: Any
    ) -> None:
        self._fetch_range = fetch
        super().__init__(system, url, **options)


class _ResponseBody(io.RawIOBase):
    """A response's body as a blocking file, for a thread outside the event loop."""

    def __init__(self, loop: AbstractEventLoop, response: aiohttp.ClientResponse) -> None:
        self._loop = loop
        self._response = response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = sync(self._loop, self._response.content.read, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._response.release)
        super().close()


class _Download:
    """A download in a temporary file without a name, which lasts while something refers to it."""

    def __init__(self, source: IO[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        finalize(self, self._file.close)
        shutil.copyfileobj(source, self._file, _BLOCK_BYTES)
        self._file.flush()
        self.size = self._file.tell()

    def read(self, start: int, stop: int) -> bytes:
        return os.pread(self._file.fileno(), stop - start, start)


_downloads: WeakKeyDictionary[Version, _Download] = WeakKeyDictionary()
