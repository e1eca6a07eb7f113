"""The time that a search has, and the user's Ctrl-C."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, TypeVarTuple

from discover.evaluators.preemption import while_wanted, with_grace
from discover.search.records import Ending

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


@dataclass(frozen=True)
class Clock:
    seconds: float
    spare: float
    """The last seconds, which are not for fits, only for choosing among them."""
    interrupted: Callable[[], bool]
    began: float = field(default_factory=time.monotonic)

    @property
    def ending(self) -> Ending:
        """Why work was cut short."""
        return "interrupted" if self.interrupted() else "budget"

    def until(self, share: float = 1.0) -> Callable[[], bool]:
        """Whether fits are still wanted, if they may take this share of their time."""
        return self._before(share * (self.seconds - self.spare))

    def in_time(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Work that turns fits into an answer, and so may go on a little after a stop."""
        return while_wanted(self.at_most(), lambda: work(*arguments))

    def at_most(self) -> Callable[[], bool]:
        """Whether such work is still wanted."""
        return with_grace(self._before(self.seconds))

    def _before(self, seconds: float) -> Callable[[], bool]:
        return lambda: not self.interrupted() and time.monotonic() < self.began + seconds
