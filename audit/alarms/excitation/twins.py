"""Laws that agree on every row of the data and differ beyond them, as G and |G| do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import passive_form
from discover.grammar.modules import couplings, mechanics, rates
from discover.grammar.program import Term
from discover.grammar.variables import Variable, input_of

_MAGNITUDE = couplings.MAPS.index(abs)
_OPPOSITE = {rates.linear.name: rates.magnitude.name, rates.magnitude.name: rates.linear.name}


@dataclass(frozen=True, eq=False)
class Twin:
    scored: Scored
    setting: Variable
    """The context value."""
    sign: int
    """The one sign that it has in the data."""


def settings(rows: Rows) -> list[int]:
    """The inputs that never change within a piece: context, whether declared as such or not."""
    changes = np.max([np.ptp(piece.inputs, axis=0) for piece in rows.pieces], axis=0)
    return np.flatnonzero(changes == 0).tolist()


def _respelt(term: Term, setting: Variable) -> Term | None:
    """The term with G in place of |G|, or |G| in place of G."""
    if term.module == couplings.times.name and term.site[0] == setting.column:
        way = {0: _MAGNITUDE, _MAGNITUDE: 0}.get(term.site[1])
        return None if way is None else replace(term, site=(term.site[0], way))
    if term.module == mechanics.forcing.name and term.site[1] == setting.column:
        return Term(rates.rate.name, term.site[:1], (rates.magnitude.at(setting),))
    own = [f for f in term.factors if f.module in _OPPOSITE and f.site == (setting,)]
    if len(own) != 1:
        return None
    others = (factor for factor in term.factors if factor not in own)
    return replace(term, factors=(*others, Term(_OPPOSITE[own[0].module], (setting,))))


def twins(scorer: SeriesScorer, selected: Scored) -> Iterator[Twin]:
    """One for each term that is multiplied by a context value of one sign."""
    program, values = selected.program, selected.fit.values
    for index in settings(scorer.rows):
        signs = set(np.sign(scorer.rows.inputs[:, index]).astype(int).tolist()) - {0}
        if len(signs) != 1:
            continue
        sign = signs.pop()
        for old in program.terms:
            if (new := _respelt(old, input_of(index))) is None:
                continue
            if not scorer.language.fits(program.slots, new):
                new = passive_form(program.slots, new) or new
            twin = program.edited(add=[new], drop=[old])
            if new in program.terms or not scorer.language.admits(twin):
                continue
            equations = scorer.lower(twin)
            owner = str(old.factors[0] if scorer.language[old].targeted else old)
            was = next(c for c in selected.equations.constants if c.term == owner and c.linear)
            flipped = {**values, was.key: sign * values[was.key]}
            start = {c.key: flipped.get(c.key, flipped[was.key]) for c in equations.constants}
            scored = scorer.score(twin, equations, [start])
            if not scored.fit.failure:
                yield Twin(scored, input_of(index), sign)
