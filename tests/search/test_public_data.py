"""Real recordings, with no option but the column."""

import pytest
from support import close, coefficients, find, modules

OSCILLATORS = {
    "cassy_pohl_wheel.csv": None,
    "moku_torsion_ringdown.csv": "Input B (V)",
    "spreadsheet_sphere_in_water.csv": None,
    "tracker_pendulum_chinese_title.csv": "rad",
}


@pytest.fixture
def search(data_dir, tmp_path):
    return lambda name, **options: find(data_dir / name, out=tmp_path / "a.study", **options)


def test_the_encoder_pendulum_is_a_sine_with_a_port_over_all_140_seconds(search, data_dir):
    study = search("lab-exports/arduino_encoder_pendulum.csv", rounds=5)
    assert {"pendulum", "sine"} & set(modules(study))
    assert study.selected.family == "H+port"
    angle = study.dataset.runs[0].observed["angle"]
    forecast = study.selected.simulate(like=data_dir / "lab-exports/arduino_encoder_pendulum.csv")
    assert ((forecast["angle"] - angle) ** 2).mean() < 0.02 * angle.var()


@pytest.mark.parametrize(("name", "column"), OSCILLATORS.items())
def test_ring_downs_are_an_energy_and_a_port(search, name, column):
    study = search(f"lab-exports/{name}", observe=column)
    assert study.selected.family == "H+port"
    assert study.selected.free_run_r2 > 0.97


def test_the_rlc_circuit_has_its_authors_frequency_and_damping(search):
    found = coefficients(search("lab-exports/scope_rlc_ringdown.csv", observe="V_C"), "V_C_dot")
    assert [(-found["V_C"]) ** 0.5, -found["V_C_dot"]] == close([56.98e3, 13.5e3])


def test_lynx_and_hare_follow_lotka_and_volterra(search):
    study = search("lynx-hare/hudson-bay-lynx-hare.csv")
    assert coefficients(study, "Hare") == close({"Hare": 0.55, "Hare*Lynx": -0.028}, 0.2)
    assert coefficients(study, "Lynx") == close({"Lynx": -0.84, "Hare*Lynx": 0.026}, 0.2)
