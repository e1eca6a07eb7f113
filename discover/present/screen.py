"""A study on one screen: the law, its constants, how far to trust it, and the next step."""

import re
import shlex
from collections.abc import Sequence

from discover.audit.alarms.alarm import Alarm
from discover.audit.alarms.review_records import MISFITS
from discover.present import views
from discover.present.derived import derived
from discover.present.fitted import FittedLaw, ranked
from discover.present.printing import wrapped
from discover.present.trust import Trust, trust, verdict_text, weightiest
from discover.result import Result

_LINES = 25
_LINES_PER_VARIABLE = 8
"""What each variable after the first may add."""
_FEWEST_CONSTANTS = 4
_SPARED_LINES = 3
"""A list of constants that is cut anyway leaves these for the fit and the reader's guesses."""
_ROUTINE = re.compile(
    r"(: ((separated by \w+|one column), decimal \w+, )?header on \w+ 1|: not named in --observe"
    r"|: only counts the rows or frames|: labels the runs)$|, not used: "
)
"""Notes that hold no guess. They come last."""


def _law(law: FittedLaw, rank: int, room: int, wished: int) -> list[str]:
    """The equations stay whole. Their form in letters goes first, also for so many `wished` lines,
    and then the last constants."""
    count = len(law.parameters)
    if len(lines := views.law_lines(law, rank, count)) + wished <= room:
        return lines
    spare = room - len(views.law_lines(law, rank, count, form=False))
    spare -= _SPARED_LINES * (spare < 0)
    return views.law_lines(law, rank, max(count + spare, _FEWEST_CONSTANTS), form=False)


def _alarms(fired: Sequence[Alarm]) -> list[str]:
    """The first in words, but for its remedy, which is the next step."""
    if not fired:
        return []
    first, *others = fired
    seen = wrapped(f"Alarm, {first.name}: {first.message.replace(first.remedy, '')}", most=3)
    return seen + [f"  Alarms too: {', '.join(alarm.name for alarm in others)}"] * bool(others)


def _verdict(result: Result) -> list[str]:
    if not (standing := result.standing) or not (standing.audit or standing.problem):
        return []
    if standing.audit and standing.covered:
        return wrapped(f"Audit: {standing.verdict}. {verdict_text(result)}")
    return wrapped(standing.text.splitlines()[0], most=2)


def _next(result: Result, found: Trust) -> str:
    study = shlex.quote(str(result.path)) if result.path else "STUDY"
    if result.outcome.status != "converged":
        return f"The search {views.ending(result)}."
    switches = [name for name, reason in result.settings.set_aside if "--input" in reason]
    if switches and any(alarm.fired and alarm.name in MISFITS for alarm in result.alarms):
        return f"If it acted on the system, run again with --input {shlex.quote(switches[0])}."
    if found.remedy:
        return found.remedy
    if (standing := result.standing) and standing.registration and not standing.audit:
        return f"`discover audit {study}` tests it on the sealed rows, once."
    return f"`discover validate {study} OTHER_DATA` tests it on new measurements."


def _guesses(result: Result) -> list[str]:
    """What the reader and the search left out, and then what the reader guessed."""
    settings, stretches = result.settings, result.outcome.protocol.stretches
    found = [
        f"set aside {', '.join(n for n, why in settings.set_aside if why == reason)}: {reason}"
        for reason in dict.fromkeys(reason for _, reason in settings.set_aside)
    ]
    if stretches:
        first = min(stretches, key=lambda stretch: not stretch.restart)
        more = f", and {len(stretches) - 1} more" * (len(stretches) > 1)
        found.insert(0, f"left out {views.stretch_text(first, len(result.dataset.runs) > 1)}{more}")
    return sorted([*found, *settings.notes], key=lambda note: bool(_ROUTINE.search(note)))


def _gaps(result: Result, law: FittedLaw) -> list[str]:
    own = (gap for gap in result.outcome.gaps if gap.lifted.program == law.scored.program)
    return [f"  {g.name} is {g.nats:+.1f} nats, at least {g.lower_nats:+.1f}" for g in own]


def _latest(result: Result) -> list[str]:
    """How an exploration ended, or how the last added block was predicted."""
    if explored := result.explored:
        return wrapped(f"The exploration ended: {explored['ending']}.", most=2)
    for block in result.blocks[-1:]:
        gain = max((rival["gain_nats"] for rival in block["rivals"]), default=0)
        who = f"a rival, by {gain:.1f} nats" if gain > 0 else "the law that was selected then"
        return [f"  Last added: {block['rows']:,} rows, predicted best by {who}"]
    return []


def _fill(room: int, wishes: Sequence[tuple[list[str], list[str]]]) -> None:
    """Add each wish's lines to its section, in turn, if there is still room for them."""
    for section, lines in wishes:
        if len(lines) <= room:
            section += lines
            room -= len(lines)


def screen_text(result: Result, rank: int = 1) -> str:
    law, found, dataset = ranked(result, rank), trust(result), result.dataset
    alarms = result.alarms if rank == 1 else []
    fired, remarks = weightiest(alarms), [alarm.name for alarm in alarms if alarm.remark]
    judged = ["", *wrapped(views.trust_text(found), 0, most=2), *_verdict(result), *_alarms(fired)]
    if rank > 1:
        behind = law.nats.total - ranked(result).nats.total
        judged = ["", f"Its score is {behind:+.1f} nats from that of the selected law."]
    sealed, unsealed = views.sealed_rows(result), result.settings.unsealed_because
    data = [f"Data: {views.data_summary(dataset)}" + f"; {sealed:,} sealed" * bool(sealed)]
    step, variables = [f"Next: {_next(result, found)}"], len(dataset.observed)
    room = _LINES + _LINES_PER_VARIABLE * (variables - 1) - len([*judged, *data, *step]) - 1
    guesses = [wrapped(guess, most=2) for guess in _guesses(result)]
    facts = [wrapped(sentence, most=2 + variables) for sentence in derived(law).sentences()]
    head, gap = _law(law, rank, room, len(facts[0]) if facts else 0), list[str]()
    _fill(room - len(head), [
        (judged, _latest(result)),
        *((data, lines) for lines in guesses[:1]),
        *((head, lines) for lines in facts[:1]),
        (judged, wrapped(views.fit_text(law))),
        *((data, lines) for lines in guesses[1:]),
        *((head, lines) for lines in facts[1:]),
        (judged, _gaps(result, law)),
        (judged, wrapped(f"Remarks, slight or unproven: {', '.join(remarks)}") * bool(remarks)),
        (data, wrapped(f"nothing is sealed: {unsealed}") * bool(unsealed and not result.standing)),
        (gap, [""]),
    ])  # fmt: skip
    unshown = sum(lines[0] not in data for lines in guesses)
    rest = f"{unshown} more note{'s' * (unshown > 1)} on the data" if unshown else "the rest"
    last = f"Study: {result.path}; " * bool(result.path) + f"`discover show --full` has {rest}"
    return "\n".join([*head, *judged, *views.compared_lines(result), *gap, *data, *step, last])
