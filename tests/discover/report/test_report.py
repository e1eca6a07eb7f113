import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy

import discover
from discover.audit.alarms.alarm import Alarm
from discover.audit.alarms.review_records import BicRow, Candidate, CandidateSet, Review
from discover.grammar.expr import ZERO, lift
from discover.grammar.variables import value_of, variable
from discover.report import mathml
from discover.report.courses import Overlay
from discover.report.energy import budget
from discover.report.lineage import lineage
from discover.report.page import notebook_html, write_report
from discover.search.records import Entry
from discover.worlds.oscillator import Oscillator

WORLD = Oscillator(damping=0.2, force=0.3)
NAMES = ("<b>x</b>", "$\\frac$", "角度 load %")


def search(data, **options):
    return discover.run(data, **{"rounds": 2, "workers": 1} | options)


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]+>", "", page)).split())


def figures(page):
    sources = re.findall(r'"data:image/svg\+xml;base64,([^"]+)"', page)
    return [ElementTree.fromstring(base64.b64decode(source)) for source in sources]


def overlay(study):
    return Overlay(study.selected, study.result.searched)


def with_equations(study, rates, diffusion, **fields):
    twin, scored = discover.Study(study.result.store), study.selected.scored
    equations = scored.equations.moving(rates=rates, diffusion=diffusion)
    scored = replace(scored, equations=replace(equations, **fields))
    twin.result.outcome = replace(study.outcome, ladder=(Entry(scored, -np.inf),))
    return twin


@pytest.fixture(scope="module")
def swing(tmp_path_factory):
    data = WORLD.observe(seed=0, noise=0.03, samples=500, step=0.08, show_drive=False)
    return search(data, rounds=3, out=tmp_path_factory.mktemp("study") / "swing.study")


@pytest.fixture(scope="module")
def page(swing):
    return write_report(swing.result).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def awkward():
    """Two channels and an input with hostile names, and one wild reading."""
    first, second = (w.observe(1, samples=200, step=0.1).runs[0] for w in (WORLD, Oscillator(5)))
    x = first.observed["x"].copy()
    x[100] += 5
    columns = dict(zip(NAMES, (x, second.observed["x"], first.inputs["u"]), strict=True))
    return search({"t": first.times, **columns}, input=[NAMES[2]], holdout=0, rounds=1)


def test_page_has_its_sections_in_order_and_needs_nothing_else(swing, page):
    assert swing.path.with_suffix(".html").is_file()
    text = words(page)
    parts = ["Not audited", "The law", "Data against a free run", "Residuals", "Phase portrait"]
    parts += ["energy budget", "Nats against complexity", "Lineage"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "<script" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src\w*|href)="([^"]*)', page))


def test_sealed_rows_reach_the_page_only_after_the_audit(swing, tmp_path):
    def drawn(path, shift):
        study = discover.load(path)
        (run,) = study.dataset.runs
        x = run.observed["x"].copy()
        for _, first, end in study.result.settings.seal:
            x[first:end] += shift
        study.result.dataset = replace(study.dataset, runs=(replace(run, observed={"x": x}),))
        return notebook_html(study.result)

    path = shutil.copy(swing.path, tmp_path)
    assert drawn(path, 0.0) == drawn(path, 7.0)
    record = discover.load(path).audit()
    opened = drawn(path, 0.0)
    assert opened != drawn(path, 7.0)
    top = words(opened).partition("The law")[0]
    assert record.verdict.capitalize() in top
    assert record.reason in top
    assert record.registration.digest in top


