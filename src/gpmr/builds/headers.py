"""Joins a program and its headers into one text, which is all that a compiler or the cache sees."""

from __future__ import annotations

import re
import sys
import unicodedata
from functools import cache as memoised
from pathlib import Path

from gpmr import kernels
from gpmr.builds import cache, tables

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_OCTAL = [f"\\{byte:o}" for byte in range(256)]


def assemble(source: str, platform: str) -> str:
    seen: set[str] = set()

    def include(match: re.Match[str]) -> str:
        if (name := match[1].replace("PLATFORM", platform)) in seen:
            return ""
        seen.add(name)
        return _INCLUDE.sub(include, _header(name))

    return _INCLUDE.sub(include, f'#include "PLATFORM/platform.h"\n{source}\n')


def constant(name: str, data: bytes) -> str:
    """Bytes that `load8` can read anywhere. A string builds far faster than a list of numbers."""
    escaped = "".join(map(_OCTAL.__getitem__, data))
    return f'alignas(8) DATA u8 {name}[{len(data) + 24}] = "{escaped}";'


@memoised
def _header(name: str) -> str:
    path = _generated(name) if name in tables.GENERATED else Path(kernels.__file__).parent / name
    return path.read_text(encoding="utf-8").replace("#pragma once\n", "")


def _generated(name: str) -> Path:
    def build(path: Path) -> None:
        lines = [constant(key, bytes(data)) for key, data in tables.GENERATED[name]().items()]
        path.write_text("\n".join(["namespace gpmr {", *lines, "}"]), encoding="utf-8")

    makers = [Path(file).read_text(encoding="utf-8") for file in (__file__, tables.__file__)]
    return cache.get_or_build(
        [name, unicodedata.unidata_version, sys.version, *makers], ".h", build
    )
