"""`explore`: search and experiment by turns, in a world or with a user's own function."""

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from discover.api import peek, run
from discover.dispatch import domain_of, readers_for
from discover.evaluators.dataset import Channel, Dataset
from discover.experiments.planning import Ranges, interval
from discover.experiments.suggesting import NoExperiment, cost_of, suggest
from discover.extend.extensions import blaming
from discover.extend.sampling import (
    Experiment,
    experiment_of,
    find_world,
    list_worlds,
    sample_world,
)
from discover.grammar.errors import DiscoverError
from discover.reading import read_like
from discover.reading.names import symbols
from discover.result import Step
from discover.search.design.benches import SAMPLING, Context
from discover.search.design.choice import Range, at, space_filling
from discover.study import DEFAULT_BUDGET, Options, Study
from discover.worlds.world import Knob, Setting, World

Strategy = Literal["disagreement", "random", "space-filling"]
_NEAR_FAILURE = 0.08
_TRIES = 200


def _as_world(function: Callable[..., Any], vary: Ranges) -> World:
    """A function of the varied settings by name, which may also take a `seed`."""
    parameters = inspect.signature(function).parameters

    def observe(seed: int, **settings: Any) -> Any:
        return function(**settings, **({"seed": seed} if "seed" in parameters else {}))

    if not vary:
        raise DiscoverError("say which of the function's arguments may change, with vary")
    defaults = {
        n: p.default for n, p in parameters.items() if p.default is not p.empty and n != "seed"
    }
    return World(getattr(function, "__name__", "function"), "", defaults, observe)


class _Laboratory:
    def __init__(
        self, world: str | World | Callable[..., Any], vary: Ranges, fixed: Mapping[str, Setting],
        seed: int, reading: Mapping[str, Any], plugins: Sequence[Any],
    ) -> None:  # fmt: skip
        self._own = not isinstance(world, str | World)
        if isinstance(world, str):
            world = find_world(world, list_worlds(plugins))
        self.world = world if isinstance(world, World) else _as_world(world, vary)
        self.fixed, self.seed, self.reading, self.plugins = fixed, seed, reading, plugins
        knobs = {
            name: self.world.vary.get(name, Knob(-math.inf, math.inf)) for name in vary
        } or self.world.vary
        self.vary: dict[str, Range] = {}
        for name, knob in knobs.items():
            given = vary.get(name, (knob.low, knob.high))
            if not (self._own or name in self.world.settings):
                raise DiscoverError(f"the world {self.world.name} has no setting {name!r}")
            whole = type(self.world.settings.get(name)) is int and isinstance(given, tuple)
            own = interval(name, given, "--vary") if isinstance(given, tuple) else given
            own = list(range(math.ceil(own[0]), math.floor(own[1]) + 1)) if whole else own
            self.vary[name] = own if isinstance(own, list | tuple) else [own]
            numbers = [value for value in self.vary[name] if not isinstance(value, str)]
            if not self.vary[name] or any(not knob.low <= value <= knob.high for value in numbers):
                raise DiscoverError(f"--vary {name} must stay within {knob.low:g}:{knob.high:g}")
        self.means = {name: knob.means or name for name, knob in knobs.items()}
        self.costs = {name: knob.cost for name, knob in knobs.items() if knob.cost}

    def first(self) -> Context:
        """What was set, or else the defaults, brought within the ranges."""
        found = at(self.vary, [0.5] * len(self.vary))
        for name, options in self.vary.items():
            value: Any = {**self.world.settings, **self.fixed}.get(name, found[name])
            if isinstance(options, tuple):
                found[name] = min(max(float(value), options[0]), options[1])
            elif value in options:
                found[name] = value
        return found

    def observe(self, context: Context, number: int) -> Experiment:
        world, seed = self.world, 1000 * self.seed + number
        settings = {**(world.later if number else world.first), **self.fixed, **context}
        settings |= world.later if number else {}
        if not self._own:
            return sample_world(world, settings, seed=seed)
        with blaming(f"the function {world.name}"):
            return experiment_of(world.observe(seed, **settings))

    def dataset(self, context: Context, number: int) -> Dataset:
        """A varied setting that the data does not show is recorded as a context of its runs."""
        experiment = self.observe(context, number)
        if not number:
            reading = peek(
                experiment.data, **{**experiment.options, **self.reading}, plugins=self.plugins
            )
            if reading.question:
                raise DiscoverError(reading.question)
            data = reading.dataset
            names = {
                n for c in (*data.observed, *data.inputs, *data.context) for n in (c.name, c.symbol)
            }
            names |= {f"{channel.symbol}_dot" for channel in data.observed} | {*SAMPLING, "observe"}
            self._unshown = [
                n
                for n in self.vary
                if self.means[n].partition(".")[0] not in names
                and domain_of(data.layout, self.plugins).contexts
            ]
            self._like, self._columns = data, reading.columns
        else:
            readers = readers_for(self._like.layout, self.plugins)
            data = read_like(experiment.data, self._like, self._columns, readers, errors=True)
        known = symbols(
            [*(c.name for c in (*data.observed, *data.inputs, *data.context)), *self._unshown]
        )
        more = {name: float(context[name]) for name in self._unshown}
        return replace(
            data,
            runs=tuple(replace(each, context={**each.context, **more}) for each in data.runs),
            context=(*data.context, *(Channel(name, known[name]) for name in more)),
        )

    def near(self, a: Context, b: Context) -> bool:
        return all(
            abs(float(a[n]) - float(b[n])) <= _NEAR_FAILURE * (o[1] - o[0])
            if isinstance(o, tuple)
            else a[n] == b[n]
            for n, o in self.vary.items()
        )


