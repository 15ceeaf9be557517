"""MQTT as source and sink, at QoS 1. paho's network thread reconnects by itself."""

import hashlib
import os
import queue
import socket
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

from livegp.connectors.address import Address
from livegp.connectors.protocols import WAIT_SECONDS, Context, Cursor, Results, Sink, Source, Tick, Undelivered
from livegp.core.extras import needs
from livegp.tables import ReadOptions, Table
from livegp.tables.jsonlines import Fields, parse_object, read_objects
from livegp.tables.numbers import is_number
from livegp.tables.writer import json_lines

with needs("mqtt"):
    from paho.mqtt import client as paho
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.002
_FOR_EVER = 0xFFFFFFFF  # MQTT's session expiry interval that never ends
_OUTAGE_SECONDS = 300  # how long a broker keeps the session of a run that has no state, and so cannot come back
_MOST_UNACKNOWLEDGED = 65_535  # MQTT's largest, so that a backlog waits here and not in the broker's short queue
_BATCH_MESSAGES = 1024  # enough to spread the cost of a batch
_REMEMBERED = 4 * _BATCH_MESSAGES  # more than those whose acknowledgements can be under way at a kill
_MOST_UNSENT = 20_000  # well below the 65,535 identifiers that messages have
_CREDENTIALS = "LIVEGP_MQTT_USERNAME and LIVEGP_MQTT_PASSWORD"


def feeds_itself(source: Address, sink: Address) -> bool:
    """Whether results published to `sink` would come back as rows from `source`."""
    hosts = {"127.0.0.1" if end.host in ("localhost", "::1") else end.host for end in (source, sink)}
    return len(hosts) == 1 and source.port == sink.port and paho.topic_matches_sub(source.filter, sink.topic)


