"""The terms of fields: energies, ports, drives, and sign-free rates."""

import math
from collections.abc import Callable

from discover.grammar.constants import Support
from discover.grammar.expr import ONE, TIME, ZERO, Expr
from discover.grammar.fields.calculus import alias, laplacian, position, potential, slope
from discover.grammar.fields.modules import Pick, density, module, only_if, pushing
from discover.grammar.fields.profiles import PROFILES, WHOLE_WAVES, Along, Profile
from discover.grammar.fields.system import FieldModel, Use
from discover.grammar.module import Kind
from discover.grammar.operators import cos, exp, sin, tanh

ORDERS = (0, 1, 2, 3, 4)
EXPONENTS = (2.5, 1.5, 3.5, 5.0, 0.5, -1.5)
_F, _G, _AXIS, _RATE = Pick.FIELD, Pick.SOURCE, Pick.AXIS, Kind.RATE


def _steepness(model: FieldModel, *fields: Expr) -> Expr:
    return sum((slope(f, axis) ** 2 for f in fields for axis in model.contents.axes), ZERO)


def _spread(model: FieldModel, conductivity: Expr, f: Expr) -> Expr:
    return sum((slope(conductivity * slope(f, a), a) for a in model.contents.axes), ZERO)


def _only_complex(model: FieldModel, f: Expr, g: Expr) -> None:
    """The parts of a complex field are each other's momenta."""
    only_if(any({to, source} == {f, g} and not axis for to, source, _, axis in model.links))


def _exponent(model: FieldModel, use: Use, f: Expr) -> Expr:
    only_if(f in model.extents.nonnegative)
    return use.inner("n", "exponent of the", starts=EXPONENTS)


@density(_F, coefficient="a")
def square(model: FieldModel, use: Use, f: Expr) -> Expr:
    """energy of {f0}"""
    return f**2 / 2


@density(_F, coefficient="b")
def gradient(model: FieldModel, use: Use, f: Expr) -> Expr:
    """gradient energy of {f0}"""
    return alias(f"|∇{f.label}|**2", _steepness(model, f)) / 2


@density(_F, _F, ordered=True, coefficient="rho")
def carried(model: FieldModel, use: Use, f: Expr, g: Expr) -> Expr:
    """energy of {f0} moving at {f1}"""
    return f * g**2 / 2


@density(_F)
def cube(model: FieldModel, use: Use, f: Expr) -> Expr:
    """cubic energy of {f0}"""
    return f**3 / 3


@density(_F)
def quartic(model: FieldModel, use: Use, f: Expr) -> Expr:
    """quartic energy of {f0}"""
    return f**4 / 4


@density(_F)
def power(model: FieldModel, use: Use, f: Expr) -> Expr:
    """power-law energy of {f0}"""
    n = _exponent(model, use, f)
    return f**n / n


@density(_F, _F)
def product(model: FieldModel, use: Use, f: Expr, g: Expr) -> Expr:
    """coupling of {f0} and {f1}"""
    return f * g


@density(_F, coefficient="c")
def curvature(model: FieldModel, use: Use, f: Expr) -> Expr:
    """bending energy of {f0}"""
    return laplacian(f, model.contents.axes) ** 2 / 2


@density(_F)
def cosine(model: FieldModel, use: Use, f: Expr) -> Expr:
    """periodic energy of {f0}"""
    return 1 - cos(f)


@density(_F, _F, coefficient="b")
def dispersion(model: FieldModel, use: Use, f: Expr, g: Expr) -> Expr:
    """gradient energy of {f0} + i {f1}"""
    _only_complex(model, f, g)
    return _steepness(model, f, g) / 2


@density(_F, _F, (1, 2, 3))
def intensity(model: FieldModel, use: Use, f: Expr, g: Expr, n: int) -> Expr:
    """energy of the intensity of {f0} + i {f1}"""
    _only_complex(model, f, g)
    return (f**2 + g**2) ** n / (2 * n)


@density(_F, (False, True), _AXIS, PROFILES, rare=True)
def medium(model: FieldModel, use: Use, f: Expr, taut: bool, axis: str, shape: Profile) -> Expr:
    """energy of {f0} that varies in space"""
    return shape(Along.of(model, use, axis)) * (_steepness(model, f) if taut else f**2) / 2


@density(_F, _F, _AXIS, PROFILES, rare=True)
def well(model: FieldModel, use: Use, f: Expr, g: Expr, axis: str, shape: Profile) -> Expr:
    """potential of {f0} + i {f1}"""
    _only_complex(model, f, g)
    return shape(Along.of(model, use, axis)) * (f**2 + g**2) / 2


@pushing(Kind.PORT, _F, coefficient="sigma")
def damping(model: FieldModel, use: Use, f: Expr) -> Expr:
    """damping of {f0}"""
    return -model.pushed(f)


@pushing(Kind.PORT, _F, coefficient="nu")
def diffusion(model: FieldModel, use: Use, f: Expr) -> Expr:
    """diffusion of {f0}"""
    return laplacian(model.pushed(f), model.contents.axes)


