"""The modules of fields and many objects. Each term is a sum over sites, modes, objects or pairs.

A law is z' = (J - R) ∇H + drives. Links make the antisymmetric J, energies make H, and ports make
R, so a program without ports or drives conserves its H whatever its constants are.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from discover.grammar.expr import Expr
from discover.grammar.module import Kind, Module, choice
from discover.grammar.modules.couplings import MAPS
from discover.grammar.operators import cos

SIGNS = (1, -1)
STENCILS = ("staggered", "centred")
GROUPS = (1, 2, 3)
FORGETTING = (0.03, 1.0, 100.0)
"""The variance that process noise adds in a row, over the sensor's."""
DRIVEN_MODES = 64
ORDERS = (0, 1, 2, 3, 4)
SIGN_FREE_BITS = 8
"""The escape before a sign-free term, about as long as the link that it does without. A law that
has an energy is then shortest when it is stated with that energy."""

QUADRATIC = {"square": 0, "gradient": 1, "curvature": 2}
"""Energy densities (∂ⁿf)²/2, by n."""
DENSITIES: Mapping[str, tuple[str, Callable[..., Expr]]] = {
    "carried": ("{0}*{1}**2/2", lambda f, g: f * g**2 / 2),
    "cube": ("{0}**3/3", lambda f: f**3 / 3),
    "quartic": ("{0}**4/4", lambda f: f**4 / 4),
    "power": ("{0}**{n}/{n}", lambda f, n: f**n / n),
    "product": ("{0}*{1}", lambda f, g: f * g),
    "cosine": ("(1 - cos({0}))", lambda f: 1 - cos(f)),
}
"""Local energy densities, as written and as expressions."""
PAIRS: Mapping[str, tuple[str, Callable[..., Expr]]] = {
    "pair_spring": ("r**2/2", lambda r2: r2 / 2),
    "pair_inverse": ("(-1/r)", lambda r2: -(r2**-0.5)),
    "pair_quartic": ("r**4/4", lambda r2: r2**2 / 4),
    "pair_power": ("r**{n}/{n}", lambda r2, n: r2 ** (n / 2) / n),
    "pair_cosine": ("(1 - cos(r))", lambda r2: 1 - cos((r2 + 1e-300) ** 0.5)),
}
"""Energies of a pair of objects, in the square of their distance."""
WITH_EXPONENT = ("power", "pair_power")
LINKS = ("conjugate", "flux", "self_flux")
ON_FIELDS = ("electric", "magnetic", "potential", "poisson")
"""The terms that see a field, or its modes, through a kernel around each object."""
COUPLINGS = (*ON_FIELDS, "rotation", *PAIRS)


@dataclass(frozen=True)
class Contents:
    """How many there are of each thing that a term may name."""

    fields: int
    dimensions: int
    modes: int
    variables: int
    """Of each object."""
    objects: int
    inputs: int
    contexts: int


def field_modules(contents: Contents) -> tuple[Module, ...]:
    """Within a kind, earlier modules have shorter codes."""
    c = contents
    f, v = range(c.fields), range(c.variables)

    def field() -> range:
        return range(c.fields)

    def optional() -> range:
        return range(c.fields + 1)

    axis, slope = range(c.dimensions), range(c.dimensions + 1)
    context, neighbours = range(c.contexts), ("all", "consecutive")
    source, mode = range(c.inputs + 2), range(min(c.modes, DRIVEN_MODES))
    frame, energy, port, drive, rate = Kind.FRAME, Kind.ENERGY, Kind.PORT, Kind.DRIVE, Kind.RATE
    fixed = {"removable": False}
    return (
        choice("flux", frame, "two fields that carry each other", f, f, axis, SIGNS, **fixed),
        choice("conjugate", frame, "a field and its momentum", f, f, ordered=True, **fixed),
        choice("velocity", frame, "a position and its velocity", v, v, ordered=True, **fixed),
        choice("self_flux", frame, "a field that carries itself", f, axis, SIGNS, **fixed),
        choice("located", frame, "a position along the fields' axis", v, axis, **fixed),
        choice("times", frame, "a context that multiplies a term", context, MAPS, targeted=True),
        choice("each", frame, "a strength for each condition", context, targeted=True),
        choice("stencil", frame, "finite differences for derivatives", STENCILS),
        choice("member", frame, "an object in a group", range(c.objects), GROUPS, is_object=True),
        choice("heavy", frame, "a group with its own mass", GROUPS),
        choice("inertia", frame, "a context that is each object's mass", context),
        choice("absent", frame, "an object that takes no part", range(c.objects), is_object=True),
        choice("square", energy, "energy of {f0}", f),
        choice("gradient", energy, "gradient energy of {f0}", f),
        choice("carried", energy, "energy of {f0} moving at {f1}", f, f, ordered=True),
        choice("cube", energy, "cubic energy of {f0}", f),
        choice("electric", energy, "exchange between {v0} and {f1}", v, f),
        choice("magnetic", energy, "turning of {v0} and {v1} by {f2}", v, v, f, slope),
        choice("rotation", energy, "uniform turning of {v0} and {v1}", v, v),
        choice("poisson", energy, "smoothed Coulomb energy of pairs"),
        choice("trap", energy, "trap in {v0}", v),
        choice("quartic", energy, "quartic energy of {f0}", f),
        choice("power", energy, "power-law energy of {f0}", f),
        choice("product", energy, "coupling of {f0} and {f1}", f, f),
        choice("curvature", energy, "bending energy of {f0}", f),
        choice("cosine", energy, "periodic energy of {f0}", f),
        choice("potential", energy, "{f0} as the objects' potential", f),
        choice("slope", energy, "constant force along {v0}", v),
        *(choice(n, energy, f"{n.partition('_')[2]} energy of pairs", neighbours) for n in PAIRS),
        choice("damping", port, "damping of {f0}", f),
        choice("diffusion", port, "diffusion of {f0}", f),
        choice("friction", port, "friction on {v0}", v),
        choice("drag", port, "quadratic drag on {f0}", f),
        choice("antenna", drive, "drive on one mode of {f0}", f, source, mode),
        choice("forcing", drive, "input field on {f0}", f, range(c.inputs)),
        choice("push", drive, "force from an input on {v0}", v, range(c.inputs)),
        choice("linear", rate, "{f1} or a derivative of it in {f0}'", f, field(), ORDERS, axis),
        choice("transport", rate, "{f1} ∂{f2} in {f0}'", f, field(), field(), axis),
        choice("reaction", rate, "reaction in {f0}'", f, optional(), optional(), optional()),
        choice("gain", rate, "{v1} in {v0}'", v, range(c.variables)),
        choice("forgetting", Kind.NOISE, "process noise", FORGETTING),
    )  # fmt: skip
