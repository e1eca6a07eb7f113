"""The rates and the energy of a field program, for batches of states and of constants.

Fields are (field, lane, window, mode), and objects (variable, lane, window, object).
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array, Device
from discover.evaluators.fields.model import MASS, WIDTH, FieldModel
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr, derivative, evaluate
from discover.grammar.modules import fields as grammar
from discover.grammar.modules.couplings import MAPS
from discover.grammar.program import Term

_OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv,
    "pow": operator.pow,
}  # fmt: skip
_LEAVES = tuple(Expr("state", label=place) for place in range(3))


def _value(e: Expr, leaves: Sequence[Array], xp: Any) -> Array:
    if not e.args:
        return e.label if e.op == "number" else leaves[e.label]
    args = [_value(arg, leaves, xp) for arg in e.args]
    if e.op == "ipow":
        return math.prod([args[0]] * e.label)
    return _OPERATORS[e.op](*args) if e.op in _OPERATORS else getattr(xp, e.op)(*args)


class _Moment:
    """One batch of states, with what several terms need of it, and the rates so far."""

    def __init__(self, law: "FieldDynamics", fields: Array, objects: Array) -> None:
        self.law, self.fields, self.objects = law, fields, objects
        self.gradients: dict[int, Array] = defaultdict(float)
        self._sites: dict[int, Array] = {}
        self._waves: Array = None

    def sites(self, field: int) -> Array:
        if field not in self._sites:
            self._sites[field] = self.law.space.to_sites(self.fields[field], self.law.device)
        return self._sites[field]

    @property
    def waves(self) -> Array:
        """(lane, window, object, mode): exp(i k x) at each object."""
        if self._waves is None:
            law, xp, self._waves = self.law, self.law.xp, 1.0
            for axis, orders in enumerate(law.space.orders):
                x = self.objects[law.model.located[axis]] - law.space.origin[axis]
                first = xp.exp(x * (2j * math.pi / law.space.lengths[axis]))[..., None]
                powers = xp.cumprod(first * law.ones[: np.abs(orders).max() + 1], -1)
                powers = powers * first.conj()
                if orders.min() < 0:
                    powers = xp.concatenate([powers, powers.conj()], -1)
                places = np.where(orders < 0, powers.shape[-1] // 2 - orders, orders)
                self._waves = powers[..., places] * self._waves if axis else powers[..., places]
        return self._waves

    def gather(self, modes: Array) -> Array:
        """The smoothed field at each object."""
        return (self.waves @ (modes * self.law.gathering)[..., None])[..., 0].real

    def deposit(self, amounts: Array) -> Array:
        """The modes of each object's amount, spread by the kernel."""
        amounts = (amounts + 0j * self.objects[0])[..., None, :]
        return (amounts @ self.waves)[..., 0, :].conj() * self.law.depositing


