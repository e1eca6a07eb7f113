"""Whether a holdout is taken, and which inputs the search may still see inside it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from discover.audit.seal import (
    DEFAULT_SHARE,
    UNITS,
    Grain,
    Seal,
    can_decide,
    choose_seal,
    rows_needed,
    unsealed,
)
from discover.evaluators.dataset import Dataset, Floats

_SERIES = Grain()
_LAGS = 6
_MOST_WINDOWS = 20_000
_FEWEST_WINDOWS = 5
"""For each coefficient of a regression."""
_FOLLOWS = 0.5
"""The share of an input's own surprises that the measurements must explain."""
_SMOOTHED = 4.0
_EXACT = 1e-6
"""An input whose own past leaves less than this share of its variance follows only a schedule."""


@dataclass(frozen=True)
class Holdout:
    seal: Seal
    known_inputs: tuple[str, ...]
    """The experimenter's own choices. They are no evidence, so they stay visible in sealed rows."""


def _unexplained(design: Floats, target: Floats) -> float:
    """The variance that least squares leaves, corrected for the coefficients that it spends."""
    design, target = design - design.mean(axis=0), target - target.mean()
    miss = target - design @ np.linalg.lstsq(design, target)[0]
    return float(miss @ miss / (len(target) - design.shape[1] - 1))


def follows_state(dataset: Dataset, name: str) -> bool:
    """Whether an input is computed from the measurements, so that it would give sealed ones away.

    It is if earlier measurements predict it far better than its own past alone does, or if it moves
    with the measurements of its own row, noise and all.
    """
    parts = [
        sliding_window_view(
            np.column_stack([run.inputs[name], *run.observed.values()]), _LAGS + 1, axis=0
        )[:: dataset.rows // _MOST_WINDOWS + 1]
        for run in dataset.runs
        if len(run) > _LAGS
    ]
    windows = np.concatenate(parts or [np.empty((0, 1, 1))])
    windows = windows[np.isfinite(windows).all(axis=(1, 2))]
    if len(windows) < _FEWEST_WINDOWS * windows[:1].size or not len(windows):
        return False
    windows = windows / windows.std(axis=(0, 2), keepdims=True).clip(1e-300)
    now, past = windows[:, 0, -1], windows[:, :, :-1]
    if not (own := _unexplained(past[:, 0], now)) > _EXACT:
        return False
    history, measured = past.reshape(len(past), -1), windows[:, 1:, -1]
    if (surprise := _unexplained(history, now)) < (1 - _FOLLOWS) * own:
        return True
    # Within a row the cause is unknown, but a system smooths its input and a controller does not.
    sharp = max(_unexplained(history, column) for column in measured.T) > surprise / _SMOOTHED
    return sharp and _unexplained(np.hstack([history, measured]), now) < (1 - _FOLLOWS) * surprise


def is_imposed(dataset: Dataset, name: str) -> bool:
    return not follows_state(dataset, name)


def choose_holdout(
    dataset: Dataset, fraction: float | None, seed: int, repeats: Collection[int] = (),
    grain: Grain = _SERIES, shows: Callable[[Dataset, str], bool] = is_imposed,
) -> Holdout:  # fmt: skip
    """The rows to seal. Without a `fraction`, none unless they could reach a verdict.

    `shows` says whether an input stays visible. The defaults are those of a time series.
    """
    runs = [run for run in range(len(dataset.runs)) if run not in repeats]
    share = DEFAULT_SHARE if fraction is None else fraction

    def sealed(grain: Grain) -> Seal:
        seal = choose_seal([len(dataset.runs[run]) for run in runs], share, seed, grain)
        return tuple((runs[place], first, end) for place, first, end in seal)

    if not (seal := sealed(grain)) or (fraction is None and not can_decide(seal, grain)):
        return Holdout((), ())
    visible = unsealed(dataset, seal) if dataset.inputs else dataset
    known = tuple(c.name for c in dataset.inputs if shows(visible, c.name))
    # Where an input is hidden the state is lost, so there must be few such places.
    hidden = len(known) < len(dataset.inputs)
    return Holdout(sealed(replace(grain, stretches=UNITS)) if hidden else seal, known)


def shortfall(dataset: Dataset, grain: Grain) -> str:
    """What data would do, where the default holdout was not taken."""
    return (
        f"{dataset.rows:,} rows are too few to seal some for a verdict; that takes "
        f"{rows_needed(grain)} rows, or {UNITS} new runs given to `discover preregister`"
    )
