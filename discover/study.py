"""A study: a result, and every operation on it.

An operation that loads numba, pandas or matplotlib is imported when it is called. Those take
longer to load than a study takes to open and print.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from discover import auditing
from discover.audit.alarms.alarm import Alarm
from discover.audit.registration import ALPHA, Registration, Rule
from discover.audit.verdict import Audit
from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Gap
from discover.law import Law
from discover.present.canvas import NARROW, WIDE, finished
from discover.present.screen import screen_text
from discover.present.trust import Level, trust
from discover.present.views import full_text, study_json
from discover.result import Result
from discover.search.records import Entry, Outcome, Status
from discover.storage.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from discover.experiments.measuring import Access
    from discover.experiments.protocols import Declared
    from discover.experiments.suggesting import Suggestion
    from discover.experiments.weighing import Weighing
    from discover.reading import Source
    from discover.search_run import SearchRun
    from discover.validation.scores import Validation

DEFAULT_BUDGET = "60s"
Plugins = Sequence[str | os.PathLike[str]]
Progress = Callable[[int, Law | None], None]


class Options(TypedDict, total=False):
    """How one run of a search runs. `run`, `resume`, `add` and `explore` take these."""

    rounds: int | None
    """Stop after this many rounds of edits."""
    workers: int | None
    """Fits to run at once. By default, one a core."""
    ray: str | None
    """Fit on Ray: "local", or a cluster's address."""
    plugins: Plugins
    """Files or modules that add module types, edits, proposers or layouts."""
    pysr: bool | str
    """True for this Python, or the interpreter that has PySR."""
    alarms: bool
    """False skips the checks after the search."""
    progress: Progress | None
    """Called with the number of programs scored and the best law so far."""
    device: str | None
    """A torch device, such as "cuda", for programs of fields and many objects."""
    stop: threading.Event | None
    """Set it, from any thread, to stop the search as Ctrl-C does."""


def search_run(budget: float | str, options: Options) -> "SearchRun":
    from discover.search_run import SearchRun

    others: dict[str, Any] = dict(options)
    if progress := others.pop("progress", None):
        law = cache(lambda best, result: best and Law(Entry(best, 0.0), result))
        others["progress"] = lambda count, best, result: progress(count, law(best, result))
    return SearchRun.of(budget, **others)


