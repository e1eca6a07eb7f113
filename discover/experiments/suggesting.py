"""`suggest`: the most telling next experiment, and why."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from discover.audit.registration import Printable
from discover.dispatch import scorer_of
from discover.evaluators.dataset import Floats, Run
from discover.experiments.planning import Ranges, bench_of, interval, ranges
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
from discover.present.canvas import INK, SERIES, drawing, finished, grid, label
from discover.present.fitted import FittedLaw, ranked
from discover.present.printing import columns
from discover.present.views import difference
from discover.result import Result
from discover.search.design.benches import Context
from discover.search.design.choice import Aim, Choice, Planner, Rival
from discover.search.design.rivals import live_rivals

_DECISIVE = 1000
_SHOWN, _WIDTH, _BARS = 5, 32, " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True, eq=False)
class Separated:
    change: str
    """Its difference from the selected program."""
    nats: float
    """The evidence that the experiment is expected to give between the two."""
    forecast: Floats | None = field(repr=False)
    """With its constants one standard error off. None if that runs away."""


@dataclass(frozen=True, repr=False, eq=False)
class Suggestion(Printable):
    """The next experiment: its settings are `context`, and `nats` is what it should tell."""

    context: Context
    nats: float
    aim: Aim
    constants_nats: float
    cost: float
    separates: tuple[Separated, ...]
    times: Floats
    forecast: Floats
    """The selected program's: (row, value)."""
    labels: tuple[str, str]
    """Of the time and of the first value."""

    def _departure(self, forecast: Floats) -> Floats:
        return np.asarray(np.sqrt(np.nanmean((forecast - self.forecast) ** 2, axis=1)))

    def _bars(self, rival: Separated) -> str:
        if rival.forecast is None:
            return "runs away"
        parts = np.array_split(self._departure(rival.forecast), min(_WIDTH, len(self.times)))
        sizes = np.array([part.max() for part in parts])
        levels = np.ceil(sizes / (sizes.max() or 1) * (len(_BARS) - 1)).astype(int)
        return "".join(_BARS[level] for level in levels) + f" {sizes.max():.2g}"

    @property
    def text(self) -> str:
        setting = ", ".join(
            f"{n} = {v if isinstance(v, str) else f'{v:g}'}" for n, v in self.context.items()
        )
        if self.aim == "nothing":
            best = f"the best, {setting}, gives {self.nats:.1g} nats"
            return f"No allowed experiment would tell anything: {best}."
        lines = [f"Next: {setting}"]
        if self.aim == "constants":
            lines.append(
                "  no allowed experiment separates the rivals, so this aims at the constants"
            )
            return "\n".join([*lines, f"  {self.nats:.2f} nats are expected about them"])
        lines.append(
            f"  {self.nats:.2f} nats are expected about which law it is, "
            f"and {self.constants_nats:.2f} about constants"
        )
        rows = [
            (f"{r.nats:.0f}" if r.nats < _DECISIVE else f">{_DECISIVE}", r.change, self._bars(r))
            for r in self.separates[:_SHOWN]
        ]
        course = " over time, and the largest" * (len(self.times) > 1)
        header = ("nats", "rival", f"its forecast's distance{course}")
        more = len(self.separates) - _SHOWN
        lines += ["", "Separates", *columns([header, *rows], (0,))]
        return "\n".join(lines + [f"  and {more} more"] * (more > 0))

    def to_json(self) -> dict[str, Any]:
        """What `discover suggest --json` prints."""
        names = ("nats", "aim", "constants_nats", "cost", "text")
        rivals = [{"change": rival.change, "nats": rival.nats} for rival in self.separates]
        return {
            "context": dict(self.context),
            **{n: getattr(self, n) for n in names},
            "separates": rivals,
        }

    def plot(self, out: str | os.PathLike[str]) -> Path:
        """Draw the diverging forecasts, and return the path.

        Args:
            out: A new .png, .svg or .pdf file.
        """
        with drawing():
            figure, (upper, lower) = grid(2.2, 1.6)
            dot = "-" if len(self.times) > 1 else "o"
            first = (
                int(np.nan_to_num(self.forecast.std(axis=0), nan=-1).argmax())
                if self.forecast.shape[1] > 9
                else int(np.isfinite(self.forecast[0]).argmax())
            )
            upper.plot(self.times, self.forecast[:, first], dot, color=INK, label="selected")
            for rival, colour in zip(self.separates[:_SHOWN], SERIES, strict=False):
                if (forecast := rival.forecast) is not None:
                    name = label(rival.change, 40)
                    upper.plot(self.times, forecast[:, first], dot, color=colour, label=name)
                    lower.plot(self.times, self._departure(forecast), ".-", ms=2, color=colour)
            upper.set(title=label(self.text.splitlines()[0], 90), ylabel=label(self.labels[1]))
            lower.set(xlabel=label(self.labels[0]), ylabel="distance from the selected")
            figure.legend(loc="outside right upper")
        finished(figure, out)
        return Path(out)


