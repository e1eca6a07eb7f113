"""Which rows are sealed, and how they become units of evidence."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.audit.registration import Rule
from discover.audit.seal import UNITS, choose_seal, unsealed
from discover.audit.units import cut_units
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.row_selection import RowSelection, Stretch
from discover.grammar.scales import Scales

PROTOCOL = RowSelection(Scales(1.0, 0.0, (0.0,), (1.0,), (0.01,), ((0.0, 0.0),)), (1e-6,))
LENGTHS = st.lists(st.integers(1, 400), min_size=1, max_size=60)
quick = settings(max_examples=60, derandomize=True, deadline=None)


def counting(lengths, step=0.1, inputs=False):
    """Each value is its row's number in the whole dataset."""
    runs = []
    for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        rows = np.arange(float(length))
        runs.append(Run(step * rows, {"x": start + rows}, {"u": rows} if inputs else {}))
    return Dataset(tuple(runs), None, (Channel("x", "x"),), (Channel("u", "u"),) * inputs)


def everything(dataset):
    return tuple((i, 0, len(run)) for i, run in enumerate(dataset.runs))


def counted(unit):
    looks = (look.rows.values[look.rows.scored_rows[look.counted], 0] for look in unit.looks)
    return np.unique(np.concatenate(list(looks)))


@quick
@given(LENGTHS, st.floats(0, 0.5), st.integers(0, 99))
def test_a_seal_hides_its_rows_once_and_no_others(lengths, fraction, seed):
    seal, dataset = choose_seal(lengths, fraction, seed), counting(lengths, inputs=True)
    hidden = [(run, row) for run, first, end in seal for row in range(first, end)]
    assert len(hidden) == len(set(hidden))
    left = unsealed(dataset, seal).runs
    for table, name in (("observed", "x"), ("inputs", "u")):
        gaps = [np.flatnonzero(np.isnan(getattr(run, table)[name])) for run in left]
        assert {(run, row) for run, rows in enumerate(gaps) for row in rows} == set(hidden)


def test_whole_runs_are_sealed_only_when_there_are_enough():
    assert [end - first for _, first, end in choose_seal([40] * 50, 0.2, 0)] == [40] * UNITS
    stretches = choose_seal([3000], 0.2, 0)
    assert [(first // 100, end - first) for _, first, end in stretches] == [
        (cell, 20) for cell in range(3 * UNITS)
    ]


@quick
@given(LENGTHS, st.integers(0, 99), st.booleans(), st.sampled_from([0.0, 0.35]))
def test_units_count_only_sealed_values_and_read_no_other_unit(lengths, seed, inputs, horizon):
    dataset, seal = counting(lengths, inputs=inputs), choose_seal(lengths, 0.3, seed)
    sealed = {x for run, first, end in seal for x in dataset.runs[run].observed["x"][first:end]}
    units = cut_units(dataset, seal, replace(PROTOCOL, horizon=horizon), Rule())
    own = [set(counted(unit)) for unit in units]
    every = set().union(*own)
    assert every <= sealed
    assert sum(map(len, own)) == len(every)
    for unit, values in zip(units, own, strict=True):
        assert {x for look in unit.looks for x in look.rows.values[:, 0]} & every <= values
        assert unit.values == len(values)


def test_a_holdout_is_scored_in_full_after_a_lead_in():
    units = cut_units(counting([800]), choose_seal([800], 0.2, 0), PROTOCOL, Rule())
    assert [len(counted(unit)) for unit in units] == [8] * 2 * UNITS
    assert not any(unit.follows for unit in units)


def test_only_long_runs_are_cut_into_blocks():
    def follows(lengths, step=0.1):
        dataset = counting(lengths, step)
        return [unit.follows for unit in cut_units(dataset, everything(dataset), PROTOCOL, Rule())]

    assert follows([5000]) == [False] + [True] * 9
    assert follows([5000] * 12) == [False] * 12
    assert follows([2000, 2000]) == ([False] + [True] * 4) * 2
    assert len(follows([240])) == 3
    assert len(follows([5000], step=0.001)) == 1  # many rows, but less than a period
    assert follows([5, 5]) == []


def test_a_sealed_stretch_that_the_protocol_leaves_out_is_no_unit():
    protocol = replace(PROTOCOL, stretches=(Stretch(0, 0.0, 16.0, "at rest"),))
    units = cut_units(counting([800]), choose_seal([800], 0.2, 0), protocol, Rule())
    assert len(units) == 2 * (UNITS - 2)
    assert min(counted(units[0])) > 160


def test_a_unit_is_forecast_from_all_unsealed_rows_before_it():
    seal = choose_seal([800], 0.2, 0)
    (look,) = cut_units(counting([800]), seal, PROTOCOL, Rule())[-1].looks
    sealed = {row for _, first, end in seal[:-1] for row in range(first, end)}
    assert set(look.rows.values[:, 0]) == set(range(seal[-1][2])) - sealed


def test_stretches_shorter_than_the_horizon_still_give_units():
    thinned = replace(PROTOCOL, horizon=1.5)
    units = cut_units(counting([1616]), choose_seal([1616], 0.2, 0), thinned, Rule())
    assert len(units) == 3 * UNITS
    assert all(unit.weight < 2 < unit.values + 1 for unit in units)
