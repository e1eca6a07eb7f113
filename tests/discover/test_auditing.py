"""Preregistration and the one audit, as a user meets them."""

import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import discover
from discover import DiscoverError
from discover.audit import examiners
from discover.cli import app
from discover.worlds.oscillator import Oscillator


def table(seed, damping=0.3):
    run = Oscillator(damping=damping).observe(seed, samples=400, show_drive=False).runs[0]
    return pd.DataFrame({"t": run.times, "x": run.observed["x"]})


@pytest.fixture(scope="module")
def fresh():
    return [table(seed) for seed in range(1, 11)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "swing.study"
    discover.run(table(0), out=path, workers=1)
    return path


@pytest.fixture
def study(original, tmp_path):
    return discover.load(shutil.copy(original, tmp_path))


def execute(study, query, *values):
    with sqlite3.connect(study.path) as db:
        assert db.execute(query, values).rowcount
    db.close()
    return discover.load(study.path)


def test_the_true_law_is_confirmed_once_and_the_record_never_changes(study, fresh):
    sealed = study.result.standing
    assert (sealed.verdict, sealed.registration.rows) == (None, 80)
    registration = study.preregister(fresh, alpha=0.04, margin=0.02)
    assert registration == study.preregister(fresh, alpha=0.04, margin=0.02)
    assert sealed.registration.digest != registration.digest
    assert registration.digest in study.result.standing.text
    record = study.audit()
    assert (record.verdict, record.units, record.registration) == ("confirmed", 10, registration)
    assert {c.role for c in record.comparisons} == {"simpler", "richer", "control"}
    assert discover.load(study.path).audit() == record
    assert (study.result.standing.verdict, study.result.standing.covered) == ("confirmed", True)


def test_a_law_that_no_longer_holds_is_refuted(study):
    study.preregister([table(seed, damping=0.0) for seed in range(1, 11)])
    assert study.audit().verdict == "refuted"


def test_too_little_data_decides_nothing(study):
    study.preregister(table(1)[:120])
    record = study.audit()
    assert (record.verdict, record.comparisons[0].lower) == ("undecided", None)
    assert "of the 10 units" in record.reason


def test_a_spike_and_a_rest_in_the_sealed_data_are_left_out_and_named(study, fresh):
    flawed = [frame.copy() for frame in fresh]
    flawed[0].loc[200, "x"] += 3
    rest = pd.DataFrame({"t": 0.05 * np.arange(-200, 0), "x": flawed[1]["x"][0]})
    flawed[1] = pd.concat([rest, flawed[1]])
    study.preregister(flawed)
    record = study.audit()
    assert record.verdict == "confirmed"
    assert "run 1, t = 10 to 10: spike" in record.text
    assert "run 2, t = -10 to" in record.text


def test_searching_on_is_not_covered_and_a_new_audit_needs_new_data(fresh):
    study = discover.run(table(0), rounds=1, workers=1)
    first = study.audit()
    assert first.registration.holdout
    study.resume(rounds=1, workers=1)
    assert study.audit() == first
    assert study.result.standing.to_json()["covered"] is False
    assert "not covered" in study.result.standing.text
    with pytest.raises(DiscoverError, match="has been opened"):
        study.preregister(alpha=0.2)
    study.preregister(fresh[:2])
    assert study.audit().digest != first.digest
    assert (study.result.standing.covered, study.result.standing.earlier) == (
        True,
        (first.verdict,),
    )
    with pytest.raises(DiscoverError, match="earlier audit"):
        study.preregister(fresh[1:])


def test_a_crash_leaves_the_finalists_frozen(tmp_path, monkeypatch):
    study = discover.run(table(0), out=tmp_path / "early.study", rounds=1, workers=1)
    expected = discover.load(shutil.copy(study.path, tmp_path / "twin.study")).audit()

    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(examiners, "weigh", crash)
        study.audit()
    assert "unfinished" in study.result.standing.text
    with pytest.raises(DiscoverError, match="unfinished"):
        study.preregister(margin=5)
    study.resume(rounds=1, workers=1)
    assert study.audit() == expected
    assert not study.result.standing.covered


def test_two_processes_and_two_threads_get_one_record(study):
    command = [sys.executable, "-m", "discover", "audit", str(study.path), "--json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (json.loads(process.communicate()[0]) for process in processes)
    assert first == second == json.loads(json.dumps(study.audit().to_json()))
    study.preregister(table(1))
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(discover.Study.audit, [study, study]))) == 1
    kinds = [link["kind"] for link in study.result.store.get("audits")]
    assert kinds == ["registration", "finalists", "verdict"] * 2


