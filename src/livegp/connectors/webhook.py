"""Events posted to a web address, in order and at least once, by a thread that never holds up learning."""

import os
import threading
import time
import urllib.request
from collections import deque
from collections.abc import Callable, Sequence
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

import orjson

from livegp.connectors.protocols import WAIT_SECONDS, Context, Cursor, Notice, Sink

_ANSWER_SECONDS = 10  # a receiver that takes longer is taken to be away
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 60  # the wait doubles from one to the other
_MOST_WAITING = 10_000  # events, in a few megabytes of the state
_FOR_GOOD = 400, 413, 422  # these refuse one event, which must not hold up all later ones


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would drop the event, and pass the token on to any host."""

    def redirect_request(self, *details: Any) -> None:
        return None


class Webhook(Sink):
    """Posts each new event, as it is `shown` for its key. The cursor holds those that are still `waiting`.

    Messages name only the host, as the rest of such an address is often its secret.
    """

    def __init__(self, url: str, context: Context, shown: Callable[[str | None, Any], dict[str, Any]]) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or not _is_plain(url):
            raise ValueError("--notify needs an address such as https://host/path. Put a token in LIVEGP_NOTIFY_TOKEN.")
        token = os.environ.get("LIVEGP_NOTIFY_TOKEN", "").strip()
        if not _is_plain(token):
            raise ValueError("LIVEGP_NOTIFY_TOKEN must be ASCII text without spaces.")
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._url, self._host, self._context, self._shown = url, parts.hostname, context, shown
        self._waiting, self._wake, self._closed = deque[str](), threading.Event(), threading.Event()
        self._is_full, self._sent_at = False, 0.0

    def start(self, names: Sequence[str], cursor: Cursor | None) -> None:
        self._waiting += (cursor or {}).get("waiting", ())
        threading.Thread(target=self._deliver, daemon=True).start()

    def announce(self, notices: Sequence[Notice]) -> None:
        for event in [self._shown(notice.key, notice.event) for notice in notices if notice.is_new]:
            was_full, self._is_full = self._is_full, len(self._waiting) >= _MOST_WAITING
            if not self._is_full:
                self._waiting.append(orjson.dumps(event).decode())
            elif not was_full:
                self._context.say(f"{_MOST_WAITING:,} events wait for {self._host}. Further ones are not sent.")
            self._wake.set()

    def _deliver(self) -> None:
        opener, delay = urllib.request.build_opener(_NoRedirects), 0.0
        while not self._closed.wait(delay):
            self._wake.clear()
            if not self._waiting:
                self._wake.wait()
                continue
            try:
                request = urllib.request.Request(self._url, self._waiting[0].encode(), self._headers)
                opener.open(request, timeout=_ANSWER_SECONDS).close()
            except (OSError, HTTPException) as error:
                if not (isinstance(error, HTTPError) and error.code in _FOR_GOOD):
                    if not delay:
                        self._context.say(
                            f"Cannot notify {self._host}: {getattr(error, 'reason', error)}. Trying again."
                        )
                    delay = min(2 * delay or _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)
                    continue
                self._context.say(f"{self._host} refused an event ({error.code}), which is not sent again.")
            self._waiting.popleft()
            delay, self._sent_at = 0.0, time.monotonic()

    def commit(self, patience: float, is_last: bool) -> Cursor:
        began = time.monotonic()
        while is_last and self._waiting and time.monotonic() < max(began, self._sent_at) + patience:
            if self._context.is_stopping() and self._context.state_path:
                break
            time.sleep(WAIT_SECONDS)
        if is_last and self._waiting:
            fate = "The next run sends them." if self._context.state_path else "With --state, a later run would."
            self._context.say(f"{len(self._waiting):,} event(s) have not been sent to {self._host}. {fate}")
        return {"waiting": list(self._waiting.copy())}

    def close(self) -> None:
        self._closed.set()
        self._wake.set()


def _is_plain(text: str) -> bool:
    """Anything else makes http.client raise an error that quotes the text."""
    return text.isascii() and text.isprintable() and " " not in text
