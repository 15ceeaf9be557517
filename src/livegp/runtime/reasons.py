"""What a model has found about its inputs, as lines of a summary."""

import math
from datetime import timedelta
from typing import Any

_LEAST_SHARE = 0.01  # below which inputs are only listed
_MOST_NAMED = 12  # of those
_UNITS = ("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)


def input_lines(model: Any, has_time: bool = True) -> list[tuple[str, str]]:
    """The ranking of the inputs, their delays and their gain over time alone, each under its heading."""
    if not hasattr(model, "delays") or not model.scores().rows or not (shares := model.relevance()):
        return []
    delays, gain, unit = model.delays(), model.gain_over_time(), "" if has_time else " rows"
    ranked = [f"{name} {share:.0%}" for name, share in shares.items() if share >= _LEAST_SHARE]
    idle = [str(name) for name, share in shares.items() if share < _LEAST_SHARE]
    idle[_MOST_NAMED:] = [f"{len(idle) - _MOST_NAMED} more"] * (len(idle) > _MOST_NAMED)
    ranking = ", ".join(ranked) + " of the target's variance", f"under {_LEAST_SHARE:.0%}: " + ", ".join(idle)
    late = [
        f"{name}: " + "; also ".join(f"dead time {_span(d, unit)}, lag {_span(lag, unit)}" for d, lag in delays[name])
        for name in shares
        if name in delays
    ]
    return [
        ("Ranking", "; ".join(text for text, names in zip(ranking, (ranked, idle), strict=True) if names)),
        ("Delays", ("\n" + " " * 10).join(late) or "none found"),
        ("Gain", "" if math.isnan(gain) else f"{abs(gain):.0%} {'more' if gain < 0 else 'less'} error than time alone"),
    ]


def _span(span: float | timedelta, unit: str) -> str:
    """A length of time, to about the two digits that are known. Dates get the largest unit of which it is two."""
    if isinstance(span, timedelta):
        seconds = span.total_seconds()
        name, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
        span, unit = seconds / size, f" {name}"
    return f"{span:,.0f}{unit}" if span >= 10 else f"{span:.2g}{unit}" if span else "0"
