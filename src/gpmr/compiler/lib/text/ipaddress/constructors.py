"""Makes addresses and networks from text, bytes and numbers."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from gpmr.compiler.core.emitter import Emitter
from gpmr.compiler.core.registry import overload_each
from gpmr.compiler.core.values import Value, boolean, is_wide, misfit
from gpmr.compiler.ops import comparisons, wide_integers
from gpmr.model.data import inference
from gpmr.model.stored.ip import ADDRESSES, NETWORKS, IpType
from gpmr.model.types import BYTES, INT, STR

HEADER = "text/ip.h"
_TRUE = boolean(True)


def _address(types: tuple[IpType, ...], e: Emitter, address: Value) -> Value:
    """Compile a call that gives an address of one of the types."""
    raises = ValueError if len(types) > 1 else ipaddress.AddressValueError
    if address.kind == "None":
        e.hand_back("an IP address is None", raises)
    if address.type == INT or is_wide(address):
        call = f"number_as_ip({wide_integers.exact(e, address)}, {types[0].version})"
    elif address.type in (STR, BYTES):
        call = f"{'parse' if address.type == STR else 'unpack'}_ip_address({address.code})"
    else:
        raise misfit("an IP address", address)
    found = _checked(e, call, types, raises)
    return _by_version(e, found, types, f"first_address({found}.network)")


def _network(types: tuple[IpType, ...], e: Emitter, address: Value, strict: Value = _TRUE) -> Value:
    """Compile a call that gives a network of one of the types."""
    if address.type != STR:
        raise misfit("an IP network", address)
    if address.known and (constant := _constant_network(e, address.known(), types)):
        return constant
    # A class raises one of two subclasses of ValueError, which only CPython tells apart.
    raises = ValueError if len(types) > 1 else None
    found = _checked(e, f"parse_ip_network({address.code})", types, raises)
    is_strict = comparisons.truth(e, strict)
    e.require(f"!({is_strict} && {found}.has_host)", "a network has host bits set", ValueError)
    return _by_version(e, found, types, f"{found}.network")


def _constant_network(e: Emitter, text: str, types: Iterable[IpType]) -> Value | None:
    """Return the network that a constant names in strict form, or None if it names none."""
    with suppress(ValueError):
        type_: Any = inference.infer(networks := [ipaddress.ip_network(text)])
        if type_ in types:
            words = (f"{word % 2**64}ULL" for word in type_.to_words(networks)[0].tolist())
            return e.compute(type_, f"{{{', '.join(words)}}}")
    return None


def _checked(e: Emitter, call: str, types: Iterable[IpType], raises: type[Exception] | None) -> str:
    """Return the C++ `ParsedIp` that a call gives, after checking that it has one of the types."""
    e.headers.add(HEADER)
    found = e.variable("ParsedIp", call)
    e.require(f"!{found}.is_unsure", "an IP address has a scope, or a network has a mask")
    is_valid = " || ".join(f"{found}.version == {type_.version}" for type_ in types)
    e.require(is_valid, "an IP address or network is not valid", raises)
    return found


def _by_version(e: Emitter, found: str, types: Iterable[IpType], code: str) -> Value:
    return e.choose(
        [(f"{found}.version == {one.version}", partial(e.compute, one, code)) for one in types]
    )


overload_each(
    {
        ipaddress.ip_address: partial(_address, tuple(ADDRESSES.values())),
        ipaddress.ip_network: partial(_network, tuple(NETWORKS.values())),
        **{type_.python_class: partial(_address, (type_,)) for type_ in ADDRESSES.values()},
        **{type_.python_class: partial(_network, (type_,)) for type_ in NETWORKS.values()},
    }
)
