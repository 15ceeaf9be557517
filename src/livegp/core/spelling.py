"""Help with misspelt names."""

import difflib
import unicodedata
from collections.abc import Collection

MOST_LABELS = 32  # of a streaming model's text input. Each costs a length scale; later ones count as missing


def fold(name: str) -> str:
    """A form in which letter case, spacing and Unicode spelling make no difference."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def nearest(name: str, known: Collection[str]) -> str:
    """A sentence that suggests the nearest of the `known` names, or else lists them."""
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(sorted(known))}."
