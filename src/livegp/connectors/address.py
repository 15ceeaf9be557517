"""MQTT addresses. Credentials never belong to one, so an address is safe to print and to save."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit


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
