"""A small driven system with known constants, on which an extension is tried."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.evaluators.results import Fit, Scored
from discover.evaluators.row_selection import Piece, RowSelection, pieces
from discover.evaluators.scaling import measure
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.series.simulate import Simulator
from discover.grammar.edits import bare
from discover.grammar.language import BUILT_IN, Language
from discover.grammar.lower import lower
from discover.grammar.model import Model
from discover.grammar.module import Kind, Module, Socket
from discover.grammar.modules import instrument, mechanics, rates
from discover.grammar.program import Program, Role, Term
from discover.grammar.variables import input_of, value_of, velocity_of

NOISE = 0.002
"""The sensor noise, where signals have a size near 1."""
_TIMES = 0.1 * np.arange(500.0)
_TONES = np.array([0.31, 0.83, 1.37])
_BODY = ((mechanics.spring, "k", 1.0), (mechanics.viscous, "c", 0.5))


@dataclass(frozen=True, eq=False)
class Rig:
    """Damped bodies that are each shaken by an input, or a level that the module feeds."""

    language: Language
    known: Mapping[Term, Mapping[str, float]]
    """The terms of the bare rig, and their constants by name."""
    role: Role
    inputs: Floats

    @staticmethod
    def around(module: Module, added: Sequence[Module] = ()) -> "Rig":
        """`added` are the plug-ins' module types, the module among them unless it is built in."""
        if module.kind is Kind.FACTOR or Socket.LEVEL in module.sockets:
            channels, inputs, role = 1, max(module.sockets.count(Socket.VARIABLE), 1), Role.LEVEL
            known = {Term(rates.rate.name, (0,), (Term(rates.linear.name, (0,)),)): {"r": -1.0}}
        else:
            channels, role = module.sockets.count(Socket.POSITION), Role.POSITION
            inputs = channels + module.sockets.count(Socket.INPUT)
            known = {Term(m.name, (i,)): {n: v} for m, n, v in _BODY for i in range(channels)}
            known |= {Term(mechanics.forcing.name, (i, i)): {"b": 0.6} for i in range(channels)}
        known |= {
            Term(instrument.sensor_noise.name, (i,)): {"noise": NOISE} for i in range(channels)
        }
        waves = [
            np.sin(np.outer(_TIMES, _TONES * (1 + 0.17 * j)) + j).sum(1) for j in range(inputs)
        ]
        table = 0.7 * np.column_stack(waves)
        language = Language(channels, inputs, (*BUILT_IN, *added))
        return Rig(language, known, role, np.exp(0.6 * table) if module.positive else table)

    @cached_property
    def program(self) -> Program:
        return bare(self.language, self.role).edited(add=self.known)

    @cached_property
    def values(self) -> dict[str, float]:
        return {t.key(name): v for t, own in self.known.items() for name, v in own.items()}

    def term(self, module: Module, *, swapped: bool = False) -> Term:
        """A use of the module that reads inputs of its own. `swapped` reverses its variables."""
        slots, inputs = range(self.language.channels), range(self.language.inputs)
        order = -1 if swapped else 1
        free = {
            Socket.POSITION: iter(slots[::order]),
            Socket.LEVEL: iter(slots),
            Socket.INPUT: iter(inputs[len(slots) :]),
            Socket.VARIABLE: (input_of(j) for j in inputs[::-order]),
        }
        site = tuple(next(free[s]) if isinstance(s, Socket) else 0 for s in module.sockets)
        term = Term(module.name, site)
        if module.takes:
            factors = (rates.hyperbolic.at(value_of(0)), rates.cube.at(velocity_of(0)))
            return next(filter(module.takes, (module.at(*site, factors=[f]) for f in factors)))
        return Term(rates.rate.name, (0,), (term,)) if module.kind is Kind.FACTOR else term

    def lower(self, program: Program) -> Model:
        return lower(self.language, program, self.protocol.scales)

    def _pieces(self, values: Floats) -> list[Piece]:
        return pieces(self._dataset(values))

    def _dataset(self, values: Floats) -> Dataset:
        observed = {f"x{i}": column for i, column in enumerate(values.T)}
        inputs = {f"u{j}": column for j, column in enumerate(self.inputs.T)}
        read, given = (tuple(Channel(n, n) for n in names) for names in (observed, inputs))
        return Dataset((Run(_TIMES, observed, inputs),), Channel("t", "t"), read, given)

    @cached_property
    def protocol(self) -> RowSelection:
        """The rig passes its inputs on with a gain near 1, so they give its scales."""
        rough = self._pieces(self.inputs[:, : self.language.channels])
        protocol = measure(rough)[0]
        scales = replace(protocol.scales, time=1.0, noises=(NOISE,) * self.language.channels)
        return replace(protocol, scales=scales, floors=(1e-6,) * self.language.channels)

    def motion(self, equations: Model, values: Mapping[str, float]) -> Floats:
        """(row, channel), from near rest. NaN from a divergence on."""
        frame = self._pieces(np.zeros((len(_TIMES), self.language.channels)))
        start = np.full((1, len(equations.states)), 0.1)
        return Simulator(equations, values, self.protocol).run(frame, start).readings

    def observe(self, motion: Floats) -> tuple[SeriesScorer, Scored]:
        """A scorer of noisy measurements of the motion, and the bare rig as a parent in it."""
        noisy = motion + NOISE * np.random.default_rng(0).standard_normal(motion.shape)
        scorer = SeriesScorer(self.language, self._dataset(noisy), self.protocol)
        equations = self.lower(self.program)
        fit = Fit(self.values, dict.fromkeys(self.values, 0.0), 0.0)
        return scorer, Scored(self.program, equations, fit, *scorer.code(self.program, equations))
