"""What the compiled filter is given: a model as tapes, the rows, and a plan of scratch space.

All scratch space is rows of one array `w`: the tape's registers first, then the blocks of `Layout`.
"""

from typing import NamedTuple

from discover.evaluators.compiling import inner
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.lanes import load, store

NEXT_STEP, STEPS_LEFT, REACHED, STIFF, CERTAIN, STEADY, CUT, BEGAN = range(8)
"""The places in `Layout.pace`."""
NODES = 2048
"""The most steps that a delayed state may reach back."""


class Machine(NamedTuple):
    """A state-space model as tapes.

    Registers start with the states, the inputs, the time, the presence of `watched` channels, and
    for each lag a flag: 1 while it reaches back before its run, 2 before a later cut, and then 0.
    """

    setup: Ints
    rate_code: Ints
    rates: Ints
    jacobian_code: Ints
    jacobian: Ints
    diffusion: Ints
    """Registers: each state's process variance per unit time. `jacobian_code` fills them."""
    variances: Ints
    """Registers: each state's present variance, if `diffusion` depends on them."""
    absolute: Ints
    """Registers: each channel's noise variance."""
    relative: Ints
    """Registers: each channel's noise variance per squared signal."""
    sensed: Ints
    """The state that each channel's mean is, or -1 if the mean takes a tape."""
    sizes: Floats
    """Each state's typical size."""
    mean_code: Ints
    mean_spans: Ints
    """Where each channel's part of `mean_code` begins, and then where the last one ends."""
    means: Ints
    """(channel, 1 + state) registers: the mean, then its gradient."""
    watched: Ints
    """The channels whose gaps some mean depends on."""
    counted: Ints
    """Whether each channel is a count."""
    flawed: Ints
    """Whether each channel needs its row of `flaws`."""
    flaws: Floats
    """(channel, 4): the sensor's two rails, Student's ν or 0, and whether noise is by run."""
    lags: Ints
    """(lag, 4): its state, the `Variable` of an input or the place of a state that it repeats, the
    register of its time, and that of its flag."""
    start_code: Ints
    starts: Ints
    """(state, 1 + state) registers: its start as a function of the unknowns, and the gradient."""
    kick_code: Ints
    kicks: Ints
    """Registers: what a row's doses add to each state, then any Jacobian. Empty without doses."""
    step: float
    """Of a discrete map, whose rates are its changes over a step. Otherwise 0."""
    invariant: bool
    """Whether the covariance follows one law at all times, whatever the states are."""


class Record(NamedTuple):
    """Rows to be filtered."""

    times: Floats
    values: Floats
    """(row, channel), NaN in gaps."""
    floors: Floats
    """(row, channel): the variance that no program may undercut."""
    inputs: Floats
    """(row, input, 4): a cubic in the time since the row, highest power first."""
    segments: Ints
    """(segment, 3): the first row, the first row after the start-up, and the end."""
    guess: Floats
    """(segment, state): where the search for the starting state begins."""
    prior_mean: Floats
    """(segment, state)."""
    prior_covariance: Floats
    """(state, state): the same for every segment."""
    nudges: Floats
    """(state, lane): added to the guess, for derivatives by the starting state."""
    longest_step: float
    tolerance: float
    """The error allowed in one step, as a fraction of a state's size."""
    effort: float
    """The steps allowed for each row and each `longest_step`, before the program fails."""
    leads: Floats
    """For each segment, the time from its run's start to its first row. NaN if it was cut later."""
    settling: int
    """How many rows are linearised about one free run, if more than the start-up's."""
    certain: float
    """A variance below this share of a state's squared size is none. Zero under process noise."""


class Layout(NamedTuple):
    """The first row of each block of scratch space, for n states."""

    n: int
    x: int
    cov: int
    slopes: int
    flow: int
    scaled: int
    spare: int
    column: int
    origin: int
    """The estimate of the state at the segment's first row."""
    shift: int
    """How the start-up rows seen so far would move `origin`."""
    linear: int
    """n by n+1: the covariance with the origin, then the mean's distance from the free run."""
    levels: int
    """For each channel, this run's noise variance over the usual one."""
    gains: int
    """For each channel, P Hᵀ and H P Hᵀ at the last row. Then the variances after that row."""
    history: int
    """For each lag, a ring of `NODES` values and slopes."""
    pace: Floats
    cursors: Ints
    """For each lag, the row or node that it has reached, or -1. Then the number of nodes."""
    nodes: Floats
    """The times of the ring's nodes."""
    tallies: Floats
    """For each channel, the values that have gone into its level."""


@inner
def copy(w: Floats, to: int, source: int, count: int) -> None:
    for i in range(count):
        store(w, to + i, load(w, source + i))


@inner
def multiply(w: Floats, to: int, a: int, b: int, n: int, columns: int) -> None:
    for i in range(n):
        for j in range(columns):
            total = load(w, a + i * n) * load(w, b + j)
            for k in range(1, n):
                total += load(w, a + i * n + k) * load(w, b + k * columns + j)
            store(w, to + i * columns + j, total)
