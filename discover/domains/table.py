"""A table: one column as a formula of the others."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from discover.audit.alarms.outlook import of_formula
from discover.audit.alarms.tables import CHECKS, formula_correlations
from discover.audit.review import Analyses
from discover.domains.domain import Domain
from discover.evaluators.dataset import Dataset
from discover.evaluators.tables.formula import constant_leaves, term_expression
from discover.evaluators.tables.preparation import SomeRows
from discover.evaluators.tables.scorer import TableScorer
from discover.grammar.algebra.form import FUNCTIONS
from discover.grammar.errors import DiscoverError
from discover.grammar.knowledge import Knowledge
from discover.grammar.language import Language
from discover.grammar.module import Kind, Module
from discover.grammar.modules import tables
from discover.grammar.program import Program, Term
from discover.grammar.variables import input_of
from discover.present.curves import pictures
from discover.present.fitted import FittedLaw
from discover.result import Result
from discover.search.design.table_bench import TableBench
from discover.search.propose.tables import propose
from discover.simulation.predicting import Scenario, check_used, predict


def _equations(texts: Iterable[str], dataset: Dataset) -> Program:
    """Each is y = …, or log(y) = …, and several add up."""
    target, terms = dataset.observed[0], list[Term]()
    for line in filter(str.strip, re.split(r"[;\n]", ";".join(texts))):
        left, _, right = (part.strip() for part in line.partition("="))
        logged = re.fullmatch(r"log\((.*)\)", left)
        if (logged[1] if logged else left) not in (target.symbol, target.name) or not right:
            raise DiscoverError(f"write an equation as {target.symbol} = ..., not {line.strip()!r}")
        terms.append(Term(tables.stated.name, (int(bool(logged)),), formula=(f"={right}",)))
    return Program((), tuple(terms))


def _language(result: Result, own: Sequence[Module], plugged_in: Sequence[Module]) -> Language:
    data, physics = result.dataset, result.settings.physics
    if physics.factor or physics.initial or physics.per_run:
        raise DiscoverError(
            "--factor, --initial and --per-run are for time series, not for a table"
        )
    start = _equations((*physics.start, *physics.require), data)
    compared = tuple(_equations([text], data) for text in physics.compare)
    written = (term_expression(t, data, Knowledge()) for p in (start, *compared) for t in p.terms)
    met = {leaf.label for e in written for leaf in constant_leaves(e)}
    for name, _ in (*physics.fix, *physics.guess):
        if tables.shared_key(name) not in met:
            raise DiscoverError(
                f"{name!r} is not a constant of any equation in --start, --require or --compare"
            )
    choices = [*FUNCTIONS, *(module.name for module in own if module.kind is Kind.NOISE)]
    forbidden = [word.strip() for text in physics.forbid for word in text.split(",")]
    for word in set(forbidden).difference(choices):
        raise DiscoverError(f"on a table --forbid takes {', '.join(choices)}, not {word!r}")
    fixed, guesses = (
        {tables.shared_key(n): v for n, v in each} for each in (physics.fix, physics.guess)
    )
    knowledge = Knowledge(
        start if start.terms else None, tuple(law for law in compared if law.terms),
        _equations(physics.require, data).terms, (), tuple(forbidden), fixed, guesses,
    )  # fmt: skip
    factors = (module for module in plugged_in if module.kind is Kind.FACTOR)
    return Language(0, 0, (*own, *factors), knowledge)


def _forecast(
    law: FittedLaw, asked: Scenario, scorer_of: Callable[[], TableScorer]
) -> pd.DataFrame:
    """The formula at each row. An input may be set to one value, and an unused one be absent."""
    if asked.initial or asked.until is not None:
        raise DiscoverError("a table has no time or start; give its rows with --like, or use --set")
    data, changes = asked.like or law.result.replayed, dict(asked.changes)
    used, held = set(law.scored.equations.observe[0].mean.leaves()), dict[str, float]()
    for j, channel in enumerate(data.inputs):
        for name in {channel.name, channel.symbol} & changes.keys():
            check_used(channel, input_of(j).leaf in used)
            held[channel.name] = changes.pop(name)
        absent = all(np.isnan(run.inputs[channel.name]).all() for run in data.runs)
        if absent and input_of(j).leaf in used and channel.name not in held:
            raise DiscoverError(f"the law needs {channel.name!r}; add that column, or --set it")
    runs = tuple(
        replace(run, inputs={**run.inputs, **{n: np.full(len(run), v) for n, v in held.items()}})
        for run in data.runs
    )
    return predict(law, replace(asked, like=replace(data, runs=runs), changes=changes), scorer_of)


DOMAIN = Domain(
    "table", lambda data: tables.MODULES, TableScorer, [propose], pictures=pictures,
    listed=tables.MODULES, language=_language, preparation=SomeRows(), alarms=CHECKS,
    forecast=_forecast, bench=lambda law, scorer: TableBench(scorer, law.scored),
    takes_modules=True, module_kinds=(Kind.FACTOR,), takes_pysr=True,
    analyses=Analyses(correlations=formula_correlations, outlook=of_formula),
)  # fmt: skip
