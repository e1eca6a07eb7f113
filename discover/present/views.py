"""Studies and readings as text for people and as JSON for programs."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from discover.audit.alarms.alarm import Alarm, listed
from discover.evaluators.dataset import Dataset
from discover.evaluators.results import FOLLOWING_R2
from discover.evaluators.row_selection import Stretch, only_starts
from discover.grammar.expr import ZERO, derivative
from discover.grammar.modules.atlas import only, overlap, reads
from discover.grammar.modules.couplings import MAPS, times
from discover.grammar.modules.instrument import SENSOR_NOISES, between
from discover.grammar.program import Term
from discover.grammar.variables import input_of, rate_of, value_of
from discover.present.derived import derived
from discover.present.findings import findings, gap_json, history
from discover.present.fitted import FittedLaw, as_laws, ranked
from discover.present.notation import plain
from discover.present.printing import columns, measured, wrapped
from discover.present.trust import Trust, trust, verdict_text
from discover.present.words import swings, worded
from discover.result import Result
from discover.serialise.trees import to_tree

if TYPE_CHECKING:
    from discover.reading import Reading
    from discover.worlds.world import World

SCHEMA = 1
_LISTED, _CONSTANTS = 5, 30
_SENSOR_NOISES = {module.name for module in SENSOR_NOISES}
_ENDINGS = {
    "converged": "converged",
    "budget": "stopped at its budget; `discover resume` goes on",
    "rounds": "ran out of rounds; `discover resume` goes on",
    "interrupted": "is still running, or was interrupted; `discover resume` goes on",
}


def ending(result: Result) -> str:
    """What follows "The search"."""
    unfitted = result.outcome.protocol.added != result.added_runs
    return _ENDINGS[result.outcome.status] + ", and fits the runs that were added" * unfitted


def data_json(dataset: Dataset) -> dict[str, Any]:
    return {
        "runs": len(dataset.runs),
        "rows": dataset.rows,
        "time": dataset.time.name if dataset.time else None,
        "layout": dataset.layout,
        "time_range": list(dataset.time_range),
        **{n: [c.name for c in getattr(dataset, n)] for n in ("observed", "inputs", "context")},
    }


def reading_json(reading: "Reading") -> dict[str, Any]:
    account = {"columns": [asdict(role) for role in reading.roles], "notes": list(reading.notes)}
    return {"data": data_json(reading.dataset) | account | {"question": reading.question}}


def world_json(world: "World") -> dict[str, Any]:
    knobs = {name: asdict(knob) for name, knob in world.vary.items()}
    return {"name": world.name, "meaning": world.meaning, "settings": world.settings, "vary": knobs}


def study_json(result: Result, rank: int = 1) -> dict[str, Any]:
    outcome, ladder = result.outcome, as_laws(result, result.outcome.ladder)
    review, audit, trusted = to_tree(result.review), result.standing, trust(result)
    set_aside = [{"name": name, "reason": reason} for name, reason in result.settings.set_aside]
    return {
        "schema": SCHEMA,
        "status": result.status,
        "ending": outcome.status,
        "candidates_scored": outcome.candidates_scored,
        "study": result.path and str(result.path),
        "data": data_json(result.dataset)
        | {"set_aside": set_aside, "notes": list(result.settings.notes)},
        "protocol": {
            "rows_sealed": sealed_rows(result),
            "unsealed_because": result.settings.unsealed_because or None,
            "inputs_sealed": _hidden_inputs(result),
            "rows_scored": outcome.rows_scored,
            "horizon": outcome.protocol.horizon,
            "stretches": [
                {"run": s.run + 1, "start": s.start, "end": s.end, "reason": s.reason}
                for s in outcome.protocol.stretches
            ],
        },
        "selected": ranked(result, rank).to_json(),
        "refitted": result.refitted is not None,
        "rivals": [law.to_json() for law in as_laws(result, result.outcome.rivals)],
        "unproven": [law.to_json() for law in as_laws(result, result.outcome.unproven)],
        "ladder": [
            {"edit": edit, "gain_nats": gain} | law.to_json()
            for law, (edit, gain) in zip(ladder, ladder_steps(ladder), strict=True)
        ],
        "compared": [
            {"equation": text, "law": law and law.to_json()} for text, law in _own_equations(result)
        ],
        "trust": trusted.level,
        "trust_reasons": list(trusted.reasons),
        "derived": derived(ranked(result, rank)).to_json(),
        "outlook": review and review["outlook"],
        "alarms": [_alarm_json(alarm) for alarm in result.alarms],
        "candidates": review and review["candidates"],
        "bic": review and review["bic"],
        "gaps": [gap_json(result, gap) for gap in outcome.gaps],
        "parts": review and review["parts"],
        "symmetries": review and review["symmetries"],
        "energy_drift": review and review["energy_drift"],
        "added": result.blocks,
        "explored": result.explored,
        "audit": audit and audit.to_json(),
    }


def _alarm_json(alarm: Alarm) -> dict[str, Any]:
    """Only a check that found something has a cause and a remedy, or is a remark."""
    found = ("remark", "cause", "remedy")
    return {key: value for key, value in asdict(alarm).items() if alarm.cause or key not in found}


def _own_equations(result: Result) -> list[tuple[str, FittedLaw | None]]:
    laws = (FittedLaw(entry, result) if entry else None for entry in result.outcome.compared)
    return list(zip(result.settings.physics.compare, laws, strict=True))


def sealed_rows(result: Result) -> int:
    return sum(end - first for _, first, end in result.settings.seal)


def _hidden_inputs(result: Result) -> list[str]:
    settings, names = result.settings, (channel.name for channel in result.dataset.inputs)
    return [name for name in names if settings.seal and name not in settings.known_inputs]


def data_summary(dataset: Dataset) -> str:
    start, end = dataset.time_range
    runs = f"{len(dataset.runs)} runs" if len(dataset.runs) > 1 else "1 run"
    clock = dataset.time_name if dataset.logarithmic else "t"
    span = f", {clock} from {start:.12g} to {end:.12g} {dataset.time.unit if dataset.time else ''}"
    return f"{dataset.rows:,} rows in {runs}" + span.rstrip() * dataset.timed


def reading_text(reading: "Reading") -> str:
    table = [(c.name, c.role, c.unit, c.reason) for c in reading.roles]
    lines = [data_summary(reading.dataset), *(f"  {note}" for note in reading.notes), ""]
    lines += columns([("column", "role", "unit", ""), *table])
    return "\n".join([*lines, *(["", reading.question] if reading.question else [])])


def term_text(law: FittedLaw, term: Term) -> str:
    """A rate term as its formula, and any other by its meaning."""
    equations, notation = law.scored.equations, law.notation
    if str(term) in equations.labels:
        return equations.labels[str(term)]
    own = [c for c in equations.constants if c.term == str(term)]
    if term.module == only.name:
        return f"{term_text(law, term.factors[0])} in one chart"
    if term.module == times.name:
        factor = notation.formula(MAPS[term.site[1]](input_of(term.site[0]).leaf))
        return f"{term_text(law, term.factors[0])} by {plain(factor)}"
    if term.module == between.name:
        way = equations.dynamics.between[term.site[0]]
        return f"{notation.inputs[term.site[0]].symbol} {way} between samples"
    if term.module in (reads.name, overlap.name):
        return f"{own[0].meaning}: {notation.variable(value_of(term.site[0]))}"
    if not own:
        return "your term" if term.formula else term.module.replace("_", " ")
    last = own[-1]
    if last.name == "r" and last.linear:
        state = max(s for s in equations.states if s.slot == term.site[-1])
        shape = derivative(equations.rates[equations.states.index(state)], last.leaf)
        what, where = (plain(law.primed(notation.formula(e))) for e in (shape, rate_of(state)))
        return f"{'a constant' if what == '1' else what} in {where}"
    several = len(law.scored.program.slots) > 1
    meaning = worded(last.meaning, law.scored, law.result.outcome.protocol.scales)
    return meaning + f" {notation.constants[last.key]}" * several


def difference(old: FittedLaw, new: FittedLaw) -> str:
    """The edits that lead from one program to the other."""
    before, after = old.scored.program, new.scored.program
    added, dropped = set(after.terms) - set(before.terms), set(before.terms) - set(after.terms)
    sensors = {t for t in added | dropped if t.module in _SENSOR_NOISES}
    if (added | dropped) - sensors:  # beside a change of the law, the kind of noise is a detail
        added, dropped = added - sensors, dropped - sensors
    parts = [f"+ {term_text(new, term)}" for term in sorted(added)]
    parts += [f"- {term_text(old, term)}" for term in sorted(dropped)]
    parts += [f"+ state {name}" for name in new.states if name not in old.states and old.states]
    parts += [f"- state {name}" for name in old.states if name not in new.states]
    return "  ".join(dict.fromkeys(parts)) or f"as {new.family}"


def ladder_steps(ladder: Sequence[FittedLaw]) -> list[tuple[str, float]]:
    steps = [(difference(a, b), a.nats.total - b.nats.total) for a, b in itertools.pairwise(ladder)]
    first = "; ".join(ladder[0].text.splitlines())
    return [("no law" if ladder[0].family == "none" else first, 0.0), *steps]


def r2_text(law: FittedLaw) -> str:
    r2 = law.free_run_r2
    if math.isnan(r2) and not law.scored.equations.states:
        return "-"
    if not math.isfinite(r2):
        return "not yet run" if math.isnan(r2) else "diverges"
    return f"{r2:.4f}" if r2 > -9 else "< -9"


def forecast_text(law: FittedLaw) -> str:
    """How well the law predicts. R² says nothing of one that is chaotic or driven by noise."""
    if law.formulas:
        return f"the formula has R² {r2_text(law)}"
    if math.isnan(ahead := law.forecast_horizon):
        periodic = law.dynamic and swings(law.scored, law.result.outcome.protocol.scales)
        start = "first period" if periodic else "start of each run"
        return f"a free run from the {start} has R² {r2_text(law)}"
    time = law.result.dataset.time
    unit = f" {time.unit}" if time and time.unit else " in t"
    return (
        f"it forecasts about {ahead:.2g}{unit} ahead with R² above {FOLLOWING_R2:g}; "
        "a free run does not follow the whole record"
    )


def stretch_text(stretch: Stretch, several: bool) -> str:
    span = f"{stretch.start:.10g}" + (
        f" to {stretch.end:.10g}" if stretch.end > stretch.start else ""
    )
    return f"{f'run {stretch.run + 1}, ' * several}t = {span}: {stretch.reason}"


def _protocol(result: Result) -> list[str]:
    outcome, dataset = result.outcome, result.dataset
    protocol, filtered = outcome.protocol, bool(result.entry().scored.equations.states)
    unit = f" {dataset.time.unit}" if dataset.time and dataset.time.unit else ""
    ahead = f"about {protocol.horizon:.3g}{unit}" if protocol.horizon else "one row"
    lines = [
        f"Data: {data_summary(dataset)}",
        f"  {sealed_rows(result):,} rows sealed; {outcome.rows_scored:,} scored"
        + f", {ahead} ahead" * filtered,
    ]
    if filtered and (hidden := _hidden_inputs(result)):
        lines.append(f"  sealed with them, as it may follow the state: {', '.join(hidden)}")
    lines += [f"  {note}" for note in result.settings.notes]
    lines += [f"  set aside {name}: {reason}" for name, reason in result.settings.set_aside]
    stretches = sorted(protocol.stretches, key=lambda s: not s.restart)
    lines += [
        f"  left out {stretch_text(s, len(dataset.runs) > 1)}" for s in stretches[: 2 * _LISTED]
    ]
    if len(stretches) > 2 * _LISTED:
        lines.append(f"  and {len(stretches) - 2 * _LISTED} more stretches, listed by --json")
    return lines


def _spelt(law: FittedLaw) -> bool:
    """Whether the law is equations, in which the constants' names show their places."""
    return law.dynamic or bool(law.result.dataset.axes)


