"""Tables of the addresses that are private, global and so on in the running Python.

Patch releases have changed both the ranges and the rules that combine them. So a property is asked
of CPython itself, at each address where one of its ranges starts or ends.
"""

from __future__ import annotations

from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Any

import numpy as np

from gpmr.model.stored.ip import ADDRESSES, BITS, words_of

NAMES = frozenset(
    "is_global is_link_local is_loopback is_multicast is_private is_reserved is_site_local "
    "is_unspecified".split()
)
_MAPPED_IPV4 = 0xFFFF << 32


@cache
def changes_of(name: str, version: int) -> bytes:
    """Return the addresses at which a property changes, for `ip_property` in kernels/text/ip.h."""
    class_, changes = ADDRESSES[version].python_class, list[tuple[int, int]]()
    for number in sorted(_edges(version) - {2 ** BITS[version]}):
        if getattr(class_(number), name) != len(changes) % 2:
            changes.append(words_of(number))
    return np.array(changes, np.uint64).tobytes()


def _edges(version: int) -> set[int]:
    """Return the first address of each range that the library knows, and the one after its last."""
    class_: Any = IPv4Address if version == 4 else IPv6Address
    constants = [held for name, held in vars(class_._constants).items() if name[:2] != "__"]
    ranges = [ip_network(one) for held in constants for one in _listed(held)]
    edges = {int(one[0]) for one in ranges} | {int(one[-1]) + 1 for one in ranges}
    if version == 6:  # a mapped address may have the properties of its IPv4 address
        edges |= {_MAPPED_IPV4 + edge for edge in _edges(4)}
    return edges | {0, 1, 2, 2**32}  # `::` and `::1` are in no table


def _listed(held: Any) -> list[Any]:
    return held if isinstance(held, list) else [held]
