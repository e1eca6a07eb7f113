"""What the search is asked, and what it finds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.tables.curve import Curve, Estimate, Sample
from discover.grammar.algebra.code import Units
from discover.grammar.algebra.convert import expression, numbered
from discover.grammar.algebra.form import (
    FREE,
    Form,
    constants,
    revalued,
    text,
    values_of,
    variables,
)
from discover.grammar.expr import Expr, substitute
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

    def _kept(self, form: Form, alone: bool, make: Callable[[], Curve]) -> Curve:
        if (key := (text(form), alone)) not in self._curves:
            if len(self._curves) > _KEPT_CURVES:
                self._curves.clear()
            self._curves[key] = make()
        return self._curves[key]

    def curve(self, form: Form) -> Curve:
        """Its constants are the form's, and then the `others`."""
        return self._kept(form, False, lambda: self.probed(form, expression(form, self.leaves)))

    def probed(self, form: Form, e: Expr, probes: Sequence[Expr] = ()) -> Curve:
        """The `curve` of a form's expression `e`, in which the probes are further constants."""
        own, rest = list(constants(form)), [*self.others(form), *probes]
        outer, plain = set(map(id, form)), [False] * len(rest)
        e = substitute(e, self.functions) if self.functions else e
        return Curve(
            e if self.known is None else e.apply("add", self.known), self.leaves,
            [*map(numbered, range(len(own))), *rest],
            [*(not factor and id(term) in outer for term, factor in own), *plain],
            [*(not factor and grows(term) for term, factor in own), *plain],
        )  # fmt: skip

    def values(self, form: Form, sample: Sample) -> Floats:
        """Of a form alone, at the sample's points."""
        own, leaves = values_of(form), self.leaves
        slots = [*map(numbered, range(len(own)))]
        curve = self._kept(form, True, lambda: Curve(expression(form, leaves), leaves, slots))
        return curve.slopes(sample, own)[0]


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

    def covariance(self) -> Floats:
        count = text(self.start).count(FREE)
        found = self.estimate.covariance()[:count, :count]
        return np.nan_to_num(found, posinf=math.exp(300), neginf=0)