def test_the_search_data_is_refused_in_another_format_and_nothing_is_lost(study, tmp_path):
    before, copy = study.result.standing, tmp_path / "new.xlsx"
    table(0)[150:].round(4).assign(t=lambda frame: frame["t"] + 100).to_excel(copy, index=False)
    for data, cause in [
        (copy, "new.xlsx overlaps the study's own data"),
        ([table(1), table(2), table(1)], "audit table 3 overlaps audit table 1"),
        (table(1).rename(columns={"x": "y"}), "no values of 'x'"),
        (tmp_path / "absent.csv", "absent.csv"),
    ]:
        with pytest.raises(DiscoverError, match=cause):
            study.preregister(data)
    assert study.result.standing == before


def test_a_changed_file_is_refused_and_a_moved_one_is_not(study, tmp_path):
    path = tmp_path / "new.csv"
    table(1).to_csv(path, index=False)
    registration = study.preregister(path)
    table(2).to_csv(path, index=False)
    with pytest.raises(DiscoverError, match=r"new\.csv changed"):
        study.audit()
    path.unlink()
    assert study.audit().registration == registration


@pytest.mark.parametrize(("old", "new"), [('"alpha": 0.05', '"alpha": 0.4'), ("{", "[")])
def test_a_changed_registration_is_detected(study, old, new):
    query = "UPDATE documents SET body = replace(body, ?, ?) WHERE name = 'audits'"
    study = execute(study, query, old, new)
    with pytest.raises(DiscoverError, match="changed after it was registered"):
        study.audit()
    assert study.result.standing.text.startswith("Audit: void")


@pytest.mark.parametrize("sealed", [True, False])
def test_a_changed_value_in_the_study_is_detected(study, sealed):
    x = study.dataset.runs[0].observed["x"].copy()
    x[study.result.settings.seal[0][1] - (not sealed)] += 1e-9
    study = execute(study, "UPDATE arrays SET doubles = ? WHERE name = 'x'", x.tobytes())
    with pytest.raises(DiscoverError, match="the holdout" if sealed else "the search's data"):
        study.audit()


def test_a_changed_copy_of_the_audit_data_is_detected(study):
    name = f"sealed {study.preregister(table(1)).data_sha256}"
    (run,) = study.result.store.get(name)
    run["observed"]["x"] = run["times"]
    study = execute(study, "UPDATE documents SET body = ? WHERE name = ?", json.dumps([run]), name)
    with pytest.raises(DiscoverError, match="the sealed data"):
        study.audit()


def test_noise_has_no_law_to_confirm_and_no_holdout_has_nothing_to_open():
    def noise(seed):
        return {"t": np.arange(100.0), "x": np.random.default_rng(seed).standard_normal(100)}

    study = discover.run(noise(0), holdout=0, rounds=1, workers=1)
    assert study.result.standing is None
    with pytest.raises(DiscoverError, match="no sealed data"):
        study.audit()
    study.preregister([noise(seed) for seed in range(1, 11)], margin=0.5)
    assert study.audit().verdict == "undecided"
    assert "no law to confirm" in study.audit().reason


def test_error_bars_of_new_data_are_kept(fresh):
    study = discover.run(table(0).assign(dx=0.002), error="dx", holdout=0, rounds=1, workers=1)
    hashes = {study.preregister(fresh[0].assign(dx=dx)).data_sha256 for dx in (0.002, 0.003)}
    assert len(hashes) == 2


def test_the_commands_print_the_digest_and_the_verdict(study):
    def run(*words):
        return CliRunner().invoke(app, [words[0], str(study.path), *words[1:]]).stdout

    registration = json.loads(run("preregister", "--alpha", "0.1", "--json"))
    assert (registration["rule"]["alpha"], registration["holdout"]) == (0.1, True)
    assert f"Digest to publish: {registration['digest']}" in run("preregister", "--alpha", "0.1")
    assert run("audit").startswith(f"Audit: {json.loads(run('audit', '--json'))['verdict']}\n")


def test_standing_loads_nothing_heavy(study):
    study.audit()
    script = (
        "import sys, discover;"
        "standing = discover.load(sys.argv[1]).result.standing;"
        "print(standing.verdict, {'torch', 'numba'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, study.path], text=True)
    assert printed == f"{study.audit().verdict} set()\n"
