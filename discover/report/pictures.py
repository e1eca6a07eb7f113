"""The figures of a study whose law is no set of ordinary differential equations."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from discover.evaluators.dataset import Floats, Layout, Run, spans
from discover.evaluators.fields.space import Space
from discover.languages import direct_scorer_of
from discover.present.fitted import FittedLaw
from discover.report.canvas import BAD, DATA, FAINT, LAW, SERIES, Picture, grid, label, picture

Shown = Iterator[tuple[Picture, str]]
"""Each picture with its caption."""
_MOST_CHANNELS = 4
_MARKS = {"star": ("o", LAW), "body": ("D", SERIES[0]), "artifact": ("s", BAD), "flash": ("x", BAD)}


def _panels(rows: int, columns: int, height: float = 1.9) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.2, 0.4 + height * rows))
    return figure, figure.subplots(rows, columns, squeeze=False, sharex="row", sharey="row")


def _image(axes: Any, values: Floats, reach: float, title: str, extent: Any = None) -> Any:
    axes.set_title(title)
    options = {"aspect": "auto", "origin": "lower", "interpolation": "nearest", "extent": extent}
    return axes.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach, **options)


def _space_time(space: Space, name: str, data: Run, free: Run, figure: Figure, row: Any) -> None:
    seen, model = (
        space.to_sites(space.encode(run.observed[name])).reshape(len(run), space.grid[0], -1)[
            ..., 0
        ]
        for run in (data, free)
    )
    extent = (space.origin[0], space.origin[0] + space.lengths[0], *data.times[[0, -1]])
    reach, miss = np.abs(seen - seen.mean()).max() or 1, seen - model
    _image(row[0], seen - seen.mean(), reach, label(name), extent)
    figure.colorbar(_image(row[1], model - seen.mean(), reach, "free run", extent), ax=row[1])
    figure.colorbar(_image(row[2], miss, np.abs(miss).max() or 1, "miss", extent), ax=row[2])
    row[0].set_ylabel("t")


def _fields(law: FittedLaw, scorer: Any) -> Shown:
    whole = max(scorer.dataset.runs, key=lambda run: run.complete.sum())
    run = whole.take(slice(*max(spans(whole.complete), key=np.ptp)))
    free: Run = scorer.imagine(law.scored, run)
    run, scene = run.take(slice(len(free))), scorer.scene
    if fields := scene.fields[:_MOST_CHANNELS]:
        figure, panels = _panels(len(fields), 3)
        for channel, row in zip(fields, panels, strict=True):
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


def _images(law: FittedLaw, scorer: Any) -> Shown:
    from discover.evaluators.special.sky import thing_of, things

    frames, scored = scorer.own, law.scored
    camera, middle = frames.camera, len(frames.images) // 2
    shape = (len(frames.images), *camera.shape)
    ra, dec = camera.direction(*(each.ravel() for each in np.indices(shape)[[0, 2, 1]]))
    ra0 = camera.settings["ra"][0]
    light = frames.images - np.nanmedian(frames.images, axis=(1, 2), keepdims=True)
    points = ((ra - ra0 + 180) % 360 - 180 + ra0)[frames.seen], dec[frames.seen]
    counts, across, up = np.histogram2d(*points, bins=80)
    stack = np.histogram2d(*points, bins=80, weights=light.ravel()[frames.seen])[0] / counts
    figure = Figure(figsize=(4.2, 4.0))
    sky, detector = figure.subplots(1, 2)
    bright = {"cmap": "gray_r", "origin": "lower", "vmin": -scorer.noise, "vmax": 5 * scorer.noise}
    sky.imshow(stack.T, extent=(*across[[0, -1]], *up[[0, -1]]), aspect="auto", **bright)
    sky.set(title="all images, stacked on the sky", xlabel="ra", ylabel="dec")
    detector.imshow(light[middle], **bright)
    detector.set(title="one image", xlim=(0, camera.shape[1] - 1), ylim=(0, camera.shape[0] - 1))
    for term in things(scored.program):
        thing, (mark, colour) = (
            {"parallax": 0.0} | thing_of(term, scored.fit.values),
            _MARKS[term.module],
        )
        style = {"marker": mark, "color": colour, "mfc": "none", "ms": 11}
        detector.plot(*(own[middle] for own in camera.place(term.module, thing)), **style)
        if "ra" in thing:
            times = camera.times[[0, -1]]
            east = (
                (thing["ra"] - ra0 + 180) % 360
                - 180
                + ra0
                + thing.get("ra_rate", 0) * times / np.cos(np.radians(thing["dec"]))
            )
            north = thing["dec"] + thing.get("dec_rate", 0) * times
            sky.plot(east, north, markevery=[1], **style)
            sky.annotate(
                scored.equations.labels[str(term)],
                (east[1], north[1]),
                (7, 6),
                textcoords="offset points",
                color=colour,
                size=7,
            )
    yield (
        picture(figure, wide=True),
        "Circles are stars, diamonds end the paths of moving bodies, and squares are artifacts, "
        "which stay on the detector.",
    )


def _detections(law: FittedLaw, scorer: Any) -> Shown:
    run, (number, first, *_) = scorer.dataset.runs[0], scorer.dataset.observed
    figure, (upper, lower) = grid(2.4, 1.4)
    places, counts = run.observed[first.name], run.observed[number.name]
    rows, columns = np.nonzero(np.arange(places.shape[1]) < counts[:, None])
    upper.plot(run.times[rows], places[rows, columns], ".", ms=2, color=DATA)
    lower.plot(run.times, counts, ".", ms=3, color=FAINT)
    tracked = scorer.tracked(
        law.scored.program, law.scored.fit.values, scorer.frames(scorer.dataset)[0]
    )
    lower.plot(run.times, tracked[:, 1], color=LAW)
    upper.set_ylabel(label(first.name))
    lower.set(xlabel="t", ylabel="number")
    yield (
        picture(figure, wide=True),
        "The detections of the first run, and below their number "
        "beside the objects that the law counts.",
    )


def _symbols(law: FittedLaw, scorer: Any) -> Shown:
    (table, chances), names = scorer.chances(law.scored), law.states
    figure, (axes,) = grid(3.0)
    places = np.exp(2j * np.pi * np.arange(len(table)) / len(table))
    for name, place in zip(names, places, strict=True):
        axes.text(
            place.real,
            place.imag,
            name,
            ha="center",
            va="center",
            bbox={"boxstyle": "circle,pad=0.6", "fc": "white", "ec": LAW},
        )
    for state, place in enumerate(places):
        for to in np.unique(table[state][chances[state] > 0.01]):
            symbols = np.flatnonzero((table[state] == to) & (chances[state] > 0.01))
            words = "\n".join(
                f"{label(scorer.dataset.observed[0].labels[x], 10)}: {chances[state, x]:.2f}"
                for x in symbols
            )
            end = (
                1.55 * place
                if to == state
                else (place + places[to]) / 2 - 0.2j * (places[to] - place)
            )
            axes.text(
                end.real, end.imag, "↻ " * bool(to == state) + words, ha="center", va="center"
            )
            arrow = {
                "arrowstyle": "->",
                "connectionstyle": "arc3,rad=0.25",
                "shrinkA": 16,
                "shrinkB": 16,
                "color": DATA,
            }
            axes.annotate(
                "",
                (places[to].real, places[to].imag),
                (place.real, place.imag),
                arrowprops=arrow if to != state else None,
            )
    axes.set(xlim=(-2, 2), ylim=(-1.7, 1.7))
    axes.set_axis_off()
    yield (
        picture(figure),
        "The machine: each arrow has its symbol and chance. Those below 1% are left out.",
    )


def _counts(law: FittedLaw, scorer: Any) -> Shown:
    counts, chances = (
        scorer.tally(scorer.dataset),
        scorer.chances(law.scored.program, law.scored.fit.values),
    )
    figure, (row,) = _panels(1, 2, 2.8)
    for axes, values, title in zip(
        row,
        (counts / counts.sum(axis=2, keepdims=True), chances),
        ("counted", "predicted"),
        strict=True,
    ):
        shown = axes.imshow(values[..., 0], vmin=0, vmax=1, aspect="auto")
        axes.set(title=title, xlabel="measurement")
    row[0].set_ylabel("preparation")
    figure.colorbar(shown, ax=row[1])
    yield (
        picture(figure, wide=True),
        "The share of the first outcome. Blank cells are sealed or were not measured.",
    )


def _words(law: FittedLaw, scorer: Any) -> Shown:
    z = scorer.assess(law.scored, replace(scorer.dataset)).residuals
    figure, (axes,) = grid(2.0)
    axes.plot(z, ".", ms=3)
    axes.set(xlabel="trials, in the order of their words", ylabel="miss, in standard deviations")
    yield (
        picture(figure, wide=True),
        "How far each state after its word lies from the prediction, a colour for each coordinate.",
    )


_DRAWERS: Mapping[Layout, Callable[[FittedLaw, Any], Shown]] = {
    "fields": _fields, "images": _images, "detections": _detections, "symbols": _symbols,
    "counts": _counts, "words": _words,
}  # fmt: skip


def pictures(law: FittedLaw) -> list[tuple[Picture, str]]:
    """Sealed rows are never drawn."""
    return list(_DRAWERS[law.result.dataset.layout](law, direct_scorer_of(law.result)))
