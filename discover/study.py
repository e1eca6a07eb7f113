"""A study: the data, a search over it, and the best answer so far."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from discover.audit.seal import unsealed
from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Scored
from discover.grammar.errors import DiscoverError
from discover.law import Law
from discover.search.records import Entry, Outcome, Status
from discover.settings import seconds
from discover.store import Store

SCHEMA = 1
DEFAULT_BUDGET = "60s"
Progress = Callable[[int, Law | None], None]
"""Called during a search with the number of programs scored and the best law so far."""


@dataclass(frozen=True)
class Effort:
    """How long, and on what, one sitting of a search runs."""

    seconds: float
    rounds: int | None
    workers: int

    @staticmethod
    def of(budget: float | str, rounds: int | None, workers: int | None) -> "Effort":
        for option, value in (("--rounds", rounds), ("--workers", workers)):
            if value is not None and value < 1:
                raise DiscoverError(f"{option} takes a whole number from 1 up, not {value}")
        return Effort(seconds(budget), rounds, workers or min(os.cpu_count() or 1, 8))


class Study:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.settings = store.settings()

    @property
    def path(self) -> Path | None:
        """None for a study that lives in memory."""
        return self.store.path

    @cached_property
    def dataset(self) -> Dataset:
        """Every row that was read, sealed ones included."""
        return self.store.dataset()

    @cached_property
    def outcome(self) -> Outcome:
        if (outcome := self.store.outcome()) is None:
            raise DiscoverError(
                f"{self.path} has no scored program yet; `discover resume` searches on"
            )
        return outcome

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def selected(self) -> Law:
        return Law(self.outcome.ladder[-1], self)

    @property
    def ladder(self) -> list[Law]:
        """From the simplest program to the selected one, each a proven gain on the last."""
        return [Law(entry, self) for entry in self.outcome.ladder]

    @property
    def rivals(self) -> list[Law]:
        """The programs that score next after the selected one."""
        return [Law(entry, self) for entry in self.outcome.rivals]

    @property
    def unproven(self) -> list[Law]:
        """Programs that score better than the selected one, but not provenly so."""
        return [Law(entry, self) for entry in self.outcome.unproven]

    def ranked(self, rank: int) -> Law:
        """Rank 1 is the selected program. The rivals follow, then the unproven programs."""
        entries = (self.outcome.ladder[-1], *self.outcome.rivals, *self.outcome.unproven)
        if not 1 <= rank <= len(entries):
            raise DiscoverError(
                f"--rank takes 1, the selected program, to {len(entries)}, not {rank}"
            )
        return Law(entries[rank - 1], self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the study to a new file, which it then stays in step with."""
        self.store.save(Path(path))

    def resume(
        self,
        budget: float | str = DEFAULT_BUDGET,
        *,
        rounds: int | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> "Study":
        """Search on from where the study stopped. Ctrl-C stops and keeps the best answer."""
        self.search(Effort.of(budget, rounds, workers), progress)
        return self

    def search(self, effort: Effort, progress: Progress | None, home: Path | None = None) -> None:
        """With `home`, the study moves there as soon as it holds an answer."""
        from discover.grammar.language import Language
        from discover.search.executors import Threads
        from discover.search.loop import Search

        shown: dict[Scored | None, Law | None] = {None: None}

        def report(count: int, best: Scored | None) -> None:
            if progress:
                if best and best not in shown:
                    shown[best] = Law(Entry(best, 0.0), self)
                progress(count, shown[best])

        data = unsealed(self.dataset, self.settings.seal)
        language = Language(len(data.observed), len(data.inputs) + len(data.context))
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.store.exclusive())

            def settle() -> None:
                if home and not self.path:
                    self.store.save(home)
                    stack.enter_context(self.store.exclusive())

            stop = stack.enter_context(_deferred_interrupt())
            search = Search(
                language, data, self.store, Threads(effort.workers), stop.is_set, report, settle
            )
            vars(self).pop("outcome", None)
            search.run(effort.seconds, effort.rounds)

    def to_json(self, rank: int = 1) -> dict[str, Any]:
        from discover.views import study_json

        return study_json(self, rank)

    def __repr__(self) -> str:
        from discover.views import study_text

        return study_text(self)


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that the search can stop between two fits."""
    event = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield event
        return

    def handle(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, previous)
