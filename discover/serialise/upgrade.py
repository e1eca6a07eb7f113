"""A model as study formats 1 and 2 stored it, brought to today's tree."""

from typing import Any

_KEPT = (
    "family",
    "constants",
    "states",
    "energy",
    "centred",
    "flows",
    "statement",
    "labels",
    "names",
)


def upgraded(tree: dict[str, Any]) -> dict[str, Any]:
    """Turn the old lists of the channels' properties into observations. A new tree is unchanged."""
    if "observe" in tree:
        return tree
    observe = [
        {
            "mean": _mean(tree, channel),
            "absolute": tree["absolute"][channel],
            "relative": tree["relative"][channel],
            "counts": channel in tree.get("counted", ()),
        }
        for channel in range(len(tree["sensed"]))
    ]
    dynamics = {name: tree[name] for name in ("rates", "diffusion", "between", "coupled")}
    kept = {name: tree[name] for name in _KEPT if name in tree}
    return kept | {"dynamics": dynamics, "observe": observe}


def _mean(tree: dict[str, Any], channel: int) -> list[Any]:
    """A channel read one state, plus the zero of that state's sensor, and then its readouts."""
    place = tree["sensed"][channel]
    state = ["state", tree["states"][place]]
    for own in tree.get("rezeroed", ()):
        if tree["sensed"][own] == place:
            state = ["add", None, state, ["zero", own]]
    mean = state
    for own, gain, offset, beside in tree.get("readouts", ()):  # the plain map comes first
        if own == channel:
            line = ["add", None, ["mul", None, gain, state], offset]
            mean = line if beside < 0 else _either(["presence", beside], line, mean)
    return mean


def _either(flag: list[Any], there: list[Any], elsewhere: list[Any]) -> list[Any]:
    opposite = ["sub", None, ["number", 1.0], flag]
    return ["add", None, ["mul", None, flag, there], ["mul", None, opposite, elsewhere]]
