"""A field program lowered to expressions: its rates, its energy and the conditions at its ends.

A law is z' = (J - R) ∇H + drives. Links make the antisymmetric J, energies make H, and ports make
R, so a program without ports or drives conserves its H whatever its constants are.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from discover.grammar.constants import Constant, Support, sized
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import ONE, ZERO, Expr
from discover.grammar.fields import calculus
from discover.grammar.fields.calculus import SAME, WIDTH, Places, alias, other, own, slope
from discover.grammar.fields.contents import Contents, Extents
from discover.grammar.fields.writing import summands, written
from discover.grammar.knowledge import Scope
from discover.grammar.language import Language
from discover.grammar.module import Kind, Module
from discover.grammar.modules.couplings import MAPS
from discover.grammar.operators import sign, sqrt
from discover.grammar.program import Program, Term
from discover.grammar.variables import named

MASS = Expr("constant", label="objects/m")
CLAMPED, FREE = 2, 3
VANISHING = ((0, 2), (1, 3), (0, 1), (2, 3))
"""For each order of an end, the derivatives that vanish there if the law has a fourth one."""
_SCOPES = {Scope.PORT: Kind.PORT, Scope.DRIVE: Kind.DRIVE}


@dataclass(frozen=True)
class FieldModule(Module):
    """`build` is called with the `FieldModel`, the term's `Use` and its site."""

    coefficient: str = "k"
    on_objects: bool = False
    coupling: bool = False
    """Whether it acts between objects, or between them and fields, and so takes their charges."""
    two_sided: bool = False
    """Whether a coupling acts on the field as well as on the objects."""
    rare: bool = False
    """Whether it is tried only once the common terms have left something to explain."""
    given: bool = False
    """Whether the user brought it, so that it is always tried."""
    closes: tuple[int, int, int] | None = None
    """For the user's own condition at an end: the field, the axis and the side."""
    exchange: bool = False
    """Whether it works through δH/δf, and so must wait for the energies."""


@dataclass(frozen=True, eq=False)
class Setting:
    """What every field program of a study is read against."""

    language: Language
    contents: Contents
    extents: Extents

    def module(self, term: Term) -> FieldModule:
        module = self.language[term]
        assert isinstance(module, FieldModule)
        return module


@dataclass(frozen=True)
class End:
    """At an end of an axis, the field or its slope is `value` + `gain` × the field there."""

    order: int
    """0 for the field, and 1 for its slope. CLAMPED and FREE give two derivatives, as zero."""
    value: Expr | None = ZERO
    """None if the outermost sites serve as an input."""
    gain: Expr = ZERO

    @property
    def given(self) -> tuple[int, ...]:
        """The derivatives that it states."""
        return VANISHING[self.order] if self.order > 1 else (self.order,)


class Use:
    """What a module calls to get one term's constants."""

    def __init__(self, model: "FieldModel", term: Term) -> None:
        self.model, self.term, self.module = model, term, model.setting.module(term)

    def k(self, part: str = "k", name: str = "") -> Expr:
        """A coefficient, with the contexts that multiply it."""
        model, term, key = self.model, self.term, self.term.key(part)
        name = name or self.module.coefficient + f"_{part}" * (part != "k")
        domain = Support.NONNEGATIVE if self.module.kind is Kind.PORT else Support.REAL

        def declared(key: str, where: str = "") -> Expr:
            return self.declare(replace(sized(key, name, where, domain), linear=True))

        if conditions := [t.site[0] for t in model.by["each"] if t.factors == (term,)]:
            context = model.contents.contexts[conditions[0]]
            each = {
                v: declared(f"{key}@{v:.12g}", f", where it is {v:.12g}")
                for v in model.extents.conditions[conditions[0]]
            }
            shown = f"({' | '.join(map(written, each.values()))} by {context.label})"
            picked = (k * (1 - sign(abs(context - v))) for v, k in each.items())
            return alias(shown, sum(picked, ZERO)) * self._factor("context")
        return declared(key) * self._factor("context")

    @property
    def charge(self) -> Expr:
        """What each object has of the term: its group's strength, and its own contexts."""
        return (self.model.charge if self.module.coupling else ONE) * self._factor("property")

    def _factor(self, op: str) -> Expr:
        pairs = ((self.model.contents.contexts[j], way) for j, way in self.model.factors(self.term))
        return math.prod((MAPS[way](leaf) for leaf, way in pairs if leaf.op == op), start=ONE)

    def inner(
        self, name: str, meaning: str, size: float = 1.0, starts: Sequence[float] = (0.0,),
        centre: float = 0.0, domain: Support = Support.REAL,
    ) -> Expr:  # fmt: skip
        """A constant inside the term. `starts` are values of θ, of which the first is ordinary."""
        constant = sized(self.term.key(name), name, f"{meaning} ", domain, size, centre)
        return self.declare(replace(constant, starts=tuple(starts)))

    def declare(self, constant: Constant) -> Expr:
        self.model.owned[self.term].setdefault(constant.key, constant)
        return self.model.declare(constant)


