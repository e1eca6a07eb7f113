"""Fields, and many objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from discover.audit.examiners import ByBlocks
from discover.domains.domain import Domain, Shown
from discover.evaluators.dataset import Floats, Run, spans
from discover.evaluators.direct import GIVEN_ROWS
from discover.evaluators.fields.scorer import FieldScorer, modules
from discover.grammar.fields.catalogue import field_modules
from discover.grammar.fields.contents import Contents
from discover.present.canvas import DATA, LAW, grid, label, panels, picture
from discover.present.fitted import FittedLaw
from discover.search.design.field_bench import FieldBench
from discover.search.propose.fields.proposer import propose

_MOST_CHANNELS = 4


def _image(axes: Any, values: Floats, reach: float, title: str, where: Sequence[Floats]) -> Any:
    axes.set_title(title)
    return axes.pcolormesh(*where, values, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)


def _section(scorer: FieldScorer, values: Floats) -> Floats:
    """(row, site) along the first axis, through the middle of the others."""
    if (space := scorer.survey.space).amplitudes:
        return np.asarray(space.to_sites(space.encode(values)))
    return values[:, :, *(size // 2 for size in values.shape[2:])]


def _space_time(
    scorer: FieldScorer, name: str, data: Run, free: Run, figure: Any, row: Any
) -> None:
    seen, model = (_section(scorer, run.observed[name]) for run in (data, free))
    mean, where = np.nanmean(seen), (scorer.scene.places[0], data.times)
    reach, miss = np.nanmax(np.abs(seen - mean)) or 1, seen - model
    _image(row[0], seen - mean, reach, label(name), where)
    figure.colorbar(_image(row[1], model - mean, reach, "free run", where), ax=row[1])
    figure.colorbar(_image(row[2], miss, np.nanmax(np.abs(miss)) or 1, "miss", where), ax=row[2])
    row[0].set_ylabel("t")


def _pictures(law: FittedLaw, scorer: FieldScorer) -> Shown:
    whole = max(scorer.dataset.runs, key=lambda run: run.complete.sum())
    run = whole.take(slice(*max(spans(whole.complete), key=np.ptp)))
    free: Run = scorer.imagine(law.scored, run, GIVEN_ROWS)
    run, scene = run.take(slice(len(free))), scorer.scene
    if fields := scene.fields[:_MOST_CHANNELS]:
        figure, rows = panels(len(fields), 3)
        for channel, row in zip(fields, rows, strict=True):
            _space_time(scorer, channel.name, run, free, figure, row)
        cut = " along the first axis" * (len(scene.axes) > 1)
        yield (
            picture(figure, wide=True),
            f"Space runs across{cut} and time upwards, about each field's mean. "
            "The free run starts at the first row of the longest unsealed stretch.",
        )
    if variables := scene.variables[:_MOST_CHANNELS]:
        figure, column = grid(*[1.3] * len(variables))
        for channel, axes in zip(variables, column, strict=True):
            axes.plot(run.times, run.observed[channel.name][:, :8], ".", ms=2.5, color=DATA)
            axes.plot(run.times, free.observed[channel.name][:, :8], color=LAW)
            axes.set_ylabel(label(channel.name))
        yield (
            picture(figure, wide=True),
            "The objects: data as dots, and the same free run as lines.",
        )


DOMAIN = Domain(
    "fields", modules, FieldScorer, [propose], pictures=_pictures, contexts=True,
    listed=field_modules(Contents()), examiner=ByBlocks(driven=True),
    bench=lambda law, scorer: FieldBench(scorer, law.scored),
)  # fmt: skip
