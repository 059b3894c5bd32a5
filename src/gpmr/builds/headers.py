"""Expands a program's `#include "..."` lines, so that a build is one self-contained text.

That text is all that a C++ compiler sees and the cache hashes, so editing a header invalidates
exactly the builds that include it. Names are relative to `gpmr/kernels`, except for the headers
that `tables.py` generates.
"""

from __future__ import annotations

import functools
import re
import sys
import unicodedata
from pathlib import Path

from gpmr import kernels
from gpmr.builds import cache, tables

WANTS_VECTORS = "// A loop here is worth vectorizing."
"""The line by which a program asks for that. It would only slow the builds of the others."""
WANTS_UNROLLING = "// The short loops here are worth unrolling."
"""The line by which a program asks for that."""

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_OCTAL_ESCAPES = [f"\\{byte:o}" for byte in range(256)]


def assemble(source: str, platform: str) -> str:
    """Return the source with its headers inlined, for the platform "cpu" or "cuda".

    `PLATFORM` in a header's name stands for the platform's folder. Each header is inlined once.
    Repeats are recognised by spelling, so all must name a header by the same path.
    """
    seen: set[str] = set()

    def include(match: re.Match[str]) -> str:
        if (name := match[1].replace("PLATFORM", platform)) in seen:
            return ""
        seen.add(name)
        return _INCLUDE.sub(include, _read_header(name))

    return _INCLUDE.sub(include, f'#include "PLATFORM/platform.h"\n{source}\n')


def constant(name: str, data: bytes) -> str:
    """Return the C++ definition of a constant byte array.

    It is aligned and padded so that `load8` can read a word at any offset. It is written as a
    string literal, which compiles far faster than a list of numbers.
    """
    escaped = "".join(map(_OCTAL_ESCAPES.__getitem__, data))
    return f'alignas(8) DATA u8 {name}[{len(data) + 24}] = "{escaped}";'


@functools.cache
def _read_header(name: str) -> str:
    path = (
        _generated_header(name)
        if name in tables.GENERATED
        else Path(kernels.__file__).parent / name
    )
    return path.read_text(encoding="utf-8").replace("#pragma once\n", "")


def _generated_header(name: str) -> Path:
    """Return the path of a header of lookup tables, generating it if the cache has none.

    Each table NAME comes with NAME_COUNT, the number of its rows.
    """

    def build(path: Path) -> None:
        lines = [
            f"{constant(key, bytes(data))}\nconstexpr int {key}_COUNT = {len(data)};"
            for key, data in tables.GENERATED[name]().items()
        ]
        path.write_text("\n".join(["namespace gpmr {", *lines, "}"]), encoding="utf-8")

    generator_sources = [
        Path(file).read_text(encoding="utf-8") for file in (__file__, tables.__file__)
    ]
    return cache.get_or_build(
        [name, unicodedata.unidata_version, sys.version, *generator_sources], ".h", build
    )
