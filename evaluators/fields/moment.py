"""The values of the leaves of field expressions, for batches of states and of constants.

Arrays are (lane, window, entry), where an entry is a point of the grid, an object or a pair.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array, Device
from discover.evaluators.fields.space import Space
from discover.evaluators.fields.survey import Geometry
from discover.grammar.expr import ZERO, Expr, evaluate, functions_of
from discover.grammar.fields.calculus import ON_SITES, WIDTH, Flow, Places, flows, jet
from discover.grammar.fields.system import End

_IN_MODES = (*ON_SITES, "potential", "deposit")
_GIVEN = ("object", "input", "push", "time")
_ARITHMETIC = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv,
    "ipow": lambda a, n: math.prod([a] * (n - 1), start=a),
    "pow": lambda a, n: ((a + abs(a)) / 2 + 1e-150) ** n,  # noise may take a density below zero
    "max": lambda a, b: (a + b + abs(a - b)) / 2,
}  # fmt: skip
Ends = Mapping[tuple[int, int], End]
"""By axis and side."""


def face(field: Expr, axis: int, side: int) -> Expr:
    """The outermost sites of a field, where they are an input."""
    return Expr("face", label=(field, axis, side))


class Fixed(dict[Expr, Array]):
    """The leaves that stay as they are throughout a run, each worked out when first asked for."""

    def __init__(
        self, geometry: Geometry, values: Mapping[str, Floats | float],
        context: Mapping[Expr, Floats], count: int, device: Device,
    ) -> None:  # fmt: skip
        """`values` hold a number for each lane, and `context` is (window, 1 or object)."""
        super().__init__({leaf: device.put(each[None]) for leaf, each in context.items()})
        self.geometry, self.constants, self.count, self.device = geometry, values, count, device
        self.functions: dict[str, Any] = functions_of(device.xp) | _ARITHMETIC
        log, root = device.xp.log, device.xp.sqrt
        self.functions["log"] = lambda a: log(abs(a) + 1e-150)
        self.functions["sqrt"] = lambda a: root((a + abs(a)) / 2 + 1e-300)
        self._plans: dict[Any, Any] = {}

    def __missing__(self, leaf: Expr) -> Array:
        space = self.geometry.plain
        found: Any
        match leaf.op:
            case "coefficient":
                return self.setdefault(leaf, evaluate(leaf.label, self, self.functions))
            case "constant":
                found = np.reshape(self.constants[leaf.label], (-1, 1, 1)) * 1.0
            case "position":
                axis = space.letters.index(leaf.label)
                grid, least = space.bases[axis].grid, 1e-9 * space.bases[axis].length
                grid = np.where(np.abs(grid) < least, least, grid)  # a radius may divide
                found = space.spread(axis, grid, space.grid)[None, None]
            case "alias":
                return self.setdefault(leaf, evaluate(leaf.label[0], self, self.functions))
            case "among":
                found = 1.0 * np.isin(np.arange(self.count), leaf.label)
            case "same":
                found = np.eye(self.count).ravel()
            case "partners":
                apart = np.abs(np.arange(self.count) - np.arange(self.count)[:, None])
                found = 1.0 * ((apart == 1) if leaf.label else (apart > 0))
            case "blank":
                found = np.zeros((1, 1, leaf.label))
            case "green":
                square = (space.k**2).sum(axis=0)
                found = -1.0 * (square > 0) / np.where(square > 0, square, 1)
            case "gathering" | "depositing":
                width = np.reshape(self.constants[WIDTH.label], (-1, 1, 1))
                found = np.exp(-(space.k**2).sum(axis=0) * width**2 / 2)
                found = found * (space.weight if leaf.op == "gathering" else 1 / space.volume)
                for letter in leaf.label or "":
                    found = found * 1j * space.k[space.letters.index(letter)]
            case _:
                raise KeyError(leaf)
        return self.setdefault(leaf, self.device.put(found))

    def plan(self, parts: tuple[Flow, ...], space: Space | None) -> "Plan":
        if (key := (id(parts), space)) not in self._plans:
            self._plans[key] = parts, Plan(self, parts, space)
        plan: Plan = self._plans[key][1]
        return plan


class Plan:
    """Flows, gathered so that each derivative takes one transform, and what is in modes none."""

    def __init__(self, fixed: Fixed, parts: Sequence[Flow], space: Space | None) -> None:
        self.weights: dict[Expr, Array] = defaultdict(float)
        self.sums: dict[str, Expr] = defaultdict(lambda: ZERO)
        for flow in parts:
            coefficient = Expr("coefficient", label=flow.coefficient)
            if space and not space.intervals and flow.local.op in _IN_MODES:
                weight = fixed[coefficient] * space.symbol(flow.axes, fixed.device)
                self.weights[flow.local] = self.weights[flow.local] + weight
            else:
                self.sums[flow.axes] += coefficient * flow.local


class Moment(dict[Expr, Array]):
    """One batch of states. `spectra` hold the fields' modes, and `known` all else that moves."""

    def __init__(
        self, fixed: Fixed, spectra: Mapping[Expr, Array], known: Mapping[Expr, Array],
        ends: Mapping[Expr, Ends],
    ) -> None:  # fmt: skip
        super().__init__(known)
        self.fixed, self.spectra, self.ends = fixed, dict(spectra), ends
        self.device, self.geometry = fixed.device, fixed.geometry
        self._extended: dict[Expr, Array] = {}
        self._waves: dict[Places, Array] = {}

    def under(self, fixed: Fixed) -> "Moment":
        """The same states under other constants, with all that does not depend on those."""
        kept = {x: v for x, v in self.items() if x.op in _GIVEN or jet(x)[0].op in ON_SITES}
        other = Moment(fixed, {x: v for x, v in self.spectra.items() if x.op in ON_SITES}, kept, {})
        other._waves = self._waves
        return other

    def value(self, e: Expr) -> Array:
        return evaluate(e, self, self.fixed.functions)

    def full(self, e: Expr, entries: int) -> Array:
        """The same, as an array with all of its entries."""
        found = self.value(e)
        whole = np.ndim(found) == 3 and found.shape[-1] == entries
        return found if whole else found + self.fixed[Expr("blank", label=entries)]

    def __missing__(self, leaf: Expr) -> Array:
        count = self.fixed.count
        match leaf.op:
            case "slope" if leaf.label[0].op in ON_SITES:
                found = self._on_grid(*leaf.label)
            case "field" | "forcing":
                found = self._on_grid(leaf, "")
            case "slope" | "potential" | "deposit":
                space = self.geometry.plain
                found = space.to_sites(self.modes(flows(leaf), space), "", self.device)
            case "alias":
                found = self.value(leaf.label[0])
            case "gather":
                field, places, axes = leaf.label
                modes = self.modes(flows(field), self.geometry.plain)
                modes = modes * self.fixed[Expr("gathering", label=axes)] + 0j
                found = (self.waves(places) @ modes[..., None])[..., 0].real
            case "own" | "other":
                places = np.arange(count**2)
                found = self.full(leaf.label[0], count)
                found = found[..., places // count if leaf.op == "own" else places % count]
            case "pairs":
                each = self.full(leaf.label[0], count**2)
                partners = self.fixed[Expr("partners", label=leaf.label[1])]
                found = (each.reshape(*each.shape[:-1], count, count) * partners).sum(-1)
            case _:
                return self.fixed[leaf]
        self[leaf] = found
        return found

    def _on_grid(self, field: Expr, axes: str) -> Array:
        return self.geometry[field].to_sites(self.extended(field), axes, self.device)

    def extended(self, field: Expr) -> Array:
        """A field's modes, with what is given at its ends unless that is all zero."""
        if field not in self.ends:
            return self.spectra[field]
        if field not in self._extended:
            given = {
                place: (
                    self[face(field, *place)] if end.value is None else self.full(end.value, 1),
                    None if end.gain == ZERO else self.full(end.gain, 1),
                )
                for place, end in self.ends[field].items()
            }
            space = self.geometry[field]
            self._extended[field] = space.extended(self.spectra[field], given, self.device)
        return self._extended[field]

    def waves(self, places: Places) -> Array:
        """(lane, window, object, mode): exp(i k x) at each object."""
        if places not in self._waves:
            space, xp, found = self.geometry.plain, self.device.xp, None
            for axis, ring in space.rings:
                x = self[dict(places)[space.letters[axis]]] - ring.start
                first, most = xp.exp(x * (2j * math.pi / ring.length))[..., None], ring.orders.max()
                powers = xp.cumprod(first + self.fixed[Expr("blank", label=int(most) + 1)], -1)
                powers = powers * first.conj()
                if not ring.half:
                    powers = xp.concatenate([powers, powers.conj()], -1)
                own = powers[..., np.where(ring.orders < 0, most + 1 - ring.orders, ring.orders)]
                if found is not None:
                    own = (found[..., None] * own[..., None, :]).reshape(*own.shape[:-1], -1)
                found = own
            self._waves[places] = found
        return self._waves[places]

    def _spectrum(self, leaf: Expr) -> Array:
        if leaf not in self.spectra and leaf.op == "potential":
            source = self.modes(flows(leaf.label[0]), self.geometry.plain)
            self.spectra[leaf] = source * self.fixed[Expr("green")]
        elif leaf not in self.spectra:
            amounts = (self.full(leaf.label[0], self.fixed.count) + 0j)[..., None, :]
            spread = (amounts @ self.waves(leaf.label[1]))[..., 0, :].conj()
            self.spectra[leaf] = spread * self.fixed[Expr("depositing")]
        return self.spectra[leaf]

    @cached_property
    def _points(self) -> int:
        return math.prod(self.geometry.plain.grid)

    def modes(self, parts: tuple[Flow, ...], space: Space) -> Array:
        """Of a sum of flows."""
        plan, total = self.fixed.plan(parts, space), 0.0
        for leaf, weight in plan.weights.items():
            total = total + weight * self._spectrum(leaf)
        for axes, local in plan.sums.items():
            total = total + space.to_modes(self.full(local, self._points), axes, self.device)
        return total

    def of_objects(self, parts: tuple[Flow, ...]) -> Array:
        return self.value(self.fixed.plan(parts, None).sums[""])
