"""Where array programs run: in numpy, or in torch on a device that the user names."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from discover.grammar.errors import DiscoverError

Array: TypeAlias = Any
"""A numpy array or a torch tensor. Code that takes one uses only what the two have in common."""


@dataclass(frozen=True)
class Device:
    name: str | None = None

    @property
    def xp(self) -> Any:
        if self.name is None:
            return np
        import torch

        return torch

    def put(self, values: Any) -> Array:
        array = np.asarray(values)
        return array if self.name is None else self.xp.tensor(array.copy(), device=self.name)

    def get(self, values: Array) -> Any:
        return values if self.name is None else values.cpu().numpy()

    def zeros(self, shape: tuple[int, ...], like: Array) -> Array:
        return np.zeros(shape, like.dtype) if self.name is None else like.new_zeros(shape)


def check_device(name: str | None) -> None:
    """It must compute: a GPU that torch was not built for can still hold arrays."""
    try:
        Device(name).get(Device(name).put(np.zeros(1)) + 1)
    except Exception as error:  # each of torch's backends has errors of its own
        reason = str(error).strip().partition("\n")[0][:90]
        raise DiscoverError(f"--device {name} cannot be used ({reason}); leave it out") from error
