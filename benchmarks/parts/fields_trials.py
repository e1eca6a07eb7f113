"""One seed of each measurement of benchmarks.fields: a search, and every question put to it."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

import discover
from discover.audit.seal import unsealed
from discover.dispatch import scorer_of
from discover.evaluators.direct import Request
from discover.evaluators.results import Scored
from discover.grammar.errors import DiscoverError
from discover.grammar.program import Term
from discover.reading import read_like
from discover.worlds import cavity, fluid, grid
from discover.worlds.cavity import REGIMES, Cavity

Arrays = Mapping[str, np.ndarray]
FACTORS = {"cavity": "q", "fluid": "g", "grid": "q"}
CHARGES = {"flipped": (-1.0, -1.0), "doubled": (2.0, 2.0), "mixed": (1.0, -1.0)}
GIVEN, ROWS, RUNS, STEP = 10, 60, 3, 0.05
"""A forecast of the cavity sees so many rows, of so many, in each of so many new runs."""
_RING = ("A", "E", "x", "vx", "vy")
_GRID = ("Ex", "Ey", "Bz", "vx", "vy")


def truth(name: str, regime: str = "conservative", **settings: float) -> dict[str, float]:
    """The true constants, by their keys in a fit."""
    level, gamma = REGIMES.index(regime), settings.get("gamma", 2)
    if name == "grid":
        terms = ["square(0)", "square(1)", "square(2)", "electric(2,0)", "electric(3,1)"]
        return {f"{term}/k": 1.0 for term in [*terms, "magnetic(2,3,2,0)"]}
    if name == "fluid":
        plain = {2: {"square(0)/k": 1.0}, 3: {"cube(0)/k": 1.0}}
        values = {"carried(0,1)/k": 1.0} | plain.get(gamma, {"power(0)/k": 1, "power(0)/n": gamma})
        drive = {"antenna(1,0,1)/sin": 0.05}
    else:
        terms = ["gradient(0)", "square(1)", "electric(2,1)", "magnetic(1,2,0,1)", "poisson()"]
        values = {f"{term}/k": 1.0 for term in terms} | {"rotation(1,2)/k": 1.5, "objects/m": 1.0}
        values["kernel/s"] = settings.get("width", 0.1)
        drive = {"antenna(1,0,2)/cos": 0.5 / np.sqrt(np.pi)}
    return values | ({}, {"damping(1)/k": 0.5}, {"damping(1)/k": 0.5} | drive)[level]


def search(
    name: str, seed: int, alarms: bool = False, rounds: int | None = None, **settings
) -> tuple[discover.Study, dict]:
    data, began = discover.sample_world(name, settings, seed=seed).data, time.process_time()
    options = {"seed": seed, "workers": 1, "budget": 600, "alarms": alarms, "rounds": rounds}
    study = discover.run(data, factor=FACTORS[name], **options)
    scored, true = study.selected.scored, truth(name, **settings)
    law = {str(term) for term in scorer_of(study.result).language.law(scored.program)}
    odd = {"member", "absent", "heavy", "forgetting"} & {t.module for t in scored.program.terms}
    right = not odd and law == {key.partition("/")[0] for key in true if "(" in key}
    if not right:
        print(f"{name} {settings}, seed {seed}: {scored.program}", file=sys.stderr)
    return study, {
        "right": right,
        "closed": study.selected.family == "H",
        "errors": {k: abs(scored.fit.values.get(k, np.inf) / v - 1) for k, v in true.items()},
        "alarmed": any(alarm.fired for alarm in study.alarms),
        "seconds": time.process_time() - began,
    }


def found(name: str, seed: int, settings: dict) -> dict:
    return search(name, seed, **settings)[1]


def found_or_alarmed(name: str, seed: int, settings: dict, key: str) -> dict:
    result = found(name, seed, settings)
    result["found"] = result["right"] and result["errors"][key] < 0.01
    if not result["found"]:
        result["alarmed"] = search(name, seed, alarms=True, **settings)[1]["alarmed"]
    return result


def stacked(tables: list, like: Arrays, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Columns such as `A[3,0]`, as arrays of (run, row, ...). A diverged run ends in NaN."""
    frames = [pd.DataFrame(table).reset_index(drop=True) for table in tables]
    rows = range(max(like[names[0]].shape[1], *map(len, frames)))
    return {
        name: np.reshape(
            [frame.filter(regex=rf"^{name}\[").reindex(rows) for frame in frames],
            (len(frames), len(rows), *like[name].shape[2:]),
        )
        for name in names
    }


def miss(seen: Arrays, true: Arrays, energy: Callable, skip: int) -> tuple[float, float]:
    """The normalised mean squared error, and the worst drift from the true energy's course."""
    shares = [
        np.mean((seen[n] - true[n])[:, skip:] ** 2) / true[n].var(axis=1).mean() for n in seen
    ]
    own, real = energy(seen), energy(true)
    drift = np.abs(own - own[:, :1] - real + real[:, :1]) / real[:, :1]
    return tuple(np.nan_to_num([np.mean(shares), drift.max()], nan=np.inf))


