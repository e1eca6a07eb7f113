"""From the user's lines to programs, with the names and values of their constants."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from discover.evaluators.dataset import Dataset
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import TIME, Expr, lift, substitute
from discover.grammar.formula import tokenise
from discover.grammar.lower import delay_of
from discover.grammar.modules import instrument, memory, readouts, runs
from discover.grammar.modules.rates import rate
from discover.grammar.modules.reactions import NOTHING, is_canonical, reaction
from discover.grammar.modules.stated import stated
from discover.grammar.parse import parse
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.recognise import recognise, summands
from discover.grammar.scales import HIDDEN_LIMIT
from discover.grammar.variables import Variable, input_of, value_of, velocity_of
from discover.physics.lines import Lines, Reaction, lines
from discover.storage.settings import Physics


@dataclass
class Written:
    """One system of the user's, as it is read."""

    order: list[str]
    """The name of each slot, but for the lags."""
    slots: list[Slot]
    leaves: dict[str, Expr]
    stepped: bool
    rights: list[tuple[int, Expr]] = field(default_factory=list)
    readouts: list[tuple[int, Expr]] = field(default_factory=list)
    lags: dict[tuple[Expr, Expr], Expr] = field(default_factory=dict)
    """The hidden variable for each signal and time."""


def _frame(dataset: Dataset, said: Lines, started: Sequence[str]) -> tuple[Written, list[str]]:
    """The slots that the left sides imply, and the equations that only name a velocity."""
    order = [channel.symbol for channel in dataset.observed]
    channels, read = len(order), [e.name for e in said.equations if not e.order]
    order += [name for name in said.moved or started if name not in order]
    seen = {*said.moved, *read} & {*order[:channels]} or not said.moved
    for name in [n for n in read if n not in order[:channels]] or order[-1:] * (not seen):
        observed = ", ".join(order[:channels])
        raise DiscoverError(f"there is no observed {name!r}; the variables are {observed}")
    for name in {*read} & {*said.moved}:
        raise DiscoverError(f"{name} has both a rate and a readout; give the state another name")
    slots, paired = [Slot(Role.STILL)] * len(order), list[str]()
    for equation in (e for e in said.equations if e.order):
        i, speed = order.index(equation.name), equation.right
        free = slots[i].role is Role.STILL
        measured = speed in order[:channels] and speed != equation.name and not said.stepped
        if equation.order == 1 and measured and free:
            slots[i], slots[order.index(speed)] = Slot(Role.POSITION), Slot(Role.VELOCITY, i)
            paired.append(equation.name)
        elif free:
            slots[i] = Slot(Role.POSITION if equation.order == 2 else Role.LEVEL)
    leaves = {"t": TIME, "pi": lift(math.pi)}
    for j, channel in enumerate((*dataset.inputs, *dataset.context)):
        leaves[channel.symbol] = input_of(j).leaf
    for i, (name, slot) in enumerate(zip(order, slots, strict=True)):
        if name not in read:
            slots[i] = Slot(Role.LEVEL) if slot.role is Role.STILL else slot
            leaves[name] = (value_of(i) if slot.of < 0 else velocity_of(slot.of)).leaf
        if slot.role is Role.POSITION:
            leaves.setdefault(f"{name}_dot", velocity_of(i).leaf)
    return Written(order, slots, leaves, said.stepped), paired


def _variable(leaf: Expr) -> Variable:
    return input_of(leaf.label) if leaf.op == "input" else Variable(leaf.label)


def _primes(text: str) -> str:
    return re.sub(r"(\w)'", r"\1_dot", text)


