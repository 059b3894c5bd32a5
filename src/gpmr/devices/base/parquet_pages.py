"""Parquet's pages go to a device still encoded, and become columns there.

A chunk takes one call of kernels/cpu/page_walk.h, one copy, and one launch of kernels/formats/pages.h.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from ctypes import c_bool, c_char_p, c_int64, c_void_p
from functools import cache
from typing import Any

from gpmr.builds import host
from gpmr.devices.base.launch import LaunchQueue
from gpmr.io.parquet.pages import PageChunk

_SPARE = 4096


def expanded(queue: LaunchQueue, pages: PageChunk) -> Any:
    """The columns on the device, until the next are sent, or None if Arrow must decode them."""
    if (walk := _walker()) is None:
        return None
    plan, room = _plan(pages)
    staging, outcome = queue.staging(room), (c_int64 * 4)()
    file = os.fsencode(pages.path), pages.file_size
    table = pages.columns, pages.rows, plan, len(plan)
    if not walk(*file, *table, staging.ctypes.data, room, outcome):
        return None
    (size, pieces_at, pieces, columns_size), space = outcome, queue.space
    columns, sent = queue.allocate(columns_size), queue.send(staging[:size], None)
    arguments = space.team_bits, sent, space.address(sent) + pieces_at, columns
    is_sound = queue.passes("formats/pages.h", "ExpandPages", pieces << space.team_bits, *arguments)
    return columns if is_sound else None


def _plan(pages: PageChunk) -> tuple[bytes, int]:
    """Also the room for the pages, and for what the walk adds unless they are very short."""
    words: list[int] = []
    room, in_file = _SPARE + 128 * pages.columns, zip(*pages.groups, strict=True)
    for leaf in pages.leaves:
        parts, cell = next(in_file) if leaf.in_file else (), leaf.cell or b""
        words += leaf.entry, leaf.form, leaf.stored, leaf.width, leaf.is_optional, leaf.has_nulls
        words += len(parts), _address(leaf.cell), len(cell)
        room += pages.rows // 2 + len(cell) + _SPARE
        for part in parts:
            words += part.rows, part.start, part.size, part.codec
            room += part.unpacked + part.unpacked // 16 + 512
    return struct.pack(f"{len(words)}q", *words), room


def _address(cell: bytes | None) -> int:
    return 0 if cell is None else ctypes.cast(c_char_p(cell), c_void_p).value or 0


@cache
def _walker() -> Any:
    """It links to PyArrow's extension, which knows where Arrow's library is."""
    import pyarrow as pa

    folders = pa.get_include(), os.path.join(sys.prefix, "include")  # the latter is conda's
    options = *(f"-I{folder}" for folder in folders), "-Wl,--no-as-needed", pa.lib.__file__
    # The version is there to be part of the name in the cache.
    library = host.library("cpu/page_walk.h", *options, f"-DPYARROW={pa.__version__}")
    file, table = (c_char_p, c_int64), (c_int64, c_int64, c_char_p, c_int64)
    signature = ctypes.CFUNCTYPE(c_bool, *file, *table, c_void_p, c_int64, c_void_p)
    return library and signature(("gpmr_walk_pages", library))
