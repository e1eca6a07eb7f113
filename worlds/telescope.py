"""A pinhole camera on a mount, and a sky of stars, moving bodies and flaws of the detector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from discover.evaluators.dataset import Floats
from discover.worlds.world import Columns, Knob, world

SIZE, RA, DEC, ZOOM = 48, 120.0, 30.0, 600.0
PSF = (1.1, 1.4)
_BACKGROUND = (20.0, 26.0)
_REACH = 1.25
"""Degrees from the field's centre within which things lie."""
_NIGHT = 10.0


def attitude(ra: float, dec: float, roll: float) -> Rotation:
    """The rotation from the camera's axes (the image's x and y, the line of sight) to the sky's."""
    return Rotation.from_euler("ZXZ", [ra + 90, 90 - dec, roll], degrees=True)


def pixel(pose: Rotation, zoom: float, ray: Floats) -> Floats:
    seen = pose.inv().apply(ray)
    return np.asarray(zoom * seen[..., :2] / seen[..., 2:] + (SIZE - 1) / 2)


@dataclass(frozen=True, eq=False)
class Thing:
    kind: str
    place: Floats
    """Degrees east and north of the field's centre at time 0, or for an artifact its pixel."""
    signal: float
    """Its signal-to-noise in one image of the first band."""
    colour: float = 1.0
    velocity: Any = 0.0
    parallax: float = 0.0

    def ray(self, time: float = 0.0, site: Any = 0.0) -> Floats:
        offset = np.radians(self.place + self.velocity * time - self.parallax * site)
        return np.asarray(attitude(RA, DEC, 0).apply([*offset, 1.0]))


def things(
    sky: int, stars: int, bodies: int, artifacts: int, signal: float, speed: float
) -> list[Thing]:
    """The faintest of each kind has the signal-to-noise `signal`."""
    random, found = np.random.default_rng([sky, 1]), list[Thing]()
    for kind, count in (("star", stars), ("body", bodies), ("artifact", artifacts)):
        for number in range(count):
            for _ in range(200):  # so that no two are blended throughout
                place = np.sqrt(random.random()) * np.exp(2j * np.pi * random.random()) * _REACH
                place = np.array([place.real, place.imag])
                if all(np.linalg.norm(place - other.place) > 0.35 for other in found):
                    break
            own, colour = signal * 8 ** (random.random() * (number > 0)), random.uniform(1.3, 2)
            heading = random.uniform(0.5, 1) * speed * np.exp(2j * np.pi * random.random())
            velocity = np.array([heading.real, heading.imag])
            if kind == "body":
                start, parallax = place - velocity * _NIGHT / 2, random.uniform(0, 0.1)
                found.append(Thing(kind, start, own, colour, velocity, parallax))
            else:
                place = place if kind == "star" else (SIZE - 1) / 2 + 15 * place
                found.append(Thing(kind, place, own, colour))
    return found


def render(found: list[Thing], time: float, frame: dict[str, float]) -> Floats:
    """The noise-free image, in units of the noise."""
    y, x = np.mgrid[:SIZE, :SIZE]
    band, pose = int(frame["band"]), attitude(frame["ra"], frame["dec"], frame["roll"])
    image = _BACKGROUND[band] + 1.5 * (x / SIZE - 0.5) + np.zeros((SIZE, SIZE))
    for thing in found:
        if thing.kind == "artifact":
            centre, width, flux = thing.place, 0.7, thing.signal * 2 * np.sqrt(np.pi) * 0.7
        else:
            centre = pixel(
                pose, frame["zoom"], thing.ray(time, np.array([frame["east"], frame["north"]]))
            )
            width, flux = PSF[band], thing.signal * 2 * np.sqrt(np.pi) * PSF[0] * thing.colour**band
        square = (x - centre[0]) ** 2 + (y - centre[1]) ** 2
        image += flux * np.exp(-square / (2 * width**2)) / (2 * np.pi * width**2)
    return np.asarray(image)


def _truth(
    sky: int = 0, stars: int = 8, bodies: int = 2, artifacts: int = 3, signal: float = 5.0,
    speed: float = 0.1, **_: Any,
) -> dict[str, Any]:  # fmt: skip
    return {"things": things(sky, stars, bodies, artifacts, signal, speed)}


