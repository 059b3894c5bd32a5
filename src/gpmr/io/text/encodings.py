"""Detecting a file's encoding and its line endings.

Each decision rests on a fixed range of the file, and so not on how the file is cut or by whom.
"""

from __future__ import annotations

import codecs
import re
import threading
from collections.abc import Iterator
from typing import Any

from gpmr.io.fs import signatures
from gpmr.model.errors import InputError, InputWarning, UsageError
from gpmr.model.sources import shown_path
from gpmr.model.support import notices

WINDOW_BYTES = 64 << 10
"""The bytes that decide an encoding: at the start, and from the first byte that is not ASCII."""
FIRST_LINE_BYTES = 4 << 20
"""A text with no newline in this many bytes has lines that end with returns, if it has any."""
UTF8, WESTERN = "utf-8", "cp1252"

_BYTE_ORDER_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's
    codecs.BOM_UTF8: UTF8,
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WIDE = "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"
_LOOKS_WIDE = re.compile(rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}")
_PLAIN = re.compile(rb"[^\x03-\x06\x0e-\x19]*")  # those are UTF-16's bytes for other alphabets
_SURELY_UTF8 = re.compile(rb"\xc3[\xa1-\xbf]"), re.compile(rb"\xe2\x80")  # faster apart
_NOT_WESTERN = re.compile(rb"[\0\x81\x83\x88\x8d-\x90\x98\x9d\x9f]")  # Mac's and DOS's letters
_WORD = re.compile(rb"[0-9A-Za-z\x80-\xff]{1,20}")
# charset_normalizer adds up its signs of a wrong encoding, and sound text can max out one of them.
_MAX_MESS = 1.05


