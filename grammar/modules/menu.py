"""The modules of detections, skies, machines, tables of outcomes and words of controls."""

from discover.grammar.module import Kind, Lift, Module, choice

MOST_STATES = 12
CELLS = 64
"""An object in the sky is named by its cell, counted modulo this along each axis."""
RANKS = (1, 2, 3, 4, 5, 6, 8, 9)
LEVELS = (2, 3, 4)
LONGEST_WORD = 3
_FIXED = {"removable": False}


def swarm_modules(coordinates: int) -> tuple[Module, ...]:
    """One law for every object, the events that change their number, and the detector's flaws."""
    sector = {"lift": Lift.SECTOR}
    return (
        choice("objects", Kind.FRAME, "objects that persist", is_object=True),
        choice("inertia", Kind.FRAME, "a velocity for each object"),
        choice("centre", Kind.FRAME, "centre of the trap"),
        choice("spring", Kind.ENERGY, "trap"),
        choice("weight", Kind.ENERGY, "constant force", range(coordinates)),
        choice("drag", Kind.PORT, "linear damping"),
        choice("death", Kind.RATE, "death", **sector),
        choice("birth", Kind.RATE, "birth", **sector),
        choice("annihilation", Kind.RATE, "annihilation of a pair", **sector),
        choice("misses", Kind.NOISE, "missed detections"),
        choice("clutter", Kind.NOISE, "false detections"),
        choice("wander", Kind.NOISE, "process noise"),
    )


def sky_modules() -> tuple[Module, ...]:
    def thing(name: str, meaning: str, *more: range) -> Module:
        return choice(name, Kind.RATE, meaning, range(CELLS), range(CELLS), *more, is_object=True)

    return (
        thing("star", "star"),
        thing("artifact", "artifact on the detector"),
        thing("body", "moving body"),
        thing("flash", "artifact in one image", range(CELLS)),
        choice("slope", Kind.FRAME, "a background that slopes across the detector"),
        choice("vignette", Kind.FRAME, "a background that falls towards the edge"),
        choice("seeing", Kind.FRAME, "a blur that grows with the zoom"),
    )


def machine_modules(symbols: int) -> tuple[Module, ...]:
    """A state and a symbol lead to state 0, unless an edge says otherwise."""
    sockets = range(MOST_STATES), range(symbols), range(1, MOST_STATES)
    return (choice("edge", Kind.RATE, "edge", *sockets, **_FIXED),)


def outcome_modules() -> tuple[Module, ...]:
    coherent = {"lift": Lift.COHERENCE, **_FIXED}
    return (
        choice("simplex", Kind.RATE, "classical hidden states", RANKS, **_FIXED),
        choice("operational", Kind.RATE, "a convex state space", RANKS, **_FIXED),
        choice("hilbert", Kind.RATE, "amplitudes", LEVELS, ("real", "complex"), **coherent),
        choice("unbiased", Kind.FRAME, "measurements that treat both hidden states alike"),
        choice("visibility", Kind.FRAME, "one loss of visibility"),
        choice("mixed", Kind.FRAME, "a loss of visibility for each preparation"),
    )


def word_modules(controls: int) -> tuple[Module, ...]:
    """Each control is a short word of operators. With no term it does nothing."""

    def letter(name: str, meaning: str) -> Module:
        sockets = range(controls), range(LONGEST_WORD), range(controls + 1)
        return choice(name, Kind.RATE, meaning, *sockets, **_FIXED)

    return letter("applies", "operator"), letter("undoes", "inverse of an operator")
