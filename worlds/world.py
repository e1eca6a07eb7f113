"""The interface of a world. Built-in worlds and plug-ins use the same decorator."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from discover.evaluators.dataset import Dataset, Floats

Setting = bool | int | float | str
Columns = Mapping[str, ArrayLike]
Sample = Dataset | Columns
"""A dataset, or arrays by name as a user would save them."""
Observe = Callable[..., Sample]


@dataclass(frozen=True)
class Knob:
    """A setting that an experimenter may choose, within hard bounds."""

    low: float
    high: float
    cost: float = 0.0
    """What each unit of its size adds to an experiment's cost of 1."""
    means: str = ""
    """Its name in `suggest`, such as a state whose starting value it is. By default, its own."""


@dataclass(frozen=True, eq=False)
class World:
    name: str
    meaning: str
    settings: Mapping[str, Setting]
    """Everything that may be set, each at its default."""
    observe: Observe
    """Called with a seed, and any settings by name."""
    vary: Mapping[str, Knob] = field(default_factory=dict)
    """The settings that are contexts. The others choose which world it is."""
    truth: Callable[..., Mapping[str, Any]] | None = None
    """Called like `observe`. Only benchmarks read it."""
    first: Mapping[str, Setting] = field(default_factory=dict)
    later: Mapping[str, Setting] = field(default_factory=dict)
    """Settings of the first and of each later experiment of `explore`, where not the defaults."""


@overload
def world(observe: Observe, /) -> World: ...
@overload
def world(**declared: Any) -> Callable[[Observe], World]: ...
def world(observe: Observe | None = None, /, **declared: Any) -> World | Callable[[Observe], World]:
    """A laboratory: `observe(seed, setting=default, ...)` returns one experiment's columns.

    Args:
        observe: The function, where the decorator is used without brackets.
        **declared: Any of `vary`, the settings that an experimenter may choose, each as a `Knob`;
            `first` and `later`, the settings of the first and of each later experiment of
            `explore`; and `truth`, a function from the settings to the hidden answer.
    """

    def decorate(observe: Observe) -> World:
        name, parameters = observe.__name__, list(inspect.signature(observe).parameters.values())
        settings = {parameter.name: parameter.default for parameter in parameters[1:]}
        if not parameters or not all(isinstance(value, Setting) for value in settings.values()):
            raise TypeError(
                f"the world {name} must take a seed, then settings that each have a number, "
                "a truth value or a text as default"
            )
        if unknown := set(declared.get("vary", ())) - set(settings):
            raise TypeError(
                f"the world {name} varies {min(unknown)}, which is none of its settings"
            )
        meaning = (inspect.getdoc(observe) or name).splitlines()[0]
        return World(name, meaning, settings, observe, **declared)

    return decorate(observe) if observe else decorate


def noisy(values: Floats, share: float, random: np.random.Generator, spread: Any = None) -> Floats:
    """The values plus noise that is a share of their standard deviation, or of `spread`."""
    if share < 0:
        raise ValueError("the noise must be from 0 up")
    size = values.std() if spread is None else spread
    return np.asarray(values + share * size * random.standard_normal(values.shape))


def chosen(name: str, value: str, options: tuple[str, ...]) -> int:
    if value not in options:
        raise ValueError(f"{name} is one of {', '.join(options)}, not {value!r}")
    return options.index(value)
