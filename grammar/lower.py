"""From a program to its model."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import replace

from discover.grammar.constants import Constant
from discover.grammar.expr import ONE, TIME, ZERO, Expr, derivative, substitute
from discover.grammar.formula import expression
from discover.grammar.knowledge import Scope
from discover.grammar.language import Language
from discover.grammar.model import Dynamics, Hidden, Lag, Model, Observation, Start
from discover.grammar.module import Kind, Lift, Socket
from discover.grammar.modules.memory import stepped
from discover.grammar.modules.reactions import NOTHING
from discover.grammar.modules.runs import drawn_by_run
from discover.grammar.operators import sqrt
from discover.grammar.program import Program, Role, Term
from discover.grammar.scales import Scales
from discover.grammar.system import Constants, System
from discover.grammar.variables import (
    Variable,
    beside,
    input_of,
    rate_of,
    value_of,
    velocity_of,
    zero_of,
)

_LIFTED = {
    Lift.SECTOR: "sector", Lift.SCALE: "scale-flow", Lift.GLUING: "atlas", Lift.CHART: "atlas",
}  # fmt: skip


def lower(language: Language, program: Program, scales: Scales) -> Model:
    """With the user's names and fixed values."""
    system, known = System(program, scales), language.knowledge
    _weigh(language, system)
    _declare_factors(language, system)
    # Modules that are not offered, such as charts, prepare the ground for the others of their kind.
    terms = (*program.terms, *(language.implied(program) if language.doses else ()))
    for term in sorted(terms, key=lambda t: (language[t].kind, language[t].offered)):
        _build(language, system, term)
    _bend(system)
    shown = {i: system.pushes[i] / system.gains[i] for i in program.having(Role.POSITION)}
    for slot, push in system.contacts.items():
        system.pushes[slot] += push
    pushes, coupled, kinetic = _accelerate(system)
    coupled = coupled or (shown if system.contacts else {})
    rates, lags = _rates(system, pushes), _lags(system)
    read = tuple(coupled[x.slot] if x.is_velocity else f for x, f in rates.items() if coupled)
    if step := system.step:
        read, rates = (*rates.values(),), {x: (f - x.leaf) / step for x, f in rates.items()}
    dynamics = Dynamics(
        rates=tuple(rates.values()),
        diffusion=tuple(system.diffusion.get(state, ZERO) for state in rates),
        between=tuple(system.between[j] for j in range(language.inputs)),
        coupled=read,
        lags=lags,
        step=system.step,
        starts=tuple(itertools.starmap(Start, system.starts.items())),
        start_time=known.start_time,
        impacts=bool(system.contacts),
    )
    for state, name in zip(map(value_of, itertools.count(language.channels)), known.hidden_names):  # noqa: B905
        if state in rates and state not in system.inner and name:
            unnamed = Hidden(state, scales.centre(state), scales.size(state))
            system.hidden[state] = replace(system.hidden.get(state, unnamed), name=name)
    model = Model(
        family=_family(language, program, bool(system.diffusion)),
        constants=tuple(system.constants.values()),
        states=tuple(rates),
        dynamics=dynamics,
        observe=tuple(_observation(system, channel) for channel in range(language.channels)),
        energy=kinetic + system.potential,
        centred=tuple(sorted(system.centred)),
        flows=tuple(system.flows),
        statement=tuple(dict.fromkeys(system.statement)),
        hidden=tuple(system.hidden.values()),
        nuisances=tuple(system.nuisances),
    )
    model = known.apply(model)
    chosen = {key for term, place in system.by_run for key in system.owned[term][place : place + 1]}
    drawn = (c for c in model.constants if c.key in chosen or c.name in known.per_run)
    return functools.reduce(drawn_by_run, drawn, model)


def _bend(system: System) -> None:
    """A bent variable acts on the others through its curve, and on itself as it is."""
    owners = {state: slot for slot, chain in system.chains.items() for state in chain}
    for bent, curve in system.bends.items():
        own = None if bent.is_input else bent.slot
        for slot in system.pushes.keys() - {own}:
            system.pushes[slot] = substitute(system.pushes[slot], {bent.leaf: curve})
        for state in (state for state, slot in owners.items() if slot != own):
            system.inner[state] = substitute(system.inner[state], {bent.leaf: curve})


