"""Where a server listens, who may reach it, and how much they may send."""

import ipaddress
import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

from achaos.core.errors import UserError

_HOST_AND_PORT = re.compile(r"(?:(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,5})")


@dataclass(frozen=True, slots=True)
class HttpLimits:
    """Each is adjusted by the variable of its name: `max_sessions` by ACHAOS_MAX_SESSIONS."""

    max_message_bytes: int = 64 * 2**20
    max_header_bytes: int = 64 * 2**10
    max_sessions: int = 4096
    max_send_seconds: float = 30.0  # for a client to finish sending one request

    @classmethod
    def from_environment(cls) -> "HttpLimits":
        given = {}
        for limit in fields(cls):
            variable = f"ACHAOS_{limit.name.upper()}"
            if text := os.environ.get(variable):
                given[limit.name] = _positive(variable, text, type(limit.default))
        return cls(**given)  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class Listen:
    """The default is a free port on loopback."""

    host: str = "127.0.0.1"
    port: int = 0
    allowed_hosts: tuple[str, ...] = ()  # further names, as globs, that Host and Origin may carry
    limits: HttpLimits = field(default_factory=HttpLimits.from_environment)

    @classmethod
    def parse(
        cls,
        text: str,
        *,
        allow_remote: bool = False,
        allowed_hosts: Iterable[str] = (),
        flag: str = "--listen",
    ) -> "Listen":
        """Reads HOST:PORT, [V6]:PORT, or a port alone, which means loopback."""
        match = _HOST_AND_PORT.fullmatch(text.strip().removeprefix("http://").removesuffix("/"))
        if not match or int(match["port"]) > 65535:
            raise UserError(f"{flag}: {text!r} is not HOST:PORT, such as 127.0.0.1:8765.")
        host = match["v6"] or match["host"] or "127.0.0.1"
        if not allow_remote and not is_loopback(host):
            raise UserError(
                f"{flag}: {host} is not a loopback address, so other machines could reach it. "
                "Add --allow-remote if that is what you want."
            )
        names = [*allowed_hosts, os.environ.get("ACHAOS_ALLOWED_HOSTS", "")]
        return cls(host, int(match["port"]), tuple(" ".join(names).replace(",", " ").lower().split()))

    @property
    def remote(self) -> bool:
        return not is_loopback(self.host)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _positive(variable: str, text: str, kind: type) -> float:
    try:
        number: float = kind(text)
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        raise UserError(f"{variable} must be a positive {'whole ' * (kind is int)}number, not {text!r}.")
    return number
