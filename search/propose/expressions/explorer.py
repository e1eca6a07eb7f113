"""The search: an archive of fitted formulas, of which one after another is edited.

Given many precise rows, a longer approximation always scores better. So each parent is chosen as
if there were only a few rows, or some more, or all of them, and kinds that had their turn wait.
"""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import rankdata

from discover.evaluators.prior import parameter_nats
from discover.evaluators.tables.curve import Sample, proportional_knee
from discover.evaluators.tables.neighbours import CLEAR_DEVIATIONS, likeness
from discover.grammar.algebra.code import Code
from discover.grammar.algebra.form import FREE, Form, number, text, values_of, variables
from discover.search.propose.expressions import rewrites, seeds
from discover.search.propose.expressions.dictionary import Dictionary
from discover.search.propose.expressions.growth import Growth
from discover.search.propose.expressions.problem import Candidate, Problem
from discover.search.propose.expressions.rewrites import Edit, made
from discover.search.propose.expressions.snapping import rounded, snapped

_ROWS = (256, 2048, 8192)
"""The search takes the next number of rows once it has explained those that it has."""
_AS_IF_ROWS = (10, 30, 6, 15, math.inf, 20, 10)
_MOST_CONSTANTS, _MOST_RELAXED, _MOST_NATS, _MOST_FOCUS = 13, 40, 130.0, 9
_TRIES, _ITERATIONS, _GAIN_NATS = 4, 120, 3.0
_BLIND, _THOROUGH = 25, 100
"""Edits that nothing speaks for, of any parent and of a new one on the front."""
_ROUGH = 0.04
"""With more noise than this share of the spread, more rows may show other seeds."""
_CONTENDERS, _CARRIED, _LONG_NATS = 2000, 100, 80.0
_SURVEYED = 6
_SAME_NATS, _SPELLING_NATS = 0.01, 3.0
_MISFIT_PATIENCE, _MOST_WORK = 60_000, 200_000
"""A unit of work is one fit of few rows."""
_MARKS = ("exp", "log", "sin", "cos", "tan", "abs", "/(", "*(", f"**{FREE}")


