"""A web server in a thread beside a run."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from livegp.connectors.protocols import pause
from livegp.core.extras import needs
from livegp.runtime.feeding import Feeder
from livegp.runtime.runner import Stopped
from livegp.server.board import Board

with needs("serve"):
    import uvicorn

    from livegp.server.app import make_app
    from livegp.server.connection import Connection
    from livegp.server.guard import Guard, is_loopback
    from livegp.server.posting import Intake

_SHORTEST_TOKEN = 16  # characters; too many to guess at the rate that is allowed
_MOST_CONNECTIONS = 256  # a quarter of the usual limit on a process's files
_CLOSING_SECONDS = 2  # for answers under way; a client that is cut off posts again
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Service:
    """Adds its sinks to the runner of `feeder`, which must not be open yet. `address` is ``[HOST:]PORT``."""

    def __init__(self, address: str, feeder: Feeder, has_source: bool, silent_after: float | None) -> None:
        self._runner, self._has_source, token = feeder.runner, has_source, os.environ.get("LIVEGP_TOKEN", "").strip()
        self._host, self._port = _host_and_port(address)
        if (token or not is_loopback(self._host)) and len(token) < _SHORTEST_TOKEN:
            raise ValueError(
                f"Serving on {self._host} needs a secret of {_SHORTEST_TOKEN} or more characters in LIVEGP_TOKEN. "
                "Only loopback can do without one."
            )
        board, self._intake = Board(self._runner.state, silent_after), Intake(feeder, has_source)
        self._runner.add_sink("board", board)
        self._runner.keep_history()
        self._config = uvicorn.Config(
            Guard(make_app(self._runner, board, self._intake, bool(token)), token),
            lifespan="off",
            http=Connection,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=list(_HEADERS.items()),
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
            ssl_certfile=os.environ.get("LIVEGP_TLS_CERT_FILE") or None,
            ssl_keyfile=os.environ.get("LIVEGP_TLS_KEY_FILE") or None,
        )
        try:
            self._config.load()
        except (OSError, AssertionError) as error:
            raise ValueError(f"Cannot use LIVEGP_TLS_CERT_FILE and LIVEGP_TLS_KEY_FILE: {error}") from None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Serve while the block reads the run's source, and after that until the run is stopped."""
        runner, server, is_ipv6 = self._runner, uvicorn.Server(self._config), ":" in self._host
        try:
            link = socket.create_server((self._host, self._port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
        except OSError as error:
            raise ValueError(
                f"Cannot serve on {self._host}:{self._port}: {error.strerror}. Give another --serve."
            ) from None
        with link:
            # Its connections inherit this. Without it an answer's body waits 40 ms for its header's acknowledgement.
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            runner.state.models.warm_up()
            if runner.state.columns:
                runner.open()
            (thread := threading.Thread(target=server.run, args=[[link]], daemon=True)).start()
            place = f"{f'[{self._host}]' if is_ipv6 else self._host}:{link.getsockname()[1]}"
            runner.tally.say(f"Serving on http{'s' * self._config.is_ssl}://{place}/, with the API at /docs.")
            try:
                yield
                if self._has_source:
                    runner.tally.close()
                    runner.tally.say("The source has ended. Serving until stopped.")
                runner.tally.is_live, runner.tally.source = True, runner.tally.source or "posted rows"
                pause(float("inf"), runner.tick)
            except Stopped:
                pass
            finally:
                runner.stop()
                server.should_exit = True
                thread.join()
        with runner.lock:  # a request may still have been at work
            raise self._intake.failure or Stopped


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//:{address}" if address.isdecimal() else f"//{address}")
        if parts.port is not None and not (parts.path or parts.username):
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise ValueError("--serve needs HOST:PORT, such as 127.0.0.1:8000, or a port alone.")
