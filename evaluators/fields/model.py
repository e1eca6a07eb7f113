"""A field program taken apart: its links, its constants, and what multiplies each term."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.windows import Scene
from discover.grammar.errors import DiscoverError
from discover.grammar.knowledge import Scope
from discover.grammar.language import Language
from discover.grammar.module import Kind
from discover.grammar.modules import fields as grammar
from discover.grammar.program import Program, Term

WIDTH, MASS = "kernel/s", "objects/m"
OF_GROUPS = ("group", "heavy")
"""How the keys of a group's constants begin."""
TWO_SIDED = ("electric", "potential")
"""Couplings that act on the field as well as on the objects."""
_SCOPES = {Scope.PORT: Kind.PORT, Scope.DRIVE: Kind.DRIVE}


@dataclass(frozen=True, eq=False)
class Setting:
    """What every field program of a study is read against."""

    language: Language
    scene: Scene
    conditions: tuple[Floats, ...]
    """The values that each context takes in the data."""
    offsets: Floats
    """How far each field's mean is from zero, in its spreads."""


class FieldModel:
    def __init__(self, setting: Setting, program: Program) -> None:
        self.setting, self.program, self.scene = setting, program, setting.scene
        self.by: Mapping[str, list[Term]] = defaultdict(list)
        for term in program.terms:
            self.by[term.module].append(term)
        self.law = setting.language.law(program)
        self.velocity = {term.site[0]: term.site[1] for term in self.by["velocity"]}
        self.located = {term.site[1]: term.site[0] for term in self.by["located"]}
        """For each axis of the fields, the objects' variable that lies along it."""
        self.kernel = any(term.module in grammar.ON_FIELDS for term in self.law)
        self.stencil = next((grammar.STENCILS[t.site[0]] for t in self.by["stencil"]), None)
        self.groups = {term.site[0]: term.site[1] for term in self.by["member"]}
        placed = set(self.located.values()) <= set(self.velocity)
        if self.kernel and not (placed and len(self.located) == len(self.scene.space.grid)):
            raise DiscoverError("its objects have no place among the fields")
        if any(t.site[0] not in self.velocity for t in self.of("trap", "slope")):
            raise DiscoverError("it has a force on something that is no position")
        if any(t.site[0] in self.velocity for t in self.of("friction", "push")):
            raise DiscoverError("it has a port or a drive on a position, whose rate is a velocity")

    def of(self, *modules: str) -> list[Term]:
        return [term for name in modules for term in self.by[name]]

    def _periodic(self, term: Term) -> bool:
        return term.module == "antenna" and term.site[1] > len(self.scene.inputs)

    def parts(self, term: Term) -> tuple[str, ...]:
        """The names of a term's coefficients."""
        if term.module != "antenna":
            return ("k",)
        shapes = ("cos", "sin") if self.scene.space.waves[term.site[2]].any() else ("cos",)
        return (*shapes, *(f"{shape}_lag" for shape in shapes if self._periodic(term)))

    def each(self, term: Term) -> int | None:
        """The context for each of whose values the term has a strength of its own."""
        return next((t.site[0] for t in self.by["each"] if t.factors == (term,)), None)

    def keys(self, term: Term, part: str) -> list[str]:
        if (context := self.each(term)) is None:
            return [f"{term}/{part}"]
        return [f"{term}/{part}@{value:.12g}" for value in self.setting.conditions[context]]

    def linear(self, term: Term) -> list[str]:
        return [key for part in self.parts(term) for key in self.keys(term, part)]

    def inner(self, term: Term) -> list[str]:
        """The constants inside a term."""
        own = [f"{term}/n"] * (term.module in grammar.WITH_EXPONENT)
        own += [f"{term}/omega"] * self._periodic(term)
        return own + [WIDTH] * (term.module in grammar.ON_FIELDS)

    @property
    def massive(self) -> bool:
        """Whether objects trade energy with fields, which alone shows their mass."""
        return bool(self.of(*TWO_SIDED))

    def factors(self, term: Term) -> list[tuple[int, int]]:
        """The contexts that multiply a term, each with its place in `couplings.MAPS`."""
        learned = [(t.site[0], t.site[1]) for t in self.by["times"] if t.factors == (term,)]
        declared = self.setting.language.knowledge.factors.items()
        return learned + [(j, 0) for j, scope in declared if term in self.scope(scope, j)]

    def scope(self, scope: Scope, context: int) -> list[Term]:
        language = self.setting.language
        if scope in _SCOPES:
            return [term for term in self.law if language[term].kind is _SCOPES[scope]]
        couplings = [term for term in self.law if term.module in grammar.COUPLINGS]
        if (scope is Scope.COUPLING and couplings) or self.scene.context[context].shape:
            return couplings
        densities = [t for t in self.law if t.module in (*grammar.QUADRATIC, *grammar.DENSITIES)]
        return [t for t in densities if self._momentum not in t.site] + self.of("trap", "slope")

    @cached_property
    def _momentum(self) -> int | None:
        """The field that the energy holds only as a square, and that is nearest zero on average."""
        squared, other = set[int](), set[int]()
        for term in self.law:
            if term.module in ("square", "carried"):
                squared.add(term.site[-1])
                other.update(term.site[:-1])
            elif term.module in (*grammar.QUADRATIC, *grammar.DENSITIES):
                other.update(term.site)
        return min(
            squared - other, key=lambda f: float(np.abs(self.setting.offsets[f])), default=None
        )

    def links(self) -> list[tuple[int, int, int, int | None]]:
        """Each entry of J among the fields: to, from, the sign, and the axis of its derivative."""
        found: list[tuple[int, int, int, int | None]] = []
        for f, g in (term.site for term in self.by["conjugate"]):
            found += [(f, g, 1, None), (g, f, -1, None)]
        for term in self.of("flux", "self_flux"):
            f, g, axis, sign = term.site[0], *term.site[-3:]
            found += {(a, b, -grammar.SIGNS[sign], axis): 0 for a, b in ((f, g), (g, f))}
        return found