class Explorer:
    """Call `advance` until `finished`. What it finds depends on the problem and on nothing else."""

    def __init__(self, problem: Problem, effort: float = 1.0) -> None:
        self.problem, self.finished, self.work = problem, False, 0.0
        self._effort, self._random = effort, np.random.default_rng(problem.seed)
        sample = problem.sample
        self._order = self._random.permutation(len(sample))
        self._code = Code(len(problem.leaves), parameter_nats(1, len(sample)), problem.units)
        self._positive = np.flatnonzero((sample.columns > 0).all(axis=1)).tolist()
        self._known = list(problem.known_values.values())
        y = sample.target
        knees = [proportional_knee(y), float(np.quantile(np.abs(y), 0.3))] if problem.links else []
        self._take(_ROWS[0], [sample.knee, *knees])
        self._steps = self._run()

    def _take(self, rows: int, knees: Sequence[float]) -> None:
        """Start an archive on so many rows, under each of these kinds of noise."""
        sample = self.problem.sample.take(np.sort(self._order[:rows]))
        self._samples = [replace(sample, knee=knee) for knee in dict.fromkeys(knees)]
        self._archive, self._tries = dict[str, int](), Counter[tuple[str, float]]()
        self._members, self._kinds = list[Candidate](), dict[object, int]()
        self._table = np.empty((256, 4))
        """For each member: its misfit, its code, its kind and how often it was edited."""
        self._dictionaries = dict[tuple[int, ...], Dictionary]()
        self._gained_at, self._simplified = self.work, set[str]()
        self.best: Candidate | None = None

    def advance(self, work: float, wanted: Callable[[], bool] = lambda: True) -> None:
        end = self.work + work
        with np.errstate(all="ignore"):
            while not self.finished and self.work < end and wanted():
                self.finished = next(self._steps, True)

    def front(self, count: int) -> list[Candidate]:
        """The `count` shortest in all, then those that no simpler one matches.

        Of several spellings of one law, only the plainest is listed.
        """
        plainest = sorted(self._members, key=lambda member: member.code_nats)
        rungs, alike = (
            list[Candidate](),
            [m for m in plainest if self.best and m.sample is self.best.sample],
        )
        losses = np.array([member.estimate.loss for member in alike])
        shortest = dict[Candidate, None]()
        for member in sorted(alike, key=lambda member: member.nats):
            twins = np.flatnonzero(np.abs(losses - member.estimate.loss) < _SAME_NATS).tolist()
            if len(shortest) < count:
                shortest.setdefault(
                    next(alike[i] for i in twins if alike[i].nats < member.nats + _SPELLING_NATS)
                )
            else:
                break
        for member in plainest:
            if not rungs or member.nats < rungs[-1].nats - _GAIN_NATS:
                rungs.append(member)
        lesser = (rung for rung in rungs[::-1] if rung.code_nats < next(iter(shortest)).code_nats)
        return list(dict.fromkeys([*shortest, *lesser]))

    def offer(self, forms: Iterable[Form]) -> None:
        """Formulas from elsewhere, to be edited like any other."""
        with np.errstate(all="ignore"):
            for form, sample in itertools.product(forms, self._samples):
                self._fit(form, sample, again=True)

    def _fit(
        self, form: Form, sample: Sample, bar: float = math.inf, *, again: bool = False,
        iterations: int = _ITERATIONS,
    ) -> Candidate | None:  # fmt: skip
        """Only a form with inner constants can gain from another start, and so is tried again."""
        key = text(form)
        count, tries = key.count(FREE) + len(self._known), self._tries[key, sample.knee]
        if not again and tries >= (_TRIES if count > sum(term.free for term in form) else 1):
            return None
        self._tries[key, sample.knee] += 1
        if count > min(_MOST_RELAXED, len(sample) - 2) or any(
            f in key for f in self.problem.banned
        ):
            return None
        self.work += 1 + len(sample) * (count + 2) / 4000
        start = [*values_of(form), *self._known]
        estimate = self.problem.curve(form).fit(sample, start, iterations, 0.003, bar)
        if estimate.nats == math.inf:
            return None
        code = self._code.nats(form) + count * self._code.constant_nats
        found = Candidate(form, sample, estimate, code)
        if key.count(FREE) <= _MOST_CONSTANTS and code < _MOST_NATS + 4 * len(self._known):
            self._keep(key, found)
        return found

    def _keep(self, key: str, found: Candidate) -> None:
        place = self._archive.setdefault(key, len(self._members))
        if place == len(self._members):
            if place == len(self._table):
                self._table = np.vstack([self._table, self._table])
            self._members.append(found)
            kind = (len(found.start), *map(key.count, _MARKS))
            self._table[place, 2:] = self._kinds.setdefault(kind, len(self._kinds)), 0
        elif found.nats >= self._members[place].nats:
            return
        self._members[place] = found
        self._table[place, :2] = found.misfit, found.code_nats + found.estimate.values.size
        if self.best is None or found.nats < self.best.nats:
            if self.best is None or found.nats < self.best.nats - _GAIN_NATS:
                self._gained_at = self.work
            self.best, self._known = found, found.known_values

    def _try(self, edits: Iterable[Edit], parent: Candidate) -> list[Candidate]:
        fitted = (self._fit(form, parent.sample, parent.estimate.loss) for form in made(edits))
        return list(filter(None, fitted))

    def _refit(self, old: Candidate, sample: Sample | None = None) -> Candidate:
        return self._fit(old.form, sample or old.sample, again=True, iterations=200) or old

    def _polish(self, old: Candidate) -> Candidate:
        """Fitted to the end, under the kind of noise that suits it."""
        return min((self._refit(old, sample) for sample in self._samples), key=lambda c: c.nats)

    def _snap(self, old: Candidate, slack: float = 1.0) -> Candidate:
        """The best of it with simple numbers. `slack` widens the constants' variances."""
        for powers in (True, False):
            if (f"**{FREE}" if powers else FREE) in text(old.start):
                with contextlib.suppress(ArithmeticError, ValueError):
                    own = self._in_order(old)
                    forms = snapped(own.form, slack * own.covariance(), self._code, powers=powers)
                    found = (self._fit(f, old.sample, again=slack == 1) for f in forms if f)
                    old = min(old, *filter(None, found), old, key=lambda c: self._as_if(c, slack))
        return old

    def _in_order(self, old: Candidate) -> Candidate:
        """One whose `form` has the constants of its covariance. A change of sign may upset that."""
        same = (
            np.allclose(old.values, old.estimate.values, 1e-9, 0)
            if len(old.values) == len(old.estimate.values)
            else False
        )
        return old if same else self._refit(old)

    def _as_if(self, candidate: Candidate, slack: float) -> float:
        return candidate.estimate.nats / slack + candidate.code_nats

    def _round(self, loose: Candidate | None, slack: float) -> list[Candidate]:
        """From free powers back to simple ones."""
        if loose is None:
            return []
        own = self._in_order(loose)
        forms = made([partial(rounded, own.form, own.covariance())])
        return [*filter(None, (self._fit(f, own.sample) for f in forms)), self._snap(own, slack)]

    def _relax(
        self, form: Form, parent: Candidate, focus: Sequence[int], slack: float
    ) -> list[Candidate]:
        loose = [j for j in focus if j in self._positive]
        for wide in made([partial(rewrites.relaxed, form, loose)] * bool(loose)):
            return self._round(
                self._fit(wide, parent.sample, parent.estimate.loss, again=True), slack
            )
        return []

    def _simplify(self) -> None:
        """Shorten the best formula for as long as that gains."""
        while self.best and (key := text(self.best.start)) not in self._simplified:
            self._simplified.add(key)
            best = self._snap(self._polish(self.best))
            edits = (*rewrites.deletions(best.form), *rewrites.respellings(best.form))
            for child in [best, *sorted(self._try(edits, best), key=lambda child: child.nats)[:6]]:
                if child.misfit < best.misfit + 0.1:
                    steps = 25 if child is best and best.is_exact else 3 if child is best else 1
                    for form in rewrites.plainest(self._snap(child).form, self._code, steps):
                        if plainer := self._fit(form, best.sample):
                            self._snap(plainer)

    def _focus(self, parent: Candidate | None) -> tuple[int, ...]:
        """The variables to combine: those that the best formula uses, or else the likeliest."""
        sample, count = self._samples[0], len(self.problem.leaves)
        used = variables(self.best.form) if parent and self.best else set()
        if used and (count > _MOST_FOCUS or self._random.random() < 0.7):
            return tuple(sorted(used)[: _MOST_FOCUS + 3])
        if count <= _MOST_FOCUS or sample.mapping is not None:
            return tuple(range(min(count, _MOST_FOCUS + 3)))
        ranks = rankdata(np.vstack([sample.columns, sample.target]), axis=1) - (len(sample) + 1) / 2
        x, y = ranks[:-1], ranks[-1]
        bent = np.abs(x) - np.abs(x).mean(axis=1, keepdims=True)
        ties = sum((a @ b) ** 2 / (b @ b) / (a * a).sum(1) for a in (x, bent) for b in (y, abs(y)))
        return tuple(sorted(np.argsort(-np.nan_to_num(ties))[:_MOST_FOCUS].tolist()))

    def _dictionary(self, focus: tuple[int, ...]) -> Dictionary:
        if focus not in self._dictionaries:
            if len(self._dictionaries) > 2:
                del self._dictionaries[list(self._dictionaries)[-1]]
            columns, self.work = self._samples[0].columns, self.work + 300
            self._dictionaries[focus] = Dictionary(columns, focus, self._code)
        return self._dictionaries[focus]

    def _seed(self) -> Iterator[bool]:
        plain, focus = self._samples[0], self._focus(None)
        direct = plain.mapping is None and self.problem.known is None
        positive = [j for j in self._positive if j in focus or len(self._positive) < len(plain) / 8]
        self.offer([(number(float(np.median(plain.target)) or 1.0),)])

        def sow(edits: Iterable[Edit], sample: Sample) -> bool:
            for form in made(edits):
                found = self._fit(form, sample, again=True)
                self._round(found if f"**{FREE}" in text(form) else None, len(sample) / 20)
            self._simplify()
            return False

        for sample in self._samples if direct else ():
            yield sow(seeds.power_laws(sample, positive), sample)
        for ranked in self.front(3):
            self.offer([ranked.form])
        if not direct or not self.best:
            yield sow(seeds.sums(plain, self._dictionary(focus)), plain)
            return
        sample, dictionary = self.best.sample, self._dictionary(focus)
        yield sow(seeds.power_laws(sample, positive, dictionary), sample)
        for power in (1.0, -1.0, 2.0, -2.0):
            self.work += 200
            yield sow(seeds.sums(sample, dictionary, power), sample)
        for variable in focus if len(focus) == 1 else ():
            yield sow(seeds.ratios(sample, variable), sample)
        used = sorted(variables(self.best.form))
        for variable in used if len(used) <= 2 and len(sample) <= _ROWS[0] else ():
            yield sow(seeds.series(plain, dictionary, variable), plain)
            for form in made(seeds.curves(sample, variable)):
                self._survey(form, sample, dictionary)
                yield False

    def _survey(self, form: Form, sample: Sample, dictionary: Dictionary) -> None:
        """Much of what lies two edits from a simple curve, however badly the first may fit."""
        parents = list(filter(None, [self._fit(form, sample, again=True)]))
        for _ in range(2):
            children = list[Candidate]()
            for parent in parents[:_SURVEYED]:
                with contextlib.suppress(ArithmeticError, ValueError):
                    edits = Growth(self.problem, dictionary, parent, self._random).mutations()
                    children += self._try(edits, parent)
            parents = sorted(children, key=lambda child: self._as_if(child, len(sample) / 10))
            for child in parents[:_SURVEYED]:
                self._snap(child)
        self._simplify()

    def _choose(self, rows: float) -> tuple[Candidate, int, bool]:
        """A parent, the number of its turn, and whether no simpler formula fits as well."""
        misfit, code, kinds, visits = self._table[: len(self._members)].T
        turns = np.bincount(kinds.astype(int), visits)[kinds.astype(int)]
        nats = rows * misfit + code
        if rows < len(self._samples[0]) and self.best:
            longest = min(1.3 * self.best.code_nats + 10, _LONG_NATS + 10)
            nats[code > self._random.uniform(code.min() + 3, longest)] = math.inf
        near = np.argsort(nats)[: min(_CONTENDERS, max(np.isfinite(nats).sum(), 1))]
        waits = np.arange(1, len(near) + 1) * (1 + visits[near]) ** 3 * (1 + turns[near])
        place = int(near[waits.argmin()])
        visits[place] += 1
        beaten = ((code < code[place]) & (misfit < misfit[place] - 1e-4)).any()
        return self._members[place], int(visits[place]), not beaten

    def _edit(self, rows: float) -> None:
        parent, visit, leads = self._choose(rows)
        tried = _THOROUGH if leads and visit == 1 and parent.code_nats < _LONG_NATS else _BLIND
        slack, random = len(parent.sample) / rows, self._random
        if visit == 1:
            parent = self._polish(parent)
            self._snap(parent, slack)
        if tried == _BLIND and random.random() < (
            0.2 if visit == 1 else 0.6
        ):  # a part may be in the way of a better
            ruins = list(rewrites.ruins(parent.form))
            for form in made(ruins[i] for i in random.permutation(len(ruins))[:1]):
                parent = self._fit(form, parent.sample, again=True) or parent
        for form in made(edit for edit in rewrites.exponents(parent.form) if random.random() < 0.5):
            parent = self._fit(form, parent.sample, again=True) or parent
        focus = self._focus(parent)
        growth = Growth(self.problem, self._dictionary(focus), parent, random)
        self.work += 40
        blind = [*growth.mutations(), *rewrites.respellings(parent.form)]
        edits = [*growth.guided(2 * rows, 6), *rewrites.deletions(parent.form)]
        edits += [blind[i] for i in random.permutation(len(blind))[:tried]]
        edits += growth.waves(2) if random.random() < 0.3 else ()
        children = self._try(edits, parent)
        children += self._relax(parent.form, parent, focus, slack) if visit == 1 else ()
        loose = [j for j in focus if j in self._positive]
        wider = list(growth.guided(2 * rows, 2, loose)) if loose else []
        for form in made(
            wider[i] for i in random.permutation(len(wider))[: min(2 * len(loose), 8)]
        ):
            children += self._relax(form, parent, focus, slack)
        children.sort(key=lambda child: self._as_if(child, slack))
        for child in children[:2]:
            self._relax(child.form, parent, focus, slack)
        close = (
            child for child in children if child.misfit < parent.misfit + 4 / len(child.sample)
        )
        nearly = (c for c in close if (np.abs(np.abs(c.estimate.values) - 1) < 0.25).any())
        for child in dict.fromkeys([*children[:3], *itertools.islice(nearly, tried // 5)]):
            self._snap(child, slack)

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
            views = (self._focus(None), sorted(variables(best.form)))
            if any(
                likeness(sample.columns[[*v]], residuals)[1] > CLEAR_DEVIATIONS - 1 for v in views
            ):
                return _MISFIT_PATIENCE
        return min(2_000 + 8 * best.code_nats**2, _MISFIT_PATIENCE / 2)

    def _explore(self, *, sow: bool, share: float, held: str) -> Iterator[bool]:
        """Edit until a `share` of the patience is spent, or less if the formula `held` stands."""
        sowing, turns = self._seed() if sow else iter(()), itertools.cycle(_AS_IF_ROWS)
        judged, patience, rows = None, math.inf, len(self._samples[0])
        while patience and self.work < _MOST_WORK * self._effort:
            if next(sowing, True):
                white = patience < _MISFIT_PATIENCE
                upheld = self.best and white and text(self.best.form) == held
                allowed = (
                    patience
                    * self._effort
                    * (share / (1 + bool(upheld)) if white else min(share, 1))
                )
                if not self.best or self.work > self._gained_at + allowed:
                    return
                with contextlib.suppress(ArithmeticError, ValueError):
                    # What is left in white residuals is faint, and shows only in many rows.
                    self._edit(min(next(turns) * max(white * rows / _ROWS[0], 1), rows))
                self._simplify()
            if self.best and self.best is not judged:
                judged, patience = self.best, self._patience(self.best)
            yield False

    def _run(self) -> Iterator[bool]:
        """Yields False after each step."""
        yield from self._explore(
            sow=True, share=1 if len(self._order) <= _ROWS[0] else 0.5, held=""
        )
        for rows in _ROWS[1:]:
            best, spent = self.best, self.work >= _MOST_WORK * self._effort
            if not best or best.is_exact or spent or len(best.sample) == len(self._order):
                return
            carried = [member.form for member in self.front(_CARRIED)]
            rough = best.estimate.noise > _ROUGH * best.sample.packed.spread
            refits = [self._refit(best, sample) for sample in self._samples]
            self._take(rows, [r.sample.knee for r in refits if r.misfit < best.misfit + 0.1])
            self.offer(carried)
            last = rows >= min(len(self._order), _ROWS[-1])
            share = 2.5 if rough and last else 0.4
            yield from self._explore(sow=rough, share=share, held=text(best.form))


def search(
    problem: Problem, wanted: Callable[[], bool] = lambda: True, effort: float = 1.0
) -> list[Candidate]:
    """Short formulas for a problem: the best few, then the front of accuracy against length.

    `expression(candidate.form, problem.leaves)` gives one as an `Expr`, whose `numbered` constants
    have the `candidate.values`.

    Args:
        problem: The leaves, the target and the linear map.
        wanted: The search stops once this turns false.
        effort: Scales how long it goes on without a gain. At 1 that is some seconds.
    """
    explorer = Explorer(problem, effort)
    explorer.advance(math.inf, wanted)
    return explorer.front(8)
