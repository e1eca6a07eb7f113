"""One file's search, and the processes or Ray workers that run many."""

import contextlib
import tempfile
import warnings
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from discover import api
from discover.batches.folder import replace_file
from discover.grammar.errors import DiscoverError
from discover.study import Options

_TRIES = 3
_SILENT_SECONDS = 20.0
"""A cluster that sends no pulse for this long is lost."""


@dataclass(frozen=True)
class FileSearch:
    file: Path
    study: Path
    options: Mapping[str, Any]


def lasting(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a study keeps. A resumed search takes the others afresh."""
    return {n: v for n, v in options.items() if n not in (*Options.__annotations__, "budget")}


def search(job: FileSearch) -> tuple[FileSearch, str]:
    """Run the search, and return its error, if any. One bad file must not cost the others."""
    options: dict[str, Any] = {**job.options, "workers": 1}
    try:
        if job.study.exists():
            api.load(job.study).resume(**{n: options[n] for n in options.keys() - lasting(options)})
        else:
            api.run(job.file, out=job.study, **options)
    except DiscoverError as error:
        return job, str(error)
    except Exception as error:
        return job, f"the search failed ({type(error).__name__}: {error})"
    return job, ""


def in_processes(
    jobs: Sequence[FileSearch], workers: int
) -> Generator[tuple[FileSearch, str], None, None]:
    """Whole searches share the interpreter's lock too much for threads to pay."""
    from joblib import Parallel, delayed

    parallel = Parallel(min(workers, len(jobs)), return_as="generator_unordered", batch_size=1)
    results = parallel(map(delayed(search), jobs))
    try:
        for result in results:  # noqa: UP028, since that would close it outside the filter
            yield result
    finally:
        with warnings.catch_warnings(action="ignore"):  # that the rest was cancelled
            results.close()


def _elsewhere(job: FileSearch, content: bytes, study: bytes) -> tuple[bytes, str]:
    """A node need share no folder, so the file and the study travel."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        here = replace(job, file=Path(scratch, job.file.name), study=Path(scratch, ".study"))
        here.file.write_bytes(content)
        if study:
            here.study.write_bytes(study)
        problem = search(here)[1].replace(str(here.file), str(job.file))
        return _content(here.study), problem


def _content(path: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError):
        return path.read_bytes()
    return b""


def on_ray(
    jobs: Sequence[FileSearch], where: str, workers: int | None
) -> Generator[tuple[FileSearch, str], None, None]:
    from discover.search.execute.link import linked
    from discover.search.execute.relay import Done, Pulse, Share, Trouble, Work
    from discover.search.execute.worker import pack, unpack

    waiting, tries, flying, cpus = deque(range(len(jobs))), [0] * len(jobs), 0, 1
    with linked(where, workers) as link:
        link.send(Share(b""))
        while waiting or flying:
            while waiting and flying < (workers or cpus):
                job, flying = jobs[number := waiting.popleft()], flying + 1
                work = partial(_elsewhere, job, job.file.read_bytes(), _content(job.study))
                link.send(Work(number, pack(work)))
            match link.receive(_SILENT_SECONDS):
                case Done(number, None):
                    flying, tries[number] = flying - 1, tries[number] + 1
                    if tries[number] < _TRIES:
                        waiting.append(number)
                    else:
                        yield jobs[number], "its worker died each time"
                case Done(number, bytes(packed)):
                    (study, problem), flying = unpack(packed), flying - 1
                    if study:
                        replace_file(jobs[number].study, study)
                    yield jobs[number], problem
                case Pulse(count):
                    cpus = count or cpus
                case Trouble(text):
                    raise link.lost(text)
                case None:
                    raise link.lost(f"no head for {_SILENT_SECONDS:.0f} s")
