"""The terms that might join a guess, and the few of them that explain most."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.weak import Frame, Inner, Piece, Solution, WeakFields
from discover.grammar.errors import DiscoverError
from discover.grammar.fields.calculus import contents_of
from discover.grammar.fields.system import FieldModel
from discover.grammar.module import Kind
from discover.grammar.modules.couplings import distinct_maps
from discover.grammar.program import Term
from discover.search.propose.fields.guess import Guess, starts_of
from discover.search.propose.subsets import Regression, Subset

ENERGETIC = (Kind.ENERGY, Kind.PORT, Kind.DRIVE)
SIGN_FREE = (Kind.RATE, Kind.DRIVE)
_MOST_TERMS, _MOST_CONDITIONS = 20, 6
_FREQUENCIES, _PROFILED = 400, 5
_USUAL = ("damping", "diffusion", "square", "gradient")
_BARGAIN = 0.25
"""The share of their price at which terms first come in, to show how each equation weighs."""


@dataclass(frozen=True, eq=False)
class Option:
    piece: Piece
    inner: Inner
    columns: Floats


def uses(weak: WeakFields, *names: str) -> list[Term]:
    language = weak.scorer.language
    terms = (t for m in language.modules if m.name in names for t in language.terms((), m))
    return [term for term in terms if not language.knowledge.forbids(term)]


def _lowered(weak: WeakFields, frame: Frame, term: Term) -> FieldModel | None:
    """None if the term makes no sense on the frame."""
    with contextlib.suppress(DiscoverError):
        model = weak.model([*frame, term])
        model.check_allowed()
        held = {x for x in contents_of(model.densities.get(term, model.charge)) if x.op == "field"}
        if held <= {*(to for to, *_ in model.links), *model.velocities}:
            return model
    return None


def _sensible(weak: WeakFields, frame: Frame, kinds: Collection[Kind]) -> list[Term]:
    """But for antennas. Without a velocity to act on, a sign-free law has no need of ports."""

    def listed() -> Iterator[Term]:
        for module in weak.scorer.language.modules:
            plain = module.name in ("damping", "diffusion", "friction")
            ports = module.kind is Kind.PORT and (weak.hidden or not plain)
            if (module.kind in kinds or ports) and module.name != "antenna":
                yield from (t for t in uses(weak, module.name) if _lowered(weak, frame, t))

    found: list[Term] = weak.windows.remembered((weak, frame, *kinds), lambda: [*listed()])
    return found


def variants(weak: WeakFields, term: Term) -> Iterator[Piece]:
    """The term alone, and with each context that varies as a factor or a condition."""
    yield (term,)
    setting = weak.scorer.setting
    module = setting.module(term)
    for j, values in enumerate(setting.extents.conditions):
        own = setting.contents.contexts[j].op == "property"
        if len(values) > 1 and (module.on_objects or not own) and not module.rare:
            ways = distinct_maps(np.array(values))
            yield from ((term, Term("times", (j, way), (term,))) for way in ways)
            if module.kind is Kind.PORT and not own and len(values) <= _MOST_CONDITIONS:
                yield (term, Term("each", (j,), (term,)))


def _antennas(guess: Guess) -> Iterator[tuple[Term, Inner]]:
    """For each field and timing, the wave on which the residuals follow that timing most."""
    weak, contents, w = guess.weak, guess.weak.contents, guess.weak.windows
    if not contents.fields or "antenna" in weak.scorer.language.knowledge.forbidden_modules:
        return
    left = guess.regression.residuals(guess.solution)[: weak.split].copy()
    left = left.view(complex if weak.space.rings else float).reshape(
        -1, len(weak.modes), weak.count
    )
    left = left / (np.linalg.norm(left, axis=2, keepdims=True) + 1e-300)
    waves = np.where(np.arange(len(weak.modes)), -1, 0)  # between two ends, only a uniform drive
    if not weak.space.intervals:
        apart = np.abs(weak.space.k.T[weak.modes, None] - contents.waves).max(axis=2)
        waves = np.where(
            apart.min(axis=1) < 1e-6 * np.abs(contents.waves).max(), apart.argmin(axis=1), -1
        )
    omegas = np.linspace(0, 0.5 * math.pi / weak.scorer.survey.step, _FREQUENCIES)[1:]
    timings = {
        j: w.input(x, weak.space)[:, 0] for j, x in enumerate(contents.inputs) if x.op == "input"
    }
    timings[len(contents.inputs)] = np.ones((*w.times.shape, 1))
    timings[len(contents.inputs) + 1] = np.exp(1j * w.times[..., None] * omegas)
    for place, timing in timings.items():
        shapes = weak.tested(timing + 0j)
        shapes = shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300)
        follows = np.abs(left @ shapes.T) ** 2 + np.abs(left @ shapes.conj().T) ** 2
        for field, table in enumerate(follows * (waves >= 0)[:, None]):
            mode, which = np.unravel_index(table.argmax(), table.shape)
            if waves[mode] >= 0:
                term = Term("antenna", (field, place, int(waves[mode])))
                yield term, {term.key("omega"): float(omegas[which])} if len(shapes) > 1 else {}


def options(
    guess: Guess, kinds: Collection[Kind], rare: bool, antennas: bool = True
) -> list[Option]:
    """The guess's own pieces, and then all that might join it."""
    weak, held = guess.weak, {piece[0] for piece in guess.pieces}
    terms = [*_antennas(guess)] if antennas and Kind.DRIVE in kinds else []
    for term in _sensible(weak, guess.frame, kinds):
        module, starts = (
            weak.scorer.setting.module(term),
            starts_of(weak.model([*guess.frame, term]), term),
        )
        if rare or module.given or not (module.rare or (starts[0] and module.kind is Kind.RATE)):
            terms += [(term, inner) for inner in ([{}] if term in held else starts)]
    found = [Option(piece, {}, guess.columns(piece)) for piece in guess.pieces]
    for term, inner in terms:
        for piece in (p for p in variants(weak, term) if p not in guess.pieces):
            columns = guess.columns(piece, inner)
            if np.isfinite(columns).all() and np.abs(columns).max(initial=0) > 0:
                found.append(Option(piece, inner, columns))
    return found