def cost_of(context: Context, costs: Mapping[str, float]) -> float:
    return 1 + sum(cost * abs(float(context[name])) for name, cost in costs.items())


def _table(run: Run) -> Floats:
    return np.hstack([values.reshape(len(run), -1) for values in run.observed.values()])


def _suggestion(result: Result, planner: Planner, choice: Choice, cost: float) -> Suggestion:
    option, separated, dataset = choice.option, list[Separated](), result.dataset
    for place in np.argsort(-option.separations, kind="stable").tolist():
        if choice.aim == "structure" and option.separations[place] > planner.needed[place]:
            run = next(planner.courses(option, place, 1.0, 1)) if len(separated) < _SHOWN else None
            rival = FittedLaw.of(planner.rivals[place].scored, result)
            change, nats = difference(ranked(result), rival), float(option.separations[place])
            separated.append(Separated(change, nats, _table(run) if run else None))
    labels = dataset.clock_name, str(option.context.get("observe", dataset.observed[0].name))
    return Suggestion(
        option.context, choice.nats, choice.aim, option.constants_nats, cost, tuple(separated),
        option.run.times, _table(option.run), labels,
    )  # fmt: skip


def suggest(
    result: Result, vary: Ranges, limit: Ranges, cost: Mapping[str, float], spend: float,
    plugins: Sequence[Spec], allowed: Callable[[Context], bool] = lambda context: True,
) -> Suggestion:  # fmt: skip
    scorer, dataset = scorer_of(result, plugins), result.dataset
    bench = bench_of(result, scorer, plugins)
    channels = [n for c in dataset.observed for n in (c.name, c.symbol)]
    varied = ranges(vary, bench, list(dict.fromkeys(channels)))
    known = {n: c.name for c in (*dataset.observed, *dataset.inputs) for n in (c.name, c.symbol)}
    for name in limit.keys() - known.keys():
        raise DiscoverError(f"--limit knows no {name!r}; it has {', '.join(known)}")
    for name in cost.keys() - (varied.keys() - {"observe"}):
        raise DiscoverError(f"--cost takes a number that is varied, and {name!r} is not one")
    stage = result.store.stages()[-1]
    fitted = [trial.scored for trial in stage.trials if math.isfinite(trial.scored.total_nats)]
    if stage.protocol != result.outcome.protocol:  # only the finalists were scored on all rows
        fitted = [entry.scored for entry in (*result.outcome.rivals, *result.outcome.unproven)]
    alive, weights = live_rivals(scorer, bench, result.entry().scored, fitted, list(varied))
    found = [Rival.of(bench, scored) for scored in alive]
    if found[0] is None:
        raise DiscoverError("the selected law runs away on its own data; `discover resume` goes on")
    weights = weights[[rival is not None for rival in found]]
    planner = Planner(
        bench, list(filter(None, found)), weights / weights.sum(),
        {known[name]: interval(name, bounds, "--limit") for name, bounds in limit.items()},
        lambda context: cost_of(context, cost) <= spend and allowed(context),
    )  # fmt: skip
    with np.errstate(all="ignore"):
        choice = planner.choose(varied, bench.looks)
        if choice is None:
            raise NoExperiment(
                "every setting that was tried costs too much, runs away, or may break a limit "
                "under some live rival; widen --vary towards what has been measured"
            )
        return _suggestion(result, planner, choice, cost_of(choice.option.context, cost))


class NoExperiment(DiscoverError):
    """Nothing within the ranges keeps the budget and the limits."""
