"""A study of each released format opens whole. Never write the stored files again."""

import json
import lzma
from pathlib import Path

import pytest
from support import close, coefficients

import discover
from discover.store import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")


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
