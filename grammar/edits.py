"""Typed edits: the programs one step from a given one."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from discover.grammar.language import Language, passive_form
from discover.grammar.module import Kind, Module, Socket
from discover.grammar.modules import instrument, mechanics, memory, rates, reactions
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import Variable, value_of, velocity_of

_SNAP_WITHIN = 0.1
_SHARE_WITHIN = 0.3


def bare(language: Language, role: Role) -> Program:
    """Every channel in one role, with nothing but sensor noise."""
    frame = Program((Slot(role),) * language.channels, ())
    return everywhere(language, frame, instrument.sensor_noise)


def everywhere(language: Language, program: Program, *modules: Module) -> Program:
    """The program with each of the modules at every site that it fits."""
    return program.edited(add=[t for m in modules for t in language.terms(program.slots, m)])


def spellings(program: Program, term: Term) -> list[Term]:
    """A rate term, its passive form, or both for the damping that often has the other sign."""
    passive = passive_form(program.slots, term)
    if passive is None:
        return [term]
    signed = passive.module in (mechanics.viscous.name, mechanics.drag.name)
    return [passive, term] if signed else [passive]


def without(program: Program, slot: int, terms: Sequence[Term]) -> Program:
    """Take terms out of one slot's equation. The other end of a transfer keeps its share."""
    transfers = Program((), (*terms,)).using(rates.transfer)
    ends = [rates.rate.at(i, factors=t.factors) for t in transfers for i in set(t.site) - {slot}]
    return program.edited(add=ends, drop=terms)


def replaced(program: Program, old: Term, new: Term) -> Program:
    """Whatever varied the old term's coefficient varies the new one's."""
    lifts = [term for term in program.terms if term.factors == (old,)]
    moved = [Term(term.module, term.site, (new,)) for term in lifts]
    return program.edited(add=[new, *moved], drop=[old, *lifts])


def redirected(
    language: Language, slots: Sequence[Slot], terms: Iterable[Term], old: Variable, new: Variable
) -> dict[Term, Term]:
    """What each term, and each factor in one, becomes if it names `new` in the place of `old`."""
    pairs = {}

    def done(term: Term) -> Term:
        sockets = zip(language[term].sockets, term.site, strict=True)
        site = tuple(new if s is Socket.VARIABLE and i == old else i for s, i in sockets)
        tokens = tuple(f"v{new}" if token == f"v{old}" else token for token in term.formula)
        pairs[term] = Term(term.module, site, tuple(map(done, term.factors)), tokens)
        forces = (mechanics.forcing.name, memory.late_forcing.name)
        if term.module in forces and language.variables_of(term) == {old}:
            force = rates.rate.at(term.site[0], factors=[rates.linear.at(new)])
            pairs[term] = passive_form(slots, force) or force
        return pairs[term]

    return {term: done(term) for term in terms} | pairs


def rekeyed(values: Mapping[str, float], pairs: Mapping[Term, Term]) -> dict[str, float]:
    """Constants under the keys of the terms that theirs became."""
    owners = {str(old): str(new) for old, new in pairs.items()}
    parts = ((*key.rpartition("/"), value) for key, value in values.items())
    return {f"{owners.get(owner, owner)}/{name}": value for owner, _, name, value in parts}


def touched(language: Language, parent: Program, child: Program) -> set[tuple[int, bool]]:
    """The slots whose terms differ, each with whether the difference is in the noise."""
    changed = set(parent.terms) ^ set(child.terms)
    return {
        (i, language[t].kind is Kind.NOISE)
        for t in changed
        for i in language.targets_of(t.factors[0] if language[t].targeted else t) or t.site[:1]
    }


def tidy(language: Language, program: Program) -> Program:
    """Remove the terms that an edit left ill typed or without effect."""
    typed = Program(
        program.slots, tuple(t for t in program.terms if language.fits(program.slots, t))
    )
    while idle := language.idle(typed):
        typed = typed.edited(drop=idle)
    if typed.having(Role.LAG)[-1:] == (len(typed.slots) - 1,) and not language.acts(
        typed, len(typed.slots) - 1
    ):
        return tidy(language, Program(typed.slots[:-1], typed.terms))
    return typed


def _unused(language: Language, program: Program) -> list[Term]:
    return [
        term
        for module in language.modules
        if module.kind not in (Kind.RATE, Kind.FACTOR) and module.offered
        if not module.special_case
        for term in language.terms(program.slots, module)
        if term not in program.terms
    ]