class Study:
    """The data, a search over it, and the best answer so far. `run` and `load` give one."""

    def __init__(self, store: Store) -> None:
        self.result = Result(store)

    def _laws(self, entries: Iterable[Entry]) -> list[Law]:
        return [Law(entry, self.result) for entry in entries]

    @property
    def path(self) -> Path | None:
        """None for a study that lives in memory."""
        return self.result.path

    @property
    def dataset(self) -> Dataset:
        """Every row that was read, sealed ones included."""
        return self.result.dataset

    @property
    def outcome(self) -> Outcome:
        """The answer as the search stored it."""
        return self.result.outcome

    @property
    def status(self) -> Status:
        """Why the search stopped. A limit on rounds counts as a budget."""
        return self.result.status

    @property
    def selected(self) -> Law:
        """The answer, with the constants of `refit` if that was called."""
        return self.ranked(1)

    @property
    def ladder(self) -> list[Law]:
        """From the simplest program to the selected one, each a proven gain on the last."""
        return self._laws(self.outcome.ladder)

    @property
    def rivals(self) -> list[Law]:
        """The programs that score next after the selected one."""
        return self._laws(self.outcome.rivals)

    @property
    def unproven(self) -> list[Law]:
        """Programs that score better than the selected one, but not provenly so."""
        return self._laws(self.outcome.unproven)

    @property
    def compared(self) -> list[Law | None]:
        """The equations given as `compare`, fitted. None for one that could not be."""
        return [Law(entry, self.result) if entry else None for entry in self.outcome.compared]

    @property
    def gaps(self) -> list[Gap]:
        """What each lift that was tried saves over the best program without it."""
        return list(self.outcome.gaps)

    @property
    def alarms(self) -> list[Alarm]:
        """The checks of the selected program. Empty until a search has stopped."""
        return self.result.alarms

    @property
    def trust(self) -> Level:
        """Whether the selected law will hold on new data like these, and a little beyond."""
        return trust(self.result).level

    @property
    def trust_reasons(self) -> list[str]:
        """The weightiest first."""
        return list(trust(self.result).reasons)

    @property
    def blocks(self) -> list[dict[str, Any]]:
        """Each addition of data, with how the finalists predicted it before it was fitted."""
        return self.result.blocks

    @property
    def explored(self) -> dict[str, Any] | None:
        """The `steps` of `explore`, and its `ending`."""
        return self.result.explored

    def ranked(self, rank: int) -> Law:
        """One of the programs that the study keeps.

        Args:
            rank: 1 is the selected program. The rivals follow, then the unproven programs.
        """
        return Law(self.result.entry(rank), self.result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the study to a file, which it then stays in step with.

        Args:
            path: A file that does not exist yet.
        """
        self.result.store.save(Path(path))

    def resume(self, budget: float | str = DEFAULT_BUDGET, **options: Unpack[Options]) -> "Study":
        """Search on from where the study stopped. Ctrl-C stops and keeps the best answer.

        Args:
            budget: The longest time to search: seconds, or text such as "90s" or "5m".
            options: See `Options`.
        """
        search_run(budget, options).search(self.result)
        return self

    def validate(
        self, data: "Source | Dataset | Sequence[Source | Dataset]", *, given: int | None = None,
        time_format: str | None = None, plugins: Plugins = (),
    ) -> "Validation":  # fmt: skip
        """How well the selected law's free runs predict other measurements.

        Args:
            data: Measurements with the study's columns, in any form that `run` takes.
            given: How many of each run's first rows give its start, as in `Law.validate`.
            time_format: How their times are written, if not as in the study's data.
            plugins: The plug-in of the study's layout, if that is not built in.
        """
        return self.selected.validate(data, given=given, time_format=time_format, plugins=plugins)

    def plot(
        self, kind: str = "fit", *, out: str | os.PathLike[str] | None = None, plugins: Plugins = ()
    ) -> "Figure":
        """One of the report's figures, in matplotlib. Sealed rows are not drawn.

        Args:
            kind: "fit" for the data against the law, or "search" for every program's score. A
                time series also has "residuals", "phase" and, with an energy, "energy".
            out: A new .png, .svg or .pdf file to write the figure to as well.
            plugins: The plug-in of the study's layout, if that is not built in.
        """
        from discover.report.page import figure_of

        picture = figure_of(self.result, kind, plugins)
        return finished(picture.figure, out, WIDE if picture.widens else NARROW)

    def suggest(
        self,
        vary: Mapping[str, Any],
        *,
        limit: Mapping[str, tuple[float, float]] | None = None,
        cost: Mapping[str, float] | None = None,
        spend: float = math.inf,
        plugins: Plugins = (),
    ) -> "Suggestion":
        """The most telling next experiment.

        Args:
            vary: For each setting, a tuple (low, high) or a list of values.
            limit: For a column, bounds that no live rival may expect it to leave.
            cost: What a unit of a setting costs, on top of 1 for the experiment.
            spend: The most that the experiment may cost.
            plugins: The plug-ins whose modules the study uses.
        """
        from discover.experiments.suggesting import suggest

        return suggest(self.result, vary, limit or {}, cost or {}, spend, plugins)

    def add(
        self,
        data: "Source | Dataset | Sequence[Source | Dataset]",
        budget: float | str = DEFAULT_BUDGET,
        *,
        time_format: str | None = None,
        **options: Unpack[Options],
    ) -> "Study":
        """Score new runs as a fresh block, add them, and search on. Nothing sealed is touched.

        Args:
            data: New measurements with the study's columns, in any form that `run` takes.
            budget: The longest time to search: seconds, or text such as "90s" or "5m".
            time_format: How their times are written, if not as in the study's data.
            options: See `Options`.
        """
        from discover.experiments.adding import add

        search = search_run(budget, options)
        search.language(self.result)  # what the search would refuse must stop it before it adds
        add(self.result, auditing.as_list(data), options.get("plugins", ()), time_format)
        search.search(self.result)
        return self

    def measurable(self, vary: Mapping[str, Any], *, plugins: Plugins = ()) -> "Access":
        """Which constants a set-up that is confined to these ranges can still measure.

        Args:
            vary: For each setting, a tuple (low, high) or a list of values.
            plugins: The plug-ins whose modules the study uses.
        """
        from discover.experiments.measuring import measurable

        return measurable(self.result, vary, plugins)

    def weigh(
        self, protocol: "Declared", *, budget: float | str = 30, plugins: Plugins = ()
    ) -> "Weighing":
        """Rank the finalists by what you care about.

        Args:
            protocol: A TOML file of channels, or a list of dicts.
            budget: The longest time to take.
            plugins: The plug-ins whose modules the study uses.
        """
        from discover.experiments.weighing import weigh

        return weigh(self.result, protocol, budget, plugins)

    def preregister(
        self,
        data: "Source | Dataset | Sequence[Source | Dataset] | None" = None,
        *,
        alpha: float = ALPHA,
        margin: float | None = None,
        time_format: str | None = None,
        plugins: Plugins = (),
    ) -> Registration:
        """Seal data and the rule for the next audit.

        Args:
            data: New measurements. Without them, the rule is set for what is sealed already.
            alpha: The chance of a false verdict.
            margin: The loss in nats a sample that counts as a tie. By default 0.01, or more on
                few rows.
            time_format: How their times are written, if not as in the study's data.
            plugins: The plug-in of the study's layout, if that is not built in.
        """
        return auditing.preregister(
            self.result, auditing.as_list(data), Rule.of(alpha, margin), plugins, time_format
        )

    def audit(self, *, plugins: Plugins = ()) -> Audit:
        """Open the sealed data, once. Every later call returns the same record.

        Args:
            plugins: The plug-in of the study's layout, if that is not built in.
        """
        return auditing.audit(self.result, plugins)

    def refit(self, *, plugins: Plugins = ()) -> "Study":
        """After an audit, fit the selected law's constants to all rows, the opened ones too.

        Args:
            plugins: The plug-ins whose modules the study uses.
        """
        from discover.refitting import refit

        refit(self.result, plugins)
        return self

    def report(self, out: str | os.PathLike[str] | None = None, *, plugins: Plugins = ()) -> Path:
        """Write one self-contained HTML page, and return its path.

        Args:
            out: The page. By default, the study's name. Only an earlier report is replaced.
            plugins: The plug-in of the study's layout, without which its pictures are left out.
        """
        from discover.report.page import write_report

        return write_report(self.result, out, plugins)

    def _repr_html_(self) -> str:
        from discover.report.page import notebook_html

        return notebook_html(self.result)

    def to_json(self, rank: int = 1) -> dict[str, Any]:
        """What `discover show --json` prints.

        Args:
            rank: The program to give as `selected`, as in `ranked`.
        """
        return study_json(self.result, rank)

    def to_text(self, rank: int = 1, *, full: bool = False) -> str:
        """What `discover show` prints.

        Args:
            rank: The program to show, as in `ranked`.
            full: Everything, in place of one screen.
        """
        return (full_text if full else screen_text)(self.result, rank)

    def __repr__(self) -> str:
        return self.to_text()
