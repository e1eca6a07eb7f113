"""The modules that hold no term of a law: links, ends of the domain, groups and instruments."""

from dataclasses import replace

from discover.grammar.constants import Support, sized
from discover.grammar.expr import ONE, ZERO, Expr
from discover.grammar.fields.calculus import alias, among
from discover.grammar.fields.modules import Pick, module, only_if
from discover.grammar.fields.profiles import Along
from discover.grammar.fields.system import CLAMPED, FREE, End, FieldModel, Use
from discover.grammar.model import marked
from discover.grammar.module import Kind
from discover.grammar.modules.couplings import MAPS
from discover.grammar.operators import tanh

SIGNS = (1, -1)
STENCILS = ("staggered", "centred", "compact")
"""A compact stencil has the nearest sites that make a derivative of each order centred."""
GROUPS = (1, 2, 3)
FORGETTING = (0.03, 1.0, 100.0)
"""The variance that process noise adds in a row, over the sensor's."""
SIDES, ORDERS = (0, 1), (0, 1)
MARGINS = ((0.5, 0.5), (1.0, 1.0), (1.0, 0.0), (0.0, 1.0))
SWITCHES = (0.5, 1.0)
MOST_SENSORS = 20
"""With more sites than this, they have no zeros of their own."""
_F, _V, _AXIS, _FRAME = Pick.FIELD, Pick.VARIABLE, Pick.AXIS, Kind.FRAME
_RIG = Kind.NOISE
"""The ends and the sensors belong to an experiment, as its noise does, and not to its law."""


@module(_FRAME, _F, _F, _AXIS, SIGNS, removable=False)
def flux(model: FieldModel, use: Use, f: Expr, g: Expr, axis: str, sign: int) -> None:
    """two fields that carry each other"""
    model.links += [(f, g, -sign, axis), (g, f, -sign, axis)]


@module(_FRAME, _F, _F, ordered=True, removable=False)
def conjugate(model: FieldModel, use: Use, f: Expr, g: Expr) -> None:
    """a field and its momentum"""
    model.links += [(f, g, 1, ""), (g, f, -1, "")]


@module(_FRAME, _F, _AXIS, SIGNS, removable=False)
def self_flux(model: FieldModel, use: Use, f: Expr, axis: str, sign: int) -> None:
    """a field that carries itself"""
    model.links.append((f, f, -sign, axis))


@module(_FRAME, _F, removable=False)
def inertial(model: FieldModel, use: Use, f: Expr) -> None:
    """a velocity of {f0} that was not measured"""
    model.velocities[f] = model.contents.rate_of(f)


@module(_FRAME, _V, _V, ordered=True, removable=False)
def velocity(model: FieldModel, use: Use, x: Expr, v: Expr) -> None:
    """a position and its velocity"""
    model.velocities[x] = v


@module(_FRAME, _V, removable=False)
def coasting(model: FieldModel, use: Use, x: Expr) -> None:
    """a velocity along {v0} that was not measured"""
    model.velocities[x] = model.contents.rate_of(x)


@module(_FRAME, _V, _AXIS, removable=False)
def located(model: FieldModel, use: Use, x: Expr, axis: str) -> None:
    """a position along the fields' axis"""
    model.located[axis] = x


def _size(model: FieldModel, f: Expr, axis: str, order: int) -> float:
    """Of a field or its slope."""
    span = model.contents.spans[model.contents.axes.index(axis)]
    return model.extents.spreads[f] / (span.last - span.first) ** order


def _level(model: FieldModel, use: Use, f: Expr, axis: str, order: int) -> Expr:
    centre = 0.0 if order else model.extents.means[f]
    return use.inner("g", "level at", _size(model, f, axis, order), centre=centre)


def _close(model: FieldModel, f: Expr, axis: str, side: int, end: End) -> None:
    only_if((f, axis, side) not in model.ends)
    model.ends[f, axis, side] = end


@module(_RIG, _F, _AXIS, SIDES, ORDERS, removable=False)
def wall(model: FieldModel, use: Use, f: Expr, axis: str, side: int, order: int) -> None:
    """an end at which {f0} or its slope is zero"""
    _close(model, f, axis, side, End(order))


@module(_RIG, _F, _AXIS, SIDES, ORDERS, removable=False)
def held(model: FieldModel, use: Use, f: Expr, axis: str, side: int, order: int) -> None:
    """an end at which {f0} or its slope is constant"""
    _close(model, f, axis, side, End(order, _level(model, use, f, axis, order)))


@module(_RIG, _F, _AXIS, SIDES, removable=False)
def robin(model: FieldModel, use: Use, f: Expr, axis: str, side: int) -> None:
    """an end through which {f0} leaks"""
    gain = use.inner("h", "leak at", _size(model, f, axis, 1) / model.extents.spreads[f])
    _close(model, f, axis, side, End(1, -gain * _level(model, use, f, axis, 0), gain))


@module(_RIG, _F, _AXIS, SIDES, ORDERS, Pick.INPUT, removable=False)
def driven(
    model: FieldModel, use: Use, f: Expr, axis: str, side: int, order: int, source: Expr
) -> None:
    """an end at which {f0} or its slope follows an input"""
    only_if(source.op == "input")
    size = _size(model, f, axis, order) / model.extents.spreads[source]
    value = _level(model, use, f, axis, order) + use.inner("b", "gain at", size) * source
    _close(model, f, axis, side, End(order, value))


@module(_RIG, _F, _AXIS, SIDES, removable=False)
def measured(model: FieldModel, use: Use, f: Expr, axis: str, side: int) -> None:
    """an end at which the measured {f0} is an input"""
    _close(model, f, axis, side, End(0, None))


