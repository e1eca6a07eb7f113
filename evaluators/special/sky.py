"""Scores of sky programs: stars, bodies and artifacts over a background, pixel by pixel."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from discover.evaluators.dataset import Dataset, Floats, Mask, Run
from discover.evaluators.direct import (
    Assessment,
    DirectScorer,
    Forecast,
    Linearised,
    Request,
    complete,
    gaussian_nats,
    owners_of,
)
from discover.evaluators.fit import Point, Starts, Surface, Wanted
from discover.evaluators.results import Fit, Scored
from discover.evaluators.special.camera import PLACES, Camera
from discover.grammar.constants import Constant, Support, sized
from discover.grammar.model import Model, marked
from discover.grammar.modules.menu import CELLS
from discover.grammar.program import Program, Term

NOISE, PSF = "detector/noise", 1.3
_FLOOR = 1e-4
_OPTICS = ("optics/", "seeing()/")
_SAID = {
    "star": "at ra {ra}, dec {dec}",
    "body": "at ra {ra}, dec {dec}, moving at {ra_rate}, {dec_rate}, with parallax {parallax}",
    "artifact": "at pixel {x}, {y}",
    "flash": "at pixel {x}, {y}, in one image",
}
_MEANINGS = {"ra": "right ascension", "dec": "declination", "x": "column", "y": "row"}


def things(program: Program) -> list[Term]:
    return [term for term in program.terms if term.module in PLACES]


def thing_of(term: Term, values: Mapping[str, float]) -> dict[str, float]:
    """A thing's constants by name, with those of the optics."""
    owners = (f"{term}/", *_OPTICS)
    return {
        key.rpartition("/")[2]: value for key, value in values.items() if key.startswith(owners)
    }


@dataclass(frozen=True, eq=False)
class Exposures:
    camera: Camera
    images: Floats
    """(frame, row, column), NaN behind the mask."""

    @cached_property
    def seen(self) -> Mask:
        return np.isfinite(self.images).ravel()

    def background(self, key: str) -> Floats:
        """The pattern that a constant of the background multiplies, flattened."""
        y, x = (np.linspace(-1, 1, size) for size in self.camera.shape)
        name = key.rpartition("/")[2]
        patterns = {"x": x, "y": y[:, None], "edge": x * x + y[:, None] ** 2}
        if (pattern := patterns.get(name)) is None:
            pattern = (self.camera.bands == int(name[-1]))[:, None, None]
        return np.broadcast_to(pattern, self.images.shape).ravel() * 1.0


