import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover
from discover import DiscoverError
from discover.reading import Columns, read_like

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


def test_a_missing_site_is_a_gap_by_itself_and_a_missing_object_takes_its_row():
    u = U.copy()
    u[4, 7] = np.nan
    assert np.array_equal(read(FIELD | {"u": u}).runs[0].observed["u"], u, equal_nan=True)
    objects = read({"t": T, "object": np.arange(32), "u": u})
    assert np.flatnonzero(~objects.runs[0].complete).tolist() == [4]


@pytest.mark.parametrize(
    "sites", [X**2, X[::-1], X[::4], X[[3, 0, 9, 5, 20]]], ids=["uneven", "falling", "few", "mixed"]
)
def test_sites_may_lie_anywhere_and_the_ends_need_not_join(sites):
    data = read({"t": T, "x": sites, "u": np.cos(3 * sites - T[:, None])})
    assert data.axes[0].values == (*sorted(sites),)
    assert np.array_equal(data.runs[0].observed["u"], np.cos(3 * np.sort(sites) - T[:, None]))


@pytest.mark.parametrize(("last", "sites"), [(1.0, 32), (32 / 33, 33)])
def test_a_repeated_last_site_is_recognised_through_noise(last, sites):
    x, t = np.linspace(0, last, 33), 0.1 * np.arange(60)
    u = np.cos(2 * np.pi * x - t[:, None]) + 0.02 * np.random.default_rng(0).normal(size=(60, 33))
    assert shapes(read({"t": t, "x": x, "u": u}).observed) == {"u": (sites,)}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": X.round(1)}, "'x' must hold each site once"),
        ({"t": T[::-1]}, "does not rise at row 1"),
        ({"u": np.nan * U}, "0 rows of measurements"),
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


TRIALS = np.random.default_rng(0).standard_normal((5, len(T), 2)).cumsum(axis=1)


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"t": T, "X": TRIALS}, {}),
        ({"t": T, "X": TRIALS}, {"time": "t", "observe": "X 1,X 2"}),
        ({"t": T, "X": TRIALS}, {"time": "t", "observe": "X"}),
        ({"X": TRIALS}, {"dt": 0.1}),
        ({"t": np.tile(T, (5, 1)), "a": TRIALS[..., 0], "b": TRIALS[..., 1]}, {}),
        ({"t": T, "X": TRIALS.swapaxes(0, 1)}, {"layout": "series"}),
        ({"t": T, "X": TRIALS.swapaxes(1, 2)}, {"layout": "series"}),
    ],
)
def test_an_axis_of_trials_gives_runs_of_a_series(arrays, options):
    data = read(arrays, **options)
    assert data.layout == "series"
    found = [np.column_stack(list(run.observed.values())) for run in data.runs]
    assert np.array_equal(found, TRIALS)
    assert len(read_like(arrays, data, discover.peek(arrays, **options).columns).runs) == 5


def test_trials_may_have_an_input_and_a_setting():
    data = read({"t": T, "X": TRIALS, "u": np.sin(T), "g": np.arange(5.0)}, input="u", context="g")
    assert [run.context["g"] for run in data.runs] == [0, 1, 2, 3, 4]
    assert np.array_equal(data.runs[3].inputs["u"], np.sin(T))


@pytest.mark.parametrize(
    ("more", "options"), [({"object": [0, 1]}, {}), ({"m": [1, 3]}, {}), ({}, {"layout": "fields"})]
)
def test_objects_in_several_runs_stay_objects(more, options):
    data = read({"t": T, "X": TRIALS, **more}, **options)
    assert (data.layout, len(data.runs), shapes(data.observed)) == ("fields", 5, {"X": (2,)})


LONG = pd.DataFrame({"t": np.repeat(T, len(X)), "x": np.tile(X, len(T)).round(3), "u": U.ravel()})


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.sort_values(["x", "t"]),
        LONG.sample(frac=1, random_state=0),
        LONG.assign(index=range(len(LONG)))[["index", "u", "x", "t"]],
        LONG.melt(["t", "x"]),
    ],
    ids=["by time", "by site", "shuffled", "counted", "melted"],
)
def test_a_long_table_on_a_grid_is_a_field(table):
    data = read(table)
    assert (data.layout, data.axes[0].values) == ("fields", pytest.approx(X, abs=1e-3))
    assert np.array_equal(data.runs[0].observed["u"], U)


def test_a_long_field_has_runs_inputs_and_settings():
    both = pd.concat(
        [LONG.assign(g=g, wind=g * np.sin(LONG["t"]), u=g * LONG["u"]) for g in (1, 2)]
    )
    data = read(both)
    assert ([run.context["g"] for run in data.runs], shapes(data.inputs)) == ([1, 2], {"wind": ()})
    assert np.array_equal(data.runs[1].observed["u"], 2 * U)
    assert len(read_like(both[: 3 * len(X)], data, Columns()).runs[0]) == 3


def test_a_long_field_may_have_two_axes():
    u = U[..., None] * np.cos(2 * np.pi * Y)
    t, x, y = (each.ravel() for each in np.meshgrid(T, X, Y, indexing="ij"))
    assert np.array_equal(read({"t": t, "x": x, "y": y, "u": u.ravel()}).runs[0].observed["u"], u)


def test_a_few_sites_or_the_users_word_make_columns():
    few = read(LONG[LONG["x"].isin([0, 0.125, 0.25])], observe="x 0,x 0.125")
    assert np.array_equal(few.runs[0].observed["x 0.125"], U[:, 4])
    assert read(LONG, layout="series", observe="x 0.25").rows == len(T)


def test_a_coarse_position_in_many_runs_is_no_grid():
    x = np.round(8 * np.sin(T + np.arange(60)[:, None])).ravel()
    data = read({"t": np.tile(T, 60), "x": x, "u": np.sin(np.arange(len(x)))})
    assert (data.layout, len(data.runs)) == ("series", 60)


