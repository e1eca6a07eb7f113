import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover
from discover.worlds.cavity import MODES, Cavity, bath_steps
from discover.worlds.fluid import Fluid
from discover.worlds.grid import Grid


def stepped(world, steps, span=0.4, seed=0):
    """The start and the end of a stretch of time, in so many steps."""
    sizes = {Cavity: (1,), Grid: (), Fluid: (1, 0.1)}[type(world)]
    start, state = (world.start(np.random.default_rng(seed), *sizes) for _ in range(2))
    for step in range(steps):
        if isinstance(world, Fluid):
            state = world.step(state, step * span / steps, span / steps)
        else:
            world.step(state, span / steps)
    return start, state


@pytest.mark.parametrize(
    ("world", "part", "order"),
    [
        (Cavity(), lambda state: state.e, 6),
        (Fluid(), lambda state: state, 4),
        (Grid((0.5, -0.5), sites=32), lambda state: state.fields, 2),
    ],
)
def test_halving_the_step_shows_the_order(world, part, order):
    coarse, middle, fine = (part(stepped(world, steps)[1]) for steps in (16, 32, 64))
    ratio = np.abs(coarse - middle).max() / np.abs(middle - fine).max()
    assert np.log2(ratio) == pytest.approx(order, abs=0.3)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.floats(-2, 2), min_size=1, max_size=3), st.integers(0, 99))
def test_any_charges_keep_the_energy_and_gauss_law(charges, seed):
    for world, drift in ((Cavity(charges), 1e-6), (Grid(tuple(charges), sites=32), 1e-2)):
        start, end = stepped(world, 40, seed=seed)
        assert world.energy(end) == pytest.approx(world.energy(start), rel=drift)
        assert world.gauss_residual(end) < 1e-10


@pytest.mark.parametrize("gamma", [2, 3])
def test_water_keeps_its_mass_and_energy(gamma):
    water = Fluid(gamma=gamma)
    start, end = stepped(water, 200, span=2.0)
    assert end[0].mean() == pytest.approx(start[0].mean(), abs=1e-12)
    assert water.energy(end) == pytest.approx(water.energy(start), rel=1e-5)


@pytest.mark.parametrize(
    "world", [Cavity(sigma=0.5), Fluid(viscosity=0.5), Grid((0.5,), 0.5, sites=32)]
)
def test_a_port_takes_energy_out(world):
    start, end = stepped(world, 40)
    assert world.energy(end) < 0.95 * world.energy(start)


def test_small_waves_travel_at_the_root_of_gravity():
    water = Fluid(gravity=2.25)
    start = np.array([1 + 1e-5 * np.cos(water.x), 0 * water.x])[:, None]
    height = water.record(start, 2, 1.0)[0, 0, -1]
    assert (height[0] - 1) / 1e-5 == pytest.approx(np.cos(1.5), abs=1e-3)


def test_a_charge_on_the_grid_hardly_pushes_itself():
    box = Grid((1.0,))
    state = box.start(np.random.default_rng(0), amplitude=0.0)
    assert np.abs(box.gathered(state)).max() < 0.005 * np.abs(state.fields).max()


def test_the_bath_shares_out_its_temperature():
    random = np.random.default_rng(0)
    state = Cavity().start(random, 200, amplitude=0.0)
    bath_steps(state, random, 2.0, 0.5, 0.02, 300)
    for modes in (state.e, MODES * state.a):
        assert np.mean(np.abs(modes) ** 2) / 2 == pytest.approx(0.5, rel=0.06)


@pytest.mark.parametrize("name", ["cavity", "fluid", "grid", "bath"])
def test_a_sample_is_seeded_and_read_back_as_fields(name, tmp_path):
    first, again = (discover.sample_world(name, {"runs": 2, "samples": 8}, seed=3) for _ in "12")
    assert all(np.array_equal(first.data[key], again.data[key]) for key in first.data)
    first.save(tmp_path / "sample.npz")
    dataset = discover.peek(tmp_path / "sample.npz").dataset
    assert (dataset.layout, [len(run) for run in dataset.runs]) == ("fields", [8, 8])


@pytest.mark.parametrize("name", ["cavity", "fluid", "grid", "bath"])
def test_a_world_refuses_to_make_no_runs(name):
    with pytest.raises(discover.DiscoverError, match="it needs a run"):
        discover.sample_world(name, {"runs": 0})
