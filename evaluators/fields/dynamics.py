"""A field program's rates, split into a linear part for each mode and a remainder.

Fields are (field, lane, window, mode), and objects (variable, lane, window, object).
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array, Device
from discover.evaluators.fields.moment import Fixed, Moment, face
from discover.evaluators.fields.space import outer
from discover.evaluators.fields.survey import Geometry
from discover.evaluators.fields.windows import NODES, Windows
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import TIME, ZERO, Expr, derivative, substitute
from discover.grammar.fields.calculus import Flow, expanded, flows, jet, slope
from discover.grammar.fields.system import End, FieldModel
from discover.grammar.operators import maximum

State = tuple[Array, Array]
"""The fields and the objects."""
_LAGRANGE = np.linalg.inv(np.vander(NODES))
_GROWING = 0.8
"""The quantile, over the sites, of a reaction's slope at which errors are taken to grow."""
_STABLE = 0.6
"""The share of a diffusivity's largest value that is stepped exactly. A half is the least that
keeps any step stable."""
_MOMENTS = 5
"""At so many rows, a coefficient that follows the time or an input is looked at."""


def _is_diffusive(axes: str) -> bool:
    return bool(axes) and all(axes.count(axis) % 2 == 0 for axis in axes)


class FieldDynamics:
    def __init__(
        self, model: FieldModel, geometry: Geometry, values: Mapping[str, Floats | float],
        windows: Windows, device: Device,
    ) -> None:  # fmt: skip
        """`values` hold a number for each lane."""
        self.model, self.geometry, self.windows, self.device = model, geometry, windows, device
        self.fixed = Fixed(geometry, values, windows.context, windows.count, device)
        self._check_conditions()
        self._ends: dict[Expr, dict[tuple[int, int], End]] = {}
        """Of the fields that have something other than zero at an end."""
        self._series = {
            x: windows.input(x, geometry.plain, model.early.get(x, 0.0))
            for x in model.contents.inputs
            if x in model.uses
        }
        for (field, axis, side), end in model.ends.items():
            place = (model.contents.axes.index(axis), side)
            if end != End(end.order):
                self._ends.setdefault(field, {})[place] = end
            if end.value is None:
                own = windows.face(model.fields.index(field), geometry[field], *place)
                self._series[face(field, *place)] = own
        self.linear: dict[tuple[int, int], Any] = defaultdict(float)
        """By the field that moves and the one that moves it, as (lane, window, mode)."""
        self._twice: dict[tuple[int, int], Array] = defaultdict(float)
        """What the linear part has of the flows that are also in the remainder."""
        self._rest = [tuple(self._split(to)) for to in range(len(model.fields))]
        self._motion = [flows(model.rates[x]) for x in model.variables]

    def _check_conditions(self) -> None:
        for term in self.model.by["each"]:
            leaf = self.model.contents.contexts[term.site[0]]
            if not np.isin(
                self.windows.context[leaf], self.model.extents.conditions[term.site[0]]
            ).all():
                raise DiscoverError(
                    f"the law has a strength only for the values of {leaf.label} it saw"
                )

    def _add(self, to: int, source: int, factor: Array, axes: str, twice: bool) -> None:
        weight = factor * self.geometry[self.model.fields[to]].symbol(axes, self.device)
        weight = weight + self.fixed[Expr("blank", label=1)]
        self.linear[to, source] = self.linear[to, source] + self.device.get(weight)
        if twice:
            self._twice[to, source] = self._twice[to, source] + weight

    def _split(self, to: int) -> Iterator[Flow]:
        fields, space = self.model.fields, self.geometry[self.model.fields[to]]
        for flow in flows(self.model.rates[fields[to]]):
            plain = flow.local in fields and self.geometry[flow.local] is space
            if plain and space.symbol(flow.axes) is not None:
                lifted = bool(flow.axes) and flow.local in self._ends
                factor = self.fixed[Expr("coefficient", label=flow.coefficient)]
                self._add(to, fields.index(flow.local), factor, flow.axes, lifted)
                if not lifted:
                    continue
            yield self._stepped(flow, "".join(space.letters[i] for i, _ in space.intervals))

    def _stepped(self, flow: Flow, bounded: str) -> Flow:
        """Between two ends, only one derivative of a flux is taken by parts."""
        if _is_diffusive(flow.axes) and flow.local.args:  # noise must not turn diffusion around
            floors = {f: maximum(f, 0) for f in self.model.extents.nonnegative}
            flow = replace(flow, local=substitute(flow.local, floors))
        outer = "".join(axis for axis in flow.axes if axis not in bounded)
        inner = [axis for axis in flow.axes if axis in bounded]
        if inner and flow.local.args:
            outer += inner.pop()
        local = expanded(slope(flow.local, "".join(inner))) if bounded else flow.local
        return Flow(flow.coefficient, outer, local)

    def _largest(self, now: Moment, to: int) -> Iterator[tuple[str, Floats]]:
        """For each even derivative of a field that its own remainder depends on, the coefficient
        that grows fastest in it or damps it most, as (lane, 1, 1)."""
        field, slopes = self.model.fields[to], defaultdict[str, Expr](lambda: ZERO)
        for flow in (flow for flow in self._rest[to] if flow.local.args):
            for leaf in dict.fromkeys(flow.local.leaves()):
                axes = "".join(sorted(flow.axes + jet(leaf)[1]))
                even = _is_diffusive(axes) and self.geometry[field].symbol(axes) is not None
                if jet(leaf)[0] == field and (even or not axes):
                    slopes[axes] += flow.coefficient * derivative(flow.local, leaf)
        for axes, e in slopes.items():
            sign = -1 if len(axes) == 4 else 1
            values = self.device.get(sign * now.full(e, math.prod(self.geometry.plain.grid)))
            if axes:
                yield axes, sign * values.max(axis=(1, 2), keepdims=True).clip(0)
            else:
                yield axes, np.quantile(values, _GROWING, axis=(1, 2), keepdims=True)

    def stiffen(self, state: State) -> None:
        """Take into the linear part the most that any diffusivity reaches in this state, and the
        slope of a reaction, whose powers may nearly cancel against the linear one."""
        varies = TIME in self.model.uses or not self.model.uses.isdisjoint(self._series)
        rows = np.linspace(0, len(self.windows.times) - 1, _MOMENTS if varies else 1)
        moments = [self.at(state, row, 0.0) for row in rows.astype(int).tolist()]
        for to in range(len(self.model.fields)):
            for own in zip(*(self._largest(now, to) for now in moments), strict=True):
                axes, each = own[0][0], np.array([most for _, most in own])
                most = _STABLE * each[np.abs(each[:, 0]).argmax()] if axes else each.mean(axis=0)
                self._add(to, to, self.device.put(most), axes, True)

    def growth(self, state: State, field: int) -> Floats:
        """(mode,): about the rate at which an error of a field can grow by itself, for lane 0."""
        space, rate = self.geometry[self.model.fields[field]], np.zeros((1, 1, 1))
        for axes, most in self._largest(self.at(state, 0, 0.0), field):
            rate = rate + most * space.symbol(axes) * (0.5 if axes else 1)
        rate = rate + np.real(self.linear.get((field, field), 0.0)) + np.zeros(space.modes)
        return np.asarray(np.nan_to_num(rate[0].mean(axis=0)).clip(0))

    @property
    def is_linear(self) -> bool:
        return not (any(self._rest) or self._motion)

    def at(self, state: State, row: int, share: float) -> Moment:
        """So far from a row to the next."""
        model, times, put = self.model, self.windows.times, self.device.put
        spectra = dict(zip(model.fields, state[0], strict=True))
        known = dict(zip(model.variables, state[1], strict=True))
        if TIME in model.uses:
            time = times[row] + (share * (times[row + 1] - times[row]) if share else 0)
            known[TIME] = put(time[None, :, None])
        for leaf, nodes in self._series.items():
            weights = share ** np.arange(len(NODES))[::-1] @ _LAGRANGE
            own = (weights @ nodes[row].reshape(len(NODES), -1)).reshape(1, *nodes.shape[2:])
            (spectra if leaf.op == "forcing" else known)[leaf] = put(own)
        return Moment(self.fixed, spectra, known, self._ends)

    def remainder(self, state: State, row: int, share: float) -> State:
        now, xp = self.at(state, row, share), self.device.xp
        flow, motion = xp.zeros_like(state[0]), xp.zeros_like(state[1])
        for to, parts in enumerate(self._rest):
            if parts:
                flow[to] = now.modes(parts, self.geometry[self.model.fields[to]])
        for (to, source), weight in self._twice.items():
            flow[to] -= weight * state[0][source]
        for to, parts in enumerate(self._motion):
            motion[to] = now.of_objects(parts)
        return flow, motion

    def rates(self, state: State, row: int = 0, share: float = 0.0) -> State:
        flow, motion = self.remainder(state, row, share)
        for (to, source), weight in self.linear.items():
            flow[to] += self.device.put(weight) * state[0][source]
        return flow, motion

    def energy(self, state: State, row: int = 0) -> Array:
        """(lane, window)."""
        now, model, total = self.at(state, row, 0.0), self.model, 0.0
        if model.fields:
            weights = outer([basis.quadrature for basis in self.geometry.plain.bases])
            total = now.full(expanded(model.density), len(weights)) @ self.device.put(weights)
        return total + now.full(model.own_energy, self.windows.count).sum(-1)
