"""Each lift on a world that needs it, and on the matched world that does not."""

import functools
import json
from dataclasses import replace

import numpy as np
import pytest
from support import close, find

import discover
from discover.dispatch import language_of, scorer_of
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.program import Term
from discover.present.views import difference
from discover.reading import read_like
from discover.search.gaps import gaps
from discover.search.selection import ladder
from discover.worlds.scales import ising_beta

WORLDS = {
    "stop": {"samples": 300},
    "changed_rig": {"samples": 400, "when": 9.0},
    "triangle": {"samples": 100},
    "population": {"samples": 200},
    "swarm": {"frames": 60, "start": 4, "birth": 1.0, "death": 0.25, "clutter": 0.3},
    "ising": {"spins": 100_000, "chains": 2},
    "running_spring": {"samples": 80},
}
FIXED = {"birth": 0.0, "death": 0.0, "seen": 0.8}


def sample(name, seed=0, **settings):
    return discover.sample_world(name, WORLDS[name] | settings, seed=seed)


@functools.cache
def searched(name, rounds=4, **settings):
    experiment = sample(name, **settings)
    return find(experiment.data, **experiment.options, holdout=0, rounds=rounds)


def constants(study):
    return {parameter.name: parameter for parameter in study.selected.parameters}


def bound(study, name):
    """Of a gap. A lift that was never worth trying has none."""
    return next((gap.lower_nats for gap in study.gaps if gap.name == name), -np.inf)


def test_a_stop_is_a_chart_without_a_gluing_defect():
    study = searched("stop")
    assert study.selected.family == "atlas"
    assert constants(study)["boundary"].value == close(-0.5)
    assert bound(study, "chart gain") > 0 > bound(study, "Γ")


def test_a_chart_is_not_credited_with_an_unproven_term_that_it_carries():
    study = searched("stop")
    (gap,) = (gap for gap in study.gaps if gap.name == "chart gain")
    plain = replace(gap.base, structure_nats=gap.base.structure_nats - gap.nats - 10)
    ranked = [plain, gap.lifted, gap.base]
    scorer = SeriesScorer(language_of(study.result), study.dataset, study.outcome.protocol)
    assert [each.nats for each in gaps(scorer, gap.base, ranked)] == close([-10])


def test_a_changed_rig_keeps_the_damping_that_did_not_change():
    study = searched("changed_rig")
    found = {name: parameter.value for name, parameter in constants(study).items()}
    assert [found[name] for name in ("boundary", "k", "k_2")] == close([9.0, 2.25, 3.0])
    assert "c_2" not in found
    assert bound(study, "chart gain") > 0 > bound(study, "Γ")


def test_an_unchanged_rig_has_one_chart():
    study = searched("changed_rig", stiffness_after=2.25)
    assert study.selected.family == "H+port"
    assert bound(study, "chart gain") < 0


@pytest.mark.parametrize("holonomy", [-1.0, 1.0])
def test_the_gluing_defect_is_positive_only_if_the_loop_fails(holonomy):
    study = searched("triangle", rounds=2, holonomy=holonomy)
    (defect,) = (gap for gap in study.gaps if gap.name == "Γ")
    twisted = holonomy != 1
    assert (defect.nats > 0, defect.lower_nats > 0) == (twisted, twisted)
    assert (study.selected.family == "atlas") == twisted


@pytest.mark.parametrize("name", ["population", "swarm"])
def test_births_and_deaths_are_found(name):
    study, truth = searched(name), {"birth": 5.0, "death": 0.25} | WORLDS[name]
    assert study.selected.family == "sector"
    assert bound(study, "Δ_sec") > 0
    for rate in (constants(study)[event] for event in ("birth", "death")):
        assert abs(rate.value - truth[rate.name]) < 3 * rate.stderr


def test_annihilation_is_a_longer_account_of_a_swarm_than_death():
    study = searched("swarm")
    scorer, own = scorer_of(study.result), study.selected.scored
    pairs = own.program.edited(drop=[Term("death", ())], add=[Term("annihilation", ())])
    rival = scorer.score(pairs, scorer.lower(pairs), [own.fit.values])
    luckier = replace(rival, fit=replace(rival.fit, data_nats=own.fit.data_nats - 2))
    assert ladder(scorer, [luckier, own]) == [own]


def test_a_long_swarm_gives_unbiased_rates_and_honest_errors():
    study = searched("swarm")
    data = sample("swarm", frames=1500, death=0.15).data
    long, own = (
        read_like(data, study.dataset, study.result.settings.columns),
        scorer_of(study.result),
    )
    scorer, program = type(own)(own.language, long, own.protocol), study.selected.scored.program
    scored = scorer.score(program, scorer.lower(program), [study.selected.scored.fit.values])
    values, errors = scored.fit.values, scorer.errors(scored)
    for key, true in {"birth()/k": 1.0, "death()/k": 0.15, "misses()/k": 1 / 9}.items():
        assert abs(values[key] - true) < 3 * errors[key] < 0.3 * true
    # 300 births show 600 components of a velocity, and no more.
    assert errors["inertia()/k"] / values["inertia()/k"] == close((2 * 600) ** -0.5, rel=0.4)


@pytest.mark.parametrize("name", ["population", "swarm"])
def test_a_fixed_number_seen_with_misses_is_no_sector(name):
    study = searched(name, **FIXED)
    assert study.selected.family != "sector"
    assert bound(study, "Δ_sec") < 0