@pushing(Kind.PORT, _F)
def drag(model: FieldModel, use: Use, f: Expr) -> Expr:
    """quadratic drag on {f0}"""
    extents = model.extents  # for a field of one sign, it is a square
    signed = f not in extents.nonnegative and extents.means[f] > -2 * extents.spreads[f]
    only_if(signed or f in model.velocities)
    return -model.pushed(f) * abs(model.pushed(f))


@module(Kind.DRIVE, _F, Pick.TIMING, Pick.WAVE, coefficient="F")
def antenna(
    model: FieldModel, use: Use, f: Expr, timing: Expr | int | None, wave: tuple[float, ...]
) -> None:
    """drive on one mode of {f0}"""
    phase = sum((k * position(a) for k, a in zip(wave, model.contents.axes, strict=True)), ZERO)
    shapes = {"cos": cos(phase), "sin": sin(phase)} if any(wave) else {"cos": ONE}
    if timing is None:
        omega = use.inner("omega", "frequency of the", 1 / model.extents.time, (1.0,))
        courses = {"": cos(omega * TIME), "_lag": sin(omega * TIME)}
    else:
        only_if(not isinstance(timing, Expr) or timing.op == "input")
        courses = {"": ONE * timing}
    for lag, course in courses.items():
        for part, shape in shapes.items():
            model.push(use, f, use.k(part + lag) * shape * course)


@pushing(Kind.DRIVE, _F, Pick.INPUT, coefficient="F")
def forcing(model: FieldModel, use: Use, f: Expr, source: Expr) -> Expr:
    """input field on {f0}"""
    only_if(source.op == "forcing")
    return source


@pushing(Kind.DRIVE, _F, Pick.INPUT, _AXIS, PROFILES, coefficient="F", rare=True)
def heater(model: FieldModel, use: Use, f: Expr, source: Expr, axis: str, shape: Profile) -> Expr:
    """input on a part of {f0}"""
    only_if(source.op == "input")
    only_if(not model.is_periodic or use.term.site[3] not in WHOLE_WAVES)  # those are antennas
    return source * shape(Along.of(model, use, axis))


