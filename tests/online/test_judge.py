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


def judged(*parts, level=20.0, std=1.0, gain=0.05, alarm_rate=5e-4, time_alone=True):
    """The judge's answers after a calm start, beside a running mean that obeys them."""
    y = np.concatenate([level + std * noise(100), *map(np.atleast_1d, parts)])
    detector, answers = readings.new_detector(alarm_rate).view(np.recarray)[0], []
    for value in y:
        verdict = readings.judge(detector, value, level, std, time_alone)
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
    return judged([9999.0] * 8, level=9990.0).level > 9995


@proves(WILD_ROWS=math.inf)
def a_sensor_that_saturates_at_nines_is_believed():
    found = judged([99.9] * 8, 20 + noise(50), [99.9] * 2)
    return (found.verdict[:3] == IGNORE).all() and IGNORE not in found.verdict[3:] and found.level > 95


@proves(WILD_FADING=0.0)
def scattered_nines_never_add_up():
    return (judged(np.where(np.arange(400) % 40, 20 + noise(400), 99.9)).verdict[::40] == IGNORE).all()


@proves(ALWAYS_REAL=0.0)
def a_percentage_saturates_from_any_level():
    return judged([99.9] * 8, level=1.0, std=0.1).level > 95


@proves(REAL_REACH=math.inf)
def nines_far_above_a_quantity_stay_a_code():
    return (judged([999.0] * 50).verdict == IGNORE).all() and judged([999.0] * 8, level=200.0).level > 990


@proves(NEVER_REAL=math.inf)
def four_nines_stay_a_code():
    return (judged([9999.0] * 50, level=1013.0).verdict == IGNORE).all()


@proves(_leaps=lambda detector: False)
def a_machine_that_switches_back_is_believed_at_once():
    return judged([0.0] * 30, 22.0).verdict[-1] == SHIFT


@proves(SELDOM_LASTING=0.0)
def spikes_that_looked_like_switches_are_undone_and_soon_held():
    found = judged([0.0] * 30, ([20.0] + [0.0] * 9) * 3).verdict
    return found[[30, 31, 50]].tolist() == [SHIFT, SHIFT, HOLD]


@proves(STEP_CHANGES=0.0)
def a_surprise_among_lively_readings_is_no_switch():
    return judged([28.0] * 30, 20.0).verdict[-1] != SHIFT


def test_beside_inputs_a_switch_awaits_confirmation():
    assert judged([0.0] * 30, 20.0, time_alone=False).verdict[-1] != SHIFT


@proves(ABSURD=math.inf)
def an_absurd_surprise_that_is_believed_is_a_shift():
    return judged(np.repeat([28.0, 20.0] * 4, 30) + noise(240), -2.0).verdict[-1] == SHIFT


def test_the_first_change_of_a_constant_reading_is_learned_and_sets_the_band():
    for rows in 5, 50:
        detector = readings.new_detector(5e-4).view(np.recarray)[0]
        assert [readings.judge(detector, y, 0.0, 1.0) for y in [0.0] * rows + [1e5]][-1] == LEARN
        assert 1e4 < readings.narrowest(detector) <= 5e4


@proves(DOUBTFUL=0.0)
def a_leap_is_not_carried_on_as_a_slope():
    detector = judged([2000.0] * 4).detector
    return readings.plausible(detector, 7e4, 3e4, 0.0) < 2600 and readings.plausible(detector, 7e4, 100.0, 0.0) > 69_000


def test_a_young_stream_that_has_leapt_may_go_as_far_again():
    detector = judged([2000.0] * 4).detector
    assert (
        readings.plausible(detector, 3900.0, 3e4, 0.0) < 2600 < readings.plausible(detector, 3900.0, 3e4, 1.0) == 3900
    )


@proves(LEAP_CHANGES=0.0)
def noise_is_no_leap():
    return readings.plausible(judged(20.0).detector, 40.0, 10.0, 0.0) == 40


@proves(OVERSHOOT=0.0)
def a_stream_that_has_leapt_may_still_rise():
    return readings.plausible(judged([2000.0] * 4).detector, 2100.0, 100.0, 0.0) == 2100