class FieldDynamics:
    def __init__(
        self, model: FieldModel, values: Mapping[str, Floats | float], context: Sequence[Floats],
        objects: int, device: Device,
    ) -> None:  # fmt: skip
        """`values` hold a number for each lane, and `context` is (window, 1 or object)."""
        self.model, self.space, self.device = model, model.scene.space, device
        self.xp, self._context, self._count, put = device.xp, context, objects, device.put
        self._values = {key: np.reshape(value, (-1, 1, 1)) for key, value in values.items()}
        space, slopes = self.space, self.space.slopes(model.stencil)
        self._slopes, self._k = put(1j * slopes), put(1j * space.k)
        self._squares, self._weight = put((slopes**2).sum(axis=0)), put(space.weight)
        self.ones = put(np.ones(max(space.grid) + 1) + 0j)
        if model.kernel:
            square = (space.k**2).sum(axis=0)
            kernel = np.exp(-square * self._values[WIDTH] ** 2 / 2)
            self.gathering, self.depositing = put(kernel * space.weight), put(kernel / space.volume)
            self._green = put((square > 0) / np.where(square > 0, square, 1))
        charges, masses = self._groups()
        self._masses, self._mass = put(masses), put(self._values.get(MASS, 1.0))
        self._strength = {
            (term, part): self._strengths(term, part, charges)
            for term in model.law
            for part in model.parts(term)
        }
        self._inner = {k: put(self._values[k]) for t in model.law for k in model.inner(t)}
        self._patterns = {t: put(space.wave(t.site[2])) for t in model.by["antenna"]}
        self._links, self._stiffness = model.links(), defaultdict[int, Array](float)
        for term in (term for term in model.law if term.module in grammar.QUADRATIC):
            power = self._squares ** grammar.QUADRATIC[term.module]
            self._stiffness[term.site[0]] = self._stiffness[term.site[0]] + self._k_of(term) * power
        places = np.arange(objects)
        apart = np.abs(places - places[:, None])
        self._paired = put(1.0 * (apart > 0)), put(1.0 * (apart == 1))
        self._self = put(np.eye(objects))

    def _groups(self) -> tuple[Floats, Floats]:
        """Each object's strength in couplings, and its mass, against those of the ungrouped."""
        model, places = self.model, np.arange(self._count)
        charges, masses = np.ones((1, 1, self._count)), np.ones((1, 1, self._count))
        for member, group in model.groups.items():
            charges = np.where(places == member, self._values[f"group({group})/charge"], charges)
            if Term("heavy", (group,)) in model.by["heavy"]:
                masses = np.where(places == member, self._values[f"heavy({group})/mass"], masses)
        for term in model.by["absent"]:
            charges = charges * (places != term.site[0])
        for term in model.by["inertia"]:
            masses = masses * self._context[term.site[0]]
        return charges, masses

    def _strengths(self, term: Term, part: str, charges: Floats) -> tuple[Array, Array]:
        """A coefficient with its factors: the part that is common, and that of each object."""
        model, keys = self.model, self.model.keys(term, part)
        common = self._values[keys[0]]
        own = charges if term.module in grammar.COUPLINGS else np.ones((1, 1, 1))
        if (context := model.each(term)) is not None:
            known, now = model.setting.conditions[context], self._context[context]
            if not np.isin(now, known).all():
                name = model.scene.context[context].symbol
                raise DiscoverError(f"the law has a strength only for the values of {name} it saw")
            pairs = zip(keys, known, strict=True)
            common = np.sum([self._values[key] * (now == value) for key, value in pairs], axis=0)
        for context, way in model.factors(term):
            factor = evaluate(MAPS[way](_LEAVES[0]), {_LEAVES[0]: self._context[context]})
            if model.scene.context[context].shape:
                own = own * factor
            else:
                common = common * factor
        return self.device.put(common), self.device.put(own)

    def _k_of(self, term: Term, part: str = "k") -> Array:
        return self._strength[term, part][0]

    def _each(self, term: Term) -> Array:
        """The coefficient for each object."""
        common, own = self._strength[term, "k"]
        return common * own

    def _local(self, now: _Moment, term: Term, by: int | None = None) -> Array:
        """An energy density on the sites, or its derivative by one of its fields."""
        leaves = [now.sites(field) for field in term.site]
        for key in self.model.inner(term):
            leaves.append(self._inner[key].reshape(-1, *[1] * (1 + len(self.space.grid))))
        e = grammar.DENSITIES[term.module][1](*_LEAVES[: len(leaves)])
        return _value(e if by is None else derivative(e, _LEAVES[by]), leaves, self.xp)

    def _pairs(self, now: _Moment, term: Term, slope: bool) -> tuple[Array, dict[int, Array]]:
        """(lane, window, i, j): a pair's energy, or its slope by r², and the pair's separations."""
        apart = {
            x: now.objects[x][..., None] - now.objects[x][..., None, :] for x in self.model.velocity
        }
        leaves = [sum(d * d for d in apart.values()) + self._self]
        leaves += [self._inner[key][..., None] for key in self.model.inner(term)]
        e = grammar.PAIRS[term.module][1](*_LEAVES[: len(leaves)])
        common, own = self._strength[term, "k"]
        strength = (common * own)[..., None] * own[..., None, :] * self._paired[term.site[0]]
        return strength * _value(derivative(e, _LEAVES[0]) if slope else e, leaves, self.xp), apart

    def rates(
        self, fields: Array, objects: Array, time: Array, inputs: Sequence[Array]
    ) -> tuple[Array, Array]:
        now, model = _Moment(self, fields, objects), self.model
        flow, motion = self.xp.zeros_like(fields), self.xp.zeros_like(objects)
        for field, stiffness in self._stiffness.items():
            now.gradients[field] = stiffness * fields[field]
        for term in model.law:
            if term.module in grammar.DENSITIES:
                for place, field in enumerate(term.site):
                    slope = self.space.to_modes(self._local(now, term, place), self.device)
                    now.gradients[field] = now.gradients[field] + self._k_of(term) * slope
            elif term.module == "potential":
                source = now.deposit(self._each(term))
                now.gradients[term.site[0]] = now.gradients[term.site[0]] + source
        for to, source, sign, axis in self._links:
            link = sign if axis is None else sign * self._slopes[axis]
            flow[to] += link * now.gradients[source]
        for position, velocity in model.velocity.items():
            motion[position] += objects[velocity]
        for term in model.law:
            self._on_objects(now, term, inputs, flow, motion)
            if (rate := self._on_field(now, term, time, inputs)) is not None:
                flow[term.site[0]] += rate
        return flow, motion

    def _on_objects(
        self, now: _Moment, term: Term, inputs: Sequence[Array], flow: Array, motion: Array
    ) -> None:
        objects, site, velocity = now.objects, term.site, self.model.velocity
        match term.module:
            case "electric":  # one coefficient gives the force and the current, so no work is lost
                force = now.gather(now.gradients[site[1]] + 0 * now.fields[site[1]])
                motion[site[0]] += self._each(term) * force / (self._mass * self._masses)
                flow[site[1]] -= now.deposit(self._each(term) * objects[site[0]])
            case "magnetic" | "rotation":
                turn = self._each(term) / self._masses
                if site[2:]:
                    slope = self._k[site[3] - 1] if site[3] else 1
                    turn = turn * now.gather(slope * now.fields[site[2]])
                motion[site[0]] += turn * objects[site[1]]
                motion[site[1]] -= turn * objects[site[0]]
            case "potential" | "poisson":
                if site:
                    modes, pull = now.fields[site[0]], self._each(term) / self._mass
                else:
                    modes = now.deposit(self._strength[term, "k"][1]) * self._green
                    pull = self._each(term)
                for axis, x in self.model.located.items():
                    motion[velocity[x]] -= pull / self._masses * now.gather(self._k[axis] * modes)
            case "trap" | "slope":
                pull = objects[site[0]] if term.module == "trap" else 1
                motion[velocity[site[0]]] -= self._each(term) * pull
            case "friction":
                motion[site[0]] -= self._each(term) * objects[site[0]]
            case "push" | "gain":
                source = inputs[site[1]] if term.module == "push" else objects[site[1]]
                motion[site[0]] += self._each(term) * source
            case name if name in grammar.PAIRS:
                slope, apart = self._pairs(now, term, slope=True)
                for x, distance in apart.items():
                    motion[velocity[x]] -= 2 * (slope * distance).sum(-1) / self._masses

    def _on_field(self, now: _Moment, term: Term, time: Array, inputs: Sequence[Array]) -> Array:
        fields, site, space = now.fields, term.site, self.space
        match term.module:
            case "damping":
                shape = -fields[site[0]]
            case "diffusion":
                shape = -self._squares * fields[site[0]]
            case "drag":
                shape = -space.to_modes(now.sites(site[0]) * abs(now.sites(site[0])), self.device)
            case "forcing":
                shape = inputs[site[1]]
            case "linear":
                half, odd = divmod(site[2], 2)
                shape = (-self._squares) ** half * self._slopes[site[3]] ** odd * fields[site[1]]
            case "transport":
                slope = space.to_sites(self._slopes[site[3]] * fields[site[2]], self.device)
                shape = space.to_modes(now.sites(site[1]) * slope, self.device)
            case "reaction":
                product = math.prod(now.sites(f - 1) for f in site[1:] if f) + 0 * now.sites(0)
                shape = space.to_modes(product, self.device)
            case "antenna":
                return self._antenna(term, time, inputs)
            case _:
                return None
        return self._k_of(term) * shape

    def _antenna(self, term: Term, time: Array, inputs: Sequence[Array]) -> Array:
        waves = [[*inputs, 1.0, None][term.site[1]]]
        if waves[0] is None:
            phase = self._inner[f"{term}/omega"] * time
            waves = [self.xp.cos(phase), self.xp.sin(phase)]
        return sum(
            self._k_of(term, part) * waves["lag" in part] * self._patterns[term][int("sin" in part)]
            for part in self.model.parts(term)
        )

    def energy(self, fields: Array, objects: Array) -> Array:
        """(lane, window)."""
        now, model, volume = _Moment(self, fields, objects), self.model, self.space.volume
        total = sum(
            volume / 2 * (self._weight * stiffness * abs(fields[field]) ** 2).sum(-1)
            for field, stiffness in self._stiffness.items()
        )
        moving = (v for v in range(len(objects)) if v not in model.velocity)
        own = sum(objects[v] ** 2 / 2 for v in moving) * self._masses + 0 * objects.sum(0)
        for term in model.law:
            if term.module in grammar.DENSITIES:
                density = self._local(now, term)
                mean = density.reshape(*density.shape[:2], -1).mean(-1)
                total = total + volume * self._k_of(term)[..., 0] * mean
            elif term.module in grammar.PAIRS:
                own = own + self._pairs(now, term, slope=False)[0].sum(-1) / 2
            elif term.module == "poisson":
                modes = now.deposit(self._strength[term, "k"][1]) * self._green
                own = own + self._each(term) * now.gather(modes) / 2
            elif term.module == "potential":
                own = own + self._each(term) * now.gather(fields[term.site[0]]) / self._mass
            elif term.module in ("trap", "slope"):
                x = objects[term.site[0]]
                own = own + self._each(term) * self._masses * (
                    x * x / 2 if term.module == "trap" else x
                )
        return total + (self._mass * own).sum(-1)
