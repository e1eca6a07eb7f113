import math
from dataclasses import replace

from support import TIMES, body, dataset, noisy, scored, scorer_of, swing

from discover.search.pool import Pool
from discover.search.records import Proposal, Trial


def test_a_term_that_only_led_out_of_a_false_minimum_is_dropped_again():
    scorer = scorer_of(dataset(TIMES, noisy(swing()[0])))
    true = scored(scorer, body("spring", "viscous"))
    stuck = replace(true, fit=replace(true.fit, data_nats=true.fit.data_nats + 200))
    padded = scored(scorer, body("spring", "viscous", "cubic_spring"))
    pool = Pool(scorer).after([Trial(stuck, 0, None, math.inf)])
    pool = pool.after([Trial(padded, 1, stuck.program, stuck.total_nats)])
    assert stuck in pool.edited

    drop = Proposal(true.program, padded)
    assert pool.admits(drop)
    pool = pool.after([Trial(true, 2, padded.program, padded.total_nats)])
    assert pool.selected is true
    assert not pool.admits(drop)


def test_a_fit_that_stopped_early_is_finished_once_it_is_selected():
    scorer = scorer_of(dataset(TIMES, noisy(swing()[0])))
    true = scored(scorer, body("spring", "viscous"))
    padded = scored(scorer, body("spring", "viscous", "cubic_spring"))
    pool = Pool(scorer).after([Trial(padded, 0, None, math.inf)])
    assert not pool.after([Trial(true, 1, None, math.inf)]).carried()

    behind = replace(true, fit=replace(true.fit, data_nats=padded.total_nats + 10 - true.code_nats))
    pool = pool.after([Trial(behind, 1, None, math.inf)])
    pool = replace(pool, ranking=replace(pool.ranking, rungs=[behind]))
    assert [proposal.program for proposal in filter(pool.admits, pool.carried())] == [true.program]
    assert not pool.after([Trial(true, 2, None, math.inf)]).carried()
