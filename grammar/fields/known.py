"""The user's own equations and plug-ins, as modules of fields."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from discover.grammar.errors import DiscoverError
from discover.grammar.expr import ONE, TIME, ZERO, Expr, derivative, lift, substitute
from discover.grammar.fields.calculus import contents_of, position, slope
from discover.grammar.fields.contents import Contents
from discover.grammar.fields.modules import Build, Declared, Pick, only_if
from discover.grammar.fields.system import VANISHING, End, FieldModel, Use
from discover.grammar.module import Kind, Module, Socket
from discover.grammar.modules.stated import multipliers
from discover.grammar.parse import parse
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.recognise import summands
from discover.grammar.scales import Scales
from discover.grammar.system import Constants, System
from discover.grammar.variables import value_of, velocity_of

_RATE = re.compile(r"(?P<a>\w+?)(?P<order>(?:_dot)?'{1,2}|_tt?)|d(?P<b>\w+)\s*/\s*dt")
_END = re.compile(r"(?P<field>\w+)\((?P<axis>\w)\s*=(?P<place>[^()]+)\)\s*=(?P<right>.+)")
_TYPICAL_ROWS = 24
Push = tuple[Expr, int, Expr]
"""A field, the order of its equation, and a summand of the right side."""


def _constants(e: Expr) -> set[str]:
    return {leaf.label for leaf in e.leaves() if leaf.op == "constant"}


@dataclass(frozen=True)
class Condition:
    """A derivative of a field at an end is `value` + `gain` × the field there."""

    closes: tuple[int, int, int]
    """The field, the axis and the side."""
    place: float
    order: int
    value: Expr
    gain: Expr


@dataclass
class Equations:
    """Reads equations, and gathers a module for each set of summands that share constants."""

    contents: Contents
    fixed: Mapping[str, float]
    guesses: Mapping[str, float]
    declared: dict[object, Declared] = field(default_factory=dict)
    met: set[str] = field(default_factory=set)
    """The names of constants."""

    def _leaf(self, name: str, second_order: Sequence[Expr]) -> Expr:
        c = self.contents
        known = {"t": TIME, "pi": lift(math.pi), **{axis: position(axis) for axis in c.axes}}
        known |= {f"{f.label}_{end}": c.rate_of(f) for f in second_order for end in ("t", "dot")}
        known |= {x.label: x for x in (*c.fields, *c.inputs, *c.contexts)}
        stem, _, axes = name.rpartition("_")
        if name in known:
            return known[name]
        if stem in known and known[stem].op in ("field", "forcing"):
            if not (0 < len(axes) <= 4 and set(axes) <= set(c.axes)):
                raise DiscoverError(
                    f"{name} is no derivative here; take up to four along {', '.join(c.axes)}, "
                    f"and {stem}_t only in an equation for {stem}_tt"
                )
            return slope(known[stem], axes)
        self.met.add(name)
        return lift(self.fixed[name]) if name in self.fixed else Expr("constant", label=name)

    def _field(self, name: str) -> Expr:
        if found := [f for f in self.contents.fields if f.label == name]:
            return found[0]
        known = ", ".join(f.label for f in self.contents.fields) or "none"
        raise DiscoverError(f"there is no observed field {name!r}; the fields are {known}")

    def _declare(self, use: Use, names: set[str], e: Expr, linear: str = "") -> Expr:
        """`e` with the term's own constants in place of the names."""
        extents, own = use.model.extents, {}
        largest = max(abs(extents.means[f]) + 2 * extents.spreads[f] for f in self.contents.fields)
        for name in sorted(names):
            size = abs(self.guesses.get(name, 0)) or 1.0
            starts = (
                (self.guesses[name] / size,) if name in self.guesses else (1, largest, 1 / largest)
            )
            leaf = use.k(name, name) if name == linear else use.inner(name, "in", size, starts)
            own[Expr("constant", label=name)] = leaf
        return substitute(e, own)

    def _term(self, key: object, kind: Kind, assemble: Build, **traits: object) -> Term:
        name = f"stated{len(self.declared) + 1}"
        own = Declared(name, kind, "as you wrote it", (), assemble, traits)
        return Term(self.declared.setdefault(key, own).name, ())

    def _rate_term(self, pushes: Sequence[Push]) -> Term:
        names = set[str]().union(*(_constants(e) for *_, e in pushes))
        common = set.intersection(*({c.label for c in multipliers(e)} for *_, e in pushes))

        def assemble(model: FieldModel, use: Use) -> None:
            for f, order, e in pushes:
                needed = {x for x in contents_of(e) if x.op == "field"}
                only_if((f in model.velocities) == (order == 2))
                only_if(needed <= {*model.contents.fields, *model.velocities.values()})
                model.push(use, f, self._declare(use, names, e, min(common, default="")))

        return self._term(tuple(pushes), Kind.RATE, assemble, given=True)

    def _condition(self, found: re.Match[str]) -> Condition:
        c, axis, name = self.contents, found["axis"], found["field"]
        stem, _, along = name.rpartition("_")
        order = len(along) * (set(along) == {axis} and name not in [f.label for f in c.fields])
        f = self._field(stem if order else name)
        place = parse(found["place"], lambda name: self._leaf(name, ()))
        span = c.spans[c.axes.index(axis)] if axis in c.axes else None
        slack = 0.01 * span.step if span else 0
        if not span or place.op != "number" or span.first + slack < place.label < span.last - slack:
            raise DiscoverError(
                f"{name}({axis}={found['place']}) is not at or beyond an end of the sites"
            )
        right = parse(found["right"], lambda name: self._leaf(name, ()))
        gain, value = derivative(right, f), substitute(right, {f: ZERO})
        parts = (x.op for e in (gain, value) for x in contents_of(e))
        if (gain != ZERO and not order) or {"field", "forcing", "position"}.intersection(parts):
            raise DiscoverError(
                f"{found[0]!r} is no condition: give {f.label} from constants, inputs and t, or "
                f"{f.label}_{axis} from those and a multiple of {f.label}"
            )
        closes = (c.fields.index(f), c.axes.index(axis), int(place.label > span.first + slack))
        return Condition(closes, place.label, order, value, gain)

    def _end_term(self, conditions: Sequence[Condition]) -> Term:
        """Of the one or two conditions at an end."""
        first, orders = conditions[0], tuple(sorted({each.order for each in conditions}))
        field, axis, side = first.closes
        f, letter, order = self.contents.fields[field], self.contents.axes[axis], first.order
        if order > 1 or len(set(conditions)) > 1:
            plain = {(c.place, c.value, c.gain) for c in conditions} == {(first.place, ZERO, ZERO)}
            if not (plain and orders in VANISHING):
                raise DiscoverError(
                    f"at {letter}={first.place:g}, give {f.label} or its slope, or else set to 0 "
                    "the two derivatives of a pinned, sliding, clamped or free beam"
                )
            order = VANISHING.index(orders)

        def assemble(model: FieldModel, use: Use) -> None:
            own = (self._declare(use, _constants(e), e) for e in (first.value, first.gain))
            model.ends[f, letter, side] = End(order, *own)
            model.stops[letter, side] = first.place

        return self._term(first.closes, Kind.NOISE, assemble, closes=first.closes, removable=False)

    def _pushes(self, lines: Sequence[str]) -> Iterator[Push]:
        sides = []
        for line in lines:
            left, _, right = line.partition("=")
            if not (found := _RATE.fullmatch(left.strip())) or not right.strip():
                raise DiscoverError(
                    f"write an equation as u_t = ..., u_tt = ... or u(x=0) = ..., not {line!r}"
                )
            order = 1 + (found["order"] in ("''", "_tt", "_dot'"))
            sides.append((self._field(found["a"] or found["b"]), order, right))
        second = [f for f, order, _ in sides if order == 2]
        for f, order, right in sides:
            e = parse(re.sub(r"(\w)'", r"\1_t", right), lambda name: self._leaf(name, second))
            yield from ((f, order, part) for part in summands(e))

    def read(self, texts: Sequence[str], apart: bool = False) -> tuple[Program, list[Term]]:
        """The law, and the conditions at its ends. With `apart`, each summand is a term."""
        text = ";".join(texts).replace("″", "''").replace("′", "'")
        lines = [line.strip() for line in re.split(r"[;\n]", text) if line.strip()]
        given = [self._condition(found) for found in map(_END.fullmatch, lines) if found]
        places = dict.fromkeys(each.closes for each in given)
        ends = [self._end_term([c for c in given if c.closes == place]) for place in places]
        groups, terms = list[list[Push]](), list[Term]()
        for push in self._pushes([line for line in lines if not _END.fullmatch(line)]):
            names = set() if apart else _constants(push[2])
            kin = [group for group in groups if any(names & _constants(e) for *_, e in group)]
            groups = [*(g for g in groups if g not in kin), [*itertools.chain(*kin), push]]
            terms += [Term("inertial", (self.contents.fields.index(push[0]),))] * (push[1] == 2)
        return Program((), (*terms, *map(self._rate_term, groups))), ends


