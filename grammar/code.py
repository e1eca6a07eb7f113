"""The prefix code of programs. Its length, in nats, is the structure part of the score.

Lists are coded with a continuation bit before each item. A module is its kind, then its place
among the modules of that kind in Elias's gamma code, so loading a plug-in lengthens no other code.
In a system of many variables, a term is followed by the other places where it is repeated.
"""

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TypeVar

from discover.grammar.formula import ARITY, WHOLE, Tokens
from discover.grammar.language import Language
from discover.grammar.module import Kind, Module, Socket
from discover.grammar.modules.instrument import offset
from discover.grammar.modules.reactions import NOTHING, SHAPES
from discover.grammar.patterns import pattern, placed
from discover.grammar.program import Program, Role, Slot, Term

_T = TypeVar("_T")
_ROLES = (Role.STILL, Role.POSITION, Role.LEVEL, Role.VELOCITY)
_HIDDEN_ROLES = (Role.POSITION, Role.LEVEL, Role.LAG)
_TOKENS = (
    "v", "c", "add", "sub", "mul", "div", "pow", "max", "min", "sin", "cos", "exp", "log", "sqrt",
    "tanh", "abs", "sign", "scale", "shift", "blend", "i", "t", "text",
)  # fmt: skip
"""A longer list would change stored scores, so any other operator is coded as text."""
_MANTISSAS = tuple(f"{tenths / 10:.1f}" for tenths in range(-99, 100) if abs(tenths) >= 10)
_TERM_KINDS = (Kind.NOISE, Kind.RATE, Kind.ENERGY, Kind.PORT, Kind.DRIVE, Kind.FRAME)


def _uniform(item: _T, options: Sequence[_T]) -> str:
    """Truncated binary: the first options get one bit less when their number is no power of 2."""
    width = len(options).bit_length() - 1
    short, index = 2 ** (width + 1) - len(options), options.index(item)
    if index >= short:
        index, width = index + short, width + 1
    return format(index, f"0{width}b") if width else ""


def _read_uniform(bits: Iterator[str], options: Sequence[_T]) -> _T:
    width = max(len(options).bit_length() - 1, 0)
    short, index = 2 ** (width + 1) - len(options), _read_number(bits, width)
    return options[index if index < short else 2 * index + _read_number(bits, 1) - short]


def _read_number(bits: Iterator[str], width: int) -> int:
    return int("0" + "".join([next(bits) for _ in range(width)]), 2)


def _gamma(index: int) -> str:
    digits = format(index + 1, "b")
    return "0" * (len(digits) - 1) + digits


def _read_gamma(bits: Iterator[str]) -> int:
    width = 0
    while next(bits) == "0":
        width += 1
    return (1 << width) + _read_number(bits, width) - 1


def _text(text: str) -> str:
    data = text.encode()
    return _gamma(len(data)) + "".join(format(byte, "08b") for byte in data)


def _read_text(bits: Iterator[str]) -> str:
    return bytes(_read_number(bits, 8) for _ in range(_read_gamma(bits))).decode()


def _token(token: str, variables: Sequence[int]) -> str:
    if token in _TOKENS:
        return _uniform(token, _TOKENS)
    kind, rest = token[0], token[1:]
    # Only the user writes fixed numbers and names, and the user's terms are not spelt out.
    if token in ARITY or kind == "n" or ":" in rest:
        return _uniform("text", _TOKENS) + _text(token)
    if kind == "v":
        return _uniform(kind, _TOKENS) + _uniform(int(rest), variables)
    if kind == "i":
        return _uniform(kind, _TOKENS) + _uniform(int(rest), WHOLE)
    mantissa, exponent = rest.split("e")
    power = int(exponent)
    return (
        _uniform(kind, _TOKENS)
        + _uniform(mantissa, _MANTISSAS)
        + _gamma(2 * abs(power) - (power < 0))
    )


def _read_formula(bits: Iterator[str], variables: Sequence[int]) -> Tokens:
    tokens, wanted = [], 1
    while wanted:
        token = _read_uniform(bits, _TOKENS)
        if token in ("v", "i"):
            token += str(_read_uniform(bits, variables if token == "v" else WHOLE))
        elif token == "c":
            mantissa, index = _read_uniform(bits, _MANTISSAS), _read_gamma(bits)
            token += f"{mantissa}e{-(index + 1) // 2 if index % 2 else index // 2:+03d}"
        elif token == "text":
            token = _read_text(bits)
        tokens.append(token)
        wanted += ARITY.get(token, 0) - 1
    return tuple(tokens)


