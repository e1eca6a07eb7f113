import numpy as np
import pytest
from support import find

import discover
from discover.worlds.telescope import attitude, pixel, telescope

SMALL = {"stars": 2, "bodies": 1, "artifacts": 1, "frames": 20}


@pytest.fixture(scope="module")
def images():
    return discover.sample_world("telescope", SMALL).arrays


@pytest.fixture(scope="module")
def study(images):
    return find(images, holdout=0, alarms=True)


def test_each_thing_has_its_kind_and_its_place_in_every_image(study, images):
    assert study.selected.text.startswith("stars: 2, moving bodies: 1, artifacts: 1\n")
    table = study.selected.simulate()
    frames = [{name: values[i] for name, values in images.items()} for i in range(len(table))]

    def place(thing, f):
        ray = thing.ray(f["t"], np.array([f["east"], f["north"]]))
        seen = pixel(attitude(f["ra"], f["dec"], f["roll"]), f["zoom"], ray)
        return thing.place if thing.kind == "artifact" else seen

    for thing in telescope.truth(**SMALL)["things"]:
        path = np.array([place(thing, frame) for frame in frames])
        names = {column[:-2] for column in table if column.startswith(thing.kind)}
        assert min(np.abs(table[[f"{n} x", f"{n} y"]] - path).max(axis=None) for n in names) < 0.5


def test_each_thing_pays_for_itself_and_nothing_is_left(study):
    gains = [part.gain_nats for part in study.result.review.parts if part.kind == "object"]
    assert len(gains) == 4
    assert min(gains) > 0
    assert [alarm.name for alarm in study.alarms if alarm.fired or not alarm.ran] == []


def test_the_report_shows_the_sky(study, tmp_path):
    assert "Circles are stars" in study.report(tmp_path / "sky.html").read_text(encoding="utf-8")


def test_another_night_confirms_it(study):
    study.preregister(discover.sample_world("telescope", SMALL, seed=1).arrays)
    assert study.audit().verdict == "confirmed"


def test_an_empty_sky_holds_nothing():
    empty = discover.sample_world("telescope", SMALL | {"stars": 0, "bodies": 0, "artifacts": 0})
    assert find(empty.arrays).selected.family == "none"