def _rates(system: System, pushes: Mapping[int, Expr]) -> dict[Variable, Expr]:
    """Or in a map, the next values."""
    program, step, rates = system.program, system.step, dict[Variable, Expr]()
    for i in program.having(Role.STILL, Role.LEVEL, Role.POSITION):
        if program.slots[i].role is Role.POSITION:
            rates[value_of(i)] = system.coordinate(i).v
            rates[velocity_of(i)] = pushes[i] / system.gains[i]
        elif i not in system.readings:
            rest = system.offsets[i] if program.slots[i].role is Role.LEVEL else value_of(i).leaf
            rates[value_of(i)] = pushes[i] + rest if step else pushes[i]
    rates |= system.inner
    for i in program.having(Role.LAG):
        signal = Variable(program.slots[i].of)
        rates[value_of(i)] = signal.leaf if step else ZERO
        if step:
            system.hidden[value_of(i)] = replace(system.hidden[value_of(i)], repeats=int(signal))
    return rates


def _lags(system: System) -> tuple[Lag, ...]:
    """A delay is keyed by its signal, so it keeps its value when hidden variables come and go."""
    program, time, lags = system.program, system.scales.time, list[Lag]()
    for i in () if system.step else program.having(Role.LAG):
        state, signal = value_of(i), Variable(program.slots[i].of)
        owner = 0 if signal.is_input else signal.slot
        delay = Constants(system, delay_of(program, i), owner, "delay").sized("tau", time, TIME)
        past = Constants(system, delay_of(program, i), owner, "change before the record began")
        size = 0.1 * system.state_size(state) / math.sqrt(time)
        lags.append(
            Lag(state, signal, delay, past.deviation("past", size, signal.leaf / sqrt(TIME)) ** 2)
        )
    return tuple(lags)


def delay_of(program: Program, slot: int) -> str:
    """What the keys of a lag's constants begin with."""
    return f"delay({program.slots[slot].of},{program.slots[:slot].count(program.slots[slot])})"


def _observation(system: System, channel: int) -> Observation:
    own = system.curves.get(channel, system.program.measured(channel).leaf)
    mean = system.readings.get(channel, own)
    if overlap := system.overlaps.get(channel):
        mean = beside(*overlap, mean)
    mean = substitute(mean, {(x := value_of(i).leaf): x + zero_of(i) for i in system.rezeroed})
    mean, noises = (
        mean + system.errors[channel],
        (system.absolute[channel], system.relative[channel]),
    )
    return Observation(mean, *noises, counts=channel in system.counted, **system.sensors[channel])


def _declare_factors(language: Language, system: System) -> None:
    terms = language.law(system.program)
    kinds = {Scope.POTENTIAL: Kind.ENERGY, Scope.PORT: Kind.PORT, Scope.DRIVE: Kind.DRIVE}
    for place, scope in language.knowledge.factors.items():
        own = [t for t in terms if language[t].kind is kinds.get(scope, Kind.ENERGY)]
        if scope is Scope.COUPLING:
            own = [t for t in terms if len(language.slots_of(t)) > 1] or own or terms
        for term in own:
            system.factors[str(term)] *= input_of(language.inputs - language.contexts + place).leaf


def lower_factor(
    language: Language, frame: Program, scales: Scales, factor: Term
) -> tuple[Expr, tuple[Constant, ...]]:
    """One factor by itself, and the constants inside it, apart from the frame's offsets."""
    system = System(frame, scales)
    for offset in frame.terms:
        _build(language, system, offset)
    known = len(system.constants)
    return _build(language, system, factor) or ONE, tuple(system.constants.values())[known:]


