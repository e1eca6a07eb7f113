"""One run of a search: gather what it needs, run it, and review its answer."""

import contextlib
import importlib.util
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from discover.audit.review import review
from discover.dispatch import domain_of
from discover.domains.domain import Domain
from discover.evaluators.devices import check_device
from discover.evaluators.results import Scored
from discover.evaluators.tasks import Executor
from discover.extend.extensions import Extensions, load_extensions
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr
from discover.grammar.language import Language
from discover.grammar.module import Module
from discover.grammar.program import Term
from discover.present.fitted import FittedLaw, ranked
from discover.present.notation import arranged, plain
from discover.present.views import difference, term_text
from discover.result import Result
from discover.search.execute.executors import Threads, rare_collections
from discover.search.loop import Search
from discover.search.pool import Pool
from discover.search.records import Proposer
from discover.storage.settings import seconds
from discover.worlds.world import World

Reporter = Callable[[int, Scored | None, Result], None]
"""Is told the number of programs scored, and the best so far."""
_REVIEW_SHARE, _REVIEW_SECONDS = 0.15, 8.0
"""The part of a budget that a search which uses all of it leaves for the alarms."""


@dataclass(frozen=True)
class _Words:
    """The user's names for the parts of the selected program."""

    law: FittedLaw

    def constant(self, key: str) -> str:
        return self.law.notation.constants.get(key, key)

    def variable(self, index: int) -> str:
        return self.law.notation.variable(index)

    def term(self, term: Term) -> str:
        return term_text(self.law, term)

    def formula(self, e: Expr) -> str:
        law = self.law
        numbers = law.notation.numbers(law.scored.fit.values)
        return plain(arranged(law.primed(law.notation.formula(e)), numbers, numeric=True), "none")

    def change(self, other: Scored) -> str:
        return difference(self.law, FittedLaw.of(other, self.law.result))


