"""Hashes, and the rule's limits."""

import math
from dataclasses import replace

import numpy as np
import pytest

from discover.audit.registration import Rule, fingerprint
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.grammar.errors import DiscoverError


def swing(seed):
    return Run(0.05 * np.arange(800), {"x": np.random.default_rng(seed).standard_normal(800)})


def test_a_fingerprint_sees_one_bit_the_context_and_where_runs_end():
    def of(*runs):
        return fingerprint(Dataset(runs, None, (Channel("x", "x"),)))

    run = swing(0)
    nudged = run.observed["x"].copy()
    nudged[400] = np.nextafter(nudged[400], 9)
    assert of(run) == of(swing(0))
    others = [
        of(Run(run.times, {"x": nudged})),
        of(replace(run, context={"g": 1.0})),
        of(run.take(slice(400)), run.take(slice(400, None))),
    ]
    assert len({of(run), *others}) == 4


@pytest.mark.parametrize(
    "constants",
    [{"alpha": a} for a in (0, 0.5, math.nan)] + [{"margin": m} for m in (0, math.inf, math.nan)],
)
def test_a_rule_refuses_constants_that_decide_nothing(constants):
    with pytest.raises(DiscoverError, match=f"--{next(iter(constants))} takes"):
        Rule(**constants)
