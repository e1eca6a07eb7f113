"""Reaction schemes among amounts that cannot be negative, and compartments that are not seen."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy.optimize import nnls

from discover.evaluators.row_selection import are_amounts
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.module import Socket
from discover.grammar.modules import instrument, rates, reactions, runs
from discover.grammar.modules.reactions import NOTHING, reaction
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import value_of
from discover.search.propose.experiment.flaws import FEWEST_RUNS, sensor_noises
from discover.search.propose.experiment.increments import Increments
from discover.search.propose.subsets import Regression, Subset
from discover.search.records import Proposal, View

_MOST_SPECIES = 8
_WINDOWS = 40
_SCHEMES, _ADDED, _SWAPPED = 6, 8, 3
_FEW_VALUES = 300
_QUADRATURE = 0.01
"""The share of a window's largest change by which its integrals may miss."""
_PLACE_NATS, _LEAK_NATS = 1.5, 2.0
"""The ranking's charge for each species that a reaction names, and for not conserving their sum."""


def _amounts(scorer: SeriesScorer) -> bool:
    return not scorer.language.running and are_amounts(scorer.dataset, scorer.protocol)


def _rate_terms(scheme: Iterable[Term]) -> int:
    return len({(term.site[:2], slot) for term in scheme for slot in reactions.changes(term.site)})


