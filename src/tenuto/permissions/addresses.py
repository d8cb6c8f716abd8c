"""Which network addresses belong to the public internet."""

import ipaddress
import socket

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
_AZURE_HOST = ipaddress.IPv4Address("168.63.129.16")
"""A public number that Azure routes to each machine's own host."""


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
        # inet_aton also reads the short, octal and hexadecimal spellings.
        return not is_public(host if ":" in host else socket.inet_ntoa(socket.inet_aton(host)))
    except (OSError, ValueError):
        return False
