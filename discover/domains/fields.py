"""Fields, and many objects."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from discover.audit.alarms.fields import CHECKS
from discover.audit.examiners import ByBlocks
from discover.domains.domain import Domain, Shown
from discover.evaluators.dataset import Floats, Run, spans
from discover.evaluators.direct import GIVEN_ROWS
from discover.evaluators.fields.scene import Scene
from discover.evaluators.fields.scorer import FieldScorer, modules
from discover.grammar.errors import DiscoverError
from discover.grammar.fields.catalogue import field_modules
from discover.grammar.fields.contents import Contents
from discover.grammar.fields.known import Equations, plugged_in
from discover.grammar.knowledge import Knowledge
from discover.grammar.language import LAW as LAW_KINDS
from discover.grammar.language import Language
from discover.grammar.module import Module
from discover.physics import declared_factors
from discover.present.canvas import DATA, LAW, grid, label, panels, picture
from discover.present.fitted import FittedLaw
from discover.result import Result
from discover.search.design.field_bench import FieldBench
from discover.search.propose.fields.proposer import propose

_MOST_CHANNELS, _SIDES = 4, np.array([-1, 1])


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
    alike, apart = mean + reach * _SIDES, (np.nanmax(np.abs(miss)) or 1) * _SIDES
    panes = ((label(name), seen, alike), ("free run", model, alike), ("miss", miss, apart))
    for axes, (title, values, (low, high)) in zip(row, panes, strict=True):
        image = axes.pcolormesh(*where, values, cmap="RdBu_r", vmin=low, vmax=high, rasterized=True)
        axes.set(title=title, xlabel=scorer.scene.contents.axes[0])
        if values is not seen:
            figure.colorbar(image, ax=axes)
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
            f"Space runs across{cut} and time upwards. White is each field's mean. "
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


def _forbidden(words: Iterable[str], own: Sequence[Module]) -> Iterator[str]:
    for word in (
        word.strip().removeprefix("fields.") for text in words for word in text.split(",")
    ):
        laws = (m for m in own if m.kind in LAW_KINDS and m.kind.name.lower() == word)
        if not (names := [m.name for m in (*laws, *(m for m in own if m.name == word))]):
            raise DiscoverError(
                f"--forbid takes a module from `discover modules` or an equation, not {word!r}"
            )
        yield from names


def _language(result: Result, own: Sequence[Module], plugins: Sequence[Module]) -> Language:
    data, physics, contents = (
        result.dataset,
        result.settings.physics,
        Scene.of(result.dataset).contents,
    )
    if physics.initial or physics.per_run:
        raise DiscoverError(
            "--initial and --per-run are for time series, and these data are fields"
        )
    loaded, wanted = {module.name: module for module in plugins}, result.settings.plugin_modules
    if missing := [name for name in wanted if name not in loaded]:
        raise DiscoverError(f"this study needs the module {missing[0]}; load it with --plugin")
    for name in loaded.keys() & {module.name for module in own}:
        raise DiscoverError(f"fields have a module {name} already; rename the plug-in's")
    added = filter(None, (plugged_in(loaded[name]) for name in dict.fromkeys([*wanted, *loaded])))
    reader = Equations(contents, dict(physics.fix), dict(physics.guess))
    start, ends = reader.read([*physics.start, *physics.require])
    compared = [reader.read([text]) for text in physics.compare]
    ruled_out = reader.read([text for text in physics.forbid if "=" in text], apart=True)
    if any(given for _, given in (*compared, ruled_out)):
        raise DiscoverError(
            "give the conditions at the ends with --require, where every law has them"
        )
    required = reader.read([*physics.require, *physics.start * bool(physics.fix)])[0]
    for name in (dict(physics.fix) | dict(physics.guess)).keys() - reader.met:
        raise DiscoverError(
            f"{name!r} is not a constant of any equation in --start, --require or --compare"
        )
    every = (*own, *(each.on(contents) for each in (*added, *reader.declared.values())))
    knowledge = Knowledge(
        start if start.terms else None,
        tuple(law for law, _ in compared),
        (*required.terms, *ends),
        tuple(term for term in ruled_out[0].terms if not term.site),
        tuple(
            _forbidden(
                (text for text in physics.forbid if "=" not in text),
                every[: len(every) - len(reader.declared)],
            )
        ),
        factors=declared_factors(physics, data),
    )
    return Language(0, 0, every, knowledge)


DOMAIN = Domain(
    "fields", modules, FieldScorer, [propose], pictures=_pictures, contexts=True,
    language=_language, alarms=CHECKS, takes_modules=True,
    listed=field_modules(Contents()), examiner=ByBlocks(driven=True),
    bench=lambda law, scorer: FieldBench(scorer, law.scored),
)  # fmt: skip
