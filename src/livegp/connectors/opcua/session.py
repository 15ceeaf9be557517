"""A session with a server, for code that blocks. Its security and credentials come from the environment."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from typing import Any, TypeVar
from urllib.parse import urlsplit

from asyncua import Client, Node, ua
from asyncua.client.ua_client import UaClientState
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from livegp.connectors.address import split_options
from livegp.tables.options import quoted

T = TypeVar("T")

OUTAGES = ConnectionError, ua.UaError
RETRY_SECONDS = 1.0  # a restart takes a few of these
_REQUEST_SECONDS = 10  # a controller can take seconds over its first handshake
_SESSION_MILLISECONDS = 60_000  # a controller has few sessions, and a killed run holds one for this long
_POLICIES = "Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"
_FILES = "LIVEGP_OPCUA_CERT_FILE, _KEY_FILE and _SERVER_CERT_FILE"
_NAMED = re.compile(r"([^=;]+)=((?:nsu?|[isgb])=.*)", re.DOTALL)

logging.getLogger("asyncua").addHandler(logging.NullHandler())  # or it prints a traceback for each failed attempt


def named_nodes(lines: str) -> list[tuple[str | None, str]]:
    """Read lines such as ``ns=2;i=7`` and ``flow=ns=2;i=7`` as names, if there are any, and node ids."""
    return [(found[1], found[2]) if (found := _NAMED.fullmatch(line)) else (None, line) for line in lines.splitlines()]


def _setting(name: str) -> str:
    return os.environ.get(f"LIVEGP_OPCUA_{name}", "")


class Session:
    """Runs asyncua's event loop in a thread. `connect` may be called again after an outage."""

    def __init__(self, address: str) -> None:
        self.name, self.options = split_options(address)
        if "@" in self.name or not (urlsplit(self.name).hostname and urlsplit(self.name).port):
            raise ValueError(
                "An OPC UA address has the form opc.tcp://host:4840. Credentials belong in LIVEGP_OPCUA_USERNAME "
                "and LIVEGP_OPCUA_PASSWORD."
            )
        self._files = [_setting(f"{name}_FILE") for name in ("CERT", "KEY", "SERVER_CERT")]
        self._policy = _setting("POLICY") or (_POLICIES[0] if any(self._files) or _setting("PASSWORD") else "None")
        if self._policy not in (*_POLICIES, "None"):
            raise ValueError(f"LIVEGP_OPCUA_POLICY must be one of {', '.join(_POLICIES)} or None.")
        if self._policy != "None" and not all(map(os.path.isfile, self._files)):
            raise ValueError(
                f"A signed and encrypted session needs the files named by {_FILES}. "
                "A password is sent without one only with LIVEGP_OPCUA_POLICY=None."
            )
        self.client: Any = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def call(self, request: Coroutine[Any, Any, T]) -> T:
        """Make a request, and wait for its answer."""
        try:
            return asyncio.run_coroutine_threadsafe(request, self._loop).result()
        except (OSError, CancelledError) as error:  # timeouts are among the former
            raise ConnectionError(str(error) or "no answer") from None

    @property
    def is_connected(self) -> bool:
        """asyncua asks the server for its state every second."""
        return self.client is not None and self.client.state is UaClientState.CONNECTED

    def connect(self) -> None:
        """Open a new session, or raise ConnectionError."""
        self.disconnect()
        try:
            self.client = self.call(self._connected())
        except OUTAGES as error:
            remedy = f"Check the address, LIVEGP_OPCUA_USERNAME and _PASSWORD, and {_FILES}."
            raise ConnectionError(f"Cannot connect to {self.name}: {error}. {remedy}") from None

    async def _connected(self) -> Client:
        client = Client(self.name, _REQUEST_SECONDS)
        client.name = client.description = "livegp"
        client.session_timeout = _SESSION_MILLISECONDS
        if username := _setting("USERNAME"):
            client.set_user(username)
            client.set_password(_setting("PASSWORD"))
        if self._policy != "None":
            own, key, trusted = self._files
            try:
                extensions = (await uacrypto.load_certificate(own)).extensions
                names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
                client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
                policy = getattr(security_policies, f"SecurityPolicy{self._policy}")
                await client.set_security(policy, own, key, _setting("KEY_PASSWORD") or None, trusted)
            except (ValueError, TypeError, IndexError, x509.ExtensionNotFound) as error:
                raise ValueError(
                    f"Cannot use {_FILES}: {error}. Each is .der or .pem, and the first has a URI among its names."
                ) from None
        await client.connect()
        return client

    def node(self, text: str) -> Node:
        """The node with an id such as ``ns=2;s=Flow``, or ``nsu=urn:plant;s=Flow``, which must exist."""
        try:
            identity = ua.NodeId.from_string(text)
            if uri := getattr(identity, "NamespaceUri", None):
                identity = ua.NodeId(identity.Identifier, self.call(self.client.get_namespace_index(uri)))
            self.call((node := self.client.get_node(identity)).read_node_class())
        except (ValueError, ua.UaStringParsingError, ua.uaerrors.BadNodeIdUnknown, ua.uaerrors.BadNodeIdInvalid):
            raise ValueError(f"{self.name} has no node {quoted(text)}. Give an id such as 'ns=2;s=Flow'.") from None
        return node

    def disconnect(self) -> None:
        """End the session, if there is one."""
        if (client := self.client) is not None:
            self.client = None
            self.call(client.disconnect())

    def close(self) -> None:
        """End the session and the thread."""
        self.disconnect()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
