"""Scores of dictionaries of operators: each control is a word of affine maps of the state."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Ints, Run
from discover.evaluators.direct import (
    Assessment,
    DirectScorer,
    Forecast,
    Request,
    by_run,
    complete,
    gaussian_nats,
    owners_of,
    printable,
)
from discover.evaluators.fit import Differences, Point, Starts, Surface, Wanted
from discover.evaluators.results import Contrast, Fit, Scored
from discover.evaluators.special.signatures import signatures
from discover.grammar.constants import Constant, Support, sized
from discover.grammar.model import Model, marked
from discover.grammar.program import Program, Term

Letter = tuple[int, bool]
"""An operator, and whether it is inverted."""
Spelling = tuple[tuple[Letter, ...], ...]
"""For each control, its operators in the order in which they act."""
_Lanes = Mapping[str, float | Floats]
_NO_LAW = "no law found: no control changes the state in a way that an affine map predicts"
_FLOOR = 1e-6
_DIFFERENCES = Differences(1e-7)


def spelling_of(program: Program, controls: int) -> Spelling:
    terms = sorted(program.terms, key=lambda term: term.site)
    return tuple(
        tuple((t.site[2], t.module == "undoes") for t in terms if t.site[0] == control)
        for control in range(controls)
    )


def program_of(spelling: Spelling) -> Program:
    terms = (
        Term("undoes" if inverted else "applies", (control, place, operator))
        for control, word in enumerate(spelling)
        for place, (operator, inverted) in enumerate(word)
    )
    return Program((), tuple(terms))


def operators_of(spelling: Spelling) -> list[int]:
    return sorted({operator for word in spelling for operator, _ in word})


def product(word: Sequence[Letter], matrices: Mapping[int, Floats], size: int) -> Floats:
    found = np.eye(size)
    for operator, inverted in word:
        found = (np.linalg.pinv(matrices[operator]) if inverted else matrices[operator]) @ found
    return found


@dataclass(frozen=True, eq=False)
class Trials:
    words: Ints
    """(distinct word, place): controls, padded with -1."""
    which: Ints
    before: Floats
    """(trial, coordinate), with a last coordinate of 1."""
    after: Floats

    def maps(self, controls: Floats) -> Floats:
        """From (control, lane, row, column) to (lane, trial, row, column)."""
        padded = np.concatenate([controls, np.eye(controls.shape[-1]) + 0 * controls[:1]])
        found = padded[self.words[:, 0]]
        for place in self.words.T[1:]:
            found = padded[place] @ found
        return found.swapaxes(0, 1)[:, self.which, :-1]


class WordScorer(DirectScorer):
    control_name = "a separate affine map for each word"

    @property
    def controls(self) -> tuple[str, ...]:
        return self.dataset.inputs[0].labels

    @property
    def size(self) -> int:
        return len(self.dataset.observed) + 1

    def spelling(self, program: Program) -> Spelling:
        return spelling_of(program, len(self.controls))

    def trials(self, runs: Sequence[Run]) -> Trials:
        word, *earlier = self.dataset.inputs
        tables = [np.nan_to_num(run.inputs[word.name], nan=-1).astype(int) for run in runs]
        longest = max(table.shape[1] for table in tables)
        words = [np.pad(t, ((0, 0), (0, longest - t.shape[1])), constant_values=-1) for t in tables]
        distinct, which = np.unique(np.vstack(words), axis=0, return_inverse=True)
        before = np.vstack([np.column_stack([r.inputs[c.name] for c in earlier]) for r in runs])
        after = [np.column_stack([r.observed[c.name] for c in self.dataset.observed]) for r in runs]
        before = np.insert(before, self.size - 1, 1, axis=1)
        return Trials(distinct, which, before, np.vstack(after))

    @cached_property
    def own(self) -> Trials:
        return self.trials(complete(self.dataset))

    @cached_property
    def spreads(self) -> Floats:
        spreads = np.vstack([self.own.before[:, :-1], self.own.after]).std(axis=0)
        return np.append(np.where(spreads > 0, spreads, 1.0), 1.0)

    def keys(self, operator: int) -> list[str]:
        return [f"operator({operator})/{i},{j}" for i, j in np.ndindex(self.size - 1, self.size)]

    def matrices(self, spelling: Spelling, values: _Lanes) -> dict[int, Floats]:
        """Each operator as (lane, row, column)."""
        found = {}
        for operator in operators_of(spelling):
            rows = np.array([np.ravel(values[key]) for key in self.keys(operator)]).T
            rows = rows.reshape(-1, self.size - 1, self.size)
            last = np.eye(self.size)[-1] + 0 * rows[:, :1]
            found[operator] = np.concatenate([rows, last], axis=1)
        return found

    def _controls(self, spelling: Spelling, values: _Lanes) -> Floats:
        matrices, size = self.matrices(spelling, values), self.size
        maps = [product(word, matrices, size).reshape(-1, size, size) for word in spelling]
        return np.array(np.broadcast_arrays(*maps))

    def _free(self, spelling: Spelling) -> list[Constant]:
        found, names = [], [*(channel.symbol for channel in self.dataset.observed), "1"]
        places = list(np.ndindex(self.size - 1, self.size))
        for operator in operators_of(spelling):
            for key, (i, j) in zip(self.keys(operator), places, strict=True):
                name = f"F{operator + 1}_{i + 1}{j + 1}"
                meaning = f"{names[j]} in the new {names[i]}"
                size = float(self.spreads[i] / self.spreads[j])
                found.append(sized(key, name, meaning, Support.REAL, size, float(i == j)))
        return found

    def lower(self, program: Program) -> Model:
        spelling, shown = self.spelling(program), printable(self.controls)
        names = [channel.symbol for channel in self.dataset.observed]
        said = [" then ".join(f"F{o + 1}" + "⁻¹" * back for o, back in word) for word in spelling]
        count = len(operators_of(spelling))
        lines = [f"{count} operator{'s' * (count != 1)} for {len(shown)} controls"]
        lines += [f"{name} = {word or 'nothing'}" for name, word in zip(shown, said, strict=True)]
        noises = [
            sized(f"noise/{i}", f"noise_{n}", "sensor noise", Support.NOISE)
            for i, n in enumerate(names)
        ]
        labels = {str(t): f"{shown[t.site[0]]} = {said[t.site[0]]}" for t in program.terms}
        if not count:
            lines = [_NO_LAW]
        family = "operators" if count else "none"
        return Model.stated(family, lines, [*self._free(spelling), *noises], labels, names)

    def score(
        self, program: Program, equations: Model, starts: Starts, bar_nats: float = math.inf,
        wanted: Wanted = lambda: True,
    ) -> Scored:  # fmt: skip
        scored = super().score(program, equations, starts, bar_nats, wanted)
        if not scored.fit.values:
            return scored
        return replace(scored, equations=self._described(equations, program, scored.fit))

    def _described(self, equations: Model, program: Program, fit: Fit) -> Model:
        """With each operator's clear entries, and the roles that they show."""
        spelling, names = self.spelling(program), [*equations.names, ""]
        matrices = {o: m[0] for o, m in self.matrices(spelling, fit.values).items()}
        errors = {o: m[0] for o, m in self.matrices(spelling, fit.errors).items()}
        clear = {o: np.abs(m - np.eye(self.size)) > 4 * errors[o] for o, m in matrices.items()}
        cleaned = {o: np.where(clear[o], m, np.eye(self.size)) for o, m in matrices.items()}
        roles, lines = signatures(cleaned, self.spreads), list(equations.statement)
        for place, word in enumerate(spelling if matrices else (), 1):
            lines[place] += " (purpose: it changes no observation)" * (not word)
        for operator, matrix in cleaned.items():
            keys, changes = np.reshape(self.keys(operator), (-1, self.size)), []
            for i in np.flatnonzero(clear[operator][:-1].any(axis=1)):
                used = np.flatnonzero(np.abs(matrix[i]) > 4 * errors[operator][i]).tolist()
                terms = [
                    f"{marked(keys[i, j])}*{names[j]}".rstrip("*")
                    if clear[operator][i, j]
                    else names[j]
                    for j in used
                ]
                changes.append(f"{names[i]} → {' + '.join(terms) or 0}")
            role = ", ".join(roles[operator]) or "unnamed"
            lines.append(f"F{operator + 1} ({role}): {'; '.join(changes)}")
        return replace(equations, statement=tuple(lines))

    def misses(self, spelling: Spelling, values: _Lanes, trials: Trials) -> tuple[Floats, Floats]:
        """(lane, trial, coordinate), and for lane 0 how much of each noise is in each miss."""
        maps = trials.maps(self._controls(spelling, values))
        misses = trials.after - (maps @ trials.before[..., None])[..., 0]
        return misses, maps[0, :, :, :-1] ** 2 + np.eye(self.size - 1)

    def noises(self, misses: Floats, shares: Floats) -> Floats:
        """The state before is measured with the same noise as the state after."""
        floors = (_FLOOR * self.spreads[:-1]) ** 2
        variances = np.mean(misses**2, axis=0) + floors
        for _ in range(20):
            excess = np.mean(misses**2 / (shares @ variances), axis=0)
            variances = np.maximum(variances * excess, floors)
        return np.asarray(variances)

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        spelling, own = self.spelling(program), self.own
        free, lengths = self._free(spelling), (own.words >= 0).sum(axis=1)[own.which]
        if not all(constant.key in starts[0] for constant in free):  # short words are nearly linear
            for rows in (lengths <= most for most in range(1, own.words.shape[1])):
                if rows.sum() > self.size:
                    some = Trials(own.words, own.which[rows], own.before[rows], own.after[rows])
                    starts = [_Squares(self, spelling, free, some, wanted).fit(starts).values]
        fit = _Squares(self, spelling, free, own, wanted).fit(starts, bar)
        if not math.isfinite(fit.data_nats):
            return fit
        misses, shares = self.misses(spelling, fit.values, own)
        noises = {f"noise/{i}": math.sqrt(v) for i, v in enumerate(self.noises(misses[0], shares))}
        errors = {key: value / math.sqrt(2 * len(own.which)) for key, value in noises.items()}
        return replace(fit, values={**fit.values, **noises}, errors={**fit.errors, **errors})

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        spelling, values = self.spelling(scored.program), scored.fit.values
        trials = self.trials(dataset.runs)
        misses, shares = self.misses(spelling, values, trials)
        variances = shares @ np.square([values[f"noise/{i}"] for i in range(self.size - 1)])
        nats, z = gaussian_nats(misses[0] ** 2, 1, variances), misses[0] / np.sqrt(variances)
        order = np.lexsort((trials.before[:, 0], trials.which))  # so a bend is a correlation
        owners, seen = owners_of(dataset.runs), np.isfinite(nats).sum(axis=1)
        return Assessment.of(dataset, owners, np.nansum(nats, axis=1), seen, z[order])

    def control(self, train: Dataset, test: Dataset) -> Floats:
        both = self.trials([*complete(train), *test.runs])
        known = np.arange(len(both.which)) < sum(int(run.complete.sum()) for run in train.runs)
        nats = np.zeros(both.after.shape)
        for word in np.unique(both.which[~known]):
            rows = known & (both.which == word)
            rows = rows if rows.sum() > 2 * self.size else known
            x, y, asked = both.before[rows], both.after[rows], both.which == word
            slopes = np.linalg.lstsq(x, y)[0]
            widening = (len(x) + self.size) / max(len(x) - self.size, 1)
            variance = ((y - x @ slopes) ** 2).mean(axis=0) * widening
            misses = both.after[asked] - both.before[asked] @ slopes
            nats[asked] = gaussian_nats(misses**2, 1, variance + (_FLOOR * self.spreads[:-1]) ** 2)
        return by_run(test, owners_of(test.runs), np.nansum(nats[~known], axis=1))

    def contrasts(self, selected: Scored) -> Iterator[Contrast]:
        """For the control that turns up last: an operator of its own, against the others' words."""
        used = self.own.words[self.own.which].ravel()
        controls, first = np.unique(used[used >= 0], return_index=True)
        newest = int(controls[first.argmax()])

        def invents(scored: Scored) -> bool:
            spelling = self.spelling(scored.program)
            others = operators_of(spelling[:newest] + spelling[newest + 1 :])
            return any(operator not in others for operator, _ in spelling[newest])

        meaning = f"a new operator for {self.controls[newest]}, against a word of the others"
        yield Contrast("G_new", meaning, invents, lambda scored: not invents(scored))

    def predict(self, scored: Scored, request: Request) -> Forecast:
        """The state after each word, seen before or not."""
        trials = self.trials(request.dataset.runs)
        maps = trials.maps(self._controls(self.spelling(scored.program), scored.fit.values))
        after, spelt = (maps[0] @ trials.before[..., None])[..., 0], trials.words[trials.which]
        words = [" ".join(self.controls[c] for c in word if c >= 0) for word in spelt]
        names = (channel.name for channel in (*self.dataset.inputs, *self.dataset.observed))
        return Forecast([dict(zip(names, (words, *trials.before.T[:-1], *after.T), strict=True))])


class _Squares(Surface):
    def __init__(
        self, scorer: WordScorer, spelling: Spelling, free: Sequence[Constant], trials: Trials,
        wanted: Wanted,
    ) -> None:  # fmt: skip
        super().__init__(free, wanted)
        self._scorer, self._spelling, self._trials = scorer, spelling, trials

    def at(self, theta: Floats) -> Point | None:
        self.check_wanted()
        lanes = self.prior.values(_DIFFERENCES.lanes(theta))
        values = dict(zip(self.prior.keys, lanes.T, strict=True))
        misses, shares = self._scorer.misses(self._spelling, values, self._trials)
        variances = shares @ self._scorer.noises(misses[0], shares)
        table = (misses / np.sqrt(variances)).reshape(len(misses), -1)
        slopes = _DIFFERENCES.slopes(table)
        loss = float(gaussian_nats(misses[0] ** 2, 1, variances).sum())
        return self.point(theta, loss, slopes @ table[0], slopes @ slopes.T)
