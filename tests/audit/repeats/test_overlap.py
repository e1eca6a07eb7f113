"""Copies are told from independent runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter, savgol_filter

import discover
from discover.audit.repeats.overlap import repeated_runs, shared_runs
from discover.evaluators.dataset import Run

quick = settings(max_examples=40, derandomize=True, deadline=None)
SAVED = {
    "exactly": lambda x: x,
    "single": lambda x: x.astype(np.float32).astype(float),
    "4 digits": lambda x: np.array([float(f"{value:.4g}") for value in x]),
    "3 decimals": lambda x: x.round(3),
    "2 decimals": lambda x: x.round(2),
}


def swing(seed, rows=800, noise=0.007, amplitude=1.0):
    t = 0.05 * np.arange(rows)
    x = amplitude * np.exp(-0.02 * t) * np.cos(1.5 * t)
    return Run(t, {"x": x + noise * np.random.default_rng(seed).standard_normal(rows)})


def saved(run, way):
    return Run(run.times - run.times[0], {"x": SAVED[way](run.observed["x"])})


@quick
@given(st.integers(0, 700), st.integers(40, 800), st.sampled_from(list(SAVED)), st.integers(1, 2))
def test_any_part_of_a_run_is_recognised_however_it_was_saved(first, length, way, stride):
    old = swing(0)
    copy = saved(old.take(slice(first, first + length, stride)), way)
    assert shared_runs([copy], [swing(1), old]) == (0, 1)
    assert shared_runs([old], [copy]) == (0, 0)


def test_a_copied_stretch_inside_new_data_is_recognised():
    old, new = swing(0), swing(1)
    new.observed["x"][300:340] = old.observed["x"][500:540]
    assert shared_runs([swing(2), new], [old]) == (1, 0)


@quick
@given(st.integers(1, 999), st.sampled_from(list(SAVED)), st.sampled_from([20, 100, 800]))
def test_a_repeat_of_the_experiment_is_new_data(seed, way, rows):
    assert shared_runs([saved(swing(seed, rows), way)], [swing(0)]) is None


def test_a_shared_rest_and_a_coarse_encoder_are_no_overlap():
    def encoder(amplitude):
        counts = np.round(60 * swing(0, noise=0, amplitude=amplitude).observed["x"])
        return Run(0.05 * np.arange(1400), {"x": np.pad(counts, 300)})

    assert shared_runs([encoder(1.0)], [encoder(1.01)]) is None
    assert shared_runs([encoder(1.0)], [encoder(1.0)]) == (0, 0)


def test_one_channel_that_every_run_shares_is_no_overlap():
    def driven(seed):
        return replace(swing(seed), observed={**swing(seed).observed, "u": swing(9).observed["x"]})

    assert shared_runs([driven(0)], [driven(1)]) is None
    assert shared_runs([driven(0)], [driven(0)]) == (0, 0)


def test_copies_among_the_new_runs_are_found():
    runs = [swing(seed) for seed in range(5)]
    assert repeated_runs(runs) is None
    assert sorted(repeated_runs([*runs, saved(runs[2], "3 decimals")])) == [2, 5]
    assert repeated_runs([swing(0)] * 10)


FILTERS = {
    "none": lambda x: x,
    "moving average": lambda x: pd.Series(x).rolling(7).mean().to_numpy(),
    "Savitzky-Golay": lambda x: savgol_filter(x, 21, 3),
    "Gaussian": lambda x: gaussian_filter1d(x, 2),
    "exponential": lambda x: pd.Series(x).ewm(alpha=0.2).mean().to_numpy(),
}
T = 0.05 * np.arange(400)
PRBS = np.repeat(np.random.default_rng(0).choice([-1.0, 1.0], 200), 2)


def of(x, u=None, **context):
    return Run(0.05 * np.arange(len(x)), {"x": x}, {} if u is None else {"u": u}, context=context)


def lag(u, start=0.0):
    return lfilter([0, 0.2], [1, -0.8], u, zi=[start])[0]


def coarse(seed):
    """A sensor whose steps are ten times its noise."""
    steps = 30 * swing(0, noise=0).observed["x"][:400].repeat(2)
    steps = gaussian_filter1d(steps, 4) + 0.1 * np.random.default_rng(seed).standard_normal(800)
    return of(0.32 * steps.round())


@settings(quick, max_examples=25)
@given(
    st.integers(0, 999), st.sampled_from(list(FILTERS)), st.sampled_from([1, -1, 1.01, 1000]),
    st.sampled_from([0, 273.15]), st.integers(0, 300), st.booleans(),
)  # fmt: skip
def test_an_altered_copy_is_a_repeat_and_another_run_altered_alike_is_not(
    seed, way, gain, offset, first, is_coarse
):
    def altered(run):
        values = (gain * FILTERS[way](run.observed["x"]) + offset).round(5)
        return Run(60 * run.times + 1e6, {"x": values}).take(slice(first, None))

    old, other = map(coarse if is_coarse else swing, (seed, seed + 1))
    assert repeated_runs([altered(old), other, old]) == (2, 0)
    assert repeated_runs([altered(other), old]) is None


def test_a_copy_that_is_rounded_far_above_its_noise_is_a_repeat():
    rounded = [of((2 * swing(seed).observed["x"]).round(1)) for seed in (0, 1)]
    assert shared_runs(rounded, [swing(0)]) == (0, 0)
    assert shared_runs(rounded[1:], [swing(0)]) is None


def test_a_copy_with_a_value_corrected_is_a_repeat():
    edited = swing(0)
    edited.observed["x"][[30, 410]] = 0
    assert repeated_runs([swing(0), edited]) == (1, 0)


HONEST = {
    "amplitudes": [of(a * np.exp(-0.1 * T) * np.cos(3 * T)) for a in (1, 2, -1)],
    "amplitudes at uneven times": [
        Run(t, {"x": a * np.cos(t)}) for t in [np.cumsum(0.2 + PRBS / 6)] for a in (1, 2)
    ],
    "a setting with no effect": [of(np.cos(T), mass=mass) for mass in (1, 2)],
    "gains under one input": [of(a * lag(PRBS), PRBS) for a in (1, 2)],
    "starts under an unrecorded input": [of(lag(PRBS, start)) for start in (0, 1)],
    "the same first rows": [of(lag(PRBS * np.where(T > 12, a, 1))) for a in (1, 2)],
    "saturation": [of((a * swing(0, noise=0).observed["x"]).clip(-1, 1)) for a in (2, 3)],
    "a rest with a blip": [
        of(np.concatenate([np.cos(k * T), np.eye(40)[20] / k, np.sin(k * T)])[k:]) for k in (2, 3)
    ],
    "hum and an unrecorded input": [
        of(lag(PRBS) + np.sin(40 * T) + noise)
        for noise in np.random.default_rng(1).normal(0, 1e-3, (2, 400))
    ],
    "short runs of a coarse sensor": [
        of(0.32 * np.round(np.arange(12) + noise))
        for noise in np.random.default_rng(1).normal(0, 0.2, (50, 12))
    ],
    "rare counts": [of(1.0 * x) for x in np.random.default_rng(1).poisson(0.05, (8, 100))],
}


@pytest.mark.parametrize("decimals", [3, 15])
@pytest.mark.parametrize("name", HONEST)
def test_runs_that_share_only_a_signal_are_no_repeats(name, decimals):
    runs = [replace(r, observed={"x": r.observed["x"].round(decimals)}) for r in HONEST[name]]
    assert repeated_runs(runs) is None


def test_the_same_simulation_twice_is_a_repeat():
    assert repeated_runs([of(np.cos(T)), of(2 * np.cos(T)), of(np.cos(T[:100]))]) == (2, 0)


def test_a_copy_of_a_field_or_of_symbols_is_a_repeat():
    random = np.random.default_rng(0)
    for values in (random.standard_normal((3, 10, 8, 8)), 1.0 * random.integers(2, size=(3, 500))):
        runs = [*map(of, values)]
        assert repeated_runs(runs) is None
        assert repeated_runs([*runs, runs[1]]) == (3, 1)


def test_real_heater_runs_are_independent_and_their_copies_are_not(data_dir):
    files = sorted((data_dir / "tclab").glob("*.csv"))
    runs = discover.peek(files, observe="T1", input="Q1").dataset.runs
    assert repeated_runs(runs) is None
    for alter in (np.negative, np.round, FILTERS["Gaussian"]):
        copy = replace(runs[7], observed={"T1": alter(runs[7].observed["T1"])})
        assert shared_runs([copy], runs[6:9]) == (0, 1)


def test_run_names_the_file_that_repeats_another_and_leaves_no_study(tmp_path):
    table = pd.DataFrame({"t": swing(0).times, "x": swing(0).observed["x"]})
    table.to_csv(tmp_path / "first.csv", index=False)
    table.assign(x=2.54 * table["x"]).to_csv(tmp_path / "second.csv", index=False)
    with pytest.raises(discover.DiscoverError, match=r"second\.csv overlaps \S*first\.csv"):
        discover.run([tmp_path / "first.csv", tmp_path / "second.csv"], out=tmp_path / "a.study")
    assert not list(tmp_path.glob("*.study*"))


def test_a_repeat_inside_one_table_is_left_out_and_changes_nothing():
    table = pd.DataFrame({"t": swing(0).times, "x": swing(0).observed["x"]})
    options = {"rounds": 1, "alarms": False, "workers": 1, "budget": "1h"}
    twice = discover.run(pd.concat([table, table.assign(x=2.54 * table["x"])]), **options)
    once = discover.run(table, **options)
    assert "run 2 repeats run 1" in " ".join(twice.to_json()["data"]["notes"])
    assert twice.result.settings.seal == once.result.settings.seal
    assert twice.selected.parameters == once.selected.parameters