def _conditions(law: FittedLaw) -> list[str]:
    """What the law depends on that its equations do not show."""
    equations, notation, dataset = law.scored.equations, law.notation, law.result.dataset
    if not law.dynamic:
        return []
    hidden = [
        name
        for state, name in notation.states.items()
        if state.is_value
        and state.slot >= len(dataset.observed)
        and name in law.states
        and equations.states.index(state) not in equations.own.values()
        and state not in {own.state for own in equations.hidden if own.repeats is not None}
    ]
    zeros = [dataset.observed[channel].symbol for channel in equations.rezeroed]
    found = [f"no column measures {listed(hidden)}"] * bool(hidden)
    found += [f"the sensor of {listed(zeros)} has a new zero in each run"] * bool(zeros)
    for j, channel in enumerate(dataset.inputs):
        if not equations.uses(input_of(j)):
            early = only_starts(dataset, j)
            part = "is taken up by each run's own start" if early else "has no part in it"
            found.append(f"{channel.symbol} {part}")
        elif equations.dynamics.between[j] == "held" and law.differential:
            found.append(f"{channel.symbol} is held between samples")
    found += ["a sensor's error drifts"] * equations.drifts
    drawn = any(own.rate == own.diffusion == ZERO for own in equations.nuisances)
    found += ["some constants differ from run to run"] * drawn
    return wrapped("; ".join([*found, *["random forces act too"] * equations.stochastic]))


