"""Joins a program and its headers into one text, which is all that a compiler or the cache sees."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from gpmr import kernels
from gpmr.compiler import tables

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


@cache
def _header(name: str) -> str:
    if name in tables.GENERATED:
        lines = [constant(*entry) for entry in tables.GENERATED[name]().items()]
        return "\n".join(["namespace gpmr {", *lines, "}"])
    text = Path(kernels.__file__).parent.joinpath(name).read_text(encoding="utf-8")
    return text.replace("#pragma once\n", "")