def additions(language: Language, program: Program) -> Iterator[Program]:
    jitter = program.using(instrument.process_noise)
    for term in _unused(language, program):
        if term.module == instrument.rezeroed.name:
            yield program.edited(add=[term, instrument.offset.at(*term.site)])
        yield program.edited(add=[term])
        if jitter and language[term].kind is not Kind.NOISE:  # the noise may stand in for the term
            yield program.edited(add=[term], drop=jitter)


def deletions(language: Language, program: Program) -> Iterator[Program]:
    for term in program.terms:
        yield program.edited(drop=[term])
        for factor in (f for f in term.factors if len(term.factors) > 1):
            plainer = Term(term.module, term.site, tuple(set(term.factors) - {factor}))
            if language[term].product and len(term.site) == 1:
                plainer = spellings(program, rates.rate.at(*term.site, factors=plainer.factors))[0]
            yield program.edited(add=[plainer], drop=[term])
        if passive := passive_form(program.slots, term):
            yield program.edited(add=[passive], drop=[term])
        if term.site and term.factors == (rates.shifted.at(velocity_of(term.site[0])),):
            damper, weight = mechanics.viscous.at(*term.site), mechanics.weight.at(*term.site)
            yield program.edited(add=[damper], drop=[term])
            yield program.edited(add=[damper, weight], drop=[term])
    for module in language.of_kind(Kind.NOISE, Kind.FRAME):
        yield program.edited(drop=program.using(module))


def swaps(language: Language, program: Program) -> Iterator[Program]:
    """Replace a term by another of its kind on the same variables, or all such terms by one."""
    for new in _unused(language, program):
        like = [
            old
            for old in program.terms
            if language[old].kind is language[new].kind and set(old.site[:1]) <= set(new.site)
            if language[old].offered or language[old].kind is not Kind.FRAME
            if not language[old].flaw
        ]
        for old in like:
            yield replaced(program, old, new)
        yield program.edited(add=[new], drop=like)


def noise_changes(language: Language, program: Program) -> Iterator[Program]:
    """One kind of noise for all channels, or process noise on all states, in a single step."""
    sensors = [t for t in program.terms if language[t].is_sensor_noise]
    for noise in instrument.SENSOR_NOISES:
        yield everywhere(language, program.edited(drop=sensors), noise)
    yield everywhere(language, program, instrument.process_noise)


def sharings(program: Program, values: Mapping[str, float]) -> Iterator[Program]:
    """Code once a constant that two terms nearly share, or let a shared one differ."""
    plain = program.using(rates.rate)
    for a, b in itertools.combinations(plain, 2):
        if abs(values[a.key("r")] + values[b.key("r")]) > _SHARE_WITHIN * abs(values[a.key("r")]):
            continue
        if a.factors == b.factors:
            yield program.edited(
                add=[Term(rates.transfer.name, a.site + b.site, a.factors)], drop=[a, b]
            )
        common, apart = set(a.factors) & set(b.factors), sorted(set(a.factors) ^ set(b.factors))
        alike = len({Variable(factor.site[0]).is_velocity for factor in apart}) == 1
        if a.site == b.site and alike and [f.module for f in apart] == [rates.linear.name] * 2:
            pair = Term(rates.difference.name, apart[0].site + apart[1].site)
            yield program.edited(add=[Term(a.module, a.site, (*common, pair))], drop=[a, b])
    for term in program.using(rates.transfer):
        yield program.edited(
            add=[rates.rate.at(i, factors=term.factors) for i in term.site], drop=[term]
        )


def as_reactions(
    program: Program, values: Mapping[str, float]
) -> Iterator[tuple[Program, Term, float]]:
    """Code once a flux that moves levels in small whole ratios. With its term and constant."""
    levels, powers = program.having(Role.LEVEL), {rates.linear.name: 1, rates.square.name: 2}
    plain = (t for t in program.using(rates.rate) if t.site[0] in levels)
    for factors, same in itertools.groupby(
        sorted(plain, key=lambda t: t.factors), lambda t: t.factors
    ):
        moves = {term: values[term.key("r")] for term in same}
        sources = [Variable(f.site[0]) for f in factors for _ in range(powers.get(f.module, 3))]
        k = min(map(abs, moves.values()))
        if len(moves) < 2 or not k or not all(x in map(value_of, levels) for x in sources):
            continue
        net = {term.site[0]: round(r / k) for term, r in moves.items()}
        whole = all(abs(r / k - round(r / k)) < _SHARE_WITHIN for r in moves.values())
        if whole and (site := reactions.site_of([x.slot for x in sources], net)):
            term = reactions.reaction.at(*site)
            yield program.edited(add=[term], drop=moves), term, k