def law_lines(law: FittedLaw, rank: int, most_constants: int, *, form: bool = True) -> list[str]:
    """The equations, what they depend on, and the constants."""
    lines = [f"{'Selected' if rank == 1 else f'Rank {rank}'}: {law.family}"]
    lines += [*(f"  {line}" for line in law.text.splitlines()), *_conditions(law)]
    if law.family != "none" and law.parameters:
        refitted = law.result.refitted and law.result.refitted.scored is law.scored
        lines += ["", "Constants" + ", fitted to the audited rows too" * bool(refitted)]
        lettered = [line for line in law.form.splitlines() if line not in law.text.splitlines()]
        lines += [f"  {line}" for line in lettered if form and _spelt(law)]
        rows = [(p.name, measured(p), p.unit, p.meaning) for p in law.parameters]
        shown = rows if len(rows) <= most_constants else rows[: most_constants - 1]
        lines += columns(shown)
        lines += [f"  and {len(rows) - len(shown)} more, listed by --json"] * (shown != rows)
    return lines


def trust_text(found: Trust) -> str:
    return f"Trust: {found.level}; " + "; ".join(found.reasons[:2])


def fit_text(law: FittedLaw) -> str:
    """A sentence on how well the law predicts. Empty if it has no R²."""
    return forecast_text(law) * (law.family != "none" and r2_text(law) != "-")


