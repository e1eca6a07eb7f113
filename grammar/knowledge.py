"""What the user knows before the search, in the grammar's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from discover.grammar.model import Model, marked
from discover.grammar.program import Program, Term


class Scope(StrEnum):
    """The terms that a declared factor multiplies."""

    COUPLING = "coupling"
    """Those between bodies, or between objects and fields. Without any, the potential energy."""
    POTENTIAL = "potential"
    PORT = "port"
    DRIVE = "drive"


@dataclass(frozen=True)
class Knowledge:
    start: Program | None = None
    """A law to begin from, without noise terms."""
    compared: tuple[Program, ...] = ()
    """Laws to score as they stand."""
    required: tuple[Term, ...] = ()
    forbidden: tuple[Term, ...] = ()
    forbidden_modules: tuple[str, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)
    """Like the next two, by `Constant.key`."""
    guesses: Mapping[str, float] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    factors: Mapping[int, Scope] = field(default_factory=dict)
    """Contexts with one value in the data, by place, and what the user says each multiplies."""
    hidden_names: tuple[str, ...] = ()
    """What the user calls the first hidden variables."""
    start_time: float | None = None
    per_run: tuple[str, ...] = ()
    """The names of constants that differ from run to run."""

    @property
    def programs(self) -> tuple[Program, ...]:
        return (*([self.start] if self.start else []), *self.compared)

    def forbids(self, term: Term) -> bool:
        modules = (term.module, *(factor.module for factor in term.factors))
        shared = any(
            term.factors == other.factors and other.site[0] in term.site
            for other in self.forbidden
            if (term.module, other.module) == ("transfer", "rate")
        )
        return shared or term in self.forbidden or any(m in self.forbidden_modules for m in modules)

    def apply(self, equations: Model) -> Model:
        """Put in the fixed values and the user's names."""
        if not (self.fixed or self.names):
            return equations
        model = equations.fixing(self.fixed)
        named = (replace(c, name=self.names.get(c.key, c.name)) for c in model.constants)
        return replace(model, constants=(*named,), statement=(*map(self._pinned, model.statement),))

    def _pinned(self, line: str) -> str:
        for key, value in self.fixed.items():
            line = line.replace(marked(key), f"{value:g}")
        return line
