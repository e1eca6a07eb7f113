"""The entry points: read data, start a study, open one."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from discover.audit.seal import DEFAULT_SHARE
from discover.auditing import as_list, labels
from discover.columns import ColumnOptions, Columns, Names, column_options, texts
from discover.dispatch import readers_for
from discover.evaluators.dataset import Dataset
from discover.grammar.errors import DiscoverError
from discover.storage.settings import Physics, Settings
from discover.storage.store import Store, check_free, claimed
from discover.study import DEFAULT_BUDGET, Options, Plugins, Study, search_run

if TYPE_CHECKING:
    from discover.reading import Reading, Source

Texts = str | Sequence[str]


class RunOptions(ColumnOptions, Options, total=False):
    """Which column is what, and how the search runs."""


def _columns(options: Mapping[str, object], known: type) -> Columns:
    for name in options.keys() - known.__annotations__:
        raise TypeError(
            f"there is no option {name!r}; there are {', '.join(known.__annotations__)}"
        )
    return Columns(**column_options(options))


def peek(
    data: "Source | Sequence[Source]",
    *,
    plugins: Plugins = (),
    **columns: Unpack[ColumnOptions],
) -> "Reading":
    """How the data would be read, and each column's role.

    Args:
        data: A file, DataFrame, dict of arrays or array, or a list of them. Each is one run.
        plugins: The plug-in that defines `layout`, if that is not built in.
        columns: Which column is what: `time`, `observe`, `input` and the other `ColumnOptions`.
    """
    from discover.reading import read

    return read(
        as_list(data), _columns(columns, ColumnOptions), readers_for(columns.get("layout"), plugins)
    )


def run(
    data: "Source | Sequence[Source] | Dataset",
    *,
    out: str | os.PathLike[str] | None = None,
    budget: float | str = DEFAULT_BUDGET,
    seed: int = 0,
    holdout: float | None = None,
    audit: "Source | Sequence[Source] | None" = None,
    start: Texts = (),
    require: Texts = (),
    forbid: Texts = (),
    compare: Texts = (),
    fix: Mapping[str, float] | None = None,
    guess: Mapping[str, float] | None = None,
    factor: Texts = (),
    initial: Mapping[str, float | str] | None = None,
    per_run: Names = (),
    **options: Unpack[RunOptions],
) -> Study:
    """Search for the law of the data. Ctrl-C stops and keeps the best answer.

    Args:
        data: As in `peek`, or a `Dataset`.
        out: The new study. By default a file's study is named after it, in the current folder,
            and any other stays in memory. No file is ever overwritten.
        budget: The longest time to search: seconds, or text such as "90s" or "5m".
        seed: Decides which rows are sealed.
        holdout: The share of rows to seal. By default 0.2, if that can decide an audit.
        audit: Other measurements to seal for the audit.
        start: Your equations, to be edited.
        require: Terms that the law must have, as equations.
        forbid: Terms or modules that it may not have.
        compare: Your equations, to be scored as they are.
        fix: The known values of constants in your equations.
        guess: Starting values for the others.
        factor: Contexts that multiply a coupling.
        initial: Known starting values of states: numbers, or the names of contexts. They hold at
            the first row, unless "t" names an earlier time.
        per_run: Constants that differ from run to run.
        options: Which column is what, as in `peek`, and how the search runs: see `Options`.
    """
    from discover.audit.holdout import choose_holdout, shortfall
    from discover.audit.repeats.fresh import repeats_in

    columns = _columns(options, RunOptions)
    searching: Any = {n: v for n, v in options.items() if n in Options.__annotations__}
    search, plugins = search_run(budget, searching), options.get("plugins", ())
    if holdout is not None and not 0 <= holdout <= 0.5:
        raise DiscoverError(f"--holdout takes a fraction from 0 to 0.5, not {holdout}")
    if seed < 0:
        raise DiscoverError(f"--seed takes a whole number from 0 up, not {seed}")
    if out is not None:
        check_free(Path(out))
    home: contextlib.AbstractContextManager[Path | None]
    home = contextlib.nullcontext(None if out is None else Path(out))
    if isinstance(data, Dataset):
        dataset, set_aside, notes = data, [], list[str]()
    else:
        from discover.reading import read

        sources = as_list(data)
        reading = read(sources, columns, readers_for(columns.layout, plugins))
        if reading.question:
            raise DiscoverError(reading.question)
        dataset, notes, columns = reading.dataset, list(reading.notes), reading.columns
        set_aside = [(c.name, c.reason) for c in reading.roles if c.role == "set aside"]
        if out is None and isinstance(sources[0], str | os.PathLike):
            home = claimed(Path(Path(sources[0]).stem))
    repeats = repeats_in(dataset, [] if isinstance(data, Dataset) else labels(sources, "table"))
    notes += [
        f"run {copy + 1} repeats run {source + 1}, noise and all, so it was left out"
        for copy, source in sorted(repeats.items())
    ]
    domain = search.domain(dataset.layout)
    grain = domain.examiner.grain(domain.scorer)
    held = choose_holdout(dataset, holdout, seed, repeats.keys(), grain, domain.examiner.shows)
    physics = Physics(
        texts(start), texts(require), texts(forbid), texts(compare),
        tuple((fix or {}).items()), tuple((guess or {}).items()), texts(factor),
        tuple((name, str(value)) for name, value in (initial or {}).items()), texts(per_run),
    )  # fmt: skip
    settings = Settings(
        columns, seed, DEFAULT_SHARE if holdout is None else holdout, held.seal, tuple(set_aside),
        physics, search.module_names, tuple(notes), held.known_inputs,
        shortfall(dataset, grain) if holdout is None and not held.seal else "",
        tuple(repeats),
    )  # fmt: skip
    study = Study(Store.create(dataset, settings))
    if dataset is not data:  # a large field would take long to read back
        study.result.dataset = dataset
    if as_list(audit) or held.seal:
        study.preregister(audit, plugins=plugins)
    with home as path:
        search.search(study.result, path)
    return study


def load(path: str | os.PathLike[str]) -> Study:
    """Open a study, also while a search is writing it.

    Args:
        path: A file that `run` or `Study.save` wrote.
    """
    return Study(Store.open(Path(path)))
