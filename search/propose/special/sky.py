"""Proposals for a sky. The brightest spot that is left is tried as each kind of thing in turn."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates, maximum_filter

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.results import ONE_SIDED_95, Scored
from discover.evaluators.special.sky import NOISE, PSF, SkyScorer, thing_of, things
from discover.grammar.modules.menu import CELLS
from discover.grammar.program import Program, Term
from discover.search.records import Proposal, View

_PEAK = 3.2
_LINKED, _MOST_TRIES, _GIVE_UP = 400, 150, 12
_FIRST = 4
"""So few things are placed before the width of a point has been fitted."""
_PARALLAXES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0)
_NAME_NATS, _CONSTANT_NATS = 12.0, 6.0
_SWAPS, _RELINKED = 4, 2
_ALIKE = 0.8


@dataclass(frozen=True, eq=False)
class _Found:
    kind: str
    thing: dict[str, float]
    gain: float = -math.inf
    constants: int = 0

    @property
    def net(self) -> float:
        """The gain less the cost of the constants."""
        return self.gain - _CONSTANT_NATS * self.constants

    @property
    def worth(self) -> float:
        """Less the cost of the name too, and less the gain's own uncertainty."""
        return self.net - _NAME_NATS - ONE_SIDED_95 * math.sqrt(2 * max(self.gain, 0))


