"""What every alarm is given and what it answers. Reading an answer needs no compiled code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from discover.evaluators.results import Scored

if TYPE_CHECKING:
    from discover.evaluators.score import Scorer


@dataclass(frozen=True)
class Alarm:
    name: str
    fired: bool
    message: str
    """What was seen, and what to do next if the alarm fired."""


@dataclass(frozen=True, eq=False)
class Case:
    """A finished search."""

    scorer: "Scorer"
    selected: Scored
    rivals: Sequence[Scored]
    """Every other valid program, shortest first. Some may be shorter than the selected one."""
    wanted: Callable[[], bool] = lambda: True
    """Once this turns false, a check should stop by raising `evaluators.fit.Abandoned`."""
