import json
import subprocess
import sys

import pytest

from discover import DiscoverError
from discover.extend.checking import CHECKED_KINDS, check_module
from discover.grammar.language import BUILT_IN
from discover.grammar.module import Kind

HEAD = "import math, random\nfrom discover.plugin import *\n"
PORT, ENERGY, FACTOR = "@port()|c, x", "@energy()|c, x", "@factor()|c, x"
BROKEN = [
    (PORT, "return 1.0", "types", "must return an expression"),
    (PORT, "x.v", "types", "not None"),
    (PORT, "return math.tanh(x.v)", "types", "broken.py line 5: TypeError"),
    (PORT, "return x.v if x.v > 0 else -x.v", "types", "TypeError"),
    (PORT, "return sqrt(x.v)", "types", "value is not finite over typical"),
    (PORT, "return x.v / abs(x.v)", "types", "not finite at zero"),
    (PORT, "c.number('n'); return x.v", "types", "n has no effect"),
    (PORT, "return x.v * c.like('a b', ONE)", "types", "not an identifier"),
    ("@port(bodies=2)|c, x", "return x.v", "types", "TypeError"),
    (ENERGY, "return x.q * x.v", "types", "cannot depend on a velocity"),
    (ENERGY, "return x.q * c.time", "types", "cannot depend on the time"),
    (ENERGY, "return ONE", "types", "no force"),
    ("@energy(bodies=2)|c, x, y", "return x.q**3 * y.q", "types", "ordered=True"),
    ("@energy(special_case=('sinus', {}))|c, x", "return x.q**4", "types", "'sinus'"),
    ("@energy(special_case=('sine', {'b': 1}))|c, x", "return x.q**4", "types", "fixes b"),
    ("@drive(('a', 'b'))|c, x", "return c.time", "types", "1 parts"),
    (FACTOR, "return log(x)", "types", "positive=True"),
    (FACTOR, "return sqrt(abs(x))", "types", "slope is not finite"),
    ("@factor(variables=2)|c, x, y", "return x * y**2", "types", "ordered=True"),
    (PORT, "return x.v * (1 + random.random())", "code", "other equations"),
    (PORT, "return -x.v", "passivity", "feeds energy in"),
    (PORT, "return x.v * (x.q**2 - 1)", "passivity", "feeds energy in"),
    (PORT, "return x.v - 0.001 * x.v**3", "passivity", "feeds energy in"),
    (PORT, "return x.v + c.number('n') * x.v**3", "passivity", "n = -"),
    ("@port(bodies=2)|c, x, y", "return x.v + y.v", "passivity", "feeds energy in"),
    (PORT, "return c.like('gain', ONE) * x.v", "recovery", "redundant"),
    (ENERGY, "return c.number('a') * x.q**4", "recovery", "redundant"),
    (FACTOR, "return exp(x + c.number('b'))", "recovery", "redundant"),
    (FACTOR, "return sin(c.per('a', x, starts=(40.0,)) * x)", "recovery", "more starts"),
    ("@drive()|c, x", "return sin(c.per('w', c.time, (30.0,)) * c.time)", "recovery", "starts"),
    ("@edit|program", "yield program.terms", "proposals", "must give a Program"),
    ("@edit|p", "yield p.edited(add=[Term('sprung', (0,))])", "proposals", "type 'sprung'"),
    ("@edit|p", "yield p.edited(drop=[Term('sensor_noise', (0,))])", "proposals", "admits none"),
    ("@proposer|view", "yield Proposal(view.leaders[0].program)", "proposals", "IndexError"),
    ("@proposer|view", "return [m.program for m in view.members]", "proposals", "yields Proposals"),
    ("@world|seed", "return {'t': range(50), 'x': [random.random()] * 50}", "sample", "one seed"),
    ("@world|seed", "return [1, 2]", "sample", "columns by name"),
    ("@world|seed", "return {'t': range(50)}", "sample", "broken.csv"),
]


def plugin(folder, form, body):
    decorator, arguments = form.split("|")
    path = folder / "broken.py"
    path.write_text(f"{HEAD}{decorator}\ndef broken({arguments}):\n    {body}\n")
    return path


@pytest.mark.parametrize(
    "module",
    [m for m in BUILT_IN if m.kind in CHECKED_KINDS and not (m.free_form or m.lift or m.one_body)],
    ids=lambda m: m.name,
)
def test_built_in_modules_pass(module):
    wanted = ["types", "code", *["passivity"] * (module.kind is Kind.PORT), "recovery"]
    checks = [check for check in check_module(module.name) if check.kind != "world"]
    assert [check.check for check in checks if check.passed] == wanted, checks


@pytest.mark.parametrize(("form", "body", "check", "message"), BROKEN)
def test_a_broken_extension_fails_the_right_check(tmp_path, form, body, check, message):
    first = next(c for c in check_module(plugin(tmp_path, form, body)) if not c.passed)
    assert first.check == check
    assert message in first.message


def test_a_module_without_a_check_is_refused():
    with pytest.raises(DiscoverError, match="no energy, port, drive or factor"):
        check_module("sensor_noise")


def test_the_command_exits_with_2_and_still_prints_every_check(tmp_path):
    path = plugin(tmp_path, PORT, "return -x.v")
    line = [sys.executable, "-m", "discover", "check-module", path, "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"]) == (2, False)
    assert [check["passed"] for check in result["checks"]][:3] == [True, True, False]
    assert "broken (passivity)" in done.stderr
    assert done.stderr.count("\n") == 1