class _Connection:
    """A client that speaks MQTT 5 where the broker does, and that reports outages."""

    def _connect(self, address: Address, context: Context, client_id: str, expiry: int, **callbacks: Any) -> None:
        """Have the broker keep the session for `expiry` seconds after each connection."""
        self._address, self._say = address, context.say
        properties: Any = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = expiry, _MOST_UNACKNOWLEDGED
        for protocol, clean_session, options in (
            (paho.MQTTv5, None, {"clean_start": not expiry, "properties": properties}),
            (paho.MQTTv311, expiry != _FOR_EVER, {}),
        ):
            self._answered, self._refusal, self._is_closing = threading.Event(), "", False
            self._client = _client(address, client_id, protocol, clean_session)
            for name, callback in {"on_connect": self._on_connect, "on_disconnect": self._on_loss, **callbacks}.items():
                setattr(self._client, name, callback)
            try:
                self._client.connect(address.host, address.port, **options)
            except OSError as error:
                remedy = "For a private certificate authority, set LIVEGP_MQTT_CA_FILE." if "CERT" in str(error) else ""
                raise ConnectionError(f"Cannot connect to {address}: {error}. {remedy}".strip()) from None
            self._client.loop_start()
            if self._answered.wait(_CONNECT_SECONDS) and not self._refusal:
                return
            self._disconnect()
        raise ConnectionError(self._refusal or f"{address} did not answer. Check the port, and mqtts:// for TLS.")

    def _on_connect(self, client: Any, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        address = self._address
        if reason.is_failure and not self._answered.is_set():
            self._refusal = f"{address} refused the connection: {reason}. Check {_CREDENTIALS}."
        elif self._answered.is_set() and not self._refusal:
            self._say(
                f"{address} refuses to reconnect: {reason}." if reason.is_failure else f"Reconnected to {address}."
            )
        self._answered.set()

    def _on_loss(self, *details: Any) -> None:
        if self._answered.is_set() and not self._is_closing and not self._refusal:
            self._say(f"Lost {self._address}. Reconnecting.")

    def _raise_refusal(self) -> None:
        if self._refusal:
            raise ConnectionError(self._refusal)

    def _disconnect(self, properties: Any = None) -> None:
        self._is_closing = True
        self._client.disconnect(properties=properties)
        self._client.loop_stop()


def _client(address: Address, client_id: str, protocol: Any, clean_session: bool | None) -> Any:
    client: Any = paho.Client(
        paho.CallbackAPIVersion.VERSION2, client_id, clean_session, protocol=protocol, manual_ack=True
    )
    client.reconnect_delay_set(1, 15)
    client.on_socket_open = lambda client, data, link: link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if username := os.environ.get("LIVEGP_MQTT_USERNAME"):
        client.username_pw_set(username, os.environ.get("LIVEGP_MQTT_PASSWORD"))
    if address.uses_tls:
        try:
            client.tls_set(*(os.environ.get(f"LIVEGP_MQTT_{name}_FILE") or None for name in ("CA", "CERT", "KEY")))
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot use LIVEGP_MQTT_CA_FILE, _CERT_FILE or _KEY_FILE: {error}") from None
    return client


class Subscriber(Source, _Connection):
    """Receives rows. The broker keeps each message until it is stored, and with a state, those between runs too.

    The cursor holds the client id under the address, and in numbered slots the receipts of the latest messages.
    """

    is_broadcast = True

    def __init__(self, address: str, saved: Cursor, context: Context) -> None:
        super().__init__(address, saved, context)
        self._address = Address.parse(address)
        try:
            paho.Client(paho.CallbackAPIVersion.VERSION2).subscribe(self._address.topic)  # this only checks the filter
        except ValueError:
            raise ValueError(f"{self._address.topic!r} is not an MQTT topic. + and # stand for whole levels.") from None
        origin = f"{socket.gethostname()} {context.state_path or os.urandom(16).hex()} {self._address}"
        first_id = "livegp" + hashlib.sha256(origin.encode()).hexdigest()[:16]
        self._id = os.environ.get("LIVEGP_MQTT_CLIENT_ID") or saved.get(str(self._address), first_id)
        self.cursor[str(self._address)] = self._id
        self._slot = saved.get("slot", 0)
        slots = [(self._slot + age) % _REMEMBERED for age in range(1, _REMEMBERED + 1)]
        self._contents_by_id = dict(saved[slot] for slot in slots if slot in saved)
        self._inbox: queue.SimpleQueue[tuple[Any, int, bool]] = queue.SimpleQueue()
        self._unacknowledged: list[Any] = []

    def tables(self, options: ReadOptions, wanted: Sequence[str], tick: Tick) -> Generator[Table, None, None]:
        expiry = _FOR_EVER if self.context.state_path else _OUTAGE_SECONDS
        callbacks = {"on_message": self._on_message, "on_subscribe": self._on_subscribe}
        self._connect(self._address, self.context, self._id, expiry, **callbacks)
        with closing(self):
            yield Table(str(self._address), read_objects(self._batches(tick)), options, is_live=True, is_midstream=True)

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

    def _on_message(self, client: Any, data: Any, message: Any) -> None:
        """A message whose acknowledgement was lost comes again, flagged and with the same identifier."""
        contents = zlib.crc32(message.topic.encode() + message.payload)
        is_repeat = message.dup and self._contents_by_id.get(message.mid) == contents
        self._contents_by_id[message.mid] = contents
        self._inbox.put((message, contents, not is_repeat and (self._takes_retained or not message.retain)))

    def _batches(self, tick: Tick) -> Iterator[list[tuple[int, Fields | None]]]:
        """Yield numbered messages as they arrive; None stands for one that is not a row."""
        count = 0
        while True:
            tick()
            self._raise_refusal()
            taken = []
            with suppress(queue.Empty):
                taken.append(self._inbox.get(timeout=WAIT_SECONDS))
                while len(taken) < _BATCH_MESSAGES:
                    taken.append(self._inbox.get_nowait())
            is_settled = not self._unacknowledged
            for message, contents, _ in taken:
                self._slot = (self._slot + 1) % _REMEMBERED
                self.cursor |= {"slot": self._slot, self._slot: (message.mid, contents)}
                self._unacknowledged.append(message)
            if fresh := [_fields(message) for message, _, is_fresh in taken if is_fresh]:
                yield list(enumerate(fresh, count + 1))
                count += len(fresh)
            elif is_settled:
                self._acknowledge()

    def commit(self) -> None:
        self.cursor = {}
        self._acknowledge()

    def _acknowledge(self) -> None:
        for message in self._unacknowledged:
            self._client.ack(message.mid, message.qos)
        self._unacknowledged = []
        while self._client.want_write() and self._client.is_connected():
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        """Disconnect, and have the broker forget a session that no later run will take up."""
        properties: Any = Properties(PacketTypes.DISCONNECT)
        properties.SessionExpiryInterval = _FOR_EVER if self.context.state_path else 0
        self._disconnect(properties)


def _fields(message: Any) -> Fields | None:
    text = message.payload.decode(errors="backslashreplace").strip()
    fields = {"value": text} if is_number(text) else parse_object(f'{{"value": {text}}}' if text[:1] == "[" else text)
    return None if fields is None else {"topic": message.topic} | fields


class Publisher(Sink, _Connection):
    """Sends each result as a JSON object. During an outage they wait in memory, and past a limit the run waits too."""

    def __init__(self, address: str, context: Context) -> None:
        parsed = Address.parse(address)
        if set(parsed.topic) & set("+#"):
            raise ValueError(f"Results cannot be published to {parsed.topic!r}. Give a topic without + or #.")
        self._is_stopping = context.is_stopping
        self._sent, self._confirmed, self._confirmed_at = 0, 0, 0.0
        self._connect(parsed, context, "", 0, on_publish=self._on_publish)

    def _on_publish(self, client: Any, data: Any, mid: int, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._refusal = f"The broker refused a result for {self._address}: {reason}. Check who may publish there."
        else:
            self._confirmed, self._confirmed_at = self._confirmed + 1, time.monotonic()

    def write(self, results: Results) -> None:
        for payload in json_lines(results.columns).splitlines():
            self._wait(_MOST_UNSENT, lambda stall: self._is_stopping() and not self._client.is_connected())
            self._sent += 1
            self._client.publish(self._address.topic, payload, qos=1)

    def commit(self, patience: float, is_last: bool) -> Cursor:
        self._wait(0, lambda stall: stall > patience)
        return {}

    def _wait(self, most_unsent: int, gives_up: Callable[[float], bool]) -> None:
        waiting = time.monotonic()
        while not self._refusal and self._sent - self._confirmed > most_unsent:
            if gives_up(time.monotonic() - max(waiting, self._confirmed_at)):
                raise Undelivered(
                    f"Some results have not reached {self._address}. With --state, the next run sends them."
                )
            time.sleep(_POLL_SECONDS)
        self._raise_refusal()

    def close(self) -> None:
        self._disconnect()


SOURCE, SINK = Subscriber, Publisher
