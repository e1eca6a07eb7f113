"""Built-in modules that describe the measurement, not the law: offsets, sampling and noise."""

import math

from discover.grammar.expr import ONE, TIME, ZERO, Expr
from discover.grammar.model import Nuisance
from discover.grammar.module import Kind, Socket, module
from discover.grammar.operators import maximum, sqrt
from discover.grammar.program import Role
from discover.grammar.system import Constants, System
from discover.grammar.variables import nuisance, value_of, velocity_of

_TYPICAL_NOISE = 0.02
_OUTLIER_TAILS, _RUN_TAILS = 3.0, 2.0
"""Student's ν. With the second, half of all runs are within a factor of 1.5 of the usual noise."""
_FLAW = {"offered": False, "flaw": True}


@module(Kind.FRAME, Socket.MOVING, neutral={"x0": 0.0})
def offset(system: System, c: Constants, slot: int) -> None:
    """rest position"""
    system.centre(slot, system.varied(c.within("x0", value_of(slot).leaf)))


def zero_key(slot: int) -> str:
    """The key of an offset's constant."""
    return offset.at(slot).key("x0")


@module(Kind.FRAME, Socket.POSITION)
def rezeroed(system: System, c: Constants, slot: int) -> None:
    """a new sensor zero in each run"""
    system.rezeroed.append(slot)


@module(Kind.FRAME, Socket.INPUT, ("the other of held and linear", "cubic"))
def between(system: System, c: Constants, index: int, choice: int) -> None:
    """input between samples"""
    system.between[index] = ("linear" if index in system.scales.stepwise else "held", "cubic")[
        choice
    ]


@module(Kind.FRAME, Socket.PAIRED, neutral={"r": 1.0})
def velocity_unit(system: System, c: Constants, slot: int) -> None:
    """unit of the measured velocity"""
    size = system.scales.size(velocity_of(slot)) / system.state_size(velocity_of(slot))
    unit = value_of(slot).leaf / (TIME * velocity_of(slot).leaf)
    system.gains[slot] = c.sized("r", size, unit)


@module(Kind.NOISE, Socket.CHANNEL)
def sensor_noise(system: System, c: Constants, channel: int) -> None:
    """sensor noise"""
    size = _TYPICAL_NOISE * system.scales.spreads[channel]
    start = system.scales.noises[channel] / size
    system.absolute[channel] = c.deviation("noise", size, value_of(channel).leaf, start) ** 2


@module(Kind.NOISE, Socket.SLOT)
def process_noise(system: System, c: Constants, slot: int) -> None:
    """process noise"""
    state = system.program.pushed(slot)
    size = _TYPICAL_NOISE * system.state_size(state) / math.sqrt(system.scales.time)
    system.diffusion[state] += c.deviation("jitter", size, state.leaf / sqrt(TIME)) ** 2


@module(Kind.NOISE, Socket.CHANNEL)
def proportional_noise(system: System, c: Constants, channel: int) -> None:
    """sensor noise in proportion to the signal"""
    scales = system.scales
    start = scales.noises[channel] / math.hypot(scales.centres[channel], scales.spreads[channel])
    noise = c.deviation("relative_noise", _TYPICAL_NOISE, ONE, start / _TYPICAL_NOISE)
    system.relative[channel] = noise**2


@module(Kind.NOISE, offered=False)
def common_noise(system: System, c: Constants) -> None:
    """sensor noise, the same in every column"""
    spreads = system.scales.spreads
    size = _TYPICAL_NOISE * max(spreads)
    noise = c.deviation("noise", size, value_of(0).leaf, max(system.scales.noises) / size)
    system.absolute |= dict.fromkeys(range(len(spreads)), noise**2)


@module(Kind.NOISE, Socket.CHANNEL, **_FLAW)
def clipping(system: System, c: Constants, channel: int) -> None:
    """a sensor that clips"""
    low, high = system.scales.rails[channel] if system.scales.rails else (None, None)
    system.sensors[channel] |= {"low": low, "high": high}


@module(Kind.NOISE, Socket.CHANNEL, **_FLAW)
def outliers(system: System, c: Constants, channel: int) -> None:
    """outliers"""
    system.sensors[channel] |= {"tails": _OUTLIER_TAILS}


