"""What a study holds: the data, the settings and the best answer so far. It knows no operation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from discover.audit.alarms.alarm import Alarm
from discover.audit.alarms.review_records import Review
from discover.audit.ledger import Ledger
from discover.audit.seal import unsealed
from discover.audit.standing import Standing, standing
from discover.evaluators.dataset import Dataset
from discover.grammar.errors import DiscoverError
from discover.search.records import Entry, Outcome, Status
from discover.storage.store import Store


@dataclass(frozen=True)
class Step:
    """One experiment of an exploration."""

    context: Mapping[str, Any]
    aim: str
    """As in `suggest`, or "first", or the strategy where no forecast chose it."""
    nats: float | None
    cost: float
    selected: str
    """The law after it."""
    failure: str = ""

    @property
    def text(self) -> str:
        setting = ", ".join(f"{name} = {value}" for name, value in self.context.items()) or "as set"
        why = self.aim if self.nats is None else f"{self.aim}, {self.nats:.2f} nats"
        return f"{setting} ({why}): {self.failure or '; '.join(self.selected.splitlines())}"


class Result:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.settings = store.settings()

    @property
    def path(self) -> Path | None:
        """None for a study that lives in memory."""
        return self.store.path

    _searched: tuple[Dataset, object, Dataset] | None = None
    """What `searched` was last made from, and it. A field's copy is dear."""

    @cached_property
    def dataset(self) -> Dataset:
        """Every row that was read, sealed ones included."""
        return self.store.dataset()

    @property
    def distinct(self) -> Dataset:
        """`dataset` with gaps for the runs that only repeat another."""
        repeats, runs = self.settings.repeats, self.dataset.runs
        whole = tuple((run, 0, len(runs[run])) for run in repeats)
        return unsealed(self.dataset, whole) if repeats else self.dataset

    @property
    def searched(self) -> Dataset:
        """The data as the search sees it, with gaps for what is sealed."""
        key = (self.settings.seal, self.settings.known_inputs, self.settings.repeats)
        if self._searched is None or self._searched[:2] != (self.dataset, key):
            self._searched = self.dataset, key, unsealed(self.distinct, *key[:2])
        return self._searched[2]

    @property
    def replayed(self) -> Dataset:
        """`searched` with every input, which a free run of the study's own runs needs."""
        pairs = zip(self.searched.runs, self.distinct.runs, strict=True)
        runs = tuple(replace(run, inputs=whole.inputs) for run, whole in pairs)
        return replace(self.dataset, runs=runs)

    @property
    def blocks(self) -> list[dict[str, Any]]:
        """Each addition of data, with how the finalists predicted it before it was fitted."""
        return list(self.store.get("added") or ())

    @property
    def explored(self) -> dict[str, Any] | None:
        """The `steps` of `explore`, and its `ending`."""
        found: dict[str, Any] | None = self.store.get("explored")
        return found

    @property
    def added_runs(self) -> int:
        """How many of the runs, at the end, were added after the study began."""
        return sum(block["runs"] for block in self.blocks)

    @cached_property
    def outcome(self) -> Outcome:
        if (outcome := self.store.outcome()) is None:
            raise DiscoverError(
                f"{self.path} has no scored program yet; `discover resume` searches on"
            )
        return outcome

    @property
    def status(self) -> Status:
        """A limit on rounds counts as a budget."""
        return "budget" if self.outcome.status == "rounds" else self.outcome.status

    @cached_property
    def refitted(self) -> Entry | None:
        """The selected program with the constants that `refit` found."""
        return self.store.refit(self.outcome.ladder[-1].scored)

    @cached_property
    def review(self) -> Review | None:
        """The alarms, candidate set and ΔBIC table. None until a search has stopped."""
        return self.store.read("review", Review)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.store)

    @property
    def standing(self) -> Standing | None:
        """None if nothing was ever registered for an audit."""
        return standing(self.ledger, self.outcome.ladder[-1].scored, self.outcome.candidates_scored)

    @property
    def alarms(self) -> list[Alarm]:
        return list(self.review.alarms) if self.review else []

    def entry(self, rank: int = 1) -> Entry:
        """Rank 1 is the selected program. The rivals follow, then the unproven programs."""
        top = self.refitted or self.outcome.ladder[-1]
        entries = (top, *self.outcome.rivals, *self.outcome.unproven)
        if not 1 <= rank <= len(entries):
            raise DiscoverError(
                f"--rank takes 1, the selected program, to {len(entries)}, not {rank}"
            )
        return entries[rank - 1]

    def answer_only(self) -> "Result":
        """A copy that can name the answer's parts in another process: it has no store or rows."""
        light = object.__new__(Result)
        light.dataset, light.outcome = replace(self.dataset, runs=()), self.outcome
        light.refitted, light.review = self.refitted, None
        return light

    def refresh(self) -> None:
        """Read the answer again, after a search has written to the study."""
        for name in ("outcome", "review", "refitted"):
            vars(self).pop(name, None)
