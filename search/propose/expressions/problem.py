"""What the search is asked, and what it finds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from discover.evaluators.dataset import Floats
from discover.evaluators.series.tape import ADD
from discover.evaluators.tables.assembly import Writer
from discover.evaluators.tables.curve import Curve, Estimate, Sample, finite
from discover.grammar.algebra.code import Units
from discover.grammar.algebra.form import (
    FREE,
    Form,
    constants,
    revalued,
    text,
    values_of,
    variables,
)
from discover.grammar.expr import Expr
from discover.search.propose.expressions.snapping import grows

_KEPT_CURVES = 5_000


@dataclass(frozen=True, eq=False)
class Problem:
    """Find a formula of the leaves that, through the sample's map, gives its target.

    Args:
        leaves: What each of the sample's columns stands for. Any leaves of an `Expr` will do.
        sample: The values.
        known: A part that every formula has as a further term.
        known_values: The starting value of each constant in that or in `functions`, by its leaf.
        units: See `Code`.
        banned: Functions that no formula may call.
        links: Whether noise that grows with the target is tried too.
        seed: Of the search's random choices.
        functions: For the last leaves, the functions of the others that they stand for. Their
            columns hold the values at the start, and a formula that uses one fits its constants.
    """

    leaves: Sequence[Expr]
    sample: Sample
    known: Expr | None = None
    known_values: Mapping[Expr, float] = field(default_factory=dict)
    units: Units | None = None
    banned: Sequence[str] = ()
    links: bool = False
    seed: int = 0
    functions: Mapping[Expr, Expr] = field(default_factory=dict)

    def others(self, form: Form) -> list[Expr]:
        """The constants that are fitted beside the form's own."""
        if not self.functions:
            return list(self.known_values)
        parts = [self.known, *(self.functions.get(self.leaves[j]) for j in variables(form))]
        used = {leaf for part in parts if part for leaf in part.leaves()}
        return [leaf for leaf in self.known_values if leaf in used]

    @cached_property
    def _curves(self) -> dict[tuple[str, bool], Curve]:
        """The latest ones, by the form's text and whether it stands alone."""
        return {}

    def curve(self, form: Form, *, alone: bool = False) -> Curve:
        """Its constants are the form's, and then the `others` unless it stands `alone`."""
        if (key := (text(form), alone)) not in self._curves:
            if len(self._curves) > _KEPT_CURVES:
                self._curves.clear()
            self._curves[key] = self.probed(form, 0, alone=alone)
        return self._curves[key]

    def probed(self, form: Form, probes: int, *, alone: bool = False) -> Curve:
        """With one more constant at each of its places, to multiply a term or add to a sum."""
        linear, growing, outer = list[bool](), list[bool](), set(map(id, form))
        for term, factor in constants(form):
            linear.append(not factor and id(term) in outer)
            growing.append(not factor and grows(term))
        others = [] if alone else self.others(form)
        first, plain = len(self.leaves) + len(linear), [False] * (len(others) + probes)
        writer, plugged = Writer(len(self.leaves), len(linear) + len(plain)), dict[str, int]()
        if whole := not alone and (self.known is not None or self.functions):
            known = {leaf: j for j, leaf in enumerate(self.leaves)}
            known |= {leaf: j for j, leaf in enumerate(others, first)}
            for j in sorted(variables(form)):
                if function := self.functions.get(self.leaves[j]):
                    plugged[f"x{j}"] = writer.expression(function, known)
        result = writer.form(form, plugged, count(first + len(others)) if probes else None)
        if whole and self.known is not None:
            result = writer.emit(ADD, result, writer.expression(self.known, known))
        return Curve.written(writer, result, linear + plain, growing + plain)

    def values(self, form: Form, sample: Sample) -> Floats:
        """Of a form alone, at the sample's points."""
        return self.curve(form, alone=True).slopes(sample, values_of(form))[0]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted form."""

    start: Form
    """With the values from which the fit started."""
    sample: Sample
    estimate: Estimate
    code_nats: float
    """Of its structure and its constants."""

    @property
    def nats(self) -> float:
        return self.estimate.nats + self.code_nats

    def tempered(self, slack: float) -> float:
        """Its nats if there were `slack` times fewer rows."""
        return self.estimate.nats / slack + self.code_nats

    @cached_property
    def form(self) -> Form:
        try:
            return revalued(self.start, ((value, True) for value in self.estimate.values.tolist()))
        except (ArithmeticError, ValueError):
            return self.start

    @property
    def known_values(self) -> list[float]:
        return [float(value) for value in self.estimate.values[text(self.start).count(FREE) :]]

    @cached_property
    def values(self) -> list[float]:
        """Of the constants of `form`, and then the problem's `others`."""
        return [*values_of(self.form), *self.known_values]

    @property
    def misfit(self) -> float:
        """The log loss of a row."""
        return self.estimate.loss / len(self.sample)

    @property
    def is_exact(self) -> bool:
        """Whether it leaves no more than the rounding of doubles."""
        packed = self.sample.packed
        return self.estimate.noise <= packed.floor < 1e-6 * packed.spread

    @cached_property
    def covariance(self) -> Floats:
        own = text(self.start).count(FREE)
        return finite(self.estimate.covariance()[:own, :own], math.exp(300))
