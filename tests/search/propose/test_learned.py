import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from stalling import fitted, last_chance

from discover.grammar.code import decode, encode
from discover.grammar.expr import evaluate
from discover.grammar.formula import expression
from discover.grammar.language import Language
from discover.grammar.parse import parse
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.system import Constants, System
from discover.grammar.variables import variable
from discover.search.propose.formulas.learned import learned_energy
from discover.search.propose.formulas.spelling import canonicalise, prunings
from discover.search.records import Proposal

LANGUAGE = Language(1, 0)
BODY = (Slot(Role.POSITION),)
X, V = variable(0), variable(1)
GAUSSIAN = ("exp", "scale", "pow", "shift", "v0", "i2")


def bump(x):
    return -2 * x + 8 * (x - 0.4) * np.exp(-4 * (x - 0.4) ** 2)


def stalled(force, *units, **options):
    return last_chance(force, 500, 2, *units, **options)


@pytest.fixture(scope="module")
def view():
    return stalled(bump)


@pytest.fixture(scope="module")
def proposals(view):
    return list(learned_energy(view))


@pytest.fixture(scope="module")
def ranked(view, proposals):
    scored = (fitted(view.scorer, proposal) for proposal in proposals)
    return sorted((s for s in scored if not s.fit.failure), key=lambda s: s.total_nats)


def on_grid(e, scored, x):
    constants = scored.equations.at(scored.fit.values)
    return evaluate(e, {X: x, V: 0.0, **constants})


def test_a_bump_on_a_spring_is_distilled_from_positions_alone(ranked):
    best, x = ranked[0], np.linspace(-1.8, 1.8, 30)
    assert Term("potential", (0,), formula=GAUSSIAN) in best.program.terms
    assert best.equations.family == "H+port"
    assert on_grid(best.equations.rates[1], best, x) == pytest.approx(bump(x), abs=0.02)
    energy = on_grid(best.equations.energy, best, x)
    assert energy == pytest.approx(x**2 + np.exp(-4 * (x - 0.4) ** 2), abs=0.02)


def test_the_network_outpredicts_its_parent_pays_for_its_weights_and_confines(view, ranked):
    network = next(s for s in ranked if any(t.module == "learned" for t in s.program.terms))
    # Its weights cost about all that they gain, which is why it is distilled.
    parent = view.leaders[0]
    assert network.fit.data_nats < parent.fit.data_nats - 100
    assert ranked[0].total_nats < min(network.total_nats, parent.total_nats - 100)
    assert network.parameter_nats > ranked[0].parameter_nats
    k = next(v for key, v in network.fit.values.items() if key.endswith(")/k"))
    far = np.array([-1e6, 1e6])
    assert k > 0
    assert on_grid(network.equations.energy, network, far) == pytest.approx(k * far**2 / 2, 1e-2)


def test_it_is_deterministic(view, proposals):
    again = list(learned_energy(view))
    assert [(p.program, p.hints) for p in again] == [(p.program, p.hints) for p in proposals]


def test_units_change_neither_the_formula_nor_its_score(ranked):
    other = stalled(bump, metre=1e3, second=1e-2)
    same = next(p for p in learned_energy(other) if p.program == ranked[0].program)
    assert fitted(other.scorer, same).total_nats == pytest.approx(ranked[0].total_nats, abs=0.1)


def test_it_waits_for_the_last_chance_and_respects_the_budget(view):
    assert not list(learned_energy(replace(view, last_chance=False)))
    assert not list(learned_energy(replace(view, wanted=lambda: False)))


def test_torch_is_not_imported_for_a_spring_or_a_slightly_wrong_one():
    script = (
        "import runpy, sys; t = runpy.run_path(sys.argv[1])\n"
        "for cubic in (0, 0.002):\n"
        "    view = t['stalled'](lambda x: -2 * x - cubic * x**3)\n"
        "    assert view.wants_more and not list(t['learned_energy'](view))\n"
        "assert 'torch' not in sys.modules"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, Path(__file__)],
        capture_output=True,
        cwd=Path(__file__).parents[2] / "shared",
    )
    assert result.returncode == 0, result.stderr.decode()


def test_a_listed_spring_beats_everything_learned_from_it():
    view = stalled(lambda x: -2 * x - x**3)
    parent, offered = view.leaders[0], list(learned_energy(view))
    cubic = parent.program.edited([Term("cubic_spring", (0,))], [Term("process_noise", (0,))])
    start = {"spring(0)/k": 2.0, "cubic_spring(0)/k3": 1.0, "viscous(0)/c": 0.05}
    listed = fitted(view.scorer, Proposal(cubic, parent, (start,)))
    assert listed.total_nats < min(fitted(view.scorer, p).total_nats for p in offered)


def test_proposals_are_well_typed_and_survive_the_code(proposals):
    assert proposals
    for program in (proposal.program for proposal in proposals):
        assert LANGUAGE.admits(program)
        assert decode(LANGUAGE, iter(encode(LANGUAGE, program))) == program


def test_an_energy_may_not_depend_on_a_velocity():
    assert LANGUAGE.fits(BODY, Term("potential", (0,), formula=("exp", "scale", "v0")))
    assert not LANGUAGE.fits(BODY, Term("potential", (0,), formula=("mul", "v0", "v1")))


def test_only_a_shift_that_is_zero_is_pruned(view, ranked):
    assert not list(prunings(ranked[0]))
    centred = stalled(lambda x: -2 * x + 8 * x * np.exp(-4 * x**2))
    term = Term("potential", (0,), formula=GAUSSIAN)
    start = {**ranked[0].fit.values, f"{term}/p3": 0.0}
    parent = fitted(centred.scorer, Proposal(ranked[0].program, centred.leaders[0], (start,)))
    (pruned,) = prunings(parent)
    assert replace(term, formula=("exp", "scale", "pow", "v0", "i2")) in pruned.program.terms
    assert fitted(centred.scorer, pruned).total_nats < parent.total_nats


@pytest.mark.parametrize(
    ("text", "constants"),
    [
        ("2 * (3*x + 1) / (4*v)", 1),
        ("3 * exp(0.5*x - 1) + 2", 1),
        ("sin(2*x*x + 0.3) * abs(-2*v)", 2),
        ("sqrt(4*x + 9) - 3*log(5 - v)", 4),
        ("(x + 2*v) * (x + 2*v) / 7", 1),
        ("x + x + 1/(x**2 + 1)", 2),
    ],
)
def test_spelling_keeps_the_value_with_few_constants(view, text, constants):
    e = parse(text, {"x": X, "v": V}.__getitem__)
    spelt, system = canonicalise(e), System(Program(BODY, ()), view.scorer.protocol.scales)
    term = Term("formula", (0,), formula=spelt.tokens)
    shape = expression(spelt.tokens, Constants(system, str(term), 0, ""))
    leaves = {X: np.linspace(-1, 1, 7), V: np.linspace(0.5, 2, 7)}
    values = {leaf: spelt.hints(term)[c.key] for leaf, c in system.constants.items()}
    assert len(values) == constants
    value = spelt.gain * evaluate(shape, leaves | values) + spelt.offset
    assert value == pytest.approx(evaluate(e, leaves))
