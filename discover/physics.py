"""The user's own equations and restrictions, from text to `Knowledge`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from discover.evaluators.dataset import Dataset
from discover.grammar.constants import term_of
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import TIME, Expr, lift
from discover.grammar.formula import tokenise
from discover.grammar.knowledge import Knowledge, Scope
from discover.grammar.language import Language
from discover.grammar.module import Kind
from discover.grammar.modules import instrument
from discover.grammar.modules.stated import stated
from discover.grammar.parse import parse
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.recognise import recognise, summands
from discover.grammar.scales import HIDDEN_LIMIT
from discover.grammar.variables import input_of, value_of, velocity_of
from discover.settings import Physics

_LEFT = re.compile(r"\s*(?:(\w+?)(_dot)?\s*('{1,2})|d(\w+)\s*/\s*dt)\s*")
_GROUPS = {kind.name.lower(): kind for kind in (Kind.ENERGY, Kind.PORT, Kind.DRIVE, Kind.RATE)}


def _equations(texts: Sequence[str]) -> Iterator[tuple[str, int, str]]:
    """Each equation's variable, the order of its derivative, and its right side."""
    for line in re.split(r"[;\n]", ";".join(texts).replace("″", "''").replace("′", "'")):
        if line.strip():
            left, _, right = line.partition("=")
            if not (found := _LEFT.fullmatch(left)) or not right.strip():
                raise DiscoverError(
                    f"write an equation as x' = ... or x'' = ..., not {line.strip()!r}"
                )
            yield found[1] or found[4], len(found[3] or "'") + bool(found[2]), right


@dataclass
class _Reader:
    dataset: Dataset
    physics: Physics
    fixed: dict[str, float] = field(default_factory=dict)
    guesses: dict[str, float] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    met: set[str] = field(default_factory=set)

    def system(self, texts: Sequence[str]) -> tuple[tuple[Slot, ...], list[tuple[int, Expr]]]:
        """The slots that the left sides imply, and each slot's right side."""
        equations = list(_equations(texts))
        order = [channel.symbol for channel in self.dataset.observed]
        channels = len(order)
        order += dict.fromkeys(name for name, _, _ in equations if name not in order)
        if len(order) > channels + HIDDEN_LIMIT or not any(
            n in order[:channels] for n, _, _ in equations
        ):
            observed = ", ".join(order[:channels])
            raise DiscoverError(f"there is no observed {order[-1]!r}; the variables are {observed}")
        slots = [Slot(Role.STILL)] * len(order)
        rights: list[tuple[int, str]] = []
        for name, derivative, right in equations:
            i, speed = order.index(name), right.strip()
            if (
                derivative == 1
                and speed in order[:channels]
                and speed != name
                and slots[i].role is Role.STILL
            ):
                slots[i], slots[order.index(speed)] = Slot(Role.POSITION), Slot(Role.VELOCITY, i)
                continue
            if slots[i].role is Role.STILL:
                slots[i] = Slot(Role.POSITION if derivative == 2 else Role.LEVEL)
            rights.append((i, right))
        slots = [Slot(Role.LEVEL) if slot.role is Role.STILL else slot for slot in slots]
        leaves = {"t": TIME, "pi": lift(math.pi)}
        for j, channel in enumerate((*self.dataset.inputs, *self.dataset.context)):
            leaves[channel.symbol] = input_of(j).leaf
        leaves |= {
            f"{order[i]}_dot": velocity_of(i).leaf
            for i, s in enumerate(slots)
            if s.role is Role.POSITION
        }
        leaves |= {
            name: (value_of(i) if s.of < 0 else velocity_of(s.of)).leaf
            for i, (name, s) in enumerate(zip(order, slots, strict=True))
        }

        def leaf(name: str) -> Expr:
            if name in leaves:
                return leaves[name]
            if name.endswith("_dot"):
                raise DiscoverError(
                    f"{name[:-4]}' may appear on the right only if {name[:-4]}'' has an equation"
                )
            self.met.add(name)
            pinned = dict(self.physics.fix)
            return lift(pinned[name]) if name in pinned else Expr("constant", label=name)

        parsed = [(i, parse(re.sub(r"(\w)'", r"\1_dot", text), leaf)) for i, text in rights]
        return tuple(slots), [(slots[i].of if slots[i].of >= 0 else i, e) for i, e in parsed]

    def program(self, texts: Sequence[str], *, binding: bool = True) -> Program:
        """Unless `binding`, a number in an equation fixes nothing outside that equation."""
        slots, rights = self.system(texts)
        uses = Counter(
            leaf.label for _, e in rights for leaf in e.leaves() if leaf.op == "constant"
        )
        guessed, terms = dict(self.physics.guess), list[Term]()
        self.guesses |= {f"shared/{name}": guessed[name] for name in uses.keys() & guessed.keys()}
        for slot, right in rights:
            if slots[slot].role is Role.POSITION:
                right = self._centred(slot, right, uses, terms)
            for summand in summands(right):
                known = recognise(slots, slot, summand)
                usable = (
                    known
                    and known.term.module != "rate"
                    and known.term not in terms
                    and known.key.startswith(str(known.term))
                )
                if known and usable and not known.constant and binding:
                    self.fixed[known.key] = known.number
                elif known and usable and known.number == 1 and uses[known.constant] == 1:
                    self._name(known.key, str(known.constant))
                else:
                    starts = {name: guessed.get(name, 1.0) for name in uses}
                    terms.append(
                        Term(stated.name, (slot,), formula=tokenise(summand, starts, named=True))
                    )
                    continue
                terms.append(known.term)
        return Program(slots, tuple(terms))

    def _name(self, key: str, name: str) -> None:
        self.names.setdefault(key, name)
        if (guess := dict(self.physics.guess).get(name)) is not None:
            self.guesses[key] = guess

    def _centred(self, slot: int, right: Expr, uses: Counter[str], terms: list[Term]) -> Expr:
        """If the position appears only as x - x0, that is the built-in offset."""
        x = value_of(slot).leaf
        for constant in dict.fromkeys(leaf for leaf in right.leaves() if leaf.op == "constant"):
            plain = _replaced(right, x - constant, x)
            parts = [
                recognise([Slot(Role.POSITION)] * (slot + 1), slot, s)
                for s in summands(plain)
                if x in s.leaves()
            ]
            shifted = (
                list(right.leaves()).count(x)
                == list(right.leaves()).count(constant)
                == uses[constant.label]
            )
            if (
                shifted
                and constant not in plain.leaves()
                and all(
                    p and (p.number == 1 or not p.constant) and p.term.module != "rate"
                    for p in parts
                )
            ):
                terms.append(Term(instrument.offset.name, (slot,)))
                self._name(terms[-1].key("x0"), constant.label)
                return plain
        return right

    def forbidden(self, language: Language) -> tuple[list[Term], list[str]]:
        terms, modules = list[Term](), list[str]()
        for text in self.physics.forbid:
            if "=" not in text:
                modules += [
                    name for word in text.split(",") for name in _modules(language, word.strip())
                ]
                continue
            slots, rights = self.system([text])
            for slot, summand in ((i, part) for i, right in rights for part in summands(right)):
                if (known := recognise(slots, slot, summand)) is None:
                    raise DiscoverError(
                        f"--forbid cannot match {text!r}; name a module from `discover modules`"
                    )
                terms.append(known.term)
        return terms, modules