@dataclass
class EquationReader:
    dataset: Dataset
    physics: Physics
    fixed: dict[str, float] = field(default_factory=dict)
    guesses: dict[str, float] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    met: set[str] = field(default_factory=set)
    """The names that were taken for constants."""
    hidden: tuple[str, ...] = ()
    """The names of the hidden variables, in the first system that has any."""

    def _parse(self, system: Written, text: str) -> Expr:
        def leaf(name: str) -> Expr:
            if name in system.leaves:
                return system.leaves[name]
            if name in system.order:
                raise DiscoverError(f"{name} is a readout, so write its states on a right side")
            if name.endswith("_dot"):
                raise DiscoverError(
                    f"{name[:-4]}' may appear on the right only if {name[:-4]}'' has an equation"
                )
            self.met.add(name)
            pinned = dict(self.physics.fix)
            return lift(pinned[name]) if name in pinned else Expr("constant", label=name)

        return self._undelayed(system, parse(_primes(text), leaf, delays=True))

    def _undelayed(self, system: Written, e: Expr) -> Expr:
        """With a hidden variable for each variable that is delayed."""
        if e.op != "delay":
            return Expr(e.op, tuple(self._undelayed(system, arg) for arg in e.args), e.label)
        signal, time = e.args
        nested = self._undelayed(system, signal) != signal
        if (
            time.op not in ("number", "constant")
            or (time.op == "number" and time.label <= 0)
            or nested
        ):
            raise DiscoverError("write delay(x, TIME) with a time above zero, or a name for one")
        variables = (x for x in dict.fromkeys(signal.leaves()) if x.op in ("state", "input"))
        return substitute(
            signal, {x: self._lag(system, x, time) for x in variables} | {TIME: TIME - time}
        )

    def _lag(self, system: Written, signal: Expr, time: Expr) -> Expr:
        if system.stepped:
            if time.op != "number" or time.label % 1 or time.label > HIDDEN_LIMIT:
                raise DiscoverError(f"a map may look back by up to {HIDDEN_LIMIT + 1} whole steps")
            signal = self._lag(system, signal, lift(time.label - 1)) if time.label > 1 else signal
            time = lift(1)
        if (signal, time) not in system.lags:
            system.lags[signal, time] = value_of(len(system.slots)).leaf
            system.slots.append(Slot(Role.LAG, _variable(signal)))
            key = f"{delay_of(Program((*system.slots,), ()), len(system.slots) - 1)}/tau"
            if time.op == "constant":
                self._name(key, time.label)
            elif not system.stepped:
                self.fixed[key] = time.label
        return system.lags[signal, time]

    def _started(self) -> list[tuple[str, str]]:
        """Each state that --initial names, by its symbol, with its value as text."""
        symbols = {channel.name: channel.symbol for channel in self.dataset.observed}
        own = (pair for pair in self.physics.initial if pair[0] not in self.clocks)
        return [(symbols.get(name) or _primes(name), value) for name, value in own]

    @property
    def clocks(self) -> tuple[str, ...]:
        return ("t", self.dataset.time_name)

    def system(self, texts: Sequence[str]) -> Written:
        said, started = lines(texts), [name for name, _ in self._started()]
        system, paired = _frame(self.dataset, said, [n.removesuffix("_dot") for n in started])
        for equation in said.equations:
            i = system.order.index(equation.name)
            if equation.name in paired and equation.right in system.order:
                continue
            own = system.rights if equation.order else system.readouts
            own.append(
                (
                    system.slots[i].of if system.slots[i].of >= 0 else i,
                    self._parse(system, equation.right),
                )
            )
        channels = len(self.dataset.observed)
        if len(system.slots) > channels + HIDDEN_LIMIT:
            raise DiscoverError(
                f"a law may have at most {HIDDEN_LIMIT} hidden variables and delays"
            )
        self.hidden = self.hidden or (*system.order[channels:],)
        return system

    def _formula(self, e: Expr) -> tuple[str, ...]:
        guessed = dict(self.physics.guess)
        names = {leaf.label for leaf in e.leaves() if leaf.op == "constant"}
        self.guesses |= {f"shared/{name}": guessed[name] for name in names & guessed.keys()}
        return tokenise(e, {name: guessed.get(name, 1.0) for name in names}, named=True)

    def starts(self, system: Written, *, alone: bool = False) -> Iterator[Term]:
        """Those of --initial. `alone`, with no equations, any state may have a velocity."""
        contexts = {c.name: c.symbol for c in self.dataset.context}
        known = {*self.met, *dict(self.physics.guess), *dict(self.physics.fix), *contexts.values()}
        for name, text in self._started():
            leaf = system.leaves.get(name)
            if alone and name.endswith("_dot"):
                leaf = velocity_of(system.order.index(name[:-4])).leaf
            if leaf is None or leaf.op != "state":
                states = ", ".join(n for n, x in system.leaves.items() if x.op == "state")
                raise DiscoverError(f"--initial knows no {name!r}; the states are {states}")
            value = self._parse(system, contexts.get(text, text))
            moving = {*(x for x in system.leaves.values() if x.op in ("state", "time"))}
            moving |= {input_of(j).leaf for j in range(len(self.dataset.inputs))}
            if moving & {*value.leaves()} or (value.op == "constant" and value.label not in known):
                raise DiscoverError(
                    f"--initial {name} takes a number or a --context column, not {text!r}"
                )
            yield Term(runs.start.name, (leaf.label,), formula=self._formula(value))

    def _reaction(self, system: Written, said: Reaction) -> Term:
        sides = (
            [*map(system.order.index, names), NOTHING, NOTHING]
            for names in (said.reactants, said.products)
        )
        term = reaction.at(*(i for side in sides for i in sorted(side, reverse=True)[:2]))
        if not is_canonical(term.site):
            raise DiscoverError(f"the reaction of {' + '.join(said.reactants)} changes nothing")
        if said.constant:
            if not said.constant.isidentifier():
                raise DiscoverError(
                    f"name a reaction's constant after the colon, not {said.constant!r}"
                )
            self.met.add(said.constant)
            self._name(term.key("k"), said.constant)
            if (value := dict(self.physics.fix).get(said.constant)) is not None:
                self.fixed[term.key("k")] = value
        return term

    def program(self, texts: Sequence[str], *, binding: bool = True) -> Program:
        """Unless `binding`, a number in an equation fixes nothing outside that equation."""
        system = self.system(texts)
        slots, terms = (
            tuple(system.slots),
            [self._reaction(system, r) for r in lines(texts).reactions],
        )
        everything = (e for _, e in (*system.rights, *system.readouts))
        uses = Counter(
            leaf.label for e in everything for leaf in e.leaves() if leaf.op == "constant"
        )
        for slot, right in system.rights:
            if slots[slot].role is Role.POSITION:
                right = self._centred(slot, right, uses, terms)
            for summand in summands(right):
                known = recognise(slots, slot, summand)
                usable = (
                    known
                    and known.term.module != rate.name
                    and known.term not in terms
                    and known.key.startswith(str(known.term))
                )
                if known and usable and not known.constant and binding:
                    self.fixed[known.key] = known.number
                elif known and usable and known.number == 1 and uses[known.constant] == 1:
                    self._name(known.key, str(known.constant))
                else:
                    terms.append(Term(stated.name, (slot,), formula=self._formula(summand)))
                    continue
                terms.append(known.term)
        terms += [
            Term(readouts.observes.name, (i,), formula=self._formula(e)) for i, e in system.readouts
        ]
        return Program(
            slots, (*terms, *[memory.stepped.at()] * system.stepped, *self.starts(system))
        )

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
                    p and (p.number == 1 or not p.constant) and p.term.module != rate.name
                    for p in parts
                )
            ):
                terms.append(Term(instrument.offset.name, (slot,)))
                self._name(terms[-1].key("x0"), constant.label)
                return plain
        return right


def _replaced(e: Expr, old: Expr, new: Expr) -> Expr:
    return (
        new if e == old else Expr(e.op, tuple(_replaced(arg, old, new) for arg in e.args), e.label)
    )