def forecast(
    study: discover.Study, data: Arrays, names: tuple[str, ...], given: int,
    scored: Scored | None = None,
) -> dict[str, np.ndarray]:  # fmt: skip
    """By the selected law as a user asks for it, or by a control on the same footing."""
    if scored is None:
        table = study.selected.simulate(data, given=given)
        return stacked([run for _, run in table.groupby("run")], data, names)
    like = read_like(data, study.dataset, study.result.settings.columns)
    runs = scorer_of(study.result).predict(scored, Request(like, like, scored, given, None)).runs
    return stacked(runs, data, names)


def refitted(study: discover.Study, data: Arrays, drop=(), add=(), start=None) -> Scored:
    """The selected program, edited, with its constants fitted to as many rows of `data`."""
    own, scored = scorer_of(study.result), study.selected.scored
    like = read_like(data, study.dataset, study.result.settings.columns)
    scorer = type(own)(
        own.language,
        unsealed(like, study.result.settings.seal, study.result.settings.known_inputs),
        own.protocol,
    )
    program = scored.program.edited(drop=drop).edited(add=add)
    return scorer.score(program, scorer.lower(program), [{**scored.fit.values, **(start or {})}])


class Trip:
    """New runs of a ring, as they are and as they are measured."""

    def __init__(self, ring: Cavity, state: cavity.CavityState, noise: float, seed: int) -> None:
        self.ring, self.state, self.true = ring, state, ring.record(state, ROWS, STEP)
        self.data = cavity.measured(self.true, noise, np.random.default_rng([seed, 2])) | {
            "t": STEP * np.arange(ROWS), "k": cavity.MODES, "q": np.array(ring.charges),
            "particle": np.arange(len(ring.charges)), "antenna": np.zeros((len(state.x), ROWS)),
        }  # fmt: skip

    @staticmethod
    def of(ring: Cavity, noise: float, seed: int) -> "Trip":
        return Trip(ring, ring.start(np.random.default_rng([seed, 1]), RUNS), noise, seed)

    def energy(self, arrays: Arrays) -> np.ndarray:
        a, e, x, vx, vy = (np.concatenate(arrays[name]) for name in _RING)
        state = self.ring.with_gauss(cavity.CavityState(a @ [1, 1j], e @ [1, 1j], 0, x, vx, vy))
        return self.ring.energy(state).reshape(len(arrays["x"]), -1)

    def miss(self, study, scored=None, given=GIVEN, **changed) -> tuple[float, float]:
        seen = forecast(study, self.data | changed, _RING, given, scored)
        return miss(seen, self.true, self.energy, GIVEN)


def unstructured(train: Arrays, trip: Trip, seed: int) -> tuple[float, float]:
    """A step of the whole state, by ridge regression on it and on 300 random tanh features."""

    def flat(arrays: Arrays) -> np.ndarray:
        return np.concatenate([arrays[n].reshape(*arrays[n].shape[:2], -1) for n in _RING], -1)

    z = flat(train)
    mean, spread, size = z.mean(axis=(0, 1)), z.std(axis=(0, 1)), z.shape[-1]
    mixing = np.random.default_rng(seed).standard_normal((size, 300)) / np.sqrt(size)

    def features(z: np.ndarray) -> np.ndarray:
        z = (z - mean) / spread
        return np.concatenate([z, 0.1 * np.tanh(z @ mixing), np.ones_like(z[..., :1])], -1)

    x, y = np.concatenate(features(z[:, :-1])), np.concatenate(np.diff(z, axis=1))
    slopes = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
    rows = [flat(trip.data)[:, 0]]
    for _ in range(ROWS - 1):
        rows.append(rows[-1] + features(rows[-1]) @ slopes)
    ends = np.cumsum([trip.true[name][0, 0].size for name in _RING])
    parts = zip(_RING, np.split(np.stack(rows, axis=1), ends, axis=-1), strict=False)
    seen = {name: part.reshape(trip.true[name].shape) for name, part in parts}
    return miss(seen, trip.true, trip.energy, GIVEN)


