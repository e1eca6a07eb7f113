"""The learned energy as a proposer: a network for one body's potential, and formulas from it."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.sparse import csr_array

from discover.evaluators.dataset import Floats
from discover.evaluators.tables.curve import Sample
from discover.grammar import edits
from discover.grammar.algebra.form import Form, number, product, raised, times, total
from discover.grammar.expr import ZERO, Expr, evaluate
from discover.grammar.module import Kind, Module
from discover.grammar.modules import atlas, instrument, learned, mechanics
from discover.grammar.operators import tanh
from discover.grammar.program import Program, Role, Term
from discover.grammar.recognise import summands
from discover.grammar.variables import value_of
from discover.search.attempt import attempt
from discover.search.propose.formulas.explored import explore, is_due, with_numbers
from discover.search.propose.formulas.questions import unit_free
from discover.search.propose.formulas.spelling import Template, canonicalise, prunings
from discover.search.propose.formulas.training import Evidence, Potential, train
from discover.search.propose.formulas.unexplained import FEWEST_ROWS, Motion
from discover.search.records import Proposal, View

_KNOTS = 40
_WIDEST = 6
_NETWORKS, _FORMULAS = 2, 5
_RESOLVED = 1e-4
"""Of an energy, what the knots resolve."""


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
    """The share of the parent's squares that the best potential removes, if that is clear."""
    patched: bool

    @property
    def position(self) -> Expr:
        return (value_of(self.motion.slot).leaf - self.centre) / self.spread


def _base(motion: Motion) -> Program:
    """An impact may stand in for a steep wall and for the losses, so it gives way to a damper."""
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
    impacts = [term for term in program.using(atlas.impact, atlas.bounce) if term.site[0] == slot]
    damper = [mechanics.viscous.at(slot)] if impacts else []
    return program.edited(damper, [*replaced, *impacts, Term(instrument.offset.name, (slot,))])


def _survey(motion: Motion, patched: bool) -> _Well | None:
    """None unless a free function of the position clearly beats the parent, or that is patched."""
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
    if not ((gain := motion.clear_gain(left, floor, whole)) or patched):
        return None
    matrix, target = matrix / np.linalg.norm(matrix @ knots), target / math.sqrt(whole)
    mean, spread = float(q.mean()), float(q.std())
    return _Well(motion, base, mean, spread, knots, matrix, target, gain, patched)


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


def _as_formula(well: _Well, energy: Expr) -> Iterator[Candidate]:
    """Its parts up to the second degree are a weight or a spring."""
    at = {value_of(well.motion.slot).leaf: well.centre + well.spread * well.z}
    powers, rest = np.zeros(3), ZERO
    for part in summands(energy):
        values = evaluate(part, at) + 0 * well.z
        fitted = np.polyfit(well.z, values, 2)
        if np.allclose(np.polyval(fitted, well.z), values, 0, 1e-9 * np.abs(values).max()):
            powers += fitted * (np.abs(fitted) > 1e-9 * np.abs(values).max())
        else:
            rest += part
    shape, (square, line, _) = canonicalise(rest), powers.tolist()
    if shape.tokens[:2] == ("log", "scale") and shape.values[0] > 0:  # it only adds a constant
        shape = Template(("log", *shape.tokens[2:]), shape.values[1:])
    springs = ([mechanics.spring], [mechanics.spring, instrument.offset])
    choices = springs if square else ([mechanics.weight] * bool(line),)
    for beside in choices if shape.tokens else ():
        yield _candidate(well, learned.potential, shape, beside, square and -line / square / 2)


def _parts(form: Form) -> Iterator[Form]:
    """Its terms and their factors at every depth, without coefficients."""
    for term in (term for term in form if term.factors):
        yield (term.at(1.0),)
        for factor in term.factors:
            yield (product(1.0, False, [factor]),)
            yield from _parts(factor.inner)


