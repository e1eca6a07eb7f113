"""Rates and energies that the library does not hold, by open search."""

import numpy as np
import pytest
from support import TIMES, close, find, noisy, solve, swing

import discover


@pytest.mark.parametrize("seed", [0, 4], ids=["after an impact stood in", "after a product tied"])
def test_a_morse_well_is_an_energy(seed):
    x = swing(k=0, c=0.05, start=(2.5, 0), force=lambda t, x, v: 4 * np.expm1(-x) * np.exp(-x))[0]
    law = find({"t": TIMES, "x": noisy(x, 0.002, seed)}).selected
    assert law.family == "H+port"
    beyond = [float(law.rates["x_dot"].subs({"x": x, "x_dot": 0})) for x in (-1.5, 5)]
    assert beyond == close([4 * np.expm1(-x) * np.exp(-x) for x in (-1.5, 5)])


def test_a_ratio_in_two_variables_replaces_its_patches():
    def rates(_, s):
        eaten = s[0] * s[1] / (1 + s[0] + 0.5 * s[1])
        return s[0] * (1 - s[0] / 5) - 2 * eaten, 1.5 * eaten - 0.6 * s[1]

    times, starts = np.linspace(0, 25, 300), [(1, 0.5), (4, 3), (0.5, 2)]
    paths = (noisy(solve(rates, start, times), 0.003, seed) for seed, start in enumerate(starts))
    law = find([{"t": times, "x": x, "y": y} for x, y in paths], holdout=0).selected
    far = {"x": 12.0, "y": 9.0}
    assert [float(law.rates[name].subs(far)) for name in far] == close(rates(0, (12.0, 9.0)))


def test_the_solvers_guard_is_not_printed_but_still_guards(tmp_path):
    height = noisy((1 - TIMES[:300] / 20) ** 2, 0.002)
    find({"t": TIMES[:300], "h": height}, out=tmp_path / "tank.study")
    law = discover.load(tmp_path / "tank.study").selected
    assert "sqrt(h)" in law.text and "Max" not in law.text
    assert law.simulate(initial={"h": 0.01}, until=3)["h"].iloc[-1] == pytest.approx(0, abs=1e-3)
