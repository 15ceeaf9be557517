"""From what the user names as a source to the tables that it gives."""

import os
import stat
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial

from livegp.connectors.address import Address, is_mqtt
from livegp.connectors.files import Tick, pipe_chunks, rotating_files
from livegp.runtime.state import State
from livegp.tables import ReadOptions, Table, open_table
from livegp.tables.jsonlines import read_objects
from livegp.tables.opening import read_text


def open_source(
    source: str,
    options: ReadOptions,
    wanted: Sequence[str],
    follow: bool,
    state: State,
    session: str | None,
    tick: Tick,
    say: Callable[[str], None],
) -> Generator[Table, None, None]:
    """Yield one table or, when following a file, a new one after each rotation.

    `session` is the state's path, by which an MQTT broker knows this run again.
    """
    if is_mqtt(source):
        from livegp.connectors.mqtt import Subscriber

        address = Address.parse(source)
        with closing(Subscriber(address, session, say)) as subscriber:
            yield Table(str(address), read_objects(subscriber.batches(tick)), options, is_live=True, is_midstream=True)
    elif _is_pipe(source):
        with open(sys.stdin.fileno() if source == "-" else source, "rb", buffering=0, closefd=source != "-") as pipe:
            contents = read_text(pipe_chunks(pipe.fileno(), tick), options, wanted, state.header)
            yield Table("standard input" if source == "-" else source, contents, options, is_live=True)
    elif follow and source != "-":
        results = state.results.path if state.results else None
        for file, chunks in rotating_files(source, state.inode, state.generation, results, tick):
            contents = read_text(chunks, options, wanted, state.header)
            reopen = partial(open_table, file.name, options, wanted, state.header)
            table = Table(file.name, contents, options, reopen, is_live=True)
            table.inode = os.fstat(file.fileno()).st_ino
            yield table
    else:
        with open_table(source, options, wanted, state.header) as table:
            yield table


def _is_pipe(source: str) -> bool:
    mode = os.stat(sys.stdin.fileno() if source == "-" else source).st_mode
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
