"""Accept a machine's present state as healthy, in a saved state or in the running watch that holds it.

A running watch is asked through the file ``STATE.accept``. It claims the request by removing it, and answers in
``STATE.accepted``.
"""

import json
import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from livegp.connectors.eventlist import EventList
from livegp.connectors.protocols import WAIT_SECONDS
from livegp.runtime.settings import MONITOR
from livegp.runtime.state import EVENTS, State, StateFile
from livegp.storage import atomic_write

CLAIM_SECONDS = 30  # a request that is much older was left by a killed asker, and may mean another alarm
_ANSWER_SECONDS = 1800  # learning a thousand sensors again takes minutes


def accept(path: str, key: str | None) -> str | None:
    """Accept the state of machine `key` in the state at `path`. Return the alarm's sentence, or None without one."""
    if (saved := State.read(path)).models.engine != MONITOR:
        raise ValueError(f"{path} watches no machine. Give the --state of livegp watch.")
    try:
        store = StateFile(path)
    except ValueError:
        return _ask(path, key)
    with closing(store):
        if any(map(len, store.recorded(saved))):  # they were judged, and must be judged alike again
            raise ValueError(f"The watch on {path} was killed, with rows still in its journal. Start it, then accept.")
        if not (state := _accept_saved(store.real_path, key)):
            return None
        if os.path.exists(store.companion("undo")):  # the next run may go back to it
            _accept_saved(store.companion("undo"), key)
        _list_ends(state)
        return state.accepted[-1][1].sentence


def _list_ends(state: State) -> None:
    """Bring the list of events up to date now. Its cursor stands, as the next run tells all its sinks."""
    cursor = state.sinks.get(EVENTS, {})
    if state.columns and (mark := cursor.get("mark")) and mark.fits(mark.path):
        with closing(EventList(mark.path, False, state.columns.key, state.columns.is_zoned)) as events:
            events.start([], cursor)
            events.announce(state.accepted_notices())


def _accept_saved(path: str, key: str | None) -> State | None:
    state = State.read(path)
    if event := state.models.monitor(key).accept():
        state.accepted.append((key, event))
        state.save(path)  # in the same generation, so that a journal's cursors still count
    return state if event else None


def _ask(path: str, key: str | None) -> str | None:
    request, reply = (Path(f"{os.path.realpath(path)}.{kind}") for kind in ("accept", "accepted"))
    reply.unlink(missing_ok=True)
    with atomic_write(request) as file:
        file.write(json.dumps(key).encode())
    try:
        _wait(lambda: not request.exists(), CLAIM_SECONDS)
    finally:
        with suppress(FileNotFoundError):
            request.unlink()
            raise ValueError(f"The process that uses {path} is busy, and nothing was accepted. Try again.")
    if not _wait(reply.exists, _ANSWER_SECONDS):
        raise ValueError(f"The watch on {path} took the request, and gave no answer. Check with livegp inspect.")
    answer: dict[str, str | None] = json.loads(reply.read_bytes())
    reply.unlink()
    if "error" in answer:
        raise ValueError(answer["error"])
    return answer["sentence"]


def _wait(is_done: Callable[[], bool], seconds: float) -> bool:
    end = time.monotonic() + seconds
    while not is_done() and time.monotonic() < end:
        time.sleep(WAIT_SECONDS)
    return is_done()


def answer_request(store: StateFile, accept: Callable[[str | None], str | None]) -> None:
    """Pass a waiting request's key to `accept`, and write down what it returns."""
    request = Path(store.companion("accept"))
    try:
        age, text = time.time() - request.stat().st_mtime, request.read_bytes()
        request.unlink()
        if age > 2 * CLAIM_SECONDS:
            return
    except FileNotFoundError:
        return
    try:
        answer = {"sentence": accept(json.loads(text))}
    except ValueError as error:
        answer = {"error": str(error)}
    with atomic_write(store.companion("accepted")) as file:
        file.write(json.dumps(answer).encode())
