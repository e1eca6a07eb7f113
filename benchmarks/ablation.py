"""What each rule of row choice and selection buys: python -m benchmarks.ablation FIRST_SEED

Each record is searched once as it is, and once without each rule. Rounds and fits that the change
does not reach are taken from the first search. So the budget is ample: were that search cut short,
each later one would go on from where it stopped, and every rule would seem to matter.
"""

import contextlib
import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import typer

import discover
from benchmarks import apparatus, blind
from benchmarks.common import data_folder, header, in_parallel, row
from benchmarks.holdout import HEATER
from benchmarks.parts.blind_laws import draw
from benchmarks.rigs import EXPORTS
from discover.dispatch import language_of
from discover.evaluators.preparation import survey
from discover.search import attempt, beam, loop, records, selection

_MATTERS, _SLIGHT = 1.25, 0.01
"""A miss is worse if it grows by this factor, and by this share of the spread."""


def _off(module: object, name: str, result: object = False) -> Callable:
    return lambda: patch.object(module, name, lambda *_: result)


ROWS = {
    "spikes are skipped": _off(survey, "spikes", ()),
    "rests are left out": _off(survey, "rests", ()),
    "disturbances are left out": _off(survey, "disturbances", []),
    "rows are thinned": lambda: patch.object(survey, "_HORIZON", 0.0),
}
RULES = ROWS | {
    "white residuals bring in every row": _off(survey, "refined", None),
    "close rows that agree are scored": _off(survey, "denser", None),
    "a gain must be proven": lambda: patch.object(
        selection, "_is_proven", lambda _, held, own: own.total_nats < held.total_nats
    ),
    "a lead over no law is enough": _off(selection, "_beats_no_law"),
    "a lead in white noise is enough": _off(selection, "_leads_in_white_noise"),
    "a lead on few rows is enough": _off(selection, "_leads_on_few_rows"),
    "a clip needs no proof": _off(selection, "_is_first_to_clip"),
    "a far better free run needs no proof": _off(selection, "_runs_far_better"),
    "a free run may not get worse": _off(selection, "_runs_worse"),
    "a shaken state must mend the free run": _off(selection, "_only_adds_a_shaken_state"),
    "anything unseen must matter": _off(selection, "_incidental"),
    "unless it follows the inputs better": _off(selection, "_follows_inputs_better"),
    "anything unseen comes a term later": lambda: patch.object(
        selection, "POLICY", replace(selection.POLICY, state_nats=0.0)
    ),
    "a plainer program takes a won place": _off(selection, "_outdoes"),
    "an unproven program is edited": _off(selection, "_promising"),
}


def _remembered(owner: object, name: str, key: Callable) -> contextlib.AbstractContextManager:
    work, known = getattr(owner, name), {}

    def recall(*arguments):
        if (own := key(*arguments)) not in known:
            known[own] = work(*arguments)
        return known[own]

    return patch.object(owner, name, recall)


@contextlib.contextmanager
def _shared_work(rule: list[str]) -> Iterator[None]:
    """Scored programs compare by identity, so equal keys mean equal searches so far."""

    def view(_, pool, __):
        return pool.scorer, pool.idle_rounds, *pool.parents(), None, *pool.leaders(), *pool.latest

    def fit(scorer, proposal, number, *_):
        return scorer, proposal.program, proposal.parent, number

    scorers = {}

    def scorer_for(make):
        return lambda rows: scorers.get(rows) or scorers.setdefault(rows, make(rows))

    with (
        _remembered(beam.BeamSearch, "_propose", view),
        _remembered(records.Errand, "run", lambda errand, *_: errand),
        _remembered(attempt, "attempt", fit),
        _remembered(survey, "survey", lambda *_: rule[0] * (rule[0] in ROWS)),
        _remembered(survey, "denser", lambda *given: given),
        _remembered(survey, "refined", lambda *given: given),
        patch.object(loop, "lru_cache", lambda _: scorer_for),
    ):
        yield


def _own_miss(study: discover.Study) -> float:
    return min(abs(1 - study.selected.free_run_r2) ** 0.5, 1.0)


def _records(first_seed: int, draws: int) -> dict[str, tuple]:
    folder, found = data_folder(), {}
    for name, column in EXPORTS.items():
        found[name] = folder / "lab-exports" / name, {"observe": column}
    for path in sorted((folder / "tclab").glob("*_run_2.csv")):
        found[path.stem] = path, HEATER
    for name in ("pinene", "theophylline", "flu", "blowflies"):
        found[name] = folder / apparatus.FILES[name][0], apparatus.FILES[name][1]
    for name in ("dryer", "drives"):
        found[name] = apparatus.RIGS[name](folder)[0], {"input": "u"}
    found["lynx"] = folder / "lynx-hare/hudson-bay-lynx-hare.csv", {}
    return found | {str(seed): (None, {}) for seed in range(first_seed, first_seed + draws)}


def ablated(name: str, data: object, options: dict, budget: float) -> dict[str, tuple[float, int]]:
    """By rule, the miss and the number of terms. A draw's miss is on a new and wider record."""
    judge, rule, found = _own_miss, [""], {}
    if data is None:
        own = draw(int(name))
        data, options = own.runs, {"input": "u" if own.driven else None}
        judge = lambda study: min(blind.miss(study.selected, own), 1.0)  # noqa: E731
    search = functools.partial(
        discover.run, data, budget=budget, workers=1, alarms=False, **options
    )
    with _shared_work(rule), tempfile.TemporaryDirectory() as folder:
        for rule[0], without in {"": contextlib.nullcontext, **RULES}.items():
            with without():
                study = search(out=Path(folder, f"{len(found)}.study"))
            law = language_of(study.result).law(study.selected.scored.program)
            found[rule[0]] = judge(study), len(law)
    return found


def _effect(usual: tuple[float, int], without: tuple[float, int]) -> str:
    (miss, terms), (other, others) = usual, without
    if max(miss, other) > max(_MATTERS * min(miss, other), min(miss, other) + _SLIGHT):
        return "worse" if other > miss else "better"
    return "longer" if others > terms else "shorter" if others < terms else "same"


def main(
    first_seed: int,
    only: Annotated[list[str] | None, typer.Argument()] = None,
    draws: int = 40,
    budget: float = 600.0,
    jobs: int = 2,
) -> None:
    records = {k: v for k, v in _records(first_seed, draws).items() if not only or k in only}
    cases, effects = [(k, *v, budget) for k, v in records.items()], defaultdict(list)
    header("record", "miss and terms", "without")
    for name, found in zip(records, in_parallel(ablated, cases, jobs), strict=True):
        changed = {rule: _effect(found[""], found[rule]) for rule in RULES}
        for rule, effect in changed.items():
            effects[rule, effect].append(name)
        told = {rule: f"{miss:.3f}, {terms}" for rule, (miss, terms) in found.items()}
        row(name, told[""], "; ".join(f"{r}: {told[r]}" for r, e in changed.items() if e != "same"))
    kinds = ("worse", "better", "longer", "shorter")
    header("without the rule", *kinds)
    for rule in RULES:
        row(rule, *(len(effects[rule, kind]) for kind in kinds))


if __name__ == "__main__":
    typer.run(main)