def charges(seed: int, noise: float, long: bool) -> dict:
    """The conservative cavity: other charges, disturbances, and a long run."""
    study, result = search("cavity", seed, noise=noise)
    train, same = discover.sample_world("cavity", {"noise": noise}, seed=seed).data, Cavity()
    trip = Trip.of(same, noise, seed)
    result |= {"same": trip.miss(study), "same, unstructured": unstructured(train, trip, seed)}
    result |= {f"from {given}": trip.miss(study, given=given) for given in (1, 3)}
    end, three = trip.state, Cavity((1.0, 1.0, 1.0))
    result["kick"] = Trip(same, replace(end, vx=end.vx + 1), noise, seed).miss(study)
    more = {n: np.hstack([getattr(end, n), 0.5 + 0 * end.x[:, :1]]) for n in ("x", "vx", "vy")}
    result["inserted"] = Trip(three, three.with_gauss(replace(end, **more)), noise, seed).miss(
        study
    )
    for name, q in CHARGES.items():
        other = Trip.of(Cavity(q), noise, seed)
        settings = {"noise": noise, "q": q[0], "mixed": q[0] != q[1]}
        oracle = refitted(study, discover.sample_world("cavity", settings, seed=seed).data)
        result |= {name: other.miss(study), f"{name}, oracle": other.miss(study, oracle)}
        if name == "flipped":
            result["flipped, non-factored"] = other.miss(study, q=np.ones(2))
            result["flipped, unstructured"] = unstructured(train, other, seed)
    return result | (_long(study, trip.data, _RING, trip.energy, 500.0) if long else {})


def _long(study, data: Arrays, names: tuple[str, ...], energy: Callable, until: float) -> dict:
    """The drift of the true energy and of the law's own, seen every half unit of time."""
    short = {n: v[:1, :5] if np.ndim(v) > 1 else v for n, v in data.items()}
    table = study.selected.simulate(short | {"t": 0.5 * np.arange(5)}, given=1, until=until)
    courses = (energy(stacked([table], short, names))[0], table["energy"].to_numpy())
    return {"long": [np.abs(each / each[0] - 1).max() for each in courses]}


def ports(seed: int, noise: float) -> dict:
    """The dissipative cavity: half the rate, and a negative one with and without the sign."""
    study, result = search("cavity", seed, noise=noise, regime="dissipative")
    scored, key, free = study.selected.scored, "damping(1)/k", Term("linear", (1, 1, 0, 0))
    if key not in scored.fit.values:
        return result

    def at(scored: Scored, key: str, factor: float) -> Scored:
        values = {**scored.fit.values, key: factor * scored.fit.values[key]}
        return replace(scored, fit=replace(scored.fit, values=values))

    result["rate"] = abs(scored.fit.values[key] / 2 - 0.25)
    result["halved"] = Trip.of(Cavity(sigma=0.25), noise, seed).miss(study, at(scored, key, 0.5))
    try:
        study.selected.simulate(set={"sigma": -0.5})
    except DiscoverError:
        result["refused"] = True
    data = discover.sample_world(
        "cavity", {"noise": noise, "regime": "dissipative"}, seed=seed
    ).data
    signless = refitted(study, data, [Term("damping", (1,))], [free], {f"{free}/k": -0.4})
    growing = Trip.of(Cavity(sigma=-0.5), noise, seed)
    return result | {"sign-free": growing.miss(study, at(signless, f"{free}/k", -1))}


def gravity(seed: int, noise: float) -> dict:
    study, result = search("fluid", seed, noise=noise)
    for name, g, told in (("same", 1, 1), ("heavier", 1.5, 1.5), ("non-factored", 1.5, 1)):
        true, data = (
            discover.sample_world(
                "fluid", {"g": g, "runs": RUNS, "noise": n}, seed=seed + 1000
            ).data
            for n in (0, noise)
        )

        def energy(arrays: Arrays, g: float = g) -> np.ndarray:
            return fluid.Fluid(g).energy(np.array([arrays["h"], arrays["u"]]))

        seen = forecast(study, {**data, "g": np.array(told)}, ("h", "u"), GIVEN)
        result[name] = miss(seen, true, energy, GIVEN)
    return result


def slopes(seed: int, noise: float, long: bool) -> dict:
    study, result = search("grid", seed, noise=noise)
    if not long:
        return result

    def energy(arrays: Arrays) -> np.ndarray:
        fields = sum((arrays[n] ** 2).sum(axis=(2, 3)) for n in _GRID[:3]) * grid.Grid(()).dx ** 2
        return (fields + (arrays["vx"] ** 2 + arrays["vy"] ** 2).sum(axis=2)) / 2

    data = discover.sample_world("grid", {"noise": noise, "samples": 5}, seed=seed + 1000).data
    return result | _long(study, data, _GRID, energy, 400.0)


def sites(count: int) -> dict:
    """The same water on more sites, each with noise of its own."""
    data = dict(discover.sample_world("fluid", {"noise": 0}).data)
    random = np.random.default_rng(0)
    for name in "hu":
        fine = np.fft.irfft(np.fft.rfft(data[name], norm="forward"), count, norm="forward")
        data[name] = fine + 0.01 * fine.std() * random.standard_normal(fine.shape)
    data["x"], began = fluid.Fluid(sites=count).x, time.process_time()
    study = discover.run(data, workers=1, alarms=False, budget=600)
    terms = {term.module for term in study.selected.scored.program.terms}
    return {"right": terms == {"flux", "carried", "square"}, "seconds": time.process_time() - began}