def _on_sites(
    module: Module, model: FieldModel, use: Use, fields: Sequence[Expr], choice: Sequence[int]
) -> Expr:
    """What a plug-in's module gives for these fields at one site, without its coefficient."""
    extents, steps = model.extents, np.linspace(-1.7, 1.7, _TYPICAL_ROWS)
    only_if(not module.positive or extents.nonnegative.issuperset(fields))
    means, spreads = (tuple(each[f] for f in fields) for each in (extents.means, extents.spreads))
    values = [
        m + s * np.roll(steps, 7 * i) for i, (m, s) in enumerate(zip(means, spreads, strict=True))
    ]
    values = [
        abs(own) if f in extents.nonnegative else own for f, own in zip(fields, values, strict=True)
    ]
    rows = tuple(zip(np.linspace(*extents.duration, _TYPICAL_ROWS), *values, strict=True))
    scales = Scales(extents.time, extents.duration[0], means, spreads, spreads, rows)
    system = System(Program((Slot(Role.POSITION),) * len(fields), ()), scales)
    site = [value_of(i) if module.kind is Kind.FACTOR else i for i in range(len(fields))]
    made = module.build(system, Constants(system, str(use.term), 0, module.meaning), *site, *choice)
    shape = made or (system.potential if module.kind is Kind.ENERGY else system.pushes[0])
    leaves = {value_of(i).leaf: f for i, f in enumerate(fields)}
    leaves |= {
        velocity_of(i).leaf: model.pushed(f) for i, f in enumerate(fields) if f.op == "field"
    }
    for constant in system.constants.values():
        if constant.linear:
            leaves[constant.leaf] = ONE
        else:
            use.declare(replace(constant, slot=0, dimension=(("?", 1.0),)))
    return substitute(shape, leaves)