class _Residuals:
    """What a program leaves of the images, and the search for more things in it."""

    def __init__(self, scorer: SkyScorer, parent: Scored) -> None:
        self.scorer, self.camera, values = scorer, scorer.own.camera, parent.fit.values
        self.left = np.nan_to_num(scorer.misses(parent, scorer.own))
        self.noise = min(values[NOISE], 1.5 * scorer.noise)
        self.optics = {f"psf{band}": PSF for band in scorer.bands} | {"parallax": 0.0}
        self.optics |= thing_of(Term("optics", ()), values)
        self._width = float(np.mean([self.optics[f"psf{band}"] for band in scorer.bands]))
        seen = scorer.own.seen.reshape(self.left.shape).astype(float)
        self._weight = self._blurred(seen, self._width / 2**0.5) / (4 * math.pi * self._width**2)
        self.look()

    @staticmethod
    def _blurred(images: Floats, width: float) -> Floats:
        return np.asarray(gaussian_filter(images, width, mode="constant", axes=(1, 2)))

    def look(self) -> None:
        """Match each image against a point, and list its peaks from the highest down."""
        self._pull = self._blurred(self.left, self._width)
        ratio = self._pull / np.sqrt(self._weight.clip(0.3 * self._weight.max())) / self.noise
        peaks = np.argwhere((ratio > _PEAK) & (ratio == maximum_filter(ratio, 3, axes=(1, 2))))
        self.peaks: Ints = peaks[np.argsort(-ratio[*peaks.T], kind="stable")]

    def light(self, kind: str, thing: Mapping[str, float], sign: float) -> None:
        pixels, light, _ = self.camera.spots(kind, {**self.optics, **thing}, {})
        self.left.ravel()[pixels] += sign * light * self.scorer.own.seen[pixels]

    def _stacked(self, kind: str, options: Mapping[str, Floats]) -> dict[str, float]:
        """The one of many hypotheses along which the matched images add up most."""
        x, y = self.camera.place(kind, options)
        frames = np.broadcast_to(np.arange(x.shape[-1]), x.shape)
        places = [frames, y.clip(-9, 1e4), x.clip(-9, 1e4)]
        pull = map_coordinates(self._pull, places, order=1).sum(axis=-1)
        weight = map_coordinates(self._weight, places, order=1).sum(axis=-1)
        best = np.argmax(pull / np.sqrt(weight + 1e-9))
        return {name: float(values[best]) for name, values in options.items()}

    def _courses(self, peak: Ints) -> dict[str, Floats]:
        """The bodies that pass through this peak and one other, at a few parallaxes."""
        camera = self.camera
        others = self.peaks[camera.times[self.peaks[:, 0]] != camera.times[peak[0]]][:_LINKED]
        frames, rows, columns = np.vstack([peak, others]).T
        ra, dec = camera.direction(frames, columns * 1.0, rows * 1.0)
        parallax = np.array(_PARALLAXES)[:, None] * self.scorer.sizes("body").get("parallax", 0)
        squeeze, times = math.cos(math.radians(dec[0])), camera.times[frames]
        east = ((ra - ra[0] + 180) % 360 - 180) * squeeze
        east = east + parallax * camera.settings["east"][frames]
        north = dec + parallax * camera.settings["north"][frames]
        rates = [(z - z[:, :1]) / np.append(1, times[1:] - times[0]) for z in (east, north)]
        return {
            "ra": (ra[0] + (east[:, :1] - rates[0] * times[0]) / squeeze).ravel(),
            "dec": (north[:, :1] - rates[1] * times[0]).ravel(),
            "ra_rate": rates[0].ravel(), "dec_rate": rates[1].ravel(),
            "parallax": (parallax + 0 * east).ravel(),
        }  # fmt: skip

    def polished(self, kind: str, start: Mapping[str, float]) -> _Found:
        """One thing fitted by itself to what is left, by a few undamped Gauss–Newton steps.

        It only ranks many guesses, for which `Surface` is a tenth slower and no better.
        """
        sizes = self.scorer.sizes(kind)
        fluxes = {name: size for name, size in sizes.items() if name.startswith("flux")}
        thing: dict[str, Any] = {**self.optics, **dict.fromkeys(fluxes, self.noise), **start}
        best = _Found(kind, thing)
        for free in (fluxes, *[sizes] * 6):
            pixels, light, slopes = self.camera.spots(kind, thing, free)
            seen, left = self.scorer.own.seen[pixels], self.left.ravel()[pixels]
            gain = float((left**2 - (left - light * seen) ** 2).sum()) / (2 * self.noise**2)
            if free is sizes and gain < best.gain + 0.3:
                break
            best, slopes = _Found(kind, thing, gain, len(sizes)), slopes * seen / self.noise
            curvature = slopes @ slopes.T + np.eye(len(free))
            step = np.linalg.solve(curvature, slopes @ (left - light) / self.noise).tolist()
            thing = thing | {n: thing[n] + d * free[n] for n, d in zip(free, step, strict=True)}
            thing |= {"width": min(max(thing["width"], 0.3), 4.0)} if "width" in thing else {}
        positive = sum(best.thing[name] for name in fluxes) > 0
        return best if positive else _Found(kind, thing)

    def explain(self, peak: Ints) -> _Found:
        frame, y, x = peak.tolist()
        spot = {"x": float(x), "y": float(y), "width": 0.8}
        star = self.star(frame, x, y)
        flash = self.polished("flash", spot | {"time": float(self.camera.times[frame])})
        tried = [star, flash, self.polished("artifact", spot), self.moving(star.thing)]
        tried.append(self.polished("body", self._stacked("body", self._courses(peak))))
        return max(tried, key=lambda found: found.net)

    def star(self, frame: int, x: float, y: float) -> _Found:
        ra, dec = self.camera.direction(np.array([frame]), np.array([x]), np.array([y]))
        return self.polished("star", {"ra": float(ra[0]), "dec": float(dec[0])})

    def moving(self, star: Mapping[str, float]) -> _Found:
        return self.polished("body", {**star, "ra_rate": 0.0, "dec_rate": 0.0, "parallax": 0.0})

    def relinked(self, kind: str, thing: Mapping[str, float], peak: Ints) -> _Found:
        """A body that is where the thing was mostly seen, and later or sooner at this peak."""
        camera, frame = self.camera, peak[0]
        pixels, light, _ = camera.spots(kind, {**self.optics, **thing}, {})
        shown = (light * self.left.ravel()[pixels]).clip(0) + 1e-300
        then = float(np.average(camera.times[pixels // self.left[0].size], weights=shown))
        if abs(apart := camera.times[frame] - then) <= 1e-6 * np.ptp(camera.times):
            return _Found("body", dict(thing))
        ra, dec = camera.direction(peak[:1], peak[2:].astype(float), peak[1:2].astype(float))
        body = {"ra_rate": 0.0, "dec_rate": 0.0, "parallax": 0.0, **thing}
        squeeze = math.cos(math.radians(body["dec"]))
        offsets = ((ra[0] - body["ra"] + 180) % 360 - 180) * squeeze, dec[0] - body["dec"]
        for name, site, offset, size in zip(
            ("ra", "dec"), ("east", "north"), offsets, (squeeze, 1.0), strict=True
        ):
            miss = offset + body["parallax"] * camera.settings[site][frame]
            change = float(miss - body[f"{name}_rate"] * camera.times[frame]) / apart
            body[f"{name}_rate"] += change
            body[name] -= change * then / size
        return self.polished("body", body)

    def harvest(self, most: int) -> list[_Found]:
        found, tried, idle = list[_Found](), set[tuple[int, ...]](), 0
        while len(found) < most and len(tried) < _MOST_TRIES and idle < _GIVE_UP:
            peak = next((peak for peak in self.peaks if tuple(peak) not in tried), None)
            if peak is None:
                break
            tried.add(tuple(peak))
            best = self.explain(peak)
            idle = 0 if best.worth > 0 else idle + 1
            if best.worth > 0:
                found.append(best)
                self.light(best.kind, best.thing, -1)
                self.look()
        return found


def _with(scorer: SkyScorer, parent: Scored, found: list[_Found], drop: list[Term]) -> Proposal:
    terms, hint = list[Term](), dict[str, float]()
    program = parent.program.edited(drop=drop)
    for each in found:
        term = scorer.term(each.kind, each.thing)
        while term in (*terms, *program.terms):  # a neighbour has taken this cell's name
            term = Term(term.module, ((term.site[0] + 1) % CELLS, *term.site[1:]))
        terms.append(term)
        names = [*scorer.sizes(each.kind), *["time"] * (each.kind == "flash")]
        hint |= {term.key(name): each.thing[name] for name in names}
    return Proposal(program.edited(add=terms), parent, (hint,))


def _recast(scorer: SkyScorer, parent: Scored, left: _Residuals) -> Iterator[Proposal]:
    """Each thing is taken out, and tried as another kind and as nothing."""
    options: list[tuple[float, Term, list[_Found]]] = []
    alike: dict[Term, _Found] = {}
    for term in things(parent.program):
        thing = thing_of(term, parent.fit.values)
        left.light(term.module, thing, 1)
        own = left.polished(term.module, thing)
        others = [left.moving(thing)] if term.module == "star" else []
        if term.module == "body":
            middle = float(left.camera.times.mean())
            shift = {name: thing[name] + middle * thing[f"{name}_rate"] for name in ("ra", "dec")}
            others.append(left.polished("star", {**thing, **shift}))
        if term.module == "artifact":
            others.append(left.star(0, thing["x"], thing["y"]))
            alike |= {term: others[0]} if others[0].gain > _ALIKE * own.gain else {}
        if term.module == "star":
            x, y = (float(np.median(z)) for z in left.camera.place("star", thing))
            others.append(left.polished("artifact", {"x": x, "y": y, "width": PSF}))
        if term.module in ("star", "body"):
            others += (left.relinked(term.module, thing, peak) for peak in left.peaks[:_RELINKED])
        left.light(term.module, thing, -1)
        options.append((-own.worth, term, []))
        cost = _CONSTANT_NATS * len(scorer.sizes(term.module))
        options += [(other.net - own.gain + cost, term, [other]) for other in others]
    options.sort(key=lambda option: (-option[0], option[1]))
    yield from (_with(scorer, parent, new, [old]) for _, old, new in options[:_SWAPS])
    yield _with(scorer, parent, list(alike.values()), list(alike))  # one width may serve them all
    sure = {old: new for gain, old, new in reversed(options) if gain > _NAME_NATS}
    yield _with(scorer, parent, [each for new in sure.values() for each in new], list(sure))


def propose(view: View[SkyScorer]) -> Iterator[Proposal]:
    scorer = view.scorer
    if not view.leaders:
        shapes = (Term("slope", ()), Term("vignette", ()))
        yield from (Proposal(Program((), terms)) for terms in ((), shapes[:1], shapes[1:], shapes))
        return
    for parent in (member for member in view.members if member is view.leaders[0]):
        program, left = parent.program, _Residuals(scorer, parent)
        lit = any(term.module in ("star", "body") for term in program.terms)
        yield from _recast(scorer, parent, left)
        if found := left.harvest(_MOST_TRIES if lit else _FIRST):
            yield _with(scorer, parent, found, [])
        for name in ("slope", "vignette", *["seeing"] * lit):
            yield Proposal(Program((), tuple({Term(name, ())} ^ set(program.terms))), parent)