@proves(STUCK_ROWS=0)
def an_impossible_value_that_repeats_is_refused_for_a_while():
    return judged([-127.0] * 60).level > 15 and judged([-127.0] * 120).level < -120


@proves(BURST_ROWS=0)
def a_burst_that_agrees_on_no_level_is_refused():
    return judged(1e4 * 2.0 ** (np.arange(12) % 3)).level < 25


@proves(CHANCE_ALARMS=math.inf)
def bursts_that_keep_coming_are_no_garbage():
    bursts = np.where(np.arange(900) % 30 < 3, 1e4 * 2.0 ** (np.arange(900) % 3), 20 + noise(900))
    return judged(bursts, gain=0.0).alarm[600:].sum() < 4


@proves(AGREEMENT=0.0)
def a_vast_shift_is_no_burst():
    return judged(1e4 + noise(6)).level > 9000


@proves(CUSUM_LIMIT=math.inf)
def four_rows_confirm_a_shift():
    return SHIFT in judged(28 + noise(4)).verdict


@proves(_is_switched=lambda *_: False)
def a_machine_that_stops_at_zero_is_believed_at_the_second_row():
    return judged([0.0] * 3).verdict.tolist() == [HOLD, SHIFT, LEARN] and SHIFT not in judged([60.0] * 3).verdict


@proves(CUSUM_CLIP=math.inf)
def a_lone_spike_is_no_shift():
    return SHIFT not in judged(50.0, 20 + noise(20)).verdict


def test_a_shift_is_measured_from_its_likeliest_start():
    assert judged([21.4, 21.5] * 3, [28.1, 27.9] * 2, gain=0.0).detector.shift_size == pytest.approx(8, abs=0.1)


@proves(LASTING_RATE=0.0)
def surprises_that_usually_last_are_believed():
    return judged(np.repeat([28.0, 20.0] * 4, 30) + noise(240), 12.0).verdict[-1] != HOLD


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
def the_threshold_comes_down_to_small_errors():
    return judged(20 + 0.9 * noise(600), gain=0.0, alarm_rate=0.01).detector.threshold < 2.7


def test_the_threshold_follows_heavy_tails():
    assert judged(20 + 1.4 * noise(1500, 1), gain=0.0, alarm_rate=0.01).alarm[500:].mean() < 0.02


def spikes_do_not_deafen_the_alarm():
    return judged(20 + noise(1200) + 12 * (np.arange(1200) % 30 == 0), 25.0).alarm[-1]


proves(NEAR_MISS=math.inf)(spikes_do_not_deafen_the_alarm)


@proves(SELDOM_LASTING=-1.0)
def lone_spikes_are_no_part_of_a_streams_life():
    return spikes_do_not_deafen_the_alarm()


def switching(rows):
    return 20 + 30 * (np.arange(rows) // 25 % 2) + noise(rows)


@proves(CHANCE_ALARMS=math.inf)
def a_machine_that_keeps_switching_stops_alarming():
    return judged(switching(1000)).alarm[500:].sum() <= 2


@proves(FEWEST_GROSS=0.0)
def a_handful_of_shifts_leave_the_threshold_as_it_was():
    return judged(switching(150)).detector.threshold < 4.5


@proves(FASTEST_FALL=1.0)
def the_alarm_recovers_once_the_switching_is_over():
    return judged(np.repeat([20.0, 50.0] * 30, 5), 20 + noise(1500), alarm_rate=0.01).detector.threshold < 12


@proves(DISCRETE=1.0)
def showers_between_rests_stop_alarming():
    rain = (np.arange(1000) % 25 == 0) * 9.0
    return judged(0.01, rain, level=0.0, gain=0.0).alarm[500:].sum() <= 2


@proves(is_sentinel=lambda value: False)
def a_fault_code_in_an_input_stays_missing():
    return replaced([-999.0] * 200).all()


@proves(CODE_WEIGHT=0.0)
def nines_in_an_input_are_real_once_they_last():
    return replaced([99.9] * 6, 5.0, 99.9).tolist() == [True] * 2 + [False] * 6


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
