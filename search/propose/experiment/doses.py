"""Doses that are given at rows: where they go, and into what they are given."""

import itertools
from collections.abc import Iterator

from discover.evaluators.row_selection import dose_inputs, early_doses
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.expr import ZERO
from discover.grammar.formula import tokenise
from discover.grammar.modules import instrument, rates, runs
from discover.grammar.modules.reactions import NOTHING, reaction
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import input_of, value_of
from discover.search.propose.experiment.flaws import FEWEST_RUNS
from discover.search.propose.experiment.schemes import behind, seeks_compartments
from discover.search.records import Proposal, View


def _at_once(scorer: SeriesScorer, program: Program, j: int) -> Program:
    ways = [term for term in program.using(instrument.between) if term.site[0] == j]
    return program.edited(add=[runs.bolus.at(j)] * (j not in scorer.language.doses), drop=ways)


def _inflow(slot: int, j: int) -> Term:
    return rates.rate.at(slot, factors=[rates.linear.at(input_of(j))])


def _from_empty(scorer: SeriesScorer, program: Program, path: list[Term]) -> Iterator[Program]:
    """A free start takes up a dose at the first row, and then says nothing of another dose. So let
    `path[0]` give it to an empty system. No two subjects are alike, so the path's terms may differ
    by run, one after another."""
    varies = [runs.varies.at(0, factors=[term]) for term in path]
    for count in range(1 + len(path) * (len(scorer.dataset.runs) >= FEWEST_RUNS)):
        yield program.edited(add=[path[0], *varies[:count]])


def _routes(scorer: SeriesScorer) -> Iterator[tuple[list[Term], list[dict[str, float]], int, int]]:
    """Laws for one seen amount, each with guesses, its number of amounts and the dosed one."""
    loss = reaction.at(0, NOTHING, NOTHING, NOTHING)
    yield [loss], [{loss.key("k"): k / scorer.protocol.scales.time} for k in (0.1, 1.0)], 1, 0
    absorbed, distributed = itertools.islice(behind(scorer), 2)
    yield *absorbed, 2, 1
    yield *distributed, 2, 0


def _compartments(scorer: SeriesScorer, j: int, early: bool) -> Iterator[Proposal]:
    dose = scorer.rows.inputs[:, j]
    rise = scorer.protocol.scales.spreads[0] / dose[dose != 0].mean()
    for law, guesses, count, slot in _routes(scorer):
        bare, inflow = Program((Slot(Role.LEVEL),) * count, (*law,)), _inflow(slot, j)
        programs = [_at_once(scorer, bare.edited(add=[inflow]), j)]
        if early:
            programs += _from_empty(scorer, bare, [runs.given.at(slot, j), *law[slot::-1]])
        hints = tuple(guess | {inflow.key("r"): rise} for guess in guesses)
        for program, noise in itertools.product(programs, instrument.SENSOR_NOISES):
            yield Proposal(program.edited(add=[noise.at(0)]), hints=hints, fitted=True)


def _emptied(scorer: SeriesScorer, program: Program, j: int) -> Iterator[Program]:
    """With empty starts. The dose goes where the user's own terms put it, or else anywhere."""
    language, levels = scorer.language, program.having(Role.LEVEL)
    if any(input_of(j) in language.variables_of(term) for term in language.knowledge.required):
        zero = tokenise(ZERO, {})
        yield program.edited(add=[Term(runs.start.name, (value_of(i),), (), zero) for i in levels])
        return
    for slot in levels:
        bare = program.edited(drop=[_inflow(slot, j), runs.bolus.at(j)])
        yield from _from_empty(scorer, bare, [runs.given.at(slot, j)])


def doses(view: View) -> Iterator[Proposal]:
    """Take an input that is mostly zero for doses, which may be given to an empty system."""
    scorer = view.scorer
    pieces, count = scorer.rows.pieces, len(scorer.dataset.inputs)
    for j in dose_inputs(pieces, count):
        early = j in early_doses(pieces, count)
        if seeks_compartments(view, dosed=early):
            yield from _compartments(scorer, j, early)
        for parent in view.members[:2]:
            program = parent.program
            yield Proposal(_at_once(scorer, program, j), parent)
            if early and not parent.equations.dynamics.starts:
                yield from (Proposal(own, parent) for own in _emptied(scorer, program, j))
