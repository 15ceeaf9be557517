"""Find the seasons of a series, strongest first."""

from typing import NamedTuple

import numpy as np

from livegp.core.arrays import Array
from livegp.core.dates import DAY, YEAR
from livegp.online.kalman.seasons.spectrum import Spectrum

CALENDAR = (DAY / 24, DAY, 7 * DAY, YEAR)
_MOST_SEASONS, _MOST_LINES = 3, 24
# Evidence, in nats, that a season needs: any period, or one of the calendar's; and the cycles seen of each.
_NEEDED, _NEEDED_CALENDAR, _CYCLES, _CYCLES_CALENDAR = 8.0, 1.0, 2.5, 1.4
_NEEDED_AGAIN = 4.0


class Season(NamedTuple):
    """A period, the relative doubt about it (0 if exact), and the variance of each harmonic that matters."""

    period: float
    doubt: float
    multiples: Array
    variances: Array
    name: str = ""


def find_seasons(
    values: Array,
    step: float,
    named: list[float] | None,
    likely: list[float],
    familiar: list[float],
    known: list[Season],
) -> list[Season]:
    """Return the seasons of evenly spaced `values`, other than those `known` already.

    If periods are `named`, those are returned. Otherwise the exact `likely` ones, the calendar's, and the rough
    `familiar` ones need less evidence than others.
    """
    if len(values) < 24 or values.min() == values.max():
        return []
    spectrum = Spectrum(values)
    found: list[tuple[Season, Array]] = []
    for season in known:
        if season.period < spectrum.count * step:
            spectrum.remove(step / season.period, season.multiples)
    waiting = [period for period in named or [] if period >= 2 * step]
    likely = [period for period in likely if 2 * step <= period <= spectrum.count * step / _CYCLES_CALENDAR]
    familiar = [period for period in familiar if 2 * step <= period <= spectrum.count * step / _CYCLES_CALENDAR]
    for _ in range(_MOST_SEASONS if named is None else len(waiting)):
        period, doubt = (waiting.pop(0), 0.0) if waiting else _strongest(spectrum, step, likely, familiar)
        if not period:
            break
        multiples, variances, odds = spectrum.season_lines(step / period, 1 if named is None else 3)
        spectrum.remove(step / period, multiples)
        others = [season.period for season in known] + [season.period for season, _ in found]
        if named or all(abs(step / period - step / other) * spectrum.count > 1 for other in others):
            found.append((Season(period, doubt, multiples, variances), odds))
    # Each line costs the filter two states, so keep the surest, and each season's best.
    ranked = np.sort(np.concatenate([np.full(_MOST_LINES, -np.inf), *(odds for _, odds in found)]))
    kept = [odds >= min(ranked[-_MOST_LINES], odds.max()) for _, odds in found]
    return [
        s._replace(multiples=s.multiples[k], variances=s.variances[k]) for (s, _), k in zip(found, kept, strict=True)
    ]


def _strongest(spectrum: Spectrum, step: float, likely: list[float], familiar: list[float]) -> tuple[float, float]:
    """Return the period with the most evidence to spare and its doubt, or zeros if none has enough."""
    frequency, doubt, evidence = spectrum.best_season(spectrum.count / _CYCLES)
    known = spectrum.evidence(step / np.array(likely + familiar)) if likely or familiar else np.empty(0)
    margins, again = known[: len(likely)] - _NEEDED_CALENDAR, []
    for period, margin in zip(familiar, known[len(likely) :] - _NEEDED_AGAIN, strict=True):
        if margin > 0:
            refined, unsure = spectrum.refine(step / period)
            again.append((margin, step / refined, unsure))
    _, period, doubt = max(
        (0.0, 0.0, 0.0),
        *again,
        (evidence - _NEEDED - np.log(spectrum.count / 100), step / frequency, doubt),
        *((margin, period, 0.0) for margin, period in zip(margins, likely, strict=True)),
    )
    # A round period within the doubt is the true one.
    for exact in likely:
        if abs(exact - period) < 5 * doubt * period:
            return exact, 0.0
    whole = round(period / step) * step
    return (whole, doubt / 2) if abs(whole - period) < 2 * doubt * period else (period, doubt)