@dataclass(frozen=True)
class SearchRun:
    seconds: float
    rounds: int | None
    workers: int | None
    ray: str | None
    extensions: Extensions
    pysr: bool | str
    alarms: bool
    progress: Reporter | None
    device: str | None
    stop: threading.Event
    began: float = field(default_factory=time.monotonic)

    @staticmethod
    def of(
        budget: float | str,
        rounds: int | None = None,
        workers: int | None = None,
        ray: str | None = None,
        plugins: Sequence[str | os.PathLike[str]] = (),
        pysr: bool | str = False,
        alarms: bool = True,
        progress: Reporter | None = None,
        device: str | None = None,
        stop: threading.Event | None = None,
    ) -> "SearchRun":
        for option, value in (("--rounds", rounds), ("--workers", workers)):
            if value is not None and value < 1:
                raise DiscoverError(f"{option} takes a whole number from 1 up, not {value}")
        extensions = load_extensions(
            [plugins] if isinstance(plugins, str | os.PathLike) else plugins
        )
        if device and not importlib.util.find_spec("torch"):
            raise DiscoverError("--device needs torch; run `pip install 'mdl-discover[torch]'`")
        check_device(device)
        return SearchRun(
            seconds(budget), rounds, workers, ray, extensions, pysr, alarms, progress, device,
            stop or threading.Event(),
        )  # fmt: skip

    @property
    def module_names(self) -> tuple[str, ...]:
        return tuple(module.name for module in self.extensions.modules)

    def domain(self, layout: str) -> Domain:
        return self.extensions.domains.get(layout) or domain_of(layout)

    def language(self, result: Result) -> Language:
        """Refuses a missing plug-in, and what was asked for and would be ignored."""
        domain = self.domain(result.dataset.layout)
        kinds = domain.module_kinds if domain.takes_modules else ()
        asked = ["--pysr"] * bool(self.pysr and not domain.takes_pysr) + [
            f"the {'module' if isinstance(member, Module) else 'proposer'} {member.name}"
            for plugin in self.extensions.plugins
            for member in plugin.members
            if plugin.named and not isinstance(member, World)
            if not (isinstance(member, Module) and member.kind in kinds)
        ]
        if asked and not domain.extensible:
            raise DiscoverError(
                f"{asked[0]} is for time series and tables of couplings, and these data are "
                f"{domain.name}; leave it out"
            )
        return domain.language(result, domain.modules(result.dataset), self.extensions.modules)

    def search(self, result: Result, home: Path | None = None) -> None:
        """With `home`, the study moves there as soon as it holds an answer."""
        store, language = result.store, self.language(result)
        domain = self.domain(result.dataset.layout)
        with contextlib.ExitStack() as stack:
            stack.enter_context(store.exclusive())
            stack.enter_context(rare_collections())
            if not result.dataset.axes:  # on small matrices BLAS's threads only spin against ours
                stack.enter_context(threadpool_limits(1, "blas"))
            known = result.settings.plugin_modules
            if (domain.extensible or domain.takes_modules) and {*self.module_names} - {*known}:
                names = tuple(dict.fromkeys([*known, *self.module_names]))
                result.settings = replace(result.settings, plugin_modules=names)
                store.write("settings", result.settings)

            def report(count: int, best: Scored | None) -> None:
                if self.progress:
                    self.progress(count, best, result)

            def recorded() -> None:
                result.refresh()
                if home and not result.path:
                    store.save(home)
                    stack.enter_context(store.exclusive())

            # Reading counts against the budget. Compiling and starting other processes do not.
            left = self.seconds - (time.monotonic() - self.began)
            domain.scorer.warm_up()
            stop = stack.enter_context(_deferred_interrupt(self.stop))
            data, executor = result.searched, self._executor(stack)
            search = Search(
                language, data, store, executor, stop.is_set, report, recorded,
                self._proposers(domain, stack), result.added_runs, self.device,
                partial(domain.scorer, device=self.device, replayed=result.replayed),
                domain.preparation,
            )  # fmt: skip
            deadline = time.monotonic() + left
            reserve = min(_REVIEW_SHARE * self.seconds, _REVIEW_SECONDS) * self.alarms
            beam = search.run(left, self.rounds, reserve)
            reviewed = result.review and all(alarm.ran for alarm in result.alarms)
            if beam and self.alarms and not reviewed:
                _review(result, domain, beam, executor, stop, deadline)

    def _executor(self, stack: contextlib.ExitStack) -> Executor:
        here = self.workers or min(os.cpu_count() or 1, 8)
        if self.ray is None:
            return Threads(here)
        from discover.search.execute.cluster import RayExecutor

        workers = here if self.ray == "local" else self.workers
        return stack.enter_context(RayExecutor(self.ray, workers, self.extensions.specs))

    def _proposers(self, domain: Domain, stack: contextlib.ExitStack) -> list[Proposer]:
        found: list[Proposer] = [*domain.proposers, *self.extensions.proposers * domain.extensible]
        if self.pysr:
            from discover.search.propose.pysr import PySR

            interpreter = None if self.pysr is True else self.pysr
            found.append(stack.enter_context(PySR(interpreter)))
        return found


def _review(
    result: Result, domain: Domain, beam: Pool, executor: Executor, stop: threading.Event,
    deadline: float,
) -> None:  # fmt: skip
    def wanted() -> bool:
        return not stop.is_set() and time.monotonic() < deadline

    selected, words = beam.selected, _Words(ranked(result.answer_only()))
    others = [scored for scored in beam.ranking.ranked if scored is not selected]
    checks, analyses = domain.alarms, domain.analyses
    found = review(beam.scorer, selected, others, words, wanted, checks, analyses, executor)
    result.store.write("review", found)
    result.refresh()


@contextlib.contextmanager
def _deferred_interrupt(event: threading.Event) -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that the search can stop between two fits."""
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
