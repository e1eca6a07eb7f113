"""One spelling for equal laws: a law that has an energy is stated with it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.weak import Frame, Piece
from discover.grammar.fields.frames import LINKS
from discover.grammar.module import Kind
from discover.grammar.program import Term
from discover.search.propose.fields.guess import FINE, Guess
from discover.search.propose.fields.library import ENERGETIC, SIGN_FREE, Subsets, options

_WITHIN = 1e-4
"""The share of a column's squares that may lie outside a span. Aliasing leaves this much."""
_QUADRATIC = ("square", "gradient", "curvature")
_PORTS = {"damping": (0, -1), "diffusion": (2, 1)}
"""The order and the sign of the linear term that each is."""


def _outside(columns: Floats, span: Floats) -> float:
    basis = np.linalg.qr((span / (np.linalg.norm(span, axis=1, keepdims=True) + 1e-300)).T)[0]
    left = columns - columns @ basis @ basis.T
    return float(((left**2).sum(axis=1) / ((columns**2).sum(axis=1) + 1e-300)).max())


def _in_terms_of(guess: Guess, frame: Frame, kinds: Collection[Kind]) -> Guess | None:
    """The same rates from other kinds of term, if those can spell them."""
    weights, setting = guess.regression.weights(guess.solution), guess.weak.scorer.setting
    span, rare = (
        guess.regression.table[1:] * weights,
        any(setting.module(p[0]).rare for p in guess.pieces),
    )
    kept = tuple(p for p in guess.pieces if p[0].module == "antenna")
    other = replace(guess, frame=frame, pieces=kept)
    choices = options(other, kinds, rare, antennas=False)
    choices = [o for o in choices if not o.inner and _outside(o.columns * weights, span) < _WITHIN]
    wide = replace(other, pieces=tuple(o.piece for o in choices))
    found = [each.pruned(0.05) for each in Subsets(wide, choices, 0.05).best()]
    # A constant that serves two equations may cost them what it saves.
    slack = 2 + 0.01 * len(guess.weak.response)
    for each in found:
        saved = len(span) - len(each.regression.table[1:])
        spans = (
            _outside(span, np.vstack([each.regression.table[1:] * weights, 0 * weights])) < _WITHIN
        )
        if (
            each.pieces
            and (spans or saved > 0)
            and each.solution.nats < guess.solution.nats + slack + 12 * saved
        ):
            return each if saved >= 0 or kinds == SIGN_FREE else None
    return None


def _has_energy(guess: Guess) -> bool:
    """A port must lower it. That it does not for a field that carries itself nonlinearly."""
    model = guess.model
    kinds = {model.setting.module(term).kind for term in model.law}
    steep = model.by["self_flux"] and any(t.module not in _QUADRATIC for t in model.densities)
    moves = Kind.ENERGY in kinds or any(x.op == "object" for x in model.velocities)
    return moves and Kind.RATE not in kinds and not (steep and Kind.PORT in kinds)


def _renamed(piece: Piece, term: Term) -> Piece:
    return (term, *(replace(each, factors=(term,)) for each in piece[1:]))


def without_ports(guess: Guess) -> Guess:
    """With decay and diffusion free to change their signs, as they may when another term does."""
    knowledge, pieces = guess.weak.scorer.language.knowledge, []
    for piece in guess.pieces:
        term = piece[0]
        if term.module in _PORTS and term not in knowledge.required and not guess.weak.hidden:
            free = Term("linear", (term.site[0], term.site[0], _PORTS[term.module][0], 0))
            term = term if knowledge.forbids(free) else free
        pieces.append(_renamed(piece, term))
    return replace(guess, pieces=tuple(pieces))


def _with_ports(guess: Guess) -> Guess:
    """A field's own decay and diffusion are ports."""
    pieces, forbids = [], guess.weak.scorer.language.knowledge.forbids
    names = {way: name for name, way in _PORTS.items()}
    for piece, own in guess.solution.coefficients.items():
        term = piece[0]
        f, g, order = (*term.site, 0, 0, 0)[:3]
        if term.module == "linear" and f == g and guess.weak.channels[f] not in guess.weak.hidden:
            name = names.get((order, np.sign(own[0])))
            term = Term(name, (f,)) if name and not forbids(Term(name, (f,))) else term
        pieces.append(_renamed(piece, term))
    return replace(guess, pieces=tuple(pieces))


def respelled(guess: Guess, links: Frame) -> Guess:
    """With an energy on these links, if it has one, and otherwise sign-free."""
    if not guess.pieces or _has_energy(guess):
        return guess
    if any(guess.weak.scorer.setting.module(term).given for term, *_ in guess.pieces):
        return _with_ports(guess)
    fine, names = replace(guess, tolerance=FINE), [link.name for link in LINKS]
    bare = frozenset(term for term in guess.frame if term.module not in names)
    if links or guess.model.velocities:
        energetic = _in_terms_of(fine, bare | links, ENERGETIC)
        if energetic and _has_energy(energetic):
            return replace(energetic, tolerance=guess.tolerance)
    if guess.model.densities and not guess.weak.contents.variables:
        guess = replace(_in_terms_of(fine, bare, SIGN_FREE) or guess, tolerance=guess.tolerance)
    return _with_ports(guess)
