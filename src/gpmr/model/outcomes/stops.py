"""Why compiled code stops a record. The numbers are those in kernels/runtime/launch.h."""

from enum import IntEnum


class Stop(IntEnum):
    """How a record's compiled run ended. The compiler numbers its own reasons after these."""

    FINISHED = 0
    TABLE_FULL = 1
    SCRATCH_FULL = 2
    CANCELLED = 3
    NOT_UTF8 = 4
    LINE_TOO_LONG = 5
    TOO_MANY_PAIRS = 6
    TOO_SLOW = 7


REASONS = {
    Stop.SCRATCH_FULL: "the record builds more strings or lists than there is room for",
    Stop.NOT_UTF8: "the line is not valid UTF-8",
    Stop.LINE_TOO_LONG: "the record or its key is too long",
    Stop.TOO_MANY_PAIRS: "one record gives more pairs than fit in memory",
    Stop.TOO_SLOW: "the record takes too long on one GPU thread",
}
"""What the report says of a record that was handed back for one of these reasons."""
