"""Open searches on fields and many objects, and what a user then does with the study."""

import numpy as np
import pytest
from field_data import X, bodies, d, pull, ring, wave
from support import find

import discover
from discover import DiscoverError
from discover.audit.seal import unsealed
from discover.dispatch import scorer_of
from discover.grammar.program import Program, Term
from discover.report.page import pictures

RING = {"runs": 3, "samples": 60}


def terms(study):
    """Every term but those that tie a position to its velocity or to an axis."""
    every = study.selected.scored.program.terms
    return {str(term) for term in every if term.module not in ("velocity", "located")}


def constants(study, *keys):
    return [study.selected.scored.fit.values[key] for key in keys]


def fired(study):
    ran = {alarm.name for alarm in study.alarms if alarm.ran}
    assert ran == {"residuals", "identifiability", "drift", "stability", "fit-gap"}
    return {alarm.name for alarm in study.alarms if alarm.fired}


def columns(table, name):
    return table.filter(regex=rf"^{name}\[").to_numpy()


def simulated_r2(study, names):
    table, sealed = study.selected.simulate(), unsealed(study.dataset, study.result.settings.seal)
    runs = [run.take(slice(run.complete.argmax(), None)) for run in sealed.runs]
    kept, shares = np.concatenate([run.complete for run in runs]), []
    for name in names:
        seen = np.concatenate([run.observed[name] for run in runs])[kept]
        seen = seen.reshape(len(seen), -1)
        shares.append(np.mean((columns(table, name)[kept] - seen) ** 2) / seen.var(axis=0).mean())
    return 1 - np.mean(shares)


@pytest.fixture(scope="module")
def cavity():
    return find(discover.sample_world("cavity", RING).data, factor="q", alarms=True)


@pytest.fixture(scope="module")
def water():
    data = discover.sample_world("fluid", {"regime": "driven", "runs": 4, "sites": 32}).data
    return find(data, factor="g", alarms=True)


@pytest.fixture(scope="module")
def string():
    return find(wave(1.5), alarms=True)


def test_the_cavity_is_composed_from_small_terms(cavity):
    true = {"gradient(0)": 1, "square(1)": 1, "electric(2,1)": 1, "magnetic(1,2,0,1)": 1}
    true |= {"poisson()": 1, "rotation(1,2)": 1.5}
    assert (cavity.selected.family, terms(cavity)) == ("H", {*true, "conjugate(1,0)"})
    found = constants(cavity, *(f"{term}/k" for term in true), "kernel/s", "objects/m")
    assert found == pytest.approx([*true.values(), 0.1, 1], rel=0.04)


def test_driven_water_has_a_port_and_a_drive(water):
    assert water.selected.family == "H+port+drive"
    assert "*g*h**2/2" in water.selected.text
    found = constants(water, "carried(0,1)/k", "square(0)/k", "damping(1)/k", "antenna(1,0,1)/sin")
    assert found == pytest.approx([1, 1, 0.5, 0.05], rel=0.01)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_an_exponent_between_the_whole_ones_is_fitted(noise):
    study = find(discover.sample_world("fluid", {"gamma": 2.4, "noise": noise, "runs": 4}).data)
    assert terms(study) == {"flux(0,1,0,0)", "carried(0,1)", "power(0)"}
    assert constants(study, "power(0)/n") == pytest.approx([2.4], rel=0.02)


@pytest.mark.parametrize(
    ("rate", "true"),
    [
        (lambda u: 0.1 * d(u, 2), {"diffusion(0)": 0.1}),
        (lambda u: 0.1 * d(u, 2) - u * d(u), {"diffusion(0)": 0.1, "transport(0,0,0,0)": -1}),
        (
            lambda u: 0.1 * d(u, 2) + u - u**3,
            {"diffusion(0)": 0.1, "linear(0,0,0,0)": 1, "reaction(0,1,1,1)": -1},
        ),
    ],
    ids=["heat", "burgers", "allen-cahn"],
)
def test_laws_with_no_energy(rate, true):
    study = find(ring(lambda t, u: [rate(u)]))
    assert terms(study) == set(true)
    assert constants(study, *(f"{t}/k" for t in true)) == pytest.approx([*true.values()], rel=0.02)