def _term(
    language: Language, slots: Sequence[Slot], term: Term, earlier: Sequence[Term] = ()
) -> str:
    module = language[term]
    bits = _gamma([m.name for m in language.of_kind(module.kind)].index(module.name))
    return bits + _site(language, slots, term, earlier)


def _site(language: Language, slots: Sequence[Slot], term: Term, earlier: Sequence[Term]) -> str:
    module, bits = language[term], ""
    if Socket.SPECIES in module.sockets:
        named, levels = (
            [i for i in term.site if i != NOTHING],
            language.options(slots, Socket.LEVEL),
        )
        shape = SHAPES.index(tuple(i != NOTHING for i in term.site))
        return _gamma(shape) + "".join(_uniform(i, levels) for i in named)
    for socket, index in zip(module.sockets, term.site, strict=True):
        bits += _uniform(index, language.options(slots, socket))
    if module.free_form:
        bits += "".join(
            _token(token, language.options(slots, Socket.VARIABLE)) for token in term.formula
        )
    elif module.targeted:
        bits += _uniform(term.factors[0], earlier)
    elif module.product:
        bits += "".join("1" + _term(language, slots, factor) for factor in term.factors) + "0"
    return bits


def _read_term(
    bits: Iterator[str], language: Language, slots: Sequence[Slot], kind: Kind,
    earlier: Sequence[Term] = (),
) -> Term:  # fmt: skip
    module = language.of_kind(kind)[_read_gamma(bits)]
    return _read_site(bits, language, slots, module, earlier)


def _read_site(
    bits: Iterator[str], language: Language, slots: Sequence[Slot], module: Module,
    earlier: Sequence[Term],
) -> Term:  # fmt: skip
    if Socket.SPECIES in module.sockets:
        shape, levels = SHAPES[_read_gamma(bits)], language.options(slots, Socket.LEVEL)
        return module.at(*[_read_uniform(bits, levels) if named else NOTHING for named in shape])
    site = [_read_uniform(bits, language.options(slots, socket)) for socket in module.sockets]
    if module.free_form:
        tokens = _read_formula(bits, language.options(slots, Socket.VARIABLE))
        return Term(module.name, tuple(site), formula=tokens)
    factors = [_read_uniform(bits, _targets(language, earlier))] if module.targeted else []
    while module.product and next(bits) == "1":
        factors.append(_read_term(bits, language, slots, Kind.FACTOR))
    return Term(module.name, tuple(site), tuple(factors))


def _offsets(language: Language, slots: Iterable[int]) -> list[Term]:
    offsets = (Term(offset.name, (slot,)) for slot in sorted(slots))
    return [term for term in offsets if term not in language.inherited.terms]


def _anchored(language: Language, terms: Iterable[Term]) -> list[Term]:
    """The offsets that would matter. One bit says whether each is fitted, so that a shifted
    column makes no law longer."""
    return _offsets(language, set[int]().union(*map(language.anchors, terms)))


def _targets(language: Language, terms: Sequence[Term]) -> list[Term]:
    """What a targeted term may point at. The bits of the offsets are still to come."""
    return language.targets(list({*terms, *_anchored(language, terms)}))


def _alike(language: Language, terms: Iterable[Term]) -> Iterable[list[Term]]:
    """In the groups that name their module once."""
    groups = dict[object, list[Term]]()
    for term in terms:
        own = pattern(language, term)
        key = own[0] if own else term.module if language[term].listed else (term,)
        groups.setdefault(key, []).append(term)
    return groups.values()


def _next_along(slots: Sequence[Slot], places: Sequence[int]) -> list[int]:
    return [(i + 1) % len(slots) for i in places]


def _repeat(slots: Sequence[Slot], before: Sequence[int], places: Sequence[int]) -> str:
    """One bit if it is the next link of a chain. In a network, its slots are named."""
    if [*places] == _next_along(slots, before):
        return "0"
    return "1" + "".join(_uniform(i, range(len(slots))) for i in places)