def _next(
    lab: _Laboratory, study: Study, steps: Sequence[Step], strategy: Strategy, limit: Ranges,
    left: float, plugins: Sequence[Any],
) -> tuple[Context, str, float | None]:  # fmt: skip
    def allowed(context: Context) -> bool:
        failed = any(step.failure and lab.near(step.context, context) for step in steps)
        return cost_of(context, lab.costs) <= left and not (failed and lab.vary)

    def own(context: Context) -> Context:
        return {name: context[lab.means[name]] for name in lab.vary}

    bench = domain_of(study.dataset.layout, plugins).bench
    plannable = lab.vary and bench and study.selected.family != "none"
    if strategy == "disagreement" and plannable:
        vary = {lab.means[name]: options for name, options in lab.vary.items()}
        found = suggest(study.result, vary, limit, {}, math.inf, plugins, lambda c: allowed(own(c)))
        return own(found.context), found.aim, found.nats
    if limit:
        raise NoExperiment("without a forecast, no limit can be checked")
    random, count = np.random.default_rng([lab.seed, 7]), len(steps) + _TRIES
    shape = (count, len(lab.vary))
    points = (
        random.random(shape)
        if strategy == "random"
        else space_filling(*shape, random.random(shape[1]))
    )
    for shares in points[len(steps) - 1 :]:
        if allowed(context := at(lab.vary, shares.tolist())):
            return context, strategy if strategy == "random" else "space-filling", None
    raise NoExperiment("no experiment is left within the budget")


def explore(
    world: str | World | Callable[..., Any],
    vary: Ranges | None = None,
    *,
    set: Mapping[str, Setting] | None = None,
    experiments: int = 5,
    limit: Ranges | None = None,
    spend: float = math.inf,
    strategy: Strategy = "disagreement",
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    budget: float | str = DEFAULT_BUDGET,
    reading: Mapping[str, Any] | None = None,
    on_step: Callable[[Step, Study], object] = lambda step, study: None,
    **options: Unpack[Options],
) -> Study:
    """Make a first experiment, and then up to `experiments` more, each chosen after a search.

    Every step is stored as it ends. An experiment that fails is recorded, and its neighbourhood is
    not tried again.

    Args:
        world: A world, its name, or a function that takes the varied settings and returns data.
        vary: For each setting, a tuple (low, high) or a list of values. By default, the world's.
        set: New values of the world's settings.
        experiments: How many to choose after the first.
        limit: For a column, bounds that no live rival may expect it to leave.
        spend: The most that all the experiments may cost.
        strategy: How the next experiment is chosen.
        out: The new study. By default it stays in memory.
        seed: Decides the noise.
        budget: The longest time for each search.
        reading: Options of `peek` that say which column is what.
        on_step: Called after each experiment and its search.
        options: See `Options`.
    """
    if experiments < 0 or strategy not in ("disagreement", "random", "space-filling"):
        raise DiscoverError("give experiments from 0 up, and disagreement, random or space-filling")
    plugins = options.get("plugins", ())
    lab = _Laboratory(world, vary or {}, set or {}, seed, reading or {}, plugins)
    quiet: Options = {**options, "alarms": False}
    context, steps, ending = lab.first(), list[Step](), "all its experiments are done"
    if cost_of(context, lab.costs) > spend:
        raise DiscoverError(f"--spend {spend:g} does not pay for the first experiment")
    study = run(lab.dataset(context, 0), out=out, holdout=0, seed=seed, budget=budget, **quiet)
    step = Step(context, "first", None, cost_of(context, lab.costs), study.selected.text)
    while True:
        steps.append(step)
        study.result.store.write("explored", {"steps": steps, "ending": "it was cut short"})
        on_step(step, study)
        if len(steps) > experiments or study.status == "interrupted":
            ending = ending if len(steps) > experiments else "it was interrupted"
            break
        try:
            left = spend - sum(each.cost for each in steps)
            context, aim, nats = _next(lab, study, steps, strategy, limit or {}, left, plugins)
        except NoExperiment as error:
            ending = str(error).partition(";")[0]
            break
        if aim == "nothing":
            ending = "no allowed experiment would tell anything"
            break
        failure = ""
        try:
            study.add(lab.dataset(context, len(steps)), budget=budget, **quiet)
        except DiscoverError as error:
            failure = f"failed: {error}"
        step = Step(context, aim, nats, cost_of(context, lab.costs), study.selected.text, failure)
    study.result.store.write("explored", {"steps": steps, "ending": ending})
    if options.get("alarms", True) and study.status != "interrupted":
        study.resume(budget, **options)
    return study