def _score(law: FittedLaw) -> list[str]:
    nats, review = law.nats, law.result.review
    lines = ["", f"Score: {nats.total:.1f} nats = {nats.data:.1f} data"]
    lines[-1] += f" + {nats.structure:.1f} structure + {nats.parameters:.1f} parameters"
    if fit := fit_text(law):
        lines.append(f"  {fit}")
        if review and review.energy_drift is not None and law.text == ranked(law.result).text:
            lines[-1] += f"; with no port or drive its energy drifts by {review.energy_drift:.1g}"
        if law.scored.equations.stochastic and FOLLOWING_R2 <= law.free_run_r2 < 0.9:
            lines.append(
                "  process noise does much of the work: this law predicts only a short way ahead"
            )
    return lines


def _checks(result: Result) -> list[str]:
    """The alarms that fired, the remarks, and the checks that did not run."""
    found = trust(result)
    lines = [f"Trust: {found.level}", *(line for r in found.reasons for line in wrapped(r)), ""]
    if not (review := result.review):
        return [*lines, "Alarms: not run; `discover resume` runs them"]
    fired, remarks = [a for a in review.alarms if a.fired], [a for a in review.alarms if a.remark]
    lines.append(f"Alarms: {', '.join(alarm.name for alarm in fired) or 'none fired'}")
    lines += [line for alarm in fired for line in wrapped(f"{alarm.name}: {alarm.message}")]
    for message, same in itertools.groupby(
        (a for a in review.alarms if not a.ran), lambda a: a.message
    ):
        lines += wrapped(f"{', '.join(alarm.name for alarm in same)}: {message}")
    lines += ["", "Remarks, on what is slight or unproven"] * bool(remarks)
    return lines + [line for alarm in remarks for line in wrapped(f"{alarm.name}: {alarm.message}")]


