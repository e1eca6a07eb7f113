"""Choose the next experiment: the allowed context in which the live programs disagree most."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from discover.evaluators.dataset import Floats, Run
from discover.evaluators.direct import Linearised
from discover.evaluators.fit import square_root
from discover.evaluators.results import Scored
from discover.search.design.benches import Bench, Context
from discover.search.design.information import (
    Disagreement,
    Expectation,
    mutual_information,
    separations,
)

Range = tuple[float, float] | list[float] | list[str]
"""A tuple is an interval, and a list is the values to choose among."""
Aim = Literal["structure", "constants", "nothing"]
_SEPARATED_NATS = 3.0
_NOTHING_NATS = 0.01
_TIE = 0.05
_ROUGH_DRAWS, FINE_DRAWS = 64, 2048
_SAFE_DEVIATIONS = 3.0
_RUNAWAY = 1e3


def at(vary: Mapping[str, Range], shares: Sequence[float]) -> dict[str, float | str]:
    """The context at a point of the unit cube."""
    found: dict[str, float | str] = {}
    for (name, options), share in zip(vary.items(), shares, strict=True):
        if isinstance(options, tuple):
            low, high = options
            found[name] = min(max(float(f"{low + share * (high - low):.4g}"), low), high)
        else:
            found[name] = options[min(int(share * len(options)), len(options) - 1)]
    return found


def space_filling(count: int, dimensions: int, offset: Floats | float = 0.5) -> Floats:
    """Points of the unit cube that spread evenly however many are taken: an additive recurrence."""
    root = 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (dimensions + 1))
    return np.asarray(
        (offset + np.outer(range(count), root ** -np.arange(1.0, dimensions + 1))) % 1
    )


def first_look(dimensions: int, count: int) -> Floats:
    if dimensions == 1:
        return np.linspace(0, 1, count // 2 + 1)[:, None]
    corners = np.array(list(itertools.product((0.0, 1.0), repeat=min(dimensions, 3))))
    inner = space_filling(count, dimensions)
    inner[: len(corners), : corners.shape[1]] = corners
    return np.vstack([inner, space_filling(8 * max(dimensions - 2, 0) + 1, dimensions, 0.5)])


@dataclass(frozen=True, eq=False)
class Rival:
    scored: Scored
    own: Linearised
    spread: Floats
    """A square root of the covariance of its θ."""

    @staticmethod
    def of(bench: Bench, scored: Scored) -> "Rival | None":
        if (own := bench.seen(scored, None)) is None:
            return None
        precision = dense(own.slopes.T @ own.slopes) + np.diag(own.prior.cost(own.theta)[1])
        return Rival(scored, own, square_root(precision))

    def moved(self, change: Floats) -> Scored:
        """With its constants so many standard deviations away."""
        prior, theta = self.own.prior, self.own.theta + self.spread @ change
        theta = np.where(prior.noise, self.own.theta, np.where(prior.bounded, theta.clip(0), theta))
        values = dict(zip(prior.keys, prior.values(theta).tolist(), strict=True))
        return replace(
            self.scored, fit=replace(self.scored.fit, values={**self.scored.fit.values, **values})
        )


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


@dataclass(frozen=True, eq=False)
class PlannedRun:
    context: Context
    shares: Floats
    run: Run
    disagreement: Disagreement
    structure_nats: float
    constants_nats: float
    separations: Floats


@dataclass(frozen=True, eq=False)
class Choice:
    option: PlannedRun
    aim: Aim

    @property
    def nats(self) -> float:
        """The disagreement, or once the structure is settled the information on the constants."""
        return self.option.structure_nats if self.aim == "structure" else self.option.constants_nats


@dataclass(frozen=True, eq=False)
class Planner:
    bench: Bench
    rivals: Sequence[Rival]
    """The selected program first."""
    weights: Floats
    limits: Mapping[str, tuple[float, float]]
    """Bounds on columns, by name."""
    allowed: Callable[[Context], bool]

    @property
    def needed(self) -> Floats:
        """For each rival, the evidence with which it would overtake the selected program. Less
        separates nothing: any repeat refutes a term that was fitted to noise."""
        nats = np.array([rival.scored.total_nats for rival in self.rivals])
        return np.asarray(_SEPARATED_NATS + (nats - nats[0]).clip(0))

    def weigh(self, context: Context, shares: Floats) -> PlannedRun | None:
        if not self.allowed(context) or (run := self.bench.plan(context)) is None:
            return None
        views = [self.bench.seen(rival.scored, run) for rival in self.rivals]
        if views[0] is None:
            return None
        far = np.full(len(views[0].residuals), _RUNAWAY)
        forecasts = [
            Expectation(view.residuals, view.slopes @ rival.spread)
            if view
            else Expectation(far, 0 * far[:, None])
            for view, rival in zip(views, self.rivals, strict=True)
        ]
        return self._measured(
            PlannedRun(context, shares, run, Disagreement(forecasts), 0, 0, far), _ROUGH_DRAWS
        )

    def _measured(self, option: PlannedRun, draws: int) -> PlannedRun:
        densities = option.disagreement.densities(draws)
        return replace(
            option,
            structure_nats=mutual_information(densities, self.weights),
            constants_nats=float(self.weights @ option.disagreement.constants_nats),
            separations=separations(densities),
        )

    def courses(
        self, option: PlannedRun, place: int, reach: float, ways: int
    ) -> Iterator[Run | None]:
        """A rival's runs with its constants moved in the ways that matter most here."""
        rival = self.rivals[place]
        for which, sign in itertools.product(range(ways), (1, -1)):
            change = np.resize(option.disagreement.direction(place, which), rival.spread.shape[1])
            yield self.bench.course(rival.moved(sign * reach * change), option.run)

    def safe(self, option: PlannedRun) -> bool:
        """Whether every live rival keeps every limit, also at the edge of its uncertainty."""
        for place in range(len(self.rivals)) if self.limits else ():
            for run in self.courses(option, place, _SAFE_DEVIATIONS, 2):
                columns = {**run.observed, **run.inputs} if run else None
                if columns is None or any(
                    (columns[name] < low).any() or (columns[name] > high).any()
                    for name, (low, high) in self.limits.items()
                ):
                    return False
        return True

    def _best(self, options: list[PlannedRun], safe: set[PlannedRun]) -> Choice | None:
        """Unsafe options are taken out of the list as they come up."""
        while options:
            telling = [option for option in options if (option.separations > self.needed).any()]
            most = max((option.structure_nats for option in telling), default=math.inf)
            tied = [option for option in telling if option.structure_nats >= (1 - _TIE) * most]
            best = max(tied or options, key=lambda option: option.constants_nats)
            if best in safe or self.safe(best):
                safe.add(best)
                rest: Aim = "constants" if best.constants_nats > _NOTHING_NATS else "nothing"
                return Choice(best, "structure" if tied else rest)
            options.remove(best)
        return None

    def choose(self, vary: Mapping[str, Range], looks: int) -> Choice | None:
        """None if every context that was tried breaks a limit."""
        options, tried, safe = list[PlannedRun](), list[Context](), set[PlannedRun]()
        points = first_look(len(vary), looks)
        for _ in range(2):  # then a closer look around the best
            for shares in points:
                if (context := at(vary, shares.tolist())) not in tried:
                    tried.append(context)
                    options += filter(None, [self.weigh(context, shares)])
            if (best := self._best(options, safe)) is None:
                return None
            near = 2 * space_filling(max(looks // 6, 2), len(vary), 0.15) - 1
            points = (best.option.shares + near * (looks / 2) ** (-1 / len(vary))).clip(0, 1)
        return best and replace(best, option=self._measured(best.option, FINE_DRAWS))
