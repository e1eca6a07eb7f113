"""`weigh`: the finalists under a declared protocol, with every gap's sensitivity to it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from discover.audit.alarms.alarm import Case
from discover.audit.channels import Events, events, losses, unbroken
from discover.audit.registration import Printable
from discover.audit.repeats.fresh import repeats_in
from discover.audit.structure.parts import refitted, without
from discover.columns import Columns
from discover.dispatch import scorer_of
from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.evaluators.results import ONE_SIDED_95, Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.experiments.protocols import Declared, read_protocol
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
from discover.present.fitted import FittedLaw, ranked
from discover.present.printing import columns
from discover.present.views import difference, term_text
from discover.reading.table import MIN_ROWS
from discover.result import Result
from discover.search.attempt import up_to_date
from discover.search_run import SearchRun
from discover.storage.settings import Settings, seconds
from discover.storage.store import Store

_RIVALS = 4


@dataclass(frozen=True)
class Margin:
    """The nats by which one program beats another under the protocol."""

    name: str
    nats: float
    lower_nats: float
    least: float
    most: float
    """Over other protocols: each frequency halved, doubled, and alone."""


@dataclass(frozen=True)
class Sketch:
    """A law found from a coarse channel alone, against the winner pushed forward to it."""

    channel: str
    text: str
    gain_nats: float | None


@dataclass(frozen=True, repr=False)
class Weighing(Printable):
    winner: str
    is_selected: bool
    channels: dict[str, dict[str, float]]
    """Each one's frequency, its number of events, and the winner's mean loss."""
    margins: tuple[Margin, ...]
    """Of the winner over each other finalist."""
    gaps: tuple[Margin, ...]
    importance: dict[str, dict[str, float]]
    """For each term of the winner, the nats an event that each channel loses without it."""
    sketches: tuple[Sketch, ...]

    @property
    def text(self) -> str:
        which = "the selected" if self.is_selected else "another"
        lines = [f"Shortest under this protocol: {which} program"]
        lines += [f"  {line}" for line in self.winner.splitlines()]
        rows = [
            (n, f"{c['frequency']:.2f}", f"{c['events']:g}", f"{c['loss']:.3g}")
            for n, c in self.channels.items()
        ]
        head = ("", "frequency", "events", "nats each")
        lines += ["", "Channels", *columns([head, *rows], (1, 2, 3))]
        for title, margins in (("Its margin over", self.margins), ("Gaps", self.gaps)):
            table = [
                (f"{m.nats:+.1f}", f"{m.lower_nats:+.1f}", f"{m.least:+.1f} to {m.most:+.1f}",
                 "changes sign" * (m.least < 0 < m.most), m.name)
                for m in margins
            ]  # fmt: skip
            header = ("nats", "at least", "other protocols", "", "")
            lines += ["", title, *columns([header, *table], (0, 1, 2))] if table else []
        parts = [
            (name, *(f"{x:+.3g}" for x in own.values())) for name, own in self.importance.items()
        ]
        if parts:
            lines += ["", "Nats an event lost without each part"]
            lines += columns([("", *self.channels), *parts], range(1, len(self.channels) + 1))
        for sketch in self.sketches:
            gain = "" if sketch.gain_nats is None else f", which gains {sketch.gain_nats:+.1f} nats"
            lines += ["", f"Sketch of the {sketch.channel}, as y{gain}"]
            lines += [f"  {line}" for line in sketch.text.splitlines()]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _protocols(frequencies: Floats) -> Iterator[Floats]:
    yield frequencies
    for own in np.eye(len(frequencies)):
        for changed in (frequencies * (1 + own), frequencies * (1 - own / 2), own):
            yield changed / changed.sum()


def _sketch(
    own: Events, values: Floats, direct: Scored, direct_losses: Floats, budget: float
) -> Sketch:
    name, whole = own.asked.name, np.isfinite(values)
    if (count := len(np.unique(values[whole]))) < MIN_ROWS:
        why = f"none: a search needs {MIN_ROWS} whole windows that differ, and has {count}"
        return Sketch(name, why, None)
    labels = np.unique(own.runs[whole])
    groups = [whole & (own.runs == each) for each in labels]
    runs = tuple(Run(own.times[rows], {"y": values[rows]}) for rows in groups)
    data = Dataset(runs, Channel("t", "t"), (Channel("y", "y"),))
    settings = Settings(Columns(), 0, 0.0, (), (), repeats=tuple(repeats_in(data, ())))
    result = Result(Store.create(data, settings))
    SearchRun.of(budget, workers=1, alarms=False).search(result)
    scorer, sketch = scorer_of(result), result.entry().scored
    assert isinstance(scorer, SeriesScorer)
    rows, trace = scorer.rows, scorer.trace(sketch)
    owners = np.repeat([piece.run for piece in rows.pieces], [len(piece) for piece in rows.pieces])
    scored = set(zip(labels[owners][rows.scored_rows], rows.times[rows.scored_rows], strict=True))
    shared = [pair in scored for pair in zip(own.runs, own.times, strict=True)]
    nats = (
        np.sum(trace.innovations**2 / trace.variances + np.log(2 * math.pi * trace.variances)) / 2
    )
    gain = direct_losses[shared].sum() + direct.code_nats - nats - sketch.code_nats
    return Sketch(name, ranked(result).text, float(gain))


def weigh(
    result: Result, protocol: Declared, budget: float | str, plugins: Sequence[Spec]
) -> Weighing:
    """J = N Σ p_j (mean loss of channel j) + code, where N = Σ p_j (events of channel j)."""
    scorer = scorer_of(result, plugins)
    if not isinstance(scorer, SeriesScorer) or result.dataset.logarithmic:
        raise DiscoverError(
            f"a protocol is declared on a time series, and these data are {result.dataset.layout}"
        )
    asked = read_protocol(protocol, result.dataset)
    declared = [events(scorer, each) for each in asked]
    for own in (own for own in declared if own.asked.window and not own.windows):
        raise DiscoverError(
            f"no window of the {own.asked.name} fits in the unsealed data; shorten it"
        )
    outcome = result.outcome
    entries = (*outcome.ladder[::-1], *outcome.unproven, *outcome.rivals[:_RIVALS])
    sides = (scored for gap in outcome.gaps for scored in (gap.lifted, gap.base))
    stored = {s.program: s for s in (*(entry.scored for entry in entries), *sides)}
    finalists = {program: up_to_date(scorer, s) for program, s in stored.items()}
    table = {
        program: [losses(scorer, s, own) for own in declared] for program, s in finalists.items()
    }
    counts = np.array([len(each) for each in next(iter(table.values()))])
    if not counts.all():
        raise DiscoverError(
            f"the support of the {asked[counts.argmin()].name} holds no scored value"
        )
    frequencies = np.array([each.frequency for each in asked], dtype=float)
    frequencies /= sum(frequencies)

    def total(scored: Scored, p: Floats = frequencies) -> float:
        return (
            float(p @ counts * (p @ [each.mean() for each in table[scored.program]]))
            + finalists[scored.program].structure_nats
            + scorer.freedom_nats(scored.equations)
        )

    def margin(name: str, better: Scored, worse: Scored) -> Margin:
        nats = [total(worse, p) - total(better, p) for p in _protocols(frequencies)]
        errors = [
            (b - a).std() / math.sqrt(len(a))
            for a, b in zip(table[better.program], table[worse.program], strict=True)
        ]
        noise = float(frequencies @ counts * np.linalg.norm(frequencies * errors))
        return Margin(name, nats[0], nats[0] - ONE_SIDED_95 * noise, min(nats), max(nats))

    winner, *others = (FittedLaw.of(s, result) for s in sorted(finalists.values(), key=total))
    best, names, importance = winner.scored, [each.name for each in asked], {}
    for term in scorer.language.law(best.program):
        if rest := refitted(Case(scorer, best, ()), [without(scorer.language, best.program, term)]):
            lost = (
                losses(scorer, rest, own).mean() - mine.mean()
                for own, mine in zip(declared, table[best.program], strict=True)
            )
            importance[term_text(winner, term)] = dict(zip(names, map(float, lost), strict=True))
    coarse = [
        (own, mine)
        for own, mine in zip(declared, table[best.program], strict=True)
        if own.asked.kind == "coarse"
    ]
    rows = zip(names, frequencies.tolist(), counts.tolist(), table[best.program], strict=True)
    return Weighing(
        winner.text,
        best.program == result.entry().scored.program,
        {
            name: {"frequency": p, "events": count, "loss": float(own.mean())}
            for name, p, count, own in rows
        },
        tuple(
            margin("no law" if o.family == "none" else difference(winner, o), best, o.scored)
            for o in others
        ),
        tuple(margin(gap.name, gap.lifted, gap.base) for gap in outcome.gaps),
        importance,
        tuple(
            _sketch(own, unbroken(scorer, own), best, mine, seconds(budget) / len(coarse))
            for own, mine in coarse
        ),
    )
