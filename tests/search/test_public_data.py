"""Real recordings, with no option but the column."""

import numpy as np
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
    study = search("lab-exports/arduino_encoder_pendulum.csv")
    assert "pendulum" in modules(study)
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


def test_a_bouncing_ball_falls_freely_between_impacts(search):
    law = search("lab-exports/tracker_bouncing_ball.csv", observe="y", rounds=4).selected
    found = {parameter.name: parameter.value for parameter in law.parameters}
    assert law.family == "atlas"
    assert [abs(found["g"]), found["restitution"]] == close([9.8, 0.93], 0.1)


def test_the_strong_coupling_falls_with_the_energy(data_dir):
    rows = []
    for paper, block in (("JADE*.yoda", "d03-x01-y01"), ("ALEPH*.yoda", "d52-x01-y01")):
        text = next((data_dir / "alpha-s").glob(paper)).read_text().partition(f"/{block}\n")[2]
        rows += text.partition("---")[2].partition("END")[0].splitlines()
    table = dict(zip(("Q", "alpha", "error"), np.loadtxt(rows, usecols=(0, 3, 4)).T, strict=True))
    study = find(table, holdout=0)
    (flow,), (gap,) = study.selected.flows, study.gaps
    assert (gap.name, gap.lower_nats > 0) == ("Δ_RG", True)
    assert float(flow.beta.subs("alpha", 0.118)) == close(-1.22 * 0.118**2, 0.2)  # at one loop


def test_lynx_and_hare_follow_lotka_and_volterra(search):
    study = search("lynx-hare/hudson-bay-lynx-hare.csv")
    assert coefficients(study, "Hare") == close({"Hare": 0.55, "Hare*Lynx": -0.028}, 0.2)
    assert coefficients(study, "Lynx") == close({"Lynx": -0.84, "Hare*Lynx": 0.026}, 0.2)
