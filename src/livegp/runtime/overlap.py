"""Where a file without times repeats recent rows. Rows are given as their fingerprints' bytes."""

from collections.abc import Iterator

import numpy as np

ROW_BYTES = 8
_TAIL_ROWS = 64


def telling_rows(prints: bytes, evidence: int) -> int:
    """How many leading rows it takes to see `evidence` distinct ones; 0 if there are not so many."""
    firsts = np.sort(np.unique(np.frombuffer(prints, "<u8"), return_index=True)[1])
    return int(firsts[evidence - 1]) + 1 if len(firsts) >= evidence else 0


def overlap(recent: bytes, chunks: Iterator[bytes], evidence: int) -> int:
    """How many leading rows of a file are old: those up to the last rows learned, or a run that starts among them."""
    # The very last row may differ, if it was read while half written.
    tails = [recent[-_TAIL_ROWS * ROW_BYTES : end] for end in (None, -ROW_BYTES)]
    tails = [tail for tail in tails if len(tail) >= (_TAIL_ROWS - 1) * ROW_BYTES and telling_rows(tail, evidence)]
    opening, window, position, through_tail = b"", b"", 0, 0
    for chunk in chunks:
        opening += chunk[: len(recent) - len(opening)]
        window, position = window[-_TAIL_ROWS * ROW_BYTES :] + chunk, position + len(chunk)
        ends = [position - len(window) + window.find(tail) + len(tail) for tail in tails if tail in window]
        if through_tail:  # one more chunk was read, in case it began with that last row
            through_tail = max([through_tail, *(end for end in ends if end == through_tail + ROW_BYTES)])
            break
        through_tail = max(ends, default=0)
    return max(through_tail // ROW_BYTES, _opening_run(recent, opening, evidence))


def _opening_run(recent: bytes, opening: bytes, evidence: int) -> int:
    needle = opening[: telling_rows(opening, evidence) * ROW_BYTES]
    start = recent.find(needle) if needle else -1
    while start >= 0:
        count = min(len(recent) - start, len(opening)) // ROW_BYTES
        same = np.frombuffer(recent, "<u8", count, start) == np.frombuffer(opening, "<u8", count)
        run = count if same.all() else int(same.argmin())
        if run >= min(count - 1, _TAIL_ROWS):
            return run
        start = recent.find(needle, start + 1)
    return 0
