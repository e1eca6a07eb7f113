import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import discover
from discover import DiscoverError
from discover.cli import app
from discover.evaluators.dataset import Channel
from discover.extend.checking import check_module
from discover.extend.sampling import list_worlds, sample_world
from discover.plugin import world
from discover.worlds.oscillator import Oscillator


def command(*words):
    return CliRunner().invoke(app, ["world", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize("name", [each.name for each in list_worlds()])
def test_built_in_worlds_pass_their_check(name):
    assert [(c.check, c.passed) for c in check_module(name) if c.kind == "world"] == [
        ("sample", True)
    ]


def test_a_world_of_arrays_must_be_repeatable(tmp_path):
    (tmp_path / "restless.py").write_text(
        "import numpy as np\nfrom discover.plugin import world\n\n@world\ndef restless(seed):\n"
        "    return {'t': np.arange(20), 'h': np.random.default_rng().random((20, 16))}\n"
    )
    (check,) = check_module(tmp_path / "restless.py")
    assert not check.passed
    assert "one seed gives different samples" in check.message


def test_a_world_of_arrays_is_written_as_npz_only(tmp_path):
    with pytest.raises(DiscoverError, match=r"--out FILE\.npz"):
        command("telescope", "--set", "frames=12")
    command("telescope", "--set", "frames=12", "--out", tmp_path / "sky.npz")
    assert discover.peek(tmp_path / "sky.npz").dataset.layout == "images"


def test_the_modules_of_every_layout_are_listed_once():
    listed = discover.modules()
    names = [(item.kind, item.name) for item in listed]
    assert len(names) == len(set(names))
    assert {("energy", "fields.gradient"), ("rate", "images.star")} <= set(names)
    assert not [item.meaning for item in listed if "{" in item.meaning]
    with pytest.raises(DiscoverError, match="has no check"):
        check_module("images.star")


def test_the_command_writes_what_run_reads_and_never_overwrites(tmp_path):
    path = tmp_path / "swing.csv"
    done = command("oscillator", "--set", "force=0.3,show_drive=true", "--seed", 4, "--out", path)
    assert "--input u" in done.stderr
    read = discover.peek(path, input="u").dataset.runs[0]
    truth = Oscillator(damping=0.1, force=0.3).observe(4).runs[0]
    np.testing.assert_allclose(read.observed["x"], truth.observed["x"], atol=1e-14)
    np.testing.assert_allclose(read.inputs["u"], truth.inputs["u"], atol=1e-14)
    before = path.read_bytes()
    with pytest.raises(DiscoverError, match="exists already"):
        command("oscillator", "--out", path)
    assert path.read_bytes() == before


def test_the_command_lists_worlds_and_prints_a_sample():
    assert json.loads(command("--json").stdout)["worlds"][0]["settings"]["stiffness"] == 2.25
    printed = command("oscillator", "--set", "samples=5").stdout
    assert printed == sample_world("oscillator", {"samples": 5}).csv()


def test_runs_context_and_error_bars_are_read_back(tmp_path):
    @world
    def springs(seed):
        sets = [Oscillator(stiffness=k).observe(seed, samples=100) for k in (1.0, 4.0)]
        bars = {"x": np.linspace(0.01, 0.02, 100)}
        runs = [
            replace(s.runs[0], context={"k": k}, errors=bars)
            for s, k in zip(sets, (1, 4), strict=True)
        ]
        return replace(sets[0], runs=tuple(runs), context=(Channel("k", "k"),))

    experiment = sample_world(springs)
    experiment.save(tmp_path / "springs.csv")
    read = discover.peek(tmp_path / "springs.csv", **experiment.options).dataset
    assert [run.context["k"] for run in read.runs] == [1, 4]
    assert [c.name for c in (*read.observed, *read.inputs)] == ["x", "u"]
    np.testing.assert_allclose(read.runs[1].errors["x"], np.linspace(0.01, 0.02, 100))


@pytest.mark.parametrize(
    ("name", "settings", "seed", "message"),
    [
        ("nowhere", {}, 0, "no world 'nowhere'; choose from oscillator"),
        ("oscillator", {"mass": 1}, 0, "no setting 'mass'; it has stiffness"),
        ("oscillator", {"noise": "much"}, 0, "noise takes a finite number"),
        ("oscillator", {"noise": "nan"}, 0, "noise takes a finite number"),
        ("oscillator", {"samples": 2.5}, 0, "samples takes a whole number"),
        ("oscillator", {"show_drive": "maybe"}, 0, "takes true or false"),
        ("oscillator", {"samples": 0}, 0, "2 samples or more"),
        ("oscillator", {"quartic": -5}, 0, "runs away"),
        ("oscillator", {}, -1, "--seed takes"),
    ],
)
def test_a_bad_request_is_refused(name, settings, seed, message):
    with pytest.raises(DiscoverError, match=message):
        sample_world(name, settings, seed=seed)


@pytest.mark.parametrize(("out", "message"), [("no/a.csv", "cannot write"), ("a.npz", r"in \.csv")])
def test_a_bad_destination_is_refused(tmp_path, out, message):
    with pytest.raises(DiscoverError, match=message):
        sample_world("oscillator", {"samples": 5}).save(tmp_path / out)
    assert not list(tmp_path.iterdir())
