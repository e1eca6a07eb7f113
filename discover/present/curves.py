"""The pictures of a table's formula."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.present.canvas import DATA, FAINT, LAW, OPENED, Picture, grid, label, picture
from discover.present.fitted import FittedLaw

if TYPE_CHECKING:
    from discover.evaluators.tables.scorer import TableScorer

_DOTS, _INPUTS, _RIVALS = 1500, 6, 4
_BEYOND = 0.35
"""Of an input's range, on each side."""


def _spans_decades(values: Floats) -> bool:
    return bool(values.min() > 0 and values.max() > 100 * values.min())


def _along(law: FittedLaw, scorer: "TableScorer", j: int, axes: Any) -> None:
    """Each row is moved to the other inputs' medians, and keeps its miss."""
    rows = scorer.sample.take(np.arange(0, scorer.rows_scored, scorer.rows_scored // _DOTS + 1))
    own, x, everywhere = law.scored, rows.columns[j], scorer.sample.columns[j]

    def cut(other: Any, at: Floats) -> Floats:
        columns = np.repeat(np.median(rows.columns, axis=1, keepdims=True), len(at), axis=1)
        columns[j] = at
        return scorer.values(other.equations, other.fit.values, columns)

    there, middle = scorer.values(own.equations, own.fit.values, rows.columns), cut(own, x)
    relative = (
        scorer.noisy(rows, own.program, own.fit.values).knee and there.min() * there.max() > 0
    )
    moved = middle * rows.target / there if relative else middle + rows.target - there
    wide, ends = _spans_decades(everywhere), np.array([everywhere.min(), everywhere.max()])
    low, high = np.log(ends) if wide else ends
    at = np.linspace(low - _BEYOND * (high - low), high + _BEYOND * (high - low), 240)
    at = np.exp(at) if wide else at
    axes.plot(x, moved, ".", ms=3, color=DATA)
    axes.set(
        xscale="log" if wide else "linear", yscale="log" if _spans_decades(moved) else "linear"
    )
    axes.margins(y=0.4)
    axes.set(xlim=at[[0, -1]], ylim=axes.get_ylim())
    for entry in law.result.outcome.rivals[:_RIVALS]:
        axes.plot(at, cut(entry.scored, at), color=OPENED, lw=0.7)
    axes.plot(at, cut(own, at), color=LAW)
    for outside in ((at[0], ends[0]), (ends[1], at[-1])):
        axes.axvspan(*outside, color=FAINT, alpha=0.2, lw=0)
    dataset = scorer.dataset
    axes.set(xlabel=label(dataset.inputs[j].name, 60), ylabel=label(dataset.observed[0].name))


def pictures(law: FittedLaw, scorer: "TableScorer") -> Iterator[tuple[Picture, str]]:
    leaves = law.scored.equations.observe[0].mean.leaves()
    if used := sorted({leaf.label for leaf in leaves if leaf.op == "input"})[:_INPUTS]:
        figure, column = grid(*[2.6 if len(used) == 1 else 1.7] * len(used))
        for j, axes in zip(used, column, strict=True):
            _along(law, scorer, j, axes)
        others = (
            " The other inputs are at their medians, and each row is moved there with its miss."
        )
        yield (
            picture(figure, wide=True),
            "The data as dots, the formula in blue and its nearest rivals in orange. Where it is "
            "shaded there are no data, and the formula is extrapolating."
            + others
            * (len(used) > 1),
        )
    sample, every = scorer.sample, slice(None, None, scorer.rows_scored // _DOTS + 1)
    predicted = scorer.values(law.scored.equations, law.scored.fit.values, sample.columns)
    figure, (axes,) = grid(2.0)
    x = predicted if used else np.arange(1.0, len(sample) + 1)
    axes.plot(x[every], scorer.standardised(law.scored, sample)[0][every], ".", ms=3, color=DATA)
    axes.axhline(0, color=LAW, lw=0.8)
    axes.set(xlabel="predicted" if used else "row", ylabel="miss, in units of the noise")
    axes.set_xscale("log" if used and _spans_decades(x) else "linear")
    yield picture(figure, wide=True), "What the formula leaves. Noise shows no pattern."
