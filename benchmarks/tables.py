"""Formulas in tables: Feynman's, measured laws, EmpiricalBench, NIST's, and pure noise.

DISCOVER_DATA=FOLDER python -m benchmarks.tables SET [--half odd|even] [--noise 0.01] [--units]
"""

import argparse
import itertools
import math
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import discover
from benchmarks.common import header, in_parallel, row
from benchmarks.parts import tables_data
from benchmarks.parts.tables_data import Case
from discover.dispatch import scorer_of
from discover.evaluators.tables.curve import Curve, Sample
from discover.grammar.algebra.convert import as_variables, expression, form_of, numbered
from discover.grammar.algebra.form import Form, values_of
from discover.grammar.expr import Expr, evaluate
from discover.grammar.parse import parse
from discover.present.trust import trust
from discover.search.propose.expressions.rewrites import thawed
from discover.search.propose.tables import as_form

_STRICT = 1e-3


@dataclass(frozen=True)
class Outcome:
    name: str
    solved: bool
    also: bool
    seconds: float
    text: str
    trust: str = ""


def _search(case: Case, budget: float, **options: object) -> tuple[discover.Study, float]:
    began = time.process_time()
    study = discover.run(case.table, target="y", budget=budget, workers=1, **options)
    return study, time.process_time() - began


def _freedom(form: Form, leaves: list[Expr], clean: Sample) -> tuple[float, int]:
    """Its miss once refitted to noiseless rows, and its free constants beside an overall factor."""
    values = values_of(form)
    curve = Curve.of(expression(form, leaves), leaves, [*map(numbered, range(len(values)))])
    found, slopes = curve.slopes(clean, curve.fit(clean, values, 2000).values)
    table = np.nan_to_num(np.vstack([found, slopes]))
    table /= np.linalg.norm(table, axis=1, keepdims=True).clip(1e-300)
    miss = np.abs(found / clean.target - 1).max()
    return miss, max(int(np.linalg.matrix_rank(table, 1e-9)) - 1, len(values) - 1)


@np.errstate(all="ignore")
def judge(case: Case, forms: list[Form]) -> tuple[bool, bool]:
    """Whether it is the true formula with no spare constant, and whether, as it stands, its ratio
    to the truth or their difference is constant to 0.1%."""
    leaves, clean = case.leaves, Sample(case.columns, case.clean)
    if not forms:
        return False, False
    values = dict(zip(map(numbered, itertools.count()), values_of(forms[0]), strict=False))
    found = evaluate(
        expression(forms[0], leaves), values | dict(zip(leaves, clean.columns, strict=True))
    )
    ratio, gap = found / clean.target, found - clean.target
    strict = min(ratio.std() / abs(ratio.mean()), gap.std() / clean.target.std()) < _STRICT
    miss, freedom = _freedom(forms[0], leaves, clean)
    truth = form_of(case.law, as_variables(leaves), case.values)
    truth = truth if case.units else thawed(truth)  # in a measured law every coefficient is free
    return bool(miss < 1e-6 and freedom <= _freedom(truth, leaves, clean)[1]), bool(strict)


def recovered(case: Case, budget: float) -> Outcome:
    study, seconds = _search(case, budget)
    forms = as_form(scorer_of(study.result), study.selected.scored)
    level = trust(study.result).level
    return Outcome(case.name, *judge(case, forms), seconds, study.selected.text, level)


def by_operon(case: Case, budget: float) -> Outcome:
    from pyoperon.sklearn import SymbolicRegressor

    began, y = time.process_time(), case.table["y"]
    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,sqrt,square,exp,log,sin,cos,tanh,constant,variable",
        objectives=["r2", "length"], optimizer_iterations=5, max_time=math.ceil(budget),
        max_evaluations=10**9, generations=10**6, n_threads=1, random_state=0,
        uncertainty=[float(max(np.std(y - case.clean), 1e-6 * y.std()))],
    )  # fmt: skip
    model.fit(np.asfortranarray(case.columns.T[:2000]), y[:2000])
    text, seconds = model.get_model_string(model.model_, 9), time.process_time() - began
    try:
        e = parse(text, lambda name: case.leaves[int(name[1:]) - 1])
        forms = [form_of(e, as_variables(case.leaves), {})]
    except (ValueError, ArithmeticError, discover.DiscoverError):
        forms = []
    return Outcome(case.name, *judge(case, forms), seconds, text[:70])


