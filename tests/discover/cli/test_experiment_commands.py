"""The commands that plan experiments and weigh laws, and the functions behind the last two."""

import json
import math
import sys

import numpy as np
import pandas as pd
import pytest
from support import TIMES, find, noisy, swing

import discover
from discover import DiscoverError
from discover.cli import main

QUICK = ("--budget", "1h", "--workers", "1", "--no-alarms")
ENVELOPE = {"kind": "envelope", "window": 2.1}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "swing.study"
    return find({"t": TIMES, "x": noisy(swing()[0])}, out=path)


@pytest.fixture
def call(monkeypatch, capsys, study, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "swing.study").write_bytes(study.path.read_bytes())

    def call(line, *more):
        monkeypatch.setattr(sys, "argv", ["discover", *line.split(), *more])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0, *capsys.readouterr()

    return call


def test_suggest_keeps_its_ranges_and_draws(call, tmp_path):
    line = "suggest swing.study --vary x=0.5:4 duration=5,10 --limit x=-2:2 --plot next.png --json"
    found = json.loads(call(line)[1])
    assert 0.5 <= found["context"]["x"] < 2
    assert found["context"]["duration"] in (5, 10)
    assert (tmp_path / found["plot"]).read_bytes().startswith(b"\x89PNG")


def test_add_takes_new_data_once(call):
    x = noisy(swing(TIMES[:150], start=(0.3, 1))[0], seed=1)
    pd.DataFrame({"t": TIMES[:150], "x": x}).to_csv("next.csv", index=False)
    assert "Last added: 150 rows" in call("add swing.study next.csv --rounds 1", *QUICK)[1]
    assert "overlaps" in call("add swing.study next.csv", *QUICK)[2]


def test_explore_tells_its_steps_and_leaves_a_study(call):
    line = "explore sequence --set process=coin --set samples=200 --experiments 1 --json"
    code, out, err = call(line, *QUICK)
    assert (code, len(err.splitlines())) == (0, 2)
    assert json.loads(out)["selected"]["family"] == "machine"
    assert discover.load("sequence.study").dataset.rows == 400


def test_measurable_and_weigh_print(call, tmp_path):
    assert call("measurable swing.study --vary x=0 x_dot=0")[1].startswith(
        "No longer measurable: k, c"
    )
    (tmp_path / "care.toml").write_text('\ufeff[[channel]]\nkind = "identity"\n')
    assert "the selected program" in call("weigh swing.study care.toml")[1]
    assert json.loads(call("weigh swing.study care.toml --json")[1])["is_selected"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("suggest swing.study", "name what may change"),
        ("suggest swing.study --vary x=a:b", "two numbers"),
        ("suggest swing.study --vary x=1:2:3", "two numbers"),
        ("suggest swing.study --vary x=0:1 --limit x=3", "--limit takes NAME=LO:HI"),
        ("measurable swing.study --vary y=0:1", "knows no 'y'"),
        ("add swing.study missing.csv", "cannot open missing.csv"),
        ("explore nowhere", "there is no world"),
        ("explore oscillator --vary amplitude=0:100", "must stay within"),
        ("weigh swing.study missing.toml", "cannot open missing.toml"),
        ("weigh swing.study swing.study", "is not TOML"),
        ("mcp nowhere", "there is no folder"),
    ],
)
def test_a_mistake_gets_one_line(call, line, message):
    code, out, err = call(line)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_a_wide_set_up_measures_everything(study):
    access = study.measurable({"x": (0, 1)})
    assert access.dead == []
    assert all(each.context["x"] > 0.9 for each in access.attributes)


def test_a_small_short_swing_loses_the_damping_first(study):
    assert study.measurable({"x": (0, 0.01), "duration": (1, 2)}).dead == ["c"]


def test_information_has_its_closed_form(study):
    values = {each.name: each.value for each in study.selected.parameters}
    k, c, noise = values["k"], values["c"], values["noise"]
    slope = (swing(k=k + 1e-6, c=c)[0] - swing(k=k, c=c)[0]) / 1e-6
    starts = np.column_stack([swing(k=k, c=c, start=start)[0] for start in np.eye(2)])
    beyond_the_start = np.linalg.lstsq(starts, slope)[1][0]
    spring, _ = study.measurable({"x": 1, "x_dot": 0}).attributes
    assert spring.information == pytest.approx(beyond_the_start / noise**2, rel=0.05)


def test_the_sketch_of_an_envelope_decays_in_spite_of_the_sealed_stretches(study):
    found = study.weigh([ENVELOPE], budget="1h")
    (sketch,) = found.sketches
    assert float(sketch.text.removeprefix("y' = ").removesuffix("*y")) == pytest.approx(-0.05, 0.03)
    assert math.isfinite(sketch.gain_nats)
    assert found.importance["linear damping"]["envelope of x"] > 1


def test_too_few_windows_give_no_sketch(study):
    (sketch,) = study.weigh([ENVELOPE | {"window": 8}]).sketches
    assert sketch.gain_nats is None
    assert "needs 12 whole windows" in sketch.text


@pytest.mark.parametrize(("sees", "kept"), [("-x", True), ("x + 1", False)])
def test_the_law_serves_only_an_observer_who_shares_its_symmetry(study, sees, kept):
    found = study.weigh([{"kind": "identity"}, {"kind": "observer", "sees": {"x": sees}}])
    assert found.is_selected == kept


def test_a_margin_that_rests_on_the_protocol_is_marked(study):
    def against_no_law(*channels):
        return next(m for m in study.weigh(channels).margins if m.name == "no law")

    plain, claim = {"kind": "identity"}, {"kind": "claim", "above": -9, "window": 8}
    assert against_no_law(plain).least > 0
    assert against_no_law(plain, claim).least < 0 < against_no_law(plain, claim).nats


def test_a_support_and_a_verifier(study):
    claim = {"kind": "claim", "feature": np.ptp, "verifier": lambda swing: swing > 1, "window": 4}
    half, claim = study.weigh([{"kind": "identity", "support": [20, 40]}, claim]).channels.values()
    assert half["events"] == pytest.approx(320, abs=16)
    assert claim["loss"] < 0.2


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        ({"kind": "wobble", "window": 1}, "one of identity"),
        ({"kind": "mean"}, "'window' must be a number"),
        (ENVELOPE | {"widow": 1}, "no key 'widow'"),
        (ENVELOPE | {"window": 100}, "no window"),
        (ENVELOPE | {"frequency": 0}, "above zero"),
        (ENVELOPE | {"of": "y"}, "names 'y'"),
        (ENVELOPE | {"of": "__import__('os')"}, "__import__"),
        ({"kind": "identity", "of": "t"}, "one column"),
        ({"kind": "identity", "support": [50, 60]}, "holds no scored value"),
        ({"kind": "claim", "window": 2}, "needs a bound"),
        ({"kind": "observer", "sees": {"y": "x"}}, "an observer needs"),
    ],
)
def test_a_bad_channel(study, channel, message):
    with pytest.raises(DiscoverError, match=message):
        study.weigh([channel])