def test_kdv_is_hamiltonian():
    study = find(ring(lambda t, u: [-0.1 * d(u, 3) - d(u * u / 2)]))
    cube, gradient = constants(study, "cube(0)/k", "gradient(0)/k")
    assert (study.selected.family, len(terms(study))) == ("H", 3)
    assert (cube / gradient, abs(gradient)) == pytest.approx((-5, 0.1), rel=0.02)


def test_one_short_run_with_gaps_is_enough():
    data = ring(lambda t, u: [0.1 * d(u, 2) - d(u * u / 2)], runs=1, rows=100, noise=0)
    data["u"][0, np.random.default_rng(2).integers(0, 100, 4), 3] = np.nan
    assert constants(find(data), "diffusion(0)/k") == pytest.approx([0.1], rel=1e-3)


def test_an_antenna_that_was_not_recorded():
    study = find(wave(damping=0.3, drive=lambda t: 0.5 * np.cos(2.7 * t + 1) * np.sin(2 * X)))
    found = constants(study, "antenna(1,1,2)/omega", "damping(1)/k")
    assert found == pytest.approx([2.7, 0.3], rel=0.02)


def test_one_energy_with_a_port_strength_for_each_condition():
    study = find(wave(damping=np.array([[0], [0.5], [0.2]])) | {"batch": [1, 2, 3]})
    found = constants(study, *(f"damping(1)/k@{batch}" for batch in (1, 2, 3)))
    assert found == pytest.approx([0, 0.5, 0.2], abs=0.01)
    with pytest.raises(DiscoverError, match="only for the values of batch it saw"):
        study.selected.simulate(set={"batch": 4})


def test_gravity_between_bodies_of_known_mass():
    m = np.array([1.0, 2.0, 4.0])
    study = find(bodies(lambda r, v: pull(r, -1, m) / m) | {"body": np.arange(3), "m": m})
    assert terms(study) == {"pair_inverse(0)", "times(0,0)*pair_inverse(0)", "inertia(0)"}
    assert constants(study, "pair_inverse(0)/k") == pytest.approx([1], rel=0.02)


def test_a_heavy_body_gets_a_group():
    m = np.array([1.0, 1.0, 4.0])
    study = find(bodies(lambda r, v: pull(r, -1, m) / m))
    assert terms(study) == {"pair_inverse(0)", "member(2,0)", "heavy(0)"}
    assert constants(study, "group(0)/charge", "heavy(0)/mass") == pytest.approx([4, 4], rel=0.05)


@pytest.mark.parametrize(
    ("force", "term"),
    [
        (lambda r, v, q: -1j * q * v, "rotation(2,3)"),
        (lambda r, v, q: -0.5 * pull(r, -1, q), "pair_inverse(0)"),
    ],
)
def test_two_groups_and_an_absent_slot(force, term):
    study = find(bodies(lambda r, v: force(r, v, np.array([1, 1, 2, 2, 0])), count=5))
    assert terms(study) == {term, "member(2,0)", "member(3,0)", "absent(4)"}
    assert constants(study, "group(0)/charge") == pytest.approx([2], rel=0.05)


def test_a_factor_is_learned_from_several_values():
    def trapped(q, **options):
        return bodies(lambda r, v: -1.5j * q[:, None] * v - r, runs=len(q), **options) | {"q": q}

    study = find(trapped(np.array([1, 2, -1, 0.5])))
    assert terms(study) == {"rotation(2,3)", "times(0,0)*rotation(2,3)", "trap(0)", "trap(1)"}
    new = trapped(np.array([-3.0]), noise=0)
    assert np.allclose(columns(study.selected.simulate(new), "r_x"), new["r"][0, ..., 0], atol=0.05)


