"""What every entry of the table of operators must satisfy. Exports are in test_export.py."""

import copy
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy
from operator_examples import example
from scipy.integrate import solve_ivp
from support import dataset, scorer_of

import discover
from discover import plugin
from discover.evaluators.compiling import kernel
from discover.evaluators.series import lanes
from discover.evaluators.series.tape import Assembler, as_code, execute
from discover.grammar.code import decode, encode
from discover.grammar.expr import Expr, derivative, evaluate
from discover.grammar.formula import expression, tokenise
from discover.grammar.language import Language
from discover.grammar.operators import OPERATORS
from discover.grammar.parse import parse
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.system import System
from discover.grammar.variables import variable
from discover.present.notation import plain, to_sympy
from discover.report import mathml

X, Y = variable(0), variable(2)
NAMES = {"x": X, "y": Y}
SYMBOLS = {leaf: sympy.Symbol(name) for name, leaf in NAMES.items()}
ROWS = np.random.default_rng(0).uniform(0.2, 1.3, (2, lanes.WIDTH))
AT = {X: ROWS[0], Y: ROWS[1]}


@pytest.fixture(params=OPERATORS)
def e(request):
    return example(request.param)


def agrees(values, e):
    np.testing.assert_allclose(values, evaluate(e, AT), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("leaf", [X, Y])
def test_the_derivative_matches_finite_differences(e, leaf):
    above, below = (evaluate(e, AT | {leaf: AT[leaf] + h}) for h in (1e-6, -1e-6))
    expected = 0 if e.op in ("switch", "step") else (above - below) / 2e-6
    np.testing.assert_allclose(evaluate(derivative(e, leaf), AT), expected, rtol=1e-6, atol=1e-8)


@kernel
def run(code, registers):
    execute(code, registers)


def test_the_tape_matches_numpy(e):
    assembler, wanted = Assembler([X, Y], []), [e, e * X + Y]
    code, outputs = assembler.section(wanted)
    registers = np.zeros((assembler.size, lanes.WIDTH))
    registers[:2] = ROWS
    for register, number in assembler.numbers.items():
        registers[register] = number
    run(as_code(assembler.setup), registers)
    run(code, registers)
    for output, expected in zip(outputs, wanted, strict=True):
        agrees(registers[output], expected)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_unit_says_how_the_value_scales(name):
    """Both operands are in one unit here, and that unit is made four times smaller."""
    e = example(name, X, Y)
    scales = scorer_of(dataset(np.arange(lanes.WIDTH), ROWS[0])).rows.protocol.scales
    powers = dict(System(Program((Slot(Role.LEVEL),) * 2, ()), scales).dimension(e))
    scaled = evaluate(e, {leaf: 4 * values for leaf, values in AT.items()})
    exponents = np.log(np.abs(scaled / evaluate(e, AT))) / np.log(4)
    if np.ptp(exponents) < 1e-9:
        assert sum(powers.values()) == pytest.approx(exponents[0])
    else:
        assert powers in ({}, {"?": 1.0})


def test_printed_text_parses_back(e):
    agrees(evaluate(parse(plain(to_sympy(e, SYMBOLS)), NAMES.__getitem__), AT), e)


def test_it_is_typeset(e):
    formula = to_sympy(e, SYMBOLS)
    assert {"x", "y"} <= set(sympy.latex(formula))
    terms = ElementTree.fromstring(f"<p>{''.join(mathml.equation('z', formula)[1])}</p>")
    assert {"x", "y"} <= {node.text for node in terms.iter("mi")}


@pytest.mark.parametrize("name", [n for n, entry in OPERATORS.items() if entry.written])
def test_a_written_formula_survives_its_tokens_and_their_code(name):
    e, language = example(name), Language(2, 0)
    term = Term("stated", (0,), formula=tokenise(e, {}))
    program = Program((Slot(Role.LEVEL),) * 2, (term,))
    assert decode(language, iter(encode(language, program))) == program
    if name != "sign":  # which is read as a steep tanh
        agrees(evaluate(expression(term.formula, None), AT), e)


def test_plug_ins_get_the_functions_and_can_take_them_to_a_worker():
    assert {"sin", "maximum", "switch"} <= set(plugin.__all__)
    assert copy.deepcopy(plugin.maximum) is plugin.maximum
    assert plugin.maximum(X, 0) == Expr("max", (X, 0 * X))
    with pytest.raises(TypeError, match="sin takes 1"):
        plugin.sin(X, Y)
    assert not hasattr(plugin, "sine")


def test_a_required_law_may_use_an_operator_that_the_tape_expands():
    times = np.linspace(0, 8, 160)
    x = solve_ivp(lambda t, x: -1.5 * np.arctan(0.7 * x), (0, 8), [6.0], t_eval=times, rtol=1e-9).y
    x = x[0] + 0.002 * np.random.default_rng(0).standard_normal(len(times))
    study = discover.run(
        {"t": times, "x": x}, require=["x' = -k*atan(a*x)"], rounds=1, workers=1, alarms=False
    )
    found = {p.name: p.value for p in study.selected.parameters}
    assert (found["k"], found["a"]) == pytest.approx((1.5, 0.7), rel=0.02)
    assert "atan(" in study.selected.text
