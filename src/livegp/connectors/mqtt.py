"""MQTT as source and sink, at QoS 1. paho's network thread reconnects by itself."""

import hashlib
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from livegp.connectors.address import Address
from livegp.connectors.files import WAIT_SECONDS, Tick
from livegp.core.extras import needs
from livegp.tables.jsonlines import Fields, parse_object
from livegp.tables.numbers import is_number
from livegp.tables.rows import BLOCK_ROWS

with needs("mqtt"):
    from paho.mqtt import client as paho

Say = Callable[[str], None]

_CONNECT_SECONDS = 10
_MOST_UNSENT = 20_000
_CREDENTIALS = "LIVEGP_MQTT_USERNAME and LIVEGP_MQTT_PASSWORD"


def feeds_itself(source: Address, sink: Address) -> bool:
    """Whether results published to `sink` would come back as rows from `source`."""
    return (source.host, source.port) == (sink.host, sink.port) and paho.topic_matches_sub(source.topic, sink.topic)


class _Connection:
    """A client that is connected when built, and that reports outages."""

    def __init__(self, address: Address, client_id: str, say: Say) -> None:
        self._address, self._say = address, say
        self._answered = threading.Event()
        self._refusal: str | None = None
        self._is_closing = False
        self._client = _client(address, client_id, keeps_session=bool(client_id))
        self._client.on_connect, self._client.on_disconnect = self._on_connect, self._on_disconnect

    def _connect(self) -> None:
        try:
            self._client.connect(self._address.host, self._address.port)
        except OSError as error:
            remedy = "For a private certificate authority, set LIVEGP_MQTT_CA_FILE." if "CERT" in str(error) else ""
            raise ConnectionError(f"Cannot connect to {self._address}: {error}. {remedy}".strip()) from None
        self._client.loop_start()
        if not self._answered.wait(_CONNECT_SECONDS) or self._refusal:
            self._disconnect()
            raise ConnectionError(
                self._refusal or f"{self._address} did not answer. Check the port, and mqtts:// for TLS."
            )

    def _on_connect(self, client: Any, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure and not self._answered.is_set():
            self._refusal = f"{self._address} refused the connection: {reason}. Check {_CREDENTIALS}."
        elif self._answered.is_set() and not self._refusal:
            self._say(
                f"{self._address} refuses to reconnect: {reason}."
                if reason.is_failure
                else f"Reconnected to {self._address}."
            )
        self._answered.set()

    def _on_disconnect(self, client: Any, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if self._answered.is_set() and not self._is_closing and not self._refusal:
            self._say(f"Lost {self._address}. Reconnecting.")

    def _disconnect(self) -> None:
        self._is_closing = True
        self._client.disconnect()
        self._client.loop_stop()


def _client(address: Address, client_id: str, keeps_session: bool) -> Any:
    client: Any = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, not keeps_session, manual_ack=True)
    client.reconnect_delay_set(1, 15)
    client.on_socket_open = lambda client, data, link: link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if username := os.environ.get("LIVEGP_MQTT_USERNAME"):
        client.username_pw_set(username, os.environ.get("LIVEGP_MQTT_PASSWORD"))
    files = {name: os.environ.get(f"LIVEGP_MQTT_{name}_FILE") or None for name in ("CA", "CERT", "KEY")}
    if address.uses_tls:
        try:
            client.tls_set(*files.values())
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot use LIVEGP_MQTT_CA_FILE, _CERT_FILE or _KEY_FILE: {error}") from None
    return client


class Subscriber(_Connection):
    """Receives rows. The broker keeps each message until it has been dealt with.

    With a `session`, the path of a state file, the broker also keeps those that arrive between runs.
    """

    def __init__(self, address: Address, session: str | None, say: Say) -> None:
        identity = f"{socket.gethostname()} {session} {address}".encode() if session else os.urandom(16)
        self._client_id = "livegp" + hashlib.sha256(identity).hexdigest()[:16]
        super().__init__(address, self._client_id, say)
        self._session = session
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._latest_by_id: dict[int, int] = {}
        self._takes_retained = True
        self._client.on_message = lambda client, data, message: self._inbox.put(message)
        self._client.on_subscribe = self._on_subscribe
        try:
            self._client.subscribe(address.topic)  # before connecting, this only checks the filter
        except ValueError:
            raise ValueError(f"{address.topic!r} is not an MQTT topic. + and # must stand for whole levels.") from None
        self._connect()

    def _on_connect(self, client: Any, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if not reason.is_failure:
            # Every subscription brings the retained message again, which a known client has had.
            self._takes_retained = not flags.session_present and not self._answered.is_set()
            client.subscribe(self._address.topic, qos=1)
        super()._on_connect(client, data, flags, reason, properties)

    def _on_subscribe(self, client: Any, data: Any, mid: int, reasons: list[Any], properties: Any) -> None:
        if reasons[0].is_failure:
            self._refusal = f"The broker refused the subscription to {self._address}. Check {_CREDENTIALS}."
        else:
            self._say(f"Listening to {self._address}.")

    def batches(self, tick: Tick) -> Iterator[list[tuple[int, Fields | None]]]:
        """Yield numbered messages as they arrive; None stands for one that is not a row."""
        count = 0
        while True:
            tick()
            if self._refusal:
                raise ConnectionError(self._refusal)
            messages = []
            with suppress(queue.Empty):
                messages.append(self._inbox.get(timeout=WAIT_SECONDS))
                while len(messages) < BLOCK_ROWS:
                    messages.append(self._inbox.get_nowait())
            if fresh := [_fields(message) for message in messages if self._is_fresh(message)]:
                yield list(enumerate(fresh, count + 1))
                count += len(fresh)
            for message in messages:
                self._client.ack(message.mid, message.qos)

    def _is_fresh(self, message: Any) -> bool:
        """False for a message sent again because its acknowledgement was lost in an outage."""
        content = hash((message.topic, message.payload))
        is_repeat = message.dup and self._latest_by_id.get(message.mid) == content
        self._latest_by_id[message.mid] = content
        return not is_repeat and (self._takes_retained or not message.retain)

    def close(self) -> None:
        """Disconnect, and have the broker forget a session that no later run will take up."""
        self._disconnect()
        if not (self._session and os.path.exists(self._session)):
            with suppress(OSError):
                client = _client(self._address, self._client_id, keeps_session=False)
                client.connect(self._address.host, self._address.port)
                client.loop(timeout=1)
                client.disconnect()


def _fields(message: Any) -> Fields | None:
    text = message.payload.decode(errors="backslashreplace").strip()
    fields = {"value": text} if is_number(text) else parse_object(text)
    return None if fields is None else {"topic": message.topic} | fields


class Publisher(_Connection):
    """Sends results. During an outage they wait in memory, and past a limit the run waits too."""

    def __init__(self, address: Address, say: Say, is_stopping: Callable[[], bool]) -> None:
        if set(address.topic) & set("+#"):
            raise ValueError(f"Results cannot be published to {address.topic!r}. Give a topic without + or #.")
        super().__init__(address, "", say)
        self._is_stopping = is_stopping
        self._sent = self._confirmed = 0
        self._client.on_publish = self._on_publish
        self._connect()

    def _on_publish(self, *details: Any) -> None:
        self._confirmed += 1

    def write(self, lines: bytes) -> None:
        """Publish each line as one message."""
        for payload in lines.splitlines():
            while self._sent - self._confirmed >= _MOST_UNSENT:
                if self._is_stopping() and not self._client.is_connected():
                    raise ConnectionError(f"Stopped while {self._address} was away. Its results were not delivered.")
                time.sleep(0.01)
            self._sent += 1
            self._client.publish(self._address.topic, payload, qos=1)

    def deliver(self, patience: float) -> bool:
        """Wait until the broker has everything, or has confirmed nothing for `patience` seconds."""
        confirmed, since = self._confirmed, time.monotonic()
        while self._confirmed < self._sent and time.monotonic() - since < patience:
            time.sleep(0.002)
            if self._confirmed > confirmed:
                confirmed, since = self._confirmed, time.monotonic()
        return self._confirmed >= self._sent

    def close(self) -> None:
        """Disconnect."""
        self._disconnect()
