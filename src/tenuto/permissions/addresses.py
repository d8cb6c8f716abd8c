"""Which network addresses belong to the public internet."""

import ipaddress
import re

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
_AZURE_HOST = ipaddress.IPv4Address("168.63.129.16")
"""A public number that Azure routes to each machine's own host."""
_METADATA = ("fd00:ec2::254", "100.100.100.200")


def is_public(address: str) -> bool:
    """An IPv6 address that carries an IPv4 one is judged by that."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[12:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip in _GLOBAL_UNICAST and ip.is_global and not ip.teredo
    return ip.is_global and not ip.is_multicast and ip != _AZURE_HOST


def is_plainly_private(host: str) -> bool:
    """Whether the name alone gives it away, with no look-up."""
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        return not is_public(host if ":" in host else _dotted(host))
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or bool(re.fullmatch(r"127(?:\.\d+){3}", host))


def is_link_local(address: str) -> bool:
    """Also true of the other addresses at which a cloud serves a machine its credentials."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_link_local or ip in _NAT64 or str(ip) in (str(_AZURE_HOST), *_METADATA)


def _dotted(host: str) -> str:
    """Resolvers also read short, octal and hexadecimal IPv4 addresses, such as `127.1` and `0x7f000001`."""
    *leading, last = (int(part, 8 if re.fullmatch(r"0\d+", part) else 0) for part in host.split("."))
    if len(leading) > 3 or not 0 <= last < 256 ** (4 - len(leading)):
        raise ValueError(f"{host} is not an IPv4 address")
    return str(ipaddress.IPv4Address(bytes(leading) + last.to_bytes(4 - len(leading))))
