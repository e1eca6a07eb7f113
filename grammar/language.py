"""Which programs exist for a dataset of a given shape."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from discover.grammar import formula
from discover.grammar.knowledge import Knowledge
from discover.grammar.module import Kind, Lift, Module, Socket
from discover.grammar.modules import (
    atlas,
    central,
    couplings,
    instrument,
    learned,
    mechanics,
    memory,
    passive,
    rates,
    reactions,
    readouts,
    runs,
    sector,
)
from discover.grammar.modules.stated import stated
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.scales import HIDDEN_LIMIT
from discover.grammar.variables import Variable, input_of, value_of, velocity_of

BUILT_IN = (
    *instrument.MODULES, *mechanics.MODULES, *rates.MODULES, *formula.MODULES, stated,
    *learned.MODULES, *couplings.MODULES, *atlas.MODULES, *reactions.MODULES, *sector.MODULES,
    *central.MODULES, *memory.MODULES, *readouts.MODULES, *runs.MODULES, rates.cycle,
    *passive.MODULES, readouts.shaped, runs.given,
)  # fmt: skip
FACTOR_LIMIT = 4
_SLOT_SOCKETS = (
    Socket.POSITION, Socket.PAIRED, Socket.MOVING, Socket.LEVEL, Socket.SLOT, Socket.COUNT,
    Socket.SPECIES,
)  # fmt: skip
_PERIODIC = {
    module.name
    for module in (
        mechanics.sine, mechanics.pendulum, mechanics.pendulum_degrees, mechanics.weight,
        mechanics.sine_link, mechanics.linkage, mechanics.hinge, rates.sin_of, rates.cos_of,
        rates.wave, rates.sin_difference,
    )
}  # fmt: skip
_STRAIGHT = ([], *([m.name] for m in (rates.linear, rates.shifted, rates.difference)))
_LINEAR = {
    module.name
    for module in (
        mechanics.spring, mechanics.weight, mechanics.link, mechanics.bilinear, mechanics.viscous,
        mechanics.dashpot,
    )
}  # fmt: skip
LAW = (Kind.ENERGY, Kind.PORT, Kind.DRIVE, Kind.RATE)

_Method = TypeVar("_Method", bound=Callable[..., Any])


def remembered(method: _Method) -> _Method:
    """For a function of a language and a term, which the search calls very often."""

    @wraps(method)
    def recall(language: "Language", *arguments: object) -> object:
        if (found := language.answers.get(key := (method, *arguments), recall)) is recall:
            found = language.answers[key] = method(language, *arguments)
        return found

    return cast(_Method, recall)


@dataclass(frozen=True)
class Language:
    channels: int
    inputs: int
    modules: tuple[Module, ...] = BUILT_IN
    knowledge: Knowledge = field(default_factory=Knowledge)
    contexts: int = 0
    """How many of the inputs, at their end, are context values."""
    counts: tuple[int, ...] = ()
    """The channels that may be counting objects."""
    running: bool = False
    """Whether the logarithm of a scale stands where the time would."""
    spinning: tuple[int, ...] = ()
    """The channels that are angles and go round, so that a law must repeat itself along them."""
    stepped: tuple[int, ...] = ()
    """The inputs that only step from a rest. Any effect that one has then looks like a push."""
    doses: tuple[int, ...] = ()
    """The inputs that the data call doses. A law need not pay to give them at once."""

    @cached_property
    def answers(self) -> dict[tuple[object, ...], Any]:
        """Those of the `remembered` functions."""
        return {}

    @cached_property
    def inherited(self) -> Program:
        """The terms of the user's own equations, which are coded by one bit each."""
        return Program((), tuple(t for program in self.knowledge.programs for t in program.terms))

    @cached_property
    def _by_name(self) -> dict[str, Module]:
        return {module.name: module for module in self.modules}

    def __getitem__(self, term: Term) -> Module:
        return self._by_name[term.module]

    def of_kind(self, *kinds: Kind) -> list[Module]:
        """In the order of their codes. First come those that the data's columns call for: death and
        birth for a count, and the rise that a dose gives."""
        found = [module for module in self.modules if module.kind in kinds]
        first = [*sector.MODULES[:2]] * bool(self.counts) + [runs.given] * bool(self.doses)
        return sorted(found, key=lambda m: m not in first) if first else found

    def law(self, program: Program) -> list[Term]:
        """The terms that move something, as opposed to those that describe the measurement."""
        return [term for term in program.terms if self[term].kind in LAW]

    def targets(self, terms: Sequence[Term]) -> list[Term]:
        """The terms whose constants a targeted term may vary."""
        return sorted(
            t
            for t in terms
            if (self[t].kind in LAW and not self[t].lift)
            or t.module in (instrument.offset.name, runs.dosed.name, runs.given.name)
        )

    def lifts(self, program: Program) -> set[Lift]:
        found = {lift for term in program.terms if (lift := self[term].lift)}
        return found | {Lift.SCALE} if self.running and self.law(program) else found

    def options(self, slots: Sequence[Slot], socket: Socket | tuple[object, ...]) -> Sequence[int]:
        """The indices that a socket may hold."""
        if isinstance(socket, tuple):
            return range(len(socket))

        def having(*roles: Role) -> list[int]:
            return [i for i, slot in enumerate(slots) if slot.role in roles]

        match socket:
            case Socket.POSITION:
                return having(Role.POSITION)
            case Socket.PAIRED:
                return sorted(slots[i].of for i in having(Role.VELOCITY))
            case Socket.MOVING:
                return having(Role.POSITION, Role.LEVEL)
            case Socket.LEVEL:
                return having(Role.LEVEL)
            case Socket.SLOT:
                return having(Role.POSITION, Role.LEVEL, Role.STILL)
            case Socket.CHANNEL:
                return range(self.channels)
            case Socket.INPUT:
                return range(self.inputs)
            case Socket.CONTEXT:
                return range(self.inputs - self.contexts, self.inputs)
            case Socket.COUNT:
                return [i for i in having(Role.LEVEL) if i in self.counts]
            case Socket.SPECIES:
                return [reactions.NOTHING, *having(Role.LEVEL)]
            case Socket.VARIABLE:
                values = map(value_of, having(Role.POSITION, Role.LEVEL, Role.LAG))
                velocities = map(velocity_of, having(Role.POSITION))
                return [*values, *velocities, *map(input_of, range(self.inputs))]

    def terms(self, slots: Sequence[Slot], module: Module) -> Iterator[Term]:
        """Every use of a module, without factors."""
        for site in itertools.product(*(self.options(slots, s) for s in module.sockets)):
            if _distinct(module, site):
                yield Term(module.name, site)

    @remembered
    def variables_of(self, term: Term) -> frozenset[Variable]:
        """The states and inputs that a term names."""
        found = set(map(Variable, formula.variables(term.formula)))
        found.update(*map(self.variables_of, term.factors))
        for socket, index in zip(self[term].sockets, term.site, strict=True):
            if socket in (Socket.VARIABLE, Socket.INPUT, Socket.CONTEXT):
                found.add(Variable(index) if socket is Socket.VARIABLE else input_of(index))
        return frozenset(found)

    def targets_of(self, term: Term) -> list[int]:
        """The slots that a term acts on."""
        pairs = zip(self[term].sockets, term.site, strict=True)
        found = [index for socket, index in pairs if socket in _SLOT_SOCKETS]
        return [*reactions.changes(term.site)] if Socket.SPECIES in self[term].sockets else found

    @remembered
    def slots_of(self, term: Term) -> frozenset[int]:
        """The slots whose motion a term changes or depends on."""
        read = (x.slot for x in self.variables_of(term) if not x.is_input)
        used = reactions.reactants(term.site) if Socket.SPECIES in self[term].sockets else ()
        return frozenset((*read, *self.targets_of(term), *used))

    @remembered
    def fits(self, slots: tuple[Slot, ...], term: Term) -> bool:
        """Whether a term is well typed for these slots."""
        allowed = self._fits(slots, term, False) and not self.knowledge.forbids(term)
        return allowed and self._repeats(term) and self._adds(slots, term)

    def _adds(self, slots: Sequence[Slot], term: Term) -> bool:
        """Whether a term is a plain multiple of any stepped input in it, or is the user's own."""
        if not (self.stepped and self[term].product) or term in self.inherited.terms:
            return True
        steps = {*map(input_of, self.stepped)}
        steps |= {value_of(i) for i, s in enumerate(slots) if s.role is Role.LAG and s.of in steps}
        plain = [factor.module for factor in term.factors] == [rates.linear.name]
        return plain or not steps & self.variables_of(term)

    def _repeats(self, term: Term) -> bool:
        """Whether a term is periodic in each spinning angle, or is the user's own."""
        if not self.spinning or term in self.inherited.terms or term.module in _PERIODIC:
            return True
        if self[term].product:
            return all(map(self._repeats, term.factors))
        if self[term].kind is Kind.ENERGY:
            return not self.slots_of(term) & {*self.spinning}
        angles = {*map(value_of, self.spinning)}
        return term.module != memory.block.name and not self.variables_of(term) & angles

    def _fits(self, slots: tuple[Slot, ...], term: Term, as_factor: bool) -> bool:
        module = self._by_name.get(term.module)
        if module is None or (module.kind is Kind.FACTOR) != as_factor:
            return False
        sockets, product, targeted = module.sockets, module.product, module.targeted
        if not (
            len(term.site) == len(sockets)
            and all(i in self.options(slots, s) for s, i in zip(sockets, term.site, strict=True))
            and _distinct(module, term.site)
            and bool(term.formula) == module.free_form
            and formula.variables(term.formula) <= set(self.options(slots, Socket.VARIABLE))
            and (
                not (module.free_form and module.kind is Kind.ENERGY)
                or formula.variables(term.formula) == {value_of(slot) for slot in term.site}
            )
            and targeted <= len(term.factors) <= FACTOR_LIMIT * product + targeted
            and all(self._fits(slots, factor, not targeted) for factor in term.factors)
        ):
            return False
        if (product and _polynomial_spring(slots, term)) or not (module.takes or bool)(term):
            return False
        twin = passive_form(slots, term) if product else None
        spare = twin and self[twin].kind is not Kind.PORT and not self[twin].product
        return self.multiplies(term.factors) and not spare

    def multiplies(self, factors: Sequence[Term]) -> bool:
        """Whether these factors make a product that no shorter one equals."""
        groups = [(self[f].group or f.module, f.site) for f in factors]
        return len(set(groups)) == len(groups) <= FACTOR_LIMIT

    def admits(self, program: Program) -> bool:
        """Whether a program is well typed and has no part that cannot affect a prediction."""
        slots, law = program.slots, program.terms
        owners = [slots[i].of for i in program.having(Role.VELOCITY)]
        observed_positions = {i for i in program.having(Role.POSITION) if i < self.channels}
        hidden = slots[self.channels :]
        if not (
            self.channels <= len(slots) <= self.channels + HIDDEN_LIMIT
            and len(set(owners)) == len(owners)
            and observed_positions.issuperset(owners)
            and all(slot.role in (Role.POSITION, Role.LEVEL, Role.LAG) for slot in hidden)
            and self._lags_are_sound(program)
            and all(self.fits(slots, term) for term in law)
            and not (self.running and (hidden or observed_positions))
        ):
            return False
        null = all(slot.role is Role.STILL for slot in slots)
        excused = null or set(self.law(program)) in (
            {*self.law(p)} for p in self.knowledge.compared
        )
        complete = excused or set(self.knowledge.required) <= set(program.terms)
        return (
            complete and self._senses(program) and not self.idle(program) and self._shows(program)
        )

    def _lags_are_sound(self, program: Program) -> bool:
        """Whether each repeats an earlier variable. Only a map chains them, and has only levels."""
        slots, stepped = program.slots, bool(program.using(memory.stepped))
        if program.having(Role.LAG) and "delay" in self.knowledge.forbidden_modules:
            return False
        for i in program.having(Role.LAG):
            signal = Variable(slots[i].of)
            if i < self.channels or signal not in self.options(slots, Socket.VARIABLE):
                return False
            chained = not signal.is_input and slots[signal.slot].role is Role.LAG
            if chained and not (stepped and signal.slot < i):
                return False
        return not (stepped and (program.having(Role.POSITION) or program.using(memory.block)))

    def read(self, program: Program) -> set[Variable]:
        """The variables that a lag repeats, that a start is taken from, or that a readout names."""
        frames = program.using(readouts.observes, runs.start)
        named = {Variable(x) for term in frames for x in formula.variables(term.formula)}
        return named | {Variable(program.slots[i].of) for i in program.having(Role.LAG)}

    def acts(self, program: Program, slot: int) -> bool:
        """Whether a slot has an effect on something else."""
        terms = (term for term in self.law(program) if slot in self.slots_of(term))
        return any({*self.targets_of(term)} - {slot} for term in terms) or any(
            x.slot == slot and not x.is_input for x in self.read(program)
        )

    def _shows(self, program: Program) -> bool:
        """Whether every hidden variable moves, and acts on something else.

        The user's own may do neither, as the recovered do not in an epidemic.
        """
        moved = {*program.having(Role.LAG)}.union(*map(self.targets_of, self.law(program)))
        told = set[int]().union(*(self.targets_of(t) for t in program.terms if t in self._told))
        hidden = range(self.channels, len(program.slots))
        return all(i in told or (i in moved and self.acts(program, i)) for i in hidden)

    @cached_property
    def _told(self) -> frozenset[Term]:
        return frozenset(self.law(self.inherited))

    def _senses(self, program: Program) -> bool:
        """Whether each channel has a noise or is a count, and each input one interpolation."""
        sites = (t.site or range(self.channels) for t in program.terms if self[t].is_sensor_noise)
        noisy = set[int]().union(*sites)
        noisy.update(
            *(t.site for t in program.terms if self[t].lift is Lift.SECTOR and self.counts)
        )
        ways = [t.site[0] for t in program.using(instrument.between, runs.bolus)]
        starts = [t.site[0] for t in program.using(runs.start)]
        starts += [value_of(t.site[0]) for t in program.using(runs.dosed)]
        ways += {t.site[1] for t in program.using(runs.given)}
        return len(noisy) == self.channels and all(
            len({*own}) == len(own) for own in (ways, starts)
        )

    @remembered
    def anchors(self, term: Term) -> frozenset[int]:
        """The channels whose zero matters to a term, so that an offset would change it."""
        if self[term].kind is Kind.ENERGY and self.channels:
            slots = set() if term.module == mechanics.weight.name else {*self.slots_of(term)}
        elif Socket.SPECIES in self[term].sockets:
            slots = {*reactions.reactants(term.site)}
        elif term.module == memory.block.name:
            slots = {term.site[0]}
        else:
            factors = (f for f in term.factors if self[term].product and not self[f].located)
            slots = {x.slot for f in factors for x in self.variables_of(f) if x.is_value}
        return frozenset(i for i in slots if i < self.channels)  # a hidden variable has no origin

    def resting(self, program: Program) -> set[int]:
        """The channels with a term in themselves alone, which says where they come to rest."""
        alone = [t for t in self.law(program) if len(self.slots_of(t)) == 1]
        return set[int]().union(*map(self.anchors, alone))

    def is_nonlinear(self, term: Term) -> bool:
        """Whether a term of a law is more than a constant or a multiple of one variable."""
        if self[term].product:
            return [factor.module for factor in term.factors] not in _STRAIGHT
        return self[term].kind is not Kind.DRIVE and term.module not in _LINEAR

    def bent(self, program: Program) -> set[int]:
        """The channels whose zero matters to a rate term that is not linear."""
        products = (t for t in program.terms if self[t].product)
        curved = (t for t in products if [f.module for f in t.factors] != [rates.linear.name])
        linked = (t for t in program.using(reactions.reaction) if len(self.slots_of(t)) > 1)
        return set[int]().union(*map(self.anchors, (*curved, *linked)))

    def implied(self, program: Program) -> list[Term]:
        """A bolus for each dose that the law uses, unless it says what that does between rows."""
        named = set[Variable]().union(*map(self.variables_of, self.law(program)))
        told = {term.site[0] for term in program.using(instrument.between, runs.bolus)}
        return [runs.bolus.at(j) for j in self.doses if input_of(j) in named and j not in told]

    def idle(self, program: Program) -> list[Term]:
        """Terms with nothing to act on, and constant forces that an offset already covers."""
        law = self.law(program)
        named = self.read(program).union(*map(self.variables_of, law))
        used = {x.column for x in named if x.is_input}
        held = set[int]().union(*map(self.anchors, law))
        sprung = set[int]().union(*(self.anchors(t) for t in law if self[t].kind is Kind.ENERGY))
        shifted = {t.site[0] for t in program.using(instrument.offset)} & sprung
        targets = self.targets(program.terms)
        loose = {t for t in program.terms if self[t].targeted and t.factors[0] not in targets}
        loose |= {*atlas.idle(program, loose), *couplings.idle(program), *memory.idle(program)}
        loose.update(readouts.idle(program, named))
        ways = program.using(instrument.between, runs.bolus)
        loose.update(t for t in ways if t.site[0] not in used)
        written = set[Variable]().union(*map(self.variables_of, self._told.intersection(law)))
        loose.update(t for t in program.using(runs.given) if input_of(t.site[1]) in written)
        loose.update(t for t in program.using(instrument.offset) if t.site[0] not in held)
        loose.update(t for t in program.using(mechanics.weight) if t.site[0] in shifted)
        loose.update(t for t in program.using(instrument.rezeroed) if t.site[0] not in shifted)
        loose.update(() if law else program.using(instrument.smooth_error))
        return sorted(loose)


