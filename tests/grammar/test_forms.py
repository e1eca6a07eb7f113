"""The normal form, its edits and units, and the compiled fit, against independent answers."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, stats

from discover.evaluators.tables.curve import Curve, Sample
from discover.grammar.algebra.code import Code
from discover.grammar.algebra.convert import as_variables, expression, form_of, numbered, read
from discover.grammar.algebra.form import text, values_of
from discover.grammar.algebra.units import dimensions, unit_table
from discover.grammar.expr import Expr, derivative, evaluate, lift
from discover.grammar.parse import parse
from discover.search.propose.expressions import rewrites
from discover.search.propose.expressions.explorer import Explorer, search
from discover.search.propose.expressions.problem import Problem
from discover.search.propose.expressions.snapping import rounded

LEAVES = [Expr("input", label=j) for j in range(2)]
COLUMNS = np.random.default_rng(0).uniform(0.5, 2, (2, 37))
NAMED = {"a": 1.37, "b": 0.61, "c": 2.29}
CONSTANTS = [Expr("constant", label=name) for name in NAMED]
AT = dict(zip([*LEAVES, *CONSTANTS], [*COLUMNS, *NAMED.values()], strict=True))
QUICK = settings(max_examples=150, derandomize=True, deadline=None)


def grown(parts):
    unary = st.sampled_from(["exp", "log", "sin", "cos", "tanh", "atan", "abs", "sqrt"])
    binary = st.sampled_from(["add", "sub", "mul", "div", "max", "min"])
    return (
        st.builds(Expr.apply, parts, unary)
        | st.builds(Expr.apply, parts, binary, parts)
        | st.builds(pow, parts, st.sampled_from([2, 3, 1.5, CONSTANTS[0]]))
    )


expressions = st.recursive(st.sampled_from([*LEAVES, *CONSTANTS, lift(1)]), grown, max_leaves=7)


def written(formula):
    return parse(
        formula, lambda n: LEAVES["xy".index(n)] if n in "xy" else Expr("constant", label=n)
    )


@np.errstate(all="ignore")
def tame(e):
    """Its values, if every part of it is positive and of moderate size."""
    for part in e.args:
        tame(part)
    found = evaluate(e, AT) * np.ones(37)
    assume(((found > 1e-3) & (found < 100)).all())
    return found


def value(form, e=None):
    constants = {numbered(k): v for k, v in enumerate(values_of(form))}
    return evaluate(e or expression(form, LEAVES), AT | constants) * np.ones(37)


@QUICK
@given(expressions)
def test_a_form_and_its_text_keep_the_values(e):
    expected, form = tame(e), form_of(e, as_variables(LEAVES), NAMED)
    assert value(form) == pytest.approx(expected)
    assert value(form, read(text(form), LEAVES, map(numbered, itertools.count()))) == pytest.approx(
        expected
    )
    assert value(rewrites.relaxed(form, [0, 1])) == pytest.approx(expected)


@QUICK
@given(expressions)
def test_the_compiled_slopes_are_the_derivatives(e):
    expected = tame(e)
    found, slopes = Curve.of(e, LEAVES, CONSTANTS).slopes(
        Sample(COLUMNS, expected), [*NAMED.values()]
    )
    assert found == pytest.approx(expected)
    for leaf, own in zip(CONSTANTS, slopes, strict=True):
        assert own == pytest.approx(evaluate(derivative(e, leaf), AT) * np.ones(37), abs=1e-9)


@QUICK
@given(expressions)
def test_a_compiled_form_has_the_values_and_slopes_of_its_expression(e):
    expected, form = tame(e), form_of(e, as_variables(LEAVES), NAMED)
    own, sample = values_of(form), Sample(COLUMNS, expected)
    at, problem = AT | {numbered(k): v for k, v in enumerate(own)}, Problem(LEAVES, sample)
    probes = [float(place.is_term) for place in rewrites.places(form)]
    for curve, values in (
        (problem.curve(form), own),
        (problem.probed(form, len(probes)), own + probes),
    ):
        found, slopes = curve.slopes(sample, values)
        assert found == pytest.approx(expected)
        for k in range(len(own)):
            slope = evaluate(derivative(expression(form, LEAVES), numbered(k)), at) * np.ones(37)
            assert slopes[k] == pytest.approx(slope, abs=1e-9)
    assert slopes[-1] == pytest.approx(np.ones(37))  # the last probe is added to the whole


@pytest.mark.parametrize("idle", ["max(0, x)*y", "abs(x)*y", "x*y**2", "x*y*exp(y)"])
def test_a_part_that_does_nothing_on_the_rows_is_trimmed_without_a_search(idle):
    x, y = COLUMNS[0], np.arange(37) % 2.0
    noise = 0.01 * np.random.default_rng(1).standard_normal(37)
    archive = Explorer(Problem(LEAVES, Sample(np.array([x, y]), 2.7 * x * y + noise))).archive
    archive.offer([form_of(written(f"c*{idle}"), as_variables(LEAVES), NAMED)])
    with np.errstate(all="ignore"):
        archive.simplify()
    assert text(archive.best.form) == "#*x0*x1"


@pytest.mark.parametrize(
    "spellings",
    [
        ("a*x/(b + x)", "a/(1 + b/x)", "a*x/(b + c*x)"),
        ("a*exp(b*x)", "a*exp(c + b*x)", "a*exp(b*x)*exp(c*x)", "a/exp(b*x)**2"),
        ("a*x + b", "a*(x + b) + c*x"),
        ("x**a", "exp(a*log(x))"),
        ("a*x + b", "log(b*exp(a*x))"),
        ("a*max(0, b + c*x)", "a*max(x + b, 0)"),
    ],
)
def test_one_law_has_one_text(spellings):
    assert (
        len({text(form_of(written(each), as_variables(LEAVES), NAMED)) for each in spellings}) == 1
    )


def test_units_are_read_and_shorten_the_formula_that_fits_them():
    newton, spelt, joule = unit_table(["kN", "kg·m s⁻²", "J/(mol K)"])
    assert (newton == spelt).all()
    assert (joule != newton).sum() == 3
    assert unit_table(["m", "", "", ""]) is None
    right, wrong = (form_of(written(f), as_variables(LEAVES), NAMED) for f in ("a*x/y", "a*y/x"))
    plain, knowing = Code(2, 1.0), Code(2, 1.0, unit_table(["m", "s", "km/h"]))
    assert plain.nats(right) == pytest.approx(plain.nats(wrong))
    assert knowing.nats(right) == plain.nats(right) < knowing.nats(wrong)


def test_constants_get_their_units_from_the_formula():
    a, b, c = dimensions(written("a*x*exp(-b/y)/(c + x)"), CONSTANTS).values()
    assert (a, b, c) == ((("x0", 1),), (("u1", 1),), (("u0", 1),))
    assert "?" in dict(dimensions(written("a*x**b"), CONSTANTS[:2])[CONSTANTS[0]])


@pytest.mark.parametrize(("knee", "robust"), [(0, False), (0.7, False), (1e-9, False), (0, True)])
def test_the_fit_maximises_the_likelihood_that_it_reports(knee, robust):
    e = written("a*exp(-b*x) + c*y")
    y = evaluate(e, AT) + 0.05 * np.random.default_rng(1).standard_t(3, 37)
    found = Curve.of(e, LEAVES, CONSTANTS).fit(
        Sample(COLUMNS, y, knee=knee, robust=robust), [1, 1, 1]
    )

    def loss(theta):
        f = evaluate(e, AT | dict(zip(CONSTANTS, theta, strict=True)))
        miss = np.arcsinh(y / knee) - np.arcsinh(f / knee) if knee else y - f
        noise = stats.t(3, scale=found.noise) if robust else stats.norm(scale=found.noise)
        return -noise.logpdf(miss).sum() + (np.log(np.hypot(y, knee)).sum() if knee else 0)

    assert found.loss == pytest.approx(loss(found.values))
    assert optimize.minimize(loss, found.values).fun > found.loss - 1e-4


def test_a_power_of_zero_has_a_value():
    sample = Sample(np.array([[0.0, 1, 4]]), np.zeros(3))
    found, slopes = Curve.of(written("x**a"), LEAVES[:1], CONSTANTS[:1]).slopes(sample, [0.5])
    assert (found, slopes[0]) == (pytest.approx([0, 1, 2]), pytest.approx([0, 0, 2 * np.log(4)]))


def test_a_law_is_found_through_a_linear_map():
    columns = np.random.default_rng(0).uniform(0.2, 4, (2, 400))
    mapping = sparse.csr_array(np.kron(np.eye(100), [0.5, 1, 1, 0.5]))
    target = mapping @ (1.3 * columns[0] / (0.7 + columns[0]) - 0.37 * columns[0] * columns[1])
    best = search(Problem(LEAVES, Sample(columns, target, mapping)))[0]
    assert text(best.form) == "#*x0*x1 + #*x0/(# + 1*x0)"
    assert best.values == pytest.approx([-0.37, 1.3, 0.7])


def test_the_formula_with_no_term_is_no_parent():
    explorer = Explorer(Problem(LEAVES, Sample(COLUMNS, np.sin(99 * COLUMNS[0]))))
    explorer.archive.offer([()])
    assert explorer.archive.best is None


def test_a_saturation_has_a_shorter_code_than_a_baseline_that_equals_its_amplitude():
    less, turned, more = (
        Code(1, 1.0).nats(form_of(written(f), as_variables(LEAVES), NAMED))
        for f in ("a*(1 - exp(b*x))", "a*(exp(b*x) - 1)", "a*(1 + exp(b*x))")
    )
    assert less == turned < more - 3


def test_a_form_that_has_lost_a_constant_is_not_rounded_by_its_old_covariance():
    form = form_of(written("c*x**a"), as_variables(LEAVES), {"a": 1.9})
    assert text(rounded(form, 1e-2 * np.eye(2))) == "#*x0**(2)"
    with pytest.raises(ValueError, match="covariance"):
        rounded(form, 1e-2 * np.eye(3))
