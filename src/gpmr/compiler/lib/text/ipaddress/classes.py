"""The attributes, comparisons and text of addresses and networks."""

from __future__ import annotations

from ipaddress import IPv6Address
from typing import ClassVar

from gpmr.compiler.core import type_impls
from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import Handler
from gpmr.compiler.core.stored_impl import StoredImpl
from gpmr.compiler.core.values import (
    NONE,
    NUMBERS,
    TEXTS,
    Value,
    boolean,
    flag,
    integer,
    static,
)
from gpmr.compiler.lib.str.concat import build_text, joined
from gpmr.compiler.lib.text.ipaddress import properties
from gpmr.compiler.lib.text.ipaddress.constructors import HEADER
from gpmr.model.stored.ip import ADDRESSES, BITS, NETWORKS, IpType
from gpmr.model.stored.wide_ints import WIDE
from gpmr.model.types import BOOL, BYTES, INT, STR, Type

_SHOWS_MAPPED_IPV4 = "." in str(IPv6Address(0xFFFF << 32))  # which depends on the patch release


def _calculate(e: Emitter, type_: Type, code: str) -> Value:
    e.headers.add(HEADER)
    return e.compute(type_, code)


def _as_int(e: Emitter, address: Value, /) -> Value:
    if address.type == ADDRESSES[4]:
        return e.compute(INT, f"{address.code}.low")
    return e.compute(WIDE, f"{{{address.code}.low, {address.code}.high}}")


class _IpImpl(StoredImpl):
    """What the addresses and networks of one version share."""

    has_extreme = False

    def __init__(self, version: int) -> None:
        self.version = version

    def truth(self, e: Emitter, value: Value) -> str:
        return "true"

    def hashed(self, e: Emitter, value: Value) -> Value:
        return e.compute(INT, f"{value.code}.high * 31 + {value.code}.low")

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        if name == "compressed":
            return self.as_str(e, value)
        number = {"version": self.version, "max_prefixlen": BITS[self.version]}.get(name)
        return None if number is None else integer(number)

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if symbol not in ("==", "!="):
            return None
        if a.type == b.type:
            pairs = zip(self.words_of(a), self.words_of(b), strict=True)
            return e.compute(BOOL, f"({' | '.join(f'({x} ^ {y})' for x, y in pairs)}) {symbol} 0")
        return boolean(symbol == "!=") if _is_plain(a) and _is_plain(b) else None

    def as_repr(self, e: Emitter, value: Value, only_ascii: bool) -> Value:
        return joined(e, [e.text(f"{value.kind}('"), e.call(static(str), value), e.text("')")])


def _is_plain(value: Value) -> bool:
    """Return whether a value is of a class that equals no address or network of another class."""
    is_built_in = value.kind in ("None", *NUMBERS, *TEXTS) and not value.dtype
    return is_built_in or isinstance(value.type, IpType)


class _AddressImpl(_IpImpl):
    cpp, accessors = "IpAddress", (".high", ".low")
    methods: ClassVar[dict[str, Handler]] = {"__int__": _as_int}

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        if not hasattr(ADDRESSES[self.version].python_class, name):
            return None
        if name in properties.NAMES:
            changes = e.text(properties.changes_of(name, self.version))
            return _calculate(e, BOOL, f"ip_property({value.code}, {changes.code})")
        if name == "packed":
            return build_text(e, BYTES, HEADER, "pack_ip", value.code, str(BITS[self.version] // 8))
        if name == "ipv4_mapped":
            return e.either(
                _calculate(e, BOOL, f"maps_ipv4({value.code})").code,
                lambda: e.compute(ADDRESSES[4], f"{{0, (u32){value.code}.low}}"),
                lambda: NONE,
            )
        return super().attribute(e, value, name)

    def compare(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        if a.type == b.type:
            return _calculate(e, BOOL, f"ip_order({a.code}, {b.code}) {symbol} 0")
        if symbol not in ("==", "!=") and {a.type, b.type} == set(ADDRESSES.values()):
            e.hand_back("IP addresses of two versions are ordered", TypeError)
        return super().compare(e, symbol, a, b)

    def as_str(self, e: Emitter, value: Value) -> Value:
        options = str(self.version), flag(_SHOWS_MAPPED_IPV4)
        return build_text(e, STR, HEADER, "write_ip", value.code, *options)


class _NetworkImpl(_IpImpl):
    cpp, accessors = "IpNetwork", (".high", ".low", ".host_bits")
    _ENDS: ClassVar = {"network_address": "first_address", "broadcast_address": "last_address"}

    def attribute(self, e: Emitter, value: Value, name: str) -> Value | None:
        if name in self._ENDS:
            return _calculate(e, ADDRESSES[self.version], f"{self._ENDS[name]}({value.code})")
        if name == "prefixlen":
            return e.compute(INT, f"{BITS[self.version]} - {value.code}.host_bits")
        return super().attribute(e, value, name)

    def contains(self, e: Emitter, value: Value, item: Value) -> Value | None:
        if item.type == ADDRESSES[self.version]:
            return _calculate(e, BOOL, f"is_in_network({item.code}, {value.code})")
        return boolean(False) if isinstance(item.type, IpType) else None

    def as_str(self, e: Emitter, value: Value) -> Value:
        first, prefix = (
            e.call(static(str), e.attribute(value, name))
            for name in ("network_address", "prefixlen")
        )
        return joined(e, [first, e.text("/"), prefix])


for _version in BITS:
    type_impls.register(ADDRESSES[_version], _AddressImpl(_version))
    type_impls.register(NETWORKS[_version], _NetworkImpl(_version))
