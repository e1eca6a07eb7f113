"""Typed edits: the programs one step from a given one."""

from collections.abc import Iterator, Mapping

from discover.grammar import instrument, mechanics
from discover.grammar.language import Language
from discover.grammar.module import Kind
from discover.grammar.program import Program, Role, Slot, Term

_SNAP_WITHIN = 0.1


def tidy(language: Language, program: Program) -> Program:
    """Remove the terms that an edit left ill typed or without effect."""
    typed = Program(
        program.slots, tuple(t for t in program.terms if language.fits(program.slots, t))
    )
    return typed.edited(drop=language.idle(typed))


def _unused(language: Language, program: Program) -> list[Term]:
    return [
        term
        for module in language.modules
        if module.kind not in (Kind.RATE, Kind.FACTOR) and not module.special_case
        for term in language.terms(program.slots, module)
        if term not in program.terms
    ]


def additions(language: Language, program: Program) -> Iterator[Program]:
    jitter = [term for term in program.terms if term.module == instrument.process_noise.name]
    for term in _unused(language, program):
        if term.module == instrument.rezeroed.name:
            yield program.edited(add=[term, Term(instrument.offset.name, term.site)])
        yield program.edited(add=[term])
        if jitter and language[term].kind is not Kind.NOISE:  # the noise may stand in for the term
            yield program.edited(add=[term], drop=jitter)


def deletions(language: Language, program: Program) -> Iterator[Program]:
    for term in program.terms:
        yield program.edited(drop=[term])
    for module in language.of_kind(Kind.NOISE, Kind.FRAME):
        yield program.edited(drop=[term for term in program.terms if term.module == module.name])


def swaps(language: Language, program: Program) -> Iterator[Program]:
    """Replace a term by another of its kind on the same variables, or all such terms by one."""
    for new in _unused(language, program):
        like = [
            old
            for old in program.terms
            if language[old].kind is language[new].kind and set(old.site[:1]) <= set(new.site)
        ]
        for old in like:
            yield program.edited(add=[new], drop=[old])
        yield program.edited(add=[new], drop=like)


def _close(term: Term, fixed: Mapping[str, float], values: Mapping[str, float]) -> bool:
    return all(
        abs(values[f"{term}/{k}"] - v) < _SNAP_WITHIN * (abs(v) or 1) for k, v in fixed.items()
    )


def snaps(language: Language, program: Program, values: Mapping[str, float]) -> Iterator[Program]:
    """Replace a term by a special case that its constants are close to, as sin 0.99x by sin x."""
    for module in language.modules:
        if module.special_case:
            general, fixed = module.special_case
            for term in (term for term in program.terms if term.module == general):
                if _close(term, fixed, values):
                    yield program.edited(add=[Term(module.name, term.site)], drop=[term])


def oscillator(slot: int) -> tuple[Term, ...]:
    """The terms with which a new degree of freedom is tried: loose enough to fit any swing."""
    modules = (mechanics.spring, instrument.offset, instrument.process_noise)
    return tuple(Term(module.name, (slot,)) for module in modules)


def recast(program: Program, index: int, slot: Slot) -> Program:
    return Program((*program.slots[:index], slot, *program.slots[index + 1 :]), program.terms)


def role_changes(language: Language, program: Program) -> Iterator[Program]:
    """Give a channel a degree of freedom, or take its law away."""
    for i, slot in enumerate(program.slots[: language.channels]):
        if slot.role is Role.STILL:
            yield recast(program, i, Slot(Role.POSITION)).edited(add=oscillator(i))
        else:
            lawless = recast(program, i, Slot(Role.STILL))
            walk = Term(instrument.process_noise.name, (i,))
            yield lawless.edited(add=[walk])
            yield lawless.edited(drop=[walk])


def neighbours(language: Language, program: Program, values: Mapping[str, float]) -> list[Program]:
    """Every admissible program one edit away. `values` are the program's fitted constants."""
    edited = [
        *snaps(language, program, values),
        *deletions(language, program),
        *additions(language, program),
        *swaps(language, program),
        *role_changes(language, program),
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
