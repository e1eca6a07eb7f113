"""Work that any worker can do with a scorer, and the interface of whatever runs it."""

import contextlib
import itertools
import typing
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from discover.evaluators.fit import Abandoned, Wanted
from discover.evaluators.preemption import while_wanted
from discover.evaluators.scorer import Scorer


class Task(ABC):
    """It pickles, and its result depends on nothing but itself and the scorer's data."""

    @abstractmethod
    def run(self, scorer: Any, wanted: Wanted) -> Any:
        """Raises `Abandoned` once it is not `wanted`."""

    @property
    def dear(self) -> bool:
        """Whether it takes as long as many fits, and so should not wait in a batch."""
        return True

    def result(self, scorer: Scorer, wanted: Wanted) -> Any:
        """What it returns, or else what it raises."""
        try:
            return self.run(scorer, wanted)
        except Abandoned:
            raise
        except (Exception, SystemExit) as error:
            return error


@dataclass(frozen=True, eq=False)
class Call(Task):
    """A function of the scorer that need not ask whether it is wanted."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()

    def run(self, scorer: Any, wanted: Wanted) -> Any:
        return self.function(scorer, *self.arguments)


class Executor(typing.Protocol):
    def run(self, scorer: Scorer, tasks: deque[Task], wanted: Wanted) -> Iterator[tuple[Task, Any]]:
        """Take the tasks, and yield each with its result, in any order.

        The caller may add tasks between two results. Once `wanted` turns false, the rest may be
        left out.
        """


class InTurn:
    """One task after another, each in a thread that can be abandoned."""

    def run(self, scorer: Scorer, tasks: deque[Task], wanted: Wanted) -> Iterator[tuple[Task, Any]]:
        with contextlib.suppress(Abandoned):
            while tasks:
                task = tasks.popleft()
                yield task, while_wanted(wanted, partial(task.result, scorer, wanted))


def results(executor: Executor, scorer: Scorer, tasks: Sequence[Task], wanted: Wanted) -> list[Any]:
    """In the tasks' order, with `Abandoned` for each that was left out."""
    found = dict(executor.run(scorer, deque(tasks), wanted))
    return [*map(found.get, tasks, itertools.repeat(Abandoned()))]


def unwrapped(result: Any) -> Any:
    if isinstance(result, BaseException):
        raise result
    return result
