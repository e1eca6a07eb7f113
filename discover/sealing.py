"""Taking in data for an audit: reading it, hashing it, and refusing what was seen before."""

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


def search_hash(study: "Study") -> str:
    """Of the runs that the study began with. Those added since are no part of a registration."""
    seal, runs = study.settings.seal, study.dataset.runs
    first = replace(study.dataset, runs=runs[: len(runs) - study.added_runs])
    return digest_of([fingerprint(unsealed(first, seal)), seal])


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


def read_more(study: "Study", source: "Source | Dataset", label: str) -> Dataset:
    from discover.reading import read, read_like

    like, columns = study.dataset, study.settings.columns
    if isinstance(source, Dataset):
        dataset = source
    elif columns.error and like.filtered:  # `read_like` drops error bars, and the programs were fitted with them
        dataset = read([source], columns).dataset
    else:
        dataset = read_like(source, like, columns)
    for role in ("observed", "inputs", "context"):
        names, wanted = ({c.name for c in getattr(d, role)} for d in (dataset, like))
        if names != wanted:
            raise DiscoverError(
                f"{label} must have the study's columns, but differs in {min(names ^ wanted)!r}"
            )
    if any(a.shape != b.shape for a, b in zip(dataset.observed, like.observed, strict=True)):
        raise DiscoverError(f"{label} must have as many sites and objects as the study's data")
    for channel in like.observed:
        if not any(np.isfinite(run.observed[channel.name]).any() for run in dataset.runs):
            raise DiscoverError(
                f"{label} has no values of {channel.name!r}; every observed column is needed"
            )
    return dataset


def new_data(
    study: "Study", sources: "Sequence[Source | Dataset]", opened: Sequence[Dataset], rule: Rule
) -> tuple[Registration, Dataset]:
    """`opened` holds the data of earlier audits."""
    from discover.audit.overlap import repeated_runs, shared_runs

    runs: list[Run] = []
    labels, files = [], []
    for number, source in enumerate(sources, 1):
        label = str(source) if isinstance(source, str | os.PathLike) else f"audit table {number}"
        own = read_more(study, source, label).runs
        runs += own
        labels += [f"run {i + 1} of {label}" if len(own) > 1 else label for i in range(len(own))]
        if isinstance(source, str | os.PathLike) and Path(source).is_file():
            files.append(SealedFile(str(Path(source).resolve()), file_hash(Path(source))))
    seen = [("the study's own data", study.dataset)]
    seen += [("data that an earlier audit opened", dataset) for dataset in opened]
    for name, dataset in seen:
        if shared := shared_runs(runs, dataset.runs):
            raise DiscoverError(
                f"{labels[shared[0]]} overlaps {name}; an audit needs new measurements"
            )
    if shared := repeated_runs(runs):
        first, second = (labels[run] for run in sorted(shared))
        raise DiscoverError(f"{second} overlaps {first}; give each measurement once")
    dataset = replace(study.dataset, runs=tuple(runs))
    hashes = fingerprint(dataset), search_hash(study)
    return Registration(rule, False, len(runs), dataset.rows, *hashes, tuple(files)), dataset