def _polynomial_spring(slots: Sequence[Slot], term: Term) -> bool:
    """Whether a rate term is a sum of the springs and offsets that the energies already offer."""
    slot, names = term.site[0], {factor.module for factor in term.factors}
    return (
        slots[slot].role is Role.POSITION
        and rates.shifted.name in names
        and names <= {module.name for module in (rates.shifted, *rates.POWERS)}
        and all(factor.site == (value_of(slot),) for factor in term.factors)
    )


def passive_form(slots: Sequence[Slot], term: Term) -> Term | None:
    """The energy, port or drive that a rate term on a degree of freedom spells out, if any."""
    if term.module != rates.rate.name or slots[(slot := term.site[0])].role is not Role.POSITION:
        return None
    m, r, q, v = mechanics, rates, value_of(slot), velocity_of(slot)
    spelt = {(factor.module, factor.site[0]) for factor in term.factors}
    for module, factors in (
        (m.weight, []), (m.spring, [(r.linear, q)]), (m.quadratic_spring, [(r.square, q)]),
        (m.cubic_spring, [(r.cube, q)]), (m.quintic_spring, [(r.fifth, q)]),
        (m.pendulum, [(r.sin_of, q)]), (m.viscous, [(r.linear, v)]),
        (m.drag, [(r.linear, v), (r.magnitude, v)]),
    ):  # fmt: skip
        if spelt == {(factor.name, index) for factor, index in factors}:
            return module.at(slot)
    for side, threshold in enumerate((r.excess, r.shortfall)):
        if spelt == {(threshold.name, q)}:
            return atlas.stop.at(slot, side)
    if [factor.module for factor in term.factors] == [r.linear.name]:
        other = Variable(term.factors[0].site[0])
        if other.is_input:
            return m.forcing.at(slot, other.column)
        if slots[other.slot].role is Role.LAG and Variable(slots[other.slot].of).is_input:
            return memory.late_forcing.at(slot, other)
        if other.is_value and slots[other.slot].role is Role.POSITION:
            return Term(m.bilinear.name, (*sorted((slot, other.slot)),))
    products = (module for module in passive.MODULES if module.takes and module.takes(term))
    return next((module.at(slot, factors=term.factors) for module in products), None)


def _distinct(module: Module, site: tuple[int, ...]) -> bool:
    """Two sockets of one type hold different things, in one order if the module is symmetric."""
    if Socket.SPECIES in module.sockets:
        return reactions.is_canonical(site)
    return all(
        (a != b if module.ordered else a < b)
        for (first, a), (second, b) in itertools.combinations(
            zip(module.sockets, site, strict=True), 2
        )
        if first is second
    )
