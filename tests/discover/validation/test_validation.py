"""`validate`, bands and plots, against data that scipy made."""

import lzma
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.signal import lfilter
from support import TIMES, find, swing

import discover

T, NOISE = TIMES[:300], 0.02
STORED = Path(__file__).parents[1] / "stored" / "format-2"


def record(seed, start=(1.0, 0.0), k=2.25):
    noise = NOISE * np.random.default_rng(seed).standard_normal(len(T))
    return {"t": T, "x": swing(T, k, start=start)[0] + noise}


def shaken(seed):
    """An Ornstein-Uhlenbeck process about 0, of rate 1 and stationary deviation 1."""
    keep, kicks = np.exp(-0.1), np.random.default_rng(seed).standard_normal(700)
    return {
        "t": 0.1 * np.arange(600),
        "x": lfilter([(1 - keep**2) ** 0.5], [1, -keep], kicks)[100:],
    }


def stored(name, folder):
    path = folder / f"{name}.study"
    path.write_bytes(lzma.decompress((STORED / f"{name}.study.xz").read_bytes()))
    return discover.load(path)


@pytest.fixture(scope="module")
def study():
    return find(record(0), rounds=2)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(5, 200), st.floats(2.0, 2.5))
def test_the_figures_are_those_of_simulate_after_the_given_rows(study, rows, k):
    data = record(1, k=k)
    table = study.selected.simulate(data, given=rows, bands=True)[rows:]
    x, miss = data["x"][rows:], data["x"][rows:] - table["x"]
    share = np.mean(miss**2) / x.var()
    assert study.validate(data, given=rows).to_json()["columns"]["x"] == pytest.approx({
        "rms": np.sqrt(np.mean(miss**2)), "r2": 1 - share, "fit_percent": 100 * (1 - share**0.5),
        "coverage": np.mean((table["x_low"] <= x) & (x <= table["x_high"])), "values": len(x),
    })  # fmt: skip


@pytest.mark.parametrize("rows", [5, 50])
def test_the_band_covers_new_runs_however_few_rows_give_the_start(study, rows):
    starts = np.random.default_rng(0).normal(size=(60, 2))
    found = study.validate([record(n + 1, start) for n, start in enumerate(starts)], given=rows)
    assert 0.92 < found.columns["x"].coverage < 0.98


def test_the_band_holds_process_noise():
    """One record fixes the noise only to a tenth, so the coverage is that of several searches."""
    studies = [find(shaken(n), rounds=2, require="x' = -a*x") for n in range(4)]
    new = [*map(shaken, range(4, 14))]
    assert 0.92 < np.mean([study.validate(new).columns["x"].coverage for study in studies]) < 0.98
    table = studies[0].selected.simulate(initial={"x": 0}, until=8, bands=True)
    expected = 1.96 * np.sqrt(1 - np.exp(-2 * table["t"][3:]))
    assert (table["x_high"] - table["x"])[3:].tolist() == pytest.approx(expected.tolist(), rel=0.2)


def test_another_system_is_outside_the_band_and_the_studys_own_data_are_named(study):
    other = study.validate(record(1, k=2.6))
    assert other.columns["x"].coverage < 0.5
    assert "misses these data by more" in other.text
    assert "flatters" not in other.text
    assert "flatters" in study.validate(record(0)).text
    assert "misses these data" not in study.validate(record(1)).text


def test_gaps_are_not_counted_and_nothing_to_count_is_refused(study):
    data = record(1)
    data["x"][100:150] = np.nan
    assert study.validate(data).columns["x"].values == 200
    with pytest.raises(discover.DiscoverError, match="lower --given"):
        study.validate(data, given=300)
    assert study.validate({name: x[:20] for name, x in data.items()}).columns["x"].values == 10


def test_a_run_that_diverges_keeps_its_band_up_to_there(study):
    with pytest.raises(discover.Diverged) as caught:
        study.selected.simulate(set={"k": -30}, bands=True)
    table = caught.value.partial
    assert len(table) > 10
    assert (table["x_low"] < table["x_high"])[:10].all()


def test_a_field_has_a_band_at_every_site(tmp_path):
    study = stored("fields", tmp_path)
    found = study.validate(study.dataset)
    assert found.columns.keys() == {"h", "u"}
    assert all(each.r2 > 0.99 and 0.9 < each.coverage < 0.99 for each in found.columns.values())
    table = study.selected.simulate(bands=True)
    assert (table["h[3]_low"] <= table["h[3]"]).all()
    assert (table["h[3]"] < table["h[3]_high"])[1:].all()
    assert isinstance(study.plot(), Figure)


@pytest.mark.parametrize("name", ["counts", "words"])
def test_a_law_of_chances_gets_a_log_loss(name, tmp_path):
    study = stored(name, tmp_path)
    loss = study.validate(study.dataset).log_loss
    assert loss.new < loss.no_law
    with pytest.raises(discover.DiscoverError, match="leave out --bands"):
        study.selected.simulate(bands=True)


def test_plots_hold_the_data_and_replace_no_file(study, tmp_path):
    data, path = record(1), tmp_path / "check.png"
    dots = study.validate(data).plot(path).axes[0].lines[0]
    assert dots.get_ydata() == pytest.approx(data["x"])
    assert path.read_bytes().startswith(b"\x89PNG")
    assert study.plot().axes[0].lines[0].get_ydata() == pytest.approx(record(0)["x"])
    assert study.plot("phase")._repr_png_().startswith(b"\x89PNG")
    for arguments, message in [
        ({"out": path}, "exists"),
        ({"out": tmp_path / "a.txt"}, "must end"),
        ({"kind": "pie"}, "phase"),
    ]:  # fmt: skip
        with pytest.raises(discover.DiscoverError, match=message):
            study.plot(**arguments)
