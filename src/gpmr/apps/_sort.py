"""Sorting records, as in TeraSort."""

from typing import Any

import gpmr

_RECORD_BYTES, _KEY_BYTES = 100, 10  # TeraSort's


def sort(records: gpmr.Dataset, *, key_size: int | None = None) -> gpmr.Pairs:
    """Sort records. Those with equal keys stay in input order.

    Args:
        records: A dataset of anything that can be a key, such as lines, numbers or bytes.
        key_size: The number of bytes at the start of each record that are its key. By default
            the key is the whole record.

    Returns:
        A job whose pairs are `(record, None)`, or with `key_size` the key and the rest of the
        record, in order of keys.

    Raises:
        UsageError: `key_size` is not a positive integer.

    Example:
        >>> list(apps.sort(gpmr.from_items([b"b1", b"a2", b"a0"]), key_size=1).run())
        [(b'a', b'2'), (b'a', b'0'), (b'b', b'1')]
    """
    if key_size is not None and (not isinstance(key_size, int) or key_size < 1):
        raise gpmr.UsageError(f"key_size must be a positive integer, not {key_size!r}")

    def whole(record: Any) -> tuple[Any, None]:
        return record, None

    def split(record: bytes) -> tuple[bytes, bytes]:
        return record[:key_size], record[key_size:]

    return records.map(whole if key_size is None else split).sort()


def sort_binary(paths: list[str], record_size: int | None, key_size: int | None) -> gpmr.Pairs:
    """Return the job that sorts files of binary records. A size that is None is TeraSort's."""
    size = record_size or _RECORD_BYTES
    return sort(gpmr.read_binary(paths, f"V{size}"), key_size=key_size or min(_KEY_BYTES, size))
