"""Proposals for a dictionary of operators: reuse, compose, split, merge and invent."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.special.words import (
    Letter,
    Spelling,
    WordScorer,
    operators_of,
    product,
    program_of,
)
from discover.grammar.modules.menu import LONGEST_WORD
from discover.search.records import Proposal, View

_RESPELT = 2
_FAR = 0.5


def _proposal(
    scorer: WordScorer, spelling: Spelling, known: Mapping[int, Floats], parent: Scored
) -> Proposal:
    """With the operators numbered in the order of their first use."""
    order = list(dict.fromkeys(operator for word in spelling for operator, _ in word))
    hint = {
        key: value
        for new, old in enumerate(order)
        for key, value in zip(scorer.keys(new), known[old][:-1].ravel().tolist(), strict=True)
    }
    renamed = tuple(tuple((order.index(o), back) for o, back in word) for word in spelling)
    return Proposal(program_of(renamed), parent, (hint,))


def _with(spelling: Spelling, operator: int, word: tuple[Letter, ...]) -> Spelling:
    """`word` wherever the operator stood."""
    undone = tuple((o, not back) for o, back in reversed(word))
    found = []
    for own in spelling:
        letters: list[Letter] = []
        for o, back in own:
            for new in (undone if back else word) if o == operator else [(o, back)]:
                cancels = letters[-1:] == [(new[0], not new[1])]
                letters = letters[:-1] if cancels else [*letters, new]
        found.append(tuple(letters))
    return tuple(found)


def _nearest(
    scorer: WordScorer, target: Floats, known: Mapping[int, Floats]
) -> list[tuple[float, tuple[Letter, ...]]]:
    """Words of the known operators, by how closely they make the target, the short ones first."""
    letters = list(itertools.product(known, (False, True)))
    single = {letter: product([letter], known, scorer.size) for letter in letters}
    maps: dict[tuple[Letter, ...], Floats] = {(): np.eye(scorer.size)}
    for length in range(LONGEST_WORD if len(known) <= 6 else 2):
        for word in [word for word in maps if len(word) == length]:
            maps |= {(*word, new): single[new] @ maps[word] for new in letters}
    misses = (np.array(list(maps.values())) - target) @ scorer.own.before[:100].T
    apart = np.sqrt(((misses / scorer.spreads[:, None]) ** 2).mean(axis=(1, 2)))
    priced = (
        (a * (1 + len(w) + 0.2 * sum(b for _, b in w)), w) for a, w in zip(apart, maps, strict=True)
    )
    return sorted(priced)[:_RESPELT]


def _edits(
    scorer: WordScorer, parent: Scored, first: bool
) -> Iterator[tuple[Spelling, Mapping[int, Floats]]]:
    spelling = scorer.spelling(parent.program)
    known = {o: m[0] for o, m in scorer.matrices(spelling, parent.fit.values).items()}
    fresh = len(scorer.controls) + 1
    for operator in operators_of(spelling):
        others = {o: m for o, m in known.items() if o != operator}
        for place, (apart, word) in enumerate(_nearest(scorer, known[operator], others)):
            if apart < _FAR or (first and not place):  # merge, reuse or compose
                yield _with(spelling, operator, word), known
            if apart < _FAR and [back for _, back in word] == [False, True, False]:
                (x, _), (y, _), z = word  # x y⁻¹ is a factor that two controls share: split it off
                split = _with(spelling, operator, ((fresh, False), z))
                split = _with(split, x, ((fresh, False), (y, False)))
                yield split, known | {fresh: product(word[:2], known, scorer.size)}
    for control, word in enumerate(spelling):
        rest = spelling[:control] + spelling[control + 1 :]
        if len(word) != 1 or word[0][0] in operators_of(rest):  # invent
            invented = (*spelling[:control], ((fresh, False),), *spelling[control + 1 :])
            yield invented, known | {fresh: product(word, known, scorer.size)}


def propose(view: View[WordScorer]) -> Iterator[Proposal]:
    scorer = view.scorer
    if not view.leaders:
        yield Proposal(program_of(()))
        yield Proposal(program_of(tuple(((c, False),) for c in range(len(scorer.controls)))))
    for parent in view.members[:2]:
        for spelling, known in _edits(scorer, parent, parent is view.leaders[0]):
            if max(map(len, spelling)) <= LONGEST_WORD:
                yield _proposal(scorer, spelling, known, parent)