def plugged_in(module: Module) -> Declared | None:
    """A plug-in's factor as a reaction, or its energy or port of one body, at every site."""
    count = sum(isinstance(socket, Socket) for socket in module.sockets)
    choices = [range(len(own)) for own in module.sockets if not isinstance(own, Socket)]
    if module.kind is Kind.FACTOR:

        def react(model: FieldModel, use: Use, f: Expr, *site: object) -> None:
            fields, choice = (
                [x for x in site if isinstance(x, Expr)],
                [i for i in site if isinstance(i, int)],
            )
            only_if(len(set(fields)) == count)
            model.push(use, f, use.k() * _on_sites(module, model, use, fields, choice))

        sockets: tuple[Pick | range, ...] = (Pick.FIELD, *[Pick.SOURCE] * count, *choices)
        return Declared(module.name, Kind.RATE, module.meaning, sockets, react, {"given": True})
    if module.kind not in (Kind.ENERGY, Kind.PORT) or module.sockets != (Socket.POSITION,):
        return None

    def assemble(model: FieldModel, use: Use, f: Expr) -> None:
        term = use.k() * _on_sites(module, model, use, [f], ())
        if module.kind is Kind.ENERGY:
            model.densities[use.term] = term
        else:
            model.push(use, f, term)

    return Declared(
        module.name, module.kind, module.meaning, (Pick.FIELD,), assemble, {"given": True}
    )