def _close(term: Term, fixed: Mapping[str, float], values: Mapping[str, float]) -> bool:
    return all(
        abs(values[term.key(k)] - v) < _SNAP_WITHIN * (abs(v) or 1) for k, v in fixed.items()
    )


def snaps(language: Language, program: Program, values: Mapping[str, float]) -> Iterator[Program]:
    """Replace a term by a special case that its constants are close to, as sin 0.99x by sin x."""
    for module in language.modules:
        if module.special_case:
            general, fixed = module.special_case
            for term in (term for term in program.terms if term.module == general):
                if _close(term, fixed, values):
                    yield replaced(program, term, module.at(*term.site))
            for term in (term for term in program.terms if not language[term].targeted):
                for old in (
                    f for f in term.factors if f.module == general and _close(f, fixed, values)
                ):
                    factors = (*(set(term.factors) - {old}), module.at(*old.site))
                    yield program.edited(add=[Term(term.module, term.site, factors)], drop=[term])


def snap_all(language: Language, program: Program, values: Mapping[str, float]) -> Program:
    while (snapped := next(snaps(language, program, values), None)) is not None:
        program = snapped
    return program


def oscillator(slot: int) -> tuple[Term, ...]:
    """The terms with which a new degree of freedom is tried: loose enough to fit any swing."""
    modules = (mechanics.spring, instrument.offset, instrument.process_noise)
    return tuple(module.at(slot) for module in modules)


def relaxation(slot: int) -> tuple[Term, Term]:
    """The terms of x' = r (x - x0)."""
    own = rates.linear.at(value_of(slot))
    return rates.rate.at(slot, factors=[own]), instrument.offset.at(slot)


def recast(program: Program, index: int, slot: Slot) -> Program:
    return Program((*program.slots[:index], slot, *program.slots[index + 1 :]), program.terms)


def role_changes(language: Language, program: Program) -> Iterator[Program]:
    """Give a channel a degree of freedom or a relaxation, or take its law away."""
    for i, slot in enumerate(program.slots[: language.channels]):
        if slot.role in (Role.STILL, Role.POSITION):
            yield recast(program, i, Slot(Role.LEVEL)).edited(add=relaxation(i))
        if slot.role is Role.STILL:
            yield recast(program, i, Slot(Role.POSITION)).edited(add=oscillator(i))
        elif slot.role is not Role.VELOCITY:
            lawless = recast(program, i, Slot(Role.STILL))
            walk = instrument.process_noise.at(i)
            yield lawless.edited(add=[walk])
            yield lawless.edited(drop=[walk])


def _loses(language: Language, parent: Program, child: Program, terms: Set[Term]) -> bool:
    lost = terms - {*tidy(language, child).terms} if terms else ()
    return any(passive_form(parent.slots, term) is None for term in lost)


def neighbours(
    language: Language, program: Program, values: Mapping[str, float], sure: Set[Term] = frozenset()
) -> list[Program]:
    """Every admissible program one edit away, with no `sure` term merely lost.

    `values` are the program's fitted constants.
    """
    plainer = (*deletions(language, program), *role_changes(language, program))
    edited = [
        snap_all(language, program, values),
        *snaps(language, program, values),
        *(child for child in plainer if not _loses(language, program, child, sure)),
        *additions(language, program),
        *swaps(language, program),
        *noise_changes(language, program),
        *sharings(program, values),
    ]
    tidied = dict.fromkeys(tidy(language, child) for child in dict.fromkeys(edited))
    return [child for child in tidied if child != program and language.admits(child)]


def combine(language: Language, parent: Program, a: Program, b: Program) -> Program | None:
    """Both edits of one parent at once."""
    if not parent.slots == a.slots == b.slots:
        return None
    dropped = set(parent.terms) - (set(a.terms) & set(b.terms))
    child = tidy(language, a.edited(add=set(b.terms) - dropped, drop=dropped))
    return child if language.admits(child) else None
