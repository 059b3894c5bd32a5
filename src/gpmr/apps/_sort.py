from typing import Any

import gpmr


def sort(records: gpmr.Dataset, *, key_size: int | None = None) -> gpmr.Pairs:
    """Each record as a key, in order. What follows its first `key_size` bytes is the value."""
    if key_size is not None and (not isinstance(key_size, int) or key_size < 1):
        raise gpmr.UsageError(f"key_size must be a positive integer, not {key_size!r}")

    def whole(record: Any) -> tuple[Any, None]:
        return record, None

    def split(record: bytes) -> tuple[bytes, bytes]:
        return record[:key_size], record[key_size:]

    return records.map(whole if key_size is None else split).sort()
