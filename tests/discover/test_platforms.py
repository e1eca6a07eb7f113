"""Other people's machines: Windows, odd GPUs, full and read-only disks. Mocks stand in."""

import os
import sqlite3
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from numba.core import caching
from support import find

import discover
from discover.evaluators.compiling import kernel
from discover.evaluators.tables.curve import Sample
from discover.grammar.expr import derivative, evaluate
from discover.grammar.variables import variable
from discover.search.propose import pysr_process
from discover.search.propose.formulas import training
from discover.search.propose.formulas.explored import explore, with_numbers
from discover.storage import store
from discover.worlds.oscillator import Oscillator

DATA = Oscillator(damping=0.3).observe(0, samples=200, show_drive=False)


def command(*words, stdout=subprocess.PIPE, **environment):
    line = [sys.executable, "-m", "discover", *words]
    return subprocess.run(line, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment)


def test_the_version():
    assert command("--version").stdout.decode().split() == ["discover", version("mdl-discover")]


def test_output_is_utf8_under_a_legacy_code_page():
    assert "r² = x²" in command("world", PYTHONIOENCODING="cp1252").stdout.decode()
    assert "∂" in command("world", "∂", PYTHONIOENCODING="cp1252").stderr.decode()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize("words", [["--version"], ["world", "oscillator"]])
def test_output_to_a_full_disk_is_one_line(words):
    with Path("/dev/full").open("w") as full:
        done = command(*words, stdout=full)
    assert done.returncode == 2
    assert done.stderr == b"discover: cannot write the output: No space left on device\n"


def test_a_study_on_a_network_drive_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server/share/{path.name}")
    study = find(DATA, out=tmp_path / "a #1%41.study", budget="1ms")
    assert discover.load(study.path).dataset.rows == 200


def test_an_array_may_exceed_the_largest_value_of_sqlite(monkeypatch):
    saved = find(DATA, budget="1ms").result.store
    monkeypatch.setattr(store, "_CHUNK", 75)
    saved._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 1000)
    with saved.transaction() as db:
        db.execute("DELETE FROM arrays")
        saved.extend(DATA, 0)
    assert np.array_equal(saved.dataset().runs[0].observed["x"], DATA.runs[0].observed["x"])


def test_searches_that_start_together_choose_different_names(tmp_path):
    (tmp_path / "a.study").touch()
    with store.claimed(tmp_path / "a") as first, store.claimed(tmp_path / "a") as second:
        assert (first.name, second.name) == ("a-2.study", "a-3.study")
    assert [path.name for path in tmp_path.iterdir()] == ["a.study"]


def test_a_kernel_is_compiled_again_when_a_file_that_it_draws_on_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    imports = "from discover.evaluators.compiling import inner, kernel\n"
    (tmp_path / "whole.py").write_text(
        f"{imports}from part import part\n@kernel\ndef whole():\n    return part()\n"
    )
    seen = []
    for number in (1, 1, 2):
        (tmp_path / "part.py").write_text(f"{imports}@inner\ndef part():\n    return {number}\n")
        whole = __import__("whole").whole
        seen.append((whole(), len(whole.stats.cache_hits)))
        del sys.modules["whole"], sys.modules["part"]
    assert seen == [(1, 0), (1, 1), (2, 0)]


@pytest.mark.parametrize(
    "place", [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")]
)
def test_a_kernel_runs_when_its_cache_cannot_be_written(monkeypatch, place):
    def refuse(*_):
        raise OSError("read-only or full")

    monkeypatch.setattr(*place, refuse)
    assert kernel(lambda x: x + 1)(1) == 2


@pytest.mark.parametrize(("device", "library"), [(None, "numpy"), ("cpu", "torch")])
def test_the_learned_energy_uses_torch_only_on_a_named_device(device, library):
    z = np.linspace(-1, 1, 9)
    evidence = training.Evidence(z, np.eye(9), -z, device)
    assert {type(array).__module__ for array in training._arrays(evidence)[1:]} == {library}
    ((network, _),) = training.train(evidence, 1)
    force = (network.energy(z - 1e-5) - network.energy(z + 1e-5)) / 2e-5
    assert force == pytest.approx(-z, abs=1e-2)
    energy, leaf = network.energy(z), variable(0)
    best = explore(Sample(z[None], energy - energy.min(), least_noise=1e-3), lambda: True)[0]
    distilled = -evaluate(derivative(with_numbers(best.form, [leaf]), leaf), {leaf: z})
    assert np.sum((distilled - force) ** 2) == pytest.approx(0, abs=1e-3)


def test_a_device_without_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(discover.DiscoverError, match=r"mdl-discover\[torch\]"):
        find(DATA, device="cpu")


def test_a_gpu_that_holds_arrays_but_cannot_compute_is_refused(monkeypatch):
    def unbuilt(*_):
        raise RuntimeError("no kernel image is available\nmore")

    monkeypatch.setattr(pytest.importorskip("torch").Tensor, "__add__", unbuilt)
    with pytest.raises(discover.DiscoverError, match=r"\(no kernel image is available\)"):
        find(DATA, device="cpu")


@pytest.mark.parametrize(
    ("platform", "text", "words"),
    [
        ("win32", "mamba run -n a python", ["mamba", "run", "-n", "a", "python"]),
        ("win32", r'"C:\My Files\python.exe"', [r"C:\My Files\python.exe"]),
        ("win32", r"C:\O'Neil\py.exe -3", [r"C:\O'Neil\py.exe", "-3"]),
        ("linux", "'/my files/python' -s", ["/my files/python", "-s"]),
    ],
)
def test_the_command_for_pysr_is_split_as_the_platform_would(monkeypatch, platform, text, words):
    def which(name):
        name.lower()  # Windows does this, and a Path has no such method

    with monkeypatch.context() as patch:
        patch.setattr(pysr_process.shutil, "which", which)
        patch.setattr(sys, "platform", platform)
        found = pysr_process._command(text)
    assert found == words
