"""A round of errands and fits, and the tests that spare it a fit."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TIMES, body, dataset, noisy, scored, scorer_of, swing

from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.likelihood import fit
from discover.evaluators.tasks import Call, results
from discover.grammar.modules.instrument import proportional_noise, sensor_noise
from discover.search.attempt import Attempt
from discover.search.beam import Round
from discover.search.execute.executors import Threads
from discover.search.pool import Pool
from discover.search.propose.noises import NoiseTest
from discover.search.records import Proposal, Trial, View

SCORER = scorer_of(dataset(TIMES[:200], noisy(swing(TIMES[:200])[0])))
VIEW = View(SCORER, [], [], [], False, lambda: True)


class Shuffled:
    """Ends its tasks in a random order, and returns each fit's proposal unfitted."""

    def __init__(self, random):
        self.random = random

    def run(self, scorer, tasks, wanted):
        while tasks:
            tasks.rotate(self.random.randrange(len(tasks)))
            task = tasks.popleft()
            fits = isinstance(task, Attempt)
            yield task, Trial(task.proposal, 0, None, 0) if fits else task.run(scorer, wanted)


def offered(view, stiffness, *names):
    return [Proposal(body(name), hints=({"k": stiffness},)) for name in names]


def sent_on(view):
    return [view.errand(offered, 1, "spring"), *offered(view, 2, "spring", "sine")]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.randoms())
def test_the_first_to_offer_a_program_starts_it_whichever_errand_ends_first(random):
    offers = [VIEW.errand(sent_on), VIEW.errand(offered, 3, "sine", "weight")]
    work = Round(Pool(SCORER), [*offers, *offered(VIEW, 4, "weight", "drag")], {})
    fitted = [trial.scored for trial in work.trials(Shuffled(random), lambda: True)]
    starts = sorted((proposal.hints[0]["k"], proposal.program) for proposal in fitted)
    assert starts == [(k, body(n)) for k, n in enumerate(("spring", "sine", "weight", "drag"), 1)]
    assert work.finished


def test_a_round_whose_errand_was_hurried_is_not_finished():
    work = Round(Pool(SCORER), [VIEW.errand(offered, 1)], {})
    assert not [*work.trials(Shuffled(Random(0)), lambda: False)]
    assert not work.finished


def test_a_task_that_raises_gives_its_error_and_spares_the_others():
    tasks = [Call(lambda scorer: 1 / 0), Call(lambda scorer: scorer.count)]
    error, count = results(Threads(2), SCORER, tasks, lambda: True)
    assert (type(error), count) == (ZeroDivisionError, SCORER.count)
    with pytest.raises(ZeroDivisionError):
        [*Round(Pool(SCORER), [VIEW.errand(lambda _: 1 / 0)], {}).trials(Threads(1), lambda: True)]


@pytest.mark.parametrize(("absolute", "relative"), [(0.01, 0), (0.004, 0.02), (0, 0.02)])
def test_a_sensor_noise_is_ruled_out_only_if_its_fit_would_trail(absolute, relative):
    path, errors = swing()[0], np.random.default_rng(0).standard_normal(len(TIMES))
    scorer = scorer_of(dataset(TIMES, path + np.hypot(absolute, relative * path) * errors))
    parent = scored(scorer, body("spring", "viscous"))
    both = parent.program.edited(add=[proportional_noise.at(0)])
    test, children = NoiseTest(scorer, parent), (both, both.edited(drop=[sensor_noise.at(0)]))
    for child in children:
        assert not test.rules_out(child) or scored(scorer, child).total_nats > parent.total_nats
    assert all(map(test.rules_out, children)) == (not relative)
    assert not test.rules_out(body("spring", "drag"))


def test_a_fit_that_begins_on_a_prefix_ends_where_one_on_all_rows_does():
    times = 0.02 * np.arange(6000)
    scorer = scorer_of(dataset(times, noisy(swing(times, c=0.02)[0])))
    program, start = body("spring", "viscous", "process_noise"), {"spring(0)/k": 1.5}
    model = scorer.lower(program)
    plain = fit(filter_for(model, scorer.rows), [start])
    raced = scorer.score(program, model, [start], plain.data_nats + 200)
    assert scorer._prefix.count < scorer.count / 5
    for key in ("spring(0)/k", "viscous(0)/c"):
        assert raced.fit.values[key] == pytest.approx(plain.values[key], abs=plain.errors[key] / 2)
