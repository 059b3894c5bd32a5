"""The addresses and networks of `ipaddress` as stored types, which are values but no keys.

An address of either version is the high and the low word of its number. A network is its first
address, and then the number of bits past its prefix.
"""

from __future__ import annotations

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any, ClassVar

import numpy as np

from gpmr.model.types import FOREIGN, Scalar, StoredScalar

BITS = {4: 32, 6: 128}
"""The size of an address in each version."""
_WORD = 2**64 - 1
_SET_BY_NETWORKS = {"network_address", "netmask", "_prefixlen"}


class IpType(StoredScalar):
    """An address or a network of one version."""

    version: ClassVar[int]
    is_key = False

    @property
    def can_hash(self) -> bool:
        return True

    def hashes(self, words: list[Any]) -> Any:
        return words[0] * 31 + words[1]


class _AddressType(IpType):
    words, has_salted_hash = 2, True

    def type_of(self, obj: Any) -> Scalar:
        return FOREIGN if getattr(obj, "scope_id", None) else self

    def to_words(self, objects: list[Any]) -> Any:
        return _signed(list(map(words_of, objects)))

    def from_words(self, words: list[Any]) -> list[Any]:
        return list(map(self.python_class, _numbers(words)))


class _NetworkType(IpType):
    words = 3

    def type_of(self, obj: Any) -> Scalar:
        has_more = any(not hasattr(type(obj), name) for name in vars(obj).keys() - _SET_BY_NETWORKS)
        return FOREIGN if has_more or getattr(obj.network_address, "scope_id", None) else self

    def to_words(self, objects: list[Any]) -> Any:
        bits = BITS[self.version]
        return _signed([(*words_of(one.network_address), bits - one.prefixlen) for one in objects])

    def from_words(self, words: list[Any]) -> list[Any]:
        prefixes = (BITS[self.version] - words[2]).tolist()
        return list(map(self.python_class, zip(_numbers(words), prefixes, strict=True)))


class _IPv4AddressType(_AddressType):
    python_class, version = IPv4Address, 4


class _IPv6AddressType(_AddressType):
    python_class, version = IPv6Address, 6


class _IPv4NetworkType(_NetworkType):
    python_class, version = IPv4Network, 4


class _IPv6NetworkType(_NetworkType):
    python_class, version = IPv6Network, 6


def _by_version(*classes: Any) -> dict[int, IpType]:
    return {class_.version: class_(class_.python_class.__name__) for class_ in classes}


ADDRESSES = _by_version(_IPv4AddressType, _IPv6AddressType)
NETWORKS = _by_version(_IPv4NetworkType, _IPv6NetworkType)


def words_of(address: IPv4Address | IPv6Address | int) -> tuple[int, int]:
    """Return the high and the low word of an address."""
    return int(address) >> 64, int(address) & _WORD


def _signed(rows: list[Any]) -> Any:
    return np.array(rows, np.uint64).view(np.int64)


def _numbers(words: list[Any]) -> list[int]:
    highs, lows = (column.view(np.uint64).tolist() for column in words[:2])
    return [high << 64 | low for high, low in zip(highs, lows, strict=True)]
