"""`suggest`, `add` and `explore`, from Python."""

import numpy as np
import pytest
from support import body, close, coefficients, dataset, find, modules, noisy, scored, scorer_of

import discover
from discover.grammar.modules.runs import varies
from discover.grammar.program import Term
from discover.search.design.benches import SeriesBench
from discover.worlds.oscillator import Oscillator

QUICK = {"alarms": False, "workers": 1, "budget": "1h"}


def swing(amplitude, seed=0):
    spring = Oscillator(quartic=0.02, damping=0.1)
    run = spring.observe(seed, amplitude=amplitude, samples=120, step=0.3, show_drive=False).runs[0]
    return {"t": run.times, "x": run.observed["x"]}


@pytest.fixture(scope="module")
def small():
    return find(swing(0.2))


def test_an_invisible_quartic_asks_for_a_wide_swing(small):
    assert "cubic_spring" not in modules(small)
    found = small.suggest({"x": (0.1, 2)})
    assert found.aim == "structure"
    assert found.context["x"] > 1.5
    assert 0.5 < found.nats < np.log(12)
    assert any("cubic" in rival.change for rival in found.separates)


def test_where_no_rival_differs_it_aims_at_the_constants(small):
    found = small.suggest({"x": (0.02, 0.05)})
    assert (found.aim, found.context, found.separates) == ("constants", {"x": 0.05}, ())


def test_it_says_when_nothing_can_be_learned(small):
    found = small.suggest({"x": (0, 0), "duration": [1]})
    assert found.aim == "nothing"
    assert found.text.startswith("No allowed experiment would tell anything")


def test_limits_and_costs_are_hard_and_leave_the_nats_alone(small):
    fast = small.suggest({"x": [0], "x_dot": (0, 6)}, limit={"x": (-0.5, 0.5)})
    assert 0 < fast.context["x_dot"] / 1.5 < 0.5
    cheap = small.suggest({"x": [0.5, 1, 2]}, cost={"x": 1}, spend=2)
    assert (cheap.context, cheap.cost) == ({"x": 1}, 2)
    assert cheap.nats == pytest.approx(small.suggest({"x": [1]}).nats)
    with pytest.raises(discover.DiscoverError, match="may break a limit"):
        small.suggest({"x": (1, 2)}, limit={"x": (-0.5, 0.5)})


@pytest.mark.parametrize(
    ("vary", "cause"),
    [({}, "name what may change"), ({"y": (0, 1)}, "knows no 'y'"), ({"x": (2, 1)}, "low number")],
)
def test_a_bad_range_is_named(small, vary, cause):
    with pytest.raises(discover.DiscoverError, match=cause):
        small.suggest(vary)


def test_a_block_is_scored_before_it_is_fitted_and_the_seal_is_kept(tmp_path):
    study = discover.run(swing(0.2), out=tmp_path / "a.study", holdout=0.2, **QUICK)
    before = study.to_json()
    study.add(swing(2.0, seed=1), **QUICK)
    study = discover.load(tmp_path / "a.study")
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x**3": -0.02, "x_dot": -0.1}, 0.1)
    assert study.blocks[0]["selected"] == before["selected"]["text"]
    assert study.to_json()["protocol"]["rows_sealed"] == before["protocol"]["rows_sealed"] > 0
    with pytest.raises(discover.DiscoverError):
        study.add(swing(0.2), **QUICK)
    assert len(discover.load(tmp_path / "a.study").blocks) == 1


def test_a_failed_experiment_loses_nothing_and_is_not_repeated(tmp_path):
    failures = []

    def bench(x, seed):
        if failures == [] and x > 1:
            failures.append(x)
            raise RuntimeError("the fuse blew")
        return swing(x, seed)

    out = tmp_path / "bench.study"
    discover.explore(bench, {"x": (0.1, 2.0)}, set={"x": 0.2}, experiments=2, out=out, **QUICK)
    study = discover.load(out)
    first, failed, last = study.explored["steps"]
    assert (first["context"], failed["context"]) == ({"x": 0.2}, {"x": failures[0]})
    assert "the fuse blew" in failed["failure"]
    assert abs(last["context"]["x"] - failures[0]) > 0.1
    assert len(study.dataset.runs) == 2
    assert "cubic_spring" in modules(study)


def test_a_stop_that_only_the_widest_swing_hits_is_a_law_and_no_disturbance():
    settings = {"amplitude": 0.2, "wall": -0.8, "samples": 160}
    study = discover.explore("stop", set=settings, experiments=1, **QUICK)
    edge = next(p.value for p in study.selected.parameters if p.name == "boundary")
    assert edge == pytest.approx(-0.8, rel=0.02)
    assert not study.outcome.protocol.stretches


def test_a_slow_body_is_linked_across_a_long_wait():
    settings = {"sky": 1, "stars": 2, "bodies": 1, "artifacts": 0, "speed": 0.003, "signal": 10}
    for dither, before in ((0, "moving bodies: 0"), (0.5, "moving bodies: 1")):
        study = discover.explore(
            "telescope", set=settings | {"dither": dither}, experiments=1, seed=1, **QUICK
        )
        assert f"{before}, artifacts: 0" in study.explored["steps"][0]["selected"]
        assert "stars: 2, moving bodies: 1, artifacts: 0" in study.selected.text


def test_a_world_keeps_its_declared_bounds():
    with pytest.raises(discover.DiscoverError, match=r"must stay within 0\.05:2"):
        discover.explore("oscillator", {"amplitude": (0.1, 5.0)})


def test_a_rival_is_followed_though_it_lacks_the_selected_laws_scatter():
    t = 0.1 * np.arange(60)
    scorer = scorer_of(dataset(t, noisy(np.cos(1.5 * t))))
    plain = body("spring")
    scattered = plain.edited(add=[varies.at(0, factors=[Term("spring", (0,))])])
    bench = SeriesBench(scorer, scored(scorer, scattered), {"x": 0})
    course = bench.course(scored(scorer, plain), bench.plan({"x": 2.0}))
    assert course.observed["x"] == pytest.approx(2 * np.cos(1.5 * t), abs=0.05)


@pytest.mark.parametrize("seed", [0, 1], ids=["as chance", "as a patch"])
def test_a_running_constant_is_found_after_it_was_first_explained_otherwise(seed):
    settings = {"scale": 1, "samples": 60}
    study = discover.explore("running_spring", set=settings, experiments=2, seed=seed, **QUICK)
    assert modules(study) == ["flow", "sensor_noise", "spring", "viscous"]