@module(_RIG, _F, _AXIS, SIDES, removable=False)
def clamped(model: FieldModel, use: Use, f: Expr, axis: str, side: int) -> None:
    """an end at which {f0} and its slope are zero"""
    _close(model, f, axis, side, End(CLAMPED))


@module(_RIG, _F, _AXIS, SIDES, removable=False)
def free(model: FieldModel, use: Use, f: Expr, axis: str, side: int) -> None:
    """an end at which {f0} has no second or third derivative"""
    _close(model, f, axis, side, End(FREE))


@module(_RIG, _AXIS, MARGINS)
def margin(model: FieldModel, use: Use, axis: str, steps: tuple[float, float]) -> None:
    """ends that lie beyond the outermost sites"""
    only_if(axis not in model.margins)
    model.margins[axis] = steps


@module(_RIG, _F)
def zeros(model: FieldModel, use: Use, f: Expr) -> None:
    """a zero for each sensor of {f0}"""
    span, *others = model.contents.spans
    only_if(span.sites <= MOST_SENSORS and not others)
    inputs = {
        t.site[2] * (span.sites - 1) for t in model.by["measured"] if t.site[0] == use.term.site[0]
    }
    size = model.extents.spreads[f] / 20
    model.zeros[f] = [
        ZERO if i in (inputs or {0}) else use.inner(f"zero{i + 1}", f"sensor {i + 1} of", size)
        for i in range(span.sites)
    ]
    model.notes.append(f"each sensor of {f.label} has a zero of its own")


@module(_RIG, _F)
def places(model: FieldModel, use: Use, f: Expr) -> None:
    """a place for each inner sensor of {f0}"""
    span, *others = model.contents.spans
    only_if(span.sites <= MOST_SENSORS and not others)
    # The outer two stay, or else a longer domain could make up for any diffusivity or speed.
    inner = range(2, span.sites)
    shifts = (use.inner(f"shift{i}", f"sensor {i} of", span.step / 10) for i in inner)
    model.shifts[f] = [ZERO, *shifts, ZERO]
    model.notes.append(f"each inner sensor of {f.label} lies at its stated place plus a shift")


@module(_RIG)
def onset(model: FieldModel, use: Use) -> None:
    """a law that sets in after a time"""
    only_if(not (model.contents.variables or model.by["inertial"]))
    model.onset = (1 + tanh(Along.of(model, use, "").around())) / 2


@module(_FRAME, Pick.CONTEXT, MAPS, targeted=True)
def times(*_: object) -> None:
    """a context that multiplies a term"""


@module(_FRAME, Pick.CONTEXT, targeted=True)
def each(*_: object) -> None:
    """a strength for each condition"""


@module(_RIG, STENCILS)
def stencil(model: FieldModel, use: Use, name: str) -> None:
    """finite differences for derivatives"""
    model.stencil = name
    model.notes.append(f"derivatives are {name} differences")


@module(_RIG, Pick.INPUT, SWITCHES)
def switching(model: FieldModel, use: Use, source: Expr, share: float) -> None:
    """an input that jumps before the row that shows it"""
    only_if(source not in model.early)
    model.early[source] = share
    model.notes.append(f"{source.label} jumps {share:g} of a row before the row that shows it")


def _members(model: FieldModel, group: int) -> list[int]:
    return [term.site[0] for term in model.by["member"] if GROUPS[term.site[1]] == group]


def _ratio(members: list[int], ratio: Expr) -> Expr:
    return alias(ONE, 1 + (ratio - 1) * among(members))


@module(_FRAME, Pick.OBJECT, GROUPS, is_object=True)
def member(model: FieldModel, use: Use, which: int, group: int) -> None:
    """an object in a group"""
    key, words = f"group({GROUPS.index(group)})/charge", f"strength of group {group} in couplings"
    charge = model.declare(replace(sized(key, "charge", words, Support.REAL), starts=(1.0,)))
    if which == (members := _members(model, group))[0]:
        model.charge *= _ratio(members, charge)
        listed = ", ".join(map(str, members))
        model.notes.append(f"objects {listed} couple {marked(key)} times as strongly")


@module(_FRAME, GROUPS)
def heavy(model: FieldModel, use: Use, group: int) -> None:
    """a group with its own mass"""
    key, members = use.term.key("mass"), _members(model, group)
    ratio = model.declare(sized(key, "mass", f"mass ratio of group {group}", Support.POSITIVE))
    model.heaviness *= _ratio(members, ratio)
    model.notes.append(f"objects {', '.join(map(str, members))} are {marked(key)} times as heavy")


@module(_FRAME, Pick.CONTEXT)
def inertia(model: FieldModel, use: Use, context: Expr) -> None:
    """a context that is each object's mass"""
    model.heaviness *= alias(ONE, context)
    model.notes.append(f"each object's mass goes as {context.label}")


@module(_FRAME, Pick.OBJECT, is_object=True)
def absent(model: FieldModel, use: Use, which: int) -> None:
    """an object that takes no part"""
    model.charge *= _ratio([which], ZERO)
    model.notes.append(f"object {which} takes no part in couplings")


@module(Kind.NOISE, FORGETTING)
def forgetting(model: FieldModel, use: Use, share: float) -> None:
    """process noise"""
    model.forgetting += share
    model.notes.append("process noise also moves the state")


LINKS = (flux, conjugate, self_flux)
ENDS = (wall, held, measured, robin, driven, clamped, free)
MODULES = (
    flux, conjugate, velocity, self_flux, inertial, coasting, located, times, each, member, heavy,
    inertia, absent, *ENDS[:-2], forgetting, stencil, margin, zeros, switching, *ENDS[-2:],
    places, onset,
)  # fmt: skip