class _Network:
    """Every reaction's effect on every species' changes, as one regression."""

    def __init__(self, scorer: SeriesScorer) -> None:
        language, weak = scorer.language, scorer.weak_form
        self.frame = Program((Slot(Role.LEVEL),) * language.channels, ())
        self.terms = list(language.terms(self.frame.slots, reaction))
        windows, amounts = Increments(weak, max(len(weak) // _WINDOWS, 1)), np.array(weak.channels)
        changes = windows.changes(amounts)
        noises = np.minimum(scorer.protocol.scales.noises, 0.03 * amounts.std(axis=1))
        weights = 1 / (noises[:, None] + _QUADRATURE * np.abs(changes).max(axis=0) + 1e-300)
        padded = np.vstack([amounts, np.ones(len(weak))])
        sides = {term.site[:2] for term in self.terms}
        fluxes = {(a, b): windows.integrals(padded[a] * padded[b]) for a, b in sides}
        columns, costs = np.zeros((len(self.terms), *changes.shape)), []
        for column, term in zip(columns, self.terms, strict=True):
            for slot, count in (net := reactions.changes(term.site)).items():
                column[slot] = count * fluxes[term.site[0], term.site[1]] * weights[slot]
            named = sum(slot != NOTHING for slot in term.site)
            costs.append(_PLACE_NATS * named + _LEAK_NATS * bool(sum(net.values())))
        self._columns, self._response = (
            columns.reshape(len(columns), -1),
            (changes * weights).ravel(),
        )
        charges = np.array(costs) + math.log(len(self._response))
        self.regression = Regression(self._columns, self._response, charges, self.terms, 1e-8)

    def scheme(self, subset: Subset) -> dict[Term, float]:
        """The reactions of a subset that run forwards, with their constants."""
        columns = self._columns[list(subset)]
        norms = np.linalg.norm(columns, axis=1).clip(1e-300)
        constants = nnls(columns.T / norms, self._response)[0] / norms if subset else ()
        return {self.terms[j]: float(k) for j, k in zip(subset, constants, strict=True) if k > 0}

    def forwards(self, subsets: Sequence[Subset], count: int) -> list[dict[Term, float]]:
        """The first in which every reaction does, and which need fewer constants than as rates."""
        whole = (found for s in subsets if len(found := self.scheme(s)) == len(s))
        return [own for own in itertools.islice(whole, count) if _rate_terms(own) > len(own)]

    def extensions(self, subset: Subset, count: int) -> list[Subset]:
        found = (own for _, own in self.regression.extensions(subset, 5 * count))
        return list(itertools.islice((s for s in found if len(self.scheme(s)) == len(s)), count))

    def search(self) -> list[Subset]:
        """A beam that takes no step which runs a reaction backwards. Best first."""
        beam, seen = [Subset(())], dict[Subset, float]()
        for _ in range(2 * len(self.frame.slots)):
            grown = {own for subset in beam for own in self.extensions(subset, _SCHEMES)}
            grown |= {s[:i] + s[i + 1 :] for s in grown for i in range(len(s))} - {*seen, ()}
            seen |= {subset: self.regression.nats(subset) for subset in sorted(grown)}
            longest = (s for s in grown if len(s) > len(beam[0]))
            if not (beam := sorted(longest, key=lambda s: (seen[s], s))[: 2 * _SCHEMES]):
                break
        return sorted(seen, key=lambda subset: (seen[subset], subset))


_network = lru_cache(2)(_Network)


def _hints(scheme: Mapping[Term, float]) -> tuple[dict[str, float], ...]:
    return ({term.key("k"): k for term, k in scheme.items()},)


def schemes(view: View) -> Iterator[Proposal]:
    """Mass-action reactions: whole schemes, one more or one exchanged, or rates that are one."""
    scorer, language = view.scorer, view.scorer.language
    for parent in view.members:
        for program, term, k in edits.as_reactions(parent.program, parent.fit.values):
            yield Proposal(program, parent, _hints({term: k}))
    if not (2 <= language.channels <= _MOST_SPECIES and _amounts(scorer)):
        return
    network = _network(scorer)
    noises = sensor_noises(scorer)
    for scheme in () if view.leaders else network.forwards(network.search(), _SCHEMES):
        for noise in noises:
            program = edits.everywhere(language, network.frame.edited(add=scheme), noise)
            yield Proposal(program, hints=_hints(scheme), fitted=True)
    for parent in view.members:
        program, own = parent.program, parent.program.using(reaction)
        if own and program.slots == network.frame.slots:
            held = tuple(sorted(map(network.terms.index, own)))
            rests = itertools.combinations(held, len(held) - 1)
            subsets = network.extensions(held, _ADDED)
            subsets += [s for rest in rests for s in network.extensions(rest, _SWAPPED + 1)]
            for scheme in map(network.scheme, subsets):
                yield Proposal(program.edited(drop=own).edited(add=scheme), parent, _hints(scheme))


def behind(scorer: SeriesScorer) -> Iterator[tuple[list[Term], list[dict[str, float]]]]:
    """The ways in which one unseen amount may feed, exchange with or be consumed by a seen one."""
    scales, n = scorer.protocol.scales, NOTHING
    rate, peak = 1 / scales.time, float(scorer.weak_form.channels[0].max())
    loss, feed, store = (reaction.at(a, n, b, n) for a, b in ((0, n), (1, 0), (0, 1)))
    contact = reaction.at(1, 0, 0, 0)
    speeds = [(0.1, 1.0), (0.3, 3.0), (1.0, 2.0), (0.03, 0.5)]
    yield [loss, feed], [{loss.key("k"): a * rate, feed.key("k"): b * rate} for a, b in speeds]
    exchange = [
        {loss.key("k"): a * rate} | {t.key("k"): b * rate / 3 for t in (feed, store)}
        for a, b in speeds
    ]
    yield [loss, feed, store], exchange
    pairs = itertools.product((0.3, 1.0), (0.2, 0.6, 1.5))
    yield (
        [loss, contact],
        [{loss.key("k"): a * rate, contact.key("k"): b * rate / peak} for a, b in pairs],
    )
    # A start that the user gave is in a unit of its own, so the feed needs a factor.
    drain, gain = (rates.rate.at(i, factors=[rates.linear.at(value_of(1))]) for i in (1, 0))
    starts = [
        {loss.key("k"): a * rate, drain.key("r"): -b * rate, gain.key("r"): b * rate}
        for a, b in speeds
    ]
    yield [loss, drain, gain], starts


def seeks_compartments(view: View, *, dosed: bool) -> bool:
    """Whether the data are one amount, and the best law leaves room for another. However well it
    fits, it does if the runs begin `dosed` and it leaves their starts free."""
    scorer = view.scorer
    if not view.leaders or scorer.language.channels > 1 or not _amounts(scorer):
        return False
    ample = view.settled and scorer.count > _FEW_VALUES
    unexplained = dosed and not view.leaders[0].equations.dynamics.starts
    return unexplained or not (ample or scorer.short_run_r2(view.leaders[0]) > 0.9999)


def compartments(view: View) -> Iterator[Proposal]:
    """One unseen amount behind one that is seen. Either may start from a dose."""
    scorer, language = view.scorer, view.scorer.language
    if not seeks_compartments(view, dosed=bool(language.contexts)):
        return
    doses = language.options((), Socket.CONTEXT)
    starts = [[], *([runs.dosed.at(slot, dose)] for dose in doses for slot in (1, 0))]
    for (law, hints), own in itertools.product(behind(scorer), starts):
        for noise in instrument.SENSOR_NOISES:
            program = Program((Slot(Role.LEVEL),) * 2, (*law, *own, noise.at(0)))
            yield Proposal(program, hints=(*hints,), fitted=True)
        if own and len(scorer.dataset.runs) >= FEWEST_RUNS:  # no two subjects are alike
            varied = [runs.varies.at(0, factors=[term]) for term in (law[1], own[0])]
            program = Program(program.slots, (*law, *own, *varied, instrument.sensor_noise.at(0)))
            yield Proposal(program, hints=(*hints,), fitted=True)
    for dose in doses:
        loss = reaction.at(0, NOTHING, NOTHING, NOTHING)
        program = Program((Slot(Role.LEVEL),), (loss, runs.dosed.at(0, dose)))
        for noise in instrument.SENSOR_NOISES:
            hint = {loss.key("k"): 1 / scorer.protocol.scales.time}
            yield Proposal(program.edited(add=[noise.at(0)]), hints=(hint,), fitted=True)
