"""Addresses of services. Credentials never belong to one, so an address is safe to print and to save."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

_PASSWORD = re.compile(r"://[^/?]*:.*@|(password|passwd|pwd|secret|token)\w*=", re.IGNORECASE | re.DOTALL)


def with_options(address: str, options: Mapping[str, str]) -> str:
    """An address that carries a command's options to its connector, such as the name of a table."""
    return f"{_without_password(address)}#{urlencode(options)}"


def split_options(address: str) -> tuple[str, dict[str, str]]:
    """Undo `with_options`."""
    bare, options = address.rsplit("#", 1) if "#" in address else (address, "")
    return _without_password(bare), dict(parse_qsl(options))


def _without_password(address: str) -> str:
    if _PASSWORD.search(unquote(address)):
        prefix = "LIVEGP_OPCUA" if address.lower().startswith("opc.") else "LIVEGP_SQL"
        raise ValueError(
            "An address cannot hold a password, which others could read in the process list. "
            f"Set {prefix}_USERNAME and {prefix}_PASSWORD instead."
        )
    return address


def sqlite_file(address: str) -> str | None:
    """The path in an address such as ``sqlite:///plant.db``."""
    found = re.match(r"sqlite[^:]*:///(?:file:)?([^?]+)", address)
    return found and unquote(split_options(found[1])[0])


@dataclass(frozen=True)
class Address:
    """A topic on a broker."""

    host: str
    port: int
    topic: str
    uses_tls: bool

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read ``mqtt://host[:port]/topic`` or ``mqtts://...``. Errors never repeat `text`."""
        if "@" in text:
            raise ValueError(
                "An MQTT address cannot hold credentials, which others could read in the process list. "
                "Set LIVEGP_MQTT_USERNAME and LIVEGP_MQTT_PASSWORD instead. (In a topic, write @ as %40.)"
            )
        try:
            parts = urlsplit(text, allow_fragments=False)
            host, port = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or len(parts.path) < 2 or parts.query:
            raise ValueError("An MQTT address has the form mqtt://host/topic or mqtts://host:port/topic.")
        uses_tls = parts.scheme == "mqtts"
        return cls(host, port or (8883 if uses_tls else 1883), unquote(parts.path[1:]), uses_tls)

    @property
    def filter(self) -> str:
        """The topics that a subscription gets, without the prefix that shares them within a group."""
        return re.sub(r"^\$(share/[^/]+|queue)/", "", self.topic)

    def __str__(self) -> str:
        return f"mqtt{'s' * self.uses_tls}://{self.host}:{self.port}/{self.topic}"