class FieldModel:
    def __init__(self, setting: Setting, program: Program) -> None:
        self.setting, self.program = setting, program
        self.contents, self.extents = setting.contents, setting.extents
        self.by: dict[str, list[Term]] = defaultdict(list)
        for term in program.terms:
            self.by[term.module].append(term)
        self.law = setting.language.law(program)
        self.constants: dict[str, Constant] = {}
        self.owned: dict[Term, dict[str, Constant]] = defaultdict(dict)
        self.velocities: dict[Expr, Expr] = {}
        """Of each position, and of each field with a second-order law."""
        self.links: list[tuple[Expr, Expr, int, str]] = []
        """Each entry of J among the fields: to, from, the sign, and the axis of its derivative."""
        self.located: dict[str, Expr] = {}
        self.charge, self.heaviness = ONE, ONE
        """Each object's strength in couplings, and its mass, against those of the ungrouped."""
        self.densities: dict[Term, Expr] = {}
        self.sources: dict[Expr, Expr] = defaultdict(lambda: ZERO)
        """What the objects add to each field's δH/δf."""
        self.potentials: list[tuple[Expr, bool]] = []
        """Each object's energies, and whether it shares one with the others."""
        self.pushes: dict[Term, dict[Expr, Expr]] = defaultdict(dict)
        self.ends: dict[tuple[Expr, str, int], End] = {}
        """By the field, the axis and the side."""
        self.margins: dict[str, tuple[float, float]] = {}
        """How many steps beyond its outermost sites an axis ends, on each side."""
        self.stops: dict[tuple[str, int], float] = {}
        """By the axis and the side, where the user says that it ends."""
        self.zeros: dict[Expr, list[Expr]] = {}
        """For a field, each sensor's zero."""
        self.shifts: dict[Expr, list[Expr]] = {}
        """Likewise, how far each sensor lies beyond its stated place."""
        self.onset = ONE
        """A function of the time that multiplies every rate."""
        self.early: dict[Expr, float] = {}
        """For an input, the share of a row by which its jumps come before the data show them."""
        self.stencil: str | None = None
        self.forgetting = 0.0
        self.notes: list[str] = []
        for term in sorted(program.terms, key=self._turn):
            setting.module(term).build(self, Use(self, term), *term.site)

    def _turn(self, term: Term) -> tuple[int, bool]:
        module = self.setting.module(term)
        return -1 if module.kind is Kind.NOISE else module.kind, module.exchange

    def of(self, *modules: str) -> list[Term]:
        return [term for name in modules for term in self.by[name]]

    def declare(self, constant: Constant) -> Expr:
        return self.constants.setdefault(constant.key, constant).leaf

    def linear(self, term: Term) -> list[str]:
        """The keys of a term's coefficients."""
        return [key for key, constant in self.owned[term].items() if constant.linear]

    def inner(self, term: Term) -> list[Constant]:
        return [constant for constant in self.owned[term].values() if not constant.linear]

    def factors(self, term: Term) -> list[tuple[int, int]]:
        """The contexts that multiply a term, each with its place in `couplings.MAPS`."""
        learned = [(t.site[0], t.site[1]) for t in self.by["times"] if t.factors == (term,)]
        declared = self.setting.language.knowledge.factors.items()
        return learned + [(j, 0) for j, scope in declared if term in self.scope(scope, j)]

    def scope(self, scope: Scope, context: int) -> list[Term]:
        modules = {term: self.setting.module(term) for term in self.law}
        if scope in _SCOPES:
            return [term for term in self.law if modules[term].kind is _SCOPES[scope]]
        couplings = [term for term in self.law if modules[term].coupling]
        of_objects = self.contents.contexts[context].op == "property"
        if (scope is Scope.COUPLING and couplings) or of_objects:
            return couplings
        energies = (t for t in self.law if modules[t].kind is Kind.ENERGY and t not in couplings)
        return [t for t in energies if modules[t].on_objects or self._momentum not in t.site]

    @cached_property
    def _momentum(self) -> int | None:
        """The field that the energy holds only as a square, and that is nearest zero on average."""
        squared, rest = set[int](), set[int]()
        for term in self.law:
            module = self.setting.module(term)
            if term.module in ("square", "carried"):
                squared.add(term.site[-1])
                rest.update(term.site[:-1])
            elif module.kind is Kind.ENERGY and not (module.on_objects or module.coupling):
                rest.update(term.site)

        def offset(place: int) -> float:
            field = self.contents.fields[place]
            return abs(self.extents.means[field]) / self.extents.spreads[field]

        return None if self.of("inertial") else min(squared - rest, key=offset, default=None)

    def pushed(self, leaf: Expr) -> Expr:
        """The state that a push on this field or variable changes."""
        if self.velocities.get(leaf) in self.contents.variables:
            raise DiscoverError("it has a port or a drive on a position, whose rate is a velocity")
        return self.velocities.get(leaf, leaf)

    def push(self, use: Use, leaf: Expr, rate: Expr) -> None:
        pushes, state = self.pushes[use.term], self.pushed(leaf)
        pushes[state] = pushes.get(state, ZERO) + rate

    @property
    def is_periodic(self) -> bool:
        return self.extents.periodic and not self.ends

    def places(self, use: Use) -> Places:
        """For a term that sees the fields through a kernel around each object."""
        placed = set(self.located.values()) <= set(self.velocities)
        if not (placed and 0 < len(self.located) == len(self.contents.spans) and self.is_periodic):
            raise DiscoverError("its objects have no place among the fields")
        size = 1.5 / self.extents.wavenumber
        use.declare(sized(WIDTH.label, "s", "width of the kernel S", Support.POSITIVE, size))
        return tuple(sorted(self.located.items()))

    @cached_property
    def mass(self) -> Expr:
        """Of an object. It shows only where objects trade energy with fields."""
        if not any(self.setting.module(term).two_sided for term in self.law):
            return self.heaviness
        unit = self.declare(sized(MASS.label, "m", "mass of an object", Support.POSITIVE))
        return unit * self.heaviness

    @property
    def unit_mass(self) -> Expr:
        return ONE if self.mass == self.heaviness else MASS

    @cached_property
    def distance(self) -> Expr:
        """Within a pair of objects."""
        squares = [(own(x) - other(x)) ** 2 for x in self.velocities if x.op == "object"]
        if not squares:
            raise DiscoverError("it has a force on something that is no position")
        return alias("r", sqrt(sum(squares, SAME + 1e-300)))

    def states(self, observed: Sequence[Expr]) -> tuple[Expr, ...]:
        """The fields or the variables, and then their velocities that were not measured."""
        rates = (self.velocities[leaf] for leaf in observed if leaf in self.velocities)
        return tuple(dict.fromkeys([*observed, *rates]))

    @cached_property
    def fields(self) -> tuple[Expr, ...]:
        return self.states(self.contents.fields)

    @cached_property
    def variables(self) -> tuple[Expr, ...]:
        return self.states(self.contents.variables)

    @cached_property
    def density(self) -> Expr:
        """The fields' energy in unit volume."""
        kinetic = (v**2 / 2 for v in self.fields[len(self.contents.fields) :])
        return sum([*kinetic, *self.densities.values()], ZERO)

    @cached_property
    def own_energy(self) -> Expr:
        """Each object's share of the energy."""
        kinetic = (self.mass * v**2 / 2 for v in self.variables if v not in self.velocities)
        return sum([*kinetic, *(e / 2 if shared else e for e, shared in self.potentials)], ZERO)

    def variation(self, field: Expr) -> Expr:
        parts = (calculus.variation(e, field) for e in self.densities.values())
        return alias(f"δH/δ{field.label}", sum(parts, self.sources[field]))

    @cached_property
    def rates(self) -> dict[Expr, Expr]:
        """Of every state, fields first."""
        rates = dict.fromkeys((*self.fields, *self.variables), ZERO)
        for to, source, sense, axis in self.links:
            rates[self.pushed(to)] += sense * slope(self.variation(source), axis)
        for x, v in self.velocities.items():
            rates[x] += v
            if x.op == "field":
                rates[v] -= self.variation(x) if self.variation(x) != ZERO else 0
            elif self.potentials:
                pulls = (calculus.gradient(e, x, self.distance) for e, _ in self.potentials)
                shown = named(f"∂H/∂{x.label}") / self.mass
                rates[v] += -alias(shown, sum((pull / self.mass for pull in pulls), ZERO))
        for pushes in self.pushes.values():
            for state, rate in pushes.items():
                rates[state] = sum(summands(rate), rates[state])
        return rates if self.onset == ONE else {x: self._delayed(e) for x, e in rates.items()}

    def _delayed(self, rate: Expr) -> Expr:
        """The onset goes inside each derivative, where it leaves the flows as they are."""
        parts = (f.coefficient * slope(self.onset * f.local, f.axes) for f in calculus.flows(rate))
        return alias(self.onset * rate, sum(parts, ZERO))

    @property
    def orders(self) -> set[int]:
        """Of the derivatives in its fields' rates."""
        return set[int]().union(*(calculus.orders(self.rates[f]) for f in self.fields))

    def check_ends(self) -> None:
        """A beam's ends need a fourth derivative on a line. At a free one, lower ones would act."""
        if self.shifts and not self.ends:
            raise DiscoverError("it shifts sensors on a ring")
        if beam := {end.order for end in self.ends.values()} & {CLAMPED, FREE}:
            plain = all(end == End(end.order) for end in self.ends.values())
            bends = 4 in self.orders and (FREE not in beam or self.orders <= {0, 4})
            if not (plain and bends and len(self.contents.axes) == 1):
                raise DiscoverError("it has a clamped or free end that its law cannot meet")

    def check_allowed(self) -> None:
        """Raises if a summand of its rates is one that the user has forbidden."""
        for term in self.setting.language.knowledge.forbidden:
            for frame in ((), [Term("inertial", (f,)) for f in range(len(self.contents.fields))]):
                with contextlib.suppress(DiscoverError):  # it is for a law of the other order
                    ((state, shape),) = (
                        FieldModel(self.setting, Program((), (term, *frame))).pushes[term].items()
                    )
                    own = calculus.flows(self.rates.get(state, ZERO))
                    if any(calculus.are_alike(slope(f.local, f.axes), shape) for f in own):
                        break
            else:
                continue
            raise DiscoverError("it has a term that --forbid rules out")

    @cached_property
    def uses(self) -> frozenset[Expr]:
        """Every leaf of the rates and of the ends."""
        ends = (end.value for end in self.ends.values() if end.value)
        return frozenset().union(*map(calculus.contents_of, (*self.rates.values(), *ends)))
