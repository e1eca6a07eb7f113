"""The unstructured control: a neural vector field in place of the selected program's law.

It keeps the program's states, inputs and sensors, and has no energy, port or term. It is trained
on state estimates; the filter then refines and scores it exactly as it does any program.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from discover.audit.network import Network, Transitions, train, weight_count
from discover.evaluators.dataset import Dataset, Floats, Ints
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import scored_pieces
from discover.evaluators.series.bank import MOST_STATES
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import fit
from discover.evaluators.series.rows import Rows
from discover.grammar.constants import Constant, Support
from discover.grammar.expr import ONE, TIME, ZERO, Expr, derivative, evaluate
from discover.grammar.model import Model
from discover.grammar.operators import tanh
from discover.grammar.variables import input_of

_WEIGHTS_PER_CONSTANT = 4
_HIDDEN = (3, 8)
_JITTER = 0.03
"""Process noise over one time scale, in sizes of a state, that lets the data lead the filter."""
_PAIRS = 600
_LONGEST_STEP = 3.0
_WORK = 4e5
_ROWS = (240, 2400)


def _driven(equations: Model) -> list[int]:
    """The states whose rate is a law, and not a definition such as x' = v."""
    copies = {lag.state for lag in equations.dynamics.lags}
    copies |= {own.state for own in equations.hidden if own.repeats is not None}
    pairs = enumerate(zip(equations.states, equations.rates, strict=True))
    return [i for i, (state, rate) in pairs if rate.op != "state" and state not in copies] or [0]


def _waves(e: Expr) -> Iterator[Expr]:
    """The periodic drives that a rate holds. The control is told all that the program knows."""
    leaves = set(e.leaves())
    if e.op in ("sin", "cos") and TIME in leaves and all(x.op != "state" for x in leaves):
        yield e
    elif TIME in leaves:
        for arg in e.args:
            yield from _waves(arg)


def _features(equations: Model) -> list[Expr]:
    inputs = map(input_of, range(len(equations.dynamics.between)))
    waves = dict.fromkeys(wave for rate in equations.rates for wave in _waves(rate))
    return [*(x.leaf for x in (*equations.states, *inputs)), *waves]


def capacity(equations: Model) -> tuple[int, int]:
    """The hidden units and the weights of the smallest network that matches a program.

    One weight for each constant would be a straw man: a weight says much less than a term does.
    """
    features, outputs = len(_features(equations)), len(_driven(equations))
    wanted = _WEIGHTS_PER_CONSTANT * len(equations.constants)
    sizes = [(h, weight_count(features, h, outputs)) for h in range(_HIDDEN[0], _HIDDEN[1] + 1)]
    return next((size for size in sizes if size[1] >= wanted), sizes[-1])


def is_too_wide(equations: Model) -> bool:
    """Every unit of a network would tie all the states together in one filter."""
    return len(equations.observe) > MOST_STATES / 2 and len(equations.states) > MOST_STATES


def affordable(dataset: Dataset, rows: Rows, equations: Model) -> Rows:
    """`rows`, or excerpts of the same data if the control would take too long on them."""
    weights, states = capacity(equations)[1], len(equations.states)
    limit = int(np.clip(_WORK / (weights / 15 * (weights + states**3 / 2)), *_ROWS))
    if len(rows.times) <= limit:
        return rows
    fewer = scored_pieces(dataset, rows.protocol, limit)
    return excerpts if fewer and (excerpts := Rows(rows.protocol, fewer)).count else rows


def _visited(selected: Scored, rows: Rows, jitter: Sequence[Expr]) -> Floats:
    """(row, feature), from a filter that trusts the program's law only loosely."""
    equations, values = selected.equations, selected.fit.values
    diffusion = tuple(a + b for a, b in zip(equations.dynamics.diffusion, jitter, strict=True))
    seen = KalmanFilter(equations.moving(diffusion=diffusion), rows).predict(values)
    if seen.failed_at is not None:
        seen = KalmanFilter(equations, rows).predict(values)
    leaves = equations.along(values, rows.times, seen.states, rows.inputs)
    return np.column_stack([evaluate(feature, leaves) for feature in _features(equations)])


def _pairs(rows: Rows, table: Floats) -> Ints:
    """Rows whose state is estimated, and soon followed by another such row."""
    first = np.concatenate([np.arange(scored, end - 1) for _, scored, end in rows.segments])
    steps = (rows.times[first + 1] - rows.times[first]) / rows.protocol.scales.time
    finite = np.asarray(np.isfinite(table).all(axis=1))
    first = first[(steps > 0) & (steps <= _LONGEST_STEP) & finite[first] & finite[first + 1]]
    return np.sort(np.random.default_rng(0).permutation(first)[:_PAIRS])