def _replaced(e: Expr, old: Expr, new: Expr) -> Expr:
    return (
        new if e == old else Expr(e.op, tuple(_replaced(arg, old, new) for arg in e.args), e.label)
    )


def _modules(language: Language, word: str) -> list[str]:
    if word in _GROUPS:
        return [module.name for module in language.of_kind(_GROUPS[word])]
    special = [m.name for m in language.modules if m.special_case and m.special_case[0] == word]
    if word == instrument.sensor_noise.name or word not in {m.name for m in language.modules}:
        raise DiscoverError(
            f"--forbid takes a module from `discover modules` or an equation, not {word!r}"
        )
    return [word, *special]


def knowledge(physics: Physics, dataset: Dataset, language: Language) -> Knowledge:
    reader = _Reader(dataset, physics)
    given = [*physics.start, *physics.require]
    start = reader.program(given) if given else None
    required = list(reader.program(physics.require).terms) if physics.require else []
    if start:  # a fixed constant would mean nothing if its term could be dropped
        pinned = _Reader(dataset, Physics(guess=physics.guess)).program(given).terms
        required += [
            t
            for t in start.terms
            if t not in pinned or any(term_of(k) == str(t) for k in reader.fixed if physics.fix)
        ]
    compared = tuple(reader.program([text], binding=False) for text in physics.compare)
    for name in (dict(physics.fix) | dict(physics.guess)).keys() - reader.met:
        raise DiscoverError(
            f"{name!r} is not a constant of any equation in --start, --require or --compare"
        )
    terms, modules = reader.forbidden(language)
    found = Knowledge(
        start,
        compared,
        tuple(required),
        tuple(terms),
        tuple(modules),
        reader.fixed,
        reader.guesses,
        reader.names,
    )
    for term in (
        term for program in found.programs for term in program.terms if found.forbids(term)
    ):
        raise DiscoverError(f"--forbid rules out {term.module}, which one of your equations needs")
    return found


def declared_factors(physics: Physics, dataset: Dataset) -> dict[int, Scope]:
    """A declaration counts while its context has one value. From several, the search learns."""
    places = {n: j for j, c in enumerate(dataset.context) for n in (c.name, c.symbol)}
    found = {}
    for text in (part.strip() for texts in physics.factor for part in texts.split(",")):
        name, _, scope = (text, "", Scope.COUPLING) if text in places else text.partition(":")
        if name not in places:
            known = ", ".join(channel.name for channel in dataset.context) or "none"
            raise DiscoverError(
                f"--factor takes a context, and {name!r} is not one; the data has {known}. "
                "Name its column with --context"
            )
        if scope not in list(Scope):
            raise DiscoverError(f"--factor {name}: takes one of {', '.join(Scope)}, not {scope!r}")
        values = dataset.settings(dataset.context[places[name]].name)
        if not values.any():
            raise DiscoverError(f"--factor {name} is zero throughout, which hides its terms")
        if len(values) == 1:
            found[places[name]] = Scope(scope)
    return found
