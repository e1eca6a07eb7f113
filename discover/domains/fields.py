"""Fields on a ring or a torus, and many objects."""

from typing import Any

import numpy as np

from discover.audit.examiners import ByBlocks
from discover.domains.domain import Domain, Shown
from discover.evaluators.dataset import Floats, Run, spans
from discover.evaluators.fields.scorer import FieldScorer, modules
from discover.evaluators.fields.space import Space
from discover.grammar.modules.fields import Contents, field_modules
from discover.present.canvas import DATA, LAW, grid, label, panels, picture
from discover.present.fitted import FittedLaw
from discover.search.design.field_bench import FieldBench
from discover.search.propose.fields.proposer import propose

_MOST_CHANNELS = 4


def _image(axes: Any, values: Floats, reach: float, title: str, extent: Any = None) -> Any:
    axes.set_title(title)
    options = {"aspect": "auto", "origin": "lower", "interpolation": "nearest", "extent": extent}
    return axes.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach, **options)


def _space_time(space: Space, name: str, data: Run, free: Run, figure: Any, row: Any) -> None:
    sites = (space.to_sites(space.encode(run.observed[name])) for run in (data, free))
    seen, model = (each.reshape(len(each), space.grid[0], -1)[..., 0] for each in sites)
    extent = (space.origin[0], space.origin[0] + space.lengths[0], *data.times[[0, -1]])
    reach, miss = np.abs(seen - seen.mean()).max() or 1, seen - model
    _image(row[0], seen - seen.mean(), reach, label(name), extent)
    figure.colorbar(_image(row[1], model - seen.mean(), reach, "free run", extent), ax=row[1])
    figure.colorbar(_image(row[2], miss, np.abs(miss).max() or 1, "miss", extent), ax=row[2])
    row[0].set_ylabel("t")


def _pictures(law: FittedLaw, scorer: FieldScorer) -> Shown:
    whole = max(scorer.dataset.runs, key=lambda run: run.complete.sum())
    run = whole.take(slice(*max(spans(whole.complete), key=np.ptp)))
    free: Run = scorer.imagine(law.scored, run)
    run, scene = run.take(slice(len(free))), scorer.scene
    if fields := scene.fields[:_MOST_CHANNELS]:
        figure, rows = panels(len(fields), 3)
        for channel, row in zip(fields, rows, strict=True):
            _space_time(scene.space, channel.name, run, free, figure, row)
        cut = " along the first axis" * (len(scene.space.grid) > 1)
        yield (
            picture(figure, wide=True),
            f"Space runs across{cut} and time upwards, about each field's mean. "
            "The free run starts from the first row of the longest unsealed stretch.",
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
    listed=field_modules(Contents(1, 1, 1, 1, 1, 1, 1)), examiner=ByBlocks(driven=True),
    bench=lambda law, scorer: FieldBench(scorer, law.scored),
)  # fmt: skip
