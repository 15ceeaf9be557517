"""The present estimates, written to the nodes that the user names and to no others."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from asyncua import ua

from livegp.connectors.newest import Newest
from livegp.connectors.opcua.session import OUTAGES, RETRY_SECONDS, Session, named_nodes
from livegp.connectors.protocols import WAIT_SECONDS, Context, Cursor, Results, Sink
from livegp.tables.names import listing
from livegp.tables.options import quoted

_CASTS = {"Double": float, "Float": float, "Boolean": bool, "String": str}  # any other type is an integer
_MAY_WRITE = ua.AccessLevel.CurrentWrite.mask


class NodeWriter(Sink):
    """The address's ``nodes`` are named ``COLUMN`` or ``KEY.COLUMN``.

    A node holds one value, so only the newest is sent. A thread does that, and an outage never holds up learning.
    """

    wants_replay = False

    def __init__(self, address: str, context: Context) -> None:
        self._session, self._say, self._newest = Session(address), context.say, Newest()
        self._pending: dict[str, Any] = {}  # by node id, until the server has taken it
        self._lock, self._wake, self._refusal, self._is_closing = threading.Lock(), threading.Event(), "", False
        self._thread = threading.Thread(target=self._send, daemon=True)

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        self._wanted: dict[str | None, list[tuple[str, str]]] = {}
        for name, node in named_nodes(self._session.options.get("nodes", "")):
            if not (name and (column := max((c for c in names if f".{name}".endswith(f".{c}")), key=len, default=""))):
                raise ValueError(f"--write needs a result, as in 'mean={node}'. The results are {listing(names)}.")
            self._wanted.setdefault(name[: -len(column)][:-1] or None, []).append((column, node))
        if not self._wanted:
            raise ValueError("Name each node that may be written, as in --write 'mean=ns=2;s=Estimate'.")
        self._connect()
        self._thread.start()

    def _connect(self) -> None:
        session = self._session
        session.connect()
        self._nodes = {text: session.node(text) for pairs in self._wanted.values() for _, text in pairs}
        self._types = {}
        for text, node in self._nodes.items():
            (access,) = session.call(node.read_attributes([ua.AttributeIds.UserAccessLevel]))
            if not (access.Value and (access.Value.Value or 0) & _MAY_WRITE):
                raise ValueError(f"Node {quoted(text)} of {session.name} cannot be written. Check who may write it.")
            self._types[text] = session.call(node.read_data_type_as_variant_type())

    def write(self, results: Results) -> None:
        self._raise_refusal()
        batch = results.details["batch"]
        if any((key is None) != (batch.keys is None) for key in self._wanted):
            raise ValueError("Write --write 'KEY.mean=ID' in a run with --key, and 'mean=ID' in one without.")
        for key, rows in batch.groups().items():
            if key in self._wanted and (row := self._newest.row(results, key, rows)) is not None:
                values = {node: np.asarray(results.columns[name][row]).item() for name, node in self._wanted[key]}
                with self._lock:
                    self._pending |= {node: value for node, value in values.items() if value == value}  # never NaN
                self._wake.set()

    def _send(self) -> None:
        session, is_away = self._session, False
        while not (self._is_closing or self._refusal):
            self._wake.wait(RETRY_SECONDS if is_away else None)
            self._wake.clear()
            try:
                if self._pending and not self._is_closing:
                    if is_away or not session.is_connected:
                        self._connect()
                    self._send_pending()
                    if is_away:
                        self._say(f"Writing to {session.name} again.")
                    is_away = False
            except OUTAGES:
                if not is_away:
                    self._say(f"Cannot write to {session.name}. Reconnecting.")
                is_away = True
                time.sleep(RETRY_SECONDS)
            except Exception as error:
                self._refusal = f"Cannot write to {session.name}: {error}"

    def _send_pending(self) -> None:
        with self._lock:
            sent = dict(self._pending)
        # Many servers refuse a value that brings its own time or status.
        variants = [ua.Variant(_CASTS.get(self._types[n].name, round)(v), self._types[n]) for n, v in sent.items()]
        request = self._session.client.write_values([self._nodes[n] for n in sent], map(ua.DataValue, variants), False)
        for node, status in zip(sent, self._session.call(request), strict=True):
            if status.name in ("BadNotWritable", "BadUserAccessDenied", "BadTypeMismatch", "BadWriteNotSupported"):
                raise ValueError(f"node {quoted(node)} gives {status.name}. Check its type, and who may write it.")
            status.check()
        with self._lock:
            self._pending = {node: value for node, value in self._pending.items() if sent.get(node) is not value}

    def _raise_refusal(self) -> None:
        if self._refusal:
            raise ConnectionError(self._refusal)

    def commit(self, patience: float, is_last: bool) -> Cursor:
        deadline = time.monotonic() + patience * is_last
        while self._pending and not self._refusal and time.monotonic() < deadline:
            time.sleep(WAIT_SECONDS)
        self._raise_refusal()
        return {}

    def close(self) -> None:
        with closing(self._session):
            self._is_closing = True
            self._wake.set()
            if self._thread.is_alive():
                self._thread.join()
