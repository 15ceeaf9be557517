"""Each rule of the judge of faults, run as plain Python: a stream that comes out right with it, and wrong without."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from livegp.online.faults import constants, inputs, readings
from livegp.online.faults.readings import HOLD, IGNORE, LEARN, SHIFT

RULES = {}


def proves(**switched_off):
    """Register a check that must fail when these constants, or functions of the judge, take other values."""
    return lambda check: RULES.setdefault(check, switched_off) and check


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def judged(*parts, level=20.0, std=1.0, gain=0.05, alarm_rate=5e-4):
    """The judge's answers after a calm start, beside a running mean that obeys them."""
    y = np.concatenate([level + std * noise(100), *map(np.atleast_1d, parts)])
    detector, answers = readings.new_detector(alarm_rate).view(np.recarray)[0], []
    for value in y:
        verdict = readings.judge(detector, value, level, std)
        answers.append((verdict, detector.alarm))
        level += detector.shift_size * (verdict == SHIFT) + gain * (value - level) * (verdict == LEARN)
    verdict, alarm = np.array(answers)[100:].T
    return SimpleNamespace(verdict=verdict, alarm=alarm, detector=detector, level=level)


def replaced(*parts):
    """Which values of one input got a stand-in, after a calm start."""
    ranges, found = inputs.new_ranges(1).view(np.recarray), []
    for value in np.concatenate([5 + noise(100), *map(np.atleast_1d, parts)])[:, None]:
        found.append(inputs.screen(ranges, value, 1.0, np.empty(1), np.empty(1)))
        inputs.track(ranges, value)
    return np.array(found[100:])


@proves(SURPRISE=math.inf)
def a_spike_is_held():
    return judged(30.0).verdict[0] == HOLD


@proves(is_sentinel=lambda value: False)
def a_fault_code_is_never_adopted():
    return (judged([-999.0] * 300).verdict == IGNORE).all()


@proves(is_sentinel=lambda value: False)
def a_fault_code_is_refused_as_the_first_reading():
    return readings.judge(readings.new_detector(5e-4).view(np.recarray)[0], -999.0, 0.0, 100.0) == IGNORE


@proves(FAR=0.0)
def nines_near_the_other_readings_are_a_reading():
    return judged([999.0] * 8, level=990.0).level > 995


@proves(STUCK_ROWS=0)
def an_absurd_value_that_repeats_is_refused_for_a_while():
    return judged([-127.0] * 60).level > 15 and judged([-127.0] * 120).level < -120


@proves(BURST_ROWS=0)
def a_burst_that_agrees_on_no_level_is_refused():
    return judged(1e4 * 2.0 ** (np.arange(12) % 3)).level < 25


@proves(AGREEMENT=0.0)
def a_vast_shift_is_no_burst():
    return judged(1e4 + noise(6)).level > 9000


@proves(CUSUM_LIMIT=math.inf)
def four_rows_confirm_a_shift():
    return SHIFT in judged(28 + noise(4)).verdict


@proves(CUSUM_CLIP=math.inf)
def a_lone_spike_is_no_shift():
    return SHIFT not in judged(50.0, 20 + noise(20)).verdict


def test_a_shift_is_measured_from_its_likeliest_start():
    assert judged([21.4, 21.5] * 3, [28.1, 27.9] * 2, gain=0.0).detector.shift_size == pytest.approx(8, abs=0.1)


@proves(LASTING_RATE=0.0)
def surprises_that_usually_last_are_believed():
    return judged(np.repeat([28.0, 20.0] * 4, 30) + noise(240), 28.0).verdict[-1] != HOLD


@proves(VAST_SQUARE=1e300)
def a_vast_surprise_is_never_believed():
    return judged(np.repeat([28.0, 20.0] * 4, 30) + noise(240), 1e4).verdict[-1] == HOLD


@proves(TROUBLE=math.inf)
def constant_surprises_are_learned():
    return (judged(20 + 6 * (-1.0) ** np.arange(20)).verdict[10:] == LEARN).all()


@proves(ONE_COUNT=0.0)
def one_count_of_a_quantised_reading_is_no_alarm():
    detector, alarms = readings.new_detector(5e-4).view(np.recarray)[0], []
    for row in range(300):
        readings.judge(detector, float(row % 50 == 5), 0.0, 0.05)
        alarms.append(detector.alarm)
    return not any(alarms)


@proves(DISCRETE=1.0)
def the_band_of_quantised_readings_covers_their_flicker():
    detector = readings.new_detector(5e-4).view(np.recarray)[0]
    for value in np.round(0.4 * noise(200)):
        readings.judge(detector, value, 0.0, 0.4)
    return 0.3 < readings.narrowest(detector) <= 0.5


@proves(PACE=0.0)
def the_threshold_follows_heavy_tails():
    return judged(20 + 1.4 * noise(3000, 1), gain=0.0, alarm_rate=0.01).alarm[1500:].mean() < 0.025


@proves(NEAR_MISS=math.inf)
def true_anomalies_do_not_deafen_the_alarm():
    return judged(20 + noise(1200) + 12 * (np.arange(1200) % 30 == 0), 25.0).alarm[-1]


@proves(RESTING_WEIGHT=0.0)
def showers_between_rests_stop_alarming():
    rain = (np.arange(1500) % 25 == 0) * 9.0
    return not judged(0.01, rain, level=0.0, gain=0.0).alarm[1000:].any()


@proves(is_sentinel=lambda value: False)
def a_fault_code_in_an_input_stays_missing():
    return replaced([-999.0] * 200).all()


@proves(WILD_SPANS=math.inf)
def a_wild_input_is_missing():
    return replaced(500.0)[0]


@proves(WILD_ROWS=math.inf)
def wild_inputs_that_persist_are_real():
    return not replaced(500 + noise(8))[-1]


@proves(REPEATED_WILD=1.0)
def one_wild_value_that_repeats_is_doubted_for_longer():
    return replaced([-127.0] * 20).all()


@proves(WILD_FADING=0.0)
def scattered_wild_inputs_never_add_up():
    return replaced(np.where(np.arange(400) % 40, 5.0, 500 + noise(400)))[::40].all()


@proves(STRANGE_SQUARE=math.inf)
def an_input_far_from_the_recent_ones_is_strange():
    ranges = inputs.new_ranges(1).view(np.recarray)
    for value in noise(100)[:, None]:
        inputs.track(ranges, value)
    return [inputs.strangeness(ranges, np.array([x])) for x in (2.0, 8.0)] == [0, 1]


@pytest.mark.parametrize("check", RULES, ids=lambda check: check.__name__)
def test_each_rule_is_needed(check, monkeypatch):
    assert check()
    for name, value in RULES[check].items():
        for module in (constants, inputs, readings):
            if hasattr(module, name):
                monkeypatch.setattr(module, name, value)
    assert not check()
