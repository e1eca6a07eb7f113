"""The entry points: read data, start a study, open one."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from discover.audit.seal import DEFAULT_SHARE
from discover.columns import Columns
from discover.evaluators.dataset import Dataset
from discover.grammar.errors import DiscoverError
from discover.settings import Physics, Settings
from discover.store import Store, check_free, claimed
from discover.study import DEFAULT_BUDGET, Options, Study

if TYPE_CHECKING:
    from discover.reading import Reading, Source

Names = str | Sequence[str]
"""One column, a comma-separated list, or a sequence of them."""
Texts = str | Sequence[str]


def sources_of(data: "Source | Sequence[Source]") -> "list[Source]":
    return list(data) if isinstance(data, list | tuple) else [data]  # type: ignore[list-item]


def _texts(texts: Texts | None) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts or ())


def _columns(
    time: str | None, dt: float | None, run: str | None, scale: str | None, symbols: str | None,
    layout: str | None, time_format: str | None, *lists: Names | None,
) -> Columns:  # fmt: skip
    observe, inputs, context, error = map(_texts, lists)
    return Columns(
        time, dt, observe, inputs, run, context, error, scale, symbols,
        layout=layout, time_format=time_format,
    )  # fmt: skip


def peek(
    data: "Source | Sequence[Source]",
    *,
    time: str | None = None,
    dt: float | None = None,
    observe: Names | None = None,
    input: Names | None = None,
    run: str | None = None,
    context: Names | None = None,
    error: Names | None = None,
    scale: str | None = None,
    symbols: str | None = None,
    layout: str | None = None,
    time_format: str | None = None,
) -> "Reading":
    """How the data would be read, and each column's role."""
    from discover.reading import read

    lists = observe, input, context, error
    columns = _columns(time, dt, run, scale, symbols, layout, time_format, *lists)
    return read(sources_of(data), columns)


def run(
    data: "Source | Sequence[Source] | Dataset",
    *,
    out: str | os.PathLike[str] | None = None,
    time: str | None = None,
    dt: float | None = None,
    observe: Names | None = None,
    input: Names | None = None,
    run: str | None = None,
    context: Names | None = None,
    error: Names | None = None,
    scale: str | None = None,
    symbols: str | None = None,
    layout: str | None = None,
    time_format: str | None = None,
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
    **options: Unpack[Options],
) -> Study:
    """Search for the law of `data`: a file, DataFrame, dict of arrays or array, or a list of them.

    The study is written to `out`. By default a file's study is named after it, in the current
    folder, and any other stays in memory. No file is ever overwritten.
    """
    from discover.audit.holdout import choose_holdout, shortfall
    from discover.auditing import register_holdout
    from discover.sealing import repeats_in
    from discover.search_run import SearchRun

    search_run = SearchRun.of(budget, **options)
    if holdout is not None and not 0 <= holdout <= 0.5:
        raise DiscoverError(f"--holdout takes a fraction from 0 to 0.5, not {holdout}")
    if seed < 0:
        raise DiscoverError(f"--seed takes a whole number from 0 up, not {seed}")
    if out is not None:
        check_free(Path(out))
    lists = observe, input, context, error
    columns = _columns(time, dt, run, scale, symbols, layout, time_format, *lists)
    home: contextlib.AbstractContextManager[Path | None]
    home = contextlib.nullcontext(None if out is None else Path(out))
    if isinstance(data, Dataset):
        dataset, set_aside, notes = data, [], list[str]()
    else:
        from discover.reading import read

        sources = sources_of(data)
        reading = read(sources, columns)
        if reading.question:
            raise DiscoverError(reading.question)
        dataset, notes, columns = reading.dataset, list(reading.notes), reading.columns
        set_aside = [(c.name, c.reason) for c in reading.roles if c.role == "set aside"]
        if out is None and isinstance(sources[0], str | os.PathLike):
            home = claimed(Path(Path(sources[0]).stem))
    repeats = repeats_in(dataset, [] if isinstance(data, Dataset) else sources)
    notes += [
        f"run {copy + 1} repeats run {source + 1}, noise and all, so it was left out"
        for copy, source in sorted(repeats.items())
    ]
    held = choose_holdout(dataset, holdout, seed, repeats.keys())
    physics = Physics(
        _texts(start), _texts(require), _texts(forbid), _texts(compare),
        tuple((fix or {}).items()), tuple((guess or {}).items()), _texts(factor),
    )  # fmt: skip
    settings = Settings(
        columns, seed, DEFAULT_SHARE if holdout is None else holdout, held.seal, tuple(set_aside),
        physics, search_run.module_names, tuple(notes), held.known_inputs,
        shortfall(dataset) if holdout is None and not held.seal else "", tuple(repeats),
    )  # fmt: skip
    study = Study(Store.create(dataset, settings))
    register_holdout(study, [] if audit is None else sources_of(audit))
    with home as path:
        search_run.search(study, path)
    return study


def load(path: str | os.PathLike[str]) -> Study:
    """Open a study, also while a search is writing it."""
    return Study(Store.open(Path(path)))
