"""What a user can tell the reader, and the error it raises."""

from dataclasses import dataclass, replace


class TableError(ValueError):
    """A table cannot be read without guessing."""


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for what the reader otherwise settles from the data.

    Attributes
    ----------
    missing
        Further cells that mean "no reading", such as ``"-200"``.
    encoding, delimiter, decimal
        Of a text file. A space as delimiter stands for any run of whitespace.
    date_order
        ``"dmy"``, ``"mdy"`` or ``"ymd"``.
    sheet
        The worksheet's name.
    order_by
        The time's columns, with commas between, which put a folder's files in order.
    """

    missing: tuple[str, ...] = ()
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    order_by: str | None = None

    def adding(self, missing: tuple[str, ...]) -> "ReadOptions":
        """These options, with further cells that mean "no reading"."""
        return replace(self, missing=tuple(dict.fromkeys((*missing, *self.missing))))


def quoted(cell: str) -> str:
    """A user's text as it appears in a message: short, and with control characters escaped."""
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")