def test_alarms_come_before_the_law(swing, monkeypatch):
    alarms = (
        Alarm("drift", True, "<i>k</i> drifts; try `discover resume`"),
        Alarm("stability", False, "It stays bounded."),
        Alarm("fit-gap", False, "Not run.", ran=False),
    )
    program, errors = swing.selected.scored.program, swing.selected.scored.fit.errors
    members = (Candidate(program, "", 0.0), Candidate(program, "+ sine force", 1.5))
    table = (BicRow(program, "+ sine force", 7, -2.25, 1.5),)
    review = Review(alarms, errors, CandidateSet(members, 4.0, "It assumes a grammar."), table)
    monkeypatch.setitem(vars(swing.result), "review", review)
    text = words(notebook_html(swing.result))
    top = text.partition("The law")[0]
    assert "Alarm: drift<i>k</i> drifts; try discover resume" in top
    assert "Not checked: fit-gap" in top
    assert "No alarm fired" not in text
    assert "2 programs remain candidates" in text
    assert "It assumes a grammar." in text
    assert "−2.2+1.57+sineforce" in text.replace(" ", "")


def test_band_covers_the_data(swing):
    (course,), (run,) = overlay(swing).courses(0), swing.dataset.runs
    later = run.times > course.given_until
    miss = run.observed["x"][later] - course.at(run.times[later])[:, 0]
    deviation = np.interp(run.times[later], course.piece.times, course.deviations[:, 0])
    assert 0.92 < np.mean(np.abs(miss) < 1.96 * deviation) < 0.99


def test_band_grows_as_a_random_walk_does(swing):
    study = with_equations(
        swing, states=(value_of(0),), rates=(ZERO,), diffusion=(lift(0.04),), family="rates"
    )
    (course,) = overlay(study).courses(0)
    later = course.piece.times > course.given_until + 5
    walked = 0.04 * (course.piece.times[later] - course.given_until)
    np.testing.assert_allclose(course.deviations[later, 0] ** 2, walked, rtol=0.02)


def test_curve_is_what_simulate_prints(swing):
    (course,), table = overlay(swing).courses(0), swing.selected.simulate()
    np.testing.assert_allclose(course.at(table["t"].to_numpy())[:, 0], table["x"], atol=1e-5)


def test_energy_budget_balances(swing):
    flows = budget(swing.selected, overlay(swing).courses(0))
    assert flows.stored[0] == pytest.approx(WORLD.stiffness / 2, rel=0.05)
    assert len(flows.work) == 2
    assert (np.diff(flows.work["linear damping (c)"]) <= 0).all()
    np.testing.assert_allclose(sum(flows.work.values()), flows.change, atol=2e-3)


def test_lineage_leads_from_a_start_to_the_selected_program(swing):
    steps = lineage(swing.selected, swing.result.store.stages())
    assert steps[0].edit == ""
    assert steps[-1].law.scored.program == swing.selected.scored.program
    assert any("+ periodic drive" in step.edit for step in steps)


def test_names_stay_text_and_left_out_stretches_are_named(awkward):
    page = notebook_html(awkward.result)
    assert "<b>" not in page
    assert all(name in words(page) for name in NAMES)
    labels = {text for figure in figures(page) for text in figure.itertext()}
    assert labels >= set(NAMES[:2])
    (stretch,) = awkward.outcome.protocol.stretches
    assert f"t = 10: {stretch.reason}" in words(page)


def test_no_law():
    noise = np.random.default_rng(0).standard_normal(200)
    text = words(notebook_html(search({"t": np.arange(200.0), "x": noise}, rounds=1).result))
    assert "No law found" in text
    assert "Phase portrait" not in text


def test_a_law_that_diverges(swing):
    x, v = variable(0), variable(1)
    study = with_equations(swing, rates=(v, v * 0.5 - x * 2.25 + x**3), diffusion=(ZERO, lift(1)))
    with pytest.raises(discover.Diverged) as caught:
        study.selected.simulate()
    time = re.search(r"diverges at t = ([\d.]+)", words(notebook_html(study.result)))[1]
    assert float(time) == pytest.approx(caught.value.time)


