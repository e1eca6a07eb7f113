"""The exceptions that users are meant to see."""

from typing import Any


class DiscoverError(Exception):
    """Bad input or a refusal. The message is one line that names the cause and the way out."""


class Diverged(DiscoverError):
    """A simulation ran away. `partial` is the table of its rows up to `time`."""

    def __init__(self, time: float, partial: Any) -> None:
        super().__init__(f"the law diverges at t = {time:.6g}; the simulation ends there")
        self.time, self.partial = time, partial