def test_the_decimated_chain_has_its_known_flow():
    study = searched("ising")
    (flow,) = study.selected.flows
    (coupling,) = flow.beta.free_symbols
    sampled = [0.4, 0.8, 1.2, 1.9]
    found = [float(flow.beta.subs(coupling, value)) for value in sampled]
    assert found == close(list(map(ising_beta, sampled)), rel=0.05)
    assert bound(study, "Δ_RG") > 0


def test_a_fixed_point_is_extrapolated_unless_couplings_lie_on_both_sides_of_it():
    scale, random = np.geomspace(1, 30, 15), np.random.default_rng(0)

    def marks(*starts):
        g = np.concatenate([1 + (start - 1) / scale for start in starts])
        table = {"run": np.repeat(starts, 15), "scale": np.tile(scale, 2), "g_error": 0 * g + 1e-3}
        table["g"] = g + 1e-3 * random.standard_normal(len(g))
        (flow,) = find(table, holdout=0, rounds=2).selected.flows
        return [(round(point.value, 1), point.extrapolated) for point in flow.fixed_points]

    assert marks(0.3, 2.0) == [(1.0, False)]
    assert marks(1.6, 2.0) == [(1.0, True)]


def test_no_two_rivals_read_alike():
    study = searched("ising")
    changes = [difference(study.selected, law) for law in (*study.unproven, *study.rivals)]
    assert len(set(changes)) == len(changes) > 5


def test_a_table_predicts_a_scale_that_it_lacks():
    last = searched("ising").selected.simulate(initial={"K": 2.0}, until=18).iloc[-1]
    assert [last["scale"], last["K"]] == close([18, np.arctanh(np.tanh(2.0) ** 18)], rel=0.05)


def test_runs_at_five_scales_predict_a_sixth():
    study = searched("running_spring")
    assert study.selected.family == "scale-flow"
    (flow,) = study.selected.flows
    assert float(flow.beta.subs("k", 1.5)) == close(-0.15 * 1.5**2, rel=0.05)
    assert [point.value for point in flow.fixed_points] == [0]
    far = sample("running_spring", seed=1, scale=300.0, noise=0.0).table
    forecast = study.selected.simulate(like=far, given=10)
    assert np.std(forecast["x"] - far["x"]) < 0.03 * far["x"].std()


@pytest.mark.parametrize(
    ("name", "settings"), [("ising", {"flows": False}), ("running_spring", {"beta": 0.0})]
)
def test_a_constant_coupling_does_not_run(name, settings):
    study = searched(name, rounds=3, **settings)
    assert study.selected.family != "scale-flow"
    assert not study.selected.flows
    assert bound(study, "Δ_RG") < 0


def test_a_gap_is_shown_and_stored(tmp_path):
    study = searched("ising")
    study.save(tmp_path / "ising.study")
    opened = discover.load(tmp_path / "ising.study")
    (gap,) = json.loads(json.dumps(opened.to_json(), allow_nan=False))["gaps"]
    assert (gap["name"], gap["lifted"]) == ("Δ_RG", study.selected.text)
    assert 0 < gap["lower_nats"] < gap["nats"]
    assert f"{gap['lower_nats']:+.1f}" in repr(opened)


@pytest.mark.parametrize(("settings", "name"), [({}, "Δ_sec: "), (FIXED, "-Δ_sec: ")])
def test_a_preregistered_gap_is_audited_on_new_runs(settings, name):
    study = searched("population", **settings)
    fresh = [sample("population", seed, samples=80, **settings).table for seed in range(1, 11)]
    assert "gap" in study.preregister(fresh).text
    (row,) = (each for each in study.audit().comparisons if each.name.startswith(name))
    assert 0 < row.lower < row.upper < 0.3 if settings else row.upper > row.lower > 0.3
    (gap,) = (each for each in study.gaps if each.name == "Δ_sec")
    searched_gain = (
        abs(gap.lifted.fit.data_nats - gap.base.fit.data_nats) / study.outcome.rows_scored
    )
    assert row.lower - 0.05 < searched_gain < row.upper + 0.05 or not settings


def alpha_s(folder):
    """Sixteen rows of Q, the coupling, and its errors down and up."""
    blocks = {"JADE_OPAL_2000_S4300807": "d03-x01-y01", "ALEPH_2004_S5765862": "d52-x01-y01"}
    rows = []
    for name, block in blocks.items():
        text = (folder / f"{name}.yoda").read_text().split(f"/{block}\n", 1)[1].split("END")[0]
        rows += [line.split() for line in text.splitlines() if line[:1].isdigit()]
    columns = np.array(rows, dtype=float).T[[0, 3, 4, 5]]
    return dict(zip(("Q (GeV)", "alpha_s", "error down", "error up"), columns, strict=True))


def test_the_strong_coupling_falls_with_the_energy(data_dir):
    study = find(alpha_s(data_dir / "alpha-s"), holdout=0)
    assert (study.dataset.rows, study.selected.family) == (16, "scale-flow")
    assert study.selected.flows[0].beta.subs("alpha_s", 0.118) < 0
    assert bound(study, "Δ_RG") > 0


def test_a_real_ball_bounces(data_dir, tmp_path):
    path = data_dir / "lab-exports" / "tracker_bouncing_ball.csv"
    study = find(path, observe="y", out=tmp_path / "ball.study", rounds=2)
    assert study.selected.family == "atlas"
    assert 0.5 < constants(study)["restitution"].value < 1
    assert bound(study, "chart gain") > 0 > bound(study, "Γ")


def test_many_ising_chains_are_all_ferromagnetic():
    table = discover.sample_world("ising", {"spins": 2000, "chains": 30}).table
    assert table["K"][table["scale"] == table["scale"].min()].min() > 1
