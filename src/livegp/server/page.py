"""The report as a live page."""

import re
import tempfile
import threading
import time
from importlib.resources import files
from pathlib import Path

from livegp.runtime.runner import CHORE_SHARE, Runner
from livegp.server.board import Board

POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; connect-src 'self'"

_OWN_POLICY = re.compile(rb'<meta http-equiv="Content-Security-Policy"[^>]*>')  # a file's, which allows no request
_WAITING = (
    b'<!doctype html><html lang="en"><meta charset="utf-8"><title>livegp</title><p>There is nothing to show yet.</p>'
)
_FIRST_SECONDS, _FRESH_SECONDS = 10, 0.5  # a reader's wait for the first drawing, and for one newer than the last


class LivePage:
    """Draws the report only when it is asked for and has changed, and for at most a tenth of the time."""

    def __init__(self, runner: Runner, board: Board) -> None:
        self._runner, self._board, self._lock, self._due = runner, board, threading.Lock(), 0.0
        self._script = (files("livegp.server") / "live.js").read_bytes()
        self._drawing: threading.Thread | None = None
        self._revision, self._page = 0, self._live(_WAITING)

    def html(self) -> bytes:
        """The page as it was last drawn."""
        with self._lock:
            if self._board.revision != self._revision and time.monotonic() >= self._due:
                self._due, self._drawing = float("inf"), threading.Thread(target=self._draw, daemon=True)
                self._drawing.start()
        if self._drawing:
            self._drawing.join(_FRESH_SECONDS if self._revision else _FIRST_SECONDS)
        return self._page

    def _draw(self) -> None:
        began = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(prefix="livegp-") as folder:
                with self._runner.lock:
                    began, revision, has_results = time.monotonic(), self._board.revision, self._runner.state.results
                is_drawn = has_results and self._runner.draw(str(path := Path(folder, "page.html")))
                self._page, self._revision = self._live(path.read_bytes() if is_drawn else _WAITING, revision), revision
        except OSError:
            if not self._runner.context.is_stopping():  # and so has closed its history
                raise
        finally:
            self._due = began + (time.monotonic() - began) / CHORE_SHARE

    def _live(self, page: bytes, revision: int = 0) -> bytes:
        return _OWN_POLICY.sub(b"", page, 1) + b'<script data-revision="%d">%s</script>' % (revision, self._script)
