"""A plug-in for a new kind of data: the times of events, at a constant or a rising rate."""

import numpy as np

from discover.plugin import (
    Assessment,
    Channel,
    Dataset,
    DirectScorer,
    Domain,
    Fit,
    Forecast,
    Kind,
    Model,
    Program,
    Proposal,
    Run,
    Support,
    Term,
    choice,
    grid,
    marked,
    picture,
    sized,
)

MODULES = (choice("rise", Kind.RATE, "a rate that grows"),)
RATE, GROWTH = "events/r", f"{Term('rise', ())}/g"


def read(columns):
    """Each row is an event, and the wait for the next."""
    run = Run(columns["t"][:-1], {"wait": np.diff(columns["t"])})
    return Dataset((run,), Channel("t", "t"), (Channel("wait", "wait"),))


def waits(*runs):
    times = np.concatenate([run.times[run.complete] for run in runs])
    return times, np.concatenate([run.observed["wait"][run.complete] for run in runs])


def rate(values, times):
    return values[RATE] * np.exp(values.get(GROWTH, 0) * times)


def loss(values, times, wait):
    return float(np.sum(rate(values, times) * wait - np.log(rate(values, times))))


class EventScorer(DirectScorer):
    block_rows = 20
    control_name = "the mean wait"

    def lower(self, program):
        constants, line = [sized(RATE, "r", "first rate", Support.POSITIVE)], marked(RATE)
        if program.terms:
            constants.append(sized(GROWTH, "g", "growth", Support.REAL))
            line += f" exp({marked(GROWTH)} t)"
        return Model.stated("poisson", [f"rate = {line}"], constants, {})

    def fit(self, program, equations, starts, bar, wanted):
        times, wait = waits(*self.dataset.runs)
        keys = [constant.key for constant in equations.constants]
        powers = np.vander(times, len(keys), increasing=True)
        logs = np.array([-np.log(wait.mean()), 0])[: len(keys)]
        for _ in range(30):  # Fisher scoring of the rate's logarithm, in half steps
            logs += np.linalg.lstsq(powers, 1 - np.exp(powers @ logs) * wait)[0] / 2
        values = dict(zip(keys, [np.exp(logs[0]), *logs[1:]], strict=True))
        errors = dict(zip(keys, np.linalg.inv(powers.T @ powers).diagonal() ** 0.5, strict=True))
        errors[RATE] *= values[RATE]
        return Fit(values, errors, loss(values, times, wait))

    def assess(self, scored, dataset):
        values, (times, wait) = scored.fit.values, waits(*dataset.runs)
        nats = np.array([loss(values, *waits(run)) for run in dataset.runs])
        counts = np.array([run.complete.sum() for run in dataset.runs])
        return Assessment(nats, counts, (rate(values, times) * wait - 1)[:, None])

    def control(self, train, test):
        values = {RATE: 1 / waits(*train.runs)[1].mean()}
        return np.array([loss(values, *waits(run)) for run in test.runs])

    def predict(self, scored, request):
        runs, values = request.dataset.runs, scored.fit.values
        return Forecast([{"t": run.times, "wait": 1 / rate(values, run.times)} for run in runs])


def propose(view):
    yield Proposal(Program((), ()))
    yield Proposal(Program((), (Term("rise", ()),)))


def pictures(law, scorer):
    figure, (axes,) = grid(2.0)
    times, wait = waits(*scorer.dataset.runs)
    axes.plot(times, wait, ".", times, 1 / rate(law.scored.fit.values, times))
    yield picture(figure), "Each wait, and the mean that the law gives it."


EVENTS = Domain("events", lambda data: MODULES, EventScorer, [propose], read, pictures)