def _audit(result: Result) -> list[str]:
    if audit := result.standing:
        return ["", audit.text, *wrapped(verdict_text(result))]
    reason = result.settings.unsealed_because
    return ["", "Audit: nothing is sealed", *wrapped(reason)] if reason else []


def _rivals(result: Result) -> list[str]:
    """Each as whole equations, once."""
    outcome, review, selected = result.outcome, result.review, ranked(result)
    best, own = selected.nats.total, (selected.form, selected.scored.equations.stochastic)
    kept = {m.program for m in review.candidates.members[1:]} if review else set()
    bic = {row.program: f"{row.delta_bic:+.1f}" for row in (review.bic if review else ())}
    laws = list(enumerate(as_laws(result, (*outcome.rivals, *outcome.unproven)), 2))
    table, shown = [("rank", "nats", "ΔBIC" * bool(bic), "free-run R²", "", "")], set()
    for rank, law in (*laws[: len(outcome.rivals)][:_LISTED], *laws[len(outcome.rivals) :]):
        program, (first, *more) = law.scored.program, law.text.splitlines()
        if program in shown:
            continue
        shown.add(program)
        if (law.form, law.scored.equations.stochastic) == own:
            first, more = f"the same equations, {difference(selected, law)}", []
        standing = "not ruled out" * (program in kept)
        standing = "shorter, not proven" if law.nats.total < best else standing
        noisy = "  with process noise" * (law.scored.equations.stochastic and law.dynamic)
        numbers = f"{law.nats.total - best:+.1f}", bic.get(program, ""), r2_text(law)
        table.append((str(rank), *numbers, standing, first + noisy))
        table += [("", "", "", "", "", line) for line in more]
    lines = ["", "Rivals", *columns(table, (0, 1, 2, 3))] if laws else []
    unlisted = len(kept - shown)
    return lines + [f"  and {unlisted} more that are not ruled out, listed by --json"] * (
        unlisted > 0
    )


def compared_lines(result: Result) -> list[str]:
    best = ranked(result).nats.total
    rows = [
        (f"{law.nats.total - best:+.1f}", r2_text(law), "; ".join(law.text.splitlines())) if law
        else ("", "", f"could not be fitted: {text}")
        for text, law in _own_equations(result)
    ]  # fmt: skip
    header = ("nats", "free-run R²", "as fitted")
    return ["", "Your equations", *columns([header, *rows], (0, 1))] if rows else []


def full_text(result: Result, rank: int = 1) -> str:
    law, ladder = ranked(result, rank), as_laws(result, result.outcome.ladder)
    steps = zip(ladder, ladder_steps(ladder), strict=True)
    rows = [(f"{gain:.1f}" if gain else "", r2_text(rung), edit) for rung, (edit, gain) in steps]
    lines = law_lines(law, rank, len(law.parameters) if law.dynamic else _CONSTANTS)
    lines += [line for sentence in derived(law).sentences() for line in wrapped(sentence)]
    lines += [*_score(law), "", *_checks(result), *findings(result), *_audit(result)]
    lines += [*compared_lines(result), "", "Ladder"]
    lines += columns([("nats gained", "free-run R²", "edit"), *rows], right=(0, 1))
    lines += [*_rivals(result), *history(result), "", *_protocol(result), ""]
    count = result.outcome.candidates_scored
    lines.append(f"The search scored {count} programs and {ending(result)}.")
    return "\n".join([*lines, *([f"Study: {result.path}"] if result.path else [])])