def test_many_runs_and_many_rows_keep_the_page_small(swing):
    times, random = np.linspace(0, 40, 10**6), np.random.default_rng(0)
    (run,), study = swing.dataset.runs, discover.Study(swing.result.store)
    x = np.interp(times, run.times, run.observed["x"]) + 0.01 * random.standard_normal(len(times))
    long = replace(run, times=times, observed={"x": x})
    short = [run.take(slice(i % 400, i % 400 + 20)) for i in range(500)]
    study.result.dataset = replace(swing.dataset, runs=(long, *short))
    page = notebook_html(study.result)
    assert "Of 501 runs" in words(page)
    assert "random sample" in words(page)
    assert len(page) < 4e6


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda x, y: sympy.Float(-1.5e-7) * x, "−1.5×10^[−7]x"),
        (lambda x, y: sympy.Mul(-2, x - y, evaluate=False), "−2(x−y)"),
        (lambda x, y: x / (1 + y) ** 2, "[x]/[(1+y)^[2]]"),
        (lambda x, y: -x / (1 + y), "−[x]/[1+y]"),
        (lambda x, y: (-x) ** y, "(−x)^[y]"),
        (lambda x, y: abs(x) ** 1.5 * sympy.Max(y, 0), "|x|^[1.5]max(0,y)"),
    ],
)
def test_mathml_keeps_signs_and_brackets(build, expected):
    def read(node):
        shape = {"msup": "{}^[{}]", "mfrac": "[{}]/[{}]"}.get(node.tag, "{}" * len(node))
        return (node.text or "") + shape.format(*map(read, node))

    _, terms = mathml.equation("x'", build(*sympy.symbols("x y")))
    assert "".join(read(ElementTree.fromstring(term)) for term in terms) == expected


def test_only_an_earlier_report_is_overwritten(swing, page, tmp_path):
    notes = tmp_path / "notes.html"
    notes.write_text("<!DOCTYPE html>\n<p>mine")
    for path in (notes, swing.path, tmp_path, tmp_path / "absent" / "page.html"):
        with pytest.raises(discover.DiscoverError, match=r"not an earlier report|no folder"):
            write_report(swing.result, path)
    assert notes.read_text().endswith("mine")
    old = tmp_path / "old.html"
    old.write_text(page[:200], encoding="utf-8")
    command = [sys.executable, "-m", "discover", "report", swing.path, "--out", old, "--json"]
    assert json.loads(subprocess.check_output(command)) == {"report": str(old)}
    assert old.read_text(encoding="utf-8") == page
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.html", "old.html"]


HOST = """<!DOCTYPE html><meta charset="utf-8">
<iframe src="page.html" width="1100"></iframe><iframe src="page.html" width="360"></iframe>
<iframe src="bare.html"></iframe><iframe src="notebook.html"></iframe><pre></pre>
<script>
onload = () => {
  const [wide, narrow, bare, notebook] = Array.from(window.frames, frame => frame.document);
  const measure = page => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: Array.from(page.images, image => image.naturalWidth),
    raised: Array.from(page.querySelectorAll("msup, msub"), e =>
      Math.abs(e.children[0].getBoundingClientRect().bottom
             - e.children[1].getBoundingClientRect().bottom)),
  });
  const styles = page => Array.from(page.querySelectorAll("#own *"), e =>
    ["font", "color", "margin", "padding", "border", "display"].map(n => getComputedStyle(e)[n]));
  document.querySelector("pre").textContent = JSON.stringify(
    {wide: measure(wide), narrow: measure(narrow), bare: styles(bare), notebook: styles(notebook)});
};
</script>"""
OWN = """<!DOCTYPE html><div id="own"><h1>a</h1><h2>b</h2><p class="dr-card"><code>c</code></p>
<table><tr><th>d<td>e</table><figure><img></figure></div>"""


def test_in_chromium(awkward, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    write_report(awkward.result, tmp_path / "page.html")
    files = {"host": HOST, "bare": OWN, "notebook": OWN + notebook_html(awkward.result)}
    for name, text in files.items():
        (tmp_path / f"{name}.html").write_text(text, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "host.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom)[1]))
    for view in (seen["wide"], seen["narrow"]):
        assert view["overflow"] == 0
        assert len(view["images"]) >= 6
        assert min(view["images"]) > 0
        assert min(view["raised"]) > 1
    assert seen["wide"]["images"][0] > 2 * seen["narrow"]["images"][0]
    assert seen["bare"]
    assert seen["notebook"] == seen["bare"]
