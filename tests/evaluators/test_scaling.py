import numpy as np
import pytest

from discover.evaluators.scaling import quantum, rails

RAMP = 0.025 * np.arange(600) + 0.003 * np.random.default_rng(0).standard_normal(600)


def test_the_steps_of_a_ramp_are_not_its_rounding():
    assert quantum(RAMP.round(5)) == pytest.approx(1e-5)
    assert quantum(RAMP) < 1e-6


def test_a_coarse_sensor_keeps_its_step_however_it_is_printed():
    assert quantum((0.3223 * np.round(RAMP / 0.3223)).round(2)) == pytest.approx(0.32)


@pytest.mark.parametrize(("step", "expected"), [(0.0, 0.8), (0.02, None)])
def test_one_visit_makes_a_rail_only_of_a_sensor_that_repeats_no_other_value(step, expected):
    times = np.linspace(0, 30, 600)
    x = np.exp(-0.1 * times) * np.cos(times) + np.random.default_rng(0).normal(0, 0.002, 600)
    x = np.minimum(step * (x / step).round() if step else x, 0.8)
    assert rails(x, swings=True) == (None, expected)
