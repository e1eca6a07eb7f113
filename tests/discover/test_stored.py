"""A study of each released format opens whole. Never write the stored files again."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import close, coefficients

import discover
from discover.evaluators.row_selection import EDITION
from discover.storage.store import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")
AUDITED = ("series", "detections", "symbols", "words")
SEALED = ("added", "atlas", "context", "scale", "fields", "images", "counts")
STUDIES = (*AUDITED, *SEALED)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_it_shows_simulates_reports_and_resumes(version, tmp_path):
    path = tmp_path / "old.study"
    path.write_bytes(lzma.decompress((STORED / f"format-{version}.study.xz").read_bytes()))
    then = json.loads((STORED / f"format-{version}.json").read_text(encoding="utf-8"))
    study = discover.load(path)
    now = study.to_json() | {"verdict": study.audit().verdict}
    now["digest"] = now["audit"]["digest"]
    for key, value in then.items():
        assert now[key].items() >= value.items() if isinstance(value, dict) else now[key] == value
    assert len(study.selected.simulate()) == 100
    assert "<math" in study.report().read_text(encoding="utf-8")
    study.resume("1h", alarms=False, workers=1)
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.3, "u": 0.5})


def opened(name, folder):
    path = folder / f"{name}.study"
    path.write_bytes(lzma.decompress((STORED / "format-2" / f"{name}.study.xz").read_bytes()))
    return discover.load(path)


def printed(name):
    """The JSON that the release printed, but for the study's path."""
    return json.loads((STORED / "format-2" / f"{name}.json").read_text(encoding="utf-8"))


def changes(then, now, place=""):
    """Where `now` no longer says what `then` said. It may have more keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from changes(value, now.get(key, "missing"), f"{place}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from changes(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(then, rel=1e-9) if isinstance(then, float) else then):
        yield place, then, now


def shift_stored_nats(study, nats):
    """Open the study as if its edition of the score had charged every program so much more."""

    def shifted(tree):
        if "data_nats" in tree:
            tree["data_nats"] += nats / 2
        if "parameter_nats" in tree:
            tree["parameter_nats"] += nats / 2
        return tree

    with closing(sqlite3.connect(study.path)) as db, db:
        db.create_function("shift", 1, lambda s: json.dumps(json.loads(s, object_hook=shifted)))
        db.execute("UPDATE trials SET scored = shift(scored)")
        db.execute("UPDATE documents SET body = shift(body) WHERE name = 'outcome'")
    return discover.load(study.path)


@pytest.mark.parametrize("name", STUDIES)
def test_every_layout_opens_whole_and_shows_simulates_reports_and_audits(name, tmp_path):
    study, then = opened(name, tmp_path), printed(name)
    assert list(changes(then, json.loads(json.dumps(study.to_json())))) == []
    assert all(line in repr(study) for line in then["selected"]["text"].splitlines())
    assert len(study.selected.simulate().dropna()) >= 10
    assert "</html>" in study.report().read_text(encoding="utf-8")

    verdict = study.audit().verdict
    assert then["audit"]["verdict"] == (verdict if name in AUDITED else None)
    assert verdict in ("confirmed", "undecided")
    now = discover.load(study.path).to_json()["audit"]
    assert (now["verdict"], now["covered"]) == (verdict, True)
    assert now["digest"] == then["audit"]["digest"]


@pytest.mark.parametrize("name", STUDIES)
def test_resuming_scores_again_and_never_mixes_editions(name, tmp_path):
    """The old scores are made so good that any which survived would win."""
    study = shift_stored_nats(opened(name, tmp_path), -1e9)
    old, listed = study.result.store.stages(), {law.scored.program for law in study.ladder}
    assert study.selected.nats.total < -1e8
    assert all(stage.protocol.edition < EDITION for stage in old)

    study.resume("1h", rounds=1, alarms=False, workers=1)
    (new,) = study.result.store.stages()[len(old) :]
    assert new.protocol.edition == study.outcome.protocol.edition == EDITION
    assert listed <= {trial.scored.program for trial in new.trials}
    fresh = {(trial.scored.program, trial.scored.total_nats) for trial in new.trials}
    shown = [law.scored for law in (*study.ladder, *study.rivals, *study.unproven)]
    shown += [side for gap in study.gaps for side in (gap.lifted, gap.base)]
    assert {(scored.program, scored.total_nats) for scored in shown} <= fresh
    assert min(nats for _, nats in fresh) > -1e8
    assert study.selected.family != "none"
    assert study.to_json()["audit"]["verdict"] == printed(name)["audit"]["verdict"]


def test_the_rivals_of_an_experiment_do_not_depend_on_the_old_score(tmp_path):
    study = opened("context", tmp_path)
    before = study.suggest({"load": [1.0, 2.0]}).to_json()
    assert "load" in json.dumps(before["separates"])
    after = shift_stored_nats(study, -1000).suggest({"load": [1.0, 2.0]}).to_json()
    assert list(changes(before, after)) == []


def test_weighing_does_not_depend_on_the_old_score(tmp_path):
    study, channels = (
        opened("added", tmp_path),
        [{"kind": "identity"}, {"kind": "mean", "window": 0.4}],
    )
    before = study.weigh(channels, budget="1h").to_json()
    assert before["sketches"][0]["gain_nats"] is not None
    after = shift_stored_nats(study, -1000).weigh(channels, budget="1h").to_json()
    assert list(changes(before, after)) == []
