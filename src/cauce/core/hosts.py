"""A host as the config lists it, and as a program in the sandbox asks for it."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

IpAddress = IPv4Address | IPv6Address

WEB_PORTS = (80, 443)
_LONGEST_NAME = 253
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|((?:\*\.)?[a-z0-9_.-]+?)\.?)(?::([0-9]{1,5}))?")
_LABELS = re.compile(r"(?:\*\.)?(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# A resolver reads `2130706433` and `0x7f.1` as addresses, which a person would not.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


class NetworkHost(NamedTuple):
    """A name in lower case, or an address. With no port it stands for those of the web."""

    name: str
    port: int | None = None

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"

    @property
    def addresses(self) -> list[IpAddress]:
        """Those that are known without a resolver."""
        if self.name == "localhost":
            return [IPv4Address("127.0.0.1"), IPv6Address("::1")]
        try:
            return [plain_address(self.name)]
        except ValueError:
            return []

    @property
    def ports(self) -> tuple[int, ...]:
        return WEB_PORTS if self.port is None else (self.port,)

    @property
    def as_listed(self) -> "NetworkHost":
        """The entry of a list that would cover it."""
        return NetworkHost(self.name) if self.port in WEB_PORTS else self

    def covers(self, wanted: "NetworkHost") -> bool:
        if wanted.port not in self.ports:
            return False
        if self.name.startswith("*."):
            return wanted.name.endswith(self.name[1:])
        return self.name == wanted.name or bool(set(self.addresses) & set(wanted.addresses))


def read_host(text: str, pattern: bool = False) -> NetworkHost | None:
    """None if it is no host. Only a `pattern` may begin with `*.`."""
    if len(text) > _LONGEST_NAME or not text.isascii():
        return None
    found = _HOST.fullmatch(text.lower())
    if not found or (text.startswith("*") and not pattern):
        return None
    host = NetworkHost(found[1] or found[2], int(found[3]) if found[3] else None)
    if host.port is not None and not 0 < host.port < 65536:
        return None
    if host.addresses:
        return host
    if found[1] or not _LABELS.fullmatch(host.name):
        return None
    return None if _NUMBER.fullmatch(host.name.rpartition(".")[2]) else host


def plain_address(text: str) -> IpAddress:
    """An IPv4 address in IPv6's form is taken for what it is. Raises `ValueError`."""
    address = ip_address(text)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def is_public(address: IpAddress) -> bool:
    """Not loopback, private, link-local, shared, reserved or multicast."""
    if isinstance(address, IPv6Address) and address.is_site_local:
        return False
    return address.is_global and not address.is_multicast and not address.is_reserved