def _constant(name: str, domain: Support, size: float, centre: float, start: float) -> Constant:
    return Constant(
        f"control/{name}", name, 0, "of the network", domain, size, (), centre, (start,)
    )


def _layer(
    name: str, sources: Sequence[Expr], matrix: Floats, centres: Floats
) -> tuple[list[Expr], list[Constant]]:
    weights = [
        [
            _constant(f"{name}{i}_{j}", Support.REAL, 1.0, centre, weight - centre)
            for i, (weight, centre) in enumerate(zip(*column, strict=True))
        ]
        for j, column in enumerate(zip(matrix.T.tolist(), centres.T.tolist(), strict=True))
    ]
    sums = [sum((w.leaf * x for w, x in zip(own, sources, strict=True)), ZERO) for own in weights]
    return sums, [w for own in weights for w in own]


def _lowered(
    equations: Model, network: Network, z: Sequence[Expr], sizes: Floats, time: float
) -> Model:
    hidden, inner = _layer("inner", [*z, ONE], network.inner, network.anchor)
    outputs, outer = _layer(
        "outer", [*z, ONE, *map(tanh, hidden)], network.outer, 0 * network.outer
    )
    rates, diffusion, jitters = list(equations.rates), [ZERO] * len(equations.rates), []
    for i, output in zip(_driven(equations), outputs, strict=True):
        jitters.append(_constant(f"jitter{i}", Support.NOISE, _JITTER, 0.0, 0.0))
        rates[i] = output * float(sizes[i] / time)
        diffusion[i] = jitters[-1].leaf ** 2 * float(sizes[i] ** 2 / time)
    moved = equations.moving(rates=tuple(rates), diffusion=tuple(diffusion), coupled=())
    moved = replace(moved, family="rates", energy=ZERO, flows=(), statement=())
    used = moved.leaves
    kept = [constant for constant in equations.constants if constant.leaf in used]
    return replace(moved, constants=(*kept, *inner, *outer, *jitters))


def fit_control(
    selected: Scored,
    rows: Rows,
    wanted: Callable[[], bool] = lambda: True,
) -> Scored | None:
    """The control for a program, charged that program's code length. None if it cannot be fitted.

    Its weights pay through the evidence, as any constant does. The fit is never raced against the
    program's score, because a network often crawls for a while before it overtakes.
    """
    equations, time = selected.equations, rows.protocol.scales.time
    if is_too_wide(equations):
        return None
    # The network is trained with a delayed signal as one more input.
    count, driven = len(equations.states) - len(equations.dynamics.lags), _driven(equations)
    typical = rows.sizes(equations)[: len(equations.states)]
    jitter = [ONE * float((i in driven) * (_JITTER * s) ** 2 / time) for i, s in enumerate(typical)]
    with np.errstate(all="ignore"):
        table = _visited(selected, rows, jitter)
    if not len(first := _pairs(rows, table)):
        return None
    centres, sizes = table[first].mean(axis=0), table[first].std(axis=0)
    sizes[:count] = np.maximum(sizes[:count], 0.1 * typical[:count])
    # An input that never moves says nothing, and must not enter by its arbitrary unit.
    keep = np.flatnonzero((sizes > 1e-9 * np.abs(centres)) | (np.arange(len(sizes)) < count))
    features = [_features(equations)[i] for i in keep]
    centres, sizes = centres[keep], sizes[keep]
    standard = (table[:, keep] - centres) / sizes
    known = np.zeros((len(features) + 1, count))
    for i in set(range(count)).difference(driven):
        rate, middle = equations.rates[i], dict(zip(features, centres, strict=True))
        slopes = [evaluate(derivative(rate, x), {}) for x in features] * sizes
        known[:, i] = (
            np.append(slopes, evaluate(rate, defaultdict(float, middle))) * time / sizes[i]
        )
    steps = (rows.times[first + 1] - rows.times[first]) / time
    data = Transitions(
        standard[first],
        standard[first + 1],
        steps,
        np.array(driven),
        known,
        bool(equations.dynamics.step),
    )
    z = [(x - float(c)) * float(1 / s) for x, c, s in zip(features, centres, sizes, strict=True)]
    control = _lowered(equations, train(data, capacity(equations)[0]), z, sizes, time)
    result = fit(KalmanFilter(control, rows), [selected.fit.values], wanted=wanted)
    if not math.isfinite(result.data_nats):
        return None
    return replace(selected, equations=control, fit=result)
