"""Let a short piece of work finish before Ctrl-C, a timer or a request to stop takes effect."""

# `signal` wraps these two functions in enum lookups, which cost more than learning a row.
from _signal import getsignal, signal  # type: ignore[import-not-found]
from signal import Signals
from threading import current_thread, main_thread
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGBREAK")  # those whose handlers programs raise from
_SIGNALS = [int(Signals[name]) for name in _NAMES if name in Signals.__members__]


class Uninterrupted:
    """A context at whose end, and not before, Python's signal handlers run.

    They run in the main thread, whichever thread the signal reaches, so masking signals would not hold them off.
    """

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._pending: dict[int, Any] = {}
        self._holding = False  # while handlers are exchanged, or if that is cut short, signals pass straight on
        if current_thread() is main_thread():
            for number in _SIGNALS:
                if callable(handler := getsignal(number)):
                    self._handlers[number] = handler
                    signal(number, self._receive)
        self._holding = True

    def _receive(self, number: int, frame: Any) -> None:
        if self._holding:
            self._pending[number] = frame
        else:
            self._handlers[number](number, frame)

    def __exit__(self, *_: object) -> None:
        self._holding = False
        for number, handler in self._handlers.items():
            signal(number, handler)
        for number, frame in self._pending.items():
            self._handlers[number](number, frame)
