"""Numbers and formulas as the screen writes them."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from support import TIMES, find, noisy

from discover.present.derived import Quantity
from discover.present.notation import arranged, plain
from discover.present.printing import measured


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.0489, 0.005, "0.0489 ± 0.0050"),
        (-42.1, 224, "-40 ± 220"),
        (11.24, 2.96, "11.2 ± 3.0"),
        (1.0, 0.0996, "1.00 ± 0.10"),
        (0.8, 1e-7, "0.80000000 ± 1.0e-07"),
        (2.9591e-7, 3.1e-10, "2.9591e-07 ± 3.1e-10"),
    ],
)
def test_a_value_and_its_error_end_at_the_same_place(value, error, text):
    assert measured(Quantity("q", value, error)) == text


@settings(max_examples=100, derandomize=True)
@given(st.floats(-30, 30), st.floats(-10, 2))
def test_rounding_loses_a_small_part_of_the_error(size, share):
    value, error = 10**size, 10 ** (size + share)
    shown, bar = map(float, measured(Quantity("q", value, error)).split(" ± "))
    assert abs(shown - value) <= 0.06 * error and bar == pytest.approx(error, rel=0.06)


def test_an_exponential_keeps_its_bracket():
    x, r, a, b = sympy.symbols("x r a b")
    numbers = {r: sympy.Float(-2), a: sympy.Float(-0.5), b: sympy.Float(40)}
    formula = arranged(r * sympy.exp(a * (x - b)) + a * x, numbers, numeric=True)
    assert "2.0*exp(-0.5*(x - 40.0))" in plain(formula, "none")


def test_a_law_with_no_linear_part_has_no_time_constant():
    study = find(
        {"t": TIMES[:200], "c": noisy(1 / (1 + TIMES[:200]))}, require="c' = -k*c^2", rounds=1
    )
    assert study.selected.form == "c' = -k*c**2"
    assert not study.selected.derived.quantities


def test_the_transfer_function_is_that_of_the_plant():
    u = np.repeat([0.0, 1, -1, 2, 0], 60)
    y = signal.lsim(([3], [1, 1, 4]), u, TIMES[:300], interp=False)[1]
    told = "y'' = -k*y - c*y' + b*u"
    law = find({"t": TIMES[:300], "u": u, "y": noisy(y, 0.002)}, require=told, rounds=1).selected
    left, right = law.derived.transfer.split(" = ")
    assert left == "y/u"
    for s in (0, 2j, 5):
        found = complex(sympy.sympify(right).subs("s", s))
        assert found == pytest.approx(3 / (s**2 + s + 4), rel=0.05)


def test_later_data_may_have_a_time_format_of_their_own():
    cooling = noisy(20 + 50 * np.exp(-np.arange(60) / 20), 0.002)
    study = find({"t": np.arange(60.0), "T": cooling}, rounds=1, require="T' = -k*(T - room)")
    later = {"t": [f"00:{second:02}" for second in range(60)], "T": noisy(cooling, 0.002, 1)}
    assert study.validate(later, time_format="%M:%S").columns["T"].rms < 0.1
    assert study.selected.simulate(later, time_format="%H:%M")["t"].iloc[-1] == 59 * 60
    assert study.add(later, time_format="%M:%S", rounds=1, alarms=False).dataset.time_range == (
        0,
        59,
    )


@pytest.mark.parametrize(
    ("seconds", "end"), [(500, " s"), (92_000, "(25.6 h)"), (6e5, "(6.94 days)")]
)
def test_many_seconds_are_also_given_in_a_familiar_unit(seconds, end):
    assert str(Quantity("half-life", seconds, 10, "s")).endswith(end)