class Decoding:
    """One job's encoding detector, which warns only once of each encoding that it guesses.

    `encoding` is the user's choice, or None. `is_table` says that the files are delimited text.
    """

    def __init__(self, encoding: str | None, *, is_table: bool = False) -> None:
        self.is_table = is_table
        self.lock = threading.RLock()
        self.is_copy = False
        """Whether it was unpickled, as in a cluster's worker."""
        self._encoding = encoding
        self._guessed: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {"encoding": self._encoding, "table": self.is_table, "guessed": set(self._guessed)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Decoding.__init__(self, state["encoding"], is_table=state["table"])
        self.is_copy, self._guessed = True, state["guessed"]

    def detect_from_head(self, path: str, head: bytes) -> tuple[str | None, int]:
        """Return the encoding that the file's start shows, and the size of its byte order mark.

        The encoding is None if `detect_from_non_ascii` must tell it. A mark outranks the user's
        choice. Raise InputError if the file is not text.
        """
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if head.startswith(mark):
                return encoding, len(mark)
        signatures.refuse_unless_text(path, head)
        if self._encoding not in (None, "utf-16", "utf-32") or b"\0" not in head:
            return self._encoding, 0
        if wide := _best_fit(_without_cut_pair(head), self._wide_candidates(head)):
            self._warn_of_guess(path, wide, "has no byte order mark")
            return wide, 0
        if _LOOKS_WIDE.search(head, 0, 64):
            raise InputError(
                f"{shown_path(path)} is binary, or looks like UTF-16 without a byte order mark; "
                "name its encoding: utf-16-le, utf-16-be, or utf-8 to read it as it is"
            )
        return self._encoding, 0

    def detect_from_non_ascii(self, path: str, window: bytes) -> str:
        """Return the encoding of a file whose first byte past ASCII starts the window.

        UTF-8 with some damage stays UTF-8, as does whatever does not read as Windows-1252, so that
        each line that is not fails by its number.
        """
        if _starts_utf8(window.splitlines()[0]) or any(s.search(window) for s in _SURELY_UTF8):
            return UTF8
        if _NOT_WESTERN.search(window) or not _best_fit(_vocabulary(window), [WESTERN]):
            return UTF8
        self._warn_of_guess(path, WESTERN, "is not UTF-8")
        return WESTERN

    def has_newline(self, start: bytes) -> bool:
        """Return whether the start of a file shows that newlines end its lines.

        In a table, one at the very end does not, since editors add one to any file. In other text
        it does: a progress bar leaves one line with many returns.
        """
        return start.find(b"\n", 0, len(start) - self.is_table) >= 0

    def returns_end_lines(self, start: bytes) -> bool:
        """Return whether returns end the lines of a text, given its first `FIRST_LINE_BYTES`."""
        if self.has_newline(start):
            return False
        # A return at the end of `FIRST_LINE_BYTES` bytes may be half of a CRLF.
        return b"\r" in (
            start.rstrip(b"\r\n") if start.endswith(b"\n") else start[: FIRST_LINE_BYTES - 1]
        )

    def _wide_candidates(self, head: bytes) -> list[str]:
        """Return the wide encodings in which it has spaces, digits or Latin letters.

        Any bytes at all pass for Chinese in UTF-16, so one stray zero must not be enough.
        """
        if len(head) < 4 or _is_utf8_with_some_zeros(head):
            return []
        texts = {w: head.decode(w, "ignore") for w in _WIDE if w.startswith(self._encoding or "")}
        return [w for w, text in texts.items() if 128 * len(re.findall("[\t-~]", text)) > len(text)]

    def _warn_of_guess(self, path: str, encoding: str, why: str) -> None:
        """Warn that an encoding was guessed, unless this job has already said so."""
        with self.lock:
            is_new = encoding not in self._guessed
            self._guessed.add(encoding)
        if is_new:
            name = "Windows-1252 or Latin-1" if encoding == WESTERN else encoding.upper()
            notices.warn(
                f"{why}, and is taken to be {name}, as is any other file like "
                f"it. To settle that, say encoding={encoding!r} or --encoding {encoding}",
                InputWarning,
                shown_path(path),
            )


def codec_name(encoding: str) -> str:
    """Return the canonical name of a text encoding, or raise UsageError."""
    try:
        "a".encode(encoding)
        name = codecs.lookup(encoding).name
    except (LookupError, TypeError, UnicodeError):
        raise UsageError(f"unknown encoding {encoding!r}; try utf-8, latin-1 or cp1252") from None
    return UTF8 if name == "utf-8-sig" else name


def reject_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Pass on blocks that were guessed to be Windows-1252, but raise UnicodeError at UTF-8.

    Files in the two encodings may have been joined.
    """
    last = b""
    for block in filter(None, blocks):
        if starts := [m.start() for sign in _SURELY_UTF8 if (m := sign.search(last + block))]:
            yield block[: min(starts)]
            raise UnicodeError("this line is UTF-8, but earlier ones are not")
        yield block
        last = block[-1:]


def ascii_prefix(data: bytes) -> int:
    """Return how many of the first bytes are ASCII."""
    try:
        return len(data) if data.isascii() else len(data.decode("ascii"))
    except UnicodeDecodeError as error:
        return error.start


def is_utf8(data: bytes) -> bool:
    """Return whether the bytes are valid UTF-8."""
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _best_fit(sample: bytes, encodings: list[str]) -> str | None:
    """Return the encoding that makes the most plausible text of the sample, if any makes some."""
    if not encodings:  # which would allow all that the library knows
        return None
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=encodings, threshold=_MAX_MESS).best()
    return None if best is None else codec_name(best.encoding)


def _starts_utf8(data: bytes) -> bool:
    """Return whether it is UTF-8, but for a last character that the window cuts."""
    try:
        codecs.utf_8_decode(data, "strict", len(data) < WINDOW_BYTES)
    except UnicodeDecodeError:
        return False
    return True


def _is_utf8_with_some_zeros(head: bytes) -> bool:
    return _starts_utf8(head) and bool(_PLAIN.fullmatch(head)) and 5 * head.count(0) < 2 * len(head)


def _without_cut_pair(head: bytes) -> bytes:
    """Drop the end of a full window if that may be the first half of a surrogate pair."""
    end = len(head)
    while (
        len(head) == WINDOW_BYTES
        and end > 4
        and any(0xD8 <= b <= 0xDB for b in head[end - 2 : end])
    ):
        end -= 4
    return head[:end]


def _vocabulary(window: bytes) -> bytes:
    """Return the distinct words, padded so that a lone symbol is not all of the sample.

    charset_normalizer expects prose, and takes the marks and repeats of a table or log for mess.
    """
    return b" ".join(dict.fromkeys(_WORD.findall(window))).ljust(16)
