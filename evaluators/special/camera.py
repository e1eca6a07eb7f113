"""A pinhole camera, and the spots that stars, bodies and artifacts leave in its images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats, Ints, Run
from discover.evaluators.fit import Differences

PLACES = {
    "star": ("ra", "dec"),
    "body": ("ra", "dec", "ra_rate", "dec_rate", "parallax"),
    "artifact": ("x", "y", "width"),
    "flash": ("x", "y", "width"),
}
"""What says where each kind of thing is. Angles are in degrees, and `ra_rate` is along the sky."""
Thing = Mapping[str, Any]
"""Its constants by name. With a leading axis they stand for several things."""
_DIFFERENCES = Differences(1e-6)


@dataclass(frozen=True, eq=False)
class Camera:
    """The settings of some frames."""

    times: Floats
    """From the study's first frame."""
    settings: Mapping[str, Floats]
    shape: tuple[int, ...]

    @staticmethod
    def of(runs: Sequence[Run], epoch: float, shape: tuple[int, ...]) -> "Camera":
        settings = {n: np.concatenate([run.inputs[n] for run in runs]) for n in runs[0].inputs}
        return Camera(np.concatenate([run.times for run in runs]) - epoch, settings, shape)

    @cached_property
    def bands(self) -> Ints:
        return self.settings["band"].astype(np.int64)

    @cached_property
    def axes(self) -> Floats:
        """(frame, 3, 3): the image's x and y, and the line of sight."""
        ra, dec, roll = (np.radians(self.settings[name]) for name in ("ra", "dec", "roll"))
        east, sight = np.column_stack([-np.sin(ra), np.cos(ra), 0 * ra]), _unit(ra, dec)
        turned = (east + 1j * np.cross(sight, east)) * np.exp(-1j * roll)[:, None]
        return np.stack([turned.real, turned.imag, sight], axis=1)

    def project(self, ra: Floats, dec: Floats) -> tuple[Floats, Floats]:
        """(..., frame) pixels. What is behind the camera lands far outside."""
        rays = (self.axes * _unit(*np.radians([ra, dec]))[..., None, :]).sum(-1)
        x, y, depth = np.moveaxis(rays, -1, 0)
        zoom, behind = self.settings["zoom"] / np.maximum(depth, 1e-3), 1e6 * (depth <= 0)
        return x * zoom + (self.shape[1] - 1) / 2 + behind, y * zoom + (self.shape[0] - 1) / 2

    def direction(self, frames: Ints, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        rows, columns = self.shape
        ray = [x - (columns - 1) / 2, y - (rows - 1) / 2, self.settings["zoom"][frames]]
        a, b, c = np.einsum("in,nij->jn", ray, self.axes[frames])
        return np.degrees(np.arctan2(b, a)) % 360, np.degrees(np.arctan2(c, np.hypot(a, b)))

    def place(self, kind: str, thing: Thing) -> tuple[Floats, Floats]:
        own = {name: np.asarray(thing[name])[..., None] + 0 * self.times for name in PLACES[kind]}
        if kind in ("artifact", "flash"):
            return own["x"], own["y"]
        if kind == "star":
            return self.project(own["ra"], own["dec"])
        east = own["ra_rate"] * self.times - own["parallax"] * self.settings["east"]
        north = own["dec_rate"] * self.times - own["parallax"] * self.settings["north"]
        return self.project(own["ra"] + east / np.cos(np.radians(own["dec"])), own["dec"] + north)

    def looks(self, kind: str, thing: Thing) -> Floats:
        """(4, frame): x, y, flux and width. `thing` also holds the optics."""
        if kind in ("artifact", "flash"):
            lit = self.times == thing["time"] if kind == "flash" else np.ones(len(self.times))
            flux = thing["flux"] * lit
            return np.array([*self.place(kind, thing), flux, thing["width"] + 0 * flux])
        flux, psf = (self._by_band(thing, name) for name in ("flux", "psf"))
        blur = math.radians(thing.get("seeing", 0.0)) * self.settings["zoom"]
        return np.array([*self.place(kind, thing), flux, np.hypot(psf, blur)])

    def _by_band(self, thing: Thing, name: str) -> Floats:
        """A band that was never seen is taken to be like the others."""
        known = [thing.get(f"{name}{band}", math.nan) for band in range(8)]
        return np.nan_to_num(known, nan=float(np.nanmean(known)))[self.bands]

    def spots(
        self, kind: str, thing: Thing, free: Mapping[str, float]
    ) -> tuple[Ints, Floats, Floats]:
        """The pixels that it lights, their light, and its slopes by `free`, in those units."""
        looks = self.looks(kind, thing)
        reach = int(np.clip(np.nan_to_num(3.6 * looks[3].max()), 1, 9)) + 1
        middle = np.array(self.shape[::-1]) / 2
        inside = np.abs(looks[:2].T - middle) < middle + reach
        frames = np.flatnonzero(inside.all(axis=1) & ((looks[2] != 0) | (kind != "flash")))
        x, y, flux, width = looks[:, frames, None, None]
        columns = np.round(x) + np.arange(-reach, reach + 1)
        rows = np.round(y) + np.arange(-reach, reach + 1)[:, None]
        dx, dy = (columns - x) / width, (rows - y) / width
        shape = np.exp(-dx * dx / 2) * np.exp(-dy * dy / 2) / (2 * math.pi * width**2)
        light = flux * shape
        valid = (columns >= 0) & (columns < self.shape[1]) & (rows >= 0) & (rows < self.shape[0])
        pixels = ((frames[:, None, None] * self.shape[0] + rows) * self.shape[1] + columns)[valid]
        if not free:
            return pixels.astype(np.int64), light[valid], np.empty((0, len(pixels)))
        by_look = np.array(
            [light * dx / width, light * dy / width, shape, light * (dx * dx + dy * dy - 2) / width]
        )
        nudged = ({**thing, n: thing[n] + _DIFFERENCES.nudge * unit} for n, unit in free.items())
        changes = _DIFFERENCES.slopes(np.array([looks, *(self.looks(kind, t) for t in nudged)]))
        slopes = np.einsum("nlf,lfij->nfij", changes[..., frames], by_look)
        return pixels.astype(np.int64), light[valid], slopes[:, valid]


def _unit(ra: Floats, dec: Floats) -> Floats:
    return np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)
