"""Built-in modules that describe the measurement, not the law: offsets, sampling and noise."""

import math

from discover.grammar.expr import ONE, TIME
from discover.grammar.module import Kind, Socket, module
from discover.grammar.operators import sqrt
from discover.grammar.system import Constants, System
from discover.grammar.variables import value_of, velocity_of

_TYPICAL_NOISE = 0.02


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


@module(Kind.FRAME, Socket.INPUT, ("held", "cubic"))
def between(system: System, c: Constants, index: int, choice: int) -> None:
    """input between samples"""
    system.between[index] = ("held", "cubic")[choice]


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


SENSOR_NOISES = (sensor_noise, proportional_noise)
MODULES = (
    offset, between, velocity_unit, rezeroed,
    sensor_noise, process_noise, proportional_noise,
)  # fmt: skip
