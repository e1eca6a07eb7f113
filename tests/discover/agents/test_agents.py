"""`discover mcp`, through the official client over standard input and output."""

import inspect
import json
import os
import sys
from pathlib import Path

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from support import TIMES, noisy, swing

import discover
from discover.cli import app, searching

T = TIMES[:200]


def save(path, start, seed=0):
    rows = zip(T, noisy(swing(T, start=start)[0], seed=seed), strict=True)
    path.write_text("t,x\n" + "".join(f"{t},{x}\n" for t, x in rows))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The server starts here, and is given only the folder lab."""
    home = tmp_path_factory.mktemp("agents")
    (home / "lab").mkdir()
    for seed, name in enumerate(["lab/first", "lab/second", "lab/sealed", "private"]):
        save(home / f"{name}.csv", (1 - 0.2 * seed, 0.3 * seed), seed)
    (home / "lab/link.csv").symlink_to(home / "private.csv")
    (home / "lab/door").symlink_to(home)
    return home


@pytest.fixture(scope="module")
def session(home):
    words = ["-m", "discover", "mcp", "lab"]
    server = StdioServerParameters(command=sys.executable, args=words, cwd=home, env={**os.environ})
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as c:
        yield portal, c


@pytest.fixture(scope="module")
def call(session):
    portal, client = session

    def call(tool, heard=None, **arguments):
        """The result, or the text of the error."""

        async def hear(progress, total, message):
            heard.append((progress, message))

        async def ask():
            with anyio.fail_after(600):
                listener = None if heard is None else hear
                return await client.call_tool(tool, arguments, progress_callback=listener)

        result = portal.call(ask)
        return result.content[0].text if result.is_error else json.loads(result.content[0].text)

    return call


@pytest.fixture(scope="module")
def searched(call):
    heard = []
    return call("run", heard, data=["first.csv"], rounds=1, budget=3600, workers=1), heard


def test_the_tools(session):
    portal, client = session
    tools = portal.call(client.list_tools).tools
    commands = {command.name or command.callback.__name__ for command in app.registered_commands}
    assert {tool.name for tool in tools} == commands - {"check-module", "demo", "mcp"} | {"stop"}
    hints = {tool.name: tool.annotations for tool in tools}
    assert (hints["show"].read_only_hint, hints["run"].read_only_hint) == (True, False)
    assert [name for name, each in hints.items() if each.destructive_hint] == ["audit"]
    options = {tool.name: tool.input_schema["properties"].keys() for tool in tools}
    loading = {"plugin", "pysr_python", "no_alarms", "full", "as_json"}
    for command in (searching.run, searching.batch, searching.resume, searching.validate):
        assert inspect.signature(command).parameters.keys() - loading <= options[command.__name__]
    assert not any("plugin" in name for t in tools for name in t.input_schema["properties"])


def test_a_search_reports_progress_and_leaves_a_study(searched, home):
    found, heard = searched
    assert found["selected"]["family"] == "H+port"
    assert discover.load(home / "lab/first.study").selected.family == "H+port"
    assert heard
    assert [progress for progress, _ in heard] == sorted({progress for progress, _ in heard})


def test_from_a_first_look_to_an_audit(call, searched, home):
    study = {"study": "first.study"}
    assert len(call("peek", data=["first.csv"])["data"]["columns"]) == 2
    assert call("show", **study)["selected"] == searched[0]["selected"]
    assert len(call("simulate", **study, like="second.csv")["columns"]["x"]) == 200
    assert call("simulate", **study, out="free.csv")["rows"] == 200
    assert "exists" in call("simulate", **study, out="second.csv")
    chosen = call("suggest", **study, vary={"x": [0.1, 3]}, cost={"x": 1}, spend=2.5)
    assert 0.1 <= chosen["context"]["x"] <= 1.5
    added = call("add", **study, data=["second.csv"], rounds=1, budget=3600, workers=1)
    assert added["selected"]["family"] == "H+port"
    assert len(discover.load(home / "lab/first.study").blocks) == 1
    assert call("preregister", **study, data=["sealed.csv"])["digest"]
    verdict = call("audit", **study)
    assert verdict["verdict"] != "refuted"
    assert call("audit", **study) == verdict


@pytest.mark.parametrize("name", ["../private.csv", "{}/private.csv", "link.csv", "door/new", "."])
def test_no_tool_leaves_the_folder(call, searched, home, name):
    name, study, before = name.format(home), {"study": "first.study"}, sorted(home.iterdir())
    for tool, arguments in [
        ("peek", {"data": [name]}),
        ("run", {"data": [name]}),
        ("run", {"data": ["first.csv"], "out": name}),
        ("resume", {"study": name}),
        ("show", {"study": name}),
        ("simulate", {**study, "like": name}),
        ("simulate", {**study, "out": name}),
        ("suggest", {"study": name, "vary": {"x": [0, 1]}}),
        ("add", {**study, "data": [name]}),
        ("preregister", {**study, "data": [name]}),
        ("audit", {"study": name}),
        ("run", {"data": ["first.csv"], "audit": [name]}),
        ("stop", {"study": name}),
        ("batch", {"data": [name], "out": "never"}),
        ("batch", {"data": ["first.csv"], "out": name}),
        ("validate", {**study, "data": [name]}),
        ("validate", {**study, "data": ["second.csv"], "plot": name}),
        ("plot", {**study, "out": name}),
        ("report", {**study, "out": name}),
        ("export", {"study": name}),
        ("weigh", {**study, "protocol": name}),
        ("world", {"name": "oscillator", "out": name}),
        ("explore", {"world": "oscillator", "out": name}),
    ]:
        assert "not a file under the folder" in call(tool, **arguments), tool
    assert sorted(home.iterdir()) == before


def test_an_audit_does_not_open_a_file_that_was_sealed_from_outside(call, searched, home):
    copy = discover.load(home / "lab/first.study")
    copy.save(home / "lab/copy.study")
    copy.preregister(home / "private.csv")
    assert "not a file under the folder" in call("audit", study="copy.study")


def test_a_mistake_is_explained_and_the_server_goes_on(call, searched):
    assert "missing.csv" in call("peek", data=["missing.csv"])
    assert "not a usable path" in call("peek", data=["a\0b"])
    assert "knows no 'y'" in call("suggest", study="first.study", vary={"y": [0, 1]})
    assert "Traceback" not in call("run", data=[])
    assert call("show", study="first.study")["selected"]


def test_a_misspelt_argument_is_an_error(call, home):
    assert "run has no argument 'inputs'" in call("run", data=["sealed.csv"], inputs=["x"])
    assert not (home / "lab/sealed.study").exists()


def test_the_layout_reaches_the_reader(call, home):
    assert call("peek", data=["first.csv"], layout="series")["data"]["layout"] == "series"
    call("run", data=["first.csv"], layout="series", out="told.study", budget=0.001)
    assert discover.load(home / "lab/told.study").result.settings.columns.layout == "series"


def test_two_runs_at_once_get_a_study_each_and_resume(session, call):
    portal, client = session
    asked = {"data": ["second.csv"], "budget": 0.001}
    calls = [portal.start_task_soon(client.call_tool, "run", asked) for _ in range(2)]
    found = [each.result(600).structured_content for each in calls]
    assert {Path(each["study"]).name for each in found} == {"second.study", "second-2.study"}
    resumed = call("resume", study="second-2.study", rounds=1, budget=3600, workers=1)
    assert resumed["selected"]["family"] == "H+port"


def test_a_law_is_checked_drawn_and_taken_away(call, searched, home):
    study = {"study": "first.study"}
    found = call("validate", **study, data=["sealed.csv"], plot="check.svg")
    assert found["columns"]["x"]["r2"] > 0.99
    assert "<svg" in (home / "lab/check.svg").read_text(encoding="utf-8")
    assert call("simulate", **study, bands=True)["columns"].keys() >= {"x_low", "x_high"}
    assert "<rateRule" in call("export", **study, to="sbml")["source"]
    assert call("show", **study)["trust"] in ("high", "medium")
    assert "oscillator" in [each["name"] for each in call("world")["worlds"]]
    assert Path(call("world", name="oscillator", out="world.csv")["file"]).exists()


def test_a_search_outlives_its_call_and_a_cancelled_one(session, call, home):
    portal, client = session
    asked = {"data": ["first.csv"], "rounds": 2, "budget": 3600, "workers": 1, "alarms": False}
    assert call("run", **asked, out="left.study", wait=0)["running"]
    found = call("show", study="left.study", wait=600)
    assert (found["ending"], found.get("running")) == ("rounds", None)

    async def give_up():
        with anyio.CancelScope() as scope:

            async def hear(*_):
                scope.cancel()

            await client.call_tool("run", asked | {"out": "cut.study"}, progress_callback=hear)
        return scope.cancelled_caught

    assert portal.call(give_up)
    assert call("show", study="cut.study", wait=600)["ending"] == "rounds"


def test_stop_ends_a_search_and_keeps_its_answer(call):
    assert call("run", data=["first.csv"], out="ended.study", budget=3600, wait=0)["running"]
    assert call("stop", study="ended.study")["status"] == "interrupted"
    assert "runs no search" in call("stop", study="ended.study")


def test_a_batch_takes_the_options_of_run(call, home):
    asked = {"rounds": 1, "workers": 1, "alarms": False, "require": ["x'' = -k*x"], "wait": 600}
    found = call("batch", data=["first.csv", "second.csv"], out="many", **asked)
    assert [row["k"] for row in found["results"]] == pytest.approx([2.25] * 2, rel=0.02)
    (home / "lab/plate").mkdir()
    (home / "lab/plate/a.csv").symlink_to(home / "private.csv")
    assert "not a file under the folder" in call("batch", data=["plate"], out="more")