class SkyScorer(DirectScorer):
    control_name = "the mean image of each band"

    def exposures(self, runs: Sequence[Run]) -> Exposures:
        channel, kept = self.dataset.observed[0], [run.take(run.complete) for run in runs]
        camera = Camera.of(kept, float(self.dataset.runs[0].times[0]), channel.shape)
        return Exposures(camera, np.concatenate([run.observed[channel.name] for run in kept]))

    @cached_property
    def own(self) -> Exposures:
        return self.exposures(self.dataset.runs)

    @cached_property
    def values_scored(self) -> int:
        return int(self.own.seen.sum())

    @cached_property
    def bands(self) -> list[int]:
        return sorted(set(self.own.camera.bands.tolist()))

    @cached_property
    def noise(self) -> float:
        """From neighbouring pixels, which few sources disturb."""
        rough = float(np.nanmedian(np.abs(np.diff(self.own.images, axis=2)))) / 0.954
        return max(rough, _FLOOR * float(np.nanstd(self.own.images)), 1e-300)

    @cached_property
    def pitch(self) -> float:
        """The side of a cell of the sky, in degrees: two pixels of the first image."""
        return 2 * math.degrees(1 / self.own.camera.settings["zoom"][0])

    def term(self, kind: str, thing: Mapping[str, float]) -> Term:
        first, second = (thing[name] for name in PLACES[kind][:2])
        cell = (first, second) if "x" in PLACES[kind] else (first / self.pitch, second / self.pitch)
        frame = [int(np.argmax(self.own.camera.times == thing["time"]))] if kind == "flash" else []
        return Term(kind, tuple(round(place) % CELLS for place in (*cell, *frame)))

    def sizes(self, kind: str) -> dict[str, float]:
        """Of each constant of a thing. A position's is its cell, which the term has named."""
        camera, pixel = self.own.camera, self.pitch / 2
        sites = np.ptp([camera.settings["east"], camera.settings["north"]], axis=1).max()
        rate = 5 * pixel / (np.ptp(camera.times) or 1)
        sizes = {"ra": self.pitch, "dec": self.pitch, "ra_rate": rate, "dec_rate": rate}
        sizes |= {"x": 1.0, "y": 1.0, "width": 0.8}
        sizes |= {"parallax": 2 * pixel / sites} if sites else {}
        fluxes = ["flux"] if "x" in PLACES[kind] else [f"flux{band}" for band in self.bands]
        places = {name: float(sizes[name]) for name in PLACES[kind] if name in sizes}
        return places | dict.fromkeys(fluxes, 50 * self.noise)

    def _backgrounds(self, program: Program) -> list[str]:
        names = {term.module for term in program.terms}
        keys = [f"background/level{band}" for band in self.bands]
        keys += ["slope()/x", "slope()/y"] * ("slope" in names)
        return keys + ["vignette()/edge"] * ("vignette" in names)

    def lower(self, program: Program) -> Model:
        constants, lines, labels, numbers = [], [], {}, Counter[str]()
        for term in things(program):
            numbers[term.module] += 1
            labels[str(term)] = name = f"{term.module} {numbers[term.module]}"
            marks = defaultdict[str, str](lambda: "unseen")
            for own, size in self.sizes(term.module).items():
                words = own.replace("_", " ").replace("flux", "flux in band ", own != "flux")
                domain = Support.POSITIVE if own == "width" else Support.REAL
                key, short = term.key(own), f"{name.replace(' ', '')}_{own}"
                meaning, marks[own] = f"{_MEANINGS.get(own, words)} of {name}", marked(key)
                constants.append(sized(key, short, meaning, domain, size))
            lines.append(f"{name} {_SAID[term.module].format_map(marks)}")
        if numbers["star"] or numbers["body"]:
            for band in self.bands:
                name, meaning = f"psf{band}", f"width of a point in band {band}, in pixels"
                constants.append(sized(f"optics/{name}", name, meaning, Support.POSITIVE, PSF))
            if Term("seeing", ()) in program.terms:
                meaning, size = "blur on the sky, in degrees", self.pitch / 4
                constants.append(
                    sized("seeing()/seeing", "seeing", meaning, Support.POSITIVE, size)
                )
        level = float(np.nanmedian(self.own.images))
        for key in self._backgrounds(program):
            name, centre = f"background_{key.rpartition('/')[2]}", level * ("level" in key)
            constants.append(sized(key, name, "background", Support.REAL, self.noise, centre))
        constants.append(sized(NOISE, "noise", "noise of a pixel", Support.NOISE))
        labels |= {str(t): self.language[t].meaning for t in program.terms if not t.site}
        counts = (numbers["star"], numbers["body"], numbers["artifact"] + numbers["flash"])
        summary = "stars: {}, moving bodies: {}, artifacts: {}".format(*counts)
        lines = [summary, *lines] if lines else ["no law found: the images hold only a background"]
        return Model.stated("sky" if numbers.total() else "none", lines, constants, labels)

    def render(
        self, program: Program, values: Mapping[str, float], frames: Exposures,
        units: Mapping[str, float] = {},
    ) -> tuple[Floats, Any]:  # fmt: skip
        """The flattened images, and sparse (pixel, constant) slopes by the keys of `units`."""
        places, entries = {key: place for place, key in enumerate(units)}, []
        levels = [key for key in self._backgrounds(program) if key in values]
        unseen = ~np.isin(frames.camera.bands, self.bands)[:, None, None] + 0.0 * frames.images
        light = np.nan_to_num(unseen.ravel()) * np.mean([values[k] for k in levels if "level" in k])
        for key in levels:
            pattern = frames.background(key)
            light += values[key] * pattern
            if key in units:
                lit = np.flatnonzero(pattern * frames.seen)
                entries.append((lit, np.full(len(lit), places[key]), units[key] * pattern[lit]))
        for term in things(program):
            owners = (f"{term}/", *_OPTICS * (term.module in ("star", "body")))
            keys = {key.rpartition("/")[2]: key for key in units if key.startswith(owners)}
            thing = {"parallax": 0.0} | thing_of(term, values)
            free = {name: units[key] for name, key in keys.items()}
            pixels, own, slopes = frames.camera.spots(term.module, thing, free)
            light[pixels] += own
            for key, slope in zip(keys.values(), slopes * frames.seen[pixels], strict=True):
                entries.append((pixels, np.full(len(pixels), places[key]), slope))
        if not entries:
            return light, None
        rows, columns, slopes = map(np.concatenate, zip(*entries, strict=True))
        return light, sparse.csr_array((slopes, (rows, columns)), shape=(len(light), len(units)))

    def _free(self, equations: Model, start: Mapping[str, float]) -> list[Constant]:
        """A position's prior lies around the cell that it was found in."""
        free = [constant for constant in equations.constants if constant.key != NOISE]
        for i, c in enumerate(free):
            if c.key.endswith(("/ra", "/dec", "/x", "/y")):
                free[i] = replace(c, centre=c.size * round(start.get(c.key, 0) / c.size))
        return free

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        owners = tuple(term.key("time") for term in program.terms)
        moments = {key: value for key, value in starts[0].items() if key in owners}
        surface = _Pixels(self, program, self._free(equations, starts[0]), moments, wanted)
        fit = surface.fit(starts, bar)
        if not math.isfinite(fit.data_nats):
            return fit
        values = {**fit.values, **moments}
        misses = self.own.images.ravel() - self.render(program, values, self.own)[0]
        noise = max(math.sqrt(np.nanmean(misses**2)), surface.floor)
        errors = {**fit.errors, NOISE: noise / math.sqrt(2 * self.values_scored)}
        return replace(fit, values=values | {NOISE: noise}, errors=errors)

    def misses(self, scored: Scored, frames: Exposures) -> Floats:
        light = self.render(scored.program, scored.fit.values, frames)[0]
        return np.asarray(frames.images - light.reshape(frames.images.shape))

    def _assess(self, dataset: Dataset, misses: Floats, noise: float) -> Assessment:
        seen = np.isfinite(misses).sum(axis=(1, 2)) * 1.0
        nats = gaussian_nats(np.nansum(misses**2, axis=(1, 2)), seen, noise**2)
        rows = misses.swapaxes(0, 1).reshape(misses.shape[1], -1) / noise
        return Assessment.of(dataset, owners_of(complete(dataset)), nats, seen, rows)

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        misses = self.misses(scored, self.exposures(dataset.runs))
        return self._assess(dataset, misses, scored.fit.values[NOISE])

    def control(self, train: Dataset, test: Dataset) -> Floats:
        known, asked = self.exposures(train.runs), self.exposures(test.runs)
        filled = np.nan_to_num(known.images, nan=float(np.nanmean(known.images)))
        chosen = (known.camera.bands == band for band in range(8))
        means = np.array([filled[rows if rows.sum() > 2 else ...].mean(axis=0) for rows in chosen])
        noise = max(float(np.nanstd(known.images - means[known.camera.bands])), self.noise)
        return self._assess(test, asked.images - means[asked.camera.bands], noise).nats

    def imagine(self, scored: Scored, run: Run) -> Run:
        name, mask = self.dataset.observed[0].name, np.isfinite(self.own.images).any(axis=0)
        blank = replace(run, observed={name: np.where(mask, np.zeros((len(run), 1, 1)), np.nan)})
        return replace(run, observed={name: -self.misses(scored, self.exposures([blank]))})

    def linearise(self, scored: Scored, dataset: Dataset) -> Linearised:
        values, frames = scored.fit.values, self.exposures(dataset.runs)
        free = self._free(scored.equations, values)
        surface = _Pixels(self, scored.program, free, values, lambda: True)
        theta = surface.prior.theta(values)
        misses, slopes = surface.slopes(theta, frames)
        return Linearised(misses / values[NOISE], -slopes / values[NOISE], surface.prior, theta)

    def predict(self, scored: Scored, request: Request) -> Forecast:
        """Where each thing falls in each image."""
        runs = [replace(run, observed={}) for run in request.dataset.runs]
        camera = Camera.of(runs, float(self.dataset.runs[0].times[0]), self.own.camera.shape)
        table = {self.dataset.time_name: np.concatenate([run.times for run in runs])}
        for term in things(scored.program):
            place = camera.place(term.module, {"parallax": 0.0} | thing_of(term, scored.fit.values))
            name = scored.equations.labels[str(term)]
            table |= {f"{name} x": place[0], f"{name} y": place[1]}
        return Forecast([table])