def _build(language: Language, system: System, term: Term) -> Expr | None:
    """A factor's constants are keyed by the factor alone, so terms that share it share them."""
    module = language[term]
    sited = module.kind is not Kind.FACTOR and (module.offered or module.kind is not Kind.FRAME)
    sited |= module.sockets[:1] == (Socket.CHANNEL,)
    owner = term.site[0] if sited and term.site else min(language.slots_of(term), default=0)
    owner = max(*term.site) if owner == NOTHING else owner
    constants = Constants(system, str(term), owner, module.meaning)
    if module.free_form:
        return module.build(system, constants, *term.site, expression(term.formula, constants))
    if module.targeted:
        return module.build(system, constants, *term.site, term.factors[0])
    if not module.product:
        return module.build(system, constants, *term.site)
    factors = (_build(language, system, factor) or ONE for factor in term.factors)
    return module.build(system, constants, *term.site, math.prod(factors, start=ONE))


def _weigh(language: Language, system: System) -> None:
    """Give a mass to every coupled body but the first of its group: only ratios can be measured."""
    first = {i: i for i in system.program.having(Role.POSITION)}
    for term in system.program.terms:
        if language[term].sockets.count(Socket.POSITION) > 1 and not language[term].one_body:
            joined = {first[i] for i in language.slots_of(term)}
            first = {i: min(joined) if root in joined else root for i, root in first.items()}
    for slot, root in first.items():
        if root != slot and slot < language.channels:  # a hidden body's unit absorbs its mass
            ratio = system.scales.size(value_of(root)) / system.scales.size(value_of(slot))
            unit = (value_of(root).leaf / value_of(slot).leaf) ** 2
            constants = Constants(system, f"mass({slot},{root})", slot, "mass ratio")
            system.masses[slot] = constants.sized("m", ratio**2, unit)


def _accelerate(system: System) -> tuple[dict[int, Expr], dict[int, Expr], Expr]:
    """Lagrange's accelerations, the same in terms of one another, and the kinetic energy."""
    bodies = system.program.having(Role.POSITION)
    v = {i: system.coordinate(i).v for i in bodies}
    kinetic = sum((system.masses[i] * v[i] ** 2 / 2 for i in bodies), ZERO)
    pushes = system.pushes.copy()
    if not system.inertia:
        return pushes, {}, kinetic
    matrix = {(i, j): ONE if i == j else ZERO for i in bodies for j in bodies}
    for a, b, part in system.inertia:
        kinetic += part * v[a] * v[b]
        slopes = {k: derivative(part, value_of(k).leaf) for k in bodies}
        for i, j in ((a, b), (b, a)):
            matrix[i, j] += part / system.masses[i]
            for k in (k for k in bodies if k != i):  # k = i cancels against the pull on body i
                pushes[i] -= slopes[k] * v[k] * v[j] / system.masses[i]
        if a == b:
            pushes[a] -= slopes[a] * v[a] ** 2 / system.masses[a]
        for k in (k for k in bodies if k not in (a, b)):
            pushes[k] += slopes[k] * v[a] * v[b] / system.masses[k]
    coupled = {}
    for i in bodies:
        others = (
            matrix[i, j] * system.gains[j] * rate_of(velocity_of(j)) for j in bodies if j != i
        )
        coupled[i] = (pushes[i] - sum(others, ZERO)) / matrix[i, i] / system.gains[i]
    for n, i in enumerate(bodies):  # a mass matrix is positive definite, so needs no pivoting
        for j in bodies[n + 1 :]:
            ratio = matrix[j, i] / matrix[i, i]
            pushes[j] -= ratio * pushes[i]
            for k in bodies[n + 1 :]:
                matrix[j, k] -= ratio * matrix[i, k]
    for n, i in reversed(list(enumerate(bodies))):
        known = sum((matrix[i, k] * pushes[k] for k in bodies[n + 1 :]), ZERO)
        pushes[i] = (pushes[i] - known) / matrix[i, i]
    return pushes, coupled, kinetic


def _family(language: Language, program: Program, jittered: bool) -> str:
    kinds = {language[term].kind for term in language.law(program)}
    if program.using(stepped):
        return "map" if kinds else "none"
    for lift, family in _LIFTED.items():
        if kinds and lift in language.lifts(program):
            return family
    if Kind.RATE in kinds:
        return "rates"
    if not kinds and (jittered or not program.having(Role.POSITION)):
        return "none"
    return "H" + "+port" * (Kind.PORT in kinds) + "+drive" * (Kind.DRIVE in kinds)
