"""Taking in data as evidence: reading it, hashing it, and refusing what was seen before."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from discover.audit.registration import Registration, Rule, SealedFile, digest_of, fingerprint
from discover.audit.seal import unsealed
from discover.evaluators.dataset import Dataset, Run
from discover.grammar.errors import DiscoverError

if TYPE_CHECKING:
    from discover.reading import Source
    from discover.study import Study


_MOST_REPEATS = 20


def search_hash(study: "Study") -> str:
    """Of the runs that the study began with. Those added since are no part of a registration."""
    seal, runs = study.settings.seal, study.dataset.runs
    first = replace(study.dataset, runs=runs[: len(runs) - study.added_runs])
    return digest_of([fingerprint(unsealed(first, seal, study.settings.known_inputs)), seal])


def holdout_registration(study: "Study", rule: Rule) -> Registration:
    seal, dataset = study.settings.seal, study.dataset
    held = tuple(dataset.runs[run].take(slice(first, end)) for run, first, end in seal)
    runs, rows = len({run for run, _, _ in seal}), sum(map(len, held))
    data_hash = fingerprint(replace(dataset, runs=held))
    return Registration(rule, True, runs, rows, data_hash, search_hash(study))


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DiscoverError(f"cannot read the audit file {path}: {error.strerror}") from error


def _read(study: "Study", source: "Source | Dataset", label: str, whole: bool) -> Dataset:
    """`whole` data must have values of every observed column."""
    from discover.reading import read_like

    like = study.dataset
    dataset = (
        source
        if isinstance(source, Dataset)
        else read_like(source, like, study.settings.columns, errors=True)
    )
    for role in ("observed", "inputs", "context"):
        names, wanted = ({c.name for c in getattr(d, role)} for d in (dataset, like))
        if names != wanted:
            raise DiscoverError(
                f"{label} must have the study's columns, but differs in {min(names ^ wanted)!r}"
            )
    if {c.shape for c in dataset.observed} != {c.shape for c in like.observed}:
        raise DiscoverError(f"{label} must have as many sites and objects as the study's data")
    empty = [
        c.name
        for c in like.observed
        if not any(np.isfinite(r.observed[c.name]).any() for r in dataset.runs)
    ]
    if empty and (whole or len(empty) == len(like.observed)):
        needed = "; an audit needs every observed column" * whole
        raise DiscoverError(f"{label} has no values of {empty[0]!r}{needed}")
    return dataset


def _label(source: "Source | Dataset", otherwise: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else otherwise


def _refuse_repeats(runs: Sequence[Run], labels: Sequence[str]) -> None:
    from discover.audit.repeats.overlap import repeated_runs

    if pair := repeated_runs(runs):
        later, earlier = (labels[run] for run in pair)
        raise DiscoverError(
            f"{later} overlaps {earlier}: it has the same measurements, perhaps rescaled, smoothed "
            "or rounded; give each measurement once"
        )


def repeats_in(dataset: Dataset, sources: "Sequence[Source]") -> dict[int, int]:
    """Each run that repeats another, with that one. It would count twice, and leak what is sealed.

    Among several sources a repeat is refused, since the user has only to name fewer.
    """
    from discover.audit.repeats.overlap import repeated_runs

    labels = [_label(source, f"table {number}") for number, source in enumerate(sources, 1)]
    if len(labels) != len(dataset.runs):
        labels = [f"run {number} of the data" for number in range(1, len(dataset.runs) + 1)]
    left, found = list(range(len(dataset.runs))), dict[int, int]()
    while len(sources) < 2 and len(found) < _MOST_REPEATS:
        if not (pair := repeated_runs([dataset.runs[run] for run in left])):
            return found
        later, earlier = sorted(
            (left[run] for run in pair), key=lambda r: (len(dataset.runs[r]), -r)
        )
        found[later] = earlier
        left.remove(later)
    _refuse_repeats([dataset.runs[run] for run in left], [labels[run] for run in left])
    return found


def fresh_runs(
    study: "Study", sources: "Sequence[Source | Dataset]", seen: Sequence[tuple[str, Dataset]],
    *, whole: bool,
) -> list[Run]:  # fmt: skip
    """The sources' runs, if none repeats another, the study's data, or the named data in `seen`."""
    from discover.audit.repeats.overlap import shared_runs

    runs, labels = list[Run](), list[str]()
    for number, source in enumerate(sources, 1):
        label = _label(source, f"{'audit' if whole else 'new'} table {number}")
        own = _read(study, source, label, whole).runs
        runs += own
        labels += [f"run {i + 1} of {label}" if len(own) > 1 else label for i in range(len(own))]
    if not runs:
        raise DiscoverError("no data was given; name a file, or pass a DataFrame or arrays")
    for name, dataset in (("the study's own data", study.dataset), *seen):
        if shared := shared_runs(runs, dataset.runs):
            needs = "an audit needs" if whole else "add only"
            raise DiscoverError(f"{labels[shared[0]]} overlaps {name}; {needs} new measurements")
    _refuse_repeats(runs, labels)
    return runs


def new_data(
    study: "Study", sources: "Sequence[Source | Dataset]", opened: Sequence[Dataset], rule: Rule
) -> tuple[Registration, Dataset]:
    """`opened` holds the data of earlier audits."""
    seen = [("data that an earlier audit opened", dataset) for dataset in opened]
    runs = fresh_runs(study, sources, seen, whole=True)
    paths = (Path(source) for source in sources if isinstance(source, str | os.PathLike))
    files = [SealedFile(str(path.resolve()), file_hash(path)) for path in paths if path.is_file()]
    dataset = replace(study.dataset, runs=tuple(runs))
    hashes = fingerprint(dataset), search_hash(study)
    return Registration(rule, False, len(runs), dataset.rows, *hashes, tuple(files)), dataset