class _Pixels(Surface):
    trusted_nats = 5.0
    patience = 1

    def __init__(
        self, scorer: SkyScorer, program: Program, free: Sequence[Constant],
        fixed: Mapping[str, float], wanted: Wanted,
    ) -> None:  # fmt: skip
        super().__init__(free, wanted)
        self._scorer, self._program, self._fixed = scorer, program, fixed
        self.floor = _FLOOR * float(np.nanstd(scorer.own.images)) + 1e-300

    def slopes(self, theta: Floats, frames: Exposures) -> tuple[Floats, Any]:
        values = {**self._fixed, **self.prior.named(self.prior.values(theta))}
        units = self.prior.named(self.prior.slopes(theta))
        light, slopes = self._scorer.render(self._program, values, frames, units)
        return np.nan_to_num(frames.images.ravel() - light), slopes

    def at(self, theta: Floats) -> Point | None:
        self.check_wanted()
        misses, slopes = self.slopes(theta, self._scorer.own)
        squares, count = np.asarray(misses @ misses), self._scorer.values_scored
        variance = max(float(squares) / count, self.floor**2)
        loss, fisher = float(gaussian_nats(squares, count, variance)), (slopes.T @ slopes).toarray()
        return self.point(theta, loss, -(slopes.T @ misses) / variance, fisher / variance)
