"""A curve's plateau, half-way point and peak, against a fit that has them as its constants."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from support import find

X = np.linspace(0.3, 11, 30)
PLATEAU, HALF, PEAK, AT_PEAK = "plateau of y", "x at half-way", "peak y", "x at the peak"
PLAIN_NOISE = "outliers,mixed_noise,proportional_noise"


@pytest.mark.parametrize(
    ("stated", "plain", "names"),
    [
        ("x/(a + b*x)", lambda x, p, h: p * x / (h + x), [PLATEAU, HALF]),
        ("1/(a + b*exp(-k*x))", lambda x, p, h, k: p / (1 + np.exp(k * (h - x))), [PLATEAU, HALF]),
        ("a*exp(-k*x)", lambda x, h, a: a * 2 ** (-x / h), [HALF]),
        ("a*x*exp(-k*x)", lambda x, p, m: p * x / m * np.exp(1 - x / m), [PEAK, AT_PEAK]),
        ("a*x**n", lambda x, a, n: a * x ** (-1 / n), []),
        ("a + b*log(x)", lambda x, a, b: a + b * np.log(x), []),
    ],
)  # fmt: skip
def test_landmarks_have_the_values_and_errors_of_a_direct_fit(stated, plain, names):
    start = [7.3, 4.1, 0.9][: plain.__code__.co_argcount - 1]
    y = plain(X, *start) + 0.01 * np.random.default_rng(0).standard_normal(len(X))
    study = find(
        {"x": X, "y": y},
        target="y",
        require=f"y = {stated}",
        forbid=PLAIN_NOISE,
        rounds=1,
        alarms=True,
    )
    best, covariance = curve_fit(plain, X, y, start)
    found = study.selected.derived.quantities
    assert [quantity.name for quantity in found] == names
    assert [q.value for q in found] == pytest.approx(best[: len(names)], rel=1e-4)
    errors = np.sqrt(covariance.diagonal())[: len(names)]
    assert [q.stderr for q in found] == pytest.approx(errors, rel=0.02)
