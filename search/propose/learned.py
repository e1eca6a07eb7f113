"""The learned energy as a proposer: a network for one body's potential, and formulas from it."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from discover.evaluators.dataset import Floats
from discover.grammar import edits
from discover.grammar.expr import ZERO, Expr
from discover.grammar.module import Kind, Module
from discover.grammar.modules import instrument, learned, mechanics
from discover.grammar.operators import tanh
from discover.grammar.program import Program, Role, Term
from discover.grammar.variables import value_of
from discover.search.propose.spelling import Template, canonicalise, prunings
from discover.search.propose.training import Chain, Evidence, Potential, distil, train
from discover.search.propose.unexplained import FEWEST_ROWS, Motion
from discover.search.records import Proposal, View

_KNOTS = 40
_WIDEST = 6
_NETWORKS, _FORMULAS = 2, 5
_CLEAR_SHARE = 0.3
"""Of the squares that the parent leaves, the share that a better potential must remove."""
_CLEAR_NATS = 100.0
_SLIGHT = 1e-3
"""A correction below this fraction of the force is not worth a network."""


@dataclass(frozen=True, eq=False)
class _Well:
    """What the data say about the force on one body as a function of its position."""

    motion: Motion
    base: Program
    """The parent without the terms that the energy replaces."""
    centre: float
    spread: float
    z: Floats
    """The knots, in spreads from the centre."""
    matrix: Floats
    target: Floats
    """A force with these values at the knots leaves |matrix @ force - target|² and the noise."""
    gain: float
    """The share of the parent's squares that the best potential removes."""

    @property
    def position(self) -> Expr:
        return (value_of(self.motion.slot).leaf - self.centre) / self.spread


def _base(motion: Motion) -> Program:
    language, program, slot = motion.scorer.language, motion.parent.program, motion.slot
    replaced = [
        term
        for term in language.law(program)
        if language.targets_of(term) == [slot]
        and (
            language[term].kind is Kind.ENERGY
            or (
                language[term].kind is Kind.RATE and language.variables_of(term) <= {value_of(slot)}
            )
        )
    ]
    return program.edited(drop=[*replaced, Term(instrument.offset.name, (slot,))])


def _survey(motion: Motion) -> _Well | None:
    """None unless a free function of the position clearly beats the parent."""
    q, base = motion.leaves[value_of(motion.slot).leaf], _base(motion)
    if len(motion.inner) < 3 * FEWEST_ROWS or not q.std():
        return None
    equations = motion.scorer.lower(base)
    balance = motion.balance(equations, motion.values(equations, {}))
    if not np.isfinite(balance.miss).all():
        return None
    z = (q - q.mean()) / q.std()
    knots = np.linspace(z.min(), z.max(), _KNOTS)
    basis = CubicSpline(knots, np.eye(_KNOTS))(z).T
    # The other terms' coefficients are free too. Triangulation sets their share aside.
    table = motion.integrated(np.vstack([balance.slopes, basis, balance.miss]))
    others = len(balance.slopes)
    triangle = np.asarray(np.linalg.qr(table.T, mode="r"))[others:, others:]
    matrix, target, floor = triangle[:-1, :-1], triangle[:-1, -1], float(triangle[-1, -1] ** 2)
    left, whole = motion.regress(motion.parent.program, {})[1], float(target @ target)
    if not (
        0 < floor < (1 - _CLEAR_SHARE) * left < math.inf
        and len(motion.inner) / 2 * math.log(left / floor) > _CLEAR_NATS
        and left - floor > _SLIGHT**2 * whole
    ):
        return None
    matrix, target = matrix / np.linalg.norm(matrix @ knots), target / math.sqrt(whole)
    mean, spread = float(q.mean()), float(q.std())
    return _Well(motion, base, mean, spread, knots, matrix, target, 1 - floor / left)


Candidate = tuple[Program, Mapping[str, float]]


def _candidate(
    well: _Well, module: Module, shape: Template, beside: Sequence[Module], rest: float
) -> Candidate:
    """`rest` is where the spring, if there is one, is slack."""
    site = (well.motion.slot,)
    term = Term(module.name, site, formula=shape.tokens)
    program = well.base.edited(add=[term, *(Term(other.name, site) for other in beside)])
    hints = {instrument.zero_key(*site): well.centre + well.spread * rest}
    return edits.tidy(well.motion.scorer.language, program), shape.hints(term) | hints


def _as_network(well: _Well, network: Potential) -> Iterator[Candidate]:
    units = np.column_stack([network.weights, network.slopes, network.places]).tolist()
    correction = sum((w * tanh(a * (well.position - b)) for w, a, b in units), ZERO)
    yield _candidate(
        well, learned.learned, canonicalise(correction), [instrument.offset], network.centre
    )


def _as_formula(well: _Well, chain: Chain) -> Iterator[Candidate]:
    shape = canonicalise(chain.of(well.position))
    if shape.tokens[:2] == ("log", "scale") and shape.values[0] > 0:  # it only adds a constant
        shape = Template(("log", *shape.tokens[2:]), shape.values[1:])
    if len(chain.powers) < 2:
        yield _candidate(well, learned.potential, shape, [mechanics.weight] * len(chain.powers), 0)
        return
    rest = -chain.powers[0] / chain.powers[1]
    for beside in ([mechanics.spring], [mechanics.spring, instrument.offset]):
        yield _candidate(well, learned.potential, shape, beside, rest)


def _best(well: _Well, families: Sequence[Iterator[Candidate]], count: int) -> Iterator[Proposal]:
    """Those with the shortest code plus weak-form misfit."""
    motion, ranked = well.motion, []
    for family in families:
        with contextlib.suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
            for program, hints in family:
                nats, values = motion.appraise(program, hints)
                if math.isfinite(nats):
                    ranked.append((nats, program, values))
    for _, program, values in sorted(ranked, key=lambda entry: entry[:2])[:count]:
        yield from motion.offer(program, values)


def _learn(well: _Well, view: View) -> Iterator[Proposal]:
    evidence = Evidence(well.z, well.matrix, well.target, view.device)
    if not (networks := list(train(evidence, _WIDEST))):
        return
    teacher = min(networks, key=lambda pair: pair[1])[0]
    chains = distil(evidence, teacher, 2 * _FORMULAS, view.wanted)
    yield from _best(well, [_as_formula(well, chain) for chain in chains], _FORMULAS)
    yield from _best(well, [_as_network(well, network) for network, _ in networks], _NETWORKS)


def pruned_formulas(view: View) -> Iterator[Proposal]:
    for member in view.members:
        yield from prunings(member)


def learned_energy(view: View) -> Iterator[Proposal]:
    """When edits have stalled, learn the potential of the body whose force is worst explained."""
    if not (view.last_chance and view.leaders and view.wants_more and view.wanted()):
        return
    channels = view.scorer.language.channels
    # A hidden variable may be standing in for the potential, so a parent without one comes first.
    parent = min(view.leaders, key=lambda leader: len(leader.program.slots) > channels)
    bodies = [slot for slot in parent.program.having(Role.POSITION) if slot < channels]
    wells = [well for slot in bodies if (well := _survey(Motion(view.scorer, parent, slot)))]
    if wells:
        yield from _learn(max(wells, key=lambda well: well.gain), view)
