"""The interface of a world. Built-in worlds and plug-ins use the same decorator."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from discover.evaluators.dataset import Dataset

Setting = bool | int | float | str
Sample = Dataset | Mapping[str, ArrayLike]
"""A dataset, or the columns of one run by name."""


@dataclass(frozen=True, eq=False)
class World:
    name: str
    meaning: str
    settings: Mapping[str, Setting]
    """What an experimenter may set, each at its default."""
    observe: Callable[..., Sample]
    """Called with a seed, and any settings by name."""


def world(observe: Callable[..., Sample]) -> World:
    """A laboratory: `observe(seed, setting=default, ...)` returns one experiment's columns."""
    name, parameters = observe.__name__, list(inspect.signature(observe).parameters.values())
    settings = {parameter.name: parameter.default for parameter in parameters[1:]}
    if not parameters or not all(isinstance(value, Setting) for value in settings.values()):
        raise TypeError(
            f"the world {name} must take a seed, then settings that each have a number, "
            "a truth value or a text as default"
        )
    return World(name, (inspect.getdoc(observe) or name).splitlines()[0], settings, observe)
