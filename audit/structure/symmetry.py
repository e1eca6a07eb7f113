"""The continuous symmetries of the selected law, and the quantities that Noether ties to them.

A generator ξ(z) = A z + b is a symmetry if its bracket with the flow vanishes: J(z) ξ = A f(z).
That is linear in A and b. A acts alike on positions and on their velocities.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import expm, null_space

from discover.audit.alarms.alarm import Case
from discover.audit.alarms.motion import visited
from discover.audit.alarms.review_records import Symmetry
from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import Piece
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.simulate import Simulator
from discover.grammar.expr import TIME, ZERO, Expr, derivative
from discover.grammar.model import table
from discover.grammar.program import Role
from discover.grammar.variables import input_of, value_of, velocity_of

_EXACT = 1e-7
"""Whether two constants are equal is for the score to say, so only exact symmetries count."""
_MOST_VARIABLES = 6
_POINTS, _WINDOWS = 120, 12
_AMOUNT = 0.4


@dataclass(frozen=True, eq=False)
class _Generator:
    name: str
    matrix: Floats
    """(state, state + 1): A beside b."""

    def moved(self, states: Floats, amount: float) -> Floats:
        group = expm(amount * np.vstack([self.matrix, np.zeros(self.matrix.shape[1])]))
        return np.asarray(states @ group[:-1, :-1].T + group[:-1, -1])


class _Analysis:
    def __init__(self, case: Case) -> None:
        self.case, self.equations = case, case.selected.equations
        self.z = [state.leaf for state in self.equations.states]
        self.sizes = case.scorer.rows.sizes(self.equations)[: len(self.z)]
        slots = case.selected.program.having(Role.POSITION, Role.LEVEL)
        self.places = [self.equations.states.index(value_of(slot)) for slot in slots]
        self.names = [case.names.variable(value_of(slot)) for slot in slots]
        seen, random = visited(case.scorer, case.selected), np.random.default_rng(0)
        rows = random.integers(np.size(seen[TIME]), size=_POINTS)
        self.leaves = {
            leaf: v[rows] if isinstance(v, np.ndarray) else v for leaf, v in seen.items()
        }
        # One orbit can have symmetries that the law lacks, so the points are scattered off it.
        self.points = table(self.z, self.leaves).T + 0.2 * self.sizes * random.standard_normal(
            (_POINTS, len(self.z))
        )
        usable = np.asarray(np.isfinite(self.at(self.equations.rates, self.points)).all(axis=1))
        self.points = np.where(usable[:, None], self.points, table(self.z, self.leaves).T)
        self.rates = self.at(self.equations.rates, self.points)
        slopes = [derivative(rate, z) for rate in self.equations.rates for z in self.z]
        self.jacobian = self.at(slopes, self.points).reshape(_POINTS, len(self.z), -1)
        self.simulator = Simulator(self.equations, case.selected.fit.values, case.scorer.protocol)

    def at(self, expressions: Sequence[Expr], states: Floats) -> Floats:
        leaves = {k: np.resize(v, len(states)) for k, v in self.leaves.items()}
        return table(expressions, {**leaves, **dict(zip(self.z, states.T, strict=True))}).T

    def lifted(self, own: Floats) -> Floats:
        """From (variable, variable + 1) to all states."""
        matrix, states = np.zeros((len(self.z), len(self.z) + 1)), self.equations.states
        matrix[np.ix_(self.places, [*self.places, -1])] = own
        for (i, a), (j, b) in itertools.product(enumerate(self.places), repeat=2):
            if {velocity_of(states[a].slot), velocity_of(states[b].slot)} <= set(states):
                matrix[a + 1, b + 1] = own[i, j]
        return matrix

    def bracket(self, own: Floats) -> Floats:
        matrix = self.lifted(own)
        field = self.points @ matrix[:, :-1].T + matrix[:, -1]
        change = (self.jacobian @ field[..., None])[..., 0] - self.rates @ matrix[:, :-1].T
        return np.asarray(change / self.sizes * self.case.scorer.protocol.scales.time).ravel()

    def generators(self) -> Iterator[_Generator]:
        """Those with a name first, each about whatever centre suits it, then any others."""
        n, sizes = len(self.places), self.sizes[self.places]
        units = sizes[:, None] / np.append(sizes, 1)
        basis = np.eye(n * (n + 1)).reshape(-1, n, n + 1)
        brackets = np.column_stack([self.bracket(each * units) for each in basis])
        if not np.isfinite(brackets).all():
            return
        shifts, one, tried = brackets[:, n :: n + 1], np.eye(n, n + 1), []
        tried += [(f"shift of {name}", basis[i * (n + 1) + n]) for i, name in enumerate(self.names)]
        tried.append(("common shift", np.eye(n + 1)[-1] * sizes.min() / units))
        for i, j in itertools.combinations(range(n), 2):
            turn = np.outer(one[j, :n], one[i]) - np.outer(one[i, :n], one[j])
            tried.append((f"rotation of {self.names[i]} and {self.names[j]}", turn / units))
        tried.append(("scaling", one))
        tried += [(f"scaling of {name}", one * one[i]) for i, name in enumerate(self.names)]
        found = np.empty((0, len(basis)))
        for name, own in tried:
            own = own.copy()
            if own[:, :n].any():
                own[:, n] = np.linalg.lstsq(shifts, -brackets @ own.ravel(), rcond=1e-9)[0]
            new = np.linalg.matrix_rank(np.vstack([found, own.ravel()]), 1e-6) > len(found)
            if new and np.abs(brackets @ own.ravel()).max() < _EXACT:
                found = np.vstack([found, own.ravel()])
                yield _Generator(name, self.lifted(own * units))
        for own in null_space(np.vstack([brackets, found]), _EXACT).T:
            own = np.where(np.abs(own) > 1e-6, own, 0).reshape(n, -1) * units
            yield _Generator("linear map", self.lifted(own / np.abs(own).max()))

    def field(self, generator: _Generator) -> list[Expr]:
        rows = np.where(
            np.abs(generator.matrix) > 1e-9 * self.sizes[:, None] / np.append(self.sizes, 1),
            generator.matrix,
            0,
        )
        return [
            sum((float(f"{a:.5g}") * z for a, z in zip(row, self.z, strict=False)), ZERO)
            + float(f"{row[-1]:.5g}")
            for row in rows
        ]

    def flowed(self, states: Floats, start: float, span: float) -> Floats:
        piece = self.case.scorer.rows.pieces[0].take(np.zeros(2, dtype=np.int64))
        piece = replace(piece, times=piece.times + np.array([start, start + span]))
        return self.simulator.run([piece] * len(states), states).states[1::2, : len(self.z)]

    def residuals(self, generator: _Generator, other: _Generator) -> tuple[float, float]:
        """Of equivariance, and of two routes from one observer through a second to a third."""
        moved = generator.moved(self.points, _AMOUNT)
        carried = generator.moved(self.rates, _AMOUNT) - generator.moved(0 * self.rates, _AMOUNT)
        apart = (self.at(self.equations.rates, moved) - carried) / self.sizes
        size = np.linalg.norm(self.rates / self.sizes) + 1e-300
        start, half = self.points[:8], self.case.scorer.protocol.scales.time / 2
        direct = self.flowed(other.moved(generator.moved(start, _AMOUNT), _AMOUNT), 0, 2 * half)
        halfway = generator.moved(self.flowed(start, 0, half), _AMOUNT)
        around = other.moved(self.flowed(halfway, half, half), _AMOUNT)
        misses = np.nan_to_num((direct - around) / self.sizes)
        return float(np.linalg.norm(np.nan_to_num(apart)) / size), float(
            np.sqrt(np.mean(misses**2))
        )

    def paired(self, generator: _Generator) -> float | None:
        """The loss a value on the data as another observer would record them, less on the data."""
        rows, sensed = self.case.scorer.rows, list(self.equations.sensed)
        own = generator.matrix[np.ix_(sensed, [*sensed, -1])]
        closed = np.count_nonzero(generator.matrix[sensed]) == np.count_nonzero(own)
        if not (closed and np.allclose(own[:, :-1], -own[:, :-1].T)) or self.equations.indirect:
            return None
        seen = [
            replace(p, values=_Generator("", own).moved(p.values, _AMOUNT)) for p in rows.pieces
        ]
        losses = []
        for each in (rows, Rows(rows.protocol, seen)):
            found = filter_for(self.equations, each).predict(self.case.selected.fit.values)
            square, variance = found.innovations[:, 0] ** 2, found.variances[:, 0]
            losses.append(
                np.mean(square / variance + np.log(variance)) / 2
                if found.failed_at is None
                else math.nan
            )
        return float(losses[1] - losses[0]) if np.isfinite(losses).all() else None

    def drift(self, quantity: Expr) -> float | None:
        """Each stretch's state is fitted to that stretch alone, so nothing makes them agree."""
        pieces = self.case.scorer.weak_form.rows.pieces
        length = max(sum(map(len, pieces)) // _WINDOWS, 12)
        windows: list[Piece] = [
            p.take(slice(i, i + length)) for p in pieces for i in range(0, len(p) - 11, length)
        ]
        windows = [window for window in windows if window.seen.sum() >= 8][: 4 * _WINDOWS]
        runs = np.array([window.run for window in windows])
        if len(windows) - len(set(runs.tolist())) < 2:
            return None
        values = self.at([quantity], self.simulator.starts(windows)[:, : len(self.z)])[:, 0]
        apart = np.concatenate(
            [values[runs == run] - values[runs == run].mean() for run in np.unique(runs)]
        )
        size = max(np.sqrt(np.mean(values**2)), self.at([quantity], self.points).std())
        return (
            float(np.sqrt(np.mean(apart**2)) / size) if np.isfinite(apart).all() and size else None
        )

    def noether(self, symmetry: Symmetry, name: str, quantity: Expr) -> Symmetry:
        formula = self.case.names.formula(quantity)
        return replace(symmetry, conserved=name, formula=formula, drift=self.drift(quantity))


def symmetries(case: Case) -> list[Symmetry]:
    equations = case.selected.equations
    count = len(case.selected.program.having(Role.POSITION, Role.LEVEL))
    if (
        equations.family == "none"
        or not 0 < count <= _MOST_VARIABLES
        or case.scorer.language.running
    ):
        return []
    if equations.counts:  # the maps of the mean would not carry the events with them
        return []
    analysis, found = _Analysis(case), []
    generators, leaves = (
        list(analysis.generators()),
        {x for e in equations.rates for x in e.leaves()},
    )
    closed = equations.family == "H" and not equations.stochastic
    closed &= not any(leaf.op == "input" for leaf in leaves)
    if TIME not in leaves and not any(
        input_of(j).leaf in leaves for j in range(len(case.scorer.dataset.inputs))
    ):
        waiting = Symmetry("shift of time", "∂/∂t", 0.0, 0.0, None)
        found.append(analysis.noether(waiting, "energy", equations.energy) if closed else waiting)
    for generator, other in zip(generators, generators[1:] + generators[:1], strict=True):
        field = analysis.field(generator)
        parts = [
            f"({case.names.formula(field[place])}) ∂/∂{name}"
            for place, name in zip(analysis.places, analysis.names, strict=True)
            if field[place] != ZERO
        ]
        residuals = analysis.residuals(generator, other)
        found.append(
            Symmetry(generator.name, " + ".join(parts), *residuals, analysis.paired(generator))
        )
        energies = analysis.at(
            [equations.energy],
            np.vstack([analysis.points, generator.moved(analysis.points, _AMOUNT)]),
        )
        if closed and np.abs(np.subtract(*np.split(energies, 2))).max() < 1e-6 * energies.std():
            momenta = (
                derivative(equations.energy, analysis.z[p + 1]) * field[p] for p in analysis.places
            )
            name = {"rotation": "angular momentum"}.get(generator.name.split()[0], "momentum")
            found[-1] = analysis.noether(found[-1], name, sum(momenta, ZERO))
    return found
