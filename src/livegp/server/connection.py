"""Connections that make room for new ones, so that idle clients cannot lock others out."""

import asyncio
import time

from uvicorn.protocols.http.h11_impl import H11Protocol


class Connection(H11Protocol):
    """Uvicorn sets no time limit on a connection that has yet to send a whole request."""

    heard = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """If this one would be refused, close the one that has been quiet for longest and awaits no answer."""
        if len(self.connections) + 1 >= (self.limit_concurrency or float("inf")):
            idle = [other for other in self.connections if isinstance(other, Connection) and other.is_idle()]
            if quietest := min(idle, key=lambda other: other.heard, default=None):
                self.connections.discard(quietest)
                quietest.transport.abort()
        super().connection_made(transport)
        self.heard = time.monotonic()

    def data_received(self, data: bytes) -> None:
        """Note the time."""
        self.heard = time.monotonic()
        super().data_received(data)

    def is_idle(self) -> bool:
        """Whether it is the client's turn."""
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body
