import numpy as np
import pytest

from discover.evaluators.scaling import quantum

RAMP = 0.025 * np.arange(600) + 0.003 * np.random.default_rng(0).standard_normal(600)


def test_the_steps_of_a_ramp_are_not_its_rounding():
    assert quantum(RAMP.round(5)) == pytest.approx(1e-5)
    assert quantum(RAMP) < 1e-6


def test_a_coarse_sensor_keeps_its_step_however_it_is_printed():
    assert quantum((0.3223 * np.round(RAMP / 0.3223)).round(2)) == pytest.approx(0.32)
