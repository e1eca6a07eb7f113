"""A study: the data, a search over it, and the best answer so far."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from discover.audit.alarms.alarm import Alarm
from discover.audit.registration import ALPHA, Registration
from discover.audit.review_records import Review
from discover.audit.seal import unsealed
from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Gap
from discover.grammar.errors import DiscoverError
from discover.law import Law
from discover.search.records import Entry, Outcome, Status
from discover.store import Store

if TYPE_CHECKING:
    from discover.audit.verdict import Audit
    from discover.experiments.measuring import Access
    from discover.experiments.protocols import Declared
    from discover.experiments.suggesting import Suggestion
    from discover.experiments.weighing import Weighing
    from discover.reading import Source

SCHEMA = 1
DEFAULT_BUDGET = "60s"
Plugins = Sequence[str | os.PathLike[str]]
Progress = Callable[[int, Law | None], None]
"""Called during a search with the number of programs scored and the best law so far."""


class Options(TypedDict, total=False):
    """How one run of a search runs. `run` and `resume` both take these."""

    rounds: int | None
    workers: int | None
    ray: str | None
    plugins: Plugins
    pysr: bool | str
    """True for this Python, or the interpreter that has PySR."""
    alarms: bool
    progress: Progress | None
    device: str | None
    """A torch device, such as "cuda", for programs of fields and many objects."""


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

    @property
    def distinct(self) -> Dataset:
        """The same with gaps for the runs that only repeat another."""
        repeats, runs = self.settings.repeats, self.dataset.runs
        whole = tuple((run, 0, len(runs[run])) for run in repeats)
        return unsealed(self.dataset, whole) if repeats else self.dataset

    @property
    def searched(self) -> Dataset:
        """The data as the search sees it, with gaps for what is sealed."""
        return unsealed(self.distinct, self.settings.seal, self.settings.known_inputs)

    @property
    def replayed(self) -> Dataset:
        """The same with every input, which a free run of the study's own runs needs."""
        return unsealed(self.distinct, self.settings.seal, [c.name for c in self.dataset.inputs])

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

    @property
    def selected(self) -> Law:
        return self.ranked(1)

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

    @property
    def compared(self) -> list[Law | None]:
        """The equations given as `compare`, fitted. None for one that could not be."""
        return [Law(entry, self) if entry else None for entry in self.outcome.compared]

    @property
    def gaps(self) -> list[Gap]:
        """What each lift that was tried saves over the best program without it."""
        return list(self.outcome.gaps)

    @cached_property
    def review(self) -> Review | None:
        """The alarms, candidate set and ΔBIC table. None until a search has stopped."""
        tree = self.store.get("review")
        return Review.from_json(tree) if tree else None

    @property
    def alarms(self) -> list[Alarm]:
        return list(self.review.alarms) if self.review else []

    def ranked(self, rank: int) -> Law:
        """Rank 1 is the selected program. The rivals follow, then the unproven programs."""
        top = self.refitted or self.outcome.ladder[-1]
        entries = (top, *self.outcome.rivals, *self.outcome.unproven)
        if not 1 <= rank <= len(entries):
            raise DiscoverError(
                f"--rank takes 1, the selected program, to {len(entries)}, not {rank}"
            )
        return Law(entries[rank - 1], self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the study to a new file, which it then stays in step with."""
        self.store.save(Path(path))

    def resume(self, budget: float | str = DEFAULT_BUDGET, **options: Unpack[Options]) -> "Study":
        """Search on from where the study stopped. Ctrl-C stops and keeps the best answer."""
        from discover.search_run import SearchRun

        SearchRun.of(budget, **options).search(self)
        return self

    def suggest(
        self,
        vary: Mapping[str, Any],
        *,
        limit: Mapping[str, tuple[float, float]] | None = None,
        cost: Mapping[str, float] | None = None,
        spend: float = math.inf,
        plugins: Plugins = (),
    ) -> "Suggestion":
        """The most telling next experiment. `vary` holds tuples (low, high), or lists of values.

        No live rival may expect a column to leave its `limit`. An experiment costs 1, and `cost`
        for each unit of a setting, and may not cost more than `spend`.
        """
        from discover.experiments.suggesting import suggest

        return suggest(self, vary, limit or {}, cost or {}, spend, plugins)

    def add(
        self,
        data: "Source | Dataset | Sequence[Source | Dataset]",
        budget: float | str = DEFAULT_BUDGET,
        **options: Unpack[Options],
    ) -> "Study":
        """Score new runs as a fresh block, add them, and search on. Nothing sealed is touched."""
        from discover.experiments.adding import add
        from discover.languages import language_of
        from discover.search_run import SearchRun

        search_run = SearchRun.of(budget, **options)
        search_run.check(self.dataset)
        language_of(self, search_run.extensions.modules)  # a missing plug-in must stop it in time
        sources: Any = data if isinstance(data, list | tuple) else [data]
        add(self, sources)
        search_run.search(self)
        return self

    def measurable(self, vary: Mapping[str, Any], *, plugins: Plugins = ()) -> "Access":
        """Which constants a set-up that is confined to these ranges can still measure."""
        from discover.experiments.measuring import measurable

        return measurable(self, vary, plugins)

    def weigh(
        self, protocol: "Declared", *, budget: float | str = 30, plugins: Plugins = ()
    ) -> "Weighing":
        """The finalists under a protocol: a TOML file of channels, or a list of dicts."""
        from discover.experiments.weighing import weigh

        return weigh(self, protocol, budget, plugins)

    def refresh(self) -> None:
        """Read the answer again, after a search has written to the study."""
        for name in ("outcome", "review", "refitted"):
            vars(self).pop(name, None)

    def preregister(
        self,
        data: "Source | Dataset | Sequence[Source | Dataset] | None" = None,
        *,
        alpha: float = ALPHA,
        margin: float | None = None,
    ) -> Registration:
        """Seal `data` and the rule for the next audit. Without `data`, set the rule alone."""
        from discover.auditing import preregister

        return preregister(self, data, alpha=alpha, margin=margin)

    def audit(self) -> "Audit":
        """Open the sealed data, once. Every later call returns the same record."""
        from discover.auditing import audit

        return audit(self)

    def refit(self, *, plugins: Plugins = ()) -> "Study":
        """After an audit, fit the selected law's constants to all rows, the opened ones too."""
        from discover.refitting import refit

        refit(self, plugins)
        return self

    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Write one self-contained HTML page, and return its path."""
        from discover.report import write_report

        return write_report(self, out)

    def _repr_html_(self) -> str:
        from discover.report import notebook_html

        return notebook_html(self)

    def to_json(self, rank: int = 1) -> dict[str, Any]:
        from discover.present.views import study_json

        return study_json(self, rank)

    def __repr__(self) -> str:
        from discover.present.views import study_text

        return study_text(self)
