import numpy as np
import pytest

from discover.worlds.oscillator import oscillator


def position(seed=0, **settings):
    run = oscillator.observe(seed, **settings).runs[0]
    return run.times, run.observed["x"]


def test_a_ring_down_matches_its_closed_form():
    t, x = position(stiffness=4.0, damping=0.3, amplitude=2.0, noise=0.0)
    w = np.sqrt(4 - 0.15**2)
    truth = 2 * np.exp(-0.15 * t) * (np.cos(w * t) + 0.15 / w * np.sin(w * t))
    np.testing.assert_allclose(x, truth, atol=1e-9)


def test_a_drive_settles_on_the_resonance_curve():
    t, x = position(damping=2.0, force=0.5, frequency=1.2, noise=0.0)
    steady = 0.5 * np.exp(1.2j * t) / (2.25 - 1.2**2 + 2.4j)
    np.testing.assert_allclose(x[-100:], steady.real[-100:], atol=1e-9)


def test_the_seed_decides_a_noise_of_the_stated_size():
    clean, (a, b, c) = position(noise=0.0)[1], (position(s, noise=0.05)[1] for s in (1, 1, 2))
    assert np.std(a - clean) == pytest.approx(0.05 * clean.std(), rel=0.1)
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)