def test_a_factor_seen_at_one_value_is_refused():
    study = find(bodies(lambda r, v: -1.5j * v) | {"q": 1.0})
    assert len(study.selected.simulate(set={"q": 1}))
    with pytest.raises(DiscoverError, match="q, q² and 1 cannot be told apart"):
        study.selected.simulate(set={"q": -1})


@pytest.mark.parametrize(
    ("world", "changes"),
    [({"q": -1}, {"q": -1}), ({"q": 2}, {"q": 2}), ({"mixed": True}, {"q[1]": -1})],
)
def test_a_declared_factor_predicts_charges_never_seen(cavity, world, changes):
    true = discover.sample_world("cavity", world | {"runs": 1, "samples": 30, "noise": 0}).data
    told = true | {"q": np.ones(2)}
    for asked, right in ((changes, True), ({}, False)):
        vy = columns(cavity.selected.simulate(told, set=asked, given=1), "vy")
        assert np.allclose(vy, true["vy"][0], atol=0.05) == right


def test_a_particle_may_be_inserted(cavity):
    world = {"particles": 3, "runs": 1, "samples": 30, "noise": 0}
    true = discover.sample_world("cavity", world).data
    assert np.allclose(columns(cavity.selected.simulate(true), "vx"), true["vx"][0], atol=0.03)


def test_gravity_may_be_changed(water):
    world = {"regime": "driven", "g": 1.5, "runs": 1, "sites": 32, "noise": 0}
    true = discover.sample_world("fluid", world, seed=1).data
    assert np.allclose(columns(water.selected.simulate(true), "h"), true["h"][0], atol=1e-3)


def test_a_long_rollout_keeps_its_energy(cavity):
    start = discover.sample_world("cavity", {"runs": 1, "samples": 5}).data
    table = cavity.selected.simulate(start, until=15)
    assert table.t.iloc[-1] == 15
    assert np.ptp(table.energy) < 1e-8 * table.energy.mean()


def test_a_port_works_one_way(water):
    calm = discover.sample_world("fluid", {"runs": 1, "sites": 32}).data | {"wind": np.zeros(60)}
    assert (np.diff(water.selected.simulate(calm).energy) < 0).all()
    with pytest.raises(DiscoverError, match="cannot be negative"):
        water.selected.simulate(set={"sigma": -0.5})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"until": 100}, "the inputs end at"),
        ({"until": -1}, "not after the start"),
        ({"set": {"g[0]": 1}}, "--set knows no"),
        ({"initial": {"h": 1}}, "give the start in a file"),
        ({"like": wave()}, "lacks 'h'"),
    ],
)
def test_questions_with_no_answer_get_a_line(water, options, words):
    with pytest.raises(DiscoverError, match=words):
        water.selected.simulate(**options)


def test_right_laws_raise_no_alarm(cavity, water, string):
    assert terms(string) == {"conjugate(0,1)", "gradient(0)", "square(1)"}
    assert fired(cavity) == fired(water) == fired(string) == set()


def test_a_wave_is_found_from_its_height_alone():
    study = find({name: values for name, values in wave(1.5).items() if name != "v"}, alarms=True)
    assert (terms(study), fired(study)) == ({"inertial(0)", "gradient(0)"}, set())
    assert constants(study, "gradient(0)/k") == pytest.approx([2.25], rel=0.01)


def test_motion_that_no_local_law_makes_fires_both_alarms():
    random, t = np.random.default_rng(0), 0.05 * np.arange(200)[:, None]
    u = sum(np.cos(k * X - random.uniform(-9, 9) * t + k) for k in range(1, 8))
    data = {"t": t.ravel(), "x": X, "u": u + 0.01 * random.standard_normal(u.shape)}
    assert fired(find(data, alarms=True, rounds=1)) >= {"residuals", "fit-gap"}