def _squares(forms: Sequence[Form], x: Floats, floor: int) -> Iterator[Form]:
    """A well may be the square of how far a part of these is from its value at the floor."""
    leaf = Expr("column")
    for own in dict.fromkeys(part for form in forms for part in _parts(form)):
        with contextlib.suppress(ValueError, ArithmeticError):
            rest = float(evaluate(with_numbers(own, [leaf]), {leaf: x[floor]}))
            yield (times(number(1.0), raised(total([number(-rest), *own]), 2.0)),)


def _distilled(well: _Well, teacher: Potential, wanted: Callable[[], bool]) -> Iterator[Expr]:
    """Formulas for the network's energy, which then answer to the data themselves."""
    position, x = unit_free(value_of(well.motion.slot).leaf, well.centre + well.spread * well.z)
    energy = (energy := teacher.energy(well.z)) - energy.min()
    if not 0 < energy.std() < math.inf:
        return iter(())
    taught = Sample(x[None], energy / energy.std(), least_noise=10 * _RESOLVED)
    forms = [found.form for found in explore(taught, wanted)]
    squares = [*_squares(forms, x, int(energy.argmin()))]
    forces = -make_interp_spline(well.z, np.eye(_KNOTS), 5)(well.z, 1) * energy.std()
    least = _RESOLVED * float(well.target.std())
    sample = Sample(x[None], well.target, csr_array(well.matrix @ forces), least_noise=least)
    # A square has its own front: as a program it has fewer constants than the products that tie.
    fronts = explore(sample, wanted, [*forms, *squares]) + explore(sample, wanted, squares, work=0)
    return (with_numbers(found.form, [position]) for found in fronts)


def _best(well: _Well, families: Sequence[Iterator[Candidate]], count: int) -> Iterator[Proposal]:
    """Those with the shortest code plus weak-form misfit."""
    motion, ranked = well.motion, []
    for family in families:
        with contextlib.suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
            for program, hints in family:
                nats, values = motion.appraise(program, hints)
                if math.isfinite(nats):
                    ranked.append((nats, program, values))
    best = dict[Program, Mapping[str, float]]()
    for _, program, values in sorted(ranked, key=lambda entry: entry[:2]):
        best.setdefault(program, values)
    for program, start in itertools.islice(best.items(), count):
        yield from motion.offer(program, start)


def _gains(view: View, network: Proposal) -> bool:
    """Whether the filter agrees with the weak form, which a clip or a delay may have misled."""
    assert network.parent
    scored = attempt(view.scorer, network, 0, -math.inf, view.wanted).scored
    return scored.fit.data_nats < network.parent.fit.data_nats


def _learn(well: _Well, view: View) -> Iterator[Proposal]:
    evidence = Evidence(well.z, well.matrix, well.target, view.device)
    if not (networks := list(train(evidence, _WIDEST))):
        return
    offered = [*_best(well, [_as_network(well, network) for network, _ in networks], _NETWORKS)]
    if well.patched or any(_gains(view, proposal) for proposal in offered):
        energies = _distilled(well, min(networks, key=lambda pair: pair[1])[0], view.wanted)
        yield from _best(well, [_as_formula(well, energy) for energy in energies], _FORMULAS)
    yield from offered if well.gain else ()


def pruned_formulas(view: View) -> Iterator[Proposal]:
    for member in view.members:
        yield from prunings(member)


def learned_energy(view: View) -> Iterator[Proposal]:
    """For a body whose force is patched, or is the worst explained once edits have stalled."""
    if not (view.leaders and view.wanted()):
        return
    channels, stalled = view.scorer.language.channels, view.last_chance and view.wants_more
    # A hidden variable may be standing in for the potential, so a parent without one comes first.
    parent = min(view.leaders, key=lambda leader: len(leader.program.slots) > channels)
    bodies = (slot for slot in parent.program.having(Role.POSITION) if slot < channels)
    due = {slot: is_due(view, parent, slot) for slot in bodies}
    surveys = (_survey(Motion(view.scorer, parent, i), due[i]) for i in due if stalled or due[i])
    wells = [*filter(None, surveys)]
    if wells:
        yield from _learn(max(wells, key=lambda well: well.gain), view)
