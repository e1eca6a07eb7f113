import json
import subprocess
import sys
from pathlib import Path

import pytest

import discover
from discover import DiscoverError
from discover.extend.extensions import load_extensions
from discover.extend.listing import modules
from discover.extend.rig import Rig
from discover.extend.sampling import sample_world
from discover.grammar.code import structure_nats
from discover.grammar.language import BUILT_IN, Language
from discover.grammar.modules import mechanics
from discover.plugin import Term, View

HEAD = "from discover.plugin import *\n"
CUBIC = '@port()\ndef cubic_drag(c, x):\n    """cubic drag"""\n    return x.v**3\n'
OTHERS = """
@edit
def same(program):
    yield program
@proposer
def idle(view):
    return []
@world
def spring(seed):
    return {"t": [0, 1]}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def save(name, body):
        Path(name).write_text(HEAD + body)
        return name

    yield save
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def announce(target):
    """The metadata that installing a package with this entry point leaves on the import path."""
    info = Path("drags-1.0.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: drags\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[discover.plugins]\ndrags = {target}\n")


def names(members):
    return [member.name for member in members]


def test_specs_load_the_same_from_another_folder(write, monkeypatch, tmp_path):
    loaded = load_extensions([write("drags.py", CUBIC), Path(write("others.py", OTHERS))])
    monkeypatch.chdir(tmp_path.parent)
    for each in (loaded, load_extensions(loaded.specs)):
        assert names(each.modules) == ["cubic_drag"]
        assert names(each.proposers) == ["same", "idle"]
        assert names(each.worlds) == ["spring"]


@pytest.mark.parametrize("specs", [["drags"], ["drags:cubic_drag"], ["drags", "drags.py", "drags"]])
def test_a_module_is_loaded_once_however_it_is_named(write, specs):
    write("drags.py", CUBIC)
    assert names(load_extensions(specs).modules) == ["cubic_drag"]


@pytest.mark.parametrize("target", ["drags", "drags:cubic_drag"])
def test_an_entry_point_is_loaded_unasked(write, target):
    write("drags.py", CUBIC)
    announce(target)
    assert load_extensions().specs == (target,)
    assert names(load_extensions(["drags.py"]).modules) == ["cubic_drag"]
    line = [sys.executable, "-m", "discover", "modules", "--json"]
    listed = json.loads(subprocess.check_output(line))["modules"]
    record = {"kind": "port", "name": "cubic_drag", "meaning": "cubic drag", "plugin": target}
    assert record in listed


def test_a_broken_entry_point_is_named(write):
    announce("gone.away")
    with pytest.raises(DiscoverError, match=r"plug-in gone\.away failed.*No module named"):
        load_extensions()


def test_imported_modules_are_not_defined_twice(write):
    write("drags.py", CUBIC)
    body = (
        "from discover.grammar.modules.mechanics import spring\nfrom drags import cubic_drag\n"
        + OTHERS
    )
    assert names(load_extensions(["drags", write("more.py", body)]).modules) == ["cubic_drag"]


def test_an_edited_file_is_read_afresh_and_its_prints_go_aside(write, capsys):
    load_extensions([write("drags.py", CUBIC)])
    edited = write("drags.py", CUBIC.replace("cubic_drag", "other_drag") + "print('hello')")
    assert names(load_extensions([edited]).modules) == ["other_drag"]
    assert capsys.readouterr() == ("", "hello\n")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x = 1", "defines nothing"),
        ("from discover.grammar.modules.mechanics import spring", "defines nothing"),
        ("\ndef f(:\n", r"bad\.py line 3: SyntaxError"),
        ("raise ValueError('two\\nlines')", r"bad\.py line 2: ValueError: two lines"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import not_installed", "No module named 'not_installed'"),
        (CUBIC.replace("@port()", "@port"), r"write @port\(\) with its brackets"),
        (CUBIC.replace("cubic_drag", "spring"), "module type spring, and so does discover itself"),
        (OTHERS.replace("idle", "seeds"), "proposer seeds, and so does discover itself"),
        (OTHERS.replace("spring", "oscillator"), "world oscillator, and so does discover itself"),
        (OTHERS.replace("(seed)", "(seed, size)"), "settings that each have a number"),
        (CUBIC, r"cubic_drag, and so does .*drags\.py"),
    ],
)
def test_a_bad_plugin_is_one_line(write, body, message):
    with pytest.raises(DiscoverError, match=message) as caught:
        load_extensions([write("drags.py", CUBIC), write("bad.py", body)])
    assert "bad.py" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("spec", ["absent.py", "some/where", "", ".", "absent_module"])
def test_a_missing_plugin_is_named(write, spec):
    with pytest.raises(DiscoverError, match=f"no plug-in file '{spec}'|No module named '{spec}'"):
        load_extensions([spec])


def test_the_listing_has_every_kind_and_its_source(write, tmp_path):
    listed = {(i.kind, i.name): i.plugin for i in modules([write("others.py", OTHERS)])}
    assert listed["energy", "spring"] is listed["proposer", "seeds"] is None
    assert listed["world", "oscillator"] is None
    source = str((tmp_path / "others.py").resolve())
    assert (
        listed["edit", "same"] == listed["proposer", "idle"] == listed["world", "spring"] == source
    )


def test_a_plugin_lengthens_no_built_in_code(write):
    program, added = Rig.around(mechanics.spring).program, load_extensions([write("d.py", CUBIC)])
    larger = Language(1, 1, (*BUILT_IN, *added.modules))
    assert structure_nats(larger, program) == structure_nats(Language(1, 1), program)


def test_an_edit_that_fails_in_a_search_names_its_line(write):
    table = sample_world("oscillator", {"samples": 200}).table
    plugin = write("bad.py", "@edit\ndef bad(program):\n    yield program.no")
    with pytest.raises(DiscoverError, match=r"bad of plug-in .*bad\.py line 4: AttributeError"):
        discover.run(table, plugins=[plugin], workers=1)


def test_an_edit_reaches_the_search_with_its_parent(write):
    body = """
@edit
def stiffen(program):
    yield program.edited(add=[Term("cubic_spring", (0,)), Term("link", (0, 1))])
    yield program
"""
    (stiffen,) = load_extensions([write("stiffen.py", body)]).proposers
    rig = Rig.around(mechanics.spring)
    scorer, parent = rig.observe(rig.motion(rig.lower(rig.program), rig.values))
    (proposal,) = stiffen(View(scorer, [parent], [parent], [], False, lambda: True))
    assert proposal.parent is parent
    assert proposal.program == rig.program.edited(add=[Term("cubic_spring", (0,))])
