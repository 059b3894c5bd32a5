"""The addresses and networks of `ipaddress`, against CPython's."""

import ipaddress
from ipaddress import IPv4Address, ip_address, ip_network

import gpmr
from tests.helpers.exact import agree, stays_compiled

IPV4 = """0.0.0.0 0.255.255.255 1.0.0.0 8.8.8.8 9.255.255.255 10.0.0.0 10.255.255.255 11.0.0.0
100.64.0.1 127.0.0.1 169.254.1.1 172.15.255.255 172.16.0.0 192.0.0.8 192.0.0.9 192.0.0.171
192.168.100.20 224.0.0.1 240.0.0.0 255.255.255.255""".split()
IPV6 = """:: ::1 ::2 1:: 1:2:3:4:5:6:7:: ::2:3:4:5:6:7:8 1:0:0:2:0:0:0:3 1:0:0:2:0:0:3:4 64:ff9b:1::
1:0:2:3:4:5:6:7 2001:DB8::00a 2001:1::1 2002::1 2606:4700::1111 fc00:: fe80::1 fec0::1 ff02::1
1:2:3:4:5:6:1.2.3.4 ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff""".split()
VALID = [*IPV4, *IPV6, *(f"::ffff:{text}" for text in IPV4)]
INVALID = """1.2.3 1.2.3.4.5 1.2.3.256 01.2.3.4 1.2.3.1000 1..2.3 1.2.3.٣ 1.2.3.4/8 1.2.3.4%a host :
::: :1:: ::1: 1::2::3 12345:: ::g 1:2:3:4:5:6:7 1:2:3:4:5:6:7:8:9 1:2:3:4::5:6:7:8 1.2.3.4::
::1.2.3.4:5 1:2:3:4:5:6:7:1.2.3.4""".split()

OFFICE = ip_network("10.0.0.0/8")
MANY = [*(ip_network(f"{first}.0.0.0/9") for first in range(100)), ip_network("2001::/16")]
NAMES = {ip_network("fe80::/10"): "link", ip_network("0.0.0.0/0"): "any"}
BLOCKED = set(map(ip_address, VALID[::3]))
LEAST = ip_address("100.0.0.0")


def described(given):
    try:
        ip = ip_address(given)
    except ValueError:
        return None
    scope = ip.is_private, ip.is_global, ip.is_loopback, ip.is_link_local
    use = ip.is_multicast, ip.is_reserved, ip.is_unspecified
    own = int(ip) if isinstance(ip, IPv4Address) else (ip.ipv4_mapped, ip.is_site_local)
    return ip, f"{ip} {ip!r}", ip.version, ip.packed, scope, use, own


def placed(text):
    ip = ipaddress.ip_address(text)
    try:
        is_high = ip >= LEAST
    except TypeError:
        is_high = None
    names = [name for network, name in NAMES.items() if ip in network]
    within = ip in OFFICE, ip in ip_network("192.168.0.0/16"), any(ip in one for one in MANY)
    number = str(int(ip)), ip_address(int(ip) >> 8 << 8)
    return within, names, ip in BLOCKED, is_high, ip == LEAST, ip != text, number


def network_of(call):
    try:
        network = ip_network(call[0], strict=call[1])
    except ValueError:
        return None
    return network, str(network), network.broadcast_address, network == OFFICE


def test_addresses(compiled):
    others = ["", " 1.2.3.4", None, -1, 0, 2**32 - 1, 2**32, b"abcd", bytes(range(16)), b"abc"]
    stays_compiled(compiled, described, [*VALID, *INVALID, *others])


def test_membership_and_order(compiled):
    stays_compiled(compiled, placed, VALID)


def test_networks(compiled):
    starts = "10.0.0.0", "10.1.2.3", "::", "2001:db8:ffff:ffff:ffff::1", "x"
    ends = "", "/", "/0", "/8", "/32", "/33", "/64", "/65", "/128", "/129", "/x1", "/+8"
    calls = [(start + end, strict) for start in starts for end in ends for strict in (False, True)]
    stays_compiled(compiled, network_of, calls)
    disputed = [("10.0.0.0/255.0.0.0", True), ("fe80::%a/64", True)]
    assert agree(compiled, network_of, disputed).interpreted == 2


def test_a_class_takes_only_its_own_version(compiled):
    def checked(text):
        try:
            return IPv4Address(text)
        except ipaddress.AddressValueError:
            return int(ipaddress.IPv6Address(text))

    assert agree(compiled, checked, ["1.2.3.4", "::5", "ffff::1", "::1%a", "x"]).skipped == 1


def test_an_address_with_a_scope_is_not_taken_for_the_one_without():
    scoped = ip_address("fe80::1%a")
    job = gpmr.from_items(["fe80::1"]).map(lambda text: (text, ip_address(text) == scoped))
    assert "runs in CPython" in job.explain()


def test_objects_pass_through_as_records_and_values(compiled):
    tagged = ip_network("::/0")
    tagged.owner = "everyone"
    foreign = [ip_network("fe80::%a/64"), ipaddress.ip_interface("10.0.0.1/8"), tagged]
    objects = [LEAST, ip_address("ffff::1"), OFFICE, ip_network("ffff::/16"), *foreign]
    assert agree(compiled, lambda one: (one, one.version), objects).interpreted == len(foreign)