def _read_repeats(
    bits: Iterator[str], language: Language, slots: Sequence[Slot], first: Term
) -> list[Term]:
    found = list[Term]()
    if own := pattern(language, first):
        form, places = own[0], [*own[1]]
        while next(bits) == "1":
            if _read_number(bits, 1):
                places = [_read_uniform(bits, range(len(slots))) for _ in places]
            else:
                places = _next_along(slots, places)
            found.append(placed(language, form, places))
    return found


def encode(language: Language, program: Program) -> str:
    bits = ""
    for slot in program.slots[: language.channels]:
        bits += _uniform(slot.role, _ROLES)
        if slot.role is Role.VELOCITY:
            bits += _uniform(slot.of, range(language.channels))
    bits += "".join(
        "1" + _uniform(s.role, _HIDDEN_ROLES) for s in program.slots[language.channels :]
    )
    bits += "0"
    for i in program.having(Role.LAG):
        bits += _uniform(program.slots[i].of, language.options(program.slots, Socket.VARIABLE))
    known, offsets = language.inherited.terms, _anchored(language, program.terms)
    bits += "".join("01"[term in program.terms] for term in known)
    spelt = (term for term in program.terms if term not in (*known, *offsets))
    ordered = sorted(spelt, key=lambda term: language[term].targeted)
    for first, *rest in _alike(language, ordered):
        targets = _targets(language, program.terms) if language[first].targeted else ()
        bits += "1" + _uniform(language[first].kind, _TERM_KINDS)
        bits += _term(language, program.slots, first, targets)
        if language[first].listed:
            bits += "".join("1" + _site(language, program.slots, t, targets) for t in rest) + "0"
        elif pattern(language, first):
            places = [own[1] for t in (first, *rest) if (own := pattern(language, t))]
            steps = itertools.pairwise(places)
            bits += "".join("1" + _repeat(program.slots, *step) for step in steps) + "0"
    return bits + "0" + "".join("01"[term in program.terms] for term in offsets)


def decode(language: Language, bits: Iterator[str]) -> Program:
    """Read one program, and leave the rest of `bits` unread. ValueError if there is none."""
    try:
        slots, terms = list[Slot](), list[Term]()
        for _ in range(language.channels):
            role = _read_uniform(bits, _ROLES)
            paired = role is Role.VELOCITY
            slots.append(
                Slot(role, _read_uniform(bits, range(language.channels)) if paired else -1)
            )
        while next(bits) == "1":
            slots.append(Slot(_read_uniform(bits, _HIDDEN_ROLES)))
        for i in Program((*slots,), ()).having(Role.LAG):
            slots[i] = Slot(Role.LAG, _read_uniform(bits, language.options(slots, Socket.VARIABLE)))
        terms += [term for term in language.inherited.terms if _read_number(bits, 1)]
        while next(bits) == "1":
            kind = _read_uniform(bits, _TERM_KINDS)
            terms.append(_read_term(bits, language, slots, kind, terms))
            while (module := language[terms[-1]]).listed and next(bits) == "1":
                terms.append(_read_site(bits, language, slots, module, terms))
            terms += _read_repeats(bits, language, slots, terms[-1])
        terms += [term for term in _anchored(language, terms) if _read_number(bits, 1)]
    except (StopIteration, IndexError, UnicodeDecodeError) as error:
        raise ValueError("these bits do not start with a program's code") from error
    return Program(tuple(slots), tuple(terms))


def factor_nats(language: Language, slots: Sequence[Slot], factor: Term) -> float:
    return (1 + len(_term(language, slots, factor))) * math.log(2)


def repeat_nats(language: Language, forms: Container[Term], term: Term) -> float | None:
    """What a term adds to a program with these patterns, if it repeats one of them."""
    own = pattern(language, term)
    if own is None or own[0] not in forms:
        return None
    return 2 * math.log(2) + len(own[1]) * math.log(language.channels)


def repeated(language: Language, program: Program) -> set[Term]:
    """The patterns that the program has in several places."""
    groups = (own for own in _alike(language, program.terms) if len(own) > 1)
    return {own[0] for first, *_ in groups if (own := pattern(language, first))}


def structure_nats(language: Language, program: Program) -> float:
    return len(encode(language, program)) * math.log(2)
