"""The formulas that have been fitted to one set of rows, and the ways to shorten one."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from discover.evaluators.tables.curve import Sample
from discover.grammar.algebra.code import Code
from discover.grammar.algebra.form import FREE, Form, text, values_of
from discover.grammar.expr import Expr
from discover.search.propose.expressions import rewrites
from discover.search.propose.expressions.problem import Candidate, Problem
from discover.search.propose.expressions.rewrites import Edit, made
from discover.search.propose.expressions.snapping import rounded, snapped

_MOST_CONSTANTS, _MOST_NATS = 13, 130.0
_MOST_RELAXED = 40
"""Constants of a formula that is only fitted on the way to a shorter one."""
_TRIES, _ITERATIONS, _SETTLED_NATS = 4, 120, 0.003
_GAIN_NATS = 3.0
_SAME_NATS, _SPELLING_NATS = 0.01, 3.0
"""Two spellings of one law have the same loss, and their priors differ only so much."""
_CONTENDERS = 2000
_MARKS = ("exp", "log", "sin", "cos", "tan", "abs", "max", "/(", "*(", f"**{FREE}")
"""Formulas with as many terms, and as many of each of these, are of one kind."""


class Archive:
    def __init__(
        self, problem: Problem, code: Code, sample: Sample, knees: Sequence[float],
        known: Mapping[Expr, float],
    ) -> None:  # fmt: skip
        """Each of the `knees` is a kind of noise to try. `known` starts the other constants."""
        self.samples = [replace(sample, knee=knee) for knee in dict.fromkeys(knees)]
        self.best: Candidate | None = None
        self.work = self.gained_at = 0.0
        """A unit of work is one fit of few rows."""
        self._problem, self._code, self.known = problem, code, dict(known)
        self._members, self._places = list[Candidate](), dict[str, int]()
        self._table, self._kinds = np.empty((256, 4)), dict[object, int]()
        """For each member: its misfit, its code, its kind and how often it was chosen."""
        self._tries, self._simplified = Counter[tuple[str, float]](), set[str]()
        self._codes = dict[str, float]()

    def fit(
        self, form: Form, sample: Sample, bar: float = math.inf, *, again: bool = False,
        iterations: int = _ITERATIONS,
    ) -> Candidate | None:  # fmt: skip
        """Only a form with inner constants can gain from another start, and so is tried again."""
        key, others = text(form), self._problem.others(form)
        count, tries = key.count(FREE) + len(others), self._tries[key, sample.knee]
        if not again and tries >= (_TRIES if count > sum(term.free for term in form) else 1):
            return None
        self._tries[key, sample.knee] += not (again and tries)
        banned = any(f"{name}(" in key for name in self._problem.banned)
        if banned or not form or count > min(_MOST_RELAXED, len(sample) - 2):
            return None
        self.work += 1 + len(sample) * (count + 2) / 4000
        start = [*values_of(form), *map(self.known.__getitem__, others)]
        estimate = self._problem.curve(form).fit(sample, start, iterations, _SETTLED_NATS, bar)
        if estimate.nats == math.inf:
            return None
        if (code := self._codes.get(key)) is None:
            code = self._codes[key] = self._code.nats(form) + count * self._code.constant_nats
        found = Candidate(form, sample, estimate, code)
        if key.count(FREE) <= _MOST_CONSTANTS and code < _MOST_NATS + 4 * len(others):
            self._keep(key, found)
        return found

    def _keep(self, key: str, found: Candidate) -> None:
        place = self._places.setdefault(key, len(self._members))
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
                self.gained_at = self.work
            self.best, others = found, self._problem.others(found.start)
            self.known.update(zip(others, found.known_values, strict=True))

    @np.errstate(all="ignore")
    def offer(self, forms: Iterable[Form], samples: Sequence[Sample] = ()) -> None:
        """Fit formulas from elsewhere, under each kind of noise unless `samples` says which."""
        for form, sample in itertools.product(forms, samples or self.samples):
            self.fit(form, sample, again=True)

    def children(self, edits: Iterable[Edit], parent: Candidate) -> list[Candidate]:
        fitted = (self.fit(form, parent.sample, parent.estimate.loss) for form in made(edits))
        return list(filter(None, fitted))

    def refit(self, old: Candidate, sample: Sample | None = None) -> Candidate:
        return self.fit(old.form, sample or old.sample, again=True, iterations=200) or old

    def polish(self, old: Candidate) -> Candidate:
        """Fitted to the end, under the kind of noise that suits it."""
        return min((self.refit(old, sample) for sample in self.samples), key=lambda c: c.nats)

    def _in_order(self, old: Candidate) -> Candidate:
        """One whose `form` has the constants of its covariance. A change of sign may upset that."""
        now, fitted = old.values, old.estimate.values.tolist()
        return (
            old
            if len(now) == len(fitted) and all(map(math.isclose, now, fitted))
            else self.refit(old)
        )

    def snap(self, old: Candidate, slack: float = 1.0) -> Candidate:
        """The best of it with simple numbers. `slack` widens the constants' variances."""
        for powers in (True, False):
            if (f"**{FREE}" if powers else FREE) in text(old.start):
                with contextlib.suppress(ArithmeticError, ValueError):
                    own = self._in_order(old)
                    forms = snapped(own.form, slack * own.covariance, self._code, powers=powers)
                    found = (self.fit(form, old.sample, again=slack == 1) for form in forms if form)
                    old = min([old, *filter(None, found)], key=lambda c: c.tempered(slack))
        return old

    def round(self, loose: Candidate | None, slack: float) -> list[Candidate]:
        """From free powers back to simple ones."""
        if loose is None:
            return []
        own = self._in_order(loose)
        forms = made([partial(rounded, own.form, own.covariance)])
        return [*filter(None, (self.fit(f, own.sample) for f in forms)), self.snap(own, slack)]

    def relax(
        self, form: Form, parent: Candidate, variables: Sequence[int], slack: float
    ) -> list[Candidate]:
        """Let every term choose its powers of these variables anew."""
        for wide in made([partial(rewrites.relaxed, form, variables)] * bool(variables)):
            return self.round(
                self.fit(wide, parent.sample, parent.estimate.loss, again=True), slack
            )
        return []

    def simplify(self) -> None:
        """Shorten the best formula for as long as that gains."""
        while self.best and (key := text(self.best.start)) not in self._simplified:
            self._simplified.add(key)
            best = self.snap(self.polish(self.best))
            ways = rewrites.deletions, rewrites.trimmings, rewrites.respellings
            edits = [edit for way in ways for edit in way(best.form)]
            for child in [best, *sorted(self.children(edits, best), key=lambda c: c.nats)[:6]]:
                if child.misfit < best.misfit + 0.1:
                    steps = 1 if child is not best else 25 if best.is_exact else 3
                    for form in rewrites.plainest(self.snap(child).form, self._code, steps):
                        if plainer := self.fit(form, best.sample):
                            self.snap(plainer)

    @property
    def least_code_nats(self) -> float:
        return float(self._table[: len(self._members), 1].min())

    def choose(self, rows: float, most_nats: float) -> tuple[Candidate, int, bool]:
        """A parent, the number of its turn, and whether no simpler formula fits as well.

        Those with a code up to `most_nats` are ranked as if there were so many `rows`. A formula
        or a kind that has had turns waits for those that rank below it.
        """
        misfit, code, kinds, visits = self._table[: len(self._members)].T
        turns = np.bincount(kinds.astype(int), visits)[kinds.astype(int)]
        nats = np.where(code > most_nats, math.inf, rows * misfit + code)
        near = np.argsort(nats)[: min(_CONTENDERS, max(np.isfinite(nats).sum(), 1))]
        waits = np.arange(1, len(near) + 1) * (1 + visits[near]) ** 3 * (1 + turns[near])
        place = int(near[waits.argmin()])
        visits[place] += 1
        beaten = ((code < code[place]) & (misfit < misfit[place] - 1e-4)).any()
        return self._members[place], int(visits[place]), not beaten

    def front(self, count: int) -> list[Candidate]:
        """The `count` shortest in all, then the simpler ones that no simpler one matches.

        Of several spellings of one law, only the plainest is listed.
        """
        if not self.best:
            return []
        plainest = sorted(self._members, key=lambda member: member.code_nats)
        alike = [member for member in plainest if member.sample is self.best.sample]
        losses, nats = np.array([(member.estimate.loss, member.nats) for member in alike]).T
        shortest, rungs = dict[Candidate, None](), list[Candidate]()
        for i in np.argsort(nats, kind="stable"):
            twins = (np.abs(losses - losses[i]) < _SAME_NATS) & (nats < nats[i] + _SPELLING_NATS)
            shortest.setdefault(alike[twins.argmax()])
            if len(shortest) == count:
                break
        for member in plainest:
            if not rungs or member.nats < rungs[-1].nats - _GAIN_NATS:
                rungs.append(member)
        lesser = (rung for rung in rungs[::-1] if rung.code_nats < next(iter(shortest)).code_nats)
        return list(dict.fromkeys([*shortest, *lesser]))