class Subsets:
    """The shared best-subset search, on the equations as a guess weighs them."""

    def __init__(
        self, guess: Guess, choices: Sequence[Option], share: float = 1.0,
        weighed: Solution | None = None, channel: int | None = None,
    ) -> None:  # fmt: skip
        """Each option costs this `share` of its price. Another solution may weigh the equations.
        With a `channel`, only its equations count, and the others keep their terms."""
        self.guess, weak, weighed = guess, guess.weak, weighed or guess.solution
        regression, required = guess.regression, weak.scorer.language.knowledge.required
        self._kept = [p for p in guess.pieces if p[0] in required or not len(guess.columns(p))]
        rows, slack = slice(None), weak.counts * regression.slack / weighed.variances
        if channel is not None:
            rows, slack = slice(*weak.bounds[channel : channel + 2]), slack[weak.owners == channel]
            choices = [o for o in choices if weak.touched(o.columns) == [channel]]
            self._kept += [p for p in guess.pieces if not guess.columns(p)[:, rows].any()]
        self._owners = [option for option in choices for _ in option.columns]
        self._most = min(_MOST_TERMS, 6 * len(weak.channels) + 2, len(weak.response) // 3)
        prices = [
            guess.price(o.piece, o.columns) / len(o.columns) * (o.piece[0] not in required)
            for o in self._owners
        ]
        names = [(o.piece[0], place) for o in choices for place in range(len(o.columns))]
        weights, table = regression.weights(weighed)[rows], [o.columns[:, rows] for o in choices]
        target = regression.table[0, rows] * weights
        self.regression = Regression(
            np.vstack([np.zeros((0, len(target))), *table]) * weights, target,
            share / weak.trust * np.array(prices), names,
            slack.sum() / (target @ target + 1e-300) + 1e-14,
        )  # fmt: skip
        self.held = tuple(
            i for i, o in enumerate(self._owners) if o.piece in guess.pieces and not o.inner
        )

    def guess_of(self, subset: Subset) -> Guess:
        chosen = {o.piece[0]: o for o in (self._owners[i] for i in subset)}.values()
        pieces = {p[0]: p for p in (*self._kept, *(o.piece for o in chosen))}
        inner = {key: value for option in chosen for key, value in option.inner.items()}
        return replace(
            self.guess, pieces=tuple(sorted(pieces.values())), inner={**self.guess.inner, **inner}
        )

    def best(self) -> list[Guess]:
        """The best few, and the best of each smaller size, whose constants may yet be refined."""
        if not self._owners:
            return []
        found = self.regression.search(len(self._owners), self.held, self._most)
        smaller = {len(subset): subset for subset in found[::-1] if len(subset) < len(found[0])}
        loose = [s for s in smaller.values() if any(self._owners[i].inner for i in s)]
        return [self.guess_of(subset) for subset in (*found[:3], *loose[-3:])]

    def front(self, most: int, each: int) -> list[Guess]:
        """The best few of each size."""
        found = self.regression.search(len(self._owners), (), most) if self._owners else []
        sizes = ([s for s in found if len(s) == size] for size in range(1, most + 1))
        return [self.guess_of(subset) for own in sizes for subset in own[:each]]

    def additions(self, count: int, without: Collection[Piece] = ()) -> list[Guess]:
        rest = tuple(i for i in self.held if self._owners[i].piece not in without)
        found = self.regression.extensions(rest, count) if self._owners else []
        return [self.guess_of(subset) for _, subset in found]

    def whittled(self, wanted: Callable[[Term], bool]) -> list[Guess]:
        """What is left of all the wanted terms by backward elimination, and then by exchanges."""
        core = [i for i, o in enumerate(self._owners) if wanted(o.piece[0]) and not o.piece[1:]]
        if not core or 3 * len(core) > len(self.guess.weak.response):
            return []
        rest = self.regression.pruned(tuple(core))[1]
        _, best = min(self.regression.improved(rest, len(self._owners), self._most))
        return [self.guess_of(best)]


def is_usual(term: Term) -> bool:
    """A field's own decay, drift, diffusion or stiffness, or a constant."""
    if term.module == "linear":
        return term.site[0] == term.site[1] and term.site[2] <= 2
    return term.module in _USUAL or (term.module == "reaction" and not any(term.site[1:]))


def series(guess: Guess) -> list[Piece]:
    """Its nonlinear terms, if they are so many that they may only be a function's expansion."""
    bent = [p for p in guess.pieces if p[0].module != "linear" and not is_usual(p[0])]
    return bent * (len(bent) > len(guess.weak.channels) and not guess.model.densities)


def _is_cubic(term: Term) -> bool:
    linear = term.module == "linear" and not term.site[2]
    return is_usual(term) or linear or term.module == "reaction"


def _is_own_cubic(term: Term) -> bool:
    """Nonlinear in no other field than the one that it moves."""
    others = term.module == "reaction" and {*term.site[1:]} - {0, term.site[0] + 1}
    return _is_cubic(term) and not others


def priced(guess: Guess, share: float) -> float:
    return guess.solution.nats + share * sum(guess.prices.values())


def from_the_usual(guess: Guess, choices: Sequence[Option], share: float) -> Guess:
    """Terms that nearly cancel explain nothing singly, so no search that grows finds them. This
    one starts with the usual terms, and with whole cubics, and tries each profile at its best
    constants. Fields that share no link are searched one by one, which keeps each search short."""
    weak, required = guess.weak, guess.weak.scorer.language.knowledge.required
    even = Solution(0.0, {}, weak.even)
    for channel in [None] if guess.model.links else range(len(weak.channels)):
        own = [o for o in choices if channel is None or channel in weak.touched(o.columns)]
        gone = {o.piece for o in own if o.piece[0] not in required}
        usual = (piece for piece in sorted(gone) if is_usual(piece[0]) and not piece[1:])
        start = replace(guess, pieces=(*usual, *(p for p in guess.pieces if p not in gone)))
        subsets = Subsets(start, own, share, even, channel)
        found = [*subsets.best(), *subsets.additions(_PROFILED)]
        found += subsets.whittled(_is_own_cubic) + subsets.whittled(_is_cubic)
        distinct = {each.pieces: each for each in found}.values()
        ranked = (each.refined().pruned(share) for each in distinct)
        guess = min(ranked, key=lambda each: priced(each, share), default=guess)
    return guess


def selected(
    guess: Guess, kinds: Collection[Kind], rare: bool = False, share: float = 1.0
) -> Guess:
    """The pieces with the lowest priced weak score. Drives show only in the residuals of a first
    selection, and the equations' weights too, so it is made again until it settles."""
    best = guess
    for turn in range(2 if rare else 4):
        own = share * (_BARGAIN if not (turn or guess.pieces) else 1)
        choices = options(best, kinds, rare, antennas=own == 1)
        found = [each.pruned(own) for each in Subsets(best, choices, own).best()]
        if not (turn or guess.weak.contents.variables) and (rare or not guess.pieces):
            found.append(from_the_usual(best, choices, own))
        distinct = {each.pieces: each for each in found}.values()
        ranked = (each.refined().pruned(own) for each in distinct)
        new = min([best.pruned(own), *ranked], key=lambda each: priced(each, own))
        settled, best = new.pieces == best.pieces and own == share, new
        if settled:
            break
    return best.pruned(share)
