"""Velocities and accelerations that software differenced from another column.

Being close to the derivative proves nothing: a measured or simulated velocity is too. A
differenced column gives itself away by sharing the errors of a finite difference, which are the
position's noise or, where there is none, the stencil's truncation error.

Where the position was rounded afterwards, that noise is lost. The difference then shows in the
column itself: its noise grows with frequency, as no sensor's does, or it breaks off at both ends.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from math import factorial

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import isotonic_regression, nnls

from discover.evaluators.dataset import Floats, Ints, spans
from discover.reading.screening.relations import quantum, rms
from discover.reading.table import quoted
from discover.reading.times.runs import Timeline

_WINDOWS = 600
_PROOF = 8.0
"""Nats. White noise beside an oscillation reached it in about 1 of 100 draws."""
_FEWEST, _MOST = 60, 4_096
"""Rows of the stretch whose spectrum is taken."""


@dataclass(frozen=True, eq=False)
class _Stencils:
    """Weights for one order of derivative, indexed by (stencil,) window and place in the window."""

    centred: Floats
    one_sided: Floats
    accurate: Floats


def differenced(columns: Mapping[str, Floats], timeline: Timeline) -> dict[str, str]:
    """The columns that are finite differences of others, each with its reason."""
    windows = _windows(timeline.run_of, columns) if len(columns) > 1 else None
    if windows is None:
        return {}
    half = windows.shape[1] // 2
    offsets = timeline.times[windows] - timeline.times[windows[:, [half]]]
    offsets /= np.median(np.diff(offsets))
    stencils = [_stencils(offsets, order) for order in (1, 2)]
    near = {
        name: (values[windows] - np.nanmean(values)) / (np.ptp(values[~np.isnan(values)]) or 1)
        for name, values in columns.items()
    }
    parents: dict[str, str] = {}
    for stencil in stencils:
        for name in reversed(list(columns)):
            for parent in columns:
                if name in parents or name in _lineage(parent, parents):
                    continue
                gappy = bool(np.isnan(columns[name][[0, -1]]).any())
                if _is_difference(near[name], near[parent], stencil, offsets, gappy):
                    parents[name] = parent
    for name, parent in permutations(columns, 2):
        free = name not in parents and name not in _lineage(parent, parents)
        if free and _before_rounding(columns[name], columns[parent], timeline):
            parents[name] = parent
    return {
        name: f"differenced from {quoted(parent)}, so it is no new evidence"
        for name, parent in parents.items()
    }


def _lineage(name: str, parents: Mapping[str, str]) -> list[str]:
    return [name, *_lineage(parents[name], parents)] if name in parents else [name]


def _windows(run_of: Ints, columns: Mapping[str, Floats]) -> Ints | None:
    """Stretches of rows within one run: as wide as the runs and their gaps allow."""
    gappy = np.sum([np.isnan(values) for values in columns.values()], axis=0) > len(columns) - 2
    breaks = np.cumsum(gappy | np.roll(gappy, 1)) + run_of
    for half, fewest in [(15, 300), (7, 60), (4, 20), (2, 8)]:
        centres = np.flatnonzero(breaks[2 * half :] == breaks[: -2 * half]) + half
        if len(centres) >= fewest:
            return centres[:: len(centres) // _WINDOWS + 1, None] + np.arange(-half, half + 1)
    return None


def _polynomial(offsets: Floats, reach: int, degree: int, order: int) -> Floats:
    """Savitzky-Golay weights: the derivative of a polynomial fitted to the nearest rows."""
    half = offsets.shape[1] // 2
    inner = slice(half - reach, half + reach + 1)
    powers = (offsets[:, inner, None] / reach) ** np.arange(degree + 1)
    weights = np.zeros_like(offsets)
    weights[:, inner] = np.linalg.pinv(powers)[:, order] * factorial(order) / reach**order
    return weights


def _chord(offsets: Floats, back: int, ahead: int) -> Floats:
    half = offsets.shape[1] // 2
    weights = np.zeros_like(offsets)
    weights[:, half + ahead] = 1 / (offsets[:, half + ahead] - offsets[:, half - back])
    weights[:, half - back] = -weights[:, half + ahead]
    return weights


def _stencils(offsets: Floats, order: int) -> _Stencils:
    half = offsets.shape[1] // 2
    reaches = range(1, half + 1)
    centred: list[Floats] = []
    one_sided: list[Floats] = []
    # Software uses either the recorded times or a nominal step.
    nominal = np.arange(-half, half + 1.0)[None]
    for times in [nominal] if np.abs(offsets - nominal).max() < 1e-6 else [offsets, nominal]:
        fits = [_polynomial(times, reach, 2, order) for reach in reaches]
        fits += [_polynomial(times, reach, 2 + order, order) for reach in reaches[1:] if half > 2]
        if order == 1:
            fits += [_chord(times, reach, reach) for reach in reaches]
            sided = [_chord(times, 0, 1), _chord(times, 1, 0)]
        else:
            fits += [(_chord(times, 0, k) - _chord(times, k, 0)) / k for k in reaches]
            sided = [np.roll(fits[0], shift, axis=1) for shift in (1, -1)]
        centred += [np.broadcast_to(weights, offsets.shape) for weights in fits]
        one_sided += [np.broadcast_to(weights, offsets.shape) for weights in sided]
    reach = min(half, 4)
    accurate = _polynomial(offsets, reach, 2 * reach, order)
    return _Stencils(np.array(centred), np.array(one_sided), accurate)


def _misfit(target: Floats, estimate: Floats) -> float:
    """What is left of `target` after the best multiple of `estimate`, so units do not matter."""
    return rms(target - estimate * (target @ estimate) / (estimate @ estimate or 1))


def _roughness(near: Floats, offsets: Floats) -> float:
    """The size of the noise in a column: what its own neighbouring rows cannot predict.

    A cycle that is coarsely sampled looks rough to a few of them, but follows from a longer past.
    """
    half = near.shape[1] // 2
    reach = min(half, 3)
    around = [half + step for step in range(-reach, reach + 1) if step]
    fitted = np.linalg.lstsq(near[:, around], near[:, half])[0]
    powers = offsets[:, around, None] ** np.arange(len(around))
    interpolating = np.linalg.pinv(powers)[:, 0]
    rough = min(
        rms((near[:, half] - np.sum(w * near[:, around], -1)) / np.sqrt(1 + np.sum(w**2, -1)))
        for w in (fitted, interpolating)
    )
    past, last = near[:, -1 - len(near) // 4 : -1], near[:, -1]
    return min(rough, rms(last - past @ np.linalg.lstsq(past, last)[0]))


def _is_difference(
    near: Floats, parent: Floats, stencils: _Stencils, offsets: Floats, ends_empty: bool
) -> bool:
    whole = ~(np.isnan(near).any(axis=1) | np.isnan(parent).any(axis=1))
    if whole.sum() < 8:
        return False
    target = near[whole, near.shape[1] // 2]
    target = target - target.mean()
    spread = rms(target)

    def estimates(weights: Floats) -> Floats:
        found = np.einsum("...wp,wp->...w", weights, parent)[..., whole]
        return np.asarray(found - found.mean(axis=-1, keepdims=True))

    centred, one_sided = estimates(stencils.centred), estimates(stencils.one_sided)
    every = np.concatenate([centred, one_sided])
    closest = min(every, key=lambda estimate: _misfit(target, estimate))
    if _misfit(target, closest) >= 0.5 * spread:
        return False
    accurate = _misfit(target, estimates(stencils.accurate))
    if accurate < 1e-8 * spread:
        return False
    # Euler's method makes a simulated rate an exact one-sided difference too, but unlike
    # differencing it leaves no empty cell at the end.
    if min(_misfit(target, e) for e in (every if ends_empty else centred)) < 0.005 * accurate:
        return True
    # Smoothed differences are positive blends of plain ones.
    blends = every if len(target) > 3 * len(every) else closest[None]
    misfit = nnls(np.sign(target @ closest) * blends.T, target, maxiter=10_000)[1]
    misfit /= np.sqrt(len(target))
    noise = _roughness(near[whole], offsets[whole])
    return bool(noise > 1e-4 * spread and misfit < 0.4 * noise and misfit < 0.5 * accurate)


def _before_rounding(rate: Floats, position: Floats, timeline: Timeline) -> bool:
    """Whether `rate` was differenced from digits of `position` that were not saved."""
    run = slice(0, min(int(np.searchsorted(timeline.run_of, 1)), 4 * _MOST))
    times, rate, position = timeline.times[run], rate[run], position[run]
    stretches = spans(~np.isnan(rate) & ~np.isnan(position))
    if not len(stretches) or np.diff(stretches).max() < _FEWEST:
        return False
    start, end = stretches[np.diff(stretches).argmax()]
    t, v, x = (values[start:end][:_MOST] for values in (times, rate, position))
    if not x.std() or np.mean(np.diff(v) == 0) > 0.5:  # a coarse sensor's steps are no noise
        return False
    t, v = (t - t[0]) / np.ptp(t), (v - v.mean()) / v.std()
    basis = np.column_stack([cumulative_trapezoid(v, t, initial=0), v, t, np.ones(len(t))])
    residual = x - basis @ np.linalg.lstsq(basis, x)[0]
    left, trend = rms(residual), rms(x - basis[:, 1:] @ np.linalg.lstsq(basis[:, 1:], x)[0])
    # Its integral must be the position, but for the rounding and the position's own noise.
    rough = rms(np.diff(residual)) > left
    if left > 0.25 * trend or left >= quantum(x) * (5 if rough else 0.5):
        return False
    present = np.flatnonzero(~np.isnan(position))
    ends = [rate[present][::sense] for sense in (1, -1)]
    return all(map(_breaks_off, ends)) or _noise_rises(v)


def _breaks_off(rate: Floats) -> bool:
    """A centred difference has no first value, or a one-sided one that is out of line."""
    if np.isnan(rate[0]):
        return not np.isnan(rate[15:30]).any()
    bends = np.abs(np.diff(rate[:30], 4))
    return bool(bends[0] > 10 * bends[1:].max())


def _noise_rises(rate: Floats) -> bool:
    """Whether the spectrum above the signal is a stencil's, and no spectrum that only falls.

    Each is judged by Whittle's likelihood, from the frequency that favours the stencil most.
    """
    power = np.abs(np.fft.rfft(rate * np.kaiser(len(rate), 7))) ** 2 + 1e-300
    omega = 2 * np.pi * np.fft.rfftfreq(len(rate))
    gains = [np.sin(omega / 2)]
    for reach in (1, 2, 3, 4, 5, 7):
        lags = np.arange(1, reach + 1)
        gains += [np.sin(np.outer(omega, lags)) @ lags]
    floors = np.array([[1e-4], [1e-3], [1e-2], [0.1]])
    for start in np.unique(np.geomspace(3, len(power) / 2, 24).astype(int)):
        own = power[start:]
        # What the window leaks from a clean signal is smooth, and noise is not.
        if start <= power.argmax() or np.median(np.abs(np.diff(np.log(own)))) < 0.4:
            continue
        falling = isotonic_regression(own, increasing=False).x
        for gain in (gain for gain in gains if start < 0.7 * gain.argmax()):
            shapes = (gain[start:] / gain.max()) ** 2 + floors
            nats = np.log(np.mean(own / shapes, axis=1)) + np.log(shapes).mean(axis=1)
            if len(own) * (np.log(falling).mean() - nats.min()) > _PROOF:
                return True
    return False