@pushing(_RATE, _F, _G, ORDERS, _AXIS)
def linear(model: FieldModel, use: Use, f: Expr, g: Expr, order: int, axis: str) -> Expr:
    """{f1} or a derivative of it in {f0}'"""
    only_if(order % 2 or axis == model.contents.axes[0])
    only_if(order or g.op == "field")
    return slope(laplacian(g, model.contents.axes, order // 2), axis * (order % 2))


@pushing(_RATE, _F, _G, _G, _AXIS)
def transport(model: FieldModel, use: Use, f: Expr, g: Expr, h: Expr, axis: str) -> Expr:
    """{f1} ∂{f2} in {f0}'"""
    return alias(g * slope(g, axis), slope(g**2, axis) / 2) if g == h else g * slope(h, axis)


@pushing(_RATE, _F, Pick.OPTIONAL, Pick.OPTIONAL, Pick.OPTIONAL)
def reaction(model: FieldModel, use: Use, f: Expr, *parts: Expr | None) -> Expr:
    """reaction in {f0}'"""
    site = use.term.site[1:]
    only_if(list(site) == sorted(site) and (site[1] or not site[2]))
    return math.prod((g ** parts.count(g) for g in dict.fromkeys(parts) if g), start=ONE)


@pushing(_RATE, _F, _G, _G)
def spreading(model: FieldModel, use: Use, f: Expr, g: Expr, h: Expr) -> Expr:
    """∇·({f1} ∇{f2}) in {f0}'"""
    flux = _spread(model, g, h)
    return alias(flux, laplacian(g**2, model.contents.axes) / 2) if g == h else flux


@pushing(_RATE, _F, _G, _G, _AXIS)
def conserved(model: FieldModel, use: Use, f: Expr, g: Expr, h: Expr, axis: str) -> Expr:
    """∂({f1} {f2}) in {f0}'"""
    only_if(use.term.site[1] < use.term.site[2])
    return slope(g * h, axis)


RAISED: tuple[Callable[[FieldModel, Use, Expr], Expr], ...] = (
    lambda model, use, f: f**3,
    lambda model, use, f: f**4,
    lambda model, use, f: f ** _exponent(model, use, f),
    lambda model, use, f: exp(_scaled(model, use, f, (0.5, -0.5, 1.2))),
)


@pushing(_RATE, _F, RAISED, Pick.SLOPE)
def power_flux(model: FieldModel, use: Use, f: Expr, shape: Callable[..., Expr], axis: str) -> Expr:
    """a derivative or the Laplacian of a power or an exponential of {f0}"""
    raised = shape(model, use, f)
    return slope(raised, axis) if axis else laplacian(raised, model.contents.axes)


@pushing(_RATE, _F, _G, _AXIS, _AXIS)
def partial(model: FieldModel, use: Use, f: Expr, g: Expr, a: str, b: str) -> Expr:
    """one second derivative of {f1} in {f0}'"""
    only_if(len(model.contents.axes) > 1 and a <= b)
    return slope(g, a + b)


def _scaled(model: FieldModel, use: Use, g: Expr, starts: tuple[float, ...]) -> Expr:
    return use.inner("q", "scale in", 1 / model.extents.spreads[g], starts) * g


def _saturated(model: FieldModel, use: Use, g: Expr, n: int) -> Expr:
    only_if(n == 2 or g in model.extents.nonnegative)
    size = math.hypot(model.extents.means[g], model.extents.spreads[g])
    half = use.inner("K", "half point of", size, (0, -1.5, 1), domain=Support.POSITIVE)
    return g**n / (half**n + g**n)


FUNCTIONS: tuple[Callable[[FieldModel, Use, Expr], Expr], ...] = (
    lambda model, use, g: sin(g),
    lambda model, use, g: g**4,
    lambda model, use, g: g**5,
    lambda model, use, g: _steepness(model, g),
    lambda model, use, g: g * laplacian(g, model.contents.axes),
    lambda model, use, g: exp(_scaled(model, use, g, (0.5, -0.5, 1.5, -1.5))),
    lambda model, use, g: sin(_scaled(model, use, g, (1.0, 2.0, 3.0))),
    lambda model, use, g: _saturated(model, use, g, 1),
    lambda model, use, g: _saturated(model, use, g, 2),
    lambda model, use, g: g ** _exponent(model, use, g),
    lambda model, use, g: g * exp(_scaled(model, use, g, (-0.5, 0.5, -1.5))),
    lambda model, use, g: tanh(_scaled(model, use, g, (1.0, 3.0))),
)


@pushing(_RATE, _F, _G, FUNCTIONS)
def function(model: FieldModel, use: Use, f: Expr, g: Expr, shape: Callable[..., Expr]) -> Expr:
    """a function of {f1} in {f0}'"""
    return shape(model, use, g)


@pushing(_RATE, _F, _G, _G, (False, True), rare=True)
def uptake(model: FieldModel, use: Use, f: Expr, g: Expr, h: Expr, inhibited: bool) -> Expr:
    """{f1} times a saturation of {f2}, or its square over {f2}, in {f0}'"""
    only_if(g != h and h in model.extents.nonnegative)
    return g**2 / h if inhibited else g * _saturated(model, use, h, 1)


LIKE_FOR_BOTH: tuple[Callable[[FieldModel, Expr, Expr], Expr], ...] = (
    lambda model, f, intensity: f,
    lambda model, f, intensity: laplacian(f, model.contents.axes),
    lambda model, f, intensity: intensity * f,
    lambda model, f, intensity: intensity**2 * f,
)


@module(_RATE, _F, _F, LIKE_FOR_BOTH, (False, True))
def complex_rate(
    model: FieldModel, use: Use, f: Expr, g: Expr, shape: Callable[..., Expr], imaginary: bool
) -> None:
    """z, ∇²z or a power of z in z', where z = {f0} + i {f1}"""
    k, (real, other) = use.k(), (shape(model, part, f**2 + g**2) for part in (f, g))
    model.push(use, f, k * (-other if imaginary else real))
    model.push(use, g, k * (real if imaginary else other))


VARYING: tuple[Callable[[FieldModel, Expr, Expr, str], Expr], ...] = (
    lambda model, f, p, axis: p,
    lambda model, f, p, axis: p * f,
    lambda model, f, p, axis: _spread(model, p, f),
    lambda model, f, p, axis: p * slope(f, axis),
    lambda model, f, p, axis: p * f**2,
    lambda model, f, p, axis: p * laplacian(f, model.contents.axes),
    lambda model, f, p, axis: slope(p * f, axis),
    lambda model, f, p, axis: p * f * slope(f, axis),
)
_IN_SPACE_ONLY = (2, 6)


@pushing(_RATE, _F, VARYING, Pick.SLOPE, PROFILES, rare=True)
def varying(
    model: FieldModel, use: Use, f: Expr, shape: Callable[..., Expr], axis: str, profile: Profile
) -> Expr:
    """a term of {f0}' whose coefficient varies in space or time"""
    only_if(axis or use.term.site[1] not in _IN_SPACE_ONLY)
    only_if(axis or use.term.site[3] not in WHOLE_WAVES)  # a record's length is no period
    return shape(model, f, profile(Along.of(model, use, axis)), axis or model.contents.axes[0])


@pushing(_RATE, _F)
def vortex(model: FieldModel, use: Use, f: Expr) -> Expr:
    """{f0} as the vorticity of the flow that carries it"""
    only_if(len(model.contents.axes) == 2 and model.is_periodic)
    (x, y), stream = sorted(model.contents.axes), potential(f)
    return slope(f * slope(stream, y), x) - slope(f * slope(stream, x), y)


ENERGIES = (square, gradient, carried, cube)
RARER_ENERGIES = (quartic, power, product, curvature, cosine, dispersion, intensity, medium, well)
OTHERS = (
    damping, diffusion, drag, antenna, forcing, heater, linear, transport, reaction, spreading,
    conserved, power_flux, complex_rate, partial, function, vortex, varying, uptake,
)  # fmt: skip
