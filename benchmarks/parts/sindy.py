"""PySINDy as a careful user runs it: library and threshold tuned by a free run on held-out rows."""

import itertools
import warnings

import numpy as np
import pysindy
import sympy
from scipy.integrate import odeint

_THRESHOLDS = np.geomspace(1e-3, 3, 8)
_LIBRARIES = ((1, False), (2, False), (3, False), (1, True), (3, True))
"""The polynomial degree, and whether sines and cosines join it."""
_FITTED_SHARE = 0.75
_AS_GOOD = 1.5
"""The sparsest law is taken among those within this factor of the least held-out error."""


def _library(degree: int, waves: bool):
    polynomials = pysindy.PolynomialLibrary(degree)
    return polynomials + pysindy.FourierLibrary() if waves else polynomials


def _features(library, symbols) -> list[sympy.Expr]:
    """The names are PySINDy's own, such as "x0^2 x1" and "sin(1 x0)"."""
    plain = sympy.symbols(f"x:{len(symbols)}")
    names = (name.replace("^", "**").replace(" ", "*") for name in library.get_feature_names())
    return [sympy.sympify(name).xreplace(dict(zip(plain, symbols, strict=True))) for name in names]


def _coefficients(t, table, count, shape, threshold, weak):
    """The first `count` columns are states, and the rest inputs."""
    library = _library(*shape)
    if weak:
        np.random.seed(0)  # noqa: NPY002  (PySINDy draws its test functions from the global state)
        library = pysindy.WeakPDELibrary(library, spatiotemporal_grid=t, K=100)
    model = pysindy.SINDy(
        pysindy.STLSQ(threshold), library, None if weak else pysindy.SmoothedFiniteDifference()
    )
    return model.fit(table, t=t).coefficients()[:count]


def free_run(library, coefficients, start, t, inputs) -> np.ndarray:
    """`library` maps the states and inputs to the features. Inputs are linear between rows."""

    def rates(x, time):
        return coefficients @ library(*x, *(np.interp(time, t, u) for u in inputs.T))

    path, report = odeint(rates, start, t, rtol=1e-6, mxstep=300, full_output=True)
    return path if report["message"] == "Integration successful." else path * np.nan


def sweep(t, states, inputs, symbols, weak: bool) -> list[sympy.Expr]:
    """Each state's rate. `states` and `inputs` are (row, column)."""
    table, count, cut = np.hstack([states, inputs]), states.shape[1], int(_FITTED_SHARE * len(t))
    tried = []
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for shape, threshold in itertools.product(_LIBRARIES, _THRESHOLDS):
            if threshold == _THRESHOLDS[0]:
                features = _features(_library(*shape).fit(table), symbols)
                library = sympy.lambdify(symbols, features)
            found = _coefficients(t[:cut], table[:cut], count, shape, threshold, weak)
            path = free_run(library, found, states[cut], t[cut:], inputs[cut:])
            miss = np.nan_to_num(np.mean((path - states[cut:]) ** 2), nan=np.inf)
            tried.append((miss, np.count_nonzero(found), len(tried), shape, threshold, features))
        good = [entry[1:] for entry in tried if entry[0] <= _AS_GOOD * min(tried)[0]]
        *_, shape, threshold, features = min(good)
        found = _coefficients(t, table, count, shape, threshold, weak)
    return [sympy.Add(*(c * f for c, f in zip(own, features, strict=True) if c)) for own in found]
