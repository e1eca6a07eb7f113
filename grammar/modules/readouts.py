"""Static curves: between a state and its sensor, or between a variable and what it drives."""

from collections.abc import Callable, Collection

from discover.grammar.expr import Expr, derivative, lift, substitute
from discover.grammar.module import Kind, Socket, module
from discover.grammar.modules import instrument
from discover.grammar.operators import exp, log, maximum, minimum, tanh
from discover.grammar.program import Program, Role, Term
from discover.grammar.system import Constants, System
from discover.grammar.variables import Variable, value_of

Curve = Callable[[Constants, Expr, Expr], Expr]
"""From the value so far and its distance from the data's centre, the value after the curve."""


def _power(n: int) -> Curve:
    def curve(c: Constants, x: Expr, away: Expr) -> Expr:
        size = c.typical(away) ** (1 - n)
        return x + c.signed(f"bend{n}", 0.3 * size, away ** (1 - n), starts=(0.0,)) * away**n

    return curve


def _soft(c: Constants, x: Expr, away: Expr) -> Expr:
    limit = c.like("limit", x, starts=(2.0, 0.7))
    return limit * tanh(x / limit)


def _saturated(c: Constants, x: Expr, away: Expr) -> Expr:
    limit = c.like("limit", x, starts=(1.1, 0.6))
    return minimum(maximum(x, -limit), limit)


def _dead(c: Constants, x: Expr, away: Expr) -> Expr:
    zone = c.like("dead_zone", x, starts=(0.2, 0.6))
    return maximum(x - zone, 0) + minimum(x + zone, 0)


def _knee(c: Constants, x: Expr, away: Expr) -> Expr:
    """A change of slope, rounded off as by a diode."""
    place, width = c.within("knee", x, starts=(0.5, -0.5)), c.like("width", away, starts=(0.2,))
    return x + c.number("turn", starts=(0.0,)) * width * log(1 + exp((x - place) / width))


CURVES: dict[str, Curve] = {
    "magnitude": lambda c, x, away: abs(x),
    "quadratic": _power(2),
    "cubic": _power(3),
    "knee": _knee,
    "soft limit": _soft,
    "saturation": _saturated,
    "dead zone": _dead,
    "ceiling": lambda c, x, away: minimum(x, c.within("ceiling", x, starts=(0.8, 0.0))),
    "floor": lambda c, x, away: maximum(x, c.within("floor", x, starts=(-0.8, 0.0))),
    "square": lambda c, x, away: x**2 / float(f"{c.typical(x):.0e}"),
}
SHAPES = tuple(CURVES)
_CURVE = {"offered": False, "latent": True}


def _centre(system: System, x: Expr) -> float:
    """A round number near the mean."""
    digits = -int(f"{system.magnitude(x, about_mean=True):.0e}".partition("e")[2])
    return round(system.mean(x), digits)


def _curved(system: System, c: Constants, shape: int, x: Expr) -> Expr:
    return CURVES[SHAPES[shape]](c, x, x - _centre(system, x))


@module(Kind.FRAME, Socket.CHANNEL, SHAPES, **_CURVE)
def curved(system: System, c: Constants, channel: int, shape: int) -> None:
    """the sensor's curve"""
    x = value_of(channel).leaf
    system.curves[channel] = _curved(system, c, shape, system.curves.get(channel, x))


@module(Kind.FRAME, Socket.CHANNEL, free_form=True, offered=False, latent=True)
def shaped(system: System, c: Constants, channel: int, shape: Expr) -> None:
    """the sensor's curve"""
    # An unseen state has no unit or zero of its own, so it takes the column's at the centre.
    x = value_of(channel).leaf
    centre = {x: lift(middle := _centre(system, x))}
    value, slope = (substitute(e, centre) for e in (shape, derivative(shape, x)))
    system.curves[channel] = (shape - value) / slope + middle


SENSOR_CURVES = (curved, shaped)


@module(Kind.FRAME, Socket.VARIABLE, SHAPES, **_CURVE)
def bent(system: System, c: Constants, index: int, shape: int) -> None:
    """a curve on the way to what a variable drives"""
    own = Variable(index)
    system.bends[own] = _curved(system, c, shape, system.bends.get(own, own.leaf))


@module(Kind.FRAME, Socket.CHANNEL, free_form=True, offered=False)
def observes(system: System, c: Constants, channel: int, mean: Expr) -> None:
    """readout"""
    system.readings[channel] = mean


def idle(program: Program, named: Collection[Variable]) -> list[Term]:
    """Curves of what is not there or drives nothing, and noises with no law to stand beside."""
    moving, slots = program.having(Role.POSITION, Role.LEVEL), program.slots
    read = {t.site[0] for t in program.using(observes) if slots[t.site[0]].role is Role.STILL}
    lasting = program.using(instrument.correlated_noise, instrument.wandering_zero)
    return [
        *(t for t in program.using(*SENSOR_CURVES) if t.site[0] not in moving),
        *(t for t in program.using(bent) if t.site[0] not in named),
        *(t for t in program.using(observes) if t.site[0] not in read),
        *(t for t in program.using(*instrument.PROCESS_NOISES) if t.site[0] in read),
        *(lasting if not moving else ()),
    ]


MODULES = (curved, bent, observes)
