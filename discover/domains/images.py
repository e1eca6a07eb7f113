"""Stacks of images of a sky."""

from typing import Any

import numpy as np

from discover.domains.domain import Domain, Shown
from discover.evaluators.special.sky import SkyScorer, thing_of, things
from discover.grammar.modules.menu import sky_modules
from discover.present.canvas import BAD, LAW, SERIES, picture, sheet
from discover.present.fitted import FittedLaw
from discover.search.design.benches import ImageBench
from discover.search.propose.special.sky import propose

_MARKS = {"star": ("o", LAW), "body": ("D", SERIES[0]), "artifact": ("s", BAD), "flash": ("x", BAD)}


def _pictures(law: FittedLaw, scorer: SkyScorer) -> Shown:
    frames, scored = scorer.own, law.scored
    camera, middle = frames.camera, len(frames.images) // 2
    shape = (len(frames.images), *camera.shape)
    ra, dec = camera.direction(*(each.ravel() for each in np.indices(shape)[[0, 2, 1]]))
    ra0 = camera.settings["ra"][0]

    def unwrapped(ra: Any) -> Any:
        return (ra - ra0 + 180) % 360 - 180 + ra0

    light = frames.images - np.nanmedian(frames.images, axis=(1, 2), keepdims=True)
    points = unwrapped(ra)[frames.seen], dec[frames.seen]
    counts, across, up = np.histogram2d(*points, bins=80)
    stack = np.histogram2d(*points, bins=80, weights=light.ravel()[frames.seen])[0] / counts
    figure = sheet(4.0)
    sky, detector = figure.subplots(1, 2)
    bright = {"cmap": "gray_r", "origin": "lower", "vmin": -scorer.noise, "vmax": 5 * scorer.noise}
    sky.imshow(stack.T, extent=(*across[[0, -1]], *up[[0, -1]]), aspect="auto", **bright)
    sky.set(title="all images, stacked on the sky", xlabel="ra", ylabel="dec")
    detector.imshow(light[middle], **bright)
    detector.set(title="one image", xlim=(0, camera.shape[1] - 1), ylim=(0, camera.shape[0] - 1))
    for term in things(scored.program):
        thing = {"parallax": 0.0} | thing_of(term, scored.fit.values)
        mark, colour = _MARKS[term.module]
        style = {"marker": mark, "color": colour, "mfc": "none", "ms": 11}
        detector.plot(*(own[middle] for own in camera.place(term.module, thing)), **style)
        if "ra" in thing:
            times = camera.times[[0, -1]]
            drift = thing.get("ra_rate", 0) * times / np.cos(np.radians(thing["dec"]))
            east = unwrapped(thing["ra"]) + drift
            north = thing["dec"] + thing.get("dec_rate", 0) * times
            sky.plot(east, north, markevery=[1], **style)
            name, end = scored.equations.labels[str(term)], (east[1], north[1])
            sky.annotate(name, end, (7, 6), textcoords="offset points", color=colour, size=7)
    yield (
        picture(figure, wide=True),
        "Circles are stars, diamonds end the paths of moving bodies, and squares are artifacts, "
        "which stay on the detector.",
    )


DOMAIN = Domain(
    "images", lambda data: sky_modules(), SkyScorer, [propose],
    pictures=_pictures, listed=sky_modules(),
    bench=lambda law, scorer: ImageBench(scorer, law.scored),
)  # fmt: skip
