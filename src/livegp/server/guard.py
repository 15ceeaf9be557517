"""Who may ask, from where, and how often."""

import base64
import hmac
import ipaddress
import time
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MOST_REQUESTS = 1000  # in a second from one address: more than one client can make in turn


def is_loopback(host: str | None) -> bool:
    """Whether a host is this machine, by a spelling that no name server can change."""
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


class Guard:
    """Middleware that answers a request itself, before its body is read, unless it is allowed."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self._second, self._counts = 0, Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope, Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        # A page elsewhere can point a name of its own at 127.0.0.1, and then counts as the same origin.
        if not (self._token or is_loopback(_hostname(host))):
            return _no(403, "Ask for localhost or 127.0.0.1. Any other name needs a token in LIVEGP_TOKEN.")
        is_link = (scope["method"], headers.get("sec-fetch-dest")) == ("GET", "document")
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
        if is_foreign or headers.get("origin", f"://{host}").partition("://")[2] != host:
            return _no(403, "A page of another origin cannot use this service.")
        if self._second != (second := int(time.monotonic())):
            self._second, self._counts = second, Counter()
        self._counts[client := (scope.get("client") or [""])[0]] += 1
        if self._counts[client] > MOST_REQUESTS:
            return _no(429, f"Over {MOST_REQUESTS:,} requests in a second. Post rows in batches.", {"Retry-After": "1"})
        if self._token and not hmac.compare_digest(_offered(headers.get("authorization", "")), self._token.encode()):
            advice = "Send 'Authorization: Bearer TOKEN'. In a browser, give any name, and the token as password."
            return _no(401, advice, {"WWW-Authenticate": 'Basic realm="livegp", charset="UTF-8"'})
        return None


def _hostname(host: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname
    return None


def _offered(authorization: str) -> bytes:
    scheme, _, text = authorization.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(text).partition(b":")[2]
    return text.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _no(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)
