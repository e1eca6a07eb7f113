"""The search: seed an archive of fitted formulas, then edit one after another.

Given many precise rows, a longer approximation always scores better. So each parent is chosen among
those up to a random length, and as if there were only a few rows, or some more, or all of them.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from discover.evaluators.prior import parameter_nats
from discover.evaluators.tables.curve import Sample, proportional_knee
from discover.evaluators.tables.neighbours import CLEAR_DEVIATIONS, likeness
from discover.grammar.algebra.code import Code
from discover.grammar.algebra.form import FREE, Form, number, text, variables
from discover.grammar.expr import Expr
from discover.search.propose.expressions import rewrites, seeds
from discover.search.propose.expressions.archive import Archive
from discover.search.propose.expressions.dictionary import Dictionary
from discover.search.propose.expressions.groups import reduced
from discover.search.propose.expressions.growth import Growth
from discover.search.propose.expressions.problem import Candidate, Problem
from discover.search.propose.expressions.rewrites import Edit, made

# The numbers were set on the odd-numbered problems of `benchmarks.tables`.
_ROWS = (256, 2048, 8192)
"""The search takes the next number of rows once it has explained those that it has."""
_AS_IF_ROWS = (10, 30, 6, 15, math.inf, 20, 10)
_MOST_FOCUS, _SURVEYED, _CARRIED = 9, 6, 100
_BLIND, _THOROUGH = 25, 100
"""Edits that nothing speaks for, of any parent and of a short new one on the front."""
_STANDING_WORK, _MOST_RUINS = 1_500, 24
"""A formula that has stayed the best for this much work is rebuilt, from so many ruins."""
_LONG_NATS, _REDUCED_EFFORT = 80.0, 0.25
_ROUGH = 0.04
"""With more noise than this share of the spread, more rows may show other seeds. Beside a settled
formula they show only what the edits find too."""
_MISFIT_PATIENCE, _MOST_WORK = 40_000, 200_000
_SUSPICION = (0.1, 0.1, 0.4, 1.0)
"""By its number of constants, the share of the patience for a formula that leaves only noise. A
stand-in for another law needs constants to bend with."""
_HIDDEN_PATIENCE, _HIDING = 12_000, 0.06
"""Few rows cannot show that noise of this share of their spread is a misfit, so it may be one."""
_SCAN_WORK, _SEED_WORK, _DICTIONARY_WORK = 40, 200, 300


class Explorer:
    """Call `advance` until `finished`. What it finds depends on the problem and on nothing else."""

    def __init__(self, problem: Problem, effort: float = 1.0) -> None:
        self.problem, self.finished, self._earlier_work = problem, False, 0.0
        self._effort, self._random = effort, np.random.default_rng(problem.seed)
        sample, y = problem.sample, problem.sample.target
        self._order = self._random.permutation(len(sample))
        plugged, charge = len(problem.functions), parameter_nats(1, len(sample))
        self._code = Code(len(problem.leaves) - plugged, charge, problem.units, plugged)
        direct = sample.mapping is None and problem.known is None
        self._reducible = direct and self._code.complete
        self._restored = list[Form]()
        """What the search among dimensionless groups found, which may need more rows to win."""
        self._positive = np.flatnonzero((sample.columns > 0).all(axis=1)).tolist()
        knees = [proportional_knee(y), float(np.quantile(np.abs(y), 0.3))] if problem.links else []
        self._take(_ROWS[0], [sample.knee, *knees], problem.known_values)
        self._steps, self._settled, self.explained = self._run(), False, False
        """The best formula has explained the rows if it leaves only noise. It is settled if it does
        so with one constant at most."""

    @property
    def work(self) -> float:
        return self._earlier_work + self.archive.work

    def advance(self, work: float, wanted: Callable[[], bool] = lambda: True) -> None:
        end = self.work + work
        with np.errstate(all="ignore"):
            while not self.finished and self.work < end and wanted():
                self.finished = next(self._steps, True)

    def _take(self, rows: int, knees: Sequence[float], known: Mapping[Expr, float]) -> None:
        sample = self.problem.sample.take(np.sort(self._order[:rows]))
        self.archive = Archive(self.problem, self._code, sample, knees, known)
        self._dictionaries = dict[tuple[int, ...], Dictionary]()

    def _run(self) -> Iterator[bool]:
        """Yields False after each step."""
        share = 1 if len(self._order) <= _ROWS[0] else 0.5
        yield from self._explore(sow=True, share=share, held="")
        for rows in _ROWS[1:]:
            old, spent = self.archive, self.work >= _MOST_WORK * self._effort
            if (
                not (best := old.best)
                or best.is_exact
                or spent
                or len(best.sample) == len(self._order)
            ):
                return
            if self._settled and rows < min(len(self._order), _ROWS[-1]):
                continue
            carried = [member.form for member in old.front(_CARRIED // (1 + 3 * self._settled))]
            rough = best.estimate.noise > _ROUGH * best.sample.packed.spread
            refits = [old.refit(best, sample) for sample in old.samples]
            knees = [refit.sample.knee for refit in refits if refit.misfit < best.misfit + 0.1]
            self._earlier_work += old.work
            self._take(rows, knees or [best.sample.knee], old.known)
            self.archive.offer([*carried, *self._restored])
            share = 2.5 if rough and rows >= min(len(self._order), _ROWS[-1]) else 0.4
            yield from self._explore(
                sow=rough and not self._settled, share=share, held=text(best.form)
            )

    def _explore(self, *, sow: bool, share: float, held: str) -> Iterator[bool]:
        """Edit until a `share` of the patience is spent, or less if the formula `held` stands."""
        archive, turns = self.archive, itertools.cycle(_AS_IF_ROWS)
        sowing, rows = self._seed() if sow else iter(()), len(archive.samples[0])
        judged, patience, rebuilt = None, math.inf, -1.0
        while patience and self.work < _MOST_WORK * self._effort:
            if next(sowing, True):
                if not (best := archive.best):
                    return
                white = patience < _MISFIT_PATIENCE
                part = share / (1 + (text(best.form) == held)) if white else min(share, 1)
                if archive.work > archive.gained_at + patience * self._effort * part:
                    return
                if self._reducible and archive.work > _STANDING_WORK and self._is_unlike(best):
                    yield from self._reduce(best)
                if rebuilt < archive.gained_at < archive.work - _STANDING_WORK:
                    rebuilt = archive.gained_at
                    yield from self._rebuild(best)
                with contextlib.suppress(ArithmeticError, ValueError):
                    # What is left in white residuals is faint, and shows only in many rows.
                    self._edit(best, min(next(turns) * max(white * rows / _ROWS[0], 1), rows))
                archive.simplify()
            if archive.best and archive.best is not judged:
                judged, patience = archive.best, self._patience(archive.best)
                self.explained, lawful = patience < _MISFIT_PATIENCE, bool(variables(judged.form))
                plain = self._bends(judged) <= 1 and self._hidden(judged) < 1
                self._settled = self.explained and lawful and plain
            yield False

    def _bends(self, best: Candidate) -> int:
        """Its constants. One that is no overall factor counts as two, and one with a unit that the
        columns could have supplied as three."""
        form, count = best.form, len(best.values)
        carries = self._code.complete and any(self._code.with_units(form))
        return count + 2 * carries + (count == 1 and not (len(form) == 1 and form[0].free))

    def _hidden(self, best: Candidate) -> float:
        """From 0 to 1, how much room its noise leaves for a better formula that no test shows."""
        share = best.estimate.noise / best.sample.packed.spread
        return min(share / _HIDING, 1.0) * (len(self._order) <= _ROWS[0])

    def _patience(self, best: Candidate) -> float:
        """The work to spend without a gain. Where only noise is left, a long formula may still be
        standing in for a short one."""
        sample, noise = best.sample, best.estimate.noise
        if best.is_exact:
            return 2_000 * max(len(best.values) - 1, 0)
        if sample.mapping is None and noise > sample.packed.floor:
            sample = replace(self.problem.sample.take(self._order[: _ROWS[1]]), knee=sample.knee)
            values = self.problem.curve(best.form).slopes(sample, best.values)[0]
            residuals = np.nan_to_num(sample.residuals(values)).clip(-3 * noise, 3 * noise)
            for view in (list(self._likeliest()), sorted(variables(best.form))):
                if likeness(sample.columns[view], residuals)[1] > CLEAR_DEVIATIONS - 1:
                    return _MISFIT_PATIENCE
        share = _SUSPICION[min(self._bends(best), 3) if variables(best.form) else -1]
        own = share * min(2_000 + 8 * best.code_nats**2, 0.75 * _MISFIT_PATIENCE)
        return max(own, _HIDDEN_PATIENCE * self._hidden(best))

    def _likeliest(self) -> tuple[int, ...]:
        """All variables, or of many those whose ranks say most about the target's."""
        sample, count = self.archive.samples[0], len(self.problem.leaves)
        if count <= _MOST_FOCUS or sample.mapping is not None:
            return tuple(range(min(count, _MOST_FOCUS + 3)))
        both = np.vstack([sample.columns, sample.target])
        ranks = scipy.stats.rankdata(both, axis=1) - (len(sample) + 1) / 2
        x, y = ranks[:-1], ranks[-1]
        bent = np.abs(x) - np.abs(x).mean(axis=1, keepdims=True)
        ties = sum((a @ b) ** 2 / (b @ b) / (a * a).sum(1) for a in (x, bent) for b in (y, abs(y)))
        return tuple(sorted(np.argsort(-np.nan_to_num(ties))[:_MOST_FOCUS].tolist()))

    def _focus(self) -> tuple[int, ...]:
        """The variables to combine: mostly those that the best formula uses."""
        used = variables(self.archive.best.form) if self.archive.best else frozenset()
        if used and (len(self.problem.leaves) > _MOST_FOCUS or self._random.random() < 0.7):
            return tuple(sorted(used)[: _MOST_FOCUS + 3])
        return self._likeliest()

    def _dictionary(self, focus: tuple[int, ...]) -> Dictionary:
        if focus not in self._dictionaries:
            if len(self._dictionaries) > 2:
                self._dictionaries.popitem()
            self.archive.work += _DICTIONARY_WORK
            self._dictionaries[focus] = Dictionary(
                self.archive.samples[0].columns, focus, self._code
            )
        return self._dictionaries[focus]

    def _sow(self, edits: Iterable[Edit], sample: Sample) -> bool:
        for form in made(edits):
            found = self.archive.fit(form, sample, again=True)
            self.archive.round(found if f"**{FREE}" in text(form) else None, len(sample) / 20)
        self.archive.simplify()
        return False

    def _seed(self) -> Iterator[bool]:
        """A function of the target says nothing through a map, or beside a known part."""
        archive, focus, plain = self.archive, self._likeliest(), self.archive.samples[0]
        direct = plain.mapping is None and self.problem.known is None
        positive = [j for j in self._positive if j in focus or len(self._positive) < len(plain) / 8]
        archive.offer([(number(float(np.median(plain.target)) or 1.0),)])
        unplugged = tuple(j for j in positive if j < self._code.variables)
        for own in dict.fromkeys([unplugged, tuple(positive)]) if direct else ():
            for sample in archive.samples:
                yield self._sow(seeds.power_laws(sample, own), sample)
        archive.offer([member.form for member in archive.front(3)])
        if not direct or not archive.best:
            yield self._sow(seeds.sums(plain, self._dictionary(focus)), plain)
            return
        sample, dictionary = archive.best.sample, self._dictionary(focus)
        yield self._sow(seeds.power_laws(sample, positive, dictionary), sample)
        for power in (1.0, -1.0, 2.0, -2.0):
            archive.work += _SEED_WORK
            yield self._sow(seeds.sums(sample, dictionary, power), sample)
        for variable in focus if len(focus) == 1 else ():
            yield self._sow(seeds.ratios(sample, variable), sample)
        used = sorted(variables(archive.best.form)) or focus
        for variable in used if len(used) <= 2 and len(sample) <= _ROWS[0] else ():
            if self._settled and len(used) > 1:
                return
            archive.offer(made(seeds.familiar(plain, variable)), archive.samples[:2])
            yield self._sow(seeds.series(plain, dictionary, variable), plain)
            for form in () if self._settled else made(seeds.curves(sample, variable)):
                self._survey(form, sample, dictionary)
                yield False

    def _survey(self, form: Form, sample: Sample, dictionary: Dictionary) -> None:
        """Much of what lies two edits from a simple curve, however badly the first may fit."""
        archive = self.archive
        parents = list(filter(None, [archive.fit(form, sample, again=True)]))
        for first in (True, False):
            children = list[Candidate]()
            for parent in parents:
                with contextlib.suppress(ArithmeticError, ValueError):
                    growth = Growth(self.problem, dictionary, parent, self._random)
                    edits = [*growth.mutations(), *(growth.waves(2) if first else ())]
                    children += archive.children(edits, parent)
            parents = sorted(children, key=lambda c: c.tempered(len(sample) / 10))[:_SURVEYED]
            for child in parents:
                archive.snap(child)
        archive.simplify()

    def _is_unlike(self, best: Candidate) -> bool:
        """Whether it is no law of the columns alone, by its misses or its constants' units."""
        return not self.explained or any(self._code.with_units(best.form))

    def _reduce(self, best: Candidate) -> Iterator[bool]:
        """Search once among the dimensionless groups, where a long law has few variables."""
        self._reducible, sample = False, replace(self.problem.sample, knee=best.sample.knee)
        if not (reduction := reduced(self.problem, sample)):
            return
        inner = Explorer(reduction.problem, _REDUCED_EFFORT * self._effort)
        while not inner.finished:
            before = inner.work
            inner.advance(_SCAN_WORK)
            self._earlier_work += inner.work - before
            yield False
        front = inner.archive.front(_SURVEYED)
        self._restored = list(made(partial(reduction.restored, each.form) for each in front))
        self.archive.offer(self._restored, [best.sample])
        self.archive.simplify()

    def _rebuild(self, best: Candidate) -> Iterator[bool]:
        """Take out each part in turn, and put in what the residuals then ask for.

        A part that stands in for the right one leaves them nothing to show while it is there.
        """
        archive, dictionary = self.archive, self._dictionary(self._focus())
        ruins = {text(form): form for form in made(rewrites.ruins(best.form))}
        for form in list(ruins.values())[:_MOST_RUINS]:
            with contextlib.suppress(ArithmeticError, ValueError):
                if ruin := archive.fit(form, best.sample, again=True):
                    archive.work += _SCAN_WORK
                    growth = Growth(self.problem, dictionary, ruin, self._random)
                    children = archive.children(growth.guided(len(best.sample) / 4, 4), ruin)
                    for child in sorted(children, key=lambda child: child.nats)[:2]:
                        archive.snap(child)
            archive.simplify()
            yield False

    def _some(self, edits: Iterable[Edit], count: int) -> list[Edit]:
        own = list(edits)
        return [own[i] for i in self._random.permutation(len(own))[:count]]

    def _parent(self, best: Candidate, rows: float) -> tuple[Candidate, bool, bool]:
        """One to edit, whether this is its first turn, and whether it deserves every edit."""
        archive, random, most = self.archive, self._random, math.inf
        if rows < len(best.sample):
            longest = min(1.3 * best.code_nats + 10, _LONG_NATS + 10)
            least = archive.least_code_nats + 3
            most = random.uniform(least, max(least, longest))
        parent, visit, leads = archive.choose(rows, most)
        thorough = leads and visit == 1 and parent.code_nats < _LONG_NATS
        if visit == 1:
            parent = archive.polish(parent)
            archive.snap(parent, len(parent.sample) / rows)
        if not thorough and random.random() < (0.2 if visit == 1 else 0.6):
            for form in made(
                self._some(rewrites.ruins(parent.form), 1)
            ):  # a part may be in the way
                parent = archive.fit(form, parent.sample, again=True) or parent
        for form in made(edit for edit in rewrites.exponents(parent.form) if random.random() < 0.5):
            parent = archive.fit(form, parent.sample, again=True) or parent
        return parent, visit == 1, thorough

    def _edit(self, best: Candidate, rows: float) -> None:
        archive, (parent, new, thorough) = self.archive, self._parent(best, rows)
        focus, slack, count = self._focus(), len(parent.sample) / rows, len(parent.sample)
        loose, tried = [j for j in focus if j in self._positive], _THOROUGH if thorough else _BLIND
        growth = Growth(self.problem, self._dictionary(focus), parent, self._random)
        archive.work += _SCAN_WORK
        blind = [*growth.mutations(), *rewrites.respellings(parent.form)]
        edits = [*growth.guided(2 * rows, 6), *rewrites.deletions(parent.form)]
        edits += self._some(blind, tried)
        edits += growth.waves(2) if self._random.random() < 0.3 else ()
        children = archive.children(edits, parent)
        children += archive.relax(parent.form, parent, loose, slack) if new else ()
        wider = growth.guided(2 * rows, 2, loose) if loose else ()
        for form in made(self._some(wider, min(2 * len(loose), 8))):
            children += archive.relax(form, parent, loose, slack)
        children.sort(key=lambda child: child.tempered(slack))
        for child in children[:2]:
            archive.relax(child.form, parent, loose, slack)
        close = (child for child in children if child.misfit < parent.misfit + 4 / count)
        nearly = (c for c in close if (np.abs(np.abs(c.estimate.values) - 1) < 0.25).any())
        for child in dict.fromkeys([*children[:3], *itertools.islice(nearly, tried // 5)]):
            archive.snap(child, slack)


def search(
    problem: Problem, wanted: Callable[[], bool] = lambda: True, effort: float = 1.0, *,
    starts: Iterable[Form] = (), work: float = math.inf, count: int = 8,
) -> list[Candidate]:  # fmt: skip
    """Short formulas for a problem: the best few, then the front of accuracy against length.

    `expression(candidate.form, problem.leaves)` gives one as an `Expr`, whose `numbered` constants
    have the `candidate.values`.

    Args:
        problem: The leaves, the target and the linear map.
        wanted: The search stops once this turns false.
        effort: Scales how long it goes on without a gain. At 1 that is some seconds.
        starts: Formulas to begin with.
        work: The most to spend, in fits of few rows.
        count: How many of the best are listed before the front.
    """
    explorer = Explorer(problem, effort)
    explorer.archive.offer(starts)
    explorer.advance(work, wanted)
    return explorer.archive.front(count)