PLACES = np.array([3.0, 8, 13, 18, 28, 43])
SENSED = np.cos(PLACES / 20 - T[:, None])


def wide(headers):
    return pd.DataFrame(SENSED, columns=headers).assign(t=T, power=np.sin(T))


@pytest.mark.parametrize(
    ("pattern", "axis"),
    [
        ("T_{:g}mm", "x (mm)"),
        ("T (z={:g})", "z"),
        ("T {:g} cm (K)", "x (cm)"),
        ("T@{:g}m", "x (m)"),
    ],
)
def test_headers_may_say_where_the_sensors_are(pattern, axis):
    data = read(wide([*map(pattern.format, PLACES)]).iloc[:, ::-1])
    assert (data.axes[0].name, data.axes[0].values) == (axis, (*PLACES,))
    assert np.array_equal(data.runs[0].observed["T"], SENSED)
    assert shapes(data.inputs) == {"power": ()}


def test_the_steady_settings_of_lamps_are_no_field():
    lamps = dict.fromkeys([f"LED_{nm}nm_setpoint" for nm in (395, 457, 500, 523, 595, 623)], 0.1)
    assert read(pd.DataFrame({"t": T, "od": np.exp(T / 9), **lamps})).layout == "series"


def test_numbered_columns_are_a_field_only_with_their_positions():
    table = wide([f"probe_{i}/C" for i in range(6)])
    assert read(table).layout == "series"
    data = read(table, positions=["43 mm,28", "18,13,8,3"])
    assert np.array_equal(data.runs[0].observed["probe"], SENSED[:, ::-1])
    assert data.observed[0].labels[0] == "probe_5/C"
    named = read(wide([*"abcdef"]), observe="a,b,c,d,e,f", positions=PLACES.tolist())
    assert np.array_equal(named.runs[0].observed["u"], SENSED)
    array = read({"t": T, "T": SENSED}, positions=PLACES.tolist())
    assert np.array_equal(array.runs[0].observed["T"], SENSED)


@pytest.mark.parametrize(
    ("positions", "words"),
    [
        ("1,2,3,4,5", "5 places for 7 columns"),
        ("1,2,3,3,4,5", "different places"),
        ("1,2,3,4,5,far", "takes numbers"),
        ("1m,2mm,3,4,5,6", "in one unit"),
    ],
)
def test_bad_positions_get_one_clear_line(positions, words):
    with pytest.raises(DiscoverError, match=words):
        read(wide([*"abcdef"]), positions=positions)


def test_a_long_table_may_have_uneven_sites_replicates_and_missing_rows():
    one = pd.DataFrame({"t": np.repeat(T, 6), "x_mm": np.tile(PLACES, 20), "u": SENSED.ravel()})
    table = pd.concat([one.assign(replicate=1), one.assign(replicate=2).drop([7, 8, 30])])
    data = read(table)
    assert (data.axes[0].values, data.context, len(data.runs)) == ((*PLACES,), (), 2)
    assert np.array_equal(data.runs[0].observed["u"], SENSED)
    assert np.isnan(data.runs[1].observed["u"]).sum() == 3


def test_any_label_tells_replicates_apart_in_any_order_of_rows():
    one = pd.DataFrame({"t": np.repeat(T, 6), "x_mm": np.tile(PLACES, 20), "u": SENSED.ravel()})
    both = pd.concat([one.assign(dish="A"), one.assign(dish="B", u=2 * one["u"])])
    runs = read(both.assign(lamp=1.0 * (both["t"] > 1)).sample(frac=1, random_state=0)).runs
    found = sorted((run.observed["u"] for run in runs), key=np.ptp)
    assert np.array_equal(found, [SENSED, 2 * SENSED])
    assert np.array_equal(runs[0].inputs["lamp"], T > 1)


def test_a_long_table_of_tracks_is_objects_on_request():
    table = pd.DataFrame({"t": np.repeat(T, 3), "particle": [*"abc"] * 20, "x": U[:, :3].ravel()})
    data = read(table, layout="fields")
    assert [axis.kind for axis in data.axes] == ["objects"]
    assert np.array_equal(data.runs[0].observed["x"], U[:, :3])


def test_meshes_give_the_axes_and_their_order():
    x, y = np.meshgrid(Y, 2 * Y)
    u = np.sin(x - T[:, None, None]) * y
    data = read({"t": T, "X": x, "Y": y, "u": u})
    assert data.observed[0].axes == ("X", "Y")
    assert np.array_equal(data.runs[0].observed["u"], u.swapaxes(1, 2))


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC", None])
def test_netcdf_and_xarray_name_their_axes(form, tmp_path):
    xarray = pytest.importorskip("xarray")
    u = np.sin(Y - T[:, None, None]) * Y[:, None]
    u[3, 2, 1] = np.nan
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(20), "h")
    source = xarray.Dataset(
        {"u": (("y", "time", "x"), u.swapaxes(0, 1), {"units": "K"})},
        {"time": times, "x": Y, "y": ("y", 2 * Y, {"units": "m"})},
    )
    if form:
        pytest.importorskip("netCDF4")
        packed = {"dtype": "int16", "scale_factor": 1e-4, "_FillValue": -32768}
        source.to_netcdf(source := tmp_path / "a.nc", format=form, encoding={"u": packed})
    data = read(source if form else source["u"])
    assert data.observed[0].axes == ("x", "y (m)")
    assert (data.time.unit, data.runs[0].times[1]) == (("hours", 1) if form else ("s", 3600))
    assert np.allclose(data.runs[0].observed["u (K)"], u.swapaxes(1, 2), atol=1e-4, equal_nan=True)
