"""Recognising files that are not text by their first bytes, to tell the user what to do."""

from __future__ import annotations

import re

from gpmr.model.errors import InputError
from gpmr.model.sources import shown_path

_HADOOP_LENGTH = rb"(?!\0{4})\0[\0-\x08].."
_NOT_TEXT = {
    rb"PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|xl/|docProps/|mimetype)|\xd0\xcf\x11\xe0": (
        "a spreadsheet or another office document; save it as CSV or text"
    ),
    rb"PK\x03\x04|PK\x05\x06": "a zip archive; unpack it first",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07": "a compressed 7z or RAR archive; unpack it first",
    rb".{257}ustar(?:\x0000|  \0)": "a tar archive; unpack it first",
    rb"PAR[1E]\x15|PARE..\0\0": "a Parquet file; read it with read_parquet()",
    rb"ARROW1\0\0": "an Arrow file; open it with PyArrow and use from_arrow()",
    rb"Obj\x01.{1,200}avro\.": "an Avro file; convert it to Parquet or JSON Lines",
    rb"SEQ[\x04-\x06].{1,200}org\.apache\.": "a SequenceFile; convert it with `hadoop fs -text`",
    rb"\x93NUMPY": "a NumPy array; read it with read_binary()",
    rb"SQLite format 3\0": "a database; export its tables as CSV",
    rb"%PDF-\d\.\d\s+%[\x80-\xff]": "a PDF document; extract its text first",
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": "compressed with LZ4; unpack it with `lz4 -d`",
    rb"\x89LZO\0\r\n\x1a\n": "compressed with LZO; unpack it with `lzop -d`",
    rb"\x1f\x9d[\x89-\x90]": "compressed with LZW; unpack it with `gzip -d`",
    rb"LZIP\x01": "compressed with lzip; unpack it with `lzip -d`",
    rb"\x5d\0\0..(?:\xff{8}|.{5}\0{3})\0[^\0]{2}": "compressed with LZMA; unpack it with `xz -d`",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0": "compressed with Snappy; unpack it first",
    # Hadoop's blocks have no signature, but start with their sizes unpacked and packed.
    _HADOOP_LENGTH * 2 + rb"[^\0]": (
        "compressed in Hadoop's blocks of Snappy, LZ4 or LZO; unpack it with `hadoop fs -text`"
    ),
}
_ANY_NOT_TEXT = re.compile(b"|".join(b"(%b)" % pattern for pattern in _NOT_TEXT), re.DOTALL)


def refuse_unless_text(path: str, head: bytes) -> None:
    """Raise InputError if a file that starts with `head` is in a known format other than text."""
    if match := _ANY_NOT_TEXT.match(head):
        what = list(_NOT_TEXT.values())[(match.lastindex or 1) - 1]
    elif has_ending(path, ".br") and re.search(rb"[\x01-\x08]", head):  # Brotli has no signature
        what = "compressed with Brotli; unpack it with `brotli -d`"
    else:
        return
    raise InputError(f"{shown_path(path)} is not text, but {what}")


def has_ending(path: str, *endings: str) -> bool:
    """Return whether the file's name has one of the endings, ignoring a URL's query."""
    return path.partition("?")[0].endswith(endings)
