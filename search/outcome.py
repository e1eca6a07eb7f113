"""From a pool of scored programs to the answer that a study stores."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import while_wanted
from discover.evaluators.results import FOLLOWING_R2, Gap, Scored
from discover.evaluators.row_selection import DEAR_ROWS
from discover.evaluators.scorer import Scorer
from discover.evaluators.tasks import Call, Executor, results, unwrapped
from discover.grammar.modules.instrument import SENSOR_NOISES
from discover.search.clock import Clock
from discover.search.gaps import gaps
from discover.search.policy import POLICY
from discover.search.pool import Pool
from discover.search.propose.known import best_of
from discover.search.records import Ending, Entry, Outcome


def milestones(pool: Pool) -> list[Scored]:
    """Of consecutive rungs with one law and different noises, only the best."""
    law = pool.scorer.language.law
    runs = itertools.groupby(pool.ranking.rungs, key=lambda scored: law(scored.program))
    return [list(same)[-1] for _, same in runs]


def compared(pool: Pool) -> list[Scored | None]:
    """The user's own equations, each with its best noise. None for one that was not fitted."""
    language = pool.scorer.language
    fitted = [each.scored for each in pool.candidates.values() if each.scored.fit.values]
    return [best_of(language, law, fitted) for law in language.knowledge.compared]


def _distinct(ranked: Sequence[Scored], selected: Scored) -> list[Scored]:
    """The selected program, and the shortest of any others that differ only in sensor noise."""
    sensors, first = {module.name for module in SENSOR_NOISES}, dict[object, Scored]()
    for scored in ranked:
        terms = tuple(term for term in scored.program.terms if term.module not in sensors)
        first.setdefault((scored == selected, scored.program.slots, terms), scored)
    return list(first.values())


def _run_freely(scorer: Scorer, scored: Scored, ahead: bool) -> Entry:
    """With `ahead`, and if the run loses the record, also how far it forecasts."""
    r2 = scorer.free_run_r2(scored)
    lost = ahead and r2 < FOLLOWING_R2
    return Entry(scored, r2, scorer.forecast_horizon(scored) if lost else math.nan)


def outcome(
    pool: Pool, ending: Ending | None, candidates: int, executor: Executor, clock: Clock | None
) -> Outcome:
    """With the free runs and gaps that the `clock` has time for, the selected program's first.

    Without an `ending` the search goes on, and spends no time on rivals. Nor does it run them
    through a very long record.
    """
    scorer, selected, ranked = pool.scorer, pool.selected, pool.ranking.ranked
    listed, ladder, own = _distinct(ranked, selected), milestones(pool), compared(pool)
    place = listed.index(selected)
    rivals, unproven = listed[place + 1 :][: POLICY.rivals], listed[:place][: POLICY.unproven]
    dear = bool(selected.equations.states) and scorer.dataset.rows > DEAR_ROWS
    others = filter(None, own if dear else (*own, *ladder, *rivals, *unproven))
    entries, found = dict[Scored, Entry](), list[Gap]()

    def run(programs: Iterable[Scored], ahead: bool, wanted: Callable[[], bool]) -> None:
        tasks = [Call(_run_freely, (s, ahead)) for s in dict.fromkeys(programs) if s not in entries]
        for done in map(unwrapped, results(executor, scorer, tasks, wanted)):
            entries[done.scored] = done

    if clock and (ending or not dear):
        with contextlib.suppress(Abandoned):
            run([selected], bool(ending), wanted := clock.at_most())
            if ending:
                found = while_wanted(wanted, lambda: [*gaps(scorer, selected, ranked)])
                run(others, False, wanted)

    def entry(scored: Scored) -> Entry:
        return entries.get(scored, Entry(scored, math.nan))

    return Outcome(
        ending or "interrupted",
        scorer.protocol,
        rows_scored=scorer.rows_scored,
        candidates_scored=candidates,
        ladder=tuple(map(entry, ladder)),
        rivals=tuple(map(entry, rivals)),
        unproven=tuple(map(entry, unproven)),
        compared=tuple(entry(scored) if scored else None for scored in own),
        gaps=tuple(found),
    )