@module(Kind.NOISE, Socket.CHANNEL, **_FLAW)
def run_noise(system: System, c: Constants, channel: int) -> None:
    """a level of noise for each run"""
    system.sensors[channel] |= {"tails": _RUN_TAILS, "by_run": True}


@module(Kind.NOISE, Socket.CHANNEL, **_FLAW)
def correlated_noise(system: System, c: Constants, channel: int) -> None:
    """sensor noise that lasts"""
    size = _TYPICAL_NOISE * system.scales.spreads[channel]
    level = c.deviation("lasting_noise", size, value_of(channel).leaf)
    time, error = c.sized("noise_time", system.scales.time, TIME), nuisance(c.key("error"))
    system.nuisances.append(Nuisance(error, 1.0, -error / time, 2 / time))
    system.errors[channel] += level * error


@module(Kind.NOISE, Socket.CHANNEL, **_FLAW)
def wandering_zero(system: System, c: Constants, channel: int) -> None:
    """a sensor zero that wanders"""
    time, error = system.scales.time, nuisance(c.key("error"))
    size = 0.3 * _TYPICAL_NOISE * system.scales.spreads[channel] / math.sqrt(time)
    level = c.deviation("wander", size, value_of(channel).leaf / sqrt(TIME))
    system.nuisances.append(Nuisance(error, 0.0, ZERO, ONE / time))
    system.errors[channel] += level * math.sqrt(time) * error


@module(Kind.NOISE, Socket.CHANNEL, **_FLAW)
def smooth_error(system: System, c: Constants, channel: int) -> None:
    """a smooth error that lasts"""
    size = _TYPICAL_NOISE * system.scales.spreads[channel]
    level = c.deviation("smooth_error", size, value_of(channel).leaf)
    time = c.sized("error_time", system.scales.time, TIME)
    error, slope = nuisance(c.key("error")), nuisance(c.key("slope"))
    system.nuisances.append(Nuisance(error, 1.0, slope / time))  # Matérn's process of order 3/2
    system.nuisances.append(Nuisance(slope, 1.0, -(error + 2 * slope) / time, 4 / time))
    system.errors[channel] += level * error


def _shaken(system: System, c: Constants, slot: int, shape: Expr) -> None:
    """Process noise whose variance is in proportion to `shape`."""
    state, typical = system.program.pushed(slot), c.typical(shape)
    size = _TYPICAL_NOISE * system.state_size(state) / math.sqrt(system.scales.time * typical)
    level = c.deviation("sigma", size, state.leaf / sqrt(TIME * shape), start=10.0)
    system.diffusion[state] += level**2 * shape


@module(Kind.NOISE, Socket.SLOT, offered=False)
def multiplicative_noise(system: System, c: Constants, slot: int) -> None:
    """process noise in proportion to the variable"""
    _shaken(system, c, slot, value_of(slot).leaf ** 2)


@module(Kind.NOISE, Socket.SLOT, offered=False)
def demographic_noise(system: System, c: Constants, slot: int) -> None:
    """process noise in proportion to the variable's root"""
    _shaken(system, c, slot, abs(value_of(slot).leaf))


@module(Kind.NOISE, Socket.SLOT, offered=False)
def radial_noise(system: System, c: Constants, slot: int) -> None:
    """process noise whose variance is quadratic in the distance from rest"""
    levels = {
        slot,
        *(i for i in system.program.having(Role.LEVEL) if i < len(system.scales.noises)),
    }
    square = sum((system.coordinate(i).q ** 2 for i in sorted(levels)), ZERO)
    bend = c.signed("bend", 1 / c.typical(square), 1 / square, starts=(0.0,))
    state = system.program.pushed(slot)
    size = _TYPICAL_NOISE * system.state_size(state) / math.sqrt(system.scales.time)
    level = c.deviation("sigma", size, state.leaf / sqrt(TIME), start=10.0)
    system.diffusion[state] += level**2 * maximum(1 + bend * square, 0)


SENSOR_NOISES = (sensor_noise, proportional_noise)
PROCESS_NOISES = (process_noise, multiplicative_noise, demographic_noise, radial_noise)
MODULES = (
    offset, between, velocity_unit, rezeroed,
    sensor_noise, process_noise, proportional_noise, common_noise, multiplicative_noise, clipping,
    outliers, correlated_noise, run_noise, wandering_zero, demographic_noise, radial_noise,
    smooth_error,
)  # fmt: skip