def test_a_medium_that_varies_a_little_raises_an_alarm():
    data = ring(lambda t, u, v: [v, (1 + 0.05 * np.cos(X)) * d(u, 2)], "uv")
    study = find(data, alarms=True, rounds=1)
    assert study.selected.family != "none"
    assert "residuals" in fired(study)


def test_torch_finds_what_numpy_does(string):
    pytest.importorskip("torch")
    study, keys = find(wave(1.5), device="cpu", alarms=True), ("gradient(0)/k", "square(1)/k")
    assert (terms(study), fired(study)) == (terms(string), set())
    assert constants(study, *keys) == pytest.approx(constants(string, *keys), rel=1e-5)
    with pytest.raises(DiscoverError, match="--device abacus cannot be used"):
        find(wave(), device="abacus")


def test_the_report_shows_space_time_and_the_objects(cavity, string, tmp_path):
    first, second = (caption for _, caption in pictures(cavity.selected))
    assert (first[:17], second[:11]) == ("Space runs across", "The objects")
    assert "Space runs across" in string.report(tmp_path / "wave.html").read_text()


@pytest.mark.parametrize(("speed", "confirmed"), [(1.5, True), (1.0, False)])
def test_an_audit_on_new_runs(speed, confirmed):
    study = find(wave(1.5), holdout=0, audit=wave(speed, runs=24, rows=24, seed=1))
    assert (study.audit().verdict == "confirmed") == confirmed, study.audit().reason


def test_an_idle_input_is_not_taken_for_a_drive_on_the_positions():
    study = find(discover.sample_world("cavity", {"regime": "dissipative"}, seed=2).data, seed=2)
    assert study.selected.family == "H+port"


def test_a_port_may_not_mop_up_what_the_grammar_lacks():
    def law(profile):
        data = ring(lambda t, h, u: (-d(u), -0.02 * profile * u - d(h)), "hu", noise=1e-3)
        return find(data, holdout=0.2).selected

    assert law(1).family == "H+port"
    assert "sin(x)*u" in law(1 + 4 * np.sin(X)).text
    assert "port" not in law(1 + 4 * np.random.default_rng(0).normal(size=len(X))).family


def test_friction_acts_on_a_velocity_and_never_on_its_position(cavity):
    scorer, program = scorer_of(cavity.result), cavity.selected.scored.program
    position, velocity = next(term.site for term in program.terms if term.module == "velocity")
    assert scorer.lower(program.edited(add=[Term("friction", (velocity,))])).family == "H+port"
    with pytest.raises(DiscoverError, match="on a position"):
        scorer.lower(program.edited(add=[Term("friction", (position,))]))


def test_the_printed_r2_is_what_simulate_gives(cavity, string):
    for study in (cavity, string):
        names = [channel.name for channel in study.dataset.observed]
        assert study.selected.free_run_r2 == pytest.approx(simulated_r2(study, names), abs=1e-9)


def test_a_field_of_mere_noise_does_not_lower_the_r2():
    data = ring(lambda t, u: [0.3 * d(u, 2)], runs=2)
    data["w"] = 1e-9 * np.random.default_rng(0).standard_normal(data["u"].shape)
    study = find(data, rounds=1)
    assert study.selected.free_run_r2 == pytest.approx(simulated_r2(study, "u"), abs=1e-9)
    assert study.selected.free_run_r2 > 0.99


def test_a_bending_energy_in_a_plane_must_explain_as_much_as_any_derivative():
    u = np.cos(X[:, None] + X) * np.exp(-np.arange(12) / 5)[:, None, None]
    scorer = scorer_of(find({"t": np.arange(12), "x": X, "y": X, "u": u}, rounds=1).result)
    terms = [Term(name, (0,)) for name in ("curvature", "gradient", "square")]
    program = Program((), (Term("inertial", (0,)), *terms))
    bending, taut, plain = (scorer.least_share(program, [term]) for term in terms)
    assert bending == taut > plain
