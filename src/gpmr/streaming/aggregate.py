"""The reducer `aggregate`, which kernels/cpu/streaming/aggregate.h computes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from gpmr.model.errors import RecordError
from gpmr.model.sources import Allocate, Bytes
from gpmr.streaming import native
from gpmr.streaming.keys import KeyRules

_SHOWN_BYTES = 200
_PROBLEMS = {
    -2: (
        "its key must start with LongValueSum:, LongValueMax:, LongValueMin:, DoubleValueSum:, "
        "StringValueMax:, StringValueMin:, UniqValueCount: or ValueHistogram:"
    ),
    -3: "it must end with a tab and an integer",
    -4: "it must end with a tab and a number",
    -5: "its number, or the total, is too large",
}


def aggregated(
    buffers: Iterable[Bytes],
    rules: KeyRules,
    separator: bytes | None,
    allocate: Allocate,
    place: Callable[[], str],
) -> Iterator[Bytes]:
    """Yield a line for each key of some sorted lines, with `separator` before its result.

    If that is None, only combine: yield lines that would give the same results as these.

    Raises:
        RecordError: A line names no function, or its value does not suit the function.
    """
    library, failed_at = native.library(), ctypes.c_int64()
    between = native.address_of_text(separator or b""), len(separator or b"")
    state = library.gpmr_open_aggregation(
        native.address_of_rules(rules), *between, separator is None
    )
    if not state:
        raise MemoryError
    try:
        for text in chain(filter(len, buffers), [allocate(0)]):
            given = text.ctypes.data, len(text), ctypes.addressof(failed_at)
            if (size := library.gpmr_aggregate(state, *given)) == native.NO_MEMORY:
                raise MemoryError
            if size < 0:
                line = text[failed_at.value :][:_SHOWN_BYTES].tobytes().partition(b"\n")[0]
                shown = repr(line.decode(errors="backslashreplace"))
                message = f"{place()}: aggregate cannot take the line {shown}: {_PROBLEMS[size]}"
                raise RecordError(message, text=shown)
            if size:
                out = allocate(size)
                library.gpmr_take_aggregates(state, out.ctypes.data)
                yield out
    finally:
        library.gpmr_close_aggregation(state)
