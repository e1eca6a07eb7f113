import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover
from discover import DiscoverError

T, X, Y = 0.1 * np.arange(20), np.arange(32) / 32, np.arange(16) / 16
U = np.cos(2 * np.pi * X - T[:, None])
FIELD = {"t": T, "x": X, "u": U}


def read(arrays, **options):
    return discover.peek(arrays, **options).dataset


def shapes(channels):
    return {channel.name: channel.shape for channel in channels}


def test_a_file_of_runs_with_inputs_and_contexts(tmp_path):
    more = {"u": [U, 2 * U], "wind": np.sin(T), "g": [1, 2], "odd": np.ones((3, 5))}
    np.savez(tmp_path / "a.npz", **FIELD | more)
    reading = discover.peek(tmp_path / "a.npz")
    data = reading.dataset
    assert (shapes(data.observed), shapes(data.inputs)) == ({"u": (32,)}, {"wind": ()})
    assert [run.context["g"] for run in data.runs] == [1, 2]
    assert np.array_equal(data.runs[1].observed["u"], 2 * U)
    assert [role.name for role in reading.roles if role.role == "set aside"] == ["odd"]


def test_time_may_come_last():
    assert np.array_equal(read(FIELD | {"u": U.T}).runs[0].observed["u"], U)


def test_a_field_may_be_an_input():
    data = read(FIELD | {"f": U**2}, input="f")
    assert (shapes(data.observed), shapes(data.inputs)) == ({"u": (32,)}, {"f": (32,)})


@pytest.mark.parametrize("order", ["xy", "yx"])
def test_axes_of_unequal_length_follow_the_array(order):
    u = U[..., None] * np.cos(2 * np.pi * Y)
    data = read(FIELD | {"y": Y, "u": u if order == "xy" else u.swapaxes(1, 2)})
    assert data.observed[0].axes == tuple(order)


def test_a_repeated_last_site_is_left_out():
    closed = {"t": T, "x": np.append(X, 1), "u": np.hstack([U, U[:, :1]])}
    assert np.array_equal(read(closed).runs[0].observed["u"], U)
    assert shapes(read(FIELD | {"u": 0 * U}).observed) == {"u": (32,)}


def test_complex_modes_are_cosine_and_sine_amplitudes():
    modes = np.exp(1j * T[:, None] * [1, 2, 3])
    values = read({"t": T, "k": [1, 2, 3], "a": modes}).runs[0].observed["a"]
    assert np.array_equal(values, np.stack([modes.real, -modes.imag], axis=-1))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.integers(2, 6), st.integers(1, 3))
def test_vectors_of_objects_are_split_by_axis(runs, count, dimensions):
    r = np.random.default_rng(0).standard_normal((runs, len(T), count, dimensions))
    data = read({"t": T, "r": r, "m": np.arange(1.0, count + 1)})
    assert shapes(data.observed) == {f"r_{axis}": (count,) for axis in "xyz"[:dimensions]}
    assert shapes(data.context) == {"m": (count,)}
    assert np.array_equal(data.runs[-1].observed["r_x"], r[-1, ..., 0])


def test_one_missing_value_makes_its_row_a_gap():
    u = U.copy()
    u[4, 7] = np.nan
    assert np.flatnonzero(~read(FIELD | {"u": u}).runs[0].complete).tolist() == [4]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"u": np.cos(3 * X - T[:, None])}, "'u' is not periodic in 'x'"),
        ({"u": np.sin(np.pi * X) * np.exp(-T[:, None])}, "'u' is not periodic in 'x'"),
        ({"x": X**2}, "'x' must rise in even steps"),
        ({"x": X[::-1]}, "'x' must rise in even steps"),
        ({"x": X[::4], "u": U[:, ::4]}, "at least 16 sites"),
        ({"t": T[::-1]}, "does not rise at row 1"),
        ({"u": np.where(X == 0, np.nan, U)}, "0 rows of measurements"),
        ({"k": np.array([1, 2.5, 3.1]), "a": np.ones((20, 3, 2))}, "multiples of one wavenumber"),
    ],
)
def test_bad_arrays_get_one_clear_line(change, words):
    with pytest.raises(DiscoverError, match=words) as caught:
        read(FIELD | change)
    assert "\n" not in str(caught.value)


def test_files_must_share_their_sites():
    assert len(read([FIELD, FIELD]).runs) == 2
    with pytest.raises(DiscoverError, match="source 2 differs"):
        read([FIELD, FIELD | {"x": 2 * X}])


def test_arrays_that_are_only_columns_stay_a_series(tmp_path):
    t, x = 0.1 * np.arange(60), np.linspace(0, 1, 20)
    pair = np.column_stack([np.sin(t), np.cos(2 * t)])
    cases = [
        ({"t": t, "q": pair, "k": np.array([2.25, 0.7])}, None, ["q 1", "q 2"]),
        ({"t": t, "x": x, "h": np.outer(np.sin(t), x + 1)}, "h 1", ["h 1"]),
        ({"t": t, "y": np.sin(t), "q": np.cos(t)[:, None, None] * np.ones((3, 2))}, "y", ["y"]),
    ]
    for arrays, observe, names in cases:
        np.savez(file := tmp_path / f"{len(names)}{observe}.npz", **arrays)
        dataset = discover.peek(file, observe=observe).dataset
        assert (dataset.layout, [c.name for c in dataset.observed]) == ("series", names)


def test_images_that_lack_one_angle_are_no_series():
    arrays = dict(discover.sample_world("telescope", {"frames": 20}).data)
    del arrays["dec"]
    with pytest.raises(discover.DiscoverError, match="dec"):
        discover.peek(arrays)