@world(
    vary={
        "ra": Knob(RA - 8, RA + 8), "dec": Knob(DEC - 8, DEC + 8), "zoom": Knob(400, 1500),
        "time": Knob(0, 100), "band": Knob(0, 1),
    },
    truth=_truth, first={"frames": 16, "night": 1.0},
    later={"frames": 2, "night": 0.1, "dither": 0.0},
)  # fmt: skip
def telescope(
    seed: int, sky: int = 0, stars: int = 8, bodies: int = 2, artifacts: int = 3,
    signal: float = 5.0, speed: float = 0.1, frames: int = 60, night: float = _NIGHT,
    ra: float = RA, dec: float = DEC, zoom: float = ZOOM, band: int = 0, time: float = 0.0,
    dither: float = 0.5,
) -> Columns:  # fmt: skip
    """images of stars, moving bodies and artifacts; a dither varies all of the settings"""
    if frames < 1 or zoom <= 0 or night <= 0:
        raise ValueError("it needs a frame, and a zoom and a night above 0")
    random = np.random.default_rng(seed)
    found = things(sky, stars, bodies, artifacts, signal, speed)
    varied, shifts = dither > 0, random.uniform(-1, 1, (5, frames))
    settings = {
        "ra": ra + dither * shifts[0], "dec": dec + dither * shifts[1],
        "roll": 180 * varied * shifts[2],
        "zoom": zoom * 1.3 ** (varied * random.integers(2, size=frames)),
        "band": (band + varied * np.arange(frames)) % 2,
        "east": varied * shifts[3], "north": varied * shifts[4],
    }  # fmt: skip
    times = time + night * np.arange(frames) / frames
    images = np.array(
        [render(found, t, {n: v[i] for n, v in settings.items()}) for i, t in enumerate(times)]
    )
    y, x = np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2
    images = (images + random.standard_normal(images.shape)) * (np.hypot(x, y) <= SIZE / 2)
    return {"t": times, "image": images, **settings}


_CONTROLS = ("pan", "roll", "zoom", "filter", "note")


def _work(control: str, state: dict[str, Any]) -> None:
    if control in ("pan", "roll"):
        turn = [0, -5 / state["zoom"], 0] if control == "pan" else [0, 0, 0.5]
        state["pose"] = state["pose"] * Rotation.from_rotvec(turn)
    elif control == "zoom":
        state["zoom"], state["width"] = 1.3 * state["zoom"], 1.2 * state["width"]
    elif control == "filter":
        state["flux"] *= 0.6
    elif control == "centre":
        state["ray"] = state["pose"].apply([0, 0, 1.0])
    for part in ("pan", "roll") if control == "slew" else ():
        _work(part, state)


@world
def controls(
    seed: int, newcomer: str = "slew", trials: int = 300, longest: int = 3, noise: float = 0.01
) -> Columns:
    """a star before and after words of the telescope's controls; the newcomer is slew or centre"""
    if newcomer not in ("slew", "centre"):
        raise ValueError("the newcomer is slew, which is pan then roll, or centre, which is new")
    random, words, rows = np.random.default_rng(seed), [], []

    def look(state: dict[str, Any]) -> list[float]:
        place = pixel(state["pose"], state["zoom"], state["ray"]) - (SIZE - 1) / 2
        return [*place, state["flux"], state["width"]]

    for trial in range(trials):
        pose = attitude(RA, DEC, random.uniform(0, 360))
        state = {"pose": pose, "zoom": ZOOM, "ray": pose.apply([*random.uniform(-15, 15, 2), ZOOM])}
        state |= {"flux": random.uniform(50, 150), "width": random.uniform(1, 2)}
        known = _CONTROLS + (newcomer,) * 2 * (trial >= trials // 2)
        before, word = look(state), random.choice(known, random.integers(1, longest + 1))
        for control in word:
            _work(control, state)
        words.append(" ".join(word))
        rows.append([*before, *look(state)])
    table = np.array(rows)
    table += noise * np.tile(table[:, :4].std(axis=0), 2) * random.standard_normal(table.shape)
    names = (
        f"{name}_{stage}" for stage in ("before", "after") for name in ("x", "y", "flux", "width")
    )
    return {"word": words, **dict(zip(names, table.T, strict=True))}
