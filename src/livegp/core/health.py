"""A model's diagnostics: signs, each with a verdict and advice in plain words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import isfinite, isnan
from typing import Any


@dataclass(frozen=True)
class Sign:
    """One check of a model.

    Attributes
    ----------
    name
        What was checked.
    value
        What was measured; NaN if there is too little data to tell.
    ok
        The verdict. A sign that cannot be judged yet is not a fault.
    advice
        What the value means and, for a fault, what to do.
    """

    name: str
    value: float
    ok: bool
    advice: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "ok", bool(self.ok))


def _shown(value: float) -> str:
    return format(value, ",.0f" if 100 <= abs(value) < 1e7 else ".3g") if isfinite(value) else "-"


def _verdict(sign: Sign) -> str:
    return "CHECK" if not sign.ok else "n/a" if isnan(sign.value) else "ok"


class Health:
    """The signs of one model. Iterate over them, index them by name, or print them."""

    def __init__(self, signs: Iterable[Sign]) -> None:
        self._signs = {sign.name: sign for sign in signs}

    @property
    def ok(self) -> bool:
        """Whether no sign shows a fault."""
        return all(sign.ok for sign in self)

    def __iter__(self) -> Iterator[Sign]:
        return iter(self._signs.values())

    def __len__(self) -> int:
        return len(self._signs)

    def __contains__(self, name: object) -> bool:
        return name in self._signs

    def __getitem__(self, name: str) -> Sign:
        if name not in self._signs:
            raise KeyError(f"There is no sign {name!r}. The signs are {list(self._signs)}.")
        return self._signs[name]

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Return the signs by name, fit for JSON: a value that is not finite becomes None."""
        return {s.name: {"value": s.value if isfinite(s.value) else None, "ok": s.ok, "advice": s.advice} for s in self}

    def __repr__(self) -> str:
        width = max(map(len, self._signs), default=0)
        return "\n".join(f"{_verdict(s):5}  {s.name:{width}}  {_shown(s.value):>9}  {s.advice}".rstrip() for s in self)