def told(case: Case, budget: float) -> Outcome:
    """From NIST's first start, which is the far one; and `also` with no guess at all."""

    def agrees(**options: object) -> bool:
        study = _search(case, budget, compare=case.equation, holdout=0, rounds=1, **options)[0]
        law = study.compared[0]
        found = {p.name: p for p in law.parameters} if law else {}
        if not options:  # without guesses, like terms may swap
            fitted = law and law.simulate()["y"].to_numpy()
            return bool(law) and np.abs(fitted - case.clean).max() < 1e-5 * np.ptp(case.clean)
        return bool(found) and all(
            abs(found[n].value / case.values[n] - 1) < 1e-4
            and abs(found[n].stderr / error - 1) < 0.1
            for n, error in case.errors.items()
        )

    began = time.process_time()
    return Outcome(case.name, agrees(guess=case.guesses), agrees(), time.process_time() - began, "")


def shorter(case: Case, budget: float) -> Outcome:
    """The certified model is spelt in the search's own code, and gets its best noise."""
    from discover.grammar.modules import tables
    from discover.grammar.program import Program

    study, seconds = _search(case, budget, holdout=0)
    scorer, totals = scorer_of(study.result), []
    try:
        form = form_of(case.law, as_variables(case.leaves), case.values)
    except ValueError:
        return Outcome(case.name, False, False, seconds, "the model has no normal form")
    terms = tables.summands(form)
    start = dict(zip(tables.keys_of(terms), values_of(form), strict=True))
    for program in (Program((), (*terms, *noise)) for noise in tables.NOISES):
        totals.append(scorer.score(program, scorer.lower(program), [start]).total_nats)
    lead = study.selected.nats.total - min(totals)
    return Outcome(case.name, lead < 0.1, lead < 3, seconds, f"{lead:+.1f}: {study.selected.text}")


def lawless(case: Case, budget: float) -> Outcome:
    study, seconds = _search(case, budget)
    none = study.selected.family == "none"
    return Outcome(case.name, none, none, seconds, "" if none else study.selected.text)


SETS = {
    "feynman": (tables_data.feynman, recovered, "exact", "to 0.1%"),
    "laws": (tables_data.laws, recovered, "exact", "to 0.1%"),
    "laws-few": (partial(tables_data.laws, rows=40), recovered, "exact", "to 0.1%"),
    "empirical": (tables_data.empirical, recovered, "exact", "to 0.1%"),
    "nist-told": (tables_data.nist, told, "certified", "without guesses"),
    "nist-open": (tables_data.nist, shorter, "no longer", "within 3 nats"),
    "noise": (tables_data.noise, lawless, "no law", "no law"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--half", choices=("odd", "even"))
    parser.add_argument("--only", nargs="+", help="the names of some problems")
    parser.add_argument("--noise", type=float, default=0.0)
    parser.add_argument("--units", action="store_true")
    parser.add_argument("--operon", action="store_true", help="run pyoperon instead")
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    make, measure, *names = SETS[options.set]
    cases = list(make(options.noise))
    cases = cases[options.half == "even" :: 2] if options.half else cases
    cases = [case for case in cases if case.name in (options.only or [case.name])]
    cases = [replace(case, table=case.with_units) if options.units else case for case in cases]
    header("problem", *names, "CPU s", "trust", "law")
    found, work = [], ((case, options.budget) for case in cases)
    for each in in_parallel(by_operon if options.operon else measure, work, options.jobs):
        found.append(each)
        row(each.name, each.solved, each.also, f"{each.seconds:.1f}", each.trust, each.text)
    counts = (
        f"{sum(getattr(e, key) for e in found)} of {len(found)}" for key in ("solved", "also")
    )
    high = [each.solved for each in found if each.trust == "high"]
    trusted = f"high: {sum(high)} right, {len(high) - sum(high)} wrong"
    row("all", *counts, f"median {np.median([each.seconds for each in found]):.1f}", trusted, "")


if __name__ == "__main__":
    main()
