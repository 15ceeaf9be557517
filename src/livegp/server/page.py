"""The report as a live page."""

import os
import re
import tempfile
import threading
import time
from importlib.resources import files
from pathlib import Path

from livegp.runtime.runner import CHORE_SHARE, Runner

POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; connect-src 'self'"

_OWN_POLICY = re.compile(rb'<meta http-equiv="Content-Security-Policy"[^>]*>')  # a file's, which allows no request
_WAITING = b'<!doctype html><html lang="en"><meta charset="utf-8"><title>livegp</title><p>No row has come yet.</p>'
_FRESH_SECONDS = 0.5  # a reader waits this long for a new drawing, and is then given the last


class LivePage:
    """Draws the report only when it is asked for and has changed, and for at most a tenth of the time."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._lock, self._due = runner, threading.Lock(), 0.0
        self._script = (files("livegp.server") / "live.js").read_bytes()
        self._drawing: threading.Thread | None = None
        self._results, self._page = 0, self._live(_WAITING, 0)

    def html(self) -> bytes:
        """The page as it was last drawn."""
        with self._lock:
            if self._runner.state.results != self._results and time.monotonic() >= self._due:
                self._due, self._drawing = float("inf"), threading.Thread(target=self._draw, daemon=True)
                self._drawing.start()
        if self._drawing:
            self._drawing.join(_FRESH_SECONDS if self._results else None)
        return self._page

    def _draw(self) -> None:
        began = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(prefix="livegp-") as folder, self._runner.lock:
                began, results = time.monotonic(), self._runner.state.results
                if self._runner.draw(path := os.path.join(folder, "page.html")):
                    self._page, self._results = self._live(Path(path).read_bytes(), results), results
        finally:
            self._due = began + (time.monotonic() - began) / CHORE_SHARE

    def _live(self, page: bytes, results: int) -> bytes:
        return _OWN_POLICY.sub(b"", page, count=1) + b'<script data-results="%d">%s</script>' % (results, self._script)
